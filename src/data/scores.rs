//! A model's outputs, and the rules that they must meet.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use super::Table;
use crate::{Cause, Error, Remedy, Result, limits};

/// How far outside [0, 1] a probability may be. It is then clamped.
/// The last digits admit 1.0001 when rounded to single precision.
const RANGE_SLACK: f64 = 1.002e-4;
/// How far a row's sum may be from 1: enough for half precision and two decimals.
pub(crate) const SUM_SLACK: f64 = 0.05 + 1e-6;

/// What the numbers are. The caller says so; nothing is guessed from the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScoreKind {
    /// Numbers in [0, 1], in rows that sum to 1.
    Probabilities,
    /// Log odds, unnormalised log probabilities, or margins. Minus infinity masks a class.
    Logits,
    /// Any finite numbers that rank the cases.
    Scores,
}

impl ScoreKind {
    pub(crate) fn range(self) -> RangeInclusive<f64> {
        match self {
            Self::Probabilities => -RANGE_SLACK..=1.0 + RANGE_SLACK,
            Self::Logits => -limits::MAGNITUDE..=limits::MAGNITUDE,
            Self::Scores => f64::MIN..=f64::MAX,
        }
    }

    /// The score as a map takes it, or `None` if it needs the full checks.
    pub(crate) fn admit(self, value: f64) -> Option<f64> {
        let clamped = if self == Self::Probabilities { value.clamp(0.0, 1.0) } else { value };
        self.range().contains(&value).then_some(clamped)
    }
}

/// What error messages call each array.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is the name of the array that it is named for")]
pub struct Names<'a> {
    pub scores: &'a str,
    pub labels: &'a str,
    pub weights: &'a str,
    pub clusters: &'a str,
    pub strata: &'a str,
}

impl Default for Names<'_> {
    fn default() -> Self {
        Self {
            scores: "scores",
            labels: "labels",
            weights: "weights",
            clusters: "clusters",
            strata: "strata",
        }
    }
}

/// A model's outputs with their scale: one column for the event, or one for each class.
///
/// They are borrowed, and their values are checked as they are read.
#[derive(Clone, Copy, Debug)]
pub struct Scores<'a> {
    pub(crate) table: Table<'a>,
    /// What the table holds.
    pub(crate) given: ScoreKind,
    /// What a kernel is handed: the same, or the probabilities of logits.
    pub(crate) kind: ScoreKind,
    pub(crate) names: Names<'a>,
    /// The machine epsilon of the type that the scores were computed in.
    pub(crate) epsilon: f64,
    /// Whether the caller's two columns are in the other order than the table's.
    pub(crate) event_first: bool,
    /// Whether logits are believed even if they could be probabilities.
    is_trusted: bool,
}

impl<'a> Scores<'a> {
    /// Scores of any kind.
    pub fn new(table: impl Into<Table<'a>>, kind: ScoreKind) -> Self {
        let table = table.into();
        let epsilon = table.epsilon();
        Self {
            table,
            given: kind,
            kind,
            names: Names::default(),
            epsilon,
            event_first: false,
            is_trusted: false,
        }
    }

    /// Numbers in [0, 1], in rows that sum to 1.
    pub fn probabilities(table: impl Into<Table<'a>>) -> Self {
        Self::new(table, ScoreKind::Probabilities)
    }

    /// Log odds, unnormalised log probabilities, or margins.
    pub fn logits(table: impl Into<Table<'a>>) -> Self {
        Self::new(table, ScoreKind::Logits)
    }

    /// Sets what error messages call these scores, and the arrays that go with them.
    #[must_use]
    pub fn named(self, names: Names<'a>) -> Self {
        Self { names, ..self }
    }

    /// Says that the scores were widened from a type with this machine epsilon.
    #[must_use]
    pub fn rounded_to(self, epsilon: f64) -> Self {
        Self {
            epsilon: if epsilon > f64::EPSILON { epsilon.min(0.01) } else { f64::EPSILON },
            ..self
        }
    }

    /// Says that these are logits or margins beyond doubt, even if all of them lie in [0, 1].
    #[must_use]
    pub fn trusted(self) -> Self {
        Self { is_trusted: true, ..self }
    }

    /// Says that the event's column is the first of two, and not the second.
    #[must_use]
    pub fn with_event_first(self) -> Self {
        match self.columns() == 2 && !self.event_first {
            true => Self { table: self.table.with_columns_reversed(), event_first: true, ..self },
            false => self,
        }
    }

    /// Puts rows of two outputs into the order of the caller's columns.
    pub(crate) fn restore_order(&self, out: &mut [f64]) {
        if self.event_first {
            out.chunks_exact_mut(2).for_each(<[f64]>::reverse);
        }
    }

    pub(crate) fn called(self, scores: &'a str) -> Self {
        self.named(Names { scores, ..self.names })
    }

