//! Per-class calibration by calibrators that live outside this crate.
//!
//! The fit and the steps are [`PerClass`]'s own. Where it would fit a class, it hands out the
//! rows instead, and keeps a map that passes the outside calibrator's probabilities on.

use std::sync::{Mutex, PoisonError};

use super::fitting::{Engine, Findings, FitClasses};
use super::{Calibrator, PerClass};
use crate::Result;
use crate::data::{ClassSample, Data, Rows, ScoreKind, Scores, Tile};
use crate::map::{Curve, Map, Step, apply_steps, map_tiles};

struct RowCollector<'a>(&'a PerClass, Mutex<Vec<(usize, Rows)>>);

impl FitClasses for RowCollector<'_> {
    fn shrinks_to_scores(&self) -> bool {
        false
    }
    fn fit(&self, sample: &ClassSample, _: &mut Findings) -> Result<Vec<Step>> {
        self.0.fit_with(sample, |class, rows| {
            let rows = rows.to_rows()?;
            self.1.lock().unwrap_or_else(PoisonError::into_inner).push((class, rows));
            Ok(Curve { x: vec![0.0, 1.0], y: vec![0.0, 1.0] }.into())
        })
    }
}

impl Calibrator {
    /// The frame, and each class that needs a fit with its rows.
    pub(crate) fn frame(options: PerClass, data: &Data) -> Result<(Self, Vec<(usize, Rows)>)> {
        let engine = RowCollector(&options, Mutex::default());
        let frame = Self::fit_by(Engine::Classes(&engine), &options.clone().into(), data)?;
        Ok((frame, engine.1.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Runs the steps before the per-class one. Returns the rest, and what those are given.
    fn up_to_the_classes(&self, tile: &mut Tile) -> Result<(&[Step], ScoreKind)> {
        let steps = if let Map::Steps(steps) = &self.map { &steps[..] } else { &[] };
        let is_by_class =
            |step: &Step| matches!(step, Step::PerClass { .. } | Step::Positive { .. });
        let Some(index) = steps.iter().position(is_by_class) else {
            refuse!(Format, "the calibrator has no step for each class");
        };
        apply_steps(&steps[..index], tile, self.schema.input)?;
        let kind = if index == 0 { self.schema.input } else { ScoreKind::Probabilities };
        steps[index].prepare(tile, kind);
        Ok((&steps[index..], kind))
    }

    /// Writes what each class's calibrator takes, with a column for each class.
    pub(crate) fn class_inputs(&self, scores: Scores, out: &mut [f64]) -> Result<()> {
        map_tiles(&scores, out, |tile, _| self.up_to_the_classes(tile).map(drop))
    }

    /// Finishes the transform, with the outside calibrators' outputs for their classes.
    pub(crate) fn apply_around(
        &self,
        scores: Scores,
        outputs: &[(usize, Vec<f64>)],
        out: &mut [f64],
    ) -> Result<()> {
        ensure!(
            outputs
                .iter()
                .all(|(class, values)| *class < self.n_classes() && values.len() == scores.rows()),
            Shape,
            "each class's calibrator must give one probability a row"
        );
        map_tiles(&scores, out, |tile, rows| {
            let (steps, kind) = self.up_to_the_classes(tile)?;
            for (class, values) in outputs {
                tile.class_mut(*class)[..rows.len()].copy_from_slice(&values[rows.clone()]);
            }
            apply_steps(steps, tile, kind)
        })?;
        scores.restore_order(out);
        Ok(())
    }
}
