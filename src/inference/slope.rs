//! The calibration slope and intercept (Cox 1958).

use serde::Serialize;

use crate::Result;
use crate::data::{Forecasts, ScoreKind};
use crate::exec::{self, LANES, load, store};
use crate::map::Feature;
use crate::methods::fitting::{Logistic, LogisticFit, Regressions};
use crate::numeric::to_probabilities;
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
    let summary = sample.summary()?;
    ensure!(
        !summary.has_one_class(),
        Unsuitable,
        "{labels} holds only one class, so there is no slope; it needs both"
    );
    ensure!(
        summary.lowest == summary.highest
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
    let (extremes, summary) = (regressions.extremes, sample.summary()?);
    if summary.has_one_class() {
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
    let cases = cases.filter(|_| !Cases::are_counted(sample));
    let logits = cases.map(|cases| logits(cases, held.floor)).transpose()?.unwrap_or_default();
    let judged = |fit: &LogisticFit<1>, is_slope: bool| {
        let value = if is_slope { fit.slopes[0] } else { fit.intercept };
        match cases {
            _ if !fit.standard_error.is_finite() || fit.standard_error == 0.0 => absent,
            Some(cases) => (value, sandwich(cases, &logits, fit, is_slope)),
            None => (value, Noise { variance: fit.standard_error.powi(2), ..absent.1 }),
        }
    };
    let both = exec::join(
        8 * logits.len(),
        || Ok(judged(&held, false)),
        || Ok(free.as_ref().map_or(absent, |free| judged(free, true))),
    )?;
    Ok(both.into())
}

fn sandwich(cases: &Cases, logits: &[f64], fit: &LogisticFit<1>, is_slope: bool) -> Noise {
    let mut fitted =
        Vec::from_iter(logits.iter().map(|logit| fit.intercept + fit.slopes[0] * logit));
    to_probabilities(&mut fitted);
    let curvatures =
        || cases.rows.iter().zip(&fitted).map(|(row, q)| row.weight * q * (1.0 - q)).zip(logits);
    let (total, moment) = curvatures()
        .fold((0.0, 0.0), |(total, moment), (own, logit)| (total + own, moment + own * logit));
    let lever = |logit: f64| if is_slope { logit - moment / total } else { 1.0 };
    let information = if is_slope {
        curvatures().map(|(own, &logit)| own * lever(logit).powi(2)).sum()
    } else {
        total
    };
    cases.noise(|index, _| {
        let (q, pull) = (fitted[index], lever(logits[index]) / information);
        [-q * pull, (1.0 - q) * pull]
    })
}

fn logits(cases: &Cases, floor: f64) -> Result<Vec<f64>> {
    let mut logits = exec::from_fn(cases.rows.len(), |index| cases.rows[index].score)?;
    exec::fill(&mut logits, |_, scores| {
        vectorized!(simd => for chunk in scores.chunks_mut(LANES) {
            store(Feature::Logit.of(load(simd, chunk, 0.5), ScoreKind::Probabilities, floor), chunk);
        })
    })?;
    Ok(logits)
}
