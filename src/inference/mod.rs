//! Telling error from noise: tests, the calibration slope, bands and intervals.
//!
//! Each resample has its own random stream, so results do not depend on the threads.

mod bands;
mod bootstrap;
mod draws;
mod interval;
mod slope;
mod test;

pub use bands::{Band, confidence_band, consistency_band};
pub use bootstrap::{bootstrap, bootstrap_with};
pub(crate) use draws::Multinomial;
pub use draws::Resampling;
pub(crate) use interval::sorted;
pub use interval::{Interval, IntervalMethod, binomial_interval};
pub use slope::{Slope, calibration_slope};
pub(crate) use test::{CumulativeError, spiegelhalter};
pub use test::{Test, TestResult, calibration_test};
