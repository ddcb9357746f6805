//! Fitted maps: how they are applied, and what makes a saved one valid.
//!
//! `docs/file-format.md` gives each variant's formula, in the names of its fields.

#![allow(missing_docs, reason = "the fields are the terms of those formulas")]

mod binary;
mod classes;
mod curve;
mod encoding;
mod labels;
mod leader;
mod lowering;
mod program;
mod ranges;
mod refinement;
mod segments;
mod spline;

pub use binary::{BinaryMap, Feature};
pub(crate) use binary::{apply_binary, times_odds};
#[cfg(feature = "python")]
pub(crate) use classes::map_tiles;
pub use classes::{Part, Step};
pub(crate) use classes::{apply_classes, apply_steps, check_steps, multiply};
pub(crate) use curve::single_rounding;
pub use curve::{Curve, OutOfBounds, StepFunction};
pub use encoding::Encoding;
pub(crate) use encoding::OTHER_BIN;
pub(crate) use labels::{apply_labels, label_log_odds};
pub(crate) use lowering::lower;
pub use program::{Form, Operation, Program};
pub use refinement::Refinement;
pub(crate) use refinement::{SHAPE_TERMS, Shapes};
pub(crate) use segments::{BATCH, MAX_SLOPE_LOGIT, log_odds};
pub use segments::{Correction, Segments, Tree};
use serde::{Deserialize, Serialize};
pub use spline::{Basis, Link, Spline};
pub(crate) use spline::{Polynomial, combine, evaluate};

use crate::Result;
use crate::data::ClassOrder;

/// What a fit leaves. It holds no training rows beyond its own knots.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Map {
    /// From the event's score to its probability.
    Binary(BinaryMap),
    /// From a row of scores to a row of probabilities.
    Steps(Vec<Step>),
    /// From each label's score to its probability: `shared`, then its own intercept and slope on the log odds.
    Labels { shared: BinaryMap, lines: Vec<[f64; 2]> },
}

impl Map {
    /// The steps, without the one around them that only keeps the predicted class.
    fn inner_steps(&self) -> &[Step] {
        match self {
            Self::Steps(steps) => {
                if let [Step::KeepLeader { steps }] = &steps[..] {
                    steps
                } else {
                    steps
                }
            }
            _ => &[],
        }
    }

    /// Puts the classes' parameters into the order of the caller's columns.
    pub(crate) fn restore_order(&mut self, order: &ClassOrder) {
        if let Self::Steps(steps) = self {
            classes::restore_order(steps, order);
        }
    }

    /// What the logits are divided by, after temperature, vector or matrix scaling.
    pub fn temperature(&self) -> Option<f64> {
        let temperatures = self.inner_steps().iter().filter_map(|step| match step {
            Step::Softmax { temperature } => Some(*temperature),
            _ => None,
        });
        temperatures.reduce(|product, next| product * next)
    }

    /// The `f` in `ln(p + f)` of a map that starts from logarithms of probabilities. Otherwise 0.
    pub fn floor(&self) -> f64 {
        if let Some(BinaryMap::Logistic { floor, .. }) = self.binary() {
            return *floor;
        }
        let mut steps = self
            .inner_steps()
            .iter()
            .skip_while(|step| matches!(step, Step::Normalize | Step::Reweight { .. }));
        if let Some(Step::Log { floor }) = steps.next() { *floor } else { 0.0 }
    }

    /// A binary map, within any shift or clamp.
    pub(crate) fn binary(&self) -> Option<&BinaryMap> {
        if let Self::Binary(map) = self { Some(map.inner()) } else { None }
    }

    /// After vector scaling the scales, or after matrix scaling the matrix row by row; and the biases.
    pub fn affine(&self) -> Option<(&[f64], &[f64])> {
        self.inner_steps().iter().find_map(|step| match step {
            Step::Vector { scales: weights, biases } | Step::Matrix { matrix: weights, biases } => {
                Some((&weights[..], &biases[..]))
            }
            _ => None,
        })
    }

    /// The step function, after histogram binning.
    pub fn step_function(&self) -> Option<&StepFunction> {
        match self {
            Self::Binary(BinaryMap::Steps { steps } | BinaryMap::Bins { steps }) => Some(steps),
            _ => None,
        }
    }

    /// The spline before its link, after a spline fit.
    pub fn spline(&self) -> Option<&Spline> {
        if let BinaryMap::Spline { spline, .. } = self.binary()? { Some(spline) } else { None }
    }

    /// The knots, after any of the isotonic fits.
    pub fn curve(&self) -> Option<&Curve> {
        if let Self::Binary(BinaryMap::Curve { curve, .. }) = self { Some(curve) } else { None }
    }

    /// The intercept and the slopes of the log odds, after Platt scaling or beta calibration.
    pub fn coefficients(&self) -> Option<(f64, &[f64])> {
        match self.binary()? {
            BinaryMap::Logistic { intercept, slopes, .. } => Some((*intercept, slopes)),
            _ => None,
        }
    }
}

/// Coefficients of a saved map must be small enough that no sum of products overflows.
pub(crate) fn check_coefficients<'a>(
    name: &str,
    values: impl IntoIterator<Item = &'a f64>,
) -> Result<()> {
    ensure!(
        values.into_iter().all(|value| value.abs() <= 1e200),
        Format,
        "its {name} are out of range"
    );
    Ok(())
}

fn check_floor(floor: f64) -> Result<()> {
    ensure!((0.0..=1.0).contains(&floor), Format, "its floor {floor} is not in [0, 1]");
    Ok(())
}

/// `(n q + 1/K) / (n + 1)`, as a slope and an intercept in `q`.
pub(crate) fn smoothing_line(size: f64, classes: usize) -> (f64, f64) {
    // Past this size the line would round a certain forecast back to 1.
    let size = size.min(1e15);
    (size / (size + 1.0), 1.0 / (classes as f64 * (size + 1.0)))
}
