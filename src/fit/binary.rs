//! Fitting the binary methods.

use super::{Findings, IsotonicOptions, Method};
use crate::Result;
use crate::input::{Sample, ScoreKind, Targets};
use crate::isotonic::{centered_curve, isotonic_curve, relaxed_curve, venn_abers};
use crate::map::{BinaryMap, Curve, Feature, Steps, smoothing_line};
use crate::measure::{Binning, Strategy, equal_mass, occupied_bins};
use crate::scaling::{Extremes, Logistic, fit_logistic};
use crate::select::{tuned_nearly_isotonic, tuned_spline};

pub(crate) fn fit_binary(
    method: &Method,
    sample: &Sample,
    findings: &mut Findings,
) -> Result<BinaryMap> {
    // Rounding can take a mean of targets just out of their range.
    let finish = |curve: Curve, smoothing: bool| {
        let curve = if sample.target_kind == Targets::Real { curve } else { curve.clipped() };
        let smooth = smoother(sample, smoothing)?;
        Result::Ok(curve.map_values(smooth))
    };
    Ok(match *method {
        Method::Isotonic(IsotonicOptions {
            y_min,
            y_max,
            increasing,
            out_of_bounds,
            smoothing,
            ..
        }) => {
            let (least, most) =
                (y_min.unwrap_or(f64::NEG_INFINITY), y_max.unwrap_or(f64::INFINITY));
            ensure!(
                least <= most && least <= 1e100 && most >= -1e100,
                "y_min and y_max must be finite numbers in order, got {least} and {most}"
            );
            let curve = finish(isotonic_curve(sample, increasing)?, smoothing)?;
            BinaryMap::Curve {
                curve: curve.map_values(|value| value.clamp(least, most)),
                out_of_bounds,
            }
        }
        Method::CenteredIsotonic { smoothing, .. } => {
            finish(centered_curve(sample)?, smoothing)?.into()
        }
        Method::Relaxed { min_increment, smoothing, clip_output } => {
            findings.note("min_increment", min_increment);
            finish(relaxed_curve(sample, min_increment, clip_output)?, smoothing)?.into()
        }
        Method::NearlyIsotonic(ref options) => {
            let (curve, lam) = tuned_nearly_isotonic(sample, options)?;
            findings.note("lam", lam);
            finish(curve, options.smoothing)?.into()
        }
        Method::Spline(ref options) => {
            let (map, n_knots, alpha) = tuned_spline(sample, options)?;
            findings.note("n_knots", n_knots);
            findings.note("alpha", alpha);
            map
        }
        Method::Platt => {
            let model = Logistic {
                features: [Feature::Logit],
                smooth_targets: true,
                monotone: true,
                unit_slopes: false,
            };
            fit_logistic(sample, &Extremes::of(sample)?, model, None)?.into()
        }
        Method::Beta => {
            // Separable classes have no maximum likelihood. Platt's targets give them one.
            let extremes = Extremes::of(sample)?;
            let features = [Feature::LogPositive, Feature::LogNegative];
            let model = Logistic {
                features,
                smooth_targets: extremes.are_separated(),
                monotone: true,
                unit_slopes: false,
            };
            fit_logistic(sample, &extremes, model, None)?.into()
        }
        Method::Histogram { binning, smoothing } => histogram(sample, binning, smoothing)?,
        Method::VennAbers => venn_abers(sample)?,
        _ => refuse!("each class needs a binary calibrator, such as CenteredIsotonicCalibrator"),
    })
}

fn smoother(sample: &Sample, smoothing: bool) -> Result<impl Fn(f64) -> f64> {
    ensure!(
        !smoothing || sample.target_kind != Targets::Real,
        "smoothing=True needs clip_output=True"
    );
    let (slope, intercept) =
        if smoothing { smoothing_line(sample.survey()?.weight, 2) } else { (1.0, 0.0) };
    Ok(move |value| value * slope + intercept)
}

fn histogram(sample: &Sample, binning: Binning, smoothing: bool) -> Result<BinaryMap> {
    ensure!(sample.kind() == ScoreKind::Probabilities, "a histogram needs probabilities");
    binning.check()?;
    let bins = match binning.strategy {
        Strategy::Uniform => occupied_bins(sample, binning)?,
        Strategy::Quantile => equal_mass(sample, binning.n_bins, true)?,
    };
    let smooth = smoother(sample, smoothing)?;
    // Scores between two occupied bins go to the nearer.
    let changes = bins.windows(2).map(|pair| {
        let middle = pair[0].high.midpoint(pair[1].low);
        (if middle > pair[0].high { middle } else { pair[1].low }, smooth(pair[1].rate()))
    });
    Ok(BinaryMap::Steps { steps: Steps::new(smooth(bins[0].rate()), changes) })
}
