//! Measures of calibration: scores, binned and smooth errors, and decompositions.
//!
//! ```
//! use calibre::measure::{BinnedError, Metric};
//! use calibre::ndarray::array;
//! use calibre::{By, Data, Scores};
//!
//! let said = array![[0.75, 0.25, 0.0], [0.75, 0.25, 0.0]];
//! let data = Data::new(Scores::probabilities(&said), &[0, 1])?;
//! assert_eq!(Metric::from(BinnedError::default()).mean_over(&data, By::TopLabel)?, 0.25);
//! # Ok::<(), calibre::Error>(())
//! ```

mod binned;
mod corp;
mod debiased;
mod mean;
mod proper;
mod ranks;
mod risk_coverage;
mod smooth;
mod sweep;
mod top_label;

pub use binned::{BinTable, BinnedError, bin_table, expected_calibration_error};
pub(crate) use binned::{plugin_error, power_mean};
pub use corp::{
    Decomposition, Recalibrated, Reliability, decomposition, recalibrated, reliability,
};
pub use debiased::DebiasedError;
pub(crate) use debiased::debiased_square;
pub use mean::{MeanError, mean_calibration_error};
pub(crate) use proper::is_scored_as_binary;
pub use proper::{MeanScore, brier_score, log_loss, mean_score};
pub use ranks::{
    Named, Plateau, count_distinct, plateaus, plateaus_by_score, rank_inversion_rate, spearman,
    tie_preservation,
};
pub use risk_coverage::{RiskCoverage, risk_coverage};
pub(crate) use smooth::Residuals;
pub use smooth::{SmoothError, Smoothed, smooth_calibration_error};
pub(crate) use sweep::sweep_ties;
pub use sweep::{Sweep, SweepError, sweep_calibration_error};
pub use top_label::top_label;

pub use crate::loss::{LOG_CLIP, ScoringRule};
use crate::{Binning, By, Data, Forecasts, Result};

one_of! {
    /// A measure of binary forecasts that is one number, with its options.
    Metric, fn inner() -> dyn Measure {
        BinnedError,
        DebiasedError,
        MeanError,
        MeanScore,
        SmoothError,
        SweepError,
    }
}

impl Metric {
    /// Its value for some forecasts.
    pub fn of(&self, forecasts: &Forecasts) -> Result<f64> {
        self.inner().value(forecasts)
    }

    /// The plain mean of its values for the slices of some data.
    pub fn mean_over(&self, data: &Data, by: By) -> Result<f64> {
        let values = data.map_slices(by, |_, slice| self.of(slice))?;
        Ok(values.iter().sum::<f64>() / values.len() as f64)
    }
}

/// What every metric says of itself.
pub(crate) trait Measure {
    fn value(&self, forecasts: &Forecasts) -> Result<f64>;
    fn interval_rule(&self) -> IntervalRule;
}

/// The kind of interval that keeps its coverage for a metric.
pub(crate) enum IntervalRule {
    /// The usual ones, for a mean over rows.
    Mean(ScoringRule),
    /// The triangle interval, for a norm of gaps or its square.
    Norm {
        gaps: Gaps,
        squared: bool,
    },
    None,
}

/// How residuals become the gaps of a norm.
pub(crate) enum Gaps {
    Binned { binning: Binning, norm: f64 },
    Smooth { bandwidth: Option<f64> },
}
