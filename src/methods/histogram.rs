//! Histogram binning (Zadrozny & Elkan 2001).

use super::fitting::{Engine, Findings, Fit, FitBinary, Needs, smoother};
use crate::data::{Sample, ScoreKind};
use crate::map::{BinaryMap, StepFunction};
use crate::{Binning, Result};

options! {
    /// Each bin's event rate. A score between two occupied bins goes to the nearer.
    Histogram {
        /// The bins.
        binning: Binning = Binning::Quantile(10),
        /// Whether to keep forecasts off 0 and 1.
        smoothing: bool = true,
    }
}

impl Fit for Histogram {
    fn check(&self) -> Result<()> {
        self.binning.check()
    }

    fn needs(&self) -> Needs {
        Needs { size: self.smoothing, ..Needs::SCALE_AND_SIZE }
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Binary(self)
    }
}

impl FitBinary for Histogram {
    fn fit(&self, sample: &Sample, _: &mut Findings) -> Result<BinaryMap> {
        ensure!(
            sample.kind() == ScoreKind::Probabilities,
            Unsuitable,
            "a histogram needs probabilities"
        );
        let has_edges = !matches!(self.binning, Binning::Quantile(_));
        let bins = if has_edges {
            self.binning.occupied(sample)?
        } else {
            self.binning.with_extremes(sample)?
        };
        let smooth = smoother(sample, self.smoothing)?;
        let changes = bins.windows(2).map(|pair| {
            let middle = pair[0].high.midpoint(pair[1].low);
            (if middle > pair[0].high { middle } else { pair[1].low }, smooth(pair[1].rate()))
        });
        let steps = StepFunction::new(smooth(bins[0].rate()), changes);
        Ok(if has_edges { BinaryMap::Bins { steps } } else { BinaryMap::Steps { steps } })
    }
}
