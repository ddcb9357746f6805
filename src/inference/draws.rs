//! Seeded random draws, and the parallel loop over resamples.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use rand_distr::{Binomial, Distribution};

use crate::order::Units;
use crate::{Result, exec, limits, numeric};

pub(crate) type Stream = Xoshiro256PlusPlus;

options! {
    /// How much to resample.
    #[derive(Copy)]
    Resampling {
        /// The share that a band or an interval aims to cover.
        level: f64 = 0.95,
        /// The number of resamples.
        resamples: usize = 1000,
        /// The same seed gives the same result.
        seed: u64 = 0,
    }
}

pub(super) fn stream(seed: u64, resample: usize) -> Stream {
    Stream::seed_from_u64(numeric::hash(numeric::hash(0, seed), resample as u64))
}

impl Resampling {
    /// Checks the level, and that there are from 2 to `most` resamples.
    pub(crate) fn check(&self, most: usize) -> Result<()> {
        super::check_level(self.level)?;
        limits::check("n_resamples", self.resamples, 2, most)
    }

    /// The shares below the lower and the upper end.
    pub(crate) fn tails(&self) -> [f64; 2] {
        [(1.0 - self.level) / 2.0, (1.0 + self.level) / 2.0]
    }

    /// Runs `resample` once for each stream. It gets scratch space, which it may find used.
    pub(crate) fn run<W: Default, T: Send>(
        &self,
        rows: usize,
        resample: impl Fn(&mut Stream, &mut W) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        exec::expect_steps(self.resamples);
        let batches = exec::chunks(0..self.resamples, self.resamples.div_ceil(64));
        let results = exec::map(batches, 3 * rows * self.resamples, |batch| {
            let mut scratch = W::default();
            let results = batch.map(|index| {
                exec::checkpoint()?;
                exec::advance();
                resample(&mut stream(self.seed, index), &mut scratch)
            });
            results.collect::<Result<Vec<T>>>()
        })?;
        Ok(results.into_iter().flatten().collect())
    }
}

#[inline(always)]
fn index_below(stream: &mut Stream, bound: usize) -> usize {
    ((u128::from(stream.next_u64()) * bound as u128) >> 64) as usize
}

/// The number of events among `count` cases of the given chance.
#[inline(always)]
pub(crate) fn binomial(stream: &mut Stream, count: f64, chance: f64) -> f64 {
    let mut trial =
        || f64::from(((stream.next_u64() >> 11) as i64 as f64) < chance * (1u64 << 53) as f64);
    if count == 1.0 {
        trial()
    } else if count <= 16.0 {
        (0..count as u32).map(|_| trial()).sum()
    } else {
        Binomial::new(count as u64, chance.clamp(0.0, 1.0))
            .map_or(0.0, |law| law.sample(stream) as f64)
    }
}

/// Draws as many cases as some cells hold, with replacement.
enum Multinomial {
    /// Cells of one case each.
    Rows(usize),
    /// The cell of each case.
    Cases { cells: usize, cell_of: Vec<u32> },
    /// Heavy cells, drawn as a chain of binomials.
    Counts(Vec<f64>),
}

impl Multinomial {
    pub fn new(counts: &[f64]) -> Self {
        let (cells, cases) = (counts.len(), counts.iter().sum::<f64>());
        if cases == cells as f64 && !counts.contains(&0.0) {
            Self::Rows(cells)
        } else if cases <= 16.0 * cells as f64 {
            let cell_of = counts
                .iter()
                .zip(0..)
                .flat_map(|(&count, cell)| std::iter::repeat_n(cell, count as usize));
            Self::Cases { cells, cell_of: cell_of.collect() }
        } else {
            Self::Counts(counts.to_vec())
        }
    }

    /// Leaves in `drawn` how often each cell was drawn.
    pub fn draw(&self, stream: &mut Stream, drawn: &mut Vec<f64>) -> Result<()> {
        drawn.clear();
        match self {
            Self::Rows(rows) => tally(stream, *rows, *rows, drawn, |row| row),
            Self::Cases { cells, cell_of } => {
                tally(stream, cell_of.len(), *cells, drawn, |case| cell_of[case] as usize)
            }
            Self::Counts(counts) => {
                let mut weight_left = counts.iter().sum::<f64>();
                let mut draws_left = weight_left;
                drawn.extend(counts.iter().map(|count| {
                    let taken = binomial(stream, draws_left, count / weight_left);
                    (weight_left, draws_left) = (weight_left - count, draws_left - taken);
                    taken
                }));
                Ok(())
            }
        }
    }
}

/// Redraws a sample's independent units, and gives each row's weight in the resample.
pub(crate) struct Resampler<'a> {
    law: Multinomial,
    weights: &'a [f64],
    units: &'a Units,
}

impl<'a> Resampler<'a> {
    pub fn new(weights: &'a [f64], units: &'a Units) -> Self {
        let law = match units {
            Units::Counted => Multinomial::new(weights),
            Units::Rows => Multinomial::Rows(weights.len()),
            Units::Clusters(_, count) => Multinomial::Rows(*count),
        };
        Self { law, weights, units }
    }

    pub fn draw(&self, stream: &mut Stream, drawn: &mut Vec<f64>) -> Result<()> {
        self.law.draw(stream, drawn)?;
        if let Units::Clusters(ids, _) = self.units {
            *drawn = ids.iter().map(|&id| drawn[id as usize]).collect();
        }
        if !matches!(self.units, Units::Counted) {
            drawn.iter_mut().zip(self.weights).for_each(|(copies, weight)| *copies *= weight);
        }
        Ok(())
    }
}

fn tally(
    stream: &mut Stream,
    cases: usize,
    cells: usize,
    drawn: &mut Vec<f64>,
    cell_of: impl Fn(usize) -> usize,
) -> Result<()> {
    drawn.resize(cells, 0.0);
    // A local copy stays in registers.
    let (mut local, drawn) = (stream.clone(), &mut drawn[..]);
    for batch in exec::chunks(0..cases, 1 << 20) {
        exec::checkpoint()?;
        batch.for_each(|_| drawn[cell_of(index_below(&mut local, cases))] += 1.0);
    }
    *stream = local;
    Ok(())
}
