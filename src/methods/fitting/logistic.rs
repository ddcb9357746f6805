//! Logistic regression on one or two features of the score: Platt scaling, beta
//! calibration and the calibration slope.

use fearless_simd::prelude::*;
use nalgebra::{DMatrix, DVector};

use super::floor::{self, Floored, Spread};
use crate::Result;
use crate::data::{Block, Rows, Sample, ScoreKind, Targets};
use crate::exec::Lanes;
use crate::map::{BinaryMap, Feature};
use crate::numeric::Sigmoid;
use crate::numeric::newton::{self, Quadratic, Tolerance};

/// Rows of the subsample that a large fit starts from.
const WARM_UP_ROWS: usize = 16_384;

/// The lowest and highest score of each class.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extremes {
    events: (f64, f64),
    non_events: (f64, f64),
}

impl Extremes {
    pub fn of(sample: &Sample) -> Result<Self> {
        // Maxima are held negated, so that all four merge as minima.
        let least = |a: [f64; 4], b: [f64; 4]| std::array::from_fn(|i| a[i].min(b[i]));
        let parts = sample.scan(
            || [f64::INFINITY; 4],
            |found, block| {
                vectorized!(simd => {
                    let none = Lanes::splat(simd, f64::INFINITY);
                    let mut lanes = [none; 4];
                    for (x, y, _) in block.lanes(simd) {
                        let (event, non_event) = (y.simd_gt(0.0), y.simd_lt(1.0));
                        lanes[0] = lanes[0].min(event.select(x, none));
                        lanes[1] = lanes[1].min(event.select(-x, none));
                        lanes[2] = lanes[2].min(non_event.select(x, none));
                        lanes[3] = lanes[3].min(non_event.select(-x, none));
                    }
                    *found = least(*found, lanes.map(|lanes| lanes.reduce_min()));
                })
            },
        )?;
        let found = parts.into_iter().fold([f64::INFINITY; 4], least);
        Ok(Self { events: (found[0], -found[1]), non_events: (found[2], -found[3]) })
    }

    /// Whether no non-event is above an event, so that the likelihood has no maximum.
    pub fn are_separated(&self) -> bool {
        self.non_events.1 <= self.events.0
    }

    pub fn are_reversed(&self) -> bool {
        self.events.1 <= self.non_events.0
    }

    /// Whether an event had probability 0, or a non-event 1.
    pub fn include_a_certain_miss(&self) -> bool {
        self.events.0 == 0.0 || self.non_events.1 == 1.0
    }

    /// Smoothed targets make a miss of every score, so for them a tiny one is as bad as zero.
    fn need_floor(&self, smooth_targets: bool) -> bool {
        let (lowest, highest) = (self.non_events.0, self.events.1);
        lowest <= if smooth_targets { 1e-30 } else { 0.0 }
            || highest == 1.0
            || self.events.0 < f64::EPSILON
            || self.non_events.1 > 1.0 - f64::EPSILON
    }

    /// Where to clamp logits so that a few far-out ones do not flatten the fit, and whether one
    /// of those was wrong.
    fn bound(&self, sample: &Sample) -> Result<Option<(f64, bool)>> {
        let worst_miss = self.non_events.1.max(-self.events.0);
        let widest = worst_miss.max(self.events.1).max(-self.non_events.0);
        if sample.kind() != ScoreKind::Logits || widest <= floor::NEAR {
            return Ok(None);
        }
        let spread = Spread::of(sample.to_rows()?.x.into_iter().map(f64::abs).collect());
        Ok(spread
            .is_far_out(widest)
            .then_some((spread.widest_ordinary, spread.is_far_out(worst_miss))))
    }
}

