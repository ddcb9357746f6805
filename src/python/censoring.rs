//! The binding of censored outcomes.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{AnyColumn, PyRowInfo, PyWeights, ids};
use super::convert::{Floats, run};
use crate::{CensoringDesign, FollowUp};

/// `calibre.Censored`.
#[derive(FromPyObject)]
pub struct PyFollowUp<'py> {
    time: PyReadonlyArray1<'py, f64>,
    event: AnyColumn<'py>,
    horizon: f64,
    cause: f64,
}

impl PyFollowUp<'_> {
    fn view(&self) -> PyResult<FollowUp<'_>> {
        Ok(FollowUp {
            times: self.time.as_slice()?,
            events: self.event.view(),
            horizon: self.horizon,
            cause: self.cause,
        })
    }
}

#[pyfunction]
pub fn check_follow_up(py: Python, follow_up: PyFollowUp) -> PyResult<()> {
    let follow_up = follow_up.view()?;
    run(py, || follow_up.check().and_then(|()| follow_up.require_cause()))
}

#[pyclass(frozen, from_py_object, module = "calibre._core")]
#[derive(Clone)]
pub struct Censoring(pub crate::Censoring);

#[pymethods]
impl Censoring {
    #[new]
    fn new(
        py: Python,
        follow_up: PyFollowUp,
        risks: Vec<AnyColumn>,
        groups: Option<PyReadonlyArray1<u32>>,
        info: PyRowInfo,
    ) -> PyResult<Self> {
        let (follow_up, risks) =
            (follow_up.view()?, Vec::from_iter(risks.iter().map(AnyColumn::view)));
        let design = CensoringDesign {
            risks: &risks,
            groups: ids(&groups)?,
            weights: info.weights.as_ref().map(PyWeights::view),
            clusters: ids(&info.clusters)?,
            strata: ids(&info.strata)?,
        };
        let features = info.features.as_ref().map(|features| features.view()).transpose()?;
        run(py, || match features.filter(|_| !risks.is_empty()) {
            Some(features) => crate::Censoring::by_features(follow_up, design, &features),
            None => crate::Censoring::new(follow_up, design),
        })
        .map(Self)
    }

    fn outcomes<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u8>> {
        self.0.outcomes().to_vec().into_pyarray(py)
    }

    fn weights<'py>(&self, py: Python<'py>) -> Floats<'py> {
        self.0.weights().to_vec().into_pyarray(py)
    }
}
