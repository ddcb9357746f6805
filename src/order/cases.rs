//! A sample in score order with its independent units, from which every variance follows.

use std::ops::Range;

use super::ties::{Row, sorted_buckets};
use super::{Bin, Tie, sort, sort_key, ties};
use crate::data::{RowWeights, Sample, WeightKind};
use crate::{Result, exec};

/// What was drawn independently of the rest.
#[derive(Clone, Debug)]
pub(crate) enum Units {
    /// Each of the cases that a row counts.
    Counted,
    /// Each row, whatever its weight.
    Rows,
    /// Each row's cluster, numbered without gaps, and how many there are.
    Clusters(Vec<u32>, usize),
}

/// The noise in a sum over the rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Noise {
    pub variance: f64,
    /// How well the variance itself is known (Satterthwaite 1946).
    pub freedom: f64,
}

impl Noise {
    /// From the sums of the squares and the fourth powers of so many units' totals.
    pub(super) fn of_units(squares: f64, fourths: f64, units: f64) -> Self {
        let freedom = 2.0 * squares * squares / (fourths - squares * squares / units).max(0.0);
        // One unit says nothing of the noise.
        let variance = if units > 1.0 { squares * units / (units - 1.0) } else { f64::NAN };
        Self { variance, freedom: freedom.min(units - 1.0).max(1.0) }
    }
}

impl Units {
    /// Of some rows, whose clusters, if any, are given in their order.
    pub fn new(weights: &RowWeights, clusters: Option<Vec<u32>>) -> Result<Self> {
        let Some(mut ids) = clusters else {
            return Ok(if weights.kind == WeightKind::Counts { Self::Counted } else { Self::Rows });
        };
        let count = ids.iter().max().map_or(0, |&last| last as usize + 1);
        if count <= 4 * ids.len() {
            let mut numbers = vec![0; count];
            ids.iter().for_each(|&id| numbers[id as usize] = 1);
            let used = crate::numeric::to_starts(&mut numbers);
            ids.iter_mut()
                .filter(|_| (used as usize) < count)
                .for_each(|id| *id = numbers[*id as usize]);
            return Ok(Self::Clusters(ids, used as usize));
        }
        let mut distinct = ids.clone();
        sort(&mut distinct, |&id| id)?;
        distinct.dedup();
        ids.iter_mut().for_each(|id| *id = distinct.partition_point(|other| other < id) as u32);
        Ok(Self::Clusters(ids, distinct.len()))
    }

    /// Each cluster's sum of the terms of rows from `first` on, or else the terms themselves.
    pub fn totals(&self, first: usize, terms: impl Iterator<Item = f64>) -> Vec<f64> {
        let Self::Clusters(ids, count) = self else { return terms.collect() };
        if terms.size_hint().0 < count / 8 {
            let mut pairs = Vec::from_iter(ids[first..].iter().zip(terms));
            pairs.sort_by_key(|pair| pair.0);
            return pairs
                .chunk_by(|a, b| a.0 == b.0)
                .map(|own| own.iter().map(|pair| pair.1).sum())
                .collect();
        }
        let mut totals = vec![0.0; *count];
        ids[first..].iter().zip(terms).for_each(|(&id, term)| totals[id as usize] += term);
        totals
    }

    /// The sandwich variance of a weighted sum of influences, whose mean is zero.
    ///
    /// Each row from `first` on gives its weight, its events, and its influence without and with
    /// the event. `rows` is the number of all rows.
    pub fn noise(
        &self,
        first: usize,
        rows: usize,
        influences: impl Iterator<Item = (f64, f64, [f64; 2])>,
    ) -> Noise {
        let units = match self {
            Self::Counted => {
                let squares = influences
                    .map(|(w, events, [no, yes])| (w - events) * no * no + events * yes * yes);
                return Noise { variance: squares.sum::<f64>().max(0.0), freedom: f64::INFINITY };
            }
            Self::Rows => rows as f64,
            Self::Clusters(_, count) => *count as f64,
        };
        let totals = self.totals(
            first,
            influences.map(|(w, events, [no, yes])| (w - events) * no + events * yes),
        );
        let [squares, fourths] =
            totals.iter().fold([0.0; 2], |[a, b], total| [a + total.powi(2), b + total.powi(4)]);
        Noise::of_units(squares, fourths, units)
    }
}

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
    /// Whether the sample is independent cases, so that its ties say everything.
    pub fn are_counted(sample: &Sample) -> bool {
        sample.weights.kind == WeightKind::Counts && sample.clusters.is_none()
    }

    /// `purpose` is for the error, if the weights do not say how many cases there are.
    pub fn of(sample: &Sample, purpose: &str) -> Result<Self> {
        if !Self::are_counted(sample) {
            return Ok(Self::unpooled(sample, purpose)?.0);
        }
        Ok(Self { rows: ties(sample)?, units: Units::Counted })
    }

    /// Every weighted row on its own, with its place among them in the sample.
    pub fn unpooled(sample: &Sample, purpose: &str) -> Result<(Self, Vec<u32>)> {
        sample.weights.require_known_cases(purpose)?;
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
        let in_order =
            |ids: Vec<u32>| exec::from_fn(places.len(), |index| ids[places[index] as usize]);
        let units =
            Units::new(&sample.weights, sample.weighted_clusters().map(in_order).transpose()?)?;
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

    /// The noise of the weighted sum of each row's influence, without and with the event.
    pub fn noise(&self, influence: impl FnMut(usize, &Tie) -> [f64; 2]) -> Noise {
        self.noise_within(0..self.rows.len(), influence)
    }

    /// The same, where the other rows have no influence.
    pub fn noise_within(
        &self,
        rows: Range<usize>,
        mut influence: impl FnMut(usize, &Tie) -> [f64; 2],
    ) -> Noise {
        let terms = self.rows[rows.clone()].iter().zip(rows.clone());
        let terms = terms.map(|(row, index)| (row.weight, row.events, influence(index, row)));
        self.units.noise(rows.start, self.rows.len(), terms)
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
    pub fn effective_size(&self, rows: Range<usize>) -> f64 {
        let pool = Bin::of(&self.rows[rows.clone()], |row| row.into());
        if matches!(self.units, Units::Counted) {
            return pool.weight;
        }
        let rate = pool.rate();
        let variance = self.noise_within(rows.clone(), |_, _| [-rate, 1.0 - rate]).variance;
        let weights = self.units.totals(rows.start, self.rows[rows].iter().map(|row| row.weight));
        let size = match variance > 1e-12 * pool.weight {
            true => (rate * (1.0 - rate) / variance).max(0.0),
            // Without both outcomes only the weights can say (Kish 1965).
            false => 1.0 / weights.iter().map(|weight| weight * weight).sum::<f64>(),
        };
        (size * pool.weight.powi(2)).max(1.0)
    }
}
