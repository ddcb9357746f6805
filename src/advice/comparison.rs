//! Paired comparisons of models on the same cases.

use serde::Serialize;

use crate::data::{Data, Task};
use crate::inference::{Area, Estimate, check_level};
use crate::loss::{ScoringRule, class_losses};
use crate::measure::mean_score;
use crate::order::{Cases, Units};
use crate::{Result, exec};

/// A model's figure less the reference's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The model's own figure.
    pub own: f64,
    /// The reference's.
    pub reference: f64,
    /// The difference, with its interval.
    pub estimate: Estimate,
    /// The chance of one as large, were the two equally good.
    pub p_value: f64,
}

/// How a model differs from the reference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Differences {
    /// Lower is better.
    pub log_loss: Difference,
    /// Lower is better.
    pub brier_score: Difference,
    /// Higher is better. It is NaN for more than two classes.
    pub auc: Difference,
}

/// A figure, and each weighted row's influence on it without and with the event.
struct Influenced(f64, Vec<[f64; 2]>);

/// Compares forecasts of the same labels, with the weights and the clusters of `reference`.
pub fn compare_forecasts(model: &Data, reference: &Data, level: f64) -> Result<Differences> {
    check_level(level)?;
    ensure!(
        model.len() == reference.len() && model.scores.classes() == reference.scores.classes(),
        Shape,
        "{} and {} must have the same rows and classes",
        model.scores.names.scores,
        reference.scores.names.scores
    );
    reference.weights.require_known_cases("a comparison")?;
    exec::require_memory(model.len(), 256)?;
    let kept = Vec::from_iter((0..reference.len()).filter(|&row| reference.weights.get(row) > 0.0));
    let units = Units::new(
        &reference.weights,
        reference.clusters.map(|ids| kept.iter().map(|&row| ids[row]).collect()),
    )?;
    let model = reference.rescored(model);
    let (own, other) =
        exec::join(50 * kept.len(), || figures(&model, &kept), || figures(reference, &kept))?;
    let [log_loss, brier_score, auc] = std::array::from_fn(|measure| {
        let (Influenced(own, of_own), Influenced(other, of_other)) =
            (&own[measure], &other[measure]);
        let rows = kept.iter().zip(of_own.iter().zip(of_other)).map(|(&row, (a, b))| {
            let weight = reference.weights.get(row);
            (weight, weight * reference.labels.get(row).clamp(0.0, 1.0), [a[0] - b[0], a[1] - b[1]])
        });
        let noise = units.noise(0, kept.len(), rows);
        Difference {
            own: *own,
            reference: *other,
            estimate: Estimate::around(own - other, noise, level),
            p_value: noise.p_value(own - other),
        }
    });
    Ok(Differences { log_loss, brier_score, auc })
}

fn figures(data: &Data, kept: &[usize]) -> Result<[Influenced; 3]> {
    let size: f64 = kept.iter().map(|&row| data.weights.get(row)).sum();
    let of_score = |score: ScoringRule| {
        let mean = mean_score(data, score)?;
        let losses: Vec<[f64; 2]> = match data.task() {
            Task::Binary => data
                .forecasts()?
                .to_rows()?
                .x
                .iter()
                .map(|&p| [score.at(p, 0.0), score.at(p, 1.0)])
                .collect(),
            _ => {
                let losses = class_losses(&data.class_forecasts()?, &[], score)?;
                kept.iter().map(|&row| [losses[row] / data.weights.get(row); 2]).collect()
            }
        };
        Result::Ok(Influenced(
            mean,
            losses.into_iter().map(|both| both.map(|loss| (loss - mean) / size)).collect(),
        ))
    };
    let mut area = Influenced(f64::NAN, Vec::new());
    if data.task() == Task::Binary {
        let (cases, places) = Cases::unpooled(&*data.forecasts()?, "a comparison")?;
        let (Area { value, .. }, mut influence) = Area::with_influences(&cases);
        area = Influenced(value, vec![[0.0; 2]; places.len()]);
        places
            .iter()
            .enumerate()
            .for_each(|(index, &place)| area.1[place as usize] = influence(index));
    }
    Ok([of_score(ScoringRule::LOG)?, of_score(ScoringRule::Brier)?, area])
}
