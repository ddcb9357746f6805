//! Ordering only the rows whose order matters.
//!
//! One pass adds up each ordered bucket. The caller then marks the buckets that could hold a
//! boundary that it looks for. A second pass gathers and sorts the rows of those, and each run of
//! other buckets becomes one bin.

use std::ops::{BitOr, Range};

use super::bucket_sums::BucketSums;
use super::grid::Grid;
use super::ties::sort_and_merge;
use super::{Bin, Tie};
use crate::data::{Block, Sample};
use crate::{Result, exec, numeric};

/// Fewer rows than this are simply sorted.
pub(crate) const SORT_BELOW: usize = 1500;

/// The sample in score order, as single ties within marked buckets and as merged bins between.
///
/// A bucket holds `SUMS` figures: weight and events, and if 4 also score sum and rows. `select`
/// lists the buckets to mark, in order. The end scores of a merged bin are only bounds. `reduce`
/// may merge neighbours further, and is called on each of several consecutive parts.
pub(crate) fn condense<const SUMS: usize>(
    sample: &Sample,
    buckets: usize,
    select: impl FnOnce(&[[f64; SUMS]]) -> Result<Vec<usize>>,
    reduce: impl Fn(Vec<Bin>) -> Vec<Bin> + Sync,
) -> Result<Vec<Bin>> {
    let grid = Grid::new(sample.probe((sample.len() / 64).clamp(256, 8192)), buckets);
    exec::require_memory(1, 2 * sample.len() + 8 * (8 * SUMS + 4) * grid.len())?;
    let (buckets, tags) = add_up::<SUMS>(sample, &grid)?;
    let marked = select(&buckets)?;
    // Equal scores are merged as they are gathered, so this is only an upper bound.
    let share = marked.iter().map(|&bucket| buckets[bucket][0]).sum::<f64>() / total(&buckets)[0];
    exec::require_memory((share * sample.len() as f64) as usize, 160)?;
    let (mut ties, starts) = gather(sample, &grid, tags, &marked)?;

    let (summary, work) = (sample.summary()?, 30 * ties.len());
    let mut rest = &mut ties[..];
    // Step i merges the run before marked bucket i, then sorts that bucket.
    let batches = exec::split(marked.len() + 1, (work / 50_000).clamp(1, 256)).map(|steps| {
        (rest.split_off_mut(..starts[steps.end] - starts[steps.start]).unwrap_or_default(), steps)
    });
    let bins = exec::map(batches, work, |(ties, steps)| {
        let (mut bins, offset) =
            (Vec::with_capacity(ties.len() + steps.len()), starts[steps.start]);
        for step in steps {
            let ties = sort_and_merge(&mut ties[starts[step] - offset..starts[step + 1] - offset])?;
            let first = step.checked_sub(1).map_or(0, |before| marked[before] + 1);
            let [weight, events, score_sum, rows] =
                total(&buckets[first..marked.get(step).copied().unwrap_or(buckets.len())]);
            if weight > 0.0 {
                let high = ties.first().map_or(summary.highest, |tie| tie.score);
                bins.push(Bin { low: summary.lowest, high, weight, events, score_sum, rows });
            }
            bins.extend(ties.iter().map(Bin::from));
        }
        Ok(reduce(bins))
    })?;
    let mut bins = exec::concat(bins);
    for index in 1..bins.len() {
        bins[index].low = bins[index].low.max(bins[index - 1].high);
    }
    ensure!(!bins.is_empty(), Unsuitable, "the scores changed while being read");
    Ok(bins)
}

fn total<const SUMS: usize>(buckets: &[[f64; SUMS]]) -> [f64; 4] {
    let mut sums = [0.0; 4];
    buckets.iter().for_each(|bucket| numeric::add_into(&mut sums, bucket));
    sums
}

/// The top sixteen bits of the bucket of each row from `first` on, which spare the second pass
/// from reading any but the few rows that it may want.
struct BucketTags {
    first: usize,
    list: Vec<u16>,
}

impl BucketTags {
    fn add(&mut self, block: &Block, buckets: &[u32], shift: u32) {
        let (start, tags) =
            (block.first - self.first, buckets.iter().map(|bucket| (bucket >> shift) as u16));
        // A row that was left out gets any tag, and is left out again.
        let Some(offsets) = block.offsets else {
            self.list.resize(start, 0);
            return vectorized!(_ => self.list.extend(tags));
        };
        self.list.resize(start + usize::from(offsets[offsets.len() - 1]) + 1, 0);
        offsets
            .iter()
            .zip(tags)
            .for_each(|(&offset, tag)| self.list[start + usize::from(offset)] = tag);
    }

