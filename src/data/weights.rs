//! Row weights, and what they mean.

use std::ops::Range;

use fearless_simd::prelude::*;

use serde::{Deserialize, Serialize};

use super::{BLOCK, Column};
use crate::exec::{self, LANES, Lanes, load};
use crate::{Error, Result};

/// Whole numbers above this are no longer exact when added up.
const LARGEST_COUNT: f64 = 1e15;

/// Undeclared whole weights with a higher mean are more likely a survey's than counts.
const LARGEST_PLAUSIBLE_MEAN: f64 = 100.0;

static ONES: [f64; BLOCK] = [1.0; BLOCK];

/// What a row's weight says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WeightKind {
    /// The row stands for that many observed cases.
    Counts,
    /// Not said. Fractions are then sampling weights, and zeros and ones are counts. Other whole
    /// numbers could be either, and are refused where that matters.
    Undeclared,
    /// The row is one observed case, which represents others. The scale does not matter.
    Sampling,
    /// A sum of sampling weights over an unknown number of cases. Noise cannot be judged.
    Pooled,
}

/// A weight for each row, finite and not negative. A row of weight 0 is not there.
#[derive(Clone, Copy, Debug)]
pub struct Weights<'a> {
    values: Column<'a>,
    kind: WeightKind,
}

impl<'a> Weights<'a> {
    /// Weights of any kind.
    pub fn new(values: impl Into<Column<'a>>, kind: WeightKind) -> Self {
        Self { values: values.into(), kind }
    }

    /// Each row stands for that many observed cases.
    pub fn counts(values: impl Into<Column<'a>>) -> Self {
        Self::new(values, WeightKind::Counts)
    }

    /// Each row is one observed case that represents others: downsampling, surveys, censoring.
    pub fn sampling(values: impl Into<Column<'a>>) -> Self {
        Self::new(values, WeightKind::Sampling)
    }

    /// Checks the values, and gives what they are taken to be.
    pub fn resolve(self, name: &str) -> Result<WeightKind> {
        Ok(WeightSummary::checked(self, name)?
            .map_or(self.kind, |summary| summary.meaning(self.kind)))
    }
}

/// Checked weights, rescaled so that their total is the sample size: the number of cases.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowWeights<'a> {
    /// `Undeclared` is left only for whole numbers that could be either.
    pub kind: WeightKind,
    name: &'a str,
    mean: f64,
    column: Option<Column<'a>>,
    /// The given weight that counts as one row.
    pub unit: f64,
    /// The least positive weight, rescaled.
    pub least: f64,
    pub has_zeros: bool,
    /// Whether each weight is a number of copies.
    pub whole: bool,
    /// Whether some weight is so small beside another that a sum of them could lose it.
    pub spans_widely: bool,
}

#[derive(Clone, Copy)]
struct WeightSummary {
    total: f64,
    weighted_rows: f64,
    least: f64,
    least_positive: f64,
    most: f64,
    fraction: f64,
}

impl WeightSummary {
    #[inline(always)]
    fn of<S: Simd>(simd: S, weights: &[f64]) -> Self {
        let [zero, one, infinity] = [0.0, 1.0, f64::INFINITY].map(|v| Lanes::splat(simd, v));
        let (mut total, mut count, mut most, mut fraction) = (zero, zero, zero, zero);
        let (mut least, mut least_positive) = (infinity, infinity);
        for chunk in weights.chunks(LANES) {
            let weight = load(simd, chunk, 0.0);
            let positive = weight.simd_gt(0.0);
            total += weight;
            count += positive.select(one, zero);
            least = least.min(weight);
            least_positive = least_positive.min(positive.select(weight, infinity));
            most = most.max(weight);
            fraction = fraction.max(weight - weight.floor());
        }
        Self {
            total: total.reduce_sum(),
            weighted_rows: count.reduce_sum(),
            least: least.reduce_min(),
            least_positive: least_positive.reduce_min(),
            most: most.reduce_max(),
            fraction: fraction.reduce_max(),
        }
    }

