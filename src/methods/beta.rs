//! Beta calibration (Kull, Silva Filho & Flach 2017).

use super::fitting::{Engine, Findings, Fit, FitBinary, Logistic, Needs, Regressions};
use crate::Result;
use crate::data::Sample;
use crate::map::{BinaryMap, Feature};

options! {
    /// Logistic regression on `ln p` and `-ln(1 - p)`, with slopes that are never negative.
    Beta {}
}

impl Fit for Beta {
    fn needs(&self) -> Needs {
        Needs { size: false, ..Needs::SCALE_AND_SIZE }
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Binary(self)
    }
}

impl FitBinary for Beta {
    fn fit(&self, sample: &Sample, _: &mut Findings) -> Result<BinaryMap> {
        // Separable classes have no maximum likelihood. Platt's targets give them one.
        let regressions = Regressions::on(sample)?;
        let smooth_targets = regressions.extremes.are_separated();
        if smooth_targets {
            sample.info.weights.require_plausible_size()?;
        }
        let features = [Feature::LogPositive, Feature::LogNegative];
        let model = Logistic { features, smooth_targets, monotone: true, unit_slopes: false };
        regressions.fit(model, None)?.guarded_map(sample)
    }
}
