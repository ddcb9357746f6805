//! The summary statistics of a binary sample, computed in the pass that checks its rows.

use fearless_simd::prelude::*;

use super::Block;
use crate::exec::{LANES, Lanes, totals};

/// Weighted sums and extremes of a sample, after clamping.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SummaryStatistics {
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

impl SummaryStatistics {
    pub(super) fn of(block: &Block, is_weighted: bool) -> Self {
        vectorized!(simd => match is_weighted || !block.x.len().is_multiple_of(LANES) {
            true => Self::add_up::<_, true>(simd, block),
            false => Self::add_up::<_, false>(simd, block),
        })
    }

    /// In several loops, so that each one's sums stay in registers.
    #[inline(always)]
    fn add_up<S: Simd, const IS_WEIGHTED: bool>(simd: S, block: &Block) -> Self {
        let zero = Lanes::splat(simd, 0.0);
        let [mut weight, mut events, mut score_sum, mut event_score_sum, mut squared_error] =
            [zero; 5];
        for (x, y, w) in block.lanes(simd) {
            let w = if IS_WEIGHTED { w } else { Lanes::splat(simd, 1.0) };
            let (event, error) = (w * y, x - y);
            if IS_WEIGHTED {
                weight += w;
            }
            events += event;
            score_sum = w.mul_add(x, score_sum);
            event_score_sum = event.mul_add(x, event_score_sum);
            squared_error = (w * error).mul_add(error, squared_error);
        }
        let weight = if IS_WEIGHTED { weight.reduce_sum() } else { block.x.len() as f64 };
        let [events, score_sum, event_score_sum, squared_error] =
            totals([events, score_sum, event_score_sum, squared_error]);

        let [mut lowest, mut highest] = [Lanes::splat(simd, block.x[0]); 2];
        // The sum of `|y (1 - y)| + 0 x`: positive if a target is soft, and NaN after any NaN,
        // which `min` and `max` may drop.
        let mut softness = zero;
        for (x, y, _) in block.lanes(simd) {
            (lowest, highest) = (lowest.min(x), highest.max(x));
            softness += x.mul_add(0.0, y.mul_add(y, -y).abs());
        }
        let softness = softness.reduce_sum();

        let mut targets = [f64::from(events == weight), f64::from(events > 0.0), 0.0];
        if IS_WEIGHTED || softness > 0.0 {
            let ([mut least, mut most], mut variance) = ([Lanes::splat(simd, block.y[0]); 2], zero);
            for (_, y, w) in block.lanes(simd) {
                (least, most) = (least.min(y), most.max(y));
                variance = w.mul_add((-y).mul_add(y, y), variance);
            }
            targets = [least.reduce_min(), most.reduce_max(), variance.reduce_sum()];
        }
        let [lowest_target, highest_target, outcome_variance] = targets;
        Self {
            weight,
            events,
            score_sum,
            event_score_sum,
            squared_error,
            outcome_variance,
            lowest: if softness.is_nan() { f64::NAN } else { lowest.reduce_min() },
            highest: highest.reduce_max(),
            lowest_target,
            highest_target,
            soft: softness > 0.0,
            signed: false,
            unsigned: softness > 0.0 || lowest_target < 1.0,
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
