//! Calibration errors: norms of the gaps between predictions and event rates in bins.

use ndarray::Array1;

use super::{Gaps, IntervalRule, Measure};
use crate::order::Bin;
use crate::{Binning, Forecasts, Result};

options! {
    /// The weighted mean of a power of the bins' gaps. By default it is ECE.
    BinnedError {
        /// The bins.
        binning: Binning = Binning::Uniform(10),
        /// The power. Infinity gives the largest gap, MCE.
        norm: f64 = 1.0,
    }
}

impl Measure for BinnedError {
    fn value(&self, forecasts: &Forecasts) -> Result<f64> {
        check_norm(self.norm)?;
        Ok(plugin_error(&self.binning.occupied(forecasts)?, self.norm))
    }

    fn interval_rule(&self) -> IntervalRule {
        let gaps = Gaps::Binned { binning: self.binning.clone(), norm: self.norm };
        if self.norm.is_finite() {
            IntervalRule::Norm { gaps, squared: false }
        } else {
            IntervalRule::None
        }
    }
}

pub(super) fn gap(bin: &Bin) -> f64 {
    (bin.rate() - bin.mean_score()).abs()
}

pub(super) fn check_norm(norm: f64) -> Result<()> {
    ensure!(norm >= 1.0, BadOption, in "norm", "norm must be at least 1, got {norm}");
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

pub(crate) fn plugin_error(bins: &[Bin], norm: f64) -> f64 {
    power_mean(bins.iter().map(|bin| (gap(bin), bin.weight)), norm)
}

/// ECE: the weighted mean gap over equal-width bins.
///
/// ```
/// let forecasts = calibre::Forecasts::new(&[0.0, 0.0, 0.5, 0.5], &[1, 0, 1, 0])?;
/// assert_eq!(calibre::measure::expected_calibration_error(&forecasts, 10)?, 0.25);
/// # Ok::<(), calibre::Error>(())
/// ```
pub fn expected_calibration_error(forecasts: &Forecasts, n_bins: usize) -> Result<f64> {
    BinnedError::default().binning(Binning::Uniform(n_bins)).value(forecasts)
}

/// The non-empty bins, one list for each figure.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BinTable {
    /// Rows of positive weight.
    pub counts: Array1<i64>,
    /// Total weights.
    pub weights: Array1<f64>,
    /// Least predictions.
    pub lows: Array1<f64>,
    /// Greatest predictions.
    pub highs: Array1<f64>,
    /// Mean predictions.
    pub predictions: Array1<f64>,
    /// Event rates.
    pub rates: Array1<f64>,
}

/// The data of a binned reliability diagram.
pub fn bin_table(forecasts: &Forecasts, binning: &Binning) -> Result<BinTable> {
    let bins = binning.with_extremes(forecasts)?;
    let list = |figure: &dyn Fn(&Bin) -> f64| bins.iter().map(figure).collect();
    Ok(BinTable {
        counts: bins.iter().map(|bin| bin.rows as i64).collect(),
        weights: list(&|bin| bin.weight * forecasts.info.weights.unit),
        lows: list(&|bin| bin.low),
        highs: list(&|bin| bin.high),
        predictions: list(&Bin::mean_score),
        rates: list(&Bin::rate),
    })
}
