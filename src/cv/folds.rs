//! The folds of a sample.

use super::{Deck, assign_folds, thin_folds};
use crate::data::{ClassRows, ClassSample};
use crate::order::sort;
use crate::{Result, exec, limits};

/// A fold's rows, with the weight that each has there.
pub(crate) type Hand = Vec<(usize, f64)>;

pub(crate) struct Folds {
    hands: Vec<Hand>,
}

impl Folds {
    /// Deals `count` stratified folds, which hold about `most_cases` in all if there are more.
    /// Clusters stay together, and without any so do copies of a row.
    pub fn deal(deck: Deck, count: usize, most_cases: usize, seed: u64) -> Result<Self> {
        limits::check("cv", count, 2, limits::FOLDS)?;
        limits::check("the number of rows", deck.len(), 0, u32::MAX as usize)?;
        let mut hands = match deck.clusters() {
            Some(clusters) => deal_clusters(&deck, clusters, count, most_cases, seed)?,
            None => deck.deal_by_content(count, most_cases, seed)?,
        };
        hands.retain(|hand| !hand.is_empty());
        // In row order, so that copying a fold reads memory in order.
        let work = 16 * hands.iter().map(Vec::len).sum::<usize>();
        let by_row = |mut hand: Hand| sort(&mut hand, |entry| entry.0).map(|()| hand);
        Ok(Self { hands: exec::map(hands, work, by_row)? })
    }

    /// Fewer than asked for only if there are fewer cases.
    pub fn count(&self) -> usize {
        self.hands.len()
    }

    pub fn held_out(&self, fold: usize) -> impl Iterator<Item = (usize, f64)> {
        self.hands[fold].iter().copied()
    }

    pub fn into_hands(self) -> Vec<Hand> {
        self.hands
    }

    pub fn training(&self, fold: usize) -> impl Iterator<Item = (usize, f64)> {
        (0..self.count()).filter(move |&other| other != fold).flat_map(|other| self.held_out(other))
    }
}

fn deal_clusters(
    deck: &Deck,
    clusters: &[u32],
    count: usize,
    most_cases: usize,
    seed: u64,
) -> Result<Vec<Hand>> {
    exec::require_memory(deck.len(), 160)?;
    let weights = deck.weights();
    let rows = Vec::from_iter((0..deck.len()).filter(|&row| weights.get(row) > 0.0));
    let strata = Vec::from_iter(rows.iter().map(|&row| deck.class(row)));
    let clusters = Vec::from_iter(rows.iter().map(|&row| clusters[row]));
    let (folds, mut hands) =
        (assign_folds(&strata, Some(&clusters), count, seed)?, vec![Hand::new(); count]);
    for index in thin_folds(&folds, &strata, most_cases, seed) {
        hands[folds[index] as usize].push((rows[index], weights.get(rows[index])));
    }
    Ok(hands)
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
        if sample.info.clusters.is_some() {
            // The rows are copied below, so they must have been checked.
            sample.needs_floor()?;
        }
        let Folds { hands } = Folds::deal(Deck::Classes(sample), count, most_cases, seed)?;
        let twice = || hands.iter().cycle().take(2 * hands.len() - 1);
        let mut starts = vec![0];
        twice().for_each(|hand| starts.push(starts[starts.len() - 1] + hand.len()));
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
