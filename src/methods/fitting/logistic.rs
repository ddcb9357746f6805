//! Logistic regression on one or two features of the score: Platt scaling, beta
//! calibration and the calibration slope.

use fearless_simd::prelude::*;

use super::extremes::Extremes;
use super::floor::{self, Floored};
use super::quadrature::{LEAST_ROWS, Moments, Quadrature, WIDEST_LOGIT};
use crate::data::{BLOCK, Block, Rows, Sample, ScoreKind, Targets};
use crate::exec::{LANES, load, store};
use crate::map::{BinaryMap, Feature};
use crate::numeric::logistic::{Regression, TERMS};
use crate::numeric::newton::{self, Quadratic, Tolerance};
use crate::{Error, Result};

/// The bound on Newton's predicted decrease of the mean loss, over the rarer outcome's rate.
const TOLERANCE: f64 = 1e-9;
/// A feature counts as constant if its range is under this share of its size. That happens to
/// `ln(p + floor)` when the floor is far above every score.
const MIN_RELATIVE_RANGE: f64 = 1e-10;

/// What to regress on, and how.
#[derive(Clone, Copy)]
pub(crate) struct Logistic<const N: usize> {
    pub features: [Feature; N],
    /// Platt's (1999) targets, `1 / (non-events + 2)` and `(events + 1) / (events + 2)`.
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
    /// The sum of `w q (1 - q)` over the rows, where `q` is the fitted probability.
    pub total_curvature: f64,
    /// The first feature's mean under those weights, if its slope was fitted.
    pub mean_feature: f64,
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

impl<const N: usize> LogisticFit<N> {
    /// The map, made safe for a first score of exactly 0 or 1, whose logarithm is all but infinite.
    pub fn guarded_map(self, sample: &Sample) -> Result<BinaryMap> {
        let summary = sample.summary()?;
        let gaps = [summary.lowest, 1.0 - summary.highest];
        if sample.kind() == ScoreKind::Logits || self.floor > 0.0 {
            return Ok(self.into());
        }
        // Among scores of two or three decimals, a 0 is one that is under half a step.
        let is_multiple = |step: f64| move |x: &f64| (x / step - (x / step).round()).abs() < 1e-4;
        let (mut probe, least) = (sample.probe(32), gaps[0].min(gaps[1]));
        probe.extend(gaps);
        let step = [0.01, 0.001]
            .into_iter()
            .find(|&step| least > 0.5 * step && probe.iter().all(is_multiple(step)));
        Ok(match step {
            Some(step) => BinaryMap::Clamped {
                map: Box::new(self.into()),
                range: [0.5 * step, 1.0 - 0.5 * step],
            },
            // This floor moves no fitted score's log odds by over 1e-7.
            None => Self { floor: 1e-7 * least / self.slopes.iter().sum::<f64>().max(1.0), ..self }
                .into(),
        })
    }
}

/// A sample, with what every regression on it needs.
pub(crate) struct Regressions<'a, 'b> {
    sample: &'a Sample<'b>,
    pub extremes: Extremes,
    /// Its solution is so near that one pass over the sample itself usually ends the fit.
    quadrature: Option<Quadrature<Rows>>,
}

impl<'a, 'b> Regressions<'a, 'b> {
    pub fn on(sample: &'a Sample<'b>) -> Result<Self> {
        let is_large = sample.len() >= LEAST_ROWS;
        let start = || (Extremes::NONE, is_large.then(|| Moments::new(sample.kind())));
        let parts = sample.scan_in(
            Moments::parts_for(sample.len()),
            start,
            |(extremes, moments), block| {
                *extremes = extremes.merge(Extremes::of(block));
                moments.iter_mut().for_each(|moments| moments.add_scores(block));
            },
        )?;
        let extremes = parts.iter().map(|part| part.0).fold(Extremes::NONE, Extremes::merge);
        let moments = parts.into_iter().map(|part| part.1).collect::<Option<_>>();
        let quadrature =
            moments.map(|parts| Moments::total(parts).into_quadrature()).filter(|quadrature| {
                let Rows { x, y, w } = &quadrature.fine;
                !x.is_empty()
                    && (!extremes.overlap() || Extremes::of(&Block::new(x, y, w)).overlap())
            });
        Ok(Self { sample, extremes, quadrature })
    }

