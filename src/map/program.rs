//! A map as a list of primitive operations on one row, which exporters print.

use std::collections::HashMap;

use serde::Serialize;

use crate::data::Level;
use crate::numeric::EXP_UNDERFLOW;
use crate::{Result, limits};

/// An operation's place in its program. Operands come before their users.
pub(super) type Id = usize;

/// Every operand is in its operation's domain, and every result is finite, whatever the input.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "op", content = "of", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operation {
    /// The score in this column.
    Score(usize),
    Constant(f64),
    Sum(Vec<Id>),
    Max(Vec<Id>),
    Min(Vec<Id>),
    Subtract([Id; 2]),
    Multiply([Id; 2]),
    Divide([Id; 2]),
    Exp([Id; 1]),
    Ln([Id; 1]),
    Sqrt([Id; 1]),
    /// The third if the first is at most the second, and else the fourth.
    IfAtMost([Id; 4]),
    /// An index: how many of the rising edges are at or below the operand.
    Search(Id, Vec<f64>),
    /// The option at an index.
    Choose(Id, Vec<Id>),
    /// An index: how many of the edges are at or below a feature, or one more than all if it is missing.
    Range(String, Vec<f64>),
    /// An index: a feature's place among the levels, or their number if it has none.
    Level(String, Vec<Level>),
}

/// What a calibrator computes.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Program {
    pub operations: Vec<Operation>,
    /// One for each column of scores.
    pub outputs: Vec<Id>,
    /// The outputs hold only where each of these values lies within its bounds.
    pub guards: Vec<(Id, f64, f64)>,
    #[serde(skip)]
    constants: HashMap<u64, Id>,
    #[serde(skip)]
    size: usize,
}

impl Program {
    pub(super) fn push(&mut self, operation: Operation) -> Id {
        self.size += match &operation {
            Operation::Choose(_, list) | Operation::Sum(list) => list.len(),
            _ => 1,
        };
        self.operations.push(operation);
        self.operations.len() - 1
    }

    /// Refuses a program that `more` operations would make too large.
    pub(super) fn require_room(&self, more: usize) -> Result<()> {
        ensure!(
            self.size.saturating_add(more) <= limits::EXPORT_SIZE,
            Unsuitable,
            "this calibrator is too large to export: over {} operations; serve its saved file \
             with the wheel or the Rust crate, or fit a simpler one",
            limits::EXPORT_SIZE
        );
        Ok(())
    }

    pub(super) fn constant(&mut self, value: f64) -> Id {
        if let Some(&id) = self.constants.get(&value.to_bits()) {
            return id;
        }
        let id = self.push(Operation::Constant(value));
        *self.constants.entry(value.to_bits()).or_insert(id)
    }

    pub(super) fn sum(&mut self, terms: Vec<Id>) -> Id {
        match terms[..] {
            [] => self.constant(0.0),
            [only] => only,
            _ => self.push(Operation::Sum(terms)),
        }
    }

    pub(super) fn minus(&mut self, a: Id, b: Id) -> Id {
        self.push(Operation::Subtract([a, b]))
    }

    pub(super) fn times(&mut self, a: Id, b: Id) -> Id {
        self.push(Operation::Multiply([a, b]))
    }

    pub(super) fn over(&mut self, a: Id, b: Id) -> Id {
        self.push(Operation::Divide([a, b]))
    }

    pub(super) fn line(&mut self, x: Id, slope: f64, intercept: f64) -> Id {
        self.combine(&[x], &[slope], intercept)
    }

    pub(super) fn combine(&mut self, xs: &[Id], slopes: &[f64], intercept: f64) -> Id {
        let mut terms = Vec::new();
        for (&x, &slope) in xs.iter().zip(slopes).filter(|term| *term.1 != 0.0) {
            let factor = self.constant(slope);
            terms.push(if slope == 1.0 { x } else { self.times(x, factor) });
        }
        terms.extend((intercept != 0.0).then(|| self.constant(intercept)));
        self.sum(terms)
    }

