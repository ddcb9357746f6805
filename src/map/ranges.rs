//! Cutting a numeric feature into ranges.

use super::single_rounding;

/// A special value, such as the 0 of a sparse column or a code of -999, has at least this many
/// rows, and this many times the rows of the values beside it.
const LEAST_SPECIAL: usize = 10;
const SPECIAL_FACTOR: usize = 5;

/// The edges of at most `bins` ranges of some sorted values. A special value has a range to
/// itself, and the other ranges have about equally many rows.
pub(super) fn cut(values: &[f64], bins: usize) -> Vec<f64> {
    let ties = Vec::from_iter(values.chunk_by(|a, b| a == b));
    let special = special_ties(&ties, values.len(), bins);
    // The ties that start a range.
    let mut starts = Vec::from_iter(1..ties.len().min(bins));
    if ties.len() > bins {
        let ordinary = || (0..ties.len()).filter(|index| special.binary_search(index).is_err());
        starts = special
            .iter()
            .flat_map(|&index| [index, index + 1])
            .filter(|&start| 0 < start && start < ties.len())
            .collect();
        starts.dedup();
        let (total, count) =
            (ordinary().map(|index| ties[index].len()).sum::<usize>(), bins - starts.len());
        let (mut below, mut last) = (0, 0);
        for index in ordinary() {
            let bin = (below + ties[index].len() / 2) * count / total;
            starts.extend((bin > last && below > 0).then_some(index));
            (below, last) = (below + ties[index].len(), bin);
        }
        starts.sort_unstable();
        starts.dedup();
    }
    // Among many values an edge may move by an eighth of a range, to be a rounder number.
    let edge = |start: usize| {
        let is_fixed = special.contains(&start) || special.contains(&(start - 1));
        let room = if is_fixed { 0 } else { ties.len() / (8 * bins) };
        let (mut low, mut high) =
            (start.saturating_sub(1 + room), (start + room).min(ties.len() - 1));
        low =
            special.iter().filter(|&&index| index < start).fold(low, |low, &index| low.max(index));
        high = special
            .iter()
            .filter(|&&index| index >= start)
            .fold(high, |high, &index| high.min(index));
        let rough = round_within(ties[low][0], ties[high][0]);
        // An edge within single precision of a value would part its two spellings.
        let next = ties.partition_point(|tie| tie[0] <= rough);
        let (under, over) = (ties[next - 1][0], ties[next][0]);
        let clear = under + single_rounding(under)..over - single_rounding(over);
        if clear.is_empty() || clear.contains(&rough) {
            rough
        } else {
            round_within(clear.start, clear.end)
        }
    };
    let mut edges = Vec::from_iter(starts.iter().map(|&start| edge(start)));
    edges.dedup_by(|next, kept| next <= kept);
    edges
}

/// The places of the commonest special values, in order.
fn special_ties(ties: &[&[f64]], rows: usize, bins: usize) -> Vec<usize> {
    let stands_out = |&index: &usize| {
        // The median of the values nearby, since another special value may be one of them.
        let mut nearby = Vec::from_iter(
            (index.saturating_sub(3)..ties.len().min(index + 4)).map(|other| ties[other].len()),
        );
        nearby.sort_unstable();
        ties[index].len() >= SPECIAL_FACTOR * nearby[(nearby.len() - 1) / 2]
    };
    // An extreme value far from all the others, by more than they span, is a code however common.
    let is_far = |&index: &usize| match ties {
        [first, second, .., last] if index == 0 => second[0] - first[0] > last[0] - second[0],
        [first, .., before, last] if index == ties.len() - 1 => {
            last[0] - before[0] > before[0] - first[0]
        }
        _ => false,
    };
    let least = LEAST_SPECIAL.max(rows / 2000);
    let mut special = Vec::from_iter(
        (0..ties.len())
            .filter(|index| ties[*index].len() >= least && (stands_out(index) || is_far(index))),
    );
    special.sort_by_key(|&index| std::cmp::Reverse(ties[index].len()));
    special.truncate(bins / 6);
    special.sort_unstable();
    special
}

/// The number with the fewest digits from `low` up to, but not including, `high`.
fn round_within(low: f64, high: f64) -> f64 {
    let coarsest = (high.abs().max(low.abs()).log10().ceil() as i32).clamp(-280, 280);
    let rounded = (coarsest - 15..=coarsest).rev().map(|power| {
        let digits = (low / 10f64.powi(power)).ceil();
        if power < 0 { digits / 10f64.powi(-power) } else { digits * 10f64.powi(power) }
    });
    rounded.into_iter().find(|edge| (low..high).contains(edge)).unwrap_or(low) + 0.0
}
