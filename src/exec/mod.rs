//! Threads, interruption and SIMD dispatch. Nothing else in the crate does any of these.

mod pool;
#[macro_use]
mod simd;
mod watch;

use std::ops::Range;

pub(crate) use pool::map;
pub use pool::{num_threads, set_num_threads};
pub use simd::simd_name;
pub(crate) use simd::{LANES, Lanes, load, simd_level, store};
pub use watch::{Progress, watched};
pub(crate) use watch::{advance, checkpoint, expect_steps};

/// Splits `0..len` into at most `parts` even ranges, each starting on a whole vector.
///
/// Sums are reduced over these ranges in order. Callers choose `parts` from the
/// input's size alone, which gives the same bits at any thread count.
pub(crate) fn split(len: usize, parts: usize) -> impl Iterator<Item = Range<usize>> {
    chunks(0..len, len.div_ceil(parts.max(1)).next_multiple_of(LANES))
}

/// Consecutive pieces of `range`, all but the last of length `size`.
pub(crate) fn chunks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(size.max(1)).map(move |start| start..end.min(start + size))
}

/// How many tasks suit a pass over `values` numbers that keeps little state.
pub(crate) fn tasks_for(values: usize) -> usize {
    (values / 16_384).clamp(1, 256)
}
