//! What a sample's independent units are, and the variance of a figure over them.

mod cases;
mod cells;
mod censored;
mod units;
mod variance;

pub(crate) use cases::Cases;
pub(crate) use cells::Cells;
pub(crate) use units::{Strata, Units};
pub(crate) use variance::{Influence, Variance, VarianceSum};
