//! Threads, interruption, memory checks and SIMD dispatch. Nothing else in the crate does any of these.

mod collect;
mod memory;
mod pool;
#[macro_use]
mod simd;
mod watch;

use std::ops::Range;

use crate::Result;

pub(crate) use collect::{collect, concat, fill, from_fn};
pub(crate) use memory::require_memory;
pub(crate) use pool::map;
pub use pool::{num_threads, set_num_threads};
pub use simd::simd_name;
pub(crate) use simd::{LANES, Lanes, Prefetcher, load, simd_level, store, totals, transposed};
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

/// Runs two jobs side by side, if together they are `work` nanoseconds or so.
pub(crate) fn join<A: Send, B: Send>(
    work: usize,
    first: impl Fn() -> Result<A> + Sync,
    second: impl Fn() -> Result<B> + Sync,
) -> Result<(A, B)> {
    let run = |is_first: bool| {
        Ok((is_first.then(&first).transpose()?, (!is_first).then(&second).transpose()?))
    };
    let mut results = map([true, false], work, run)?;
    Ok(results[0].0.take().zip(results[1].1.take()).expect("each job left its result"))
}
