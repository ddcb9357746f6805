//! Equal-width and equal-mass bins. Neither splits a tie.

use std::ops::Range;

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::exec::{self, LANES, Lanes, load, store};
use crate::input::{BLOCK, Sample};
use crate::order::{self, Pool, SORT_BELOW, Tie};
use crate::{Result, limits, math};

/// Where bins end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// At `k / n_bins`. Bins are closed on the left, and the last on both sides.
    Uniform,
    /// At the first score where the running share of weight reaches `k / n_bins`.
    /// A score that alone holds a bin's share gets its own bin.
    Quantile,
}

/// A way to bin probabilities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binning {
    /// Where bins end.
    pub strategy: Strategy,
    /// How many bins to aim for. Empty ones are left out.
    pub n_bins: usize,
}

impl Binning {
    pub(crate) fn check(&self) -> Result<()> {
        limits::check("n_bins", self.n_bins, 1, limits::BINS)
    }
}

/// The non-empty bins, one list for each figure.
#[derive(Clone, Debug, PartialEq)]
pub struct BinTable {
    /// Rows of positive weight.
    pub counts: Vec<i64>,
    /// Total weights.
    pub weights: Vec<f64>,
    /// Least predictions.
    pub lows: Vec<f64>,
    /// Greatest predictions.
    pub highs: Vec<f64>,
    /// Mean predictions.
    pub predictions: Vec<f64>,
    /// Event rates.
    pub rates: Vec<f64>,
}

/// The data of a binned reliability diagram.
pub fn bin_table(sample: &Sample, binning: Binning) -> Result<BinTable> {
    binning.check()?;
    let bins = match binning.strategy {
        Strategy::Uniform => equal_width::<true>(sample, binning.n_bins)?,
        Strategy::Quantile => equal_mass(sample, binning.n_bins, true)?,
    };
    let list = |figure: &dyn Fn(&Pool) -> f64| bins.iter().map(figure).collect();
    Ok(BinTable {
        counts: bins.iter().map(|bin| bin.rows as i64).collect(),
        weights: list(&|bin| bin.weight * sample.weights.unit),
        lows: list(&|bin| bin.low),
        highs: list(&|bin| bin.high),
        predictions: list(&Pool::mean_score),
        rates: list(&Pool::rate),
    })
}

/// The non-empty bins. Their `low` and `high` are only bounds: of equal-width bins, the edges.
pub(crate) fn occupied_bins(sample: &Sample, binning: Binning) -> Result<Vec<Pool>> {
    binning.check()?;
    match binning.strategy {
        Strategy::Uniform => equal_width::<false>(sample, binning.n_bins),
        Strategy::Quantile => equal_mass(sample, binning.n_bins, false),
    }
}

/// The bin of each probability. It compares with the edge `k / n_bins` itself, because
/// a rounded product can land on the wrong side of it.
#[inline(always)]
pub(crate) fn equal_width_bin<S: Simd>(p: Lanes<S>, n_bins: f64) -> Lanes<S> {
    let nearest = (p * n_bins).round_ties_even();
    p.simd_lt(nearest / n_bins).select(nearest - 1.0, nearest).min(n_bins - 1.0)
}

