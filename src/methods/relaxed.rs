//! Isotonic regression that rises by a least step.

use super::fitting::{Engine, Findings, Fit, FitBinary, Needs, finish_curve};
use crate::data::Sample;
use crate::map::{BinaryMap, Curve};
use crate::order::{self, pav};
use crate::{Result, exec, limits};

options! {
    /// Isotonic regression with a least increment.
    Relaxed {
        /// The least rise from one distinct score to the next.
        min_increment: f64 = 0.0,
        /// Whether to keep forecasts off 0 and 1.
        smoothing: bool = false,
        /// Whether targets and outputs lie in [0, 1].
        clip_output: bool = true,
    }
}

impl Fit for Relaxed {
    fn check(&self) -> Result<()> {
        let step = self.min_increment;
        ensure!(
            step.abs() <= limits::MAGNITUDE,
            BadOption,
            in "min_increment",
            "min_increment must be finite and under 1e100, got {step}"
        );
        Ok(())
    }

    fn needs(&self) -> Needs {
        Needs::of_curve(self.clip_output, self.smoothing)
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Binary(self)
    }
}

impl FitBinary for Relaxed {
    fn fit(&self, sample: &Sample, findings: &mut Findings) -> Result<BinaryMap> {
        findings.note("min_increment", self.min_increment);
        let curve = relaxed_curve(sample, self.min_increment, self.clip_output)?;
        Ok(finish_curve(curve, sample, self.smoothing)?.into())
    }
}

/// The least-squares fit that rises by at least `step` from each distinct score to the next.
/// With that ramp taken off the targets, it is an ordinary isotonic fit.
fn relaxed_curve(sample: &Sample, step: f64, must_fit_unit_range: bool) -> Result<Curve> {
    let mut ties = order::ties(sample)?;
    exec::require_memory(ties.len(), 150)?;
    let steps = (ties.len() - 1) as f64;
    ensure!(
        !must_fit_unit_range || step * steps <= 1.0 + 1e-12,
        Unsuitable,
        "a min_increment of {step} between {} distinct scores cannot fit in [0, 1]; use at most {:.3e}, \
         or turn off clip_output",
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
