//! The folds that calibrators use inside their own fits.
//!
//! Rows are dealt by class and by a hash of their scores, so the folds do not depend on
//! row order. A whole-number weight is dealt copy by copy, as repeated rows would be.

use crate::input::{ClassRows, ClassSample, Rows, ScoreKind};
use crate::math::hash;
use crate::order::{sort, sort_key};
use crate::{Result, limits};

/// A row, and where it stands in the dealing order.
#[derive(Clone, Copy)]
struct Card {
    key: (u64, i64),
    row: usize,
    weight: f64,
}

impl Card {
    fn new(row: usize, label: f64, content: f64, weight: f64, seed: u64) -> Self {
        // In single precision, so that noise in a score's last bits does not move its row.
        let scattered = hash(hash(seed, (content as f32 + 0.0).to_bits().into()), label.to_bits());
        let place = ((label.round().clamp(0.0, 1e6) as u64) << 44) | (scattered >> 20);
        Self { key: (place, sort_key(content)), row, weight }
    }
}

pub(crate) struct Folds {
    /// For each fold, its rows in increasing order, with the weight that each has there.
    hands: Vec<Vec<(usize, f64)>>,
}

impl Folds {
    /// Folds over binary rows, holding about `most_cases` in all if there are more.
    pub fn of_rows(rows: &Rows, count: usize, most_cases: usize, seed: u64) -> Result<Self> {
        let cards = (0..rows.x.len())
            .map(|row| Card::new(row, rows.y[row], rows.x[row], rows.w[row], seed));
        Self::deal(cards.collect(), count, most_cases)
    }

    /// As [`Self::of_rows`], for class scores.
    fn of_classes(
        sample: &ClassSample,
        count: usize,
        most_cases: usize,
        seed: u64,
    ) -> Result<Self> {
        // One number that tells rows apart. For two classes it is the binary score.
        let mixture: Vec<f64> = match (sample.classes(), sample.scores.kind) {
            (2, ScoreKind::Logits) => vec![-1.0, 1.0],
            (2, _) => vec![0.0, 1.0],
            (classes, _) => (0..classes).map(|class| (class as f64 + 2.0).sqrt()).collect(),
        };
        let parts = sample.scan(Vec::new, |cards, rows| {
            let mut contents = vec![0.0; rows.tile.rows];
            for (class, share) in mixture.iter().enumerate() {
                contents
                    .iter_mut()
                    .zip(rows.tile.class(class))
                    .for_each(|(sum, value)| *sum += share * value);
            }
            let outcomes = contents.into_iter().zip(rows.labels).zip(rows.weights);
            cards
                .extend(outcomes.map(|((content, &label), &weight)| {
                    Card::new(0, label, content, weight, seed)
                }));
        })?;
        let cards = parts.into_iter().flatten().enumerate().map(|(row, card)| Card { row, ..card });
        Self::deal(cards.filter(|card| card.weight > 0.0).collect(), count, most_cases)
    }

    fn deal(mut cards: Vec<Card>, count: usize, most_cases: usize) -> Result<Self> {
        limits::check("cv", count, 2, limits::FOLDS)?;
        sort(&mut cards, |card| card.key)?;
        let whole = cards.iter().all(|card| card.weight.fract() == 0.0);
        let copies = |card: &Card| if whole { card.weight as u64 } else { 1 };
        let cases = cards.iter().fold(0u64, |sum, card| sum.saturating_add(copies(card)));
        let count = (count as u64).min(cases);
        // To thin the rows, cards also go to seats that are not folds.
        let spacing = cases.div_ceil((most_cases as u64).max(count));
        let (seats, mut seat) = (count * spacing, 0);
        let mut hands = vec![Vec::with_capacity(cards.len() / seats as usize + 1); count as usize];
        for card in &cards {
            let (copies, weight) = (copies(card), if whole { 1.0 } else { card.weight });
            if copies == 1 && spacing == 1 {
                hands[seat as usize].push((card.row, weight));
                seat = if seat + 1 == seats { 0 } else { seat + 1 };
                continue;
            }
            let first = seat.next_multiple_of(spacing);
            for place in (first..seat + copies.min(seats)).step_by(spacing as usize) {
                let received = (seat + copies - place).div_ceil(seats);
                hands[(place % seats / spacing) as usize]
                    .push((card.row, weight * received as f64));
            }
            seat = (seat + copies) % seats;
        }
        // In row order, so that copying a fold reads memory in order.
        let by_row = |mut hand: Vec<(usize, f64)>| sort(&mut hand, |entry| entry.0).map(|()| hand);
        Ok(Self { hands: crate::exec::map(hands, 16 * cards.len(), by_row)? })
    }

    /// Fewer than asked for only if there are fewer cases.
    pub fn count(&self) -> usize {
        self.hands.len()
    }

    pub fn held_out(&self, fold: usize) -> impl Iterator<Item = (usize, f64)> {
        self.hands[fold].iter().copied()
    }

    pub fn training(&self, fold: usize) -> impl Iterator<Item = (usize, f64)> {
        (0..self.count()).filter(move |&other| other != fold).flat_map(|other| self.held_out(other))
    }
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
        let Folds { hands } = Folds::of_classes(sample, count, most_cases, seed)?;
        let twice = || hands.iter().cycle().take(2 * hands.len() - 1);
        let mut starts = vec![0];
        twice().for_each(|hand| starts.push(starts[starts.len() - 1] + hand.len()));
        Ok(Self { rows: sample.select(twice().flatten().copied())?, starts })
    }

    pub fn count(&self) -> usize {
        self.starts.len() / 2
    }

    pub fn held_out(&self, fold: usize) -> Result<ClassSample<'_>> {
        self.rows.slice(self.starts[fold]..self.starts[fold + 1])
    }

    pub fn training(&self, fold: usize) -> Result<ClassSample<'_>> {
        self.rows.slice(self.starts[fold + 1]..self.starts[fold + self.count()])
    }
}
