//! Pointwise bands around a CORP reliability diagram.
//!
//! Each resample draws new outcomes for the same forecasts, and refits the isotonic curve. Where
//! outcomes are not independent draws, a confidence band resamples the units instead.

use ndarray::{Array1, s};

use super::draws::{Stream, binomial};
use super::{Resampler, Resampling, binomial_interval};
use crate::data::{Data, Forecasts, Scores, Weights};
use crate::map::{Curve, smoothing_line};
use crate::numeric::RunningQuantile;
use crate::order::{self, Cases, Run, Tie, pav, pool_violators};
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
    if !Cases::are_counted(&sample) {
        let redraw = |stream: &mut Stream, row: &Tie| {
            [row.weight, row.weight * binomial(stream, 1.0, row.score)]
        };
        let curves = resampling.run(4 * cases.rows.len(), |stream, (): &mut ()| {
            Ok(curve_of_rows(&cases, cases.rows.iter().map(|row| redraw(stream, row))))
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
    let blocks = pav(&ties, |tie| tie.into());
    let (slope, intercept) = smoothing_line(sample.survey()?.weight, 2);
    let mut chances: Vec<f64> = ties.iter().map(|tie| tie.score).collect();
    // Unlike the centered fit, this rises through the upper half of a first block without events.
    let through_means =
        blocks.iter().map(|block| (block.mean_score(), block.rate() * slope + intercept));
    Curve::through(through_means).apply(&mut chances);
    let mut band = if Cases::are_counted(sample) {
        simulate(&ties, &chances, resampling)?
    } else {
        let weights = Vec::from_iter(cases.rows.iter().map(|row| row.weight));
        let law = Resampler::new(&weights, &cases.units);
        let curves = resampling.run(4 * weights.len(), |stream, drawn: &mut Vec<f64>| {
            law.draw(stream, drawn)?;
            Ok(curve_of_rows(
                &cases,
                drawn.iter().zip(&cases.rows).map(|(&weight, row)| [weight, weight * row.rate()]),
            ))
        })?;
        band_of(&ties, &curves, resampling)?
    };

    let mut start = 0;
    for (block, rows) in blocks.iter().zip(cases.ranges(&blocks)) {
        let end = ties.partition_point(|tie| tie.score <= block.high);
        let size = cases.effective_size(rows);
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

/// The end and the rate of each block, from each row's redrawn weight and events.
fn curve_of_rows(cases: &Cases, mut drawn: impl Iterator<Item = [f64; 2]>) -> Vec<(usize, f64)> {
    let ties = cases.rows.chunk_by(|a, b| a.score == b.score).map(|tie| {
        drawn.by_ref().take(tie.len()).fold([0.0; 2], |sum, row| [sum[0] + row[0], sum[1] + row[1]])
    });
    let (ends, totals): (Vec<usize>, Vec<_>) =
        (1..).zip(ties).filter(|(_, totals)| totals[0] > 0.0).unzip();
    pool_violators(totals.into_iter())
        .iter()
        .map(|block| (ends[block.end - 1], block.rate()))
        .collect()
}

/// The blocks of one resample. Over a stretch, the drawn rates do not rise, so it pools whole.
fn draw_curve(
    ties: &[Tie],
    chances: &[f64],
    stream: &mut Stream,
    stretches: &mut Vec<Run>,
) -> Vec<Run> {
    // Running totals at the end of each stretch, found without a branch on the random outcome.
    stretches.resize(ties.len() + 1, Run::default());
    let (mut total, mut previous, mut last) = (Run::default(), (1.0, -1.0), 0);
    for (tie, &chance) in ties.iter().zip(chances) {
        let events = binomial(stream, tie.weight, chance);
        last += usize::from(events * previous.0 > previous.1 * tie.weight);
        previous = (tie.weight, events);
        total = Run {
            weight: total.weight + tie.weight,
            events: total.events + events,
            end: total.end + 1,
        };
        stretches[last] = total;
    }
    let steps = stretches[..=last].windows(2);
    let mut blocks = pool_violators(
        steps.map(|pair| [pair[1].weight - pair[0].weight, pair[1].events - pair[0].events]),
    );
    blocks.iter_mut().for_each(|block| block.end = stretches[block.end].end);
    blocks
}

fn simulate(ties: &[Tie], chances: &[f64], resampling: Resampling) -> Result<Band> {
    let curves = resampling.run(2 * ties.len(), |stream, stretches| {
        let blocks = draw_curve(ties, chances, stream, stretches);
        Ok(blocks.iter().map(|block| (block.end, block.rate())).collect::<Vec<_>>())
    })?;
    band_of(ties, &curves, resampling)
}

fn band_of(ties: &[Tie], curves: &[Vec<(usize, f64)>], resampling: Resampling) -> Result<Band> {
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
