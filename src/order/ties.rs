//! The full ordering of a sample, with tied scores pooled.

use std::hint::select_unpredictable;

use super::grid::Grid;
use super::repeats::few_ties;
use super::{SORT_BELOW, sort_key};
use crate::data::{Sample, Targets};
use crate::{Result, exec};

/// All the rows with one score.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tie {
    pub score: f64,
    pub weight: f64,
    pub events: f64,
    pub rows: f64,
}

impl Tie {
    #[inline(always)]
    pub(super) fn of_row(score: f64, target: f64, weight: f64) -> Self {
        Self { score: score + 0.0, weight, events: weight * target, rows: 1.0 }
    }

    #[inline(always)]
    pub(super) fn absorb(&mut self, other: &Self) {
        self.weight += other.weight;
        self.events += other.events;
        self.rows += other.rows;
    }

    /// Its events, less those that its score expects.
    #[inline(always)]
    pub fn excess(&self) -> f64 {
        self.events - self.weight * self.score
    }

    /// The variance of its events, if it is a count of cases and calibrated.
    #[inline(always)]
    pub fn variance(&self) -> f64 {
        self.weight * self.score * (1.0 - self.score)
    }

    pub fn rate(&self) -> f64 {
        self.events / self.weight
    }
}

/// The distinct scores of a sample, in increasing order.
pub(crate) fn ties(sample: &Sample) -> Result<Vec<Tie>> {
    if let Some(ties) =
        (sample.len() >= SORT_BELOW).then(|| few_ties(sample)).transpose()?.flatten()
    {
        return Ok(ties);
    }
    let survey = sample.survey()?;
    let is_plain =
        !sample.weights.are_given() && !survey.soft && sample.target_kind != Targets::Real;
    if is_plain && survey.lowest >= 0.0 {
        ties_of::<Packed>(sample)
    } else {
        ties_of::<Tie>(sample)
    }
}

/// A row in the form in which it is sorted.
trait Row: Copy + Send + Sync {
    fn new(score: f64, target: f64, weight: f64) -> Self;
    fn key(&self) -> i64;
    fn tie(&self) -> Tie;
}

impl Row for Tie {
    fn new(score: f64, target: f64, weight: f64) -> Self {
        Self::of_row(score, target, weight)
    }

    fn key(&self) -> i64 {
        sort_key(self.score)
    }

    fn tie(&self) -> Tie {
        *self
    }
}

/// A score that is not negative, with its label in place of its sign.
/// Sorting is fastest on bare integers.
#[derive(Clone, Copy)]
struct Packed(u64);

impl Row for Packed {
    fn new(score: f64, target: f64, _: f64) -> Self {
        Self((score.to_bits() << 1) | u64::from(target > 0.0))
    }

    fn key(&self) -> i64 {
        (self.0 ^ (1 << 63)) as i64
    }

    fn tie(&self) -> Tie {
        Tie {
            score: f64::from_bits(self.0 >> 1),
            weight: 1.0,
            events: f64::from(self.0 as i32 & 1),
            rows: 1.0,
        }
    }
}

/// Deals the rows into ordered buckets that fit the cache, and sorts each on its own.
fn ties_of<R: Row>(sample: &Sample) -> Result<Vec<Tie>> {
    let rows = sample.len();
    let parts = if sample.is_one_of_many { 1 } else { exec::tasks_for(rows).min(8) };
    exec::require_memory(rows, 3 * size_of::<R>())?;
    let dealt = if rows < 4096 {
        let start = || vec![Vec::with_capacity(rows)];
        sample.scan_in(1, start, |all, block| {
            all[0].extend(block.rows().map(|(x, y, w)| R::new(x, y, w)))
        })?
    } else {
        let grid = Grid::new(
            sample.probe((rows / 32).clamp(256, 8192)),
            (rows / 2048).clamp(1, (rows / 4096).clamp(256, 1024)),
        );
        let bucket = |_| Vec::with_capacity(rows / parts / grid.len() * 5 / 4);
        let start = || (Vec::from_iter((0..grid.len()).map(bucket)), grid.locator());
        let dealt = sample.scan_in(parts, start, |(buckets, locator), block| {
            for ((x, y, w), &bucket) in block.rows().zip(locator.buckets(block)) {
                buckets[bucket as usize].push(R::new(x, y, w));
            }
        })?;
        dealt.into_iter().map(|part| part.0).collect()
    };
    let mut buckets: Vec<Vec<Vec<R>>> = vec![Vec::new(); dealt[0].len()];
    dealt.into_iter().for_each(|part| {
        buckets.iter_mut().zip(part).for_each(|(pieces, piece)| pieces.push(piece))
    });

    let tied = |left: &R, right: &R| left.tie().score == right.tie().score;
    let sorted = exec::map(buckets, 10 * rows, |pieces| {
        let rows = sort_spread(exec::concat(pieces))?;
        let repeats = rows.windows(2).filter(|pair| tied(&pair[0], &pair[1])).count();
        Ok((rows.len() - repeats, rows))
    })?;
    let sorted =
        sorted.into_iter().map(|(count, rows)| (count, (count == rows.len(), rows))).collect();
    exec::collect(sorted, 3 * rows, |(are_distinct, rows): (bool, Vec<R>), ties| {
        if are_distinct {
            return ties.extend(rows.iter().map(R::tie));
        }
        for rows in rows.chunk_by(tied) {
            let mut tie = rows[0].tie();
            rows[1..].iter().for_each(|row| tie.absorb(&row.tie()));
            ties.push(tie);
        }
    })
}

