//! Probability calibration: learn whether a classifier's "80%" means 80%, and correct it.
//!
//! This crate is the core of the `calibre` Python package, and works without Python. A
//! [`Calibrator`] saved from either language gives the same bits in the other.
//!
//! Say once what your arrays mean, in a [`Data`]. Then [`measure`] it, fit one of the
//! [`methods`] to it, judge its noise by [`inference`], or ask for [`advice`].
//!
//! ```
//! use calibre::{Calibrator, Data, Scores, measure, methods};
//!
//! // A model that says 90% and 10%, and is right three times in four.
//! let said = [0.9, 0.9, 0.9, 0.9, 0.1, 0.1, 0.1, 0.1];
//! let happened = [true, true, true, false, false, false, false, true];
//! let data = Data::new(Scores::probabilities(&said), &happened)?;
//!
//! let error = measure::expected_calibration_error(&data.forecasts()?, 10)?;
//! assert!((error - 0.15).abs() < 1e-12);
//!
//! let calibrator = Calibrator::fit(methods::Temperature::default(), &data)?;
//! assert!((calibrator.transform_one(0.9)? - 0.75).abs() < 1e-6);
//! assert!((calibrator.map().temperature().unwrap() - 2.0).abs() < 1e-5);
//! # Ok::<(), calibre::Error>(())
//! ```

#![warn(missing_docs)]

// Each module imports only from those above it, which `tests/layers.rs` checks.
#[macro_use]
mod error;

#[macro_use]
mod options;

pub mod limits;

#[macro_use]
mod exec;

mod numeric;

mod data;

mod order;

mod sampling;

pub mod map;

mod loss;

pub mod cv;

pub mod methods;

pub mod measure;

pub mod inference;

pub mod advice;

pub mod stream;

mod format;

#[cfg(feature = "python")]
mod python;

#[cfg(test)]
mod testing;

pub use data::{
    By, Censoring, CensoringDesign, Column, Data, Features, FollowUp, Forecasts, Level, Names,
    ScoreKind, Scores, Table, Task, WeightKind, Weights,
};
pub use error::{Cause, Error, Remedy, Result};
pub use exec::{Progress, num_threads, set_num_threads, simd_name, watched};
pub use format::{FORMAT_VERSION, Saved};
pub use methods::{Calibrator, Method};
pub use ndarray;
pub use order::Binning;
