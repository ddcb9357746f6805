//! From a method and some data to a fitted map.

mod binary;
mod classes;
mod method;

pub(crate) use binary::fit_binary;
pub(crate) use classes::{fit_classes, on_probabilities, per_class};
pub use method::{IsotonicOptions, Method};

use crate::Result;
use crate::input::{Sample, Targets};

/// What a fit found besides its map.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// Chosen settings and scores, which are saved with the map.
    pub details: serde_json::Map<String, serde_json::Value>,
    pub warnings: Vec<String>,
}

impl Findings {
    fn note(&mut self, name: &str, value: impl serde::Serialize) {
        self.details.insert(name.into(), serde_json::json!(value));
    }

    /// Refuses binary data that no calibrator can learn from, and warns of a likely mix-up.
    pub fn inspect(&mut self, sample: &Sample, expects_rising: bool) -> Result<()> {
        let survey = sample.survey()?;
        if sample.target_kind == Targets::Real {
            return Ok(());
        }
        ensure!(
            !survey.has_one_class(),
            "y holds only one class among the weighted rows, but calibration needs both; use more rows"
        );
        if survey.soft && survey.lowest == 0.0 && survey.highest == 1.0 {
            let [between] = sample.sum(|block| [block.x.iter().map(|x| x * (1.0 - x)).sum()])?;
            ensure!(
                between > 0.0,
                "X holds only 0 and 1 while y is continuous, so the arguments look swapped; call fit(scores, labels)"
            );
        }
        if expects_rising && survey.runs_backwards() {
            self.warnings.push(
                "the scores run against the labels: events have the lower mean score. X may be the wrong \
                 column of predict_proba (use column 1), or pos_label the wrong class"
                    .into(),
            );
        }
        Ok(())
    }
}