/// What to regress on, and how.
#[derive(Clone, Copy)]
pub(crate) struct Logistic<const N: usize> {
    pub features: [Feature; N],
    /// Platt's (1999) targets, which pull both labels in by one pseudo-count.
    pub smooth_targets: bool,
    /// Whether slopes must stay at or above zero.
    pub monotone: bool,
    /// Hold the slopes at 1 and fit only the intercept.
    pub unit_slopes: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct LogisticFit<const N: usize> {
    features: [Feature; N],
    pub intercept: f64,
    pub slopes: [f64; N],
    pub floor: f64,
    bound: Option<f64>,
    /// Of the last parameter: the last slope, or the intercept if it was fitted alone.
    pub standard_error: f64,
    total_loss: f64,
}

impl<const N: usize> Floored for LogisticFit<N> {
    fn total_loss(&self) -> f64 {
        self.total_loss
    }
}

impl<const N: usize> From<LogisticFit<N>> for BinaryMap {
    fn from(LogisticFit { features, slopes, intercept, floor, bound, .. }: LogisticFit<N>) -> Self {
        Self::Logistic {
            features: features.to_vec(),
            slopes: slopes.to_vec(),
            intercept,
            floor,
            bound,
        }
    }
}

/// Fits the model. Unless a floor is given, extreme scores get a fitted floor or a bound.
pub(crate) fn fit_logistic<const N: usize>(
    sample: &Sample,
    extremes: &Extremes,
    model: Logistic<N>,
    floor: Option<f64>,
) -> Result<LogisticFit<N>> {
    let survey = sample.survey()?;
    let (events, non_events) = (survey.events, survey.weight - survey.events);
    let targets = match model.smooth_targets {
        true => (1.0 / (non_events + 2.0), (events + 1.0) / (events + 2.0)),
        false => (0.0, 1.0),
    };
    let is_large = sample.len() > 4 * WARM_UP_ROWS;
    let thinned = if is_large { sample.thinned(WARM_UP_ROWS)? } else { Rows::default() };
    let small = thinned.sample(sample.kind(), Targets::Soft);
    let has_warm_up = !thinned.x.is_empty() && !Extremes::of(&small)?.are_separated();
    let bound = if floor.is_none() { extremes.bound(sample)? } else { None };
    // A far-out score that is right does no harm, unless its target is smoothed.
    let bound = bound.filter(|(_, was_wrong)| *was_wrong || model.smooth_targets);
    let clamp = bound.map_or(f64::INFINITY, |(bound, _)| bound);
    let on = |sample: &Sample, tolerance: f64, floor: f64, start: Option<&LogisticFit<N>>| {
        Problem::new(sample, model, targets, floor, clamp)?.solve(start, tolerance)
    };
    let on_all = |floor, start: Option<&_>| on(sample, 1e-9, floor, start);
    let on_few = |floor, start: Option<&_>| on(&small, 1e-6, floor, start);
    let takes_logs =
        sample.kind() != ScoreKind::Logits && !model.features.contains(&Feature::Score);
    let needs_floor = takes_logs && extremes.need_floor(model.smooth_targets);
    let fit = match floor.or((!needs_floor).then_some(0.0)) {
        Some(floor) => {
            on_all(floor, has_warm_up.then(|| on_few(floor, None)).transpose()?.as_ref())?
        }
        None => floor::search(has_warm_up.then_some(on_few), on_all)?,
    };
    // Far-out scores that were all right keep their order.
    Ok(LogisticFit {
        bound: bound.and_then(|(bound, was_wrong)| was_wrong.then_some(bound)),
        ..fit
    })
}

/// The mean log loss, over features moved and scaled to lie within [-1, 1].
struct Problem<'a, 'b, const N: usize> {
    sample: &'a Sample<'b>,
    model: Logistic<N>,
    /// What labels 0 and 1 stand for.
    targets: (f64, f64),
    floor: f64,
    clamp: f64,
    centres: [f64; N],
    scales: [f64; N],
}

impl<'a, 'b, const N: usize> Problem<'a, 'b, N> {
    fn new(
        sample: &'a Sample<'b>,
        model: Logistic<N>,
        targets: (f64, f64),
        floor: f64,
        clamp: f64,
    ) -> Result<Self> {
        let survey = sample.survey()?;
        // A median, since an outlier would drag the mean far from all the other rows.
        let mut probe = sample.probe(64);
        probe.sort_unstable_by(f64::total_cmp);
        let middle = probe.get(probe.len() / 2).copied().unwrap_or(survey.lowest);
        let landmarks =
            [survey.lowest, middle.clamp(survey.lowest, survey.highest), survey.highest]
                .map(|x| x.clamp(-clamp, clamp));
        let values = model.features.map(|feature| {
            vectorized!(simd => feature.of(crate::exec::load(simd, &landmarks, 0.5), sample.kind(), floor).to_array())
        });
        // A constant feature gets scale zero, and with it slope zero.
        let scales = values.map(|v| if v[2] - v[0] > 1e-190 { 1.0 / (v[2] - v[0]) } else { 0.0 });
        Ok(Self { sample, model, targets, floor, clamp, centres: values.map(|v| v[1]), scales })
    }

