//! What a monitor keeps of its past, in bounded space, for its words and its plot.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::periods::Totals;
use crate::Result;
use crate::data::Forecasts;

/// The most points of the evidence that are kept, and of the shift with and without periods.
const POINTS: usize = 512;
const ROW_POINTS: usize = 48;

/// The shift of the log odds in some consecutive rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ShiftPoint {
    /// The cases seen at their end, or the periods before them.
    pub time: f64,
    /// The label of their first period.
    pub period: Option<Value>,
    /// NaN if they cannot show one.
    pub shift: f64,
    /// Its standard error, from the rows' own noise.
    pub error: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct History {
    pub history: Vec<[f64; 2]>,
    #[serde(default)]
    shifts: Vec<(f64, Option<Value>, Totals)>,
    #[serde(default)]
    pub swings: [bool; 2],
    #[serde(default)]
    pub certain_misses: [f64; 2],
    #[serde(default)]
    pub alarm_period: Option<Value>,
}

impl History {
    pub fn certain_misses(sample: &Forecasts) -> Result<[f64; 2]> {
        let (summary, is_counted) = (sample.summary()?, sample.info.weights.whole);
        if summary.lowest > 0.0 && summary.highest < 1.0 {
            return Ok([0.0; 2]);
        }
        sample.sum(|block| {
            let cases = |(p, y, w): (f64, f64, f64), end: f64| {
                f64::from(p == end) * (y - end).abs() * if is_counted { w } else { 1.0 }
            };
            [0.0, 1.0].map(|end| block.rows().map(|row| cases(row, end)).sum())
        })
    }

    pub fn add(
        &mut self,
        time: f64,
        ln_e_value: f64,
        totals: Totals,
        period: Option<&Value>,
        misses: [f64; 2],
        tolerance: f64,
    ) {
        crate::numeric::add_into(&mut self.certain_misses, &misses);
        let [shift, error] = totals.shift();
        if shift.abs() > tolerance + 4.0 * error {
            self.swings[usize::from(shift > 0.0)] = true;
        }
        if self.history.len() >= POINTS {
            self.history = self
                .history
                .chunks(2)
                .map(|pair| pair[usize::from(pair[pair.len() - 1][1] > pair[0][1])])
                .collect();
        }
        // The last point is replaced until it is `time / POINTS` past the one before it.
        if let [.., before, last] = self.history[..]
            && (last[0] == time || last[0] - before[0] < time / POINTS as f64)
        {
            self.history.pop();
        }
        self.history.push([time, ln_e_value]);

        match (&mut self.shifts[..], period) {
            ([.., (last, _, own)], Some(_)) if *last == time => own.add(&totals),
            ([.., (before, ..), (last, _, own)], None)
                if *last - *before < time / ROW_POINTS as f64 =>
            {
                *last = time;
                own.add(&totals);
            }
            _ => self.shifts.push((time, period.cloned(), totals)),
        }
        if period.is_some() && self.shifts.len() > POINTS {
            self.shifts.remove(0);
        } else if period.is_none() && self.shifts.len() > ROW_POINTS {
            // The two neighbours that span the fewest rows become one.
            let span = |&at: &usize| {
                self.shifts[at + 1].0
                    - at.checked_sub(1).map_or(0.0, |before| self.shifts[before].0)
            };
            let at = (0..ROW_POINTS - 1).min_by(|a, b| span(a).total_cmp(&span(b))).unwrap_or(0);
            let (.., totals) = self.shifts.remove(at);
            self.shifts[at].2.add(&totals);
        }
    }

    pub fn has_period(&self, label: &Value) -> bool {
        self.shifts.iter().any(|point| point.1.as_ref() == Some(label))
    }

    /// The label of the period that so many came before, or of the oldest that is kept.
    pub fn period_at(&self, time: f64) -> Option<Value> {
        self.shifts.iter().find(|point| point.0 >= time)?.1.clone()
    }

    pub fn points(&self) -> Vec<ShiftPoint> {
        let point = |(time, period, totals): &(f64, Option<Value>, Totals)| {
            let [shift, error] = totals.shift();
            ShiftPoint { time: *time, period: period.clone(), shift, error }
        };
        self.shifts.iter().map(point).collect()
    }

    pub fn is_possible(&self) -> bool {
        self.history.len() <= POINTS && self.shifts.len() <= POINTS
    }
}
