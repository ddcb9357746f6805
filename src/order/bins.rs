//! Bins of probabilities. None splits a tie.

use std::ops::Range;

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::{BLOCK, Block, Sample};
use crate::exec::{self, LANES, Lanes};
use crate::numeric::{self, running_sums};
use crate::order::{self, Bin, SORT_BELOW, Tie};
use crate::{Result, limits};

/// A way to bin probabilities. Empty bins are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binning {
    /// This many of equal width. Bins are closed on the left, and the last on both sides.
    /// A score within its own type's rounding of an edge lies on that edge.
    Uniform(usize),
    /// This many of equal mass, each ending at the first score where the running share of
    /// weight reaches its own. A score that alone holds a bin's share gets its own bin.
    Quantile(usize),
    /// Between these rising edges, which must span the scores, and closed as uniform bins are.
    Edges(Vec<f64>),
}

impl Binning {
    pub(crate) fn check(&self) -> Result<()> {
        let count = match self {
            Self::Uniform(count) | Self::Quantile(count) => *count,
            Self::Edges(edges) => {
                ensure!(
                    edges.is_sorted_by(|a, b| a < b)
                        && edges.iter().all(|edge| (0.0..=1.0).contains(edge)),
                    BadOption,
                    "the edges of n_bins must be in increasing order within [0, 1]"
                );
                edges.len().saturating_sub(1)
            }
        };
        limits::check("n_bins", count, 1, limits::BINS)
    }

    /// The non-empty bins. Their `low` and `high` are only bounds: the edges, if those are fixed.
    pub(crate) fn occupied(&self, sample: &Sample) -> Result<Vec<Bin>> {
        self.bins::<false>(sample)
    }

    /// The non-empty bins, each with its least and its greatest score.
    pub(crate) fn with_extremes(&self, sample: &Sample) -> Result<Vec<Bin>> {
        self.bins::<true>(sample)
    }

    fn bins<const WITH_EXTREMES: bool>(&self, sample: &Sample) -> Result<Vec<Bin>> {
        self.check()?;
        let epsilon = sample.scores.epsilon;
        let edges = match *self {
            Self::Quantile(count) => return equal_mass(sample, count, WITH_EXTREMES),
            Self::Uniform(count) => return between_edges::<WITH_EXTREMES>(sample, count, &[]),
            Self::Edges(ref edges) => edges,
        };
        let (summary, first, last) = (sample.summary()?, edges[0], edges[edges.len() - 1]);
        ensure!(
            summary.lowest >= first * (1.0 - epsilon) && summary.highest <= last * (1.0 + epsilon),
            BadOption,
            "the edges of n_bins run from {first} to {last}, but {} from {} to {}; they must span it",
            sample.scores.names.scores,
            summary.lowest,
            summary.highest
        );
        between_edges::<WITH_EXTREMES>(sample, edges.len() - 1, edges)
    }
}

/// How far under `edge` a score of this machine epsilon can be by rounding alone.
///
/// It is half the largest of `edge * epsilon`, for a rounded score, and `epsilon`, for a score such
/// as `1 - 0.9` that has the error of a number near 1. The second is capped at the epsilon of `f32`
/// and at `edge / 256`, so that it never spans a whole bin.
#[inline(always)]
pub(crate) fn edge_tolerance(edge: f64, epsilon: f64) -> f64 {
    (edge * epsilon).max(epsilon.min(f32::EPSILON.into()).min(edge / 256.0)) / 2.0
}

/// The bin of each probability. It compares with the edge `k / n_bins` itself, because
/// a rounded product can land on the wrong side of it.
#[inline(always)]
pub(crate) fn equal_width_bin<S: Simd>(p: Lanes<S>, n_bins: f64, epsilon: f64) -> Lanes<S> {
    let nearest = (p * n_bins).round_ties_even();
    let edge = nearest / n_bins;
    let tolerance = (edge * (epsilon / 2.0)).max(edge_tolerance(1.0 / n_bins, epsilon));
    p.simd_lt(edge - tolerance).select(nearest - 1.0, nearest).min(n_bins - 1.0)
}

