//! The bindings of a summary and a monitor. Python's locks guard them.

use pyo3::prelude::*;

use super::arrays::PyData;
use super::convert::{Object, Plain, run, to_python};
use super::rows::PyRows;
use crate::Saved;
use crate::data::Rows;
use crate::stream::{CalibrationMonitor, ScoreSummary, WeightedRows};

#[derive(IntoPyObject)]
struct SummaryRows<'py> {
    rows: PyRows<'py>,
    weight_kind: Object<'py>,
    epsilon: f64,
}

#[derive(IntoPyObject)]
struct Status<'py> {
    alpha: f64,
    cases: f64,
    e_value: f64,
    alarm_at: Option<f64>,
    drift: Object<'py>,
}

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
    fn of(
        py: Python,
        data: PyData,
        top_label: bool,
        sets: Option<numpy::PyReadonlyArray1<u32>>,
    ) -> PyResult<Self> {
        let of = if top_label { ScoreSummary::of_top_label } else { ScoreSummary::of };
        let sets = super::arrays::ids(&sets)?;
        data.run(py, |data| {
            sets.map_or_else(|| of(data), |sets| ScoreSummary::of_sets(data, sets, of))
        })
        .map(Self)
    }

    fn sets(&self) -> Vec<Self> {
        self.0.sets().cloned().map(Self).collect()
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

    fn rows<'py>(&self, py: Python<'py>, column: Option<usize>) -> PyResult<SummaryRows<'py>> {
        let WeightedRows { outcomes, scores, weights, weight_kind, epsilon } =
            column.map_or_else(|| self.0.top_label_rows(), |column| self.0.rows(column))?;
        let rows =
            PyRows::of(py, Rows { x: scores.to_vec(), y: outcomes.to_vec(), w: weights.to_vec() });
        Ok(SummaryRows { rows, weight_kind: to_python(py, &weight_kind)?, epsilon })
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

    fn status<'py>(&self, py: Python<'py>) -> PyResult<Status<'py>> {
        let (own, drift) = (&self.0, to_python(py, &self.0.drift())?);
        Ok(Status {
            alpha: own.alpha(),
            cases: own.cases(),
            e_value: own.e_value(),
            alarm_at: own.alarm_at(),
            drift,
        })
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
