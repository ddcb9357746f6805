//! Subsampling a large sample by hash, so that only the subsample needs sorting.
//!
//! Equal rows have one hash, so they are drawn together. A score that many rows share would be all
//! in or all out, so such common scores are always drawn, and thinned case by case later. The
//! largest class may be drawn at a lower rate, except at scores that another class has too: those
//! rows are split among the folds, so dropping them would shift the score's event rate in the
//! training and the held-out folds alike.

use std::ops::Range;

use foldhash::HashMap;

use super::by_content::{SortedRows, thinnings};
use crate::data::RowWeights;
use crate::{Result, exec};

/// The mean number of cases in a slot of the table that finds the common scores.
const MEAN_LOAD: f64 = 16.0;
/// A slot with this many times the mean load holds a common score; chance does not fill it so far.
const COMMON_LOAD: f64 = 3.5;
/// It aims to draw at least this many cases, so that it surely draws some.
const LEAST_DRAWN: usize = 4096;

/// The size of the bit set of the smaller classes' scores. A collision only draws an extra row.
const SHARED_BITS: usize = 1 << 22;

/// A hash of a row's scores, and its class.
pub(super) type RowKey = (u32, u32);

#[derive(Clone, Copy)]
pub(super) struct Drawn {
    pub row: usize,
    pub weight: f64,
    /// The inverse of its chance of being drawn.
    pub inverse_rate: u32,
}

pub(super) fn is_worthwhile(cases: f64, most_cases: usize) -> bool {
    cases >= 3.0 * most_cases.max(LEAST_DRAWN) as f64
}

pub(super) struct Subsampler<'a> {
    keys: Vec<RowKey>,
    weights: &'a RowWeights<'a>,
    is_common: Vec<bool>,
    /// One in so many of each class's rows is drawn.
    spacings: Vec<u32>,
}

impl<'a> Subsampler<'a> {
    /// `total` is the number of cases that the rows stand for.
    pub fn new(keys: Vec<RowKey>, weights: &'a RowWeights, total: f64, most_cases: usize) -> Self {
        let slots = ((total / MEAN_LOAD) as usize).clamp(1, 1 << 22);
        let classes = keys.iter().map(|key| key.1).max().map_or(0, |last| last as usize + 1);
        let (mut loads, mut of_classes) = (vec![0u32; slots], vec![0; classes]);
        for (row, &(hash, class)) in keys.iter().enumerate() {
            let (load, cases) =
                (&mut loads[slot_of(hash, slots)], weights.cases(row) as i64 as u64);
            *load = load.saturating_add(cases.min(u32::MAX.into()) as u32);
            of_classes[class as usize] += cases;
        }
        let common_load = (COMMON_LOAD * total / slots as f64) as u32;
        let thinnings = thinnings(&of_classes, most_cases.max(LEAST_DRAWN) as u64);
        Self {
            keys,
            weights,
            is_common: loads.into_iter().map(|load| load >= common_load).collect(),
            spacings: thinnings.iter().map(|one| one.spacing.min(1 << 20) as u32).collect(),
        }
    }

    /// Draws a subsample, and gives it to `sort`. Copies count as one unit, so a class may turn out
    /// to have fewer units than cases. It is then drawn again at a higher rate.
    pub fn sorted(
        mut self,
        are_equal: impl Fn(usize, usize) -> bool + Sync,
        sort: impl Fn(&[Drawn]) -> Result<SortedRows>,
    ) -> Result<SortedRows> {
        loop {
            let (sorted, mut is_enough) = (sort(&self.draw(&are_equal)?)?, true);
            for (spacing, needed) in self.spacings.iter_mut().zip(&sorted.thinnings) {
                if u64::from(*spacing) > needed.spacing * 3 / 2 {
                    (*spacing, is_enough) = (needed.spacing as u32, false);
                }
            }
            if is_enough {
                return Ok(sorted);
            }
        }
    }

    /// Where weights are counts, equal rows of a common score are merged.
    fn draw(&self, are_equal: impl Fn(usize, usize) -> bool + Sync) -> Result<Vec<Drawn>> {
        let weights = self.weights;
        let densest = self.spacings.iter().copied().min().unwrap_or(1);
        let shared = self.shared_scores(densest)?;
        let parts = self.map_parts(|part| {
            let (mut drawn, mut common) = (Vec::<Drawn>::new(), HashMap::default());
            for row in part {
                let key @ (hash, class) = self.keys[row];
                let is_common = self.is_common[slot_of(hash, self.is_common.len())];
                let least = if is_common { 1 } else { densest };
                if !is_drawn(hash, least) || weights.get(row) == 0.0 {
                    continue;
                }
                let bit = slot_of(hash, SHARED_BITS);
                let is_shared = shared.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 > 0);
                let inverse_rate =
                    if is_common || is_shared { least } else { self.spacings[class as usize] };
                if !is_drawn(hash, inverse_rate) {
                    continue;
                }
                let first = if is_common && weights.whole {
                    *common.entry(key).or_insert(drawn.len())
                } else {
                    drawn.len()
                };
                match drawn.get_mut(first).filter(|first| are_equal(first.row, row)) {
                    Some(first) => first.weight += weights.get(row),
                    None => drawn.push(Drawn { row, weight: weights.get(row), inverse_rate }),
                }
            }
            drawn
        })?;
        Ok(exec::concat(parts))
    }

    /// A bit for each drawn score of the classes other than the sparsest. Empty if all are alike.
    fn shared_scores(&self, densest: u32) -> Result<Vec<u64>> {
        let sparsest = (0..self.spacings.len()).max_by_key(|&class| self.spacings[class]);
        let Some(sparsest) = sparsest.filter(|&class| self.spacings[class] > densest) else {
            return Ok(Vec::new());
        };
        let parts = self.map_parts(|part| {
            let others = part.filter(|&row| {
                let (hash, class) = self.keys[row];
                (is_drawn(hash, densest) & (class as usize != sparsest))
                    && self.weights.get(row) > 0.0
            });
            Vec::from_iter(others.map(|row| slot_of(self.keys[row].0, SHARED_BITS)))
        })?;
        let mut shared = vec![0; SHARED_BITS / 64];
        parts.into_iter().flatten().for_each(|bit| shared[bit / 64] |= 1 << (bit % 64));
        Ok(shared)
    }

    fn map_parts<T: Send>(&self, task: impl Fn(Range<usize>) -> T + Sync) -> Result<Vec<T>> {
        let rows = self.keys.len();
        exec::map(exec::split(rows, exec::tasks_for(rows).min(8)), 2 * rows, |part| Ok(task(part)))
    }
}

/// True for one in `spacing` hashes. It uses the low 16 bits first, so as to be independent of the
/// slot, which comes from the high bits.
fn is_drawn(hash: u32, spacing: u32) -> bool {
    slot_of(hash.rotate_left(16), spacing as usize) == 0
}

fn slot_of(hash: u32, slots: usize) -> usize {
    ((u64::from(hash) * slots as u64) >> 32) as usize
}
