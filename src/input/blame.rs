//! The slow statement of the rules for binary targets, which words their errors.

use super::column::not_finite;
use super::{Sample, Targets};
use crate::{Result, limits};

impl Sample<'_> {
    /// The error for the first bad row, once a fast check has found that there is one.
    pub(super) fn blame(&self) -> crate::Error {
        let mut first_negative = None;
        let mut rows = (0..self.len()).filter(|&row| self.weights.get(row) > 0.0);
        let error = rows.find_map(|row| {
            self.scores
                .check_row(row)
                .and_then(|()| self.check_target(row, &mut first_negative))
                .err()
        });
        error.unwrap_or_else(|| self.scores.changed())
    }

    fn check_target(&self, row: usize, first_negative: &mut Option<f64>) -> Result<()> {
        let (name, y) = (self.scores.labels_name, self.targets.get(row));
        if !y.is_finite() {
            return Err(not_finite(&format!("{name}[{row}]"), y));
        }
        let is_label = y == 0.0 || y.abs() == 1.0;
        match self.target_kind {
            Targets::Class(_) => return Ok(()),
            Targets::Real => {
                ensure!(
                    y.abs() <= limits::MAGNITUDE,
                    "{name}[{row}] is {y:e}, past the limit of 1e100"
                );
                return Ok(());
            }
            Targets::Labels if y.fract() != 0.0 => refuse!(
                "{name}[{row}] is {y}, but outcomes must be binary labels; the arguments look \
                 swapped if {name} holds predictions: outcomes come first"
            ),
            Targets::Labels => ensure!(
                is_label,
                "{name}[{row}] is {y}, but binary labels must be bools, 0 and 1, or -1 and 1; \
                 for another pair pass pos_label"
            ),
            Targets::Soft => ensure!(
                is_label || (0.0..=1.0).contains(&y),
                "{name}[{row}] is {y}, but targets must be binary labels or lie in [0, 1]; for \
                 another pair of labels pass pos_label, or for real targets clip_output=False"
            ),
        }
        if y != 1.0 {
            let first = *first_negative.get_or_insert(y);
            ensure!(
                (first == -1.0) == (y == -1.0),
                "{name}[{row}] is {y} after an earlier {first}, but binary labels are 0 and 1, or \
                 -1 and 1, not a mixture; for another pair pass pos_label"
            );
        }
        Ok(())
    }
}
