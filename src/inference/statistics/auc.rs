//! The area under the ROC curve, with the variance of DeLong, DeLong & Clarke-Pearson (1988).

use super::{Evaluate, Figure, Shape, Slice};
use crate::data::{BLOCK, ClassSample, Sample, ScoreKind, Scores, Targets, Task};
use crate::order::Tie;
use crate::sampling::{Cases, Influence};
use crate::{Result, exec};

options! {
    /// The chance that an event has a higher score than a non-event, with ties counting half. Past
    /// two classes, it is the mean over the classes that occur, each against the rest.
    Auc {}
}

impl Evaluate for Auc {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        if let Some(data) = slice.data.filter(|data| data.task() == Task::Multiclass) {
            return mean_over_classes(slice, &data.class_forecasts()?);
        }
        let summary = slice.forecasts.summary()?;
        let is_saturated = slice.forecasts.scores.given == ScoreKind::Logits
            && (summary.lowest == 0.0 || summary.highest > 1.0 - 1e-9);
        // The sigmoid ties logits that are far out, so there they are ranked as they are.
        let of_logits = is_saturated.then(|| sort_logits(slice)).transpose()?;
        let area = Area::of(&of_logits.as_ref().map_or_else(|| slice.sorted(), Ok)?.0.rows);
        let influences = Box::new(move |receive: &mut (dyn FnMut(&[Influence]) + Send)| {
            area.influences(of_logits.as_ref().map_or_else(|| slice.sorted(), Ok)?, receive);
            Ok(())
        });
        Ok(Figure::smooth(area.value, Shape::LogOdds, influences))
    }
}

fn sort_logits(slice: &Slice) -> Result<(Cases, Vec<u32>)> {
    let sample = slice.forecasts;
    exec::require_memory(sample.len(), 16)?;
    let start = || [(); 2].map(|()| vec![0.0; sample.len()]);
    let mut parts = sample.scan_in(1, start, |[logits, targets], block| {
        let mut own = [0.0; BLOCK];
        sample.log_odds(block, 0.0, &mut own);
        for (index, row) in block.row_numbers().enumerate() {
            (logits[row], targets[row]) = (own[index], block.y[index]);
        }
    })?;
    let [logits, targets] = parts.swap_remove(0);
    slice.sort(&Sample::of(
        Scores::new(&logits, ScoreKind::Scores),
        (&targets).into(),
        Targets::Soft,
        sample.info,
    ))
}

fn mean_over_classes<'a>(slice: &'a Slice, sample: &ClassSample) -> Result<Figure<'a>> {
    exec::require_memory(sample.len(), 4 * sample.classes() + 16)?;
    let (kept, size) = (slice.forecasts.kept_rows()?, sample.size());
    let areas = sample.map_classes(|class, forecasts| {
        if !(0.0 < sample.class_weights[class] && sample.class_weights[class] < size) {
            return Ok(None);
        }
        let sorted = Cases::unpooled(forecasts, "an interval")?;
        // Single precision halves the memory, and is ample for a standard error.
        let (area, mut changes) = (Area::of(&sorted.0.rows), vec![0f32; kept.len()]);
        area.influences(&sorted, &mut |rows| {
            for row in rows {
                changes[row.row] = (row.change[usize::from(row.weights[1] > 0.0)] * size) as f32;
            }
        });
        Ok(Some((area.value, changes)))
    })?;
    let areas = Vec::from_iter(areas.into_iter().flatten());
    let (count, mut terms) = (areas.len() as f64, vec![0.0; sample.len()]);
    for (_, changes) in &areas {
        kept.iter()
            .zip(changes)
            .for_each(|(&row, &change)| terms[row] += f64::from(change) / count);
    }
    let value = areas.iter().map(|area| area.0).sum::<f64>() / count;
    Ok(Figure::smooth(value, Shape::LogOdds, slice.influences_on_mean(terms, 0.0)?))
}

#[derive(Clone, Copy)]
struct Area {
    value: f64,
    /// The weight of the non-events, and of the events.
    weights: [f64; 2],
}

impl Area {
    /// Of rows in score order.
    fn of(rows: &[Tie]) -> Self {
        let [mut pairs, mut others, mut events] = [0.0; 3];
        for [own_others, own_events] in rows.chunk_by(|a, b| a.score == b.score).map(by_outcome) {
            pairs += own_events * (others + own_others / 2.0);
            (others, events) = (others + own_others, events + own_events);
        }
        Self { value: (pairs / events / others).clamp(0.0, 1.0), weights: [others, events] }
    }

    /// A row's influence is the share of the other outcome that it is ranked rightly against (its
    /// placement value) less the area, over the weight of its own outcome.
    fn influences(&self, sorted: &(Cases, Vec<u32>), receive: &mut dyn FnMut(&[Influence])) {
        let leverage @ [per_other, per_event] = self.weights.map(f64::recip);
        let mut below = [0.0; 2];
        let changes = sorted.0.rows.chunk_by(|a, b| a.score == b.score).map(|tie| {
            let own = by_outcome(tie);
            let change = [
                (1.0 - (below[1] + own[1] / 2.0) * per_event - self.value) * per_other,
                ((below[0] + own[0] / 2.0) * per_other - self.value) * per_event,
            ];
            below = [below[0] + own[0], below[1] + own[1]];
            (tie, change)
        });
        influences_of_ties(changes, &sorted.1, leverage, receive);
    }
}

/// Gives each row its tie's change, a block at a time. `places` numbers the sorted rows, if need be.
#[inline(always)]
pub(super) fn influences_of_ties<'a>(
    changes: impl Iterator<Item = (&'a [Tie], [f64; 2])>,
    places: &[u32],
    leverage: [f64; 2],
    receive: &mut dyn FnMut(&[Influence]),
) {
    let (mut index, mut batch) = (0, Vec::new());
    for (tie, change) in changes {
        for one in tie {
            let row = places.get(index).map_or(index, |&place| place as usize);
            batch.push(Influence { row, weights: one.by_outcome(), change, leverage });
            index += 1;
            if batch.len() == BLOCK {
                receive(&batch);
                batch.clear();
            }
        }
    }
    receive(&batch);
}

/// The weight of the non-events among some rows, and of the events.
#[inline(always)]
pub(super) fn by_outcome(rows: &[Tie]) -> [f64; 2] {
    rows.iter().map(Tie::by_outcome).fold([0.0; 2], |sum, own| [sum[0] + own[0], sum[1] + own[1]])
}
