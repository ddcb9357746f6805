//! Correcting probabilities for a change of base rate (Saerens, Latinne & Decaestecker 2002).

use ndarray::{Array, ArrayView, AsArray, Dimension, ShapeBuilder};

use crate::data::{Data, Rows, Scores, Table, Weights};
use crate::map::{Step, apply_classes};
use crate::numeric::tails::Tilted;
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
    let classes = scores.classes();
    let (from, to) =
        (shares("from_prior", from_prior, classes)?, shares("to_prior", to_prior, classes)?);
    let factors = to.iter().zip(from).map(|(to, from)| to / from).collect();
    apply_classes(&[Step::Reweight { factors }], scores, out)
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
    let no_events = ndarray::ArrayView1::from_shape(scores.rows().strides(0), &[0u8])
        .expect("a stride of zero fits");
    let sample = Data::new(scores.reborrow(), no_events)?
        .weighted(weights.as_ref().map(Weights::reborrow))?
        .forecasts()?;
    let Rows { x, w, .. } = sample.to_rows()?;
    let Some(shift) = Tilted::shift(&x, &w, mean * sample.survey()?.weight) else {
        refuse!(
            Unsuitable,
            "no shift gives a mean of {mean}, since probabilities of exactly 0 and 1 cannot move"
        );
    };
    apply_classes(&[Step::Reweight { factors: vec![1.0, shift.exp()] }], &scores, out)?;
    scores.restore_order(out);
    Ok(())
}
