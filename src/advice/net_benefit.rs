//! Decision curves (Vickers & Elkin 2006).

use serde::Serialize;

use crate::data::Forecasts;
use crate::inference::{Estimate, check_level};
use crate::order::Cases;
use crate::{Result, exec, limits};

/// The net benefit at one threshold: true positives a case, less false ones at the threshold's odds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct NetBenefit {
    /// Of treating the cases whose forecast reaches the threshold.
    pub model: Estimate,
    /// Of treating every case.
    pub treat_all: Estimate,
}

/// The net benefit at each threshold, with pointwise intervals.
pub fn decision_curve(
    sample: &Forecasts,
    thresholds: &[f64],
    level: f64,
) -> Result<Vec<NetBenefit>> {
    check_level(level)?;
    limits::check("the number of thresholds", thresholds.len(), 1, limits::THRESHOLDS)?;
    ensure!(
        thresholds.iter().all(|threshold| (0.0..1.0).contains(threshold)),
        BadOption,
        "thresholds must be at least 0 and under 1"
    );
    let least_treated =
        |threshold: f64| threshold - crate::order::edge_tolerance(threshold, sample.scores.epsilon);
    let cuts = crate::inference::sorted(thresholds.iter().copied().map(least_treated).collect());
    let cases = Cases::of(sample, "a decision curve")?;
    let (cases, size) = (cases.pooled_between(&cuts), sample.survey()?.weight);
    exec::map(thresholds, 8 * cases.rows.len() * thresholds.len(), |&threshold| {
        let from = |least: f64| {
            let gains = |score: f64| {
                if score >= least { [-threshold / (1.0 - threshold), 1.0] } else { [0.0; 2] }
            };
            let value = cases.total(|row| {
                (row.weight - row.events) * gains(row.score)[0] + row.events * gains(row.score)[1]
            }) / size;
            Estimate::around(
                value,
                cases.noise(|_, row| gains(row.score).map(|gain| (gain - value) / size)),
                level,
            )
        };
        Ok(NetBenefit { model: from(least_treated(threshold)), treat_all: from(0.0) })
    })
}
