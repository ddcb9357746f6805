//! Bindings of reports, the profile and decisions.

use pyo3::prelude::*;

use super::arrays::{AnyColumn, NamedColumn, PyData};
use super::convert::{Floats, Object, Plain, Progress, run_watched, to_python};
use super::measure::diagram;
use crate::advice::{self, DecisionTask, Policy};
use crate::inference::Resampling;

#[pyfunction]
pub fn report<'py>(
    py: Python<'py>,
    data: PyData,
    n_bins: usize,
) -> PyResult<(Object<'py>, [Floats<'py>; 3])> {
    let report = data.forecasts(py, |forecasts| advice::report(forecasts, n_bins))?;
    Ok((to_python(py, &report)?, diagram(py, report.outline)))
}

#[pyfunction]
pub fn class_report<'py>(
    py: Python<'py>,
    data: PyData,
    n_bins: usize,
) -> PyResult<(Object<'py>, [Floats<'py>; 3])> {
    let report = data.run(py, |data| advice::class_report(data, n_bins))?;
    Ok((to_python(py, &report)?, diagram(py, report.top_label.outline)))
}

#[pyfunction]
pub fn profile<'py>(py: Python<'py>, data: PyData) -> PyResult<Object<'py>> {
    to_python(py, &data.run(py, advice::profile)?)
}

/// Each policy is its rule, its predictions and its tie breaker.
#[pyfunction]
pub fn compare_policies<'py>(
    py: Python<'py>,
    outcomes: AnyColumn,
    task: Plain<DecisionTask>,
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
            advice::compare_policies((outcomes, "y_true"), task.0, &policies, reference, resampling)
        })?,
    )
}
