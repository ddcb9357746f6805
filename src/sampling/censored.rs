//! The variance of a figure whose censoring weights were estimated from the same rows.
//!
//! A censored row raises the weights of those still at risk, and a row that stays lowers them. That
//! is part of each row's influence (Blanche, Dartigues & Jacqmin-Gadda 2013), and it takes away some
//! of the variance that known weights would have.

use super::{Influence, Units, Variance, VarianceSum};
use crate::data::{Censoring, Exit};

/// The censored sample that some rows belong to.
#[derive(Clone, Debug)]
pub(crate) struct CensoredRows {
    pub censoring: Censoring,
    /// Each row's number there.
    pub rows: Vec<u32>,
}

/// For each row of the whole sample, its weighted change of a figure and its leverage.
pub(super) struct CensoredSum<'a> {
    rows: &'a CensoredRows,
    totals: Vec<[f64; 2]>,
}

impl<'a> CensoredSum<'a> {
    pub fn new(rows: &'a CensoredRows) -> Self {
        Self { rows, totals: vec![[0.0; 2]; rows.censoring.0.given.len()] }
    }

    #[inline(always)]
    pub fn add(&mut self, row: &Influence) {
        self.totals[self.rows.rows[row.row] as usize] =
            [row.total(row.change), row.total(row.leverage)];
    }

    /// `direct` has changes that do not pass through the censoring weights, by row of the whole sample.
    pub fn finish(mut self, direct: &[(u32, f64)]) -> Variance {
        let whole = &*self.rows.censoring.0;
        for cell in whole.timeline.chunk_by(|a, b| a.cell == b.cell) {
            let sums = |exits: &[Exit], totals: &[[f64; 2]]| {
                exits.iter().fold([0.0; 2], |[weight, change], exit| {
                    [weight + whole.given[exit.row as usize], change + totals[exit.row as usize][0]]
                })
            };
            let ([mut at_risk, mut later], mut compensator) = (sums(cell, &self.totals), 0.0);
            for tie in cell.chunk_by(Exit::is_with) {
                let [weight, change] = sums(tie, &self.totals);
                (at_risk, later) = (at_risk - weight, later - change);
                // A censored row would have had the mean change of the rows that go on.
                let mean = if tie[0].is_censored { later / at_risk } else { 0.0 };
                compensator += mean * weight / (at_risk + weight).max(f64::MIN_POSITIVE);
                for exit in tie {
                    self.totals[exit.row as usize][0] +=
                        whole.given[exit.row as usize] * (mean - compensator);
                }
            }
        }
        direct.iter().for_each(|&(row, change)| self.totals[row as usize][0] += change);
        let rows = (0..whole.given.len()).filter(|&row| whole.given[row] > 0.0);
        let Ok(units) = Units::of_censored(whole, rows.clone()) else { return Variance::UNKNOWN };
        let mut sum = VarianceSum::new(&units);
        sum.add(rows.enumerate().map(|(index, row)| {
            let [change, leverage] = self.totals[row];
            Influence {
                row: index,
                weights: [1.0, 0.0],
                change: [change, 0.0],
                leverage: [leverage, 0.0],
            }
        }));
        sum.finish()
    }
}
