//! Bootstrap intervals. For this crate's own metrics, the rows are ordered once.

use super::draws::{Resampler, binomial, stream};
use super::interval::{interval_from_draws, mean, sorted};
use super::{Interval, IntervalMethod, Resampling};
use crate::data::{Data, Forecasts, Sample, ScoreKind, Scores, Targets};
use crate::loss::row_losses;
use crate::measure::{self, Gaps, IntervalRule, Metric, Residuals, ScoringRule};
use crate::numeric::quantile;
use crate::order::Tie;
use crate::sampling::{Cases, Units};
use crate::{Binning, Error, Result, exec, limits};

/// BCa of the caller's own metric leaves out this many groups of cases in turn.
const JACKKNIFE_GROUPS: usize = 200;

/// The distinct (forecast, outcome) pairs in order, or where the units need them, the rows.
struct Cells {
    forecasts: Vec<f64>,
    outcomes: Vec<f64>,
    counts: Vec<f64>,
    units: Units,
}

impl Cells {
    fn of(sample: &Sample) -> Result<Self> {
        let Cases { rows: ties, units } = Cases::of(sample, "the bootstrap")?;
        if !sample.info.is_simple_sample() {
            let (forecasts, outcomes, counts) =
                ties.iter().map(|row| (row.score, row.rate(), row.weight)).collect();
            return Ok(Self { forecasts, outcomes, counts, units });
        }
        // What soft outcomes leave over after the whole events is one case of its own.
        let split = |&Tie { score, weight, events, .. }: &Tie| {
            let ones = (events * (1.0 + 1e-12)).floor();
            let part = f64::from(events - ones > 1e-12 * weight);
            [(score, 0.0, weight - ones - part), (score, events - ones, part), (score, 1.0, ones)]
        };
        let (forecasts, outcomes, counts) =
            ties.iter().flat_map(split).filter(|cell| cell.2 > 0.0).collect();
        Ok(Self { forecasts, outcomes, counts, units })
    }
}

/// A confidence interval for a metric.
///
/// A calibration error is a norm, so noise only adds to it and every usual interval sits
/// too high. Those get [`IntervalMethod::Triangle`], whatever `method` is.
pub fn bootstrap(
    data: &Data,
    metric: &Metric,
    method: IntervalMethod,
    resampling: Resampling,
) -> Result<Interval> {
    resampling.check(limits::RESAMPLES)?;
    data.info.weights.require_known_cases("the bootstrap")?;
    exec::require_memory(data.len(), 160 + 8 * crate::num_threads())?;
    let (gaps, squared) = match metric.inner().interval_rule() {
        IntervalRule::Mean(score) => {
            let estimate = measure::mean_score(data, score)?;
            ensure!(
                estimate.is_finite(),
                Unsuitable,
                "the metric is not finite on the data, so it has no interval"
            );
            let (losses, counts, units) = distinct_losses(data, score)?;
            return mean_interval(&losses, &counts, &units, estimate, method, resampling);
        }
        IntervalRule::Norm { gaps, squared } => (gaps, squared),
        IntervalRule::None => refuse!(
            BadOption,
            "no bootstrap interval keeps its coverage for this error, which noise biases upward; use \
             calibration_test, or the interval of expected_calibration_error"
        ),
    };
    let sample = &data.forecasts()?;
    let (estimate, cells) = (metric.of(sample)?, Cells::of(sample)?);
    let root = if squared { estimate.max(0.0).sqrt() } else { estimate };
    let interval = match gaps {
        Gaps::Binned { binning, norm } => {
            error_interval(&cells, root, binned_norm(sample, &cells, &binning, norm)?, resampling)?
        }
        Gaps::Smooth { bandwidth } => {
            let bandwidth = measure::smooth_calibration_error(sample, bandwidth)?.bandwidth;
            let size = sample.summary()?.weight;
            let norm = |residuals: &[f64]| {
                let mut grid = Residuals::for_bandwidth(bandwidth);
                cells
                    .forecasts
                    .iter()
                    .zip(residuals)
                    .for_each(|(&forecast, &residual)| grid.add(forecast, residual));
                grid.smoothed_norm(bandwidth) / size
            };
            error_interval(&cells, root, norm, resampling)?
        }
    };
    if !squared {
        return Ok(interval);
    }
    let (lower, upper) = (interval.lower.powi(2).min(estimate), interval.upper.powi(2));
    Ok(Interval {
        estimate,
        lower,
        upper,
        bias: (root + interval.bias).powi(2) - estimate,
        ..interval
    })
}

