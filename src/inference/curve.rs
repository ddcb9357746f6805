//! A smooth reliability curve that need not rise (Austin & Steyerberg 2019).
//!
//! It is Cleveland's (1979) local linear regression with tricube weights over the nearest cases.

use std::ops::Range;

use serde::Serialize;

use super::estimate::{check_level, wilson_bound};
use crate::data::Forecasts;
use crate::map::Curve;
use crate::numeric::running_sums;
use crate::numeric::tails::critical_value;
use crate::order::Tie;
use crate::sampling::{Cases, Cells, Variance};
use crate::{Result, exec};

/// The curve is fitted at this many quantiles and as many even steps, and is linear between.
const POINTS: usize = 40;
/// More distinct scores than this are pooled into about as many cells.
const CELLS: usize = 2000;

options! {
    /// How to smooth.
    #[derive(Copy)]
    Smoothing {
        /// The share of the cases that each local fit uses.
        span: f64 = 2.0 / 3.0,
        /// Of the pointwise band.
        level: f64 = 0.95,
    }
}

/// The event rate as a smooth function of the forecast, and its distances from the forecasts.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SmoothReliability {
    /// Where the curve was fitted, in increasing order.
    pub predictions: Vec<f64>,
    /// The curve.
    pub event_rates: Vec<f64>,
    /// The band's lower edge.
    pub lower: Vec<f64>,
    /// Its upper edge.
    pub upper: Vec<f64>,
    /// The mean distance over the cases: the integrated calibration index.
    pub ici: f64,
    /// The median distance.
    pub e50: f64,
    /// Its 90th percentile.
    pub e90: f64,
    /// The largest.
    pub emax: f64,
}

/// Fits the curve and its band.
pub fn smooth_reliability(sample: &Forecasts, smoothing: Smoothing) -> Result<SmoothReliability> {
    smooth_cases(&Cases::of(sample, "a band")?, smoothing)
}

pub(crate) fn smooth_cases(
    cases: &Cases,
    Smoothing { span, level }: Smoothing,
) -> Result<SmoothReliability> {
    check_level(level)?;
    ensure!(span > 0.0 && span <= 1.0, BadOption, in "span", "span must be above 0 and at most 1, got {span}");
    let mut cuts = Vec::from_iter(
        cases.rows.chunk_by(|a, b| a.score == b.score).map(|tie| tie[0].score).take(CELLS + 1),
    );
    if cuts.len() > CELLS {
        cuts = landmarks(&cases.rows, CELLS / 2);
    }
    let binned = Cells::between(cases, &cuts)?;
    let cells = &binned.cells[..];
    let before = running_sums(cells.iter().map(|cell| cell.weight));
    let predictions = landmarks(cells, POINTS.max((4.0 / span).min(400.0) as usize));
    let lines = exec::map(&predictions, 200 * cells.len(), |&at| {
        Ok(LocalLine::fit(cells, at, reach(cells, &before, at, span)))
    })?;
    let variances = binned.variances(&lines, LocalLine::influence)?;
    let bands = lines
        .iter()
        .zip(variances)
        .map(|(line, variance)| line.with_band(&binned, variance, level));
    let (event_rates, lower, upper): (Vec<f64>, _, _) = bands.collect::<Result<_>>()?;
    let mut distances = Vec::from_iter(cells.iter().map(|cell| cell.score));
    Curve::through(predictions.iter().copied().zip(event_rates.iter().copied()))
        .apply(&mut distances);
    let mut distances = Vec::from_iter(
        distances.iter().zip(cells).map(|(rate, row)| ((rate - row.score).abs(), row.weight)),
    );
    distances.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let through = running_sums(distances.iter().map(|entry| entry.1));
    let total = through[distances.len()];
    let quantile = |share: f64| {
        distances[through[1..distances.len()].partition_point(|&sum| sum < share * total)].0
    };
    let ici = distances.iter().map(|(distance, weight)| distance * weight).sum::<f64>() / total;
    let ici = ici.min(1.0);
    let (e50, e90, emax) = (quantile(0.5), quantile(0.9), distances[distances.len() - 1].0);
    Ok(SmoothReliability { predictions, event_rates, lower, upper, ici, e50, e90, emax })
}

/// The scores at `count` even steps of weight and of value, and both ends.
fn landmarks(rows: &[Tie], count: usize) -> Vec<f64> {
    let (last, low, high) = (rows.len() - 1, rows[0].score, rows[rows.len() - 1].score);
    let (mut marks, mut reached, mut before) = (vec![low, high], 0, rows[0].weight);
    let total: f64 = rows.iter().map(|row| row.weight).sum();
    for step in 1..count {
        let even = low + (high - low) * step as f64 / count as f64;
        while reached < last && before < total * step as f64 / count as f64 {
            reached += 1;
            before += rows[reached].weight;
        }
        let indices = [reached, rows.partition_point(|row| row.score < even).min(last)];
        marks.extend(indices.map(|index| rows[index].score));
    }
    marks.sort_unstable_by(f64::total_cmp);
    marks.dedup();
    marks
}

