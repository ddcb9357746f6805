//! What calibration did to the order and the resolution of scores.

use serde::Serialize;

use crate::data::{BLOCK, Column, Table};
use crate::order::{sort, sort_key};
use crate::{Result, exec, numeric};

/// A column with the name that errors call it by.
pub type Named<'a> = (Column<'a>, &'a str);

fn keys((column, name): Named) -> Result<Vec<i64>> {
    ensure!(column.len() > 0, Shape, in name, "{name} is empty; give at least one row");
    exec::require_memory(column.len(), 64)?;
    let mut keys = vec![0; column.len()];
    let are_finite = exec::fill(&mut keys, |rows, keys| {
        let (mut buffer, mut is_finite) = ([0.0; BLOCK], true);
        for (rows, keys) in exec::chunks(rows, BLOCK).zip(keys.chunks_mut(BLOCK)) {
            let values = column.read(rows, &mut buffer);
            vectorized!(_ => for (key, &value) in keys.iter_mut().zip(values) {
                (*key, is_finite) = (sort_key(value), is_finite & value.is_finite());
            });
        }
        is_finite
    })?;
    if are_finite.contains(&false) {
        // Finds the row, and words the error.
        column.to_finite(name)?;
    }
    Ok(keys)
}

fn require_same_length(first: Named, second: Named) -> Result<()> {
    let (rows, others) = (first.0.len(), second.0.len());
    ensure!(
        rows == others,
        Shape,
        in first.1,
        "{} has {rows} rows but {} has {others}; they must have the same length",
        first.1,
        second.1
    );
    Ok(())
}

/// The rows' pairs of keys, in order of the first and then the second.
fn sorted_pairs(first: Named, second: Named) -> Result<Vec<(i64, i64)>> {
    require_same_length(first, second)?;
    let mut pairs: Vec<_> = keys(first)?.into_iter().zip(keys(second)?).collect();
    sort(&mut pairs, |pair| pair.0)?;
    for tie in pairs.chunk_by_mut(|a, b| a.0 == b.0).filter(|tie| tie.len() > 1) {
        sort(tie, |pair| pair.1)?;
    }
    Ok(pairs)
}

fn pairs_among(count: usize) -> f64 {
    count as f64 * (count as f64 - 1.0) / 2.0
}

/// The number of distinct values.
pub fn count_distinct(values: Named) -> Result<usize> {
    let mut keys = keys(values)?;
    sort(&mut keys, |&key| key)?;
    Ok(keys.chunk_by(|a, b| a == b).count())
}

/// The share of pairs that are tied both before and after, or neither (the Rand index).
pub fn tie_preservation(before: Named, after: Named) -> Result<f64> {
    let pairs = sorted_pairs(before, after)?;
    let mut after: Vec<i64> = pairs.iter().map(|pair| pair.1).collect();
    sort(&mut after, |&key| key)?;
    let tied_before: f64 =
        pairs.chunk_by(|a, b| a.0 == b.0).map(|tie| pairs_among(tie.len())).sum();
    let tied_after: f64 = after.chunk_by(|a, b| a == b).map(|tie| pairs_among(tie.len())).sum();
    let tied_in_both: f64 = pairs.chunk_by(|a, b| a == b).map(|tie| pairs_among(tie.len())).sum();
    Ok(1.0 - (tied_before + tied_after - 2.0 * tied_in_both) / pairs_among(pairs.len()).max(1.0))
}

/// Spearman's correlation of `values` with each of `others`. It is NaN where one is constant.
pub fn spearman(values: Named, others: &[Named]) -> Result<Vec<f64>> {
    let ranks = centered_ranks(values)?;
    let correlate = |&other| {
        require_same_length(values, other)?;
        let other = centered_ranks(other)?;
        Ok((numeric::dot(&ranks, &other)
            / (numeric::dot(&ranks, &ranks) * numeric::dot(&other, &other)).sqrt())
        .clamp(-1.0, 1.0))
    };
    others.iter().map(correlate).collect()
}

/// Ranks less their mean. Tied values share the mean of theirs.
fn centered_ranks(values: Named) -> Result<Vec<f64>> {
    let mut rows: Vec<(i64, usize)> = keys(values)?.into_iter().zip(0..).collect();
    sort(&mut rows, |row| row.0)?;
    let (mut ranks, mut below) = (vec![0.0; rows.len()], -(rows.len() as f64) / 2.0);
    for tie in rows.chunk_by(|a, b| a.0 == b.0) {
        tie.iter().for_each(|row| ranks[row.1] = below + tie.len() as f64 / 2.0);
        below += tie.len() as f64;
    }
    Ok(ranks)
}

