//! A fitted calibrator: one immutable value that every way of applying or saving goes through.

use ndarray::{Array, Array1, ArrayView, AsArray, Dimension};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fitting::{Engine, Findings, fit_map};
use super::{Method, Trial, Warning};
use crate::data::{Data, ScoreKind, Scores, Table};
use crate::map::{
    BinaryMap, Map, Segments, StepFunction, apply_binary, apply_classes, check_steps,
};
use crate::{Result, exec, limits};

/// The input that a calibrator takes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Schema {
    /// The scores' scale.
    pub input: ScoreKind,
    /// The columns of the fit.
    pub n_columns: usize,
    /// Whether the event's column was the first of two.
    pub event_first: bool,
    /// The label of each class in column order, unless it is the column's number.
    pub classes: Option<Vec<Value>>,
    /// The names of the columns, if they had any.
    pub columns: Option<Vec<Value>>,
}

/// The Python class that fitted a calibrator, if one did. The map does not depend on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// Its name.
    pub calibrator: Option<String>,
    /// Its parameters.
    pub params: serde_json::Map<String, Value>,
}

/// A fitted map from scores to probabilities.
///
/// ```
/// use calibre::methods::CenteredIsotonic;
/// use calibre::{Calibrator, Data, ScoreKind, Scores};
///
/// let data = Data::new(Scores::new(&[1.0, 2.0, 3.0, 4.0], ScoreKind::Scores), &[0, 1, 0, 1])?;
/// let calibrator = Calibrator::fit(CenteredIsotonic::default(), &data)?;
/// assert_eq!(calibrator.transform_one(2.5)?, 0.5);
///
/// let loaded = Calibrator::from_json(&calibrator.to_json())?;
/// assert_eq!(loaded.transform(&[0.0, 9.0])?, calibre::ndarray::array![0.0, 1.0]);
/// # Ok::<(), calibre::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Calibrator {
    pub(crate) method: Option<Method>,
    pub(crate) schema: Schema,
    pub(crate) map: Map,
    pub(crate) segments: Option<Segments>,
    pub(crate) origin: Origin,
    pub(crate) details: serde_json::Map<String, Value>,
    pub(crate) warnings: Vec<Warning>,
}

impl Calibrator {
    /// Fits one of the [`methods`](crate::methods).
    pub fn fit(method: impl Into<Method>, data: &Data) -> Result<Self> {
        let method = method.into();
        Self::fit_by(method.inner().engine(), &method, data)
    }

    pub(crate) fn fit_by(engine: Engine, method: &Method, data: &Data) -> Result<Self> {
        method.inner().check()?;
        let (scores, mut findings) = (data.scores, Findings::default());
        let (mut map, mut segments) = fit_map(engine, method.inner().needs(), data, &mut findings)?;
        map.restore_order(&data.classes);
        segments.iter_mut().for_each(|own| data.classes.restore(&mut own.corrections));
        let mut labels = Vec::from_iter(data.classes.labels.iter().map(|label| json!(label)));
        data.classes.restore(&mut labels);
        if scores.event_first {
            labels.reverse();
        }
        let (input, n_columns, event_first) = (scores.kind, scores.columns(), scores.event_first);
        let classes = (!labels.is_empty()).then_some(labels);
        let schema = Schema { input, n_columns, event_first, classes, columns: None };
        let Findings { details, warnings } = findings;
        Ok(Self {
            method: Some(method.clone()),
            schema,
            map,
            segments,
            origin: Origin::default(),
            details,
            warnings,
        })
    }

    /// The method of the fit. The oldest files do not say it; see [`Self::origin`].
    pub fn method(&self) -> Option<&Method> {
        self.method.as_ref()
    }

    /// The input that it takes.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The fitted parameters.
    pub fn map(&self) -> &Map {
        &self.map
    }

    /// The Python class that fitted it.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// What the fit went ahead with. Warnings are not saved.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The value that the fit had, or chose, for a numeric option such as `"alpha"` or `"lam"`.
    pub fn chosen(&self, option: &str) -> Option<f64> {
        self.details.get(option)?.as_f64()
    }

