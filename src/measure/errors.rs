//! Calibration errors: norms of the gaps between predictions and event rates in bins.

use super::{Binning, Strategy, occupied_bins};
use crate::Result;
use crate::input::Sample;
use crate::order::Pool;

fn gap(bin: &Pool) -> f64 {
    (bin.rate() - bin.mean_score()).abs()
}

fn largest_gap(bins: &[Pool]) -> f64 {
    bins.iter().map(gap).fold(0.0, f64::max)
}

pub(super) fn check_norm(norm: f64) -> Result<()> {
    ensure!(norm >= 1.0, "norm must be at least 1, got {norm}");
    Ok(())
}

/// The weighted `norm`-mean of `(gap, weight)` pairs.
pub(crate) fn power_mean(gaps: impl Iterator<Item = (f64, f64)> + Clone, norm: f64) -> f64 {
    // Relative to the largest, so that a high power does not underflow.
    let largest = gaps.clone().map(|(gap, _)| gap).fold(0.0, f64::max);
    if largest == 0.0 || norm.is_infinite() {
        return largest;
    }
    let power = |ratio: f64| match norm {
        1.0 => ratio,
        2.0 => ratio * ratio,
        _ => ratio.powf(norm),
    };
    let add = |(sum, total), (gap, weight)| (sum + weight * power(gap / largest), total + weight);
    let (sum, total): (f64, f64) = gaps.fold((0.0, 0.0), add);
    largest * (sum / total).powf(1.0 / norm)
}

pub(super) fn plugin_error(bins: &[Pool], norm: f64) -> f64 {
    power_mean(bins.iter().map(|bin| (gap(bin), bin.weight)), norm)
}

/// The weighted `norm`-mean of the bins' gaps.
pub fn plugin_calibration_error(sample: &Sample, binning: Binning, norm: f64) -> Result<f64> {
    check_norm(norm)?;
    Ok(plugin_error(&occupied_bins(sample, binning)?, norm))
}

/// ECE: the weighted mean gap over equal-width bins.
///
/// ```
/// let sample = calibre::Sample::forecasts(&[0.0, 0.0, 0.5, 0.5], &[1, 0, 1, 0])?;
/// assert_eq!(calibre::measure::expected_calibration_error(&sample, 10)?, 0.25);
/// # Ok::<(), calibre::Error>(())
/// ```
pub fn expected_calibration_error(sample: &Sample, n_bins: usize) -> Result<f64> {
    plugin_calibration_error(sample, Binning { strategy: Strategy::Uniform, n_bins }, 1.0)
}

/// MCE: the largest gap over equal-width bins.
pub fn maximum_calibration_error(sample: &Sample, n_bins: usize) -> Result<f64> {
    Ok(largest_gap(&occupied_bins(sample, Binning { strategy: Strategy::Uniform, n_bins })?))
}

/// The gap between the mean prediction and the base rate.
pub fn mean_calibration_error(sample: &Sample) -> Result<f64> {
    let survey = sample.survey()?;
    Ok((survey.mean_score() - survey.base_rate()).abs())
}

/// The squared error over equal-mass bins, less its sampling noise (Kumar, Liang & Ma 2019).
/// It can be negative.
pub fn debiased_squared_error(sample: &Sample, n_bins: usize) -> Result<f64> {
    sample.weights.require_whole("the debiased error", "plugin_calibration_error")?;
    Ok(debiased_square(&occupied_bins(sample, Binning { strategy: Strategy::Quantile, n_bins })?))
}

pub(super) fn debiased_square(bins: &[Pool]) -> f64 {
    // One row cannot show its own noise, so such a bin joins its neighbour.
    let mut merged: Vec<Pool> = Vec::with_capacity(bins.len());
    for (index, bin) in bins.iter().enumerate() {
        let is_left_over = index + 1 == bins.len() && bin.weight < 2.0;
        match merged.last_mut() {
            Some(last) if last.weight < 2.0 || is_left_over => last.absorb(bin),
            _ => merged.push(*bin),
        }
    }
    let noise = |bin: &Pool| bin.rate() * (1.0 - bin.rate()) / (bin.weight - 1.0).max(1.0);
    let sum: f64 = merged.iter().map(|bin| bin.weight * (gap(bin).powi(2) - noise(bin))).sum();
    sum / merged.iter().map(|bin| bin.weight).sum::<f64>()
}
