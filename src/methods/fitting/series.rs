//! The log loss as a Taylor series in `1/T`.
//!
//! The loss is convex in `1/T`, and its derivatives are the softmax cumulants of the logits.
//! One pass finds six of them.

use std::cell::RefCell;

use fearless_simd::prelude::*;

use super::temperature::Floor;
use crate::Result;
use crate::data::{ClassSample, LabelledTile, ScoreKind, WideRow, add_moments};
use crate::exec::{self, Lanes};
use crate::numeric::{self, ln};

/// Derivatives in the series.
pub(super) const ORDER: usize = 6;

/// A sample's loss. It remembers its last series at each floor.
pub(super) struct Loss<'a, 'b> {
    pub sample: &'a ClassSample<'b>,
    /// Of wide rows, one in so many is read.
    step: usize,
    /// Whether to find each row's mean logit, which label smoothing needs.
    with_means: bool,
    cache: RefCell<Vec<(Floor, f64, Series)>>,
}

impl<'a, 'b> Loss<'a, 'b> {
    pub fn new(sample: &'a ClassSample<'b>, step: usize, with_means: bool) -> Self {
        Self { sample, step, with_means, cache: RefCell::default() }
    }

    /// The `ln(1/T)` of the last cached series at this floor.
    pub fn last_point(&self, floor: Floor) -> Option<f64> {
        self.cache.borrow().iter().rfind(|entry| entry.0 == floor).map(|entry| entry.1)
    }

    pub fn series(&self, floor: Floor, log: f64) -> Result<Series> {
        if let Some(entry) =
            self.cache.borrow().iter().find(|entry| (entry.0, entry.1) == (floor, log))
        {
            return Ok(entry.2);
        }
        let (sample, step, with_means, inverse) =
            (self.sample, self.step, self.with_means, log.exp());
        let parts = if sample.is_wide() && floor.unit.is_none() {
            sample
                .map_wide(step, |row| Series::of_wide(row, inverse, with_means, sample.classes()))?
        } else {
            sample.scan(Series::default, |total, rows| {
                if let Some(unit) = floor.unit {
                    crate::data::softmax_rows(rows.tile, 1.0 / unit);
                }
                if sample.scores.kind != ScoreKind::Logits || floor.unit.is_some() {
                    crate::data::take_logs(rows.tile, floor.height);
                    rows.tile.fill_masked(f64::NEG_INFINITY);
                }
                *total = total.plus(vectorized!(simd => add_up(simd, rows, inverse, with_means)));
            })?
        };
        let series = parts.into_iter().fold(Series::default(), Series::plus);
        self.cache.borrow_mut().push((floor, log, series));
        Ok(series)
    }
}

/// The total loss at `1/T = inverse * (1 + d)`.
#[derive(Clone, Copy, Default)]
pub(super) struct Series {
    /// Its value, and its derivatives in `d`.
    pub terms: [f64; ORDER + 1],
    /// What label smoothing adds to the value and to the slope, for each unit of its share:
    /// the sum of `w (true logit - mean logit) / T`.
    smoothing: f64,
    /// The greatest `top logit - true logit` of any row, and the greatest `top logit - mean logit`.
    pub max_gap: [f64; 2],
}

impl Series {
    fn of_wide(row: &WideRow, inverse: f64, with_means: bool, classes: usize) -> Self {
        let mean = if with_means { row.shifted_sum() / classes as f64 } else { 0.0 };
        let (truth, sums) = (row.shifted_true_logit(), row.moments(inverse));
        let terms = vectorized!(simd => {
            derivatives(sums.map(|sum| Lanes::splat(simd, sum)), Lanes::splat(simd, truth * inverse)).map(|term| term[0])
        });
        let smoothing = row.weight * (truth - mean) * inverse;
        Self { terms: terms.map(|term| term * row.weight), smoothing, max_gap: [-truth, -mean] }
    }

    fn plus(mut self, other: Self) -> Self {
        numeric::add_into(&mut self.terms, &other.terms);
        self.smoothing += other.smoothing;
        self.max_gap = [0, 1].map(|part| self.max_gap[part].max(other.max_gap[part]));
        self
    }