    /// How each candidate fared, after the automatic method.
    pub fn trials(&self) -> Option<Vec<Trial>> {
        Vec::deserialize(self.details.get("candidates")?).ok()
    }

    /// How often the automatic method changed the predicted class of held-out rows.
    pub fn class_changes(&self) -> Option<super::ClassChanges> {
        super::ClassChanges::deserialize(self.details.get(super::auto::CHANGES)?).ok()
    }

    /// The map as a program of primitive operations on `columns` scores, for an exporter to print.
    /// A binary calibrator takes one column, the event's, or two.
    pub fn lower(&self, columns: usize) -> Result<crate::map::Program> {
        self.lower_as(columns, crate::map::Form::Columns)
    }

    /// The same for another kind of engine.
    pub fn lower_as(&self, columns: usize, form: crate::map::Form) -> Result<crate::map::Program> {
        let no_rows = ndarray::Array2::<f64>::zeros((1, columns.clamp(1, limits::CLASSES)));
        let scores = self.scores((&no_rows).into(), false, "columns")?;
        crate::map::lower(&self.map, self.segments.as_ref(), &scores, form)
    }

    /// The number of classes.
    pub fn n_classes(&self) -> usize {
        self.schema.n_columns.max(2)
    }

    /// Whether flat input is one row, and not a batch of binary scores. The fit alone decides.
    pub fn reads_flat_input_as_a_row(&self) -> bool {
        !matches!(self.map, Map::Binary(_)) && self.schema.n_columns > 1
    }

    /// Calibrates the event's score in one binary case.
    pub fn transform_one(&self, score: f64) -> Result<f64> {
        self.transform_named(score, "the score")
    }

    pub(crate) fn transform_named(&self, score: f64, name: &str) -> Result<f64> {
        let mut value = [0.0];
        match (&self.map, self.schema.input.admit(score)) {
            (Map::Binary(map), Some(score)) if self.segments.is_none() => {
                value[0] = score;
                map.apply(&mut value, self.schema.input)?;
            }
            _ => self.apply(self.scores((&[score]).into(), false, name)?, &mut value)?,
        }
        Ok(value[0])
    }

    /// Calibrates a matrix with a row for each case, or [flat
    /// input](Self::reads_flat_input_as_a_row). The result has the same shape.
    pub fn transform<'a, T: 'a, D: Dimension>(
        &self,
        scores: impl AsArray<'a, T, D>,
    ) -> Result<Array<f64, D>>
    where
        ArrayView<'a, T, D>: Into<Table<'a>>,
    {
        let view = scores.into();
        exec::require_memory(view.len(), 8)?;
        let (mut out, is_flat) = (Array::zeros(view.raw_dim()), view.ndim() == 1);
        self.apply(
            self.scores(view.into(), is_flat, "scores")?,
            out.as_slice_mut().unwrap_or_default(),
        )?;
        Ok(out)
    }

    /// Calibrates one case that has a score for each class.
    pub fn transform_row(&self, row: &[f64]) -> Result<Array1<f64>> {
        Ok(self.transform(ndarray::aview1(row).insert_axis(ndarray::Axis(0)))?.into_flat())
    }

