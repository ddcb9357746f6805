//! The bindings of a summary and a monitor. Python's locks guard them.

use pyo3::prelude::*;

use super::arrays::{PyData, ids};
use super::convert::{Object, Plain, run, to_python};
use super::rows::PyRows;
use crate::Saved;
use crate::data::Rows;
use crate::stream::{Batch, CalibrationMonitor, ScoreSummary, WeightedRows};

type Codes<'py> = Option<numpy::PyReadonlyArray1<'py, u32>>;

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
    tolerance: f64,
    alarm_at: Option<f64>,
    alarm_period: Object<'py>,
    swings_both_ways: bool,
    certain_misses: [f64; 2],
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
        sets: Codes,
        keys: Vec<String>,
        codes: Codes,
    ) -> PyResult<Self> {
        let of = if top_label { ScoreSummary::of_top_label } else { ScoreSummary::of };
        let (sets, keys) = (ids(&sets)?, ids(&codes)?.map(|codes| (&keys[..], codes)));
        data.run(py, |data| ScoreSummary::with_parts(data, sets, keys, of)).map(Self)
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keyed().map(|own| own.0).collect()
    }

    fn keyed(&self) -> Vec<Self> {
        self.0.keyed().map(|own| Self(own.1.clone())).collect()
    }

    #[getter]
    fn seen(&self) -> Option<[f64; 2]> {
        self.0.seen()
    }

    #[getter]
    fn has_groups(&self) -> bool {
        self.0.has_groups()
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
    fn new(alpha: f64, tolerance: f64) -> PyResult<Self> {
        Ok(Self(CalibrationMonitor::with_tolerance(alpha, tolerance)?))
    }

    fn updated(
        &self,
        py: Python,
        data: PyData,
        period: Option<Plain<serde_json::Value>>,
        keys: Plain<Vec<serde_json::Value>>,
        codes: Codes,
    ) -> PyResult<Self> {
        let batch = Batch {
            period: period.as_ref().map(|label| &label.0),
            keys: ids(&codes)?.map(|codes| (&keys.0[..], codes)),
        };
        data.run(py, |data| self.0.updated(data, batch)).map(Self)
    }

    fn shifts<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.shifts())
    }

    fn status<'py>(&self, py: Python<'py>) -> PyResult<Status<'py>> {
        let (own, drift) = (&self.0, to_python(py, &self.0.drift())?);
        Ok(Status {
            alpha: own.alpha(),
            cases: own.cases(),
            e_value: own.e_value(),
            tolerance: own.tolerance(),
            alarm_at: own.alarm_at(),
            alarm_period: to_python(py, &own.alarm_period())?,
            swings_both_ways: own.swings_both_ways(),
            certain_misses: own.certain_misses(),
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
