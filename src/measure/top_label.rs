//! The predicted class against the true one.

use ndarray::Array1;

use crate::{Data, Result};

/// For each row, whether the true class is among its `k` likeliest, and their probability.
pub fn top_label(data: &Data, k: usize) -> Result<(Array1<bool>, Array1<f64>)> {
    let [tops, hits] = data.class_forecasts()?.top_mass(k)?;
    ensure!(
        hits.iter().all(|hit| hit.fract() == 0.0),
        Unsuitable,
        in data.scores.names.labels,
        "{} holds soft outcomes, so a prediction is neither right nor wrong; give labels",
        data.scores.names.labels
    );
    Ok((hits.iter().map(|&hit| hit == 1.0).collect(), tops.into()))
}