/// A confidence interval for a metric of your own, which is given the row numbers of the data,
/// and then of each resample. A row with a count of `k` is listed `k` times. One with a sampling
/// weight is listed once, and the metric must apply that weight.
pub fn bootstrap_with<E: From<Error>>(
    data: &Data,
    mut metric: impl FnMut(&[usize]) -> std::result::Result<f64, E>,
    method: IntervalMethod,
    resampling: Resampling,
) -> std::result::Result<Interval, E> {
    resampling.check(limits::RESAMPLES)?;
    data.info.weights.require_known_cases("the bootstrap")?;
    measure::brier_score(data)?;
    exec::require_memory(data.len(), 8)?;
    let is_counted = data.weight_kind() == crate::WeightKind::Counts;
    let copies = |weight: f64| if is_counted { weight } else { f64::from(weight > 0.0) };
    let counts = Vec::from_iter((0..data.len()).map(|row| copies(data.info.weights.get(row))));
    let name = format!("the total of {}, for a metric of your own,", data.scores.names.weights);
    limits::check(
        &name,
        counts.iter().sum::<f64>() as usize,
        1,
        limits::REPEATED_ROWS.max(data.len()),
    )?;
    let listed = |counts: &[f64]| {
        Vec::from_iter(
            counts
                .iter()
                .enumerate()
                .flat_map(|(row, &count)| std::iter::repeat_n(row, count as usize)),
        )
    };
    exec::require_memory(counts.iter().sum::<f64>() as usize, 72)?;
    let cases = listed(&counts);
    let (estimate, mut draws, mut drawn) = (metric(&cases)?, Vec::new(), Vec::new());
    let units = Units::of(&data.info, data.scores.names, cases.iter().copied())?;
    let ones = vec![1.0; cases.len()];
    let (law, unit_count) = (Resampler::new(&ones, &units), units.count(cases.len()));
    for resample in 0..resampling.resamples {
        law.draw(&mut stream(resampling.seed, resample), &mut drawn)?;
        draws.push(metric(&Vec::from_iter(listed(&drawn).into_iter().map(|case| cases[case])))?);
    }
    let groups = if method == IntervalMethod::Bca && unit_count > 1 {
        unit_count.min(JACKKNIFE_GROUPS)
    } else {
        0
    };
    let mut jackknife = Vec::with_capacity(groups);
    for group in 0..groups {
        let kept =
            cases.iter().enumerate().filter(|(case, _)| units.of_row(*case) % groups != group);
        jackknife.push((metric(&Vec::from_iter(kept.map(|(_, &row)| row)))?, 1.0));
    }
    Ok(interval_from_draws(estimate, draws, &jackknife, method, resampling)?)
}

/// The losses that the cases have, in an order that does not depend on the rows', with their counts.
fn distinct_losses(data: &Data, score: ScoringRule) -> Result<(Vec<f64>, Vec<f64>, Units)> {
    if measure::is_scored_as_binary(data, score) {
        let Cells { forecasts, outcomes, counts, units } = Cells::of(&*data.forecasts()?)?;
        return Ok((
            forecasts.iter().zip(outcomes).map(|(&p, y)| score.at(p, y)).collect(),
            counts,
            units,
        ));
    }
    let losses = row_losses(&data.class_forecasts()?, score)?;
    let by_loss = Sample::of(
        Scores::new(&losses, ScoreKind::Scores),
        (&losses).into(),
        Targets::Real,
        data.info,
    );
    let Cases { rows, units } = Cases::of(&by_loss, "the bootstrap")?;
    let (losses, counts) = rows.iter().map(|row| (row.score, row.weight)).unzip();
    Ok((losses, counts, units))
}

