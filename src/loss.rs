//! Proper scoring rules.

use fearless_simd::prelude::*;

use crate::data::{
    BLOCK, Block, ClassSample, LabelledTile, Sample, ScoreKind, Targets, exponentiate,
};
use crate::exec::{LANES, Lanes};
use crate::map::{Step, apply_steps};
use crate::numeric::{exp, ln, one_minus};
use crate::{Result, exec};

/// The usual clip of the log score, 2^-52.
pub const LOG_CLIP: f64 = f64::EPSILON;

/// A loss for a forecast and its outcome.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScoringRule {
    /// Squared error.
    Brier,
    /// Minus the log of the outcome's probability, clipped to `[eps, 1 - eps]`.
    Log {
        /// Zero lets the score be infinite.
        eps: f64,
    },
}

impl ScoringRule {
    /// The log score with its usual clip.
    pub const LOG: Self = Self::Log { eps: LOG_CLIP };

    fn eps(self) -> f64 {
        if let Self::Log { eps } = self { eps } else { 0.0 }
    }

    pub(crate) fn check(self) -> Result<()> {
        if let Self::Log { eps } = self {
            ensure!(
                (0.0..0.5).contains(&eps),
                BadOption,
                in "eps",
                "eps must be at least 0 and under 0.5, got {eps}"
            );
        }
        Ok(())
    }

    /// The mean loss of one forecast over rows with the given event rate.
    pub(crate) fn at(self, forecast: f64, rate: f64) -> f64 {
        match self {
            Self::Brier => rate * (1.0 - forecast).powi(2) + (1.0 - rate) * forecast.powi(2),
            Self::Log { eps } => {
                let term = |share: f64, p: f64| {
                    if share > 0.0 { -share * p.clamp(eps, 1.0 - eps).ln() } else { 0.0 }
                };
                term(rate, forecast) + term(1.0 - rate, 1.0 - forecast)
            }
        }
    }
}

/// `-share * ln(p)` with `p` clipped. It is zero where the share is, even if `p` is too.
#[inline(always)]
fn log_term<S: Simd>(share: Lanes<S>, p: Lanes<S>, eps: f64) -> Lanes<S> {
    let p = p.max(eps).min(1.0 - eps);
    let impossible = p.simd_eq(0.0) & share.simd_gt(0.0);
    impossible.select(Lanes::splat(p.simd, f64::INFINITY), -share * ln(p))
}

/// The weighted mean loss of binary forecasts, over the outcomes that soft targets stand for.
pub(crate) fn mean_score(sample: &Sample, score: ScoringRule) -> Result<f64> {
    score.check()?;
    let total = match score {
        ScoringRule::Brier if sample.target_kind == Targets::Real => {
            sample.summary()?.squared_error
        }
        ScoringRule::Brier => sample.summary()?.squared_error + sample.summary()?.outcome_variance,
        ScoringRule::Log { .. } if sample.scores.given == ScoreKind::Logits => {
            sample.sum(|block| {
                let [mut no, mut yes] = [[0.0; BLOCK]; 2];
                losses_by_outcome(sample, block, score, [&mut no, &mut yes]);
                let terms = block.rows().zip(no.iter().zip(yes));
                [terms.map(|((_, y, w), (no, yes))| w * ((1.0 - y) * no + y * yes)).sum()]
            })?[0]
        }
        ScoringRule::Log { eps } => sample.sum(|block| {
            vectorized!(simd => {
                let mut sum = Lanes::splat(simd, 0.0);
                for (x, y, w) in block.lanes(simd) {
                    sum += if (y * one_minus(y)).simd_eq(0.0).all_true() {
                        log_term(w, y.simd_gt(0.0).select(x, one_minus(x)), eps)
                    } else {
                        log_term(w * y, x, eps) + log_term(w * one_minus(y), one_minus(x), eps)
                    };
                }
                [sum.reduce_sum()]
            })
        })?[0],
    };
    Ok(total / sample.summary()?.weight + 0.0)
}

/// The least and the most log loss of probabilities that are clipped to `[eps, 1 - eps]`.
fn log_loss_range(eps: f64) -> (f64, f64) {
    (-(-eps).ln_1p(), -eps.ln())
}

