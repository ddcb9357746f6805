//! Correcting probabilities for a change of base rate (Saerens, Latinne & Decaestecker 2002).

use super::{Calibrator, Origin, Schema};
use crate::exec::Lanes;
use crate::numeric::{ln, sum_lists};
use fearless_simd::prelude::*;
use nalgebra::DVector;
use ndarray::{Array, ArrayView, AsArray, Dimension};

use crate::data::{Data, Rows, ScoreKind, Scores, Table, Weights};
use crate::map::{Map, Step, apply_classes};
use crate::numeric::tails::Saddlepoint;
use crate::{Result, exec};

/// `p * to_prior / from_prior`, with rows normalised, in the shape of the probabilities.
///
/// A prior has one share for each class, or for two classes only the positive one's.
pub fn adjust_prior<'a, T: 'a, D: Dimension>(
    probabilities: impl AsArray<'a, T, D>,
    from_prior: &[f64],
    to_prior: &[f64],
) -> Result<Array<f64, D>>
where
    ArrayView<'a, T, D>: Into<Table<'a>>,
{
    let view = probabilities.into();
    exec::require_memory(view.len(), 8)?;
    let mut out = Array::zeros(view.raw_dim());
    let values = out.as_slice_mut().unwrap_or_default();
    adjust_prior_into(&Scores::probabilities(view), from_prior, to_prior, values)?;
    Ok(out)
}

pub(crate) fn adjust_prior_into(
    scores: &Scores,
    from_prior: &[f64],
    to_prior: &[f64],
    out: &mut [f64],
) -> Result<()> {
    apply_classes(&[reweighting(from_prior, to_prior, scores.classes())?], scores, out)
}

fn reweighting(from_prior: &[f64], to_prior: &[f64], classes: usize) -> Result<Step> {
    let (from, to) =
        (shares("from_prior", from_prior, classes)?, shares("to_prior", to_prior, classes)?);
    Ok(Step::Reweight { factors: to.iter().zip(from).map(|(to, from)| to / from).collect() })
}

impl Calibrator {
    /// [`adjust_prior`] as a calibrator of probabilities in so many columns.
    pub fn prior_shift(from_prior: &[f64], to_prior: &[f64], n_columns: usize) -> Result<Self> {
        let map = Map::Steps(vec![reweighting(from_prior, to_prior, n_columns.max(2))?]);
        let schema = Schema {
            input: ScoreKind::Probabilities,
            n_columns,
            event_first: false,
            classes: None,
            columns: None,
        };
        let details = [("to_prior".into(), to_prior.into())].into_iter().collect();
        let shift = Self {
            method: None,
            schema,
            map,
            segments: None,
            origin: Origin::default(),
            details,
            warnings: Vec::new(),
        };
        shift.check().map(|()| shift)
    }
}

