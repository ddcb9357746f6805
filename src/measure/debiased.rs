//! The debiased calibration error (Kumar, Liang & Ma 2019).

use super::binned::gap;
use super::{Gaps, IntervalRule, Measure};
use crate::order::Pool;
use crate::{Binning, Forecasts, Result};

options! {
    /// The root mean squared gap over equal-mass bins, less its sampling noise.
    DebiasedError {
        /// The number of bins.
        n_bins: usize = 15,
        /// Whether to give the unbiased square, which can be negative.
        squared: bool = false,
    }
}

impl Measure for DebiasedError {
    fn value(&self, forecasts: &Forecasts) -> Result<f64> {
        forecasts.weights.require_counts("the debiased error")?;
        let square = debiased_square(&Binning::Quantile(self.n_bins).occupied(forecasts)?);
        Ok(if self.squared { square } else { square.max(0.0).sqrt() })
    }

    fn interval_rule(&self) -> IntervalRule {
        let gaps = Gaps::Binned { binning: Binning::Quantile(self.n_bins), norm: 2.0 };
        IntervalRule::Norm { gaps, squared: self.squared }
    }
}

pub(crate) fn debiased_square(bins: &[Pool]) -> f64 {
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