    fn merge(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            weighted_rows: self.weighted_rows + other.weighted_rows,
            least: self.least.min(other.least),
            least_positive: self.least_positive.min(other.least_positive),
            most: self.most.max(other.most),
            fraction: self.fraction.max(other.fraction),
        }
    }

    fn spans_widely(&self) -> bool {
        self.most > 1e12 * self.least_positive
    }

    /// `None` if there are no rows.
    fn checked(Weights { values, kind }: Weights, name: &str) -> Result<Option<Self>> {
        let rows = values.len();
        let summaries = exec::map(exec::split(rows, exec::tasks_for(rows)), rows / 2, |part| {
            let mut buffer = [0.0; BLOCK];
            let summaries = exec::chunks(part, BLOCK).map(|block| {
                let values = values.read(block, &mut buffer);
                vectorized!(simd => Self::of(simd, values))
            });
            Ok(summaries.reduce(Self::merge))
        })?;
        let Some(summary) = summaries.into_iter().flatten().reduce(Self::merge) else {
            return Ok(None);
        };
        let require = |is_suspect: bool, is_valid: fn(f64) -> bool, rule: &str| match is_suspect
            .then(|| (0..rows).find(|&row| !is_valid(values.get(row))))
            .flatten()
        {
            Some(row) => Err(Error::bad_value(name, &[row], values.get(row), cause!("{rule}"))),
            None => Ok(()),
        };
        require(
            summary.total.is_nan() || summary.least < 0.0 || summary.most.is_infinite(),
            |weight| (0.0..=f64::MAX).contains(&weight),
            "weights must be finite and not negative; use 0 to leave a row out",
        )?;
        require(
            kind == WeightKind::Counts && summary.fraction > 0.0,
            |weight| weight.fract() == 0.0,
            "counts are whole numbers; other weights are sampling weights",
        )?;
        ensure!(
            summary.total.is_finite(),
            Unsuitable,
            in name,
            "{name} adds up past the largest float; rescale it"
        );
        ensure!(
            kind != WeightKind::Counts || summary.total <= LARGEST_COUNT,
            Unsuitable,
            in name,
            "{name} adds up past the limit of 1e15 for counts"
        );
        Ok(Some(summary))
    }

    fn meaning(&self, declared: WeightKind) -> WeightKind {
        match declared {
            // Numbers that large are whole only because floats cannot hold their fractions.
            WeightKind::Undeclared if self.fraction > 0.0 || self.total > LARGEST_COUNT => {
                WeightKind::Sampling
            }
            WeightKind::Undeclared if self.most <= 1.0 => WeightKind::Counts,
            kind => kind,
        }
    }
}

impl<'a> RowWeights<'a> {
    pub const NONE: Self = Self {
        kind: WeightKind::Counts,
        name: "weights",
        mean: 1.0,
        column: None,
        unit: 1.0,
        least: 1.0,
        has_zeros: false,
        whole: true,
        spans_widely: false,
    };

    pub fn new(weights: Option<Weights<'a>>, rows: usize, name: &'a str) -> Result<Self> {
        let Some(weights) = weights else { return Ok(Self::NONE) };
        let given = weights.values.len();
        ensure!(
            given == rows,
            Shape,
            in name,
            "{name} has length {given}, but there are {rows} rows; give one weight a row"
        );
        let Some(summary) =
            WeightSummary::checked(weights, name)?.filter(|summary| summary.most > 0.0)
        else {
            refuse!(Unsuitable, in name, "{name} is all zero; give some row a positive weight");
        };
        let (kind, mean) = (summary.meaning(weights.kind), summary.total / summary.weighted_rows);
        let whole = matches!(kind, WeightKind::Counts | WeightKind::Undeclared);
        let unit = match whole {
            true => 1.0,
            false if summary.least_positive == summary.most => summary.most,
            false => mean,
        };
        Ok(Self {
            kind,
            name,
            mean,
            column: Some(weights.values),
            unit,
            least: summary.least_positive / unit,
            has_zeros: summary.weighted_rows < rows as f64 || summary.least_positive / unit == 0.0,
            whole,
            spans_widely: summary.spans_widely(),
        })
    }

