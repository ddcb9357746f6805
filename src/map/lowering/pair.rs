//! Steps on two classes, as formulas for the event's probability alone.
//!
//! Each uses its input as few times as it can, so that the whole is one short SQL expression.

use crate::Result;
use crate::data::{ScoreKind, Scores};
use crate::map::leader::LEAD;
use crate::map::program::{Id, Operation, Program};
use crate::map::{Map, Step, smoothing_line};

#[derive(Clone, Copy)]
struct Pair {
    other: Id,
    event: Id,
    /// Whether they are probabilities that sum to 1 exactly.
    is_normalized: bool,
}

impl Program {
    pub(super) fn event_probability(&mut self, map: &Map, row: Id, scores: &Scores) -> Result<Id> {
        let (kind, first) = (scores.kind, usize::from(scores.event_first));
        let pair = match (scores.columns(), kind) {
            (1, ScoreKind::Logits) => {
                Pair { other: self.constant(0.0), event: row, is_normalized: false }
            }
            (1, _) => self.pair_of(row),
            _ => {
                let [other, event] =
                    [first, 1 - first].map(|column| self.push(Operation::Entry(row, column)));
                Pair { other, event, is_normalized: false }
            }
        };
        match map {
            Map::Steps(steps) => Ok(self.pair_steps(steps, pair, kind)?.event),
            Map::Binary(map) => {
                let score = self.score_of(pair, kind);
                self.binary(map, score, kind)
            }
            Map::Labels { .. } => unreachable!("labels have no one event"),
        }
    }

    fn pair_of(&mut self, event: Id) -> Pair {
        Pair { other: self.one_minus(event), event, is_normalized: true }
    }

    /// The event's probability, or its logit less the other's.
    fn score_of(&mut self, pair: Pair, kind: ScoreKind) -> Id {
        let is_zero = matches!(self.operations[pair.other], Operation::Constant(0.0));
        if kind == ScoreKind::Logits && !is_zero {
            self.minus(pair.event, pair.other)
        } else {
            pair.event
        }
    }

    /// `event / (other + event)` of numbers up to 1. Two zeros give a half.
    fn share(&mut self, other: Id, event: Id) -> Id {
        let [other, event] = [other, event].map(|own| self.at_least(own, 1e-300));
        let (one, odds) = (self.constant(1.0), self.over(other, event));
        let total = self.sum(vec![one, odds]);
        self.over(one, total)
    }

    fn pair_steps(&mut self, steps: &[Step], mut pair: Pair, mut kind: ScoreKind) -> Result<Pair> {
        for step in steps {
            (pair, kind) = (self.pair_step(step, pair, kind)?, step.output());
        }
        Ok(pair)
    }

    fn pair_step(&mut self, step: &Step, pair: Pair, kind: ScoreKind) -> Result<Pair> {
        let Pair { other, event, is_normalized } = pair;
        let plain = |[other, event]: [Id; 2]| Ok(Pair { other, event, is_normalized: false });
        let event = match step {
            Step::Log { floor } => return plain([other, event].map(|p| self.ln(p, *floor))),
            Step::Vector { scales, biases } => {
                return plain(
                    [(other, 0), (event, 1)].map(|(z, k)| self.line(z, scales[k], biases[k])),
                );
            }
            Step::KeepLeader { steps } => return self.pair_steps(steps, pair, kind),
            Step::Normalize if is_normalized => return Ok(pair),
            Step::Normalize => self.share(other, event),
            Step::Softmax { temperature } => {
                let z = self.score_of(pair, kind);
                let z = self.line(z, 1.0 / temperature, 0.0);
                self.sigmoid(z)
            }
            Step::Positive { map } => {
                let score = self.score_of(pair, kind);
                let p = self.binary(map, score, kind)?;
                self.clamp(p, 0.0, 1.0)
            }
            Step::PerClass { maps } => {
                let (other, event) = (
                    self.binary(&maps[0], other, kind)?,
                    self.binary(&maps[maps.len() - 1], event, kind)?,
                );
                self.share(other, event)
            }
            // A factor of 0 would need more care.
            Step::Reweight { factors } if !factors.contains(&0.0) => {
                let most = factors[0].max(factors[1]);
                let [other, event] =
                    [(other, 0), (event, 1)].map(|(p, k)| self.line(p, factors[k] / most, 0.0));
                self.share(other, event)
            }
            Step::Smooth { size, shares } if is_normalized => {
                let ((slope, intercept), shares) =
                    (smoothing_line(*size, 2), shares.as_deref().unwrap_or(&[1.0; 2]));
                let total = slope + intercept * (shares[0] + shares[1]);
                self.line(event, slope / total, intercept * shares[1] / total)
            }
            Step::Blend { parts } => {
                let events =
                    parts.iter().map(|part| Ok(self.pair_steps(&part.steps, pair, kind)?.event));
                let (events, total) = (
                    events.collect::<Result<Vec<_>>>()?,
                    parts.iter().map(|part| part.weight).sum::<f64>(),
                );
                self.combine(
                    &events,
                    &Vec::from_iter(parts.iter().map(|part| part.weight / total)),
                    0.0,
                )
            }
            Step::RestoreLeader { steps } => {
                let (free, lead) = (self.pair_steps(steps, pair, kind)?.event, 1.0 / (2.0 - LEAD));
                // A bound for where the event leads, where the two tie, and where the other leads.
                let [low, high] = [[lead, 0.5, 0.0], [1.0, 0.5, 1.0 - lead]].map(|bounds| {
                    let [ahead, level, behind] = bounds.map(|bound| self.constant(bound));
                    let not_ahead = self.push(Operation::IfAtMost([other, event, level, behind]));
                    self.push(Operation::IfAtMost([event, other, not_ahead, ahead]))
                });
                let raised = self.push(Operation::Max(vec![free, low]));
                self.push(Operation::Min(vec![raised, high]))
            }
            _ => {
                let row = self.stack(vec![other, event]);
                let row = self.step(step, row, 2, kind)?;
                return plain([0, 1].map(|class| self.push(Operation::Entry(row, class))));
            }
        };
        Ok(self.pair_of(event))
    }
}
