//! Stratified folds of whole rows, for the caller's own cross-validation.

use crate::math::hash;
use crate::order::sort;
use crate::{Result, limits};

/// Gives each row a fold, keeping each stratum's share even and each group together.
///
/// Strata and groups are numbered from 0. There are fewer than `count` folds if there
/// are fewer rows or groups, or two strata and fewer rows in the rarer.
pub fn assign_folds(
    strata: &[usize],
    groups: Option<&[usize]>,
    count: usize,
    seed: u64,
) -> Result<Vec<u32>> {
    limits::check("cv", count, 2, limits::FOLDS)?;
    let rows = strata.len();
    ensure!(rows >= 2, "cross-validation needs at least 2 rows, got {rows}");
    ensure!(
        strata.iter().all(|&stratum| stratum < rows.max(limits::CLASSES)),
        "strata must be numbered from 0"
    );
    let mut sizes = vec![0usize; strata.iter().max().map_or(0, |last| last + 1)];
    strata.iter().for_each(|&stratum| sizes[stratum] += 1);
    let occupied: Vec<usize> = sizes.iter().copied().filter(|&size| size > 0).collect();
    let count = count.min(if let [a, b] = occupied[..] { a.min(b) } else { rows });
    ensure!(
        count >= 2,
        "y has a class with only one row, so one fold would train without it; cross-validation needs at least 2 rows of each"
    );
    let seed = hash(0, seed);
    if let Some(groups) = groups {
        ensure!(
            groups.len() == rows,
            "groups has length {}, but there are {rows} rows",
            groups.len()
        );
        return by_group(strata, &sizes, groups, count, seed);
    }
    let mut order: Vec<(u64, usize)> = strata
        .iter()
        .enumerate()
        .map(|(row, &stratum)| (((stratum as u64) << 32) | (hash(seed, row as u64) >> 32), row))
        .collect();
    sort(&mut order, |entry| entry.0)?;
    let mut folds = vec![0; rows];
    order.iter().zip((0..count as u32).cycle()).for_each(|(entry, fold)| folds[entry.1] = fold);
    Ok(folds)
}

/// Places the largest groups first, each in the fold that holds least of its strata.
fn by_group(
    strata: &[usize],
    sizes: &[usize],
    groups: &[usize],
    count: usize,
    seed: u64,
) -> Result<Vec<u32>> {
    let mut rows: Vec<usize> = (0..strata.len()).collect();
    sort(&mut rows, |&row| (groups[row], strata[row]))?;
    let mut members: Vec<&[usize]> = rows.chunk_by(|&a, &b| groups[a] == groups[b]).collect();
    ensure!(members.len() >= 2, "groups holds only one group; cross-validation needs at least 2");
    sort(&mut members, |rows| (!rows.len(), hash(seed, groups[rows[0]] as u64)))?;
    let count = count.min(members.len());
    let mut held = vec![(std::collections::BTreeMap::<usize, f64>::new(), 0); count];
    let mut folds = vec![0; strata.len()];
    for (index, rows) in members.into_iter().enumerate() {
        crate::exec::checkpoint()?;
        let parts = rows.chunk_by(|&a, &b| strata[a] == strata[b]);
        let shares: Vec<_> = parts
            .map(|part| (strata[part[0]], part.len() as f64 / sizes[strata[part[0]]] as f64))
            .collect();
        let crowding = |fold: usize| {
            let overlap = shares
                .iter()
                .map(|(stratum, share)| share * held[fold].0.get(stratum).unwrap_or(&0.0));
            (overlap.sum::<f64>().to_bits(), held[fold].1)
        };
        // The first groups go one to a fold, so that none stays empty.
        let fold = if index < count {
            index
        } else {
            (0..count).min_by_key(|&fold| crowding(fold)).unwrap_or(0)
        };
        shares
            .iter()
            .for_each(|&(stratum, share)| *held[fold].0.entry(stratum).or_default() += share);
        held[fold].1 += rows.len();
        rows.iter().for_each(|&row| folds[row] = fold as u32);
    }
    Ok(folds)
}

/// About `most` row numbers, in order, with each fold's and class's share kept.
pub fn thin_folds(folds: &[u32], labels: &[f64], most: usize, seed: u64) -> Result<Vec<usize>> {
    let stratum = |(&fold, label): (&u32, &f64)| (fold, label.round() as i32);
    let mut order: Vec<_> = folds.iter().zip(labels).map(stratum).zip(0..).collect();
    sort(&mut order, |&(stratum, row)| (stratum, hash(seed, row as u64)))?;
    // Rounded up, so that every fold keeps a row of each class that it had.
    let share = |rows: usize| (rows * most.min(folds.len())).div_ceil(folds.len());
    let strata = order.chunk_by(|a, b| a.0 == b.0);
    let mut kept: Vec<usize> =
        strata.flat_map(|rows| &rows[..share(rows.len())]).map(|entry| entry.1).collect();
    kept.sort_unstable();
    Ok(kept)
}
