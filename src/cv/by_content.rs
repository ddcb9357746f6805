//! Fold assignment that depends only on what the rows hold, as calibrators use inside their fits.
//!
//! Rows are sorted by a hash of their scores, and each class goes to the folds in rotation. So row
//! order does not matter, and a whole-number weight acts as repeated rows would.
//!
//! Equal rows may be separate cases that share a score, or copies made by oversampling or
//! class weights. Copies must stay in one fold, or held-out rows would be training rows too.
//! So equal rows are parted only where the data show that they are cases: where their score
//! occurs with another label, or where they make up much of their class.

use super::folds::Fold;
use super::subsample::Drawn;
use crate::data::{ClassSample, LabelledTile, ScoreKind, Tile};
use crate::numeric::hash;
use crate::order::{sort, sort_key};
use crate::{Result, exec, limits};

/// Equal rows that hold more than this share of their class are taken as separate cases.
const HEAVY_SHARE: f64 = 0.125;

/// Stands in for minus infinity, which would make all masked rows equal.
const MASKED_LOGIT: f64 = -1e4;

/// A row with its sort key.
#[derive(Clone, Copy)]
pub(super) struct KeyedRow {
    /// A hash of the scores, and the scores themselves as one number.
    key: (u64, i64),
    label: f64,
    /// Orders rows of one key whose scores differ by less than their projection can show.
    tie_break: u32,
    row: u32,
    weight: f64,
    /// The inverse of its chance of being in the subsample.
    inverse_rate: u32,
}

/// In single precision, so that noise in a score's last bits does not move its row.
#[inline(always)]
pub(super) fn content_hash(content: f64, seed: u64) -> u64 {
    hash(hash(0, seed), (content as f32 + 0.0).to_bits().into())
}

pub(super) fn stratum_of(label: f64) -> usize {
    (label + 0.5).clamp(0.0, (limits::CLASSES - 1) as f64) as u32 as usize
}

impl KeyedRow {
    pub fn new(row: usize, label: f64, content: f64, weight: f64, seed: u64) -> Self {
        let key = (content_hash(content, seed), sort_key(content));
        Self { key, label, tie_break: 0, row: row as u32, weight, inverse_rate: 1 }
    }

    /// Turns an index into `drawn` back into a row of the whole sample.
    pub fn trace_to_sample(&mut self, drawn: &[Drawn]) {
        let source = drawn[self.row as usize];
        (self.row, self.inverse_rate) = (source.row as u32, source.inverse_rate);
    }

    fn class(&self) -> usize {
        stratum_of(self.label)
    }
}

/// Visits each unit, a set of rows that is assigned together, with its number of cases.
fn for_each_unit(
    partitions: &[Vec<KeyedRow>],
    class_weights: &[f64],
    whole: bool,
    mut visit: impl FnMut(&[KeyedRow], u64),
) {
    for tie in partitions.iter().flat_map(|partition| partition.chunk_by(|a, b| a.key == b.key)) {
        for equal in tie.chunk_by(|a, b| a.label == b.label) {
            let weight: f64 = equal.iter().map(|entry| entry.weight).sum();
            if equal.len() == tie.len() && weight <= HEAVY_SHARE * class_weights[equal[0].class()] {
                visit(equal, 1);
            } else {
                equal
                    .chunks(1)
                    .for_each(|entry| visit(entry, if whole { entry[0].weight as u64 } else { 1 }));
            }
        }
    }
}

/// Systematic sampling of one in `spacing` of a class's cases, at `weight_factor` times the weight.
#[derive(Clone, Copy)]
pub(super) struct Thinning {
    pub spacing: u64,
    weight_factor: f64,
}

