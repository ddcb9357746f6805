//! Observed over expected events.

use super::{Evaluate, Figure, Shape, Slice};
use crate::Result;
use crate::data::{RowInfo, RowWeights, Sample, Targets};

options! {
    /// The events over the sum of the forecasts. It is over 1 where the forecasts are too low.
    ObservedExpected {}
}

impl Evaluate for ObservedExpected {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        let summary = slice.forecasts.summary()?;
        let terms = slice.expected_by_row()?;
        let expected =
            terms.as_ref().map_or(summary.score_sum, |terms| terms.iter().map(|term| term.1).sum());
        let observed = summary.events;
        let value = if expected > 0.0 { observed / expected } else { f64::NAN };
        let influences = slice.influences(move |block, [no, yes, leverage]| {
            for (((&p, no), yes), leverage) in block.x.iter().zip(no).zip(yes).zip(leverage) {
                (*no, *yes, *leverage) =
                    (-value * p / expected, (1.0 - value * p) / expected, p / expected);
            }
        });
        let one_event = summary.weight / slice.effective_units()? / expected;
        let least_event = slice.forecasts.info.weights.least.min(1.0) / expected;
        let of_all_rows = |mut terms: Vec<(u32, f64)>| {
            let (mut sum, size) = (slice.variance_sum()?, summary.weight);
            let of_events = slice.influences(move |_, [no, yes, leverage]| {
                no.fill(0.0);
                yes.fill(1.0 / expected);
                leverage.fill(1.0 / size);
            });
            of_events(&mut |rows| sum.add(rows.iter().copied()))?;
            terms.iter_mut().for_each(|term| term.1 *= -value / expected);
            Result::Ok(sum.finish_with(&terms))
        };
        let variance = terms.map(of_all_rows).transpose()?;
        Ok(Figure {
            variance,
            ..Figure::smooth(value, Shape::Count { one_event, least_event }, influences)
        })
    }
}

impl Slice<'_> {
    /// Under censoring, every row's weighted forecast, by its number in the whole sample. A forecast
    /// is known even where the outcome is not, so it needs no censoring weight.
    fn expected_by_row(&self) -> Result<Option<Vec<(u32, f64)>>> {
        let sample = self.forecasts;
        let Some(part) = sample.info.censoring else { return Ok(None) };
        let unit = sample.info.weights.unit;
        let weights = Vec::from_iter((0..sample.len()).map(|row| part.given_weight(row) / unit));
        let info = RowInfo::independent(RowWeights::rescaled(Some(&weights)));
        let all = Sample::of(sample.scores, (&weights).into(), Targets::Real, info);
        let parts = all.scan(Vec::new, |terms, block| {
            terms.extend(
                block
                    .row_numbers()
                    .zip(block.rows())
                    .map(|(row, (p, _, w))| (part.number(row), w * p)),
            );
        })?;
        Ok(Some(crate::exec::concat(parts)))
    }
}