/// The share of all pairs of rows, within a column, whose strict order is reversed.
pub fn rank_inversion_rate(before: Table, after: Table) -> Result<f64> {
    let (rows, columns) = before.dim();
    ensure!(
        before.dim() == after.dim(),
        Shape,
        "before has shape {:?} but after has {:?}; they must match",
        before.dim(),
        after.dim()
    );
    ensure!(columns > 0, Shape, "before has no columns");
    let counts =
        exec::map(0..columns, if columns > 1 { 50 * rows * columns } else { 0 }, |column| {
            let name = |table: &str| {
                if columns == 1 { table.into() } else { format!("{table}[:, {column}]") }
            };
            let pairs = sorted_pairs(
                (before.column(column), &name("before")),
                (after.column(column), &name("after")),
            )?;
            let mut keys: Vec<i64> = pairs.into_iter().map(|pair| pair.1).collect();
            count_inversions(&mut keys, &mut vec![0; rows])
        })?;
    Ok(counts.iter().sum::<f64>() / (columns as f64 * pairs_among(rows)).max(1.0))
}

/// Merge-sorts `keys`, counting the pairs that were in strictly falling order.
fn count_inversions(keys: &mut [i64], spare: &mut [i64]) -> Result<f64> {
    let len = keys.len();
    if keys.is_sorted() {
        return Ok(0.0);
    }
    let ((left, right), (left_spare, right_spare)) =
        (keys.split_at_mut(len / 2), spare.split_at_mut(len / 2));
    let within = match len {
        ..10_000 => count_inversions(left, left_spare)? + count_inversions(right, right_spare)?,
        _ => {
            let halves = [(&mut *left, left_spare), (&mut *right, right_spare)];
            exec::map(halves, 30 * len, |(keys, spare)| count_inversions(keys, spare))?.iter().sum()
        }
    };
    let (mut taken_left, mut taken_right, mut across) = (0, 0, 0);
    while taken_left < left.len() && taken_right < right.len() {
        let falls = right[taken_right] < left[taken_left];
        spare[taken_left + taken_right] = right[taken_right].min(left[taken_left]);
        across += usize::from(falls) * (left.len() - taken_left);
        (taken_left, taken_right) =
            (taken_left + usize::from(!falls), taken_right + usize::from(falls));
    }
    let merged = taken_left + taken_right;
    keys.copy_within(taken_left..len / 2, merged);
    keys[..merged].copy_from_slice(&spare[..merged]);
    Ok(within + across as f64)
}

/// A run of exactly equal values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Plateau {
    /// Its first position.
    pub first: usize,
    /// Its last position.
    pub last: usize,
    /// The value.
    pub value: f64,
}

fn runs(keys: &[i64], least: usize) -> Vec<Plateau> {
    let mut end = 0;
    let runs = keys.chunk_by(|a, b| a == b).filter_map(|run| {
        end += run.len();
        (run.len() >= least).then(|| Plateau {
            first: end - run.len(),
            last: end - 1,
            value: value_of(run[0]),
        })
    });
    runs.collect()
}

/// The inverse of [`sort_key`].
fn value_of(key: i64) -> f64 {
    f64::from_bits((key ^ (((key >> 63) as u64) >> 1) as i64) as u64)
}

/// The runs of at least `min_width` equal values, in the order given.
pub fn plateaus(values: Named, min_width: usize) -> Result<Vec<Plateau>> {
    ensure!(min_width >= 2, BadOption, in "min_width", "min_width must be at least 2, got {min_width}");
    Ok(runs(&keys(values)?, min_width))
}

/// The runs of equal outputs in the order of `scores`, each with its first and last score.
pub fn plateaus_by_score(scores: Named, outputs: Named) -> Result<Vec<(Plateau, f64, f64)>> {
    let pairs = sorted_pairs(scores, outputs)?;
    let outputs: Vec<i64> = pairs.iter().map(|pair| pair.1).collect();
    let with_scores =
        |run: Plateau| (run, value_of(pairs[run.first].0), value_of(pairs[run.last].0));
    Ok(runs(&outputs, 2).into_iter().map(with_scores).collect())
}
