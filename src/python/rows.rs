//! Bindings that give one value a row: fits without a model, folds, and the checks and
//! arithmetic around calibrators that users write in Python.

use numpy::prelude::*;
use numpy::{PyArray1, PyArrayDyn, PyReadonlyArray1};
use pyo3::prelude::*;

use super::convert::{AnyColumn, AnyTable, Data, Floats, Plain, filled, run};
use crate::map::{Basis, BinaryMap, Curve, Step, apply_binary, apply_classes};
use crate::measure::{self, Score};
use crate::{ClassSample, Sample, ScoreKind, Scores, Targets};

type Array<'py> = PyResult<Bound<'py, PyArrayDyn<f64>>>;

#[pyfunction]
pub fn isotonic_regression<'py>(
    py: Python<'py>,
    targets: AnyColumn,
    scores: Option<AnyTable>,
    weights: Option<AnyColumn>,
    increasing: bool,
) -> Array<'py> {
    let scores =
        scores.as_ref().map(|scores| Scores::new(scores.view(), ScoreKind::Scores).named("x", "y"));
    let (targets, weights) = (targets.view(), weights.as_ref().map(AnyColumn::view));
    filled(py, &[targets.len()], |out| {
        crate::isotonic_regression(targets, scores, weights, increasing, out)
    })
}

#[pyfunction]
pub fn adjust_prior<'py>(
    py: Python<'py>,
    p: AnyTable,
    from_prior: Vec<f64>,
    to_prior: Vec<f64>,
) -> Array<'py> {
    let scores = Scores::new(p.view(), ScoreKind::Probabilities).named("p", "y");
    filled(py, p.shape(), |out| crate::adjust_prior(&scores, &from_prior, &to_prior, out))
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
    columns: Vec<AnyColumn>,
    name: &str,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let columns = Vec::from_iter(columns.iter().map(AnyColumn::view));
    Ok(run(py, || crate::labels_from_one_hot(&columns, name))?.into_pyarray(py))
}

#[pyfunction]
pub fn assign_folds<'py>(
    py: Python<'py>,
    strata: PyReadonlyArray1<usize>,
    groups: Option<PyReadonlyArray1<usize>>,
    count: usize,
    seed: u64,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let (strata, groups) =
        (strata.as_slice()?, groups.as_ref().map(|groups| groups.as_slice()).transpose()?);
    Ok(run(py, || crate::assign_folds(strata, groups, count, seed))?.into_pyarray(py))
}

/// The scores, targets and weights of the binary rows that have weight.
#[pyfunction]
pub fn checked_rows<'py>(
    py: Python<'py>,
    data: Data,
    kind: Plain<ScoreKind>,
    real_targets: bool,
) -> PyResult<[Floats<'py>; 3]> {
    let (labels, scores, weights) = data.views(kind.0);
    let targets = if real_targets { Targets::Real } else { Targets::Soft };
    let rows = run(py, || Sample::new(scores, labels, targets, weights)?.to_rows())?;
    Ok([rows.x, rows.y, rows.w].map(|list| list.into_pyarray(py)))
}

/// Checks every row, and gives each class's weight.
#[pyfunction]
pub fn checked_classes(py: Python, data: Data, kind: Plain<ScoreKind>) -> PyResult<Vec<f64>> {
    let (labels, scores, weights) = data.views(kind.0);
    run(py, || {
        let sample = ClassSample::new(scores, labels, Targets::Soft, weights)?;
        if sample.classes() == 2 {
            crate::fit::Findings::default().inspect(&sample.binary(), false)?;
        }
        sample.needs_floor().map(|_| sample.class_weights)
    })
}

/// The positive class's checked score for each row.
#[pyfunction]
pub fn checked_scores<'py>(
    py: Python<'py>,
    scores: AnyTable,
    kind: Plain<ScoreKind>,
    name: &str,
) -> Array<'py> {
    let scores = Scores::new(scores.view(), kind.0).named(name, "y");
    filled(py, &[scores.rows()], |out| apply_binary(&scores, out, |_| Ok(())))
}

/// Checked scores with a column for each class, as probabilities if `softmax`.
#[pyfunction]
pub fn per_class_inputs<'py>(
    py: Python<'py>,
    scores: AnyTable,
    kind: Plain<ScoreKind>,
    softmax: bool,
) -> Array<'py> {
    let scores = Scores::new(scores.view(), kind.0);
    let steps = Vec::from_iter(softmax.then_some(Step::Softmax { temperature: 1.0 }));
    filled(py, &[scores.rows(), scores.classes()], |out| apply_classes(&steps, &scores, out))
}

/// Normalises the rows that per-class calibrators gave, and smooths them for a sample size.
#[pyfunction]
pub fn finish_per_class<'py>(py: Python<'py>, outputs: AnyTable, size: Option<f64>) -> Array<'py> {
    let scores = Scores::new(outputs.view(), ScoreKind::Logits).named("the per-class output", "y");
    let steps =
        Vec::from_iter([Step::Normalize].into_iter().chain(size.map(|size| Step::Smooth { size })));
    filled(py, outputs.shape(), |out| apply_classes(&steps, &scores, out))
}

/// The mean held-out loss of a calibrator's outputs, whose targets may be soft or real.
#[pyfunction]
pub fn held_out_loss(py: Python, data: Data, log_clip: Option<f64>) -> PyResult<f64> {
    let (score, is_binary) =
        (super::measure::score(log_clip), matches!(data.1.shape(), [_] | [_, 1]));
    let (kind, targets) = match score {
        Score::Brier if is_binary => (ScoreKind::Scores, Targets::Real),
        _ => (ScoreKind::Probabilities, Targets::Soft),
    };
    let (labels, scores, weights) = data.views(kind);
    let scores = scores.named("the calibrator's output", "y");
    run(py, || match is_binary {
        true => measure::mean_score(&Sample::new(scores, labels, targets, weights)?, score),
        false => {
            measure::mean_class_score(&ClassSample::new(scores, labels, targets, weights)?, score)
        }
    })
}

/// How far each checked label belongs to one class.
#[pyfunction]
pub fn membership<'py>(py: Python<'py>, labels: AnyColumn, column: usize) -> PyResult<Floats<'py>> {
    let labels = labels.view().to_finite("y")?.into_iter();
    Ok(PyArray1::from_iter(
        py,
        labels.map(|label| crate::input::membership(label.max(0.0), column as f64)),
    ))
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
    Ok(py.detach(|| crate::thin_folds(folds, strata, most, seed)).into_pyarray(py))
}

#[pyfunction]
pub fn split_rows<'py>(
    py: Python<'py>,
    folds: PyReadonlyArray1<u32>,
    fold: u32,
) -> PyResult<[Bound<'py, PyArray1<i64>>; 2]> {
    let folds = folds.as_slice()?;
    Ok(<[_; 2]>::from(run(py, || crate::split_rows(folds, fold))?)
        .map(|rows| rows.into_pyarray(py)))
}

/// Checks every binary row.
#[pyfunction]
pub fn check_rows(
    py: Python,
    data: Data,
    kind: Plain<ScoreKind>,
    real_targets: bool,
) -> PyResult<()> {
    let (labels, scores, weights) = data.views(kind.0);
    let targets = if real_targets { Targets::Real } else { Targets::Soft };
    run(py, || Sample::new(scores, labels, targets, weights)?.survey().map(drop))
}
