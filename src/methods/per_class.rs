//! One binary fit for each class (Zadrozny & Elkan 2002).

use super::fitting::{Engine, Findings, Fit, FitClasses, Needs, on_probabilities, smoothing_step};
use super::{CenteredIsotonic, Method};
use crate::Result;
use crate::data::{ClassSample, Sample, ScoreKind};
use crate::map::{BinaryMap, Curve, Step};

options! {
    /// A binary method for each class against the rest, with rows normalised.
    PerClass {
        /// The binary method.
        each: Box<Method> = Box::new(CenteredIsotonic::default().guarded(true).into()),
        /// Whether it gets logits as they are, and not their softmax.
        on_logits: bool = false,
        /// Whether to keep forecasts off 0.
        smoothing: bool = true,
    }
}

impl Fit for PerClass {
    fn check(&self) -> Result<()> {
        self.each.binary_fit("classes").map(drop)
    }

    fn needs(&self) -> Needs {
        Needs { size: self.smoothing || self.each.inner().needs().size, ..Needs::SCALE_AND_SIZE }
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Classes(self)
    }
}

impl FitClasses for PerClass {
    fn shrinks_to_scores(&self) -> bool {
        false
    }
    fn fit(&self, sample: &ClassSample, _: &mut Findings) -> Result<Vec<Step>> {
        let each = self.each.binary_fit("classes")?;
        self.fit_with(sample, |_, class| each.fit(class, &mut Findings::default()))
    }
}

impl PerClass {
    /// As the fit, with `fit_class` in place of the binary method.
    pub(crate) fn fit_with(
        &self,
        sample: &ClassSample,
        fit_class: impl Fn(usize, &Sample) -> Result<BinaryMap> + Sync,
    ) -> Result<Vec<Step>> {
        let fit_one = |class: usize, rows: &Sample| match sample.class_weights[class] {
            0.0 => map_without_evidence(rows, false),
            weight if weight == sample.size() => map_without_evidence(rows, true),
            _ => fit_class(class, rows),
        };
        let fit_all = |sample: &ClassSample| {
            Ok(Step::PerClass { maps: sample.map_classes(|class, rows| fit_one(class, rows))? })
        };
        let mut steps = match (self.on_logits, sample.classes()) {
            // Two logits mean nothing apart, only as their difference.
            (true, 2) => vec![Step::Positive { map: fit_one(1, &sample.binary())? }],
            (true, _) => vec![fit_all(sample)?],
            (false, _) => on_probabilities(sample, fit_all)?,
        };
        steps.extend(self.smoothing.then(|| smoothing_step(sample, sample.size())));
        Ok(steps)
    }
}

/// For a class that never occurs, or always does. The model's own forecast is shrunk by the
/// number of exceptions that it expected, but only over the scores that the fit saw.
fn map_without_evidence(rows: &Sample, always: bool) -> Result<BinaryMap> {
    let summary = rows.summary()?;
    if rows.kind() == ScoreKind::Logits {
        let sign = if always { 1.0 } else { -1.0 };
        let [expected] =
            rows.sum(|block| [block.rows().map(|(x, _, w)| w / (1.0 + (sign * x).exp())).sum()])?;
        return Ok(BinaryMap::line(sign * expected.ln_1p(), 1.0));
    }
    let middle = match always {
        true => (
            summary.lowest,
            1.0 - (1.0 - summary.lowest) / (1.0 + summary.weight - summary.score_sum),
        ),
        false => (summary.highest, summary.highest / (1.0 + summary.score_sum)),
    };
    Ok(Curve::through([(0.0, 0.0), middle, (1.0, 1.0)].into_iter()).clipped().into())
}
