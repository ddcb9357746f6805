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
mod shares;
mod spline;
mod temperature;
mod vector;
mod venn_abers;

pub use auto::{Auto, Candidate, ClassChanges, Preserve, Trial};
pub(crate) use auto::{auto_gain, most_compared_cases};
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
pub use per_label::PerLabel;
pub use platt::Platt;
pub use prior::{PriorShift, adjust_mean, adjust_prior, estimate_prior};
#[cfg(feature = "python")]
pub(crate) use prior::{adjust_mean_into, adjust_prior_into};
pub use relaxed::Relaxed;
pub use segments::{Change, Segments};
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
        PerLabel,
        Platt,
        PriorShift,
        Relaxed,
        Segments,
        Spline,
        Temperature,
        Vector,
        VennAbers,
    }
}

impl Method {
    /// Refuses options that no data could make valid, as every fit does first.
    pub fn check(&self) -> crate::Result<()> {
        self.inner().check()
    }

    /// Its fit, for use on each of several `parts`, classes or labels, whose outputs go on to another step.
    fn binary_fit(&self, parts: &str) -> crate::Result<&dyn fitting::FitBinary> {
        let fitting::Engine::Binary(fit) = self.inner().engine() else {
            refuse!(
                BadOption,
                "the {parts} need a binary calibrator, such as Platt's or the centered isotonic one"
            );
        };
        ensure!(
            !matches!(self, Self::Isotonic(options) if options.out_of_bounds == crate::map::OutOfBounds::Nan),
            BadOption,
            "an out_of_bounds of nan cannot give probabilities of several {parts}; use clip or raise"
        );
        self.check().map(|()| fit)
    }
}
