//! The methods that the automatic calibrator tries, and the work that their fits share.

use serde::{Deserialize, Serialize};

use super::Preserve;
use crate::data::{
    ClassRows, ClassSample, RowInfo, RowWeights, Sample, ScoreKind, Scores, Targets, membership,
};
use crate::loss::{ScoringRule, class_losses};
use crate::map::{Feature, Step};
use crate::methods::PerClass;
use crate::methods::centered_isotonic::centered_curve;
use crate::methods::fitting::{
    Affine, Findings, FitClasses, Logistic, Quadrature, Regressions, TemperatureFit,
    TemperatureRules, fit_affine_after, fit_temperatures, on_probabilities, smoothing_step,
};
use crate::{Result, exec};

/// Above this, matrix scaling costs more than all the others and rarely wins.
const MOST_MATRIX_CLASSES: usize = 40;

/// Above this, only the temperatures are tried, which need no copy of the scores.
pub(super) const MOST_COPIED_CLASSES: usize = 5000;

/// The predicted decrease of the mean loss at which vector and matrix scaling stop.
const AFFINE_TOLERANCE: f64 = 1e-7;

/// A method that the automatic calibrator tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the others are what they are called")]
pub enum Candidate {
    None,
    Temperature,
    /// Fitted to smoothed labels, which keeps it sane on a small, separable sample.
    SoftTemperature,
    TemperatureAndBiases,
    /// On the probability itself, for models whose logarithms mislead.
    Logistic,
    /// On the log odds.
    Platt,
    Beta,
    Matrix,
    /// One curve for all classes.
    SharedIsotonic,
    PerClassIsotonic,
}

pub(super) fn candidates(classes: usize, preserve: Option<Preserve>) -> Result<Vec<Candidate>> {
    use Candidate::*;
    ensure!(
        classes == 2 || preserve != Some(Preserve::Ranking),
        Unsuitable,
        "to preserve the ranking needs binary scores, got {classes} classes; preserve the argmax instead"
    );
    let mut list = vec![None, Temperature, SoftTemperature];
    if classes > MOST_COPIED_CLASSES {
        return Ok(list);
    }
    list.push(TemperatureAndBiases);
    match classes {
        2 => list.extend([Logistic, Platt, Beta]),
        ..=MOST_MATRIX_CLASSES => list.push(Matrix),
        _ => {}
    }
    if preserve != Some(Preserve::Ranking) {
        list.extend([SharedIsotonic, PerClassIsotonic]);
    }
    Ok(list)
}

/// What the candidates' fits to one sample share.
pub(super) struct FitCache {
    /// Stands in for a large binary sample, in the fits that it holds for.
    quadrature: Option<Quadrature<ClassRows>>,
    /// To the labels as they are, and smoothed.
    temperatures: [TemperatureFit; 2],
}

impl FitCache {
    /// Searching for floors is the costly part, so the folds take those of `whole`.
    pub fn of(sample: &ClassSample, whole: Option<&Self>) -> Result<Self> {
        let rules = |index: usize| TemperatureRules {
            warm_start: whole.map(|whole| whole.temperatures[index]),
            ..Default::default()
        };
        let (rules, kind) = ([rules(0), rules(1).smoothed(sample)], sample.scores.kind);
        let quadrature = Quadrature::of_classes(sample)?;
        let fit = |rows: &ClassSample| fit_temperatures(rows, rules);
        let temperatures =
            fit_on_quadrature(sample, quadrature.as_ref(), fit, |fits| fits[0].steps(kind))?;
        Ok(Self { quadrature, temperatures })
    }
}

/// A fit to the quadrature's rows if it holds for the map that `steps` gives, and else to the sample.
fn fit_on_quadrature<T>(
    sample: &ClassSample,
    quadrature: Option<&Quadrature<ClassRows>>,
    fit: impl Fn(&ClassSample) -> Result<T>,
    steps: impl Fn(&T) -> Vec<Step>,
) -> Result<T> {
    let Some(quadrature) = quadrature else { return fit(sample) };
    let fitted = fit(&quadrature.fine.sample()?)?;
    let steps = steps(&fitted);
    let loss = |rows: &ClassRows| {
        Ok(class_losses(&rows.sample()?, &steps, ScoringRule::LOG)?.iter().sum())
    };
    if quadrature.holds_for(loss)? { Ok(fitted) } else { fit(sample) }
}

impl Candidate {
    /// Nats added to the held-out loss. On small folds a flexible method can win by chance, so
    /// it pays Akaike's nat for each of about two more parameters. The head start of doing nothing
    /// was chosen on the scikit-learn models of `make quality`: without it, they lose 0.5%.
    pub(super) fn complexity_penalty(self, size: f64) -> f64 {
        match self {
            Self::None => -3.0 - (300.0 / size).min(10.0),
            Self::Temperature | Self::SoftTemperature => 0.0,
            Self::Platt
            | Self::TemperatureAndBiases
            | Self::Logistic
            | Self::Beta
            | Self::Matrix
            | Self::SharedIsotonic
            | Self::PerClassIsotonic => 2.0,
        }
    }

