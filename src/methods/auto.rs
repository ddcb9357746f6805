//! The automatic calibrator: a blend of methods, weighted by cross-validated log loss.

use serde::{Deserialize, Serialize};

use super::PerClass;
use super::centered_isotonic::centered_curve;
use super::fitting::{
    Affine, Engine, Extremes, Findings, Fit, FitClasses, Logistic, Needs, Prepared, RefinementRows,
    TemperatureFit, TemperatureRules, fit_logistic, fit_temperature, on_probabilities,
    smoothing_step,
};
use crate::cv::{ClassFolds, cross_validate};
use crate::data::{ClassSample, RowWeights, Sample, ScoreKind, Scores, Targets, membership};
use crate::loss::{Score, class_losses};
use crate::map::{BinaryMap, Feature, Part, Step};
use crate::{Result, exec};

/// A candidate's weight falls by a factor of e for each so many nats of total held-out loss.
/// One winner, or Bayes' factor of 1, trusts the folds' noise too much.
const LOSS_SCALE: f64 = 6.0;
/// Candidates with less than this share of the best one's weight are left out.
const LEAST_WEIGHT: f64 = 0.05;
/// Above this, matrix scaling costs more than all the others and rarely wins.
const MOST_MATRIX_CLASSES: usize = 40;

/// Above this, only the temperatures are tried, which need no copy of the scores.
const MOST_COPIED_CLASSES: usize = 5000;

/// What calibration must leave as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preserve {
    /// Each row's predicted class.
    Argmax,
    /// The order of binary scores.
    Ranking,
}

options! {
    /// A blend of methods, chosen by cross-validation.
    Auto {
        /// Limits the candidates to those that keep this.
        preserve: Option<Preserve> = None,
        /// The number of folds.
        cv: usize = 3,
        /// The seed of the folds.
        random_state: u64 = 0,
    }
}

impl Fit for Auto {
    fn needs(&self) -> Needs {
        Needs::SCALE_AND_SIZE
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Classes(self)
    }
}

impl FitClasses for Auto {
    fn fit(&self, sample: &ClassSample, findings: &mut Findings) -> Result<Vec<Step>> {
        let (steps, trials) = fit_auto(sample, self)?;
        findings.note("candidates", trials);
        Ok(steps)
    }
}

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
    Beta,
    Matrix,
    /// One curve for all classes.
    SharedIsotonic,
    PerClassIsotonic,
}

/// How one candidate fared.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The candidate.
    pub method: Candidate,
    /// Its mean held-out log loss.
    pub log_loss: f64,
    /// Its share of the blend.
    pub weight: f64,
}

fn candidates(classes: usize, preserve: Option<Preserve>) -> Result<Vec<Candidate>> {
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
    if preserve != Some(Preserve::Argmax) {
        list.push(TemperatureAndBiases);
        match classes {
            2 => list.extend([Logistic, Beta]),
            ..=MOST_MATRIX_CLASSES => list.push(Matrix),
            _ => {}
        }
    }
    if preserve.is_none() {
        list.extend([SharedIsotonic, PerClassIsotonic]);
    }
    Ok(list)
}

/// The two temperatures, which other candidates build on.
#[derive(Clone, Copy)]
struct Temperatures {
    plain: TemperatureFit,
    soft: TemperatureFit,
}

impl Temperatures {
    /// Searching for floors is the costly part, so the folds take those of `whole`.
    fn fit(sample: &ClassSample, whole: Option<&Self>) -> Result<Self> {
        let plain =
            TemperatureRules { floor: whole.map(|whole| whole.plain.floor), ..Default::default() };
        let soft = TemperatureRules {
            floor: whole.map(|whole| whole.soft.floor),
            ..plain.smoothed(sample)
        };
        Ok(Self { plain: fit_temperature(sample, plain)?, soft: fit_temperature(sample, soft)? })
    }
}

impl Candidate {
    /// Nats added to the held-out loss. Folds of few rows flatter a flexible method by luck.
    fn handicap(self, size: f64) -> f64 {
        match self {
            Self::None => -3.0 - (300.0 / size).min(10.0),
            Self::Temperature | Self::SoftTemperature => 0.0,
            Self::TemperatureAndBiases
            | Self::Logistic
            | Self::Beta
            | Self::Matrix
            | Self::SharedIsotonic
            | Self::PerClassIsotonic => 2.0,
        }
    }

