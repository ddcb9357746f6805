//! Calibration errors. Each is a norm of the gaps between outcomes and forecasts, and noise only
//! raises a norm, so its interval is not centred on it.

use std::f64::consts::FRAC_2_PI;

use super::{Evaluate, Figure, Shape, Slice};
use crate::data::{By, Task};
use crate::inference::{Smoothing, smooth_cases};
use crate::measure::{
    BinnedError, Gaps, IntervalRule, Metric, power_mean, smooth_calibration_error,
};
use crate::sampling::Variance;
use crate::{Binning, Result, limits};

options! {
    /// A calibration error of binary forecasts.
    CalibrationError {
        /// Which one.
        metric: Metric = BinnedError::default().into(),
        /// Whether two classes are judged by their top label too, as more always are.
        top_label: bool = false,
    }
}

impl Evaluate for CalibrationError {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        let Some(data) = slice.data.filter(|data| self.top_label && data.task() == Task::Binary)
        else {
            return error_figure(&self.metric, slice);
        };
        let of_top_label = data.class_forecasts()?.with_top_label(1, |top| {
            let figure = error_figure(&self.metric, &Slice::new(top, None, false)?)?;
            Ok((figure.value, figure.shape, figure.variance))
        });
        of_top_label.map(|(value, shape, variance)| Figure {
            value,
            shape,
            variance,
            influences: None,
        })
    }
}

fn error_figure(metric: &Metric, slice: &Slice) -> Result<Figure<'static>> {
    let (sample, size) = (slice.forecasts, slice.size()?);
    let value = metric.of(sample)?;
    let IntervalRule::Norm { gaps, squared: false } = metric.inner().interval_rule() else {
        return Ok(Figure::bare(value));
    };
    let (binning, norm, is_binned) = match gaps {
        Gaps::Binned { binning, norm } => (binning, norm, true),
        // A Gaussian kernel averages over more rows than a bin of two bandwidths does, so it has less noise.
        Gaps::Smooth { bandwidth } => {
            let bandwidth = smooth_calibration_error(sample, bandwidth)?.bandwidth;
            (
                Binning::Uniform(((0.5 / bandwidth).ceil() as usize).min(limits::CORRELATED_BINS)),
                1.0,
                false,
            )
        }
    };
    let (cases, bins) = (slice.cases()?, binning.with_extremes(sample)?);
    let units =
        if cases.units.are_cases() { size } else { cases.units.count(cases.rows.len()) as f64 };
    if !(norm == 1.0 || norm == 2.0) || bins.len() > limits::CORRELATED_BINS || units < 2.0 {
        return Ok(Figure::bare(value));
    }
    let runs = cases.ranges(&bins);
    let mut covariance = cases.covariance(&runs)?;
    // A bin without events shows little of its noise, so each gets at least what calibration implies.
    for (bin, run) in runs.into_iter().enumerate() {
        let copies = |weight: f64| if cases.units.are_cases() { 1.0 } else { weight };
        let implied = cases.rows[run].iter().map(|row| row.variance() * copies(row.weight)).sum();
        covariance[(bin, bin)] = covariance[(bin, bin)].max(implied);
    }
    let weights = || bins.iter().map(|bin| bin.weight);
    let deviations =
        weights().enumerate().map(|(bin, weight)| (covariance[(bin, bin)].sqrt() / weight, weight));
    // The noise's mean norm, and the most variance that it has along any direction of dual norm 1.
    let (noise, variance) = if norm == 1.0 {
        (FRAC_2_PI.sqrt() * power_mean(deviations, 1.0), covariance.abs().sum() / (size * size))
    } else {
        // No eigenvalue exceeds the largest absolute row sum (Gershgorin).
        let row_sum = |(i, own): (usize, f64)| {
            weights()
                .enumerate()
                .map(|(j, other)| covariance[(i, j)].abs() / (own * other).sqrt())
                .sum()
        };
        (power_mean(deviations, 2.0), weights().enumerate().map(row_sum).fold(0.0, f64::max) / size)
    };
    let observed = if is_binned { crate::measure::plugin_error(&bins, norm) } else { value };
    let variance = Some(Variance { value: variance, degrees_of_freedom: units - 1.0 });
    Ok(Figure { value, shape: Shape::Norm { observed, noise }, variance, influences: None })
}

options! {
    /// The mean of a calibration error over the classes, each against the rest. It has no interval.
    ClasswiseError {
        /// Which one.
        metric: Metric = BinnedError::default().into(),
    }
}

impl Evaluate for ClasswiseError {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        let of_classes = |data| self.metric.mean_over(data, By::Class);
        slice.data.map_or_else(|| self.metric.of(slice.forecasts), of_classes).map(Figure::bare)
    }
}

options! {
    /// The integrated calibration index: the mean distance of the smooth curve from the forecasts.
    /// It has no interval.
    Ici {}
}

impl Evaluate for Ici {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        Ok(Figure::bare(smooth_cases(slice.cases()?, Smoothing::default())?.ici))
    }
}
