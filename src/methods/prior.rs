//! Correcting probabilities for a change of base rate (Saerens, Latinne & Decaestecker 2002).

use ndarray::{Array, ArrayView, AsArray, Dimension};

use crate::data::{Scores, Table};
use crate::map::{Step, apply_classes};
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
