//! The automatic calibrator: a blend of methods, weighted by cross-validated log loss.

use serde::{Deserialize, Serialize};

use super::PerClass;
use super::centered_isotonic::centered_curve;
use super::fitting::{
    Affine, Engine, Extremes, Findings, Fit, FitClasses, Logistic, Needs, Prepared, TemperatureFit,
    TemperatureRules, fit_logistic, fit_temperature, on_probabilities,
};
use crate::cv::{ClassFolds, cross_validate};
use crate::data::{ClassSample, RowWeights, Sample, ScoreKind, Scores, Targets, membership};
use crate::loss::{Score, class_losses};
use crate::map::{BinaryMap, Feature, Part, Step};
use crate::{Result, exec};

/// A candidate's weight falls by a factor of e for each so many nats of total held-out loss.
/// One winner, or Bayes' factor of 1, trusts the folds' noise too much.
const LOSS_SCALE: f64 = 5.0;
/// Candidates with less than this share of the best one's weight are left out.
const LEAST_WEIGHT: f64 = 0.1;
/// Above this, matrix scaling costs more than all the others and rarely wins.
const MOST_MATRIX_CLASSES: usize = 40;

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
    if preserve != Some(Preserve::Argmax) {
        list.push(TemperatureAndBiases);
        list.extend((classes <= MOST_MATRIX_CLASSES).then_some(if classes == 2 {
            Logistic
        } else {
            Matrix
        }));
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
        let label_smoothing = 1.0 / (sample.size() + 1.0);
        let soft = TemperatureRules {
            floor: whole.map(|whole| whole.soft.floor),
            label_smoothing,
            ..plain
        };
        Ok(Self { plain: fit_temperature(sample, plain)?, soft: fit_temperature(sample, soft)? })
    }
}

impl Candidate {
    fn fit(self, sample: &ClassSample, temperatures: &Temperatures) -> Result<Vec<Step>> {
        let (kind, size) = (sample.scores.kind, sample.size());
        let affine = |form| Prepared::new(sample, &temperatures.plain)?.fit(form, 1e-7);
        let mut steps = match self {
            // Only enough smoothing that no class is impossible.
            Self::None => {
                let to_probabilities = if kind == ScoreKind::Logits {
                    Step::Softmax { temperature: 1.0 }
                } else {
                    Step::Normalize
                };
                return Ok(vec![to_probabilities, Step::Smooth { size: 10.0 * size }]);
            }
            Self::Temperature => temperatures.plain.steps(kind),
            Self::SoftTemperature => temperatures.soft.steps(kind),
            Self::TemperatureAndBiases => affine(Affine::SharedScale)?,
            Self::Matrix => affine(Affine::Full)?,
            Self::Logistic => on_probabilities(sample, logistic_on_probability)?,
            Self::SharedIsotonic => on_probabilities(sample, shared_isotonic)?,
            Self::PerClassIsotonic => PerClass::default()
                .on_logits(sample.classes() == 2)
                .smoothing(false)
                .fit(sample, &mut Findings::default())?,
        };
        steps.push(Step::Smooth { size });
        Ok(steps)
    }
}

fn logistic_on_probability(sample: &ClassSample) -> Result<Step> {
    let model = Logistic {
        features: [Feature::Score],
        smooth_targets: true,
        monotone: true,
        unit_slopes: false,
    };
    let binary = sample.binary();
    Ok(Step::Positive { map: fit_logistic(&binary, &Extremes::of(&binary)?, model, None)?.into() })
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
    Ok(Step::PerClass { maps: vec![centered_curve(&pairs)?.into()] })
}

fn fit_auto(sample: &ClassSample, options: &Auto) -> Result<(Vec<Step>, Vec<Trial>)> {
    let candidates = candidates(sample.classes(), options.preserve)?;
    // Beyond this many rows the choice hardly changes, so its cost stops growing.
    let most_cases = (300_000 / sample.classes()).max(6000);
    let folds = ClassFolds::new(sample, options.cv, most_cases, options.random_state)?;
    ensure!(
        folds.count() >= 2,
        Unsuitable,
        "the automatic choice needs at least 2 rows to cross-validate"
    );
    exec::expect_steps(candidates.len() * folds.count() + 1);
    let temperatures = Temperatures::fit(sample, None)?;
    let (losses, held_out_weight) = held_out_losses(&candidates, &folds, &temperatures)?;

    let least = losses.iter().copied().fold(f64::INFINITY, f64::min);
    let weigh =
        |loss: &f64| Some(((least - loss) / LOSS_SCALE).exp()).filter(|&w| w >= LEAST_WEIGHT);
    let weights: Vec<f64> = losses.iter().map(|loss| weigh(loss).unwrap_or(0.0)).collect();
    let total: f64 = weights.iter().sum();
    let trials: Vec<Trial> = (0..candidates.len())
        .map(|i| Trial {
            method: candidates[i],
            log_loss: losses[i] / held_out_weight,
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
    let steps = if parts.len() == 1 { parts.remove(0).steps } else { vec![Step::Blend { parts }] };
    let keeps_leader = options.preserve == Some(Preserve::Argmax);
    Ok((if keeps_leader { vec![Step::KeepLeader { steps }] } else { steps }, trials))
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
    };
    Ok(Part { weight: (0.01 / sample.size()).min(1e-5), steps: vec![Step::Positive { map }] })
}

/// Each candidate's total held-out log loss, and the weight that it is over.
fn held_out_losses(
    candidates: &[Candidate],
    folds: &ClassFolds,
    whole: &Temperatures,
) -> Result<(Vec<f64>, f64)> {
    let prepare = |fold| {
        let training = folds.training(fold)?;
        Ok((Temperatures::fit(&training, Some(whole))?, training, folds.held_out(fold)?))
    };
    let losses = cross_validate(
        candidates,
        folds.count(),
        usize::MAX,
        prepare,
        |candidate, (temperatures, training, held_out)| {
            let steps = candidate.fit(training, temperatures)?;
            exec::advance();
            Ok([class_losses(held_out, &steps, Score::LOG)?.iter().sum(), held_out.size()])
        },
    )?;
    let totals = Vec::from_iter(losses.into_iter().map(crate::numeric::sum_lists));
    Ok((totals.iter().map(|total| total[0]).collect(), totals[0][1]))
}
