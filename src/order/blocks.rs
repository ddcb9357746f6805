//! Exact isotonic regression without sorting the rows: the bucket-and-hull method.
//!
//! The blocks are the edges of the lower convex hull of the cumulative (weight, events)
//! path. `docs/architecture.md` shows why only a few buckets can hide a vertex of it.

use super::hull::{EdgeScan, blocks_of_points, near_the_hull};
use super::pav::bins_of_runs;
use super::repeats::few_ties;
use super::{Run, pav, pool_violators};
use crate::data::{Sample, Targets};
use crate::order::{self, Bin, SORT_BELOW, Tie};
use crate::{Result, exec};

/// The blocks of the isotonic fit. Their score sums are valid only if `with_means`.
pub(crate) fn blocks(sample: &Sample, with_means: bool) -> Result<Vec<Bin>> {
    let rows = sample.len();
    // A light row could vanish in the sums that the hulls are made of.
    if sample.info.weights.spans_widely {
        exec::require_memory(rows, 150)?;
        return Ok(pav(&order::ties(sample)?, |tie| tie.into()));
    }
    // The bound on a bucket's path holds only for targets in [0, 1].
    if rows < SORT_BELOW || sample.target_kind == Targets::Real {
        return blocks_among(&order::ties(sample)?);
    }
    if let Some(ties) = few_ties(sample)? {
        return blocks_among(&ties);
    }
    // Finer buckets leave fewer rows to sort, but their table outgrows the cache.
    let buckets = (rows as f64 / (0.09 * (rows as f64).cbrt()).max(4.0)) as usize;
    let reduce = |bins: Vec<Bin>| pav(&bins, |bin| *bin);
    let bins = match with_means {
        true => order::condense::<4>(sample, buckets / 2, may_hold_a_vertex, reduce)?,
        false => order::condense::<2>(sample, buckets, may_hold_a_vertex, reduce)?,
    };
    Ok(reduce(bins))
}

/// The blocks of the isotonic fit to ties in order, with their scores.
pub(crate) fn blocks_among(ties: &[Tie]) -> Result<Vec<Bin>> {
    Ok(bins_of_runs(ties, &blocks_of_ties(ties)?, |tie| tie.into()))
}

/// The same, as totals alone.
pub(crate) fn blocks_of_ties(ties: &[Tie]) -> Result<Vec<Run>> {
    blocks_of_points(ties, |tie| [tie.weight, tie.events])
}

fn may_hold_a_vertex<const SUMS: usize>(buckets: &[[f64; SUMS]]) -> Result<Vec<usize>> {
    let segments = near_the_hull::<true, _>(buckets, |bucket| [bucket[0], bucket[1]])?;
    let (mut marked, mut start) = (Vec::new(), 0);
    for edge in pool_violators(segments.iter().map(|segment| segment.0.totals())) {
        let mut scan = EdgeScan::along(&edge);
        for (index, &(Run { weight, events, end }, is_near)) in
            (start..).zip(&segments[start..edge.end])
        {
            // Through a bucket of one class the path is straight. But the first and the last
            // bucket hold the scores at which the block starts and ends.
            let may_bend =
                scan.may_touch_edge::<true>([weight, events]) && events > 0.0 && events < weight;
            if is_near && (may_bend || index == start || index + 1 == edge.end) {
                marked.push(end - 1);
            }
        }
        start = edge.end;
    }
    Ok(marked)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::ScoreKind;
    use crate::testing::{awkward_rows, seeded};

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn buckets_give_the_blocks_of_a_full_sort(rows in awkward_rows(SORT_BELOW..60_000), with_means: bool) {
            let sample = rows.sample(ScoreKind::Scores, Targets::Soft);
            let sorted = pav(&order::ties(&sample).unwrap(), |tie| tie.into());
            let bucketed = blocks(&sample, with_means).unwrap();
            let ends = |blocks: &[Bin]| blocks.iter().map(|b| (b.low, b.high)).collect::<Vec<_>>();
            prop_assert_eq!(ends(&bucketed), ends(&sorted));
            for (ours, exact) in bucketed.iter().zip(&sorted) {
                prop_assert!((ours.rate() - exact.rate()).abs() < 1e-12);
                let scale = exact.weight * exact.low.abs().max(exact.high.abs());
                let error = (ours.score_sum - exact.score_sum).abs();
                prop_assert!(!with_means || !scale.is_normal() || scale > 1e300 || error <= 1e-11 * scale);
            }
        }
    }
}
