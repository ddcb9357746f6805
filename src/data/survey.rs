//! What the first pass over a binary sample learns while it checks the rows.

use fearless_simd::prelude::*;

use super::Block;
use crate::exec::Lanes;

/// Weighted sums and extremes of a sample, after clamping.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Survey {
    /// The sample size.
    pub weight: f64,
    pub events: f64,
    pub score_sum: f64,
    pub event_score_sum: f64,
    pub squared_error: f64,
    /// The sum of `w y (1 - y)`: what the outcomes behind soft targets add to the squared error.
    pub outcome_variance: f64,
    pub lowest: f64,
    pub highest: f64,
    pub lowest_target: f64,
    pub highest_target: f64,
    /// Whether some target is neither 0 nor 1.
    pub soft: bool,
    /// Whether some label was given as -1.
    pub signed: bool,
    /// Whether some label was given as neither -1 nor 1.
    pub unsigned: bool,
}

impl Survey {
    #[inline(always)]
    pub(super) fn of<S: Simd>(simd: S, block: &Block) -> Self {
        let zero = Lanes::splat(simd, 0.0);
        // Two loops, so that each one's sums stay in registers.
        let (mut weight, mut events, mut score_sum) = (zero, zero, zero);
        let (mut event_score_sum, mut squared_error) = (zero, zero);
        for (x, y, w) in block.lanes(simd) {
            let (event, error) = (w * y, x - y);
            weight += w;
            events += event;
            score_sum = w.mul_add(x, score_sum);
            event_score_sum = event.mul_add(x, event_score_sum);
            squared_error = (w * error).mul_add(error, squared_error);
        }
        let [mut lowest, mut highest] = [Lanes::splat(simd, block.x[0]); 2];
        let [mut lowest_target, mut highest_target] = [Lanes::splat(simd, block.y[0]); 2];
        // A sum, so that it is NaN after any NaN, which `min` and `max` may drop.
        let mut softness = zero;
        for (x, y, _) in block.lanes(simd) {
            (lowest, highest) = (lowest.min(x), highest.max(x));
            (lowest_target, highest_target) = (lowest_target.min(y), highest_target.max(y));
            softness += x.mul_add(0.0, y.mul_add(y, -y).abs());
        }
        let softness = softness.reduce_sum();
        let mut outcome_variance = zero;
        if softness > 0.0 {
            for (_, y, w) in block.lanes(simd) {
                outcome_variance = w.mul_add((-y).mul_add(y, y), outcome_variance);
            }
        }
        Self {
            outcome_variance: outcome_variance.reduce_sum(),
            weight: weight.reduce_sum(),
            events: events.reduce_sum(),
            score_sum: score_sum.reduce_sum(),
            event_score_sum: event_score_sum.reduce_sum(),
            squared_error: squared_error.reduce_sum(),
            lowest: if softness.is_nan() { f64::NAN } else { lowest.reduce_min() },
            highest: highest.reduce_max(),
            lowest_target: lowest_target.reduce_min(),
            highest_target: highest_target.reduce_max(),
            soft: softness > 0.0,
            signed: false,
            unsigned: softness > 0.0 || lowest_target.reduce_min() < 1.0,
        }
    }

    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            weight: self.weight + other.weight,
            events: self.events + other.events,
            score_sum: self.score_sum + other.score_sum,
            event_score_sum: self.event_score_sum + other.event_score_sum,
            squared_error: self.squared_error + other.squared_error,
            outcome_variance: self.outcome_variance + other.outcome_variance,
            lowest: self.lowest.min(other.lowest),
            highest: self.highest.max(other.highest),
            lowest_target: self.lowest_target.min(other.lowest_target),
            highest_target: self.highest_target.max(other.highest_target),
            soft: self.soft | other.soft,
            signed: self.signed | other.signed,
            unsigned: self.unsigned | other.unsigned,
        }
    }

    pub fn base_rate(&self) -> f64 {
        self.events / self.weight
    }

    pub fn mean_score(&self) -> f64 {
        self.score_sum / self.weight
    }

    /// Whether every row is an event, or none is.
    pub fn has_one_class(&self) -> bool {
        !self.soft && self.lowest_target == self.highest_target
    }

    /// Whether events have lower scores than non-events, beyond rounding.
    pub fn runs_backwards(&self) -> bool {
        let expected = self.score_sum * self.base_rate();
        self.lowest < self.highest && self.event_score_sum < expected - 1e-12 * expected.abs()
    }
}
