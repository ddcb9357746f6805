//! Maps from one score to the probability of the positive class.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Curve, Link, OutOfBounds, Spline, StepFunction, check_coefficients, check_floor};
use crate::Result;
use crate::data::{BLOCK, ScoreKind, Scores};
use crate::exec::{self, LANES, Lanes, load, store};
use crate::numeric::{exp, ln, one_minus, to_probabilities};
use crate::order::edge_tolerance;

/// A non-decreasing function of the score that a logistic map is linear in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Feature {
    /// The score as it is.
    Score,
    /// `ln(p) - ln(1 - p)`.
    Logit,
    /// `ln(p)`.
    LogPositive,
    /// `-ln(1 - p)`.
    LogNegative,
}

impl Feature {
    /// `floor` is added under each logarithm. Logits need none.
    #[inline(always)]
    pub(crate) fn of<S: Simd>(self, score: Lanes<S>, kind: ScoreKind, floor: f64) -> Lanes<S> {
        let is_logit = kind == ScoreKind::Logits;
        match self {
            Self::Score => score,
            Self::Logit if is_logit => score,
            // The bound gives p = 1 a finite logit, as `ln` does for p = 0.
            Self::Logit => ln((score + floor) / (one_minus(score) + floor).max(1e-280)),
            Self::LogPositive | Self::LogNegative => {
                let positive = self == Self::LogPositive;
                if is_logit {
                    let tail = ln(exp(-score.abs()) + 1.0);
                    if positive { score.min(0.0) - tail } else { score.max(0.0) + tail }
                } else {
                    let log = ln(if positive { score } else { one_minus(score) } + floor);
                    if positive { log } else { -log }
                }
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum BinaryMap {
    Curve {
        curve: Curve,
        out_of_bounds: OutOfBounds,
    },
    Steps {
        steps: StepFunction,
    },
    /// As `Steps`, but a score within its own rounding of an edge lies on that edge.
    Bins {
        steps: StepFunction,
    },
    VennAbers {
        lower: StepFunction,
        upper: StepFunction,
    },
    Logistic {
        features: Vec<Feature>,
        slopes: Vec<f64>,
        intercept: f64,
        floor: f64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bound: Option<f64>,
    },
    Spline {
        spline: Spline,
        link: Link,
        clip: bool,
    },
    /// Another map, whose odds are multiplied by `odds`.
    Shifted {
        map: Box<BinaryMap>,
        odds: f64,
    },
    /// Another map, of the score clamped to `range`.
    Clamped {
        map: Box<BinaryMap>,
        range: [f64; 2],
    },
}

/// The probability whose odds are `odds` times those of `p`.
#[inline(always)]
pub(crate) fn times_odds(p: f64, odds: f64) -> f64 {
    p * odds / (p * odds + (1.0 - p))
}

impl From<Curve> for BinaryMap {
    fn from(curve: Curve) -> Self {
        Self::Curve { curve, out_of_bounds: OutOfBounds::Clip }
    }
}

impl BinaryMap {
    /// `sigmoid(intercept + slope * logit)`.
    pub(crate) fn line(intercept: f64, slope: f64) -> Self {
        let (features, slopes) = (vec![Feature::Logit], vec![slope]);
        Self::Logistic { features, slopes, intercept, floor: 0.0, bound: None }
    }

    /// The map for a population whose odds are so many times higher, as far as can be in its own terms.
    pub(crate) fn with_odds_times(mut self, odds: f64) -> Self {
        match &mut self {
            Self::Curve { curve, .. } => *curve = curve.with_odds_times(odds),
            Self::Steps { steps: StepFunction { values, .. } }
            | Self::Bins { steps: StepFunction { values, .. } } => {
                values.iter_mut().for_each(|p| *p = times_odds(*p, odds))
            }
            Self::Logistic { intercept, .. }
            | Self::Spline { spline: Spline { intercept, .. }, link: Link::Logit, .. } => {
                *intercept += odds.ln()
            }
            Self::Clamped { map, .. } => **map = map.clone().with_odds_times(odds),
            _ => return Self::Shifted { map: Box::new(self), odds },
        }
        if let Self::Spline { spline, .. } = &mut self {
            // Its cached polynomials hold the old intercept.
            *spline =
                Spline::new(spline.basis.clone(), spline.intercept, spline.increments.clone());
        }
        self
    }

    /// The map within any shift or clamp.
    pub(crate) fn inner(&self) -> &Self {
        match self {
            Self::Shifted { map, .. } | Self::Clamped { map, .. } => map.inner(),
            own => own,
        }
    }

    /// Moves checked scores of a coarse type onto the edges that they are rounded from.
    pub(crate) fn round_to_edges(&self, values: &mut [f64], epsilon: f64) {
        if let Self::Bins { .. } = self
            && epsilon > f64::EPSILON
        {
            values.iter_mut().for_each(|value| *value += edge_tolerance(*value, epsilon));
        }
    }

    /// Calibrates checked scores in place.
    pub(crate) fn apply(&self, values: &mut [f64], kind: ScoreKind) -> Result<()> {
        match self {
            Self::Curve { curve, out_of_bounds: OutOfBounds::Clip } => curve.apply(values),
            Self::Curve { curve, out_of_bounds } => {
                let (range, admitted) = (curve.x[0]..=curve.x[curve.x.len() - 1], curve.admitted());
                let outside: Vec<_> =
                    (0..values.len()).filter(|&i| !admitted.contains(&values[i])).collect();
                if let (Some(&row), OutOfBounds::Raise) = (outside.first(), out_of_bounds) {
                    refuse!(
                        Unsuitable,
                        "a score is {}, outside the fitted range {range:?}; set out_of_bounds to \
                         clip to give it the nearest value",
                        values[row]
                    );
                }
                curve.apply(values);
                outside.into_iter().for_each(|row| values[row] = f64::NAN);
            }
            Self::Shifted { map, odds } => {
                map.apply(values, kind)?;
                values.iter_mut().for_each(|p| *p = times_odds(p.clamp(0.0, 1.0), *odds));
            }
            Self::Clamped { map, range: [low, high] } => {
                values.iter_mut().for_each(|value| *value = value.clamp(*low, *high));
                map.apply(values, kind)?;
            }
            Self::Steps { steps } => steps.apply(values),
            Self::Bins { steps } => {
                values.iter_mut().for_each(|value| *value += edge_tolerance(*value, f64::EPSILON));
                steps.apply(values);
            }
            Self::VennAbers { lower, upper } => {
                let mut lows = values.to_vec();
                lower.apply(&mut lows);
                upper.apply(values);
                // The forecast with the least worst-case regret in log loss.
                for (high, low) in values.iter_mut().zip(lows) {
                    *high /= (1.0 - low + *high).max(f64::MIN_POSITIVE);
                }
            }
            Self::Logistic { features, slopes, intercept, floor, bound } => {
                if let Some(bound) = *bound {
                    values.iter_mut().for_each(|value| *value = value.clamp(-bound, bound));
                }
                vectorized!(simd => for chunk in values.chunks_mut(LANES) {
                    let (score, mut logit) = (load(simd, chunk, 0.5), Lanes::splat(simd, *intercept));
                    for (feature, &slope) in features.iter().zip(slopes) {
                        logit = feature.of(score, kind, *floor).mul_add(slope, logit);
                    }
                    store(logit, chunk);
                });
                to_probabilities(values);
            }
            Self::Spline { spline, link, clip } => {
                spline.apply(values);
                match link {
                    Link::Logit => to_probabilities(values),
                    Link::Identity if *clip => {
                        values.iter_mut().for_each(|v| *v = v.clamp(0.0, 1.0))
                    }
                    Link::Identity => {}
                }
            }
        }
        Ok(())
    }

    pub(crate) fn check(&self, kind: ScoreKind) -> Result<()> {
        match self {
            Self::Curve { curve, .. } => curve.check(),
            Self::Steps { steps } | Self::Bins { steps } => steps.check(),
            Self::VennAbers { lower, upper } => lower.check().and_then(|()| upper.check()),
            Self::Logistic { features, slopes, intercept, floor, bound } => {
                ensure!(bound.is_none_or(|bound| bound > 0.0), Format, "its bound is not positive");
                ensure!(
                    features.len() == slopes.len(),
                    Format,
                    "a logistic map needs one slope a feature"
                );
                ensure!(features.len() <= 4, Format, "a logistic map has too many features");
                ensure!(
                    kind != ScoreKind::Scores,
                    Format,
                    "a logistic map needs probabilities or logits"
                );
                check_floor(*floor)?;
                check_coefficients("slopes", slopes.iter().chain([intercept]))
            }
            Self::Spline { spline, .. } => spline.check(),
            Self::Shifted { map, odds } => {
                ensure!((1e-100..=1e100).contains(odds), Format, "its odds are out of range");
                map.check(kind)
            }
            Self::Clamped { map, range: [low, high] } => {
                ensure!(
                    [0.0, *low, *high, 1.0].is_sorted(),
                    Format,
                    "its range is not within [0, 1]"
                );
                map.check(kind)
            }
        }
    }
}

/// Checks binary scores, and writes `map` of them to `out`: one value a row, or both
/// classes' where `out` has room for two.
pub(crate) fn apply_binary(
    scores: &Scores,
    out: &mut [f64],
    map: impl Fn(&mut [f64]) -> Result<()> + Sync,
) -> Result<()> {
    scores.require_binary()?;
    let rows = scores.rows();
    let width = if out.len() == rows { 1 } else { 2 };
    let task_rows = 32 * BLOCK;
    let tasks = exec::chunks(0..rows, task_rows).zip(out.chunks_mut(task_rows * width));
    exec::map(tasks, 4 * rows, |(rows, out)| {
        for (rows, out) in exec::chunks(rows, BLOCK).zip(out.chunks_mut(BLOCK * width)) {
            let values = &mut out[..rows.len()];
            let certain = scores.read_binary(rows.clone(), values)?;
            map(values)?;
            certain.into_iter().for_each(|(row, probability)| values[row] = probability);
            if width == 2 {
                for row in (0..rows.len()).rev() {
                    (out[2 * row], out[2 * row + 1]) = (1.0 - out[row], out[row]);
                }
            }
        }
        Ok(())
    })?;
    Ok(())
}
