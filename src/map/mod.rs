//! Fitted maps: how they are applied, and what makes a saved one valid.

mod binary;
mod classes;
mod curve;
mod spline;

pub(crate) use binary::{BinaryMap, Feature, apply_binary};
pub(crate) use classes::{
    Part, Step, apply_classes, apply_steps, check_steps, multiply, softmax, softmax_rows, take_logs,
};
pub use curve::OutOfBounds;
pub(crate) use curve::{Curve, Steps};
pub use spline::Link;
pub(crate) use spline::{Basis, Polynomial, Spline, combine, evaluate};

use crate::Result;

/// Coefficients of a saved map must be small enough that no sum of products overflows.
fn check_coefficients<'a>(name: &str, values: impl IntoIterator<Item = &'a f64>) -> Result<()> {
    ensure!(values.into_iter().all(|value| value.abs() <= 1e200), "its {name} are out of range");
    Ok(())
}

fn check_floor(floor: f64) -> Result<()> {
    ensure!((0.0..=1.0).contains(&floor), "its floor {floor} is not in [0, 1]");
    Ok(())
}

/// `(n q + 1/K) / (n + 1)`, as a slope and an intercept in `q`.
pub(crate) fn smoothing_line(size: f64, classes: usize) -> (f64, f64) {
    // Past this size the line would round a certain forecast back to 1.
    let size = size.min(1e15);
    (size / (size + 1.0), 1.0 / (classes as f64 * (size + 1.0)))
}