    /// Unless a floor is given, extreme scores get a fitted floor or a bound.
    pub fn fit<const N: usize>(
        &self,
        model: Logistic<N>,
        floor: Option<f64>,
    ) -> Result<LogisticFit<N>> {
        let (sample, summary, kind) = (self.sample, self.sample.summary()?, self.sample.kind());
        let (events, non_events) = (summary.events, summary.weight - summary.events);
        let targets = match model.smooth_targets {
            true => (1.0 / (non_events + 2.0), (events + 1.0) / (events + 2.0)),
            false => (0.0, 1.0),
        };
        let bound = if floor.is_none() { self.extremes.bound(sample)? } else { None };
        // A far-out score that is right does no harm, unless its target is smoothed.
        let bound = bound.filter(|(_, was_wrong)| *was_wrong || model.smooth_targets);
        let clamp = bound.map_or(f64::INFINITY, |(bound, _)| bound);
        let on = |sample: &Sample, floor: f64, start: Option<&LogisticFit<N>>| {
            let objective = Objective::new(sample, model, targets, floor, clamp)?;
            match objective.solve(start) {
                // A warm start can saturate the sigmoid, where Newton's method stalls.
                Err(Error::NotConverged(_)) if start.is_some() => objective.solve(None),
                result => result,
            }
        };
        let on_all = |floor, start: Option<&_>| on(sample, floor, start);
        let widest = summary.highest.max(-summary.lowest).min(clamp);
        let quadrature = self.quadrature.as_ref().filter(|_| widest < WIDEST_LOGIT);
        let nodes = quadrature.map(|rules| rules.fine.sample(kind, Targets::Soft));
        let on_nodes =
            nodes.as_ref().map(|nodes| move |floor, start: Option<&_>| on(nodes, floor, start));

        let takes_logs = kind != ScoreKind::Logits && !model.features.contains(&Feature::Score);
        let needs_floor = takes_logs && self.extremes.need_floor(model.smooth_targets);
        let fit = match (floor.or((!needs_floor).then_some(0.0)), on_nodes.zip(quadrature)) {
            (Some(floor), _) => match on_nodes.map(|on| on(floor, None)).transpose() {
                Err(Error::NotConverged(_)) => on_all(floor, None)?,
                start => on_all(floor, start?.as_ref())?,
            },
            (None, None) => floor::search(None, &on_all)?,
            (None, Some((on_nodes, quadrature))) => {
                let near = floor::search(None, &on_nodes)?;
                let loss = |rows: &Rows| {
                    let rows = rows.sample(kind, Targets::Soft);
                    let objective = Objective::new(&rows, model, targets, near.floor, clamp)?;
                    Ok(objective
                        .quadratic(&objective.point_of(near.intercept, near.slopes), 1)?
                        .value)
                };
                match quadrature.holds_for(loss)? {
                    true => on_all(near.floor, Some(&near))?,
                    false => floor::search(Some(&on_nodes), &on_all)?,
                }
            }
        };
        // Far-out scores that were all right keep their order.
        Ok(LogisticFit {
            bound: bound.and_then(|(bound, was_wrong)| was_wrong.then_some(bound)),
            ..fit
        })
    }
}

/// The mean log loss, over features moved and scaled to lie within [-1, 1].
struct Objective<'a, 'b, const N: usize> {
    sample: &'a Sample<'b>,
    model: Logistic<N>,
    /// What labels 0 and 1 stand for.
    targets: (f64, f64),
    floor: f64,
    clamp: f64,
    centres: [f64; N],
    scales: [f64; N],
    /// A small sample's rows and features, which every step reads again.
    cached: Option<(Rows, [Vec<f64>; N])>,
}

impl<'a, 'b, const N: usize> Objective<'a, 'b, N> {
    fn new(
        sample: &'a Sample<'b>,
        model: Logistic<N>,
        targets: (f64, f64),
        floor: f64,
        clamp: f64,
    ) -> Result<Self> {
        let summary = sample.summary()?;
        // A median, since an outlier would drag the mean far from all the other rows.
        let mut probe = sample.probe(32);
        probe.sort_unstable_by(f64::total_cmp);
        let middle = probe.get(probe.len() / 2).copied().unwrap_or(summary.lowest);
        let low_middle_high =
            [summary.lowest, middle.clamp(summary.lowest, summary.highest), summary.highest]
                .map(|x| x.clamp(-clamp, clamp));
        let values = model.features.map(|feature| {
            vectorized!(simd => feature.of(load(simd, &low_middle_high, 0.5), sample.kind(), floor).to_array())
        });
        // A constant feature gets scale zero, and with it slope zero.
        let least = |v: [f64; LANES]| {
            if floor > 0.0 { MIN_RELATIVE_RANGE * v[1].abs() } else { 0.0 }.max(1e-190)
        };
        let scales = values.map(|v| if v[2] - v[0] > least(v) { 1.0 / (v[2] - v[0]) } else { 0.0 });
        let centres = values.map(|v| v[1]);
        let mut objective =
            Self { sample, model, targets, floor, clamp, centres, scales, cached: None };
        if sample.len() < LEAST_ROWS {
            let rows = sample.to_rows()?;
            let mut features = [(); N].map(|()| vec![0.0; rows.x.len()]);
            objective.write_features(
                &Block::new(&rows.x, &rows.y, &rows.w),
                features.each_mut().map(|list| &mut list[..]),
            );
            objective.cached = Some((rows, features));
        }
        Ok(objective)
    }

