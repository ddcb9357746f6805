//! From every kind of map to a [`Program`]. `docs/file-format.md` has the formulas.

mod binary;
mod classes;
mod pair;
mod segments;

use super::program::{Form, Id, Operation, Program};
use super::{BinaryMap, Map, Segments, labels::MAX_LOGIT};
use crate::Result;
use crate::data::{SUM_SLACK, ScoreKind, Scores};

/// For rows of the shape and the kind of `scores`.
pub(crate) fn lower(
    map: &Map,
    segments: Option<&Segments>,
    scores: &Scores,
    form: Form,
) -> Result<Program> {
    let (mut program, columns, kind) = (Program::new(form), scores.columns(), scores.kind);
    program.require_room(4 * columns)?;
    let are_labels = matches!(map, Map::Labels { .. });
    let entries = if are_labels { kind } else { scores.entry_kind() };
    let ((low, high), given) =
        (entries.range().into_inner(), program.push(Operation::Scores(columns)));
    program.guard(given, low, high);
    let row = match entries {
        ScoreKind::Probabilities => program.clamp(given, 0.0, 1.0),
        _ => program.clamp(given, low, high),
    };
    if columns > 1 && entries == ScoreKind::Probabilities && !are_labels {
        let total = program.push(Operation::RowSum([row]));
        program.guard(total, 1.0 - SUM_SLACK, 1.0 + SUM_SLACK);
    }
    let output = match map {
        Map::Labels { shared, lines } => {
            let p = program.each_class(std::slice::from_ref(shared), row, columns, kind)?;
            let z = program.log_odds(p);
            let (z, (intercepts, slopes)) = (
                program.clamp(z, -MAX_LOGIT, MAX_LOGIT),
                lines.iter().map(|&line| <(f64, f64)>::from(line)).unzip(),
            );
            let z = program.lines(z, slopes, intercepts);
            program.sigmoid(z)
        }
        Map::Steps(steps) if columns > 2 => {
            let base = program.steps(steps, row, columns, kind)?;
            segments.map_or(Ok(base), |segments| program.correct_classes(segments, base))?
        }
        _ => {
            let mut event = program.event_probability(map, row, scores)?;
            if let Some(segments) = segments {
                event = program.correct_event(segments, event)?;
            }
            let mut both = vec![program.one_minus(event), event].split_off(2 - columns);
            if scores.event_first {
                both.reverse();
            }
            program.stack(both)
        }
    };
    program.require_room(0)?;
    program.outputs = if form == Form::Tensors { vec![output] } else { program.entries(output) };
    program.extent = map.binary().and_then(extent);
    Ok(program)
}

fn extent(map: &BinaryMap) -> Option<[f64; 2]> {
    let ends = |knots: &[f64]| Some([*knots.first()?, *knots.last()?]);
    match map {
        BinaryMap::Curve { curve, .. } => ends(&curve.x),
        BinaryMap::Spline { spline, .. } => ends(&spline.basis.knots),
        BinaryMap::VennAbers { lower, .. } => ends(&lower.edges),
        _ => None,
    }
}

impl Program {
    fn log_odds(&mut self, p: Id) -> Id {
        let safe = self.at_least(p, 1e-300);
        self.logit(safe, 0.0, 1e-16)
    }
}
