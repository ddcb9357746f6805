//! Putting rows in score order, doing as little sorting as the question needs.

mod bins;
mod blocks;
mod bucket_sums;
mod condense;
mod grid;
mod hull;
mod pav;
mod repeats;
mod sorting;
mod ties;

pub use bins::Binning;
pub(crate) use bins::{EqualMass, bins_of_ties, edge_tolerance, equal_width_bin, ties_near};
pub(crate) use blocks::{blocks, blocks_among, blocks_of_ties};
use condense::{SORT_BELOW, condense};
pub(crate) use hull::blocks_of_points;
pub(crate) use pav::{pav, pool_violators};
pub(crate) use sorting::{by_group, sort};
pub(crate) use ties::{Row, Tie, sorted_buckets, ties};

/// The totals of consecutive items, and the index after the last.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Run {
    pub weight: f64,
    pub events: f64,
    pub end: usize,
}

impl Run {
    pub fn rate(&self) -> f64 {
        self.events / self.weight
    }

    /// Takes in the items up to `end`.
    #[inline(always)]
    fn extend(&mut self, [weight, events]: Totals, end: usize) {
        *self = Self { weight: self.weight + weight, events: self.events + events, end };
    }

    pub fn totals(&self) -> Totals {
        [self.weight, self.events]
    }
}

/// A weight, and the events within it.
pub(crate) type Totals = [f64; 2];

/// Rows that are neighbours in score order, taken as one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bin {
    pub low: f64,
    pub high: f64,
    pub weight: f64,
    pub events: f64,
    pub score_sum: f64,
    pub rows: f64,
}

impl Bin {
    /// Merges consecutive items, of which there is at least one.
    #[inline(always)]
    pub fn of<T>(items: &[T], to_bin: impl Fn(&T) -> Self) -> Self {
        let mut all = to_bin(&items[0]);
        items[1..].iter().for_each(|item| all.absorb(&to_bin(item)));
        all
    }

    /// Merges in the bin that follows this one.
    #[inline(always)]
    pub fn absorb(&mut self, next: &Self) {
        self.high = next.high;
        self.weight += next.weight;
        self.events += next.events;
        self.score_sum += next.score_sum;
        self.rows += next.rows;
    }

    #[inline(always)]
    pub fn rate(&self) -> f64 {
        self.events / self.weight
    }

    /// As if all its rows had its mean score.
    pub fn tie(&self) -> Tie {
        Tie { score: self.mean_score(), weight: self.weight, events: self.events, rows: self.rows }
    }

    /// The weighted mean score, clamped so that rounding cannot take it out of the bin.
    pub fn mean_score(&self) -> f64 {
        (self.score_sum / self.weight).max(self.low).min(self.high)
    }
}

impl From<&Tie> for Bin {
    #[inline(always)]
    fn from(&Tie { score, weight, events, rows }: &Tie) -> Self {
        Self { low: score, high: score, weight, events, score_sum: weight * score, rows }
    }
}

/// An integer that sorts as the finite number does, with -0.0 equal to 0.0.
#[inline(always)]
pub(crate) fn sort_key(value: f64) -> i64 {
    let bits = (value + 0.0).to_bits() as i64;
    bits ^ (((bits >> 63) as u64) >> 1) as i64
}
