//! Tests of the hypothesis that forecasts are calibrated.

use serde::{Deserialize, Serialize};

use super::Selection;
use super::score_test::{Deviate, combine, smooth_test};
use super::walk::{Extent, Walk, even_steps};
use crate::data::Forecasts;
use crate::numeric::tails::{Saddlepoint, chi_square_tail, ln_normal_tails, normal_tails};
use crate::order::{Tie, bins_of_ties};
use crate::sampling::Cases;
use crate::{Result, limits};

/// A test of calibration. With sampling weights or clusters, each is a set of score tests that
/// looks for the same fault; `docs/methods.md` has them.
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
    /// The chance of a statistic as extreme, were the forecasts calibrated. NaN for one cluster.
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
    test_cases(&cases, &Selection::own(sample)?, test, n_bins)
}

pub(crate) fn test_cases(
    cases: &Cases,
    selection: &Selection,
    test: Test,
    n_bins: usize,
) -> Result<TestResult> {
    let (cases, selection) = selection.unweighted(cases);
    let result = match cases.units.are_cases() {
        true => of_independent_cases(&cases.ties(), test, n_bins),
        false => of_a_design(&cases, &selection, test, n_bins)?,
    };
    Ok(if test == Test::Bridge { with_extremes(result, &cases, &selection) } else { result })
}

/// The default test for one of many classes, which a correction for their number takes far into
/// its tail. With few expected events only their total is known that well.
pub(crate) fn test_class(cases: &Cases, selection: &Selection) -> Result<f64> {
    const LEAST_VARIANCE: f64 = 10.0;
    let (cases, selection) = selection.unweighted(cases);
    let result = match cases.units.are_cases() && cases.total(Tie::variance) < LEAST_VARIANCE {
        true => with_extremes(of_normal(excess_of_events(&cases.rows).z), &cases, &selection),
        false => test_cases(&cases, &selection, Test::Bridge, 1)?,
    };
    Ok(result.p_value)
}

fn of_independent_cases(ties: &[Tie], test: Test, n_bins: usize) -> TestResult {
    let of_walk = |extent| {
        let walk = Walk::of(ties);
        TestResult { statistic: walk.scaled(extent), p_value: walk.ln_tail(extent).exp() }
    };
    match test {
        Test::Bridge => bridge(ties),
        Test::Spiegelhalter => {
            let [excess, variance] =
                spiegelhalter_sums(ties.iter().map(|tie| (tie.score, tie.rate(), tie.weight)));
            of_normal(standardize(excess, variance))
        }
        Test::KolmogorovSmirnov => of_walk(Extent::Peak),
        Test::Kuiper => of_walk(Extent::Range),
        Test::HosmerLemeshow => hosmer_lemeshow(ties, n_bins),
    }
}

fn of_a_design(
    cases: &Cases,
    selection: &Selection,
    test: Test,
    n_bins: usize,
) -> Result<TestResult> {
    let quarters = || even_steps(&cases.rows, 4);
    let runs = match test {
        Test::Bridge => return smooth_test(cases, selection),
        Test::Spiegelhalter => {
            let deviate = Deviate::of(cases, selection, |row| 1.0 - 2.0 * cases.rows[row].score);
            return Ok(TestResult { statistic: deviate.t, p_value: deviate.ln_p_value().exp() });
        }
        Test::KolmogorovSmirnov => Vec::from_iter(quarters().iter().map(|last| 0..last.end)),
        Test::Kuiper => {
            let quarters = quarters();
            let from = |first: usize| quarters[first..].iter().map(move |last| last.end);
            (0..quarters.len())
                .flat_map(|first| std::iter::repeat(quarters[first].start).zip(from(first)))
                .map(|(start, end)| start..end)
                .collect()
        }
        Test::HosmerLemeshow => cases.ranges(&bins_of_ties(&cases.ties(), n_bins)),
    };
    Ok(combine(&Deviate::of_runs(cases, selection, &runs)?, &[]))
}

