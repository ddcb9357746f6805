//! Choosing the penalty of a curve by cross-validation.

use serde::{Deserialize, Serialize};

use crate::cv::{FoldInput, Folds};
use crate::data::{Rows, Sample, ScoreKind, Targets};
use crate::loss::{ScoringRule, mean_score};
use crate::map::BinaryMap;
use crate::order::{self, Tie};
use crate::{Result, exec};

/// The loss that cross-validation compares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scoring {
    /// Log loss where targets and outputs are probabilities, and otherwise squared error.
    #[default]
    Auto,
    /// Log loss.
    LogLoss,
    /// Squared error.
    Brier,
}

impl Scoring {
    pub(crate) fn resolve(self, sample: &Sample, auto_is_log: bool) -> Result<ScoringRule> {
        let summary = sample.summary()?;
        let bounded = summary.lowest_target >= 0.0 && summary.highest_target <= 1.0;
        ensure!(
            bounded || self != Self::LogLoss,
            Unsuitable,
            "scoring by log loss needs targets in [0, 1]; use the Brier score"
        );
        let is_log = self == Self::LogLoss || (self == Self::Auto && bounded && auto_is_log);
        Ok(if is_log { ScoringRule::LOG } else { ScoringRule::Brier })
    }
}

/// A binary sample's folds.
pub(crate) struct Splits {
    rows: Rows,
    folds: Folds,
    targets: Targets,
}

impl Splits {
    pub fn new(sample: &Sample, count: usize, most_cases: usize, seed: u64) -> Result<Self> {
        let rows = sample.to_rows()?;
        let info = sample.info.take(&sample.kept_rows()?)?;
        let clusters = info.view(0..rows.x.len())?.clusters;
        let folds = Folds::assign(FoldInput::Binary(&rows, clusters), count, most_cases, seed)?;
        let targets =
            if sample.target_kind == Targets::Real { Targets::Real } else { Targets::Soft };
        Ok(Self { rows, folds, targets })
    }

    /// Zero where the rows are too few to split.
    pub fn count(&self) -> usize {
        if self.folds.count() < 2 { 0 } else { self.folds.count() }
    }

    /// A fold's training and held-out rows, each in score order.
    pub fn ties(&self, fold: usize) -> Result<[Vec<Tie>; 2]> {
        exec::require_memory(self.rows.x.len(), 64)?;
        let ties = |entries: &mut dyn Iterator<Item = (usize, f64)>| {
            let mut chosen = Rows::default();
            entries
                .for_each(|(row, weight)| chosen.push(self.rows.x[row], self.rows.y[row], weight));
            order::ties(&chosen.sample(ScoreKind::Scores, self.targets))
        };
        Ok([ties(&mut self.folds.training(fold))?, ties(&mut self.folds.held_out(fold))?])
    }
}

/// One row a tie, with its event rate as the target. A loss over these differs from that
/// over the rows themselves by a constant.
pub(crate) fn as_rows(ties: &[Tie]) -> Rows {
    let (x, y, w) = ties.iter().map(|tie| (tie.score, tie.rate(), tie.weight)).collect();
    Rows { x, y, w }
}

pub(crate) fn total_loss(map: &BinaryMap, held_out: &Rows, score: ScoringRule) -> Result<f64> {
    let mut forecasts = held_out.clone();
    map.apply(&mut forecasts.x, ScoreKind::Scores)?;
    let sample = forecasts.sample(ScoreKind::Scores, Targets::Real);
    Ok(mean_score(&sample, score)? * sample.summary()?.weight)
}

/// The first index of the least total.
pub(crate) fn best_index(totals: impl Iterator<Item = f64>) -> usize {
    totals.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |best| best.0)
}
