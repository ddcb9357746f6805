//! The objective of vector and matrix scaling, and its minimisation.

use fearless_simd::prelude::*;
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::affine::{Affine, Batch};
use crate::Result;
use crate::data::{Tile, exponentiate};
use crate::exec::{self, LANES, Lanes, load};
use crate::map::{Step, multiply};
use crate::numeric::{self, dot, lbfgs, ln, one_minus};

/// The parameters are `D`, one row of `width` entries a class, and then `b`.
#[derive(Clone, Copy)]
pub(super) struct AffineObjective<'a> {
    pub batches: &'a [Batch],
    pub classes: usize,
    pub width: usize,
    pub form: Affine,
    pub size: f64,
}

impl AffineObjective<'_> {
    /// The same objective, over a diagonal `D`.
    pub fn diagonal(&self) -> Self {
        Self { width: 1, form: Affine::Diagonal, ..*self }
    }

    fn parameters(&self) -> usize {
        self.classes * (self.width + 1)
    }

    /// The penalty's second derivative in a bias or a diagonal entry, and in any other entry.
    fn ridge(&self) -> (f64, f64) {
        let diagonal = 2.0 * self.classes as f64 / self.size;
        (diagonal, diagonal * (self.classes - 1) as f64)
    }

    fn ridge_of(&self, class: usize, entry: usize) -> f64 {
        if self.width == 1 || entry == class { self.ridge().0 } else { self.ridge().1 }
    }

    pub fn step(&self, point: &[f64]) -> Step {
        let (entries, biases) = point.split_at(self.classes * self.width);
        let (mut entries, biases) = (entries.to_vec(), biases.to_vec());
        let diagonal = entries.iter_mut().step_by(if self.width == 1 { 1 } else { self.width + 1 });
        diagonal.for_each(|entry| *entry += 1.0);
        match self.form {
            Affine::Full => Step::Matrix { matrix: entries, biases },
            _ => Step::Vector { scales: entries, biases },
        }
    }

    /// The best parameters, searched for from those of a diagonal `D`.
    pub fn solve(&self, start: &[f64], tolerance: f64) -> Result<Vec<f64>> {
        let mut origin = vec![0.0; self.classes * self.width];
        let diagonal = origin.iter_mut().step_by(if self.width == 1 { 1 } else { self.width + 1 });
        diagonal.zip(start).for_each(|(entry, &value)| *entry = value);
        origin.extend(&start[self.classes..]);
        let first = self.diagonal().step(start);
        let (value, gradient, curvature) = self.evaluate(&origin, &first, true)?;
        let moved =
            |change: &[f64]| Vec::from_iter(origin.iter().zip(change).map(|(from, by)| from + by));
        let objective = |change: &[f64]| {
            let point = moved(change);
            self.evaluate(&point, &self.step(&point), false)
                .map(|(value, gradient, _)| (value, gradient))
        };
        let precondition = |vector: &mut [f64]| self.precondition(&curvature, vector);
        Ok(moved(&lbfgs::minimize((value, gradient), tolerance, precondition, objective)?))
    }

    /// The objective and its gradient at `point`, whose map is `step`. If asked, also the sums of
    /// `p (1 - p)` times each parameter's feature, and then times that feature's square.
    fn evaluate(
        &self,
        point: &[f64],
        step: &Step,
        with_curvature: bool,
    ) -> Result<(f64, Vec<f64>, Vec<f64>)> {
        let count = self.parameters();
        let rows: usize = self.batches.iter().map(|batch| batch.features.stride).sum();
        let group = self.batches.len().div_ceil(if self.width == 1 { 32 } else { 8 });
        let work = rows * self.classes * (2 + self.width / 8);
        let parts = exec::map(self.batches.chunks(group), work, |batches| {
            let mut sums = vec![0.0; 1 + count * if with_curvature { 3 } else { 1 }];
            let mut scratch = Default::default();
            for batch in batches {
                exec::checkpoint()?;
                self.add_up(batch, step, &mut scratch, &mut sums);
            }
            Ok(sums)
        })?;
        let mut sums = numeric::sum_lists(parts);
        sums.iter_mut().for_each(|sum| *sum /= self.size);
        let (curvature, mut gradient) = (sums.split_off(1 + count), sums.split_off(1));
        let mut value = sums[0];
        let entries =
            (0..self.classes).flat_map(|class| (0..self.width).map(move |entry| (class, entry)));
        let biases = std::iter::repeat_n(self.ridge().0, self.classes);
        let ridges = entries.map(|(class, entry)| self.ridge_of(class, entry)).chain(biases);
        for ((slope, parameter), ridge) in gradient.iter_mut().zip(point).zip(ridges) {
            value += 0.5 * ridge * parameter * parameter;
            *slope += ridge * parameter;
        }
        Ok((value, gradient, curvature))
    }

    fn add_up(
        &self,
        batch: &Batch,
        step: &Step,
        [tile, variances, squares]: &mut [Tile; 3],
        sums: &mut [f64],
    ) {
        let features = &batch.features;
        tile.shape_like(features);
        match step {
            Step::Matrix { matrix, biases } => multiply(matrix, biases, features, tile),
            Step::Vector { scales, biases } => {
                vectorized!(simd => for (class, (&scale, &bias)) in scales.iter().zip(biases).enumerate() {
                    for start in tile.starts() {
                        tile.set(class, start, features.get(simd, class, start).mul_add(scale, bias));
                    }
                })
            }
            _ => unreachable!("an affine step is a matrix or a vector"),
        }
        tile.fill_masked(f64::NEG_INFINITY);
        let (loss, rest) = sums.split_at_mut(1);
        let (gradient, curvature) = rest.split_at_mut(self.parameters());
        loss[0] += vectorized!(simd => to_weighted_probabilities(simd, tile, batch));
        if !curvature.is_empty() {
            variances.shape_like(features);
            squares.shape_like(features);
            vectorized!(simd => for start in tile.starts() {
                let inverse = Lanes::splat(simd, 1.0) / load(simd, &batch.weights[start..], 0.0).max(1e-300);
                for class in 0..tile.classes {
                    let (mass, feature) = (tile.get(simd, class, start), features.get(simd, class, start));
                    variances.set(class, start, mass * one_minus(mass * inverse).max(0.0));
                    squares.set(class, start, feature * feature);
                }
            });
            let (first, second) = curvature.split_at_mut(self.parameters());
            self.add_products(variances, features, first);
            self.add_products(variances, squares, second);
        }
        to_residuals(tile, batch);
        self.add_products(tile, features, gradient);
    }

    /// Adds, for each parameter, the sum over rows of its class's term times its feature.
    fn add_products(&self, terms: &Tile, features: &Tile, sums: &mut [f64]) {
        let (classes, stride) = (self.classes, terms.stride);
        let (entries, biases) = sums.split_at_mut(classes * self.width);
        vectorized!(simd => for (class, bias) in biases.iter_mut().enumerate() {
            let [mut total, mut product] = [Lanes::splat(simd, 0.0); 2];
            for (term, feature) in terms.class(class).chunks_exact(LANES).zip(features.class(class).chunks_exact(LANES)) {
                let term = Lanes::from_slice(simd, term);
                total += term;
                product = term.mul_add(Lanes::from_slice(simd, feature), product);
            }
            *bias += total.reduce_sum();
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

    /// Multiplies by a guess of the inverse Hessian.
    ///
    /// Adding the same to every class's logit changes no probability. Only the penalty resists
    /// such a move, far less than the classes' own blocks suggest, so it gets a term of its own.
    fn precondition(&self, curvature: &[f64], vector: &mut [f64]) {
        let (classes, (own, other)) = (self.classes, self.ridge());
        let cut = classes * self.width;
        let of_biases = vector[cut..].iter().sum::<f64>() / (classes as f64 * own);
        let mut of_columns = vec![0.0; self.width];
        if self.form == Affine::Full {
            vector[..cut]
                .chunks_exact(classes)
                .for_each(|row| numeric::add_into(&mut of_columns, row));
            of_columns.iter_mut().for_each(|sum| *sum /= own + (classes - 1) as f64 * other);
        }
        self.solve_blocks(curvature, vector);
        let (entries, biases) = vector.split_at_mut(cut);
        entries.chunks_exact_mut(self.width).for_each(|row| numeric::add_into(row, &of_columns));
        biases.iter_mut().for_each(|bias| *bias += of_biases);
    }

    /// Solves against each class's own block of the Hessian at the start, taking its
    /// features as uncorrelated about their means. Those means are far from zero, which
    /// is what makes the problem hard.
    fn solve_blocks(&self, curvature: &[f64], vector: &mut [f64]) {
        let (width, cut) = (self.width, self.classes * self.width);
        let (first, second) = curvature.split_at(self.parameters());
        let (entries, biases) = vector.split_at_mut(cut);
        let bias_ridge = self.ridge().0;
        let (mut shared_gradient, mut shared_curvature) = (0.0, 0.0);
        for (class, entries) in entries.chunks_exact_mut(width).enumerate() {
            let total = first[cut + class].max(1e-300);
            let (sums, squares) =
                (&first[class * width..][..width], &second[class * width..][..width]);
            // Eliminating the bias leaves a diagonal plus `coupling` times the means' outer product.
            let coupling = total * bias_ridge / (total + bias_ridge);
            let diagonal = |j: usize| {
                (squares[j] - sums[j] * (sums[j] / total)).max(0.0) + self.ridge_of(class, j)
            };
            let (mut along, mut length) = (0.0, 0.0);
            for j in 0..width {
                let mean = sums[j] / total;
                entries[j] -= sums[j] * biases[class] / (total + bias_ridge);
                shared_gradient += entries[j];
                shared_curvature += diagonal(j) + coupling * mean * mean;
                entries[j] /= diagonal(j);
                along += mean * entries[j];
                length += mean * mean / diagonal(j);
            }
            let correction = coupling * along / (1.0 + coupling * length);
            (0..width).for_each(|j| entries[j] -= correction * sums[j] / total / diagonal(j));
        }
        if self.form == Affine::SharedScale {
            entries.fill(shared_gradient / shared_curvature);
        }
        for (class, (bias, entries)) in
            biases.iter_mut().zip(entries.chunks_exact(width)).enumerate()
        {
            *bias = (*bias - dot(&first[class * width..][..width], entries))
                / (first[cut + class] + bias_ridge);
        }
    }
}

/// Turns logits into probabilities times their rows' weights, and returns their total log loss.
#[inline(always)]
fn to_weighted_probabilities<S: Simd>(simd: S, tile: &mut Tile, batch: &Batch) -> f64 {
    let mut loss = Lanes::splat(simd, 0.0);
    for start in tile.starts() {
        let (labels, weights) =
            (load(simd, &batch.labels[start..], 0.0), load(simd, &batch.weights[start..], 0.0));
        let truth = tile.at_label(simd, start, labels);
        let (top, sum) = exponentiate(simd, tile, start, 1.0);
        tile.scale(start, weights / sum);
        loss = weights.mul_add(ln(sum) + (top - truth), loss);
    }
    loss.reduce_sum()
}

/// Turns those into the loss's derivative in each logit.
fn to_residuals(tile: &mut Tile, batch: &Batch) {
    let rows = batch.labels.iter().zip(&batch.weights).enumerate();
    if tile.classes > 2 {
        return rows.for_each(|(row, (&label, weight))| {
            tile.values[label as i32 as usize * tile.stride + row] -= weight
        });
    }
    let (others, events) = tile.values.split_at_mut(tile.stride);
    for (row, (label, weight)) in rows {
        others[row] -= weight * (1.0 - label);
        events[row] -= weight * label;
    }
}
