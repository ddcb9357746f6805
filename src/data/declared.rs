//! A call's arrays with what they mean, declared once.

use std::ops::Deref;

use super::{
    ClassOrder, ClassSample, Column, Features, Level, RowInfo, RowWeights, Sample, Scores, Targets,
    WeightKind, Weights,
};
use crate::{Result, limits};

/// What is predicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// An event or none: the scores have one column, or two.
    Binary,
    /// One of three or more classes.
    Multiclass,
    /// Several events at once, each with a column of its own.
    MultiLabel,
}

/// Scores with their labels, and all else that is known of the rows and the classes.
///
/// Nothing is copied. Scores and labels are checked as they are read, so a bad one is reported
/// by the first function that is given the data.
///
/// ```
/// use calibre::{Data, Scores, Weights, measure};
///
/// // Two rating grades: 2 defaults among 900 loans, and 31 among 1,500.
/// let data = Data::new(Scores::probabilities(&[0.003, 0.02]), &[2.0 / 900.0, 31.0 / 1500.0])?
///     .weighted(Weights::counts(&[900, 1500]))?;
/// assert!(measure::mean_calibration_error(&data.forecasts()?)? < 2e-4);
/// # Ok::<(), calibre::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Data<'a> {
    task: Task,
    pub(crate) scores: Scores<'a>,
    pub(crate) labels: Column<'a>,
    pub(crate) classes: ClassOrder<'a>,
    pub(crate) info: RowInfo<'a>,
    /// `Outcomes`, or `Soft` for a part of data that has been checked whole.
    targets: Targets,
}

impl<'a> Data<'a> {
    /// Labels are column numbers. For two classes they may also be bools, -1 and 1, or outcomes
    /// anywhere in [0, 1].
    pub fn new(scores: Scores<'a>, labels: impl Into<Column<'a>>) -> Result<Self> {
        let (labels, names, rows) = (labels.into(), scores.names, scores.rows());
        ensure!(
            rows == labels.len(),
            Shape,
            in names.scores,
            "{} has {rows} rows but {} has {}; they must have the same length",
            names.scores,
            names.labels,
            labels.len()
        );
        let data = Self::of(
            if scores.columns() <= 2 { Task::Binary } else { Task::Multiclass },
            scores,
            labels,
        )?;
        scores.require_plausible_scale().map(|()| data)
    }

    /// Risks of an event by a horizon, with the weights, clusters and strata of the `censoring`.
    pub fn censored(scores: Scores<'a>, censoring: &'a super::Censoring) -> Result<Self> {
        scores.require_binary()?;
        let mut data = Self::new(scores, censoring.outcomes())?
            .weighted(Weights::sampling(censoring.weights()))?;
        (data.info.clusters, data.info.strata) =
            (censoring.0.clusters.as_deref(), censoring.0.strata.as_deref());
        data.info.censoring = Some(super::row_info::CensoredPart { censoring, rows: None });
        Ok(data)
    }

    /// Independent labels: each column of `scores` forecasts an event of its own. `outcomes` has
    /// one entry for each score, row after row.
    pub fn multi_label(scores: Scores<'a>, outcomes: impl Into<Column<'a>>) -> Result<Self> {
        let (outcomes, (rows, labels)) = (outcomes.into(), scores.table.dim());
        ensure!(
            outcomes.len() == rows * labels,
            Shape,
            in scores.names.labels,
            "{} needs an outcome for each of the {rows} x {labels} scores, got {}",
            scores.names.labels,
            outcomes.len()
        );
        let data = Self::of(Task::MultiLabel, scores, outcomes)?;
        let mut columns = (0..labels).map(|label| scores.with_values(scores.table.single(label)));
        // One label's log odds may lie in [0, 1] by chance, so only all of them together are refused.
        match columns.all(|column| column.require_plausible_scale().is_err()) {
            true => {
                scores.with_values(scores.table.single(0)).require_plausible_scale().map(|()| data)
            }
            false => Ok(data),
        }
    }

