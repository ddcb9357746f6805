//! Fits to samples whose weights follow the outcome, as after downsampling the common class.
//!
//! Penalties and smoothing go by the cases seen, but such weights make hundreds of seen events
//! weigh as one. So each class's weights are divided by their mean, which gives the population
//! that was actually sampled. Its odds are known multiples of the true ones (Prentice & Pyke 1979),
//! so the map is fitted there, and its odds are multiplied back.

use super::{Findings, FitClasses};
use crate::data::{ClassSample, Data, ScoreKind, Task, WeightKind, Weights};
use crate::loss::{ScoringRule, class_losses};
use crate::map::Step;
use crate::numeric::sum_lists;
use crate::{Result, exec};

/// Mean weights that differ by less than this factor, or by fewer standard errors, leave the fit
/// the plain weighted one. Both fits are consistent, so this only decides the variance.
const LEAST_RATIO: f64 = 1.5;
const LEAST_DEVIATE: f64 = 4.0;

pub(crate) struct Downsampling {
    /// Each class's mean weight.
    pub factors: Vec<f64>,
    /// Each row's weight over its class's mean.
    pub weights: Vec<f64>,
}

impl Downsampling {
    /// `None` unless the data has sampling weights that clearly differ by class.
    pub fn of(data: &Data) -> Result<Option<Self>> {
        let (given, classes) = (data.info.weights, data.scores.classes());
        if given.kind != WeightKind::Sampling || data.task() == Task::MultiLabel {
            return Ok(None);
        }
        data.check()?;
        let label = |row: usize| data.labels.get(row).max(0.0);
        let parts = exec::split(data.len(), exec::tasks_for(data.len()).min(8));
        // For each class its rows and the sums of their weights and squares; last, the soft labels.
        let sums = sum_lists(exec::map(parts, 4 * data.len(), |rows| {
            let mut sums = vec![0.0; 3 * classes + 1];
            for (y, w) in rows.map(|row| (label(row), given.get(row))).filter(|row| row.1 > 0.0) {
                crate::numeric::add_into(&mut sums[3 * y as usize..][..3], &[1.0, w, w * w]);
                sums[3 * classes] += f64::from(y != y as u32 as f64);
            }
            Ok(sums)
        })?);
        let (of_classes, soft) = sums.as_chunks::<3>();
        let seen = || of_classes.iter().filter(|class| class[0] > 0.0);
        let rows: f64 = seen().map(|class| class[0]).sum();
        // The variance of a weight over its class's mean, and so about that of its logarithm.
        let spread =
            seen().map(|[n, sum, squares]| squares * (n / sum).powi(2) - n).sum::<f64>() / rows;
        let largest = seen().max_by(|a, b| a[0].total_cmp(&b[0])).expect("some row has a weight");
        let differs = |[n, sum, _]: &[f64; 3]| {
            let gap = (sum / n * largest[0] / largest[1]).ln().abs();
            gap > LEAST_RATIO
                .ln()
                .max(LEAST_DEVIATE * (spread * (1.0 / n + 1.0 / largest[0])).sqrt())
        };
        let mean = |&[n, sum, _]: &[f64; 3]| if n > 0.0 { sum / n } else { 1.0 };
        let factors = Vec::from_iter(of_classes.iter().map(mean));
        if soft[0] > 0.0 || !seen().any(differs) || factors.iter().any(|&factor| factor < 1e-50) {
            return Ok(None);
        }
        exec::require_memory(data.len(), 8)?;
        let weights = exec::from_fn(data.len(), |row| match given.get(row) {
            0.0 => 0.0,
            weight => weight / factors[label(row) as usize],
        })?;
        Ok(Some(Self { factors, weights }))
    }

    /// The rows as a sample of the population that they were drawn from.
    pub fn as_sampled<'a>(&'a self, data: &Data<'a>) -> Result<Data<'a>> {
        data.weighted(Weights::sampling(&self.weights))
    }

    /// What a binary event's sampled odds are multiplied by.
    pub fn odds(&self) -> f64 {
        self.factors[1] / self.factors[0]
    }

    /// Fits steps to the sampled population, and gives those for the true one.
    ///
    /// Penalties pull towards leaving the scores alone. Those of a model that was made for the true
    /// population are therefore first moved to the sampled one, which their log loss there shows.
    pub fn fit_steps(
        &self,
        engine: &dyn FitClasses,
        sample: &ClassSample,
        findings: &mut Findings,
    ) -> Result<Vec<Step>> {
        let start = match sample.scores.kind {
            ScoreKind::Logits => Step::Softmax { temperature: 1.0 },
            _ => Step::Normalize,
        };
        let mut moved = vec![
            start,
            Step::Reweight { factors: self.factors.iter().map(|factor| factor.recip()).collect() },
        ];
        let loss = |steps: &[Step]| {
            Result::Ok(class_losses(sample, steps, ScoringRule::LOG)?.iter().sum::<f64>())
        };
        let mut steps = if engine.shrinks_to_scores() && loss(&moved)? < loss(&moved[..1])? {
            let mut rows = sample.to_rows(|tile| {
                crate::map::apply_steps(&moved, tile, sample.scores.kind)
                    .expect("these steps cannot fail");
            })?;
            rows.kind = ScoreKind::Probabilities;
            moved.extend(engine.fit(&rows.sample()?, findings)?);
            moved
        } else {
            engine.fit(sample, findings)?
        };
        // Those would be of the sampled population.
        findings.details.remove(crate::methods::auto::CHANGES);
        match &mut steps[..] {
            // Vector and matrix scaling show their biases, so the shift belongs in those.
            [
                ..,
                Step::Vector { biases, .. } | Step::Matrix { biases, .. },
                Step::Softmax { temperature: 1.0 },
            ] => {
                biases
                    .iter_mut()
                    .zip(&self.factors)
                    .for_each(|(bias, factor)| *bias += factor.ln());
            }
            _ => steps.push(Step::Reweight { factors: self.factors.clone() }),
        }
        Ok(steps)
    }
}
