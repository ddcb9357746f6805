//! What the methods share: the contract of a fit, and the models that several of them solve.

mod affine;
mod affine_loss;
mod downsampling;
mod extremes;
pub(crate) mod floor;
mod logistic;
mod quadrature;
mod refinement;
mod series;
mod spline;
mod temperature;
mod tuning;

use std::fmt;

pub(crate) use affine::{Affine, fit_affine, fit_affine_after};
pub(crate) use downsampling::Downsampling;
pub(crate) use logistic::{Logistic, LogisticFit, Regressions};
pub(crate) use quadrature::Quadrature;
pub(crate) use refinement::RefinementRows;
pub use spline::Knots;
pub(crate) use spline::{SplineModel, fit_spline, knot_shares, place_knots};
pub(crate) use temperature::{
    TemperatureFit, TemperatureRules, fit_safe_temperature, fit_temperatures,
};
pub use tuning::Scoring;
pub(crate) use tuning::{Splits, as_rows, best_index, total_loss};

use crate::Result;
use crate::data::{ClassSample, Data, Sample, ScoreKind, Targets, softmax_rows};
use crate::map::{BinaryMap, Curve, Map, Segments, Step, smoothing_line};

/// What every method says of itself.
pub(crate) trait Fit: Sync {
    /// Refuses options that no data could make valid. It runs before any row is read.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn needs(&self) -> Needs;
    fn engine(&self) -> Engine<'_>;
}

/// What a method asks of the data.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    /// Whether scores must be probabilities or logits, and not just ranks.
    pub scale: bool,
    /// Whether targets lie in [0, 1].
    pub bounded_targets: bool,
    /// Whether smoothing, a penalty or folds make the fit depend on the number of cases.
    pub size: bool,
    /// Whether scores that fall as events rise are likely a mistake.
    pub rising: bool,
    /// Whether labels of a single class, of three or more, would teach it to ignore the scores.
    pub several_classes: bool,
}

impl Needs {
    /// Of a model of the log odds that is smoothed or penalised.
    pub const SCALE_AND_SIZE: Self = Self {
        scale: true,
        bounded_targets: true,
        size: true,
        rising: true,
        several_classes: true,
    };

    /// Of a curve over any scores.
    pub fn of_curve(clip_output: bool, size: bool) -> Self {
        Self { scale: false, bounded_targets: clip_output, size, ..Self::SCALE_AND_SIZE }
    }

    pub fn targets(self) -> Targets {
        if self.bounded_targets { Targets::Outcomes } else { Targets::Real }
    }
}

pub(crate) enum Engine<'a> {
    Binary(&'a dyn FitBinary),
    Classes(&'a dyn FitClasses),
    /// For a method that needs more than one label a row, or less.
    Data(&'a dyn FitData),
}

pub(crate) trait FitBinary: Sync {
    fn fit(&self, sample: &Sample, findings: &mut Findings) -> Result<BinaryMap>;
}

pub(crate) trait FitClasses {
    fn fit(&self, sample: &ClassSample, findings: &mut Findings) -> Result<Vec<Step>>;

    /// Whether its penalties pull towards leaving the scores as they are.
    fn shrinks_to_scores(&self) -> bool {
        true
    }

    /// Steps that must hold of the whole map, around those of the fit.
    fn constrain(&self, steps: Vec<Step>, _: &ClassSample) -> Result<Vec<Step>> {
        Ok(steps)
    }
}

pub(crate) trait FitData {
    /// The map, and any corrections by segment that follow it.
    fn fit(&self, data: &Data, findings: &mut Findings) -> Result<(Map, Option<Segments>)>;
}

/// Fits a method's map, after checking that the data has what it needs.
pub(crate) fn fit_map(
    engine: Engine,
    needs: Needs,
    data: &Data,
    findings: &mut Findings,
) -> Result<(Map, Option<Segments>)> {
    ensure!(
        data.scores.kind != ScoreKind::Scores || !needs.scale,
        Unsuitable,
        "this method needs probabilities or logits"
    );
    if needs.size {
        data.info.weights.require_plausible_size()?;
    }
    if let Engine::Data(engine) = engine {
        return engine.fit(data, findings);
    }
    let data = &data.without_features();
    let downsampling =
        if needs.size && needs.bounded_targets { Downsampling::of(data)? } else { None };
    let data = &downsampling.as_ref().map_or(Ok(*data), |own| own.as_sampled(data))?;
    let map = match engine {
        Engine::Data(_) => unreachable!("it has returned above"),
        Engine::Classes(engine) => {
            let sample = data.classes()?;
            if sample.classes() == 2 {
                findings.inspect(&sample.binary(), needs)?;
            } else if needs.several_classes {
                let present = sample.class_weights.iter().filter(|&&weight| weight > 0.0).count();
                require_two_classes(present > 1, data.scores.names.labels)?;
            }
            let steps = match &downsampling {
                Some(own) => own.fit_steps(engine, &sample, findings)?,
                None => engine.fit(&sample, findings)?,
            };
            Map::Steps(engine.constrain(steps, &sample)?)
        }
        Engine::Binary(engine) => {
            let sample = data.binary(needs.targets())?;
            // Inspected afterwards, so that the fit's own first pass does the checking.
            let map = engine.fit(&sample, findings);
            findings.inspect(&sample, needs)?;
            Map::Binary(match &downsampling {
                Some(own) => map?.with_odds_times(own.odds()),
                None => map?,
            })
        }
    };
    Ok((map, None))
}

fn require_two_classes(has_two: bool, name: &str) -> Result<()> {
    ensure!(
        has_two,
        Unsuitable,
        in name,
        "{name} holds only one class among the weighted rows, but calibration needs at least two; use more rows"
    );
    Ok(())
}

/// Something about the data that the fit went ahead with.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    /// Events have the lower mean score.
    ReversedScores,
    /// No temperature within the bounds is best, so the fit stopped at this one.
    TemperatureAtBound(f64),
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::ReversedScores => formatter.write_str(
                "the scores run against the labels: events have the lower mean score. They may be \
                 the other class's column, or the event may be the other label",
            ),
            Self::TemperatureAtBound(temperature) => write!(
                formatter,
                "the temperature stopped at its bound, {temperature:.3e} (see max_log_temperature), \
                 with no optimum inside it: {}",
                match temperature < 1.0 {
                    true => "the logits are tiny",
                    false =>
                        "the scores say nothing of the labels, the columns are in the wrong order, or the logits are huge",
                }
            ),
        }
    }
}

