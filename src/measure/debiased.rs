//! The debiased calibration error (Kumar, Liang & Ma 2019).

use super::binned::gap;
use super::{Gaps, IntervalRule, Measure};
use crate::order::{Bin, bins_of_ties};
use crate::sampling::Cases;
use crate::{Binning, Forecasts, Result};

options! {
    /// The root mean squared gap over equal-mass bins, less its sampling noise.
    DebiasedError {
        /// The number of bins.
        n_bins: usize = 15,
        /// Whether to give the unbiased square, which can be negative.
        squared: bool = false,
    }
}

impl Measure for DebiasedError {
    fn value(&self, forecasts: &Forecasts) -> Result<f64> {
        let square = if forecasts.info.is_simple_sample() {
            debiased_square(&Binning::Quantile(self.n_bins).occupied(forecasts)?, None)?
        } else {
            Binning::Quantile(self.n_bins).check()?;
            let cases = Cases::of(forecasts, "the debiased error")?;
            debiased_square(&bins_of_ties(&cases.ties(), self.n_bins), Some(&cases))?
        };
        Ok(if self.squared { square } else { square.max(0.0).sqrt() })
    }

    fn interval_rule(&self) -> IntervalRule {
        let gaps = Gaps::Binned { binning: Binning::Quantile(self.n_bins), norm: 2.0 };
        IntervalRule::Norm { gaps, squared: self.squared }
    }
}

/// The debiased squared error. `cases` may be `None` where weights are counts of independent cases.
pub(crate) fn debiased_square(bins: &[Bin], cases: Option<&Cases>) -> Result<f64> {
    let cases = cases.filter(|cases| !cases.units.are_cases());
    let size = |bin: &Bin| if cases.is_some() { bin.rows } else { bin.weight };
    // One row cannot show its own noise, so such a bin joins its neighbour.
    let mut merged: Vec<Bin> = Vec::with_capacity(bins.len());
    for (index, bin) in bins.iter().enumerate() {
        let is_left_over = index + 1 == bins.len() && size(bin) < 2.0;
        match merged.last_mut() {
            Some(last) if size(last) < 2.0 || is_left_over => last.absorb(bin),
            _ => merged.push(*bin),
        }
    }
    let ranges = cases.map(|cases| cases.ranges(&merged)).unwrap_or_default();
    let noise = |index: usize, bin: &Bin| -> Result<f64> {
        let Some(cases) = cases else {
            return Ok(bin.rate() * (1.0 - bin.rate()) / (bin.weight - 1.0).max(1.0));
        };
        // A U-statistic for the squared gap: `(sum r)^2 - sum r^2` over the units' residuals `r`
        // keeps only products of independent units, and is divided by the same form in their
        // weights.
        let Cases { rows, units } = cases.take(ranges[index].clone())?;
        let squares = |term: fn(&crate::order::Tie) -> f64| -> f64 {
            units.totals(rows.iter().map(term)).iter().map(|total| total * total).sum()
        };
        let pairs = bin.weight.powi(2) - squares(|row| row.weight);
        let products = (bin.events - bin.score_sum).powi(2) - squares(|row| row.excess());
        Ok(gap(bin).powi(2)
            - if pairs > 1e-9 * bin.weight.powi(2) { products / pairs } else { 0.0 })
    };
    let terms = merged
        .iter()
        .enumerate()
        .map(|(index, bin)| Ok(bin.weight * (gap(bin).powi(2) - noise(index, bin)?)));
    Ok(terms.sum::<Result<f64>>()? / merged.iter().map(|bin| bin.weight).sum::<f64>())
}
