//! The kinds of sample that can be assigned to folds.

use super::by_content::{self, KeyedRow, SortedRows, content_hash, stratum_of};
use super::folds::Fold;
use super::subsample::{self, Drawn, Subsampler};
use crate::data::{ClassSample, RowWeights, Rows, ScoreKind, Targets};
use crate::{Result, exec};

/// The rows to assign to folds.
#[derive(Clone, Copy)]
pub(crate) enum FoldInput<'a, 'b> {
    /// The rows' clusters, if they have any, are given in the same order.
    Binary(&'a Rows, Option<&'a [u32]>),
    Classes(&'a ClassSample<'b>),
    /// Rows that are identified by these hashes, in place of their scores.
    Hashed(&'a ClassSample<'b>, &'a [u64]),
}

impl FoldInput<'_, '_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Binary(rows, _) => rows.x.len(),
            Self::Classes(sample) | Self::Hashed(sample, _) => sample.len(),
        }
    }

    fn keyed_rows(&self, seed: u64) -> Result<Vec<KeyedRow>> {
        exec::require_memory(self.len(), 128)?;
        let all = 0..self.len();
        Ok(match self {
            Self::Binary(Rows { x, y, w }, _) => {
                all.map(|row| KeyedRow::new(row, y[row], x[row], w[row], seed)).collect()
            }
            Self::Classes(sample) => by_content::keyed_class_rows(sample, seed)?,
            Self::Hashed(sample, hashes) => {
                let weights = &sample.info.weights;
                let keyed = |row: usize| {
                    let content = (hashes[row] >> 11) as f64;
                    KeyedRow::new(row, sample.label(row), content, weights.get(row), seed)
                };
                all.filter(|&row| weights.get(row) > 0.0).map(keyed).collect()
            }
        })
    }

    pub(super) fn clusters(&self) -> Option<&[u32]> {
        match self {
            Self::Binary(_, clusters) => *clusters,
            Self::Classes(sample) | Self::Hashed(sample, _) => sample.info.clusters,
        }
    }

    /// The class that a row is stratified by.
    pub(super) fn class(&self, row: usize) -> usize {
        stratum_of(match self {
            Self::Binary(rows, _) => rows.y[row],
            Self::Classes(sample) | Self::Hashed(sample, _) => sample.label(row),
        })
    }

    pub(super) fn weights(&self) -> RowWeights<'_> {
        match self {
            Self::Binary(rows, _) => rows.sample(ScoreKind::Scores, Targets::Real).info.weights,
            Self::Classes(sample) | Self::Hashed(sample, _) => sample.info.weights,
        }
    }

    pub(super) fn assign_by_content(
        &self,
        count: usize,
        most_cases: usize,
        seed: u64,
    ) -> Result<Vec<Fold>> {
        let weights = self.weights();
        let total = weights.total_cases(self.len());
        let is_large = subsample::is_worthwhile(total, most_cases);
        let key = |content, label| (content_hash(content, seed) as u32, stratum_of(label) as u32);
        let sort = |rows: FoldInput, drawn: Option<&[Drawn]>| {
            let mut entries = rows.keyed_rows(seed)?;
            if let Some(drawn) = drawn {
                entries.iter_mut().for_each(|entry| entry.trace_to_sample(drawn));
            }
            SortedRows::new(entries, count, most_cases)
        };
        let sorted = match *self {
            Self::Binary(Rows { x, y, .. }, _) if is_large => {
                exec::require_memory(self.len(), 24)?;
                let keys = exec::from_fn(x.len(), |row| key(x[row], y[row]))?;
                let are_equal = |a: usize, b: usize| (x[a], y[a]) == (x[b], y[b]);
                Subsampler::new(keys, &weights, total, most_cases).sorted(are_equal, |drawn| {
                    let (x, y, w) =
                        drawn.iter().map(|one| (x[one.row], y[one.row], one.weight)).collect();
                    sort(FoldInput::Binary(&Rows { x, y, w }, None), Some(drawn))
                })
            }
            Self::Classes(sample) if is_large => {
                exec::require_memory(self.len(), 24)?;
                let projection = by_content::projection(sample)?;
                let keys = sample.collect(|keys, rows| {
                    let contents = by_content::contents(rows.tile, &projection);
                    keys.extend(contents.iter().zip(rows.labels).map(|(&x, &y)| key(x, y)));
                    Ok(())
                })?;
                let table = &sample.scores.table;
                let are_equal = |a, b| {
                    sample.label(a) == sample.label(b)
                        && (0..table.dim().1)
                            .all(|class| table.get(a, class) == table.get(b, class))
                };
                Subsampler::new(keys, &weights, total, most_cases).sorted(are_equal, |drawn| {
                    let copy = sample.select(drawn.iter().map(|one| (one.row, one.weight)))?;
                    sort(FoldInput::Classes(&copy.sample()?), Some(drawn))
                })
            }
            _ => sort(*self, None),
        };
        Ok(sorted?.assign())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::numeric::hash;

    const MOST: usize = 6000;

    /// Rows from `(score, label, copies)`.
    fn copied(rows: impl Iterator<Item = (f64, f64, usize)>) -> Rows {
        let (x, y, w) =
            rows.flat_map(|(x, y, copies)| std::iter::repeat_n((x, y, 1.0), copies)).collect();
        Rows { x, y, w }
    }

    fn uniform(row: u64) -> f64 {
        (hash(0, row) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Each fold's weight at each score and label.
    fn fold_weights(rows: &Rows) -> HashMap<(u64, bool), [f64; 3]> {
        let mut weights = HashMap::<_, [f64; 3]>::new();
        for (fold, rows_of_fold) in
            FoldInput::Binary(rows, None).assign_by_content(3, MOST, 0).unwrap().iter().enumerate()
        {
            for &(row, weight) in rows_of_fold {
                weights.entry((rows.x[row].to_bits(), rows.y[row] > 0.0)).or_default()[fold] +=
                    weight;
            }
        }
        weights
    }

    #[test]
    fn a_subsample_keeps_the_shares_of_common_scores_and_of_classes() {
        let rare = (0..60_000).map(|row| (uniform(row), f64::from(row % 4 == 0), 1));
        let weights = fold_weights(&copied(rare.chain([(0.0, 0.0, 38_000), (0.0, 1.0, 2000)])));
        let total = |counts: fn(&(u64, bool)) -> bool| {
            weights.iter().filter(|entry| counts(entry.0)).flat_map(|entry| entry.1).sum::<f64>()
        };
        assert!((total(|key| key.0 == 0) / total(|_| true) - 0.4).abs() < 0.02);
        assert!((total(|key| key.1) / total(|_| true) - 0.17).abs() < 0.015);
        assert!((3000..=MOST).contains(&weights.len()));
    }

    #[test]
    fn a_subsample_keeps_copies_together_and_takes_counts_as_copies() {
        let distinct = || (0..9000).map(|row| (uniform(row), f64::from(row % 10 == 0), 12));
        let weights = fold_weights(&copied(distinct()));
        assert!(
            weights.values().all(|folds| folds.iter().filter(|&&weight| weight > 0.0).count() == 1)
        );
        assert!(weights.len() > MOST / 2, "copies thinned it to {} rows", weights.len());
        let (x, y, w) = distinct().map(|(x, y, copies)| (x, y, copies as f64)).rev().collect();
        assert!(fold_weights(&Rows { x, y, w }) == weights);
    }
}
