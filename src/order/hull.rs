//! A quick way to rule out most points as vertices of the lower hull of a cumulative path.
//!
//! The hull of any subset of the points lies on or above the true one, so a point above
//! it is no vertex. Testing that is far quicker than pooling violators, whose branches
//! are unpredictable.

use std::ops::Range;

use super::{Run, Totals, pool_violators};
use crate::{Result, exec};

/// The subset is every so many points.
const SPACING: usize = 16;

/// Consecutive steps of the path, and whether they are a single step that may touch a vertex.
pub(super) type Segment = (Run, bool);

/// Walks along an edge of a hull, and tells which steps could touch or pass under it.
#[derive(Clone, Copy)]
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
    pub fn may_touch_edge<const UNORDERED: bool>(&mut self, [weight, events]: Totals) -> bool {
        self.lowest_in::<UNORDERED>([weight, events]) <= 0.0
    }

    /// Takes a step, and gives the least height over the edge that the path may have had in it.
    #[inline(always)]
    fn lowest_in<const UNORDERED: bool>(&mut self, [weight, events]: Totals) -> f64 {
        let before = self.height;
        self.height += events - self.slope * weight;
        // The lowest path through a bucket takes its non-events first.
        if UNORDERED {
            before - self.slope * (weight - events)
        } else {
            lesser(before, self.height)
        }
    }
}

/// Unlike `f64::min`, this is one instruction.
#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// Merges the `[weight, events]` steps that stay above the hull. Empty steps are left out.
pub(super) fn near_the_hull<const UNORDERED: bool, T: Sync>(
    steps: &[T],
    step: impl Fn(&T) -> Totals + Sync,
) -> Result<Vec<Segment>> {
    exec::require_memory(steps.len(), if UNORDERED { 8 } else { 120 })?;
    let parts = exec::split(steps.len(), exec::tasks_for(steps.len()));
    let parts = exec::map(parts, 3 * steps.len(), |part| {
        let segments = vectorized!(_ => walk::<UNORDERED, T>(steps, part, &step));
        // A straight step has no vertex inside it, so each part can pool its own violators at once.
        Ok(match UNORDERED {
            true => segments,
            false => blocks_of(&segments).into_iter().map(|block| (block, false)).collect(),
        })
    })?;
    Ok(exec::concat(parts))
}

#[inline(always)]
fn walk<const UNORDERED: bool, T>(
    steps: &[T],
    part: Range<usize>,
    step: impl Fn(&T) -> Totals,
) -> Vec<Segment> {
    let mut groups = Vec::with_capacity(part.len() / SPACING + 1);
    for group in exec::chunks(part.clone(), SPACING) {
        let mut run = Run::default();
        steps[group.clone()].iter().for_each(|one| run.extend(step(one), group.end));
        if run.weight > 0.0 {
            groups.push((group.start, run));
        }
    }
    let (mut segments, mut first) = (Vec::with_capacity(part.len() / SPACING), 0);
    for edge in pool_violators(groups.iter().map(|group| group.1.totals())) {
        let (mut scan, mut run) = (EdgeScan::along(&edge), Run::default());
        for (start, group) in &groups[std::mem::replace(&mut first, edge.end)..edge.end] {
            let (members, mut within) = (&steps[*start..group.end], scan);
            scan.may_touch_edge::<UNORDERED>(group.totals());
            // Most groups stay clear, which a loop without branches can tell.
            let (mut ahead, mut lowest) = (within, f64::INFINITY);
            for one in members {
                lowest = lesser(lowest, ahead.lowest_in::<UNORDERED>(step(one)));
            }
            if lowest > 0.0 {
                run.extend(group.totals(), group.end);
                continue;
            }
            for (end, one) in (start + 1..).zip(members) {
                let [weight, events] = step(one);
                if !within.may_touch_edge::<UNORDERED>([weight, events]) || weight == 0.0 {
                    run.extend([weight, events], end);
                    continue;
                }
                segments.extend((run.weight > 0.0).then_some((std::mem::take(&mut run), false)));
                segments.push((Run { weight, events, end }, true));
            }
        }
        // The last step ends on the edge, so only rounding can leave a run open.
        segments.extend((run.weight > 0.0).then_some((run, false)));
    }
    segments
}

fn blocks_of(segments: &[Segment]) -> Vec<Run> {
    let mut blocks = pool_violators(segments.iter().map(|segment| segment.0.totals()));
    blocks.iter_mut().for_each(|block| block.end = segments[block.end - 1].0.end);
    blocks
}

/// As [`pool_violators`], but quicker on many points, and in parallel. A point of weight
/// zero joins the block after it.
pub(crate) fn blocks_of_points<T: Sync>(
    points: &[T],
    point: impl Fn(&T) -> Totals + Sync,
) -> Result<Vec<Run>> {
    if points.len() < 16 * SPACING && points.iter().all(|one| point(one)[0] > 0.0) {
        return Ok(pool_violators(points.iter().map(point)));
    }
    Ok(blocks_of(&near_the_hull::<false, T>(points, point)?))
}
