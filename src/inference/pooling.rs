//! A random-effects mean of a figure over sites (Debray et al. 2017).
//!
//! Each site's true figure is taken to be normal about the mean, with a standard deviation `tau`
//! that is estimated by restricted maximum likelihood. The interval is Hartung and Knapp's (2001),
//! and the prediction interval that of Higgins, Thompson & Spiegelhalter (2009).

use serde::{Deserialize, Serialize};

use super::{Estimate, check_level};
use crate::Result;
use crate::numeric::tails::critical_value;

/// Where a figure is about normal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// As it is: the intercept and the slope.
    Linear,
    /// Observed over expected.
    Log,
    /// The AUC.
    LogOdds,
}

/// A figure over all sites.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pooled {
    /// The mean, with its interval. That needs two sites.
    pub estimate: Estimate,
    /// The standard deviation of the sites' true figures, on the [`Scale`].
    pub tau: f64,
    /// The least that a new site's true figure is likely to be. It needs three sites.
    pub prediction_lower: f64,
    /// And the most.
    pub prediction_upper: f64,
    /// The sites that had a figure and a standard error.
    pub sites: usize,
}

/// Pools each site's value, given with its standard error. Sites that lack either are left out.
pub fn pool(values: &[f64], errors: &[f64], scale: Scale, level: f64) -> Result<Pooled> {
    check_level(level)?;
    ensure!(values.len() == errors.len(), Shape, "each value needs a standard error");
    // The delta method carries a standard error to the scale.
    let on_scale = values.iter().zip(errors).map(|(&value, &error)| match scale {
        Scale::Linear => (value, error.powi(2)),
        Scale::Log => (value.ln(), (error / value).powi(2)),
        Scale::LogOdds => ((value / (1.0 - value)).ln(), (error / (value * (1.0 - value))).powi(2)),
    });
    let sites = Vec::from_iter(
        on_scale.filter(|(value, variance)| value.is_finite() && variance.is_normal()),
    );
    let count = sites.len() as f64;
    let between = if count > 1.0 { between_site_variance(&sites) } else { f64::NAN };
    let (mean, weight, squares) = weighted_fit(&sites, between.max(0.0));
    let variance = squares / (count - 1.0) / weight;
    let restore = |value: f64| match scale {
        Scale::Linear => value,
        Scale::Log => value.exp(),
        Scale::LogOdds => 1.0 / (1.0 + (-value).exp()),
    };
    let ends = |variance: f64, degrees: f64| {
        let margin = if degrees >= 1.0 {
            critical_value(level, degrees) * variance.sqrt()
        } else {
            f64::NAN
        };
        [restore(mean - margin), restore(mean + margin)]
    };
    let ([lower, upper], [prediction_lower, prediction_upper]) =
        (ends(variance, count - 1.0), ends(variance + between, count - 2.0));
    let estimate = Estimate { value: restore(mean), lower, upper };
    Ok(Pooled {
        estimate,
        tau: between.sqrt(),
        prediction_lower,
        prediction_upper,
        sites: sites.len(),
    })
}

/// With the weights `1 / (variance + between)`: the mean, the total weight, and the weighted sum of squares.
fn weighted_fit(sites: &[(f64, f64)], between: f64) -> (f64, f64, f64) {
    let total = |term: &dyn Fn(f64) -> f64| {
        sites.iter().map(|(value, variance)| term(*value) / (variance + between)).sum::<f64>()
    };
    let weight = total(&|_| 1.0);
    let mean = total(&|value| value) / weight;
    (mean, weight, total(&|value| (value - mean).powi(2)))
}

/// The `tau^2` of the greatest restricted likelihood. That may have several peaks, so a grid finds
/// the highest, and bisection its top.
fn between_site_variance(sites: &[(f64, f64)]) -> f64 {
    let is_rising = |between: f64| {
        let (mean, weight, _) = weighted_fit(sites, between);
        let terms = sites.iter().map(|(value, variance)| {
            ((value - mean).powi(2) + 1.0 / weight) / (variance + between).powi(2)
        });
        terms.sum::<f64>() > weight
    };
    let (least, most) = sites
        .iter()
        .fold((f64::MAX, f64::MIN), |(least, most), site| (least.min(site.0), most.max(site.0)));
    let deviance = |between: f64| {
        let (_, weight, squares) = weighted_fit(sites, between);
        sites.iter().map(|site| (site.1 + between).ln()).sum::<f64>() + weight.ln() + squares
    };
    let grid = (0..60).map(|step| (most - least).powi(2) / f64::from(step).exp2());
    let best = grid.min_by(|&a, &b| deviance(a).total_cmp(&deviance(b))).unwrap_or(0.0);
    let (mut low, mut high) = (if is_rising(best / 2.0) { best / 2.0 } else { 0.0 }, 2.0 * best);
    for _ in 0..60 {
        let middle = f64::midpoint(low, high);
        *if is_rising(middle) { &mut low } else { &mut high } = middle;
    }
    low
}
