//! Observed over expected events.

use super::{Evaluate, Figure, Shape, Slice};
use crate::Result;

options! {
    /// The events over the sum of the forecasts. It is over 1 where the forecasts are too low.
    ObservedExpected {}
}

impl Evaluate for ObservedExpected {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        let summary = slice.forecasts.summary()?;
        let (observed, expected) = (summary.events, summary.score_sum);
        let value = if expected > 0.0 { observed / expected } else { f64::NAN };
        let influences = slice.influences(move |block, [no, yes, leverage]| {
            for (((&p, no), yes), leverage) in block.x.iter().zip(no).zip(yes).zip(leverage) {
                (*no, *yes, *leverage) =
                    (-value * p / expected, (1.0 - value * p) / expected, p / expected);
            }
        });
        let one_event = summary.weight / slice.effective_units()? / expected;
        let least_event = slice.forecasts.info.weights.least.min(1.0) / expected;
        Ok(Figure::smooth(value, Shape::Count { one_event, least_event }, influences))
    }
}
