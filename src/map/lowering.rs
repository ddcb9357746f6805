//! From every kind of map to a [`Program`]. `docs/file-format.md` has the formulas.

use super::program::{Id, Operation, Program};
use super::refinement::{FLOORS, HINGES, LEAST_ENTROPY, LEAST_SPREAD, RANK_SLACK};
use super::segments::MAX_SHIFT;
use super::{
    BinaryMap, Correction, Encoding, Feature, Link, MAX_SLOPE_LOGIT, Map, OTHER_BIN, OutOfBounds,
    Refinement, Segments, Step, StepFunction, Tree, smoothing_line,
};
use crate::Result;
use crate::data::{SUM_SLACK, ScoreKind, Scores};

/// For rows of the shape and the kind of `scores`.
pub(crate) fn lower(map: &Map, segments: Option<&Segments>, scores: &Scores) -> Result<Program> {
    let (mut program, columns, kind) = (Program::default(), scores.columns(), scores.kind);
    program.require_room(4 * columns)?;
    let are_labels = matches!(map, Map::Labels { .. });
    let entries = if are_labels { kind } else { scores.entry_kind() };
    let (low, high) = entries.range().into_inner();
    let mut row = Vec::new();
    for column in 0..columns {
        let score =
            program.push(Operation::Score(if scores.event_first { 1 - column } else { column }));
        program.guards.push((score, low, high));
        row.push(match entries {
            ScoreKind::Probabilities => program.clamp(score, 0.0, 1.0),
            _ => program.clamp(score, low, high),
        });
    }
    if columns > 1 && entries == ScoreKind::Probabilities && !are_labels {
        let total = program.sum(row.clone());
        program.guards.push((total, 1.0 - SUM_SLACK, 1.0 + SUM_SLACK));
    }
    let mut outputs = match map {
        Map::Binary(map) => program.positive(map, &row, kind, false)?,
        Map::Steps(steps) => {
            if let [event] = row[..] {
                row.insert(
                    0,
                    if kind == ScoreKind::Logits {
                        program.constant(0.0)
                    } else {
                        program.one_minus(event)
                    },
                );
            }
            let base = program.steps(steps, row, kind)?;
            segments.map_or(Ok(base.clone()), |segments| program.segments(segments, base))?
        }
        Map::Labels { shared, lines } => {
            let label = |(&score, &[intercept, slope]): (&Id, &[f64; 2])| {
                let p = program.binary(shared, score, kind)?;
                let z = program.log_odds(p);
                let z = program.clamp(z, -super::labels::MAX_LOGIT, super::labels::MAX_LOGIT);
                let z = program.line(z, slope, intercept);
                Ok(program.sigmoid(z))
            };
            row.iter().zip(lines).map(label).collect::<Result<_>>()?
        }
    };
    outputs.drain(..outputs.len() - columns);
    if scores.event_first {
        outputs.reverse();
    }
    program.require_room(0)?;
    program.outputs = outputs;
    Ok(program)
}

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

    fn binary(&mut self, map: &BinaryMap, x: Id, kind: ScoreKind) -> Result<Id> {
        Ok(match map {
            BinaryMap::Curve { curve, out_of_bounds } => {
                self.require_room(8 * curve.x.len())?;
                if *out_of_bounds != OutOfBounds::Clip {
                    self.guards.push((x, *curve.admitted().start(), *curve.admitted().end()));
                }
                if let [only] = curve.y[..] {
                    return Ok(self.constant(only));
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
            BinaryMap::Bins { steps } => {
                // The least score that its own rounding carries to each edge.
                let reaches =
                    |x: f64, edge: f64| x + crate::order::edge_tolerance(x, f64::EPSILON) >= edge;
                let least = |&edge: &f64| {
                    let (mut low, mut high) = (0, edge.max(0.0).to_bits());
                    while low < high {
                        let middle = low.midpoint(high);
                        if reaches(f64::from_bits(middle), edge) {
                            high = middle
                        } else {
                            low = middle + 1
                        }
                    }
                    f64::from_bits(high)
                };
                self.step_function(
                    &StepFunction {
                        edges: steps.edges.iter().map(least).collect(),
                        values: steps.values.clone(),
                    },
                    x,
                )?
            }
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

    /// Both classes' outputs, from the event's score alone or from a pair.
    fn positive(
        &mut self,
        map: &BinaryMap,
        row: &[Id],
        kind: ScoreKind,
        clamps: bool,
    ) -> Result<Vec<Id>> {
        let score = match (row, kind) {
            (&[other, event], ScoreKind::Logits) => self.minus(event, other),
            _ => row[row.len() - 1],
        };
        let event = self.binary(map, score, kind)?;
        let event = if clamps { self.clamp(event, 0.0, 1.0) } else { event };
        Ok(vec![self.one_minus(event), event])
    }

    fn steps(&mut self, steps: &[Step], mut row: Vec<Id>, mut kind: ScoreKind) -> Result<Vec<Id>> {
        for step in steps {
            self.require_room(8 * row.len())?;
            (row, kind) = (self.step(step, &row, kind)?, step.output());
        }
        Ok(row)
    }

    fn step(&mut self, step: &Step, row: &[Id], kind: ScoreKind) -> Result<Vec<Id>> {
        let classes = row.len();
        let mut lines = |line: &dyn Fn(usize) -> (f64, f64)| {
            Vec::from_iter((0..classes).map(|k| self.line(row[k], line(k).0, line(k).1)))
        };
        let unnormalised = match step {
            Step::Log { floor } => return Ok(row.iter().map(|&p| self.ln(p, *floor)).collect()),
            Step::Softmax { temperature } => return Ok(self.softmax(row, 1.0 / temperature)),
            Step::Vector { scales, biases } => return Ok(lines(&|k| (scales[k], biases[k]))),
            Step::Matrix { matrix, biases } => {
                self.require_room(3 * matrix.len())?;
                return Ok(matrix
                    .chunks(classes)
                    .zip(biases)
                    .map(|(slopes, &bias)| self.combine(row, slopes, bias))
                    .collect());
            }
            Step::Positive { map } => return self.positive(map, row, kind, true),
            Step::Refine(refinement) => return self.refine(refinement, row, kind),
            // Keeping the leader changes only the last bit, so exports leave it out.
            Step::KeepLeader { steps } => return self.steps(steps, row.to_vec(), kind),
            Step::Smooth { size, shares } => {
                let (slope, intercept) = smoothing_line(*size, classes);
                let Some(shares) = shares else { return Ok(lines(&|_| (slope, intercept))) };
                lines(&|k| (slope, intercept * shares[k]))
            }
            Step::RestoreLeader { steps } => self.restore_leader(steps, row, kind)?,
            Step::Normalize => row.to_vec(),
            Step::Reweight { factors } => lines(&|k| (factors[k], 0.0)),
            Step::PerClass { maps } => {
                let class =
                    |(&score, map)| self.binary(map, score, kind).map(|p| self.at_least(p, 0.0));
                row.iter().zip(maps.iter().cycle()).map(class).collect::<Result<_>>()?
            }
            Step::Blend { parts } => {
                let results = parts.iter().map(|part| self.steps(&part.steps, row.to_vec(), kind));
                let (results, weights) = (
                    results.collect::<Result<Vec<_>>>()?,
                    Vec::from_iter(parts.iter().map(|part| part.weight)),
                );
                (0..classes)
                    .map(|k| {
                        self.combine(
                            &Vec::from_iter(results.iter().map(|one| one[k])),
                            &weights,
                            0.0,
                        )
                    })
                    .collect()
            }
        };
        Ok(self.normalize(&unnormalised))
    }

    /// The level is the greatest mean of the leaders and the classes at or above some class.
    fn restore_leader(&mut self, steps: &[Step], row: &[Id], kind: ScoreKind) -> Result<Vec<Id>> {
        self.require_room(row.len().saturating_mul(4 * row.len()))?;
        let (free, top) =
            (self.steps(steps, row.to_vec(), kind)?, self.push(Operation::Max(row.to_vec())));
        let [zero, one, two] = [0.0, 1.0, 2.0].map(|number| self.constant(number));
        let keys = Vec::from_iter(
            row.iter().zip(&free).map(|(&x, &q)| self.push(Operation::IfAtMost([top, x, two, q]))),
        );
        let means = Vec::from_iter(keys.iter().map(|&least| {
            let [sum, count] = [free.clone(), vec![one; row.len()]].map(|terms| {
                let members =
                    Vec::from_iter(keys.iter().zip(terms).map(|(&key, term)| {
                        self.push(Operation::IfAtMost([least, key, term, zero]))
                    }));
                self.sum(members)
            });
            self.over(sum, count)
        }));
        let level = self.push(Operation::Max(means));
        let cap = self.line(level, 1.0 - super::leader::LEAD, 0.0);
        let restored = row.iter().zip(free).map(|(&x, q)| {
            let capped = self.push(Operation::Min(vec![q, cap]));
            self.push(Operation::IfAtMost([top, x, level, capped]))
        });
        Ok(restored.collect())
    }

    fn standardize(&mut self, logs: &[Id]) -> Vec<Id> {
        let share = vec![1.0 / logs.len() as f64; logs.len()];
        let mean = self.combine(logs, &share, 0.0);
        let deviations = Vec::from_iter(logs.iter().map(|&log| self.minus(log, mean)));
        let squares = Vec::from_iter(deviations.iter().map(|&one| self.times(one, one)));
        let variance = self.combine(&squares, &share, 0.0);
        let spread = self.push(Operation::Sqrt([variance]));
        let divisor = self.line(spread, 0.5, 0.5 * LEAST_SPREAD);
        deviations.into_iter().map(|one| self.over(one, divisor)).collect()
    }

    fn refine(&mut self, refinement: &Refinement, row: &[Id], kind: ScoreKind) -> Result<Vec<Id>> {
        self.require_room(row.len().saturating_mul(2 * row.len()))?;
        let given = if kind == ScoreKind::Logits { self.softmax(row, 1.0) } else { row.to_vec() };
        let blend = self.steps(&refinement.steps, row.to_vec(), kind)?;
        let [logs, given_logs] = [(&blend, FLOORS[0]), (&given, FLOORS[1])]
            .map(|(row, floor)| Vec::from_iter(row.iter().map(|&p| self.ln(p, floor))));
        let products = Vec::from_iter(blend.iter().zip(&logs).map(|(&p, &log)| self.times(p, log)));
        let entropy = self.combine(&products, &vec![-1.0; row.len()], 0.0);
        let certainty = [self.push(Operation::Max(blend.clone())), self.ln(entropy, LEAST_ENTROPY)];
        let standards = [self.standardize(&logs), self.standardize(&given_logs)];
        let [zero, one] = [0.0, 1.0].map(|number| self.constant(number));
        let mut logits = Vec::new();
        for (class, &log) in logs.iter().enumerate() {
            let mut terms = vec![log];
            for hinge in HINGES {
                let over = self.line(log, 1.0, -hinge);
                terms.push(self.at_least(over, 0.0));
            }
            let raised = self.line(log, 1.0, RANK_SLACK);
            let ahead = Vec::from_iter(
                logs.iter()
                    .map(|&other| self.push(Operation::IfAtMost([other, raised, zero, one]))),
            );
            let ahead = self.sum(ahead);
            terms.extend([0.0, 1.0, 4.0].map(|rank| self.unless(ahead, rank, 1.0, zero)));
            terms.extend(certainty.map(|factor| self.times(log, factor)));
            terms.extend([standards[0][class], standards[1][class]]);
            let correction = self.combine(&terms, &refinement.coefficients, 0.0);
            logits.push(self.sum(vec![log, correction]));
        }
        if refinement.keeps_leader {
            let (top, none) = (self.push(Operation::Max(logs.clone())), self.constant(f64::MAX));
            let leaders = logs
                .iter()
                .zip(&logits)
                .map(|(&log, &logit)| self.push(Operation::IfAtMost([top, log, logit, none])))
                .collect();
            let cap = self.push(Operation::Min(leaders));
            logits
                .iter_mut()
                .for_each(|logit| *logit = self.push(Operation::Min(vec![*logit, cap])));
        }
        let (refined, shares) =
            (self.softmax(&logits, 1.0), [1.0 - refinement.share, refinement.share]);
        Ok(blend
            .into_iter()
            .zip(refined)
            .map(|(kept, new)| self.combine(&[kept, new], &shares, 0.0))
            .collect())
    }

    fn log_odds(&mut self, p: Id) -> Id {
        let safe = self.at_least(p, 1e-300);
        self.logit(safe, 0.0, 1e-16)
    }

    /// Another index for each value of one.
    fn recode(&mut self, index: Id, codes: impl Iterator<Item = u32>, last: u32) -> Id {
        let number = self.pick(index, codes.map(f64::from));
        self.push(Operation::Search(number, (1..=last).map(f64::from).collect()))
    }

    fn range_code(&mut self, encoding: &Encoding, mut edges: Vec<f64>) -> Id {
        let Some([low, high]) = encoding.range else {
            return self.push(Operation::Range(encoding.name.clone(), edges));
        };
        edges.insert(0, low);
        edges.push(high.next_up());
        let (index, ranges, unseen) = (
            self.push(Operation::Range(encoding.name.clone(), edges)),
            encoding.ranges() as u32,
            encoding.unseen(),
        );
        self.recode(index, [unseen].into_iter().chain(0..ranges).chain([unseen, ranges]), unseen)
    }

    /// A level that is a fraction also stands for itself in the other precision.
    fn level_code(&mut self, encoding: &Encoding) -> Id {
        let (mut levels, unseen) = (encoding.levels.clone(), encoding.unseen());
        let (twins, codes): (Vec<_>, Vec<_>) = encoding.twins().unzip();
        levels.extend(twins);
        let index = self.push(Operation::Level(encoding.name.clone(), levels));
        if codes.is_empty() {
            index
        } else {
            self.recode(index, (0..unseen).chain(codes).chain([unseen]), unseen)
        }
    }

    fn segments(&mut self, segments: &Segments, mut row: Vec<Id>) -> Result<Vec<Id>> {
        // A code counts the edges under a value, and an index those at or below it.
        let above = |encoding: &Encoding| {
            encoding
                .edges
                .as_ref()
                .map(|edges| Vec::from_iter(edges.iter().map(|edge| edge.next_up())))
        };
        let codes = Vec::from_iter(segments.features.iter().map(|one| match above(one) {
            Some(edges) => self.range_code(one, edges),
            None => self.level_code(one),
        }));
        let first = row.len() - segments.corrections.len();
        for (Correction { log_odds, lines, trees }, p) in
            segments.corrections.iter().zip(&mut row[first..])
        {
            let z = self.log_odds(*p);
            let own = self.push(Operation::Search(z, above(log_odds).unwrap_or_default()));
            let columns = Vec::from_iter(
                codes.iter().copied().chain([own]).zip(segments.features.iter().chain([log_odds])),
            );
            let mut parts = [Vec::new(), Vec::new()];
            for (&(code, _), lines) in columns.iter().zip(lines) {
                self.require_room(4 * lines.len())?;
                (0..2).for_each(|part| {
                    parts[part].push(self.pick(code, lines.iter().map(|line| line[part])))
                });
            }
            let ([mut terms, slopes], regressor) =
                (parts, self.clamp(z, -MAX_SLOPE_LOGIT, MAX_SLOPE_LOGIT));
            let slope = self.sum(slopes);
            terms.push(self.times(slope, regressor));
            terms.extend((!segments.softmax).then_some(z));
            // Trees choose by bin, of which there are few however many levels there are.
            let bin = |&(code, encoding): &(Id, &Encoding)| {
                if encoding.unseen() <= OTHER_BIN.into() {
                    return (code, encoding.unseen() as u8);
                }
                let bins = (0..=encoding.unseen()).map(|code| encoding.bin(code).into());
                (self.recode(code, bins, OTHER_BIN.into()), OTHER_BIN)
            };
            let bins = Vec::from_iter(columns.iter().map(bin));
            for tree in trees {
                self.require_room(0)?;
                terms.push(self.tree(tree, 0, &bins));
            }
            let total = self.sum(terms);
            *p = if segments.softmax {
                let shift = self.clamp(total, -MAX_SHIFT, MAX_SHIFT);
                let factor = self.push(Operation::Exp([shift]));
                self.times(*p, factor)
            } else {
                let total = self.clamp(total, -700.0, 36.0);
                self.sigmoid(total)
            };
        }
        Ok(if first == 1 { vec![self.one_minus(row[1]), row[1]] } else { self.normalize(&row) })
    }

    /// Each column has its index, and the last value of that, which stands for `OTHER_BIN`.
    fn tree(&mut self, tree: &Tree, node: usize, bins: &[(Id, u8)]) -> Id {
        let own = self.constant(tree.values[node]);
        let Some(&(column, second)) = tree.splits.get(node) else { return own };
        let (children, (index, last)) =
            ([1, 2].map(|child| self.tree(tree, 2 * node + child, bins)), bins[column]);
        let options =
            (0..last).map(|bin| children[(second >> bin & 1) as usize]).chain([own]).collect();
        self.push(Operation::Choose(index, options))
    }
}
