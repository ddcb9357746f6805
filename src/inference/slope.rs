//! The calibration slope and intercept (Cox 1958).

use serde::Serialize;

use crate::Result;
use crate::data::Forecasts;
use crate::map::Feature;
use crate::methods::fitting::{Logistic, LogisticFit, Regressions};
use crate::order::{Cases, Noise};

/// Logistic regressions of the outcomes on the forecasts' logits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Slope {
    /// 1 if calibrated, under 1 if too extreme, over 1 if too timid. NaN for one distinct score.
    pub slope: f64,
    /// The slope's standard error.
    pub slope_se: f64,
    /// With the slope held at 1: 0 if calibrated, negative if the forecasts are too high.
    pub intercept: f64,
    /// The intercept's standard error.
    pub intercept_se: f64,
}

/// Fits both regressions by maximum likelihood. With sampling weights or clusters, the standard
/// errors are sandwich estimates.
pub fn calibration_slope(sample: &Forecasts) -> Result<Slope> {
    let crate::Names { scores, labels, .. } = sample.scores.names;
    let cases =
        (!Cases::are_counted(sample)).then(|| Cases::of(sample, "a standard error")).transpose()?;
    let [(intercept, of_intercept), (slope, of_slope)] = coefficients(sample, cases.as_ref())?;
    let survey = sample.survey()?;
    ensure!(
        !survey.has_one_class(),
        Unsuitable,
        "{labels} holds only one class, so there is no slope; it needs both"
    );
    ensure!(
        survey.lowest == survey.highest
            || !slope.is_nan()
            || Regressions::on(sample)?.extremes.overlap(),
        Unsuitable,
        "{scores} separates the classes perfectly, so the slope is infinite; use more rows, or calibration_test"
    );
    ensure!(
        intercept.is_finite() && of_intercept.variance.is_finite(),
        Unsuitable,
        "the intercept has no standard error here; use more rows or groups, or mean_calibration_error"
    );
    Ok(Slope {
        slope,
        slope_se: of_slope.variance.sqrt(),
        intercept,
        intercept_se: of_intercept.variance.sqrt(),
    })
}

/// The intercept at slope 1, and the slope. Counted cases need no `cases`.
pub(crate) fn coefficients(sample: &Forecasts, cases: Option<&Cases>) -> Result<[(f64, Noise); 2]> {
    let absent = (f64::NAN, Noise { variance: f64::NAN, freedom: f64::INFINITY });
    let regressions = Regressions::on(sample)?;
    let (extremes, survey) = (regressions.extremes, sample.survey()?);
    if survey.has_one_class() {
        return Ok([absent; 2]);
    }
    let model = Logistic {
        features: [Feature::Logit],
        smooth_targets: false,
        monotone: false,
        unit_slopes: false,
    };
    // A correct 0 or 1 adds nothing to the likelihood. A floor would bend the other rows' logits.
    let floor = (!extremes.include_a_certain_miss()).then_some(0.0);
    let free = extremes.overlap().then(|| regressions.fit(model, floor)).transpose()?;
    let floor = free.as_ref().map(|free| free.floor).or(floor);
    let held = regressions.fit(Logistic { unit_slopes: true, ..model }, floor)?;
    let judged = |fit: &LogisticFit<1>, is_slope: bool| {
        let value = if is_slope { fit.slopes[0] } else { fit.intercept };
        match cases.filter(|_| !Cases::are_counted(sample)) {
            _ if !fit.standard_error.is_finite() || fit.standard_error == 0.0 => absent,
            Some(cases) => (value, sandwich(cases, fit, is_slope)),
            None => (value, Noise { variance: fit.standard_error.powi(2), ..absent.1 }),
        }
    };
    Ok([judged(&held, false), free.map_or(absent, |free| judged(&free, true))])
}

fn sandwich(cases: &Cases, fit: &LogisticFit<1>, is_slope: bool) -> Noise {
    let logit = |p: f64| ((p + fit.floor).max(1e-300) / (1.0 - p + fit.floor).max(1e-280)).ln();
    let fitted = Vec::from_iter(cases.rows.iter().map(|row| {
        let logit = logit(row.score);
        (logit, 1.0 / (1.0 + (-fit.intercept - fit.slopes[0] * logit).exp()))
    }));
    let curvature = |term: &dyn Fn(f64) -> f64| -> f64 {
        cases
            .rows
            .iter()
            .zip(&fitted)
            .map(|(row, &(logit, q))| row.weight * q * (1.0 - q) * term(logit))
            .sum()
    };
    let centre = curvature(&|logit| logit) / curvature(&|_| 1.0);
    let lever = |logit: f64| if is_slope { logit - centre } else { 1.0 };
    let information = curvature(&|logit| lever(logit).powi(2));
    cases.noise(|index, _| {
        let (logit, q) = fitted[index];
        [-q, 1.0 - q].map(|residual| residual * lever(logit) / information)
    })
}
