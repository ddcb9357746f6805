//! The binding of a fitted calibrator.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArrayDyn};
use pyo3::prelude::*;

use super::convert::{AnyTable, Data, Floats, Object, Plain, filled, run, run_watched, to_python};
use crate::{Calibrator, Description, Error, Method, ScoreKind};

#[pyclass(frozen, module = "calibre._core")]
pub struct Model(Calibrator);

#[pymethods]
impl Model {
    #[staticmethod]
    fn fit(
        py: Python,
        method: Plain<Method>,
        kind: Plain<ScoreKind>,
        data: Data,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Self, Vec<String>)> {
        let (labels, scores, weights) = data.views(kind.0);
        let (calibrator, warnings) =
            run_watched(py, progress, || Calibrator::fit(&method.0, scores, labels, weights))?;
        Ok((Self(calibrator), warnings))
    }

    #[staticmethod]
    fn from_json(py: Python, text: &str) -> PyResult<Self> {
        run(py, || Calibrator::from_json(text).map(Self))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        run(py, || Calibrator::load(path).map(Self))
    }

    /// A copy with this description, and with more details.
    fn described(
        &self,
        description: Plain<Description>,
        details: Plain<serde_json::Map<String, serde_json::Value>>,
    ) -> Self {
        let mut copy = Calibrator { description: description.0, ..self.0.clone() };
        copy.details.extend(details.0);
        Self(copy)
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run(py, || self.0.save(path))
    }

    fn transform_one(&self, score: f64) -> PyResult<f64> {
        Ok(self.0.transform_one(score)?)
    }

    fn transform<'py>(
        &self,
        py: Python<'py>,
        scores: AnyTable,
    ) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        let table = self.0.as_rows(scores.view(), scores.shape().len() == 1);
        let is_flat_pair = scores.shape() == [2] && table.dim() == (1, 2);
        filled(py, scores.shape(), |out| match self.0.transform_into(table, out) {
            Err(Error::Invalid(cause)) if is_flat_pair => refuse!(
                "{cause}. After a fit on two columns, a flat pair is one row; give two binary scores as shape (2, 1)"
            ),
            result => result,
        })
    }

    fn transform_interval<'py>(
        &self,
        py: Python<'py>,
        scores: AnyTable,
    ) -> PyResult<(Floats<'py>, Floats<'py>)> {
        let table = scores.view();
        let (lower, upper) = run(py, || self.0.transform_interval(table))?;
        Ok((lower.into_pyarray(py), upper.into_pyarray(py)))
    }

    #[getter]
    fn n_columns(&self) -> usize {
        self.0.n_columns
    }

    #[getter]
    fn input<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.input)
    }

    #[getter]
    fn description<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.description)
    }

    #[getter]
    fn map<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.map)
    }

    #[getter]
    fn details<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.details)
    }
}
