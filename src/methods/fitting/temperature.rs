//! Solving for a temperature.
//!
//! The loss is convex in `1/T`, and its derivatives are the softmax cumulants of the
//! logits. One pass finds six of them, and so a Taylor series. From a subsample's
//! answer, its root is usually exact to the tolerance, and one full pass is enough.

use fearless_simd::prelude::*;

use super::floor::{self, Floored, Spread};
use crate::Result;
use crate::data::{ClassRows, ClassSample, LabelledTile, ScoreKind, WideRow, add_moments};
use crate::exec::Lanes;
use crate::map::Step;
use crate::numeric::{self, ln};

/// Derivatives in the series.
const ORDER: usize = 6;
/// The relative change in `1/T` that the series' last term may make.
const TOLERANCE: f64 = 3e-7;
/// The same, for a fit that only gives a start.
const ROUGH: f64 = 3e-3;
/// A rough fit to wide rows reads one in so many, in place.
const SPARSE: usize = 16;
/// The total loss that a floor must save before far-out logits get one.
const CLEAR_GAIN: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TemperatureFit {
    pub temperature: f64,
    pub floor: Floor,
    /// Whether the loss was still falling at the bound.
    pub at_bound: bool,
    pub total_loss: f64,
    /// The furthest under its row's top that a true logit lay, or with smoothing a row's mean.
    deepest: f64,
}

/// How scores become the logits that the temperature divides.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Floor {
    /// What is added to a probability under the logarithm.
    height: f64,
    /// For logits with far-out values: the temperature of a softmax that comes first.
    unit: Option<f64>,
}

impl Floor {
    pub fn height(self) -> f64 {
        self.height
    }

    fn steps(self, kind: ScoreKind) -> impl Iterator<Item = Step> {
        let softmax = self.unit.map(|temperature| Step::Softmax { temperature });
        let takes_logs = kind != ScoreKind::Logits || softmax.is_some();
        softmax.into_iter().chain(takes_logs.then_some(Step::Log { floor: self.height }))
    }
}

impl Floored for TemperatureFit {
    fn total_loss(&self) -> f64 {
        self.total_loss
    }
}

