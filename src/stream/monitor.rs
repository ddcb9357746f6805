//! Watching calibration for as long as a service runs.
//!
//! The evidence is a mixture, over some ways to drift and over when the drift began, of likelihood
//! ratios against calibration. That is a test martingale, so by Ville's inequality it ever reaches
//! `1 / alpha` with a chance of at most `alpha` (Shiryaev 1963; Ramdas et al. 2023).

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::{By, Data, Forecasts, WeightKind};
use crate::exec::Lanes;
use crate::map::Feature;
use crate::numeric::Sigmoid;

const SHIFTS: [f64; 5] = [0.1, 0.2, 0.35, 0.6, 1.2];
const SLOPES: [f64; 4] = [1.12, 1.25, 1.5, 2.0];
const DRIFTS: usize = 2 * (SHIFTS.len() + SLOPES.len());
/// Log odds are clamped to this, so that a certain miss is strong evidence and not infinite.
const MAX_LOG_ODDS: f64 = 30.0;
/// The most points of the evidence's history that are kept.
const POINTS: usize = 512;

/// The `index`th drift, as what is added to the log odds: an offset, and a share of themselves.
fn drift(index: usize) -> [f64; 2] {
    let is_up = index.is_multiple_of(2);
    match SHIFTS.get(index / 2) {
        Some(&shift) => [if is_up { shift } else { -shift }, 0.0],
        None => [0.0, SLOPES[index / 2 - SHIFTS.len()].powi(if is_up { 1 } else { -1 }) - 1.0],
    }
}

/// The log of the prior chance that no drift has begun, `(1 + cases / 200)^(-1/2)`. It depends on
/// cases and not on batches, so batches may be any size.
fn ln_no_drift_yet(cases: f64) -> f64 {
    -0.5 * (cases / 200.0).ln_1p()
}

fn ln_add_exp(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

/// The log likelihood ratio of one drift against calibration, and other sums over some cases.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct DriftSums {
    log_ratio: f64,
    /// The first derivative of the log likelihood in the drift's size, and minus the second.
    gradient: f64,
    curvature: f64,
    cases: f64,
    observed: f64,
    expected: f64,
}

/// The likeliest drift.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Drift {
    /// Whether the slope drifted, and not the level.
    pub is_slope: bool,
    /// The slope, or the shift of the log odds.
    pub size: f64,
    /// About how many cases came before it.
    pub since: f64,
    /// The events since then.
    pub observed: f64,
    /// The sum of the forecasts since then.
    pub expected: f64,
}

/// An alarm for drifting calibration, which may be read after every batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationMonitor {
    alpha: f64,
    cases: f64,
    classes: usize,
    alarm_at: Option<f64>,
    /// For each drift, the log of its ratio summed over the times that it could have begun.
    evidence: [f64; DRIFTS],
    /// For each drift, the cases since its likeliest start (Page 1954).
    recent: [DriftSums; DRIFTS],
    history: Vec<[f64; 2]>,
}

impl CalibrationMonitor {
    /// `alpha` bounds the chance of ever raising a false alarm.
    pub fn new(alpha: f64) -> Result<Self> {
        let (evidence, recent) = ([-1e300; DRIFTS], Default::default());
        let monitor = Self {
            alpha,
            cases: 0.0,
            classes: 0,
            alarm_at: None,
            evidence,
            recent,
            history: Vec::new(),
        };
        ensure!(
            alpha > 0.0 && alpha < 1.0,
            BadOption,
            in "alpha",
            "alpha must be between 0 and 1, got {alpha}"
        );
        Ok(monitor)
    }

    /// Takes a batch of independent cases; of more than two classes, their top label.
    /// After an error it is as it was.
    pub fn update(&mut self, data: &Data) -> Result<()> {
        data.info.weights.require_known_cases("a monitor")?;
        ensure!(
            data.weight_kind() == WeightKind::Counts && data.info.clusters.is_none(),
            Unsuitable,
            "a monitor's guarantee needs independent cases, so it takes counts, but no sampling weights or groups"
        );
        let classes = data.scores.classes();
        ensure!(
            [0, classes].contains(&self.classes),
            Shape,
            "the monitor has seen {} classes, but this batch has {classes}",
            self.classes
        );
        let batch = data.map_slices(By::Whole, |_, sample| drift_sums(sample))?.remove(0);
        let (before, after) =
            (ln_no_drift_yet(self.cases), ln_no_drift_yet(self.cases + batch[0].cases));
        let starts_now = before + (-(after - before).exp_m1()).max(1e-300).ln();
        for ((evidence, recent), new) in self.evidence.iter_mut().zip(&mut self.recent).zip(batch) {
            *evidence = ln_add_exp(*evidence, starts_now) + new.log_ratio;
            let old = if recent.log_ratio > 0.0 { *recent } else { DriftSums::default() };
            *recent = DriftSums {
                log_ratio: old.log_ratio + new.log_ratio,
                gradient: old.gradient + new.gradient,
                curvature: old.curvature + new.curvature,
                cases: old.cases + new.cases,
                observed: old.observed + new.observed,
                expected: old.expected + new.expected,
            };
        }
        (self.cases, self.classes) = (self.cases + batch[0].cases, classes);
        if self.ln_e_value() >= -self.alpha.ln() {
            self.alarm_at.get_or_insert(self.cases);
        }
        if self.history.len() >= POINTS {
            self.history = self
                .history
                .chunks(2)
                .map(|pair| pair[usize::from(pair[pair.len() - 1][1] > pair[0][1])])
                .collect();
        }
        // The last point is replaced until it is `cases / POINTS` past the one before it.
        if let [.., before, last] = self.history[..]
            && last[0] - before[0] < self.cases / POINTS as f64
        {
            self.history.pop();
        }
        self.history.push([self.cases, self.ln_e_value()]);
        Ok(())
    }

