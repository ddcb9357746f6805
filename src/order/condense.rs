//! Ordering only the rows whose order matters.
//!
//! One pass adds up each ordered bucket. The caller then says which buckets could hide
//! a boundary that it looks for. A second pass gathers and sorts the rows of those, and
//! every run of other buckets stays pooled as one.

use super::grid::Grid;
use super::ties::pool_ties;
use super::{Pool, Tie};
use crate::input::{BLOCK, Block, Sample};
use crate::{Result, exec, math};

/// Fewer rows than this are simply sorted.
pub(crate) const SORT_BELOW: usize = 1500;

/// A bucket's weight and events. It may be empty.
pub(crate) type Bucket = [f64; 2];

#[inline(always)]
fn total(buckets: &[Bucket]) -> Bucket {
    // Four sums side by side, so that no addition waits for the one before.
    let (groups, rest) = buckets.as_flattened().as_chunks::<8>();
    let mut sums = [0.0; 8];
    groups.iter().for_each(|group| math::add_into(&mut sums, group));
    math::add_into(&mut sums, rest);
    [0, 1].map(|i| (sums[i] + sums[i + 2]) + (sums[i + 4] + sums[i + 6]))
}

/// The sample in score order, as single ties within doubtful buckets and as pools between.
///
/// `doubt` lists the doubtful buckets in order. The end scores of a pool that is not a tie
/// are only bounds, and its score sum and row count are zero unless `with_sums`.
pub(crate) fn condense(
    sample: &Sample,
    buckets: usize,
    with_sums: bool,
    doubt: impl FnOnce(&[Bucket]) -> Result<Vec<usize>>,
) -> Result<Vec<Pool>> {
    let grid = Grid::new(&sample.probe((sample.len() / 64).clamp(256, 8192)), buckets);
    let buckets = add_up(sample, &grid)?;
    let doubtful = doubt(&buckets)?;

    // Doubtful bucket i has slot 2i + 1, and the run before it slot 2i.
    let mut slots = Slots {
        grid: &grid,
        of_bucket: Vec::with_capacity(buckets.len()),
        doubtful: doubtful.len(),
    };
    for (&bucket, slot) in doubtful.iter().zip((0..).step_by(2)) {
        slots.of_bucket.resize(bucket, slot);
        slots.of_bucket.push(slot + 1);
    }
    slots.of_bucket.resize(buckets.len(), 2 * doubtful.len() as u32);
    let Gathered { mut ties, ends, run_sums } = slots.gather(sample, with_sums)?;

    let survey = sample.survey()?;
    let work = 30 * ties.len();
    let mut rest = &mut ties[..];
    let batches = exec::split(run_sums.len(), (work / 50_000).clamp(1, 256)).map(|runs| {
        let offset = ends[runs.start];
        (rest.split_off_mut(..ends[runs.end] - offset).unwrap_or_default(), offset, runs)
    });
    let pools = exec::map(batches, work, |(ties, offset, runs)| {
        let mut pools: Vec<Pool> = Vec::with_capacity(ties.len() + runs.len());
        for run in runs {
            let ties = pool_ties(&mut ties[ends[run] - offset..ends[run + 1] - offset])?;
            let first_bucket = run.checked_sub(1).map_or(0, |before| doubtful[before] + 1);
            let [weight, events] =
                total(&buckets[first_bucket..doubtful.get(run).copied().unwrap_or(buckets.len())]);
            if weight > 0.0 {
                let (low, [score_sum, rows]) = (survey.lowest, run_sums[run]);
                let high = ties.first().map_or(survey.highest, |tie| tie.score);
                pools.push(Pool { low, high, weight, events, score_sum, rows });
            }
            pools.extend(ties.iter().map(Pool::from));
        }
        Ok(pools)
    })?;
    let mut pools = exec::concat(pools);
    for index in 1..pools.len() {
        pools[index].low = pools[index].low.max(pools[index - 1].high);
    }
    Ok(pools)
}

fn add_up(sample: &Sample, grid: &Grid) -> Result<Vec<Bucket>> {
    // Each part has its own table of buckets, so there are few of them.
    let parts = match sample.len() {
        _ if sample.is_one_of_many => 1,
        ..50_000 => 1,
        50_000..4_000_000 => 2,
        4_000_000..40_000_000 => 4,
        _ => 8,
    };
    let parts = sample.scan_in(parts, || vec![[0.0; 2]; grid.len()], |sums, block| {
        let mut terms = [[0.0; 2]; BLOCK];
        vectorized!(_ => terms.iter_mut().zip(block.rows()).for_each(|(term, (_, y, w))| *term = [w, w * y]));
        let sums = &mut sums[..];
        grid.for_each(block, |row, bucket| math::add_into(&mut sums[bucket], &terms[row % BLOCK]));
    })?;
    let sums = parts.into_iter().reduce(|mut sums, part| {
        math::add_into(sums.as_flattened_mut(), part.as_flattened());
        sums
    });
    Ok(sums.unwrap_or_default())
}