/// Bins of equal width, unless there are `edges`.
fn between_edges<const WITH_EXTREMES: bool>(
    sample: &Sample,
    n_bins: usize,
    edges: &[f64],
) -> Result<Vec<Bin>> {
    let epsilon = sample.scores.epsilon;
    let inner = edges.iter().take(n_bins).skip(1);
    let inner = Vec::from_iter(inner.map(|&edge| edge - edge_tolerance(edge, epsilon)));
    let edge = |index: usize| edges.get(index).copied().unwrap_or(index as f64 / n_bins as f64);
    // Neighbouring rows add to different copies of a bin, so that none waits for the last.
    let copies = if n_bins <= 128 { 4 } else { 1 };
    let parts = exec::tasks_for(sample.len()).min((1 << 16) / n_bins);
    let extremes = if WITH_EXTREMES { n_bins * copies } else { 0 };
    // Plain rows need only a count and a score sum, for each label.
    let start =
        || (vec![[0.0; 4]; n_bins * copies], Vec::<[f64; 2]>::new(), vec![[1.0f64, 0.0]; extremes]);
    let parts = sample.scan_in(parts, start, |(sums, by_label, ends), block| vectorized!(simd => {
        let mut places = [0.0; BLOCK];
        match (edges, n_bins as f64, epsilon) {
            ([], count, epsilon) => place(simd, block, copies, &mut places, #[inline(always)] move |p| equal_width_bin(p, count, epsilon)),
            _ => place(simd, block, copies, &mut places, |p| Lanes::from_fn(simd, |lane| inner.partition_point(|&edge| edge <= p[lane]) as f64)),
        }
        let places = || places.iter().map(|place| place.to_bits() as u32 as usize);
        if block.is_plain {
            by_label.resize(2 * sums.len(), [0.0; 2]);
            let by_label = &mut by_label[..];
            for (&x, place) in block.x.iter().zip(places()) {
                numeric::add_into(&mut by_label[place], &[1.0, x]);
            }
        } else {
            let sums = &mut sums[..];
            for ((x, y, w), place) in block.rows().zip(places()) {
                numeric::add_into(&mut sums[place / 2], &[w, w * y, w * x, 1.0]);
            }
        }
        for (&x, place) in block.x.iter().zip(places()).filter(|_| WITH_EXTREMES) {
            let [low, high] = ends[place / 2];
            ends[place / 2] = [if x < low { x } else { low }, if x > high { x } else { high }];
        }
    }))?;
    let bins = (0..n_bins).filter_map(|bin| {
        let (mut total, mut low, mut high) = ([0.0; 4], 1.0f64, 0.0f64);
        for (sums, by_label, ends) in &parts {
            for slot in bin * copies..(bin + 1) * copies {
                numeric::add_into(&mut total, &sums[slot]);
                if let Some(&[[others, sum], [events, event_sum]]) =
                    by_label.get(2 * slot..2 * slot + 2)
                {
                    numeric::add_into(
                        &mut total,
                        &[others + events, events, sum + event_sum, others + events],
                    );
                }
                if WITH_EXTREMES {
                    (low, high) = (low.min(ends[slot][0]), high.max(ends[slot][1]));
                }
            }
        }
        if !WITH_EXTREMES {
            (low, high) = (edge(bin), edge(bin + 1));
        }
        let [weight, events, score_sum, rows] = total;
        // Scores that are rounded from the edge lie just under it.
        let low = if WITH_EXTREMES { low } else { low.min(score_sum / weight) };
        (rows > 0.0).then_some(Bin { low, high, weight, events, score_sum, rows })
    });
    Ok(bins.collect())
}

/// Writes each row's slot, `2 * (bin * copies + copy) + label`, where the label counts only in a
/// plain block. Adding 2^52 puts that integer in the float's low bits.
#[inline(always)]
fn place<S: Simd>(
    simd: S,
    block: &Block,
    copies: usize,
    places: &mut [f64],
    bin_of: impl Fn(Lanes<S>) -> Lanes<S>,
) {
    let offsets = Lanes::from_fn(simd, |lane| (2 * (lane % copies) + (1 << 52)) as f64);
    let (block, bin_step, label_step, mut start) =
        (*block, 2.0 * copies as f64, f64::from(block.is_plain), 0);
    for (scores, labels, _) in block.lanes(simd) {
        block.prefetch_after(start);
        bin_of(scores)
            .mul_add(bin_step, labels.mul_add(label_step, offsets))
            .store_slice(&mut places[start..][..LANES]);
        start += LANES;
    }
}

/// The rule for equal-mass bins, over items that are never split.
pub(crate) struct EqualMass<'a> {
    /// The weight before each item, and then the total.
    before: &'a [f64],
    bins_per_weight: f64,
    last_bin: i64,
}

impl<'a> EqualMass<'a> {
    pub fn new(before: &'a [f64], n_bins: usize) -> Self {
        // A little over, so that rounded sums of weights still reach the shares that they equal.
        let bins_per_weight = n_bins as f64 / before[before.len() - 1] * (1.0 + 1e-13);
        Self { before, bins_per_weight, last_bin: n_bins as i64 - 1 }
    }

    /// How many bins' shares a weight holds.
    fn shares(&self, weight: f64) -> i64 {
        (weight * self.bins_per_weight) as i64
    }

    /// The bin of an item with so much weight before it. It is capped, since rounding would give a
    /// last item of negligible weight a bin of its own.
    fn level(&self, before: f64) -> i64 {
        self.shares(before).min(self.last_bin)
    }

