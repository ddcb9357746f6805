//! The calibration slope and intercept (Cox 1958).

use serde::Serialize;

use super::{Evaluate, Figure, Shape, Slice};
use crate::Result;
use crate::data::{BLOCK, Block, Forecasts, ScoreKind};
use crate::map::Feature;
use crate::methods::fitting::{Logistic, LogisticFit, Regressions};
use crate::numeric::to_probabilities;
use crate::sampling::{Variance, VarianceSum};

options! {
    /// The `a` in `logit P(event) = a + logit(p)`. It is negative where the forecasts are too high.
    Intercept {}
}

options! {
    /// The `b` in `logit P(event) = a + b logit(p)`. It is under 1 where the forecasts are too extreme.
    Slope {}
}

/// Both regressions of a slice, by maximum likelihood. One that has no maximum is absent.
#[derive(Default)]
pub(super) struct Fits {
    /// With the slope held at 1.
    intercept: Option<LogisticFit<1>>,
    slope: Option<LogisticFit<1>>,
    is_separated: bool,
}

impl Fits {
    fn of(forecasts: &Forecasts) -> Result<Self> {
        if forecasts.summary()?.has_one_class() {
            return Ok(Self::default());
        }
        // Logits are used as they are, since their probabilities may be rounded to 0 or 1.
        let logits = (forecasts.scores.given == ScoreKind::Logits).then(|| forecasts.as_given());
        if logits
            .as_ref()
            .is_some_and(|logits| logits.summary().map_or(true, |all| all.has_one_class()))
        {
            return Ok(Self::default());
        }
        let regressions = Regressions::on(logits.as_ref().unwrap_or(forecasts))?;
        let model = Logistic {
            features: [Feature::Logit],
            smooth_targets: false,
            monotone: false,
            unit_slopes: false,
        };
        // A correct 0 or 1 adds nothing to the likelihood. A floor would bend the other rows' logits.
        let needs_floor = logits.is_none() && regressions.extremes.include_a_certain_miss();
        let (floor, is_separated) =
            ((!needs_floor).then_some(0.0), !regressions.extremes.overlap());
        let slope = (!is_separated).then(|| regressions.fit(model, floor)).transpose()?;
        let floor = slope.as_ref().map(|slope| slope.floor).or(floor);
        let intercept = Some(regressions.fit(Logistic { unit_slopes: true, ..model }, floor)?);
        let is_determined =
            |fit: &LogisticFit<1>| fit.standard_error.is_finite() && fit.standard_error > 0.0;
        Ok(Self {
            intercept: intercept.filter(is_determined),
            slope: slope.filter(is_determined),
            is_separated,
        })
    }
}

impl Slice<'_> {
    /// The mean log loss after fitting an intercept, and a slope too. NaN where there is no fit.
    pub fn recalibrated_losses(&self) -> Result<[f64; 2]> {
        let (fits, size) = (self.fits.get(|| Fits::of(self.forecasts))?, self.size()?);
        let mean =
            |fit: &LogisticFit<1>| crate::methods::fitting::floor::Floored::total_loss(fit) / size;
        Ok([&fits.intercept, &fits.slope].map(|fit| fit.as_ref().map_or(f64::NAN, mean)))
    }
}

impl Evaluate for Intercept {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        coefficient(slice, slice.fits.get(|| Fits::of(slice.forecasts))?.intercept.as_ref(), false)
    }
}

impl Evaluate for Slope {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        coefficient(slice, slice.fits.get(|| Fits::of(slice.forecasts))?.slope.as_ref(), true)
    }
}

