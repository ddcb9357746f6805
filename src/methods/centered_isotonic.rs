//! Centered isotonic regression (Oron & Flournoy 2017).

use super::fitting::{Engine, Findings, Fit, FitBinary, Needs, finish_curve};
use crate::Result;
use crate::data::Sample;
use crate::map::{BinaryMap, Curve};
use crate::order::{self, Pool, blocks};

options! {
    /// Isotonic regression without its flat stretches.
    CenteredIsotonic {
        /// Whether to keep forecasts off 0 and 1.
        smoothing: bool = false,
        /// Whether targets and outputs lie in [0, 1].
        clip_output: bool = true,
    }
}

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
        Ok(finish_curve(centered_curve(sample)?, sample, self.smoothing)?.into())
    }
}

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
