//! State of bounded size, for rows that arrive in batches.

mod monitor;
mod summary;

pub use monitor::{CalibrationMonitor, Drift};
pub use summary::{ScoreSummary, WeightedRows};
