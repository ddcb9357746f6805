//! Everything that is known of the rows besides their scores and labels.

use std::ops::Range;

use super::{Censoring, Features, RowWeights, WeightKind};
use crate::{Result, exec};

/// The per-row columns of a sample. Every sample, fold and slice holds one, and gets it from
/// [`RowInfo::take`], so a column that is added here reaches all of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowInfo<'a> {
    pub weights: RowWeights<'a>,
    /// Rows with the same number are not independent.
    pub clusters: Option<&'a [u32]>,
    /// Rows with the same number were sampled apart from the others.
    pub strata: Option<&'a [u32]>,
    pub features: Option<&'a Features<'a>>,
    /// Where the weights make up for censoring, how they were estimated.
    pub censoring: Option<CensoredPart<'a>>,
    /// Where these rows are one group of a larger sample, how that was drawn.
    pub whole: Option<&'a super::Design>,
}

/// Some rows of a censored sample.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CensoredPart<'a> {
    pub censoring: &'a Censoring,
    /// Each row's number there, unless these are all of them.
    pub rows: Option<&'a [u32]>,
}

impl CensoredPart<'_> {
    pub fn number(&self, row: usize) -> u32 {
        self.rows.map_or(row as u32, |rows| rows[row])
    }

    /// A row's sampling weight, which it has even if its outcome is not known.
    pub fn given_weight(&self, row: usize) -> f64 {
        self.censoring.0.given[self.number(row) as usize]
    }
}

/// A copy of some rows' columns.
#[derive(Clone, Debug)]
pub(crate) struct OwnedRowInfo {
    /// Empty if every row counts once.
    weights: Vec<f64>,
    /// What the weights mean, while they are in the caller's units.
    weight_kind: Option<WeightKind>,
    clusters: Option<Vec<u32>>,
    strata: Option<Vec<u32>>,
    features: Option<Features<'static>>,
    censoring: Option<(Censoring, Vec<u32>)>,
}

impl<'a> RowInfo<'a> {
    /// Of rows about which only their weights are known.
    pub const fn independent(weights: RowWeights<'a>) -> Self {
        Self { weights, clusters: None, strata: None, features: None, censoring: None, whole: None }
    }

    /// Whether the rows are a simple random sample of cases, so that their counts say everything.
    pub fn is_simple_sample(&self) -> bool {
        self.weights.kind == WeightKind::Counts && self.clusters.is_none() && self.strata.is_none()
    }

    /// The columns of the given rows, in that order.
    pub fn take(&self, rows: &[usize]) -> Result<OwnedRowInfo> {
        let Self { weights, clusters, strata, features, censoring, whole: _ } = self;
        exec::require_memory(rows.len(), 16)?;
        let gather = |ids: &[u32]| Vec::from_iter(rows.iter().map(|&row| ids[row]));
        let weighted = if weights.are_given() { rows } else { &[] };
        Ok(OwnedRowInfo {
            weights: weighted.iter().map(|&row| weights.as_given(row)).collect(),
            weight_kind: Some(weights.kind),
            clusters: clusters.map(gather),
            strata: strata.map(gather),
            features: features.map(|features| features.take(rows)).transpose()?,
            censoring: censoring.map(|own| {
                (own.censoring.clone(), rows.iter().map(|&row| own.number(row)).collect())
            }),
        })
    }
}

impl OwnedRowInfo {
    /// Of rows that this crate made up, such as the nodes of a quadrature.
    pub fn independent(weights: Vec<f64>) -> Self {
        Self {
            weights,
            weight_kind: None,
            clusters: None,
            strata: None,
            features: None,
            censoring: None,
        }
    }

    /// The same rows with other weights, whose total is their sample size.
    pub fn reweighted(self, weights: Vec<f64>) -> Self {
        Self { weights, weight_kind: None, ..self }
    }

    /// Some consecutive rows. Features come along only with all of them.
    pub fn view(&self, rows: Range<usize>) -> Result<RowInfo<'_>> {
        let Self { weights, weight_kind, clusters, strata, features, censoring } = self;
        let own = weights.get(rows.clone()).filter(|own| !own.is_empty());
        let weights = match (own, weight_kind) {
            (Some(own), Some(kind)) => RowWeights::of_part(own, *kind)?,
            _ => RowWeights::rescaled(own.filter(|own| own.iter().any(|&weight| weight != 1.0))),
        };
        Ok(RowInfo {
            weights,
            clusters: clusters.as_ref().map(|ids| &ids[rows.clone()]),
            strata: strata.as_ref().map(|ids| &ids[rows.clone()]),
            features: features
                .as_ref()
                .filter(|all| all.require_rows(rows.end).is_ok() && rows.start == 0),
            censoring: censoring.as_ref().map(|(censoring, numbers)| CensoredPart {
                censoring,
                rows: Some(&numbers[rows.clone()]),
            }),
            whole: None,
        })
    }
}
