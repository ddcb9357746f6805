//! Seeded random draws, and the parallel loop over resamples.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use rand_distr::{Binomial, Distribution};

use crate::sampling::Units;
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

#[inline(always)]
pub(super) fn trial(stream: &mut Stream, chance: f64) -> bool {
    ((stream.next_u64() >> 11) as i64 as f64) < chance * (1u64 << 53) as f64
}

/// The number of events among `count` cases of the given chance.
#[inline(always)]
pub(crate) fn binomial(stream: &mut Stream, count: f64, chance: f64) -> f64 {
    if count == 1.0 {
        trial(stream, chance).into()
    } else if count <= 16.0 {
        (0..count as u32).map(|_| f64::from(trial(stream, chance))).sum()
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

    fn cells(&self) -> usize {
        match self {
            Self::Rows(cells) | Self::Cases { cells, .. } => *cells,
            Self::Counts(counts) => counts.len(),
        }
    }

    /// Folds in each cell that is drawn with a number of times, perhaps more than once.
    #[inline(always)]
    fn fold<A>(
        &self,
        stream: &mut Stream,
        start: A,
        mut add: impl FnMut(A, usize, f64) -> A,
    ) -> Result<A> {
        match self {
            Self::Rows(rows) => fold_cases(stream, *rows, start, |state, row| add(state, row, 1.0)),
            Self::Cases { cell_of, .. } => {
                fold_cases(stream, cell_of.len(), start, |state, case| {
                    add(state, cell_of[case] as usize, 1.0)
                })
            }
            Self::Counts(counts) => {
                let mut weight_left = counts.iter().sum::<f64>();
                let mut draws_left = weight_left;
                Ok(counts.iter().enumerate().fold(start, |state, (cell, count)| {
                    let taken = binomial(stream, draws_left, count / weight_left);
                    (weight_left, draws_left) = (weight_left - count, draws_left - taken);
                    add(state, cell, taken)
                }))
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
        let law = if units.are_cases() {
            Multinomial::new(weights)
        } else {
            Multinomial::Rows(units.count(weights.len()))
        };
        Self { law, weights, units }
    }

    pub fn draw(&self, stream: &mut Stream, drawn: &mut Vec<f64>) -> Result<()> {
        drawn.clear();
        drawn.resize(self.law.cells(), 0.0);
        let tally = &mut drawn[..];
        self.law.fold(stream, (), |(), cell, times| tally[cell] += times)?;
        if let Some(clusters) = &self.units.clusters {
            *drawn = clusters.ids.iter().map(|&id| drawn[id as usize]).collect();
        }
        if !self.units.are_cases() {
            drawn.iter_mut().zip(self.weights).for_each(|(copies, weight)| *copies *= weight);
        }
        Ok(())
    }

    /// The sum over a resample of each unit's pair of values. A counted row's are those of one case.
    pub fn sums(&self, stream: &mut Stream, values: &[[f64; 2]]) -> Result<[f64; 2]> {
        self.law.fold(stream, [0.0; 2], |[first, second], unit, times| {
            [first + times * values[unit][0], second + times * values[unit][1]]
        })
    }
}

/// Draws as many cases as there are. How many fall in each page of cases is drawn first, so that
/// the reads stay in the cache, and one random word gives several of them.
#[inline(always)]
fn fold_cases<A>(
    stream: &mut Stream,
    cases: usize,
    mut state: A,
    mut add: impl FnMut(A, usize) -> A,
) -> Result<A> {
    const PAGE_BITS: usize = 12;
    const PAGE: usize = 1 << PAGE_BITS;
    const DRAWS_A_WORD: usize = 64 / PAGE_BITS;
    let (whole, mut left) = (cases / PAGE * PAGE, cases);
    for first in (0..whole).step_by(PAGE) {
        if first % (1 << 20) == 0 {
            exec::checkpoint()?;
        }
        let draws = binomial(stream, left as f64, PAGE as f64 / (cases - first) as f64) as usize;
        // A local copy stays in registers.
        let mut local = stream.clone();
        for _ in 0..draws / DRAWS_A_WORD {
            let word = local.next_u64();
            for part in 0..DRAWS_A_WORD {
                state = add(state, first + (word >> (PAGE_BITS * part)) as usize % PAGE);
            }
        }
        for _ in 0..draws % DRAWS_A_WORD {
            state = add(state, first + index_below(&mut local, PAGE));
        }
        (*stream, left) = (local, left - draws);
    }
    let mut local = stream.clone();
    for _ in 0..left {
        state = add(state, whole + index_below(&mut local, cases - whole));
    }
    *stream = local;
    Ok(state)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_give_the_multinomial_law() {
        const RESAMPLES: usize = 600;
        for cases in [4096, 8193, 10_000] {
            let (ones, mut drawn, mut totals) = (vec![1.0; cases], Vec::new(), vec![0.0; cases]);
            let (law, mut squares) = (Resampler::new(&ones, &Units::CASES), 0.0);
            for resample in 0..RESAMPLES {
                law.draw(&mut stream(1, resample), &mut drawn).unwrap();
                assert_eq!(drawn.iter().sum::<f64>(), cases as f64);
                numeric::add_into(&mut totals, &drawn);
                squares += (drawn[..3000].iter().sum::<f64>() - 3000.0).powi(2);
            }
            let variance = 3000.0 * (1.0 - 3000.0 / cases as f64);
            assert!((squares / RESAMPLES as f64 / variance - 1.0).abs() < 0.2);
            let pearson: f64 = totals
                .iter()
                .map(|total| (total - RESAMPLES as f64).powi(2) / RESAMPLES as f64)
                .sum();
            assert!((pearson / cases as f64 - 1.0).abs() < 0.08, "{pearson} on {cases}");
        }
    }
}
