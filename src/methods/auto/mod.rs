//! The automatic calibrator: a blend of methods, weighted by cross-validated log loss.

mod candidates;
mod changes;
mod weights;

use serde::{Deserialize, Serialize};

pub use self::candidates::Candidate;
use self::candidates::{FitCache, MOST_COPIED_CLASSES, candidates};
pub(crate) use self::changes::CHANGES;
pub use self::changes::ClassChanges;
use self::weights::blend_weights;
use super::fitting::{Engine, Findings, Fit, FitClasses, Needs, RefinementRows};
use crate::cv::{ClassFolds, cross_validate};
use crate::data::ClassSample;
use crate::loss::{ScoringRule, class_losses};
use crate::map::{BinaryMap, Part, Refinement, Step};
use crate::{Result, exec};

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
    fn check(&self) -> Result<()> {
        crate::limits::check("cv", self.cv, 2, crate::limits::FOLDS)
    }

    fn needs(&self) -> Needs {
        Needs::SCALE_AND_SIZE
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Classes(self)
    }
}

impl FitClasses for Auto {
    fn fit(&self, sample: &ClassSample, findings: &mut Findings) -> Result<Vec<Step>> {
        let (steps, trials, changes) = fit_auto(sample, self)?;
        changes.into_iter().for_each(|changes| findings.note(CHANGES, changes));
        findings.note("candidates", trials);
        Ok(steps)
    }