    pub(super) fn one_minus(&mut self, x: Id) -> Id {
        let one = self.constant(1.0);
        self.minus(one, x)
    }

    pub(super) fn at_least(&mut self, x: Id, low: f64) -> Id {
        let low = self.constant(low);
        self.push(Operation::Max(vec![x, low]))
    }

    pub(super) fn clamp(&mut self, x: Id, low: f64, high: f64) -> Id {
        let (raised, high) = (self.at_least(x, low), self.constant(high));
        self.push(Operation::Min(vec![raised, high]))
    }

    /// `value` where `x` is at most `bound`, and else `other`.
    pub(super) fn unless(&mut self, x: Id, bound: f64, value: f64, other: Id) -> Id {
        let [bound, value] = [bound, value].map(|number| self.constant(number));
        self.push(Operation::IfAtMost([x, bound, value, other]))
    }

    pub(super) fn pick(&mut self, index: Id, values: impl IntoIterator<Item = f64>) -> Id {
        let options = Vec::from_iter(values.into_iter().map(|value| self.constant(value)));
        if options.iter().all(|&id| id == options[0]) {
            options[0]
        } else {
            self.push(Operation::Choose(index, options))
        }
    }

    /// Of a number up to 0. Some engines raise an error where it would underflow.
    pub(super) fn exp(&mut self, x: Id) -> Id {
        let safe = self.at_least(x, EXP_UNDERFLOW);
        let power = self.push(Operation::Exp([safe]));
        self.unless(x, EXP_UNDERFLOW.next_down(), 0.0, power)
    }

    /// `ln(x + floor)`, which is finite at 0 as the crate's own is.
    pub(super) fn ln(&mut self, x: Id, floor: f64) -> Id {
        let raised = self.line(x, 1.0, floor);
        if floor > 0.0 {
            return self.push(Operation::Ln([raised]));
        }
        let safe = self.unless(raised, 0.0, 1.0, raised);
        let log = self.push(Operation::Ln([safe]));
        self.unless(raised, 0.0, -1077.0 * std::f64::consts::LN_2, log)
    }

    pub(super) fn sigmoid(&mut self, z: Id) -> Id {
        let (safe, one) = (self.clamp(z, EXP_UNDERFLOW, 50.0), self.constant(1.0));
        let negated = self.line(safe, -1.0, 0.0);
        let odds = self.push(Operation::Exp([negated]));
        let total = self.sum(vec![one, odds]);
        self.over(one, total)
    }

    /// `ln((p + floor) / (1 - p + floor))`, with the denominator at least `least`.
    pub(super) fn logit(&mut self, p: Id, floor: f64, least: f64) -> Id {
        let (top, rest) = (self.line(p, 1.0, floor), self.one_minus(p));
        let rest = self.line(rest, 1.0, floor);
        let bottom = self.at_least(rest, least);
        let odds = self.over(top, bottom);
        self.ln(odds, 0.0)
    }

    /// Of numbers that are not negative. A row of zeros becomes uniform.
    pub(super) fn normalize(&mut self, row: &[Id]) -> Vec<Id> {
        let total = self.sum(row.to_vec());
        let divisor = self.unless(total, 0.0, 1.0, total);
        let share = |&value: &Id| {
            let share = self.over(value, divisor);
            self.unless(total, 0.0, 1.0 / row.len() as f64, share)
        };
        row.iter().map(share).collect()
    }

    pub(super) fn softmax(&mut self, row: &[Id], scale: f64) -> Vec<Id> {
        let top = self.push(Operation::Max(row.to_vec()));
        let powers = Vec::from_iter(row.iter().map(|&z| {
            let depth = self.minus(z, top);
            let scaled = self.line(depth, scale, 0.0);
            self.exp(scaled)
        }));
        let total = self.sum(powers.clone());
        powers.into_iter().map(|power| self.over(power, total)).collect()
    }
}
