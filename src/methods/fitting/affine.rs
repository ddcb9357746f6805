//! Structured vector and matrix scaling (Berta, Holzmüller, Jordan & Bach 2025).
//!
//! With `x` the log of the smoothed, temperature-scaled probabilities, this fits
//! `softmax((I + D) x + b)` on the mean log loss plus
//! `(K/n) (|b|^2 + |diag D|^2) + (K (K - 1) / n) |offdiag D|^2`.

use fearless_simd::prelude::*;
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::{TemperatureFit, TemperatureRules, fit_safe_temperature, smoothing_step};
use crate::Result;
use crate::data::{ClassSample, Tile, softmax};
use crate::exec::{self, LANES, Lanes};
use crate::map::{Step, apply_steps, multiply};
use crate::numeric::{self, dot, lbfgs, ln};

/// The form of `D`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Affine {
    /// A multiple of the identity.
    SharedScale,
    Diagonal,
    Full,
}

pub(crate) fn fit_affine(sample: &ClassSample, form: Affine) -> Result<Vec<Step>> {
    const TOLERANCE: f64 = 1e-8;
    Prepared::new(sample, &fit_safe_temperature(sample, TemperatureRules::default())?)?
        .fit(form, TOLERANCE)
}

/// The features `x` of some rows, with their labels and weights.
struct Batch {
    features: Tile,
    labels: Vec<f64>,
    weights: Vec<f64>,
}

/// A sample's features, computed once for all the passes of one or more fits.
pub(crate) struct Prepared {
    steps: Vec<Step>,
    batches: Vec<Batch>,
    class_weights: Vec<f64>,
}

impl Prepared {
    pub fn new(sample: &ClassSample, temperature: &TemperatureFit) -> Result<Self> {
        let (kind, size) = (sample.scores.kind, sample.size());
        let mut steps = temperature.steps(kind);
        steps.extend([smoothing_step(sample, size), Step::Log { floor: 0.0 }]);
        exec::require_memory(sample.len(), 8 * (sample.classes() + 3))?;
        let parts = sample.scan(Vec::new, |batches, rows| {
            let prepared = apply_steps(&steps, rows.tile, kind).map(|()| rows.tile.clone());
            let (labels, weights) = (rows.labels.to_vec(), rows.weights.to_vec());
            batches.push(prepared.map(|features| Batch { features, labels, weights }));
        })?;
        let batches = parts.into_iter().flatten().collect::<Result<_>>()?;
        Ok(Self { steps, batches, class_weights: sample.class_weights.clone() })
    }

    /// The whole map, from the sample's scores to probabilities. The fit ends once a step
    /// promises to lower the objective by less than `tolerance`.
    pub fn fit(&self, form: Affine, tolerance: f64) -> Result<Vec<Step>> {
        let (classes, size) = (self.class_weights.len(), self.class_weights.iter().sum());
        let widened;
        let batches = if form == Affine::Full {
            widened = self.wide_batches()?;
            &widened
        } else {
            &self.batches
        };
        let width = if form == Affine::Full { classes } else { 1 };
        let problem = Problem { batches, classes, width, form, size };
        let origin = vec![0.0; problem.parameters()];
        let (value, gradient, curvature) = problem.evaluate(&origin, true)?;
        let point = lbfgs::minimize(
            (value, gradient),
            tolerance,
            |vector| problem.precondition(&curvature, vector),
            |point| problem.evaluate(point, false).map(|(value, gradient, _)| (value, gradient)),
        )?;
        let mut step = problem.step(&point);
        if reverses_two_classes(&step) {
            let mut flat =
                if form == Affine::Full { vec![-1.0, 0.0, 0.0, -1.0] } else { vec![-1.0; 2] };
            flat.extend(self.class_weights.iter().map(|weight| (weight + 0.5).ln()));
            step = problem.step(&flat);
        }
        let last = [step, Step::Softmax { temperature: 1.0 }];
        Ok(self.steps.iter().cloned().chain(last).collect())
    }

    /// Batches joined until a matrix product over one is worth its set-up.
    fn wide_batches(&self) -> Result<Vec<Batch>> {
        let classes = self.class_weights.len();
        exec::require_memory(self.batches.len() * Tile::capacity(classes), 8 * (classes + 3))?;
        let joined = 256usize.div_ceil(Tile::capacity(classes));
        exec::map(self.batches.chunks(joined), self.batches.len() * 2000, |group| {
            let stride = group.iter().map(|batch| batch.features.stride).sum();
            let mut values = Vec::with_capacity(classes * stride);
            for class in 0..classes {
                group.iter().for_each(|batch| values.extend(batch.features.class(class)));
            }
            let is_masked = |tile: &Tile, index: usize| tile.masked.get(index) == Some(&true);
            let mut masked = Vec::new();
            if group.iter().any(|batch| !batch.features.masked.is_empty()) {
                for (class, Batch { features, .. }) in
                    (0..classes).flat_map(|class| group.iter().map(move |batch| (class, batch)))
                {
                    masked.extend(
                        (0..features.stride)
                            .map(|row| is_masked(features, class * features.stride + row)),
                    );
                }
            }
            Ok(Batch {
                features: Tile { values, masked, classes, rows: stride, stride, ..Tile::default() },
                labels: group.iter().flat_map(|batch| &batch.labels).copied().collect(),
                weights: group.iter().flat_map(|batch| &batch.weights).copied().collect(),
            })
        })
    }
}

