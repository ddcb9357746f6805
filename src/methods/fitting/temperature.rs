//! Solving for a temperature.
//!
//! The loss is convex in `1/T`, and its derivatives are the softmax cumulants of the
//! logits. One pass finds six of them, and so a Taylor series. From a subsample's
//! answer, its root is usually exact to the tolerance, and one full pass is enough.

use fearless_simd::prelude::*;

use super::floor::{self, Floored};
use crate::Result;
use crate::data::{ClassSample, LabelledTile, ScoreKind};
use crate::exec::Lanes;
use crate::map::Step;
use crate::numeric::{self, EXP_UNDERFLOW, exp, ln};

/// Derivatives in the series.
const ORDER: usize = 6;
/// The relative change in `1/T` that the series' last term may make.
const TOLERANCE: f64 = 3e-7;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TemperatureFit {
    pub temperature: f64,
    pub floor: f64,
    /// Whether the loss was still falling at the bound.
    pub at_bound: bool,
    total_loss: f64,
}

impl Floored for TemperatureFit {
    fn total_loss(&self) -> f64 {
        self.total_loss
    }
}

impl TemperatureFit {
    pub fn steps(&self, kind: ScoreKind) -> Vec<Step> {
        let log = (kind != ScoreKind::Logits).then_some(Step::Log { floor: self.floor });
        log.into_iter().chain([Step::Softmax { temperature: self.temperature }]).collect()
    }
}

/// How to fit a temperature.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TemperatureRules {
    /// The bound on `|ln T|`.
    pub max_log: f64,
    /// The share of each label that is spread evenly over the classes.
    pub label_smoothing: f64,
    /// A floor to use in place of a fitted one.
    pub floor: Option<f64>,
}

impl Default for TemperatureRules {
    fn default() -> Self {
        Self { max_log: 10.0, label_smoothing: 0.0, floor: None }
    }
}

pub(crate) fn fit_temperature(
    sample: &ClassSample,
    rules: TemperatureRules,
) -> Result<TemperatureFit> {
    let max_log = rules.max_log;
    ensure!(
        max_log > 0.0 && max_log <= 400.0,
        BadOption,
        "max_log_temperature must be above 0 and at most 400, got {max_log}"
    );
    let on_all = |floor, start: Option<&_>| solve(sample, floor, start, rules, TOLERANCE);
    let (floor, may_search) = (rules.floor.unwrap_or(0.0), rules.floor.is_none());
    // The series reaches a few percent, which this many rows' answer is usually within.
    let few_rows = (sample.len() / 16).clamp(600, 8192);
    let thinned = (sample.len() >= 4 * few_rows).then(|| sample.thinned(few_rows)).flatten();
    let Some(thinned) = thinned else {
        let searches = may_search && sample.needs_floor()?;
        return if searches { Ok(floor::search(on_all)?.1) } else { on_all(floor, None) };
    };
    let small = thinned.sample()?;
    let on_few = |floor, start: Option<&_>| solve(&small, floor, start, rules, 3e-3);
    if !(may_search && (small.needs_floor()? || sample.is_known_to_need_floor())) {
        let plain = on_all(floor, Some(&on_few(floor, None)?))?;
        if !(may_search && sample.needs_floor()?) {
            return Ok(plain);
        }
    }
    floor::refine(floor::search(on_few)?, on_all)
}

/// The total loss at `1/T = inverse * (1 + d)`, as its value and derivatives in `d`.
struct Series([f64; ORDER + 1]);

impl Series {
    fn at(sample: &ClassSample, floor: f64, inverse: f64, label_smoothing: f64) -> Result<Self> {
        let kind = sample.scores.kind;
        let parts = sample.scan(
            || [0.0; ORDER + 1],
            |sums, rows| {
                if kind != ScoreKind::Logits {
                    crate::data::take_logs(rows.tile, floor);
                }
                numeric::add_into(
                    sums,
                    &vectorized!(simd => add_up(simd, rows, inverse, label_smoothing)),
                );
            },
        )?;
        Ok(Self(numeric::sum_lists(parts)))
    }

    /// The `order`th derivative at `change`, from the terms up to `last`.
    fn derivative(&self, order: usize, change: f64, last: usize) -> f64 {
        (order..=last).rev().fold(0.0, |sum, k| self.0[k] + sum * change / (k - order + 1) as f64)
    }

    /// Where the slope is zero, and how far the last term moved that.
    fn root(&self) -> Option<(f64, f64)> {
        let mut change = 0.0;
        for _ in 0..30 {
            let curvature = self.derivative(2, change, ORDER);
            let step = self.derivative(1, change, ORDER) / curvature;
            change -= step;
            if !(curvature > 0.0 && change.abs() < 0.7) {
                return None;
            }
            if step.abs() < 1e-14 {
                // Also the term before, scaled, in case the last is small by accident.
                let term =
                    |last| self.derivative(1, change, last) - self.derivative(1, change, last - 1);
                return Some((
                    change,
                    term(ORDER).abs().max((term(ORDER - 1) * change).abs()) / curvature,
                ));
            }
        }
        None
    }
}

