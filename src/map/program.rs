//! A map as a list of primitive operations on one row, which exporters print.
//!
//! A value is one number, or a vector with an entry for each class. Arithmetic is entry by entry,
//! and a number stands for each entry.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Curve, Tree};
use crate::data::Level;
use crate::numeric::EXP_UNDERFLOW;
use crate::{Result, limits};

/// An operation's place in its program. Operands come before their users.
pub(super) type Id = usize;

/// What the engine that runs a program works on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Form {
    /// A column for each number: the program has no vectors.
    #[default]
    Columns,
    /// The same, and a curve is one operation, since few dialects can look up a table.
    Sql,
    /// Tensors: the classes stay an axis, and the trees are one operation.
    Tensors,
}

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
    /// An index: the entry of a table at another index.
    Recode(Id, Vec<u32>),
    /// In [`Form::Sql`]: a curve's value.
    Interpolate(Id, Curve),
    /// The rest are in [`Form::Tensors`] only. This is the vector of all the scores.
    Scores(usize),
    Constants(Vec<f64>),
    /// A vector of these numbers.
    Stack(Vec<Id>),
    /// One entry of a vector.
    Entry(Id, usize),
    RowSum([Id; 1]),
    RowMax([Id; 1]),
    /// A square matrix, row by row, times a vector.
    Product(Id, Vec<f64>),
    /// 1 where an entry of the second is at least the first's largest, second largest and so on, from 0.
    Reaches(Id, Id, usize),
    /// For each entry of the first, the sum of the second over the entries where the first is as large.
    SumAtLeast([Id; 2]),
    /// As `Search`, with edges for each class.
    SearchEach(Id, Vec<Vec<f64>>),
    /// The entry of each class's table at its index.
    LookUpEach(Id, Vec<Vec<f64>>),
    /// The sum of some trees' values, from each column's bin.
    Trees(Vec<Id>, Vec<Tree>),
}

impl Operation {
    fn entrywise_operands(&mut self) -> &mut [Id] {
        match self {
            Self::Sum(ids) | Self::Max(ids) | Self::Min(ids) => ids,
            Self::Subtract(ids) | Self::Multiply(ids) | Self::Divide(ids) => ids,
            Self::Exp(ids) | Self::Ln(ids) | Self::Sqrt(ids) => ids,
            Self::IfAtMost(ids) => ids,
            _ => &mut [],
        }
    }
}

/// What a calibrator computes.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Program {
    pub operations: Vec<Operation>,
    /// One for each column of scores, or in [`Form::Tensors`] a vector of them.
    pub outputs: Vec<Id>,
    /// The outputs hold only where each of these values lies within its bounds.
    pub guards: Vec<(Id, f64, f64)>,
    /// Of a curve over scores of any scale, the least and the greatest that it tells apart.
    pub extent: Option<[f64; 2]>,
    #[serde(skip)]
    pub(super) form: Form,
    #[serde(skip)]
    constants: HashMap<u64, Id>,
    #[serde(skip)]
    size: usize,
}

impl Program {
    pub(super) fn new(form: Form) -> Self {
        Self { form, ..Self::default() }
    }

    pub(super) fn push(&mut self, operation: Operation) -> Id {
        if self.form != Form::Tensors
            && let Some(id) = self.unrolled(&operation)
        {
            return id;
        }
        self.size += match &operation {
            Operation::Choose(_, list) | Operation::Sum(list) => list.len(),
            Operation::Product(_, matrix) => matrix.len(),
            Operation::LookUpEach(_, tables) => tables.iter().map(Vec::len).sum(),
            _ => 1,
        };
        self.operations.push(operation);
        self.operations.len() - 1
    }

    /// Where there are no vectors, each is kept as the `Stack` of its entries, which nothing prints.
    pub(super) fn entries(&self, id: Id) -> Vec<Id> {
        if let Operation::Stack(entries) = &self.operations[id] {
            entries.clone()
        } else {
            vec![id]
        }
    }

