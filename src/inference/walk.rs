//! The cumulative error in score order, and how far it strays under calibration.
//!
//! Over many small independent steps it is a Brownian motion, whose time is the cumulative
//! variance. Few steps are a Gaussian vector that is simulated. The cases must be independent.

use std::ops::Range;
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use nalgebra::DMatrix;
use rand_distr::{Distribution, StandardNormal};

use super::test::standardize;
use crate::exec::{LANES, Lanes};
use crate::numeric::running_sums;
use crate::numeric::tails::normal_tails;
use crate::order::Tie;

/// With this variance in the number of events, the normal limit holds far into the tails.
const AMPLE_VARIANCE: f64 = 50.0;
/// The most steps that are simulated. A walk with more, of even size, is Brownian.
const STEPS: usize = 32;
const DRAWS: usize = 4096;
const DRAWS_AT_ONCE: usize = 4 * LANES;

/// The same draws serve every test, so a p-value needs no seed.
static NORMALS: LazyLock<Vec<[[f64; DRAWS_AT_ONCE]; STEPS]>> = LazyLock::new(|| {
    let (mut stream, mut batches) =
        (super::draws::stream(0, 0), vec![[[0.0; DRAWS_AT_ONCE]; STEPS]; DRAWS / DRAWS_AT_ONCE]);
    for (draw, step) in (0..DRAWS).flat_map(|draw| (0..STEPS).map(move |step| (draw, step))) {
        batches[draw / DRAWS_AT_ONCE][step][draw % DRAWS_AT_ONCE] =
            StandardNormal.sample(&mut stream);
    }
    batches
});

/// A way to say how far the walk strays.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Peak,
    Range,
    /// The largest distance from where the end point alone would put it.
    Bridge,
}

pub(super) struct Walk {
    pub end: f64,
    pub variance: f64,
    lowest: f64,
    highest: f64,
    bridge: f64,
    /// The covariance of the heights, if the walk is to be simulated.
    heights: Option<DMatrix<f64>>,

    /// The variance that the events which did occur imply, if that differs enough to matter.
    conditional_variance: Option<f64>,
}

impl Walk {
    /// Of the distinct forecasts, in order.
    pub fn of(ties: &[Tie]) -> Self {
        let [end, variance, squares] = ties.iter().fold([0.0; 3], |sums, row| {
            [sums[0] + row.excess(), sums[1] + row.variance(), sums[2] + row.variance().powi(2)]
        });

        let (lowest, highest, bridge) = (0.0, 0.0, 0.0);
        let mut walk = Self {
            end,
            variance,
            lowest,
            highest,
            bridge,
            heights: None,
            conditional_variance: None,
        };
        if variance * variance >= 2.0 * STEPS as f64 * squares {
            walk.follow(ties.iter().map(|row| (row.excess(), row.variance())));
            return walk;
        }
        let sum = |term: fn(&Tie) -> f64, run: &Range<usize>| {
            ties[run.clone()].iter().map(term).sum::<f64>()
        };
        let runs = even_steps(ties, STEPS);
        walk.follow(runs.iter().map(|run| (sum(Tie::excess, run), sum(Tie::variance, run))));
        // Two heights share the steps up to the earlier of them.
        let times = running_sums(runs.iter().map(|run| sum(Tie::variance, run)));
        walk.heights = Some(DMatrix::from_fn(runs.len(), runs.len(), |i, j| times[i.min(j) + 1]));
        walk
    }

    fn follow(&mut self, steps: impl Iterator<Item = (f64, f64)>) {
        let drift = if self.variance > 0.0 {
            (self.end / self.variance).clamp(f64::MIN, f64::MAX)
        } else {
            0.0
        };
        let (mut height, mut time) = (0.0, 0.0);
        let larger = |a: f64, b: f64| if b > a { b } else { a };
        for (error, variance) in steps {
            (height, time) = (height + error, time + variance);
            self.lowest = -larger(-self.lowest, -height);
            self.highest = larger(self.highest, height);
            self.bridge = larger(self.bridge, (height - drift * time).abs());
        }
    }

    /// Whether the end point is normal.
    pub fn is_ample(&self) -> bool {
        self.variance >= AMPLE_VARIANCE
    }

    /// With few events, the bridge is as wide as their actual number makes it.
    pub fn condition_on_end(&mut self, variance: f64) {
        self.conditional_variance = Some(variance);
    }

    pub fn has_a_bridge(&self) -> bool {
        let has_room = |heights: &DMatrix<f64>| bridged(heights).trace() > 1e-9 * self.variance;
        self.conditional_variance.is_none_or(|variance| variance > 0.0)
            && self.heights.as_ref().is_none_or(has_room)
    }

    /// The extent, in standard deviations of the end point.
    pub fn scaled(&self, extent: Extent) -> f64 {
        let distance = match extent {
            Extent::Peak => self.highest.max(-self.lowest),
            Extent::Range => self.highest - self.lowest,
            Extent::Bridge => self.bridge,
        };
        standardize(distance, self.conditional_variance.unwrap_or(self.variance))
    }

