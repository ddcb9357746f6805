//! Structured vector and matrix scaling (Berta, Holzmüller, Jordan & Bach 2025).
//!
//! With `x` the log of the smoothed, temperature-scaled probabilities, this fits
//! `softmax((I + D) x + b)` on the mean log loss plus
//! `(K/n) (|b|^2 + |diag D|^2) + (K (K - 1) / n) |offdiag D|^2`.

use super::affine_loss::AffineObjective;
use super::{TemperatureFit, TemperatureRules, fit_safe_temperature, smoothing_step};
use crate::Result;
use crate::data::{ClassSample, Tile};
use crate::exec;
use crate::map::{Step, apply_steps};

/// A matrix product over this many rows is worth its set-up.
const PRODUCT_ROWS: usize = 256;

/// The form of `D`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Affine {
    /// A multiple of the identity.
    SharedScale,
    Diagonal,
    Full,
}

/// The features `x` of some rows, with their labels and weights.
pub(super) struct Batch {
    pub features: Tile,
    pub labels: Vec<f64>,
    pub weights: Vec<f64>,
}

/// Fits the temperature, and then `D` and `b`.
pub(crate) fn fit_affine(sample: &ClassSample, form: Affine) -> Result<Vec<Step>> {
    const TOLERANCE: f64 = 1e-8;
    let temperature = fit_safe_temperature(sample, TemperatureRules::default())?;
    fit_affine_after(sample, &temperature, form, TOLERANCE)
}

/// The whole map, from the sample's scores to probabilities. The fit ends once a step
/// is predicted to lower the objective by less than `tolerance`.
pub(crate) fn fit_affine_after(
    sample: &ClassSample,
    temperature: &TemperatureFit,
    form: Affine,
    tolerance: f64,
) -> Result<Vec<Step>> {
    let (kind, classes, size) = (sample.scores.kind, sample.classes(), sample.size());
    let mut steps = temperature.steps(kind);
    steps.extend([smoothing_step(sample, size), Step::Log { floor: 0.0 }]);
    exec::require_memory(sample.len(), 8 * (classes + 3))?;
    let batches = sample.collect(|batches, rows| {
        apply_steps(&steps, rows.tile, kind)?;
        let (labels, weights) = (rows.labels.to_vec(), rows.weights.to_vec());
        batches.push(Batch { features: rows.tile.clone(), labels, weights });
        Ok(())
    })?;
    let width = if form == Affine::Full { classes } else { 1 };
    let objective = AffineObjective { batches: &batches, classes, width, form, size };
    let origin = vec![0.0; 2 * classes];
    let point = if form == Affine::Full && Tile::capacity(classes) < PRODUCT_ROWS / 2 {
        // With many classes a matrix is costly, so a diagonal fit first goes most of the way.
        let start = objective.diagonal().solve(&origin, 1e-3)?;
        let batches = &wide_batches(&batches, classes)?;
        AffineObjective { batches, ..objective }.solve(&start, tolerance)?
    } else {
        objective.solve(&origin, tolerance)?
    };
    let mut step = objective.step(&point);
    if reverses_two_classes(&step) {
        let mut flat =
            if form == Affine::Full { vec![-1.0, 0.0, 0.0, -1.0] } else { vec![-1.0; 2] };
        flat.extend(sample.class_weights.iter().map(|weight| (weight + 0.5).ln()));
        step = objective.step(&flat);
    }
    steps.extend([step, Step::Softmax { temperature: 1.0 }]);
    Ok(steps)
}

/// Batches joined for matrix products.
fn wide_batches(batches: &[Batch], classes: usize) -> Result<Vec<Batch>> {
    exec::require_memory(batches.len() * Tile::capacity(classes), 8 * (classes + 3))?;
    let joined = PRODUCT_ROWS.div_ceil(Tile::capacity(classes));
    exec::map(batches.chunks(joined), batches.len() * 2000, |group| {
        let stride = group.iter().map(|batch| batch.features.stride).sum();
        let mut values = Vec::with_capacity(classes * stride);
        for class in 0..classes {
            group.iter().for_each(|batch| values.extend(batch.features.class(class)));
        }
        let is_masked = |tile: &Tile, index: usize| tile.masked.get(index) == Some(&true);
        let mut masked = Vec::new();
        if group.iter().any(|batch| !batch.features.masked.is_empty()) {
            for (class, Batch { features, .. }) in
                (0..classes).flat_map(|class| group.iter().map(move |batch| (class, batch)))
            {
                masked.extend(
                    (0..features.stride)
                        .map(|row| is_masked(features, class * features.stride + row)),
                );
            }
        }
        Ok(Batch {
            features: Tile { values, masked, classes, rows: stride, stride, ..Tile::default() },
            labels: group.iter().flat_map(|batch| &batch.labels).copied().collect(),
            weights: group.iter().flat_map(|batch| &batch.weights).copied().collect(),
        })
    })
}

/// Binary scores that run against the labels are a mistake to report, not one to undo.
fn reverses_two_classes(step: &Step) -> bool {
    match step {
        Step::Vector { scales, .. } => matches!(scales[..], [a, b] if a + b < 0.0),
        Step::Matrix { matrix, .. } => matches!(matrix[..], [a, b, c, d] if a + d < b + c),
        _ => false,
    }
}
