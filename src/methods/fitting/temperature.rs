//! Solving for a temperature.
//!
//! From a subsample's answer, the root of the loss's series is usually exact to the tolerance, and
//! one full pass is enough.

use fearless_simd::prelude::*;

use super::floor::{self, Floored, LogitSizes};
use super::series::{Loss, ORDER};
use crate::Result;
use crate::data::{ClassRows, ClassSample, ScoreKind};
use crate::map::Step;

/// The relative change in `1/T` that the series' last term may make.
const TOLERANCE: f64 = 3e-7;
/// The same, for a fit that only gives a start.
const START_TOLERANCE: f64 = 3e-3;
/// A rough fit to wide rows reads one in so many, in place.
const WIDE_ROW_STEP: usize = 16;
/// The total loss that a floor must save before far-out logits get one.
const MIN_FLOOR_GAIN: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TemperatureFit {
    pub temperature: f64,
    pub floor: Floor,
    /// Whether the loss was still falling at the bound.
    pub at_bound: bool,
    pub total_loss: f64,
    /// The greatest `top logit - true logit` of any row. With smoothing, the mean logit counts too.
    max_gap: f64,
}

/// How scores become the logits that the temperature divides.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Floor {
    /// What is added to a probability under the logarithm.
    pub height: f64,
    /// For logits with far-out values: the temperature of a softmax that comes first.
    pub unit: Option<f64>,
}

impl Floor {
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
    /// A fit to similar rows, to start from and to take the floor of.
    pub warm_start: Option<TemperatureFit>,
}

impl Default for TemperatureRules {
    fn default() -> Self {
        Self { max_log: 10.0, label_smoothing: 0.0, warm_start: None }
    }
}

impl TemperatureRules {
    /// With one more case's worth of labels, spread evenly.
    pub fn smoothed(self, sample: &ClassSample) -> Self {
        Self { label_smoothing: 1.0 / (sample.size() + 1.0), ..self }
    }
}

/// A fit by each of the rules. They share their passes, since smoothing changes only a linear term.
pub(crate) fn fit_temperatures<const N: usize>(
    sample: &ClassSample,
    rules: [TemperatureRules; N],
) -> Result<[TemperatureFit; N]> {
    // The series is accurate within a few percent of `1/T`, and a fit to this many rows is
    // usually that close.
    let few_rows = (sample.len() / 16).clamp(600, 8192);
    let has_start = rules.iter().all(|rules| rules.warm_start.is_some());
    let thinned = (sample.len() >= 4 * few_rows && !sample.is_wide() && !has_start)
        .then(|| sample.thinned(few_rows))
        .flatten();
    let is_sparse = sample.is_wide() && sample.len() >= 8 * WIDE_ROW_STEP;
    let small =
        thinned.as_ref().map(ClassRows::sample).transpose()?.or(is_sparse.then(|| sample.clone()));
    let with_means = rules.iter().any(|rules| rules.label_smoothing > 0.0);
    let all = Loss::new(sample, 1, with_means);
    let few = small.as_ref().map(|small| Loss::new(small, WIDE_ROW_STEP, with_means));
    let fits: Vec<_> =
        rules.into_iter().map(|rules| fit(&all, few.as_ref(), rules)).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|index| fits[index]))
}

