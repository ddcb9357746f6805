//! Sorts.

use crate::{Result, exec, numeric};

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

/// Sorts rows whose keys are likely to be spread evenly, as those of a narrow bucket are. A counting
/// sort by the key's place in its range then leaves few rows out of order, and those are near.
pub(super) fn sort_spread<R: Copy + Send>(
    mut rows: Vec<R>,
    key: impl Fn(&R) -> i64 + Sync,
) -> Result<Vec<R>> {
    const MOST_PER_CELL: u32 = 24;
    let len = rows.len();
    if !(256..1 << 17).contains(&len) {
        return sort(&mut rows, &key).map(|()| rows);
    }
    let keys = || rows.iter().map(&key);
    let (least, most) = vectorized!(_ => keys().fold((i64::MAX, i64::MIN), |(least, most), key| (least.min(key), most.max(key))));
    let shift = (most.abs_diff(least).max(1).ilog2() + 1).saturating_sub(len.ilog2() + 2);
    let cell = |row: &R| (key(row).abs_diff(least) >> shift) as usize;
    let mut starts = vec![0u32; (most.abs_diff(least) >> shift) as usize + 1];
    // Each step has its own loop, so that no load waits to learn where a store goes.
    let mut places = Vec::from_iter(rows.iter().map(|row| {
        let count = &mut starts[cell(row)];
        std::mem::replace(count, *count + 1)
    }));
    if places.iter().max() > Some(&MOST_PER_CELL) {
        return sort(&mut rows, &key).map(|()| rows);
    }
    numeric::to_starts(&mut starts);
    places.iter_mut().zip(&rows).for_each(|(place, row)| *place += starts[cell(row)]);
    let mut sorted = rows.clone();
    places.iter().zip(&rows).for_each(|(&place, &row)| sorted[place as usize] = row);
    for mut index in 1..len {
        while index > 0 && key(&sorted[index]) < key(&sorted[index - 1]) {
            sorted.swap(index - 1, index);
            index -= 1;
        }
    }
    Ok(sorted)
}

/// The values in the order of their groups, and where each group's values end.
pub(crate) fn by_group<T: Copy + Default>(
    groups: &[u32],
    count: usize,
    values: impl Iterator<Item = T>,
) -> (Vec<T>, Vec<usize>) {
    let mut next = vec![0; count];
    groups.iter().for_each(|&group| next[group as usize] += 1);
    numeric::to_starts(&mut next);
    let places = Vec::from_iter(groups.iter().map(|&group| {
        let place = &mut next[group as usize];
        std::mem::replace(place, *place + 1)
    }));
    let mut grouped = vec![T::default(); groups.len()];
    places.into_iter().zip(values).for_each(|(place, value)| grouped[place] = value);
    (grouped, next)
}
