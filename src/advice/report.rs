//! All the headline figures from one ordering of the data.

use serde::Serialize;

use super::{Fault, Profile, Sampling, Validation, Verdict};
use crate::data::{By, Data, Forecasts};
use crate::inference::statistics::{Auc, Slice};
use crate::inference::{
    Assessment, Estimate, Selection, SmoothReliability, Smoothing, Test, check_level, smooth_cases,
    test_cases, test_class,
};
use crate::measure::{
    Decomposition, Reliability, ScoringRule, Smoothed, Sweep, debiased_square,
    expected_calibration_error, plugin_error, smooth_calibration_error, sweep_ties,
};
use crate::methods::{auto_gain, most_compared_cases};
use crate::order::{Run, bins_of_ties, blocks_of_ties};
use crate::sampling::Cases;
use crate::{Result, exec, limits};

/// The bins of the test that a model must also pass to be called calibrated.
const SHAPE_BINS: usize = 20;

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
        /// How far from 0 a calibrated model's intercept may be. Its slope, or the inverse of that,
        /// may be as far under 1.
        tolerance: f64 = 0.2,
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
    /// The expected calibration error, over equal-width bins.
    pub ece: f64,
    /// Whether only a test over bins stands against calling them calibrated.
    pub is_uneven: bool,
    /// How the rows were drawn.
    pub sampling: Sampling,
    /// About how much log loss recalibrating would save. NaN unless they are miscalibrated.
    pub gain: f64,
    #[serde(skip)]
    auc_assessment: Assessment,
}

/// Measures binary forecasts in every way.
pub fn report(sample: &Forecasts, standards: Standards) -> Result<Report> {
    let Standards { n_bins, alpha, level, tolerance } = standards;
    ensure!(tolerance > 0.0 && tolerance < 1.0, BadOption, in "tolerance", "tolerance must be between 0 and 1, got {tolerance}");
    limits::check("n_bins", n_bins, 1, limits::BINS)?;
    ensure!(alpha > 0.0 && alpha < 1.0, BadOption, in "alpha", "alpha must be between 0 and 1, got {alpha}");
    check_level(level)?;
    sample.info.weights.require_known_cases("the report")?;
    let slice = Slice::new(sample, None, false)?;
    let cases = slice.cases()?;
    let ties = cases.ties();
    let summary = sample.summary()?;
    exec::require_memory(ties.len(), 24)?;
    let selection = Selection::own(sample)?;
    // The figures are independent of each other, and most are serial, so they run side by side.
    let work = 8 * ties.len();
    let of_blocks = || {
        let blocks = blocks_of_ties(&ties)?;
        Ok((Reliability::outline(&ties, &blocks), blocks, sweep_ties(&ties, 2.0)?))
    };
    let of_bins = || {
        let bins = bins_of_ties(&ties, n_bins);
        Ok((
            debiased_square(&bins, Some(cases))?.max(0.0).sqrt(),
            plugin_error(&bins, 2.0),
            slice.evaluate(&Auc {})?,
        ))
    };
    let ((validation, curve), ((outline, blocks, sweep), (debiased, plugin, auc))) = exec::join(
        work,
        || {
            exec::join(
                work,
                || Validation::of(&slice, &selection, level),
                || smooth_cases(cases, Smoothing::default().level(level)),
            )
        },
        || exec::join(work, of_blocks, of_bins),
    )?;
    let (verdict, faults) = validation.judge(validation.p_value, &auc, standards);
    // The default test is weak against a curve that waves about the diagonal.
    let is_uneven = verdict == Verdict::Calibrated
        && test_cases(cases, &selection, Test::HosmerLemeshow, SHAPE_BINS)?.p_value < alpha;
    let verdict = if is_uneven { Verdict::Undecided } else { verdict };
    let log_loss = crate::loss::mean_score(sample, ScoringRule::LOG)?;
    let is_wrong = verdict == Verdict::Miscalibrated && !summary.has_one_class();
    Ok(Report {
        verdict,
        is_uneven,
        faults,
        gain: if is_wrong {
            (log_loss - recalibrated_loss(&slice, &blocks)?).max(0.0)
        } else {
            f64::NAN
        },
        ece: expected_calibration_error(sample, n_bins)?,
        sampling: Sampling::of(sample, cases, summary.events * sample.info.weights.unit),
        auc_assessment: auc,
        validation,
        auc: auc.at(level),
        log_loss,
        curve,
        base_rate: summary.base_rate(),
        mean_prediction: summary.mean_score(),
        decomposition: Decomposition::of_runs(sample, &blocks)?,
        outline,
        smooth: smooth_calibration_error(sample, None)?,
        debiased,
        plugin,
        sweep,
        distinct: ties.len(),
    })
}

