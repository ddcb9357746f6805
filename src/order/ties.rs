//! The full ordering of a sample, with tied scores merged.

use super::grid::Grid;
use super::repeats::few_ties;
use super::sort_key;
use super::sorting::{sort, sort_spread};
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
    pub fn of_row(score: f64, target: f64, weight: f64) -> Self {
        Self { score: score + 0.0, weight, events: weight * target, rows: 1.0 }
    }

    #[inline(always)]
    pub(super) fn absorb(&mut self, other: &Self) {
        self.weight += other.weight;
        self.events += other.events;
        self.rows += other.rows;
    }

    /// The weight of its non-events, and of its events.
    #[inline(always)]
    pub fn by_outcome(&self) -> [f64; 2] {
        [self.weight - self.events, self.events]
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
    if let Some(ties) = few_ties(sample)? {
        return Ok(ties);
    }
    let summary = sample.summary()?;
    let is_plain =
        !sample.info.weights.are_given() && !summary.soft && sample.target_kind != Targets::Real;
    if is_plain && summary.lowest >= 0.0 {
        ties_of::<Packed>(sample)
    } else {
        ties_of::<Tie>(sample)
    }
}

/// A row in the form in which it is sorted.
pub(crate) trait Row: Copy + Send + Sync {
    /// `place` counts the weighted rows before it.
    fn new(score: f64, target: f64, weight: f64, place: usize) -> Self;
    fn key(&self) -> i64;
    fn tie(&self) -> Tie;
}

impl Row for Tie {
    fn new(score: f64, target: f64, weight: f64, _: usize) -> Self {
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
    fn new(score: f64, target: f64, _: f64, _: usize) -> Self {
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

/// Scatters the rows into ordered buckets that fit the cache, and gives each to `finish`, sorted.
pub(crate) fn sorted_buckets<R: Row, T: Send>(
    sample: &Sample,
    finish: impl Fn(Vec<R>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let rows = sample.len();
    exec::require_memory(rows, 3 * size_of::<R>())?;
    if rows < 4096 {
        let mut all = sample.scan_in(
            1,
            || Vec::with_capacity(rows),
            |all, block| {
                let places = all.len()..;
                all.extend(
                    block.rows().zip(places).map(|((x, y, w), place)| R::new(x, y, w, place)),
                );
            },
        )?;
        return Ok(vec![finish(sort_spread(all.swap_remove(0), R::key)?)?]);
    }
    let parts = if sample.is_one_of_many { 1 } else { exec::tasks_for(rows).min(8) };
    let buckets = (rows / 2048).min((rows / 4096).clamp(256, 1024));
    let grid = Grid::new(sample.probe((rows / 32).clamp(256, 8192)), buckets);
    let mut before = 0;
    let states = exec::split(rows, parts).map(|part| {
        let place = before;
        before += if sample.info.weights.has_zeros {
            part.filter(|&row| sample.info.weights.get(row) > 0.0).count()
        } else {
            part.len()
        };
        let bucket = |_| Vec::with_capacity(rows / parts / grid.len() * 5 / 4);
        (Vec::from_iter((0..grid.len()).map(bucket)), grid.locator(), place)
    });
    let scattered = sample.scan_from(states.collect(), |(buckets, locator, place), block| {
        let (buckets, rows) = (&mut buckets[..], block.rows().zip(*place..));
        for (((x, y, w), place), &bucket) in rows.zip(locator.buckets(block)) {
            buckets[bucket as usize].push(R::new(x, y, w, place));
        }
        *place += block.x.len();
    })?;
    let mut buckets: Vec<Vec<Vec<R>>> = vec![Vec::new(); grid.len()];
    for (part, ..) in scattered {
        buckets.iter_mut().zip(part).for_each(|(pieces, piece)| pieces.push(piece));
    }
    exec::map(buckets, 10 * rows, |pieces| finish(sort_spread(exec::concat(pieces), R::key)?))
}

fn ties_of<R: Row>(sample: &Sample) -> Result<Vec<Tie>> {
    let tied = |left: &R, right: &R| left.tie().score == right.tie().score;
    let sorted = sorted_buckets(sample, |rows: Vec<R>| {
        let repeats = rows.windows(2).filter(|pair| tied(&pair[0], &pair[1])).count();
        Ok((rows.len() - repeats, rows))
    })?;
    exec::collect(sorted, 3 * sample.len(), |rows, ties| {
        for rows in rows.chunk_by(tied) {
            let mut tie = rows[0].tie();
            rows[1..].iter().for_each(|row| tie.absorb(&row.tie()));
            ties.push(tie);
        }
    })
}

/// Sorts ties, and merges those of equal score into the front of the slice.
pub(super) fn sort_and_merge(ties: &mut [Tie]) -> Result<&[Tie]> {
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
