//! Adding rows to their buckets.

use super::grid::Grid;
use crate::data::{BLOCK, Block};
use crate::numeric;

/// Each bucket's weight and events, and if `SUMS` is 4 also its score sum and rows.
///
/// Cache misses dominate the cost. So where only counts are wanted, unweighted 0/1 rows are counted
/// in one byte for each bucket and label, an eighth of the size of the sums.
pub(super) struct BucketSums<const SUMS: usize> {
    buckets: usize,
    /// This and `counts` stay empty until they are needed.
    sums: Vec<[f64; SUMS]>,
    counts: Vec<[u8; 2]>,
    /// The place of a count, for each time that it went past 255.
    overflows: Vec<u32>,
    terms: Vec<[f64; SUMS]>,
}

impl<const SUMS: usize> BucketSums<SUMS> {
    pub fn new(grid: &Grid) -> Self {
        Self { buckets: grid.len(), sums: vec![], counts: vec![], overflows: vec![], terms: vec![] }
    }

    pub fn add(&mut self, block: &Block, buckets: &[u32]) {
        if SUMS == 2 && block.is_plain {
            return self.count(block.y, buckets);
        }
        if self.sums.is_empty() {
            (self.sums, self.terms) = (vec![[0.0; SUMS]; self.buckets], vec![[0.0; SUMS]; BLOCK]);
        }
        let (sums, terms) = (&mut self.sums[..], &mut self.terms[..]);
        vectorized!(_ => for (term, (x, y, w)) in terms.iter_mut().zip(block.rows()) {
            term.copy_from_slice(&[w, w * y, w * x, 1.0][..SUMS]);
        });
        vectorized!(_ => for (&bucket, term) in buckets.iter().zip(&*terms) {
            let sum = &mut sums[bucket as usize];
            *sum = std::array::from_fn(|index| sum[index] + term[index]);
        });
    }

    fn count(&mut self, labels: &[f64], buckets: &[u32]) {
        self.counts.resize(self.buckets, [0; 2]);
        let (mut places, counts) = ([0; BLOCK], self.counts.as_flattened_mut());
        vectorized!(_ => for ((place, bucket), &label) in places.iter_mut().zip(buckets).zip(labels) {
            *place = 2 * bucket + u32::from(label > 0.0);
        });
        for &place in &places[..buckets.len()] {
            let count = &mut counts[place as usize];
            *count = count.wrapping_add(1);
            if *count == 0 {
                self.overflows.push(place);
            }
        }
    }

    /// The sums of all the parts, taken in order.
    pub fn total(mut parts: Vec<Self>) -> Vec<[f64; SUMS]> {
        let mut total = std::mem::take(&mut parts[0].sums);
        total.resize(parts[0].buckets, [0.0; SUMS]);
        for part in &parts {
            vectorized!(_ => {
                numeric::add_into(total.as_flattened_mut(), part.sums.as_flattened());
                for (sum, &[others, events]) in total.iter_mut().zip(&part.counts) {
                    sum[0] += f64::from(i32::from(others) + i32::from(events));
                    sum[1] += f64::from(events);
                }
            });
            for &place in &part.overflows {
                numeric::add_into(
                    &mut total[place as usize / 2],
                    &[256.0, f64::from(256 * (place % 2))],
                );
            }
        }
        total
    }
}
