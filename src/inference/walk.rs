//! The cumulative error in score order, and how far it strays under calibration.
//!
//! Over many small independent steps it is a Brownian motion, whose time is the cumulative
//! variance. Few steps, or correlated ones, are a Gaussian vector that is simulated.

use std::ops::Range;
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use nalgebra::{DMatrix, DVector};
use rand_distr::{Distribution, StandardNormal};

use super::test::standardize;
use crate::exec::{LANES, Lanes};
use crate::numeric::add_into;
use crate::numeric::tails::normal_tails;
use crate::order::{Tie, by_group};
use crate::sampling::Cases;

/// With this variance in the number of events, the normal limit holds far into the tails.
const AMPLE_VARIANCE: f64 = 50.0;
/// The most steps that are simulated. A walk with more, of even size, is Brownian.
const STEPS: usize = 32;
/// With this many units of like size, the observed and the expected covariance count alike.
const UNITS_FOR_HALF_TRUST: f64 = 40.0;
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
    is_counted: bool,
    /// The variance that the events which did occur imply, if that differs enough to matter.
    conditional_variance: Option<f64>,
}

impl Walk {
    pub fn of(cases: &Cases) -> Self {
        let [end, variance, squares] = cases.rows.iter().fold([0.0; 3], |sums, row| {
            [sums[0] + row.excess(), sums[1] + row.variance(), sums[2] + row.variance().powi(2)]
        });
        let is_counted = cases.units.are_cases;
        let (lowest, highest, bridge) = (0.0, 0.0, 0.0);
        let mut walk = Self {
            end,
            variance,
            lowest,
            highest,
            bridge,
            heights: None,
            is_counted,
            conditional_variance: None,
        };
        if is_counted && variance * variance >= 2.0 * STEPS as f64 * squares {
            walk.follow(cases.rows.iter().map(|row| (row.excess(), row.variance())));
            return walk;
        }
        let ranges = even_steps(cases, variance);
        let steps = covariance(cases, &ranges);
        let sums = DMatrix::from_fn(ranges.len(), ranges.len(), |i, j| f64::from(j <= i));
        walk.variance = steps.sum().max(0.0);
        let errors =
            ranges.iter().map(|rows| cases.rows[rows.clone()].iter().map(|row| row.excess()).sum());
        // A step's time is its covariance with the end, which makes the bridge independent of that.
        walk.follow(errors.zip(steps.column_sum().iter().copied()));
        walk.heights = Some(&sums * steps * sums.transpose());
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
        self.is_counted && self.variance >= AMPLE_VARIANCE
    }

    /// With few events, the bridge is as wide as their actual number makes it.
    pub fn condition_on_end(&mut self, variance: f64) {
        self.conditional_variance = self.is_counted.then_some(variance);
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

/// At most [`STEPS`] runs of rows with like shares of the variance. None splits a tie.
fn even_steps(cases: &Cases, variance: f64) -> Vec<Range<usize>> {
    let ties = || cases.rows.chunk_by(|a, b| a.score == b.score);
    let are_few = ties().nth(STEPS).is_none();
    let (mut ranges, mut before, mut last_step) = (Vec::<Range<usize>>::new(), 0.0, None);
    for (index, tie) in ties().enumerate() {
        let own: f64 = tie.iter().map(|row| row.variance()).sum();
        let by_share = (((before + own / 2.0) / variance * STEPS as f64) as usize).min(STEPS - 1);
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

/// Of the excess of events in each run of rows.
///
/// Where few units carry the variance, the runs that happen to hold them would seem to hold it
/// all. So it is spread partly as calibration expects.
pub(super) fn covariance(cases: &Cases, ranges: &[Range<usize>]) -> DMatrix<f64> {
    let seen = observed_covariance(cases, ranges);
    if cases.units.are_cases {
        return seen;
    }
    // Weights may depend on the outcome, so each is taken relative to its own outcome's.
    let outcome = |row: &Tie| usize::from(2.0 * row.events >= row.weight);
    let mut of_outcomes = [[0.0; 3]; 2];
    for row in &cases.rows {
        add_into(
            &mut of_outcomes[outcome(row)],
            &[row.weight, row.weight * row.weight, row.excess().powi(2)],
        );
    }
    let per_mean_weight = of_outcomes.map(|[weight, square, _]| weight / square);
    let shares = Vec::from_iter(ranges.iter().map(|rows| {
        cases.rows[rows.clone()].iter().fold([0.0; 2], |[no, yes], row| {
            let share = row.variance() * row.weight * per_mean_weight[outcome(row)];
            [no + share * row.score, yes + share * (1.0 - row.score)]
        })
    }));
    let mut expected = DVector::zeros(ranges.len());
    for (side, [.., squares]) in of_outcomes.into_iter().enumerate() {
        let shares = DVector::from_iterator(ranges.len(), shares.iter().map(|both| both[side]));
        expected += &shares * (squares / shares.sum().max(1e-300));
    }
    let totals = cases.units.totals(cases.rows.iter().map(Tie::excess));
    let carriers = seen.sum().powi(2) / totals.iter().map(|total| total.powi(4)).sum::<f64>();
    // What clusters add to the rows' own variance is correlation, which only the data can show.
    let of_rows = ((of_outcomes[0][2] + of_outcomes[1][2]) / seen.sum()).min(1.0);
    let trust = 1.0 - of_rows * UNITS_FOR_HALF_TRUST / (carriers + UNITS_FOR_HALF_TRUST);
    if !(carriers > 0.0 && expected.sum() > 0.0) {
        return seen;
    }
    DMatrix::from_diagonal(&(&expected * ((1.0 - trust) * seen.sum() / expected.sum())))
        + seen * trust
}

fn observed_covariance(cases: &Cases, ranges: &[Range<usize>]) -> DMatrix<f64> {
    let diagonal = |term: fn(&Tie) -> f64| {
        let sums = ranges.iter().map(|rows| cases.rows[rows.clone()].iter().map(term).sum());
        DMatrix::from_diagonal(&DVector::from_iterator(ranges.len(), sums))
    };
    let (ids, count) = match &cases.units.clusters {
        None if cases.units.are_cases => return diagonal(|row| row.variance()),
        None => return diagonal(|row| row.excess().powi(2)),
        Some(clusters) => (&clusters.ids, clusters.count),
    };
    let entries = ranges.iter().enumerate().flat_map(|(run, rows)| {
        cases.rows[rows.clone()].iter().map(move |row| (run, row.excess()))
    });
    let (entries, ends) = by_group(ids, count, entries);
    let (mut sums, mut totals, mut start) =
        (DMatrix::zeros(ranges.len(), ranges.len()), Vec::new(), 0);
    for end in ends {
        let cluster = &entries[std::mem::replace(&mut start, end)..end];
        totals.clear();
        let runs = cluster.chunk_by(|a, b| a.0 == b.0);
        totals.extend(runs.map(|run| (run[0].0, run.iter().map(|entry| entry.1).sum::<f64>())));
        for &(i, left) in &totals {
            totals.iter().for_each(|&(j, right)| sums[(i, j)] += left * right);
        }
    }
    sums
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
