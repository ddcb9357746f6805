//! The monotone sweep (Roelofs, Cain, Shlens & Mozer 2022): the error at the most
//! equal-mass bins whose event rates still rise.

use std::ops::Range;

use serde::Serialize;

use super::binned::{check_norm, plugin_error, power_mean};
use super::{IntervalRule, Measure};
use crate::numeric::running_sums;
use crate::order::{self, Bin, EqualMass, Tie};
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
    sample.info.weights.require_known_cases("the sweep")?;
    sweep_ties(&order::ties(sample)?, norm)
}

pub(crate) fn sweep_ties(ties: &[Tie], norm: f64) -> Result<Sweep> {
    let rises = |pair: &[Tie]| pair[0].events * pair[1].weight <= pair[1].events * pair[0].weight;
    if ties.windows(2).all(rises) {
        let gaps = ties.iter().map(|tie| ((tie.rate() - tie.score).abs(), tie.weight));
        return Ok(Sweep { error: power_mean(gaps, norm), n_bins: ties.len() });
    }
    exec::require_memory(ties.len(), 32)?;
    let weights = running_sums(ties.iter().map(|tie| tie.weight));
    let events = running_sums(ties.iter().map(|tie| tie.events));
    let sums = CumulativeSums { ties, weights, events };
    let n_bins = sums.most_rising_bins()?;
    let rule = EqualMass::new(&sums.weights, n_bins);
    let bins = Vec::from_iter(rule.bins().map(|bin| Bin::of(&ties[bin], |tie| tie.into())));
    Ok(Sweep { error: plugin_error(&bins, norm), n_bins: bins.len() })
}

/// The cumulative weight and events before each tie.
struct CumulativeSums<'a> {
    ties: &'a [Tie],
    weights: Vec<f64>,
    events: Vec<f64>,
}

impl CumulativeSums<'_> {
    fn slope(&self, heights: &[f64], bin: &Range<usize>) -> f64 {
        (heights[bin.end] - heights[bin.start]) / (self.weights[bin.end] - self.weights[bin.start])
    }

    fn rises(&self, n_bins: usize) -> bool {
        let rule = EqualMass::new(&self.weights, n_bins);
        rule.bins().map(|bin| self.slope(&self.events, &bin)).is_sorted()
    }

    fn rises_at(&self, cuts: &[usize], n_bins: usize) -> bool {
        let rule = EqualMass::new(&self.weights, n_bins);
        cuts.iter().all(|&cut| {
            let (bin, rate) = (rule.bin_around(cut), |bin| self.slope(&self.events, &bin));
            bin.start != cut || rate(rule.bin_around(cut - 1)) <= rate(bin)
        })
    }

    /// Trying every number of bins in full would take quadratic time where the rates nearly
    /// rise. So once that has cost a pass, only the cuts that could fall are tried.
    fn most_rising_bins(&self) -> Result<usize> {
        let count = self.ties.len();
        let most = (self.weights[count] as usize).min(count.max(limits::BINS));
        let (mut n_bins, mut hull) = (2, None);
        if !self.rises(2) {
            return Ok(2);
        }
        while n_bins < most {
            let (mut last, mut cuts) = (n_bins + 1, None);
            if n_bins * n_bins > count {
                let hull = match &hull {
                    Some(hull) => hull,
                    None => hull.insert(self.lower_hull()?),
                };
                last = n_bins + (8 * count).div_ceil(n_bins);
                let reaches = std::iter::successors(Some(n_bins), |reach| Some(reach / 4));
                for reach in reaches.take_while(|reach| *reach > 0 && reach * n_bins > count) {
                    if let Some(few) = self.cuts_that_may_fall(hull, n_bins + reach, n_bins / 16) {
                        (last, cuts) = (n_bins + reach, Some(few));
                        break;
                    }
                }
            }
            while n_bins < last.min(most) {
                exec::checkpoint()?;
                if !cuts
                    .as_ref()
                    .map_or_else(|| self.rises(n_bins + 1), |cuts| self.rises_at(cuts, n_bins + 1))
                {
                    return Ok(n_bins);
                }
                n_bins += 1;
            }
        }
        Ok(n_bins)
    }

    fn lower_hull(&self) -> Result<Vec<f64>> {
        let mut hull = vec![0.0];
        for block in order::blocks_of_ties(self.ties)? {
            let start = hull.len() - 1;
            let height =
                |tie| self.events[start] + block.rate() * (self.weights[tie] - self.weights[start]);
            hull.extend((start + 1..=block.end).map(height));
        }
        Ok(hull)
    }

    /// The cuts at which rates could fall with up to `n_bins` bins, unless there are over `most`.
    ///
    /// The rise in event rate across a cut is at least the rise in the hull's slope less `h /
    /// w_left + h / w_right`, where `h` is the cut's height above the hull and `w` a bin's weight.
    /// Wider bins only raise this bound, so it is enough to test the narrowest that the cut can
    /// have.
    fn cuts_that_may_fall(&self, hull: &[f64], n_bins: usize, most: usize) -> Option<Vec<usize>> {
        let (weights, count) = (&self.weights, self.ties.len());
        let share = weights[count] / n_bins as f64 * (1.0 - 1e-9);
        let is_heavy = |tie: usize| self.ties[tie].weight >= share;
        let (mut start, mut end, mut cuts) = (0, 1, Vec::new());
        for cut in 1..count {
            // With the tie before it, a bin holds a whole share, unless a heavy tie ends it.
            while start + 1 < cut && weights[cut] - weights[start] >= share {
                start += 1;
            }
            end = end.max(cut + 1);
            while end < count && weights[end] - weights[cut - 1] < share && !is_heavy(end) {
                end += 1;
            }
            let (left, right) = (if is_heavy(cut) { cut - 1 } else { start }..cut, cut..end);
            let above = self.events[cut] - hull[cut];
            let loss = above / (weights[cut] - weights[left.start])
                + above / (weights[end] - weights[cut]);
            if above > 1e-14 * self.events[cut]
                && self.slope(hull, &right) - self.slope(hull, &left) <= loss * (1.0 + 1e-9)
            {
                cuts.push(cut);
                if cuts.len() > most {
                    return None;
                }
            }
        }
        Some(cuts)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn skipping_cuts_finds_the_first_fall(noise in 0.0..3.0f64, rows in prop::collection::vec((1..60u32, -1.0..1.0f64), 5..400)) {
            let ties = Vec::from_iter(rows.iter().enumerate().map(|(rank, &(count, error))| {
                let weight = 100.0 * f64::from(if count == 7 { 900 } else { count });
                let rate = (rank as f64 + 3.0 + noise * error) / (rows.len() + 6) as f64;
                Tie { score: rank as f64, weight, events: (rate * weight).round(), rows: 1.0 }
            }));
            let [weights, events] = [|tie: &Tie| tie.weight, |tie: &Tie| tie.events].map(|part| running_sums(ties.iter().map(part)));
            let sums = CumulativeSums { ties: &ties, weights, events };
            if let Some(falls) = (2..5000).find(|&n_bins| !sums.rises(n_bins)) {
                prop_assert_eq!(sums.most_rising_bins().unwrap(), (falls - 1).max(2));
            }
        }
    }
}
