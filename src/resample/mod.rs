//! Uncertainty by resampling: bands, intervals and paired comparisons of decisions.
//!
//! Each resample has its own random stream, so results do not depend on the threads.

mod bands;
mod bootstrap;
mod decisions;
mod draws;
mod interval;

pub use bands::{Band, confidence_band, consistency_band};
pub use bootstrap::{Metric, bootstrap};
pub use decisions::{Comparison, Policy, Task, compare_policies};
pub use draws::{Resampling, resample_rows};
pub use interval::{Interval, IntervalMethod, binomial_interval, interval_from_draws};
