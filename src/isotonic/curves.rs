//! Curves through the blocks of an isotonic fit.

use super::hull::blocks_of_points;
use super::{blocks, pav};
use crate::input::{Column, Sample, ScoreKind, Scores, Targets};
use crate::map::Curve;
use crate::order::{self, Pool};
use crate::{Result, exec, limits};

/// Flat across each block and linear between blocks.
pub(crate) fn isotonic_curve(sample: &Sample, increasing: bool) -> Result<Curve> {
    if increasing {
        return Ok(Curve::through(flat_blocks(&blocks(sample, false)?)));
    }
    let mut rows = sample.to_rows()?;
    rows.x.iter_mut().for_each(|score| *score = -*score);
    let mirrored = blocks(&rows.sample(ScoreKind::Scores, sample.target_kind), false)?;
    Ok(Curve::through(flat_blocks(&mirrored).rev().map(|(x, y)| (-x + 0.0, y))))
}

fn flat_blocks(blocks: &[Pool]) -> impl DoubleEndedIterator<Item = (f64, f64)> {
    blocks.iter().flat_map(|block| [(block.low, block.rate()), (block.high, block.rate())])
}

/// Centered isotonic regression (Oron & Flournoy 2017).
pub(crate) fn centered_curve(sample: &Sample) -> Result<Curve> {
    let mut blocks = blocks(sample, true)?;
    if blocks.iter().any(|block| !block.score_sum.is_finite()) {
        average_huge_scores(sample, &mut blocks)?;
    }
    Ok(centered_curve_of(&blocks))
}

/// Each block stands at its mean score, but the first at its last and the last at its first.
fn centered_curve_of(blocks: &[Pool]) -> Curve {
    let last = blocks.len() - 1;
    Curve::through(blocks.iter().enumerate().map(|(index, block)| match index {
        0 if last > 0 => (block.high, block.rate()),
        1.. if index == last => (block.low, block.rate()),
        _ => (block.mean_score(), block.rate()),
    }))
}

/// Sums of scores near the largest float overflow. This gives each block unit weight instead.
fn average_huge_scores(sample: &Sample, blocks: &mut [Pool]) -> Result<()> {
    let ties = order::ties(sample)?;
    let mut ties = ties.iter().peekable();
    for block in blocks {
        let members = std::iter::from_fn(|| ties.next_if(|tie| tie.score <= block.high));
        let score_sum = members.map(|tie| tie.weight / block.weight * tie.score).sum();
        *block = Pool { weight: 1.0, events: block.rate(), score_sum, ..*block };
    }
    Ok(())
}

/// The least-squares fit that rises by at least `step` from each distinct score to the next.
/// With that ramp taken off the targets, it is an ordinary isotonic fit.
pub(crate) fn relaxed_curve(
    sample: &Sample,
    step: f64,
    must_fit_unit_range: bool,
) -> Result<Curve> {
    ensure!(
        step.abs() <= limits::MAGNITUDE,
        "min_increment must be finite and under 1e100, got {step}"
    );
    let mut ties = order::ties(sample)?;
    let steps = (ties.len() - 1) as f64;
    ensure!(
        !must_fit_unit_range || step * steps <= 1.0 + 1e-12,
        "min_increment={step} between {} distinct scores cannot fit in [0, 1]; use at most {:.3e}, \
         or clip_output=False",
        ties.len(),
        1.0 / steps
    );
    for (rank, tie) in ties.iter_mut().enumerate() {
        tie.events -= tie.weight * step * rank as f64;
    }
    let blocks = pav(&ties, |tie| tie.into());
    let mut block = 0;
    Ok(Curve::through(ties.iter().enumerate().map(|(rank, tie)| {
        block += usize::from(tie.score > blocks[block].high);
        (tie.score, blocks[block].rate() + step * rank as f64)
    })))
}

/// Writes the weighted least-squares monotone fit to `targets`, one value a row.
///
/// Rows are ordered by `scores`, or stand in order if there are none. A row of weight
/// zero gets the value that the fit to the others has there.
///
/// ```
/// let mut fitted = [0.0; 3];
/// calibre::isotonic_regression([1.0, 3.0, 2.0][..].into(), None, None, true, &mut fitted)?;
/// assert_eq!(fitted, [1.0, 2.5, 2.5]);
/// # Ok::<(), calibre::Error>(())
/// ```
pub fn isotonic_regression<'a>(
    targets: Column<'a>,
    scores: Option<Scores<'a>>,
    weights: Option<Column<'a>>,
    increasing: bool,
    out: &mut [f64],
) -> Result<()> {
    ensure!(out.len() == targets.len(), "the output must have one value for each target");
    ensure!(!out.is_empty(), "y is empty; give at least one row");
    let Some(scores) = scores else { return in_given_order(targets, weights, increasing, out) };
    let real = Sample::new(scores, targets, Targets::Real, weights)?;
    let survey = real.survey()?;
    let bounded = survey.lowest_target >= 0.0 && survey.highest_target <= 1.0;
    let sample = if bounded { Sample::new(scores, targets, Targets::Soft, weights)? } else { real };
    let curve = isotonic_curve(&sample, increasing)?;
    crate::map::apply_binary(&scores, out, |values| {
        curve.apply(values);
        Ok(())
    })
}

fn in_given_order(
    targets: Column,
    weights: Option<Column>,
    increasing: bool,
    out: &mut [f64],
) -> Result<()> {
    let rows = out.len();
    let checked = crate::input::Weights::new(weights, rows)?;
    let in_range = exec::fill(out, |rows, out| {
        targets.copy(rows, out);
        vectorized!(_ => out.iter().fold(true, |all, y| all & (y.abs() <= limits::MAGNITUDE)))
    })?;
    let in_range = !in_range.contains(&false);
    if checked.has_zeros || checked.lopsided || !in_range {
        let ranks: Vec<f64> = (0..rows).map(|rank| rank as f64).collect();
        let scores = Some(Scores::new(&ranks[..], ScoreKind::Scores));
        let weights = weights.as_ref().map(Column::reborrow);
        return isotonic_regression(targets.reborrow(), scores, weights, increasing, out);
    }
    let sign = if increasing { 1.0 } else { -1.0 };
    let blocks = if checked.are_given() {
        let points = exec::from_fn(rows, |row| [checked.get(row), sign * out[row]])?;
        blocks_of_points(&points, |&[weight, target]| [weight, weight * target])?
    } else {
        blocks_of_points(out, |target| [1.0, sign * target])?
    };
    exec::fill(out, |rows, out| {
        let mut start = 0;
        for block in &blocks[blocks.partition_point(|block| block.end <= rows.start)..] {
            let end = block.end.min(rows.end) - rows.start;
            out[std::mem::replace(&mut start, end)..end].fill(sign * block.rate() + 0.0);
            if end == out.len() {
                break;
            }
        }
    })?;
    Ok(())
}
