//! Nearly isotonic regression (Tibshirani, Hoefling & Tibshirani 2011).
//!
//! It minimises `sum w (y - b)^2 / 2 + penalty * sum max(b[i] - b[i + 1], 0)`. The solver is
//! the dynamic programme of Johnson (2013) for the fused lasso, with a one-sided penalty,
//! and takes linear time.

use std::collections::VecDeque;

use super::fitting::{
    Engine, Findings, Fit, FitBinary, Needs, Scoring, Splits, as_rows, best_index, finish_curve,
    total_loss,
};
use crate::cv::cross_validate;
use crate::data::Sample;
use crate::map::{BinaryMap, Curve};
use crate::order::{self, Tie, pool_violators};
use crate::{Result, exec, limits};

options! {
    /// Regression that pays for each fall. The fit need not be monotone.
    NearlyIsotonic {
        /// The penalty on each fall. `None` chooses it.
        lam: Option<f64> = None,
        /// The number of folds.
        cv: usize = 5,
        /// The loss that the folds compare.
        scoring: Scoring = Scoring::Auto,
        /// The seed of the folds.
        random_state: u64 = 0,
        /// Whether to keep forecasts off 0 and 1.
        smoothing: bool = false,
        /// Whether targets and outputs lie in [0, 1].
        clip_output: bool = true,
    }
}

impl Fit for NearlyIsotonic {
    fn check(&self) -> Result<()> {
        limits::check("cv", self.cv, 2, limits::FOLDS)?;
        let lam = self.lam.unwrap_or(0.0);
        ensure!(
            (0.0..=f64::MAX).contains(&lam),
            BadOption,
            in "lam",
            "lam must be a finite number from 0 up, got {lam}"
        );
        Ok(())
    }

    fn needs(&self) -> Needs {
        Needs::of_curve(self.clip_output, self.smoothing || self.lam.is_none())
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Binary(self)
    }
}

impl FitBinary for NearlyIsotonic {
    fn fit(&self, sample: &Sample, findings: &mut Findings) -> Result<BinaryMap> {
        ensure!(
            !sample.info.weights.spans_widely,
            Unsuitable,
            in sample.scores.names.weights,
            "{} spans more than the limit of a factor of 1e12 for this method; set the lightest weights to 0",
            sample.scores.names.weights
        );
        let ties = order::ties(sample)?;
        let lam = self.lam.map_or_else(|| self.tuned_penalty(sample, &ties), Ok)?;
        findings.note("lam", lam);
        Ok(finish_curve(nearly_isotonic_curve(&ties, lam)?, sample, self.smoothing)?.into())
    }
}

impl NearlyIsotonic {
    fn tuned_penalty(&self, sample: &Sample, ties: &[Tie]) -> Result<f64> {
        let (score, grid, size) =
            (self.scoring.resolve(sample, true)?, penalty_grid(ties), sample.summary()?.weight);
        let splits = Splits::new(sample, self.cv, usize::MAX, self.random_state)?;
        let prepare = |fold| {
            let [training, held_out] = splits.ties(fold)?;
            let share = training.iter().map(|tie| tie.weight).sum::<f64>() / size;
            Ok((training, as_rows(&held_out), share))
        };
        let losses = cross_validate(
            &grid,
            splits.count(),
            1000 * ties.len(),
            prepare,
            |penalty, (training, held_out, share)| {
                let curve = nearly_isotonic_curve(training, penalty * share)?;
                total_loss(&curve.into(), held_out, score)
            },
        )?;
        // On all the rows, the grid's first two penalties give the same fit.
        Ok(grid[best_index(losses.iter().map(|folds| folds.iter().sum())).max(1)])
    }
}

/// A kink in the derivative of the best cost so far, as a function of the latest value.
/// To its right, the derivative is greater by `slope * b - offset`.
#[derive(Clone, Copy)]
struct Kink {
    at: f64,
    slope: f64,
    offset: f64,
}

fn nearly_isotonic_curve(ties: &[Tie], penalty: f64) -> Result<Curve> {
    exec::require_memory(ties.len(), 200)?;
    // A larger penalty changes nothing, and would swamp the sums.
    let penalty = penalty.min(2.0 * isotonic_penalty(ties));
    let mut kinks: VecDeque<Kink> = VecDeque::new();
    let mut bounds = Vec::with_capacity(ties.len());
    for (index, tie) in ties.iter().enumerate() {
        if index % (1 << 18) == 0 {
            exec::checkpoint()?;
        }
        // The penalty clips the earlier derivative to [-penalty, 0]. Adding this point's
        // term, find where the sum crosses those two levels.
        let floor = if index == 0 { 0.0 } else { penalty };
        let (mut slope, mut offset) = (tie.weight, tie.events + floor - penalty);
        while let Some(kink) = kinks.front().copied().filter(|kink| slope * kink.at < offset) {
            (slope, offset) = ((slope + kink.slope).max(tie.weight), offset + kink.offset);
            kinks.pop_front();
        }
        let lower = Kink { at: offset / slope, slope, offset };
        let (mut slope, mut offset) = (tie.weight, tie.events);
        while let Some(kink) = kinks.back().copied().filter(|kink| slope * kink.at > offset) {
            (slope, offset) = ((slope - kink.slope).max(tie.weight), offset - kink.offset);
            kinks.pop_back();
        }
        let upper = Kink { at: offset / slope, slope: -slope, offset: -offset };
        kinks.push_front(lower);
        kinks.push_back(upper);
        bounds.push((lower.at, upper.at));
    }
    let mut value = f64::INFINITY;
    for bound in bounds.iter_mut().rev() {
        value = value.max(bound.0).min(bound.1);
        bound.0 = value;
    }
    Ok(Curve::through(ties.iter().zip(bounds).map(|(tie, (value, _))| (tie.score, value))))
}

/// The least penalty at which the fit is isotonic: the largest partial sum of its residuals.
fn isotonic_penalty(ties: &[Tie]) -> f64 {
    let (mut start, mut largest) = (0, 0.0f64);
    for block in pool_violators(ties.iter().map(|tie| [tie.weight, tie.events])) {
        let (rate, mut residual) = (block.rate(), 0.0);
        for tie in &ties[std::mem::replace(&mut start, block.end)..block.end] {
            residual += tie.events - rate * tie.weight;
            largest = largest.max(residual);
        }
    }
    largest
}

/// Penalties to choose among, from the isotonic fit down to no pooling at all.
fn penalty_grid(ties: &[Tie]) -> Vec<f64> {
    let largest = isotonic_penalty(ties);
    // Twice the largest, so that a fold with larger residuals can be isotonic too.
    [2.0, 1.0, 0.7, 0.5, 0.3, 0.15, 0.05, 0.01, 0.0].map(|share| share * largest).to_vec()
}
