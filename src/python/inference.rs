//! Bindings of tests, bands and intervals.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{PyData, PyScores, PyWeights, ids};
use super::convert::{Floats, Object, Plain, Progress, run, run_watched, to_python};
use crate::By;
use crate::inference::statistics::Statistic;
use crate::inference::{
    self, Band, Difference, Evaluated, IntervalMethod, Resampling, Smoothing, Test,
};
use crate::measure::Metric;
use pyo3::types::{IntoPyDict, PyDict};

#[derive(IntoPyObject)]
pub struct Edges<'py> {
    prediction_values: Floats<'py>,
    lower: Floats<'py>,
    upper: Floats<'py>,
}

fn edges(py: Python<'_>, Band { predictions, lower, upper }: Band) -> Edges<'_> {
    let [prediction_values, lower, upper] =
        [predictions, lower, upper].map(|list| list.into_pyarray(py));
    Edges { prediction_values, lower, upper }
}

/// The slices are the `groups`, or else the classes or the whole.
#[pyfunction]
pub fn estimate<'py>(
    py: Python<'py>,
    models: Vec<PyData>,
    statistics: Plain<Vec<Statistic>>,
    groups: Option<PyReadonlyArray1<u32>>,
    by_class: bool,
    reference: Option<usize>,
    level: f64,
) -> PyResult<Bound<'py, PyDict>> {
    let by = ids(&groups)?.map_or(if by_class { By::Class } else { By::Whole }, By::Group);
    let parts = models.iter().map(PyData::borrow).collect::<PyResult<Vec<_>>>()?;
    let rows = run(py, || {
        let models = parts.iter().map(|part| part.data()).collect::<crate::Result<Vec<_>>>()?;
        inference::estimate(&models, &statistics.0, by, reference, level)
    })?;
    let column =
        |value: &dyn Fn(&Evaluated) -> f64| PyArray1::from_iter(py, rows.iter().map(value));
    let paired =
        |value: fn(Difference) -> f64| column(&|row| row.difference.map_or(f64::NAN, value));
    [
        ("slice", column(&|row| row.slice as f64)),
        ("value", column(&|row| row.estimate.value)),
        ("lower", column(&|row| row.estimate.lower)),
        ("upper", column(&|row| row.estimate.upper)),
        ("difference", paired(|one| one.estimate.value)),
        ("difference_lower", paired(|one| one.estimate.lower)),
        ("difference_upper", paired(|one| one.estimate.upper)),
        ("p_value", paired(|one| one.p_value)),
    ]
    .into_py_dict(py)
}

#[pyfunction]
pub fn calibration_test<'py>(
    py: Python<'py>,
    data: PyData,
    test: Plain<Test>,
    n_bins: usize,
) -> PyResult<Object<'py>> {
    to_python(
        py,
        &data.forecasts(py, |forecasts| inference::calibration_test(forecasts, test.0, n_bins))?,
    )
}

#[pyfunction]
pub fn calibration_slope<'py>(py: Python<'py>, data: PyData) -> PyResult<Object<'py>> {
    to_python(py, &data.forecasts(py, inference::calibration_slope)?)
}

#[pyfunction]
pub fn confidence_band<'py>(
    py: Python<'py>,
    data: PyData,
    resampling: Plain<Resampling>,
    progress: Progress,
) -> PyResult<Edges<'py>> {
    let band = data.run_watched(py, progress, |data| {
        inference::confidence_band(&data.forecasts()?, resampling.0)
    })?;
    Ok(edges(py, band))
}

#[pyfunction]
pub fn consistency_band<'py>(
    py: Python<'py>,
    forecasts: PyScores,
    weights: Option<PyWeights>,
    resampling: Plain<Resampling>,
    progress: Progress,
) -> PyResult<Edges<'py>> {
    let (forecasts, weights) = (forecasts.view("y_true"), weights.as_ref().map(PyWeights::view));
    Ok(edges(
        py,
        run_watched(py, progress, || {
            inference::consistency_band(forecasts, weights, resampling.0)
        })?,
    ))
}

#[pyfunction]
pub fn bootstrap<'py>(
    py: Python<'py>,
    data: PyData,
    metric: Plain<Metric>,
    method: Plain<IntervalMethod>,
    resampling: Plain<Resampling>,
    progress: Progress,
) -> PyResult<Object<'py>> {
    let interval = data.run_watched(py, progress, |data| {
        inference::bootstrap(data, &metric.0, method.0, resampling.0)
    })?;
    to_python(py, &interval)
}

/// `metric` is a Python function of row numbers, so this keeps the GIL.
#[pyfunction]
pub fn bootstrap_with<'py>(
    py: Python<'py>,
    data: PyData,
    metric: Object<'py>,
    method: Plain<IntervalMethod>,
    resampling: Plain<Resampling>,
) -> PyResult<Object<'py>> {
    let value = |rows: &[usize]| {
        metric.call1((PyArray1::from_iter(py, rows.iter().map(|&row| row as isize)),))?.extract()
    };
    to_python(
        py,
        &inference::bootstrap_with::<PyErr>(
            &data.borrow()?.data()?,
            value,
            method.0,
            resampling.0,
        )?,
    )
}

#[pyfunction]
pub fn smooth_reliability<'py>(
    py: Python<'py>,
    data: PyData,
    smoothing: Plain<Smoothing>,
) -> PyResult<Object<'py>> {
    to_python(
        py,
        &data.forecasts(py, |forecasts| inference::smooth_reliability(forecasts, smoothing.0))?,
    )
}

#[pyfunction]
pub fn bin_intervals<'py>(
    py: Python<'py>,
    data: PyData,
    binning: Plain<crate::Binning>,
    level: f64,
) -> PyResult<Bound<'py, PyDict>> {
    let bins =
        data.forecasts(py, |forecasts| inference::bin_intervals(forecasts, &binning.0, level))?;
    let column = |part: usize| PyArray1::from_iter(py, bins.iter().map(|bin| bin[part]));
    [("cases", column(0)), ("lower", column(1)), ("upper", column(2))].into_py_dict(py)
}