    fn of(task: Task, scores: Scores<'a>, labels: Column<'a>) -> Result<Self> {
        let (name, columns) = (scores.names.scores, scores.columns());
        if !(1..=limits::CLASSES).contains(&columns) {
            limits::check(
                &format!("the number of columns of {name}"),
                columns,
                1,
                limits::CLASSES,
            )?;
        }
        ensure!(scores.rows() > 0, Shape, in name, "{name} is empty; give at least one row");
        let (classes, info) = (ClassOrder::default(), RowInfo::independent(RowWeights::NONE));
        Ok(Self { task, scores, labels, classes, info, targets: Targets::Outcomes })
    }

    /// A part of this data, which has been checked whole: some of its rows, or one of its labels.
    pub(super) fn part(
        &self,
        table: super::Table<'a>,
        labels: Column<'a>,
        info: RowInfo<'a>,
    ) -> Self {
        let task = if self.task == Task::MultiLabel { Task::Binary } else { self.task };
        Self {
            task,
            scores: self.scores.with_values(table),
            labels,
            info,
            targets: Targets::Soft,
            ..*self
        }
    }

    /// Scores whose labels are not known. They all read as 0.
    pub(crate) fn unlabelled(scores: Scores<'a>, weights: Option<Weights<'a>>) -> Result<Self> {
        use ndarray::ShapeBuilder;
        let zeros = ndarray::ArrayView1::from_shape(scores.rows().strides(0), &[0u8]);
        Self::new(scores, zeros.expect("a stride of zero fits"))?.weighted(weights)
    }

    /// The same data with a weight for each row.
    pub fn weighted(self, weights: impl Into<Option<Weights<'a>>>) -> Result<Self> {
        let weights = RowWeights::new(weights.into(), self.len(), self.scores.names.weights)?;
        Ok(Self { info: RowInfo { weights, ..self.info }, ..self })
    }

    /// Says that rows with the same number are not independent, as one patient's visits are not.
    pub fn clustered(mut self, clusters: &'a [u32]) -> Result<Self> {
        self.info.clusters = self.one_a_row(clusters, self.scores.names.clusters)?;
        self.info.weights = self.info.weights.within_clusters();
        Ok(self)
    }

    /// Says that a fixed number of rows, or of clusters, was sampled from each stratum. Strata are
    /// numbered from 0, and a cluster lies within one.
    pub fn stratified(mut self, strata: &'a [u32]) -> Result<Self> {
        self.info.strata = self.one_a_row(strata, self.scores.names.strata)?;
        Ok(self)
    }

    fn one_a_row(&self, ids: &'a [u32], name: &str) -> Result<Option<&'a [u32]>> {
        let (rows, given) = (self.len(), ids.len());
        ensure!(given == rows, Shape, in name, "{name} has length {given}, but there are {rows} rows");
        Ok(Some(ids))
    }

    /// The same data with what else is known of each row, for an audit or a fit by segment.
    pub fn with_features(mut self, features: &'a Features<'a>) -> Result<Self> {
        features.require_rows(self.len())?;
        self.info.features = Some(features);
        Ok(self)
    }

    /// Names the class of each column. A calibrator saves the names, and models whose columns
    /// stand in different orders are refused where they are compared.
    pub fn with_classes(mut self, labels: &'a [Level]) -> Result<Self> {
        let (given, classes) = (labels.len(), self.scores.classes());
        ensure!(given == classes, Shape, "there are {given} class labels for {classes} classes");
        self.classes.labels = labels;
        Ok(self)
    }

    /// Says that these columns were gathered from another table, in which they stood at
    /// `positions`. A calibrator then takes and gives the columns in that table's order.
    pub fn gathered_from(mut self, positions: &'a [usize]) -> Result<Self> {
        let mut sorted = positions.to_vec();
        sorted.sort_unstable();
        ensure!(
            self.task == Task::Multiclass && sorted.into_iter().eq(0..self.scores.columns()),
            Shape,
            "the positions must be a permutation of three or more columns"
        );
        self.classes.positions = positions;
        Ok(self)
    }

    /// For a step that does not read the features, so that its folds and slices do not copy them.
    pub(crate) fn without_features(mut self) -> Self {
        self.info.features = None;
        self
    }

    pub(crate) fn features(&self) -> Result<&'a Features<'a>> {
        let count = self.info.features.map_or(0, |features| features.columns.len());
        limits::check("the number of features", count, 1, limits::FEATURES)?;
        Ok(self.info.features.expect("it has columns"))
    }

    /// What is predicted.
    pub fn task(&self) -> Task {
        self.task
    }

    /// What the weights are taken to be. Without any, each row counts once.
    pub fn weight_kind(&self) -> WeightKind {
        self.info.weights.kind
    }

    /// Binary data as probabilities. Logits pass through the sigmoid as they are read.
    pub fn forecasts(&self) -> Result<Forecasts<'a>> {
        Ok(Forecasts(self.as_probabilities()?.binary(self.targets)?))
    }

