//! Piecewise-linear and piecewise-constant functions of one score.

use serde::{Deserialize, Serialize};

use crate::Result;

/// Searches run side by side, so that one's loads hide the latency of another's.
const SEARCHES: usize = 8;

/// For each value, how many of the sorted `edges` are at or below it.
#[inline(always)]
fn ranks<const N: usize>(edges: &[f64], values: &[f64; N]) -> [usize; N] {
    let (mut found, mut size) = ([0; N], edges.len() + 1);
    while size > 1 {
        let half = size / 2;
        for (rank, &value) in found.iter_mut().zip(values) {
            let middle = *rank + half;
            // SAFETY: `rank + size <= edges.len() + 1` throughout, and `1 <= half < size`.
            let edge = unsafe { *edges.get_unchecked(middle - 1) };
            *rank = std::hint::select_unpredictable(edge <= value, middle, *rank);
        }
        size -= half;
    }
    found
}

/// Replaces each value with `at(rank, value)`, where `rank` counts the edges up to it.
#[inline(always)]
pub(super) fn map_ranked(edges: &[f64], values: &mut [f64], mut at: impl FnMut(usize, f64) -> f64) {
    let (groups, rest) = values.as_chunks_mut::<SEARCHES>();
    for group in groups {
        let found = ranks(edges, group);
        group.iter_mut().zip(found).for_each(|(value, rank)| *value = at(rank, *value));
    }
    rest.iter_mut().for_each(|value| *value = at(ranks(edges, &[*value])[0], *value));
}

/// How far `value` is from `left` towards `right`, safe from overflow.
#[inline(always)]
pub(super) fn share_of_way(left: f64, value: f64, right: f64) -> f64 {
    let width = right - left;
    if width <= f64::MAX {
        (value - left) / width
    } else {
        (value / 2.0 - left / 2.0) / (right / 2.0 - left / 2.0)
    }
}

/// How far a number may be from itself in the other of single and double precision. Steps keep this
/// far from the values that a fit saw. Whole numbers that both hold exactly are the same in both.
pub(crate) fn single_rounding(value: f64) -> f64 {
    let is_exact = value.fract() == 0.0 && value.abs() <= f64::from(1 << f32::MANTISSA_DIGITS);
    if is_exact || value.abs() > f32::MAX.into() {
        0.0
    } else {
        value.abs() * f64::from(f32::EPSILON)
    }
}

pub(super) fn check_increasing(name: &str, values: &[f64]) -> Result<()> {
    let valid = values.iter().all(|value| value.is_finite()) && values.is_sorted_by(|a, b| a < b);
    ensure!(valid, Format, "its {name} are not in increasing order");
    Ok(())
}

/// What a curve does with a score beyond its knots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutOfBounds {
    /// Give the value at the nearest knot.
    #[default]
    Clip,
    /// Give NaN.
    Nan,
    /// Return an error.
    Raise,
}

/// Linear between knots, and constant beyond them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Curve {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
}

impl Curve {
    /// The curve through points in score order, without the knots inside its flat stretches.
    pub(crate) fn through(points: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut curve = Self { x: Vec::new(), y: Vec::new() };
        for (x, y) in points {
            match (&mut curve.x[..], &curve.y[..]) {
                ([.., last], _) if *last >= x => {}
                ([.., last], &[.., before, latest]) if before == y && latest == y => *last = x,
                _ => {
                    curve.x.push(x);
                    curve.y.push(y);
                }
            }
        }
        curve
    }

    pub(crate) fn map_values(mut self, change: impl Fn(f64) -> f64) -> Self {
        self.y.iter_mut().for_each(|value| *value = change(*value));
        self
    }

    /// The knots' range, with the scores that differ from an end only by single precision.
    pub(crate) fn admitted(&self) -> std::ops::RangeInclusive<f64> {
        let (first, last) = (self.x[0], self.x[self.x.len() - 1]);
        first - single_rounding(first)..=last + single_rounding(last)
    }

    /// The curve of probabilities whose odds are so many times higher. That bends each line, so
    /// it gets more knots, which keep within a thousandth of the bend.
    pub(crate) fn with_odds_times(&self, odds: f64) -> Self {
        let divisor = |p: f64| p * odds + (1.0 - p);
        let line = |(x, y): (&[f64], &[f64])| {
            let (&[left, right], &[from, to]) = (pair(x, 0), pair(y, 0));
            let growth = (divisor(to) / divisor(from)).ln();
            let count = (growth.abs() / 0.06).ceil().max(1.0);
            // At even steps in the logarithm of the divisor.
            let shares = (1..count as usize)
                .map(move |step| (growth * step as f64 / count).exp_m1() / growth.exp_m1());
            shares
                .map(move |share| {
                    (left * (1.0 - share) + right * share, from + share * (to - from))
                })
                .chain([(right, to)])
        };
        let points = [(self.x[0], self.y[0])]
            .into_iter()
            .chain(self.x.windows(2).zip(self.y.windows(2)).flat_map(line));
        Self::through(points.map(|(x, p)| (x, super::times_odds(p, odds))))
    }

    pub(crate) fn clipped(self) -> Self {
        self.map_values(|value| value.clamp(0.0, 1.0))
    }

    pub(crate) fn apply(&self, values: &mut [f64]) {
        let (x, y) = (&self.x[..], &self.y[..self.x.len()]);
        if x.len() == 1 {
            return values.fill(y[0]);
        }
        let inner_knots = &x[1..x.len() - 1];
        map_ranked(inner_knots, values, |rank, value| {
            let (&[left, right], &[from, to]) = (pair(x, rank), pair(y, rank));
            let share = share_of_way(left, value, right);
            // Under 1 the sum cannot round past `to`, so the result stays monotone.
            let between = from + (if share > 0.0 { share } else { 0.0 }) * (to - from);
            std::hint::select_unpredictable(share < 1.0, between, to)
        });
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (knots, values) = (self.x.len(), self.y.len());
        ensure!(
            knots == values && knots > 0,
            Format,
            "a curve has {knots} knots and {values} values"
        );
        check_increasing("knots", &self.x)?;
        super::check_coefficients("curve's values", &self.y)
    }
}

#[inline(always)]
fn pair(values: &[f64], first: usize) -> &[f64; 2] {
    values[first..].first_chunk().expect("a rank among inner knots has a knot on each side")
}

/// A step function: `values[k]` holds where `k` of the edges are at or below the score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StepFunction {
    pub edges: Vec<f64>,
    pub values: Vec<f64>,
}

impl StepFunction {
    /// Starts at `first`, and takes each new value from its edge on.
    pub(crate) fn new(first: f64, changes: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut steps = Self { edges: vec![], values: vec![first] };
        for (edge, value) in changes {
            if steps.values.last() != Some(&value) && edge.is_finite() {
                steps.edges.push(edge);
                steps.values.push(value);
            }
        }
        steps
    }

    pub(crate) fn apply(&self, values: &mut [f64]) {
        map_ranked(&self.edges, values, |rank, _| self.values[rank]);
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (edges, values) = (self.edges.len(), self.values.len());
        ensure!(
            values == edges + 1,
            Format,
            "a step function has {edges} edges and {values} values"
        );
        let probabilities = self.values.iter().all(|value| (0.0..=1.0).contains(value));
        ensure!(probabilities, Format, "a step function has values outside [0, 1]");
        check_increasing("edges", &self.edges)
    }
}
