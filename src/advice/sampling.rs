//! What a report says of how its rows were drawn.

use serde::Serialize;

use crate::data::{Forecasts, WeightKind};
use crate::sampling::{Cases, Strata};

/// The sampling design that a report's intervals and test allow for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sampling {
    /// Whether the rows have sampling weights.
    pub is_weighted: bool,
    /// The events among the observed cases, before any sampling weights.
    pub events_seen: f64,
    /// The number of clusters, if they were given.
    pub clusters: Option<usize>,
    /// The number of strata, if they were given.
    pub strata: Option<usize>,
    /// Whether each stratum has one outcome, as with cases and controls.
    pub strata_fix_outcomes: bool,
    /// As [`Censoring::counts`](crate::Censoring::counts).
    pub censoring: Option<[usize; 3]>,
}

impl Sampling {
    /// `events` is their total weight.
    pub(super) fn of(sample: &Forecasts, cases: &Cases, events: f64) -> Self {
        let is_weighted = sample.info.weights.kind != WeightKind::Counts;
        let has_one_outcome_each = |strata: &Strata| {
            let mut seen = vec![[false; 2]; strata.sizes.len()];
            for (row, &stratum) in cases.rows.iter().zip(&strata.ids) {
                seen[stratum as usize][0] |= row.events < row.weight;
                seen[stratum as usize][1] |= row.events > 0.0;
            }
            !seen.contains(&[true; 2])
        };
        Self {
            strata_fix_outcomes: cases.units.strata.as_ref().is_some_and(has_one_outcome_each),
            is_weighted: sample
                .info
                .censoring
                .map_or(is_weighted, |part| part.censoring.0.is_weighted),
            censoring: sample.info.censoring.map(|part| part.censoring.counts()),
            events_seen: if is_weighted { cases.total(|row| row.rate()) } else { events },
            clusters: cases.units.clusters.as_ref().map(|clusters| clusters.count),
            strata: cases.units.strata.as_ref().map(|strata| strata.sizes.len()),
        }
    }
}
