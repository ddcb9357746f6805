//! Tail probabilities and quantiles of the distributions that tests and intervals use.

use std::f64::consts::{PI, SQRT_2};

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::function::beta::checked_beta_reg;
use statrs::function::erf::erfc;
use statrs::function::gamma::gamma_ur;

use super::ln;
use crate::exec::{LANES, Lanes, load};
use fearless_simd::prelude::*;

/// The chance that a standard normal is further from 0 than `z`.
pub(crate) fn normal_tails(z: f64) -> f64 {
    erfc(z.abs() / SQRT_2)
}

/// In logs, so that a statistic stays finite after the p-value has underflowed.
pub(crate) fn ln_normal_tails(z: f64) -> f64 {
    if z.abs() < 35.0 {
        normal_tails(z).ln()
    } else {
        -z * z / 2.0 - (z.abs() * (PI / 2.0).sqrt()).ln()
    }
}

pub(crate) fn chi_square_tail(statistic: f64, degrees: usize) -> f64 {
    match statistic {
        ..=0.0 => 1.0,
        f64::INFINITY => 0.0,
        _ => gamma_ur(degrees as f64 / 2.0, statistic / 2.0),
    }
}

/// Past a thousand degrees of freedom, the normal stands in.
fn student(degrees: f64) -> Option<StudentsT> {
    StudentsT::new(0.0, 1.0, degrees).ok().filter(|_| degrees < 1000.0)
}

/// How many standard errors an interval reaches to each side.
pub(crate) fn critical_value(level: f64, degrees: f64) -> f64 {
    let share = ((1.0 + level) / 2.0).min(1.0 - 1e-15);
    student(degrees)
        .map_or_else(|| Normal::standard().inverse_cdf(share), |law| law.inverse_cdf(share))
}

pub(crate) fn student_tails(t: f64, degrees: f64) -> f64 {
    if t.is_nan() {
        return t;
    }
    let law = student(degrees).filter(|_| t.is_finite());
    law.map_or_else(|| normal_tails(t), |law| 2.0 * law.sf(t.abs()))
}

/// In logs, for tails that are too small for a float.
pub(crate) fn ln_student_tails(t: f64, degrees: f64) -> f64 {
    let tails = student_tails(t, degrees);
    if tails == 0.0 && degrees >= 1000.0 { ln_normal_tails(t) } else { tails.ln() }
}

/// The chance of `events` or more among `cases` of the given chance.
pub(crate) fn binomial_tail(events: f64, cases: f64, chance: f64) -> f64 {
    let others = cases - events + 1.0;
    if events <= 0.0 {
        1.0
    } else if events.min(others) < 2000.0 {
        checked_beta_reg(events, others, chance).map_or(0.0, |tail| tail.min(1.0))
    } else {
        // The beta function's series stops converging about here, where this is good to six digits.
        normal_tails_above(Saddlepoint::of(&[chance], &[cases], events - 0.5).z)
    }
}

fn normal_tails_above(z: f64) -> f64 {
    erfc(z / SQRT_2) / 2.0
}

/// A count of independent events, seen from the shift of log odds that makes it the expected one.
pub(crate) struct Saddlepoint {
    /// The normal deviate with the count's mid-p value (Barndorff-Nielsen's r*).
    pub z: f64,
    /// The count's variance after the shift.
    pub variance: f64,
}

/// The count's mean, its variance, and its cumulant generating function at this ratio of odds.
fn cumulants(chances: &[f64], cases: &[f64], ratio: f64) -> [f64; 3] {
    vectorized!(simd => {
        let [mut mean, mut variance, mut log] = [Lanes::splat(simd, 0.0); 3];
        for (p, count) in chances.chunks(LANES).zip(cases.chunks(LANES)) {
            let (p, count) = (load(simd, p, 0.5), load(simd, count, 0.0));
            let (hit, miss) = (p * ratio, super::one_minus(p));
            let inverse = Lanes::splat(simd, 1.0) / (hit + miss);
            mean += count * hit * inverse;
            variance += count * hit * inverse * miss * inverse;
            log += count * ln(hit + miss);
        }
        [mean.reduce_sum(), variance.reduce_sum(), log.reduce_sum()]
    })
}

/// The fewest and the most events that can occur.
fn range(chances: &[f64], cases: &[f64]) -> [f64; 2] {
    let rows = chances.iter().zip(cases);
    rows.fold([0.0; 2], |[least, most], (&p, count)| {
        [least + count * f64::from(p == 1.0), most + count * f64::from(p > 0.0)]
    })
}

