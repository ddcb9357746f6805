//! Calibration in the large.

use super::{Gaps, IntervalRule, Measure};
use crate::{Binning, Forecasts, Result};

options! {
    /// The gap between the mean prediction and the event rate.
    MeanError {}
}

impl Measure for MeanError {
    fn value(&self, forecasts: &Forecasts) -> Result<f64> {
        mean_calibration_error(forecasts)
    }

    fn interval_rule(&self) -> IntervalRule {
        IntervalRule::Norm {
            gaps: Gaps::Binned { binning: Binning::Uniform(1), norm: 1.0 },
            squared: false,
        }
    }
}

/// The gap between the mean prediction and the event rate.
pub fn mean_calibration_error(forecasts: &Forecasts) -> Result<f64> {
    let summary = forecasts.summary()?;
    Ok((summary.mean_score() - summary.base_rate()).abs())
}