fn mean_interval(
    losses: &[f64],
    counts: &[f64],
    units: &Units,
    estimate: f64,
    method: IntervalMethod,
    resampling: Resampling,
) -> Result<Interval> {
    let (law, is_counted) = (Resampler::new(counts, units), units.are_cases());
    // Each unit's total loss, and its weight.
    let values: Vec<[f64; 2]> = match is_counted {
        true => losses.iter().map(|&loss| [loss, 1.0]).collect(),
        false => {
            let totals =
                units.totals(losses.iter().zip(counts).map(|(loss, weight)| loss * weight));
            totals.into_iter().zip(units.totals(counts.iter().copied())).map(Into::into).collect()
        }
    };
    let draws = resampling.run(values.len(), |stream, (): &mut ()| {
        law.sums(stream, &values).map(|[loss, weight]| loss / weight)
    })?;
    // Leaving a case out moves the mean in proportion to minus its loss. Only the skew matters.
    let jackknife: Vec<_> = match is_counted {
        true => losses.iter().zip(counts).map(|(loss, &count)| (-loss, count)).collect(),
        false => values.iter().map(|[loss, weight]| (weight * estimate - loss, 1.0)).collect(),
    };
    interval_from_draws(estimate, draws, &jackknife, method, resampling)
}

/// The binned error as a function of each cell's total residual.
fn binned_norm(
    sample: &Forecasts,
    cells: &Cells,
    binning: &Binning,
    norm: f64,
) -> Result<impl Fn(&[f64]) -> f64 + use<>> {
    let table = measure::bin_table(sample, binning)?;
    let mut start = 0;
    let bins = table.highs.iter().zip(table.weights).map(|(&high, weight)| {
        let end = cells.forecasts.partition_point(|&forecast| forecast <= high);
        (std::mem::replace(&mut start, end)..end, weight / sample.info.weights.unit)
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
    let Cells { forecasts, outcomes, counts, units } = cells;
    let errors: Vec<f64> = outcomes.iter().zip(forecasts).map(|(y, p)| y - p).collect();
    let observed: Vec<f64> =
        errors.iter().zip(counts).map(|(error, count)| error * count).collect();
    let law = Resampler::new(counts, units);
    let draws = resampling.run(4 * errors.len(), |stream, residuals: &mut Vec<f64>| {
        law.draw(stream, residuals)?;
        residuals.iter_mut().zip(&errors).for_each(|(count, error)| *count *= error);
        let resampled = norm(residuals);
        residuals.iter_mut().zip(&observed).for_each(|(residual, observed)| *residual -= observed);
        let noise = norm(residuals);
        if !units.are_cases() {
            return Ok([resampled, noise, noise]);
        }
        // Rows without events show no noise when resampled. Fresh outcomes do.
        for ((residual, &count), &forecast) in residuals.iter_mut().zip(counts).zip(forecasts) {
            *residual = binomial(stream, count, forecast) - count * forecast;
        }
        Ok([resampled, noise, norm(residuals)])
    })?;
    ensure!(
        draws.iter().flatten().all(|draw| draw.is_finite()),
        Unsuitable,
        "the weights span too widely for a resample to have an error"
    );
    let [resampled, noise, calibrated_noise] =
        [0, 1, 2].map(|part| sorted(draws.iter().map(|draw| draw[part]).collect()));
    let high = |draws: &[f64]| quantile(draws, resampling.tails()[1]);
    Ok(Interval {
        estimate,
        lower: (norm(&observed) - high(&noise).max(high(&calibrated_noise))).clamp(0.0, estimate),
        upper: high(&resampled).max(high(&calibrated_noise)).min(1.0).max(estimate),
        method: IntervalMethod::Triangle,
        bias: mean(&resampled) - estimate,
        is_biased: false,
    })
}