    /// An operation on vectors, as operations on their entries. `None` if it is on numbers.
    fn unrolled(&mut self, operation: &Operation) -> Option<Id> {
        use Operation::*;
        let entries: Vec<Id> = match operation {
            Scores(count) => (0..*count).map(|column| self.push(Score(column))).collect(),
            Constants(values) => values.iter().map(|&value| self.constant(value)).collect(),
            Entry(id, index) => return Some(self.entries(*id)[*index]),
            RowSum([id]) => return Some(self.sum(self.entries(*id))),
            RowMax([id]) => return Some(self.push(Max(self.entries(*id)))),
            Product(id, matrix) => {
                let row = self.entries(*id);
                matrix.chunks(row.len()).map(|slopes| self.combine(&row, slopes, 0.0)).collect()
            }
            SumAtLeast([keys, terms]) => {
                let (zero, each) = (self.constant(0.0), self.entries(*keys));
                let total = |key| {
                    let members = self.push(IfAtMost([key, *keys, *terms, zero]));
                    self.push(RowSum([members]))
                };
                each.into_iter().map(total).collect()
            }
            _ => {
                let mut own = operation.clone();
                let given =
                    Vec::from_iter(own.entrywise_operands().iter().map(|&id| self.entries(id)));
                let width = given.iter().map(Vec::len).max().filter(|&width| width > 1)?;
                let entry = |class: usize| {
                    own.entrywise_operands()
                        .iter_mut()
                        .zip(&given)
                        .for_each(|(id, entries)| *id = entries[class % entries.len()]);
                    self.push(own.clone())
                };
                (0..width).map(entry).collect()
            }
        };
        Some(self.stack(entries))
    }

    pub(super) fn stack(&mut self, entries: Vec<Id>) -> Id {
        if let [only] = entries[..] { only } else { self.push(Operation::Stack(entries)) }
    }

    /// Says that the outputs hold only where each entry of a value lies within some bounds.
    pub(super) fn guard(&mut self, id: Id, low: f64, high: f64) {
        self.guards.extend(self.entries(id).into_iter().map(|entry| (entry, low, high)));
    }

    /// Refuses a step whose work is the square of the classes, where that must be written out.
    pub(super) fn require_room_for_pairs(&self, classes: usize) -> Result<()> {
        self.require_room(if self.form == Form::Tensors {
            0
        } else {
            classes.saturating_mul(4 * classes)
        })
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
        // SQL's CASE evaluates only the branch that it takes.
        let safe =
            if self.form == Form::Sql { raised } else { self.unless(raised, 0.0, 1.0, raised) };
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

    /// `slopes * x + intercepts`, entry by entry.
    pub(super) fn lines(&mut self, x: Id, slopes: Vec<f64>, intercepts: Vec<f64>) -> Id {
        let [slopes, intercepts] =
            [slopes, intercepts].map(|list| self.push(Operation::Constants(list)));
        let scaled = self.times(x, slopes);
        self.sum(vec![scaled, intercepts])
    }

    /// Of a vector that is not negative. A row of zeros becomes uniform.
    pub(super) fn normalize(&mut self, row: Id, classes: usize) -> Id {
        let total = self.push(Operation::RowSum([row]));
        let (zero, divisor) = (self.constant(0.0), self.unless(total, 0.0, 1.0, total));
        let (share, uniform) =
            (self.over(row, divisor), self.unless(total, 0.0, 1.0 / classes as f64, zero));
        self.sum(vec![share, uniform])
    }

    pub(super) fn softmax(&mut self, row: Id, scale: f64) -> Id {
        let top = self.push(Operation::RowMax([row]));
        let depths = self.minus(row, top);
        let scaled = self.line(depths, scale, 0.0);
        let powers = self.exp(scaled);
        let total = self.push(Operation::RowSum([powers]));
        self.over(powers, total)
    }
}
