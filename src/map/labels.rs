//! Maps of independent labels.

use super::{BinaryMap, log_odds};
use crate::data::{BLOCK, Scores};
use crate::numeric::to_probabilities;
use crate::{Result, exec};

/// A shared map's 0 and 1 count as these log odds, so that they cannot rule a label's line.
pub(super) const MAX_LOGIT: f64 = 36.0;

pub(crate) fn label_log_odds(p: f64) -> f64 {
    if p.is_nan() { p } else { log_odds(p).clamp(-MAX_LOGIT, MAX_LOGIT) }
}

/// Checks scores with a column for each label, and writes their probabilities row after row.
pub(crate) fn apply_labels(
    shared: &BinaryMap,
    lines: &[[f64; 2]],
    scores: &Scores,
    out: &mut [f64],
) -> Result<()> {
    let tasks =
        exec::chunks(0..scores.rows(), BLOCK / 4).zip(out.chunks_mut(BLOCK / 4 * lines.len()));
    exec::map(tasks, 16 * scores.rows() * lines.len(), |(rows, out)| {
        let mut values = vec![0.0; rows.len()];
        for (label, [intercept, slope]) in lines.iter().enumerate() {
            let column = Scores::new(scores.table.single(label), scores.kind).named(scores.names);
            let certain = column
                .read_binary(rows.clone(), &mut values)
                .map_err(|error| error.in_column(label))?;
            shared.round_to_edges(&mut values, scores.epsilon);
            shared.apply(&mut values, scores.kind)?;
            values.iter_mut().for_each(|p| *p = intercept + slope * label_log_odds(*p));
            to_probabilities(&mut values);
            certain.into_iter().for_each(|(row, probability)| values[row] = probability);
            out[label..]
                .iter_mut()
                .step_by(lines.len())
                .zip(&values)
                .for_each(|(out, value)| *out = *value);
        }
        Ok(())
    })?;
    Ok(())
}
