//! Platt scaling (Platt 1999).

use super::fitting::{Engine, Findings, Fit, FitBinary, Logistic, Needs, Regressions};
use crate::Result;
use crate::data::Sample;
use crate::map::{BinaryMap, Feature};

options! {
    /// Logistic regression on the logit, with Platt's smoothed targets. The slope is never negative.
    Platt {
        /// Whether to hold the slope at 1, and fit only the intercept, by maximum likelihood.
        unit_slope: bool = false,
    }
}

impl Fit for Platt {
    fn needs(&self) -> Needs {
        Needs { size: !self.unit_slope, ..Needs::SCALE_AND_SIZE }
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Binary(self)
    }
}

impl FitBinary for Platt {
    fn fit(&self, sample: &Sample, _: &mut Findings) -> Result<BinaryMap> {
        let model = Logistic {
            features: [Feature::Logit],
            smooth_targets: !self.unit_slope,
            monotone: true,
            unit_slopes: self.unit_slope,
        };
        let fit = Regressions::on(sample)?.fit(model, None)?;
        // A shift of the odds is exact, and leaves certainty as it is.
        if self.unit_slope { Ok(fit.into()) } else { fit.guarded_map(sample) }
    }
}
