//! Damped Newton's method for small convex problems, some of whose variables stay at or above zero.

use nalgebra::{DMatrix, DVector};

use crate::Result;

const MAX_STEPS: usize = 200;
/// Keeps the step finite where a saturated loss has no curvature. The line search then shortens it.
const MIN_CURVATURE: f64 = 1e-200;
/// A failed line search counts as converged if it sought under this share of the value, which
/// rounding can hide.
const ROUNDING: f64 = 1e-6;

/// A function's value, gradient and Hessian at one point.
pub(crate) struct Quadratic {
    pub value: f64,
    pub gradient: DVector<f64>,
    pub hessian: DMatrix<f64>,
}

impl Quadratic {
    pub fn zero(size: usize) -> Self {
        Self { value: 0.0, gradient: DVector::zeros(size), hessian: DMatrix::zeros(size, size) }
    }

    /// In the `free` ones of `size` variables. `sums` has the value, the gradient, and then the
    /// Hessian row by row, of which only the lower triangle is read.
    pub fn from_sums(sums: &[f64], size: usize, free: std::ops::Range<usize>) -> Self {
        let (first, count) = (free.start, free.len());
        let entry = |i: usize, j: usize| sums[1 + size * (1 + first + i.max(j)) + first + i.min(j)];
        let gradient = DVector::from_column_slice(&sums[1..][free]);
        Self { value: sums[0], gradient, hessian: DMatrix::from_fn(count, count, entry) }
    }

    /// Adds `ridge * |point|^2 / 2` over the variables from `first` on.
    pub fn with_ridge(mut self, ridge: f64, point: &[f64], first: usize) -> Self {
        for (i, value) in point.iter().enumerate().skip(first) {
            self.value += 0.5 * ridge * value * value;
            self.gradient[i] += ridge * value;
            self.hessian[(i, i)] += ridge;
        }
        self
    }

    /// The Newton step in the `free` variables, with the others moved by `step`.
    fn solve(&self, free: &[usize], step: &DVector<f64>) -> DVector<f64> {
        let scale = DVector::from_iterator(
            free.len(),
            free.iter().map(|&i| 1.0 / self.hessian[(i, i)].max(MIN_CURVATURE).sqrt()),
        );
        let mut fixed = step.clone();
        free.iter().for_each(|&i| fixed[i] = 0.0);
        let gradient = &self.gradient + &self.hessian * &fixed;
        let right = DVector::from_fn(free.len(), |i, _| -gradient[free[i]] * scale[i]);
        // The least ridge that lets the factorisation through. It shortens the step in
        // directions that the data leave open, and does not move the optimum.
        let solution = [1e-12, 1e-8, 1e-4, 1.0, 1e4].into_iter().find_map(|ridge| {
            let entry = |i: usize, j: usize| {
                self.hessian[(free[i], free[j])] * scale[i] * scale[j]
                    + if i == j { ridge } else { 0.0 }
            };
            Some(DMatrix::from_fn(free.len(), free.len(), entry).cholesky()?.solve(&right))
        });
        for (index, &variable) in free.iter().enumerate() {
            fixed[variable] =
                solution.as_ref().map_or(0.0, |solution| solution[index] * scale[index]);
        }
        fixed
    }

