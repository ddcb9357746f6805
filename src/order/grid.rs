//! Ordered buckets of about equal size, found without comparisons.

use fearless_simd::{f64x8, prelude::*, u64x8};

use crate::data::{BLOCK, Block};
use crate::exec::{LANES, Lanes, load};

/// The range of keys is cut into this many cells at most.
const CELL_BITS: u32 = 11;
/// The resolution of a position within a cell.
const FINE_BITS: u32 = 20;
/// Enough probed scores to tell how dense a stretch of cells is.
const LEAST_COUNT: u32 = 32;

/// A non-decreasing map from scores to bucket numbers.
///
/// Each equal-width cell of the key's range is cut into as many buckets as a probe of
/// the scores suggests. A poor probe makes buckets uneven, never out of order.
pub(super) struct Grid {
    /// Scores beyond these share the end buckets.
    low: f64,
    high: f64,
    /// The key of `low`.
    origin: u64,
    /// Together these scale the keys' span to just under the cells' total resolution.
    shift_up: u32,
    shift_down: u32,
    /// Each cell's first bucket, and how many more it spans.
    cells: Vec<(u32, u32)>,
    len: usize,
}

/// A non-decreasing key that is logarithmic towards both 0 and 1, where probabilities crowd.
#[inline(always)]
fn spread_key<S: Simd>(x: Lanes<S>) -> u64x8<S> {
    const HALF: u64 = 0.5f64.to_bits();
    const NEAREST: f64 = f64::EPSILON / 4.0;
    const ONE: u64 = 2 * HALF - NEAREST.to_bits();
    let zero = u64x8::splat(x.simd, 1 << 63);
    let below_one = (f64x8::splat(x.simd, 1.0) - x).max(NEAREST).to_bits();
    let upper_half = u64x8::splat(x.simd, 2 * HALF) - below_one;
    let size = x.abs().to_bits();
    // Keys above that of 1 are halved, so that the largest float's still fits in 63 bits.
    let above_one = ((size - 1f64.to_bits()) >> 1) + ONE;
    let positive = x.simd_le(0.5).select(size, x.simd_le(1.0).select(upper_half, above_one));
    x.simd_lt(0.0).select(zero - size, zero + positive)
}

impl Grid {
    /// A grid of about `buckets` buckets for scores like those of `probe`.
    pub fn new(mut probe: Vec<f64>, buckets: usize) -> Self {
        if probe.is_empty() {
            probe.push(0.0);
        }
        // A few outliers must not stretch the cells.
        let (trim, last) = (probe.len() / 512, probe.len() - 1);
        let [low, high] = [trim, last - trim]
            .map(|rank| *probe.select_nth_unstable_by(rank, f64::total_cmp).1 + 0.0);
        let [origin, end, ..] =
            vectorized!(simd => spread_key(load(simd, &[low, high], 0.0)).to_array());
        let cell_bits = probe.len().ilog2().min(CELL_BITS);
        let (have, want) = ((end - origin).max(1).ilog2() + 1, cell_bits + FINE_BITS);
        let (shift_up, shift_down) = (want.saturating_sub(have), have.saturating_sub(want));
        let mut grid = Self { low, high, origin, shift_up, shift_down, cells: Vec::new(), len: 0 };

        let top = (end - origin) >> shift_down << shift_up;
        let mut counts = vec![0; (top >> FINE_BITS) as usize + 1];
        let mut positions = vec![[0; LANES]; probe.len().div_ceil(LANES)];
        grid.place(&probe, &mut positions);
        for position in &positions.as_flattened()[..probe.len()] {
            counts[(position >> FINE_BITS) as usize] += 1;
        }
        grid.cells = allot_buckets(&counts, buckets);
        grid.len = bucket(&grid.cells, top) as usize + 1;
        grid
    }

    /// The number of buckets.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Writes each score's position among the cells.
    fn place(&self, scores: &[f64], positions: &mut [[u64; LANES]]) {
        let Self { low, high, origin, shift_up, shift_down, .. } = *self;
        vectorized!(simd => for (chunk, out) in scores.chunks(LANES).zip(positions) {
            let x = load(simd, chunk, 0.0);
            // Unlike `max`, this also replaces -0.0 and NaN.
            let within = x.simd_gt(low).select(x, Lanes::splat(simd, low)).min(high);
            *out = ((spread_key(within) - origin) >> shift_down << shift_up).to_array();
        });
    }

    pub fn locator(&self) -> Locator<'_> {
        Locator {
            grid: self,
            positions: Box::new([[0; LANES]; BLOCK / LANES]),
            buckets: Box::new([[0; LANES]; BLOCK / LANES]),
        }
    }
}

#[inline(always)]
fn bucket(cells: &[(u32, u32)], position: u64) -> u32 {
    // SAFETY: a position is at most that of `high`, and `Grid::new` made cells up to there.
    let (first, count) = unsafe { *cells.get_unchecked((position >> FINE_BITS) as usize) };
    first + (((position % (1 << FINE_BITS)) * u64::from(count)) >> FINE_BITS) as u32
}

/// A grid with scratch buffers for one block.
pub(super) struct Locator<'a> {
    grid: &'a Grid,
    positions: Box<[[u64; LANES]; BLOCK / LANES]>,
    buckets: Box<[[u32; LANES]; BLOCK / LANES]>,
}

impl Locator<'_> {
    /// The bucket of each score.
    pub fn buckets(&mut self, block: &Block) -> &[u32] {
        let positions = &mut self.positions[..block.x.len().div_ceil(LANES)];
        self.grid.place(block.x, positions);
        let (cells, block) = (&self.grid.cells[..], *block);
        for (index, (out, positions)) in self.buckets.iter_mut().zip(positions).enumerate() {
            block.prefetch_after(index * LANES);
            out.iter_mut()
                .zip(positions)
                .for_each(|(out, position)| *out = bucket(cells, *position));
        }
        &self.buckets.as_flattened()[..block.x.len()]
    }
}

/// The cells' buckets, which come in proportion to `counts` and join end to end.
fn allot_buckets(counts: &[u32], buckets: usize) -> Vec<(u32, u32)> {
    let per_key = buckets as f64 / f64::from(counts.iter().sum::<u32>());
    let mut cells = Vec::with_capacity(counts.len());
    let (mut seen, mut held, mut next) = (0, 0, 0);
    for (cell, &count) in counts.iter().enumerate() {
        held += count;
        // Small counts are mostly noise, so neighbouring cells share theirs evenly.
        if held >= LEAST_COUNT || counts.get(cell + 1).is_none_or(|&count| count >= LEAST_COUNT / 2)
        {
            let members = (cell + 1 - cells.len()) as u32;
            let (before, step) =
                (f64::from(seen) * per_key, f64::from(held) * per_key / f64::from(members));
            cells.extend((1..=members).map(|member| {
                let end = ((before + step * f64::from(member)) as u32).max(next);
                let first = std::mem::replace(&mut next, end);
                (first, end - first)
            }));
            (seen, held) = (seen + held, 0);
        }
    }
    cells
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
            let grid = Grid::new(probe, buckets);
            let found = grid.locator().buckets(&Block::new(&rows, &rows, &rows)).to_vec();
            prop_assert!(found.is_sorted());
            prop_assert!(found.iter().all(|&bucket| (bucket as usize) < grid.len()));
        }
    }
}
