//! Bindings of bands, intervals and decisions.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::convert::{
    AnyColumn, AnyTable, Data, Floats, NamedColumn, Object, Plain, run_watched, to_python,
};
use crate::resample::{self, Band, IntervalMethod, Metric, Policy, Resampling, Task};
use crate::{ScoreKind, Scores, limits};

type Progress = Option<Py<PyAny>>;

fn edges(py: Python<'_>, Band { predictions, lower, upper }: Band) -> [Floats<'_>; 3] {
    [predictions, lower, upper].map(|list| list.into_pyarray(py))
}

#[pyfunction]
pub fn confidence_band<'py>(
    py: Python<'py>,
    data: Data,
    resampling: Plain<Resampling>,
    progress: Progress,
) -> PyResult<[Floats<'py>; 3]> {
    Ok(edges(
        py,
        data.binary_watched(py, progress, |sample| {
            resample::confidence_band(sample, resampling.0)
        })?,
    ))
}

#[pyfunction]
pub fn consistency_band<'py>(
    py: Python<'py>,
    forecasts: AnyTable,
    weights: Option<AnyColumn>,
    resampling: Plain<Resampling>,
    progress: Progress,
) -> PyResult<[Floats<'py>; 3]> {
    let forecasts =
        Scores::new(forecasts.view(), ScoreKind::Probabilities).named("y_pred", "y_true");
    let weights = weights.as_ref().map(AnyColumn::view);
    Ok(edges(
        py,
        run_watched(py, progress, || resample::consistency_band(forecasts, weights, resampling.0))?,
    ))
}

#[pyfunction]
pub fn bootstrap<'py>(
    py: Python<'py>,
    data: Data,
    metric: Plain<Metric>,
    method: Plain<IntervalMethod>,
    resampling: Plain<Resampling>,
    progress: Progress,
) -> PyResult<Object<'py>> {
    to_python(
        py,
        &data.binary_watched(py, progress, |sample| {
            resample::bootstrap(sample, metric.0, method.0, resampling.0)
        })?,
    )
}

#[pyfunction]
pub fn check_resampling(resampling: Plain<Resampling>) -> PyResult<()> {
    Ok(resampling.0.check(limits::RESAMPLES)?)
}

#[pyfunction]
pub fn resample_rows(
    py: Python<'_>,
    rows: usize,
    seed: u64,
    resample: usize,
) -> Bound<'_, PyArray1<i64>> {
    py.detach(|| resample::resample_rows(rows, seed, resample)).into_pyarray(py)
}

#[pyfunction]
pub fn interval_from_draws(
    py: Python<'_>,
    estimate: f64,
    draws: Vec<f64>,
    jackknife: Vec<(f64, f64)>,
    method: Plain<IntervalMethod>,
    resampling: Plain<Resampling>,
) -> PyResult<Object<'_>> {
    to_python(
        py,
        &resample::interval_from_draws(estimate, draws, &jackknife, method.0, resampling.0)?,
    )
}

#[pyfunction]
pub fn binomial_intervals(
    py: Python<'_>,
    rates: Vec<f64>,
    cases: Vec<f64>,
    level: f64,
) -> [Floats<'_>; 2] {
    let intervals = rates
        .iter()
        .zip(cases)
        .map(|(rate, cases)| resample::binomial_interval(rate * cases, cases, level));
    let (lower, upper): (Vec<f64>, Vec<f64>) = intervals.unzip();
    [lower.into_pyarray(py), upper.into_pyarray(py)]
}

/// Each policy is its rule, its predictions and its tie breaker.
#[pyfunction]
pub fn compare_policies<'py>(
    py: Python<'py>,
    outcomes: AnyColumn,
    task: Plain<Task>,
    policies: Vec<(String, Option<NamedColumn>, Option<NamedColumn>)>,
    reference: usize,
    resampling: Option<Plain<Resampling>>,
    progress: Progress,
) -> PyResult<Object<'py>> {
    let policies = policies.iter().map(|(rule, predictions, tie_breaker)| {
        match (rule.as_str(), predictions) {
            ("rank", Some(scores)) => {
                Policy::Rank(scores.view(), tie_breaker.as_ref().map(NamedColumn::view))
            }
            (_, Some(probabilities)) => Policy::Threshold(probabilities.view()),
            ("all", None) => Policy::All,
            (_, None) => Policy::None,
        }
    });
    let (outcomes, policies, resampling) =
        (outcomes.view(), Vec::from_iter(policies), resampling.map(|plain| plain.0));
    to_python(
        py,
        &run_watched(py, progress, || {
            resample::compare_policies(outcomes, task.0, &policies, reference, resampling)
        })?,
    )
}

/// Checked weights as numbers of copies, of which there may be `most` in all.
#[pyfunction]
pub fn whole_weights<'py>(
    py: Python<'py>,
    weights: AnyColumn,
    rows: usize,
    most: usize,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let weights = crate::input::Weights::new(Some(weights.view()), rows)?;
    weights.require_whole("the bootstrap", "the metric alone")?;
    let total: f64 = (0..rows).map(|row| weights.get(row)).sum();
    limits::check("the total of sample_weight, for a Python metric,", total as usize, 1, most)?;
    Ok(PyArray1::from_iter(py, (0..rows).map(|row| weights.get(row) as i64)))
}
