//! Applying and describing a calibrator that takes features.

use ndarray::{Array, ArrayView, AsArray, Dimension};
use serde::Deserialize;

use super::Change;
use crate::data::{Features, Scores};
use crate::{Calibrator, Result, exec, map};

impl Calibrator {
    /// As [`Self::transform`], for a calibrator that takes features.
    pub fn transform_with<'a, T: 'a, D: Dimension>(
        &self,
        scores: impl AsArray<'a, T, D>,
        features: &Features,
    ) -> Result<Array<f64, D>>
    where
        ArrayView<'a, T, D>: Into<crate::Table<'a>>,
    {
        let view = scores.into();
        exec::require_memory(view.len(), 8)?;
        let (mut out, is_flat) = (Array::zeros(view.raw_dim()), view.ndim() == 1);
        self.apply_with(
            self.scores(view.into(), is_flat, "scores")?,
            features,
            out.as_slice_mut().unwrap_or_default(),
        )?;
        Ok(out)
    }

    /// One case: its score or its row of scores, and its values in the order of [`map::Segments::features`].
    pub fn transform_case(&self, scores: &[f64], values: &[crate::Level]) -> Result<Vec<f64>> {
        let (row, mut out) =
            (ndarray::aview1(scores).insert_axis(ndarray::Axis(0)), vec![0.0; scores.len()]);
        ensure!(!scores.is_empty(), Shape, "the case has no scores");
        let scores = self.scores(row.into(), false, "the case")?;
        self.apply_map(scores, &mut out)?;
        self.segments
            .as_ref()
            .map_or(Ok(()), |segments| segments.apply_to_case(values, &mut out))?;
        scores.restore_order(&mut out);
        Ok(out)
    }

    pub(crate) fn apply_with(
        &self,
        scores: Scores,
        features: &Features,
        out: &mut [f64],
    ) -> Result<()> {
        self.apply_map(scores, out)?;
        if let Some(segments) = self.segments.as_ref().filter(|_| !out.is_empty()) {
            segments.apply(features, out, out.len() / scores.rows())?;
        }
        scores.restore_order(out);
        Ok(())
    }

    /// The corrections by feature, if it has any.
    pub fn segments(&self) -> Option<&map::Segments> {
        self.segments.as_ref()
    }

    /// After a fit by [`Segments`](super::Segments), the held-out mean log loss that the features saved.
    pub fn gain(&self) -> Option<f64> {
        self.chosen("gain")
    }

    /// After a fit by [`Segments`](super::Segments), where it changed most.
    pub fn changes(&self) -> Option<Vec<Change>> {
        Vec::deserialize(self.details.get("changes")?).ok()
    }
}
