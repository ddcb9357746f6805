//! Exact isotonic regression without sorting the rows: the bucket-and-hull method.
//!
//! The blocks are the edges of the lower convex hull of the cumulative (weight, events)
//! path. `docs/architecture.md` shows why only a few buckets can hide a vertex of it.

use super::{pav, pool_violators};
use crate::Result;
use crate::input::{Sample, Targets};
use crate::order::{self, Bucket, Pool, SORT_BELOW};

/// The blocks of the isotonic fit. Their score sums are valid only if `with_means`.
pub(crate) fn blocks(sample: &Sample, with_means: bool) -> Result<Vec<Pool>> {
    let rows = sample.len();
    // The bound on a bucket's path holds only for targets in [0, 1].
    if rows < SORT_BELOW || sample.target_kind == Targets::Real {
        return Ok(pav(&order::ties(sample)?, |tie| tie.into()));
    }
    // Finer buckets leave fewer rows to sort, but their table outgrows the cache.
    let buckets = (rows as f64 / (0.4 * (rows as f64).cbrt())) as usize;
    let pools = match with_means {
        true => order::condense::<3>(sample, buckets, may_hold_a_vertex)?,
        false => order::condense::<2>(sample, buckets, may_hold_a_vertex)?,
    };
    Ok(pav(&pools, |pool| *pool))
}

fn may_hold_a_vertex(buckets: &[Bucket]) -> Vec<bool> {
    let mut doubtful = Vec::with_capacity(buckets.len());
    for edge in pool_violators(buckets.iter().map(|bucket| (bucket.weight, bucket.events))) {
        let (start, slope) = (doubtful.len(), edge.rate());
        let rounding = 1e-12 * edge.events;
        let mut height = 0.0;
        doubtful.extend(buckets[start..edge.end].iter().map(|&Bucket { weight, events }| {
            // The lowest path through a bucket takes its non-events first.
            let lowest = height - slope * (weight - events);
            height += events - slope * weight;
            // Through a bucket of one class the path is straight.
            (lowest <= rounding) & (events > 0.0) & (events < weight)
        }));
        // These hold the scores at which the block starts and ends.
        (doubtful[start], doubtful[edge.end - 1]) = (true, true);
    }
    doubtful
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::input::ScoreKind;
    use crate::testing::{awkward_rows, seeded};

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn buckets_give_the_blocks_of_a_full_sort(rows in awkward_rows(SORT_BELOW..60_000)) {
            let sample = rows.sample(ScoreKind::Scores, Targets::Soft);
            let sorted = pav(&order::ties(&sample).unwrap(), |tie| tie.into());
            let bucketed = blocks(&sample, true).unwrap();
            let ends = |blocks: &[Pool]| blocks.iter().map(|b| (b.low, b.high)).collect::<Vec<_>>();
            prop_assert_eq!(ends(&bucketed), ends(&sorted));
            for (ours, exact) in bucketed.iter().zip(&sorted) {
                prop_assert!((ours.rate() - exact.rate()).abs() < 1e-12);
                let scale = exact.weight * exact.low.abs().max(exact.high.abs());
                let error = (ours.score_sum - exact.score_sum).abs();
                prop_assert!(!scale.is_normal() || scale > 1e300 || error <= 1e-11 * scale);
            }
        }
    }
}
