//! Fitting a [`Refinement`]: a multinomial logit whose few coefficients all classes share.

use fearless_simd::prelude::*;

use crate::Result;
use crate::data::{ClassSample, Tile, softmax};
use crate::exec::{self, LANES, Lanes};
use crate::map::{Refinement, SHAPE_TERMS, Shapes, Step};
use crate::numeric::newton::{self, Quadratic, Tolerance};
use crate::numeric::{self, ln};

/// The penalty on the total loss, for each half of a squared coefficient.
const RIDGE: f64 = 10.0;
/// The refined forecast's weight in the mixture. No row's loss can rise by over `-ln(1 - SHARE)`.
const SHARE: f64 = 0.85;

/// The gain, in nats for each degree of freedom, at which the coefficients are shrunk to nothing.
/// James and Stein's 0.5 proved too much, since the ridge has already shrunk them.
const SHRINKAGE: f64 = 0.15;

struct Batch {
    shapes: Shapes,
    labels: Vec<f64>,
    weights: Vec<f64>,
}

/// Rows with the forecasts of maps that were not fitted to them.
#[derive(Default)]
pub(crate) struct RefinementRows(Vec<Batch>);

impl RefinementRows {
    pub fn add(&mut self, held_out: &ClassSample, steps: &[Step]) -> Result<()> {
        exec::require_memory(held_out.len(), 16 * (held_out.classes() + 2))?;
        self.0.extend(held_out.collect(|batches, rows| {
            let shapes = Shapes::after(steps, rows.tile, held_out.scores.kind)?;
            batches.push(Batch {
                shapes,
                labels: rows.labels.to_vec(),
                weights: rows.weights.to_vec(),
            });
            Ok(())
        })?);
        Ok(())
    }

    /// `None` if it gains too little. The caller fills in its `steps`.
    pub fn fit(&self) -> Result<Option<Refinement>> {
        let unrefined = std::cell::OnceCell::new();
        // In nats of total loss. The last step leaves about the square of this.
        let tolerance = Tolerance { decrease: 1.0, length: 0.5 };
        let (point, at_best) =
            newton::minimize(vec![0.0; SHAPE_TERMS], SHAPE_TERMS, tolerance, |point| {
                self.quadratic(point).inspect(|here| _ = unrefined.set(here.value))
            })?;
        let gain = unrefined.get().map_or(0.0, |unrefined| unrefined - at_best.value);
        let inverse = at_best.hessian.try_inverse();
        let degrees_of_freedom =
            SHAPE_TERMS as f64 - inverse.map_or(0.0, |inverse| RIDGE * inverse.trace());
        let shrinkage_factor = 1.0 - SHRINKAGE * degrees_of_freedom / gain.max(1e-9);
        if shrinkage_factor.is_nan() || shrinkage_factor < 0.2 {
            return Ok(None);
        }
        let coefficients = std::array::from_fn(|term| shrinkage_factor * point[term]);
        Ok(Some(Refinement { steps: Vec::new(), coefficients, share: SHARE, keeps_leader: false }))
    }

    fn quadratic(&self, point: &[f64]) -> Result<Quadratic> {
        let work = self.0.iter().map(|batch| 16 * batch.shapes.after.values.len()).sum();
        let parts = exec::map(self.0.chunks(self.0.len().div_ceil(16)), work, |batches| {
            let (mut sums, mut tile) = (vec![0.0; SUMS], Tile::default());
            for batch in batches {
                tile.shape_like(&batch.shapes.after);
                vectorized!(simd => add_up(simd, batch, point, &mut tile, &mut sums));
            }
            Ok(sums)
        })?;
        let loss = Quadratic::from_sums(&numeric::sum_lists(parts), SHAPE_TERMS, 0..SHAPE_TERMS);
        Ok(loss.with_ridge(RIDGE, point, 0))
    }
}

/// As [`Quadratic::from_sums`] reads them.
const SUMS: usize = 1 + SHAPE_TERMS + SHAPE_TERMS * SHAPE_TERMS;
const CLASSES_AT_ONCE: usize = 20;

#[inline(always)]
fn add_up<S: Simd>(simd: S, batch: &Batch, point: &[f64], tile: &mut Tile, totals: &mut [f64]) {
    let (shapes, zero) = (&batch.shapes, Lanes::splat(simd, 0.0));
    let mut sums = [zero; SUMS];
    let mut all_terms = Vec::with_capacity(tile.classes);
    for start in tile.starts() {
        let row = shapes.row(simd, start);
        all_terms.clear();
        for class in 0..tile.classes {
            let terms = shapes.terms(&row, class, start);
            let mut logit = terms[0];
            for (term, &coefficient) in terms.iter().zip(point) {
                logit = term.mul_add(coefficient, logit);
            }
            tile.set(class, start, shapes.mask(logit, class, start));
            all_terms.push(terms);
        }
        let labels = Lanes::from_slice(simd, &batch.labels[start..][..LANES]);
        let weights = Lanes::from_slice(simd, &batch.weights[start..][..LANES]);
        let truth = tile.at_label(simd, start, labels);
        let (top, sum) = softmax(simd, tile, start, 1.0);
        sums[0] = weights.mul_add(ln(sum) + (top - truth), sums[0]);
        let mut means = [zero; SHAPE_TERMS];
        for (class, terms) in all_terms.iter().enumerate() {
            let probability = tile.get(simd, class, start);
            let residual =
                weights * (probability - labels.simd_eq(class as f64).select(zero + 1.0, zero));
            for (index, term) in terms.iter().enumerate() {
                means[index] = probability.mul_add(*term, means[index]);
                sums[1 + index] = residual.mul_add(*term, sums[1 + index]);
            }
        }
        // A few classes at a time, so that their terms stay in the cache.
        for (first, classes) in
            (0..).step_by(CLASSES_AT_ONCE).zip(all_terms.chunks_mut(CLASSES_AT_ONCE))
        {
            for (class, terms) in (first..).zip(classes.iter_mut()) {
                let root = (weights * tile.get(simd, class, start)).sqrt();
                for (term, mean) in terms.iter_mut().zip(means) {
                    *term = (*term - mean) * root;
                }
            }
            add_products(classes, &mut sums[1 + SHAPE_TERMS..]);
        }
    }
    for (total, sum) in totals.iter_mut().zip(sums) {
        *total += sum.reduce_sum();
    }
}

/// Adds each pair of terms' products, in squares of four that stay in registers.
#[inline(always)]
fn add_products<S: Simd>(classes: &[[Lanes<S>; SHAPE_TERMS]], sums: &mut [Lanes<S>]) {
    for i in (0..SHAPE_TERMS).step_by(2) {
        for j in (0..i + 1).step_by(2) {
            let (upper, lower) = (i * SHAPE_TERMS + j, (i + 1) * SHAPE_TERMS + j);
            let [mut a, mut b, mut c, mut d] =
                [sums[upper], sums[upper + 1], sums[lower], sums[lower + 1]];
            for terms in classes {
                (a, b) = (terms[i].mul_add(terms[j], a), terms[i].mul_add(terms[j + 1], b));
                (c, d) = (terms[i + 1].mul_add(terms[j], c), terms[i + 1].mul_add(terms[j + 1], d));
            }
            (sums[upper], sums[upper + 1], sums[lower], sums[lower + 1]) = (a, b, c, d);
        }
    }
}
