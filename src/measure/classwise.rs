//! Multiclass measures: each class against the rest, or the top label against the truth.

use fearless_simd::prelude::*;
use serde::Deserialize;

use super::{
    Binning, Decomposition, Reliability, Score, Strategy, debiased_squared_error, decomposition,
    expected_calibration_error, plugin_calibration_error, reliability, sweep_calibration_error,
};
use crate::exec::{self, Lanes};
use crate::input::{ClassSample, Rows, Sample, ScoreKind, Targets};
use crate::{Result, limits};

/// A binary calibration error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Estimator {
    /// The root of [`debiased_squared_error`], or 0.
    Debiased,
    /// [`sweep_calibration_error`] with norm 2.
    Sweep,
    /// [`plugin_calibration_error`] over equal-mass bins, with norm 2.
    Plugin,
    /// [`expected_calibration_error`].
    Classic,
}

impl Estimator {
    /// The error of a binary sample.
    pub fn of(self, sample: &Sample, n_bins: usize) -> Result<f64> {
        match self {
            Self::Debiased => Ok(debiased_squared_error(sample, n_bins)?.max(0.0).sqrt()),
            Self::Sweep => Ok(sweep_calibration_error(sample, 2.0)?.error),
            Self::Plugin => plugin_calibration_error(
                sample,
                Binning { strategy: Strategy::Quantile, n_bins },
                2.0,
            ),
            Self::Classic => expected_calibration_error(sample, n_bins),
        }
    }

    fn check(self, sample: &ClassSample, n_bins: usize) -> Result<()> {
        if matches!(self, Self::Debiased | Self::Sweep) {
            sample
                .weights
                .require_whole("this estimator", "estimator=\"plugin\" or \"classic\"")?;
        }
        limits::check("n_bins", n_bins, 1, limits::BINS)
    }
}

/// Each class's decomposition against the rest.
pub fn classwise_decomposition(sample: &ClassSample, score: Score) -> Result<Vec<Decomposition>> {
    sample.map_classes(|_, class| decomposition(class, score))
}

/// Each class's reliability diagram against the rest.
pub fn classwise_reliability(sample: &ClassSample) -> Result<Vec<Reliability>> {
    sample.map_classes(|_, class| reliability(class))
}

/// The mean over the classes of each one's error against the rest.
pub fn classwise_ece(sample: &ClassSample, estimator: Estimator, n_bins: usize) -> Result<f64> {
    estimator.check(sample, n_bins)?;
    let errors = sample.map_classes(|_, class| estimator.of(class, n_bins))?;
    Ok(errors.iter().sum::<f64>() / errors.len() as f64)
}

/// The error of the largest probability, as a forecast that its class is the true one.
pub fn top_label_ece(sample: &ClassSample, estimator: Estimator, n_bins: usize) -> Result<f64> {
    estimator.check(sample, n_bins)?;
    estimator.of(&top_label_rows(sample)?.sample(ScoreKind::Probabilities, Targets::Labels), n_bins)
}

/// For each row, whether its first largest probability is the true class's, and that probability.
pub fn top_label(sample: &ClassSample) -> Result<(Vec<bool>, Vec<f64>)> {
    let rows = top_label_rows(sample)?;
    Ok((rows.y.iter().map(|&correct| correct == 1.0).collect(), rows.x))
}

/// The weights are left empty where there are none.
pub(super) fn top_label_rows(sample: &ClassSample) -> Result<Rows> {
    let parts = sample.scan(Rows::default, |out, rows| {
        let len = out.x.len() + rows.tile.rows;
        vectorized!(simd => for start in rows.tile.starts() {
            let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
            let (mut top, mut leader, mut class) = (rows.tile.get(simd, 0, start), zero, zero);
            for index in 1..rows.tile.classes {
                let value = rows.tile.get(simd, index, start);
                class += one;
                leader = value.simd_gt(top).select(class, leader);
                top = top.max(value);
            }
            out.x.extend(top.to_array());
            out.y.extend(leader.simd_eq(rows.outcomes(simd, start).0).select(one, zero).to_array());
        });
        out.x.truncate(len);
        out.y.truncate(len);
        if sample.weights.are_given() {
            out.w.extend(&rows.weights[..rows.tile.rows]);
        }
    })?;
    let join = |list: fn(&Rows) -> &[f64]| {
        let pieces = parts.iter().map(|part| (list(part).len(), list(part))).collect();
        exec::collect(pieces, sample.len(), |piece, all| all.extend(piece.iter().copied()))
    };
    let w = if sample.weights.are_given() { join(|rows| &rows.w)? } else { Vec::new() };
    Ok(Rows { x: join(|rows| &rows.x)?, y: join(|rows| &rows.y)?, w })
}
