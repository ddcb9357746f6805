//! Bindings of reports, the profile and decisions.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use super::arrays::{AnyColumn, NamedColumn, PyData, PyRowInfo, PyWeights, ids};
use super::convert::{Object, Plain, Progress, run_watched, to_python};
use super::measure::Diagram;
use crate::By;
use crate::advice::{self, DecisionTask, Policy, Standards};
use crate::inference::Resampling;

/// A report's figures, and the diagram that goes with them.
#[derive(IntoPyObject)]
pub struct Reported<'py> {
    figures: Object<'py>,
    outline: Diagram<'py>,
}

#[pyfunction]
pub fn report<'py>(
    py: Python<'py>,
    data: PyData,
    standards: Plain<Standards>,
) -> PyResult<Reported<'py>> {
    let report = data.forecasts(py, |forecasts| advice::report(forecasts, standards.0))?;
    Ok(Reported { figures: to_python(py, &report)?, outline: Diagram::of(py, report.outline) })
}

#[pyfunction]
pub fn class_report<'py>(
    py: Python<'py>,
    data: PyData,
    standards: Plain<Standards>,
) -> PyResult<Reported<'py>> {
    let report = data.run(py, |data| advice::class_report(data, standards.0))?;
    Ok(Reported {
        figures: to_python(py, &report)?,
        outline: Diagram::of(py, report.top_label.outline),
    })
}

#[pyfunction]
pub fn class_test<'py>(
    py: Python<'py>,
    data: PyData,
    number: usize,
    count: usize,
) -> PyResult<Object<'py>> {
    to_python(py, &data.forecasts(py, |class| advice::ClassTest::of(class, number, count))?)
}

#[pyfunction]
pub fn profile<'py>(py: Python<'py>, data: PyData) -> PyResult<Object<'py>> {
    to_python(py, &data.run(py, advice::profile)?)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct PyPolicy<'py> {
    rule: String,
    predictions: Option<NamedColumn<'py>>,
    tie_breaker: Option<NamedColumn<'py>>,
}

#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "they are those of the Python call")]
pub fn compare_policies<'py>(
    py: Python<'py>,
    outcomes: AnyColumn,
    info: PyRowInfo,
    task: Plain<DecisionTask>,
    policies: Vec<PyPolicy>,
    reference: usize,
    resampling: Option<Plain<Resampling>>,
    progress: Progress,
) -> PyResult<Object<'py>> {
    let policies = policies.iter().map(|PyPolicy { rule, predictions, tie_breaker }| {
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
    let (weights, clusters) = (info.weights.as_ref().map(PyWeights::view), ids(&info.clusters)?);
    to_python(
        py,
        &run_watched(py, progress, || {
            advice::compare_policies(
                (outcomes, "y_true"),
                weights,
                clusters,
                task.0,
                &policies,
                reference,
                resampling,
            )
        })?,
    )
}

/// Without `groups`, the slices are the classes.
#[pyfunction]
pub fn calibration_table<'py>(
    py: Python<'py>,
    data: PyData,
    groups: Option<PyReadonlyArray1<u32>>,
    level: f64,
) -> PyResult<Bound<'py, PyDict>> {
    let by = ids(&groups)?.map_or(By::Class, By::Group);
    let rows = data.run(py, |data| advice::calibration_table(data, by, level))?;
    let mut columns = Vec::new();
    let mut add = |name: String, value: &dyn Fn(&advice::TableRow) -> f64| {
        columns.push((name, Vec::from_iter(rows.iter().map(value)).into_pyarray(py)));
    };
    add("slice".into(), &|row| row.slice as f64);
    add("n".into(), &|row| row.validation.n);
    add("observed".into(), &|row| row.validation.observed);
    add("expected".into(), &|row| row.validation.expected);
    for (index, name) in ["observed_expected", "intercept", "slope", "auc"].into_iter().enumerate()
    {
        let of = |advice::TableRow { validation: own, auc, .. }: &advice::TableRow| {
            [own.observed_expected, own.intercept, own.slope, *auc][index]
        };
        add(name.into(), &|row| of(row).value);
        add(format!("{name}_lower"), &|row| of(row).lower);
        add(format!("{name}_upper"), &|row| of(row).upper);
        add(format!("{name}_se"), &|row| row.standard_errors[index]);
    }
    add("brier_score".into(), &|row| row.brier_score);
    add("p_value".into(), &|row| row.validation.p_value);
    add("adjusted_p_value".into(), &|row| row.adjusted_p_value);
    add("binomial_p_value".into(), &|row| row.binomial_p_value);
    add("jeffreys_p_value".into(), &|row| row.jeffreys_p_value);
    columns.into_py_dict(py)
}

#[pyfunction]
pub fn pool(
    py: Python<'_>,
    values: Vec<f64>,
    errors: Vec<f64>,
    scale: Plain<crate::inference::Scale>,
    level: f64,
) -> PyResult<Object<'_>> {
    to_python(py, &crate::inference::pool(&values, &errors, scale.0, level)?)
}

#[pyfunction]
pub fn decision_curve<'py>(
    py: Python<'py>,
    data: PyData,
    thresholds: Vec<f64>,
    level: f64,
) -> PyResult<Object<'py>> {
    to_python(
        py,
        &data.forecasts(py, |forecasts| advice::decision_curve(forecasts, &thresholds, level))?,
    )
}

/// `calibre.RiskCoverage`, without its own copy of the arrays.
#[derive(IntoPyObject)]
pub struct PyRiskCoverage<'py> {
    confidences: super::convert::Floats<'py>,
    coverage: super::convert::Floats<'py>,
    risk: super::convert::Floats<'py>,
    aurc: f64,
    n_cases: Option<f64>,
}

#[pyfunction]
pub fn risk_coverage<'py>(py: Python<'py>, data: PyData) -> PyResult<PyRiskCoverage<'py>> {
    let found = data.run(py, crate::measure::risk_coverage)?;
    let [confidences, coverage, risk] =
        [found.confidences, found.coverage, found.risk].map(|list| list.into_pyarray(py));
    Ok(PyRiskCoverage { confidences, coverage, risk, aurc: found.area, n_cases: found.cases })
}

#[pyfunction]
pub fn safe_threshold(
    curve: [PyReadonlyArray1<f64>; 3],
    cases: Option<f64>,
    max_risk: f64,
    confidence: f64,
) -> PyResult<f64> {
    let [confidences, coverage, risk] = curve.map(|list| list.as_array().to_vec());
    Ok(crate::measure::RiskCoverage { confidences, coverage, risk, area: f64::NAN, cases }
        .threshold(max_risk, confidence)?)
}