/// What a fit found besides its map.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// Chosen settings and scores, which are saved with the map.
    pub details: serde_json::Map<String, serde_json::Value>,
    pub warnings: Vec<Warning>,
}

impl Findings {
    pub fn note(&mut self, name: &str, value: impl serde::Serialize) {
        self.details.insert(name.into(), serde_json::json!(value));
    }

    /// Refuses binary data that no calibrator can learn from, and warns of a likely mix-up.
    pub fn inspect(&mut self, sample: &Sample, needs: Needs) -> Result<()> {
        let summary = sample.summary()?;
        require_two_classes(
            !(needs.bounded_targets && summary.has_one_class()),
            sample.scores.names.labels,
        )?;
        if needs.bounded_targets && needs.rising && summary.runs_backwards() {
            self.warnings.push(Warning::ReversedScores);
        }
        Ok(())
    }
}

/// What keeps a rate off 0 and 1, if `smoothing`.
pub(crate) fn smoother(sample: &Sample, smoothing: bool) -> Result<impl Fn(f64) -> f64> {
    ensure!(
        !smoothing || sample.target_kind != Targets::Real,
        BadOption,
        in "smoothing",
        "smoothing needs clip_output"
    );
    let (slope, intercept) =
        if smoothing { smoothing_line(sample.summary()?.weight, 2) } else { (1.0, 0.0) };
    Ok(move |value| value * slope + intercept)
}

pub(crate) fn finish_curve(curve: Curve, sample: &Sample, smoothing: bool) -> Result<Curve> {
    // Rounding can take a mean of targets just out of their range.
    let curve = if sample.target_kind == Targets::Real { curve } else { curve.clipped() };
    Ok(curve.map_values(smoother(sample, smoothing)?))
}

/// Additive smoothing: one pseudo-count among `size` cases, split evenly over the classes. A class
/// with under a fifth of the mean count, yet over about 25 cases, gets less of it, since its true
/// probabilities can be far under `1 / (K size)`.
pub(crate) fn smoothing_step(sample: &ClassSample, size: f64) -> Step {
    let share = |&cases: &f64| {
        let commonness = 5.0 * sample.classes() as f64 * cases / sample.size();
        commonness.powi(3).max(1.0 / (1.0 + (cases / 25.0).powi(3))).min(1.0)
    };
    let shares = Vec::from_iter(sample.class_weights.iter().map(share));
    Step::Smooth { size, shares: shares.iter().any(|&share| share < 0.5).then_some(shares) }
}

/// Fits a step to the sample's probabilities, which for logits are their softmax.
pub(crate) fn on_probabilities(
    sample: &ClassSample,
    fit: impl Fn(&ClassSample) -> Result<Step>,
) -> Result<Vec<Step>> {
    if sample.scores.kind != ScoreKind::Logits {
        return Ok(vec![fit(sample)?]);
    }
    let mut rows = sample.to_rows(|tile| softmax_rows(tile, 1.0))?;
    rows.kind = ScoreKind::Probabilities;
    Ok(vec![Step::Softmax { temperature: 1.0 }, fit(&rows.sample()?)?])
}