#[inline(always)]
fn add_up<S: Simd>(
    simd: S,
    rows: &LabelledTile,
    inverse: f64,
    label_smoothing: f64,
) -> [f64; ORDER + 1] {
    let (tile, zero) = (&*rows.tile, Lanes::splat(simd, 0.0));
    let mut totals = [zero; ORDER + 1];
    for start in tile.starts() {
        let top = tile.top(simd, start);
        let mut sums = [zero; ORDER + 1];
        for class in 0..tile.classes {
            let logit = ((tile.get(simd, class, start) - top) * inverse).max(EXP_UNDERFLOW - 1.0);
            let mut term = exp(logit);
            for sum in &mut sums {
                *sum += term;
                term *= logit;
            }
        }
        // Cumulants from raw moments: k[n] = m[n] - sum over j of C(n - 1, j - 1) k[j] m[n - j].
        let (mut moments, share) = (sums, Lanes::splat(simd, 1.0) / sums[0]);
        for moment in &mut moments {
            *moment *= share;
        }
        let mut cumulants = moments;
        for n in 2..=ORDER {
            let mut binomial = 1.0;
            for j in 1..n {
                cumulants[n] = (cumulants[j] * -binomial).mul_add(moments[n - j], cumulants[n]);
                binomial *= (n - j) as f64 / j as f64;
            }
        }
        let (labels, weights) = rows.outcomes(simd, start);
        let mut truth = (tile.at_label(simd, start, labels) - top) * (1.0 - label_smoothing);
        if label_smoothing > 0.0 {
            for class in 0..tile.classes {
                truth +=
                    (tile.get(simd, class, start) - top) * (label_smoothing / tile.classes as f64);
            }
        }
        truth *= inverse;
        cumulants[0] = ln(sums[0]) - truth;
        cumulants[1] -= truth;
        for (total, cumulant) in totals.iter_mut().zip(cumulants) {
            *total = weights.mul_add(cumulant, *total);
        }
    }
    totals.map(|total| total.reduce_sum())
}

/// Finds the zero of the slope in `ln(1/T)`, by the series where it can and else by bisection.
fn solve(
    sample: &ClassSample,
    floor: f64,
    start: Option<&TemperatureFit>,
    TemperatureRules { max_log, label_smoothing, .. }: TemperatureRules,
    tolerance: f64,
) -> Result<TemperatureFit> {
    let mut log =
        start.filter(|start| !start.at_bound).map_or(0.0, |start| -start.temperature.ln());
    let (mut low, mut high, mut stride) = (None, None, 1.0);
    let done = |log: f64, at_bound, total_loss| TemperatureFit {
        temperature: (-log).exp(),
        floor,
        at_bound,
        total_loss,
    };
    let mut loss = f64::INFINITY;
    for _ in 0..200 {
        let series = Series::at(sample, floor, log.exp(), label_smoothing)?;
        let [value, slope, curvature, ..] = series.0;
        loss = value;
        // Equal logits in every row: no temperature changes anything.
        if log == 0.0
            && slope == 0.0
            && curvature == 0.0
            && value >= 0.999 * sample.size() * (sample.classes() as f64).ln()
        {
            return Ok(done(0.0, false, loss));
        }
        // A loss that has underflowed to zero was falling.
        let should_rise = slope <= 0.0;
        if log == if should_rise { max_log } else { -max_log } {
            return Ok(done(log, true, loss));
        }
        *(if should_rise { &mut low } else { &mut high }) = Some(log);
        let range = low.unwrap_or(-max_log)..=high.unwrap_or(max_log);
        let proposal = series.root().filter(|(change, _)| range.contains(&(log + change.ln_1p())));
        log = match (proposal, low, high) {
            (Some((change, error)), ..) if error < tolerance => {
                return Ok(done(log + change.ln_1p(), false, series.derivative(0, change, ORDER)));
            }
            (Some((change, error)), ..) if error < 0.3 * change.abs() => log + change.ln_1p(),
            (_, Some(low), Some(high)) if high - low < tolerance => break,
            (_, Some(low), Some(high)) => (low + high) / 2.0,
            _ => {
                let newton = (slope / curvature).abs().min(1.0);
                let step = stride * if stride == 1.0 && newton > 0.0 { 0.8 * newton } else { 0.5 };
                stride *= 2.0;
                (log + if should_rise { step } else { -step }).clamp(-max_log, max_log)
            }
        };
    }
    Ok(done(log, false, loss))
}
