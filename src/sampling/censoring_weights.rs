//! The weights of censored outcomes.
//!
//! A row whose outcome is known stands for those like it that were censored, so it is weighted by
//! the inverse of its chance of staying uncensored (Gerds & Schumacher 2006). That chance is a
//! Kaplan-Meier curve, one for each cell of rows. `docs/methods.md` has the formulas.

use std::sync::Arc;

use crate::data::{
    Censoring, CensoringDesign, Column, Estimated, Exit, FollowUp, RowWeights, WeightKind,
};
use crate::order::{sort, sort_key};
use crate::{Result, exec};

/// A smaller chance of being followed to the horizon gives weights that no sample can steady.
const LEAST_CHANCE: f64 = 0.01;
/// And at least this many rows must have been.
const LEAST_FOLLOWED: usize = 5;

impl FollowUp<'_> {
    /// In the order of their times.
    fn exits(&self, weights: &[f64]) -> Result<Vec<Exit>> {
        let rows = || (0..weights.len()).filter(|&row| weights[row] > 0.0);
        let reaching = rows().filter(|&row| self.times[row] >= self.horizon);
        let [ending, passing] = reaching.fold([0; 2], |[ending, passing], row| {
            [
                ending + usize::from(self.times[row] == self.horizon),
                passing + usize::from(self.times[row] > self.horizon),
            ]
        });
        // A row that is censored at the horizon itself is not known to pass it, unless follow-up
        // was meant to end there.
        let exit = |row: usize| {
            let (time, is_censored) = (self.times[row], self.events.get(row) == 0.0);
            let passes =
                time > self.horizon || (time == self.horizon && is_censored && ending > passing);
            Exit {
                row: row as u32,
                cell: 0,
                time: if passes { f64::INFINITY } else { time + 0.0 },
                is_censored: is_censored && !passes,
            }
        };
        let (mut exits, passing): (Vec<_>, Vec<_>) =
            rows().map(exit).partition(|exit| exit.time.is_finite());
        sort(&mut exits, |exit| exit.time.to_bits() << 1 | u64::from(exit.is_censored))?;
        exits.extend(passing);
        Ok(exits)
    }
}

impl Censoring {
    /// Estimates the chance of staying uncensored.
    pub fn new(follow_up: FollowUp, design: CensoringDesign) -> Result<Self> {
        follow_up.check()?;
        let rows = follow_up.times.len();
        let ids = [design.groups, design.clusters, design.strata].into_iter().flatten();
        ensure!(
            ids.map(<[u32]>::len)
                .chain(design.risks.iter().map(Column::len))
                .all(|len| len == rows),
            Shape,
            "the censored outcomes have {rows} rows, and the other arguments must have as many"
        );
        exec::require_memory(rows, 120)?;
        let sampling = RowWeights::new(design.weights, rows, "sample_weight")?;
        let is_weighted = sampling.kind == WeightKind::Sampling;
        let given = Vec::from_iter((0..rows).map(|row| sampling.as_given(row)));
        ensure!(
            is_weighted || given.iter().all(|&weight| weight <= 1.0),
            Unsuitable,
            "censored outcomes take one row a case, so sample_weight must be declared as sampling weights"
        );
        let (exits, ranks) = exec::join(
            8 * rows,
            || follow_up.exits(&given),
            || design.risks.iter().map(|risk| ranks(risk, &given)).collect::<Result<Vec<_>>>(),
        )?;
        let ranks = most_predictive(ranks, &exits, &given);
        let mut by_group = std::collections::BTreeMap::<u32, Vec<Exit>>::new();
        exits.into_iter().for_each(|exit| {
            by_group
                .entry(design.groups.map_or(0, |groups| groups[exit.row as usize]))
                .or_default()
                .push(exit)
        });
        let (mut weights, mut timeline) = (vec![0.0; rows], Vec::<Exit>::with_capacity(rows));
        for exits in by_group.into_values() {
            for mut cell in cells(exits, ranks.as_deref(), &given, design.groups.is_some())? {
                let number = timeline.last().map_or(0, |last| last.cell + 1);
                cell.iter_mut().for_each(|exit| exit.cell = number);
                kaplan_meier(&cell, &given, |row, chance| weights[row] = given[row] / chance);
                timeline.extend(cell);
            }
        }
        let (mut outcomes, mut counts) = (vec![0; rows], [0; 3]);
        for exit in timeline.iter().filter(|exit| exit.time.is_finite()) {
            let is_event = follow_up.events.get(exit.row as usize) == follow_up.cause;
            outcomes[exit.row as usize] = is_event.into();
            counts[if exit.is_censored { 2 } else { usize::from(!is_event) }] += 1;
        }
        let (clusters, strata) = (design.clusters.map(Vec::from), design.strata.map(Vec::from));
        Ok(Self(Arc::new(Estimated {
            outcomes,
            given,
            weights,
            is_weighted,
            timeline,
            clusters,
            strata,
            counts,
        })))
    }
}

