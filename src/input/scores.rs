//! A model's outputs, and the rules that they must meet.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use super::Table;
use super::column::not_finite;
use crate::{Error, Result, limits};

/// How far outside [0, 1] a probability may be. It is then clamped.
/// The last digits admit 1.0001 when rounded to single precision.
const RANGE_SLACK: f64 = 1.002e-4;
/// How far a row's sum may be from 1: enough for half precision and two decimals.
pub(super) const SUM_SLACK: f64 = 0.05 + 1e-6;

/// What the numbers are. The caller says so; nothing is guessed from the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScoreKind {
    /// Numbers in [0, 1], in rows that sum to 1.
    Probabilities,
    /// Log odds, unnormalised log probabilities, or margins.
    Logits,
    /// Any finite numbers that rank the cases.
    Scores,
}

impl ScoreKind {
    pub(super) fn range(self) -> RangeInclusive<f64> {
        match self {
            Self::Probabilities => -RANGE_SLACK..=1.0 + RANGE_SLACK,
            Self::Logits => -limits::MAGNITUDE..=limits::MAGNITUDE,
            Self::Scores => f64::MIN..=f64::MAX,
        }
    }

    /// One binary score, checked and clamped.
    pub(crate) fn admit(self, value: f64) -> Result<f64> {
        self.check(value, || "X".into())?;
        Ok(if self == Self::Probabilities { value.clamp(0.0, 1.0) } else { value })
    }

    fn check(self, value: f64, place: impl Fn() -> String) -> Result<()> {
        if self.range().contains(&value) {
            Ok(())
        } else if self == Self::Logits && value.is_infinite() {
            refuse!(
                "{} is {value}, but logits must be finite; clip them, as in np.clip(X, -1000, 1000)",
                place()
            )
        } else if !value.is_finite() {
            Err(not_finite(&place(), value))
        } else if self == Self::Logits {
            refuse!("{} is {value:e}, past the limit of 1e100 for logits; rescale them", place())
        } else {
            refuse!(
                "{} is {value:?}, but probabilities lie in [0, 1]; for logits or margins, \
                 use a calibrator with from_logits=True",
                place()
            )
        }
    }
}

/// A model's outputs: one column for the positive class, or one for each class.
#[derive(Clone, Copy, Debug)]
pub struct Scores<'a> {
    pub(crate) table: Table<'a>,
    pub(crate) kind: ScoreKind,
    pub(crate) name: &'a str,
    pub(crate) labels_name: &'a str,
}

impl<'a> Scores<'a> {
    /// Borrows the scores. Their values are checked as they are read.
    pub fn new(table: impl Into<Table<'a>>, kind: ScoreKind) -> Self {
        Self { table: table.into(), kind, name: "X", labels_name: "y" }
    }

    /// Sets what error messages call the scores and their labels.
    pub fn named(self, name: &'a str, labels_name: &'a str) -> Self {
        Self { name, labels_name, ..self }
    }

    pub(crate) fn rows(&self) -> usize {
        self.table.dim().0
    }

    pub(crate) fn columns(&self) -> usize {
        self.table.dim().1
    }

    /// One column stands for two classes.
    pub(crate) fn classes(&self) -> usize {
        self.columns().max(2)
    }

    /// Several columns are logits or else probabilities, never bare ranks.
    pub(super) fn entry_kind(&self) -> ScoreKind {
        match self.kind {
            ScoreKind::Scores if self.columns() > 1 => ScoreKind::Probabilities,
            kind => kind,
        }
    }

    pub(crate) fn require_binary(&self) -> Result<()> {
        let (name, columns) = (self.name, self.columns());
        ensure!(
            columns == 1 || columns == 2,
            "{name} has {columns} columns, but this takes binary scores of shape (n,), (n, 1) or \
             (n, 2); for multiclass scores use top_label, the classwise functions or \
             PerClassCalibrator"
        );
        Ok(())
    }

    pub(super) fn require_rows(&self, labels: usize) -> Result<()> {
        let (name, labels_name, rows) = (self.name, self.labels_name, self.rows());
        ensure!(
            rows == labels,
            "{name} has {rows} rows but {labels_name} has {labels}; they must have the same length"
        );
        ensure!(rows > 0, "{name} is empty; give at least one row");
        Ok(())
    }

    /// The slow statement of the rules. Fast checks call it to word their error.
    pub(super) fn check_row(&self, row: usize) -> Result<()> {
        let (name, columns) = (self.name, self.columns());
        let mut sum = 0.0;
        for column in 0..columns {
            let value = self.table.get(row, column);
            self.entry_kind().check(value, || match columns {
                1 => format!("{name}[{row}]"),
                _ => format!("{name}[{row}, {column}]"),
            })?;
            sum += value;
        }
        ensure!(
            columns == 1 || self.kind == ScoreKind::Logits || (sum - 1.0).abs() <= SUM_SLACK,
            "row {row} of {name} sums to {}, but class probabilities must sum to 1; normalise \
             the rows, or for logits use a calibrator with from_logits=True",
            sum as f32
        );
        Ok(())
    }

    /// The error for the first bad row among `rows`, which a fast check has rejected.
    pub(super) fn blame(&self, mut rows: impl Iterator<Item = usize>) -> Error {
        rows.find_map(|row| self.check_row(row).err()).unwrap_or_else(|| self.changed())
    }

    pub(super) fn changed(&self) -> Error {
        Error::Invalid(format!("{} or its labels changed while being read", self.name))
    }

    /// Copies the positive class's score of each row. A bad pair of columns gives NaN.
    pub(super) fn copy_binary(&self, rows: Range<usize>, out: &mut [f64], spare: &mut [f64]) {
        self.table.column(self.columns() - 1).copy(rows.clone(), out);
        if self.columns() == 1 {
            return;
        }
        let first = self.table.column(0);
        let negatives = first.read(rows, spare);
        let (low, high) = self.entry_kind().range().into_inner();
        let logits = self.kind == ScoreKind::Logits;
        vectorized!(_ => for (score, &negative) in out.iter_mut().zip(negatives) {
            let in_range = (low <= *score) & (*score <= high) & (low <= negative) & (negative <= high);
            let sums_to_one = (*score + negative - 1.0).abs() <= SUM_SLACK;
            let value = if logits { (*score - negative).max(low).min(high) } else { *score };
            *score = if in_range & (logits | sums_to_one) { value } else { f64::NAN };
        });
    }

    /// Writes the checked and clamped binary scores of at most a block of rows.
    pub(crate) fn read_binary(&self, rows: Range<usize>, out: &mut [f64]) -> Result<()> {
        let mut spare = vec![0.0; (self.columns() - 1) * rows.len()];
        self.copy_binary(rows.clone(), out, &mut spare);
        let (low, high) = self.kind.range().into_inner();
        let valid = vectorized!(_ => {
            out.iter().fold(true, |valid, &score| valid & (low <= score) & (score <= high))
        });
        if !valid {
            return Err(self.blame(rows));
        }
        if self.kind == ScoreKind::Probabilities {
            clamp_to_unit(out);
        }
        Ok(())
    }
}

pub(super) fn clamp_to_unit(values: &mut [f64]) {
    vectorized!(_ => values.iter_mut().for_each(|value| *value = value.clamp(0.0, 1.0)));
}
