//! A sample in score order with its independent units, from which every variance follows.

use std::ops::Range;

use super::{Pool, Tie, sort, sort_key, ties};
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

impl Units {
    /// Of some rows, whose clusters, if any, are given in their order.
    pub fn new(weights: &RowWeights, clusters: Option<Vec<u32>>) -> Result<Self> {
        let Some(mut ids) = clusters else {
            return Ok(if weights.kind == WeightKind::Counts { Self::Counted } else { Self::Rows });
        };
        let mut distinct = ids.clone();
        sort(&mut distinct, |&id| id)?;
        distinct.dedup();
        if distinct.last().is_some_and(|&last| last as usize >= distinct.len()) {
            ids.iter_mut().for_each(|id| *id = distinct.partition_point(|other| other < id) as u32);
        }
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
        let freedom = 2.0 * squares * squares / (fourths - squares * squares / units).max(0.0);
        // One unit says nothing of the noise.
        let variance = if units > 1.0 { squares * units / (units - 1.0) } else { f64::NAN };
        Noise { variance, freedom: freedom.min(units - 1.0).max(1.0) }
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
        let (all, clusters) = (sample.to_rows()?, sample.weighted_clusters());
        let mut order =
            Vec::from_iter(all.x.iter().zip(0u32..).map(|(&x, row)| (sort_key(x), row)));
        sort(&mut order, |entry| entry.0)?;
        // Ties too stand in an order of their own, so that a seed means the same in any order of rows.
        for tie in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|tie| tie.len() > 1) {
            sort(tie, |&(_, row)| [all.y[row as usize].to_bits(), all.w[row as usize].to_bits()])?;
        }
        let places = || order.iter().map(|entry| entry.1 as usize);
        let rows = places().map(|row| Tie::of_row(all.x[row], all.y[row], all.w[row])).collect();
        let units = Units::new(
            &sample.weights,
            clusters.map(|ids| places().map(|row| ids[row]).collect()),
        )?;
        Ok((Self { rows, units }, order.iter().map(|entry| entry.1).collect()))
    }

    /// The distinct scores.
    pub fn ties(&self) -> std::borrow::Cow<'_, [Tie]> {
        if self.rows.is_sorted_by(|a, b| a.score < b.score) {
            return (&self.rows).into();
        }
        let pool =
            |rows: &[Tie]| Tie { score: rows[0].score, ..Pool::of(rows, |row| row.into()).tie() };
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
    pub fn ranges(&self, bins: &[Pool]) -> Vec<Range<usize>> {
        let mut start = 0;
        let range = |bin: &Pool| {
            let end = self.rows.partition_point(|row| row.score <= bin.high);
            std::mem::replace(&mut start, end)..end
        };
        bins.iter().map(range).collect()
    }

    /// Counted cases pooled between these rising scores, which spares a pass for each of them.
    /// Other units need their rows.
    pub fn pooled_between(&self, cuts: &[f64]) -> std::borrow::Cow<'_, Self> {
        if !matches!(self.units, Units::Counted) {
            return std::borrow::Cow::Borrowed(self);
        }
        let ends = cuts.iter().map(|&cut| self.rows.partition_point(|row| row.score < cut));
        let (mut start, mut rows) = (0, Vec::new());
        for end in ends.chain([self.rows.len()]) {
            if end > start {
                rows.push(
                    Pool::of(&self.rows[std::mem::replace(&mut start, end)..end], |row| row.into())
                        .tie(),
                );
            }
        }
        std::borrow::Cow::Owned(Self { rows, units: Units::Counted })
    }

    /// How many independent cases would show this event rate as precisely as these rows do.
    pub fn effective_size(&self, rows: Range<usize>) -> f64 {
        let pool = Pool::of(&self.rows[rows.clone()], |row| row.into());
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
