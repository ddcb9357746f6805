//! The binding of a fitted calibrator.

use std::collections::BTreeMap;
use std::path::PathBuf;

use numpy::{IntoPyArray, PyArrayDyn};
use pyo3::prelude::*;
use serde::Serialize;
use serde_json::Value;

use super::arrays::{AnyColumn, AnyTable, PyData};
use super::convert::{Floats, Object, Plain, Progress, filled, run, to_python};
use super::rows::PyRows;
use crate::map::{BinaryMap, Curve, Link, Map, OutOfBounds, Spline, StepFunction};
use crate::methods::{Origin, PerClass, Warning};
use crate::{Calibrator, Method, Scores};

type Array<'py> = PyResult<Bound<'py, PyArrayDyn<f64>>>;

type Names = Plain<Option<Vec<Value>>>;

/// A per-class fit that leaves the classes to Python, and the rows of each class that needs a fit.
#[derive(IntoPyObject)]
struct Frame<'py> {
    model: Model,
    rows: BTreeMap<usize, PyRows<'py>>,
}

/// The fitted numbers that the Python classes show. A map has only those of its own kind.
#[derive(Serialize)]
struct Parameters<'a> {
    kind: &'a str,
    /// Whether it can give only probabilities.
    is_bounded: bool,
    out_of_bounds: OutOfBounds,
    floor: f64,
    temperature: Option<f64>,
    intercept: Option<f64>,
    slopes: Option<&'a [f64]>,
    weights: Option<&'a [f64]>,
    biases: Option<&'a [f64]>,
    curve: Option<&'a Curve>,
    step_function: Option<&'a StepFunction>,
    spline: Option<&'a Spline>,
}

impl<'a> Parameters<'a> {
    fn of(map: &'a Map) -> Self {
        let (kind, is_bounded, out_of_bounds) = match map {
            Map::Binary(BinaryMap::Curve { curve, out_of_bounds }) => {
                ("binary", curve.y.iter().all(|y| (0.0..=1.0).contains(y)), *out_of_bounds)
            }
            Map::Binary(binary) => (
                "binary",
                !matches!(binary, BinaryMap::Spline { link: Link::Identity, clip: false, .. }),
                OutOfBounds::Clip,
            ),
            Map::Steps(_) => ("steps", true, OutOfBounds::Clip),
            Map::Labels { .. } => ("labels", true, OutOfBounds::Clip),
        };
        let ((intercept, slopes), (weights, biases)) =
            (map.coefficients().unzip(), map.affine().unzip());
        let (floor, temperature) = (map.floor(), map.temperature());
        let (curve, step_function, spline) = (map.curve(), map.step_function(), map.spline());
        Self {
            kind,
            is_bounded,
            out_of_bounds,
            floor,
            temperature,
            intercept,
            slopes,
            weights,
            biases,
            curve,
            step_function,
            spline,
        }
    }
}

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

    /// Refuses a method whose options no data could make valid.
    #[staticmethod]
    fn check(method: Plain<Method>) -> PyResult<()> {
        Ok(method.0.check()?)
    }

    #[staticmethod]
    fn frame<'py>(py: Python<'py>, options: Plain<PerClass>, data: PyData) -> PyResult<Frame<'py>> {
        let (frame, classes) = data.run(py, |data| Calibrator::frame(options.0, data))?;
        let rows = classes.into_iter().map(|(class, rows)| (class, PyRows::of(py, rows))).collect();
        Ok(Frame { model: Self(frame), rows })
    }

    #[staticmethod]
    fn from_json(py: Python, text: &str) -> PyResult<Self> {
        run(py, || Calibrator::from_json(text).map(Self))
    }

    #[staticmethod]
    fn prior_shift(from_prior: Vec<f64>, to_prior: Vec<f64>, columns: usize) -> PyResult<Self> {
        Ok(Self(Calibrator::prior_shift(&from_prior, &to_prior, columns)?))
    }

    fn lower<'py>(
        &self,
        py: Python<'py>,
        columns: usize,
        form: Plain<crate::map::Form>,
    ) -> PyResult<Object<'py>> {
        to_python(py, &run(py, || self.0.lower_as(columns, form.0))?)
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
    fn warnings(&self) -> BTreeMap<String, bool> {
        self.0
            .warnings()
            .iter()
            .map(|one| (one.to_string(), *one == Warning::ReversedScores))
            .collect()
    }

    #[getter]
    fn n_columns(&self) -> usize {
        self.0.schema.n_columns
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
    fn parameters<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &Parameters::of(&self.0.map))
    }

    #[getter]
    fn details<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.details)
    }
}
