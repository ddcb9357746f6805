//! Exact isotonic regression without sorting the rows: the bucket-and-hull method.
//!
//! The blocks are the edges of the lower convex hull of the cumulative (weight, events)
//! path. `docs/architecture.md` shows why only a few buckets can hide a vertex of it.

use super::{Mass, pav, pool_violators};
use crate::input::{Sample, Targets};
use crate::order::{self, Pool, SORT_BELOW, Tie};
use crate::{Result, exec};

/// The blocks of the isotonic fit. Their score sums are valid only if `with_means`.
pub(crate) fn blocks(sample: &Sample, with_means: bool) -> Result<Vec<Pool>> {
    let rows = sample.len();
    // The bound on a bucket's path holds only for targets in [0, 1].
    if rows < SORT_BELOW || sample.target_kind == Targets::Real {
        return pav(&order::ties(sample)?, |tie| tie.into());
    }
    // Finer buckets leave fewer rows to sort, but their table outgrows the cache.

    let buckets = (rows as f64 / (0.14 * (rows as f64).cbrt()).max(8.0)) as usize;
    let pools = match with_means {
        true => order::condense::<4>(sample, buckets * 3 / 4, may_hold_a_vertex)?,
        false => order::condense::<2>(sample, buckets, may_hold_a_vertex)?,
    };
    pav(&pools, |pool| *pool)
}

/// The blocks of the isotonic fit to ties whose targets lie in [0, 1].
pub(crate) fn blocks_of_ties(ties: &[Tie]) -> Result<Vec<Mass>> {
    let stretches = near_the_hull(ties, |tie| [tie.weight, tie.events])?;
    let mut blocks =
        pool_violators(stretches.iter().map(|stretch| (stretch.weight, stretch.events)));
    blocks.iter_mut().for_each(|block| block.end = stretches[block.end - 1].end);
    Ok(blocks)
}

/// Consecutive points, pooled.
#[derive(Clone, Copy)]
struct Stretch {
    weight: f64,
    events: f64,
    end: usize,
    /// Whether it is one point that may be next to a vertex, and not a run that cannot.
    is_near: bool,
}

/// Walks along an edge of a hull, and tells which steps could touch or pass under it.
struct Walk {
    slope: f64,
    height: f64,
}

impl Walk {
    fn along(edge: &Mass) -> Self {
        // Starting just below the edge leaves room for rounding.
        Self { slope: edge.rate(), height: -1e-12 * edge.events }
    }

    #[inline(always)]
    fn could_dip(&mut self, weight: f64, events: f64) -> bool {
        // The lowest path through a step takes its non-events first.
        let dips = self.height <= self.slope * (weight - events);
        self.height += events - self.slope * weight;
        dips
    }
}

/// Pools the points that stay above the hull of every sixteenth one. This is far quicker
/// than pooling violators, whose branches are unpredictable, and leaves it little to do.
fn near_the_hull<T: Sync>(
    points: &[T],
    point: impl Fn(&T) -> [f64; 2] + Sync,
) -> Result<Vec<Stretch>> {
    const GROUP: usize = 16;
    let sum = |points: &[T]| {
        points.iter().map(&point).fold((0.0, 0.0), |sum, [w, e]| (sum.0 + w, sum.1 + e))
    };
    let parts = exec::map(
        exec::split(points.len(), exec::tasks_for(points.len())),
        4 * points.len(),
        |part| {
            let groups = exec::chunks(part.clone(), GROUP)
                .map(|group| (sum(&points[group.clone()]), group.end));
            let groups: Vec<_> = groups.filter(|((weight, _), _)| *weight > 0.0).collect();
            let (mut stretches, mut start) = (Vec::with_capacity(part.len() / 4), part.start);
            for edge in pool_violators(groups.iter().map(|group| group.0)) {
                let (mut walk, end) = (Walk::along(&edge), groups[edge.end - 1].1);
                let (mut run_weight, mut run_events) = (0.0, 0.0);
                for (index, [weight, events]) in
                    (start..).zip(points[start..end].iter().map(&point))
                {
                    if !walk.could_dip(weight, events) || weight == 0.0 {
                        (run_weight, run_events) = (run_weight + weight, run_events + events);
                        continue;
                    }
                    if run_weight > 0.0 {
                        stretches.push(Stretch {
                            weight: run_weight,
                            events: run_events,
                            end: index,
                            is_near: false,
                        });
                        (run_weight, run_events) = (0.0, 0.0);
                    }
                    stretches.push(Stretch { weight, events, end: index + 1, is_near: true });
                }
                // The last step ends on the edge, so only rounding can leave a run open.
                stretches.extend((run_weight > 0.0).then_some(Stretch {
                    weight: run_weight,
                    events: run_events,
                    end,
                    is_near: false,
                }));
                start = end;
            }
            Ok(stretches)
        },
    )?;
    Ok(exec::concat(parts))
}

fn may_hold_a_vertex<const SUMS: usize>(buckets: &[[f64; SUMS]]) -> Result<Vec<usize>> {
    let stretches = near_the_hull(buckets, |bucket| [bucket[0], bucket[1]])?;
    let (mut doubtful, mut start) = (Vec::new(), 0);
    for edge in pool_violators(stretches.iter().map(|stretch| (stretch.weight, stretch.events))) {
        let mut walk = Walk::along(&edge);
        for (index, &Stretch { weight, events, end, is_near }) in
            (start..).zip(&stretches[start..edge.end])
        {
            // Through a bucket of one class the path is straight. But the first and the last
            // bucket hold the scores at which the block starts and ends.
            let may_bend = walk.could_dip(weight, events) && events > 0.0 && events < weight;
            if is_near && (may_bend || index == start || index + 1 == edge.end) {
                doubtful.push(end - 1);
            }
        }
        start = edge.end;
    }
    Ok(doubtful)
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
            let sorted = pav(&order::ties(&sample).unwrap(), |tie| tie.into()).unwrap();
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