/// How to leave about `most` units. The largest class gives up the most, since with rare
/// events nearly all the information is in the others.
pub(super) fn thinnings(units: &[u64], most: u64) -> Vec<Thinning> {
    let top = (0..units.len()).max_by_key(|&class| units[class]).unwrap_or(0);
    let rest = units.iter().sum::<u64>() - units[top];
    let spacing = (rest + units[top].min(rest)).div_ceil(most).max(1);
    let weight_factor =
        units[top].div_ceil(spacing).div_ceil((most - rest / spacing).max(1)).max(1);
    let mut thinnings = vec![Thinning { spacing, weight_factor: 1.0 }; units.len()];
    thinnings[top] =
        Thinning { spacing: spacing * weight_factor, weight_factor: weight_factor as f64 };
    thinnings
}

/// Coefficients that project a row's scores onto one number, its content, which tells rows apart.
/// For two classes that is the binary score. More are ranked by their weight and then by the sum
/// of their scores, so that the order of the columns changes no fold.
pub(super) fn projection(sample: &ClassSample) -> Result<Vec<f64>> {
    let classes = sample.classes();
    if classes == 2 {
        return Ok(vec![if sample.scores.kind == ScoreKind::Logits { -1.0 } else { 0.0 }, 1.0]);
    }
    let add = |totals: &mut Vec<[f64; 2]>, rows: &mut LabelledTile| {
        for (&label, weight) in rows.labels.iter().zip(rows.weights) {
            totals[label as usize][0] += weight;
        }
        for (class, total) in totals.iter_mut().enumerate() {
            let scores = rows.tile.class(class).iter().zip(rows.weights);
            total[1] += scores.map(|(score, w)| w * score.max(MASKED_LOGIT)).sum::<f64>();
        }
    };
    let parts = sample.scan(|| vec![[0.0; 2]; classes], add)?;
    // In single precision, since the last bits of a sum depend on the order of the rows.
    let total = |class: usize, at: usize| parts.iter().map(|part| part[class][at]).sum::<f64>();
    let mut ranked = Vec::from_iter(0..classes);
    ranked.sort_by_cached_key(|&class| [0, 1].map(|at| sort_key((total(class, at) as f32).into())));
    let mut projection = vec![0.0; classes];
    for (rank, class) in ranked.into_iter().enumerate() {
        projection[class] = (rank as f64 + 2.0).sqrt();
    }
    Ok(projection)
}

pub(super) fn contents(tile: &Tile, projection: &[f64]) -> Vec<f64> {
    let mut contents = vec![0.0; tile.rows];
    vectorized!(_ => for (class, share) in projection.iter().enumerate() {
        for (sum, value) in contents.iter_mut().zip(tile.class(class)) {
            *sum += share * value.max(MASKED_LOGIT);
        }
    });
    contents
}

pub(super) fn keyed_class_rows(sample: &ClassSample, seed: u64) -> Result<Vec<KeyedRow>> {
    let projection = projection(sample)?;
    let parts = sample.scan(Vec::new, |entries, rows| {
        let contents = contents(rows.tile, &projection);
        let mut tie_breaks = vec![0u32; rows.tile.rows];
        for class in 0..projection.len() {
            for (tie_break, &value) in tie_breaks.iter_mut().zip(rows.tile.class(class)) {
                *tie_break =
                    tie_break.wrapping_mul(31).wrapping_add((value.to_bits() >> 32) as u32);
            }
        }
        let outcomes = contents.into_iter().zip(rows.labels).zip(rows.weights).zip(tie_breaks);
        entries.extend(outcomes.map(|(((content, &label), &weight), tie_break)| KeyedRow {
            tie_break,
            ..KeyedRow::new(0, label, content, weight, seed)
        }));
    })?;
    let mut entries = exec::concat(parts);
    entries.iter_mut().zip(0..).for_each(|(entry, row)| entry.row = row);
    entries.retain(|entry| entry.weight > 0.0);
    Ok(entries)
}

