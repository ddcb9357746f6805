//! The monotone sweep (Roelofs, Cain, Shlens & Mozer 2022): the error at the most
//! equal-mass bins whose event rates still rise.

use std::ops::Range;

use serde::Serialize;

use super::binned::{check_norm, plugin_error, power_mean};
use super::{IntervalRule, Measure};
use crate::numeric::running_sums;
use crate::order::{self, EqualMass, Pool, Tie};
use crate::{Forecasts, Result, exec, limits};

options! {
    /// The binned error at the most equal-mass bins whose event rates still rise.
    SweepError {
        /// The power of the mean.
        norm: f64 = 2.0,
    }
}

impl Measure for SweepError {
    fn value(&self, forecasts: &Forecasts) -> Result<f64> {
        Ok(sweep_calibration_error(forecasts, self.norm)?.error)
    }

    fn interval_rule(&self) -> IntervalRule {
        IntervalRule::None
    }
}

/// The sweep's error, and the bins that it ended on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sweep {
    /// The plug-in error over those bins.
    pub error: f64,
    /// How many of them hold rows.
    pub n_bins: usize,
}

/// The sweep's error. Where even two bins fall, it is the error over those two.
pub fn sweep_calibration_error(sample: &Forecasts, norm: f64) -> Result<Sweep> {
    check_norm(norm)?;
    sample.weights.require_counts("the sweep")?;
    sweep_ties(&order::ties(sample)?, norm)
}

pub(crate) fn sweep_ties(ties: &[Tie], norm: f64) -> Result<Sweep> {
    let falls = |index: &usize| {
        ties[*index].events * ties[index + 1].weight > ties[index + 1].events * ties[*index].weight
    };
    // Only a few are needed: with many, checking every bin is quicker.
    let descents: Vec<usize> = (0..ties.len() - 1).filter(falls).take(10_000).collect();
    if descents.is_empty() {
        let gaps = ties.iter().map(|tie| ((tie.rate() - tie.score).abs(), tie.weight));
        return Ok(Sweep { error: power_mean(gaps, norm), n_bins: ties.len() });
    }
    let (weights, events) = exec::join(
        2 * ties.len(),
        || Ok(running_sums(ties.iter().map(|tie| tie.weight))),
        || Ok(running_sums(ties.iter().map(|tie| tie.events))),
    )?;
    let rate = |bin: &Range<usize>| {
        (events[bin.end] - events[bin.start]) / (weights[bin.end] - weights[bin.start])
    };
    let rises = |n_bins: usize| {
        let rule = EqualMass::new(&weights, n_bins);
        if descents.len() * 3 > n_bins.min(10_000) {
            return rule.bins().map(|bin| rate(&bin)).is_sorted();
        }
        // Two bins can only be out of order if a descent is in one or between them.
        descents.iter().all(|&descent| {
            let bin = rule.bin_around(descent);
            (bin.start == 0 || rate(&rule.bin_around(bin.start - 1)) <= rate(&bin))
                && (bin.end == ties.len() || rate(&bin) <= rate(&rule.bin_around(bin.end)))
        })
    };
    let most = (weights[ties.len()] as usize).min(ties.len().max(limits::BINS));
    let mut n_bins = 2;
    while n_bins < most && rises(n_bins + 1) && (n_bins > 2 || rises(2)) {
        n_bins += 1;
        if n_bins % 16 == 0 {
            exec::checkpoint()?;
        }
    }
    let rule = EqualMass::new(&weights, n_bins);
    let ranges: Vec<_> = rule.bins().collect();
    let pool_all = |ranges: &[Range<usize>]| {
        Ok(Vec::from_iter(ranges.iter().map(|bin| Pool::of(&ties[bin.clone()], |tie| tie.into()))))
    };
    let bins = exec::map(ranges.chunks(ranges.len().div_ceil(16)), ties.len(), pool_all)?.concat();
    Ok(Sweep { error: plugin_error(&bins, norm), n_bins: bins.len() })
}
