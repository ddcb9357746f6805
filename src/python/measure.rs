//! Bindings of the measures.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::convert::{
    AnyColumn, AnyTable, Data, Floats, NamedColumn, Object, Plain, run, to_python,
};
use crate::measure::{
    self, BinTable, Binning, Decomposition, Estimator, Recalibrated, Reliability, Score, Strategy,
    Test,
};

/// The Brier score, or the log score with this clip.
pub fn score(log_clip: Option<f64>) -> Score {
    log_clip.map_or(Score::Brier, |eps| Score::Log { eps })
}

fn arrays<const N: usize>(py: Python<'_>, lists: [Vec<f64>; N]) -> [Floats<'_>; N] {
    lists.map(|list| list.into_pyarray(py))
}

fn diagram(
    py: Python<'_>,
    Reliability { predictions, probabilities, weights }: Reliability,
) -> [Floats<'_>; 3] {
    arrays(py, [predictions, probabilities, weights])
}

#[pyfunction]
pub fn mean_score(py: Python, data: Data, log_clip: Option<f64>) -> PyResult<f64> {
    match data.1.shape() {
        [_] | [_, 1] => data.binary(py, |sample| measure::mean_score(sample, score(log_clip))),
        _ => data.classes(py, |sample| measure::mean_class_score(sample, score(log_clip))),
    }
}

#[pyfunction]
pub fn bin_table<'py>(
    py: Python<'py>,
    data: Data,
    strategy: Plain<Strategy>,
    n_bins: usize,
) -> PyResult<(Bound<'py, PyArray1<i64>>, [Floats<'py>; 5])> {
    let BinTable { counts, weights, lows, highs, predictions, rates } = data
        .binary(py, |sample| {
            measure::bin_table(sample, Binning { strategy: strategy.0, n_bins })
        })?;
    Ok((counts.into_pyarray(py), arrays(py, [weights, lows, highs, predictions, rates])))
}

#[pyfunction]
pub fn plugin_error(
    py: Python,
    data: Data,
    strategy: Plain<Strategy>,
    n_bins: usize,
    norm: f64,
) -> PyResult<f64> {
    data.binary(py, |sample| {
        measure::plugin_calibration_error(sample, Binning { strategy: strategy.0, n_bins }, norm)
    })
}

#[pyfunction]
pub fn maximum_error(py: Python, data: Data, n_bins: usize) -> PyResult<f64> {
    data.binary(py, |sample| measure::maximum_calibration_error(sample, n_bins))
}

#[pyfunction]
pub fn mean_error(py: Python, data: Data) -> PyResult<f64> {
    data.binary(py, measure::mean_calibration_error)
}

#[pyfunction]
pub fn debiased_squared_error(py: Python, data: Data, n_bins: usize) -> PyResult<f64> {
    data.binary(py, |sample| measure::debiased_squared_error(sample, n_bins))
}

#[pyfunction]
pub fn sweep_error(py: Python, data: Data, norm: f64) -> PyResult<(f64, usize)> {
    data.binary(py, |sample| {
        measure::sweep_calibration_error(sample, norm).map(|sweep| (sweep.error, sweep.n_bins))
    })
}

#[pyfunction]
pub fn smooth_error(py: Python, data: Data, bandwidth: Option<f64>) -> PyResult<(f64, f64)> {
    let smooth = data.binary(py, |sample| measure::smooth_calibration_error(sample, bandwidth))?;
    Ok((smooth.error, smooth.bandwidth))
}

#[pyfunction]
pub fn calibration_test<'py>(
    py: Python<'py>,
    data: Data,
    test: Plain<Test>,
    n_bins: usize,
) -> PyResult<Object<'py>> {
    to_python(py, &data.binary(py, |sample| measure::calibration_test(sample, test.0, n_bins))?)
}

#[pyfunction]
pub fn calibration_slope<'py>(py: Python<'py>, data: Data) -> PyResult<Object<'py>> {
    to_python(py, &data.binary(py, measure::calibration_slope)?)
}

#[pyfunction]
pub fn decomposition<'py>(
    py: Python<'py>,
    data: Data,
    log_clip: Option<f64>,
) -> PyResult<Object<'py>> {
    to_python(py, &data.binary(py, |sample| measure::decomposition(sample, score(log_clip)))?)
}

#[pyfunction]
pub fn recalibrated<'py>(py: Python<'py>, data: Data) -> PyResult<([Floats<'py>; 4], f64)> {
    let Recalibrated { outcomes, forecasts, recalibrated, weights, base_rate } =
        data.binary(py, measure::recalibrated)?;
    Ok((arrays(py, [outcomes, forecasts, recalibrated, weights]), base_rate))
}

#[pyfunction]
pub fn decompose_losses<'py>(
    py: Python<'py>,
    losses: [AnyColumn; 3],
    weights: PyReadonlyArray1<f64>,
) -> PyResult<Object<'py>> {
    let (losses, weights) = (losses.each_ref().map(AnyColumn::view), weights.as_slice()?);
    to_python(py, &run(py, || Decomposition::of_losses(losses, weights))?)
}

