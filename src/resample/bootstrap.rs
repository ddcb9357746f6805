//! Bootstrap intervals of this crate's own metrics. The rows are ordered once.

use super::draws::{Multinomial, binomial};
use super::interval::{mean, sorted};
use super::{Interval, IntervalMethod, Resampling, interval_from_draws};
use crate::input::Sample;
use crate::math::{dot, quantile};
use crate::measure::{self, Binning, Residuals, Score, Strategy};
use crate::order::{self, Tie};
use crate::{Result, limits};

/// A metric that can be resampled without being recomputed from the start.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The mean of a score.
    Mean(Score),
    /// [`measure::plugin_calibration_error`].
    Binned {
        /// The bins, which stay fixed over the resamples.
        binning: Binning,
        /// The power of the mean.
        norm: f64,
    },
    /// The root of [`measure::debiased_squared_error`].
    Debiased {
        /// The number of equal-mass bins.
        n_bins: usize,
    },
    /// [`measure::smooth_calibration_error`].
    Smooth {
        /// If `None`, the sample's own, which stays fixed over the resamples.
        bandwidth: Option<f64>,
    },
}

/// The distinct (forecast, outcome) pairs, in order.
struct Cells {
    forecasts: Vec<f64>,
    outcomes: Vec<f64>,
    counts: Vec<f64>,
}

impl Cells {
    fn of(ties: &[Tie]) -> Self {
        let split =
            |tie: &Tie| [(tie.score, 0.0, tie.weight - tie.events), (tie.score, 1.0, tie.events)];
        let (forecasts, outcomes, counts) =
            ties.iter().flat_map(split).filter(|cell| cell.2 > 0.0).collect();
        Self { forecasts, outcomes, counts }
    }
}

/// A confidence interval for a metric.
///
/// A calibration error is a norm, so noise only adds to it and every usual interval sits
/// too high. Those get [`IntervalMethod::Triangle`], whatever `method` is.
pub fn bootstrap(
    sample: &Sample,
    metric: Metric,
    method: IntervalMethod,
    resampling: Resampling,
) -> Result<Interval> {
    resampling.check(limits::RESAMPLES)?;
    sample.weights.require_whole("the bootstrap", "the metric alone")?;
    let cells = Cells::of(&order::ties(sample)?);
    match metric {
        Metric::Mean(score) => {
            mean_interval(&cells, measure::mean_score(sample, score)?, score, method, resampling)
        }
        Metric::Binned { binning, norm } => {
            let estimate = measure::plugin_calibration_error(sample, binning, norm)?;
            error_interval(
                &cells,
                estimate,
                binned_norm(sample, &cells, binning, norm)?,
                resampling,
            )
        }
        Metric::Debiased { n_bins } => {
            let estimate = measure::Estimator::Debiased.of(sample, n_bins)?;
            let binning = Binning { strategy: Strategy::Quantile, n_bins };
            error_interval(&cells, estimate, binned_norm(sample, &cells, binning, 2.0)?, resampling)
        }
        Metric::Smooth { bandwidth } => {
            let smooth = measure::smooth_calibration_error(sample, bandwidth)?;
            let size = sample.survey()?.weight;
            let norm = |residuals: &[f64]| {
                let mut grid = Residuals::for_bandwidth(smooth.bandwidth);
                cells
                    .forecasts
                    .iter()
                    .zip(residuals)
                    .for_each(|(&forecast, &residual)| grid.add(forecast, residual));
                grid.smoothed_norm(smooth.bandwidth) / size
            };
            error_interval(&cells, smooth.error, norm, resampling)
        }
    }
}

fn mean_interval(
    cells: &Cells,
    estimate: f64,
    score: Score,
    method: IntervalMethod,
    resampling: Resampling,
) -> Result<Interval> {
    let losses: Vec<f64> =
        cells.forecasts.iter().zip(&cells.outcomes).map(|(&p, &y)| score.at(p, y)).collect();
    let (size, law) = (cells.counts.iter().sum::<f64>(), Multinomial::new(&cells.counts));
    let draws = resampling.run(losses.len(), |stream, drawn| {
        law.draw(stream, drawn)?;
        Ok(dot(drawn, &losses) / size)
    })?;
    // Leaving a case out moves the mean in proportion to minus its loss. Only the skew matters.
    let jackknife: Vec<_> =
        losses.iter().zip(&cells.counts).map(|(loss, &count)| (-loss, count)).collect();
    interval_from_draws(estimate, draws, &jackknife, method, resampling)
}

/// The binned error as a function of each cell's total residual.
fn binned_norm(
    sample: &Sample,
    cells: &Cells,
    binning: Binning,
    norm: f64,
) -> Result<impl Fn(&[f64]) -> f64 + use<>> {
    let table = measure::bin_table(sample, binning)?;
    let mut start = 0;
    let bins = table.highs.iter().zip(table.weights).map(|(&high, weight)| {
        let end = cells.forecasts.partition_point(|&forecast| forecast <= high);
        (std::mem::replace(&mut start, end)..end, weight)
    });
    let bins: Vec<_> = bins.collect();
    Ok(move |residuals: &[f64]| {
        let gap = |(cells, weight): &(std::ops::Range<usize>, f64)| {
            (ndarray::aview1(&residuals[cells.clone()]).sum().abs() / weight, *weight)
        };
        measure::power_mean(bins.iter().map(gap).collect::<Vec<_>>().into_iter(), norm)
    })
}

/// By the triangle inequality, the true error is at least the observed one less the
/// norm of the noise. That norm has an ordinary bootstrap distribution.
fn error_interval(
    cells: &Cells,
    estimate: f64,
    norm: impl Fn(&[f64]) -> f64 + Sync,
    resampling: Resampling,
) -> Result<Interval> {
    let Cells { forecasts, outcomes, counts } = cells;
    let errors: Vec<f64> = outcomes.iter().zip(forecasts).map(|(y, p)| y - p).collect();
    let observed: Vec<f64> =
        errors.iter().zip(counts).map(|(error, count)| error * count).collect();
    let law = Multinomial::new(counts);
    let draws = resampling.run(4 * errors.len(), |stream, residuals: &mut Vec<f64>| {
        law.draw(stream, residuals)?;
        residuals.iter_mut().zip(&errors).for_each(|(count, error)| *count *= error);
        let resampled = norm(residuals);
        residuals.iter_mut().zip(&observed).for_each(|(residual, observed)| *residual -= observed);
        let noise = norm(residuals);
        // Rows without events show no noise when resampled. Fresh outcomes do.
        for ((residual, &count), &forecast) in residuals.iter_mut().zip(counts).zip(forecasts) {
            *residual = binomial(stream, count, forecast) - count * forecast;
        }
        Ok([resampled, noise, norm(residuals)])
    })?;
    let [resampled, noise, calibrated_noise] =
        [0, 1, 2].map(|part| sorted(draws.iter().map(|draw| draw[part]).collect()));
    let high = |draws: &[f64]| quantile(draws, resampling.tails()[1]);
    Ok(Interval {
        estimate,
        lower: (norm(&observed) - high(&noise).max(high(&calibrated_noise))).clamp(0.0, estimate),
        upper: high(&resampled).max(high(&calibrated_noise)).min(1.0).max(estimate),
        method: IntervalMethod::Triangle,
        bias: mean(&resampled) - estimate,
    })
}
