//! Correcting probabilities for a change of base rate (Saerens, Latinne & Decaestecker 2002).

use super::Calibrator;
use super::fitting::{Engine, Findings, Fit, FitData, Needs};
use super::shares::Shares;
use ndarray::{Array, ArrayView, AsArray, Dimension};

use crate::data::{Data, Rows, ScoreKind, Scores, Table, Weights};
use crate::map::{Map, Segments, Step, apply_classes};
use crate::numeric::tails::Saddlepoint;
use crate::{Result, exec};

/// `p * to_prior / from_prior`, with rows normalised, in the shape of the probabilities.
///
/// A prior has a share or a count for each class, or for two classes only the event's share.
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
    apply_classes(&reweighting(from_prior, to_prior, scores.classes())?, scores, out)?;
    scores.restore_order(out);
    Ok(())
}

fn reweighting(from_prior: &[f64], to_prior: &[f64], classes: usize) -> Result<Vec<Step>> {
    let (from, to) = (old_shares(from_prior, classes)?, shares("to_prior", to_prior, classes)?);
    let mut steps =
        vec![Step::Reweight { factors: to.iter().zip(from).map(|(to, from)| to / from).collect() }];
    // A row whose whole mass is on impossible classes comes out uniform, so those are zeroed again.
    if to.contains(&0.0) {
        steps.push(Step::Reweight {
            factors: to.iter().map(|&share| f64::from(share > 0.0)).collect(),
        });
    }
    Ok(steps)
}

options! {
    /// [`adjust_prior`] as a calibrator. It does not use the labels.
    PriorShift {
        /// The classes' shares that the probabilities are calibrated for.
        from_prior: Vec<f64> = Vec::new(),
        /// Their shares in use. `None` takes those of [`estimate_prior`].
        to_prior: Option<Vec<f64>> = None,
    }
}

impl Fit for PriorShift {
    fn needs(&self) -> Needs {
        Needs { size: false, ..Needs::SCALE_AND_SIZE }
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Data(self)
    }
}

impl FitData for PriorShift {
    fn fit(&self, data: &Data, findings: &mut Findings) -> Result<(Map, Option<Segments>)> {
        ensure!(
            data.scores.kind == ScoreKind::Probabilities,
            Unsuitable,
            "a shift of the prior needs probabilities"
        );
        let classes = data.scores.classes();
        let mut note = |name: &str, mut values: Vec<f64>, count: usize| {
            values.drain(..classes - count);
            data.classes.restore(&mut values);
            if data.scores.event_first {
                values.reverse();
            }
            findings.note(name, values);
        };
        let (to_prior, count) = match &self.to_prior {
            Some(stated) => (shares("to_prior", stated, classes)?, stated.len()),
            None => {
                let (found, count) = (
                    Shares::of(data, &old_shares(&self.from_prior, classes)?)?,
                    self.from_prior.len(),
                );
                for (name, ends) in
                    ["lower", "upper"].into_iter().zip(found.interval.into_iter().flatten())
                {
                    note(name, ends, count);
                }
                (found.estimate, count)
            }
        };
        let steps = reweighting(&self.from_prior, &to_prior, classes)?;
        note("to_prior", to_prior, count);
        Ok((Map::Steps(steps), None))
    }
}

impl Calibrator {
    /// A [`PriorShift`] between two known priors, for probabilities in so many columns. It needs no data.
    pub fn prior_shift(from_prior: &[f64], to_prior: &[f64], n_columns: usize) -> Result<Self> {
        crate::limits::check("the number of columns", n_columns, 1, crate::limits::CLASSES)?;
        let unread_row = ndarray::Array2::<f64>::zeros((1, n_columns));
        let method = PriorShift { from_prior: from_prior.into(), to_prior: Some(to_prior.into()) };
        Self::fit(method, &Data::unlabelled(Scores::probabilities(&unread_row), None)?)
    }
}

/// Each class's share among unlabelled rows, from probabilities that are calibrated for
/// `from_prior`. It moves from that only as far as the evidence goes.
pub fn estimate_prior<'a>(
    probabilities: Scores<'a>,
    weights: Option<Weights<'a>>,
    from_prior: &[f64],
) -> Result<Vec<f64>> {
    let from = old_shares(from_prior, probabilities.classes())?;
    Ok(Shares::of(&Data::unlabelled(probabilities, weights)?, &from)?.estimate)
}

/// The shares that probabilities are divided by.
fn old_shares(prior: &[f64], classes: usize) -> Result<Vec<f64>> {
    let shares = shares("from_prior", prior, classes)?;
    if let Some(index) = shares.iter().position(|&share| share < 1e-100) {
        refuse!(
            BadOption,
            "from_prior[{index}] is {}, but a class's share in training must be above 0",
            shares[index]
        );
    }
    Ok(shares)
}

/// Each class's share, from shares or counts, or from the share of a binary event.
fn shares(name: &str, prior: &[f64], classes: usize) -> Result<Vec<f64>> {
    if let (&[event], 2) = (prior, classes) {
        ensure!(
            (1e-100..1.0).contains(&event),
            BadOption,
            in name,
            "{name}[0] is {event}, but the event's share must be above 0 and below 1"
        );
        return Ok(vec![1.0 - event, event]);
    }
    ensure!(
        prior.len() == classes,
        Shape,
        in name,
        "{name} has {} entries, but there are {classes} classes",
        prior.len()
    );
    if let Some(index) = prior.iter().position(|entry| !(0.0..=1e100).contains(entry)) {
        refuse!(
            BadOption,
            in name,
            "{name}[{index}] is {}, but a class's share must be finite and not negative",
            prior[index]
        );
    }
    let (total, are_counts) =
        (prior.iter().sum::<f64>(), prior.iter().all(|&entry| entry == 0.0 || entry >= 1.0));
    ensure!(
        (total - 1.0).abs() <= crate::data::SUM_SLACK || (are_counts && total > 0.0),
        BadOption,
        in name,
        "{name} sums to {total}, but shares must sum to 1; or give each class's count"
    );
    Ok(prior.iter().map(|entry| if are_counts { entry / total } else { *entry }).collect())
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
        in "to_mean",
        "to_mean must be above 0 and below 1, got {mean}"
    );
    let sample = Data::unlabelled(scores, weights)?.forecasts()?;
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