/// Each class's share among unlabelled rows, from probabilities that are calibrated for
/// `from_prior`. It is the fixed point of EM, reached by Varadhan and Roland's (2008) extrapolation.
pub fn estimate_prior<'a>(
    probabilities: Scores<'a>,
    weights: Option<Weights<'a>>,
    from_prior: &[f64],
) -> Result<Vec<f64>> {
    const MOST_STEPS: usize = 3000;
    const LEAST_SHARE: f64 = 1e-12;
    let from = shares("from_prior", from_prior, probabilities.classes())?;
    let sample = Data::unlabelled(probabilities, weights)?.class_forecasts()?;
    // The next shares, and the mean log likelihood of these.
    let step = |prior: &[f64]| {
        let parts = sample.scan(|| vec![0.0; from.len() + 1], |sums, rows| vectorized!(simd => for start in rows.tile.starts() {
            let (weights, mut total) = (rows.outcomes(simd, start).1, Lanes::splat(simd, 0.0));
            for class in 0..from.len() {
                total = rows.tile.get(simd, class, start).mul_add(prior[class] / from[class], total);
            }
            sums[from.len()] += (weights * ln(total)).reduce_sum();
            let scale = weights / total;
            for (class, sum) in sums[..from.len()].iter_mut().enumerate() {
                *sum += (rows.tile.get(simd, class, start) * scale).reduce_sum();
            }
        }))?;
        let sums = sum_lists(parts);
        let next = (0..from.len()).map(|class| {
            (sums[class] * prior[class] / from[class] / sample.size()).max(LEAST_SHARE)
        });
        Result::Ok((DVector::from_iterator(from.len(), next), sums[from.len()] / sample.size()))
    };
    let mut prior = DVector::from_vec(from.clone());
    for _ in 0..MOST_STEPS {
        let (first, _) = step(prior.as_slice())?;
        // No shares have a mean log likelihood higher by more than the log of this.
        if first.component_div(&prior).max() < 1.0 + 1e-9 {
            let total = first.sum() + LEAST_SHARE;
            return Ok(first.iter().map(|share| share / total).collect());
        }
        let (second, likelihood) = step(first.as_slice())?;
        let (change, bend) = (&first - &prior, &second - 2.0 * &first + &prior);
        let length = (change.norm() / bend.norm().max(1e-300)).clamp(1.0, 1e6);
        let leap = (&prior + 2.0 * length * change + length * length * bend).sup(&(&second * 0.01));
        let (third, there) = step((&leap / leap.sum()).as_slice())?;
        prior = if there >= likelihood - 1e-14 { third } else { second };
    }
    refuse!(
        NotConverged,
        "the class shares did not converge; these probabilities hardly tell the classes apart"
    )
}

fn shares(name: &str, prior: &[f64], classes: usize) -> Result<Vec<f64>> {
    let shares = match *prior {
        [positive] if classes == 2 => vec![1.0 - positive, positive],
        _ => prior.to_vec(),
    };
    ensure!(
        shares.len() == classes,
        Shape,
        "{name} has {} entries, but there are {classes} classes",
        prior.len()
    );
    if let Some(index) = prior.iter().position(|&share| !(1e-100..1.0).contains(&share)) {
        refuse!(
            BadOption,
            "{name}[{index}] is {}, but a class's share must be above 0 and below 1",
            prior[index]
        );
    }
    let total: f64 = shares.iter().sum();
    ensure!(
        (total - 1.0).abs() <= 0.05 + 1e-6,
        BadOption,
        "{name} sums to {total}, but shares must sum to 1"
    );
    Ok(shares)
}

/// Binary probabilities with their log odds shifted until their weighted mean is `mean`.
pub fn adjust_mean(
    probabilities: Scores,
    weights: Option<Weights>,
    mean: f64,
) -> Result<ndarray::Array1<f64>> {
    exec::require_memory(probabilities.rows(), 8)?;
    let mut out = vec![0.0; probabilities.rows()];
    adjust_mean_into(probabilities, weights, mean, &mut out)?;
    Ok(out.into())
}

pub(crate) fn adjust_mean_into(
    scores: Scores,
    weights: Option<Weights>,
    mean: f64,
    out: &mut [f64],
) -> Result<()> {
    ensure!(
        (1e-100..1.0).contains(&mean),
        BadOption,
        "to_mean must be above 0 and below 1, got {mean}"
    );
    let sample = Data::unlabelled(scores.reborrow(), weights.as_ref().map(Weights::reborrow))?
        .forecasts()?;
    let Rows { x, w, .. } = sample.to_rows()?;
    let Some(shift) = Saddlepoint::shift(&x, &w, mean * sample.summary()?.weight) else {
        refuse!(
            Unsuitable,
            "no shift gives a mean of {mean}, since probabilities of 0 and 1, or all but so, cannot move that far"
        );
    };
    apply_classes(&[Step::Reweight { factors: vec![1.0, shift.exp()] }], &scores, out)?;
    scores.restore_order(out);
    Ok(())
}
