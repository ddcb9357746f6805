//! The ways to calibrate. Each file holds one: its options, what it takes, and its fit.
//!
//! ```
//! use calibre::methods::{PerClass, Platt, Spline};
//!
//! let cubic = Spline::default().n_knots(Some(8)).alpha(Some(0.1));
//! let platt_for_each_class = PerClass::default().each(Box::new(Platt::default().into()));
//! ```

mod auto;
mod beta;
mod calibrator;
mod centered_isotonic;
pub(crate) mod fitting;
mod histogram;
mod isotonic;
mod matrix;
mod nearly_isotonic;
#[cfg(feature = "python")]
mod outside;
mod per_class;
mod per_label;
mod platt;
mod prior;
mod relaxed;
mod segments;
mod spline;
mod temperature;
mod vector;
mod venn_abers;

pub use auto::{Auto, Candidate, Preserve, Trial};
pub use beta::Beta;
pub use calibrator::{Calibrator, Origin, Schema};
pub use centered_isotonic::CenteredIsotonic;
pub use fitting::{Knots, Scoring, Warning};
pub use histogram::Histogram;
pub(crate) use isotonic::isotonic_curve;
#[cfg(feature = "python")]
pub(crate) use isotonic::isotonic_regression_into;
pub use isotonic::{Isotonic, isotonic_regression};
pub use matrix::Matrix;
pub use nearly_isotonic::NearlyIsotonic;
pub use per_class::PerClass;
pub use platt::Platt;
pub use prior::{adjust_mean, adjust_prior, estimate_prior};
#[cfg(feature = "python")]
pub(crate) use prior::{adjust_mean_into, adjust_prior_into};
pub use relaxed::Relaxed;
pub use segments::Change;
pub use spline::Spline;
pub use temperature::Temperature;
pub use vector::Vector;
pub use venn_abers::VennAbers;

one_of! {
    /// A way to calibrate, with its options.
    Method, fn inner() -> dyn fitting::Fit {
        Auto,
        Beta,
        CenteredIsotonic,
        Histogram,
        Isotonic,
        Matrix,
        NearlyIsotonic,
        PerClass,
        Platt,
        Relaxed,
        Spline,
        Temperature,
        Vector,
        VennAbers,
    }
}
