//! Row-by-row checks of binary targets, run to word the error once a vectorised check has failed.

use super::{Sample, SummaryStatistics, Targets};
use crate::{Error, Result, limits};

impl Sample<'_> {
    fn weighted_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|&row| self.info.weights.get(row) > 0.0)
    }

    /// The error for the first bad row, once a fast check has found that there is one.
    pub(super) fn first_error(&self) -> Error {
        let mut first_negative = None;
        let mut check = |row| {
            self.scores.check_row(row)?;
            self.check_target(row, &mut first_negative)?;
            self.scores.check_mask(row, self.targets.get(row))
        };
        let error = self.weighted_rows().find_map(|row| check(row).err());
        error.unwrap_or_else(|| self.scores.changed())
    }

    fn check_target(&self, row: usize, first_negative: &mut Option<f64>) -> Result<()> {
        let (name, y) = (self.scores.names.labels, self.targets.get(row));
        let refuse = |rule| Err(Error::bad_value(name, &[row], y, rule));
        match self.target_kind {
            _ if !y.is_finite() => Err(Error::not_finite(name, &[row], y)),
            Targets::Real if y.abs() > limits::MAGNITUDE => {
                refuse(cause!("targets have a limit of 1e100"))
            }
            Targets::Real | Targets::Class(_) => Ok(()),
            _ if y.fract() != 0.0 && !(0.0..=1.0).contains(&y) => refuse(cause!(
                "outcomes lie in [0, 1]; check that the arguments are not swapped, or to fit real \
                 targets turn off clip_output"
            )),
            _ if y.abs() > 1.0 => refuse(cause!(
                NameTheEvent,
                "binary labels must be bools, 0 and 1, or -1 and 1, and other outcomes lie in [0, 1]"
            )),
            _ if y == 1.0 => Ok(()),
            _ => match *first_negative.get_or_insert(y) {
                first if (first == -1.0) == (y == -1.0) => Ok(()),
                first => refuse(cause!(
                    NameTheEvent,
                    "an earlier one is {first}, and binary labels are 0 and 1, or -1 and 1, not a mixture"
                )),
            },
        }
    }

    /// Refuses outcomes that look like predictions beside scores that look like labels.
    pub(super) fn require_unswapped(&self, summary: &SummaryStatistics) -> Result<()> {
        let is_label = |value: f64| value == 0.0 || value == 1.0;
        if self.target_kind != Targets::Outcomes
            || self.scores.columns() > 1
            || !(summary.soft && is_label(summary.lowest) && is_label(summary.highest))
        {
            return Ok(());
        }
        let is_graded = |row| !is_label(self.scores.table.get(row, 0));
        let is_rate = |row| {
            let events = self.info.weights.get(row) * self.targets.get(row);
            (events - events.round()).abs() < 1e-9 * events.max(1e-300)
                || is_label(self.targets.get(row))
        };
        let (scores, labels) = (self.scores.names.scores, self.scores.names.labels);
        ensure!(
            self.weighted_rows().any(is_graded) || self.weighted_rows().all(is_rate),
            Unsuitable,
            in scores,
            "{scores} holds only 0 and 1 while {labels} is continuous, so the arguments look swapped"
        );
        Ok(())
    }
}
