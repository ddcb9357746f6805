//! Calibration in each subgroup, site, rating grade or month.

use serde::Serialize;

use super::Validation;
use crate::Result;
use crate::data::{By, Data};
use crate::inference::check_level;
use crate::inference::statistics::Slice;
use crate::loss::{ScoringRule, mean_score};
use crate::numeric::tails::{binomial_tail, holm};
use crate::order::Bin;

/// One slice's figures.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TableRow {
    /// The number of its group or class.
    pub slice: usize,
    /// Its level and spread.
    pub validation: Validation,
    /// Its Brier score.
    pub brier_score: f64,
    /// The default test's p-value, adjusted for the number of slices by Holm's method.
    pub adjusted_p_value: f64,
    /// The chance of at least these events at the mean forecast.
    pub binomial_p_value: f64,
    /// Under Jeffreys' prior, the chance that the true rate is at most the mean forecast.
    pub jeffreys_p_value: f64,
}

/// Validates each slice of the data.
///
/// The one-sided p-values of a credit back-test are small where risk is underestimated. With
/// sampling weights or clusters, they count the independent cases of like precision.
pub fn calibration_table(data: &Data, by: By, level: f64) -> Result<Vec<TableRow>> {
    check_level(level)?;
    data.info.weights.require_known_cases("the table")?;
    let mut rows = data.map_slices(by, |number, sample| {
        let slice = Slice::new(sample, None, false)?;
        let sampled = crate::inference::as_sampled(slice.cases()?);
        let (all, size) = (
            Bin::of(&sampled.rows, |row| row.into()),
            sampled.effective_size(0..sampled.rows.len())?,
        );
        let (events, chance) =
            (all.events * (size / all.weight), (all.score_sum / all.weight).min(1.0));
        Ok(TableRow {
            slice: number,
            validation: Validation::of(&slice, level)?,
            brier_score: mean_score(sample, ScoringRule::Brier)?,
            adjusted_p_value: f64::NAN,
            binomial_p_value: binomial_tail(events, size, chance),
            jeffreys_p_value: binomial_tail(events + 0.5, size, chance),
        })
    })?;
    let adjusted = holm(&Vec::from_iter(rows.iter().map(|row| row.validation.p_value)));
    rows.iter_mut().zip(adjusted).for_each(|(row, adjusted)| row.adjusted_p_value = adjusted);
    Ok(rows)
}
