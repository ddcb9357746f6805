//! Bindings that give one value a row: fits without a model, folds, and the checks around
//! calibrators that users write in Python.

use numpy::prelude::*;
use numpy::{PyArray1, PyArrayDyn, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{AnyColumn, AnyTable, PyData, PyScores, PyWeights, names};
use super::convert::{Floats, Object, filled, run, to_python};
use crate::data::{Rows, Targets, labels_from_one_hot};
use crate::loss::{ScoringRule, mean_score};
use crate::map::{Basis, BinaryMap, Curve, apply_binary};
use crate::{ScoreKind, Scores, cv, methods};

type List<'py, T> = Bound<'py, PyArray1<T>>;
type Array<'py> = PyResult<Bound<'py, PyArrayDyn<f64>>>;

#[pyfunction]
pub fn isotonic_regression<'py>(
    py: Python<'py>,
    targets: AnyColumn,
    scores: Option<PyScores>,
    weights: Option<PyWeights>,
    increasing: bool,
) -> Array<'py> {
    let scores = scores.as_ref().map(|scores| scores.view("y"));
    let (targets, weights) = (targets.view(), weights.as_ref().map(PyWeights::view));
    filled(py, &[targets.len()], |out| {
        methods::isotonic_regression_into(
            targets,
            scores,
            weights,
            names("x", "y"),
            increasing,
            out,
        )
    })
}

#[pyfunction]
pub fn adjust_prior<'py>(
    py: Python<'py>,
    p: PyScores,
    from_prior: Vec<f64>,
    to_prior: Vec<f64>,
) -> Array<'py> {
    let scores = p.view("y");
    filled(py, p.values.shape(), |out| {
        methods::adjust_prior_into(&scores, &from_prior, &to_prior, out)
    })
}

#[pyfunction]
pub fn adjust_mean<'py>(
    py: Python<'py>,
    p: PyScores,
    weights: Option<PyWeights>,
    mean: f64,
) -> Array<'py> {
    let (scores, weights) = (p.view("y"), weights.as_ref().map(PyWeights::view));
    filled(py, p.values.shape(), |out| methods::adjust_mean_into(scores, weights, mean, out))
}

#[pyfunction]
pub fn interpolate<'py>(
    py: Python<'py>,
    x: PyReadonlyArray1<f64>,
    y: PyReadonlyArray1<f64>,
    at: AnyTable,
) -> Array<'py> {
    let curve = Curve { x: x.to_vec()?, y: y.to_vec()? };
    curve.check()?;
    let (map, scores) = (BinaryMap::from(curve), Scores::new(at.view(), ScoreKind::Scores));
    filled(py, at.shape(), |out| {
        apply_binary(&scores, out, |values| map.apply(values, scores.kind))
    })
}

#[pyfunction]
pub fn spline_design<'py>(
    py: Python<'py>,
    knots: Vec<f64>,
    degree: usize,
    scores: AnyColumn,
) -> Array<'py> {
    let (basis, scores) = (Basis { knots, degree }, scores.view());
    basis.check()?;
    filled(py, &[scores.len(), basis.size() - 1], |out| {
        scores.to_finite("x").map(|scores| basis.design(scores, out))
    })
}

#[pyfunction]
pub fn from_one_hot<'py>(
    py: Python<'py>,
    values: AnyColumn,
    classes: usize,
    name: &str,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let values = values.view();
    Ok(run(py, || labels_from_one_hot(values, classes, name))?.into_pyarray(py))
}

#[pyfunction]
pub fn number_keys<'py>(
    py: Python<'py>,
    data: PyReadonlyArray1<u8>,
    width: usize,
) -> PyResult<(List<'py, i64>, List<'py, u32>)> {
    let bytes = data.as_slice()?;
    let (firsts, codes) = run(py, || crate::data::number_keys(bytes, width))?;
    Ok((firsts.into_pyarray(py), codes.into_pyarray(py)))
}

