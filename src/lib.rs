//! Probability calibration: learn whether a classifier's "80%" means 80%, and correct it.
//!
//! This crate is the core of the `calibre` Python package, and works without Python. A
//! [`Calibrator`] saved from either language gives the same bits in the other.
//!
//! ```
//! use calibre::measure::expected_calibration_error;
//! use calibre::{Calibrator, Method, Sample, ScoreKind, Scores};
//!
//! // A model that says 90% and 10%, and is right three times in four.
//! let said = [0.9, 0.9, 0.9, 0.9, 0.1, 0.1, 0.1, 0.1];
//! let happened = [1, 1, 1, 0, 0, 0, 0, 1];
//! let error = expected_calibration_error(&Sample::forecasts(&said, &happened)?, 10)?;
//! assert!((error - 0.15).abs() < 1e-12);
//!
//! let method = Method::Temperature { max_log_temperature: 10.0 };
//! let scores = Scores::new(&said[..], ScoreKind::Probabilities);
//! let (calibrator, _warnings) = Calibrator::fit(&method, scores, happened[..].into(), None)?;
//! assert!((calibrator.transform_one(0.9)? - 0.75).abs() < 1e-6);
//! # Ok::<(), calibre::Error>(())
//! ```

#![warn(missing_docs)]

#[macro_use]
mod error;
#[macro_use]
mod exec;

mod calibrator;
mod file;
mod fit;
mod input;
mod isotonic;
pub mod limits;
mod map;
mod math;
pub mod measure;
mod order;
#[cfg(feature = "python")]
mod python;
pub mod resample;
mod scaling;
mod select;
mod summary;
#[cfg(test)]
mod testing;

pub use calibrator::{Calibrator, Description};
pub use error::{Error, Result};
pub use exec::{Progress, num_threads, set_num_threads, simd_name, watched};
pub use file::FORMAT_VERSION;
pub use fit::{IsotonicOptions, Method};
pub use input::{
    ClassSample, Column, Sample, ScoreKind, Scores, Table, Targets, labels_from_one_hot,
};
pub use isotonic::isotonic_regression;
pub use map::{Link, OutOfBounds};
pub use scaling::{Knots, adjust_prior};
pub use select::{
    AutoOptions, NearlyIsotonicOptions, Preserve, Scoring, SplineOptions, assign_folds, split_rows,
    thin_folds,
};
pub use summary::{ScoreSummary, WeightedRows};
