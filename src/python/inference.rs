//! Bindings of tests, bands and intervals.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::{PyData, PyScores, PyWeights};
use super::convert::{Floats, Object, Plain, Progress, run_watched, to_python};
use crate::inference::{self, Band, IntervalMethod, Resampling, Smoothing, Test};
use crate::measure::Metric;

fn edges(py: Python<'_>, Band { predictions, lower, upper }: Band) -> [Floats<'_>; 3] {
    [predictions, lower, upper].map(|list| list.into_pyarray(py))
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
) -> PyResult<[Floats<'py>; 3]> {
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
) -> PyResult<[Floats<'py>; 3]> {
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
        &inference::bootstrap_with::<PyErr>(&data.parser()?()?, value, method.0, resampling.0)?,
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
) -> PyResult<[Floats<'py>; 3]> {
    let bins =
        data.forecasts(py, |forecasts| inference::bin_intervals(forecasts, &binning.0, level))?;
    Ok([0, 1, 2].map(|part| Vec::from_iter(bins.iter().map(|bin| bin[part])).into_pyarray(py)))
}