/// Sorts rows whose keys are likely to be spread evenly, as those of a narrow bucket are. A counting
/// sort by the key's place in its range then leaves few rows out of order, and those are near.
fn sort_spread<R: Row>(mut rows: Vec<R>) -> Result<Vec<R>> {
    const CROWD: u32 = 24;
    let len = rows.len();
    if !(256..1 << 17).contains(&len) {
        return sort(&mut rows, R::key).map(|()| rows);
    }
    let keys = || rows.iter().map(R::key);
    let (least, most) = vectorized!(_ => keys().fold((i64::MAX, i64::MIN), |(least, most), key| (least.min(key), most.max(key))));
    let shift = (most.abs_diff(least).max(1).ilog2() + 1).saturating_sub(len.ilog2() + 2);
    let cell = |row: &R| (row.key().abs_diff(least) >> shift) as usize;
    let mut starts = vec![0u32; (most.abs_diff(least) >> shift) as usize + 1];
    // Each step has its own loop, so that no load waits to learn where a store goes.
    let mut places = Vec::from_iter(rows.iter().map(|row| {
        let count = &mut starts[cell(row)];
        std::mem::replace(count, *count + 1)
    }));
    if places.iter().max() > Some(&CROWD) {
        return sort(&mut rows, R::key).map(|()| rows);
    }
    starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    places.iter_mut().zip(&rows).for_each(|(place, row)| *place += starts[cell(row)]);
    let mut sorted = rows.clone();
    places.iter().zip(&rows).for_each(|(&place, &row)| sorted[place as usize] = row);
    // Two rounds of bubbling, which has no branches, leave insertion next to nothing to do.
    for _ in 0..2 {
        let mut top = sorted[0];
        for index in 1..len {
            let (next, is_less) = (sorted[index], sorted[index].key() < top.key());
            sorted[index - 1] = select_unpredictable(is_less, next, top);
            top = select_unpredictable(is_less, top, next);
        }
        sorted[len - 1] = top;
    }
    for mut index in 1..len {
        while index > 0 && sorted[index].key() < sorted[index - 1].key() {
            sorted.swap(index - 1, index);
            index -= 1;
        }
    }
    Ok(sorted)
}

/// Sorts rows, or ties of some rows, and pools equal scores into the front of the slice.
pub(super) fn pool_ties(ties: &mut [Tie]) -> Result<&[Tie]> {
    sort(ties, |tie| sort_key(tie.score))?;
    let mut last = 0;
    for next in 1..ties.len() {
        let tie = ties[next];
        if tie.score == ties[last].score {
            ties[last].absorb(&tie);
        } else {
            last += 1;
            ties[last] = tie;
        }
    }
    Ok(&ties[..ties.len().min(last + 1)])
}

/// An unstable sort that runs in parallel and can be interrupted. It splits at
/// medians, so equal keys end in the same order at any thread count.
pub(crate) fn sort<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) -> Result<()> {
    let total = items.len();
    let longest = total.div_ceil(4).clamp(1 << 13, 1 << 21);
    if total <= longest {
        items.sort_unstable_by_key(key);
        return Ok(());
    }
    if items.is_sorted_by_key(&key) {
        return Ok(());
    }
    let mut pieces = vec![items];
    while pieces.iter().any(|piece| piece.len() > longest) {
        let halves = exec::map(pieces, 4 * total, |piece| {
            let middle = piece.len() / 2;
            piece.select_nth_unstable_by_key(middle, &key);
            Ok(<[_; 2]>::from(piece.split_at_mut(middle)))
        })?;
        pieces = halves.into_iter().flatten().collect();
    }
    exec::map(pieces, 16 * total, |piece| {
        piece.sort_unstable_by_key(&key);
        Ok(())
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::ScoreKind;
    use crate::testing::{awkward_rows, seeded};

    proptest! {
        #![proptest_config(seeded(150))]

        #[test]
        fn ties_are_those_of_a_plain_sort(rows in awkward_rows(1..40_000)) {
            let all = (0..rows.x.len()).map(|row| Tie::of_row(rows.x[row], rows.y[row], rows.w[row]));
            let mut expected = Vec::from_iter(all.filter(|tie| tie.weight > 0.0));
            expected.sort_by(|a, b| a.score.total_cmp(&b.score));
            expected.dedup_by(|next, kept| next.score == kept.score && { kept.absorb(next); true });
            let found = ties(&rows.sample(ScoreKind::Scores, Targets::Soft)).unwrap();
            prop_assert_eq!(found.len(), expected.len());
            for (ours, exact) in found.iter().zip(expected) {
                prop_assert_eq!((ours.score, ours.rows), (exact.score, exact.rows));
                prop_assert!((ours.weight - exact.weight).abs() + (ours.events - exact.events).abs() <= 1e-11 * exact.weight);
            }
        }
    }
}
