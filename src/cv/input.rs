//! The kinds of sample that can be assigned to folds.

use super::by_content::{self, KeyedRow, SortedRows, content_hash, stratum_of};
use super::folds::Fold;
use super::subsample::{Drawn, RowKey, Subsampler};
use crate::data::{ClassSample, RowWeights, Rows, ScoreKind, Targets};
use crate::{Result, exec};

/// The rows to assign to folds.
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
            Self::Hashed(sample, hashes) => all
                .filter(|&row| sample.info.weights.get(row) > 0.0)
                .map(|row| {
                    KeyedRow::new(
                        row,
                        sample.label(row),
                        (hashes[row] >> 11) as f64,
                        sample.info.weights.get(row),
                        seed,
                    )
                })
                .collect(),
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

    fn are_equal(&self, one: usize, other: usize) -> bool {
        match self {
            Self::Binary(Rows { x, y, .. }, _) => (x[one], y[one]) == (x[other], y[other]),
            Self::Classes(sample) | Self::Hashed(sample, _) => {
                let table = &sample.scores.table;
                sample.label(one) == sample.label(other)
                    && (0..table.dim().1)
                        .all(|column| table.get(one, column) == table.get(other, column))
            }
        }
    }

    fn subsampler(
        &self,
        weights: &RowWeights,
        most_cases: usize,
        seed: u64,
    ) -> Result<Option<Subsampler>> {
        let key = |content: f64, label: f64| -> RowKey {
            (content_hash(content, seed) as u32, stratum_of(label) as u32)
        };
        let total = weights.total_cases(self.len());
        if !Subsampler::is_worthwhile(total, most_cases) {
            return Ok(None);
        }
        exec::require_memory(self.len(), 24)?;
        let keys = match self {
            Self::Binary(rows, _) => {
                exec::from_fn(rows.x.len(), |row| key(rows.x[row], rows.y[row]))?
            }
            Self::Classes(sample) => {
                let projection = by_content::projection(sample);
                sample.collect(|keys, rows| {
                    let contents = by_content::contents(rows.tile, &projection).into_iter();
                    keys.extend(
                        contents.zip(rows.labels).map(|(content, &label)| key(content, label)),
                    );
                    Ok(())
                })?
            }
            Self::Hashed(..) => return Ok(None),
        };
        Ok(Some(Subsampler::new(keys, |row| weights.cases(row), total, most_cases)))
    }

    /// The entries of the rows that a subsampler drew.
    fn keyed_drawn_rows(&self, drawn: &[Drawn], seed: u64) -> Result<Vec<KeyedRow>> {
        let entries = match self {
            Self::Binary(all, _) => {
                let (x, y, w) =
                    drawn.iter().map(|one| (all.x[one.row], all.y[one.row], one.weight)).collect();
                FoldInput::Binary(&Rows { x, y, w }, None).keyed_rows(seed)?
            }
            Self::Classes(sample) | Self::Hashed(sample, _) => {
                let copy = sample.select(drawn.iter().map(|one| (one.row, one.weight)))?;
                FoldInput::Classes(&copy.sample()?).keyed_rows(seed)?
            }
        };
        Ok(entries.into_iter().map(|entry| entry.in_sample(drawn)).collect())
    }

    pub(super) fn assign_by_content(
        &self,
        count: usize,
        most_cases: usize,
        seed: u64,
    ) -> Result<Vec<Fold>> {
        let weights = self.weights();
        let Some(mut subsampler) = self.subsampler(&weights, most_cases, seed)? else {
            return Ok(SortedRows::new(self.keyed_rows(seed)?, count, most_cases)?.assign());
        };
        loop {
            let drawn = subsampler.draw(&weights, |one, other| self.are_equal(one, other))?;
            let sorted = SortedRows::new(self.keyed_drawn_rows(&drawn, seed)?, count, most_cases)?;
            if !subsampler.densify(&sorted.thinnings) {
                return Ok(sorted.assign());
            }
        }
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