    /// The same scores for a kernel that takes probabilities.
    pub(crate) fn read_as_probabilities(self) -> Result<Self> {
        ensure!(
            self.given != ScoreKind::Scores,
            Unsuitable,
            in self.names.scores,
            "{} only rank the cases, but this takes probabilities or logits",
            self.names.scores
        );
        // Rounded logits give other probabilities, not rounded ones.
        let epsilon = if self.given == ScoreKind::Logits { f64::EPSILON } else { self.epsilon };
        Ok(Self { kind: ScoreKind::Probabilities, epsilon, ..self })
    }

    pub(super) fn are_converted(&self) -> bool {
        self.kind != self.given
    }

    /// Other values that are given and read as these are.
    pub(super) fn with_values(&self, table: Table<'a>) -> Self {
        Self { table, ..*self }
    }

    /// Other values with the meaning and the precision of these, once read.
    pub(super) fn of_same_kind(&self, table: Table<'a>) -> Self {
        Scores::new(table, self.kind).named(self.names).rounded_to(self.epsilon)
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
    pub(crate) fn entry_kind(&self) -> ScoreKind {
        match self.given {
            ScoreKind::Scores if self.columns() > 1 => ScoreKind::Probabilities,
            kind => kind,
        }
    }

    pub(crate) fn require_binary(&self) -> Result<()> {
        let (name, columns) = (self.names.scores, self.columns());
        ensure!(
            columns == 1 || columns == 2,
            Shape,
            in name,
            SliceByClass,
            "{name} has {columns} columns, but this takes binary scores, in one column or two"
        );
        Ok(())
    }

    /// Refuses "logits" that are all plainly probabilities, once the rows are too many for chance.
    pub(super) fn require_plausible_scale(&self) -> Result<()> {
        let (rows, columns) = self.table.dim();
        // A few real log odds may all lie in [0, 1]. Rows of real logits do not also sum to 1.
        let least_rows = if columns == 1 { 30 } else { 10 };
        if self.given != ScoreKind::Logits || rows < least_rows || self.is_trusted {
            return Ok(());
        }
        let is_missing = |row: usize| self.table.get(row, 0).is_nan();
        let could_be = |row: usize| {
            let values = || (0..columns).map(|column| self.table.get(row, column));
            values().all(|value| ScoreKind::Probabilities.range().contains(&value))
                && (columns == 1 || (values().sum::<f64>() - 1.0).abs() <= SUM_SLACK)
        };
        let is_positive = |row| (0..columns).any(|column| self.table.get(row, column) > 0.0);
        ensure!(
            !((0..rows).all(|row| could_be(row) || is_missing(row)) && (0..rows).any(is_positive)),
            Unsuitable,
            in self.names.scores,
            DeclareProbabilities,
            "{} is declared as logits, but every row is plainly probabilities",
            self.names.scores
        );
        Ok(())
    }

    /// What to suggest for "probabilities" outside [0, 1]. Declaring percentages or one column of
    /// log probabilities to be logits would be accepted, and would give wrong results.
    fn likely_remedy(&self) -> Remedy {
        let (rows, columns) = self.table.dim();
        let values =
            (0..rows.min(1000)).flat_map(|row| (0..columns).map(move |column| (row, column)));
        let (lowest, highest) = values
            .map(|(row, column)| self.table.get(row, column))
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x)));
        match () {
            () if lowest >= 0.0 && (2.0..=100.0).contains(&highest) => Remedy::DivideByHundred,
            () if highest <= 0.0 && columns == 1 => Remedy::Exponentiate,
            () => Remedy::DeclareLogits,
        }
    }

    fn check_value(&self, value: f64, position: &[usize]) -> Result<()> {
        let (kind, name) = (self.entry_kind(), self.names.scores);
        if kind.range().contains(&value)
            || (kind == ScoreKind::Logits && value == f64::NEG_INFINITY)
        {
            return Ok(());
        }
        let rule = match kind {
            ScoreKind::Logits if value == f64::INFINITY => {
                cause!("logits must be finite, or minus infinity to mask a class; clip them")
            }
            _ if !value.is_finite() => return Err(Error::not_finite(name, position, value)),
            ScoreKind::Logits => cause!("logits have a limit of 1e100; rescale them"),
            _ => Cause::new("probabilities lie in [0, 1]", Some(self.likely_remedy())),
        };
        Err(Error::bad_value(name, position, value, rule))
    }

    /// The slow statement of the rules. Fast checks call it to word their error.
    pub(super) fn check_row(&self, row: usize) -> Result<()> {
        let (name, columns) = (self.names.scores, self.columns());
        let (mut sum, mut top) = (0.0, f64::NEG_INFINITY);
        for column in 0..columns {
            let value = self.table.get(row, column);
            let position = [row, if self.event_first { 1 - column } else { column }];
            self.check_value(value, &position[..columns.min(2)])?;
            (sum, top) = (sum + value, top.max(value));
        }
        ensure!(
            columns == 1 || top.is_finite(),
            Unsuitable,
            in name => row,
            "row {row} of {name} masks every class; drop that row"
        );
        ensure!(
            columns == 1 || self.given == ScoreKind::Logits || (sum - 1.0).abs() <= SUM_SLACK,
            Unsuitable,
            in name => row,
            DeclareLogits,
            "row {row} of {name} sums to {}, but class probabilities must sum to 1; normalise the rows",
            sum as f32
        );
        Ok(())
    }

    /// Refuses a row whose label has a share in a masked class.
    pub(super) fn check_mask(&self, row: usize, label: f64) -> Result<()> {
        let first_class = self.classes() - self.columns();
        let is_ruled_out = |column: &usize| {
            self.table.get(row, *column) == f64::NEG_INFINITY
                && super::membership(label.max(0.0), (first_class + column) as f64) > 0.0
        };
        let Some(column) = (0..self.columns()).find(is_ruled_out) else { return Ok(()) };
        let rule = cause!(
            "that masks the true class, which then has no probability; check the mask and the label"
        );
        let position = &[row, column][..self.columns().min(2)];
        Err(Error::bad_value(self.names.scores, position, f64::NEG_INFINITY, rule))
    }

    /// The error for the first bad row among `rows`, which a fast check has rejected.
    pub(super) fn first_error(&self, mut rows: impl Iterator<Item = usize>) -> Error {
        rows.find_map(|row| self.check_row(row).err()).unwrap_or_else(|| self.changed())
    }

    pub(super) fn changed(&self) -> Error {
        Error::Unsuitable(cause!("{} or its labels changed while being read", self.names.scores))
    }

    /// Copies the positive class's score of each row, as given. A bad pair of columns gives
    /// NaN, and a masked class an infinite logit.
    pub(super) fn copy_binary(&self, rows: Range<usize>, out: &mut [f64], spare: &mut [f64]) {
        self.table.column(self.columns() - 1).copy(rows.clone(), out);
        let (low, high) = self.entry_kind().range().into_inner();
        let is_logit =
            |value: f64| (value <= high) & ((low <= value) | (value == f64::NEG_INFINITY));
        let first = self.table.column(0);
        match (self.columns(), self.given) {
            (1, ScoreKind::Logits) => vectorized!(_ => for score in out {
                *score = if is_logit(*score) { *score } else { f64::NAN };
            }),
            (1, _) => {}
            (_, ScoreKind::Logits) => {
                vectorized!(_ => for (score, &negative) in out.iter_mut().zip(first.read(rows, spare)) {
                    let lead = *score - negative;
                    let value = if lead.is_finite() { lead.max(low).min(high) } else { lead };
                    *score = if is_logit(*score) & is_logit(negative) { value } else { f64::NAN };
                })
            }
            _ => {
                vectorized!(_ => for (score, &negative) in out.iter_mut().zip(first.read(rows, spare)) {
                    let in_range = (low <= *score) & (*score <= high) & (low <= negative) & (negative <= high);
                    let sums_to_one = (*score + negative - 1.0).abs() <= SUM_SLACK;
                    *score = if in_range & sums_to_one { *score } else { f64::NAN };
                })
            }
        }
    }

    /// Writes the checked and clamped binary scores of at most a block of rows. Returns the
    /// rows with a masked class, each with the event's probability; their scores are finite.
    pub(crate) fn read_binary(
        &self,
        rows: Range<usize>,
        out: &mut [f64],
    ) -> Result<Vec<(usize, f64)>> {
        let mut spare = vec![0.0; (self.columns() - 1) * rows.len()];
        self.copy_binary(rows.clone(), out, &mut spare);
        let (low, high) = self.given.range().into_inner();
        let valid = vectorized!(_ => {
            out.iter().fold(true, |valid, &score| valid & (low <= score) & (score <= high))
        });
        let mut certain = Vec::new();
        if !valid {
            if self.given != ScoreKind::Logits || out.iter().any(|score| score.is_nan()) {
                return Err(self.first_error(rows));
            }
            for (row, score) in out.iter_mut().enumerate().filter(|entry| entry.1.is_infinite()) {
                certain.push((row, f64::from(*score > 0.0)));
                *score = score.clamp(low, high);
            }
        }
        if self.are_converted() {
            crate::numeric::to_probabilities(out);
        } else if self.kind == ScoreKind::Probabilities {
            clamp_to_unit(out);
        }
        Ok(certain)
    }
}

pub(super) fn clamp_to_unit(values: &mut [f64]) {
    vectorized!(_ => values.iter_mut().for_each(|value| *value = value.clamp(0.0, 1.0)));
}
