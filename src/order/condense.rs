//! Ordering only the rows whose order matters.
//!
//! One pass adds up each ordered bucket. The caller then says which buckets could hide
//! a boundary that it looks for. A second pass gathers and sorts the rows of those, and
//! every run of other buckets stays pooled as one.

use super::grid::{Grid, Locator};
use super::tally::Tally;
use super::ties::pool_ties;
use super::{Pool, Tie};
use crate::data::{BLOCK, Block, Sample};
use crate::{Result, exec, numeric};

/// Fewer rows than this are simply sorted.
pub(crate) const SORT_BELOW: usize = 1500;

/// The sample in score order, as single ties within doubtful buckets and as pools between.
///
/// A bucket holds `SUMS` figures: weight and events, and if 4 also score sum and rows.
/// `doubt` lists the doubtful buckets in order. The end scores of a pool that is not a tie
/// are only bounds. `reduce` may pool further within each of several stretches.
pub(crate) fn condense<const SUMS: usize>(
    sample: &Sample,
    buckets: usize,
    doubt: impl FnOnce(&[[f64; SUMS]]) -> Result<Vec<usize>>,
    reduce: impl Fn(Vec<Pool>) -> Vec<Pool> + Sync,
) -> Result<Vec<Pool>> {
    let grid = Grid::new(sample.probe((sample.len() / 64).clamp(256, 8192)), buckets);
    exec::require_memory(1, 2 * sample.len() + 8 * (8 * SUMS + 4) * grid.len())?;
    let (buckets, tags) = add_up::<SUMS>(sample, &grid)?;
    let doubtful = doubt(&buckets)?;
    // Heavy ties are pooled as they come, so this is only a bound.
    let share = doubtful.iter().map(|&bucket| buckets[bucket][0]).sum::<f64>() / total(&buckets)[0];
    exec::require_memory((share * sample.len() as f64) as usize, 160)?;
    let (mut ties, starts) = gather(sample, &grid, tags, &doubtful)?;

    let (survey, work) = (sample.survey()?, 30 * ties.len());
    let mut rest = &mut ties[..];
    // Step i pools the run before doubtful bucket i, then sorts that bucket.
    let batches = exec::split(doubtful.len() + 1, (work / 50_000).clamp(1, 256)).map(|steps| {
        (rest.split_off_mut(..starts[steps.end] - starts[steps.start]).unwrap_or_default(), steps)
    });
    let pools = exec::map(batches, work, |(ties, steps)| {
        let (mut pools, offset) =
            (Vec::with_capacity(ties.len() + steps.len()), starts[steps.start]);
        for step in steps {
            let ties = pool_ties(&mut ties[starts[step] - offset..starts[step + 1] - offset])?;
            let first = step.checked_sub(1).map_or(0, |before| doubtful[before] + 1);
            let [weight, events, score_sum, rows] =
                total(&buckets[first..doubtful.get(step).copied().unwrap_or(buckets.len())]);
            if weight > 0.0 {
                let high = ties.first().map_or(survey.highest, |tie| tie.score);
                pools.push(Pool { low: survey.lowest, high, weight, events, score_sum, rows });
            }
            pools.extend(ties.iter().map(Pool::from));
        }
        Ok(reduce(pools))
    })?;
    let mut pools = exec::concat(pools);
    for index in 1..pools.len() {
        pools[index].low = pools[index].low.max(pools[index - 1].high);
    }
    ensure!(!pools.is_empty(), Unsuitable, "the scores changed while being read");
    Ok(pools)
}

fn total<const SUMS: usize>(buckets: &[[f64; SUMS]]) -> [f64; 4] {
    // Several sums side by side, so that no addition waits for the one before.
    let (groups, rest) = buckets.as_flattened().as_chunks::<8>();
    let (mut lanes, mut sums) = ([0.0; 8], [0.0; 4]);
    groups.iter().for_each(|group| numeric::add_into(&mut lanes, group));
    numeric::add_into(&mut lanes, rest);
    lanes.chunks(SUMS).for_each(|part| numeric::add_into(&mut sums, part));
    sums
}

/// The top sixteen bits of each row's bucket, which spare the second pass from locating
/// any but the few rows that it may want.
type Tags = Vec<u16>;

fn tag_shift(grid: &Grid) -> u32 {
    (grid.len().ilog2() + 1).saturating_sub(u16::BITS)
}

