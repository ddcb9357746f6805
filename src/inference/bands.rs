//! Pointwise bands around a CORP reliability diagram.
//!
//! Each resample draws new outcomes for the same forecasts, and refits the isotonic curve. Where
//! outcomes are not independent draws, a confidence band resamples the units instead.

use ndarray::{Array1, s};

use super::draws::{Stream, binomial, trial};
use super::{Resampler, Resampling, binomial_interval};
use crate::data::{Data, Forecasts, Scores, Weights};
use crate::map::{Curve, smoothing_line};
use crate::numeric::RunningQuantile;
use crate::order::{self, Run, Tie, Totals, blocks_of_points};
use crate::sampling::Cases;
use crate::{Result, exec, limits};

/// A lower and an upper curve at each distinct forecast.
#[derive(Clone, Debug, PartialEq)]
pub struct Band {
    /// The distinct forecasts, in increasing order.
    pub predictions: Array1<f64>,
    /// The lower edge.
    pub lower: Array1<f64>,
    /// The upper edge.
    pub upper: Array1<f64>,
}

/// Where the diagram would lie if the forecasts were calibrated.
///
/// Each row keeps its sampling weight whatever outcome it draws.
pub fn consistency_band<'a>(
    forecasts: Scores<'a>,
    weights: Option<Weights<'a>>,
    resampling: Resampling,
) -> Result<Band> {
    let sample = Data::unlabelled(forecasts, weights)?.forecasts()?;
    let cases = checked_cases(&sample, resampling)?;
    let ties = cases.ties();
    if !sample.info.is_simple_sample() {
        let curves = resampling.run(4 * cases.rows.len(), |stream, totals: &mut Vec<Totals>| {
            let drawn = cases
                .rows
                .iter()
                .map(|row| [row.weight, row.weight * binomial(stream, 1.0, row.score)]);
            curve_of_rows(&ties, drawn, totals)
        })?;
        return band_of(&ties, &curves, resampling);
    }
    let chances: Vec<f64> = ties.iter().map(|tie| tie.score).collect();
    simulate(&ties, &chances, resampling)
}

/// Where the true reliability curve lies.
///
/// Resampling alone fails in the tails, where a block without events never gains one.
/// So the band also takes in each block's exact binomial interval.
pub fn confidence_band(sample: &Forecasts, resampling: Resampling) -> Result<Band> {
    let cases = checked_cases(sample, resampling)?;
    let ties = cases.ties();
    let blocks = order::blocks_among(&ties)?;
    let (slope, intercept) = smoothing_line(sample.summary()?.weight, 2);
    let mut chances: Vec<f64> = ties.iter().map(|tie| tie.score).collect();
    // Unlike the centered fit, this rises through the upper half of a first block without events.
    let through_means =
        blocks.iter().map(|block| (block.mean_score(), block.rate() * slope + intercept));
    Curve::through(through_means).apply(&mut chances);
    let mut band = if sample.info.is_simple_sample() {
        simulate(&ties, &chances, resampling)?
    } else {
        let weights = Vec::from_iter(cases.rows.iter().map(|row| row.weight));
        let (law, rates) = (
            Resampler::new(&weights, &cases.units),
            Vec::from_iter(cases.rows.iter().map(Tie::rate)),
        );
        let curves = resampling.run(
            4 * weights.len(),
            |stream, (drawn, totals): &mut (Vec<f64>, Vec<Totals>)| {
                law.draw(stream, drawn)?;
                curve_of_rows(
                    &ties,
                    drawn.iter().zip(&rates).map(|(&weight, rate)| [weight, weight * rate]),
                    totals,
                )
            },
        )?;
        band_of(&ties, &curves, resampling)?
    };

    let mut start = 0;
    for (block, rows) in blocks.iter().zip(cases.ranges(&blocks)) {
        let end = ties.partition_point(|tie| tie.score <= block.high);
        let size = cases.effective_size(rows)?;
        let (low, high) =
            binomial_interval(block.events * (size / block.weight), size, resampling.level);
        band.lower.slice_mut(s![start..end]).mapv_inplace(|lower| lower.min(low));
        band.upper.slice_mut(s![start..end]).mapv_inplace(|upper| upper.max(high));
        start = end;
    }
    // The curve does not fall, so a bound at one forecast holds for those beyond it.
    for index in 1..ties.len() {
        band.lower[index] = band.lower[index].max(band.lower[index - 1]);
        let mirrored = ties.len() - 1 - index;
        band.upper[mirrored] = band.upper[mirrored].min(band.upper[mirrored + 1]);
    }
    Ok(band)
}

fn checked_cases(sample: &Forecasts, resampling: Resampling) -> Result<Cases> {
    resampling.check(limits::BAND_RESAMPLES)?;
    exec::require_memory(sample.len(), 160)?;
    Cases::of(sample, "a band")
}

/// The end and the rate of each block of an isotonic fit.
type Steps = Vec<(usize, f64)>;

fn steps_of(blocks: Vec<Run>) -> Steps {
    blocks.iter().map(|block| (block.end, block.rate())).collect()
}

