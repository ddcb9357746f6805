//! Bindings of the measures.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use serde::Deserialize;

use super::arrays::{AnyColumn, PyData};
use super::convert::{Floats, Object, Plain, run, to_python};
use crate::measure::{
    self, BinTable, Decomposition, Metric, Recalibrated, Reliability, ScoringRule,
};
use crate::{Binning, By};

/// [`By`], as Python spells it.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slices {
    Binary,
    Top(usize),
    Class,
}

impl Slices {
    fn of(self, data: &crate::Data) -> crate::Result<By<'static>> {
        Ok(match self {
            Self::Binary => data.forecasts().map(|_| By::Whole)?,
            Self::Top(k) => By::Top(k),
            Self::Class => By::Class,
        })
    }
}

/// Runs `task` on each slice of the data.
fn each<T: Send>(
    py: Python,
    data: PyData,
    by: Plain<Slices>,
    task: impl Fn(&crate::Forecasts) -> crate::Result<T> + Sync,
) -> PyResult<Vec<T>> {
    data.run(py, |data| data.map_slices(by.0.of(data)?, |_, slice| task(slice)))
}

#[derive(IntoPyObject)]
pub struct Diagram<'py> {
    prediction_values: Floats<'py>,
    event_probabilities: Floats<'py>,
    prediction_weights: Floats<'py>,
}

impl<'py> Diagram<'py> {
    pub fn of(py: Python<'py>, diagram: Reliability) -> Self {
        Self {
            prediction_values: diagram.predictions.into_pyarray(py),
            event_probabilities: diagram.probabilities.into_pyarray(py),
            prediction_weights: diagram.weights.into_pyarray(py),
        }
    }
}

#[pyfunction]
pub fn metric(py: Python, data: PyData, metric: Plain<Metric>, by: Plain<Slices>) -> PyResult<f64> {
    data.run(py, |data| metric.0.mean_over(data, by.0.of(data)?))
}

#[pyfunction]
pub fn mean_score(py: Python, data: PyData, score: Plain<ScoringRule>) -> PyResult<f64> {
    data.run(py, |data| measure::mean_score(data, score.0))
}

#[pyfunction]
pub fn bin_table<'py>(
    py: Python<'py>,
    data: PyData,
    binning: Plain<Binning>,
) -> PyResult<Bound<'py, PyDict>> {
    let BinTable { counts, weights, lows, highs, predictions, rates } =
        data.forecasts(py, |forecasts| measure::bin_table(forecasts, &binning.0))?;
    let names = [
        "bin_weights",
        "bin_score_minimums",
        "bin_score_maximums",
        "bin_prediction_means",
        "bin_event_rates",
    ];
    let table = [("bin_counts", counts.into_pyarray(py))].into_py_dict(py)?;
    for (name, list) in names.into_iter().zip([weights, lows, highs, predictions, rates]) {
        table.set_item(name, list.into_pyarray(py))?;
    }
    Ok(table)
}

#[pyfunction]
pub fn sweep_error<'py>(py: Python<'py>, data: PyData, norm: f64) -> PyResult<Object<'py>> {
    to_python(
        py,
        &data.forecasts(py, |forecasts| measure::sweep_calibration_error(forecasts, norm))?,
    )
}

#[pyfunction]
pub fn smooth_error<'py>(
    py: Python<'py>,
    data: PyData,
    bandwidth: Option<f64>,
) -> PyResult<Object<'py>> {
    to_python(
        py,
        &data.forecasts(py, |forecasts| measure::smooth_calibration_error(forecasts, bandwidth))?,
    )
}

#[pyfunction]
pub fn decompositions<'py>(
    py: Python<'py>,
    data: PyData,
    score: Plain<ScoringRule>,
    by: Plain<Slices>,
) -> PyResult<Object<'py>> {
    to_python(py, &each(py, data, by, |slice| measure::decomposition(slice, score.0))?)
}

#[derive(IntoPyObject)]
pub struct RecalibratedRows<'py> {
    outcomes: Floats<'py>,
    forecasts: Floats<'py>,
    recalibrated: Floats<'py>,
    weights: Floats<'py>,
    base_rate: f64,
}

#[pyfunction]
pub fn recalibrated<'py>(
    py: Python<'py>,
    data: PyData,
    by: Plain<Slices>,
) -> PyResult<Vec<RecalibratedRows<'py>>> {
    let convert = |Recalibrated { outcomes, forecasts, recalibrated, weights, base_rate }| {
        let [outcomes, forecasts, recalibrated, weights] =
            [outcomes, forecasts, recalibrated, weights].map(|list| list.into_pyarray(py));
        RecalibratedRows { outcomes, forecasts, recalibrated, weights, base_rate }
    };
    Ok(each(py, data, by, measure::recalibrated)?.into_iter().map(convert).collect())
}

#[pyfunction]
pub fn decompose_losses<'py>(
    py: Python<'py>,
    losses: [AnyColumn; 3],
    weights: PyReadonlyArray1<f64>,
) -> PyResult<Object<'py>> {
    let (losses, weights) = (losses.each_ref().map(AnyColumn::view), weights.as_slice()?);
    to_python(py, &run(py, || Decomposition::of_losses(losses, weights))?)
}

#[pyfunction]
pub fn reliabilities<'py>(
    py: Python<'py>,
    data: PyData,
    by: Plain<Slices>,
) -> PyResult<Vec<Diagram<'py>>> {
    Ok(each(py, data, by, measure::reliability)?
        .into_iter()
        .map(|slice| Diagram::of(py, slice))
        .collect())
}

#[pyfunction]
pub fn top_label<'py>(
    py: Python<'py>,
    data: PyData,
    k: usize,
) -> PyResult<(Bound<'py, PyArray1<bool>>, Floats<'py>)> {
    let (correct, confidence) = data.run(py, |data| measure::top_label(data, k))?;
    Ok((correct.into_pyarray(py), confidence.into_pyarray(py)))
}
