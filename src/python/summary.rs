//! The binding of a score summary. Python's lock guards it.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::PyData;
use super::convert::{Floats, Object, run, to_python};
use crate::stream::{ScoreSummary, WeightedRows};

#[pyclass(module = "calibre._core")]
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
    fn of(py: Python, data: PyData) -> PyResult<Self> {
        data.run(py, ScoreSummary::of).map(Self)
    }

    fn absorb(&mut self, py: Python, other: &Self) -> PyResult<()> {
        run(py, || self.0.absorb(&other.0))
    }

    fn rows<'py>(
        &self,
        py: Python<'py>,
        column: usize,
    ) -> PyResult<([Floats<'py>; 3], Object<'py>, f64)> {
        let WeightedRows { outcomes, scores, weights, weight_kind, epsilon } =
            self.0.rows(column)?;
        Ok((
            [outcomes, scores, weights].map(|list| list.into_pyarray(py)),
            to_python(py, &weight_kind)?,
            epsilon,
        ))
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