    /// The lower and the upper probability of a Venn-Abers calibrator, for each case.
    pub fn transform_interval<'a>(&self, scores: impl Into<Table<'a>>) -> Result<[Array1<f64>; 2]> {
        self.bounds(self.scores(scores.into(), false, "scores")?)
    }

    pub(crate) fn bounds(&self, scores: Scores) -> Result<[Array1<f64>; 2]> {
        let Some(BinaryMap::VennAbers { lower, upper }) = self.map.binary() else {
            refuse!(BadOption, "only a Venn-Abers calibrator gives intervals");
        };
        exec::require_memory(scores.rows(), 16)?;
        let bound = |steps: &StepFunction| {
            let mut out = vec![0.0; scores.rows()];
            apply_binary(&scores, &mut out, |values| {
                steps.apply(values);
                if let Map::Binary(BinaryMap::Shifted { odds, .. }) = self.map {
                    values.iter_mut().for_each(|p| *p = crate::map::times_odds(*p, odds));
                }
                Ok(())
            })
            .map(|()| out.into())
        };
        Ok([bound(lower)?, bound(upper)?])
    }

    /// The one place that says what the input of a transform means.
    pub(crate) fn scores<'a>(
        &self,
        table: Table<'a>,
        is_flat: bool,
        name: &'a str,
    ) -> Result<Scores<'a>> {
        let are_labels = matches!(self.map, Map::Labels { .. });
        let (classes, is_row) = (
            if are_labels { self.schema.n_columns } else { self.n_classes() },
            is_flat && self.reads_flat_input_as_a_row(),
        );
        let table = if is_row { table.transposed() } else { table };
        let (rows, columns) = table.dim();
        if rows > 0 && !(rows == 1 && columns == 0) {
            ensure!(
                !is_row || columns == classes,
                Shape,
                in name,
                "{name} is flat and has length {columns}, but after a fit on {classes} columns flat \
                 input is one row; give a batch as a matrix, and binary scores as one column of shape (n, 1)"
            );
            ensure!(
                columns == classes || (columns == 1 && classes == 2 && !are_labels),
                Shape,
                in name,
                "{name} has {columns} columns, but the calibrator was fitted on {classes} classes; give one column a class"
            );
        }
        let scores = Scores::new(table, self.schema.input).called(name);
        Ok(if self.schema.event_first { scores.with_event_first() } else { scores })
    }

    /// Writes the probabilities to `out`, which has the scores' shape.
    pub(crate) fn apply(&self, scores: Scores, out: &mut [f64]) -> Result<()> {
        ensure!(
            self.segments.is_none(),
            BadOption,
            "this calibrator corrects by segment, so it needs the features"
        );
        self.apply_map(scores, out)?;
        scores.restore_order(out);
        Ok(())
    }

    /// The same before any correction by segment, and with the event's column second.
    pub(super) fn apply_map(&self, scores: Scores, out: &mut [f64]) -> Result<()> {
        match &self.map {
            _ if out.is_empty() => {}
            Map::Binary(map) => apply_binary(&scores, out, |values| {
                map.round_to_edges(values, scores.epsilon);
                map.apply(values, scores.kind)
            })?,
            Map::Steps(steps) => apply_classes(steps, &scores, out)?,
            Map::Labels { shared, lines } => crate::map::apply_labels(shared, lines, &scores, out)?,
        }
        Ok(())
    }

    /// Whether the parts fit together, so that no input can make the map misbehave.
    pub(crate) fn check(&self) -> Result<()> {
        let Schema { input, n_columns, event_first, ref classes, ref columns } = self.schema;
        limits::check("n_columns", n_columns, 1, limits::CLASSES)?;
        let has =
            |list: &Option<Vec<Value>>, len| list.as_ref().is_none_or(|list| list.len() == len);
        ensure!(has(classes, self.n_classes()), Format, "its classes do not match its map");
        ensure!(has(columns, n_columns), Format, "its columns do not match its map");
        ensure!(
            !event_first || n_columns == 2,
            Format,
            "its event is the first of {n_columns} columns"
        );
        if let Some(segments) = &self.segments {
            ensure!(matches!(self.map, Map::Steps(_)), Format, "it has corrections but no steps");
            segments.check(self.n_classes())?;
        }
        match &self.map {
            Map::Binary(map) => {
                ensure!(n_columns <= 2, Format, "it has a binary map for {n_columns} classes");
                map.check(input)
            }
            Map::Labels { shared, lines } => {
                ensure!(
                    lines.len() == n_columns && !event_first,
                    Format,
                    "its lines do not match its labels"
                );
                crate::map::check_coefficients("lines", lines.as_flattened())?;
                shared.check(input)
            }
            Map::Steps(steps) => {
                ensure!(
                    input != ScoreKind::Scores,
                    Format,
                    "its steps need probabilities or logits"
                );
                check_steps(steps, self.n_classes(), input)
            }
        }
    }
}
