//! The units that were drawn independently: cases, weighted rows or clusters, perhaps within strata.

use std::sync::Arc;

use super::censored::CensoredRows;
use crate::Result;
use crate::data::{Design, Estimated, Names, RowInfo, RowWeights, WeightKind, Weights};
use crate::order::sort;

/// The independent units of some rows, which are known here by their index among those rows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Units {
    /// Whether each weight is a number of cases, and not what one case represents.
    pub weights_are_counts: bool,
    pub clusters: Option<Clusters>,
    pub strata: Option<Strata>,
    pub censored: Option<CensoredRows>,
}

#[derive(Clone, Debug)]
pub(crate) struct Clusters {
    /// Of each row, numbered without gaps.
    pub ids: Vec<u32>,
    pub count: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Strata {
    /// Of each row, numbered without gaps.
    pub ids: Vec<u32>,
    /// The units that each has in the whole sample, which these rows may be a part of.
    pub sizes: Arc<[f64]>,
}

/// Closes the gaps between some numbers, and gives what each of the new ones was.
fn renumber(ids: &mut [u32]) -> Result<Vec<u32>> {
    let count = ids.iter().max().map_or(0, |&last| last as usize + 1);
    if count > 4 * ids.len() {
        let mut distinct = ids.to_vec();
        sort(&mut distinct, |&id| id)?;
        distinct.dedup();
        ids.iter_mut().for_each(|id| *id = distinct.partition_point(|other| other < id) as u32);
        return Ok(distinct);
    }
    let mut numbers = vec![0; count];
    ids.iter().for_each(|&id| numbers[id as usize] = 1);
    let distinct = Vec::from_iter((0..count as u32).filter(|&id| numbers[id as usize] == 1));
    if distinct.len() < count {
        crate::numeric::to_starts(&mut numbers);
        ids.iter_mut().for_each(|id| *id = numbers[*id as usize]);
    }
    Ok(distinct)
}

impl Units {
    /// Then nothing shows how much clusters vary.
    pub fn is_one_cluster(&self) -> bool {
        self.clusters.as_ref().is_some_and(|clusters| clusters.count < 2)
    }

    /// Of independent cases that weights count.
    pub const CASES: Self =
        Self { weights_are_counts: true, clusters: None, strata: None, censored: None };

    /// Of the given rows of a sample, in that order.
    pub fn of(
        info: &RowInfo,
        names: Names,
        rows: impl Iterator<Item = usize> + Clone,
    ) -> Result<Self> {
        let own = (info.strata.is_some() && info.whole.is_none())
            .then(|| Design::of(info, names))
            .transpose()?;
        let sizes = own.as_ref().or(info.whole).map_or(&[][..], |design| &design.stratum_sizes);
        let weights_are_counts = info.weights.kind == WeightKind::Counts;
        let censored = info.censoring.map(|own| CensoredRows {
            censoring: own.censoring.clone(),
            rows: rows.clone().map(|row| own.number(row)).collect(),
        });
        Ok(Self {
            censored,
            ..Self::gather(
                weights_are_counts,
                info.clusters,
                info.strata.map(|ids| (ids, sizes)),
                rows,
            )?
        })
    }

    /// Of some rows of a whole censored sample, whether or not their outcomes are known.
    pub(super) fn of_censored(
        whole: &Estimated,
        rows: impl Iterator<Item = usize> + Clone,
    ) -> Result<Self> {
        let weights =
            RowWeights::new(Some(Weights::sampling(&whole.given)), whole.given.len(), "")?;
        let (clusters, strata) = (whole.clusters.as_deref(), whole.strata.as_deref());
        Self::of(
            &RowInfo { clusters, strata, ..RowInfo::independent(weights) },
            Names::default(),
            rows,
        )
    }

    /// Of a sample's rows of positive weight, out of its `rows` rows.
    pub fn of_weighted(info: &RowInfo, names: Names, rows: usize) -> Result<Self> {
        let weights = info.weights;
        Self::of(info, names, (0..rows).filter(|&row| !weights.has_zeros || weights.get(row) > 0.0))
    }

    /// Of some of these rows.
    pub fn take(&self, rows: impl Iterator<Item = usize> + Clone) -> Result<Self> {
        let clusters = self.clusters.as_ref().map(|clusters| &clusters.ids[..]);
        let strata = self.strata.as_ref().map(|strata| (&strata.ids[..], &strata.sizes[..]));
        let censored = self.censored.as_ref().map(|all| CensoredRows {
            censoring: all.censoring.clone(),
            rows: rows.clone().map(|row| all.rows[row]).collect(),
        });
        Ok(Self { censored, ..Self::gather(self.weights_are_counts, clusters, strata, rows)? })
    }

    fn gather(
        weights_are_counts: bool,
        clusters: Option<&[u32]>,
        strata: Option<(&[u32], &[f64])>,
        rows: impl Iterator<Item = usize> + Clone,
    ) -> Result<Self> {
        let renumbered = |all: &[u32]| {
            let mut ids = Vec::from_iter(rows.clone().map(|row| all[row]));
            renumber(&mut ids).map(|distinct| (ids, distinct))
        };
        let clusters = clusters.map(renumbered).transpose()?;
        let strata = strata.map(|(all, sizes)| {
            let (ids, distinct) = renumbered(all)?;
            Result::Ok(Strata {
                ids,
                sizes: distinct.iter().map(|&id| sizes[id as usize]).collect(),
            })
        });
        let clusters = clusters.map(|(ids, distinct)| Clusters { ids, count: distinct.len() });
        Ok(Self { weights_are_counts, clusters, strata: strata.transpose()?, censored: None })
    }

    /// Whether each counted case is a unit. If not, each row or each cluster is one.
    pub fn are_cases(&self) -> bool {
        self.weights_are_counts && self.clusters.is_none()
    }

    /// The unit of a row, where units are not cases.
    pub fn of_row(&self, row: usize) -> usize {
        self.clusters.as_ref().map_or(row, |clusters| clusters.ids[row] as usize)
    }

    /// The units among all `rows` rows, where units are not cases.
    pub fn count(&self, rows: usize) -> usize {
        self.clusters.as_ref().map_or(rows, |clusters| clusters.count)
    }

    /// Each cluster's sum of its rows' terms, or without clusters the terms themselves.
    pub fn totals(&self, terms: impl Iterator<Item = f64>) -> Vec<f64> {
        let Some(Clusters { ids, count }) = &self.clusters else { return terms.collect() };
        let mut totals = vec![0.0; *count];
        ids.iter().zip(terms).for_each(|(&id, term)| totals[id as usize] += term);
        totals
    }
}