/// The buckets' sums, and the tags of each part's rows.
fn add_up<const SUMS: usize>(
    sample: &Sample,
    grid: &Grid,
) -> Result<(Vec<[f64; SUMS]>, Vec<Tags>)> {
    // Each part has its own table of buckets, so there are few of them.
    let parts = match sample.len() {
        _ if sample.is_one_of_many => 1,
        ..50_000 => 1,
        50_000..20_000_000 => 2,
        20_000_000..80_000_000 => 4,
        _ => 8,
    };
    let start =
        || (Tally::new(grid), Vec::with_capacity(sample.len() / parts + BLOCK), grid.locator());
    let parts = sample.scan_in(parts, start, |(tally, tags, locator), block| {
        let (buckets, shift) = (locator.buckets(block), tag_shift(grid));
        tally.add(block, buckets);
        vectorized!(_ => tags.extend(buckets.iter().map(|bucket| (bucket >> shift) as u16)));
    })?;
    let (tallies, tags) = parts.into_iter().map(|part| (part.0, part.1)).unzip();
    Ok((Tally::total(tallies), tags))
}

/// One part of the second pass.
struct Catch<'a> {
    /// Of the rows still to come.
    tags: &'a [u16],
    locator: Locator<'a>,
    rows: [u16; BLOCK],
    scores: [f64; BLOCK],
    /// For each doubtful bucket, its latest entry in `ties`.
    latest: Vec<usize>,
    /// Each with the number of its doubtful bucket.
    ties: Vec<(Tie, u32)>,
}

impl Catch<'_> {
    fn take(&mut self, block: &Block, is_wanted: &[bool; 1 << 16], number_of: &[u32]) {
        let tags = self.tags.split_off(..block.x.len()).unwrap_or_default();
        let mut count = 0;
        for (first, tags) in (0..).step_by(64).zip(tags.chunks(64)) {
            (first..first + 64).step_by(8).for_each(|row| block.prefetch_after(row));
            let bit = |(row, &tag): (usize, &u16)| u64::from(is_wanted[usize::from(tag)]) << row;
            let mut wanted = match <&[u16; 64]>::try_from(tags) {
                // Of a known length, so that it is unrolled.
                Ok(tags) => tags.iter().enumerate().map(bit).fold(0, |mask, bit| mask | bit),
                Err(_) => tags.iter().enumerate().map(bit).fold(0, |mask, bit| mask | bit),
            };
            while wanted != 0 {
                self.rows[count] = (first + wanted.trailing_zeros() as usize) as u16;
                (wanted, count) = (wanted & (wanted - 1), count + 1);
            }
        }
        let scores = &mut self.scores[..count];
        scores
            .iter_mut()
            .zip(&self.rows)
            .for_each(|(score, &row)| *score = block.x[usize::from(row)]);
        let scores = &*scores;
        let buckets = self.locator.buckets(&Block::new(scores, scores, scores));
        for ((&row, &score), &bucket) in self.rows.iter().zip(scores).zip(buckets) {
            let number = number_of[bucket as usize];
            let Some(latest) = self.latest.get_mut(number as usize) else { continue };
            let tie = Tie::of_row(score, block.y[usize::from(row)], block.w[usize::from(row)]);
            // Pooled as they arrive, so a heavy tie costs no memory and no sorting.
            match self.ties.get_mut(*latest) {
                Some((open, _)) if open.score == score => open.absorb(&tie),
                _ => {
                    *latest = self.ties.len();
                    self.ties.push((tie, number));
                }
            }
        }
    }
}

/// The rows of the doubtful buckets, bucket by bucket, and where each bucket's start.
/// There is one more, empty, bucket at the end.
fn gather(
    sample: &Sample,
    grid: &Grid,
    tags: Vec<Tags>,
    doubtful: &[usize],
) -> Result<(Vec<Tie>, Vec<usize>)> {
    let (mut is_wanted, mut number_of) = ([false; 1 << 16], vec![u32::MAX; grid.len()]);
    let shift = tag_shift(grid);
    for (&bucket, number) in doubtful.iter().zip(0..) {
        (is_wanted[bucket >> shift], number_of[bucket]) = (true, number);
    }
    let catches = tags.iter().map(|part| Catch {
        tags: part,
        locator: grid.locator(),
        rows: [0; BLOCK],
        scores: [0.0; BLOCK],
        latest: vec![usize::MAX; doubtful.len()],
        ties: Vec::with_capacity(3 * sample.len() / grid.len() * doubtful.len() / (2 * tags.len())),
    });
    let catches = sample.rescan(catches.map(Box::new).collect(), |catch, block| {
        catch.take(block, &is_wanted, &number_of)
    })?;

    let caught: Vec<_> = catches.into_iter().map(|catch| catch.ties).collect();
    drop(tags);

    // A counting sort. Each entry moves up to the next start as its bucket is filled.
    let mut starts = vec![0; doubtful.len() + 2];
    caught.iter().flatten().for_each(|&(_, number)| starts[number as usize + 2] += 1);
    (2..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
    let mut ties = vec![Tie::default(); starts[starts.len() - 1]];
    for batch in caught.iter().flat_map(|part| part.chunks(1 << 20)) {
        exec::checkpoint()?;
        for &(tie, number) in batch {
            ties[starts[number as usize + 1]] = tie;
            starts[number as usize + 1] += 1;
        }
    }
    Ok((ties, starts))
}
