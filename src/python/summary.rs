//! The bindings of a summary and a monitor. Python's locks guard them.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::PyData;
use super::convert::{Floats, Object, Plain, run, to_python};
use crate::Saved;
use crate::stream::{CalibrationMonitor, ScoreSummary, WeightedRows};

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
    fn of(py: Python, data: PyData, top_label: bool) -> PyResult<Self> {
        data.run(py, if top_label { ScoreSummary::of_top_label } else { ScoreSummary::of })
            .map(Self)
    }

    fn to_saved(&self, params: Plain<serde_json::Value>) -> String {
        self.0.to_saved(params.0)
    }

    #[staticmethod]
    fn from_saved<'py>(py: Python<'py>, text: &str) -> PyResult<(Self, Object<'py>)> {
        let (summary, params) = ScoreSummary::from_saved(text)?;
        Ok((Self(summary), to_python(py, &params)?))
    }

    #[getter]
    fn mean_losses(&self) -> Option<[f64; 2]> {
        self.0.mean_losses()
    }

    fn absorb(&mut self, py: Python, other: &Self) -> PyResult<()> {
        run(py, || self.0.absorb(&other.0))
    }

    fn rows<'py>(
        &self,
        py: Python<'py>,
        column: Option<usize>,
    ) -> PyResult<([Floats<'py>; 3], Object<'py>, f64)> {
        let WeightedRows { outcomes, scores, weights, weight_kind, epsilon } =
            column.map_or_else(|| self.0.top_label_rows(), |column| self.0.rows(column))?;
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

/// It is never changed, so other threads see one state or the next.
#[pyclass(frozen, module = "calibre._core")]
pub struct Monitor(CalibrationMonitor);

#[pymethods]
impl Monitor {
    #[new]
    fn new(alpha: f64) -> PyResult<Self> {
        Ok(Self(CalibrationMonitor::new(alpha)?))
    }

    fn updated(&self, py: Python, data: PyData) -> PyResult<Self> {
        let mut next = self.0.clone();
        data.run(py, |data| next.update(data)).map(|()| Self(next))
    }

    /// Its alpha, cases, e-value, the cases at the alarm, and the drift.
    fn status<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(
            py,
            &(self.0.alpha(), self.0.cases(), self.0.e_value(), self.0.alarm_at(), self.0.drift()),
        )
    }

    fn history(&self) -> Vec<[f64; 2]> {
        self.0.history().to_vec()
    }

    fn to_saved(&self, params: Plain<serde_json::Value>) -> String {
        self.0.to_saved(params.0)
    }

    #[staticmethod]
    fn from_saved<'py>(py: Python<'py>, text: &str) -> PyResult<(Self, Object<'py>)> {
        let (monitor, params) = CalibrationMonitor::from_saved(text)?;
        Ok((Self(monitor), to_python(py, &params)?))
    }
}
