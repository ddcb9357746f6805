//! The calibration slope and intercept (Cox 1958).

use serde::Serialize;

use crate::Result;
use crate::data::Forecasts;
use crate::map::Feature;
use crate::methods::fitting::{Extremes, Logistic, fit_logistic};

/// Logistic regressions of the outcomes on the forecasts' logits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Slope {
    /// 1 if calibrated, under 1 if too extreme, over 1 if too timid.
    pub slope: f64,
    /// The slope's standard error.
    pub slope_se: f64,
    /// With the slope held at 1: 0 if calibrated, negative if the forecasts are too high.
    pub intercept: f64,
    /// The intercept's standard error.
    pub intercept_se: f64,
}

/// Fits both regressions by maximum likelihood.
pub fn calibration_slope(sample: &Forecasts) -> Result<Slope> {
    sample.weights.require_counts("a standard error")?;
    let crate::Names { scores, labels, .. } = sample.scores.names;
    let extremes = Extremes::of(sample)?;
    let survey = sample.survey()?;
    ensure!(
        !survey.has_one_class(),
        Unsuitable,
        "{labels} holds only one class, so there is no slope; it needs both"
    );
    ensure!(
        survey.lowest < survey.highest,
        Unsuitable,
        "{scores} is constant, so there is no slope; use mean_calibration_error"
    );
    ensure!(
        !extremes.are_separated() && !extremes.are_reversed(),
        Unsuitable,
        "{scores} separates the classes perfectly, so the slope is infinite; use more rows, or calibration_test"
    );
    let model = Logistic {
        features: [Feature::Logit],
        smooth_targets: false,
        monotone: false,
        unit_slopes: false,
    };
    // A correct 0 or 1 adds nothing to the likelihood. A floor would bend the other rows' logits.
    let floor = (!extremes.include_a_certain_miss()).then_some(0.0);
    let free = fit_logistic(sample, &extremes, model, floor)?;
    let held =
        fit_logistic(sample, &extremes, Logistic { unit_slopes: true, ..model }, Some(free.floor))?;
    ensure!(
        free.standard_error.is_finite() && held.standard_error.is_finite(),
        Unsuitable,
        "{scores}'s logits hardly vary, so there is no slope; use mean_calibration_error"
    );
    Ok(Slope {
        slope: free.slopes[0],
        slope_se: free.standard_error,
        intercept: held.intercept,
        intercept_se: held.standard_error,
    })
}