    /// The log of the chance of such an extent.
    pub fn ln_tail(&self, extent: Extent) -> f64 {
        let z = self.scaled(extent);
        if let Some(heights) = self.heights.as_ref().filter(|_| self.variance > 0.0) {
            return simulated_tail(heights / self.variance, extent, z).ln();
        }
        // Stephens' (1970) allowance for jumps that are not small.
        let z =
            z + self.conditional_variance.map_or(0.0, |variance| 0.17 / variance.max(1.0).sqrt());
        match extent {
            Extent::Peak => alternating_tail(z, |k| 2.0 * normal_tails((2.0 * k - 1.0) * z)).ln(),
            Extent::Range => alternating_tail(z, |k| 4.0 * k * normal_tails(k * z)).ln(),
            Extent::Bridge if z < 5.0 => {
                alternating_tail(z, |k| 2.0 * (-2.0 * (k * z).powi(2)).exp()).ln()
            }
            Extent::Bridge => 2f64.ln() - 2.0 * z * z,
        }
    }
}

/// At most `count` runs of rows with like shares of the variance. None splits a tie.
pub(super) fn even_steps(rows: &[Tie], count: usize) -> Vec<Range<usize>> {
    let variance: f64 = rows.iter().map(Tie::variance).sum();
    let ties = || rows.chunk_by(|a, b| a.score == b.score);
    let are_few = ties().nth(count).is_none();
    let (mut ranges, mut before, mut last_step) = (Vec::<Range<usize>>::new(), 0.0, None);
    for (index, tie) in ties().enumerate() {
        let own: f64 = tie.iter().map(|row| row.variance()).sum();
        let by_share = (((before + own / 2.0) / variance * count as f64) as usize).min(count - 1);
        let (step, start) =
            (if are_few { index } else { by_share }, ranges.last().map_or(0, |last| last.end));
        match ranges.last_mut().filter(|_| last_step == Some(step)) {
            Some(last) => last.end += tie.len(),
            None => ranges.push(start..start + tie.len()),
        }
        (before, last_step) = (before + own, Some(step));
    }
    ranges
}

/// The covariance of the heights, given the last.
fn bridged(heights: &DMatrix<f64>) -> DMatrix<f64> {
    let last = heights.column(heights.ncols() - 1);
    heights - last * last.transpose() / last[last.len() - 1].max(1e-300)
}

fn simulated_tail(heights: DMatrix<f64>, extent: Extent, z: f64) -> f64 {
    let (heights, size) = (
        if extent == Extent::Bridge { bridged(&heights) } else { heights.clone() },
        heights.ncols(),
    );
    let tail =
        |variance: f64| if variance > 1e-12 { normal_tails(z / variance.sqrt()) } else { 0.0 };
    // Bonferroni's bound, which is tight in the far tail that draws cannot reach.
    let mut bound: f64 = heights.diagonal().iter().map(|&variance| tail(variance)).sum();
    if extent == Extent::Range {
        let pairs = (0..size).flat_map(|i| (0..i).map(move |j| (i, j)));
        bound += pairs
            .map(|(i, j)| tail(heights[(i, i)] + heights[(j, j)] - 2.0 * heights[(i, j)]))
            .sum::<f64>();
    }
    let Some(factors) =
        (heights + DMatrix::identity(size, size) * 1e-10).cholesky().filter(|_| bound > 1e-3)
    else {
        return bound.min(1.0);
    };
    let factors = factors.l().transpose();
    let strays = vectorized!(simd => count_strays(simd, factors.as_slice(), size, extent, z));
    ((strays + 1.0) / (DRAWS + 1) as f64).min(bound)
}

/// How many walks reach `z`. `factors` is the covariance's lower triangular root, row by row.
#[inline(always)]
fn count_strays<S: Simd>(simd: S, factors: &[f64], size: usize, extent: Extent, z: f64) -> f64 {
    let zero = Lanes::splat(simd, 0.0);
    let mut strays = zero;
    for normals in NORMALS.iter() {
        let mut ends = [(zero, zero); DRAWS_AT_ONCE / LANES];
        for (step, factors) in factors.chunks_exact(size).enumerate() {
            let mut heights = [zero; DRAWS_AT_ONCE / LANES];
            for (&factor, normals) in factors[..=step].iter().zip(normals) {
                for (height, normals) in heights.iter_mut().zip(normals.chunks_exact(LANES)) {
                    *height = Lanes::from_slice(simd, normals).mul_add(factor, *height);
                }
            }
            for ((low, high), height) in ends.iter_mut().zip(heights) {
                (*low, *high) = (low.min(height), high.max(height));
            }
        }
        for (low, high) in ends {
            let reach = if extent == Extent::Range { high - low } else { high.max(-low) };
            strays += reach.simd_ge(z).select(zero + 1.0, zero);
        }
    }
    strays.reduce_sum()
}

/// `term(1) - term(2) + ...`, the form of the tails of Brownian extremes (Feller 1951).
fn alternating_tail(z: f64, term: impl Fn(f64) -> f64) -> f64 {
    // Below this each of those tails is 1 to the last bit, and the series is slow.
    if z < 0.15 {
        return 1.0;
    }
    let terms = (12.0 / z).min(80.0) as u32 + 1;
    (1..=terms).rev().fold(0.0, |rest, k| term(f64::from(k)) - rest).clamp(0.0, 1.0)
}