impl TemperatureFit {
    pub fn steps(&self, kind: ScoreKind) -> Vec<Step> {
        self.floor.steps(kind).chain([Step::Softmax { temperature: self.temperature }]).collect()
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
    pub floor: Option<Floor>,
}

impl Default for TemperatureRules {
    fn default() -> Self {
        Self { max_log: 10.0, label_smoothing: 0.0, floor: None }
    }
}

impl TemperatureRules {
    /// With one more case's worth of labels, spread evenly.
    pub fn smoothed(self, sample: &ClassSample) -> Self {
        Self { label_smoothing: 1.0 / (sample.size() + 1.0), ..self }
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
    // The series reaches a few percent, which this many rows' answer is usually within.
    let few_rows = (sample.len() / 16).clamp(600, 8192);
    let thinned = (sample.len() >= 4 * few_rows && !sample.is_wide())
        .then(|| sample.thinned(few_rows))
        .flatten();
    let small = thinned.as_ref().map(ClassRows::sample).transpose()?;
    let at = |floor: Floor| {
        let start = match &small {
            Some(small) => Some(solve(small, floor, None, rules, ROUGH)?),
            None if sample.is_wide() && sample.len() >= 8 * SPARSE => {
                Some(solve(sample, floor, None, rules, ROUGH)?)
            }
            None => None,
        };
        solve(sample, floor, start.as_ref(), rules, TOLERANCE)
    };
    let search = |unit: Option<f64>| {
        let on = |sample: &ClassSample, height, start: Option<&_>, tolerance| {
            solve(sample, Floor { height, unit }, start, rules, tolerance)
        };
        let rough = small
            .as_ref()
            .map(|small| move |height, start: Option<&_>| on(small, height, start, ROUGH));
        floor::search(rough, |height, start| on(sample, height, start, TOLERANCE))
    };
    if let Some(floor) = rules.floor {
        return at(floor);
    }
    let needs_floor = |rows: &ClassSample| {
        Result::Ok(rows.scores.kind != ScoreKind::Logits && rows.needs_floor()?)
    };
    if small.as_ref().map_or_else(|| needs_floor(sample), needs_floor)?
        || sample.is_known_to_need_floor()
    {
        return search(None);
    }
    let plain = at(Floor::default())?;
    if needs_floor(sample)? {
        return search(None);
    }
    if plain.deepest <= floor::NEAR {
        return Ok(plain);
    }
    let spread = Spread::of(leads(sample)?);
    if !spread.is_far_out(plain.deepest) {
        return Ok(plain);
    }
    let unit = (spread.typical / spread.typical.clamp(1.0, 10.0)).max(1e-100);
    let floored = search((sample.scores.kind == ScoreKind::Logits).then_some(unit))?;
    Ok(if floored.total_loss < plain.total_loss - CLEAR_GAIN { floored } else { plain })
}

/// How far each row's top logit is above a near rival: the next, or among many classes the fifth.
fn leads(sample: &ClassSample) -> Result<Vec<f64>> {
    crate::exec::require_memory(sample.len(), 24)?;
    let parts = sample.scan(Vec::new, |leads, rows| {
        if sample.scores.kind != ScoreKind::Logits {
            crate::data::take_logs(rows.tile, 0.0);
        }
        vectorized!(simd => for start in rows.tile.starts() {
            let largest = rows.tile.largest::<_, 5>(simd, start);
            let lanes = (largest[0] - largest[(rows.tile.classes / 4).clamp(1, 4)]).to_array().into_iter().zip(&rows.weights[start..]);
            leads.extend(lanes.filter(|lane| *lane.1 > 0.0).map(|lane| lane.0));
        })
    })?;
    Ok(parts.concat())
}

/// The total loss at `1/T = inverse * (1 + d)`, as its value and derivatives in `d`; and the
/// depth of the deepest logit in it.
#[derive(Default)]
struct Series([f64; ORDER + 1], f64);

impl Series {
    fn at(
        sample: &ClassSample,
        floor: Floor,
        inverse: f64,
        label_smoothing: f64,
        is_rough: bool,
    ) -> Result<Self> {
        if sample.is_wide() && floor.unit.is_none() {
            let rows = sample.map_wide(if is_rough { SPARSE } else { 1 }, |row| {
                Self::of_wide(row, inverse, label_smoothing, sample.classes())
            })?;
            return Ok(Self::sum(&rows));
        }
        let parts = sample.scan(Self::default, |total, rows| {
            if let Some(unit) = floor.unit {
                crate::data::softmax_rows(rows.tile, 1.0 / unit);
            }
            if sample.scores.kind != ScoreKind::Logits || floor.unit.is_some() {
                crate::data::take_logs(rows.tile, floor.height);
                rows.tile.fill_masked(f64::NEG_INFINITY);
            }
            total.add(&vectorized!(simd => add_up(simd, rows, inverse, label_smoothing)));
        })?;
        Ok(Self::sum(&parts))
    }

    fn of_wide(row: &WideRow, inverse: f64, label_smoothing: f64, classes: usize) -> Self {
        let mean = if label_smoothing > 0.0 { row.total_depth() / classes as f64 } else { 0.0 };
        let (lowest, truth) =
            (row.truth().min(mean), row.truth() * (1.0 - label_smoothing) + mean * label_smoothing);
        let sums = row.moments(inverse);
        let terms = vectorized!(simd => {
            derivatives(sums.map(|sum| Lanes::splat(simd, sum)), Lanes::splat(simd, truth * inverse)).map(|term| term[0])
        });
        Self(terms.map(|term| term * row.weight), -lowest)
    }

    fn sum(parts: &[Self]) -> Self {
        let mut total = Self::default();
        parts.iter().for_each(|part| total.add(part));
        total
    }

