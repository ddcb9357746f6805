//! Means over the rows: proper scores and accuracy.

use super::slice::BlockInfluences;
use super::{Evaluate, Figure, MeanScore, Shape, Slice};
use crate::data::{BLOCK, Block, Data, Task};
use crate::loss::{self, ScoringRule};
use crate::{Result, measure};

impl Evaluate for MeanScore {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        let (rule, sample, size) = (self.score, slice.forecasts, slice.size()?);
        // With soft outcomes, the two outcomes' losses are needed apart.
        let is_of_classes = |data: &&Data| {
            !measure::is_scored_as_binary(data, rule) && !sample.summary().is_ok_and(|all| all.soft)
        };
        let mean = slice.data.map_or_else(
            || loss::mean_score(sample, rule),
            |data| measure::mean_score(data, rule),
        )?;
        let influences = match slice.data.filter(is_of_classes) {
            Some(data) => {
                slice.influences_on_mean(loss::row_losses(&data.class_forecasts()?, rule)?, mean)?
            }
            None => slice.influences(move |block, [no, yes, leverage]| {
                loss::losses_by_outcome(sample, block, rule, [no, yes]);
                no.iter_mut().chain(yes).for_each(|loss| *loss = (*loss - mean) / size);
                leverage.fill(1.0 / size);
            }),
        };
        Ok(Figure::smooth(mean, Shape::Log, influences))
    }
}

options! {
    /// The share of the cases whose likeliest class is the true one. Of equals, the first counts.
    Accuracy {}
}

impl Evaluate for Accuracy {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        // The event of a top label is being right.
        let is_top_label = slice.data.is_some_and(|data| data.task() == Task::Multiclass);
        let predicts_event = move |p: f64| f64::from(is_top_label || p > 0.5);
        let right = |(p, y, w): (f64, f64, f64)| w * (1.0 - (predicts_event(p) - y).abs());
        let size = slice.size()?;
        let value =
            (slice.forecasts.sum(|block| [block.rows().map(right).sum()])?[0] / size).min(1.0);
        let influences = slice.influences(move |block, [no, yes, leverage]| {
            for ((&p, no), yes) in block.x.iter().zip(no).zip(yes) {
                (*no, *yes) =
                    ((1.0 - predicts_event(p) - value) / size, (predicts_event(p) - value) / size);
            }
            leverage.fill(1.0 / size);
        });
        Ok(Figure::smooth(
            value,
            Shape::Proportion { most_cases: slice.effective_units()? },
            influences,
        ))
    }
}

options! {
    /// `1 - B / U`, where `B` is the Brier score and `U` that of always forecasting the base rates.
    ScaledBrier {}
}

impl Evaluate for ScaledBrier {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        // The influence of a row with the losses `b` and `u` is `(u B / U - b) / U`, over the size.
        let size = slice.size()?;
        if let Some(data) = slice.data.filter(|data| data.task() == Task::Multiclass) {
            let sample = data.class_forecasts()?;
            let rates = Vec::from_iter(sample.class_weights.iter().map(|weight| weight / size));
            let uncertainty = 1.0 - crate::numeric::dot(&rates, &rates);
            let ratio = measure::brier_score(data)? / uncertainty;
            let mut terms = loss::row_losses(&sample, ScoringRule::Brier)?;
            for (row, term) in terms.iter_mut().enumerate() {
                let rate = rates.get(sample.label(row) as usize).unwrap_or(&0.0);
                *term = ((2.0 - uncertainty - 2.0 * rate) * ratio - *term) / uncertainty;
            }
            return Ok(skill(ratio, slice.influences_on_mean(terms, 0.0)?));
        }
        let rate = slice.forecasts.summary()?.base_rate();
        let uncertainty = rate * (1.0 - rate);
        let ratio = loss::mean_score(slice.forecasts, ScoringRule::Brier)? / uncertainty;
        let of_block = move |block: &Block, [no, yes, leverage]: &mut BlockInfluences| {
            let change = |p: f64, y: f64| {
                ((rate - y).powi(2) * ratio - (p - y).powi(2)) / uncertainty / size
            };
            block
                .x
                .iter()
                .zip(no)
                .zip(yes)
                .for_each(|((&p, no), yes)| (*no, *yes) = (change(p, 0.0), change(p, 1.0)));
            *leverage = [1.0 / size; BLOCK];
        };
        Ok(skill(ratio, slice.influences(of_block)))
    }
}

/// With one class there is no uncertainty, and so no skill to measure.
fn skill(ratio: f64, influences: super::Influences) -> Figure {
    Figure::smooth(
        if ratio.is_finite() { 1.0 - ratio } else { f64::NAN },
        Shape::LogOfComplement,
        influences,
    )
}
