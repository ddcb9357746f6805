//! The area under the risk-coverage curve.

use super::auc::{by_outcome, influences_of_ties};
use super::{Evaluate, Figure, Shape, Slice};
use crate::Result;
use crate::data::{Sample, Task};
use crate::measure::RiskCoverage;
use crate::sampling::{Cases, Influence};

options! {
    /// Of the predicted class. Lower is better.
    Aurc {}
}

impl Evaluate for Aurc {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        let of = |top: &Sample| Ok((RiskCoverage::of(top)?.area, slice.sort(top)));
        let (area, sorted) = match slice.data {
            Some(data) if data.task() == Task::Binary => {
                data.class_forecasts()?.with_top_label(1, |top| of(top))?
            }
            Some(_) => of(slice.forecasts)?,
            None => return Ok(Figure::bare(f64::NAN)),
        };
        let sorted = sorted?;
        let influences = Box::new(move |receive: &mut (dyn FnMut(&[Influence]) + Send)| {
            influences(&sorted, receive);
            Ok(())
        });
        Ok(Figure::smooth(area, Shape::LogOdds, influences))
    }
}

/// The area is the mean of `-ln u` over the errors, where `u` is the coverage at which an answer is
/// given. A row adds its own such term, and raises `u` for all that are less sure.
fn influences((cases, places): &(Cases, Vec<u32>), receive: &mut dyn FnMut(&[Influence])) {
    let [errors, right] = by_outcome(&cases.rows);
    let size = errors + right;
    let integral = |u: f64| u - u * u.max(f64::MIN_POSITIVE).ln();
    // From the least sure up: each tie's coverages, its error rate and its mean of `-ln u`.
    let ties = || {
        cases.rows.chunk_by(|a, b| a.score == b.score).scan(1.0, |upper: &mut f64, tie| {
            let [errors, right] = by_outcome(tie);
            let share = ((errors + right) / size).max(f64::MIN_POSITIVE);
            let (to, from) = (upper.max(share), (*upper - share).max(0.0));
            *upper = from;
            let rate = errors / size / share;
            Some((tie, from, to, rate, (integral(to) - integral(from)) / share))
        })
    };
    let area: f64 = ties().map(|(_, from, to, rate, mean)| (to - from) * rate * mean).sum();
    let mut raised = 0.0;
    let changes = ties().map(|(tie, from, to, rate, mean)| {
        let shared = errors / size - area - raised - rate * (mean + to.ln());
        raised += rate * (to / from).ln();
        (tie, [(shared + mean) / size, shared / size])
    });
    influences_of_ties(changes, places, [size.recip(); 2], receive);
}