    fn write_features(&self, block: &Block, features: [&mut [f64]; N]) {
        let (kind, floor, clamp) = (self.sample.kind(), self.floor, self.clamp);
        for (index, out) in features.into_iter().enumerate() {
            let (feature, centre, scale) =
                (self.model.features[index], self.centres[index], self.scales[index]);
            vectorized!(simd => for (row, (x, out)) in (0..).step_by(LANES).zip(block.x.chunks(LANES).zip(out.chunks_mut(LANES))) {
                block.prefetch_after(row);
                let x = load(simd, x, 0.5).max(-clamp).min(clamp);
                store((feature.of(x, kind, floor) - centre) * scale, out);
            });
        }
    }

    fn point_of(&self, intercept: f64, slopes: [f64; N]) -> Vec<f64> {
        let mut point = vec![intercept + (0..N).map(|i| slopes[i] * self.centres[i]).sum::<f64>()];
        point.extend(
            (0..N).map(|i| if self.scales[i] > 0.0 { slopes[i] / self.scales[i] } else { 0.0 }),
        );
        point
    }

    fn solve(&self, start: Option<&LogisticFit<N>>) -> Result<LogisticFit<N>> {
        let summary = self.sample.summary()?;
        let rate = self.targets.0 + (self.targets.1 - self.targets.0) * summary.base_rate();
        let rate = rate.clamp(1e-300, 1.0 - f64::EPSILON);
        let flat = (rate / (1.0 - rate)).ln();
        let (intercept, slopes) = match start {
            Some(start) => (start.intercept, start.slopes),
            None if self.model.unit_slopes => (0.0, [1.0; N]),
            None => (flat, [0.0; N]),
        };
        let mut point = self.point_of(intercept, slopes);
        if start.is_none() {
            // Unit slopes can put the middle row's logit anywhere.
            point[0] = point[0].clamp(flat - floor::ORDINARY_LOGIT, flat + floor::ORDINARY_LOGIT);
        }

        let fitted = if self.model.unit_slopes { 1 } else { N + 1 };
        let first_bounded = if self.model.monotone { 1 } else { fitted };
        // In units of the loss, which is tiny where events are rare.
        let decrease = TOLERANCE * rate.min(1.0 - rate);
        // While one outlier dominates the Hessian, each step lowers the loss very little but moves
        // that row's logit by about 1. The bound on the length keeps the fit from stopping there.
        let tolerance = Tolerance { decrease, length: 1e-3 };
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
        let curvature = at_best.hessian[(0, 0)];
        let scaled_mean = at_best.hessian.get((1, 0)).map_or(0.0, |moment| moment / curvature);
        let covariance = (at_best.hessian * summary.weight).try_inverse();
        let variance =
            covariance.map_or(f64::INFINITY, |covariance| covariance[(fitted - 1, fitted - 1)]);
        Ok(LogisticFit {
            features: self.model.features,
            intercept: point[0] - (0..N).map(|i| slopes[i] * self.centres[i]).sum::<f64>(),
            slopes,
            floor: self.floor,
            bound: None,
            standard_error: variance.sqrt() * if fitted == 1 { 1.0 } else { self.scales[N - 1] },
            total_curvature: curvature * summary.weight,
            mean_feature: self.centres[0] + scaled_mean / self.scales[0],
            total_loss: at_best.value * summary.weight,
        })
    }

    /// The loss, with its derivatives in the first `size` parameters.
    fn quadratic(&self, point: &[f64], size: usize) -> Result<Quadratic> {
        let sums_of = |features: [&[f64]; N], labels: &[f64], weights: &[f64]| {
            let (targets, unit_weights) = (self.targets, !self.sample.info.weights.are_given());
            Regression { targets, unit_weights, ..Regression::new(features, labels, weights) }
                .sums(point)
        };
        let sums = match &self.cached {
            Some((rows, features)) => {
                sums_of(features.each_ref().map(|list| &list[..]), &rows.y, &rows.w)
            }
            None => self.sample.sum(|block| {
                let (mut features, len) = ([[0.0; BLOCK]; N], block.x.len());
                self.write_features(block, features.each_mut().map(|list| &mut list[..len]));
                sums_of(features.each_ref().map(|list| &list[..len]), block.y, block.w)
            })?,
        };
        let weight = self.sample.summary()?.weight;
        Ok(Quadratic::from_sums(&sums.map(|sum| sum / weight), TERMS, 0..size))
    }
}