/// The log loss on new rows of the best of a shift, a logistic curve and the isotonic curve, by
/// Akaike's criterion. Each isotonic block is a parameter (Meyer & Woodroofe 2000).
fn recalibrated_loss(slice: &Slice, blocks: &[Run]) -> Result<f64> {
    let entropy = |share: f64| if share > 0.0 { -share * share.ln() } else { 0.0 };
    let of_block =
        |block: &Run| block.weight * (entropy(block.rate()) + entropy(1.0 - block.rate()));
    let isotonic = blocks.iter().map(of_block).sum::<f64>() / slice.size()?;
    let (cases, [shift, logistic]) = (slice.cases()?, slice.recalibrated_losses()?);
    let size = cases.effective_size(0..cases.rows.len())?;
    Ok((shift + 1.0 / size).min(logistic + 2.0 / size).min(isotonic + blocks.len() as f64 / size))
}

/// One class's test against the rest.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct ClassTest {
    /// The class's number.
    pub number: usize,
    /// Its events, in the units of the weights.
    pub observed: f64,
    /// The sum of its forecasts.
    pub expected: f64,
    /// Multiplied by the number of classes.
    pub p_value: f64,
}

impl ClassTest {
    /// Tests the forecasts of the class with this `number`, which is one of `count`.
    pub fn of(class: &Forecasts, number: usize, count: usize) -> Result<Self> {
        Self::of_cases(class, &Cases::of(class, "a test")?, number, count)
    }

    fn of_cases(class: &Forecasts, cases: &Cases, number: usize, count: usize) -> Result<Self> {
        let (summary, unit) = (class.summary()?, class.info.weights.unit);
        let p_value = (count as f64 * test_class(cases, &Selection::own(class)?)?).clamp(0.0, 1.0);
        Ok(Self {
            number,
            observed: summary.events * unit,
            expected: summary.score_sum * unit,
            p_value,
        })
    }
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
    /// The least p-value among the classes, times their number.
    pub classwise_p_value: f64,
    /// The classes' tests, from the least p-value up.
    pub tests: Vec<ClassTest>,
    /// The cross-validated log loss that [`Auto`](crate::methods::Auto) saves. NaN unless they are miscalibrated.
    pub gain: f64,
    /// Which correction to use.
    pub profile: Profile,
}

/// Measures class probabilities in every way.
pub fn class_report(data: &Data, standards: Standards) -> Result<ClassReport> {
    let sample = &data.class_forecasts()?;
    let mut top_label = sample.with_top_label(1, |top| report(top, standards))?;
    let figures = data.map_slices(By::Class, |number, class| {
        let cases = Cases::of(class, "the report")?;
        let (ties, test) =
            (cases.ties(), ClassTest::of_cases(class, &cases, number, sample.classes())?);
        let error =
            debiased_square(&bins_of_ties(&ties, standards.n_bins), Some(&cases))?.max(0.0).sqrt();
        Ok((Decomposition::of_runs(class, &blocks_of_ties(&ties)?)?, error, test))
    })?;
    let mut tests = Vec::from_iter(figures.iter().map(|class| class.2));
    tests.sort_by(|a, b| a.p_value.abs().total_cmp(&b.p_value.abs()));
    let classwise_p_value = tests[0].p_value;
    let p_value = (2.0 * classwise_p_value.min(top_label.validation.p_value)).clamp(0.0, 1.0);
    let (verdict, faults) =
        top_label.validation.judge(p_value, &top_label.auc_assessment, standards);
    let verdict = if top_label.is_uneven && verdict == Verdict::Calibrated {
        Verdict::Undecided
    } else {
        verdict
    };
    top_label.faults = faults;
    let miscalibration = figures.iter().map(|class| class.0.miscalibration).collect();
    let profile = Profile::of(sample, miscalibration, most_compared_cases(sample.classes()))?;
    let can_gain = verdict == Verdict::Miscalibrated && profile.held_out_brier.is_some();
    Ok(ClassReport {
        p_value,
        verdict,
        tests,
        gain: if can_gain { auto_gain(sample)? } else { f64::NAN },
        log_loss: crate::measure::log_loss(data)?,
        top_label,
        classes: figures.iter().map(|class| class.0).collect(),
        classwise_error: figures.iter().map(|class| class.1).sum::<f64>() / figures.len() as f64,
        classwise_p_value,
        profile,
    })
}
