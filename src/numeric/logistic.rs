//! The weighted logistic loss, `w (ln(1 + exp(z)) - y z)`, and its derivatives.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{Sigmoid, add_into, exp, ln};
use crate::exec::{self, LANES, Lanes, load, store};

/// Each row's weighted loss, with its first two derivatives in the logit.
pub(crate) struct RowLoss<S: Simd> {
    pub value: Lanes<S>,
    pub gradient: Lanes<S>,
    pub curvature: Lanes<S>,
}

impl<S: Simd> RowLoss<S> {
    #[inline(always)]
    pub fn logistic(forecast: Sigmoid<S>, target: Lanes<S>, weight: Lanes<S>) -> Self {
        Self {
            value: weight * forecast.log_loss(target),
            gradient: weight * (forecast.value - target),
            curvature: weight * forecast.slope,
        }
    }
}

/// The total loss of the rows that `logits` has. If asked, it also writes each row's gradient and
/// curvature.
pub(crate) fn total_loss(
    logits: &[f64],
    targets: &[f64],
    weights: &[f64],
    mut derivatives: Option<[&mut [f64]; 2]>,
) -> f64 {
    let weights = &weights[..logits.len()];
    vectorized!(simd => {
        let mut total = Lanes::splat(simd, 0.0);
        for start in (0..logits.len()).step_by(LANES) {
            let forecast = Sigmoid::of(load(simd, &logits[start..], 0.0));
            let (y, w) = (load(simd, &targets[start..], 0.0), load(simd, &weights[start..], 0.0));
            let loss = RowLoss::logistic(forecast, y, w);
            total += loss.value;
            if let Some([gradients, curvatures]) = &mut derivatives {
                store(loss.gradient, &mut gradients[start..]);
                store(loss.curvature, &mut curvatures[start..]);
            }
        }
        total.reduce_sum()
    })
}

/// The total multinomial loss, from each class's logits and targets. It replaces the logits by
/// their gradients, and writes the Hessian's diagonal.
pub(crate) fn softmax_loss(
    logits: &mut [Vec<f64>],
    targets: &[&[f64]],
    weights: &[f64],
    curvatures: &mut [Vec<f64>],
) -> f64 {
    vectorized!(simd => {
        let zero = Lanes::splat(simd, 0.0);
        let mut total = zero;
        for start in (0..weights.len()).step_by(LANES) {
            let read = |list: &[f64]| load(simd, &list[start..], 0.0);
            let (mut top, mut sum, mut truth, w) = (zero + f64::MIN, zero, zero, read(weights));
            for own in logits.iter() {
                top = top.max(read(own));
            }
            for (own, targets) in logits.iter_mut().zip(targets) {
                let depth = read(own) - top;
                let power = exp(depth);
                (sum, truth) = (sum + power, truth + depth * read(targets));
                store(power, &mut own[start..]);
            }
            total += w * (ln(sum) - truth);
            for ((own, targets), curvatures) in logits.iter_mut().zip(targets).zip(curvatures.iter_mut()) {
                let p = read(own) / sum;
                store(w * (p - read(targets)), &mut own[start..]);
                store(w * (p - p * p), &mut curvatures[start..]);
            }
        }
        total.reduce_sum()
    })
}

/// The most coefficients: an intercept and two slopes.
pub(crate) const TERMS: usize = 3;

/// As [`from_sums`](super::newton::Quadratic::from_sums) reads them, for [`TERMS`] variables.
type Sums = [f64; 1 + TERMS + TERMS * TERMS];

/// Rows whose logits are held at one time.
const CHUNK: usize = 512;

/// The rows of a regression on one or two features: `z = offset + b[0] + b[1..] . features`.
pub(crate) struct Regression<'a, const N: usize> {
    pub features: [&'a [f64]; N],
    pub offsets: Option<&'a [f64]>,
    pub labels: &'a [f64],
    /// The targets that labels 0 and 1 stand for.
    pub targets: (f64, f64),
    pub weights: &'a [f64],
    /// Whether every weight is known to be 1, which saves a logarithm a row.
    pub unit_weights: bool,
}

impl<'a, const N: usize> Regression<'a, N> {
    /// With no offsets, and the labels as the targets.
    pub fn new(features: [&'a [f64]; N], labels: &'a [f64], weights: &'a [f64]) -> Self {
        Self { features, offsets: None, labels, targets: (0.0, 1.0), weights, unit_weights: false }
    }

    /// At the coefficients `b`.
    pub fn sums(&self, b: &[f64]) -> Sums {
        let mut sums = Sums::default();
        for rows in exec::chunks(0..self.labels.len(), CHUNK) {
            add_into(&mut sums, &self.sums_of_chunk(rows, b));
        }
        sums
    }

    /// In two short loops, which the processor overlaps better than one long one.
    fn sums_of_chunk(&self, rows: Range<usize>, b: &[f64]) -> Sums {
        let Self { offsets, targets: (low, high), unit_weights, .. } = *self;
        let features = self.features.map(|feature| &feature[rows.clone()]);
        let (labels, weights) = (&self.labels[rows.clone()], &self.weights[rows.clone()]);
        let [mut logits, mut tails] = [[0.0; CHUNK]; 2];
        vectorized!(simd => {
            for start in (0..labels.len()).step_by(LANES) {
                let mut logit = Lanes::splat(simd, b[0]);
                if let Some(offsets) = offsets {
                    logit += load(simd, &offsets[rows.start + start..], 0.0);
                }
                for i in 0..N {
                    logit = load(simd, &features[i][start..], 0.0).mul_add(b[i + 1], logit);
                }
                store(logit, &mut logits[start..][..LANES]);
                store(exp(-logit.abs()), &mut tails[start..][..LANES]);
            }
            let (mut sums, mut product) = ([Lanes::splat(simd, 0.0); 1 + TERMS + TERMS * TERMS], Lanes::splat(simd, 1.0));
            for start in (0..labels.len()).step_by(LANES) {
                let logit = Lanes::from_slice(simd, &logits[start..][..LANES]);
                let tail = Lanes::from_slice(simd, &tails[start..][..LANES]);
                let target = load(simd, &labels[start..], 0.0).mul_add(high - low, low);
                let w = load(simd, &weights[start..], 0.0);
                let loss = RowLoss::logistic(Sigmoid::with_tail(logit, tail), target, w);
                if unit_weights {
                    // The sum of `ln(1 + tail)` is the logarithm of a product of factors up to 2.
                    product *= tail.mul_add(w, 1.0);
                    sums[0] = w.mul_add(logit.max(0.0) - target * logit, sums[0]);
                } else {
                    sums[0] += loss.value;
                }
                let mut row = [Lanes::splat(simd, 1.0); TERMS];
                for i in 0..N {
                    row[i + 1] = load(simd, &features[i][start..], 0.0);
                }
                for i in 0..N + 1 {
                    sums[1 + i] = loss.gradient.mul_add(row[i], sums[1 + i]);
                    for j in 0..i + 1 {
                        let entry = &mut sums[1 + TERMS * (1 + i) + j];
                        *entry = (loss.curvature * row[i]).mul_add(row[j], *entry);
                    }
                }
            }
            sums[0] += ln(product);
            exec::totals(sums)
        })
    }
}
