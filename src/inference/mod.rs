//! Telling error from noise: tests, the calibration slope, bands and intervals.
//!
//! Each resample has its own random stream, so results do not depend on the threads.

mod bands;
mod bootstrap;
mod curve;
mod draws;
mod estimate;
mod evaluation;
mod interval;
mod pooling;
mod score_test;
mod selection;
pub mod statistics;
mod test;
mod walk;

pub use bands::{Band, confidence_band, consistency_band};
pub use bootstrap::{bootstrap, bootstrap_with};
pub(crate) use curve::smooth_cases;
pub use curve::{SmoothReliability, Smoothing, smooth_reliability};
pub(crate) use draws::Resampler;
pub use draws::Resampling;
pub use estimate::Estimate;
pub(crate) use estimate::{Assessment, check_level};
pub use evaluation::{Difference, Evaluated, estimate};
pub(crate) use interval::sorted;
pub use interval::{Interval, IntervalMethod, bin_intervals, binomial_interval};
pub use pooling::{Pooled, Scale, pool};
pub(crate) use score_test::Deviate;
pub(crate) use selection::Selection;
pub use statistics::{Coefficients, calibration_slope};
pub use test::{Test, TestResult, calibration_test};
pub(crate) use test::{excess_of_events, test_cases, test_class};
