//! State of bounded size, for rows that arrive in batches.

mod evidence;
mod history;
mod monitor;
mod periods;
mod summary;

pub use history::ShiftPoint;
pub use monitor::{Batch, CalibrationMonitor, Drift};
pub use summary::{ScoreSummary, WeightedRows};
