//! All the headline figures from one ordering of the data.

use serde::Serialize;

use super::{Fault, Profile, Validation, Verdict};
use crate::data::{By, Data, Forecasts};
use crate::inference::statistics::{Auc, Slice};
use crate::inference::{
    Estimate, SmoothReliability, Smoothing, Test, check_level, smooth_cases, test_cases,
};
use crate::measure::{
    Decomposition, Reliability, ScoringRule, Smoothed, Sweep, debiased_square, plugin_error,
    smooth_calibration_error, sweep_ties,
};
use crate::order::{bins_of_ties, blocks_of_ties};
use crate::sampling::Cases;
use crate::{Result, exec, limits};

options! {
    /// What a report judges by.
    #[derive(Copy)]
    Standards {
        /// The equal-mass bins of the debiased and the plug-in error.
        n_bins: usize = 15,
        /// How often a calibrated model may be called miscalibrated.
        alpha: f64 = 0.01,
        /// Of the intervals.
        level: f64 = 0.95,
    }
}

/// The figures of a binary report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The level and the spread.
    pub validation: Validation,
    /// What they and the test add up to.
    pub verdict: Verdict,
    /// What is wrong. The test may also reject a shape that none of these describes.
    pub faults: Vec<Fault>,
    /// The area under the ROC curve.
    pub auc: Estimate,
    /// The mean log loss.
    pub log_loss: f64,
    /// The smooth curve, with its band.
    pub curve: SmoothReliability,
    /// The event rate.
    pub base_rate: f64,
    /// The mean forecast.
    pub mean_prediction: f64,
    /// Of the Brier score.
    pub decomposition: Decomposition,
    /// The reliability diagram, thinned to what a picture can show.
    #[serde(skip)]
    pub outline: Reliability,
    /// Smooth ECE at its own bandwidth.
    pub smooth: Smoothed,
    /// The debiased error over equal-mass bins.
    pub debiased: f64,
    /// The plug-in error over the same bins, with norm 2.
    pub plugin: f64,
    /// The monotone sweep, with norm 2.
    pub sweep: Sweep,
    /// The number of distinct forecasts.
    pub distinct: usize,
}

/// Measures binary forecasts in every way.
pub fn report(sample: &Forecasts, Standards { n_bins, alpha, level }: Standards) -> Result<Report> {
    limits::check("n_bins", n_bins, 1, limits::BINS)?;
    ensure!(alpha > 0.0 && alpha < 1.0, BadOption, in "alpha", "alpha must be between 0 and 1, got {alpha}");
    check_level(level)?;
    sample.info.weights.require_known_cases("the report")?;
    let slice = Slice::new(sample, None, false)?;
    let cases = slice.cases()?;
    let ties = cases.ties();
    let summary = sample.summary()?;
    exec::require_memory(ties.len(), 24)?;
    let (blocks, validation) = (blocks_of_ties(&ties)?, Validation::of(&slice, level)?);
    let ((sweep, outline, curve), (bins, auc)) = exec::join(
        8 * ties.len(),
        || {
            let curve = smooth_cases(cases, Smoothing::default().level(level))?;
            Ok((sweep_ties(&ties, 2.0)?, Reliability::outline(&ties, &blocks), curve))
        },
        || Ok((bins_of_ties(&ties, n_bins), slice.evaluate(&Auc {})?)),
    )?;
    Ok(Report {
        verdict: validation.verdict(validation.p_value, alpha),
        faults: validation.faults(auc.at(1.0 - alpha), alpha),
        validation,
        auc: auc.at(level),
        log_loss: crate::loss::mean_score(sample, ScoringRule::LOG)?,
        curve,
        base_rate: summary.base_rate(),
        mean_prediction: summary.mean_score(),
        decomposition: Decomposition::of_runs(sample, &blocks)?,
        outline,
        smooth: smooth_calibration_error(sample, None)?,
        debiased: debiased_square(&bins, Some(cases))?.max(0.0).sqrt(),
        plugin: plugin_error(&bins, 2.0),
        sweep,
        distinct: ties.len(),
    })
}

/// The figures of a multiclass report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ClassReport {
    /// Twice the lesser of the top label's p-value and the classes'.
    pub p_value: f64,
    /// From that p-value and the top label's intervals.
    pub verdict: Verdict,
    /// The mean log loss.
    pub log_loss: f64,
    /// The top label's confidence, as a forecast of being right.
    pub top_label: Report,
    /// Each class's Brier decomposition against the rest.
    pub classes: Vec<Decomposition>,
    /// The mean of the classes' debiased errors.
    pub classwise_error: f64,
    /// The least p-value among the classes with enough events to test, times their number.
    pub classwise_p_value: f64,
    /// Which correction to use.
    pub profile: Profile,
}

/// Measures class probabilities in every way.
pub fn class_report(data: &Data, standards: Standards) -> Result<ClassReport> {
    // The far tail that a correction for many classes reaches needs this much variance.
    const TESTABLE: f64 = 10.0;
    let sample = &data.class_forecasts()?;
    let top_label = sample.with_top_label(1, |top| report(top, standards))?;
    let figures = data.map_slices(By::Class, |_, class| {
        let cases = Cases::of(class, "the report")?;
        let (ties, is_testable) = (cases.ties(), cases.total(|row| row.variance()) >= TESTABLE);
        let p_value = is_testable.then(|| test_cases(&cases, Test::Bridge, 1).p_value);
        let error =
            debiased_square(&bins_of_ties(&ties, standards.n_bins), Some(&cases))?.max(0.0).sqrt();
        Ok((Decomposition::of_runs(class, &blocks_of_ties(&ties)?)?, error, p_value))
    })?;
    let p_values: Vec<f64> = figures.iter().filter_map(|class| class.2).collect();
    let classwise_p_value = p_values.iter().map(|p| p * p_values.len() as f64).fold(1.0, f64::min);
    let p_value = (2.0 * classwise_p_value.min(top_label.validation.p_value)).min(1.0);
    Ok(ClassReport {
        p_value,
        verdict: top_label.validation.verdict(p_value, standards.alpha),
        log_loss: crate::measure::log_loss(data)?,
        top_label,
        classes: figures.iter().map(|class| class.0).collect(),
        classwise_error: figures.iter().map(|class| class.1).sum::<f64>() / figures.len() as f64,
        classwise_p_value,
        profile: Profile::of(sample, figures.iter().map(|class| class.0.miscalibration).collect())?,
    })
}