/// The least distance from `at` that takes in `span` of the weight.
fn reach(rows: &[Tie], before: &[f64], at: f64, span: f64) -> f64 {
    let is_short = |row: &Tie| {
        let distance = (row.score - at).abs();
        let start = rows.partition_point(|row| at - row.score > distance);
        before[rows.partition_point(|row| row.score - at <= distance)] - before[start]
            < span * before[rows.len()] * (1.0 - 1e-12)
    };
    let (below, above) = rows.split_at(rows.partition_point(|row| row.score < at));
    let ends = [
        below[..below.partition_point(|row| !is_short(row))].last(),
        above.get(above.partition_point(is_short)),
    ];
    ends.into_iter().flatten().map(|row| (row.score - at).abs()).fold(1.0, f64::min)
}

/// The weighted line through the cells near one point, whose scores are measured in reaches from it.
struct LocalLine {
    at: f64,
    reach: f64,
    cells: Range<usize>,
    weight: f64,
    mean: f64,
    /// The inverse of the scores' variance, or 0 if they have none.
    inverse: f64,
    rate: f64,
    slope: f64,
}

impl LocalLine {
    fn fit(cells: &[Tie], at: f64, reach: f64) -> Self {
        let mut line = Self {
            at,
            reach,
            cells: 0..0,
            weight: 0.0,
            mean: 0.0,
            inverse: 0.0,
            rate: 0.0,
            slope: 0.0,
        };
        let start = cells.partition_point(|cell| cell.score < at && !line.is_near(cell));
        line.cells = start..start + cells[start..].partition_point(|cell| line.is_near(cell));
        let mut sums = [0.0; 5];
        for cell in &cells[line.cells.clone()] {
            let (weight, events, x) = (
                line.kernel(cell) * cell.weight,
                line.kernel(cell) * cell.events,
                line.place(cell),
            );
            crate::numeric::add_into(
                &mut sums,
                &[weight, weight * x, weight * x * x, events, events * x],
            );
        }
        let [_, mean, square, rate, product] = sums.map(|sum| sum / sums[0]);
        let inverse = if square - mean * mean > 1e-6 { 1.0 / (square - mean * mean) } else { 0.0 };
        Self {
            weight: sums[0],
            mean,
            inverse,
            rate,
            slope: (product - mean * rate) * inverse,
            ..line
        }
    }

    fn is_near(&self, cell: &Tie) -> bool {
        cell.score == self.at || (cell.score - self.at).abs() < self.reach
    }

    fn place(&self, cell: &Tie) -> f64 {
        if self.reach > 0.0 { (cell.score - self.at) / self.reach } else { 0.0 }
    }

    fn kernel(&self, cell: &Tie) -> f64 {
        (1.0 - self.place(cell).abs().powi(3)).powi(3)
    }

    /// What one event in the cell adds to the fitted rate.
    fn share(&self, cell: &Tie) -> f64 {
        self.kernel(cell) / self.weight
            * (1.0 - self.mean * (self.place(cell) - self.mean) * self.inverse)
    }

    fn influence(&self, cell: &Tie) -> [f64; 2] {
        if !self.is_near(cell) {
            return [0.0; 2];
        }
        let line = self.rate + self.slope * (self.place(cell) - self.mean);
        [-line, 1.0 - line].map(|residual| residual * self.share(cell))
    }

    /// The fitted rate, and the ends of Wilson's interval for a count of like precision.
    fn with_band(&self, binned: &Cells, variance: Variance, level: f64) -> Result<(f64, f64, f64)> {
        let fitted = (self.rate - self.slope * self.mean).clamp(0.0, 1.0);
        let size = match self.rate * (1.0 - self.rate) / variance.value {
            size if size.is_finite() && size >= 1.0 => size,
            _ => {
                let total = |term: &dyn Fn(&Tie) -> f64| {
                    binned.cells[self.cells.clone()].iter().map(term).sum::<f64>()
                };
                binned.effective_size(self.cells.clone())?
                    / total(&|cell| cell.weight)
                    / total(&|cell| cell.weight * self.share(cell).powi(2))
            }
        };
        let z = critical_value(level, variance.degrees_of_freedom);
        // At an end of the range the line is carried by rows with other rates, and Wilson's interval
        // at the fitted rate is too narrow. So the band is never narrower than Wald's.
        let margin = z * variance.value.sqrt();
        let (lower, upper) = (
            wilson_bound(fitted, size, -z).min(fitted - margin),
            wilson_bound(fitted, size, z).max(fitted + margin),
        );
        Ok(if margin.is_nan() {
            (fitted, margin, margin)
        } else {
            (fitted, lower.max(0.0), upper.min(1.0))
        })
    }
}
