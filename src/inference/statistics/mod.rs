//! Every figure that can be estimated, each with how uncertain it is.
//!
//! A statistic gives its value on one slice of the data, and each row's influence on it. Variances,
//! groups and paired differences then come from [`estimate`](super::estimate()), the same for all.

mod auc;
mod aurc;
mod errors;
mod net_benefit;
mod ratio;
mod regression;
mod scores;
mod slice;

pub use auc::Auc;
pub use aurc::Aurc;
pub use errors::{CalibrationError, ClasswiseError, Ici};
pub use net_benefit::NetBenefit;
pub use ratio::ObservedExpected;

pub use regression::{Coefficients, Intercept, Slope, calibration_slope};
pub use scores::{Accuracy, ScaledBrier};
pub(crate) use slice::Slice;

use super::estimate::Shape;
use crate::Result;
pub use crate::measure::MeanScore;
use crate::sampling::{Influence, Variance};

one_of! {
    /// A figure, with its options. Past two classes, those of binary forecasts are of the top label.
    Statistic, fn inner() -> dyn Evaluate {
        Accuracy,
        Auc,
        Aurc,
        CalibrationError,
        ClasswiseError,
        Ici,
        Intercept,
        MeanScore,
        NetBenefit,
        ObservedExpected,
        ScaledBrier,
        Slope,
    }
}

/// What every statistic implements.
pub(crate) trait Evaluate: Sync {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>>;
}

/// A statistic on one slice.
pub(crate) struct Figure<'a> {
    /// NaN if it does not exist there.
    pub value: f64,
    pub shape: Shape,
    /// One that is known without the variance loop: from a model's likelihood, or of a norm.
    pub variance: Option<Variance>,
    /// A figure that is smooth in the rows has these. Only such a one has paired differences.
    pub influences: Option<Influences<'a>>,
}

/// Hands the influence of every weighted row to a receiver, some rows at a time.
pub(crate) type Influences<'a> =
    Box<dyn Fn(&mut (dyn FnMut(&[Influence]) + Send)) -> Result<()> + 'a>;

impl<'a> Figure<'a> {
    /// A figure for which no sound method gives an interval.
    pub fn bare(value: f64) -> Self {
        Self { value, shape: Shape::Symmetric, variance: None, influences: None }
    }

    pub fn smooth(value: f64, shape: Shape, influences: Influences<'a>) -> Self {
        Self { value, shape, variance: None, influences: value.is_finite().then_some(influences) }
    }
}
