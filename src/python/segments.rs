//! Bindings of the audit and of the segment calibrator.

use numpy::{IntoPyArray, PyArray1, PyArrayDyn, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyString};

use serde_json::json;

use super::arrays::{AnyColumn, AnyTable, PyData};
use super::convert::{Object, Plain, filled, run, to_python};
use super::model::Model;
use crate::advice::{self, Condition};

use crate::{Features, Level};

impl<'py> FromPyObject<'_, 'py> for Level {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(match () {
            () if object.is_none() => Self::Missing,
            () if object.is_instance_of::<PyString>() => Self::Text(object.extract()?),
            () if object.is_instance_of::<PyBool>() => Self::Flag(object.extract()?),
            () if object.is_instance_of::<PyInt>() => Self::Whole(object.extract()?),
            () => Self::of(object.cast::<PyFloat>()?.value()),
        })
    }
}

/// `calibre._data.features.Feature`.
#[derive(FromPyObject)]
enum PyValues<'py> {
    // First, or an array would be read item by item before it failed as levels.
    Numbers(AnyColumn<'py>, bool),
    Levels(Vec<Level>, PyReadonlyArray1<'py, u32>),
}

#[derive(FromPyObject)]
pub struct PyFeatures<'py>(Vec<(PyBackedStr, PyValues<'py>)>);

impl PyFeatures<'_> {
    pub fn view(&self) -> PyResult<Features<'_>> {
        self.0.iter().try_fold(Features::default(), |features, (name, values)| {
            Ok(match values {
                PyValues::Levels(levels, codes) => {
                    features.categories(&**name, levels.clone(), codes.as_slice()?)?
                }
                PyValues::Numbers(numbers, true) => features.coded(&**name, numbers.view())?,
                PyValues::Numbers(numbers, false) => features.numbers(&**name, numbers.view())?,
            })
        })
    }
}

#[pyfunction]
pub fn transform_segments<'py>(
    py: Python<'py>,
    model: &Model,
    table: AnyTable,
    features: PyFeatures,
) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
    let (scores, features) = (model.scores(&table)?, features.view()?);
    filled(py, table.shape(), |out| model.0.apply_with(scores, &features, out))
}

/// One case, whose values stand in the order of the fit's features.
#[pyfunction]
pub fn transform_case(
    model: &Model,
    scores: Vec<f64>,
    values: &Bound<PyList>,
) -> PyResult<Vec<f64>> {
    Ok(model.0.transform_case(&scores, &values.extract::<Vec<Level>>()?)?)
}

#[pyfunction]
pub fn describe_segments<'py>(py: Python<'py>, model: &Model) -> PyResult<Object<'py>> {
    let encodings = model.0.segments().map_or(&[][..], |segments| &segments.features);
    let changes = model.0.changes().unwrap_or_default().into_iter().filter_map(|change| {
        let encoding = encodings.get(change.feature).filter(|one| change.code < one.unseen())?;
        Some(json!({ "condition": Condition::of_codes(encoding, change.code, change.code), "change": change }))
    });
    let names = Vec::from_iter(encodings.iter().map(|one| &one.name));
    let categories =
        Vec::from_iter(encodings.iter().filter(|one| one.edges.is_none()).map(|one| &one.name));
    to_python(
        py,
        &json!({ "names": names, "categories": categories, "changes": Vec::from_iter(changes) }),
    )
}

#[pyfunction]
pub fn audit_segments<'py>(
    py: Python<'py>,
    data: PyData,
    column: Option<usize>,
    alpha: f64,
) -> PyResult<Object<'py>> {
    to_python(py, &data.run(py, |data| advice::audit_segments(data, column, alpha))?)
}

#[pyfunction]
pub fn condition_mask<'py>(
    py: Python<'py>,
    condition: Plain<Condition>,
    features: PyFeatures,
) -> PyResult<Bound<'py, PyArray1<bool>>> {
    let features = features.view()?;
    Ok(run(py, || condition.0.mask(&features))?.into_pyarray(py))
}

/// A number that tells these rows, in this order, from others.
#[pyfunction]
pub fn fingerprint(py: Python, features: PyFeatures, rows: usize) -> PyResult<u64> {
    let features = features.view()?;
    run(py, || Ok(features.hashes(rows)?.into_iter().fold(0, crate::numeric::hash)))
}

/// The forecasts that an audit judges, with NaN for rows of weight zero.
#[pyfunction]
pub fn audited_scores<'py>(
    py: Python<'py>,
    data: PyData,
    column: Option<usize>,
) -> PyResult<super::convert::Floats<'py>> {
    let scores = data.run(py, |data| {
        advice::on_audited(&data.without_features(), column, |sample| {
            let mut scores = sample.to_rows()?.x.into_iter();
            let score = |row| (sample.info.weights.get(row) > 0.0).then(|| scores.next()).flatten();
            Ok(Vec::from_iter((0..sample.len()).map(score).map(|score| score.unwrap_or(f64::NAN))))
        })
    })?;
    Ok(scores.into_pyarray(py))
}
