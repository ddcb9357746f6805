//! The folds of a sample.

use super::{FoldInput, assign_folds, thin_folds};
use crate::data::{ClassRows, ClassSample};
use crate::order::sort;
use crate::{Result, exec, limits};

/// A fold's rows, with the weight that each has there.
pub(crate) type Fold = Vec<(usize, f64)>;

pub(crate) struct Folds {
    folds: Vec<Fold>,
}

impl Folds {
    /// Makes `count` stratified folds, subsampled to about `most_cases` in all if there are more.
    /// Clusters stay together. Without any, so do copies of a row, and adjacent near-copies.
    pub fn assign(input: FoldInput, count: usize, most_cases: usize, seed: u64) -> Result<Self> {
        limits::check("cv", count, 2, limits::FOLDS)?;
        limits::check("the number of rows", input.len(), 0, u32::MAX as usize)?;
        let stretches = match input {
            FoldInput::Classes(sample)
                if input.clusters().is_none() && count <= super::stretches::STRETCHES =>
            {
                super::stretches::of_scores(sample)
            }
            _ => None,
        };
        let mut folds = match input.clusters().or(stretches.as_deref()) {
            Some(clusters) => assign_clusters(&input, clusters, count, most_cases, seed)?,
            None => input.assign_by_content(count, most_cases, seed)?,
        };
        folds.retain(|fold| !fold.is_empty());
        // In row order, so that copying a fold reads memory in order.
        let work = 16 * folds.iter().map(Vec::len).sum::<usize>();
        let by_row = |mut fold: Fold| sort(&mut fold, |entry| entry.0).map(|()| fold);
        Ok(Self { folds: exec::map(folds, work, by_row)? })
    }

    /// Fewer than asked for only if there are fewer cases.
    pub fn count(&self) -> usize {
        self.folds.len()
    }

    pub fn held_out(&self, fold: usize) -> impl Iterator<Item = (usize, f64)> {
        self.folds[fold].iter().copied()
    }

    pub fn into_folds(self) -> Vec<Fold> {
        self.folds
    }

    pub fn training(&self, fold: usize) -> impl Iterator<Item = (usize, f64)> {
        (0..self.count()).filter(move |&other| other != fold).flat_map(|other| self.held_out(other))
    }
}

fn assign_clusters(
    input: &FoldInput,
    clusters: &[u32],
    count: usize,
    most_cases: usize,
    seed: u64,
) -> Result<Vec<Fold>> {
    exec::require_memory(input.len(), 160)?;
    let weights = input.weights();
    let rows = Vec::from_iter((0..input.len()).filter(|&row| weights.get(row) > 0.0));
    let strata = Vec::from_iter(rows.iter().map(|&row| input.class(row)));
    let clusters = Vec::from_iter(rows.iter().map(|&row| clusters[row]));
    let (fold_of, mut folds) =
        (assign_folds(&strata, Some(&clusters), count, seed)?, vec![Fold::new(); count]);
    for index in thin_folds(&fold_of, &strata, most_cases, seed) {
        folds[fold_of[index] as usize].push((rows[index], weights.get(rows[index])));
    }
    Ok(folds)
}

/// A multiclass sample's folds, copied so that each one's training rows are contiguous too:
/// the folds stand in order, and then all but the last stand again.
pub(crate) struct ClassFolds {
    rows: ClassRows,
    starts: Vec<usize>,
}

impl ClassFolds {
    /// Folds that hold about `most_cases` in all, if there are more.
    pub fn new(sample: &ClassSample, count: usize, most_cases: usize, seed: u64) -> Result<Self> {
        // The rows are copied below, so they must have been checked.
        sample.needs_floor()?;
        let Folds { folds } = Folds::assign(FoldInput::Classes(sample), count, most_cases, seed)?;
        let twice = || folds.iter().cycle().take(2 * folds.len() - 1);
        let mut starts = vec![0];
        twice().for_each(|fold| starts.push(starts[starts.len() - 1] + fold.len()));
        Ok(Self { rows: sample.select(twice().flatten().copied())?, starts })
    }

    pub fn count(&self) -> usize {
        self.starts.len() / 2
    }

    /// The held-out rows, fold after fold.
    pub fn all_held_out(&self) -> Result<ClassSample<'_>> {
        self.rows.slice(0..self.starts[self.count()])
    }

    pub fn held_out(&self, fold: usize) -> Result<ClassSample<'_>> {
        self.rows.slice(self.starts[fold]..self.starts[fold + 1])
    }

    pub fn training(&self, fold: usize) -> Result<ClassSample<'_>> {
        self.rows.slice(self.starts[fold + 1]..self.starts[fold + self.count()])
    }
}