/// Adds a test for events where there should be next to none, which a sum over all rows drowns.
///
/// It takes the lowest forecasts that together expect 0.01 events, and likewise the highest. The
/// independent units that have a miss among them are at most a Poisson count of that mean. Each
/// end may use 1/200 of the error rate, so one miss never rejects, and three always do.
fn with_extremes(result: TestResult, cases: &Cases, selection: &Selection) -> TestResult {
    const EXPECTED: f64 = 0.01;
    let units = &cases.units;
    let misses = |ties: &mut dyn Iterator<Item = &[Tie]>, outcome: usize| {
        let (mut expected, mut rows) = (0.0, 0);
        for tie in ties {
            let chance = selection.sampled_chance(tie[0].score);
            let cases: f64 =
                tie.iter().map(|row| if units.weights_are_counts { row.weight } else { 1.0 }).sum();
            expected += cases * [1.0 - chance, chance][outcome];
            if expected > EXPECTED {
                break;
            }
            rows += tie.len();
        }
        let rows = if outcome == 1 { 0..rows } else { cases.rows.len() - rows..cases.rows.len() };
        let whole_misses = |row: usize| {
            let (own, weight) = (cases.rows[row].by_outcome()[outcome], cases.rows[row].weight);
            (if units.weights_are_counts { own } else { own / weight } + 1e-9).floor()
        };
        if units.are_cases() {
            return rows.map(whole_misses).sum();
        }
        let missed = rows.filter(|&row| whole_misses(row) > 0.0).map(|row| units.of_row(row));
        std::collections::BTreeSet::from_iter(missed).len() as f64
    };
    let ties = || cases.rows.chunk_by(|a, b| a.score == b.score);
    let most: f64 = f64::max(misses(&mut ties(), 1), misses(&mut ties().rev(), 0));
    if most < 2.0 {
        return result;
    }
    TestResult {
        p_value: result.p_value.min(200.0 * statrs::function::gamma::gamma_lr(most, EXPECTED)),
        ..result
    }
}

fn of_normal(statistic: f64) -> TestResult {
    TestResult { statistic, p_value: normal_tails(statistic) }
}

/// The saddlepoint deviate of the number of events among independent cases.
pub(crate) fn excess_of_events(rows: &[Tie]) -> Saddlepoint {
    let (chances, counts): (Vec<f64>, Vec<f64>) =
        rows.iter().map(|row| (row.score, row.weight)).unzip();
    Saddlepoint::of(&chances, &counts, rows.iter().map(|row| row.events).sum())
}

fn bridge(ties: &[Tie]) -> TestResult {
    let mut walk = Walk::of(ties);
    let mut z = standardize(walk.end, walk.variance);
    if !walk.is_ample() {
        let total = excess_of_events(ties);
        z = total.z;
        walk.condition_on_end(total.variance);
    }
    // One score, or no events, leaves the bridge nothing to see.
    let parts = if walk.has_a_bridge() { 2 } else { 1 };
    let shape = if walk.has_a_bridge() { walk.ln_tail(Extent::Bridge) } else { 0.0 };
    let statistic = -2.0 * (ln_normal_tails(z) + shape);
    TestResult { statistic: statistic + 0.0, p_value: chi_square_tail(statistic, 2 * parts) }
}

/// The sum of `w (y - p) (1 - 2 p)`, which is positive where forecasts are too extreme, and its variance.
fn spiegelhalter_sums(rows: impl Iterator<Item = (f64, f64, f64)>) -> [f64; 2] {
    rows.fold([0.0; 2], |[excess, variance], (x, y, w)| {
        let factor = 1.0 - 2.0 * x;
        [excess + w * (y - x) * factor, variance + w * factor * factor * x * (1.0 - x)]
    })
}

/// With no variance, any error at all is impossible under calibration.
pub(super) fn standardize(error: f64, variance: f64) -> f64 {
    if error == 0.0 { 0.0 } else { error / variance.sqrt() }
}

/// The statistic is Pearson's, and its p-value rests on saddlepoint deviates where a bin is sparse.
fn hosmer_lemeshow(ties: &[Tie], n_bins: usize) -> TestResult {
    /// Pearson's rule of thumb.
    const FEW_EXPECTED: f64 = 5.0;
    let (mut statistic, mut corrected, mut degrees, mut rest) = (0.0, 0.0, 0, ties);
    for bin in bins_of_ties(ties, n_bins) {
        let own =
            rest.split_off(..rest.partition_point(|tie| tie.score <= bin.high)).unwrap_or_default();
        let variance = bin.score_sum * (1.0 - bin.mean_score());
        let z = standardize(bin.events - bin.score_sum, variance);
        statistic += z * z;
        degrees += usize::from(variance > 0.0);
        corrected += if variance >= FEW_EXPECTED { z } else { excess_of_events(own).z }.powi(2);
    }
    TestResult { statistic, p_value: chi_square_tail(corrected, degrees.max(1)) }
}
