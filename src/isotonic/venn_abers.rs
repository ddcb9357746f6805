//! Inductive Venn-Abers predictors (Vovk, Petej & Fedorova 2015), linear after ordering.

use crate::Result;
use crate::input::Sample;
use crate::map::{BinaryMap, Steps};
use crate::order::{self, Tie};

#[derive(Clone, Copy)]
struct Point {
    weight: f64,
    events: f64,
}

impl Point {
    /// Positive where the path from here through `middle` to `last` turns left.
    fn turn(self, middle: Self, last: Self) -> f64 {
        (middle.weight - self.weight) * (last.events - middle.events)
            - (middle.events - self.events) * (last.weight - middle.weight)
    }
}

/// For each tie, the isotonic fit there once one more event has joined it.
///
/// That is the slope of the lower hull of the cumulative path, where the part left of
/// the tie has moved by (-1, -1). The stack holds the hull from that edge rightwards.
fn with_one_more_event(ties: impl Iterator<Item = (f64, f64)>) -> Vec<f64> {
    let mut path = vec![Point { weight: -1.0, events: -1.0 }, Point { weight: 0.0, events: 0.0 }];
    for (weight, events) in ties {
        let last = path[path.len() - 1];
        path.push(Point { weight: last.weight + weight, events: last.events + events });
    }
    let push = |hull: &mut Vec<Point>, point: Point| {
        while matches!(hull[..], [.., far, near] if point.turn(near, far) <= 0.0) {
            hull.pop();
        }
        hull.push(point);
    };
    let mut hull = Vec::new();
    path.iter().rev().for_each(|&point| push(&mut hull, point));
    let slopes = path[2..].iter().map(|point| {
        let (left, right) = (hull[hull.len() - 1], hull[hull.len() - 2]);
        let moved = Point { weight: point.weight - 1.0, events: point.events - 1.0 };
        if left.turn(moved, right) > 0.0 {
            hull.pop();
            push(&mut hull, moved);
        }
        ((right.events - left.events) / (right.weight - left.weight)).clamp(0.0, 1.0)
    });
    slopes.collect()
}

pub(crate) fn venn_abers(sample: &Sample) -> Result<BinaryMap> {
    let ties = order::ties(sample)?;
    let upper = with_one_more_event(ties.iter().map(|tie| (tie.weight, tie.events)));
    // One more non-event is one more event of the mirror image.
    let mirror = |tie: &Tie| (tie.weight, tie.weight - tie.events);
    let mirrored = with_one_more_event(ties.iter().rev().map(mirror));
    let lower = mirrored.iter().rev().map(|value| 1.0 - value);
    // Between two scores the lower bound is the left one's, and the upper the right one's.
    let past_each = ties.iter().map(|tie| tie.score.next_up());
    Ok(BinaryMap::VennAbers {
        lower: Steps::new(0.0, ties.iter().map(|tie| tie.score).zip(lower)),
        upper: Steps::new(upper[0], past_each.zip(upper[1..].iter().copied().chain([1.0]))),
    })
}
