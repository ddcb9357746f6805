//! The door: arrays with what they mean, said once.

use std::ops::Deref;

use super::{ClassSample, Column, RowWeights, Sample, Scores, Targets, WeightKind, Weights};
use crate::{Result, limits};

/// What is predicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// An event or none: the scores have one column, or two.
    Binary,
    /// One of three or more classes.
    Multiclass,
}

/// Scores with their labels, and with weights and clusters if they have any.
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
    pub(crate) weights: RowWeights<'a>,
    pub(crate) clusters: Option<&'a [u32]>,
}

impl<'a> Data<'a> {
    /// Labels are column numbers. For two classes they may also be bools, -1 and 1, or outcomes
    /// anywhere in [0, 1].
    pub fn new(scores: Scores<'a>, labels: impl Into<Column<'a>>) -> Result<Self> {
        let (labels, names, rows) = (labels.into(), scores.names, scores.rows());
        let columns = scores.columns();
        if !(1..=limits::CLASSES).contains(&columns) {
            limits::check(
                &format!("the number of columns of {}", names.scores),
                columns,
                1,
                limits::CLASSES,
            )?;
        }
        ensure!(
            rows == labels.len(),
            Shape,
            "{} has {rows} rows but {} has {}; they must have the same length",
            names.scores,
            names.labels,
            labels.len()
        );
        ensure!(rows > 0, Shape, "{} is empty; give at least one row", names.scores);
        scores.require_plausible_scale()?;
        let task = if columns <= 2 { Task::Binary } else { Task::Multiclass };
        Ok(Self { task, scores, labels, weights: RowWeights::NONE, clusters: None })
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
        Ok(Self { weights, ..self })
    }

    /// Says that rows with the same number are not independent, as one patient's visits are not.
    pub fn clustered(self, clusters: &'a [u32]) -> Result<Self> {
        let (name, given, rows) = (self.scores.names.clusters, clusters.len(), self.len());
        ensure!(given == rows, Shape, "{name} has length {given}, but there are {rows} rows");
        Ok(Self { clusters: Some(clusters), ..self })
    }

    /// These labels, weights and clusters with the scores of `other`, which have the same shape.
    pub(crate) fn rescored<'b>(&'b self, other: &'b Data) -> Data<'b> {
        let scores = other.scores.reborrow();
        Data {
            task: self.task,
            scores,
            labels: self.labels.reborrow(),
            weights: self.weights.reborrow(),
            clusters: self.clusters,
        }
    }

    /// What is predicted.
    pub fn task(&self) -> Task {
        self.task
    }

    /// What the weights are taken to be. Without any, each row counts once.
    pub fn weight_kind(&self) -> WeightKind {
        self.weights.kind
    }

    /// Binary data as probabilities. Logits pass through the sigmoid as they are read.
    pub fn forecasts(&self) -> Result<Forecasts<'a>> {
        Ok(Forecasts(self.as_probabilities()?.binary(Targets::Outcomes)?))
    }

    pub(crate) fn len(&self) -> usize {
        self.scores.rows()
    }

    fn as_probabilities(&self) -> Result<Self> {
        Ok(Self { scores: self.scores.read_as_probabilities()?, ..*self })
    }

    pub(crate) fn binary(&self, targets: Targets) -> Result<Sample<'a>> {
        self.scores.require_binary()?;
        let mut sample = Sample::of(self.scores, self.labels, targets, self.weights);
        sample.clusters = self.clusters;
        Ok(sample)
    }

    pub(crate) fn classes(&self) -> Result<ClassSample<'a>> {
        let mut sample =
            ClassSample::of(self.scores, self.labels, Targets::Outcomes, self.weights)?;
        sample.clusters = self.clusters;
        Ok(sample)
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
}

#[doc(hidden)]
impl<'a> Deref for Forecasts<'a> {
    type Target = Sample<'a>;

    fn deref(&self) -> &Sample<'a> {
        &self.0
    }
}