fn equal_width<const WITH_EXTREMES: bool>(sample: &Sample, n_bins: usize) -> Result<Vec<Pool>> {
    // Neighbouring rows add to different copies of a bin, so that none waits for the last.
    let copies = if n_bins <= 128 { 4 } else { 1 };
    let parts = exec::tasks_for(sample.len()).min((1 << 16) / n_bins);
    let extremes = if WITH_EXTREMES { n_bins * copies } else { 0 };
    let start = || (vec![[0.0; 4]; n_bins * copies], vec![[1.0f64, 0.0]; extremes]);
    let parts = sample.scan_in(parts, start, |(sums, ends), block| vectorized!(simd => {
        // Adding 2^52 leaves a small whole number in the low bits.
        let offsets = Lanes::from_fn(simd, |lane| (lane % copies + (1 << 52)) as f64);
        let mut slots = [0.0; BLOCK];
        for (scores, slots) in block.x.chunks(LANES).zip(slots.chunks_exact_mut(LANES)) {
            store(equal_width_bin(load(simd, scores, 0.0), n_bins as f64) * copies as f64 + offsets, slots);
        }
        let (sums, ends) = (&mut sums[..], &mut ends[..]);
        for ((x, y, w), slot) in block.rows().zip(&slots) {
            let slot = slot.to_bits() as u32 as usize;
            math::add_into(&mut sums[slot], &[w, w * y, w * x, 1.0]);
            if WITH_EXTREMES {
                let [low, high] = ends[slot];
                ends[slot] = [if x < low { x } else { low }, if x > high { x } else { high }];
            }
        }
    }))?;
    let bins = (0..n_bins).filter_map(|bin| {
        let (mut total, mut low, mut high) = ([0.0; 4], 1.0f64, 0.0f64);
        for (sums, ends) in &parts {
            for slot in bin * copies..(bin + 1) * copies {
                math::add_into(&mut total, &sums[slot]);
                if WITH_EXTREMES {
                    (low, high) = (low.min(ends[slot][0]), high.max(ends[slot][1]));
                }
            }
        }
        if !WITH_EXTREMES {
            (low, high) = (bin as f64 / n_bins as f64, (bin + 1) as f64 / n_bins as f64);
        }
        let [weight, events, score_sum, rows] = total;
        (rows > 0.0).then_some(Pool { low, high, weight, events, score_sum, rows })
    });
    Ok(bins.collect())
}

/// The rule for equal-mass bins, over items that are never split.
pub(super) struct EqualMass<'a> {
    /// The weight before each item, and then the total.
    before: &'a [f64],
    bins_per_weight: f64,
}

impl<'a> EqualMass<'a> {
    pub fn new(before: &'a [f64], n_bins: usize) -> Self {
        // A little over, so that rounded sums of weights still reach the shares that they equal.
        Self { before, bins_per_weight: n_bins as f64 / before[before.len() - 1] * (1.0 + 1e-13) }
    }

    /// How many bins' shares a weight holds.
    fn shares(&self, weight: f64) -> i64 {
        (weight * self.bins_per_weight) as i64
    }

    /// The bin that starts at item `start`.
    fn bin_from(&self, start: usize) -> Range<usize> {
        let (before, items) = (self.before, self.before.len() - 1);
        let level = self.shares(before[start]);
        let is_within = |weight: &f64| self.shares(*weight) == level;
        // Where the items weigh alike the end is near this guess, which spares a long search.
        let guess =
            ((level + 1) as f64 / self.bins_per_weight / before[items] * items as f64) as usize;
        let near = guess.saturating_sub(2).clamp(start, items - 1)
            ..guess.saturating_add(3).clamp(start + 1, items);
        let brackets = is_within(&before[near.start]) && !is_within(&before[near.end]);
        let range = if brackets { near } else { start..items };
        let end = range.start + before[range].partition_point(is_within);
        let last_is_heavy = self.shares(before[end] - before[end - 1]) > 0;
        start..if last_is_heavy && end > start + 1 { end - 1 } else { end }
    }

    /// The items that share a bin with item `index`.
    pub fn bin_around(&self, index: usize) -> Range<usize> {
        let level = self.shares(self.before[index]);
        let bin = self
            .bin_from(self.before[..index].partition_point(|&weight| self.shares(weight) < level));
        if bin.contains(&index) { bin } else { index..index + 1 }
    }

    pub fn bins(&self) -> impl Iterator<Item = Range<usize>> {
        let next =
            |bin: &Range<usize>| (bin.end < self.before.len() - 1).then(|| self.bin_from(bin.end));
        std::iter::successors(Some(self.bin_from(0)), next)
    }
}

