//! CORP reliability diagrams and score decompositions (Dimitriadis, Gneiting & Jordan 2021).

use ndarray::Array1;
use serde::Serialize;

use crate::data::{Column, Forecasts};
use crate::loss::{ScoringRule, mean_score};
use crate::methods::isotonic_curve;
use crate::order::{self, Run, Tie, Totals, blocks, blocks_of_ties};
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

    /// From the totals of the isotonic fit's blocks.
    fn of_blocks(
        sample: &Forecasts,
        score: ScoringRule,
        blocks: impl Iterator<Item = Totals>,
    ) -> Result<Self> {
        let (mut weight, mut events, mut loss) = (0.0, 0.0, 0.0);
        for [block_weight, block_events] in blocks {
            let rate = block_events / block_weight;
            (weight, events) = (weight + block_weight, events + block_events);
            loss += block_weight * score.at(rate, rate);
        }
        Ok(Self::new(
            mean_score(sample, score)?,
            loss / weight,
            score.at(events / weight, events / weight),
        ))
    }

    pub(crate) fn of_runs(sample: &Forecasts, blocks: &[Run]) -> Result<Self> {
        Self::of_blocks(sample, ScoringRule::Brier, blocks.iter().map(Run::totals))
    }

    /// From each row's loss under some other proper score: of the forecasts, of the
    /// recalibrated forecasts, and of the base rate. See [`recalibrated`].
    pub fn of_losses(losses: [Column; 3], weights: &[f64]) -> Result<Self> {
        let mut means = [0.0; 3];
        for (mean, losses) in means.iter_mut().zip(losses) {
            ensure!(
                losses.len() == weights.len(),
                Shape,
                in "score",
                "score must return one loss for each row"
            );
            *mean = crate::numeric::dot(&losses.to_finite("score(y, p)")?, weights)
                / weights.iter().sum::<f64>();
        }
        let [forecasts, recalibrated, constant] = means;
        ensure!(
            recalibrated <= forecasts.min(constant) + 1e-9 * recalibrated.abs().max(1e-3),
            Unsuitable,
            in "score",
            "score is not a proper scoring rule with lower as better: recalibration raised it"
        );
        Ok(Self::new(forecasts, recalibrated, constant))
    }
}

/// Splits a mean score into miscalibration, discrimination and uncertainty.
///
/// ```
/// use calibre::measure::{ScoringRule, decomposition};
///
/// let sample = calibre::Forecasts::new(&[0.2, 0.8], &[0, 1])?;
/// assert_eq!(decomposition(&sample, ScoringRule::Brier)?.discrimination, 0.25);
/// # Ok::<(), calibre::Error>(())
/// ```
pub fn decomposition(sample: &Forecasts, score: ScoringRule) -> Result<Decomposition> {
    score.check()?;
    let blocks = blocks(sample, false)?;
    Decomposition::of_blocks(sample, score, blocks.iter().map(|block| [block.weight, block.events]))
}

/// The checked rows of positive weight, with what a decomposition compares them to.
#[derive(Clone, Debug, PartialEq)]
pub struct Recalibrated {
    /// Zeros and ones.
    pub outcomes: Array1<f64>,
    /// The forecasts, clamped to [0, 1].
    pub forecasts: Array1<f64>,
    /// The isotonic fit at each forecast.
    pub recalibrated: Array1<f64>,
    /// Proportional to the given weights.
    pub weights: Array1<f64>,
    /// The weighted event rate.
    pub base_rate: f64,
}

/// What is needed to decompose a score that this crate does not know.
pub fn recalibrated(sample: &Forecasts) -> Result<Recalibrated> {
    let mut rows = sample.to_rows()?;
    // A soft outcome becomes the event and the non-event that it stands for.
    for row in 0..rows.x.len() {
        let (x, y, w) = (rows.x[row], rows.y[row], rows.w[row]);
        if y.fract() != 0.0 {
            (rows.y[row], rows.w[row]) = (1.0, w * y);
            rows.push(x, 0.0, w * (1.0 - y));
        }
    }
    exec::require_memory(rows.x.len(), 8)?;
    let mut recalibrated = rows.x.clone();
    isotonic_curve(sample, true)?.apply(&mut recalibrated);
    let base_rate = sample.summary()?.base_rate();
    Ok(Recalibrated {
        outcomes: rows.y.into(),
        forecasts: rows.x.into(),
        recalibrated: recalibrated.into(),
        weights: rows.w.into(),
        base_rate,
    })
}

/// The isotonic fit at each distinct forecast.
#[derive(Clone, Debug, PartialEq)]
pub struct Reliability {
    /// The distinct forecasts, in increasing order.
    pub predictions: Array1<f64>,
    /// The fitted event probability at each.
    pub probabilities: Array1<f64>,
    /// The total weight at each.
    pub weights: Array1<f64>,
}

impl Reliability {
    /// Enough of a diagram to draw it: both ends of each block, and some 2000 points
    /// between them, each with the weight since the point before.
    pub(crate) fn outline(ties: &[Tie], blocks: &[Run]) -> Self {
        let ([mut predictions, mut probabilities, mut weights], mut start) =
            (<[Vec<f64>; 3]>::default(), 0);
        for block in blocks {
            let members = &ties[std::mem::replace(&mut start, block.end)..block.end];
            for group in
                [&members[..1]].into_iter().chain(members[1..].chunks(ties.len().div_ceil(2000)))
            {
                predictions.push(group[group.len() - 1].score);
                probabilities.push(block.rate());
                weights.push(group.iter().map(|tie| tie.weight).sum());
            }
        }
        Self {
            predictions: predictions.into(),
            probabilities: probabilities.into(),
            weights: weights.into(),
        }
    }
}

/// The data of a CORP reliability diagram.
pub fn reliability(sample: &Forecasts) -> Result<Reliability> {
    let ties = order::ties(sample)?;
    exec::require_memory(ties.len(), 24)?;
    let mut probabilities = Vec::with_capacity(ties.len());
    for block in blocks_of_ties(&ties)? {
        probabilities.resize(block.end, block.rate());
    }
    Ok(Reliability {
        predictions: exec::from_fn(ties.len(), |index| ties[index].score)?.into(),
        probabilities: probabilities.into(),
        weights: exec::from_fn(ties.len(), |index| ties[index].weight * sample.info.weights.unit)?
            .into(),
    })
}
