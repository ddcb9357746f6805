//! Figures with intervals that follow from their influence functions.

use serde::Serialize;

use crate::Result;
use crate::numeric::tails::{critical_value, student_tails};
use crate::order::{Cases, Noise};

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

pub(crate) fn check_level(level: f64) -> Result<()> {
    ensure!(
        level > 0.0 && level < 1.0,
        BadOption,
        "the level must be between 0 and 1, got {level}"
    );
    Ok(())
}

impl Noise {
    pub(crate) fn margin(&self, level: f64) -> f64 {
        critical_value(level, self.freedom) * self.variance.sqrt()
    }

    /// The chance of a figure this far from zero.
    pub(crate) fn p_value(&self, figure: f64) -> f64 {
        student_tails(super::test::standardize(figure, self.variance), self.freedom)
    }
}

impl Estimate {
    pub(crate) fn around(value: f64, noise: Noise, level: f64) -> Self {
        let margin = noise.margin(level);
        Self { value, lower: value - margin, upper: value + margin }
    }

    pub(crate) fn lies_within(&self, low: f64, high: f64) -> bool {
        low <= self.lower && self.upper <= high
    }
}

/// Observed over expected events. The interval is that of a Poisson count of like precision.
pub(crate) fn observed_expected(cases: &Cases, level: f64) -> Estimate {
    let (observed, expected, lightest) =
        cases.rows.iter().fold((0.0, 0.0, 1.0), |(observed, expected, lightest), row| {
            (
                observed + row.events,
                expected + row.weight * row.score,
                if row.weight < lightest { row.weight } else { lightest },
            )
        });
    let value = if expected > 0.0 { observed / expected } else { f64::NAN };
    if observed == 0.0 {
        let event = cases.total(|row| row.weight) / cases.effective_size(0..cases.rows.len());
        return Estimate {
            value,
            lower: value,
            upper: value - (1.0 - level).ln() * event / expected,
        };
    }
    let noise = cases.noise(|_, row| [-value * row.score, 1.0 - value * row.score]);
    // Equal outcomes show no noise, yet half of the lightest case could have gone the other way.
    let least = lightest * lightest / 2.0;
    let count =
        observed * observed / (noise.variance + if noise.variance < least { least } else { 0.0 });
    // Jeffreys' gamma quantiles, by Wilson and Hilferty's cube.
    let (shape, z) = (count + 0.5, critical_value(level, noise.freedom));
    let end = |z: f64| {
        let root = 1.0 - 1.0 / (9.0 * shape) + z / (3.0 * shape.sqrt());
        value * (shape * root.clamp(0.0, f64::INFINITY).powi(3) / count.max(f64::MIN_POSITIVE))
    };
    Estimate { value, lower: end(-z), upper: end(z) }
}
