//! State of bounded size, for rows that arrive in batches.

mod summary;

pub use summary::{ScoreSummary, WeightedRows};
