//! A quick way to rule out most points as vertices of the lower hull of a cumulative path.
//!
//! The hull of any subset of the points lies on or above the true one, so a point above
//! it is no vertex. Testing that is far quicker than pooling violators, whose branches
//! are unpredictable.

use super::{Run, Totals, pool_violators};
use crate::{Result, exec};

/// The subset is every so many points.
const SPACING: usize = 16;

/// Consecutive steps of the path, and whether they are one that may touch a vertex.
pub(super) type Stretch = (Run, bool);

/// Walks along an edge of a hull, and tells which steps could touch or pass under it.
pub(super) struct EdgeScan {
    slope: f64,
    height: f64,
}

impl EdgeScan {
    pub fn along(edge: &Run) -> Self {
        // Starting just below the edge leaves room for rounding.
        Self { slope: edge.rate(), height: -1e-12 * edge.events.abs() }
    }

    /// A step is straight, or if `UNORDERED` a bucket of rows with targets in [0, 1].
    #[inline(always)]
    pub fn could_dip<const UNORDERED: bool>(&mut self, weight: f64, events: f64) -> bool {
        let before = self.height;
        self.height += events - self.slope * weight;
        if UNORDERED {
            // The lowest path through a bucket takes its non-events first.
            before <= self.slope * (weight - events)
        } else {
            (before <= 0.0) | (self.height <= 0.0)
        }
    }
}

/// Pools the `[weight, events]` steps that stay above the hull. Empty steps are left out.
pub(super) fn near_the_hull<const UNORDERED: bool, T: Sync>(
    steps: &[T],
    step: impl Fn(&T) -> Totals + Sync,
) -> Result<Vec<Stretch>> {
    exec::require_memory(steps.len(), if UNORDERED { 8 } else { 120 })?;
    let sum = |steps: &[T]| {
        steps.iter().map(&step).fold([0.0; 2], |sum, [w, e]| [sum[0] + w, sum[1] + e])
    };
    let parts = exec::map(
        exec::split(steps.len(), exec::tasks_for(steps.len())),
        4 * steps.len(),
        |part| {
            let groups = exec::chunks(part.clone(), SPACING)
                .map(|group| (sum(&steps[group.clone()]), group.end));
            let groups: Vec<_> = groups.filter(|([weight, _], _)| *weight > 0.0).collect();
            let (mut stretches, mut start) = (Vec::with_capacity(part.len() / 16), part.start);
            for edge in pool_violators(groups.iter().map(|group| group.0)) {
                let (mut scan, end) = (EdgeScan::along(&edge), groups[edge.end - 1].1);
                let mut run = Run { end, ..Run::default() };
                for (index, [weight, events]) in (start..).zip(steps[start..end].iter().map(&step))
                {
                    if !scan.could_dip::<UNORDERED>(weight, events) || weight == 0.0 {
                        (run.weight, run.events) = (run.weight + weight, run.events + events);
                        continue;
                    }
                    if run.weight > 0.0 {
                        stretches.push((Run { end: index, ..run }, false));
                        (run.weight, run.events) = (0.0, 0.0);
                    }
                    stretches.push((Run { weight, events, end: index + 1 }, true));
                }
                // The last step ends on the edge, so only rounding can leave a run open.
                stretches.extend((run.weight > 0.0).then_some((run, false)));
                start = end;
            }
            // Straight steps hide nothing, so each part can go on to its own blocks.
            Ok(if UNORDERED {
                stretches
            } else {
                blocks_of(&stretches).into_iter().map(|block| (block, false)).collect()
            })
        },
    )?;
    Ok(exec::concat(parts))
}

fn blocks_of(stretches: &[Stretch]) -> Vec<Run> {
    let mut blocks = pool_violators(stretches.iter().map(|stretch| stretch.0.totals()));
    blocks.iter_mut().for_each(|block| block.end = stretches[block.end - 1].0.end);
    blocks
}

/// As [`pool_violators`], but quicker on many points, and in parallel.
pub(crate) fn blocks_of_points<T: Sync>(
    points: &[T],
    point: impl Fn(&T) -> Totals + Sync,
) -> Result<Vec<Run>> {
    if points.len() < 16 * SPACING {
        return Ok(pool_violators(points.iter().map(point)));
    }
    Ok(blocks_of(&near_the_hull::<false, T>(points, point)?))
}
