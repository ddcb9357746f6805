//! The ties of a sample that has few distinct scores, such as rounded ones or a forest's votes.

use super::ties::sort_and_merge;
use super::{SORT_BELOW, Tie};
use crate::data::{BLOCK, Block, Sample};
use crate::{Result, exec};

const VACANT: Tie = Tie { score: f64::NAN, weight: 0.0, events: 0.0, rows: 0.0 };

/// The sample's ties, if its scores repeat so often that it pays to merge them before sorting.
pub(super) fn few_ties(sample: &Sample) -> Result<Option<Vec<Tie>>> {
    let Some(distinct) = distinct_if_few(sample) else { return Ok(None) };
    let slots = (16 * distinct).next_power_of_two().clamp(4 * BLOCK, 1 << 15);
    let parts = if sample.is_one_of_many { 1 } else { exec::tasks_for(sample.len() / 4).min(8) };
    exec::require_memory(sample.len() / 8, 2 * size_of::<Tie>())?;
    let start = || TieTable { slots: vec![VACANT; slots], used: 0, evicted: Vec::new() };
    let tables = sample.scan_in(parts, start, TieTable::add)?;
    let mut ties = exec::concat(tables.into_iter().map(TieTable::into_ties).collect());
    let count = sort_and_merge(&mut ties)?.len();
    ties.truncate(count);
    // Without summary statistics, every row was masked.
    sample.summary().map(|_| Some(ties))
}

/// The share of a probe that is seen only once estimates the chance that a row is new (Good 1953).
fn distinct_if_few(sample: &Sample) -> Option<usize> {
    if sample.len() < SORT_BELOW {
        return None;
    }
    let size = (sample.len() / 32).clamp(256, 8192);
    let mut probe = Vec::from_iter(sample.probe(size).into_iter().map(f64::to_bits));
    probe.sort_unstable();
    let ties = || probe.chunk_by(|a, b| a == b);
    let singletons = ties().filter(|tie| tie.len() == 1).count();
    ((singletons as f64) < 0.04 * probe.len() as f64).then(|| ties().count())
}

/// A hash table with linear probing. It is emptied when it fills up. A `HashMap` in its place makes
/// an isotonic fit on rounded scores a quarter to a half slower.
struct TieTable {
    slots: Vec<Tie>,
    used: usize,
    evicted: Vec<Tie>,
}

impl TieTable {
    fn add(&mut self, block: &Block) {
        if self.used > self.slots.len() / 2 {
            self.evict();
        }
        let (shift, last) = (u64::BITS - self.slots.len().ilog2(), self.slots.len() - 1);
        let (slots, used) = (&mut self.slots[..=last], &mut self.used);
        vectorized!(_ => for (row, (x, y, w)) in block.rows().enumerate() {
            block.prefetch_after(row);
            let tie = Tie::of_row(x, y, w);
            let bits = tie.score.to_bits();
            let mut place = ((bits ^ bits >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> shift) as usize;
            while slots[place & last].score.to_bits() != bits {
                if slots[place & last].rows == 0.0 {
                    (slots[place & last].score, *used) = (tie.score, *used + 1);
                    break;
                }
                place += 1;
            }
            slots[place & last].absorb(&tie);
        });
    }

    fn evict(&mut self) {
        self.evicted.extend(self.slots.iter().filter(|tie| tie.rows > 0.0));
        self.slots.fill(VACANT);
        self.used = 0;
    }

    fn into_ties(mut self) -> Vec<Tie> {
        self.evict();
        self.evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Rows, ScoreKind, Targets};
    use crate::numeric::hash;

    #[test]
    fn a_table_that_overflows_loses_no_row() {
        // One row in fifty has a score of its own, which fills the table many times over.
        let (mut rows, mut expected) = (Rows::default(), std::collections::BTreeMap::new());
        for row in 0..1_500_000 {
            let random = hash(0, row);
            let level = if random.is_multiple_of(50) { random >> 20 } else { random % 7 };
            let (y, w) = ((random >> 8 & 1) as f64, (1 + row % 3) as f64);
            rows.push(level as f64, y, w);
            let tie = Tie::of_row(level as f64, y, w);
            expected.entry(level).and_modify(|sum: &mut Tie| sum.absorb(&tie)).or_insert(tie);
        }
        let found = few_ties(&rows.sample(ScoreKind::Scores, Targets::Soft)).unwrap();
        assert!(found == Some(expected.into_values().collect()));
    }
}
