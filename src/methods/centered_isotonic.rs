//! Centered isotonic regression (Oron & Flournoy 2017).

use super::fitting::{Engine, Findings, Fit, FitBinary, Needs, finish_curve};
use crate::Result;
use crate::data::Sample;
use crate::map::{BinaryMap, Curve};
use crate::order::{self, Bin, blocks};

options! {
    /// Isotonic regression without its flat stretches.
    CenteredIsotonic {
        /// Whether to keep forecasts off 0 and 1.
        smoothing: bool = false,
        /// Whether a light block is kept from dragging a heavy one along. `smoothing` implies it.
        guarded: bool = false,
        /// Whether targets and outputs lie in [0, 1].
        clip_output: bool = true,
    }
}

/// When guarded, the curve at a block's edge moves toward its neighbour's rate by at most
/// `MAX_EDGE_SHIFT * neighbour's weight / own weight` of the gap.
const MAX_EDGE_SHIFT: f64 = 8.0;

impl Fit for CenteredIsotonic {
    fn needs(&self) -> Needs {
        Needs::of_curve(self.clip_output, self.smoothing)
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Binary(self)
    }
}

impl FitBinary for CenteredIsotonic {
    fn fit(&self, sample: &Sample, _: &mut Findings) -> Result<BinaryMap> {
        let curve = centered_curve(sample, self.guarded || self.smoothing)?;
        Ok(finish_curve(curve, sample, self.smoothing)?.into())
    }
}

pub(crate) fn centered_curve(sample: &Sample, guarded: bool) -> Result<Curve> {
    let mut blocks = blocks(sample, true)?;
    if blocks.iter().any(|block| !block.score_sum.is_finite()) {
        average_huge_scores(sample, &mut blocks)?;
    }
    Ok(centered_curve_of(&blocks, guarded))
}

/// Each block stands at its mean score, but the first at its last and the last at its first.
fn centered_curve_of(blocks: &[Bin], guarded: bool) -> Curve {
    let last = blocks.len() - 1;
    let place = |index: usize| match index {
        0 if last > 0 => blocks[0].high,
        1.. if index == last => blocks[last].low,
        _ => blocks[index].mean_score(),
    };
    // A knot at the heavy block's edge, where the straight ramp would have moved it too far.
    let guard = |heavy: usize, light: usize, edge: f64| {
        let straight = (edge - place(heavy)) / (place(light) - place(heavy));
        let allowed = MAX_EDGE_SHIFT * blocks[light].weight / blocks[heavy].weight;
        let (from, to) = (blocks[heavy].rate(), blocks[light].rate());
        (guarded && allowed < straight).then_some((edge, from + allowed * (to - from)))
    };
    Curve::through(blocks.iter().enumerate().flat_map(|(index, block)| {
        let below = index.checked_sub(1).and_then(|light| guard(index, light, block.low));
        let above = (index < last).then(|| guard(index, index + 1, block.high)).flatten();
        [below, Some((place(index), block.rate())), above].into_iter().flatten()
    }))
}

/// Sums of scores near the largest float overflow. This gives each block unit weight instead.
fn average_huge_scores(sample: &Sample, blocks: &mut [Bin]) -> Result<()> {
    let ties = order::ties(sample)?;
    let mut ties = ties.iter().peekable();
    for block in blocks {
        let members = std::iter::from_fn(|| ties.next_if(|tie| tie.score <= block.high));
        let score_sum = members.map(|tie| tie.weight / block.weight * tie.score).sum();
        *block = Bin { weight: 1.0, events: block.rate(), score_sum, ..*block };
    }
    Ok(())
}
