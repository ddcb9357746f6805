//! Weights that make old rows count for less.

use crate::{Result, exec, numeric};

/// Each weight, or 1, halved for each `half_life` by which its time is before the last.
pub fn decayed_weights(times: &[f64], weights: Option<&[f64]>, half_life: f64) -> Result<Vec<f64>> {
    ensure!(half_life > 0.0, BadOption, in "half_life", "half_life must be above 0, got {half_life}");
    ensure!(weights.is_none_or(|own| own.len() == times.len()), Shape, "each time needs a weight");
    exec::require_memory(times.len(), 8)?;
    let (last, rate) =
        (times.iter().copied().fold(f64::MIN, f64::max), std::f64::consts::LN_2 / half_life);
    let mut decayed = vec![0.0; times.len()];
    vectorized!(simd => for (start, out) in (0..).step_by(exec::LANES).zip(decayed.chunks_mut(exec::LANES)) {
        let share = numeric::exp((exec::load(simd, &times[start..], last) - last) * rate);
        exec::store(if let Some(own) = weights { share * exec::load(simd, &own[start..], 0.0) } else { share }, out);
    });
    Ok(decayed)
}