/// With `z` a row's log odds and `q` its fitted probability, its influence is `(y - q) x / I`, where
/// `I` is the sum of `w q (1 - q) x^2`. For the intercept `x` is 1, and for the slope it is `z` less
/// its mean under the weights `w q (1 - q)`.
fn coefficient<'a>(
    slice: &'a Slice,
    fit: Option<&'a LogisticFit<1>>,
    is_slope: bool,
) -> Result<Figure<'a>> {
    let Some(fit) = fit else { return Ok(Figure::bare(f64::NAN)) };
    let (sample, inverse_information) = (slice.forecasts, fit.standard_error.powi(2));
    let influences = slice.influences(move |block: &Block, [no, yes, leverage]| {
        let (mut logits, mut fitted, rows) = ([0.0; BLOCK], [0.0; BLOCK], block.x.len());
        sample.log_odds(block, fit.floor, &mut logits);
        vectorized!(_ => fitted.iter_mut().zip(&logits[..rows]).for_each(|(q, z)| *q = fit.intercept + fit.slopes[0] * z));
        to_probabilities(&mut fitted[..rows]);
        let of_intercept = if is_slope { 1.0 / fit.total_curvature } else { 0.0 };
        vectorized!(_ => for index in 0..rows {
            let (q, x) = (fitted[index], if is_slope { logits[index] - fit.mean_feature } else { 1.0 });
            (no[index], yes[index]) = (-q * x * inverse_information, (1.0 - q) * x * inverse_information);
            leverage[index] = q * (1.0 - q) * (x * x * inverse_information + of_intercept);
        });
    });
    // In a simple sample, the likelihood gives the variance.
    let variance = sample.info.is_simple_sample().then_some(Variance::known(inverse_information));
    let value = if is_slope { fit.slopes[0] } else { fit.intercept };
    Ok(Figure { variance, ..Figure::smooth(value, Shape::Symmetric, influences) })
}

/// Logistic regressions of the outcomes on the forecasts' logits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Coefficients {
    /// 1 if calibrated, under 1 if too extreme, over 1 if too timid. NaN for one distinct score.
    pub slope: f64,
    /// The slope's standard error.
    pub slope_se: f64,
    /// With the slope held at 1: 0 if calibrated, negative if the forecasts are too high.
    pub intercept: f64,
    /// The intercept's standard error.
    pub intercept_se: f64,
}

/// Fits both regressions by maximum likelihood. With sampling weights, clusters or strata, the
/// standard errors are the sandwich estimates of R's `svyglm`, and NaN for a single unit. For
/// intervals use [`estimate`](crate::inference::estimate()), which allows for few or uneven units.
pub fn calibration_slope(sample: &Forecasts) -> Result<Coefficients> {
    let crate::Names { scores, labels, .. } = sample.scores.names;
    sample.info.weights.require_known_cases("a standard error")?;
    let slice = Slice::new(sample, None, false)?;
    let (fits, summary) = (slice.fits.get(|| Fits::of(sample))?, sample.summary()?);
    ensure!(
        !summary.has_one_class(),
        Unsuitable,
        in labels,
        "{labels} holds only one class, so there is no slope; it needs both"
    );
    ensure!(
        summary.lowest == summary.highest || !fits.is_separated,
        Unsuitable,
        in scores,
        "{scores} separates the classes perfectly, so the slope is infinite; use more rows, or calibration_test"
    );
    ensure!(
        fits.intercept.is_some(),
        Unsuitable,
        "the intercept has no standard error here; use more rows, or mean_calibration_error"
    );
    let work = if sample.info.is_simple_sample() { 0 } else { 16 * sample.len() };
    let with_error = |figure: Result<Figure>| {
        let Figure { value, variance, influences, .. } = figure?;
        let (None, Some(influences)) = (variance, influences) else {
            return Ok((value, variance.map_or(f64::NAN, |known| known.value.sqrt())));
        };
        let mut sum = VarianceSum::new(&slice.units).ignoring_leverage();
        influences(&mut |rows| sum.add(rows.iter().copied()))?;
        Ok((value, sum.finish().value.sqrt()))
    };
    let ((intercept, intercept_se), (slope, slope_se)) = crate::exec::join(
        work,
        || with_error(Intercept {}.figure(&slice)),
        || with_error(Slope {}.figure(&slice)),
    )?;
    Ok(Coefficients { slope, slope_se, intercept, intercept_se })
}
