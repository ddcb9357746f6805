//! The binding of a score summary. It is immutable; Python swaps in the merged one.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::convert::{Data, Floats};
use crate::{ScoreSummary, WeightedRows};

#[pyclass(frozen, module = "calibre._core")]
pub struct Summary(ScoreSummary);

#[pymethods]
impl Summary {
    #[new]
    #[pyo3(signature = (text=None))]
    fn new(text: Option<&str>) -> PyResult<Self> {
        Ok(Self(text.map(ScoreSummary::from_json).transpose()?.unwrap_or_default()))
    }

    fn __getnewargs__(&self) -> (String,) {
        (self.0.to_json(),)
    }

    #[staticmethod]
    fn of(py: Python, data: Data) -> PyResult<Self> {
        Ok(Self(match data.1.shape() {
            [_] | [_, 1 | 2] => data.binary(py, ScoreSummary::of_binary)?,
            _ => data.classes(py, ScoreSummary::of_classes)?,
        }))
    }

    fn merge(&self, other: &Self) -> PyResult<Self> {
        Ok(Self(self.0.merge(&other.0)?))
    }

    fn rows<'py>(
        &self,
        py: Python<'py>,
        column: usize,
    ) -> PyResult<(Bound<'py, PyArray1<i64>>, Floats<'py>, Floats<'py>)> {
        let WeightedRows { outcomes, scores, weights } = self.0.rows(column)?;
        Ok((outcomes.into_pyarray(py), scores.into_pyarray(py), weights.into_pyarray(py)))
    }

    #[getter]
    fn n_classes(&self) -> usize {
        self.0.n_classes()
    }

    #[getter]
    fn total_weight(&self) -> f64 {
        self.0.total_weight()
    }
}
