//! Row weights: weight k is k copies of the row.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{BLOCK, Column};
use crate::Result;
use crate::exec::{self, LANES, Lanes, load};

/// Whole numbers above this are no longer exact when added up.
const LARGEST_COUNT: f64 = 1e15;

static ONES: [f64; BLOCK] = [1.0; BLOCK];

/// Checked weights, rescaled so that their total is the sample size: the larger
/// of the given total and the number of weighted rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weights<'a> {
    column: Option<Column<'a>>,
    /// The given weight that counts as one row.
    pub unit: f64,
    pub has_zeros: bool,
    /// Whether each weight is a number of copies.
    pub whole: bool,
    /// Whether some weight is so small beside another that a sum of them could lose it.
    pub lopsided: bool,
}

#[derive(Clone, Copy)]
struct Tally {
    total: f64,
    weighted_rows: f64,
    least: f64,
    least_positive: f64,
    most: f64,
    fraction: f64,
}

impl Tally {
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

    fn is_lopsided(&self) -> bool {
        self.most > 1e12 * self.least_positive
    }

    fn unit(&self) -> f64 {
        let ordinary = (1.0..=LARGEST_COUNT).contains(&self.most);
        if self.least_positive == self.most && !ordinary {
            self.most
        } else if self.total > LARGEST_COUNT {
            self.total / LARGEST_COUNT
        } else {
            (self.total / self.weighted_rows).min(1.0)
        }
    }
}

impl<'a> Weights<'a> {
    pub const NONE: Self =
        Self { column: None, unit: 1.0, has_zeros: false, whole: true, lopsided: false };

    /// `rows` must not be zero.
    pub fn new(column: Option<Column<'a>>, rows: usize) -> Result<Self> {
        let Some(weights) = column else { return Ok(Self::NONE) };
        ensure!(
            weights.len() == rows,
            "sample_weight has length {}, but there are {rows} rows; give one weight a row",
            weights.len()
        );
        let tallies = exec::map(exec::split(rows, exec::tasks_for(rows)), rows / 2, |part| {
            let mut buffer = [0.0; BLOCK];
            let tallies = exec::chunks(part, BLOCK).map(|block| {
                let values = weights.read(block, &mut buffer);
                vectorized!(simd => Tally::of(simd, values))
            });
            Ok(tallies.reduce(Tally::merge))
        })?;
        let tally = tallies.into_iter().flatten().reduce(Tally::merge).expect("rows exist");
        if (tally.total.is_nan() || tally.least < 0.0 || tally.most.is_infinite())
            && let Some(row) = (0..rows).find(|&row| !(0.0..=f64::MAX).contains(&weights.get(row)))
        {
            refuse!(
                "sample_weight[{row}] is {}, but weights must be finite and not negative; \
                 use 0 to leave a row out",
                weights.get(row).to_string().to_lowercase()
            );
        }
        ensure!(tally.most > 0.0, "sample_weight is all zero; give some row a positive weight");
        ensure!(
            tally.total.is_finite(),
            "sample_weight adds up past the largest float; rescale it"
        );
        let unit = tally.unit();
        Ok(Self {
            column,
            unit,
            has_zeros: tally.weighted_rows < rows as f64 || tally.least_positive / unit == 0.0,
            whole: tally.fraction == 0.0 && unit == 1.0,
            lopsided: tally.is_lopsided(),
        })
    }

    /// Weights that are already on the scale of their sample.
    pub fn rescaled(weights: Option<&'a [f64]>) -> Self {
        let Some(values) = weights else { return Self::NONE };
        let tally = vectorized!(simd => Tally::of(simd, values));
        let has_zeros = tally.weighted_rows < values.len() as f64;
        Self {
            column: Some(values.into()),
            unit: 1.0,
            has_zeros,
            whole: tally.fraction == 0.0,
            lopsided: tally.is_lopsided(),
        }
    }

    pub fn are_given(&self) -> bool {
        self.column.is_some()
    }

    pub fn get(&self, row: usize) -> f64 {
        self.column.map_or(1.0, |column| column.get(row) / self.unit)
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

    /// Sampling noise depends on how many cases there are, which only counts can say.
    pub fn require_whole(&self, purpose: &str, instead: &str) -> Result<()> {
        ensure!(
            self.whole,
            "{purpose} gauges sampling noise, so sample_weight must hold whole numbers \
             (counts of cases, up to 1e15 in all); with other weights use {instead}"
        );
        Ok(())
    }

    pub fn reborrow(&self) -> Weights<'_> {
        let Self { unit, has_zeros, whole, lopsided, .. } = *self;
        Weights {
            column: self.column.as_ref().map(Column::reborrow),
            unit,
            has_zeros,
            whole,
            lopsided,
        }
    }
}