/// Sorts by key, in partitions by the hash's leading bits, which are small enough for the cache.
fn sort_by_hash(entries: Vec<KeyedRow>) -> Result<Vec<Vec<KeyedRow>>> {
    let (total, bits) = (entries.len(), (entries.len() / 512).max(1).ilog2().min(11));
    let mut partitions =
        Vec::from_iter((0..1 << bits).map(|_| Vec::with_capacity((total >> bits) * 9 / 8)));
    entries
        .into_iter()
        .for_each(|entry| partitions[(entry.key.0 >> 32 >> (32 - bits)) as usize].push(entry));
    exec::map(partitions, 16 * total, |mut partition| {
        sort(&mut partition, |entry| entry.key.0)?;
        for tie in partition.chunk_by_mut(|a, b| a.key.0 == b.key.0).filter(|tie| tie.len() > 1) {
            sort(tie, |entry| {
                (entry.key.1, sort_key(entry.label), entry.tie_break, entry.weight.to_bits())
            })?;
        }
        Ok(partition)
    })
}

/// Rows in hash order, with each class's totals.
pub(super) struct SortedRows {
    partitions: Vec<Vec<KeyedRow>>,
    whole: bool,
    class_weights: Vec<f64>,
    /// Of each class.
    units: Vec<u64>,
    folds: u64,
    pub thinnings: Vec<Thinning>,
}

impl SortedRows {
    pub fn new(entries: Vec<KeyedRow>, count: usize, most_cases: usize) -> Result<Self> {
        let whole = entries.iter().all(|entry| entry.weight == entry.weight as u64 as f64);
        let classes = entries.iter().map(KeyedRow::class).max().map_or(0, |last| last + 1);
        let (partitions, mut class_weights, mut units) =
            (sort_by_hash(entries)?, vec![0.0; classes], vec![0; classes]);
        for entry in partitions.iter().flatten() {
            class_weights[entry.class()] += entry.weight * f64::from(entry.inverse_rate);
        }
        for_each_unit(&partitions, &class_weights, whole, |entries, cases| {
            units[entries[0].class()] += cases * u64::from(entries[0].inverse_rate);
        });
        let folds = (count as u64).min(units.iter().sum());
        let thinnings = thinnings(&units, (most_cases as u64).max(2 * folds));
        Ok(Self { partitions, whole, class_weights, units, folds, thinnings })
    }

    pub fn assign(self) -> Vec<Fold> {
        let Self { partitions, whole, class_weights, units, folds, thinnings } = self;
        // Each class starts at the fold after the last one of the class before, so that folds
        // differ in size by one case at most. Past two, classes follow their first rows, and not
        // their columns.
        let mut order = Vec::from_iter(0..units.len());
        if order.len() > 2 {
            let mut firsts = vec![usize::MAX; order.len()];
            for (place, entry) in partitions.iter().flatten().enumerate() {
                firsts[entry.class()] = firsts[entry.class()].min(place);
            }
            order.sort_by_key(|&class| firsts[class]);
        }
        // Each class's next fold, and how many cases its thinning skips before the next that it
        // keeps.
        let (mut turns, mut assigned) = (vec![(0, 0); units.len()], 0);
        for class in order {
            turns[class].0 = assigned % folds;
            assigned += units[class].div_ceil(thinnings[class].spacing);
        }
        let mut members = vec![Vec::new(); folds as usize];
        for_each_unit(&partitions, &class_weights, whole, |entries, cases| {
            let (Thinning { spacing, weight_factor }, (fold, skip)): (_, &mut (u64, u64)) =
                (thinnings[entries[0].class()], &mut turns[entries[0].class()]);
            let slots = cases * u64::from(entries[0].inverse_rate);
            let kept = slots.saturating_sub(*skip).div_ceil(spacing);
            // One case is never in two folds.
            let spread = kept.min(folds).min(cases);
            for turn in 0..spread {
                let received = (kept - turn).div_ceil(spread) as f64;
                let share = |entry: &KeyedRow| {
                    (entry.row as usize, entry.weight / cases as f64 * received * weight_factor)
                };
                members[((*fold + turn) % folds) as usize].extend(entries.iter().map(share));
            }
            (*fold, *skip) = ((*fold + kept) % folds, *skip + kept * spacing - slots);
        });
        members
    }
}