/// From each row's redrawn weight and events. `totals` is room to work in.
fn curve_of_rows(
    ties: &[Tie],
    mut drawn: impl ExactSizeIterator<Item = Totals>,
    totals: &mut Vec<Totals>,
) -> Result<Steps> {
    totals.clear();
    if drawn.len() == ties.len() {
        totals.extend(drawn);
    } else {
        let add = |sum: Totals, row: Totals| [sum[0] + row[0], sum[1] + row[1]];
        totals.extend(
            ties.iter().map(|tie| drawn.by_ref().take(tie.rows as usize).fold([0.0; 2], add)),
        );
    }
    blocks_of_points(totals, |&point| point).map(steps_of)
}

fn simulate(ties: &[Tie], chances: &[f64], resampling: Resampling) -> Result<Band> {
    let are_single = ties.iter().all(|tie| tie.weight == 1.0);
    let curves = resampling.run(
        2 * ties.len(),
        |stream, (ends, totals): &mut (Vec<usize>, Vec<Totals>)| {
            totals.clear();
            if are_single {
                ends.clear();
                vectorized!(_ => draw_stretches(stream, chances, ends, totals));
                let blocks = blocks_of_points(totals, |&point| point)?;
                return Ok(blocks
                    .iter()
                    .map(|block| (ends[block.end - 1], block.rate()))
                    .collect());
            }
            totals.extend(
                ties.iter()
                    .zip(chances)
                    .map(|(tie, &chance)| [tie.weight, binomial(stream, tie.weight, chance)]),
            );
            blocks_of_points(totals, |&point| point).map(steps_of)
        },
    )?;
    band_of(ties, &curves, resampling)
}

/// Draws a label for each chance. A block can end only where an event follows a non-event, so
/// this gives the end and the totals of each stretch between such places.
#[inline(always)]
fn draw_stretches(
    stream: &mut Stream,
    chances: &[f64],
    ends: &mut Vec<usize>,
    totals: &mut Vec<Totals>,
) {
    let (mut stream, mut last_label, mut events, mut closed) = (stream.clone(), 1, 0, (0, 0));
    let mut close = |end: usize, events: usize| {
        ends.push(end);
        totals.push([(end - closed.0) as i64 as f64, (events - closed.1) as i64 as f64]);
        closed = (end, events);
    };
    for (word, chances) in chances.chunks(64).enumerate() {
        let mut labels = 0u64;
        for (bit, &chance) in chances.iter().enumerate() {
            labels |= u64::from(trial(&mut stream, chance)) << bit;
        }
        let mut rises = labels & !(labels << 1 | last_label);
        while rises != 0 {
            let bit = rises.trailing_zeros();
            close(
                64 * word + bit as usize,
                events + (labels & ((1 << bit) - 1)).count_ones() as usize,
            );
            rises &= rises - 1;
        }
        (events, last_label) = (events + labels.count_ones() as usize, labels >> 63);
    }
    close(chances.len(), events);
}

fn band_of(ties: &[Tie], curves: &[Steps], resampling: Resampling) -> Result<Band> {
    // Each curve steps up only a few times, so a sweep over those steps gives the exact
    // quantiles everywhere.
    exec::require_memory(curves.iter().map(Vec::len).sum(), 64)?;
    let mut steps = Vec::new();
    for (curve, blocks) in curves.iter().enumerate() {
        let starts = [0].into_iter().chain(blocks.iter().map(|block| block.0));
        steps.extend(starts.zip(blocks).map(|(start, block)| (start, curve, block.1)));
    }
    order::sort(&mut steps, |step| step.0)?;
    let edges = exec::map(resampling.tails(), 50 * steps.len(), |share| {
        let (mut edge, mut running) =
            (Vec::with_capacity(ties.len()), RunningQuantile::new(curves.len(), share));
        for batch in steps.chunks(4096) {
            exec::checkpoint()?;
            for &(at, curve, value) in batch {
                if at > edge.len() {
                    edge.resize(at, running.value());
                }
                running.raise(curve, value);
            }
        }
        edge.resize(ties.len(), running.value());
        Ok(edge)
    })?;
    let [lower, upper] = <[_; 2]>::try_from(edges).unwrap_or_default();
    Ok(Band {
        predictions: ties.iter().map(|tie| tie.score).collect(),
        lower: lower.into(),
        upper: upper.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inference::draws::stream;
    use crate::order::pool_violators;

    #[test]
    fn stretches_have_the_blocks_of_their_labels() {
        for count in [1, 63, 64, 65, 128, 5000] {
            let chances = Vec::from_iter((0..count).map(|row| (row as f64 + 0.5) / count as f64));
            let (mut ends, mut totals, mut same) = (Vec::new(), Vec::new(), stream(2, count));
            draw_stretches(&mut stream(2, count), &chances, &mut ends, &mut totals);
            let blocks = blocks_of_points(&totals, |&point| point).unwrap();
            let labels = chances.iter().map(|&chance| [1.0, trial(&mut same, chance).into()]);
            let found =
                Vec::from_iter(blocks.iter().map(|block| (ends[block.end - 1], block.rate())));
            assert_eq!(found, steps_of(pool_violators(labels)));
        }
    }
}
