//! Stratified k-fold assignment of whole rows, or of whole groups of them.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::numeric::hash;
use crate::order::sort;
use crate::{Result, exec, limits};

/// Gives each row a fold, keeping each stratum's share even and each group together.
///
/// Strata and groups are numbered from 0. There are fewer than `count` folds if there
/// are fewer rows or groups, or two strata and fewer rows in the rarer.
pub fn assign_folds(
    strata: &[usize],
    groups: Option<&[u32]>,
    count: usize,
    seed: u64,
) -> Result<Vec<u32>> {
    limits::check("cv", count, 2, limits::FOLDS)?;
    let rows = strata.len();
    ensure!(rows >= 2, Unsuitable, "cross-validation needs at least 2 rows, got {rows}");
    ensure!(
        strata.iter().all(|&stratum| stratum < rows.max(limits::CLASSES)),
        Unsuitable,
        in "strata",
        "strata must be numbered from 0"
    );
    exec::require_memory(rows, if groups.is_some() { 64 } else { 32 })?;
    let (strata, sizes) = renumbered(strata);
    let count = count.min(if let [a, b] = sizes[..] { a.min(b) } else { rows });
    ensure!(
        count >= 2,
        Unsuitable,
        "a class has only one row, so one fold would train without it; cross-validation needs at least 2 rows of each"
    );
    let seed = hash(0, seed);
    if let Some(groups) = groups {
        ensure!(
            groups.len() == rows,
            Shape,
            in "groups",
            "groups has length {}, but there are {rows} rows",
            groups.len()
        );
        return by_group(&strata, &sizes, groups, count, seed);
    }
    // Each stratum gets fold numbers in rotation, which are then shuffled.
    let (mut random, mut turns) =
        (Xoshiro256PlusPlus::seed_from_u64(seed), (0..count as u32).cycle());
    let mut fold_lists: Vec<Vec<u32>> =
        sizes.iter().map(|&size| turns.by_ref().take(size).collect()).collect();
    fold_lists.iter_mut().for_each(|list| list.shuffle(&mut random));
    Ok(strata.iter().map(|&stratum| fold_lists[stratum].pop().unwrap_or(0)).collect())
}

/// Numbers the strata as they first appear, so that no spelling of the labels changes the folds.
fn renumbered(strata: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let mut numbers = vec![usize::MAX; strata.iter().max().map_or(0, |last| last + 1)];
    let mut sizes = Vec::new();
    let strata = strata.iter().map(|&stratum| {
        if numbers[stratum] == usize::MAX {
            numbers[stratum] = sizes.len();
            sizes.push(0);
        }
        sizes[numbers[stratum]] += 1;
        numbers[stratum]
    });
    (strata.collect(), sizes)
}

/// Places the largest groups first, each in the fold that holds least of its strata.
fn by_group(
    strata: &[usize],
    sizes: &[usize],
    groups: &[u32],
    count: usize,
    seed: u64,
) -> Result<Vec<u32>> {
    // Each row's group, its stratum and its number.
    let mut rows = Vec::from_iter(
        groups
            .iter()
            .zip(strata)
            .zip(0u32..)
            .map(|((&group, &stratum), row)| (group, stratum as u32, row)),
    );
    sort(&mut rows, |&(group, stratum, _)| u64::from(group) << 32 | u64::from(stratum))?;
    let mut members = Vec::from_iter(
        rows.chunk_by(|a, b| a.0 == b.0).map(|rows| (hash(seed, rows[0].0.into()), rows)),
    );
    ensure!(
        members.len() >= 2,
        Unsuitable,
        in "groups",
        "groups holds only one group; cross-validation needs at least 2"
    );
    sort(&mut members, |&(hash, rows)| (!rows.len(), hash))?;
    let count = count.min(members.len());
    limits::check(
        "with groups, the folds times the classes",
        count * sizes.len(),
        0,
        limits::FOLD_CLASSES,
    )?;
    exec::require_memory(count * sizes.len(), 8)?;
    // Each fold's share of each stratum, and its rows.
    let mut held = vec![(vec![0.0; sizes.len()], 0); count];
    let (mut folds, mut shares) = (vec![0; strata.len()], Vec::new());
    for (index, (_, rows)) in members.into_iter().enumerate() {
        if index % (1 + 4096 / count) == 0 {
            exec::checkpoint()?;
        }
        shares.clear();
        let parts = rows.chunk_by(|a, b| a.1 == b.1).map(|part| (part[0].1 as usize, part.len()));
        shares.extend(parts.map(|(stratum, rows)| (stratum, rows as f64 / sizes[stratum] as f64)));
        let overlap_and_size = |fold: usize| {
            let overlap = shares.iter().map(|&(stratum, share)| share * held[fold].0[stratum]);
            (overlap.sum::<f64>().to_bits(), held[fold].1)
        };
        // The first groups go one to a fold, so that none stays empty.
        let fold = if index < count {
            index
        } else {
            (0..count).min_by_key(|&fold| overlap_and_size(fold)).unwrap_or(0)
        };
        shares.iter().for_each(|&(stratum, share)| held[fold].0[stratum] += share);
        held[fold].1 += rows.len();
        rows.iter().for_each(|row| folds[row.2 as usize] = fold as u32);
    }
    Ok(folds)
}

/// About `most` row numbers, in order, with each fold's share of each stratum kept.
pub fn thin_folds(folds: &[u32], strata: &[usize], most: usize, seed: u64) -> Vec<usize> {
    // Cells past this many share their counts, which only loosens the stratification.
    const CELLS: usize = 1 << 16;
    let count = folds.iter().max().map_or(0, |last| *last as usize + 1);
    let cells = || {
        folds
            .iter()
            .zip(strata)
            .map(|(&fold, stratum)| stratum.wrapping_mul(count).wrapping_add(fold as usize) % CELLS)
    };
    let mut left = vec![0usize; CELLS];
    cells().for_each(|cell| left[cell] += 1);
    // Rounded up, so that every fold keeps a row of each class that it had.
    let share = |rows: &usize| (rows * most.min(folds.len())).div_ceil(folds.len().max(1));
    let mut wanted: Vec<usize> = left.iter().map(share).collect();
    // Selection sampling (Knuth's algorithm S) within each cell.
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let kept = cells().enumerate().filter(|&(_, cell)| {
        let keep = random.random_range(0..left[cell]) < wanted[cell];
        (left[cell], wanted[cell]) = (left[cell] - 1, wanted[cell] - usize::from(keep));
        keep
    });
    kept.map(|(row, _)| row).collect()
}
