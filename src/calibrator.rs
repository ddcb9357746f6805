//! A fitted calibrator: one immutable value that every way of applying or saving goes through.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fit::{Findings, Method, fit_binary, fit_classes};
use crate::input::{ClassSample, Column, Sample, ScoreKind, Scores, Table};
use crate::map::{BinaryMap, Step, apply_binary, apply_classes, check_steps};
use crate::{Result, limits};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Map {
    Binary(BinaryMap),
    Steps(Vec<Step>),
}

/// What a calibrator was made from. Saved files carry it; the map does not depend on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The name of the Python class, if one fitted it.
    pub calibrator: Option<String>,
    /// That class's parameters.
    pub params: serde_json::Map<String, Value>,
    /// The label of each class, in column order.
    pub classes: Option<Vec<Value>>,
    /// The names of the columns, if they had any.
    pub columns: Option<Vec<Value>>,
}

/// A fitted map from scores to probabilities. It holds no training rows beyond its own knots.
///
/// ```
/// use calibre::{Calibrator, Method, ScoreKind, Scores};
///
/// let scores = Scores::new(&[1.0, 2.0, 3.0, 4.0][..], ScoreKind::Scores);
/// let labels = [0u8, 1, 0, 1];
/// let (calibrator, _warnings) = Calibrator::fit(&Method::CENTERED, scores, labels[..].into(), None)?;
/// assert_eq!(calibrator.transform_one(2.5)?, 0.5);
///
/// let loaded = Calibrator::from_json(&calibrator.to_json())?;
/// assert_eq!(loaded.transform(&[0.0, 9.0][..])?, [0.0, 1.0]);
/// # Ok::<(), calibre::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Calibrator {
    /// What it was made from.
    pub description: Description,
    pub(crate) input: ScoreKind,
    pub(crate) n_columns: usize,
    pub(crate) map: Map,
    pub(crate) details: serde_json::Map<String, Value>,
}

impl Calibrator {
    /// Fits `method`, and returns any warnings about the data with it.
    ///
    /// Labels are column numbers, or for two classes binary labels or soft targets.
    pub fn fit<'a>(
        method: &Method,
        scores: Scores<'a>,
        labels: Column<'a>,
        weights: Option<Column<'a>>,
    ) -> Result<(Self, Vec<String>)> {
        let input = scores.kind;
        ensure!(
            input != ScoreKind::Scores || !method.needs_a_scale(),
            "this method needs probabilities or logits"
        );
        let mut findings = Findings::default();
        let map = if method.takes_classes() {
            Map::Steps(fit_classes(
                method,
                &ClassSample::new(scores, labels, method.targets(), weights)?,
                &mut findings,
            )?)
        } else {
            let sample = Sample::new(scores, labels, method.targets(), weights)?;
            // Inspected afterwards, so that the fit's own first pass does the checking.
            let map = fit_binary(method, &sample, &mut findings);
            findings.inspect(
                &sample,
                !matches!(method, Method::Isotonic(options) if !options.increasing),
            )?;
            Map::Binary(map?)
        };
        let Findings { details, warnings } = findings;
        Ok((
            Self {
                description: Description::default(),
                input,
                n_columns: scores.columns(),
                map,
                details,
            },
            warnings,
        ))
    }

    /// What kind of scores it takes.
    pub fn input(&self) -> ScoreKind {
        self.input
    }

    /// The number of classes.
    pub fn n_classes(&self) -> usize {
        self.n_columns.max(2)
    }

    /// Calibrates the positive class's score of one binary case.
    pub fn transform_one(&self, score: f64) -> Result<f64> {
        let mut value = [score];
        match &self.map {
            Map::Binary(map) => {
                value[0] = self.input.admit(score)?;
                map.apply(&mut value, self.input)?;
            }
            Map::Steps(_) => self.transform_into(&[score][..], &mut value)?,
        }
        Ok(value[0])
    }

    /// Calibrates one case that has a score for each class.
    pub fn transform_row(&self, row: &[f64]) -> Result<Vec<f64>> {
        self.transform(ndarray::aview1(row).insert_axis(ndarray::Axis(0)))
    }

    /// Calibrates a slice of binary scores, or a matrix with a row for each case.
    /// The result has the same shape, one row after another.
    pub fn transform<'a>(&self, scores: impl Into<Table<'a>>) -> Result<Vec<f64>> {
        let table = scores.into();
        let mut out = vec![0.0; table.dim().0 * table.dim().1];
        self.transform_into(table, &mut out)?;
        Ok(out)
    }

    /// As [`Self::transform`], into memory that the caller has.
    pub fn transform_into<'a>(&self, scores: impl Into<Table<'a>>, out: &mut [f64]) -> Result<()> {
        let scores = Scores::new(scores, self.input);
        let (columns, classes) = (scores.columns(), self.n_classes());
        if out.is_empty() && (scores.rows() == 0 || scores.rows() == 1 && columns == 0) {
            return Ok(());
        }
        ensure!(
            columns == classes || (columns == 1 && classes == 2),
            "X has {columns} columns, but the calibrator was fitted on {classes} classes; give one column a class"
        );
        ensure!(out.len() == scores.rows() * columns, "the output must have the scores' shape");
        match &self.map {
            Map::Binary(map) => apply_binary(&scores, out, |values| map.apply(values, self.input)),
            Map::Steps(steps) => apply_classes(steps, &scores, out),
        }
    }

    /// A flat list is one row if the fit had a column for each class and the list has that
    /// length, or if there are more than two classes. Otherwise it is binary scores.
    #[cfg(feature = "python")]
    pub(crate) fn as_rows<'a>(&self, table: Table<'a>, is_flat: bool) -> Table<'a> {
        let (len, columns) = (table.dim().0, self.n_columns);
        let is_row = is_flat
            && matches!(self.map, Map::Steps(_))
            && (columns > 2 || (columns == 2 && len == 2));
        match table {
            Table::F64(view) if is_row => view.reversed_axes().into(),
            Table::F32(view) if is_row => view.reversed_axes().into(),
            _ => table,
        }
    }

    /// The lower and the upper probability of a Venn-Abers calibrator, for each case.
    pub fn transform_interval<'a>(
        &self,
        scores: impl Into<Table<'a>>,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let Map::Binary(BinaryMap::VennAbers { lower, upper }) = &self.map else {
            refuse!("only a Venn-Abers calibrator gives intervals");
        };
        let scores = Scores::new(scores, self.input);
        let bound = |steps: &crate::map::Steps| {
            let mut out = vec![0.0; scores.rows()];
            apply_binary(&scores, &mut out, |values| {
                steps.apply(values);
                Ok(())
            })
            .map(|()| out)
        };
        Ok((bound(lower)?, bound(upper)?))
    }

    /// Whether the parts fit together, so that no input can make the map misbehave.
    pub(crate) fn check(&self) -> Result<()> {
        limits::check("n_columns", self.n_columns, 1, limits::CLASSES)?;
        let Description { classes, columns, .. } = &self.description;
        ensure!(
            classes.as_ref().is_none_or(|list| list.len() == self.n_classes()),
            "its classes do not match its map"
        );
        ensure!(
            columns.as_ref().is_none_or(|list| list.len() == self.n_columns),
            "its columns do not match its map"
        );
        match &self.map {
            Map::Binary(map) => {
                ensure!(self.n_columns <= 2, "it has a binary map for {} classes", self.n_columns);
                map.check(self.input)
            }
            Map::Steps(steps) => {
                ensure!(self.input != ScoreKind::Scores, "its steps need probabilities or logits");
                check_steps(steps, self.n_classes(), self.input)
            }
        }
    }
}