/// Binary scores that run against the labels are a mistake to report, not one to undo.
fn reverses_two_classes(step: &Step) -> bool {
    match step {
        Step::Vector { scales, .. } => matches!(scales[..], [a, b] if a + b < 0.0),
        Step::Matrix { matrix, .. } => matches!(matrix[..], [a, b, c, d] if a + d < b + c),
        _ => false,
    }
}

/// The parameters are `D`, one row of `width` entries a class, and then `b`.
struct Problem<'a> {
    batches: &'a [Batch],
    classes: usize,
    width: usize,
    form: Affine,
    size: f64,
}

impl Problem<'_> {
    fn parameters(&self) -> usize {
        self.classes * (self.width + 1)
    }

    /// The penalty's second derivative in a bias or a diagonal entry, and in any other entry.
    fn stiffness(&self) -> (f64, f64) {
        let diagonal = 2.0 * self.classes as f64 / self.size;
        (diagonal, diagonal * (self.classes - 1) as f64)
    }

    fn stiffness_of(&self, class: usize, entry: usize) -> f64 {
        if self.width == 1 || entry == class { self.stiffness().0 } else { self.stiffness().1 }
    }

    fn step(&self, point: &[f64]) -> Step {
        let (entries, biases) = point.split_at(self.classes * self.width);
        let (mut entries, biases) = (entries.to_vec(), biases.to_vec());
        let diagonal = entries.iter_mut().step_by(if self.width == 1 { 1 } else { self.width + 1 });
        diagonal.for_each(|entry| *entry += 1.0);
        match self.form {
            Affine::Full => Step::Matrix { matrix: entries, biases },
            _ => Step::Vector { scales: entries, biases },
        }
    }

    /// The objective and its gradient. If asked, also the sums of `p (1 - p)` times each
    /// parameter's feature, and then times that feature's square.
    fn evaluate(&self, point: &[f64], with_curvature: bool) -> Result<(f64, Vec<f64>, Vec<f64>)> {
        let (step, count) = (self.step(point), self.parameters());
        let rows: usize = self.batches.iter().map(|batch| batch.features.stride).sum();
        let group = self.batches.len().div_ceil(if self.width == 1 { 32 } else { 8 });
        let work = rows * self.classes * (2 + self.width / 8);
        let parts = exec::map(self.batches.chunks(group), work, |batches| {
            let mut sums = vec![0.0; 1 + count * if with_curvature { 3 } else { 1 }];
            let mut tile = Tile::default();
            for batch in batches {
                exec::checkpoint()?;
                self.add_up(batch, &step, &mut tile, &mut sums)?;
            }
            Ok(sums)
        })?;
        let mut sums = numeric::sum_lists(parts);
        sums.iter_mut().for_each(|sum| *sum /= self.size);
        let (curvature, mut gradient) = (sums.split_off(1 + count), sums.split_off(1));
        let mut value = sums[0];
        let entries =
            (0..self.classes).flat_map(|class| (0..self.width).map(move |entry| (class, entry)));
        let biases = std::iter::repeat_n(self.stiffness().0, self.classes);
        let stiffnesses =
            entries.map(|(class, entry)| self.stiffness_of(class, entry)).chain(biases);
        for ((slope, parameter), stiffness) in gradient.iter_mut().zip(point).zip(stiffnesses) {
            value += 0.5 * stiffness * parameter * parameter;
            *slope += stiffness * parameter;
        }
        Ok((value, gradient, curvature))
    }

    fn add_up(&self, batch: &Batch, step: &Step, tile: &mut Tile, sums: &mut [f64]) -> Result<()> {
        let features = &batch.features;
        tile.copy_from(features);
        match step {
            Step::Matrix { matrix, biases } => multiply(matrix, biases, features, tile),
            _ => step.apply(tile, crate::ScoreKind::Logits)?,
        }
        tile.fill_masked(f64::NEG_INFINITY);
        let (loss, rest) = sums.split_at_mut(1);
        let (gradient, curvature) = rest.split_at_mut(self.parameters());
        loss[0] += vectorized!(simd => to_probabilities(simd, tile, batch));
        if !curvature.is_empty() {
            let (mut spread, mut squares) = (tile.clone(), features.clone());
            for column in spread.values.chunks_exact_mut(tile.stride) {
                column.iter_mut().zip(&batch.weights).for_each(|(p, w)| *p *= w * (1.0 - *p));
            }
            squares.values.iter_mut().for_each(|value| *value *= *value);
            let (first, second) = curvature.split_at_mut(self.parameters());
            self.add_products(&spread, features, first);
            self.add_products(&spread, &squares, second);
        }
        to_residuals(tile, batch);
        self.add_products(tile, features, gradient);
        Ok(())
    }

    /// Adds, for each parameter, the sum over rows of its class's term times its feature.
    fn add_products(&self, terms: &Tile, features: &Tile, sums: &mut [f64]) {
        let (classes, stride) = (self.classes, terms.stride);
        let (entries, biases) = sums.split_at_mut(classes * self.width);
        vectorized!(simd => for class in 0..classes {
            let [mut total, mut product] = [Lanes::splat(simd, 0.0); 2];
            for start in terms.starts() {
                let term = terms.get(simd, class, start);
                total += term;
                product = term.mul_add(features.get(simd, class, start), product);
            }
            biases[class] += total.reduce_sum();
            if self.width == 1 {
                entries[class] += product.reduce_sum();
            }
        });
        if self.width > 1 {
            let shapes = "tiles hold classes times stride values";
            general_mat_mul(
                1.0,
                &ArrayView2::from_shape((classes, stride), &terms.values).expect(shapes),
                &ArrayView2::from_shape((classes, stride), &features.values).expect(shapes).t(),
                1.0,
                &mut ArrayViewMut2::from_shape((classes, classes), entries).expect(shapes),
            );
        }
    }

    /// Solves against each class's own block of the Hessian at the origin, taking its
    /// features as uncorrelated about their means. Those means are far from zero, which
    /// is what makes the problem hard.
    fn precondition(&self, curvature: &[f64], vector: &mut [f64]) {
        let (width, cut) = (self.width, self.classes * self.width);
        let (first, second) = curvature.split_at(self.parameters());
        let (entries, biases) = vector.split_at_mut(cut);
        let bias_stiffness = self.stiffness().0;
        let (mut shared_pull, mut shared_curvature) = (0.0, 0.0);
        for (class, entries) in entries.chunks_exact_mut(width).enumerate() {
            let total = first[cut + class].max(1e-300);
            let (sums, squares) =
                (&first[class * width..][..width], &second[class * width..][..width]);
            // Eliminating the bias leaves a diagonal plus `coupling` times the means' outer product.
            let coupling = total * bias_stiffness / (total + bias_stiffness);
            let diagonal = |j: usize| {
                (squares[j] - sums[j] * (sums[j] / total)).max(0.0) + self.stiffness_of(class, j)
            };
            let (mut along, mut length) = (0.0, 0.0);
            for j in 0..width {
                let mean = sums[j] / total;
                entries[j] -= sums[j] * biases[class] / (total + bias_stiffness);
                shared_pull += entries[j];
                shared_curvature += diagonal(j) + coupling * mean * mean;
                entries[j] /= diagonal(j);
                along += mean * entries[j];
                length += mean * mean / diagonal(j);
            }
            let correction = coupling * along / (1.0 + coupling * length);
            (0..width).for_each(|j| entries[j] -= correction * sums[j] / total / diagonal(j));
        }
        if self.form == Affine::SharedScale {
            entries.fill(shared_pull / shared_curvature);
        }
        for (class, (bias, entries)) in
            biases.iter_mut().zip(entries.chunks_exact(width)).enumerate()
        {
            *bias = (*bias - dot(&first[class * width..][..width], entries))
                / (first[cut + class] + bias_stiffness);
        }
    }
}

/// Turns logits into probabilities, and returns their total log loss.
#[inline(always)]
fn to_probabilities<S: Simd>(simd: S, tile: &mut Tile, batch: &Batch) -> f64 {
    let mut loss = Lanes::splat(simd, 0.0);
    for start in tile.starts() {
        let truth =
            tile.at_label(simd, start, Lanes::from_slice(simd, &batch.labels[start..][..LANES]));
        let (top, sum) = softmax(simd, tile, start, 1.0);
        loss = Lanes::from_slice(simd, &batch.weights[start..][..LANES])
            .mul_add(ln(sum) + (top - truth), loss);
    }
    loss.reduce_sum()
}

/// Turns probabilities into the loss's derivative in each logit.
fn to_residuals(tile: &mut Tile, batch: &Batch) {
    vectorized!(_ => for (class, column) in tile.values.chunks_exact_mut(tile.stride).enumerate() {
        for ((value, label), weight) in column.iter_mut().zip(&batch.labels).zip(&batch.weights) {
            *value = weight * (*value - crate::data::membership(*label, class as f64));
        }
    });
}
