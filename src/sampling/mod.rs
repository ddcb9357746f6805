//! What a sample's independent units are, and the variance of a figure over them.

mod cases;
mod cells;
mod censored;
mod censoring_weights;
mod units;
mod variance;

pub(crate) use cases::Cases;
pub(crate) use cells::Cells;
pub(crate) use censoring_weights::censoring_hazards;
pub(crate) use units::{Strata, Units};
pub(crate) use variance::{Influence, Variance, VarianceSum};
