//! The cumulative error in score order, and how far it strays under calibration.
//!
//! Over many small independent steps it is a Brownian motion, whose time is the cumulative
//! variance. Few steps, or correlated ones, are a Gaussian vector that is simulated.

use std::ops::Range;
use std::sync::LazyLock;

use nalgebra::{DMatrix, DVector};
use rand_distr::{Distribution, StandardNormal};

use super::test::standardize;
use crate::numeric::tails::normal_tails;
use crate::order::{Cases, Tie, Units};

/// With this variance in the number of events, the normal limit holds far into the tails.
const AMPLE_VARIANCE: f64 = 50.0;
/// The most steps that are simulated. A walk with more, of even size, is Brownian.
const STEPS: usize = 32;
/// With this many units of like size, the observed and the expected covariance count alike.
const UNITS_FOR_HALF_TRUST: f64 = 40.0;
const DRAWS: usize = 4096;

/// The same draws serve every test, so a p-value needs no seed.
static NORMALS: LazyLock<DMatrix<f64>> = LazyLock::new(|| {
    let mut stream = super::draws::stream(0, 0);
    DMatrix::from_fn(STEPS, DRAWS, |_, _| StandardNormal.sample(&mut stream))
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
        let is_counted = matches!(cases.units, Units::Counted);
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
    if matches!(cases.units, Units::Counted) {
        return seen;
    }
    let mut expected = DVector::zeros(ranges.len());
    // Weights may depend on the outcome, so each is taken relative to its own outcome's.
    let mean_weights = [0.0, 1.0].map(|side| {
        let own = |row: &Tie| f64::from(row.rate().round() == side) * row.weight;
        cases.total(|row| own(row) * row.weight) / cases.total(own)
    });
    for side in [0.0, 1.0] {
        let share = |row: &Tie| {
            row.variance() * (side - row.score).abs() * row.weight
                / mean_weights[row.rate().round() as usize]
        };
        let shares = DVector::from_iterator(
            ranges.len(),
            ranges.iter().map(|rows| cases.rows[rows.clone()].iter().map(share).sum::<f64>()),
        );
        let squares =
            cases.total(|row| f64::from(row.rate().round() == side) * row.excess().powi(2));
        expected += &shares * (squares / shares.sum().max(1e-300));
    }
    let totals = cases.units.totals(0, cases.rows.iter().map(Tie::excess));
    let carriers = seen.sum().powi(2) / totals.iter().map(|total| total.powi(4)).sum::<f64>();
    // What clusters add to the rows' own variance is correlation, which only the data can show.
    let of_rows = (cases.total(|row| row.excess().powi(2)) / seen.sum()).min(1.0);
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
    let ids = match &cases.units {
        Units::Counted => return diagonal(|row| row.variance()),
        Units::Rows => return diagonal(|row| row.excess().powi(2)),
        Units::Clusters(ids, _) => ids,
    };
    let mut entries = Vec::with_capacity(ids.len());
    for (run, rows) in ranges.iter().enumerate() {
        entries.extend(rows.clone().map(|row| (ids[row], run as u32, cases.rows[row].excess())));
    }
    entries.sort_by_key(|entry| entry.0);
    let (mut sums, mut totals) = (DMatrix::zeros(ranges.len(), ranges.len()), Vec::new());
    for cluster in entries.chunk_by(|a, b| a.0 == b.0) {
        totals.clear();
        let runs = cluster.chunk_by(|a, b| a.1 == b.1);
        totals.extend(
            runs.map(|run| (run[0].1 as usize, run.iter().map(|entry| entry.2).sum::<f64>())),
        );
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
    let walks = factors.l() * NORMALS.rows(0, size);
    let strays = walks.as_slice().chunks(size).filter(|walk| {
        let (low, high) =
            walk.iter().fold((0.0f64, 0.0f64), |(low, high), &at| (low.min(at), high.max(at)));
        z <= if extent == Extent::Range { high - low } else { high.max(-low) }
    });
    ((strays.count() + 1) as f64 / (DRAWS + 1) as f64).min(bound)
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
