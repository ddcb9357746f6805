//! Any statistics of any models, on any slices, with intervals and paired differences.

use serde::Serialize;

use super::statistics::{Figure, Slice, Statistic};
use super::{Estimate, check_level};
use crate::data::{By, Data, Task};
use crate::sampling::{Influence, Variance};
use crate::{Result, exec};

/// One statistic of one model on one slice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluated {
    /// The model's place in the list.
    pub model: usize,
    /// The number of the group or the class.
    pub slice: usize,
    /// The statistic's place in the list.
    pub statistic: usize,
    /// The figure, with its interval.
    pub estimate: Estimate,
    /// From the reference's figure, if there is a reference and this is another model.
    pub difference: Option<Difference>,
}

/// A model's figure less the reference's, on the same cases.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The difference, with its interval.
    pub estimate: Estimate,
    /// The chance of one as large, were the two models equal in this figure.
    pub p_value: f64,
}

/// The reference's figure on one slice, with each weighted row's change and leverage if it has those.
struct Baseline {
    value: f64,
    rows: Option<Vec<[[f64; 2]; 2]>>,
}

/// Estimates each statistic of each model on each slice, in that order of nesting.
///
/// The models forecast the same rows, and so have the same labels, weights, clusters and strata.
/// With a `reference`, which is a place among them, the others also get their differences from it.
///
/// ```
/// use calibre::inference::{estimate, statistics::Accuracy};
/// use calibre::{By, Data, Scores};
///
/// let data = Data::new(Scores::probabilities(&[0.2, 0.7, 0.6, 0.9]), &[0, 1, 0, 1])?;
/// let found = estimate(&[data], &[Accuracy::default().into()], By::Whole, None, 0.95)?;
/// assert_eq!(found[0].estimate.value, 0.75);
/// # Ok::<(), calibre::Error>(())
/// ```
pub fn estimate(
    models: &[Data],
    statistics: &[Statistic],
    by: By,
    reference: Option<usize>,
    level: f64,
) -> Result<Vec<Evaluated>> {
    check_level(level)?;
    let Some(first) = models.get(reference.unwrap_or(0)) else {
        refuse!(BadOption, "there must be a model, and the reference must be one of them");
    };
    models.iter().try_for_each(|model| require_comparable(model, first))?;
    first.info.weights.require_known_cases("an interval")?;
    if reference.is_some() {
        let slices = if matches!(by, By::Class) { first.scores.classes() } else { 1 };
        exec::require_memory(first.len() * slices, 32 * statistics.len())?;
    }
    let run = |model: usize, baselines: &[(usize, Vec<Baseline>)]| {
        models[model].map_slices_of_data(by, |number, forecasts, data| {
            let slice = Slice::new(forecasts, data, reference.is_some())?;
            let baseline = baselines.binary_search_by_key(&number, |own| own.0).ok();
            let each = exec::map(
                statistics.iter().enumerate(),
                20 * forecasts.len(),
                |(index, statistic)| {
                    let figure = statistic.inner().figure(&slice)?;
                    let difference = baseline
                        .map(|own| contrast(&slice, &figure, &baselines[own].1[index], level));
                    let (estimate, difference) =
                        (slice.assess(&figure)?.at(level), difference.transpose()?);
                    let kept = (reference == Some(model))
                        .then(|| Baseline::of(&slice, &figure))
                        .transpose()?;
                    Ok((
                        Evaluated { model, slice: number, statistic: index, estimate, difference },
                        kept,
                    ))
                },
            )?;
            let (rows, kept): (Vec<_>, Vec<_>) = each.into_iter().unzip();
            Ok((rows, (number, Vec::from_iter(kept.into_iter().flatten()))))
        })
    };
    let (mut of_reference, baselines): (Vec<_>, Vec<_>) =
        reference.map(|model| run(model, &[])).transpose()?.into_iter().flatten().unzip();
    let mut all = Vec::new();
    for model in 0..models.len() {
        match reference == Some(model) {
            true => all.extend(of_reference.drain(..).flatten()),
            false => all.extend(run(model, &baselines)?.into_iter().flat_map(|slice| slice.0)),
        }
    }
    Ok(all)
}

