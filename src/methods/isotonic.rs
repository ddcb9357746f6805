//! Isotonic regression.

use super::fitting::{Engine, Findings, Fit, FitBinary, Needs, finish_curve};
use crate::data::{
    Column, Data, Names, RowWeights, Rows, Sample, ScoreKind, Scores, Targets, Weights,
};
use crate::map::{BinaryMap, Curve, OutOfBounds};
use crate::order::{self, Bin, blocks, blocks_of_points};
use crate::{Result, exec, limits};

options! {
    /// The least-squares monotone fit: flat on blocks, and linear between them.
    Isotonic {
        /// The least fitted value.
        y_min: Option<f64> = None,
        /// The greatest fitted value.
        y_max: Option<f64> = None,
        /// Whether the fit rises or falls. `None` follows the sign of the rank correlation.
        increasing: Option<bool> = Some(true),
        /// What to do with a score beyond those of the fit.
        out_of_bounds: OutOfBounds = OutOfBounds::Clip,
        /// Whether to keep forecasts off 0 and 1.
        smoothing: bool = false,
        /// Whether targets and outputs lie in [0, 1].
        clip_output: bool = true,
    }
}

impl Fit for Isotonic {
    fn check(&self) -> Result<()> {
        let (least, most) = self.bounds();
        ensure!(
            least <= most && least <= limits::MAGNITUDE && most >= -limits::MAGNITUDE,
            BadOption,
            in "y_min",
            "y_min and y_max must be finite numbers in order, got {least} and {most}"
        );
        Ok(())
    }

    fn needs(&self) -> Needs {
        Needs {
            rising: self.increasing == Some(true),
            ..Needs::of_curve(self.clip_output, self.smoothing)
        }
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Binary(self)
    }
}

impl Isotonic {
    fn bounds(&self) -> (f64, f64) {
        (self.y_min.unwrap_or(f64::NEG_INFINITY), self.y_max.unwrap_or(f64::INFINITY))
    }
}

impl FitBinary for Isotonic {
    fn fit(&self, sample: &Sample, findings: &mut Findings) -> Result<BinaryMap> {
        let increasing = self.increasing.map_or_else(|| ranks_agree(sample), Ok)?;
        if self.increasing.is_none() {
            findings.note("increasing", increasing);
        }
        let curve = finish_curve(isotonic_curve(sample, increasing)?, sample, self.smoothing)?;
        let (least, most) = self.bounds();
        let curve = curve.map_values(|value| value.clamp(least, most));
        Ok(BinaryMap::Curve { curve, out_of_bounds: self.out_of_bounds })
    }
}

/// Whether Spearman's correlation of the scores and the targets is at least zero.
fn ranks_agree(sample: &Sample) -> Result<bool> {
    let rows = sample.to_rows()?;
    exec::require_memory(rows.x.len(), 56)?;
    let centered_ranks = |values: &[f64]| {
        let by_value = Rows { x: values.to_vec(), ..rows.clone() };
        let ties = order::ties(&by_value.sample(ScoreKind::Scores, Targets::Real))?;
        let below = crate::numeric::running_sums(ties.iter().map(|tie| tie.weight));
        let rank = |value: &f64| {
            let tie = ties.partition_point(|tie| tie.score < *value);
            below[tie] + below[tie + 1] - below[ties.len()]
        };
        Result::Ok(Vec::from_iter(values.iter().map(rank)))
    };
    let (scores, targets) = (centered_ranks(&rows.x)?, centered_ranks(&rows.y)?);
    Ok(scores.iter().zip(targets).zip(&rows.w).map(|((x, y), w)| w * x * y).sum::<f64>() >= 0.0)
}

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

fn flat_blocks(blocks: &[Bin]) -> impl DoubleEndedIterator<Item = (f64, f64)> {
    blocks.iter().flat_map(|block| [(block.low, block.rate()), (block.high, block.rate())])
}

/// The weighted least-squares monotone fit to `targets`, one value a row.
///
/// Rows are ordered by `scores`, or stand in order if there are none. A row of weight
/// zero gets the value that the fit to the others has there.
///
/// ```
/// let fitted = calibre::methods::isotonic_regression(&[1.0, 3.0, 2.0], None, None, true)?;
/// assert_eq!(fitted.to_vec(), [1.0, 2.5, 2.5]);
/// # Ok::<(), calibre::Error>(())
/// ```
pub fn isotonic_regression<'a>(
    targets: impl Into<Column<'a>>,
    scores: Option<Scores<'a>>,
    weights: Option<Weights<'a>>,
    increasing: bool,
) -> Result<ndarray::Array1<f64>> {
    let targets = targets.into();
    exec::require_memory(targets.len(), 8)?;
    let mut out = vec![0.0; targets.len()];
    isotonic_regression_into(targets, scores, weights, Names::default(), increasing, &mut out)?;
    Ok(out.into())
}

pub(crate) fn isotonic_regression_into<'a>(
    targets: Column<'a>,
    scores: Option<Scores<'a>>,
    weights: Option<Weights<'a>>,
    names: Names<'a>,
    increasing: bool,
    out: &mut [f64],
) -> Result<()> {
    ensure!(!out.is_empty(), Shape, in names.labels, "{} is empty; give at least one row", names.labels);
    let Some(scores) = scores else {
        return in_given_order(targets, weights, names, increasing, out);
    };
    let scores = scores.named(names);
    let data = Data::new(scores, targets)?.weighted(weights)?;
    let real = data.binary(Targets::Real)?;
    let summary = real.summary()?;
    let bounded = summary.lowest_target >= 0.0 && summary.highest_target <= 1.0;
    let sample = if bounded { data.binary(Targets::Soft)? } else { real };
    let curve = isotonic_curve(&sample, increasing)?;
    crate::map::apply_binary(&scores, out, |values| {
        curve.apply(values);
        Ok(())
    })
}

fn in_given_order<'a>(
    targets: Column<'a>,
    weights: Option<Weights<'a>>,
    names: Names<'a>,
    increasing: bool,
    out: &mut [f64],
) -> Result<()> {
    let rows = out.len();
    let checked = RowWeights::new(weights, rows, names.weights)?;
    let in_range = exec::fill(out, |rows, out| {
        targets.copy(rows, out);
        vectorized!(_ => out.iter().fold(true, |all, y| all & (y.abs() <= limits::MAGNITUDE)))
    })?;
    let in_range = !in_range.contains(&false);
    if checked.has_zeros || checked.spans_widely || !in_range {
        exec::require_memory(rows, 8)?;
        let ranks: Vec<f64> = (0..rows).map(|rank| rank as f64).collect();
        let scores = Some(Scores::new(&ranks[..], ScoreKind::Scores));
        return isotonic_regression_into(targets, scores, weights, names, increasing, out);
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
