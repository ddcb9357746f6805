//! Fitting the methods that take any number of classes.

use super::{Findings, Method, fit_binary};
use crate::Result;
use crate::input::{ClassSample, Sample, ScoreKind};
use crate::map::{BinaryMap, Curve, Step, softmax_rows};
use crate::scaling::{Affine, Prepared, TemperatureRules, fit_temperature};
use crate::select::fit_auto;

/// Vector and matrix scaling end once a step promises less than this in mean log loss.
const AFFINE_TOLERANCE: f64 = 1e-8;

pub(crate) fn fit_classes(
    method: &Method,
    sample: &ClassSample,
    findings: &mut Findings,
) -> Result<Vec<Step>> {
    if sample.classes() == 2 {
        findings.inspect(&sample.binary(), true)?;
    }
    let affine = |form: Affine| {
        form.check(sample.classes())?;
        Prepared::new(sample, &fit_temperature(sample, TemperatureRules::default())?)?
            .fit(form, AFFINE_TOLERANCE)
    };
    match *method {
        Method::Temperature { max_log_temperature: max_log } => {
            let fit = fit_temperature(sample, TemperatureRules { max_log, ..Default::default() })?;
            if fit.at_bound {
                let cause = match fit.temperature < 1.0 {
                    true => "every row is classified correctly, or the logits are tiny",
                    false => {
                        "the scores say nothing of the labels, the columns are in the wrong order, or the logits are huge"
                    }
                };
                findings.warnings.push(format!(
                    "the temperature stopped at its bound, {:.3e} (max_log_temperature={max_log}), with no optimum inside it: {cause}",
                    fit.temperature
                ));
            }
            Ok(vec![Step::KeepLeader { steps: fit.steps(sample.scores.kind) }])
        }
        Method::Vector { shared_scale } => {
            affine(if shared_scale { Affine::SharedScale } else { Affine::Diagonal })
        }
        Method::Matrix => affine(Affine::Full),
        Method::PerClass { ref each, on_logits, smoothing } => {
            per_class(sample, each, on_logits, smoothing)
        }
        Method::Auto(ref options) => {
            let (steps, trials) = fit_auto(sample, options)?;
            findings.note("candidates", trials);
            Ok(steps)
        }
        _ => unreachable!("binary methods are fitted by fit_binary"),
    }
}

/// Fits a step to the sample's probabilities, which for logits are their softmax.
pub(crate) fn on_probabilities(
    sample: &ClassSample,
    fit: impl Fn(&ClassSample) -> Result<Step>,
) -> Result<Vec<Step>> {
    if sample.scores.kind != ScoreKind::Logits {
        return Ok(vec![fit(sample)?]);
    }
    let mut rows = sample.to_rows(|tile| softmax_rows(tile, 1.0))?;
    rows.kind = ScoreKind::Probabilities;
    Ok(vec![Step::Softmax { temperature: 1.0 }, fit(&rows.sample()?)?])
}

/// One binary fit for each class. With `as_given`, logits are not turned into probabilities first.
pub(crate) fn per_class(
    sample: &ClassSample,
    each: &Method,
    as_given: bool,
    smoothing: bool,
) -> Result<Vec<Step>> {
    ensure!(
        !matches!(each, Method::Isotonic(options) if options.out_of_bounds == crate::OutOfBounds::Nan),
        "out_of_bounds=\"nan\" cannot give rows that sum to 1; use \"clip\" or \"raise\""
    );
    let fit_one = |class: &Sample, weight: f64| -> Result<BinaryMap> {
        // A class that never occurs, or always does, has nothing to fit.
        if weight == 0.0 || weight == sample.size() {
            return Ok(Curve::constant(f64::from(weight > 0.0)).into());
        }
        fit_binary(each, class, &mut Findings::default())
    };
    let fit_all = |sample: &ClassSample| {
        let maps = sample.map_classes(|class, rows| fit_one(rows, sample.class_weights[class]))?;
        Ok(Step::PerClass { maps })
    };
    let mut steps = match (as_given, sample.classes()) {
        // Two logits mean nothing apart, only as their difference.
        (true, 2) => {
            vec![Step::Positive { map: fit_one(&sample.binary(), sample.class_weights[1])? }]
        }
        (true, _) => vec![fit_all(sample)?],
        (false, _) => on_probabilities(sample, fit_all)?,
    };
    steps.extend(smoothing.then_some(Step::Smooth { size: sample.size() }));
    Ok(steps)
}
