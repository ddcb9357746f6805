//! Maps of one score.

use crate::Result;
use crate::data::ScoreKind;
use crate::map::program::{Form, Id, Operation, Program};
use crate::map::{BinaryMap, Curve, Feature, Link, OutOfBounds, StepFunction};
use crate::order::edge_tolerance;

impl Program {
    /// The interval that `x` lies in, and its position there from 0 to 1.
    fn locate(&mut self, knots: &[f64], x: Id) -> (Id, Id) {
        let last = knots.len() - 1;
        let interval = self.push(Operation::Search(x, knots[1..last].to_vec()));
        let inside = self.clamp(x, knots[0], knots[last]);
        // Halves cannot overflow, but would lose the last bit of the tiniest knots.
        let scale = if (knots[last] - knots[0]).is_finite() { 1.0 } else { 0.5 };
        let inside = self.line(inside, scale, 0.0);
        let left = self.pick(interval, knots[..last].iter().map(|knot| knot * scale));
        let width =
            self.pick(interval, knots.windows(2).map(|pair| pair[1] * scale - pair[0] * scale));
        let way = self.minus(inside, left);
        (interval, self.over(way, width))
    }

    fn step_function(&mut self, steps: &StepFunction, x: Id) -> Result<Id> {
        self.require_room(2 * steps.values.len())?;
        let index = self.push(Operation::Search(x, steps.edges.clone()));
        Ok(self.pick(index, steps.values.iter().copied()))
    }

    fn feature(&mut self, feature: Feature, score: Id, kind: ScoreKind, floor: f64) -> Id {
        let is_negative = feature == Feature::LogNegative;
        match (feature, kind) {
            (Feature::Score, _) | (Feature::Logit, ScoreKind::Logits) => score,
            (Feature::Logit, _) => self.logit(score, floor, 1e-280),
            (_, ScoreKind::Logits) => {
                let (negated, zero) = (self.line(score, -1.0, 0.0), self.constant(0.0));
                let depth = self.push(Operation::Min(vec![score, negated]));
                let power = self.exp(depth);
                let tail = self.ln(power, 1.0);
                let side = self.push(if is_negative {
                    Operation::Max(vec![score, zero])
                } else {
                    Operation::Min(vec![score, zero])
                });
                self.combine(&[side, tail], &[1.0, if is_negative { 1.0 } else { -1.0 }], 0.0)
            }
            _ => {
                let p = if is_negative { self.one_minus(score) } else { score };
                let log = self.ln(p, floor);
                self.line(log, if is_negative { -1.0 } else { 1.0 }, 0.0)
            }
        }
    }

    pub(super) fn binary(&mut self, map: &BinaryMap, x: Id, kind: ScoreKind) -> Result<Id> {
        Ok(match map {
            BinaryMap::Curve { curve, out_of_bounds } => {
                self.require_room(8 * curve.x.len())?;
                if *out_of_bounds != OutOfBounds::Clip {
                    self.guard(x, *curve.admitted().start(), *curve.admitted().end());
                }
                if let [only] = curve.y[..] {
                    return Ok(self.constant(only));
                }
                if self.form == Form::Sql && curve.x.iter().all(|x| x.abs() < 1e300) {
                    return Ok(self.push(Operation::Interpolate(x, curve.clone())));
                }
                let (interval, position) = self.locate(&curve.x, x);
                let from = self.pick(interval, curve.y[..curve.y.len() - 1].iter().copied());
                let rise = self.pick(interval, curve.y.windows(2).map(|pair| pair[1] - pair[0]));
                let gain = self.times(position, rise);
                self.sum(vec![from, gain])
            }
            BinaryMap::Shifted { map, odds } => {
                let p = self.binary(map, x, kind)?;
                let p = self.clamp(p, 0.0, 1.0);
                let (top, rest) = (self.line(p, *odds, 0.0), self.one_minus(p));
                let total = self.sum(vec![top, rest]);
                self.over(top, total)
            }
            BinaryMap::Clamped { map, range: [low, high] } => {
                let x = self.clamp(x, *low, *high);
                self.binary(map, x, kind)?
            }
            BinaryMap::Steps { steps } => self.step_function(steps, x)?,
            BinaryMap::Bins { steps } => self.step_function(&with_plain_edges(steps), x)?,
            BinaryMap::VennAbers { lower, upper } => {
                let (low, high) = (self.step_function(lower, x)?, self.step_function(upper, x)?);
                let total = self.combine(&[low, high], &[-1.0, 1.0], 1.0);
                let total = self.at_least(total, f64::MIN_POSITIVE);
                self.over(high, total)
            }
            BinaryMap::Logistic { features, slopes, intercept, floor, bound } => {
                let x = bound.map_or(x, |bound| self.clamp(x, -bound, bound));
                let terms = Vec::from_iter(
                    features.iter().map(|&feature| self.feature(feature, x, kind, *floor)),
                );
                let z = self.combine(&terms, slopes, *intercept);
                self.sigmoid(z)
            }
            BinaryMap::Spline { spline, link, clip } => {
                let (interval, position) = self.locate(&spline.basis.knots, x);
                // Its powers must not underflow.
                let position = self.at_least(position, 1e-30);
                let mut value = self.constant(0.0);
                for power in (0..=spline.basis.degree).rev() {
                    let coefficient =
                        self.pick(interval, spline.polynomials().iter().map(|one| one[power]));
                    let raised = self.times(value, position);
                    value = self.sum(vec![raised, coefficient]);
                }
                match link {
                    Link::Logit => self.sigmoid(value),
                    Link::Identity if *clip => self.clamp(value, 0.0, 1.0),
                    Link::Identity => value,
                }
            }
        })
    }

