//! A monotone penalised spline (after Eilers & Marx 1996, and Pya & Wood 2015).
//!
//! It minimises the mean loss plus `alpha` times the squared differences of neighbouring
//! increments, over increments that are not negative.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::{BLOCK, Block, Sample};
use crate::exec::{LANES, load, store};
use crate::map::{Basis, Link, Polynomial, Spline, combine, evaluate};
use crate::numeric::logistic::RowLoss;
use crate::numeric::newton::{self, Quadratic, Tolerance};
use crate::numeric::{self, Sigmoid};
use crate::order::Tie;

/// Where a spline's knots go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Knots {
    /// At quantiles of the scores.
    #[default]
    Quantile,
    /// Evenly from the lowest score to the highest.
    Uniform,
}

/// A ridge on the increments, too weak to move a fit that exists.
/// It keeps the fit finite where the classes are separable.
const RIDGE: f64 = 1e-10;

/// A penalty this many times the loss's curvature makes the fit straight. A larger one would round the
/// data out of the Hessian.
const MAX_RELATIVE_PENALTY: f64 = 1e8;

/// The shares of the range, or of the cases, at which knots stand.
pub(crate) fn knot_shares(count: usize) -> Vec<f64> {
    (0..count).map(|index| index as f64 / (count - 1) as f64).collect()
}

/// `count` knots, or fewer where several fall on one score. Ties far from every quantile may be merged.
pub(crate) fn place_knots(ties: &[Tie], count: usize, placement: Knots) -> Vec<f64> {
    let (low, high) = (ties[0].score, ties[ties.len() - 1].score);
    if low == high {
        return if low > 0.0 { vec![low.next_down(), low] } else { vec![low, low.next_up()] };
    }
    let between =
        |from: f64, to: f64, share: f64| (from * (1.0 - share) + to * share).clamp(from, to);
    let shares = knot_shares(count).into_iter();
    let mut knots: Vec<f64> = shares.clone().map(|share| between(low, high, share)).collect();
    if placement == Knots::Quantile {
        // As NumPy's quantile of the rows, each repeated as often as its weight.
        let last_rank = ties.iter().map(|tie| tie.weight).sum::<f64>() - 1.0;
        let (mut index, mut through) = (0, ties[0].weight);
        let quantiles = shares.map(|share| {
            let rank = share * last_rank;
            while rank >= through && index + 1 < ties.len() {
                index += 1;
                through += ties[index].weight;
            }
            let next = ties.get(index + 1).map_or(high, |tie| tie.score);
            between(ties[index].score, next, (rank - (through - 1.0)).clamp(0.0, 1.0))
        });
        let mut quantiles: Vec<f64> = quantiles.collect();
        (quantiles[0], quantiles[count - 1]) = (low, high);
        if quantiles.is_sorted_by(|a, b| a < b) {
            return quantiles;
        }
        // Heavy ties: the even knots stand in for the quantiles that they swallowed.
        quantiles.dedup();
        if quantiles.len() * 2 > count {
            return quantiles;
        }
    }
    knots.dedup_by(|next, kept| *next <= *kept);
    knots
}

/// One basis, ready to be fitted to any rows at any penalty.
pub(crate) struct SplineModel {
    basis: Basis,
    link: Link,
    pieces: Vec<Vec<Polynomial>>,
}

impl SplineModel {
    pub fn new(basis: Basis, link: Link) -> Self {
        let pieces = (0..basis.intervals()).map(|interval| basis.pieces(interval)).collect();
        Self { basis, link, pieces }
    }

    /// The sums kept for each interval: residuals, then curvatures, times powers of the position.
    fn moments(&self) -> usize {
        3 * self.basis.degree + 2
    }

    /// Adds a block's moments to `sums`, and its loss to the last entry.
    fn add_up(&self, block: &Block, polynomials: &[Polynomial], sums: &mut [f64]) {
        let (len, degree) = (block.x.len(), self.basis.degree);
        let (mut places, mut row) = ([(0, 0.0); BLOCK], 0);
        let [mut residuals, mut curvatures] = [[0.0; BLOCK]; 2];
        residuals[..len].copy_from_slice(block.x);
        self.basis.locate(&mut residuals[..len], |interval, position| {
            places[row] = (interval, position);
            row += 1;
            evaluate(&polynomials[interval], degree, position)
        });
        sums[sums.len() - 1] += vectorized!(simd => {
            let mut loss = load(simd, &[], 0.0);
            let outputs = residuals.chunks_exact_mut(LANES).zip(curvatures.chunks_exact_mut(LANES));
            for ((_, y, w), (residual, curvature)) in block.lanes(simd).zip(outputs) {
                let value = load(simd, residual, 0.0);
                let row = match self.link {
                    Link::Logit => RowLoss::logistic(Sigmoid::of(value), y, w),
                    Link::Identity => {
                        let error = value - y;
                        RowLoss { value: w * error * error, gradient: w * error * 2.0, curvature: w * 2.0 }
                    }
                };
                loss += row.value;
                store(row.gradient, residual);
                store(row.curvature, curvature);
            }
            loss.reduce_sum()
        });
        let rows = places[..len].iter().zip(residuals.iter().zip(&curvatures));
        let rows = rows.map(|(&(interval, position), (&r, &c))| (interval, position, r, c));
        // The usual degree gets its own copy of the loop, unrolled.
        vectorized!(_ => match degree {
            3 => add_moments(rows, 3, sums),
            _ => add_moments(rows, degree, sums),
        });
    }

