//! The figures that an external validation leads with, and what they add up to.

use serde::Serialize;

use crate::Result;
use crate::data::WeightKind;
use crate::inference::statistics::{Intercept, ObservedExpected, Slice, Slope};
use crate::inference::{Assessment, Estimate, Test, test_cases};

/// How far from 0 the intercept of a calibrated model may be.
const INTERCEPT_TOLERANCE: f64 = 0.2;
/// And by what factor its slope may be from 1.
const SLOPE_TOLERANCE: f64 = 1.25;

/// What the data say of calibration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The test rejects it.
    Miscalibrated,
    /// The intervals put the intercept within ±0.2, and the slope within 0.8 to 1.25.
    Calibrated,
    /// Neither.
    Undecided,
}

/// A way in which forecasts are wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fault {
    /// Events have the lower scores.
    Reversed,
    /// They expect too many events.
    TooHigh,
    /// They expect too few.
    TooLow,
    /// The slope is under 1.
    Overconfident,
    /// The slope is over 1.
    Underconfident,
}

/// The level and the spread of some forecasts against their outcomes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Validation {
    /// The number of observed cases.
    pub n: f64,
    /// The events, in the units of the weights.
    pub observed: f64,
    /// The sum of the forecasts, in the same units.
    pub expected: f64,
    /// Their ratio.
    pub observed_expected: Estimate,
    /// With the slope held at 1.
    pub intercept: Estimate,
    /// Of the outcomes on the forecasts' logits.
    pub slope: Estimate,
    /// Of the default test.
    pub p_value: f64,
    /// Of the ratio, the intercept and the slope, for intervals at other levels.
    #[serde(skip)]
    assessments: [Assessment; 3],
}

impl Validation {
    pub(super) fn of(slice: &Slice, level: f64) -> Result<Self> {
        let (sample, cases) = (slice.forecasts, slice.cases()?);
        let (summary, slope) = (sample.summary()?, slice.evaluate(&Slope {})?);
        let ((ratio, intercept), p_value) = crate::exec::join(
            4 * sample.len(),
            || Ok((slice.evaluate(&ObservedExpected {})?, slice.evaluate(&Intercept {})?)),
            || Ok(test_cases(cases, Test::Bridge, 1).p_value),
        )?;
        let is_counted = sample.info.weights.kind == WeightKind::Counts;
        Ok(Self {
            n: if is_counted { summary.weight } else { cases.rows.len() as f64 },
            observed: summary.events * sample.info.weights.unit,
            expected: summary.score_sum * sample.info.weights.unit,
            observed_expected: ratio.at(level),
            intercept: intercept.at(level),
            slope: slope.at(level),
            p_value,
            assessments: [ratio, intercept, slope],
        })
    }

    pub(super) fn verdict(&self, p_value: f64, alpha: f64) -> Verdict {
        let is_close = self.intercept.lies_within(-INTERCEPT_TOLERANCE, INTERCEPT_TOLERANCE)
            && self.slope.lies_within(1.0 / SLOPE_TOLERANCE, SLOPE_TOLERANCE);
        match (p_value < alpha, is_close) {
            (true, _) => Verdict::Miscalibrated,
            (false, true) => Verdict::Calibrated,
            (false, false) => Verdict::Undecided,
        }
    }

    /// The faults that are each beyond chance at `alpha`. Reversed scores explain all the rest.
    /// `auc` has its interval at that level.
    pub(super) fn faults(&self, auc: Estimate, alpha: f64) -> Vec<Fault> {
        let runs_backwards = self.slope.value < 0.0 || self.slope.value.is_nan();
        if runs_backwards && auc.upper.max(auc.value) < 0.5 {
            return vec![Fault::Reversed];
        }
        let mut faults = Vec::new();
        let [ratio, intercept, slope] = self.assessments.map(|figure| figure.at(1.0 - alpha));
        let is_shifted =
            if intercept.value.is_nan() { ratio.excludes(1.0) } else { intercept.excludes(0.0) };
        if is_shifted {
            faults.push(if self.observed < self.expected { Fault::TooHigh } else { Fault::TooLow });
        }
        if slope.excludes(1.0) {
            faults.push(if self.slope.value < 1.0 {
                Fault::Overconfident
            } else {
                Fault::Underconfident
            });
        }
        faults
    }
}
