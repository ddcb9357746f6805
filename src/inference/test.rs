//! Tests of the hypothesis that forecasts are calibrated.

use std::borrow::Cow;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::walk::{Extent, Walk};
use crate::data::Forecasts;
use crate::numeric::tails::{Saddlepoint, chi_square_tail, ln_normal_tails, normal_tails};
use crate::order::{Tie, bins_of_ties};
use crate::sampling::{Cases, Units};
use crate::{Result, limits};

/// A test of calibration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Test {
    /// The cumulative error's end point and its bridge, joined by Fisher's method
    /// (Sadatsafavi & Petkau 2024).
    Bridge,
    /// The Brier score's distance from its expectation (Spiegelhalter 1986).
    Spiegelhalter,
    /// The largest cumulative error (Arrieta-Ibarra et al. 2022).
    KolmogorovSmirnov,
    /// The range of the cumulative error.
    Kuiper,
    /// Pearson's statistic over equal-mass bins, with a degree of freedom for each.
    HosmerLemeshow,
}

/// The outcome of a test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct TestResult {
    /// The test statistic.
    pub statistic: f64,
    /// The chance of a statistic as extreme, were the forecasts calibrated.
    pub p_value: f64,
}

/// Tests whether the forecasts are calibrated. Only Hosmer-Lemeshow uses `n_bins`.
pub fn calibration_test(sample: &Forecasts, test: Test, n_bins: usize) -> Result<TestResult> {
    limits::check("n_bins", n_bins, 1, limits::BINS)?;
    if test == Test::Spiegelhalter && sample.info.is_simple_sample() {
        let sums = sample.sum(|block| spiegelhalter_sums(block.rows()))?;
        return Ok(of_normal(standardize(sums[0], sums[1])));
    }
    let cases = Cases::of(sample, "a test")?;
    if test == Test::HosmerLemeshow && !sample.info.is_simple_sample() {
        limits::check(
            "n_bins, with sampling weights or groups,",
            n_bins,
            1,
            limits::CORRELATED_BINS,
        )?;
    }
    Ok(test_cases(&cases, test, n_bins))
}

pub(crate) fn test_cases(cases: &Cases, test: Test, n_bins: usize) -> TestResult {
    let cases = &*as_sampled(cases);
    let of_walk = |extent| {
        let walk = Walk::of(cases);
        TestResult { statistic: walk.scaled(extent), p_value: walk.ln_tail(extent).exp() }
    };
    match test {
        Test::Bridge => bridge(cases),
        Test::Spiegelhalter => of_normal(spiegelhalter(cases)),
        Test::KolmogorovSmirnov => of_walk(Extent::Peak),
        Test::Kuiper => of_walk(Extent::Range),
        Test::HosmerLemeshow => hosmer_lemeshow(cases, n_bins),
    }
}

fn of_normal(statistic: f64) -> TestResult {
    TestResult { statistic, p_value: normal_tails(statistic) }
}

/// Where a row's weight depends on its outcome alone, as after downsampling, the rows are a plain
/// sample whose odds are known multiples of the forecasts'. That allows exact tails.
pub(crate) fn as_sampled(cases: &Cases) -> Cow<'_, Cases> {
    let Some(weights) = outcome_weights(cases) else { return Cow::Borrowed(cases) };
    let unweighted = |row| sampled_chance(row, weights);
    let rows = Cases { rows: cases.rows.iter().map(unweighted).collect(), units: Units::CASES };
    Cow::Owned(Cases { rows: rows.ties().into_owned(), units: Units::CASES })
}

/// The weight of the rows without the event and of those with it, if each is one number.
pub(crate) fn outcome_weights(cases: &Cases) -> Option<(f64, f64)> {
    let weight_of =
        |outcome: f64| cases.rows.iter().find(|row| row.rate() == outcome).map(|row| row.weight);
    let [no, yes] = (!cases.units.are_cases && cases.units.clusters.is_none())
        .then(|| [weight_of(0.0), weight_of(1.0)])?;
    let (no, yes) = no.or(yes).zip(yes.or(no))?;
    cases
        .rows
        .iter()
        .all(|row| [(0.0, no), (1.0, yes)].contains(&(row.rate(), row.weight)))
        .then_some((no, yes))
}

/// A row as one case, with the chance that it has among the rows that were kept.
pub(crate) fn sampled_chance(row: &Tie, (no, yes): (f64, f64)) -> Tie {
    let score = row.score * no / (row.score * no + (1.0 - row.score) * yes);
    Tie {
        score: if no == yes { row.score } else { score },
        weight: 1.0,
        events: row.rate(),
        rows: 1.0,
    }
}

/// The normal deviate of the excess of events in some rows, and the variance that goes with it.
pub(crate) fn excess_of_events(cases: &Cases, rows: std::ops::Range<usize>) -> Saddlepoint {
    let own = &cases.rows[rows.clone()];
    if !cases.units.are_cases {
        return balance(cases, |_| 1.0);
    }
    let (chances, counts): (Vec<f64>, Vec<f64>) =
        own.iter().map(|row| (row.score, row.weight)).unzip();
    Saddlepoint::of(&chances, &counts, own.iter().map(|row| row.events).sum())
}