    /// How many cases' worth of probability keeps its forecasts off 0. A curve can give exact zeros, so
    /// it gets Jeffreys' half. The others were chosen on the sets of `make quality`.
    fn smoothing_cases(self) -> f64 {
        match self {
            Self::None => 0.01,
            Self::Temperature
            | Self::SoftTemperature
            | Self::TemperatureAndBiases
            | Self::Logistic
            | Self::Platt
            | Self::Beta
            | Self::Matrix => 0.2,
            Self::SharedIsotonic | Self::PerClassIsotonic => 0.5,
        }
    }

    pub(super) fn fit(self, sample: &ClassSample, cache: &FitCache) -> Result<Vec<Step>> {
        let is_smooth =
            matches!(self, Self::TemperatureAndBiases | Self::Logistic | Self::Platt | Self::Beta);
        let quadrature = cache.quadrature.as_ref().filter(|_| is_smooth);
        let fit = |rows: &ClassSample| self.fit_unsmoothed(rows, cache);
        let mut steps = fit_on_quadrature(sample, quadrature, fit, Vec::clone)?;
        steps.push(smoothing_step(sample, sample.size() / self.smoothing_cases()));
        Ok(steps)
    }

    fn fit_unsmoothed(self, sample: &ClassSample, cache: &FitCache) -> Result<Vec<Step>> {
        let (kind, [plain, soft]) = (sample.scores.kind, &cache.temperatures);
        let affine = |form| fit_affine_after(sample, plain, form, AFFINE_TOLERANCE);
        Ok(match self {
            Self::None if kind == ScoreKind::Logits => vec![Step::Softmax { temperature: 1.0 }],
            Self::None => vec![Step::Normalize],
            Self::Temperature => plain.steps(kind),
            Self::SoftTemperature => soft.steps(kind),
            Self::TemperatureAndBiases => affine(Affine::SharedScale)?,
            Self::Matrix => affine(Affine::Full)?,
            Self::Logistic => {
                on_probabilities(sample, |rows| logistic(rows, [Feature::Score], None))?
            }
            Self::Platt => vec![logistic(sample, [Feature::Logit], None)?],
            Self::Beta => {
                let features = [Feature::LogPositive, Feature::LogNegative];
                vec![logistic(sample, features, Some(soft.floor.height))?]
            }
            Self::SharedIsotonic => on_probabilities(sample, shared_isotonic)?,
            Self::PerClassIsotonic => PerClass::default()
                .on_logits(sample.classes() == 2)
                .smoothing(false)
                .fit(sample, &mut Findings::default())?,
        })
    }
}

fn logistic<const N: usize>(
    sample: &ClassSample,
    features: [Feature; N],
    floor: Option<f64>,
) -> Result<Step> {
    let model = Logistic { features, smooth_targets: true, monotone: true, unit_slopes: false };
    let (binary, floor) =
        (sample.binary(), floor.filter(|_| sample.scores.kind != ScoreKind::Logits));
    Ok(Step::Positive { map: Regressions::on(&binary)?.fit(model, floor)?.into() })
}

/// One class's 0.3 and another's 1 - 0.7 differ in their last bits, and in single precision in
/// another way, so no step may part them. Scores near 0 and 1 need all their digits.
#[inline(always)]
fn to_six_decimals(p: f64) -> f64 {
    if (0.005..0.995).contains(&p) { (p * 1e6 + 0.5).floor() / 1e6 } else { p }
}

fn shared_isotonic(sample: &ClassSample) -> Result<Step> {
    let is_weighted = sample.info.weights.are_given();
    exec::require_memory(sample.len() * sample.classes(), if is_weighted { 40 } else { 24 })?;
    let parts = sample.scan(<(Vec<f64>, Vec<f32>, Vec<f64>)>::default, |(scores, targets, weights), rows| {
        let count = rows.tile.rows;
        vectorized!(_ => for class in 0..rows.tile.classes {
            scores.extend(rows.tile.class(class)[..count].iter().map(|&p| to_six_decimals(p)));
            targets.extend(rows.labels[..count].iter().map(|&label| membership(label, class as f64) as f32));
            weights.extend(&rows.weights[..if is_weighted { count } else { 0 }]);
        });
    })?;
    let (scores, targets, weights): (Vec<_>, Vec<_>, Vec<_>) = parts.into_iter().collect();
    let (scores, targets, weights) =
        (exec::concat(scores), exec::concat(targets), exec::concat(weights));
    let weights = RowWeights::rescaled(is_weighted.then_some(&weights));
    let pairs = Sample::of(
        Scores::probabilities(&scores),
        (&targets).into(),
        Targets::Soft,
        RowInfo::independent(weights),
    );
    Ok(Step::PerClass { maps: vec![centered_curve(&pairs, true)?.into()] })
}
