//! Outcomes by a horizon, where some cases were not followed that long.

use std::sync::Arc;

use super::{Column, Weights};
use crate::{Error, Result};

/// How long each row was followed, and how that ended.
#[derive(Clone, Copy, Debug)]
pub struct FollowUp<'a> {
    /// Not negative.
    pub times: &'a [f64],
    /// 0 for a censored row, `cause` for the event, and any other whole number for a competing one.
    pub events: Column<'a>,
    /// The forecasts are risks of the event by this time.
    pub horizon: f64,
    /// The event's code.
    pub cause: f64,
}

/// What censoring may depend on, and how the rows were drawn. By default, nothing is known.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CensoringDesign<'a> {
    /// One or more models' scores. Rows of like rank share a curve, by the model that best predicts censoring.
    pub risks: &'a [Column<'a>],
    /// Each row's group, which has curves of its own.
    pub groups: Option<&'a [u32]>,
    /// Sampling weights.
    pub weights: Option<Weights<'a>>,
    /// As in [`Data::clustered`](crate::Data::clustered).
    pub clusters: Option<&'a [u32]>,
    /// As in [`Data::stratified`](crate::Data::stratified).
    pub strata: Option<&'a [u32]>,
}

/// The outcomes and the weights of censored rows, for [`Data::censored`](crate::Data::censored).
///
/// ```
/// use calibre::{Censoring, CensoringDesign, Data, FollowUp, Scores, measure};
///
/// let (times, events) = ([1.0, 2.0, 9.0, 9.0, 9.0, 9.0, 9.0], [1, 0, 0, 0, 0, 0, 0]);
/// let follow_up = FollowUp { times: &times, events: (&events).into(), horizon: 5.0, cause: 1.0 };
/// let censoring = Censoring::new(follow_up, CensoringDesign::default())?;
/// let data = Data::censored(Scores::probabilities(&[0.0; 7]), &censoring)?;
/// assert!((measure::brier_score(&data)? - 1.0 / 7.0).abs() < 1e-12);
/// # Ok::<(), calibre::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Censoring(pub(crate) Arc<Estimated>);

#[derive(Debug)]
pub(crate) struct Estimated {
    pub outcomes: Vec<u8>,
    /// Each row's sampling weight, and that over its chance of staying uncensored, or 0.
    pub given: Vec<f64>,
    pub weights: Vec<f64>,
    pub is_weighted: bool,
    /// The rows that have a sampling weight, by cell and then by time.
    pub timeline: Vec<Exit>,
    pub clusters: Option<Vec<u32>>,
    pub strata: Option<Vec<u32>>,
    /// The events, the competing events and the censored rows, before the horizon.
    pub counts: [usize; 3],
}

/// A row's leaving of the risk set. All that pass the horizon leave together, at infinity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exit {
    pub row: u32,
    pub cell: u32,
    pub time: f64,
    pub is_censored: bool,
}

impl Exit {
    /// At one time, events come before censorings.
    pub fn is_with(&self, other: &Self) -> bool {
        (self.time, self.is_censored) == (other.time, other.is_censored)
    }
}

impl FollowUp<'_> {
    /// Refuses a time or a code that cannot be one.
    pub fn check(&self) -> Result<()> {
        let (rows, given, horizon) = (self.times.len(), self.events.len(), self.horizon);
        ensure!(rows == given, Shape, in "event", "time has {rows} rows but event has {given}");
        crate::limits::check("the number of rows", rows, 0, u32::MAX as usize)?;
        ensure!(horizon > 0.0 && horizon.is_finite(), BadOption, in "horizon", "horizon must be above 0, got {horizon}");
        ensure!(self.cause >= 1.0 && self.cause.fract() == 0.0, BadOption, in "cause", "cause must be an event's code, from 1 up");
        for (row, &time) in self.times.iter().enumerate() {
            let code = self.events.get(row);
            if !(0.0..=f64::MAX).contains(&time) {
                return Err(Error::bad_value(
                    "time",
                    &[row],
                    time,
                    cause!("times must be finite and not negative"),
                ));
            }
            if code < 0.0 || code != code as u32 as f64 {
                return Err(Error::bad_value(
                    "event",
                    &[row],
                    code,
                    cause!("codes are whole numbers, with 0 for a censored row"),
                ));
            }
        }
        Ok(())
    }

    /// Refuses outcomes whose events all have another code than `cause`.
    pub fn require_cause(&self) -> Result<()> {
        let (codes, cause) =
            (|| (0..self.events.len()).map(|row| self.events.get(row)), self.cause);
        ensure!(codes().any(|code| code == cause) || codes().all(|code| code == 0.0), BadOption, in "cause",
            "no row has the code {cause}; pass the event's code as cause");
        Ok(())
    }
}

impl Censoring {
    /// 1 where the event came by the horizon.
    pub fn outcomes(&self) -> &[u8] {
        &self.0.outcomes
    }

    /// Sampling weights, which are 0 where the outcome is not known.
    pub fn weights(&self) -> &[f64] {
        &self.0.weights
    }

    /// The events, the competing events and the censored rows, before the horizon.
    pub fn counts(&self) -> [usize; 3] {
        self.0.counts
    }
}
