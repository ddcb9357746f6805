//! Ordered buckets of about equal size, found without comparisons.

use fearless_simd::{f64x8, prelude::*, u64x8};

use crate::data::{BLOCK, Block};
use crate::exec::{LANES, Lanes, load};

/// The range of keys is cut into this many cells at most.
const CELL_BITS: u32 = 11;
/// The resolution of a position within a cell.
const FINE_BITS: u32 = 20;
/// Enough probed scores to tell how dense a stretch of cells is.
const STEADY_COUNT: u32 = 32;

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
    /// For each cell, the bucket number as a line in the position, in fixed point.
    cells: Vec<(u64, u64)>,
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
        let cell_bits = keys.len().ilog2().min(CELL_BITS);
        let (have, want) = (span.max(1).ilog2() + 1, cell_bits + FINE_BITS);
        let (shift_up, shift_down) = (want.saturating_sub(have), have.saturating_sub(want));
        let cell = |key: u64| {
            ((key.saturating_sub(origin).min(span) >> shift_down << shift_up) >> FINE_BITS) as usize
        };
        let mut counts = vec![0; cell(u64::MAX) + 1];
        keys.iter().for_each(|&key| counts[cell(key)] += 1);
        Self { origin, span, shift_up, shift_down, cells: share_out(&counts, buckets) }
    }

    /// The number of buckets.
    pub fn len(&self) -> usize {
        bucket(&self.cells, self.span >> self.shift_down << self.shift_up) as usize + 1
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
fn bucket(cells: &[(u64, u64)], position: u64) -> u32 {
    // SAFETY: a position is at most that of the span, and `Grid::new` made cells up to there.
    let (intercept, slope) = unsafe { *cells.get_unchecked((position >> FINE_BITS) as usize) };
    (intercept.wrapping_add(position * slope) >> FINE_BITS) as u32
}

/// A grid with room to work in.
pub(super) struct Locator<'a> {
    grid: &'a Grid,
    positions: Box<[[u64; LANES]; BLOCK / LANES]>,
    buckets: Box<[[u32; LANES]; BLOCK / LANES]>,
}

impl Locator<'_> {
    /// The bucket of each score.
    pub fn buckets(&mut self, block: &Block) -> &[u32] {
        let positions = &mut self.positions[..block.x.len().div_ceil(LANES)];
        vectorized!(simd => {
            let Grid { origin, span, shift_up, shift_down, .. } = *self.grid;
            for (chunk, out) in block.x.chunks(LANES).zip(positions.iter_mut()) {
                let offset = spread_key(load(simd, chunk, 0.0)).max(origin).min(origin + span) - origin;
                *out = (offset >> shift_down << shift_up).to_array();
            }
        });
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

/// The cells' lines, which rise in proportion to `counts` and join end to end.
fn share_out(counts: &[u32], buckets: usize) -> Vec<(u64, u64)> {
    let per_key = buckets as f64 / f64::from(counts.iter().sum::<u32>());
    let mut cells = Vec::with_capacity(counts.len());
    let (mut seen, mut held, mut next) = (0, 0, 0);
    for (cell, &count) in counts.iter().enumerate() {
        held += count;
        // Small counts are mostly noise, so neighbouring cells share theirs evenly.
        if held >= STEADY_COUNT
            || counts.get(cell + 1).is_none_or(|&count| count >= STEADY_COUNT / 2)
        {
            let members = (cell + 1 - cells.len()) as u32;
            let (before, step) =
                (f64::from(seen) * per_key, f64::from(held) * per_key / f64::from(members));
            cells.extend((1..=members).zip(cells.len() as u64..).map(|(member, cell)| {
                let end = u64::from((before + step * f64::from(member)) as u32).max(next);
                let first = std::mem::replace(&mut next, end);
                (first.wrapping_sub(cell * (end - first)) << FINE_BITS, end - first)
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
            let grid = Grid::new(&probe, buckets);
            let found = grid.locator().buckets(&Block::new(&rows, &rows, &rows)).to_vec();
            prop_assert!(found.is_sorted());
            prop_assert!(found.iter().all(|&bucket| (bucket as usize) < grid.len()));
        }
    }
}
