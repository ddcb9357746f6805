//! CORP reliability diagrams and score decompositions (Dimitriadis, Gneiting & Jordan 2021).

use serde::Serialize;

use super::{Score, mean_score};
use crate::input::{Column, Sample};
use crate::isotonic::{Mass, blocks, blocks_of_ties, isotonic_curve};
use crate::order::{self, Tie};
use crate::{Result, exec};

/// `mean_score = miscalibration - discrimination + uncertainty`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Decomposition {
    /// The forecasts' mean loss.
    pub mean_score: f64,
    /// MCB: what isotonic recalibration would save.
    pub miscalibration: f64,
    /// DSC: what the recalibrated forecasts save over the base rate.
    pub discrimination: f64,
    /// UNC: the loss of always forecasting the base rate.
    pub uncertainty: f64,
}

impl Decomposition {
    /// The differences are never negative but for rounding.
    fn new(mean_score: f64, recalibrated: f64, uncertainty: f64) -> Self {
        let miscalibration = (mean_score - recalibrated).max(0.0);
        Self {
            mean_score,
            miscalibration,
            discrimination: (uncertainty - recalibrated).max(0.0),
            uncertainty,
        }
    }

    /// From the `(weight, events)` of the isotonic fit's blocks.
    fn of_blocks(
        sample: &Sample,
        score: Score,
        blocks: impl Iterator<Item = (f64, f64)>,
    ) -> Result<Self> {
        let (mut weight, mut events, mut loss) = (0.0, 0.0, 0.0);
        for block in blocks {
            let rate = block.1 / block.0;
            (weight, events, loss) =
                (weight + block.0, events + block.1, loss + block.0 * score.at(rate, rate));
        }
        Ok(Self::new(
            mean_score(sample, score)?,
            loss / weight,
            score.at(events / weight, events / weight),
        ))
    }

    pub(super) fn of_masses(sample: &Sample, blocks: &[Mass]) -> Result<Self> {
        Self::of_blocks(
            sample,
            Score::Brier,
            blocks.iter().map(|block| (block.weight, block.events)),
        )
    }

    /// From each row's loss under some other proper score: of the forecasts, of the
    /// recalibrated forecasts, and of the base rate. See [`recalibrated`].
    pub fn of_losses(losses: [Column; 3], weights: &[f64]) -> Result<Self> {
        let mut means = [0.0; 3];
        for (mean, losses) in means.iter_mut().zip(losses) {
            ensure!(losses.len() == weights.len(), "score must return one loss for each row");
            *mean = crate::math::dot(&losses.to_finite("score(y, p)")?, weights)
                / weights.iter().sum::<f64>();
        }
        let [forecasts, recalibrated, constant] = means;
        ensure!(
            recalibrated <= forecasts.min(constant) + 1e-9 * recalibrated.abs().max(1e-3),
            "score is not a proper scoring rule with lower as better: recalibration raised it"
        );
        Ok(Self::new(forecasts, recalibrated, constant))
    }
}

/// Splits a mean score into miscalibration, discrimination and uncertainty.
///
/// ```
/// use calibre::measure::{Score, decomposition};
///
/// let sample = calibre::Sample::forecasts(&[0.2, 0.8], &[0, 1])?;
/// assert_eq!(decomposition(&sample, Score::Brier)?.discrimination, 0.25);
/// # Ok::<(), calibre::Error>(())
/// ```
pub fn decomposition(sample: &Sample, score: Score) -> Result<Decomposition> {
    score.check()?;
    let blocks = blocks(sample, false)?;
    Decomposition::of_blocks(sample, score, blocks.iter().map(|block| (block.weight, block.events)))
}

/// The checked rows of positive weight, with what a decomposition compares them to.
#[derive(Clone, Debug, PartialEq)]
pub struct Recalibrated {
    /// Zeros and ones.
    pub outcomes: Vec<f64>,
    /// The forecasts, clamped to [0, 1].
    pub forecasts: Vec<f64>,
    /// The isotonic fit at each forecast.
    pub recalibrated: Vec<f64>,
    /// Proportional to the given weights.
    pub weights: Vec<f64>,
    /// The weighted event rate.
    pub base_rate: f64,
}

/// What is needed to decompose a score that this crate does not know.
pub fn recalibrated(sample: &Sample) -> Result<Recalibrated> {
    let rows = sample.to_rows()?;
    let mut recalibrated = rows.x.clone();
    isotonic_curve(sample, true)?.apply(&mut recalibrated);
    let base_rate = sample.survey()?.base_rate();
    Ok(Recalibrated {
        outcomes: rows.y,
        forecasts: rows.x,
        recalibrated,
        weights: rows.w,
        base_rate,
    })
}

/// The isotonic fit at each distinct forecast.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Reliability {
    /// The distinct forecasts, in increasing order.
    pub predictions: Vec<f64>,
    /// The fitted event probability at each.
    pub probabilities: Vec<f64>,
    /// The total weight at each.
    pub weights: Vec<f64>,
}

impl Reliability {
    /// Enough of a diagram to draw it: both ends of each block, and some 2000 points
    /// between them, each with the weight since the point before.
    pub(super) fn outline(ties: &[Tie], blocks: &[Mass]) -> Self {
        let (mut outline, mut start) = (Self::default(), 0);
        for block in blocks {
            let members = &ties[std::mem::replace(&mut start, block.end)..block.end];
            for group in
                [&members[..1]].into_iter().chain(members[1..].chunks(ties.len().div_ceil(2000)))
            {
                outline.predictions.push(group[group.len() - 1].score);
                outline.probabilities.push(block.rate());
                outline.weights.push(group.iter().map(|tie| tie.weight).sum());
            }
        }
        outline
    }
}

/// The data of a CORP reliability diagram.
pub fn reliability(sample: &Sample) -> Result<Reliability> {
    let ties = order::ties(sample)?;
    let mut probabilities = Vec::with_capacity(ties.len());
    for block in blocks_of_ties(&ties)? {
        probabilities.resize(block.end, block.rate());
    }
    Ok(Reliability {
        predictions: exec::from_fn(ties.len(), |index| ties[index].score)?,
        probabilities,
        weights: exec::from_fn(ties.len(), |index| ties[index].weight * sample.weights.unit)?,
    })
}