#[pyfunction]
pub fn reliability<'py>(py: Python<'py>, data: Data) -> PyResult<[Floats<'py>; 3]> {
    Ok(diagram(py, data.binary(py, measure::reliability)?))
}

#[pyfunction]
pub fn report<'py>(py: Python<'py>, data: Data, n_bins: usize) -> PyResult<Object<'py>> {
    to_python(py, &data.binary(py, |sample| measure::report(sample, n_bins))?)
}

#[pyfunction]
pub fn class_report<'py>(py: Python<'py>, data: Data, n_bins: usize) -> PyResult<Object<'py>> {
    to_python(py, &data.classes(py, |sample| measure::class_report(sample, n_bins))?)
}

#[pyfunction]
pub fn classwise_decomposition<'py>(
    py: Python<'py>,
    data: Data,
    log_clip: Option<f64>,
) -> PyResult<Object<'py>> {
    to_python(
        py,
        &data.classes(py, |sample| measure::classwise_decomposition(sample, score(log_clip)))?,
    )
}

#[pyfunction]
pub fn classwise_reliability<'py>(py: Python<'py>, data: Data) -> PyResult<Vec<[Floats<'py>; 3]>> {
    Ok(data
        .classes(py, measure::classwise_reliability)?
        .into_iter()
        .map(|class| diagram(py, class))
        .collect())
}

#[pyfunction]
pub fn classwise_ece(
    py: Python,
    data: Data,
    estimator: Plain<Estimator>,
    n_bins: usize,
) -> PyResult<f64> {
    data.classes(py, |sample| measure::classwise_ece(sample, estimator.0, n_bins))
}

#[pyfunction]
pub fn top_label_ece(
    py: Python,
    data: Data,
    estimator: Plain<Estimator>,
    n_bins: usize,
) -> PyResult<f64> {
    data.classes(py, |sample| measure::top_label_ece(sample, estimator.0, n_bins))
}

#[pyfunction]
pub fn top_label<'py>(
    py: Python<'py>,
    data: Data,
) -> PyResult<(Bound<'py, PyArray1<bool>>, Floats<'py>)> {
    let (correct, confidence) = data.classes(py, measure::top_label)?;
    Ok((correct.into_pyarray(py), confidence.into_pyarray(py)))
}

#[pyfunction]
pub fn profile<'py>(py: Python<'py>, data: Data) -> PyResult<Object<'py>> {
    to_python(py, &data.classes(py, measure::profile)?)
}

#[pyfunction]
pub fn rank_inversion_rate(py: Python, before: AnyTable, after: AnyTable) -> PyResult<f64> {
    let (before, after) = (before.view(), after.view());
    run(py, || measure::rank_inversion_rate(before, after))
}

#[pyfunction]
pub fn count_distinct(py: Python, values: NamedColumn) -> PyResult<usize> {
    let values = values.view();
    run(py, || measure::count_distinct(values))
}

#[pyfunction]
pub fn tie_preservation(py: Python, before: NamedColumn, after: NamedColumn) -> PyResult<f64> {
    let (before, after) = (before.view(), after.view());
    run(py, || measure::tie_preservation(before, after))
}

#[pyfunction]
pub fn spearman(py: Python, values: NamedColumn, others: Vec<NamedColumn>) -> PyResult<Vec<f64>> {
    let (values, others) = (values.view(), Vec::from_iter(others.iter().map(NamedColumn::view)));
    run(py, || measure::spearman(values, &others))
}

#[pyfunction]
pub fn plateaus(
    py: Python,
    values: NamedColumn,
    min_width: usize,
) -> PyResult<Vec<(usize, usize, f64)>> {
    let values = values.view();
    Ok(run(py, || measure::plateaus(values, min_width))?
        .iter()
        .map(|run| (run.first, run.last, run.value))
        .collect())
}

/// Each plateau's rows, value, and first and last score.
#[pyfunction]
pub fn plateaus_by_score(
    py: Python,
    scores: NamedColumn,
    outputs: NamedColumn,
) -> PyResult<Vec<(usize, f64, f64, f64)>> {
    let (scores, outputs) = (scores.view(), outputs.view());
    let plateaus = run(py, || measure::plateaus_by_score(scores, outputs))?;
    Ok(plateaus
        .iter()
        .map(|(run, low, high)| (run.last - run.first + 1, run.value, *low, *high))
        .collect())
}
