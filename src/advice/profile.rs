//! Which kind of miscalibration a multiclass model has, decided by cross-validation.

use serde::Serialize;

use crate::Result;
use crate::cv::{ClassFolds, cross_validate};
use crate::data::{By, ClassSample, Data, RowInfo};
use crate::loss::{ScoringRule, class_losses};
use crate::measure::decomposition;
use crate::methods::PerClass;
use crate::methods::fitting::{Findings, FitClasses, TemperatureRules, fit_safe_temperature};
use crate::sampling::{Influence, Units, VarianceSum};

const FOLDS: usize = 5;

/// The corrections, simplest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recommendation {
    /// Leave the probabilities alone.
    None,
    /// One temperature for all classes.
    Temperature,
    /// One centered isotonic curve for each class.
    PerClass,
}

/// Where the miscalibration lies, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Profile {
    /// Each class's Brier MCB against the rest.
    pub miscalibration: Vec<f64>,
    /// Their population standard deviation over their mean.
    pub spread: f64,
    /// The simplest correction within one paired standard error of the best.
    pub recommendation: Recommendation,
    /// The held-out Brier score of each correction, simplest first, if there are two rows.
    pub held_out_brier: Option<[f64; 3]>,
    /// The number of cases.
    pub size: f64,
}

/// Profiles a model's probabilities.
pub fn profile(data: &Data) -> Result<Profile> {
    data.info.weights.require_known_cases("the profile's advice")?;
    let parts = data.map_slices(By::Class, |_, class| decomposition(class, ScoringRule::Brier))?;
    let miscalibration = parts.iter().map(|part| part.miscalibration).collect();
    Profile::of(&data.class_forecasts()?, miscalibration, usize::MAX)
}

impl Profile {
    /// The corrections are compared on a random sample of about `most_cases`, if there are more.
    pub(super) fn of(
        sample: &ClassSample,
        miscalibration: Vec<f64>,
        most_cases: usize,
    ) -> Result<Self> {
        let classes = miscalibration.len() as f64;
        let mean = miscalibration.iter().sum::<f64>() / classes;
        let variance =
            miscalibration.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / classes;
        let spread = if mean > 0.0 { variance.sqrt() / mean } else { 0.0 };
        let size = sample.size();
        let is_one_cluster =
            sample.info.clusters.is_some_and(|ids| ids.iter().all(|&id| id == ids[0]));
        if size < 2.0 || is_one_cluster {
            return Ok(Self {
                miscalibration,
                spread,
                recommendation: Recommendation::None,
                held_out_brier: None,
                size,
            });
        }
        let (means, recommendation) = compare_corrections(sample, most_cases)?;
        // As `mean_class_score`, which counts only one of two classes.
        let scale = if sample.classes() == 2 { 0.5 } else { 1.0 };
        Ok(Self {
            miscalibration,
            spread,
            recommendation,
            held_out_brier: Some(means.map(|mean| mean * scale)),
            size,
        })
    }
}

fn compare_corrections(
    sample: &ClassSample,
    most_cases: usize,
) -> Result<([f64; 3], Recommendation)> {
    let folds = ClassFolds::new(sample, FOLDS, most_cases, 0)?;
    let all = folds.all_held_out()?;
    let choices = [Recommendation::None, Recommendation::Temperature, Recommendation::PerClass];
    let prepare = |fold| Ok((folds.training(fold)?, folds.held_out(fold)?));
    // Large fits run in turn, each in parallel, which shares the work out more evenly.
    let values = all.len() * sample.classes();
    let work = if values < 200_000 { 50 * values } else { 0 };
    let losses =
        cross_validate(&choices, folds.count(), work, prepare, |choice, (training, held_out)| {
            let steps = match choice {
                Recommendation::None => Vec::new(),
                Recommendation::Temperature => {
                    fit_safe_temperature(training, TemperatureRules::default())?
                        .steps(sample.scores.kind)
                }
                Recommendation::PerClass => {
                    PerClass::default().fit(training, &mut Findings::default())?
                }
            };
            class_losses(held_out, &steps, ScoringRule::Brier)
        })?;
    let (size, losses_of) = (all.size(), |method: usize| losses[method].iter().flatten());
    let means = [0, 1, 2].map(|method| losses_of(method).sum::<f64>() / size);
    let best = (0..3).min_by(|&a, &b| means[a].total_cmp(&means[b])).unwrap_or(0);
    let ClassSample { info, scores, .. } = all;
    let units = Units::of_weighted(&RowInfo { strata: None, ..info }, scores.names, scores.rows())?;
    let units = Units { weights_are_counts: sample.info.weights.whole, ..units };
    let is_close = |method: &usize| {
        let excess = means[*method] - means[best];
        let mut sum = VarianceSum::new(&units);
        sum.add(losses_of(*method).zip(losses_of(best)).enumerate().map(|(row, (loss, least))| {
            let weight = info.weights.get(row);
            let change = [((loss - least) / weight - excess) / size; 2];
            Influence { row, weights: [weight, 0.0], change, leverage: [1.0 / size; 2] }
        }));
        // The constant lets a gain that is only rounding count as none.
        excess <= sum.finish().value.sqrt() + 1e-12
    };
    Ok((means, choices[(0..3).find(is_close).unwrap_or(best)]))
}