    fn add(&mut self, other: &Self) {
        numeric::add_into(&mut self.0, &other.0);
        self.1 = self.1.max(other.1);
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
fn add_up<S: Simd>(simd: S, rows: &LabelledTile, inverse: f64, label_smoothing: f64) -> Series {
    let (tile, zero) = (&*rows.tile, Lanes::splat(simd, 0.0));
    let (mut totals, mut lowest) = ([zero; ORDER + 1], zero);
    for start in tile.starts() {
        let top = tile.top(simd, start);
        let mut sums = [zero; ORDER + 1];
        for class in 0..tile.classes {
            add_moments(&mut sums, (tile.get(simd, class, start) - top) * inverse);
        }
        let (labels, weights) = rows.outcomes(simd, start);
        let mut truth = (tile.at_label(simd, start, labels) - top) * (1.0 - label_smoothing);
        lowest = lowest.min(truth);
        if label_smoothing > 0.0 {
            let mut mean = zero;
            for class in 0..tile.classes {
                let logit = tile.get(simd, class, start) - top;
                // A masked class gets no share of the label.
                mean += logit.simd_eq(f64::NEG_INFINITY).select(zero, logit)
                    * (1.0 / tile.classes as f64);
            }
            (lowest, truth) = (lowest.min(mean), mean.mul_add(label_smoothing, truth));
        }
        for (total, cumulant) in totals.iter_mut().zip(derivatives(sums, truth * inverse)) {
            *total = weights.mul_add(cumulant, *total);
        }
    }
    Series(totals.map(|total| total.reduce_sum()), -lowest.reduce_min())
}

/// A row's loss and its derivatives, from the sums of [`add_moments`] and the scaled true logit.
#[inline(always)]
fn derivatives<S: Simd>(sums: [Lanes<S>; ORDER + 1], truth: Lanes<S>) -> [Lanes<S>; ORDER + 1] {
    // Cumulants from raw moments: k[n] = m[n] - sum over j of C(n - 1, j - 1) k[j] m[n - j].
    let (mut moments, share) = (sums, Lanes::splat(truth.simd, 1.0) / sums[0]);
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
    cumulants[0] = ln(sums[0]) - truth;
    cumulants[1] -= truth;
    cumulants
}

/// Finds the zero of the slope in `ln(1/T)`, by the series where it can and else by bisection.
fn solve(
    sample: &ClassSample,
    floor: Floor,
    start: Option<&TemperatureFit>,
    TemperatureRules { max_log, label_smoothing, .. }: TemperatureRules,
    tolerance: f64,
) -> Result<TemperatureFit> {
    let mut log =
        start.filter(|start| !start.at_bound).map_or(0.0, |start| -start.temperature.ln());
    let (mut low, mut high, mut stride) = (None, None, 1.0);
    for _ in 0..200 {
        let series = Series::at(sample, floor, log.exp(), label_smoothing, tolerance == ROUGH)?;
        let [value, slope, curvature, ..] = series.0;
        let (loss, deepest) = (value, series.1);
        let done = |log: f64, at_bound, total_loss| TemperatureFit {
            temperature: (-log).exp(),
            floor,
            at_bound,
            total_loss,
            deepest,
        };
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
            (_, Some(low), Some(high)) if high - low < tolerance => {
                return Ok(done(log, false, loss));
            }
            (_, Some(low), Some(high)) => (low + high) / 2.0,
            _ => {
                let newton = (slope / curvature).abs().min(1.0);
                let step = stride * if stride == 1.0 && newton > 0.0 { 0.8 * newton } else { 0.5 };
                stride *= 2.0;
                (log + if should_rise { step } else { -step }).clamp(-max_log, max_log)
            }
        };
    }
    refuse!(NotConverged, "the search for a temperature did not converge")
}

/// As [`fit_temperature`], but a sample with next to no errors gets smoothed labels: its own
/// best temperature is near zero, which no later error would survive.
pub(crate) fn fit_safe_temperature(
    sample: &ClassSample,
    rules: TemperatureRules,
) -> Result<TemperatureFit> {
    let plain = fit_temperature(sample, rules)?;
    let is_nearly_separable = plain.total_loss < (0.1 * sample.size()).min(5.0);
    if !(plain.temperature < 1.0 && (is_nearly_separable || plain.at_bound && plain.deepest == 0.0))
    {
        return Ok(plain);
    }
    sample.weights.require_plausible_size()?;
    fit_temperature(sample, rules.smoothed(sample))
}
