//! The predicted class against the true one.

use ndarray::Array1;

use crate::{Data, Result};

/// For each row, whether its first largest probability is the true class's, and that probability.
pub fn top_label(data: &Data) -> Result<(Array1<bool>, Array1<f64>)> {
    let [tops, hits] = data.class_forecasts()?.top_label()?;
    ensure!(
        hits.iter().all(|hit| hit.fract() == 0.0),
        Unsuitable,
        "{} holds soft outcomes, so a prediction is neither right nor wrong; give labels",
        data.scores.names.labels
    );
    Ok((hits.iter().map(|&hit| hit == 1.0).collect(), tops.into()))
}
