//! Where each class's scores end, which decides whether a regression on them has a solution.

use fearless_simd::prelude::*;

use super::floor::{self, LogitSizes};
use crate::Result;
use crate::data::{Block, Sample, ScoreKind};
use crate::exec::Lanes;

/// The lowest and highest score of each class.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extremes {
    events: (f64, f64),
    non_events: (f64, f64),
}

impl Extremes {
    pub(super) const NONE: Self = Self {
        events: (f64::INFINITY, f64::NEG_INFINITY),
        non_events: (f64::INFINITY, f64::NEG_INFINITY),
    };

    pub(super) fn of(block: &Block) -> Self {
        vectorized!(simd => {
            let (above, below) = (Lanes::splat(simd, f64::INFINITY), Lanes::splat(simd, f64::NEG_INFINITY));
            let (mut events, mut non_events) = ((above, below), (above, below));
            for (x, y, _) in block.lanes(simd) {
                let (is_event, is_other) = (y.simd_gt(0.0), y.simd_lt(1.0));
                events = (events.0.min(is_event.select(x, above)), events.1.max(is_event.select(x, below)));
                non_events = (non_events.0.min(is_other.select(x, above)), non_events.1.max(is_other.select(x, below)));
            }
            Self {
                events: (events.0.reduce_min(), events.1.reduce_max()),
                non_events: (non_events.0.reduce_min(), non_events.1.reduce_max()),
            }
        })
    }

    pub(super) fn merge(self, other: Self) -> Self {
        let span = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
        Self {
            events: span(self.events, other.events),
            non_events: span(self.non_events, other.non_events),
        }
    }

    /// Whether the likelihood has a maximum in the slope.
    pub fn overlap(&self) -> bool {
        !self.are_separated() && self.events.1 > self.non_events.0
    }

    /// Whether no non-event is above an event, so that the likelihood has no maximum.
    pub fn are_separated(&self) -> bool {
        self.non_events.1 <= self.events.0
    }

    /// Whether an event had probability 0, or a non-event 1.
    pub fn include_a_certain_miss(&self) -> bool {
        self.events.0 == 0.0 || self.non_events.1 == 1.0
    }

    /// Smoothed targets make a miss of every score, so for them a tiny one is as bad as zero.
    pub(super) fn need_floor(&self, smooth_targets: bool) -> bool {
        let (lowest, highest) = (self.non_events.0, self.events.1);
        lowest <= if smooth_targets { 1e-30 } else { 0.0 }
            || highest == 1.0
            || self.events.0 < f64::EPSILON
            || self.non_events.1 > 1.0 - f64::EPSILON
    }

    /// Where to clamp logits so that a few far-out ones do not flatten the fit, and whether one
    /// of those was wrong.
    pub(super) fn bound(&self, sample: &Sample) -> Result<Option<(f64, bool)>> {
        let worst_miss = self.non_events.1.max(-self.events.0);
        let widest = worst_miss.max(self.events.1).max(-self.non_events.0);
        if sample.kind() != ScoreKind::Logits || widest <= floor::ORDINARY_LOGIT {
            return Ok(None);
        }
        let logit_sizes = LogitSizes::of(sample.to_rows()?.x.into_iter().map(f64::abs).collect());
        Ok(logit_sizes
            .is_far_out(widest)
            .then_some((logit_sizes.widest_ordinary, logit_sizes.is_far_out(worst_miss))))
    }
}