/// Writes the loss that each of a block's forecasts would have without the event, and with it.
pub(crate) fn losses_by_outcome(
    sample: &Sample,
    block: &Block,
    score: ScoringRule,
    [no, yes]: [&mut [f64; BLOCK]; 2],
) {
    let (mut logits, are_logits) = ([0.0; BLOCK], sample.scores.given == ScoreKind::Logits);
    if are_logits {
        sample.log_odds(block, 0.0, &mut logits);
    }
    let (least, most) = log_loss_range(score.eps());
    vectorized!(simd => for start in (0..block.x.len()).step_by(LANES) {
        let p = exec::load(simd, &block.x[start..], 0.5);
        let losses = match score {
            ScoringRule::Brier => [p * p, one_minus(p) * one_minus(p)],
            // From the logit, since its probability may have been rounded to 1.
            ScoringRule::Log { .. } if are_logits => {
                let logit = exec::load(simd, &logits[start..], 0.0);
                let of_likelier = ln(exp(-logit.abs()) + 1.0);
                [(of_likelier + logit.max(0.0)).max(least).min(most), (of_likelier + (-logit).max(0.0)).max(least).min(most)]
            }
            ScoringRule::Log { eps } => [-ln(one_minus(p).max(eps).min(1.0 - eps)), -ln(p.max(eps).min(1.0 - eps))],
        };
        exec::store(losses[0], &mut no[start..]);
        exec::store(losses[1], &mut yes[start..]);
    });
}

/// The weighted mean loss of class probabilities. The Brier score sums over the classes.
pub(crate) fn mean_class_score(sample: &ClassSample, score: ScoringRule) -> Result<f64> {
    score.check()?;
    if sample.is_wide() {
        let losses = sample.map_wide(1, |row| {
            let [sum] = row.moments(1.0);
            let (truth, (least, most)) =
                (row.shifted_true_logit().exp() / sum, log_loss_range(score.eps()));
            row.weight
                * match score {
                    ScoringRule::Brier => {
                        row.moments::<1>(2.0)[0] / (sum * sum) - 2.0 * truth + 1.0
                    }
                    ScoringRule::Log { .. } => {
                        (sum.ln() - row.shifted_true_logit()).clamp(least, most)
                    }
                }
        })?;
        return Ok(losses.iter().sum::<f64>() / sample.size() + 0.0);
    }
    if sample.scores.given == ScoreKind::Logits && score != ScoringRule::Brier {
        // `ln(sum exp z) - z` of the true class, which stays exact where its probability underflows.
        let (least, most) = log_loss_range(score.eps());
        let parts = sample.as_given().scan(|| 0.0, |total, rows| vectorized!(simd => for start in rows.tile.starts() {
            let (labels, weights) = rows.outcomes(simd, start);
            let truth = rows.tile.at_label(simd, start, labels);
            let (top, sum) = exponentiate(simd, rows.tile, start, 1.0);
            *total += (weights * (ln(sum) + (top - truth)).max(least).min(most)).reduce_sum();
        }))?;
        return Ok(parts.iter().sum::<f64>() / sample.size() + 0.0);
    }
    let parts = sample.scan(
        || 0.0,
        |total, rows| {
            *total += vectorized!(simd => {
                let mut sum = Lanes::splat(simd, 0.0);
                for start in rows.tile.starts() {
                    sum += weighted_losses(simd, rows, start, score);
                }
                sum.reduce_sum()
            })
        },
    )?;
    Ok(parts.iter().sum::<f64>() / sample.size() + 0.0)
}

/// Each row's loss. That of a row of weight zero is not a number.
pub(crate) fn row_losses(sample: &ClassSample, score: ScoringRule) -> Result<Vec<f64>> {
    let mut losses = class_losses(sample, &[], score)?;
    losses.iter_mut().enumerate().for_each(|(row, loss)| *loss /= sample.info.weights.get(row));
    Ok(losses)
}

/// Each row's weight times its loss after `steps`.
pub(crate) fn class_losses(
    sample: &ClassSample,
    steps: &[Step],
    score: ScoringRule,
) -> Result<Vec<f64>> {
    exec::require_memory(sample.len(), 24)?;
    sample.collect(|losses, rows| {
        apply_steps(steps, rows.tile, sample.scores.kind)?;
        let first = losses.len();
        losses.resize(first + rows.tile.rows, 0.0);
        vectorized!(simd => for start in rows.tile.starts() {
            exec::store(weighted_losses(simd, rows, start, score), &mut losses[first + start..]);
        });
        Ok(())
    })
}

#[inline(always)]
fn weighted_losses<S: Simd>(
    simd: S,
    rows: &LabelledTile,
    start: usize,
    score: ScoringRule,
) -> Lanes<S> {
    let (tile, (labels, weights)) = (&*rows.tile, rows.outcomes(simd, start));
    match score {
        ScoringRule::Log { eps } if tile.classes == 2 => {
            log_term(weights * one_minus(labels), tile.get(simd, 0, start), eps)
                + log_term(weights * labels, tile.get(simd, 1, start), eps)
        }
        ScoringRule::Log { eps } => log_term(weights, tile.at_label(simd, start, labels), eps),
        ScoringRule::Brier => {
            let mut sum = Lanes::splat(simd, 0.0);
            for class in 0..tile.classes {
                // As `membership`.
                let truth = one_minus((labels - class as f64).abs()).max(0.0);
                let error = tile.get(simd, class, start) - truth;
                sum = error.mul_add(error, sum) + truth * one_minus(truth);
            }
            weights * sum
        }
    }
}