    /// Each entry of a vector through its own map, or all through one.
    pub(super) fn each_class(
        &mut self,
        maps: &[BinaryMap],
        row: Id,
        classes: usize,
        kind: ScoreKind,
    ) -> Result<Id> {
        fn plain_curve(map: &BinaryMap) -> Option<&Curve> {
            match map {
                BinaryMap::Curve { curve, out_of_bounds: OutOfBounds::Clip }
                    if curve.x.iter().all(|x| x.abs() < 1e300) =>
                {
                    Some(curve)
                }
                _ => None,
            }
        }
        match (self.form, maps, maps.iter().map(plain_curve).collect::<Option<Vec<_>>>()) {
            (Form::Tensors, [shared], _) => self.binary(shared, row, kind),
            (Form::Tensors, _, Some(curves)) => Ok(self.curves(&curves, row)),
            _ => {
                let class = |(class, map)| {
                    let score =
                        if classes == 1 { row } else { self.push(Operation::Entry(row, class)) };
                    self.binary(map, score, kind)
                };
                let each =
                    (0..classes).zip(maps.iter().cycle()).map(class).collect::<Result<_>>()?;
                Ok(self.stack(each))
            }
        }
    }

    /// A curve for each class. Each has a flat piece before its first knot and after its last.
    fn curves(&mut self, curves: &[&Curve], row: Id) -> Id {
        let pieces = self
            .push(Operation::SearchEach(row, curves.iter().map(|curve| curve.x.clone()).collect()));
        let mut look_up = |table: &dyn Fn(&Curve) -> Vec<f64>| {
            self.push(Operation::LookUpEach(
                pieces,
                curves.iter().map(|curve| table(curve)).collect(),
            ))
        };
        let starts = |list: &[f64]| [&list[..1], list].concat();
        let steps = |list: &[f64], flat: f64| {
            Vec::from_iter(
                [flat]
                    .into_iter()
                    .chain(list.windows(2).map(|pair| pair[1] - pair[0]))
                    .chain([flat]),
            )
        };
        let (left, from) = (look_up(&|curve| starts(&curve.x)), look_up(&|curve| starts(&curve.y)));
        let (width, rise) =
            (look_up(&|curve| steps(&curve.x, 1.0)), look_up(&|curve| steps(&curve.y, 0.0)));
        let way = self.minus(row, left);
        let position = self.over(way, width);
        let gain = self.times(position, rise);
        self.sum(vec![from, gain])
    }
}

/// The same bins with plain edges. An engine cannot say that a score came in single precision, so
/// each such number that lies on an edge by its own rounding gets a step to itself.
fn with_plain_edges(bins: &StepFunction) -> StepFunction {
    let bin = |x: f64| {
        let epsilon = if f64::from(x as f32) == x { f32::EPSILON.into() } else { 0.0 };
        let x = x + edge_tolerance(x, epsilon);
        bins.values[bins.edges.partition_point(|&edge| edge <= x + edge_tolerance(x, f64::EPSILON))]
    };
    let mut changes = Vec::new();
    for &edge in &bins.edges {
        // The least score that its own rounding carries to the edge.
        let (mut low, mut high) = (0, edge.max(0.0).to_bits());
        while low < high {
            let (middle, x) = (low.midpoint(high), f64::from_bits(low.midpoint(high)));
            (low, high) = if x + edge_tolerance(x, f64::EPSILON) >= edge {
                (low, middle)
            } else {
                (middle + 1, high)
            };
        }
        let singles =
            std::iter::successors(Some(edge as f32), |single| Some(single.next_down())).take(3);
        changes.extend(
            singles.map(f64::from).chain([f64::from_bits(high)]).flat_map(|x| [x, x.next_up()]),
        );
    }
    changes.sort_by(f64::total_cmp);
    changes.dedup();
    StepFunction::new(bins.values[0], changes.into_iter().map(|x| (x, bin(x))))
}
