//! Ordered buckets of about equal size, found without comparisons.

use fearless_simd::{f64x8, prelude::*, u64x8};

use crate::exec::{LANES, Lanes, load};

/// The range of keys is cut into this many cells at most.
const CELL_BITS: u32 = 11;
/// The resolution of a position within a cell.
const FINE_BITS: u32 = 20;

/// A non-decreasing map from scores to bucket numbers.
///
/// Each equal-width cell of the key's range is cut into as many buckets as a probe of
/// the scores suggests. A poor probe makes buckets uneven, never out of order.
pub(super) struct Grid {
    origin: u64,
    span: u64,
    /// Together these scale `span` to just under the cells' total resolution.
    shift_up: u32,
    shift_down: u32,
    /// Each cell's first bucket and number of buckets.
    cells: Vec<(u32, u32)>,
}

/// A non-decreasing key that is logarithmic towards both 0 and 1, where probabilities crowd.
#[inline(always)]
fn spread_key<S: Simd>(x: Lanes<S>) -> u64x8<S> {
    const HALF: u64 = 0.5f64.to_bits();
    const NEAREST: f64 = f64::EPSILON / 4.0;
    const ONE: u64 = 2 * HALF - NEAREST.to_bits();
    let zero = u64x8::splat(x.simd, 1 << 63);
    let size = x.abs().to_bits();
    let below_one = (f64x8::splat(x.simd, 1.0) - x).max(NEAREST).to_bits();
    let upper_half = u64x8::splat(x.simd, 2 * HALF) - below_one;
    // Halved, since a key past ONE has less room than the largest float needs.
    let above_one = ((size - 1f64.to_bits()) >> 1) + ONE;
    let positive = x.simd_le(0.5).select(size, x.simd_le(1.0).select(upper_half, above_one));
    x.simd_lt(0.0).select(zero - size, zero + positive)
}

impl Grid {
    /// A grid of about `buckets` buckets for scores like those of `probe`.
    pub fn new(probe: &[f64], buckets: usize) -> Self {
        let mut keys = Vec::with_capacity(probe.len() + LANES);
        vectorized!(simd => for chunk in probe.chunks(LANES) {
            keys.extend(spread_key(load(simd, chunk, chunk[0])).to_array());
        });
        if keys.is_empty() {
            keys.push(0);
        }
        // A few outliers must not stretch the cells. They share the two end buckets.
        let (trim, last) = (keys.len() / 512, keys.len() - 1);
        let origin = *keys.select_nth_unstable(trim).1;
        let span = *keys.select_nth_unstable(last - trim).1 - origin;
        let cell_bits = (buckets.max(4).ilog2() + 1).min(CELL_BITS);
        let (have, want) = (span.max(1).ilog2() + 1, cell_bits + FINE_BITS);
        let (shift_up, shift_down) = (want.saturating_sub(have), have.saturating_sub(want));
        let cell = |key: u64| {
            ((key.saturating_sub(origin).min(span) >> shift_down << shift_up) >> FINE_BITS) as usize
        };
        let mut counts = vec![0; cell(u64::MAX) + 1];
        keys.iter().for_each(|&key| counts[cell(key)] += 1);
        let (mut seen, mut next) = (0, 0);
        let cells = counts.iter().map(|count| {
            seen += count;
            // A cell with no bucket of its own shares the next cell's first.
            let first = std::mem::replace(&mut next, (seen * buckets / keys.len()) as u32);
            (first, next - first)
        });
        Self { origin, span, shift_up, shift_down, cells: cells.collect() }
    }

    pub fn buckets(&self) -> usize {
        self.cells.last().map_or(0, |&(first, count)| first + count) as usize + 1
    }

    /// Writes a position for each score. `out` has room for whole vectors.
    pub fn locate(&self, scores: &[f64], out: &mut [u64]) {
        let Self { origin, span, shift_up, shift_down, .. } = *self;
        vectorized!(simd => for (chunk, out) in scores.chunks(LANES).zip(out.chunks_exact_mut(LANES)) {
            let key = spread_key(load(simd, chunk, 0.0));
            let offset = key.max(origin).min(origin + span) - origin;
            (offset >> shift_down << shift_up).store_slice(out);
        });
    }

    /// The bucket at a position from [`Self::locate`].
    #[inline(always)]
    pub fn bucket(&self, position: u64) -> usize {
        let (first, count) = self.cells[(position >> FINE_BITS) as usize];
        let within = position & ((1 << FINE_BITS) - 1);
        first as usize + ((within * u64::from(count)) >> FINE_BITS) as usize
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn scores() -> impl Strategy<Value = Vec<f64>> {
        let any_finite = prop::num::f64::ANY.prop_filter("finite", |x| x.is_finite());
        let edges = [0.0, -0.0, 0.5, 1.0, 1f64.next_down(), 1f64.next_up(), f64::MAX, f64::MIN];
        let score = prop_oneof![any_finite, 0.0..1.0, prop::sample::select(edges.to_vec())];
        prop::collection::vec(score, 0..60)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn buckets_keep_the_order(probe in scores(), mut rows in scores(), buckets in 1usize..5000) {
            rows.sort_by(f64::total_cmp);
            let grid = Grid::new(&probe, buckets);
            let mut positions = [0; 64];
            grid.locate(&rows, &mut positions);
            let found: Vec<_> = positions[..rows.len()].iter().map(|&at| grid.bucket(at)).collect();
            prop_assert!(found.is_sorted());
            prop_assert!(found.iter().all(|&bucket| bucket < grid.buckets()));
        }
    }
}
