//! A quick way to rule out most points as vertices of the lower hull of a cumulative path.
//!
//! The hull of any subset of the points lies on or above the true one, so a point above
//! it is no vertex. Testing that is far quicker than pooling violators, whose branches
//! are unpredictable.

use super::{Mass, pool_violators};
use crate::{Result, exec};

/// The subset is every so many points.
const SPACING: usize = 16;

/// Consecutive steps of the path, pooled.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub weight: f64,
    pub events: f64,
    pub end: usize,
    /// Whether it is one step that may touch a vertex, and not a run that cannot.
    pub is_near: bool,
}

/// Walks along an edge of a hull, and tells which steps could touch or pass under it.
pub(super) struct Walk {
    slope: f64,
    height: f64,
}

impl Walk {
    pub fn along(edge: &Mass) -> Self {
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
    step: impl Fn(&T) -> [f64; 2] + Sync,
) -> Result<Vec<Stretch>> {
    let sum = |steps: &[T]| {
        steps.iter().map(&step).fold((0.0, 0.0), |sum, [w, e]| (sum.0 + w, sum.1 + e))
    };
    let parts = exec::map(
        exec::split(steps.len(), exec::tasks_for(steps.len())),
        4 * steps.len(),
        |part| {
            let groups = exec::chunks(part.clone(), SPACING)
                .map(|group| (sum(&steps[group.clone()]), group.end));
            let groups: Vec<_> = groups.filter(|((weight, _), _)| *weight > 0.0).collect();
            let (mut stretches, mut start) = (Vec::with_capacity(part.len() / 16), part.start);
            for edge in pool_violators(groups.iter().map(|group| group.0)) {
                let (mut walk, end) = (Walk::along(&edge), groups[edge.end - 1].1);
                let mut run = Stretch { weight: 0.0, events: 0.0, end, is_near: false };
                for (index, [weight, events]) in (start..).zip(steps[start..end].iter().map(&step))
                {
                    if !walk.could_dip::<UNORDERED>(weight, events) || weight == 0.0 {
                        (run.weight, run.events) = (run.weight + weight, run.events + events);
                        continue;
                    }
                    if run.weight > 0.0 {
                        stretches.push(Stretch { end: index, ..run });
                        (run.weight, run.events) = (0.0, 0.0);
                    }
                    stretches.push(Stretch { weight, events, end: index + 1, is_near: true });
                }
                // The last step ends on the edge, so only rounding can leave a run open.
                stretches.extend((run.weight > 0.0).then_some(run));
                start = end;
            }
            // Straight steps hide nothing, so each part can go on to its own blocks.
            Ok(if UNORDERED {
                stretches
            } else {
                blocks_of(&stretches).iter().map(Stretch::from).collect()
            })
        },
    )?;
    Ok(exec::concat(parts))
}

impl From<&Mass> for Stretch {
    fn from(&Mass { weight, events, end, .. }: &Mass) -> Self {
        Self { weight, events, end, is_near: false }
    }
}

fn blocks_of(stretches: &[Stretch]) -> Vec<Mass> {
    let mut blocks =
        pool_violators(stretches.iter().map(|stretch| (stretch.weight, stretch.events)));
    blocks.iter_mut().for_each(|block| block.end = stretches[block.end - 1].end);
    blocks
}

/// As [`pool_violators`], but quicker on many points, and in parallel.
pub(super) fn blocks_of_points<T: Sync>(
    points: &[T],
    point: impl Fn(&T) -> [f64; 2] + Sync,
) -> Result<Vec<Mass>> {
    if points.len() < 16 * SPACING {
        return Ok(pool_violators(points.iter().map(|item| point(item).into())));
    }
    Ok(blocks_of(&near_the_hull::<false, T>(points, point)?))
}
