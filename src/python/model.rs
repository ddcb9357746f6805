//! The binding of a fitted calibrator.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArrayDyn};
use pyo3::prelude::*;
use serde_json::Value;

use super::arrays::{AnyColumn, AnyTable, PyData};
use super::convert::{Floats, Object, Plain, Progress, filled, run, to_python};
use crate::methods::{Origin, PerClass, Warning};
use crate::{Calibrator, Method, Scores};

type Array<'py> = PyResult<Bound<'py, PyArrayDyn<f64>>>;
type ClassRows<'py> = (usize, [Floats<'py>; 3]);
type Names = Plain<Option<Vec<Value>>>;

#[pyclass(frozen, module = "calibre._core")]
pub struct Model(pub(super) Calibrator);

impl Model {
    pub(super) fn scores<'a>(&self, table: &'a AnyTable) -> crate::Result<Scores<'a>> {
        self.0.scores(table.view(), table.shape().len() == 1, "X")
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn fit(py: Python, method: Plain<Method>, data: PyData, progress: Progress) -> PyResult<Self> {
        data.run_watched(py, progress, |data| Calibrator::fit(method.0, data).map(Self))
    }

    /// The frame of a per-class fit, and each class's scores, targets and weights.
    #[staticmethod]
    fn frame<'py>(
        py: Python<'py>,
        options: Plain<PerClass>,
        data: PyData,
    ) -> PyResult<(Self, Vec<ClassRows<'py>>)> {
        let (frame, classes) = data.run(py, |data| Calibrator::frame(options.0, data))?;
        let arrays = classes.into_iter().map(|(class, rows)| {
            (class, [rows.x, rows.y, rows.w].map(|list| list.into_pyarray(py)))
        });
        Ok((Self(frame), arrays.collect()))
    }

    #[staticmethod]
    fn from_json(py: Python, text: &str) -> PyResult<Self> {
        run(py, || Calibrator::from_json(text).map(Self))
    }

    #[staticmethod]
    fn fit_labels(
        py: Python,
        shared: Plain<Method>,
        entries: PyData,
        labels: usize,
    ) -> PyResult<Self> {
        entries.run(py, |entries| Calibrator::fit_labels(shared.0, entries, labels).map(Self))
    }

    #[staticmethod]
    fn prior_shift(from_prior: Vec<f64>, to_prior: Vec<f64>, columns: usize) -> PyResult<Self> {
        Ok(Self(Calibrator::prior_shift(&from_prior, &to_prior, columns)?))
    }

    fn lower<'py>(&self, py: Python<'py>, columns: usize) -> PyResult<Object<'py>> {
        to_python(py, &run(py, || self.0.lower(columns))?)
    }

    /// A copy with what only Python knows.
    fn described(
        &self,
        origin: Plain<Origin>,
        classes: Names,
        columns: Names,
        details: Plain<serde_json::Map<String, Value>>,
    ) -> PyResult<Self> {
        let mut copy = Calibrator { origin: origin.0, ..self.0.clone() };
        (copy.schema.classes, copy.schema.columns) = (classes.0, columns.0);
        copy.details.extend(details.0);
        copy.check()?;
        Ok(Self(copy))
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run(py, || self.0.save(path))
    }

    fn transform_one(&self, score: f64) -> PyResult<f64> {
        Ok(self.0.transform_named(score, "X")?)
    }

    #[pyo3(signature = (table, epsilon=None))]
    fn transform<'py>(&self, py: Python<'py>, table: AnyTable, epsilon: Option<f64>) -> Array<'py> {
        let scores = self.scores(&table)?;
        let scores = epsilon.map_or(scores, |epsilon| scores.rounded_to(epsilon));
        filled(py, table.shape(), |out| self.0.apply(scores, out))
    }

    fn transform_interval<'py>(
        &self,
        py: Python<'py>,
        table: AnyTable,
    ) -> PyResult<[Floats<'py>; 2]> {
        let scores = self.scores(&table)?;
        Ok(run(py, || self.0.bounds(scores))?.map(|bound| bound.into_pyarray(py)))
    }

    fn class_inputs<'py>(&self, py: Python<'py>, table: AnyTable) -> Array<'py> {
        let scores = self.scores(&table)?;
        filled(py, &[scores.rows(), self.0.n_classes()], |out| self.0.class_inputs(scores, out))
    }

    fn transform_around<'py>(
        &self,
        py: Python<'py>,
        table: AnyTable,
        outputs: Vec<(usize, AnyColumn)>,
    ) -> Array<'py> {
        let scores = self.scores(&table)?;
        let outputs = outputs
            .iter()
            .map(|(class, values)| Ok((*class, values.view().to_finite("the per-class output")?)));
        let outputs: Vec<_> = outputs.collect::<crate::Result<_>>()?;
        filled(py, table.shape(), |out| self.0.apply_around(scores, &outputs, out))
    }

    /// Each warning's text, and whether it is about reversed scores.
    #[getter]
    fn warnings(&self) -> Vec<(String, bool)> {
        self.0
            .warnings()
            .iter()
            .map(|warning| (warning.to_string(), *warning == Warning::ReversedScores))
            .collect()
    }

    #[getter]
    fn n_columns(&self) -> usize {
        self.0.schema.n_columns
    }

    #[getter]
    fn temperature(&self) -> Option<f64> {
        self.0.map.temperature()
    }

    #[getter]
    fn event_first(&self) -> bool {
        self.0.schema.event_first
    }

    #[getter]
    fn reads_flat_input_as_a_row(&self) -> bool {
        self.0.reads_flat_input_as_a_row()
    }

    #[getter]
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.schema)
    }

    #[getter]
    fn origin<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.origin)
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
