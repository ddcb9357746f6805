//! The pool-adjacent-violators algorithm (Ayer, Brunk, Ewing, Reid & Silverman 1955).

use super::{Bin, Run, Totals};

/// Means this close are equal but for rounding, and must pool as equal means do.
const ROUNDING: f64 = 16.0 * f64::EPSILON;

/// The blocks of the least-squares non-decreasing fit to `(weight, events)` points
/// in order. Their means increase strictly. Weights must be positive.
#[inline(always)]
pub(crate) fn pool_violators(points: impl Iterator<Item = Totals>) -> Vec<Run> {
    // Each with the mean that the next block must be above to stay apart.
    let mut blocks: Vec<(Run, f64)> = Vec::with_capacity(64);
    let mut points = points.enumerate();
    let Some((_, [mut weight, mut events])) = points.next() else { return Vec::new() };
    let close = |weight: f64, events: f64, end: usize| {
        let rate = events / weight;
        (Run { weight, events, end }, rate + rate.abs() * ROUNDING)
    };
    // The open block stays in registers, and takes in points that do not rise above it.
    let mut end = 1;
    for (index, [next_weight, next_events]) in points {
        end = index + 1;
        let open = close(weight, events, index);
        if next_events > open.1 * next_weight {
            blocks.push(open);
            (weight, events) = (next_weight, next_events);
            continue;
        }
        (weight, events) = (weight + next_weight, events + next_events);
        while let Some((last, _)) = blocks.pop_if(|last| events <= last.1 * weight) {
            (weight, events) = (weight + last.weight, events + last.events);
        }
    }
    blocks.push(close(weight, events, end));
    blocks.into_iter().map(|block| block.0).collect()
}

/// Pools ordered points into the blocks of their isotonic fit.
pub(crate) fn pav<T>(points: &[T], to_bin: impl Fn(&T) -> Bin) -> Vec<Bin> {
    let blocks = pool_violators(points.iter().map(&to_bin).map(|bin| [bin.weight, bin.events]));
    bins_of_runs(points, &blocks, to_bin)
}

/// The blocks with the scores of their points.
pub(super) fn bins_of_runs<T>(
    points: &[T],
    blocks: &[Run],
    to_bin: impl Fn(&T) -> Bin,
) -> Vec<Bin> {
    let mut start = 0;
    let bins = blocks.iter().map(|block| {
        let members = &points[std::mem::replace(&mut start, block.end)..block.end];
        // The totals that were compared, so that the means are in order to the last bit.
        Bin { weight: block.weight, events: block.events, ..Bin::of(members, &to_bin) }
    });
    bins.collect()
}
