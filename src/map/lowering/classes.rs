//! Steps on a vector of class scores.

use crate::Result;
use crate::data::ScoreKind;
use crate::map::leader::LEAD;
use crate::map::program::{Form, Id, Operation, Program};
use crate::map::refinement::{FLOORS, HINGES, LEAST_ENTROPY, LEAST_SPREAD, RANK_SLACK};
use crate::map::{Refinement, Step, smoothing_line};

impl Program {
    pub(super) fn steps(
        &mut self,
        steps: &[Step],
        mut row: Id,
        classes: usize,
        mut kind: ScoreKind,
    ) -> Result<Id> {
        for step in steps {
            self.require_room(8 * classes)?;
            (row, kind) = (self.step(step, row, classes, kind)?, step.output());
        }
        Ok(row)
    }

    pub(super) fn step(
        &mut self,
        step: &Step,
        row: Id,
        classes: usize,
        kind: ScoreKind,
    ) -> Result<Id> {
        let unnormalised = match step {
            Step::Log { floor } => return Ok(self.ln(row, *floor)),
            Step::Softmax { temperature } => return Ok(self.softmax(row, 1.0 / temperature)),
            Step::Vector { scales, biases } => {
                return Ok(self.lines(row, scales.clone(), biases.clone()));
            }
            Step::Matrix { matrix, biases } => {
                self.require_room_for_pairs(classes)?;
                let terms =
                    [Operation::Product(row, matrix.clone()), Operation::Constants(biases.clone())];
                let terms = terms.map(|term| self.push(term));
                return Ok(self.sum(terms.into()));
            }
            Step::Positive { .. } => {
                refuse!(Unsuitable, "a two-class map within a refinement cannot be exported")
            }
            Step::Refine(refinement) => return self.refine(refinement, row, classes, kind),
            // Keeping the leader changes only the last bit, so exports leave it out.
            Step::KeepLeader { steps } => return self.steps(steps, row, classes, kind),
            Step::Smooth { size, shares } => {
                let (slope, intercept) = smoothing_line(*size, classes);
                let Some(shares) = shares else { return Ok(self.line(row, slope, intercept)) };
                self.lines(
                    row,
                    vec![slope; classes],
                    shares.iter().map(|share| intercept * share).collect(),
                )
            }
            Step::RestoreLeader { steps } => self.restore_leader(steps, row, classes, kind)?,
            Step::Normalize => row,
            Step::Reweight { factors } => {
                let factors = self.push(Operation::Constants(factors.clone()));
                self.times(row, factors)
            }
            Step::PerClass { maps } => {
                let each = self.each_class(maps, row, classes, kind)?;
                self.at_least(each, 0.0)
            }
            Step::Blend { parts } => {
                let results = parts.iter().map(|part| self.steps(&part.steps, row, classes, kind));
                let results = results.collect::<Result<Vec<_>>>()?;
                self.combine(&results, &Vec::from_iter(parts.iter().map(|part| part.weight)), 0.0)
            }
        };
        Ok(self.normalize(unnormalised, classes))
    }

    /// The level is the greatest mean of the leaders and the classes at or above some class.
    fn restore_leader(
        &mut self,
        steps: &[Step],
        row: Id,
        classes: usize,
        kind: ScoreKind,
    ) -> Result<Id> {
        self.require_room_for_pairs(classes)?;
        let (free, top) =
            (self.steps(steps, row, classes, kind)?, self.push(Operation::RowMax([row])));
        let (two, ones) = (self.constant(2.0), self.push(Operation::Constants(vec![1.0; classes])));
        let keys = self.push(Operation::IfAtMost([top, row, two, free]));
        let [sums, counts] =
            [free, ones].map(|terms| self.push(Operation::SumAtLeast([keys, terms])));
        let means = self.over(sums, counts);
        let level = self.push(Operation::RowMax([means]));
        let cap = self.line(level, 1.0 - LEAD, 0.0);
        let capped = self.push(Operation::Min(vec![free, cap]));
        Ok(self.push(Operation::IfAtMost([top, row, level, capped])))
    }

    fn mean(&mut self, row: Id, classes: usize) -> Id {
        let total = self.push(Operation::RowSum([row]));
        self.line(total, 1.0 / classes as f64, 0.0)
    }

    fn standardize(&mut self, logs: Id, classes: usize) -> Id {
        let mean = self.mean(logs, classes);
        let deviations = self.minus(logs, mean);
        let squares = self.times(deviations, deviations);
        let variance = self.mean(squares, classes);
        let spread = self.push(Operation::Sqrt([variance]));
        let divisor = self.line(spread, 0.5, 0.5 * LEAST_SPREAD);
        self.over(deviations, divisor)
    }

    /// Whether each class is among the first, the first two and the first five.
    fn ranks(&mut self, logs: Id, classes: usize) -> [Id; 3] {
        let (raised, [zero, one]) =
            (self.line(logs, 1.0, RANK_SLACK), [0.0, 1.0].map(|number| self.constant(number)));
        if self.form == Form::Tensors {
            return [0, 1, 4].map(|rank| {
                if rank < classes { self.push(Operation::Reaches(logs, raised, rank)) } else { one }
            });
        }
        let each = self.entries(raised);
        let count_ahead = |own| {
            let ahead = self.push(Operation::IfAtMost([logs, own, zero, one]));
            self.push(Operation::RowSum([ahead]))
        };
        let counts = Vec::from_iter(each.into_iter().map(count_ahead));
        let ahead = self.stack(counts);
        [0.0, 1.0, 4.0].map(|rank| self.unless(ahead, rank, 1.0, zero))
    }

    fn refine(
        &mut self,
        refinement: &Refinement,
        row: Id,
        classes: usize,
        kind: ScoreKind,
    ) -> Result<Id> {
        self.require_room_for_pairs(classes)?;
        let given = if kind == ScoreKind::Logits { self.softmax(row, 1.0) } else { row };
        let blend = self.steps(&refinement.steps, row, classes, kind)?;
        let (logs, given_logs) = (self.ln(blend, FLOORS[0]), self.ln(given, FLOORS[1]));
        let products = self.times(blend, logs);
        let total = self.push(Operation::RowSum([products]));
        let entropy = self.line(total, -1.0, 0.0);
        let certainty = [self.push(Operation::RowMax([blend])), self.ln(entropy, LEAST_ENTROPY)];
        // `max(log - hinge, 0)` is `max(log, hinge)` less a constant, which the softmax ignores.
        let mut terms = vec![logs];
        terms.extend(HINGES.map(|hinge| self.at_least(logs, hinge)));
        terms.extend(self.ranks(logs, classes));
        terms.extend(certainty.map(|factor| self.times(logs, factor)));
        terms.extend([logs, given_logs].map(|own| self.standardize(own, classes)));
        let mut coefficients = refinement.coefficients;
        coefficients[0] += 1.0;
        let mut logits = self.combine(&terms, &coefficients, 0.0);
        if refinement.keeps_leader {
            let (top, none, negated) = (
                self.push(Operation::RowMax([logs])),
                self.constant(f64::MIN),
                self.line(logits, -1.0, 0.0),
            );
            let leaders = self.push(Operation::IfAtMost([top, logs, negated, none]));
            let least = self.push(Operation::RowMax([leaders]));
            let cap = self.line(least, -1.0, 0.0);
            logits = self.push(Operation::Min(vec![logits, cap]));
        }
        let refined = self.softmax(logits, 1.0);
        Ok(self.combine(&[blend, refined], &[1.0 - refinement.share, refinement.share], 0.0))
    }
}
