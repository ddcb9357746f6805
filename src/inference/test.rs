//! Tests of the hypothesis that forecasts are calibrated. All work on pooled ties.

use std::f64::consts::{PI, SQRT_2};

use serde::{Deserialize, Serialize};
use statrs::function::erf::erfc;
use statrs::function::gamma::gamma_ur;

use crate::data::Forecasts;
use crate::order::{self, Tie, bins_of_ties};
use crate::{Result, limits};

/// A test of calibration. All have asymptotic p-values.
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
    sample.weights.require_counts("a test")?;
    if test == Test::Spiegelhalter {
        let statistic = spiegelhalter(sample)?;
        return Ok(TestResult { statistic, p_value: normal_tails(statistic) });
    }
    let ties = order::ties(sample)?;
    Ok(match test {
        Test::HosmerLemeshow => hosmer_lemeshow(&ties, n_bins),
        _ => CumulativeError::of(&ties).test(test),
    })
}

/// Positive where forecasts are too extreme, and negative where they are too timid.
pub(crate) fn spiegelhalter(sample: &Forecasts) -> Result<f64> {
    let [excess, variance] = sample.sum(|block| {
        block.rows().fold([0.0; 2], |[excess, variance], (x, y, w)| {
            let lean = 1.0 - 2.0 * x;
            [excess + w * (y - x) * lean, variance + w * lean * lean * x * (1.0 - x)]
        })
    })?;
    Ok(standardize(excess, variance))
}

/// With no variance, any error at all is impossible under calibration.
fn standardize(error: f64, variance: f64) -> f64 {
    if error == 0.0 { 0.0 } else { error / variance.sqrt() }
}

fn normal_tails(z: f64) -> f64 {
    erfc(z.abs() / SQRT_2)
}

fn chi_square_tail(statistic: f64, degrees: usize) -> f64 {
    match statistic {
        ..=0.0 => 1.0,
        f64::INFINITY => 0.0,
        _ => gamma_ur(degrees as f64 / 2.0, statistic / 2.0),
    }
}

fn hosmer_lemeshow(ties: &[Tie], n_bins: usize) -> TestResult {
    let (mut statistic, mut degrees) = (0.0, 0);
    for bin in bins_of_ties(ties, n_bins) {
        let variance = bin.score_sum * (1.0 - bin.mean_score());
        statistic += standardize(bin.events - bin.score_sum, variance).powi(2);
        degrees += usize::from(variance > 0.0);
    }
    TestResult { statistic, p_value: chi_square_tail(statistic, degrees.max(1)) }
}

/// The cumulative error in score order. Under calibration it is a Brownian motion whose
/// time is the cumulative variance.
pub(crate) struct CumulativeError {
    pub variance: f64,
    end: f64,
    lowest: f64,
    highest: f64,
    /// The largest distance from the straight line to the end point.
    bridge: f64,
}

impl CumulativeError {
    pub fn of(ties: &[Tie]) -> Self {
        let step = |tie: &Tie| {
            (tie.events - tie.weight * tie.score, tie.weight * tie.score * (1.0 - tie.score))
        };
        let (end, variance) =
            ties.iter().map(step).fold((0.0, 0.0), |sum, step| (sum.0 + step.0, sum.1 + step.1));
        let drift = if variance > 0.0 { (end / variance).clamp(f64::MIN, f64::MAX) } else { 0.0 };
        let mut walk = Self { variance, end, lowest: 0.0, highest: 0.0, bridge: 0.0 };
        let (mut height, mut time) = (0.0, 0.0);
        let larger = |a: f64, b: f64| if b > a { b } else { a };
        for (error, variance) in ties.iter().map(step) {
            (height, time) = (height + error, time + variance);
            walk.lowest = -larger(-walk.lowest, -height);
            walk.highest = larger(walk.highest, height);
            walk.bridge = larger(walk.bridge, (height - drift * time).abs());
        }
        walk
    }

    pub fn test(&self, test: Test) -> TestResult {
        let scaled = |distance: f64| standardize(distance, self.variance);
        let (statistic, p_value) = match test {
            Test::KolmogorovSmirnov => {
                let z = scaled(self.highest.max(-self.lowest));
                (z, alternating_tail(z, |k| 2.0 * normal_tails((2.0 * k - 1.0) * z)))
            }
            Test::Kuiper => {
                let z = scaled(self.highest - self.lowest);
                (z, alternating_tail(z, |k| 4.0 * k * normal_tails(k * z)))
            }
            _ => {
                let statistic = -2.0
                    * (ln_normal_tails(scaled(self.end)) + ln_bridge_tail(scaled(self.bridge)));
                (statistic + 0.0, chi_square_tail(statistic, 4))
            }
        };
        TestResult { statistic, p_value }
    }
}

/// `term(1) - term(2) + ...`, the form of the tails of Brownian extremes (Feller 1951).
fn alternating_tail(z: f64, term: impl Fn(f64) -> f64) -> f64 {
    // Below this each of those tails is 1 to the last bit, and the series is slow.
    if z < 0.15 {
        return 1.0;
    }
    (1..=80).rev().fold(0.0, |rest, k| term(f64::from(k)) - rest).clamp(0.0, 1.0)
}

/// In logs, so that the statistic stays finite after the p-value has underflowed.
fn ln_normal_tails(z: f64) -> f64 {
    if z.abs() < 35.0 {
        normal_tails(z).ln()
    } else {
        -z * z / 2.0 - (z.abs() * (PI / 2.0).sqrt()).ln()
    }
}

fn ln_bridge_tail(z: f64) -> f64 {
    if z < 5.0 {
        alternating_tail(z, |k| 2.0 * (-2.0 * (k * z).powi(2)).exp()).ln()
    } else {
        2f64.ln() - 2.0 * z * z
    }
}
