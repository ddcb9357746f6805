//! Bindings of the measures of order and resolution.

use pyo3::prelude::*;

use super::arrays::{AnyTable, NamedColumn};
use super::convert::run;
use crate::measure;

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

#[derive(IntoPyObject)]
pub struct ScorePlateau {
    rows: usize,
    value: f64,
    low: f64,
    high: f64,
}

#[pyfunction]
pub fn plateaus_by_score(
    py: Python,
    scores: NamedColumn,
    outputs: NamedColumn,
) -> PyResult<Vec<ScorePlateau>> {
    let (scores, outputs) = (scores.view(), outputs.view());
    let plateaus = run(py, || measure::plateaus_by_score(scores, outputs))?;
    Ok(plateaus
        .iter()
        .map(|&(run, low, high)| ScorePlateau {
            rows: run.last - run.first + 1,
            value: run.value,
            low,
            high,
        })
        .collect())
}
