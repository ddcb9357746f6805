//! Ordering only the rows whose order matters.
//!
//! One pass adds up each ordered bucket. The caller then says which buckets could hide
//! a boundary that it looks for. A second pass gathers and sorts the rows of those, and
//! every run of other buckets stays pooled as one.

use super::grid::Grid;
use super::ties::pool_ties;
use super::{Pool, Tie};
use crate::input::{BLOCK, Sample};
use crate::{Result, math};

/// Fewer rows than this are simply sorted.
pub(crate) const SORT_BELOW: usize = 1500;

/// The totals of a bucket that has rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bucket {
    pub weight: f64,
    pub events: f64,
}

/// The sample in score order, as single ties within doubtful buckets and as pools between.
///
/// `SUMS` is how many of weight, events, score sum and row count the pools need; the
/// rest are zero. The end scores of a pool that is not a tie are only bounds, so `doubt`
/// must flag the buckets on both sides of any boundary whose scores it wants.
pub(crate) fn condense<const SUMS: usize>(
    sample: &Sample,
    buckets: usize,
    doubt: impl FnOnce(&[Bucket]) -> Vec<bool>,
) -> Result<Vec<Pool>> {
    let grid = Grid::new(&sample.probe((sample.len() / 32).clamp(256, 8192)), buckets);
    let sums = add_up::<SUMS>(sample, &grid)?;
    let occupied = || sums.iter().enumerate().filter(|(_, sums)| sums[0] > 0.0);
    let mut totals = Vec::with_capacity(sums.len());
    totals.extend(occupied().map(|(_, sums)| Bucket { weight: sums[0], events: sums[1] }));
    let mut flags = doubt(&totals);
    let last = flags.len() - 1;
    (flags[0], flags[last]) = (true, true);

    // Slot 0 stands for the buckets that are not gathered.
    let (mut slot_of, mut slots) = (vec![0; sums.len()], 1);
    for ((bucket, _), _) in occupied().zip(&flags).filter(|(_, doubtful)| **doubtful) {
        slot_of[bucket] = slots;
        slots += 1;
    }
    let gathered = gather(sample, &grid, &slot_of, slots as usize)?;

    let mut pools: Vec<Pool> =
        Vec::with_capacity(gathered.iter().map(Vec::len).sum::<usize>() + slots as usize);
    let mut run: Option<Pool> = None;
    let mut ties = pool_ties(gathered.concat())?.into_iter().peekable();
    let mut next_bucket =
        bucket_finder(&grid, ties.clone().map(|tie| tie.score).collect()).peekable();
    for (bucket, sums) in occupied() {
        if slot_of[bucket] == 0 {
            let sum = |index: usize| sums.get(index).copied().unwrap_or(0.0);
            let bound = pools.last().map_or(0.0, |pool| pool.high);
            let (weight, events, score_sum, rows) = (sum(0), sum(1), sum(2), sum(3));
            let pool = Pool { low: bound, high: bound, weight, events, score_sum, rows };
            match &mut run {
                Some(run) => run.absorb(&pool),
                None => run = Some(pool),
            }
            continue;
        }
        pools.extend(run.take());
        while next_bucket.next_if_eq(&bucket).is_some() {
            pools.extend(ties.next().as_ref().map(Pool::from));
        }
    }
    ensure!(!pools.is_empty(), "the scores changed while being read");
    Ok(pools)
}

fn bucket_finder(grid: &Grid, scores: Vec<f64>) -> impl Iterator<Item = usize> {
    let mut positions = vec![0; scores.len().next_multiple_of(crate::exec::LANES)];
    grid.locate(&scores, &mut positions);
    positions.into_iter().take(scores.len()).map(|position| grid.bucket(position))
}

/// Each part has its own table of buckets, so there are few of them.
fn parts_for(rows: usize) -> usize {
    match rows {
        ..50_000 => 1,
        50_000..500_000 => 2,
        500_000..4_000_000 => 4,
        _ => 8,
    }
}

fn add_up<const SUMS: usize>(sample: &Sample, grid: &Grid) -> Result<Vec<[f64; SUMS]>> {
    let start = || vec![[0.0; SUMS]; grid.buckets()];
    let parts = sample.scan_in(parts_for(sample.len()), start, |sums, block| {
        let mut positions = [0; BLOCK];
        grid.locate(block.x, &mut positions);
        let sums = &mut sums[..];
        vectorized!(_ => for ((x, y, w), &position) in block.rows().zip(&positions) {
            math::add_into(&mut sums[grid.bucket(position)], &[w, w * y, w * x, 1.0]);
        });
    })?;
    let sums = parts.into_iter().reduce(|mut sums, part| {
        math::add_into(sums.as_flattened_mut(), part.as_flattened());
        sums
    });
    Ok(sums.unwrap_or_default())
}

/// The rows of the buckets that have a slot. Each slot pools a run of equal scores
/// as they arrive, so a heavy tie costs no memory and no sorting.
fn gather(sample: &Sample, grid: &Grid, slot_of: &[u32], slots: usize) -> Result<Vec<Vec<Tie>>> {
    let vacant = Tie { score: f64::NAN, ..Tie::default() };
    let start = || (vec![vacant; slots], Vec::new());
    let parts = sample.scan_in(parts_for(sample.len()), start, |(open, closed), block| {
        let mut positions = [0; BLOCK];
        grid.locate(block.x, &mut positions);
        // Listed first without a branch, since which rows are wanted is unpredictable.
        let (mut wanted, mut count) = ([(0u32, 0u32); BLOCK], 0);
        for (row, &position) in positions[..block.x.len()].iter().enumerate() {
            let slot = slot_of[grid.bucket(position)];
            wanted[count % BLOCK] = (row as u32, slot);
            count += usize::from(slot != 0);
        }
        for &(row, slot) in &wanted[..count] {
            let (row, open) = (row as usize, &mut open[slot as usize]);
            let tie = Tie::of_row(block.x[row], block.y[row], block.w[row]);
            if tie.score == open.score {
                open.absorb(&tie);
            } else {
                closed.extend(Some(std::mem::replace(open, tie)).filter(|tie| tie.rows > 0.0));
            }
        }
    })?;
    let close = |(open, mut closed): (Vec<Tie>, Vec<Tie>)| {
        closed.extend(open.into_iter().filter(|tie| tie.rows > 0.0));
        closed
    };
    Ok(parts.into_iter().map(close).collect())
}