    fn ln_e_value(&self) -> f64 {
        self.evidence.iter().fold(ln_no_drift_yet(self.cases), |sum, evidence| {
            ln_add_exp(sum, evidence - (DRIFTS as f64).ln())
        })
    }

    /// The evidence against calibration now. It starts at 1.
    pub fn e_value(&self) -> f64 {
        self.ln_e_value().exp().min(f64::MAX)
    }

    /// The cases seen when the evidence first reached `1 / alpha`, if it has.
    pub fn alarm_at(&self) -> Option<f64> {
        self.alarm_at
    }

    /// The cases seen.
    pub fn cases(&self) -> f64 {
        self.cases
    }

    /// The bound on the chance of a false alarm.
    pub fn alpha(&self) -> f64 {
        self.alpha
    }

    /// Some pairs of the cases seen and the log of the evidence then.
    pub fn history(&self) -> &[[f64; 2]] {
        &self.history
    }

    /// After an alarm, what the latest cases point to, if anything.
    pub fn drift(&self) -> Option<Drift> {
        let (index, recent) = self
            .recent
            .iter()
            .enumerate()
            .max_by(|a, b| a.1.log_ratio.total_cmp(&b.1.log_ratio))?;
        let ([shift, slope_change], step) =
            (drift(index), recent.gradient / recent.curvature.max(1e-9));
        let size = if slope_change == 0.0 {
            shift + step.clamp(-2.0, 2.0)
        } else {
            1.0 + slope_change + step.clamp(-0.5, 1.0)
        };
        let DriftSums { observed, expected, cases, log_ratio, .. } = *recent;
        self.alarm_at.filter(|_| log_ratio > -self.alpha.ln()).map(|_| Drift {
            is_slope: slope_change != 0.0,
            size,
            since: self.cases - cases,
            observed,
            expected,
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        Self::new(self.alpha)?;
        let is_so_far = |cases: f64| (0.0..=self.cases).contains(&cases);
        let is_possible =
            |one: &DriftSums| is_so_far(one.cases) && one.observed >= 0.0 && one.expected >= 0.0;
        ensure!(
            (0.0..1e30).contains(&self.cases)
                && self.history.len() <= POINTS
                && self.alarm_at.is_none_or(is_so_far)
                && self.recent.iter().all(is_possible),
            Format,
            "its cases are not valid"
        );
        Ok(())
    }
}

/// Each drift's sums over a batch. A drift cannot start within one, since its rows may be in any
/// order, even that of their outcomes.
fn drift_sums(sample: &Forecasts) -> Result<[DriftSums; DRIFTS]> {
    let sums: [f64; 3 * DRIFTS] = sample.sum(|block| {
        vectorized!(simd => {
            let mut sums = [Lanes::splat(simd, 0.0); 3 * DRIFTS];
            let drifts: [_; DRIFTS] = std::array::from_fn(drift);
            for (p, y, w) in block.lanes(simd) {
                let z = Feature::Logit.of(p, sample.kind(), 0.0).max(-MAX_LOG_ODDS).min(MAX_LOG_ODDS);
                let loss = Sigmoid::of(z).log_loss(y);
                for ([shift, slope_change], sums) in drifts.into_iter().zip(sums.chunks_exact_mut(3)) {
                    let forecast = Sigmoid::of(z.mul_add(1.0 + slope_change, shift));
                    let covariate = if slope_change == 0.0 { Lanes::splat(simd, 1.0) } else { z };
                    sums[0] += w * (loss - forecast.log_loss(y));
                    sums[1] += w * covariate * (y - forecast.value);
                    sums[2] += w * covariate * covariate * forecast.slope;
                }
            }
            crate::exec::totals(sums)
        })
    })?;
    let summary = sample.summary()?;
    Ok(std::array::from_fn(|index| {
        let [log_ratio, gradient, curvature] = [0, 1, 2].map(|part| sums[3 * index + part]);
        DriftSums {
            log_ratio,
            gradient,
            curvature,
            cases: summary.weight,
            observed: summary.events,
            expected: summary.score_sum,
        }
    }))
}
