//! One model's forecasts for one group of rows, with the work that its statistics share.

use std::sync::{Mutex, OnceLock, PoisonError};

use super::regression::Fits;
use super::{Figure, Influences};
use crate::Result;
use crate::data::{BLOCK, Block, Data, Forecasts};
use crate::inference::estimate::Assessment;
use crate::sampling::{Cases, Influence, Units, Variance, VarianceSum};

/// A value that is computed when it is first asked for, and only once.
pub(super) struct Cached<T>(OnceLock<T>, Mutex<()>);

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(OnceLock::new(), Mutex::new(()))
    }
}

impl<T> Cached<T> {
    pub fn get(&self, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
        let _only_one = self.1.lock().unwrap_or_else(PoisonError::into_inner);
        match self.0.get() {
            Some(value) => Ok(value),
            None => compute().map(|value| self.0.get_or_init(|| value)),
        }
    }
}

/// What a statistic is given.
pub(crate) struct Slice<'a> {
    /// Of the event, of the top label, or of one class against the rest.
    pub forecasts: &'a Forecasts<'a>,
    /// The whole rows, unless the forecasts are of one class against the rest.
    pub data: Option<&'a Data<'a>>,
    /// Whether another model's influences will be subtracted row by row.
    is_paired: bool,
    /// Of the weighted rows, in the order of the sample.
    pub(super) units: Units,
    sorted: Cached<(Cases, Vec<u32>)>,
    pub(super) fits: Cached<Fits>,
}

/// For each row of a block: its change of the figure without the event, with it, and its leverage.
pub(super) type BlockInfluences = [[f64; BLOCK]; 3];

impl<'a> Slice<'a> {
    /// The weights must say how many cases there are.
    pub fn new(
        forecasts: &'a Forecasts<'a>,
        data: Option<&'a Data<'a>>,
        is_paired: bool,
    ) -> Result<Self> {
        let units = Units::of_weighted(&forecasts.info, forecasts.scores.names, forecasts.len())?;
        Ok(Self {
            forecasts,
            data,
            is_paired,
            units,
            sorted: Cached::default(),
            fits: Cached::default(),
        })
    }

    /// The total of the weights.
    pub fn size(&self) -> Result<f64> {
        Ok(self.forecasts.summary()?.weight)
    }

    /// How many units of equal weight the rows are worth: `(sum w)^2 / sum w^2` (Kish 1965).
    /// Rows count here as if they were independent.
    pub(super) fn effective_units(&self) -> Result<f64> {
        let size = self.size()?;
        if self.forecasts.info.weights.whole {
            return Ok(size);
        }
        Ok(size * size / self.forecasts.sum(|block| [crate::numeric::dot(block.w, block.w)])?[0])
    }

    /// The rows in score order.
    pub fn cases(&self) -> Result<&Cases> {
        Ok(&self.sorted()?.0)
    }

    /// The same with each one's place among the weighted rows. Tied rows are merged, and there are
    /// no places, where nothing needs them.
    pub(super) fn sorted(&self) -> Result<&(Cases, Vec<u32>)> {
        self.sorted.get(|| self.sort(self.forecasts))
    }

    /// As [`Self::sorted`], for other scores of the same rows.
    pub(super) fn sort(&self, sample: &crate::data::Sample) -> Result<(Cases, Vec<u32>)> {
        match sample.info.is_simple_sample() && !self.is_paired {
            true => Ok((Cases::of(sample, "an interval")?, Vec::new())),
            false => Cases::unpooled(sample, "an interval"),
        }
    }

    /// Influences that `of_block` computes from the rows as they lie, without a sort.
    pub(super) fn influences<'b>(
        &'b self,
        of_block: impl Fn(&Block, &mut BlockInfluences) + Sync + 'b,
    ) -> Influences<'b> {
        Box::new(move |receive| {
            let state = (
                receive,
                0,
                [[0.0; BLOCK]; 3],
                Vec::with_capacity(BLOCK.min(self.forecasts.len())),
            );
            self.forecasts
                .scan_from(vec![state], |(receive, first, values, rows), block| {
                    of_block(block, values);
                    rows.clear();
                    rows.extend(block.rows().enumerate().map(|(index, (_, y, w))| Influence {
                        row: *first + index,
                        weights: [w - w * y, w * y],
                        change: [values[0][index], values[1][index]],
                        leverage: [values[2][index]; 2],
                    }));
                    receive(rows);
                    *first += rows.len();
                })
                .map(drop)
        })
    }

    /// The influences on a weighted mean, from each row's own term. `terms` has every row of the sample.
    pub(super) fn influences_on_mean(&self, terms: Vec<f64>, mean: f64) -> Result<Influences<'_>> {
        let size = self.size()?;
        Ok(self.influences(move |block, [no, yes, leverage]| {
            for (index, row) in block.row_numbers().enumerate() {
                no[index] = (terms[row] - mean) / size;
            }
            (*yes, *leverage) = (*no, [1.0 / size; BLOCK]);
        }))
    }

    /// A figure's variance, by the one loop unless it has its own.
    pub fn assess(&self, figure: &Figure) -> Result<Assessment> {
        let variance = match (figure.variance, &figure.influences) {
            (Some(variance), _) => variance,
            (None, None) => Variance::UNKNOWN,
            (None, Some(influences)) => self.variance(influences)?,
        };
        Ok(Assessment { value: figure.value, variance, shape: figure.shape })
    }

    /// An empty sum over the slice's units.
    pub fn variance_sum(&self) -> Result<VarianceSum<'_>> {
        crate::exec::require_memory(self.units.count(0), 32)?;
        Ok(VarianceSum::new(&self.units))
    }

    fn variance(&self, influences: &Influences) -> Result<Variance> {
        let mut sum = self.variance_sum()?;
        influences(&mut |rows| sum.add(rows.iter().copied()))?;
        Ok(sum.finish())
    }

    /// The value and the variance of a statistic.
    pub fn evaluate(&self, statistic: &dyn super::Evaluate) -> Result<Assessment> {
        self.assess(&statistic.figure(self)?)
    }
}
