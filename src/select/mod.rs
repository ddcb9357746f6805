//! Cross-validation: folds, the tuning of penalties, and the automatic choice of method.

mod auto;
mod folds;
mod split;
mod tuning;

pub(crate) use auto::fit_auto;
pub use auto::{AutoOptions, Preserve};
pub(crate) use folds::ClassFolds;
pub use split::{assign_folds, split_rows, thin_folds};
pub use tuning::{NearlyIsotonicOptions, Scoring, SplineOptions};
pub(crate) use tuning::{tuned_nearly_isotonic, tuned_spline};