    pub(crate) fn len(&self) -> usize {
        self.scores.rows()
    }

    fn as_probabilities(&self) -> Result<Self> {
        Ok(Self { scores: self.scores.read_as_probabilities()?, ..*self })
    }

    fn require_one_label(&self) -> Result<()> {
        let name = self.scores.names.labels;
        ensure!(
            self.task != Task::MultiLabel,
            Shape,
            in name,
            DeclareMultiLabel,
            "{name} has several labels a row, but this takes one"
        );
        Ok(())
    }

    pub(crate) fn binary(&self, targets: Targets) -> Result<Sample<'a>> {
        self.require_one_label()?;
        self.scores.require_binary()?;
        Ok(Sample::of(self.scores, self.labels, targets, self.info))
    }

    pub(crate) fn classes(&self) -> Result<ClassSample<'a>> {
        self.require_one_label()?;
        ClassSample::of(self.scores, self.labels, self.targets, self.info)
    }

    /// Checks every row, so that an error gives a position in the caller's own arrays.
    pub(crate) fn check(&self) -> Result<()> {
        match self.task {
            Task::Binary => self.binary(self.targets)?.summary().map(drop),
            Task::Multiclass => self.classes()?.needs_floor().map(drop),
            Task::MultiLabel => self.with_entries(|entries| entries.check()),
        }
    }

    /// Runs `task` on independent labels as one binary sample, which has each row's labels in turn.
    pub(crate) fn with_entries<T>(&self, task: impl FnOnce(&Data) -> Result<T>) -> Result<T> {
        let (rows, labels) = self.scores.table.dim();
        crate::exec::require_memory(rows * labels, 16)?;
        let values = self.scores.table.select(&Vec::from_iter(0..rows))?;
        let info =
            self.info.take(&Vec::from_iter((0..rows * labels).map(|entry| entry / labels)))?;
        let entries = self.part((&values).into(), self.labels, info.view(0..values.len())?);
        task(&Data { targets: self.targets, ..entries }).map_err(|error| error.in_matrix(labels))
    }

    /// As [`Self::classes`], with logits passing through the softmax as they are read.
    pub(crate) fn class_forecasts(&self) -> Result<ClassSample<'a>> {
        self.as_probabilities()?.classes()
    }
}

/// Binary data that is known to be probabilities. Binary measures take nothing else.
#[derive(Debug)]
pub struct Forecasts<'a>(pub(super) Sample<'a>);

impl<'a> Forecasts<'a> {
    /// Probabilities and their outcomes. For logits, weights or clusters, start from a [`Data`].
    pub fn new(
        probabilities: impl Into<super::Table<'a>>,
        outcomes: impl Into<Column<'a>>,
    ) -> Result<Self> {
        Data::new(Scores::probabilities(probabilities), outcomes)?.forecasts()
    }

    /// Of probabilities and outcomes that this crate has read before.
    pub(crate) fn of_checked(
        probabilities: &'a [f64],
        outcomes: &'a [f64],
        info: RowInfo<'a>,
    ) -> Self {
        Self(Sample::of(Scores::probabilities(probabilities), outcomes.into(), Targets::Soft, info))
    }
}

#[doc(hidden)]
impl<'a> Deref for Forecasts<'a> {
    type Target = Sample<'a>;

    fn deref(&self) -> &Sample<'a> {
        &self.0
    }
}
