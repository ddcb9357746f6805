//! A figure with its interval, and the forms that an interval takes.

use serde::Serialize;

use crate::Result;
use crate::numeric::tails::critical_value;
use crate::sampling::Variance;

/// A figure with its confidence interval. What does not exist is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The figure.
    pub value: f64,
    /// The interval's lower end.
    pub lower: f64,
    /// Its upper end.
    pub upper: f64,
}

impl Estimate {
    pub(crate) fn around(value: f64, variance: Variance, level: f64) -> Self {
        Assessment { value, variance, shape: Shape::Symmetric }.at(level)
    }

    /// False where there is no interval.
    pub(crate) fn excludes(&self, value: f64) -> bool {
        value < self.lower || self.upper < value
    }

    pub(crate) fn lies_within(&self, low: f64, high: f64) -> bool {
        low <= self.lower && self.upper <= high
    }
}

pub(crate) fn check_level(level: f64) -> Result<()> {
    ensure!(
        level > 0.0 && level < 1.0,
        BadOption,
        in "level",
        "the level must be between 0 and 1, got {level}"
    );
    Ok(())
}

/// How a variance becomes an interval. A figure near a bound is skewed, and its interval must be too.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Symmetric,
    /// Symmetric in `ln(x)`, for a figure that is positive.
    Log,
    /// Symmetric in `ln(1 - x)`, for a figure under 1.
    LogOfComplement,
    /// Symmetric in `ln(x / (1 - x))`.
    LogOdds,
    /// Wilson's, for as many cases as would give this variance (Korn & Graubard 1998). A share of 0
    /// or 1 has no variance, and is taken to be of `most_cases`.
    Proportion {
        most_cases: f64,
    },
    /// That of a Poisson count of like precision. One more event would add `one_event` if its row
    /// had a typical weight, and `least_event` if it had the least.
    Count {
        one_event: f64,
        least_event: f64,
    },
    /// By the triangle inequality, from the `observed` norm less the mean norm of the `noise`.
    Norm {
        observed: f64,
        noise: f64,
    },
}

/// A figure with all that an interval at any level needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Assessment {
    pub value: f64,
    pub variance: Variance,
    pub shape: Shape,
}

impl Assessment {
    pub fn at(&self, level: f64) -> Estimate {
        let (value, variance) = (self.value, self.variance.value);
        let z = critical_value(level, self.variance.degrees_of_freedom);
        // A variance of zero says that the units are too few or too alike to show any.
        let margin = if variance > 0.0 { z * variance.sqrt() } else { f64::NAN };
        let [lower, upper] = [-1.0, 1.0].map(|side: f64| match self.shape {
            _ if variance.is_nan() => f64::NAN,
            Shape::Symmetric => value + side * margin,
            Shape::Log => value * (side * margin / value).exp(),
            Shape::LogOfComplement => 1.0 - (1.0 - value) * (-side * margin / (1.0 - value)).exp(),
            Shape::LogOdds => {
                1.0 / (1.0 + (1.0 / value - 1.0) * (-side * margin / (value * (1.0 - value))).exp())
            }
            Shape::Proportion { most_cases } => {
                let cases = value * (1.0 - value) / variance;
                wilson_bound(value, if cases.is_normal() { cases } else { most_cases }, side * z)
            }
            Shape::Count { one_event, .. } if value == 0.0 => {
                -(1.0 - level).ln() * one_event * side.max(0.0)
            }
            Shape::Count { least_event, .. } => {
                // Equal outcomes show no noise, yet half of one case could have gone the other way.
                let least = least_event * least_event / 2.0;
                let count = value * value / (variance + if variance < least { least } else { 0.0 });
                // Jeffreys' gamma quantiles, by Wilson and Hilferty's cube.
                let shape = count + 0.5;
                let root = 1.0 - 1.0 / (9.0 * shape) + side * z / (3.0 * shape.sqrt());
                value * shape * root.max(0.0).powi(3) / count.max(f64::MIN_POSITIVE)
            }
            Shape::Norm { observed, noise } if side < 0.0 => {
                (observed - noise - z * variance.sqrt()).clamp(0.0, value)
            }
            Shape::Norm { observed, .. } => (observed + z * variance.sqrt()).min(1.0).max(value),
        });
        Estimate { value, lower, upper }
    }
}

/// The end of Wilson's (1927) interval that lies `z` standard errors from a share of `cases`.
pub(super) fn wilson_bound(share: f64, cases: f64, z: f64) -> f64 {
    let spread = z * (cases * share * (1.0 - share) + z * z / 4.0).sqrt();
    let bound = ((share * cases + z * z / 2.0 + spread) / (cases + z * z)).clamp(0.0, 1.0);
    if z < 0.0 { bound.min(share) } else { bound.max(share) }
}
