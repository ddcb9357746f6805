//! The full ordering of a sample, with tied scores pooled.

use super::sort_key;
use crate::input::{Sample, Targets};
use crate::{Result, exec};

/// All the rows with one score.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tie {
    pub score: f64,
    pub weight: f64,
    pub events: f64,
    pub rows: f64,
}

impl Tie {
    #[inline(always)]
    pub(super) fn of_row(score: f64, target: f64, weight: f64) -> Self {
        Self { score: score + 0.0, weight, events: weight * target, rows: 1.0 }
    }

    #[inline(always)]
    pub(super) fn absorb(&mut self, other: &Self) {
        self.weight += other.weight;
        self.events += other.events;
        self.rows += other.rows;
    }

    pub fn rate(&self) -> f64 {
        self.events / self.weight
    }
}

/// The distinct scores of a sample, in increasing order.
pub(crate) fn ties(sample: &Sample) -> Result<Vec<Tie>> {
    let survey = sample.survey()?;
    let is_plain =
        !sample.weights.are_given() && !survey.soft && sample.target_kind != Targets::Real;
    if !is_plain {
        let parts = sample.scan(Vec::new, |rows, block| {
            rows.extend(block.rows().map(|(x, y, w)| Tie::of_row(x, y, w)));
        })?;
        return pool_ties(parts.concat());
    }
    // Sorting is fastest on bare integers: the score's magnitude, then the label.
    let has_negatives = survey.lowest < 0.0;
    let pack = |(x, y, _): (f64, f64, f64)| (x.to_bits() << 1) | u64::from(y > 0.0);
    let start = || (Vec::new(), Vec::with_capacity(sample.len()));
    let mut parts = sample.scan_in(1, start, |(negative, positive), block| {
        if has_negatives {
            block.rows().for_each(|row| match row.0 < 0.0 {
                true => negative.push(pack(row)),
                false => positive.push(pack(row)),
            });
        } else {
            positive.extend(block.rows().map(pack));
        }
    })?;
    let (mut negative, mut positive) = parts.pop().unwrap_or_default();
    sort(&mut negative, |key| !key)?;
    sort(&mut positive, |&key| key)?;
    let mut ties: Vec<Tie> = Vec::with_capacity(sample.len());
    for (keys, sign) in [(negative, -1.0), (positive, 1.0)] {
        for keys in keys.chunk_by(|left, right| left >> 1 == right >> 1) {
            let rows = keys.len() as i64 as f64;
            let events = keys.iter().map(|key| (key & 1) as i64).sum::<i64>() as f64;
            ties.push(Tie {
                score: sign * f64::from_bits(keys[0] >> 1),
                weight: rows,
                events,
                rows,
            });
        }
    }
    Ok(ties)
}

/// Sorts rows, or ties of some rows, and pools equal scores.
pub(super) fn pool_ties(mut ties: Vec<Tie>) -> Result<Vec<Tie>> {
    sort(&mut ties, |tie| sort_key(tie.score))?;
    ties.dedup_by(|next, kept| {
        let tied = next.score == kept.score;
        if tied {
            kept.absorb(next);
        }
        tied
    });
    Ok(ties)
}

/// An unstable sort that runs in parallel and can be interrupted. It splits at
/// medians, so equal keys end in the same order at any thread count.
pub(crate) fn sort<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) -> Result<()> {
    let total = items.len();
    let longest = total.div_ceil(4).clamp(1 << 13, 1 << 21);
    if total <= longest {
        items.sort_unstable_by_key(key);
        return Ok(());
    }
    if items.is_sorted_by_key(&key) {
        return Ok(());
    }
    let mut pieces = vec![items];
    while pieces.iter().any(|piece| piece.len() > longest) {
        let halves = exec::map(pieces, 4 * total, |piece| {
            let middle = piece.len() / 2;
            piece.select_nth_unstable_by_key(middle, &key);
            Ok(<[_; 2]>::from(piece.split_at_mut(middle)))
        })?;
        pieces = halves.into_iter().flatten().collect();
    }
    exec::map(pieces, 16 * total, |piece| {
        piece.sort_unstable_by_key(&key);
        Ok(())
    })?;
    Ok(())
}