fn fit(all: &Loss, few: Option<&Loss>, rules: TemperatureRules) -> Result<TemperatureFit> {
    let sample = all.sample;
    if let Some(start) = &rules.warm_start {
        return solve(all, start.floor, Some(start), rules, TOLERANCE);
    }
    let search = |unit: Option<f64>| {
        let on = |loss: &Loss, height, start: Option<&_>, tolerance| {
            solve(loss, Floor { height, unit }, start, rules, tolerance)
        };
        // Behind a softmax, wide rows are read as tiles, which cannot skip any.
        let few = few.filter(|_| !sample.is_wide());
        let rough =
            few.map(|few| move |height, start: Option<&_>| on(few, height, start, START_TOLERANCE));
        floor::search(rough.as_ref().map(|rough| rough as _), &|height, start| {
            on(all, height, start, TOLERANCE)
        })
    };
    let needs_floor = |rows: &ClassSample| {
        Result::Ok(rows.scores.kind != ScoreKind::Logits && rows.needs_floor()?)
    };
    if few.map_or_else(|| needs_floor(sample), |few| needs_floor(few.sample))?
        || sample.is_known_to_need_floor()
    {
        return search(None);
    }
    let start =
        few.map(|few| solve(few, Floor::default(), None, rules, START_TOLERANCE)).transpose()?;
    let plain = solve(all, Floor::default(), start.as_ref(), rules, TOLERANCE)?;
    if needs_floor(sample)? {
        return search(None);
    }
    if plain.max_gap <= floor::ORDINARY_LOGIT {
        return Ok(plain);
    }
    let logit_sizes = LogitSizes::of(margins(sample)?);
    if !logit_sizes.is_far_out(plain.max_gap) {
        return Ok(plain);
    }
    let unit = (logit_sizes.typical / logit_sizes.typical.clamp(1.0, 10.0)).max(1e-100);
    let floored = search((sample.scores.kind == ScoreKind::Logits).then_some(unit))?;
    Ok(if floored.total_loss < plain.total_loss - MIN_FLOOR_GAIN { floored } else { plain })
}

/// How far each row's top logit is above its second, or with many classes up to its fifth.
fn margins(sample: &ClassSample) -> Result<Vec<f64>> {
    crate::exec::require_memory(sample.len(), 24)?;
    let parts = sample.scan(Vec::new, |margins, rows| {
        if sample.scores.kind != ScoreKind::Logits {
            crate::data::take_logs(rows.tile, 0.0);
        }
        vectorized!(simd => for start in rows.tile.starts() {
            let largest = rows.tile.largest::<_, 5>(simd, start);
            let lanes = (largest[0] - largest[(rows.tile.classes / 4).clamp(1, 4)]).to_array().into_iter().zip(&rows.weights[start..]);
            margins.extend(lanes.filter(|lane| *lane.1 > 0.0).map(|lane| lane.0));
        })
    })?;
    Ok(parts.concat())
}

/// Finds the zero of the slope in `ln(1/T)`, by the series where it can and else by bisection.
fn solve(
    loss: &Loss,
    floor: Floor,
    start: Option<&TemperatureFit>,
    TemperatureRules { max_log, label_smoothing, .. }: TemperatureRules,
    tolerance: f64,
) -> Result<TemperatureFit> {
    let start = start.filter(|start| !start.at_bound).map_or(0.0, |start| -start.temperature.ln());
    let (sample, mut log) = (loss.sample, loss.last_point(floor).unwrap_or(start));
    let (mut low, mut high, mut stride) = (None, None, 1.0);
    for _ in 0..200 {
        let series = loss.series(floor, log)?.smoothed(label_smoothing);
        let [value, slope, curvature, ..] = series.terms;
        let max_gap = series.max_gap[0];
        let done = |log: f64, at_bound, total_loss| TemperatureFit {
            temperature: (-log).exp(),
            floor,
            at_bound,
            total_loss,
            max_gap,
        };
        // Equal logits in every row: no temperature changes anything.
        if log == 0.0
            && slope == 0.0
            && curvature == 0.0
            && value >= 0.999 * sample.size() * (sample.classes() as f64).ln()
        {
            return Ok(done(0.0, false, value));
        }
        // A loss that has underflowed to zero was falling.
        let should_rise = slope <= 0.0;
        if log == if should_rise { max_log } else { -max_log } {
            return Ok(done(log, true, value));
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
                return Ok(done(log, false, value));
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

/// As [`fit_temperatures`], but a sample with next to no errors gets smoothed labels: its own
/// best temperature is near zero, which no later error would survive.
pub(crate) fn fit_safe_temperature(
    sample: &ClassSample,
    rules: TemperatureRules,
) -> Result<TemperatureFit> {
    let [plain] = fit_temperatures(sample, [rules])?;
    let is_nearly_separable = plain.total_loss < (0.1 * sample.size()).min(5.0);
    if !(plain.temperature < 1.0 && (is_nearly_separable || plain.at_bound && plain.max_gap == 0.0))
    {
        return Ok(plain);
    }
    sample.info.weights.require_plausible_size()?;
    Ok(fit_temperatures(sample, [rules.smoothed(sample)])?[0])
}
