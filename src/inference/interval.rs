//! From bootstrap draws to an interval (Efron & Tibshirani 1993).

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::beta::inv_beta_reg;

use super::Resampling;
use crate::numeric::quantile;
use crate::order::Bin;
use crate::sampling::Cases;
use crate::{Binning, Forecasts, Result};

/// How draws become an interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IntervalMethod {
    /// Percentiles, corrected for bias and skew.
    Bca,
    /// Percentiles, reflected about the estimate.
    Basic,
    /// Plain percentiles.
    Percentile,
    /// For calibration errors, which always use it: the estimate less the noise's norm,
    /// up to a percentile.
    #[serde(skip_deserializing)]
    Triangle,
}

/// A confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    /// The metric on the data.
    pub estimate: f64,
    /// The lower end.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
    /// The method that was used.
    pub method: IntervalMethod,
    /// The draws' mean less the estimate.
    pub bias: f64,
    /// Whether that is over half the draws' deviation, as for a norm. The interval may then miss.
    pub is_biased: bool,
}

pub(crate) fn sorted(mut draws: Vec<f64>) -> Vec<f64> {
    draws.sort_unstable_by(f64::total_cmp);
    draws
}

pub(crate) fn mean(draws: &[f64]) -> f64 {
    draws.iter().sum::<f64>() / draws.len() as f64
}

/// The interval of any metric. `jackknife` holds its value with each case, or group of
/// cases, left out, and how many cases give that value. Only BCa needs it.
pub(super) fn interval_from_draws(
    estimate: f64,
    draws: Vec<f64>,
    jackknife: &[(f64, f64)],
    method: IntervalMethod,
    resampling: Resampling,
) -> Result<Interval> {
    let left_out = jackknife.iter().map(|(value, _)| value);
    ensure!(
        !draws.is_empty()
            && draws.iter().chain(left_out).chain([&estimate]).all(|value| value.is_finite()),
        Unsuitable,
        in "metric",
        "metric is not finite on the data or on a resample of it, so it has no interval"
    );
    let draws = sorted(draws);
    let shares = match method {
        IntervalMethod::Bca => corrected_shares(estimate, &draws, jackknife, resampling.tails()),
        _ => resampling.tails(),
    };
    let [low, high] = shares.map(|share| quantile(&draws, share));
    let (lower, upper) = match method {
        IntervalMethod::Basic => (2.0 * estimate - high, 2.0 * estimate - low),
        _ => (low, high),
    };
    let centre = mean(&draws);
    let deviation =
        (draws.iter().map(|draw| (draw - centre).powi(2)).sum::<f64>() / draws.len() as f64).sqrt();
    let bias = centre - estimate;
    let is_biased = draws.len() >= 100 && deviation > 2e-12 && bias > 0.5 * deviation;
    Ok(Interval { estimate, lower, upper, method, bias, is_biased })
}

fn corrected_shares(
    estimate: f64,
    draws: &[f64],
    jackknife: &[(f64, f64)],
    tails: [f64; 2],
) -> [f64; 2] {
    let normal = Normal::standard();
    // Draws that equal the estimate but for rounding count half.
    let rounding = 1e-13 * estimate.abs();
    let below = draws.partition_point(|&draw| draw < estimate - rounding)
        + draws.partition_point(|&draw| draw <= estimate + rounding);
    let halves = 2 * draws.len();
    let shift = normal.inverse_cdf(below.clamp(1, halves - 1) as f64 / halves as f64);
    let cases: f64 = jackknife.iter().map(|(_, count)| count).sum();
    let centre = jackknife.iter().map(|(value, count)| value * count).sum::<f64>() / cases;
    let moment = |power| {
        jackknife.iter().map(|(value, count)| count * (centre - value).powi(power)).sum::<f64>()
    };
    let acceleration =
        Some(moment(3) / (6.0 * moment(2).powf(1.5))).filter(|a| a.is_finite()).unwrap_or(0.0);
    tails.map(|tail| {
        let z = shift + normal.inverse_cdf(tail).clamp(-40.0, 40.0);
        normal.cdf(shift + z / (1.0 - acceleration * z).max(1e-9))
    })
}

/// The Clopper-Pearson interval of an event rate. `level` must be between 0 and 1.
pub fn binomial_interval(events: f64, cases: f64, level: f64) -> (f64, f64) {
    let tail = ((1.0 - level) / 2.0).clamp(1e-15, 0.5);
    let lower_end = |events: f64| {
        let events = events.min(cases);
        if events.is_nan() || events <= 1e-9 {
            0.0
        } else if cases < 1e5 {
            inv_beta_reg(events, cases - events + 1.0, tail)
        } else {
            // The beta function's series stops converging about here. Wilson's interval,
            // with a continuity correction, stands in.
            super::estimate::wilson_bound(
                (events - 0.5).max(0.0) / cases,
                cases,
                Normal::standard().inverse_cdf(tail),
            )
        }
    };
    (lower_end(events), 1.0 - lower_end(cases - events))
}

/// For each occupied bin: its observed cases, and the ends of its event rate's interval.
pub fn bin_intervals(sample: &Forecasts, binning: &Binning, level: f64) -> Result<Vec<[f64; 3]>> {
    super::check_level(level)?;
    let (cases, bins) = (Cases::of(sample, "an interval")?, binning.with_extremes(sample)?);
    let interval = |(bin, rows): (&Bin, _)| {
        let size = cases.effective_size(rows)?;
        let (lower, upper) = binomial_interval(bin.events * (size / bin.weight), size, level);
        Ok([if sample.info.weights.whole { bin.weight } else { bin.rows }, lower, upper])
    };
    bins.iter().zip(cases.ranges(&bins)).map(interval).collect()
}
