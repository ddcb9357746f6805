//! Calibration in each subgroup, site, rating grade or month.

use serde::Serialize;

use super::Validation;
use crate::Result;
use crate::data::{By, Data};
use crate::inference::statistics::{Auc, Slice};
use crate::inference::{Estimate, Selection, check_level};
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
    /// Its area under the ROC curve.
    pub auc: Estimate,
    /// Of observed over expected, the intercept, the slope and the AUC, for [`pool`](crate::inference::pool).
    pub standard_errors: [f64; 4],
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
    // A group is too small to show how the weights follow the outcomes.
    let of_whole = match by {
        By::Group(_) if !data.info.weights.whole => {
            data.map_slices(By::Whole, |_, all| Selection::of(all))?.pop()
        }
        _ => None,
    };
    let mut rows = data.map_slices(by, |number, sample| {
        let slice = Slice::new(sample, None, false)?;
        let selection = of_whole
            .map_or_else(|| Selection::of(sample), Ok)?
            .in_units_of(sample.info.weights.unit);
        let sampled = selection.unweighted(slice.cases()?).0;
        let (all, size) = (
            Bin::of(&sampled.rows, |row| row.into()),
            sampled.effective_size(0..sampled.rows.len())?,
        );
        let (validation, auc) =
            (Validation::of(&slice, &selection, level)?, slice.evaluate(&Auc {})?);
        let [ratio, intercept, slope] = validation.assessments;
        let (events, chance) =
            (all.events * (size / all.weight), (all.score_sum / all.weight).min(1.0));
        let tail = |events| {
            if sampled.units.is_one_cluster() {
                f64::NAN
            } else {
                binomial_tail(events, size, chance)
            }
        };
        Ok(TableRow {
            slice: number,
            validation,
            auc: auc.at(level),
            standard_errors: [ratio, intercept, slope, auc].map(|one| one.variance.value.sqrt()),
            brier_score: mean_score(sample, ScoringRule::Brier)?,
            adjusted_p_value: f64::NAN,
            binomial_p_value: tail(events),
            jeffreys_p_value: tail(events + 0.5),
        })
    })?;
    let adjusted = holm(&Vec::from_iter(rows.iter().map(|row| row.validation.p_value)));
    rows.iter_mut().zip(adjusted).for_each(|(row, adjusted)| row.adjusted_p_value = adjusted);
    Ok(rows)
}