    /// Weights that are already on the scale of their sample.
    pub fn rescaled(weights: Option<&'a [f64]>) -> Self {
        let Some(values) = weights else { return Self::NONE };
        let summary = vectorized!(simd => WeightSummary::of(simd, values));
        let whole = summary.fraction == 0.0;
        Self {
            kind: if whole { WeightKind::Counts } else { WeightKind::Sampling },
            column: Some(values.into()),
            least: summary.least_positive,
            has_zeros: summary.weighted_rows < values.len() as f64,
            whole,
            spans_widely: summary.spans_widely(),
            ..Self::NONE
        }
    }

    /// Some of a sample's weights, in the caller's units, with the meaning that the whole has.
    pub fn of_part(weights: &'a [f64], kind: WeightKind) -> Result<Self> {
        if kind == WeightKind::Counts && weights.iter().any(|weight| weight.fract() != 0.0) {
            // Only pooled weights within clusters count cases in fractions.
            return Self::of_part(weights, WeightKind::Pooled).map(Self::within_clusters);
        }
        let read_as = if kind == WeightKind::Undeclared { WeightKind::Counts } else { kind };
        let part = Self::new(Some(Weights::new(weights, read_as)), weights.len(), Self::NONE.name)?;
        Ok(Self { kind, ..part })
    }

    /// Clusters show the noise of pooled weights. Those then count cases of the least weight, which
    /// is all that the floor under a variance needs.
    pub fn within_clusters(self) -> Self {
        match self.kind {
            WeightKind::Pooled if self.least >= 1e-15 => Self {
                kind: WeightKind::Counts,
                whole: true,
                unit: self.unit * self.least,
                least: 1.0,
                ..self
            },
            _ => self,
        }
    }

    pub fn are_given(&self) -> bool {
        self.column.is_some()
    }

    /// In the caller's units.
    pub fn as_given(&self, row: usize) -> f64 {
        self.column.map_or(1.0, |column| column.get(row))
    }

    pub fn get(&self, row: usize) -> f64 {
        self.column.map_or(1.0, |column| column.get(row) / self.unit)
    }

    /// The observed cases that a row stands for.
    #[inline(always)]
    pub fn cases(&self, row: usize) -> f64 {
        match &self.column {
            None => 1.0,
            Some(_) if self.whole => self.get(row),
            Some(_) => f64::from(self.get(row) > 0.0),
        }
    }

    pub fn total_cases(&self, rows: usize) -> f64 {
        if self.are_given() { (0..rows).map(|row| self.cases(row)).sum() } else { rows as f64 }
    }

    /// The weights of at most [`BLOCK`] rows.
    pub fn read<'b>(&'b self, rows: Range<usize>, buffer: &'b mut [f64]) -> &'b [f64] {
        match &self.column {
            None => &ONES[..rows.len()],
            Some(column) if self.unit == 1.0 => column.read(rows, buffer),
            Some(column) => {
                let buffer = &mut buffer[..rows.len()];
                column.copy(rows, buffer);
                vectorized!(_ => buffer.iter_mut().for_each(|weight| *weight /= self.unit));
                buffer
            }
        }
    }

    /// Noise depends on how many cases there are, so the weights must say.
    pub fn require_known_cases(&self, purpose: &str) -> Result<()> {
        let name = self.name;
        match self.kind {
            WeightKind::Counts | WeightKind::Sampling => Ok(()),
            WeightKind::Undeclared => refuse!(
                Unsuitable,
                in purpose,
                DeclareWeights,
                "{purpose} judges noise, and the whole numbers in {name} could count cases or weight a sample"
            ),
            WeightKind::Pooled => refuse!(
                Unsuitable,
                in purpose,
                "{purpose} judges noise, but {name} comes from a summary of weights that were not \
                 declared as counts, so the number of cases is lost; use the rows themselves"
            ),
        }
    }

    /// A fit that smooths or penalises by the sample's size must be able to believe it.
    pub fn require_plausible_size(&self) -> Result<()> {
        ensure!(
            self.kind != WeightKind::Undeclared || self.mean <= LARGEST_PLAUSIBLE_MEAN,
            Unsuitable,
            DeclareWeights,
            "this fit depends on the number of cases, and the whole numbers in {}, of mean {:.0}, \
             could count cases or weight a sample",
            self.name,
            self.mean
        );
        Ok(())
    }
}
