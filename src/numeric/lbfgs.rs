//! Limited-memory BFGS with a preconditioner (Nocedal & Wright, algorithm 7.4).
//!
//! The quasi-Newton crates start from a multiple of the identity. Scaling problems are
//! so badly conditioned that this takes ten times the passes over the data.

use std::collections::VecDeque;

use crate::Result;
use crate::numeric::dot;

const MEMORY: usize = 12;
const MAX_STEPS: usize = 1000;

fn add_scaled(target: &mut [f64], scale: f64, source: &[f64]) {
    target.iter_mut().zip(source).for_each(|(target, source)| *target += scale * source);
}

/// Minimises a convex `objective` from the origin, where it has the value and gradient
/// `at_origin`. `precondition` multiplies by a guess of the inverse Hessian.
///
/// It stops once the predicted decrease is under `tolerance * min(value, 1)`. That is relative
/// for small values because, with rare events, the whole loss is tiny.
pub(crate) fn minimize(
    at_origin: (f64, Vec<f64>),
    tolerance: f64,
    precondition: impl Fn(&mut [f64]),
    objective: impl Fn(&[f64]) -> Result<(f64, Vec<f64>)>,
) -> Result<Vec<f64>> {
    let (mut value, mut gradient) = at_origin;
    let mut point = vec![0.0; gradient.len()];
    // Each entry is a step, the change of gradient over it, and their product.
    let mut history: VecDeque<(Vec<f64>, Vec<f64>, f64)> = VecDeque::new();
    let mut scale = 1.0;
    'steps: for taken in 0.. {
        ensure!(
            taken < MAX_STEPS,
            NotConverged,
            "the fit did not converge in {MAX_STEPS} steps; try a simpler method"
        );
        let mut step: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let mut alphas = Vec::with_capacity(MEMORY);
        for (moved, change, product) in history.iter().rev() {
            alphas.push(dot(moved, &step) / product);
            add_scaled(&mut step, -alphas[alphas.len() - 1], change);
        }
        precondition(&mut step);
        step.iter_mut().for_each(|value| *value *= scale);
        for ((moved, change, product), alpha) in history.iter().zip(alphas.iter().rev()) {
            let correction = alpha - dot(change, &step) / product;
            add_scaled(&mut step, correction, moved);
        }
        let mut predicted_decrease = -dot(&gradient, &step);
        if predicted_decrease.is_nan() || predicted_decrease < tolerance * value.min(1.0) {
            break;
        }
        for _ in 0..30 {
            let mut next = point.clone();
            add_scaled(&mut next, 1.0, &step);
            let (next_value, next_gradient) = objective(&next)?;
            if next_value < value - 1e-4 * predicted_decrease {
                let mut change = next_gradient.clone();
                add_scaled(&mut change, -1.0, &gradient);
                let (product, mut scaled) = (dot(&step, &change), change.clone());
                if product > 0.0 {
                    precondition(&mut scaled);
                    scale = product / dot(&change, &scaled);
                    if history.len() == MEMORY {
                        history.pop_front();
                    }
                    history.push_back((step, change, product));
                }
                (point, value, gradient) = (next, next_value, next_gradient);
                continue 'steps;
            }
            // Backtracking by quadratic interpolation (Nocedal & Wright, section 3.5).
            let parabola = 0.5 * predicted_decrease / (next_value - value + predicted_decrease);
            let shrink = if parabola > 0.05 { parabola.min(0.5) } else { 0.05 };
            step.iter_mut().for_each(|value| *value *= shrink);
            predicted_decrease *= shrink;
        }
        break;
    }
    Ok(point)
}
