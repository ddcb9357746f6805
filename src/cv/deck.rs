//! The rows to deal, and how each kind of them becomes cards.

use super::equal_rows::{self, Card, Pack, class_of, scatter};
use super::folds::Hand;
use super::sieve::{Mark, Sieve};
use crate::data::{ClassSample, Rows, ScoreKind, Targets};
use crate::{Result, exec};

/// The rows to deal.
pub(crate) enum Deck<'a, 'b> {
    Binary(&'a Rows),
    Classes(&'a ClassSample<'b>),
    /// Rows that these hashes tell apart, in place of their scores. None is thinned out.
    Hashed(&'a ClassSample<'b>, &'a [u64]),
}

impl Deck<'_, '_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Binary(rows) => rows.x.len(),
            Self::Classes(sample) | Self::Hashed(sample, _) => sample.len(),
        }
    }

    fn cards(&self, seed: u64) -> Result<Vec<Card>> {
        exec::require_memory(self.len(), 128)?;
        let all = 0..self.len();
        Ok(match self {
            Self::Binary(Rows { x, y, w }) => {
                all.map(|row| Card::new(row, y[row], x[row], w[row], seed)).collect()
            }
            Self::Classes(sample) => equal_rows::cards_of_classes(sample, seed)?,
            Self::Hashed(sample, hashes) => all
                .filter(|&row| sample.weights.get(row) > 0.0)
                .map(|row| {
                    Card::new(
                        row,
                        sample.label(row),
                        (hashes[row] >> 11) as f64,
                        sample.weights.get(row),
                        seed,
                    )
                })
                .collect(),
        })
    }

    fn sieve(&self, most_cases: usize, seed: u64) -> Result<Option<Sieve>> {
        let mark = |content: f64, label: f64| -> Mark {
            (scatter(content, seed) as u32, class_of(label) as u32)
        };
        let weights = match self {
            Self::Binary(rows) => rows.sample(ScoreKind::Scores, Targets::Real).weights,
            Self::Classes(sample) | Self::Hashed(sample, _) => sample.weights.reborrow(),
        };
        let total = weights.total_cases(self.len());
        if !Sieve::is_worthwhile(total, most_cases) {
            return Ok(None);
        }
        exec::require_memory(self.len(), 24)?;
        let marks = match self {
            Self::Binary(rows) => {
                exec::from_fn(rows.x.len(), |row| mark(rows.x[row], rows.y[row]))?
            }
            Self::Classes(sample) => {
                let mixture = equal_rows::mixture(sample);
                sample.collect(|marks, rows| {
                    let contents = equal_rows::contents(rows.tile, &mixture).into_iter();
                    marks.extend(
                        contents.zip(rows.labels).map(|(content, &label)| mark(content, label)),
                    );
                    Ok(())
                })?
            }
            Self::Hashed(..) => return Ok(None),
        };
        Ok(Some(Sieve::new(marks, |row| weights.cases(row), total, most_cases)))
    }

    /// The cards of the rows that a sieve drew.
    fn cards_of(&self, drawn: &[(usize, u32)], seed: u64) -> Result<Vec<Card>> {
        let cards = match self {
            Self::Binary(all) => {
                let (x, y, w) =
                    drawn.iter().map(|&(row, _)| (all.x[row], all.y[row], all.w[row])).collect();
                Deck::Binary(&Rows { x, y, w }).cards(seed)?
            }
            Self::Classes(sample) | Self::Hashed(sample, _) => {
                let copy =
                    sample.select(drawn.iter().map(|&(row, _)| (row, sample.weights.get(row))))?;
                Deck::Classes(&copy.sample()?).cards(seed)?
            }
        };
        Ok(cards.into_iter().map(|card| card.traced(drawn)).collect())
    }

    pub(super) fn deal_by_content(
        &self,
        count: usize,
        most_cases: usize,
        seed: u64,
    ) -> Result<Vec<Hand>> {
        let Some(mut sieve) = self.sieve(most_cases, seed)? else {
            return Ok(Pack::new(self.cards(seed)?, count, most_cases)?.deal());
        };
        loop {
            let is_weighted = |row: usize| match self {
                Self::Binary(_) => true,
                Self::Classes(sample) | Self::Hashed(sample, _) => sample.weights.get(row) > 0.0,
            };
            let mut drawn = sieve.draw()?;
            drawn.retain(|entry| is_weighted(entry.0));
            let pack = Pack::new(self.cards_of(&drawn, seed)?, count, most_cases)?;
            if !sieve.loosen(&pack.thinnings) {
                return Ok(pack.deal());
            }
        }
    }
}
