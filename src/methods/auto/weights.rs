//! Each candidate's share of the blend. The constants were chosen on the sets of `make quality`,
//! without those that it marks as kept out.

use super::Candidate;
use crate::data::ClassSample;

/// A candidate's weight is proportional to `exp(-total held-out loss / LOSS_SCALE)`. A scale of 0
/// (the best alone) or 1 (Bayesian model averaging) follows the folds' noise too closely; 3 and 10
/// did worse.
const LOSS_SCALE: f64 = 6.0;
/// Candidates with less than this share of the best one's weight are left out, for speed.
const LEAST_WEIGHT: f64 = 0.05;

/// From the penalised total losses and the mean losses of held-out rows.
pub(super) fn blend_weights(
    sample: &ClassSample,
    candidates: &[Candidate],
    totals: &[f64],
    means: &[f64],
) -> Vec<f64> {
    let least = totals.iter().copied().fold(f64::INFINITY, f64::min);
    let support = |index: usize| ((least - totals[index]) / LOSS_SCALE).exp();
    let weigh = |index| if support(index) >= LEAST_WEIGHT { support(index) } else { 0.0 };
    let total: f64 = (0..candidates.len()).map(weigh).sum();
    let mut weights = Vec::from_iter((0..candidates.len()).map(|index| weigh(index) / total));
    let is_regression = |&one: &Candidate| matches!(one, Candidate::Platt | Candidate::Matrix);
    if let Some(index) = candidates.iter().position(is_regression) {
        let share = prior_share(sample, means[index]) * support(index).sqrt();
        let share = if share >= LEAST_WEIGHT { share } else { 0.0 };
        weights.iter_mut().for_each(|weight| *weight *= 1.0 - share);
        weights[index] += share;
    }
    weights
}

/// The share that goes to the plain regression on the logits, unless the folds speak against it.
///
/// A few dozen events cannot tell the candidates apart. A weak model's forecasts must then shrink
/// towards the base rates, and a temperature shrinks them towards equal shares. So the share grows
/// with the part of the labels' entropy that the model leaves, and for two classes with their
/// imbalance. Matrix scaling is itself shrunk towards a temperature, so it gets half in any case.
fn prior_share(sample: &ClassSample, mean_loss: f64) -> f64 {
    let shares = sample.class_weights.iter().map(|weight| weight / sample.size());
    let entropy: f64 = shares.filter(|&share| share > 0.0).map(|share| -share * share.ln()).sum();
    let most = if sample.classes() == 2 { 1.0 - entropy / std::f64::consts::LN_2 } else { 0.5 };
    most * (mean_loss / entropy).min(1.0)
}