#[pyfunction]
pub fn require_labels_from_zero(py: Python, data: PyData) -> PyResult<()> {
    data.run(py, |data| data.require_labels_from_zero())
}

/// Checks weights, and gives what they are taken to be.
#[pyfunction]
pub fn weight_kind<'py>(py: Python<'py>, weights: PyWeights, name: &str) -> PyResult<Object<'py>> {
    let weights = weights.view();
    to_python(py, &run(py, || weights.resolve(name))?)
}

#[pyfunction]
pub fn assign_folds<'py>(
    py: Python<'py>,
    strata: PyReadonlyArray1<usize>,
    groups: Option<PyReadonlyArray1<u32>>,
    count: usize,
    seed: u64,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let (strata, groups) =
        (strata.as_slice()?, groups.as_ref().map(|groups| groups.as_slice()).transpose()?);
    Ok(run(py, || cv::assign_folds(strata, groups, count, seed))?.into_pyarray(py))
}

#[pyfunction]
pub fn thin_folds<'py>(
    py: Python<'py>,
    folds: PyReadonlyArray1<u32>,
    strata: PyReadonlyArray1<usize>,
    most: usize,
    seed: u64,
) -> PyResult<Bound<'py, PyArray1<usize>>> {
    let (folds, strata) = (folds.as_slice()?, strata.as_slice()?);
    Ok(py.detach(|| cv::thin_folds(folds, strata, most, seed)).into_pyarray(py))
}

#[pyfunction]
pub fn decayed_weights<'py>(
    py: Python<'py>,
    times: PyReadonlyArray1<f64>,
    weights: Option<PyReadonlyArray1<f64>>,
    half_life: f64,
) -> PyResult<Floats<'py>> {
    let (times, weights) =
        (times.as_slice()?, weights.as_ref().map(|own| own.as_slice()).transpose()?);
    Ok(run(py, || cv::decayed_weights(times, weights, half_life))?.into_pyarray(py))
}

#[derive(IntoPyObject)]
pub struct PyRows<'py> {
    scores: Floats<'py>,
    targets: Floats<'py>,
    weights: Floats<'py>,
}

impl<'py> PyRows<'py> {
    pub fn of(py: Python<'py>, Rows { x, y, w }: Rows) -> Self {
        Self {
            scores: x.into_pyarray(py),
            targets: y.into_pyarray(py),
            weights: w.into_pyarray(py),
        }
    }
}

fn targets(are_real: bool) -> Targets {
    if are_real { Targets::Real } else { Targets::Outcomes }
}

/// Checks every row.
#[pyfunction]
pub fn check(py: Python, data: PyData, real_targets: bool) -> PyResult<()> {
    data.run(py, |data| {
        if real_targets { data.binary(Targets::Real)?.summary().map(drop) } else { data.check() }
    })
}

/// The scores, targets and weights of the binary rows that have weight.
#[pyfunction]
pub fn checked_rows<'py>(
    py: Python<'py>,
    data: PyData,
    real_targets: bool,
) -> PyResult<PyRows<'py>> {
    let rows = data.run(py, |data| data.binary(targets(real_targets))?.to_rows())?;
    Ok(PyRows::of(py, rows))
}

/// The event's checked score for each row, or if `as_pairs` both classes' probabilities.
#[pyfunction]
#[pyo3(signature = (scores, as_pairs=false))]
pub fn checked_scores<'py>(py: Python<'py>, scores: PyScores, as_pairs: bool) -> Array<'py> {
    let scores = scores.view("y");
    filled(py, &[scores.rows(), 2][..1 + usize::from(as_pairs)], |out| {
        apply_binary(&scores, out, |_| Ok(()))
    })
}

/// The mean squared error of outputs for real targets.
#[pyfunction]
pub fn squared_error(py: Python, data: PyData) -> PyResult<f64> {
    data.run(py, |data| mean_score(&data.binary(Targets::Real)?, ScoringRule::Brier))
}