struct Slots<'a> {
    grid: &'a Grid,
    of_bucket: Vec<u32>,
    doubtful: usize,
}

struct Gathered {
    /// The doubtful buckets' rows, bucket by bucket, with some ties already pooled.
    ties: Vec<Tie>,
    /// Zero, and then where the rows after each run end.
    ends: Vec<usize>,
    /// The score sum and the rows of each slot that is a run.
    run_sums: Vec<[f64; 2]>,
}

/// What one part of the second pass has seen.
struct Catch {
    /// For each doubtful bucket, its latest entry in `ties`.
    latest: Vec<usize>,
    ties: Vec<(Tie, u32)>,
    sums: Vec<[f64; 2]>,
}

impl Slots<'_> {
    fn gather(&self, sample: &Sample, with_sums: bool) -> Result<Gathered> {
        let runs = self.doubtful + 1;
        let parts = if sample.is_one_of_many {
            1
        } else {
            exec::tasks_for(sample.len() / 2).min(sample.len() / (64 * runs)).clamp(2, 16)
        };
        let start = || Catch {
            latest: vec![usize::MAX; runs],
            ties: Vec::with_capacity(8 * runs / parts),
            sums: vec![[0.0; 2]; if with_sums { 2 * runs } else { 0 }],
        };
        let catches = sample.scan_in(parts, start, |catch, block| self.catch(catch, block))?;

        let (mut ends, mut run_sums) = (vec![0; runs + 2], vec![[0.0; 2]; runs]);
        for catch in &catches {
            catch.ties.iter().for_each(|&(_, bucket)| ends[bucket as usize + 2] += 1);
            run_sums
                .iter_mut()
                .zip(catch.sums.iter().step_by(2))
                .for_each(|(sum, part)| math::add_into(sum, part));
        }
        (2..ends.len()).for_each(|bucket| ends[bucket] += ends[bucket - 1]);
        let mut ties = vec![Tie::default(); ends[runs + 1]];
        for catch in catches {
            exec::checkpoint()?;
            for (tie, bucket) in catch.ties {
                ties[ends[bucket as usize + 1]] = tie;
                ends[bucket as usize + 1] += 1;
            }
        }
        Ok(Gathered { ties, ends, run_sums })
    }

    fn catch(&self, catch: &mut Catch, block: &Block) {
        let (mut slots, of_bucket) = ([0; BLOCK], &self.of_bucket[..]);
        if let sums @ [_, ..] = &mut catch.sums[..] {
            let mut terms = [[0.0; 2]; BLOCK];
            vectorized!(_ => terms.iter_mut().zip(block.rows()).for_each(|(term, (x, _, w))| *term = [w * x, 1.0]));
            self.grid.for_each(block, |row, bucket| {
                slots[row % BLOCK] = of_bucket[bucket];
                math::add_into(&mut sums[of_bucket[bucket] as usize], &terms[row % BLOCK]);
            });
        } else {
            self.grid.for_each(block, |row, bucket| slots[row % BLOCK] = of_bucket[bucket]);
        }
        for (first, slots) in (0..).step_by(64).zip(slots.as_chunks::<64>().0) {
            let mut wanted = vectorized!(_ => {
                slots.iter().enumerate().fold(0, |mask, (row, slot)| mask | (u64::from(slot & 1) << row))
            });
            while wanted != 0 {
                let offset = wanted.trailing_zeros() as usize;
                wanted &= wanted - 1;
                let (row, bucket) = (first + offset, slots[offset] / 2);
                let tie = Tie::of_row(block.x[row], block.y[row], block.w[row]);
                // Pooled as they arrive, so a heavy tie costs no memory and no sorting.
                let latest = &mut catch.latest[bucket as usize];
                match catch.ties.get_mut(*latest) {
                    Some((open, _)) if open.score == tie.score => open.absorb(&tie),
                    _ => {
                        *latest = catch.ties.len();
                        catch.ties.push((tie, bucket));
                    }
                }
            }
        }
    }
}