fn require_comparable(model: &Data, other: &Data) -> Result<()> {
    let (name, other_name) = (model.scores.names.scores, other.scores.names.scores);
    let shape = |data: &Data| (data.task(), data.len(), data.scores.classes());
    ensure!(
        shape(model) == shape(other),
        Shape,
        in name,
        "{name} and {other_name} must have the same rows and classes"
    );
    ensure!(
        !model.classes.contradicts(&other.classes),
        Shape,
        in name,
        "{name} and {other_name} name their classes in different orders; reorder the columns of one"
    );
    Ok(())
}

/// A row's two changes and two leverages in a form that another model's can be subtracted from.
/// A top label is right in other rows for each model, so only its actual outcome's are comparable.
#[inline(always)]
fn comparable(is_top_label: bool, row: &Influence) -> [[f64; 2]; 2] {
    let actual = usize::from(row.weights[1] > 0.0);
    if is_top_label {
        [[row.change[actual]; 2], [row.leverage[actual]; 2]]
    } else {
        [row.change, row.leverage]
    }
}

fn is_of_top_label(slice: &Slice) -> bool {
    slice.data.is_some_and(|data| data.task() == Task::Multiclass)
}

impl Baseline {
    fn of(slice: &Slice, figure: &Figure) -> Result<Self> {
        let Some(influences) = &figure.influences else {
            return Ok(Self { value: figure.value, rows: None });
        };
        let (mut rows, is_top_label) =
            (vec![[[0.0; 2]; 2]; slice.forecasts.len()], is_of_top_label(slice));
        influences(&mut |batch| {
            batch.iter().for_each(|row| rows[row.row] = comparable(is_top_label, row))
        })?;
        Ok(Self { value: figure.value, rows: Some(rows) })
    }
}

/// The influence on a difference is the difference of the influences.
fn contrast(slice: &Slice, figure: &Figure, baseline: &Baseline, level: f64) -> Result<Difference> {
    let (value, is_top_label) = (figure.value - baseline.value, is_of_top_label(slice));
    let variance = match figure.influences.as_ref().zip(baseline.rows.as_ref()) {
        None => Variance::UNKNOWN,
        Some((influences, others)) => {
            let subtract = |(row, [other_change, other_leverage]): (&Influence, &[[f64; 2]; 2])| {
                let [change, leverage] = comparable(is_top_label, row);
                Influence {
                    change: [change[0] - other_change[0], change[1] - other_change[1]],
                    leverage: [
                        0.5 * (leverage[0] + other_leverage[0]),
                        0.5 * (leverage[1] + other_leverage[1]),
                    ],
                    ..*row
                }
            };
            let (mut sum, mut gathered) = (slice.variance_sum()?, Vec::new());
            influences(&mut |rows| {
                // In a loop of their own, the reads of scattered rows overlap.
                gathered.clear();
                gathered.extend(rows.iter().map(|row| others[row.row]));
                sum.add(rows.iter().zip(&gathered).map(subtract));
            })?;
            sum.finish()
        }
    };
    // Where every unit shows the same difference, the sample says nothing of its noise.
    let rounding = 1e-13 * figure.value.abs().max(baseline.value.abs());
    Ok(match (variance.value.sqrt() <= rounding, value.abs() <= rounding) {
        (true, true) => {
            Difference { estimate: Estimate { value, lower: value, upper: value }, p_value: 1.0 }
        }
        (true, false) => Difference {
            estimate: Estimate::around(value, Variance::UNKNOWN, level),
            p_value: f64::NAN,
        },
        (false, _) => Difference {
            estimate: Estimate::around(value, variance, level),
            p_value: variance.p_value(value),
        },
    })
}