/// The sum before each value, and then the total.
pub(super) fn running_sums(values: impl ExactSizeIterator<Item = f64>) -> Vec<f64> {
    let (mut sums, mut sum) = (Vec::with_capacity(values.len() + 1), 0.0);
    sums.push(sum);
    // What each addition loses is added back, or a million weights of 1.1 would move the cuts.
    let mut lost = 0.0;
    sums.extend(values.map(|value| {
        let before = sum;
        sum += value;
        let kept = sum - before;
        lost += (before - (sum - kept)) + (value - kept);
        sum + lost
    }));
    sums
}

/// Unless `with_extremes`, a bin's `low` and `high` are only bounds.
pub(crate) fn equal_mass(sample: &Sample, n_bins: usize, with_extremes: bool) -> Result<Vec<Pool>> {
    let rows = sample.len();
    if rows < SORT_BELOW.max(40 * n_bins) {
        return Ok(bins_of_ties(&order::ties(sample)?, n_bins));
    }
    let buckets = (2.0 * (rows as f64 * n_bins as f64).sqrt()) as usize;
    let doubt = |buckets: &[[f64; 4]]| Ok(touches_a_cut(buckets, n_bins, with_extremes));
    Ok(group(&order::condense(sample, buckets, doubt, |pools| pools)?, n_bins, |pool| *pool))
}

/// The buckets in which a bin ends and, if asked for, the occupied ones on either side.
fn touches_a_cut(buckets: &[[f64; 4]], n_bins: usize, with_neighbours: bool) -> Vec<usize> {
    let before = running_sums(buckets.iter().map(|[weight, ..]| *weight));
    let is_occupied = |bucket: &usize| buckets[*bucket][0] > 0.0;
    let mut doubtful = Vec::new();
    for cut in usize::from(!with_neighbours)..=n_bins {
        // The sums over single ties may round otherwise, hence the margins.
        let share = before[buckets.len()] * cut as f64 / n_bins as f64;
        let first = before[1..].partition_point(|&through| through < share * (1.0 - 1e-11));
        let end = before[..buckets.len()].partition_point(|&below| below <= share * (1.0 + 1e-11));
        doubtful.extend((first..end).filter(is_occupied));
        if with_neighbours {
            // A tie with its own bin also ends the bin before it.
            doubtful.extend(
                (0..first)
                    .rfind(is_occupied)
                    .into_iter()
                    .chain((end..buckets.len()).find(is_occupied)),
            );
        }
    }
    doubtful.sort_unstable();
    doubtful.dedup();
    doubtful
}

/// The equal-mass bins of a sample that is already in order.
pub(crate) fn bins_of_ties(ties: &[Tie], n_bins: usize) -> Vec<Pool> {
    group(ties, n_bins, |tie| tie.into())
}

fn group<T>(items: &[T], n_bins: usize, pool: impl Fn(&T) -> Pool) -> Vec<Pool> {
    let before = running_sums(items.iter().map(|item| pool(item).weight));
    EqualMass::new(&before, n_bins).bins().map(|bin| Pool::of(&items[bin], &pool)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::input::{ScoreKind, Targets};
    use crate::testing::{awkward_rows, seeded};

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn buckets_give_the_bins_of_a_full_sort(rows in awkward_rows(SORT_BELOW..20_000), n_bins in 1usize..40) {
            let sample = rows.sample(ScoreKind::Scores, Targets::Soft);
            let outline = |bins: Vec<Pool>| bins.iter().map(|b| (b.low, b.high, b.rows)).collect::<Vec<_>>();
            let sorted = bins_of_ties(&order::ties(&sample).unwrap(), n_bins);
            let sizes = |bins: &[Pool]| bins.iter().map(|bin| bin.rows).collect::<Vec<_>>();
            prop_assert_eq!(sizes(&equal_mass(&sample, n_bins, false).unwrap()), sizes(&sorted));
            prop_assert_eq!(outline(equal_mass(&sample, n_bins, true).unwrap()), outline(sorted));
        }
    }
}
