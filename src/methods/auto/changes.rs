//! How often the automatic calibrator changes the predicted class.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::cv::ClassFolds;
use crate::exec::Lanes;
use crate::map::{Step, apply_steps};
use crate::numeric::sum_lists;

/// Their name among a fit's details.
pub(crate) const CHANGES: &str = "class_changes";

/// Of the rows that the folds held out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClassChanges {
    /// The share whose predicted class changed.
    pub share: f64,
    /// The accuracy of the scores as they were.
    pub accuracy_before: f64,
    /// And after calibration.
    pub accuracy_after: f64,
}

impl ClassChanges {
    /// `steps` gives a fold's map, unless that keeps the predicted class.
    pub(super) fn of(
        folds: &ClassFolds,
        steps: impl Fn(usize) -> Option<Vec<Step>>,
    ) -> Result<Self> {
        let mut parts = Vec::new();
        for fold in 0..folds.count() {
            let (held_out, steps) = (folds.held_out(fold)?, steps(fold).unwrap_or_default());
            parts.extend(held_out.collect(|sums, rows| {
                let given = rows.tile.clone();
                apply_steps(&steps, rows.tile, held_out.scores.kind)?;
                let mut own = vec![0.0; 4];
                vectorized!(simd => for start in given.starts() {
                    let ((labels, weights), zero) = (rows.outcomes(simd, start), Lanes::splat(simd, 0.0));
                    let (before, after) = (given.leader(simd, start).1, rows.tile.leader(simd, start).1);
                    let pairs = [(before, before), (before, after), (before, labels), (after, labels)];
                    for (sum, (a, b)) in own.iter_mut().zip(pairs) {
                        *sum += (a - b).abs().simd_lt(0.5).select(weights, zero).reduce_sum();
                    }
                });
                sums.push(own);
                Ok(())
            })?);
        }
        let sums = sum_lists(parts);
        Ok(Self {
            share: 1.0 - sums[1] / sums[0],
            accuracy_before: sums[2] / sums[0],
            accuracy_after: sums[3] / sums[0],
        })
    }
}
