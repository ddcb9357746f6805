//! Calibrators that minimise a log loss over a few parameters, and their solvers.

mod affine;
mod floor;
mod lbfgs;
mod logistic;
mod newton;
mod prior;
mod spline;
mod temperature;

pub(crate) use affine::{Affine, Prepared};
pub(crate) use logistic::{Extremes, Logistic, fit_logistic};
pub use prior::adjust_prior;
pub use spline::Knots;
pub(crate) use spline::{SplineProblem, fit_spline, place_knots};
pub(crate) use temperature::{Temperature, TemperatureRules, fit_temperature};
