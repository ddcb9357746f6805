//! The area under the ROC curve, with the variance of DeLong, DeLong & Clarke-Pearson (1988).

use super::Estimate;
use crate::order::{Cases, Noise, Tie};

pub(crate) struct Area {
    pub value: f64,
    /// The weight of the rarer outcome.
    rarer: f64,
}

impl Area {
    /// The area, and what gives each row's influence on it, to be asked for row after row.
    pub fn with_influences(cases: &Cases) -> (Self, impl FnMut(usize) -> [f64; 2]) {
        let rows = &cases.rows[..];
        let [mut pairs, mut events, mut others] = [0.0; 3];
        for tie in rows.chunk_by(|a, b| a.score == b.score) {
            let [own_events, own_others] = outcomes(tie);
            pairs += own_events * (others + own_others / 2.0);
            (events, others) = (events + own_events, others + own_others);
        }
        let (value, [per_event, per_other]) =
            ((pairs / events / others).clamp(0.0, 1.0), [1.0 / events, 1.0 / others]);
        let (mut below, mut end, mut influence) = ([0.0; 2], 0, [0.0; 2]);
        (Self { value, rarer: events.min(others) }, move |index: usize| {
            if index == end {
                end += 1 + rows[index + 1..]
                    .iter()
                    .take_while(|row| row.score == rows[index].score)
                    .count();
                let own = outcomes(&rows[index..end]);
                influence = [
                    (1.0 - (below[0] + own[0] / 2.0) * per_event - value) * per_other,
                    ((below[1] + own[1] / 2.0) * per_other - value) * per_event,
                ];
                below = [below[0] + own[0], below[1] + own[1]];
            }
            influence
        })
    }

    /// The area's interval at any level. It is symmetric in the log odds.
    pub fn intervals(cases: &Cases) -> impl Fn(f64) -> Estimate + Send + use<> {
        let (Self { value, rarer }, mut influence) = Self::with_influences(cases);
        let mut noise = cases.noise(|index, _| influence(index));
        if noise.freedom.is_infinite() {
            // The rarer outcome's few cases are all that show the variance.
            let freedom = (rarer - 1.0).max(1.0);
            noise = Noise { variance: noise.variance * (1.0 + 1.0 / freedom), freedom };
        }
        move |level| {
            let spread = (noise.margin(level) / (value * (1.0 - value))).exp();
            let end = |ratio: f64| 1.0 / (1.0 + (1.0 - value) / value / ratio);
            Estimate { value, lower: end(1.0 / spread), upper: end(spread) }
        }
    }
}

/// The events among some rows, and the others.
#[inline(always)]
fn outcomes(rows: &[Tie]) -> [f64; 2] {
    if let [row] = rows {
        return [row.events, row.weight - row.events];
    }
    rows.iter().fold([0.0; 2], |[events, others], row| {
        [events + row.events, others + (row.weight - row.events)]
    })
}