    /// The objective at the intercept and increments in `point`.
    fn quadratic(&self, sample: &Sample, alpha: f64, point: &[f64]) -> Result<Quadratic> {
        let (degree, size, stride) = (self.basis.degree, self.basis.size(), self.moments());
        let polynomials = combine(&self.pieces, point[0], &point[1..]);
        let start = || vec![0.0; self.pieces.len() * stride + 1];
        let mut sums = numeric::sum_lists(
            sample.scan(start, |sums, block| self.add_up(block, &polynomials, sums))?,
        );
        let weight = sample.summary()?.weight;
        sums.iter_mut().for_each(|sum| *sum /= weight);

        let mut total = Quadratic::zero(size);
        total.value = sums[sums.len() - 1];
        for (interval, (pieces, sums)) in
            self.pieces.iter().zip(sums.chunks_exact(stride)).enumerate()
        {
            let (residuals, curvatures) = sums.split_at(degree + 1);
            let apply = |piece: &Polynomial, moments: &[f64]| -> f64 {
                piece[..=degree].iter().zip(moments).map(|(a, b)| a * b).sum()
            };
            for (i, piece) in pieces.iter().enumerate() {
                total.gradient[interval + i] += apply(piece, residuals);
                let mut weighted = Polynomial::default();
                (0..=degree).for_each(|power| weighted[power] = apply(piece, &curvatures[power..]));
                for (j, other) in pieces.iter().enumerate() {
                    total.hessian[(interval + i, interval + j)] += apply(other, &weighted);
                }
            }
        }
        // An increment raises its own B-spline's coefficient and every later one.
        for i in (1..size).rev() {
            total.gradient[i - 1] += total.gradient[i];
            (0..size).for_each(|j| total.hessian[(j, i - 1)] += total.hessian[(j, i)]);
        }
        for j in 0..size {
            (1..size).rev().for_each(|i| total.hessian[(i - 1, j)] += total.hessian[(i, j)]);
        }
        let mut total = total.with_ridge(2.0 * RIDGE, point, 1);
        for i in 2..size {
            let difference = point[i] - point[i - 1];
            total.value += alpha * difference * difference;
            for (row, other, sign) in [(i, i - 1, 1.0), (i - 1, i, -1.0)] {
                total.gradient[row] += 2.0 * alpha * sign * difference;
                total.hessian[(row, row)] += 2.0 * alpha;
                total.hessian[(row, other)] -= 2.0 * alpha;
            }
        }
        Ok(total)
    }
}

#[inline(always)]
fn add_moments(
    rows: impl Iterator<Item = (usize, f64, f64, f64)>,
    degree: usize,
    sums: &mut [f64],
) {
    let stride = 3 * degree + 2;
    for (interval, position, residual, curvature) in rows {
        let (residuals, curvatures) = sums[interval * stride..][..stride].split_at_mut(degree + 1);
        let mut power = 1.0;
        for index in 0..=2 * degree {
            if index <= degree {
                residuals[index] += residual * power;
            }
            curvatures[index] += curvature * power;
            power *= position;
        }
    }
}

pub(crate) fn fit_spline(
    model: &SplineModel,
    sample: &Sample,
    alpha: f64,
    start: Option<&Spline>,
    tolerance: f64,
) -> Result<Spline> {
    let summary = sample.summary()?;
    let curvature = match model.link {
        Link::Logit => summary.base_rate() * (1.0 - summary.base_rate()),
        Link::Identity => 1.0,
    };
    let alpha = alpha.min(MAX_RELATIVE_PENALTY * curvature.max(1e-6));
    let mut point = vec![0.0; model.basis.size()];
    point[0] = match model.link {
        Link::Logit => ((summary.events + 0.5) / (summary.weight - summary.events + 0.5)).ln(),
        Link::Identity => summary.base_rate(),
    };
    if let Some(start) = start {
        point[0] = start.intercept;
        point[1..].copy_from_slice(&start.increments);
    }
    // With a constant score the increments could only trade against the intercept.
    if summary.lowest == summary.highest && model.link == Link::Logit {
        let rate = summary.base_rate().clamp(1e-15, 1.0 - 1e-15);
        let (intercept, increments) = ((rate / (1.0 - rate)).ln(), vec![0.0; point.len() - 1]);
        return Ok(Spline::new(model.basis.clone(), intercept, increments));
    }
    let (point, _) =
        newton::minimize(point, 1, Tolerance { decrease: tolerance, length: 0.1 }, |point| {
            model.quadratic(sample, alpha, point)
        })?;
    Ok(Spline::new(model.basis.clone(), point[0], point[1..].to_vec()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::{ScoreKind, Targets};
    use crate::order;
    use crate::testing::{awkward_rows, seeded};

    proptest! {
        #![proptest_config(seeded(80))]

        #[test]
        fn the_ties_near_the_quantiles_give_the_same_knots(rows in awkward_rows(8000..20_000), count in 3usize..20) {
            let sample = rows.sample(ScoreKind::Scores, Targets::Soft);
            let shares = knot_shares(count);
            let exact = place_knots(&order::ties(&sample).unwrap(), count, Knots::Quantile);
            let ours = place_knots(&order::ties_near(&sample, &shares).unwrap(), count, Knots::Quantile);
            prop_assert_eq!(ours.len(), exact.len());
            let width = exact[exact.len() - 1] / 2.0 - exact[0] / 2.0;
            for (ours, exact) in ours.iter().zip(&exact) {
                prop_assert!((ours - exact).abs() <= 1e-9 * width + 1e-15 * exact.abs() + 1e-323);
            }
        }
    }
}
