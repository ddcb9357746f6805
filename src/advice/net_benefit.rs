//! Decision curves (Vickers & Elkin 2006).

use serde::Serialize;

use crate::data::Forecasts;
use crate::inference::{Estimate, check_level};
use crate::order::Tie;
use crate::sampling::{Cases, Cells};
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
        in "thresholds",
        "thresholds must be at least 0 and under 1"
    );
    let least_treated =
        |threshold: f64| threshold - crate::order::edge_tolerance(threshold, sample.scores.epsilon);
    let cuts = crate::inference::sorted(thresholds.iter().copied().map(least_treated).collect());
    let cases = Cases::of(sample, "a decision curve")?;
    let (binned, size) = (Cells::between(&cases, &cuts)?, sample.summary()?.weight);
    // A figure is a threshold, the least score that is treated, and the net benefit.
    let gains = |threshold: f64, least: f64, cell: &Tie| {
        if cell.score >= least { [-threshold / (1.0 - threshold), 1.0] } else { [0.0; 2] }
    };
    let policies = thresholds
        .iter()
        .flat_map(|&threshold| [(threshold, least_treated(threshold)), (threshold, 0.0)]);
    let figures =
        exec::map(policies, 4 * thresholds.len() * binned.cells.len(), |(threshold, least)| {
            let gain = |cell: &Tie| {
                let [no, yes] = gains(threshold, least, cell);
                (cell.weight - cell.events) * no + cell.events * yes
            };
            Ok((threshold, least, binned.cells.iter().map(gain).sum::<f64>() / size))
        })?;
    let variances = binned.variances(&figures, |&(threshold, least, value), cell| {
        gains(threshold, least, cell).map(|gain| (gain - value) / size)
    })?;
    let estimate = |index: usize| Estimate::around(figures[index].2, variances[index], level);
    Ok((0..thresholds.len())
        .map(|index| NetBenefit { model: estimate(2 * index), treat_all: estimate(2 * index + 1) })
        .collect())
}
