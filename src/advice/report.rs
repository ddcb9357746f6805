//! All the headline figures from one ordering of the data.

use serde::Serialize;

use super::Profile;
use crate::data::{By, Data, Forecasts};
use crate::inference::{CumulativeError, Test, spiegelhalter};
use crate::measure::{
    Decomposition, Reliability, Smoothed, Sweep, debiased_square, plugin_error,
    smooth_calibration_error, sweep_ties,
};
use crate::order::{bins_of_ties, blocks_of_ties};
use crate::{Result, exec, limits, order};

/// The figures of a binary report.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// The number of cases.
    pub size: f64,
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
    /// Of the Brownian-bridge test.
    pub p_value: f64,
    /// The variance of the number of events under calibration. Under about 5, the
    /// p-value is only a rough guide.
    pub information: f64,
    /// Spiegelhalter's z: positive for forecasts that are too extreme.
    pub overconfidence: f64,
}

/// Measures binary forecasts in every way.
pub fn report(sample: &Forecasts, n_bins: usize) -> Result<Report> {
    limits::check("n_bins", n_bins, 1, limits::BINS)?;
    sample.weights.require_counts("the report")?;
    let ties = order::ties(sample)?;
    let survey = sample.survey()?;
    exec::require_memory(ties.len(), 24)?;
    let blocks = blocks_of_ties(&ties)?;
    let ((sweep, outline), (bins, walk)) = exec::join(
        8 * ties.len(),
        || Ok((sweep_ties(&ties, 2.0)?, Reliability::outline(&ties, &blocks))),
        || Ok((bins_of_ties(&ties, n_bins), CumulativeError::of(&ties))),
    )?;
    Ok(Report {
        size: survey.weight,
        base_rate: survey.base_rate(),
        mean_prediction: survey.mean_score(),
        decomposition: Decomposition::of_runs(sample, &blocks)?,
        outline,
        smooth: smooth_calibration_error(sample, None)?,
        debiased: debiased_square(&bins).max(0.0).sqrt(),
        plugin: plugin_error(&bins, 2.0),
        sweep,
        distinct: ties.len(),
        p_value: walk.test(Test::Bridge).p_value,
        information: walk.variance,
        overconfidence: spiegelhalter(sample)?,
    })
}

/// The figures of a multiclass report.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClassReport {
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
pub fn class_report(data: &Data, n_bins: usize) -> Result<ClassReport> {
    // The far tail that a correction for many classes reaches needs this much variance.
    const TESTABLE: f64 = 30.0;
    let sample = &data.class_forecasts()?;
    let top_label = sample.with_top_label(|top| report(top, n_bins))?;
    let figures = data.map_slices(By::Class, |_, class| {
        let ties = order::ties(class)?;
        let walk = CumulativeError::of(&ties);
        let p_value = (walk.variance >= TESTABLE).then(|| walk.test(Test::Bridge).p_value);
        let error = debiased_square(&bins_of_ties(&ties, n_bins)).max(0.0).sqrt();
        Ok((Decomposition::of_runs(class, &blocks_of_ties(&ties)?)?, error, p_value))
    })?;
    let p_values: Vec<f64> = figures.iter().filter_map(|class| class.2).collect();
    Ok(ClassReport {
        top_label,
        classes: figures.iter().map(|class| class.0).collect(),
        classwise_error: figures.iter().map(|class| class.1).sum::<f64>() / figures.len() as f64,
        classwise_p_value: p_values.iter().map(|p| p * p_values.len() as f64).fold(1.0, f64::min),
        profile: Profile::of(sample, figures.iter().map(|class| class.0.miscalibration).collect())?,
    })
}
