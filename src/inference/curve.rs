//! A smooth reliability curve that need not rise (Austin & Steyerberg 2019).
//!
//! It is Cleveland's (1979) local linear regression with tricube weights over the nearest cases.

use serde::Serialize;

use super::estimate::check_level;
use crate::data::Forecasts;
use crate::map::Curve;
use crate::numeric::running_sums;
use crate::numeric::tails::critical_value;
use crate::order::{Cases, Pool, Tie};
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
    ensure!(span > 0.0 && span <= 1.0, BadOption, "span must be above 0 and at most 1, got {span}");
    let cuts = landmarks(&cases.rows, if cases.rows.len() > CELLS { CELLS / 2 } else { 0 });
    let cases = &*if cuts.len() > 2 {
        cases.pooled_between(&cuts)
    } else {
        std::borrow::Cow::Borrowed(cases)
    };
    let before = running_sums(cases.rows.iter().map(|row| row.weight));
    let predictions = landmarks(&cases.rows, POINTS.max((4.0 / span).min(400.0) as usize));
    let fit_at = |&at: &f64| Ok(local_fit(cases, at, reach(&cases.rows, &before, at, span), level));
    let fits = exec::map(&predictions, 200 * cases.rows.len(), fit_at)?;
    let (event_rates, lower, upper): (Vec<f64>, _, _) = fits.into_iter().collect();

    let mut distances = Vec::from_iter(cases.rows.iter().map(|row| row.score));
    Curve::through(predictions.iter().copied().zip(event_rates.iter().copied()))
        .apply(&mut distances);
    let mut distances = Vec::from_iter(
        distances.iter().zip(&cases.rows).map(|(rate, row)| ((rate - row.score).abs(), row.weight)),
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

/// The scores at `count` even steps of rank and of value, and both ends.
fn landmarks(rows: &[Tie], count: usize) -> Vec<f64> {
    let (last, low, high) = (rows.len() - 1, rows[0].score, rows[rows.len() - 1].score);
    let mut marks = vec![low, high];
    for step in 1..count {
        let even = low + (high - low) * step as f64 / count as f64;
        let indices = [last * step / count, rows.partition_point(|row| row.score < even).min(last)];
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

/// The fitted rate, and the ends of Wilson's interval for a count of like precision.
fn local_fit(cases: &Cases, at: f64, reach: f64, level: f64) -> (f64, f64, f64) {
    let near = |row: &Tie| row.score == at || (row.score - at).abs() < reach;
    let start = cases.rows.partition_point(|row| row.score < at && !near(row));
    let rows = start..start + cases.rows[start..].partition_point(near);
    let place = |row: &Tie| if reach > 0.0 { (row.score - at) / reach } else { 0.0 };
    let kernel = |row: &Tie| (1.0 - place(row).abs().powi(3)).powi(3);
    let mut sums = [0.0; 5];
    for row in &cases.rows[rows.clone()] {
        let (weight, events, x) = (kernel(row) * row.weight, kernel(row) * row.events, place(row));
        crate::numeric::add_into(
            &mut sums,
            &[weight, weight * x, weight * x * x, events, events * x],
        );
    }
    let [_, mean, square, rate, product] = sums.map(|sum| sum / sums[0]);
    let inverse = if square - mean * mean > 1e-6 { 1.0 / (square - mean * mean) } else { 0.0 };
    let slope = (product - mean * rate) * inverse;
    let share = |row: &Tie| kernel(row) / sums[0] * (1.0 - mean * (place(row) - mean) * inverse);
    let noise = cases.noise_within(rows.clone(), |_, row| {
        let line = rate + slope * (place(row) - mean);
        [-line, 1.0 - line].map(|residual| residual * share(row))
    });
    let fitted = (rate - slope * mean).clamp(0.0, 1.0);
    let size = match rate * (1.0 - rate) / noise.variance {
        size if size.is_finite() && size >= 1.0 => size,
        _ => {
            let pooled = Pool::of(&cases.rows[rows.clone()], |row| row.into()).weight;
            let squares: f64 =
                cases.rows[rows.clone()].iter().map(|row| row.weight * share(row).powi(2)).sum();
            cases.effective_size(rows) / pooled / squares
        }
    };
    let z = critical_value(level, noise.freedom);
    let (centre, spread) =
        (fitted * size + z * z / 2.0, z * (size * fitted * (1.0 - fitted) + z * z / 4.0).sqrt());
    let end = |sign: f64| ((centre + sign * spread) / (size + z * z)).clamp(0.0, 1.0);
    (fitted, end(-1.0).min(fitted), end(1.0).max(fitted))
}