    /// How many cases' worth of probability keeps its forecasts off 0. A curve can give exact zeros.
    fn smoothing_cases(self) -> f64 {
        match self {
            Self::None => 0.01,
            Self::Temperature
            | Self::SoftTemperature
            | Self::TemperatureAndBiases
            | Self::Logistic
            | Self::Beta
            | Self::Matrix => 0.2,
            Self::SharedIsotonic | Self::PerClassIsotonic => 0.5,
        }
    }

    fn fit(self, sample: &ClassSample, temperatures: &Temperatures) -> Result<Vec<Step>> {
        let (kind, size) = (sample.scores.kind, sample.size());
        let affine = |form| Prepared::new(sample, &temperatures.plain)?.fit(form, 1e-7);
        let mut steps = match self {
            Self::None if kind == ScoreKind::Logits => vec![Step::Softmax { temperature: 1.0 }],
            Self::None => vec![Step::Normalize],
            Self::Temperature => temperatures.plain.steps(kind),
            Self::SoftTemperature => temperatures.soft.steps(kind),
            Self::TemperatureAndBiases => affine(Affine::SharedScale)?,
            Self::Matrix => affine(Affine::Full)?,
            Self::Logistic => {
                on_probabilities(sample, |rows| logistic(rows, [Feature::Score], None))?
            }
            Self::Beta => {
                let features = [Feature::LogPositive, Feature::LogNegative];
                vec![logistic(sample, features, Some(temperatures.soft.floor.height()))?]
            }
            Self::SharedIsotonic => on_probabilities(sample, shared_isotonic)?,
            Self::PerClassIsotonic => PerClass::default()
                .on_logits(sample.classes() == 2)
                .smoothing(false)
                .fit(sample, &mut Findings::default())?,
        };
        steps.push(smoothing_step(sample, size / self.smoothing_cases()));
        Ok(steps)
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
    Ok(Step::Positive { map: fit_logistic(&binary, &Extremes::of(&binary)?, model, floor)?.into() })
}

fn shared_isotonic(sample: &ClassSample) -> Result<Step> {
    let (rows, classes) = (sample.to_rows(|_| ())?, sample.classes());
    exec::require_memory(rows.values.len(), 24)?;
    let memberships =
        |&label: &f64| (0..classes).map(move |class| membership(label, class as f64) as f32);
    let targets: Vec<f32> = rows.labels.iter().flat_map(memberships).collect();
    let repeated =
        || rows.weights.iter().flat_map(|&weight| std::iter::repeat_n(weight, classes)).collect();
    let weights: Option<Vec<f64>> = sample.weights.are_given().then(repeated);
    let scores = Scores::new(&rows.values[..], ScoreKind::Probabilities);
    let pairs = Sample::of(
        scores,
        targets[..].into(),
        Targets::Soft,
        RowWeights::rescaled(weights.as_deref()),
    );
    Ok(Step::PerClass { maps: vec![centered_curve(&pairs, true)?.into()] })
}

fn fit_auto(sample: &ClassSample, options: &Auto) -> Result<(Vec<Step>, Vec<Trial>)> {
    let candidates = candidates(sample.classes(), options.preserve)?;
    // Beyond this many rows the choice hardly changes, so its cost stops growing.
    let most_cases = (300_000 / sample.classes()).clamp(6000, 60_000);
    let deal = || ClassFolds::new(sample, options.cv, most_cases, options.random_state);
    let folds = (sample.classes() <= MOST_COPIED_CLASSES).then(deal).transpose()?;
    let count = folds.as_ref().map_or(1, ClassFolds::count);
    ensure!(
        folds.is_none() || count >= 2,
        Unsuitable,
        "the automatic choice needs at least 2 rows to cross-validate"
    );
    exec::expect_steps(candidates.len() * count + 1);
    let temperatures = Temperatures::fit(sample, None)?;
    let tries = match &folds {
        Some(folds) => try_on_folds(&candidates, folds, &temperatures)?,
        // One parameter flatters a fit by about a nat, which the handicaps cover.
        None => candidates
            .iter()
            .map(|one| Ok(vec![Try::of(one.fit(sample, &temperatures)?, sample)?]))
            .collect::<Result<_>>()?,
    };
    let total_loss = |tries: &[Try]| tries.iter().map(|one| one.loss).sum::<f64>();
    let held_out_weight: f64 = tries[0].iter().map(|one| one.weight).sum();
    let handicapped = |(candidate, tries): (&Candidate, &Vec<Try>)| {
        total_loss(tries) + candidate.handicap(sample.size())
    };
    let losses = Vec::from_iter(candidates.iter().zip(&tries).map(handicapped));

    let least = losses.iter().copied().fold(f64::INFINITY, f64::min);
    let weigh =
        |loss: &f64| Some(((least - loss) / LOSS_SCALE).exp()).filter(|&w| w >= LEAST_WEIGHT);
    let weights: Vec<f64> = losses.iter().map(|loss| weigh(loss).unwrap_or(0.0)).collect();
    let total: f64 = weights.iter().sum();
    let trials: Vec<Trial> = (0..candidates.len())
        .map(|i| Trial {
            method: candidates[i],
            log_loss: total_loss(&tries[i]) / held_out_weight,
            weight: weights[i] / total,
        })
        .collect();

    let chosen = trials.iter().filter(|trial| trial.weight > 0.0);
    let mut parts = exec::map(chosen, 0, |trial| {
        Ok(Part { weight: trial.weight, steps: trial.method.fit(sample, &temperatures)? })
    })?;
    exec::advance();
    if options.preserve == Some(Preserve::Ranking) {
        let tie_breaker = tie_breaker(sample)?;
        parts.iter_mut().for_each(|part| part.weight *= 1.0 - tie_breaker.weight);
        parts.push(tie_breaker);
    }
    let (mut steps, keeps_leader) = (blend(parts), options.preserve == Some(Preserve::Argmax));
    if let Some(folds) = folds.filter(|_| sample.classes() > 2) {
        let mut rows = RefinementRows::default();
        for fold in 0..folds.count() {
            let chosen = trials.iter().zip(&tries).filter(|(trial, _)| trial.weight > 0.0);
            let parts = chosen.map(|(trial, tries)| Part {
                weight: trial.weight,
                steps: tries[fold].steps.clone(),
            });
            rows.add(&folds.held_out(fold)?, &blend(parts.collect()))?;
        }
        steps = rows.refine(steps, keeps_leader)?;
    }
    Ok((if keeps_leader { vec![Step::KeepLeader { steps }] } else { steps }, trials))
}

fn blend(mut parts: Vec<Part>) -> Vec<Step> {
    if parts.len() == 1 { parts.remove(0).steps } else { vec![Step::Blend { parts }] }
}

/// Floors and smoothing round all tiny scores to one probability. A trace of a curve that
/// rises through every logit keeps them apart.
fn tie_breaker(sample: &ClassSample) -> Result<Part> {
    let survey = *sample.binary().survey()?;
    let widest_logit = survey.lowest.abs().max(survey.highest.abs()).max(750.0);
    let map = BinaryMap::Logistic {
        features: vec![Feature::Logit],
        slopes: vec![2.0 / widest_logit],
        intercept: 0.0,
        floor: 0.0,
        bound: None,
    };
    Ok(Part { weight: (0.01 / sample.size()).min(1e-5), steps: vec![Step::Positive { map }] })
}

/// A candidate's fit to one fold's training rows, and how it did on the others.
struct Try {
    steps: Vec<Step>,
    loss: f64,
    weight: f64,
}

impl Try {
    fn of(steps: Vec<Step>, rows: &ClassSample) -> Result<Self> {
        exec::advance();
        let loss = class_losses(rows, &steps, Score::LOG)?.iter().sum();
        Ok(Self { steps, loss, weight: rows.size() })
    }
}

fn try_on_folds(
    candidates: &[Candidate],
    folds: &ClassFolds,
    whole: &Temperatures,
) -> Result<Vec<Vec<Try>>> {
    let prepare = |fold| {
        let training = folds.training(fold)?;
        Ok((Temperatures::fit(&training, Some(whole))?, training, folds.held_out(fold)?))
    };
    cross_validate(
        candidates,
        folds.count(),
        usize::MAX,
        prepare,
        |candidate, (temperatures, training, held_out)| {
            Try::of(candidate.fit(training, temperatures)?, held_out)
        },
    )
}