/// Whether the units' totals of `lean * (outcome - forecast)` balance.
fn balance(cases: &Cases, lean: impl Fn(f64) -> f64) -> Saddlepoint {
    let totals = |term: &dyn Fn(&Tie) -> f64| cases.units.totals(cases.rows.iter().map(term));
    let mut sides = Sides::default();
    let weights = totals(&|row| row.weight);
    for (total, weight) in totals(&|row| lean(row.score) * row.excess()).into_iter().zip(weights) {
        sides.add(total, weight);
    }
    sides.balance()
}

/// Sums over independent units, of those with too many events and those with too few.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sides {
    sums: [f64; 2],
    squares: [f64; 2],
    weights: [f64; 2],
}

impl Sides {
    #[inline(always)]
    pub fn add(&mut self, excess: f64, weight: f64) {
        let side = usize::from(excess < 0.0);
        self.sums[side] += excess.abs();
        self.squares[side] += excess * excess;
        self.weights = [self.weights[0] + weight, self.weights[1] + weight * weight];
    }

    /// Each side is taken as a Poisson count of jumps of one size. Given their total, one count is
    /// then binomial. Unlike a plain sandwich, this keeps its size when one side has few jumps.
    pub fn balance(&self) -> Saddlepoint {
        let unit = self.weights[1] / self.weights[0];
        let jumps = [0, 1].map(|side| {
            let seen = self.squares[side] / self.sums[side];
            // A few jumps seldom include the largest, and an unseen one could be a whole unit's weight.
            let (count, larger) = (self.sums[side] / seen, unit.min(3.0 * seen).max(seen));
            if seen > 0.0 { seen + (larger - seen) / (count + 1.0) } else { unit }
        });
        let counts = [0, 1].map(|side| self.sums[side] / jumps[side]);
        let z = Saddlepoint::of(
            &[jumps[1] / (jumps[0] + jumps[1])],
            &[counts[0] + counts[1]],
            counts[0],
        )
        .z;
        Saddlepoint {
            z: if counts[0] + counts[1] > 0.0 { z } else { 0.0 },
            variance: self.squares[0] + self.squares[1],
        }
    }
}

fn bridge(cases: &Cases) -> TestResult {
    let mut walk = Walk::of(cases);
    let mut z = standardize(walk.end, walk.variance);
    if !walk.is_ample() {
        let total = excess_of_events(cases, 0..cases.rows.len());
        z = total.z;
        walk.condition_on_end(total.variance);
    }
    // One score, or no events, leaves the bridge nothing to see.
    let parts = if walk.has_a_bridge() { 2 } else { 1 };
    let shape = if walk.has_a_bridge() { walk.ln_tail(Extent::Bridge) } else { 0.0 };
    let statistic = -2.0 * (ln_normal_tails(z) + shape);
    TestResult { statistic: statistic + 0.0, p_value: chi_square_tail(statistic, 2 * parts) }
}

fn spiegelhalter_sums(rows: impl Iterator<Item = (f64, f64, f64)>) -> [f64; 2] {
    rows.fold([0.0; 2], |[excess, variance], (x, y, w)| {
        let lean = 1.0 - 2.0 * x;
        [excess + w * (y - x) * lean, variance + w * lean * lean * x * (1.0 - x)]
    })
}

/// Positive where forecasts are too extreme, and negative where they are too timid.
fn spiegelhalter(cases: &Cases) -> f64 {
    if !cases.units.are_cases {
        return balance(cases, |p| 1.0 - 2.0 * p).z;
    }
    let [excess, variance] =
        spiegelhalter_sums(cases.rows.iter().map(|row| (row.score, row.rate(), row.weight)));
    standardize(excess, variance)
}

/// With no variance, any error at all is impossible under calibration.
pub(super) fn standardize(error: f64, variance: f64) -> f64 {
    if error == 0.0 { 0.0 } else { error / variance.sqrt() }
}

/// Of counted cases the statistic is Pearson's, and its p-value rests on exact deviates where a
/// bin is sparse. Of others it is Wald's.
fn hosmer_lemeshow(cases: &Cases, n_bins: usize) -> TestResult {
    /// Pearson's rule of thumb.
    const FEW_EXPECTED: f64 = 5.0;
    let bins = bins_of_ties(&cases.ties(), n_bins);
    let (ranges, is_counted) = (cases.ranges(&bins), cases.units.are_cases);
    if !is_counted {
        let errors =
            DVector::from_iterator(bins.len(), bins.iter().map(|bin| bin.events - bin.score_sum));
        let covariance = super::walk::covariance(cases, &ranges);
        let ridge =
            DMatrix::identity(bins.len(), bins.len()) * (1e-9 * covariance.trace() + 1e-300);
        let statistic = (covariance + ridge)
            .cholesky()
            .map_or(0.0, |factors| factors.solve(&errors).dot(&errors));
        return TestResult { statistic, p_value: chi_square_tail(statistic, bins.len()) };
    }
    let (mut statistic, mut judged, mut degrees) = (0.0, 0.0, 0);
    for (bin, rows) in bins.iter().zip(ranges) {
        let variance = bin.score_sum * (1.0 - bin.mean_score());
        let z = standardize(bin.events - bin.score_sum, variance);
        statistic += z * z;
        degrees += usize::from(variance > 0.0);
        judged +=
            if variance >= FEW_EXPECTED { z } else { excess_of_events(cases, rows).z }.powi(2);
    }
    TestResult { statistic, p_value: chi_square_tail(judged, degrees.max(1)) }
}