    /// With this share of each label spread evenly over the classes, whose mean then counts as a true logit.
    pub fn smoothed(mut self, share: f64) -> Self {
        if share > 0.0 {
            numeric::add_into(&mut self.terms, &[share * self.smoothing; 2]);
            self.max_gap[0] = self.max_gap[0].max(self.max_gap[1]);
        }
        self
    }

    /// The `order`th derivative at `change`, from the terms up to `last`.
    pub fn derivative(&self, order: usize, change: f64, last: usize) -> f64 {
        (order..=last)
            .rev()
            .fold(0.0, |sum, k| self.terms[k] + sum * change / (k - order + 1) as f64)
    }

    /// Where the slope is zero, and how far the last term moved that.
    pub fn root(&self) -> Option<(f64, f64)> {
        let mut change = 0.0;
        for _ in 0..30 {
            let curvature = self.derivative(2, change, ORDER);
            let step = self.derivative(1, change, ORDER) / curvature;
            change -= step;
            if !(curvature > 0.0 && change.abs() < 0.7) {
                return None;
            }
            if step.abs() < 1e-14 {
                // Also the term before, scaled, in case the last is small by accident.
                let term =
                    |last| self.derivative(1, change, last) - self.derivative(1, change, last - 1);
                return Some((
                    change,
                    term(ORDER).abs().max((term(ORDER - 1) * change).abs()) / curvature,
                ));
            }
        }
        None
    }
}

#[inline(always)]
fn add_up<S: Simd>(simd: S, rows: &LabelledTile, inverse: f64, with_means: bool) -> Series {
    let (tile, zero) = (&*rows.tile, Lanes::splat(simd, 0.0));
    let (mut totals, mut smoothing, mut lowest) = ([zero; ORDER + 1], zero, [zero; 2]);
    for start in tile.starts() {
        let top = tile.top(simd, start);
        let mut sums = [zero; ORDER + 1];
        for class in 0..tile.classes {
            add_moments(&mut sums, (tile.get(simd, class, start) - top) * inverse);
        }
        let (labels, weights) = rows.outcomes(simd, start);
        let truth = tile.at_label(simd, start, labels) - top;
        lowest[0] = lowest[0].min(truth);
        if with_means {
            let mut mean = zero;
            for class in 0..tile.classes {
                let logit = tile.get(simd, class, start) - top;
                // A masked class gets no share of the label.
                mean += logit.simd_eq(f64::NEG_INFINITY).select(zero, logit)
                    * (1.0 / tile.classes as f64);
            }
            (lowest[1], smoothing) =
                (lowest[1].min(mean), weights.mul_add(truth - mean, smoothing));
        }
        for (total, cumulant) in totals.iter_mut().zip(derivatives(sums, truth * inverse)) {
            *total = weights.mul_add(cumulant, *total);
        }
    }
    Series {
        terms: exec::totals(totals),
        smoothing: smoothing.reduce_sum() * inverse,
        max_gap: [-lowest[0].reduce_min(), -lowest[1].reduce_min()],
    }
}

/// A row's loss and its derivatives, from the sums of [`add_moments`] and the scaled true logit.
#[inline(always)]
fn derivatives<S: Simd>(sums: [Lanes<S>; ORDER + 1], truth: Lanes<S>) -> [Lanes<S>; ORDER + 1] {
    // Cumulants from raw moments: k[n] = m[n] - sum over j of C(n - 1, j - 1) k[j] m[n - j].
    let (mut moments, share) = (sums, Lanes::splat(truth.simd, 1.0) / sums[0]);
    for moment in &mut moments {
        *moment *= share;
    }
    let mut cumulants = moments;
    for n in 2..=ORDER {
        let mut binomial = 1.0;
        for j in 1..n {
            cumulants[n] = (cumulants[j] * -binomial).mul_add(moments[n - j], cumulants[n]);
            binomial *= (n - j) as f64 / j as f64;
        }
    }
    cumulants[0] = ln(sums[0]) - truth;
    cumulants[1] -= truth;
    cumulants
}
