//! Inductive Venn-Abers predictors (Vovk, Petej & Fedorova 2015), linear after ordering.

use super::fitting::{Engine, Findings, Fit, FitBinary, Needs};
use crate::data::Sample;
use crate::map::{BinaryMap, StepFunction, single_rounding};
use crate::order::{self, Tie, Totals};
use crate::{Result, exec};

options! {
    /// The inductive Venn-Abers predictor. See [`Calibrator::transform_interval`](crate::Calibrator::transform_interval).
    VennAbers {}
}

impl Fit for VennAbers {
    fn needs(&self) -> Needs {
        Needs::of_curve(true, true)
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Binary(self)
    }
}

impl FitBinary for VennAbers {
    fn fit(&self, sample: &Sample, _: &mut Findings) -> Result<BinaryMap> {
        let ties = order::ties(sample)?;
        exec::require_memory(ties.len(), 128)?;
        let upper = with_one_more_event(ties.iter().map(|tie| [tie.weight, tie.events]));
        // One more non-event is one more event of the mirror image.
        let mirror = |tie: &Tie| [tie.weight, tie.weight - tie.events];
        let mirrored = with_one_more_event(ties.iter().rev().map(mirror));
        let lower = mirrored.iter().rev().map(|value| 1.0 - value);
        // Between two scores the lower bound is the left one's, and the upper the right one's.
        // A score's own value reaches as far as its rounding, but never to the next score.
        let reach = |index: usize, next: Option<usize>| {
            let (own, gap) = (
                ties[index].score,
                next.and_then(|next| ties.get(next))
                    .map(|other| (other.score - ties[index].score).abs()),
            );
            single_rounding(own).min(0.25 * gap.unwrap_or(f64::INFINITY))
        };
        let up_to_each =
            (0..ties.len()).map(|index| ties[index].score - reach(index, index.checked_sub(1)));
        let past_each = (0..ties.len()).map(|index| {
            (ties[index].score + reach(index, Some(index + 1))).max(ties[index].score.next_up())
        });
        Ok(BinaryMap::VennAbers {
            lower: StepFunction::new(0.0, up_to_each.zip(lower)),
            upper: StepFunction::new(
                upper[0],
                past_each.zip(upper[1..].iter().copied().chain([1.0])),
            ),
        })
    }
}

/// Positive where the path through three points turns left.
fn turn(first: Totals, middle: Totals, last: Totals) -> f64 {
    (middle[0] - first[0]) * (last[1] - middle[1]) - (middle[1] - first[1]) * (last[0] - middle[0])
}

/// For each tie, the isotonic fit there once one more event has joined it.
///
/// That is the slope of the lower hull of the cumulative path, where the part left of
/// the tie has moved by (-1, -1). The stack holds the hull from that edge rightwards.
fn with_one_more_event(ties: impl Iterator<Item = Totals>) -> Vec<f64> {
    let mut path = vec![[-1.0; 2], [0.0; 2]];
    for [weight, events] in ties {
        let last = path[path.len() - 1];
        path.push([last[0] + weight, last[1] + events]);
    }
    let push = |hull: &mut Vec<Totals>, point: Totals| {
        while matches!(hull[..], [.., far, near] if turn(point, near, far) <= 0.0) {
            hull.pop();
        }
        hull.push(point);
    };
    let mut hull = Vec::new();
    path.iter().rev().for_each(|&point| push(&mut hull, point));
    let slopes = path[2..].iter().map(|point| {
        let (left, right) = (hull[hull.len() - 1], hull[hull.len() - 2]);
        let moved = point.map(|total| total - 1.0);
        if turn(left, moved, right) > 0.0 {
            hull.pop();
            push(&mut hull, moved);
        }
        ((right[1] - left[1]) / (right[0] - left[0])).clamp(0.0, 1.0)
    });
    slopes.collect()
}