    fn solve(&self, start: Option<&LogisticFit<N>>, tolerance: f64) -> Result<LogisticFit<N>> {
        let survey = self.sample.survey()?;
        let rate = self.targets.0 + (self.targets.1 - self.targets.0) * survey.base_rate();
        let rate = rate.clamp(1e-300, 1.0 - f64::EPSILON);
        let flat = (rate / (1.0 - rate)).ln();
        let (intercept, slopes) = match start {
            Some(start) => (start.intercept, start.slopes),
            None if self.model.unit_slopes => (0.0, [1.0; N]),
            None => (flat, [0.0; N]),
        };
        let mut point = vec![intercept + (0..N).map(|i| slopes[i] * self.centres[i]).sum::<f64>()];
        point.extend(
            (0..N).map(|i| if self.scales[i] > 0.0 { slopes[i] / self.scales[i] } else { 0.0 }),
        );

        let fitted = if self.model.unit_slopes { 1 } else { N + 1 };
        let first_bounded = if self.model.monotone { 1 } else { fitted };
        // In units of the loss, which is tiny where events are rare.
        let gain = tolerance * rate.min(1.0 - rate);
        // A far outlier holds the steps back until its own loss has died away, and they gain
        // little meanwhile. But each moves its logit by about 1, so they are not short.
        let tolerance = Tolerance { gain, length: 1e-3 };
        let (best, at_best) =
            newton::minimize(point[..fitted].to_vec(), first_bounded, tolerance, |free| {
                let mut point = point.clone();
                point[..fitted].copy_from_slice(free);
                self.quadratic(&point, fitted)
            })?;
        point[..fitted].copy_from_slice(&best);

        let slopes = match self.model.unit_slopes {
            true => [1.0; N],
            false => std::array::from_fn(|i| point[i + 1] * self.scales[i]),
        };
        let covariance = (at_best.hessian * survey.weight).try_inverse();
        let variance =
            covariance.map_or(f64::INFINITY, |covariance| covariance[(fitted - 1, fitted - 1)]);
        Ok(LogisticFit {
            features: self.model.features,
            intercept: point[0] - (0..N).map(|i| slopes[i] * self.centres[i]).sum::<f64>(),
            slopes,
            floor: self.floor,
            bound: None,
            standard_error: variance.sqrt() * if fitted == 1 { 1.0 } else { self.scales[N - 1] },
            total_loss: at_best.value * survey.weight,
        })
    }

    /// The loss, with its derivatives in the first `size` parameters.
    fn quadratic(&self, point: &[f64], size: usize) -> Result<Quadratic> {
        let sums = self.sample.sum(|block| vectorized!(simd => self.add_up(simd, block, point)))?;
        let weight = self.sample.survey()?.weight;
        let mean = |index: usize| sums[index] / weight;
        Ok(Quadratic {
            value: mean(0),
            gradient: DVector::from_fn(size, |i, _| mean(1 + i)),
            hessian: DMatrix::from_fn(size, size, |i, j| mean(hessian_index(i.max(j), i.min(j)))),
        })
    }

    /// The loss, then three entries of the gradient and six of the Hessian.
    #[inline(always)]
    fn add_up<S: Simd>(&self, simd: S, block: &Block, point: &[f64]) -> [f64; 10] {
        let mut sums = [Lanes::splat(simd, 0.0); 10];
        let (kind, (low, high)) = (self.sample.kind(), self.targets);
        for (x, y, w) in block.lanes(simd) {
            let x = x.max(-self.clamp).min(self.clamp);
            let mut row = [Lanes::splat(simd, 1.0); 3];
            let mut logit = Lanes::splat(simd, point[0]);
            for i in 0..N {
                row[i + 1] = (self.model.features[i].of(x, kind, self.floor) - self.centres[i])
                    * self.scales[i];
                logit = row[i + 1].mul_add(point[i + 1], logit);
            }
            let (forecast, target) = (Sigmoid::of(logit), y.mul_add(high - low, low));
            let (residual, curvature) = (w * (forecast.value - target), w * forecast.slope);
            sums[0] = w.mul_add(forecast.log_loss(target), sums[0]);
            for i in 0..=N {
                sums[1 + i] = residual.mul_add(row[i], sums[1 + i]);
                for j in 0..=i {
                    let entry = &mut sums[hessian_index(i, j)];
                    *entry = (curvature * row[i]).mul_add(row[j], *entry);
                }
            }
        }
        sums.map(|sum| sum.reduce_sum())
    }
}

#[inline(always)]
const fn hessian_index(row: usize, column: usize) -> usize {
    4 + row * (row + 1) / 2 + column
}