    fn constrain(&self, steps: Vec<Step>, _: &ClassSample) -> Result<Vec<Step>> {
        Ok(if self.preserve == Some(Preserve::Argmax) {
            vec![Step::RestoreLeader { steps }]
        } else {
            steps
        })
    }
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

/// Beyond this many rows a choice between methods hardly changes, so its cost stops growing.
pub(crate) fn most_compared_cases(classes: usize) -> usize {
    (300_000 / classes).clamp(6000, 60_000)
}

/// The cross-validated log loss that the best candidate saves.
pub(crate) fn auto_gain(sample: &ClassSample) -> Result<f64> {
    let trials = fit_auto(sample, &Auto::default())?.1;
    // The first candidate changes nothing.
    Ok(trials.iter().map(|trial| trials[0].log_loss - trial.log_loss).fold(0.0, f64::max))
}

fn fit_auto(
    sample: &ClassSample,
    options: &Auto,
) -> Result<(Vec<Step>, Vec<Trial>, Option<ClassChanges>)> {
    let candidates = candidates(sample.classes(), options.preserve)?;
    let most_cases = most_compared_cases(sample.classes());
    let deal = || ClassFolds::new(sample, options.cv, most_cases, options.random_state);
    // A large sample's stages run in turn, each in parallel, which shares the work out more evenly.
    let values = sample.len() * sample.classes();
    let work = if values < 100_000 { 20 * values } else { 0 };
    let (folds, cache) = exec::join(
        work,
        || (sample.classes() <= MOST_COPIED_CLASSES).then(deal).transpose(),
        || FitCache::of(sample, None),
    )?;
    let count = folds.as_ref().map_or(1, ClassFolds::count);
    ensure!(
        folds.is_none() || count >= 2,
        Unsuitable,
        "the automatic choice needs at least 2 rows to cross-validate"
    );
    exec::expect_steps(candidates.len() * count + 1);
    let fold_fits = match &folds {
        Some(folds) => fit_on_folds(&candidates, folds, &cache)?,
        // Training loss understates held-out loss by about a nat a parameter (AIC), which the
        // complexity penalties cover.
        None => candidates
            .iter()
            .map(|one| Ok(vec![FoldFit::of(one.fit(sample, &cache)?, sample)?]))
            .collect::<Result<_>>()?,
    };
    let total_loss = |fold_fits: &[FoldFit]| fold_fits.iter().map(|one| one.loss).sum::<f64>();
    let held_out_weight: f64 = fold_fits[0].iter().map(|one| one.weight).sum();
    let penalised = |(candidate, fold_fits): (&Candidate, &Vec<FoldFit>)| {
        total_loss(fold_fits) + candidate.complexity_penalty(sample.size())
    };
    let losses = Vec::from_iter(candidates.iter().zip(&fold_fits).map(penalised));

    let mean_losses = Vec::from_iter(fold_fits.iter().map(|own| total_loss(own) / held_out_weight));
    let weights = blend_weights(sample, &candidates, &losses, &mean_losses);
    let trials: Vec<Trial> = (0..candidates.len())
        .map(|i| Trial { method: candidates[i], log_loss: mean_losses[i], weight: weights[i] })
        .collect();

    let chosen = trials.iter().filter(|trial| trial.weight > 0.0);
    let mut parts = exec::map(chosen, work, |trial| {
        Ok(Part { weight: trial.weight, steps: trial.method.fit(sample, &cache)? })
    })?;
    exec::advance();
    if options.preserve == Some(Preserve::Ranking) {
        let tie_breaker = tie_breaker(sample)?;
        parts.iter_mut().for_each(|part| part.weight *= 1.0 - tie_breaker.weight);
        parts.push(tie_breaker);
    }
    let mut steps = blend(parts);
    let Some(folds) = folds else { return Ok((steps, trials, None)) };
    let of_fold = |fold: usize| {
        let chosen = trials.iter().zip(&fold_fits).filter(|(trial, _)| trial.weight > 0.0);
        blend(
            chosen
                .map(|(trial, fits)| Part { weight: trial.weight, steps: fits[fold].steps.clone() })
                .collect(),
        )
    };
    let mut refinement = None;
    if sample.classes() > 2 {
        let mut rows = RefinementRows::default();
        (0..count).try_for_each(|fold| rows.add(&folds.held_out(fold)?, &of_fold(fold)))?;
        refinement = rows.fit()?;
    }
    let refined = |steps| match &refinement {
        Some(own) => vec![Step::Refine(Refinement { steps, ..own.clone() })],
        None => steps,
    };
    let moves = options.preserve != Some(Preserve::Argmax);
    let changes = ClassChanges::of(&folds, |fold| moves.then(|| refined(of_fold(fold))))?;
    steps = refined(steps);
    Ok((steps, trials, Some(changes)))
}

fn blend(mut parts: Vec<Part>) -> Vec<Step> {
    if parts.len() == 1 { parts.remove(0).steps } else { vec![Step::Blend { parts }] }
}

/// Floors and smoothing round all tiny scores to one probability. A strictly increasing map, blended
/// in at a tiny weight, keeps them in order.
fn tie_breaker(sample: &ClassSample) -> Result<Part> {
    let summary = *sample.binary().summary()?;
    let widest_logit = summary.lowest.abs().max(summary.highest.abs()).max(750.0);
    let map = BinaryMap::line(0.0, 2.0 / widest_logit);
    Ok(Part { weight: (0.01 / sample.size()).min(1e-5), steps: vec![Step::Positive { map }] })
}

/// A candidate's fit to one fold's training rows, and how it did on the others.
struct FoldFit {
    steps: Vec<Step>,
    loss: f64,
    weight: f64,
}

impl FoldFit {
    fn of(steps: Vec<Step>, rows: &ClassSample) -> Result<Self> {
        exec::advance();
        let loss = class_losses(rows, &steps, ScoringRule::LOG)?.iter().sum();
        Ok(Self { steps, loss, weight: rows.size() })
    }
}

fn fit_on_folds(
    candidates: &[Candidate],
    folds: &ClassFolds,
    whole: &FitCache,
) -> Result<Vec<Vec<FoldFit>>> {
    let prepare = |fold| {
        let training = folds.training(fold)?;
        Ok((FitCache::of(&training, Some(whole))?, training, folds.held_out(fold)?))
    };
    cross_validate(
        candidates,
        folds.count(),
        usize::MAX,
        prepare,
        |candidate, (cache, training, held_out)| {
            FoldFit::of(candidate.fit(training, cache)?, held_out)
        },
    )
}
