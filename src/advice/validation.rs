//! The figures that an external validation leads with, and what they add up to.

use serde::Serialize;

use super::Standards;
use crate::Result;
use crate::data::WeightKind;
use crate::inference::statistics::{Intercept, ObservedExpected, Slice, Slope};
use crate::inference::{Assessment, Estimate, Selection, Test, test_cases};

/// What the data say of calibration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The test rejects it.
    Miscalibrated,
    /// No fault is beyond chance, and the intervals put the intercept and the slope within the tolerance.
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
    pub(super) assessments: [Assessment; 3],
}

impl Validation {
    pub(super) fn of(slice: &Slice, selection: &Selection, level: f64) -> Result<Self> {
        let (sample, cases) = (slice.forecasts, slice.cases()?);
        let (summary, slope) = (sample.summary()?, slice.evaluate(&Slope {})?);
        let ((ratio, intercept), p_value) = crate::exec::join(
            4 * sample.len(),
            || Ok((slice.evaluate(&ObservedExpected {})?, slice.evaluate(&Intercept {})?)),
            || Ok(test_cases(cases, selection, Test::Bridge, 1)?.p_value),
        )?;
        let is_of_all_rows = sample.info.censoring.is_some() && ratio.value > 0.0;
        let is_counted = sample.info.weights.kind == WeightKind::Counts;
        Ok(Self {
            n: match sample.info.censoring {
                Some(part) => {
                    (0..sample.len()).filter(|&row| part.given_weight(row) > 0.0).count() as f64
                }
                None if is_counted => summary.weight,
                None => cases.rows.len() as f64,
            },
            observed: summary.events * sample.info.weights.unit,
            expected: if is_of_all_rows { summary.events / ratio.value } else { summary.score_sum }
                * sample.info.weights.unit,
            observed_expected: ratio.at(level),
            intercept: intercept.at(level),
            slope: slope.at(level),
            p_value,
            assessments: [ratio, intercept, slope],
        })
    }

    /// The verdict at this p-value, and the faults, which the intervals always show.
    pub(super) fn judge(
        &self,
        p_value: f64,
        auc: &Assessment,
        standards: Standards,
    ) -> (Verdict, Vec<Fault>) {
        let Standards { alpha, level, tolerance, .. } = standards;
        let faults_at = |alpha: f64| self.faults(auc.at(1.0 - alpha), alpha);
        let faults = faults_at(alpha.min(1.0 - level));
        if p_value < alpha {
            // The test has kept the error rate, so the intervals may now name the cause.
            return (
                Verdict::Miscalibrated,
                if faults.is_empty() { faults_at(1.0 - level) } else { faults },
            );
        }
        let is_close = self.intercept.lies_within(-tolerance, tolerance)
            && self.slope.lies_within(1.0 - tolerance, 1.0 / (1.0 - tolerance));
        let is_calibrated = is_close && faults.is_empty() && !p_value.is_nan();
        (if is_calibrated { Verdict::Calibrated } else { Verdict::Undecided }, faults)
    }

    /// The faults that are each beyond chance at `alpha`. Reversed scores explain all the rest.
    /// `auc` has its interval at that level.
    fn faults(&self, auc: Estimate, alpha: f64) -> Vec<Fault> {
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