    /// The step that minimises this quadratic within the bounds, by an active-set method.
    fn bounded_step(&self, point: &DVector<f64>, first_bounded: usize) -> DVector<f64> {
        let size = point.len();
        let mut active: Vec<bool> = (0..size)
            .map(|i| i >= first_bounded && point[i] <= 0.0 && self.gradient[i] >= 0.0)
            .collect();
        let mut step = DVector::zeros(size);
        for _ in 0..4 * size {
            let free: Vec<usize> = (0..size).filter(|&i| !active[i]).collect();
            let target = self.solve(&free, &step);
            let blocked =
                free.iter().filter(|&&i| i >= first_bounded && point[i] + target[i] < 0.0);
            let shares = blocked.map(|&i| ((point[i] + step[i]) / (step[i] - target[i]), i));
            if let Some((share, variable)) = shares.min_by(|a, b| a.0.total_cmp(&b.0)) {
                step += (target - &step) * share.max(0.0);
                (step[variable], active[variable]) = (-point[variable], true);
                continue;
            }
            step = target;
            let gradient = &self.gradient + &self.hessian * &step;
            let descent = |i: usize| -gradient[i] / self.hessian[(i, i)].max(MIN_CURVATURE).sqrt();
            let releasable = (0..size).filter(|&i| active[i] && descent(i) > 1e-10);
            match releasable.max_by(|&a, &b| descent(a).total_cmp(&descent(b))) {
                Some(variable) => active[variable] = false,
                None => break,
            }
        }
        step
    }
}

/// A step is the last if it is under both bounds.
#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    /// On the predicted decrease, `-gradient . step` (the squared Newton decrement).
    pub decrease: f64,
    /// On `max |step| / (1 + max |point|)`.
    pub length: f64,
}

/// Minimises `objective`, keeping the variables from `first_bounded` on non-negative.
///
/// Convergence is quadratic, so what remains after the last step is about its decrease squared.
/// Returns the point, and the quadratic before that last step with its value updated.
pub(crate) fn minimize(
    start: Vec<f64>,
    first_bounded: usize,
    tolerance: Tolerance,
    objective: impl Fn(&[f64]) -> Result<Quadratic>,
) -> Result<(Vec<f64>, Quadratic)> {
    let moved = |point: &DVector<f64>, step: &DVector<f64>, length: f64| {
        let mut next = point + step * length;
        next.iter_mut().skip(first_bounded).for_each(|value| *value = value.max(0.0));
        next
    };
    let mut point = DVector::from_vec(start);
    let mut here = objective(point.as_slice())?;
    'steps: for taken in 0.. {
        let step = here.bounded_step(&point, first_bounded);
        let predicted_decrease = -here.gradient.dot(&step);
        if taken == MAX_STEPS || !predicted_decrease.is_finite() {
            // Where features are collinear, rounding alone can keep the steps long.
            require_converged(predicted_decrease, tolerance.decrease)?;
            break;
        }
        // The last step is taken without evaluating the objective, which is safe only if it is short.
        if predicted_decrease < tolerance.decrease
            && step.amax() < tolerance.length * (1.0 + point.amax())
        {
            point = moved(&point, &step, 1.0);
            here.value -= predicted_decrease / 2.0;
            break;
        }
        let mut length = (100.0 * (1.0 + point.amax()) / step.amax()).min(1.0);
        for _ in 0..40 {
            let next = moved(&point, &step, length);
            let there = objective(next.as_slice())?;
            if there.value
                <= here.value - 1e-4 * length * predicted_decrease + 1e-14 * here.value.abs()
            {
                (point, here) = (next, there);
                continue 'steps;
            }
            if predicted_decrease < tolerance.decrease {
                break;
            }
            length *= 0.3;
        }
        require_converged(predicted_decrease, tolerance.decrease.max(ROUNDING * here.value.abs()))?;
        break;
    }
    Ok((point.data.into(), here))
}

fn require_converged(predicted_decrease: f64, tolerance: f64) -> Result<()> {
    ensure!(
        predicted_decrease < tolerance,
        NotConverged,
        "the fit did not converge; try a simpler method"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_steps_is_an_error() {
        let endless = |point: &[f64]| {
            let (gradient, hessian) = (DVector::repeat(1, -1.0), DMatrix::identity(1, 1));
            Ok(Quadratic { value: -point[0], gradient, hessian })
        };
        let result = minimize(vec![0.0], 1, Tolerance { decrease: 1e-9, length: 1e-3 }, endless);
        assert!(matches!(result, Err(crate::Error::NotConverged(_))));
    }
}
