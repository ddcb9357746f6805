//! A sample in score order with its independent units.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};

use super::{Influence, Units, Variance, VarianceSum};
use crate::data::Sample;
use crate::order::{Bin, Row, Tie, sort, sort_key, sorted_buckets, ties};
use crate::{Result, exec};

#[derive(Clone, Copy)]
struct Placed {
    score: f64,
    target: f64,
    weight: f64,
    place: u32,
}

impl Row for Placed {
    fn new(score: f64, target: f64, weight: f64, place: usize) -> Self {
        Self { score, target, weight, place: place as u32 }
    }

    fn key(&self) -> i64 {
        sort_key(self.score)
    }

    fn tie(&self) -> Tie {
        Tie::of_row(self.score, self.target, self.weight)
    }
}

/// Rows in score order. Where the units are counted cases, ties may be pooled.
#[derive(Clone, Debug)]
pub(crate) struct Cases {
    pub rows: Vec<Tie>,
    pub units: Units,
}

impl Cases {
    /// `purpose` is for the error, if the weights do not say how many cases there are.
    pub fn of(sample: &Sample, purpose: &str) -> Result<Self> {
        if !sample.info.is_simple_sample() {
            return Ok(Self::unpooled(sample, purpose)?.0);
        }
        Ok(Self { rows: ties(sample)?, units: Units::CASES })
    }

    /// Every weighted row on its own, with its place among them in the sample.
    pub fn unpooled(sample: &Sample, purpose: &str) -> Result<(Self, Vec<u32>)> {
        sample.info.weights.require_known_cases(purpose)?;
        exec::require_memory(sample.len(), 128)?;
        let buckets = sorted_buckets(sample, |mut rows: Vec<Placed>| {
            // Ties too stand in an order of their own, so that a seed means the same in any order of rows.
            for tie in rows.chunk_by_mut(|a, b| a.score == b.score).filter(|tie| tie.len() > 1) {
                sort(tie, |row| [row.target.to_bits(), row.weight.to_bits()])?;
            }
            Ok(rows)
        })?;
        let parts = || buckets.iter().map(|rows| (rows.len(), rows)).collect();
        let rows = exec::collect(parts(), 2 * sample.len(), |rows, out| {
            out.extend(rows.iter().map(Row::tie))
        })?;
        let places = exec::collect(parts(), sample.len(), |rows, out| {
            out.extend(rows.iter().map(|row| row.place))
        })?;
        let units = Units::of_weighted(&sample.info, sample.scores.names, sample.len())?;
        let units = units.take(places.iter().map(|&place| place as usize))?;
        Ok((Self { rows, units }, places))
    }

    /// The distinct scores.
    pub fn ties(&self) -> std::borrow::Cow<'_, [Tie]> {
        if self.rows.is_sorted_by(|a, b| a.score < b.score) {
            return (&self.rows).into();
        }
        let pool =
            |rows: &[Tie]| Tie { score: rows[0].score, ..Bin::of(rows, |row| row.into()).tie() };
        self.rows.chunk_by(|a, b| a.score == b.score).map(pool).collect()
    }

    pub fn total(&self, term: impl Fn(&Tie) -> f64) -> f64 {
        self.rows.iter().map(term).sum()
    }

    /// Some of the rows, given in rising order.
    pub fn take(&self, rows: impl Iterator<Item = usize> + Clone) -> Result<Self> {
        Ok(Self {
            rows: rows.clone().map(|row| self.rows[row]).collect(),
            units: self.units.take(rows)?,
        })
    }

    /// The variance of a weighted mean over the rows, from what each adds to it without and with the event.
    pub fn variance_of_mean(&self, change: impl Fn(&Tie) -> [f64; 2]) -> Variance {
        let (mut sum, leverage) =
            (VarianceSum::new(&self.units), [1.0 / self.total(|row| row.weight); 2]);
        let rows = self.rows.iter().enumerate();
        sum.add(rows.map(|(row, tie)| Influence {
            row,
            weights: tie.by_outcome(),
            change: change(tie),
            leverage,
        }));
        sum.finish()
    }

    /// The covariance of the excess of events over forecasts in some runs of rows, which hold them all.
    pub fn covariance(&self, runs: &[Range<usize>]) -> Result<DMatrix<f64>> {
        let Some(clusters) = &self.units.clusters else {
            let squares = |row: &Tie| match self.units.are_cases() {
                true => {
                    (row.weight - row.events) * row.score.powi(2)
                        + row.events * (1.0 - row.score).powi(2)
                }
                false => row.excess().powi(2),
            };
            let each = runs.iter().map(|run| self.rows[run.clone()].iter().map(squares).sum());
            return Ok(DMatrix::from_diagonal(&DVector::from_iterator(runs.len(), each)));
        };
        exec::require_memory(clusters.count, 16 * runs.len())?;
        let mut totals = DMatrix::zeros(runs.len(), clusters.count);
        for (run, rows) in runs.iter().enumerate() {
            rows.clone().for_each(|row| {
                totals[(run, clusters.ids[row] as usize)] += self.rows[row].excess()
            });
        }
        // Each cluster's totals less its share `h` of the whole, over `sqrt(1 - h)` (CR2).
        let (whole, size) = (totals.column_sum(), self.total(|row| row.weight));
        for (mut own, weight) in
            totals.column_iter_mut().zip(self.units.totals(self.rows.iter().map(|row| row.weight)))
        {
            let inflation = (1.0 - weight / size).sqrt().recip();
            own.axpy(-weight / size * inflation, &whole, inflation);
        }
        Ok(&totals * totals.transpose())
    }

    /// The rows of each of some bins that hold them all.
    pub fn ranges(&self, bins: &[Bin]) -> Vec<Range<usize>> {
        let mut start = 0;
        let range = |bin: &Bin| {
            let end = self.rows.partition_point(|row| row.score <= bin.high);
            std::mem::replace(&mut start, end)..end
        };
        bins.iter().map(range).collect()
    }

    /// How many independent cases would show this event rate as precisely as these rows do.
    pub fn effective_size(&self, rows: Range<usize>) -> Result<f64> {
        let all = Bin::of(&self.rows[rows.clone()], |row| row.into());
        if self.units.are_cases() {
            return Ok(all.weight);
        }
        let (own, rate) = (self.take(rows)?, all.rate());
        let variance = own.variance_of_mean(|_| [-rate, 1.0 - rate]).value;
        let size = match variance > 1e-12 * all.weight {
            true => (rate * (1.0 - rate) / variance).max(0.0),
            // Without both outcomes only the weights can say (Kish 1965).
            false => {
                1.0 / own
                    .units
                    .totals(own.rows.iter().map(|row| row.weight))
                    .iter()
                    .map(|weight| weight * weight)
                    .sum::<f64>()
            }
        };
        Ok((size * all.weight.powi(2)).max(1.0))
    }
}
