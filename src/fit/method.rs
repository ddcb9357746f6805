//! The calibration methods and their settings.

use serde::Deserialize;

use crate::input::Targets;
use crate::map::OutOfBounds;
use crate::measure::Binning;
use crate::select::{AutoOptions, NearlyIsotonicOptions, SplineOptions};

/// Settings of isotonic regression.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct IsotonicOptions {
    /// The least fitted value.
    pub y_min: Option<f64>,
    /// The greatest fitted value.
    pub y_max: Option<f64>,
    /// Whether the fit rises or falls.
    pub increasing: bool,
    /// What to do with a score beyond those of the fit.
    pub out_of_bounds: OutOfBounds,
    /// Whether to keep forecasts off 0 and 1.
    pub smoothing: bool,
    /// Whether targets and outputs lie in [0, 1].
    pub clip_output: bool,
}

impl Default for IsotonicOptions {
    fn default() -> Self {
        Self {
            y_min: None,
            y_max: None,
            increasing: true,
            out_of_bounds: OutOfBounds::Clip,
            smoothing: false,
            clip_output: true,
        }
    }
}

/// A way to calibrate. Those from `Temperature` on take any number of classes.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// The least-squares monotone fit.
    Isotonic(IsotonicOptions),
    /// Isotonic regression without its flat stretches (Oron & Flournoy 2017).
    CenteredIsotonic {
        /// Whether to keep forecasts off 0 and 1.
        smoothing: bool,
        /// Whether targets and outputs lie in [0, 1].
        clip_output: bool,
    },
    /// Isotonic regression with a least increment.
    Relaxed {
        /// The least rise from one distinct score to the next.
        min_increment: f64,
        /// Whether to keep forecasts off 0 and 1.
        smoothing: bool,
        /// Whether targets and outputs lie in [0, 1].
        clip_output: bool,
    },
    /// Regression that pays for each fall.
    NearlyIsotonic(NearlyIsotonicOptions),
    /// A monotone penalised spline.
    Spline(SplineOptions),
    /// Logistic regression on the logit, with Platt's targets.
    Platt,
    /// Logistic regression on `ln p` and `-ln(1 - p)` (Kull, Silva Filho & Flach 2017).
    Beta,
    /// Each bin's event rate.
    Histogram {
        /// The bins.
        #[serde(flatten)]
        binning: Binning,
        /// Whether to keep forecasts off 0 and 1.
        smoothing: bool,
    },
    /// The inductive Venn-Abers predictor.
    VennAbers,
    /// `softmax(logits / T)`.
    Temperature {
        /// The bound on `|ln T|`; 10 is usual.
        max_log_temperature: f64,
    },
    /// A temperature, then a scale and a bias for each class.
    Vector {
        /// Whether the classes share one scale.
        shared_scale: bool,
    },
    /// A temperature, then a matrix and biases.
    Matrix,
    /// A binary method for each class against the rest, with rows normalised.
    PerClass {
        /// The binary method.
        each: Box<Method>,
        /// Whether it gets logits as they are, and not their softmax.
        on_logits: bool,
        /// Whether to keep forecasts off 0.
        smoothing: bool,
    },
    /// A blend of methods, chosen by cross-validation.
    Auto(AutoOptions),
}

impl Method {
    /// Centered isotonic regression with its textbook values.
    pub const CENTERED: Self = Self::CenteredIsotonic { smoothing: false, clip_output: true };

    pub(crate) fn takes_classes(&self) -> bool {
        matches!(
            self,
            Self::Temperature { .. }
                | Self::Vector { .. }
                | Self::Matrix
                | Self::PerClass { .. }
                | Self::Auto(_)
        )
    }

    /// Whether the method reads scores as probabilities or logits, and not just as ranks.
    pub(crate) fn needs_a_scale(&self) -> bool {
        self.takes_classes() || matches!(self, Self::Platt | Self::Beta | Self::Histogram { .. })
    }

    pub(crate) fn targets(&self) -> Targets {
        match self {
            Self::Isotonic(IsotonicOptions { clip_output: false, .. })
            | Self::CenteredIsotonic { clip_output: false, .. }
            | Self::Relaxed { clip_output: false, .. }
            | Self::NearlyIsotonic(NearlyIsotonicOptions { clip_output: false, .. })
            | Self::Spline(SplineOptions { clip_output: false, .. }) => Targets::Real,
            _ => Targets::Soft,
        }
    }
}