/// Newton's method on the log odds of the count, which are nearly linear in the shift.
/// It ends within `tolerance` standard deviations, and gives the shift and the cumulants there.
fn solve(
    chances: &[f64],
    cases: &[f64],
    events: f64,
    start: [f64; 3],
    tolerance: f64,
) -> (f64, [f64; 3]) {
    let [least, most] = range(chances, cases);
    let log_odds = |count: f64| ((count - least).max(1e-300) / (most - count).max(1e-300)).ln();
    let (mut shift, mut here, mut bounds) = (0.0f64, start, [-650.0, 650.0]);
    for _ in 0..100 {
        let [mean, variance, _] = here;
        if (mean - events).abs() < tolerance * variance.sqrt() {
            break;
        }
        bounds[usize::from(mean > events)] = shift;
        let slope = variance / (mean - least) + variance / (most - mean);
        let next = shift + (log_odds(events) - log_odds(mean)) / slope;
        shift =
            if bounds[0] < next && next < bounds[1] { next } else { (bounds[0] + bounds[1]) / 2.0 };
        here = cumulants(chances, cases, shift.exp());
    }
    (shift, here)
}

impl Saddlepoint {
    /// The shift itself, if one exists.
    pub fn shift(chances: &[f64], cases: &[f64], events: f64) -> Option<f64> {
        let [least, most] = range(chances, cases);
        let solved = (least < events && events < most)
            .then(|| solve(chances, cases, events, cumulants(chances, cases, 1.0), 1e-11));
        // The search has bounds, at which it may have stopped short.
        solved
            .filter(|(_, [mean, ..])| (mean - events).abs() <= 1e-6 * events.max(1e-4))
            .map(|solved| solved.0)
    }

    /// There are `cases[i]` cases of chance `chances[i]`.
    pub fn of(chances: &[f64], cases: &[f64], events: f64) -> Self {
        let start @ [mean, variance, _] = cumulants(chances, cases, 1.0);
        // So near the mean, the formula below would divide rounding errors.
        if (events - mean).abs() <= 0.01 * variance.sqrt().min(variance) + 1e-12 * mean {
            return Self { z: (events - mean) / variance.max(1e-9).sqrt(), variance };
        }
        let ([least, most], sign) = (range(chances, cases), (events - mean).signum());
        let room = if sign > 0.0 { most - events } else { events - least };
        if room < 1e-9 {
            // At an end of its range, the tail is one outcome, of which half counts.
            let chance = |p: f64| if sign > 0.0 { p } else { 1.0 - p };
            let terms = chances.iter().zip(cases).filter(|(p, _)| chance(**p) > 0.0);
            let log: f64 = terms.map(|(&p, count)| count * chance(p).ln()).sum();
            let z = match log {
                _ if room < -1e-9 => f64::INFINITY,
                ..-700.0 => (-2.0 * log).sqrt(),
                _ => -Normal::standard().inverse_cdf((log.exp() / 2.0).min(0.5)),
            };
            return Self { z: sign * z, variance: 0.0 };
        }
        let (shift, [mean, variance, log]) = solve(chances, cases, events, start, 1e-4);
        let shift_left = (events - mean) / variance.max(1e-300);
        let deviance = 2.0 * (shift * events - log) + shift_left * (events - mean);
        let (root, wald) =
            (deviance.max(1e-300).sqrt(), (shift + shift_left).abs() * variance.sqrt());
        let z = (root + (wald.max(1e-300) / root).ln() / root).max(0.0);
        Self { z: sign * if z.is_nan() { f64::INFINITY } else { z }, variance }
    }
}

/// Holm's (1979) adjustment, which holds the chance of any false finding. NaN stays NaN.
pub(crate) fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order = Vec::from_iter((0..p_values.len()).filter(|&index| !p_values[index].is_nan()));
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let (mut adjusted, mut least) = (p_values.to_vec(), 0.0f64);
    for (rank, &index) in order.iter().enumerate() {
        least = least.max(p_values[index] * (order.len() - rank) as f64).min(1.0);
        adjusted[index] = least;
    }
    adjusted
}

/// Simes' (1986) p-value for the hypothesis that several all hold, in the weighted form of Benjamini &
/// Hochberg (1997). Missing shares are equal. A NaN is left out, and only if all are is the result NaN.
pub(crate) fn simes(p_values: &[f64], shares: &[f64]) -> f64 {
    let each = p_values.iter().zip(shares.iter().chain(std::iter::repeat(&1.0)));
    let mut tests = Vec::from_iter(each.filter(|test| !test.0.is_nan()));
    tests.sort_by(|a, b| a.0.total_cmp(b.0));
    let (total, mut spent) = (tests.iter().map(|test| test.1).sum::<f64>(), 0.0);
    let bounds = tests.into_iter().map(|(p, share)| {
        spent += share;
        (p * total / spent).min(1.0)
    });
    bounds.fold(f64::NAN, f64::min)
}
