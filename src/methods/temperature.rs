//! Temperature scaling (Guo, Pleiss, Sun & Weinberger 2017).

use super::fitting::{
    Engine, Findings, Fit, FitClasses, Needs, TemperatureRules, Warning, fit_safe_temperature,
};
use crate::Result;
use crate::data::ClassSample;
use crate::map::Step;

options! {
    /// `softmax(logits / T)`, with the `T` of least log loss. The predicted class never changes.
    Temperature {
        /// The bound on `|ln T|`.
        max_log_temperature: f64 = 10.0,
    }
}

impl Fit for Temperature {
    fn check(&self) -> Result<()> {
        let bound = self.max_log_temperature;
        ensure!(
            bound > 0.0 && bound <= 400.0,
            BadOption,
            in "max_log_temperature",
            "max_log_temperature must be above 0 and at most 400, got {bound}"
        );
        Ok(())
    }

    fn needs(&self) -> Needs {
        Needs { size: false, several_classes: false, ..Needs::SCALE_AND_SIZE }
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Classes(self)
    }
}

impl FitClasses for Temperature {
    fn fit(&self, sample: &ClassSample, findings: &mut Findings) -> Result<Vec<Step>> {
        let rules = TemperatureRules { max_log: self.max_log_temperature, ..Default::default() };
        let fit = fit_safe_temperature(sample, rules)?;
        findings
            .warnings
            .extend(fit.at_bound.then_some(Warning::TemperatureAtBound(fit.temperature)));
        Ok(vec![Step::KeepLeader { steps: fit.steps(sample.scores.kind) }])
    }
}