    /// Adds to `rows` those in a stretch of the list whose tag is wanted.
    fn find(&self, stretch: Range<usize>, is_wanted: &[bool; 1 << 16], rows: &mut Vec<usize>) {
        let (whole, rest) = self.list[stretch.clone()].as_chunks::<64>();
        let bit = |(row, &tag): (usize, &u16)| u64::from(is_wanted[usize::from(tag)]) << row;
        let masks = whole.iter().map(|tags| tags.iter().enumerate().map(bit).fold(0, BitOr::bitor));
        let last = rest.iter().enumerate().map(bit).fold(0, BitOr::bitor);
        let mut first = self.first + stretch.start;
        masks.chain([last]).for_each(|mut wanted| {
            while wanted != 0 {
                rows.push(first + wanted.trailing_zeros() as usize);
                wanted &= wanted - 1;
            }
            first += 64;
        });
    }
}

fn tag_shift(grid: &Grid) -> u32 {
    (grid.len().ilog2() + 1).saturating_sub(u16::BITS)
}

/// The buckets' sums, and the tags of each part's rows.
fn add_up<const SUMS: usize>(
    sample: &Sample,
    grid: &Grid,
) -> Result<(Vec<[f64; SUMS]>, Vec<BucketTags>)> {
    // Each part has its own table of buckets, so there are few of them.
    let parts = match sample.len() {
        _ if sample.is_one_of_many => 1,
        ..50_000 => 1,
        50_000..20_000_000 => 2,
        20_000_000..80_000_000 => 4,
        _ => 8,
    };
    let states = exec::split(sample.len(), parts).map(|rows| {
        (
            BucketSums::new(grid),
            BucketTags { first: rows.start, list: Vec::with_capacity(rows.len()) },
            grid.locator(),
        )
    });
    let parts = sample.scan_from(states.collect(), |(sums, tags, locator), block| {
        let buckets = locator.buckets(block);
        sums.add(block, buckets);
        tags.add(block, buckets, tag_shift(grid));
    })?;
    let (sums, tags) = parts.into_iter().map(|part| (part.0, part.1)).unzip();
    Ok((BucketSums::total(sums), tags))
}

/// The rows of marked buckets that one part of the sample holds.
struct Gathered {
    /// For each marked bucket, its latest entry in `ties`.
    latest: Vec<usize>,
    /// Each with the number of its marked bucket.
    ties: Vec<(Tie, u32)>,
}

impl Gathered {
    fn add(&mut self, tie: Tie, number: u32) {
        let Some(latest) = self.latest.get_mut(number as usize) else { return };
        // Merged as they arrive, so a score that many rows share costs no memory and no sorting.
        match self.ties.get_mut(*latest) {
            Some((open, _)) if open.score == tie.score => open.absorb(&tie),
            _ => {
                *latest = self.ties.len();
                self.ties.push((tie, number));
            }
        }
    }
}

/// The rows of the marked buckets, bucket by bucket, and where each bucket's start.
/// There is one more, empty, bucket at the end.
fn gather(
    sample: &Sample,
    grid: &Grid,
    tags: Vec<BucketTags>,
    marked: &[usize],
) -> Result<(Vec<Tie>, Vec<usize>)> {
    let (mut is_wanted, mut number_of) = ([false; 1 << 16], vec![u32::MAX; grid.len()]);
    let shift = tag_shift(grid);
    for (&bucket, number) in marked.iter().zip(0..) {
        (is_wanted[bucket >> shift], number_of[bucket]) = (true, number);
    }
    let gathered = exec::map(tags, sample.len(), |tags| {
        let expected = 3 * tags.list.len() / grid.len() * marked.len() / 2;
        let mut gathered =
            Gathered { latest: vec![usize::MAX; marked.len()], ties: Vec::with_capacity(expected) };
        let (mut locator, mut rows) = (grid.locator(), Vec::with_capacity(expected.min(1 << 16)));
        for stretch in exec::chunks(0..tags.list.len(), 1 << 16) {
            exec::checkpoint()?;
            rows.clear();
            tags.find(stretch, &is_wanted, &mut rows);
            sample.pick(&rows, |block| {
                for ((x, y, w), &bucket) in block.rows().zip(locator.buckets(block)) {
                    gathered.add(Tie::of_row(x, y, w), number_of[bucket as usize]);
                }
            })?;
        }
        Ok(gathered.ties)
    })?;

    // A counting sort. Each entry moves up to the next start as its bucket is filled.
    let mut starts = vec![0; marked.len() + 2];
    gathered.iter().flatten().for_each(|&(_, number)| starts[number as usize + 2] += 1);
    (2..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
    let mut ties = vec![Tie::default(); starts[starts.len() - 1]];
    for batch in gathered.iter().flat_map(|part| part.chunks(1 << 20)) {
        exec::checkpoint()?;
        for &(tie, number) in batch {
            ties[starts[number as usize + 1]] = tie;
            starts[number as usize + 1] += 1;
        }
    }
    Ok((ties, starts))
}
