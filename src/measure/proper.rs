//! Proper scores.

use super::{IntervalRule, Measure};
use crate::loss::{self, ScoringRule};
use crate::{Data, Forecasts, Result};

options! {
    /// The weighted mean loss. Soft outcomes count as the outcomes that they stand for.
    MeanScore {
        /// The loss.
        score: ScoringRule = ScoringRule::Brier,
    }
}

impl Measure for MeanScore {
    fn value(&self, forecasts: &Forecasts) -> Result<f64> {
        loss::mean_score(forecasts, self.score)
    }

    fn interval_rule(&self) -> IntervalRule {
        IntervalRule::Mean(self.score)
    }
}

/// The weighted mean loss of binary or class forecasts, or over all independent labels.
pub fn mean_score(data: &Data, score: ScoringRule) -> Result<f64> {
    if data.task() == crate::Task::MultiLabel {
        return data.with_entries(|entries| mean_score(entries, score));
    }
    match is_scored_as_binary(data, score) {
        true => loss::mean_score(&*data.forecasts()?, score),
        false => loss::mean_class_score(&data.class_forecasts()?, score),
    }
}

/// Of two columns of probabilities, the log score takes the true class's own, which may have more
/// digits than one less the other.
pub(crate) fn is_scored_as_binary(data: &Data, score: ScoringRule) -> bool {
    let are_logits = data.scores.given == crate::ScoreKind::Logits;
    data.scores.columns() == 1
        || (data.scores.columns() == 2 && (are_logits || score == ScoringRule::Brier))
}

/// The mean squared error, summed over the classes if there are over two.
///
/// ```
/// use calibre::{Data, Scores, measure::brier_score};
///
/// assert_eq!(brier_score(&Data::new(Scores::probabilities(&[0.5]), &[true])?)?, 0.25);
/// assert_eq!(brier_score(&Data::new(Scores::logits(&[0.0]), &[true])?)?, 0.25);
/// # Ok::<(), calibre::Error>(())
/// ```
pub fn brier_score(data: &Data) -> Result<f64> {
    mean_score(data, ScoringRule::Brier)
}

/// The mean of minus the log of the true class's probability, which is clipped at 2^-52.
pub fn log_loss(data: &Data) -> Result<f64> {
    mean_score(data, ScoringRule::LOG)
}