/// Visits each row whose outcome is known, with its chance of not having been censored before.
/// Returns that chance at the horizon.
fn kaplan_meier(cell: &[Exit], weights: &[f64], mut visit: impl FnMut(usize, f64)) -> f64 {
    let weight = |exits: &[Exit]| exits.iter().map(|exit| weights[exit.row as usize]).sum::<f64>();
    let (mut at_risk, mut chance) = (weight(cell), 1.0);
    for tie in cell.chunk_by(Exit::is_with) {
        let leaving = weight(tie);
        match tie[0].is_censored {
            true => chance *= (1.0 - leaving / at_risk).max(0.0),
            false => tie.iter().for_each(|exit| visit(exit.row as usize, chance)),
        }
        at_risk -= leaving;
    }
    chance
}

/// Visits each row with its cumulative hazard of censoring, by Nelson and Aalen's estimate. Whether it
/// was censored, less that, is its martingale residual, and their sums are log-rank statistics.
pub(crate) fn censoring_hazards(cell: &[Exit], weights: &[f64], mut visit: impl FnMut(&Exit, f64)) {
    let weight = |exits: &[Exit]| exits.iter().map(|exit| weights[exit.row as usize]).sum::<f64>();
    let (mut at_risk, mut hazard) = (weight(cell), 0.0);
    for tie in cell.chunk_by(Exit::is_with) {
        let leaving = weight(tie);
        hazard += if tie[0].is_censored { leaving / at_risk.max(leaving) } else { 0.0 };
        tie.iter().for_each(|exit| visit(exit, hazard));
        at_risk -= leaving;
    }
}

/// Of several models' ranks, those with the greatest score in Cox's model of censoring. A mean of
/// them would let a poor model blur the cells, and so bias a good one's figures.
fn most_predictive(ranks: Vec<Vec<f32>>, exits: &[Exit], weights: &[f64]) -> Option<Vec<f32>> {
    let mut scores = vec![0.0; ranks.len()];
    if ranks.len() > 1 {
        censoring_hazards(exits, weights, |exit, hazard| {
            let row = exit.row as usize;
            for (score, ranks) in scores.iter_mut().zip(&ranks) {
                *score +=
                    weights[row] * (f64::from(exit.is_censored) - hazard) * f64::from(ranks[row]);
            }
        });
    }
    ranks.into_iter().zip(scores).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).map(|best| best.0)
}

/// Each row's rank from 0 to 1. Ties share theirs.
fn ranks(risk: &Column, weights: &[f64]) -> Result<Vec<f32>> {
    // In single precision, so that a model ranks its rows alike in either.
    let keyed = |row: usize| (sort_key((risk.get(row) as f32).into()), row as u32);
    let mut order = Vec::from_iter((0..weights.len()).filter(|&row| weights[row] > 0.0).map(keyed));
    sort(&mut order, |entry| entry.0)?;
    let (mut ranks, mut below) = (vec![0.0; weights.len()], 0);
    for tie in order.chunk_by(|a, b| a.0 == b.0) {
        let rank = (below as f32 + 0.5 * tie.len() as f32) / order.len() as f32;
        tie.iter().for_each(|entry| ranks[entry.1 as usize] = rank);
        below += tie.len();
    }
    Ok(ranks)
}

/// One group's rows by risk, in as many cells as still have rows that were followed to the horizon.
/// The bias of a cell's width and the noise of its curve both vanish at the cube root of the rows.
fn cells(
    exits: Vec<Exit>,
    ranks: Option<&[f32]>,
    weights: &[f64],
    is_one_of_many: bool,
) -> Result<Vec<Vec<Exit>>> {
    let is_followed = |cell: &Vec<Exit>| {
        let (chance, last) = (
            kaplan_meier(cell, weights, |_, _| ()),
            cell.iter().rposition(|exit| exit.is_censored),
        );
        last.is_none_or(|last| chance >= LEAST_CHANCE && cell.len() - 1 - last >= LEAST_FOLLOWED)
    };
    let mut cells = vec![exits];
    ensure!(
        is_followed(&cells[0]),
        Unsuitable,
        in "horizon",
        "almost no row{} was followed to the horizon; choose an earlier one{}",
        if is_one_of_many { " of some group" } else { "" },
        if is_one_of_many { ", or leave out the groups whose follow-up is shorter" } else { "" }
    );
    let Some(ranks) = ranks else { return Ok(cells) };
    let (all, rank) = (cells.remove(0), |exit: &Exit| ranks[exit.row as usize]);
    let count = (((all.len() as f64).cbrt() / 2.0) as usize).min(all.len() / 40).max(1);
    let mut sorted = Vec::from_iter(all.iter().map(rank));
    sort(&mut sorted, |rank| rank.to_bits())?;
    let mut edges = Vec::from_iter((1..count).map(|cell| sorted[cell * all.len() / count]));
    edges.dedup();
    loop {
        cells = vec![Vec::new(); edges.len() + 1];
        all.iter()
            .for_each(|exit| cells[edges.partition_point(|&edge| edge <= rank(exit))].push(*exit));
        // A cell that falls short joins its neighbour. All of them together do not fall short.
        let Some(short) = cells.iter().position(|cell| cell.is_empty() || !is_followed(cell))
        else {
            return Ok(cells);
        };
        edges.remove(short.min(edges.len() - 1));
    }
}
