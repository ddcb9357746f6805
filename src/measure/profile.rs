//! Which kind of miscalibration a multiclass model has, decided by cross-validation.

use serde::Serialize;

use super::{Score, class_losses, classwise_decomposition};
use crate::fit::{self, Method};
use crate::input::ClassSample;
use crate::scaling::{TemperatureRules, fit_temperature};
use crate::select::ClassFolds;
use crate::{Result, exec};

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
pub fn profile(sample: &ClassSample) -> Result<Profile> {
    sample.weights.require_whole("the profile's advice", "classwise_decomposition")?;
    let parts = classwise_decomposition(sample, Score::Brier)?;
    Profile::of(sample, parts.iter().map(|part| part.miscalibration).collect())
}

impl Profile {
    pub(super) fn of(sample: &ClassSample, miscalibration: Vec<f64>) -> Result<Self> {
        let classes = miscalibration.len() as f64;
        let mean = miscalibration.iter().sum::<f64>() / classes;
        let variance =
            miscalibration.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / classes;
        let spread = if mean > 0.0 { variance.sqrt() / mean } else { 0.0 };
        let size = sample.size();
        if size < 2.0 {
            return Ok(Self {
                miscalibration,
                spread,
                recommendation: Recommendation::None,
                held_out_brier: None,
                size,
            });
        }
        let (means, recommendation) = compare_corrections(sample)?;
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

fn compare_corrections(sample: &ClassSample) -> Result<([f64; 3], Recommendation)> {
    let folds = ClassFolds::new(sample, FOLDS, usize::MAX, 0)?;
    // Five tasks share out unevenly, so large folds run in turn, each in parallel.
    let values = sample.len() * sample.classes();
    let results =
        exec::map(0..folds.count(), if values < 200_000 { 50 * values } else { 0 }, |fold| {
            let (fit_on, score_on) = (folds.training(fold)?, folds.held_out(fold)?);
            let temperature =
                fit_temperature(&fit_on, TemperatureRules::default())?.steps(sample.scores.kind);
            let per_class = fit::per_class(&fit_on, &Method::CENTERED, false, true)?;
            let losses = |steps| class_losses(&score_on, steps, Score::Brier);
            let weights = Vec::from_iter((0..score_on.len()).map(|row| score_on.weights.get(row)));
            Ok(([losses(&[])?, losses(&temperature)?, losses(&per_class)?], weights))
        })?;
    let size = sample.size();
    let means =
        [0, 1, 2].map(|method| results.iter().flat_map(|fold| &fold.0[method]).sum::<f64>() / size);
    let best = (0..3).min_by(|&a, &b| means[a].total_cmp(&means[b])).unwrap_or(0);
    let is_close = |method: &usize| {
        let excess = means[*method] - means[best];
        let squares = results.iter().flat_map(|(losses, weights)| {
            let rows = losses[*method].iter().zip(&losses[best]).zip(weights);
            rows.map(move |((loss, least), weight)| {
                weight * ((loss - least) / weight - excess).powi(2)
            })
        });
        // The constant lets a gain that is only rounding count as none.
        excess <= (squares.sum::<f64>() / (size - 1.0) / size).sqrt() + 1e-12
    };
    let choices = [Recommendation::None, Recommendation::Temperature, Recommendation::PerClass];
    Ok((means, choices[(0..3).find(is_close).unwrap_or(best)]))
}
