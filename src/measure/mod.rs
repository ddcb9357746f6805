//! Measures of calibration: scores, binned and smooth errors, decompositions and tests.

mod bins;
mod classwise;
mod corp;
mod errors;
mod profile;
mod ranks;
mod report;
mod scores;
mod significance;
mod slope;
mod smooth;
mod sweep;

pub use bins::{BinTable, Binning, Strategy, bin_table};
pub(crate) use bins::{bins_of_ties, equal_mass, equal_width_bin, occupied_bins};
pub use classwise::{
    Estimator, classwise_decomposition, classwise_ece, classwise_reliability, top_label,
    top_label_ece,
};
pub use corp::{
    Decomposition, Recalibrated, Reliability, decomposition, recalibrated, reliability,
};
pub(crate) use errors::power_mean;
pub use errors::{
    debiased_squared_error, expected_calibration_error, maximum_calibration_error,
    mean_calibration_error, plugin_calibration_error,
};
pub use profile::{Profile, Recommendation, profile};
pub use ranks::{
    Named, Plateau, count_distinct, plateaus, plateaus_by_score, rank_inversion_rate, spearman,
    tie_preservation,
};
pub use report::{ClassReport, Report, class_report, report};
pub(crate) use scores::class_losses;
pub use scores::{LOG_CLIP, Score, brier_score, mean_class_score, mean_score};
pub use significance::{Test, TestResult, calibration_test};
pub use slope::{Slope, calibration_slope};
pub(crate) use smooth::Residuals;
pub use smooth::{SmoothError, smooth_calibration_error};
pub use sweep::{SweepError, sweep_calibration_error};