    /// The bin that starts at item `start`.
    fn bin_from(&self, start: usize) -> Range<usize> {
        let (before, items) = (self.before, self.before.len() - 1);
        let level = self.level(before[start]);
        let is_within = |weight: &f64| self.level(*weight) == level;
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
        let level = self.level(self.before[index]);
        let bin = self
            .bin_from(self.before[..index].partition_point(|&weight| self.level(weight) < level));
        if bin.contains(&index) { bin } else { index..index + 1 }
    }

    pub fn bins(&self) -> impl Iterator<Item = Range<usize>> {
        let next =
            |bin: &Range<usize>| (bin.end < self.before.len() - 1).then(|| self.bin_from(bin.end));
        std::iter::successors(Some(self.bin_from(0)), next)
    }
}

/// Unless `with_extremes`, a bin's `low` and `high` are only bounds.
fn equal_mass(sample: &Sample, n_bins: usize, with_extremes: bool) -> Result<Vec<Bin>> {
    let rows = sample.len();
    if rows < SORT_BELOW.max(40 * n_bins) {
        return Ok(bins_of_ties(&order::ties(sample)?, n_bins));
    }
    let buckets = (2.0 * (rows as f64 * n_bins as f64).sqrt()) as usize;
    let cuts = (usize::from(!with_extremes)..=n_bins).map(|cut| cut as f64 / n_bins as f64);
    let select = |buckets: &[[f64; 4]]| Ok(buckets_near_shares(buckets, cuts, 0.0, with_extremes));
    Ok(equal_mass_bins(&order::condense(sample, buckets, select, |bins| bins)?, n_bins, |bin| *bin))
}

/// The buckets within `reach` of where the running weight passes each share and, if asked for,
/// the occupied ones on either side.
fn buckets_near_shares(
    buckets: &[[f64; 4]],
    shares: impl Iterator<Item = f64>,
    reach: f64,
    with_neighbours: bool,
) -> Vec<usize> {
    let before = running_sums(buckets.iter().map(|[weight, ..]| *weight));
    let is_occupied = |bucket: &usize| buckets[*bucket][0] > 0.0;
    let mut marked = Vec::new();
    for share in shares {
        // The sums over single ties may round otherwise, hence the margins.
        let share = before[buckets.len()] * share;
        let first = before[1..].partition_point(|&through| through < share * (1.0 - 1e-11) - reach);
        let end = before[..buckets.len()]
            .partition_point(|&below| below <= share * (1.0 + 1e-11) + reach);
        marked.extend((first..end).filter(is_occupied));
        if with_neighbours {
            // A tie with its own bin also ends the bin before it.
            marked.extend(
                (0..first)
                    .rfind(is_occupied)
                    .into_iter()
                    .chain((end..buckets.len()).find(is_occupied)),
            );
        }
    }
    marked.sort_unstable();
    marked.dedup();
    marked
}

/// The sample in order, with single ties at and beside each of these quantiles, to within one case,
/// and merged ties elsewhere. `shares` must rise.
pub(crate) fn ties_near(sample: &Sample, shares: &[f64]) -> Result<Vec<Tie>> {
    let rows = sample.len();
    if rows < SORT_BELOW.max(400 * shares.len()) {
        return order::ties(sample);
    }
    let select =
        |buckets: &[[f64; 4]]| Ok(buckets_near_shares(buckets, shares.iter().copied(), 1.0, true));
    let bins = order::condense(
        sample,
        (2.0 * ((rows * shares.len()) as f64).sqrt()) as usize,
        select,
        |bins| bins,
    )?;
    Ok(bins.iter().map(Bin::tie).collect())
}

/// The equal-mass bins of a sample that is already in order.
pub(crate) fn bins_of_ties(ties: &[Tie], n_bins: usize) -> Vec<Bin> {
    equal_mass_bins(ties, n_bins, |tie| tie.into())
}

fn equal_mass_bins<T>(items: &[T], n_bins: usize, to_bin: impl Fn(&T) -> Bin) -> Vec<Bin> {
    let before = running_sums(items.iter().map(|item| to_bin(item).weight));
    EqualMass::new(&before, n_bins).bins().map(|bin| Bin::of(&items[bin], &to_bin)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::{ScoreKind, Targets};
    use crate::testing::{awkward_rows, seeded};

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn buckets_give_the_bins_of_a_full_sort(rows in awkward_rows(SORT_BELOW..20_000), n_bins in 1usize..40) {
            let sample = rows.sample(ScoreKind::Scores, Targets::Soft);
            let outline = |bins: Vec<Bin>| bins.iter().map(|b| (b.low, b.high, b.rows)).collect::<Vec<_>>();
            let sorted = bins_of_ties(&order::ties(&sample).unwrap(), n_bins);
            let sizes = |bins: &[Bin]| bins.iter().map(|bin| bin.rows).collect::<Vec<_>>();
            prop_assert_eq!(sizes(&equal_mass(&sample, n_bins, false).unwrap()), sizes(&sorted));
            prop_assert_eq!(outline(equal_mass(&sample, n_bins, true).unwrap()), outline(sorted));
        }
    }
}
