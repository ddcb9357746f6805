//! Multiclass scores with their labels and weights, read by rows or by class.

use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use super::sample::spread_runs;
use super::{
    BLOCK, Column, OwnedRowInfo, RowInfo, RowWeights, Sample, ScoreKind, Scores, Targets, Tile,
};
use crate::exec::{self, LANES, Lanes};
use crate::{Error, Result, numeric};

/// Scores for each class, with each row's true class and weight.
#[derive(Clone, Debug)]
pub(crate) struct ClassSample<'a> {
    pub(crate) scores: Scores<'a>,
    pub(super) labels: Column<'a>,
    pub(crate) info: RowInfo<'a>,
    /// The weight of each class.
    pub(crate) class_weights: Vec<f64>,
    size: f64,
    /// Set once every score has been checked.
    needs_floor: OnceLock<bool>,
}

/// A tile with its rows' labels and weights, padded alike. Filler has weight zero.
pub(crate) struct LabelledTile<'a> {
    pub tile: &'a mut Tile,
    pub labels: &'a [f64],
    pub weights: &'a [f64],
}

impl LabelledTile<'_> {
    /// The labels and the weights of one vector of rows.
    #[inline(always)]
    pub fn outcomes<S: Simd>(&self, simd: S, start: usize) -> (Lanes<S>, Lanes<S>) {
        let rows = start..start + LANES;
        let labels = Lanes::from_slice(simd, &self.labels[rows.clone()]);
        (labels, Lanes::from_slice(simd, &self.weights[rows]))
    }
}

/// Rows of a multiclass sample that this crate owns: a fold, or a subsample.
#[derive(Clone, Debug)]
pub(crate) struct ClassRows {
    /// One row after another.
    pub values: Vec<f64>,
    pub columns: usize,
    pub kind: ScoreKind,
    pub labels: Vec<f64>,
    pub info: OwnedRowInfo,
}

impl ClassRows {
    pub fn sample(&self) -> Result<ClassSample<'_>> {
        self.slice(0..self.labels.len())
    }

    pub fn slice(&self, rows: Range<usize>) -> Result<ClassSample<'_>> {
        let values = &self.values[rows.start * self.columns..rows.end * self.columns];
        let view =
            ArrayView2::from_shape((rows.len(), self.columns), values).expect("one row a label");
        ClassSample::of(
            Scores::new(view, self.kind),
            self.labels[rows.clone()].into(),
            Targets::Soft,
            self.info.view(rows)?,
        )
    }
}

impl<'a> ClassSample<'a> {
    /// Checks the labels. With two classes, `binary_targets` says what they may be.
    pub(super) fn of(
        scores: Scores<'a>,
        labels: Column<'a>,
        binary_targets: Targets,
        info: RowInfo<'a>,
    ) -> Result<Self> {
        let class_weights = if scores.classes() == 2 {
            let summary = *Sample::of(scores, labels, binary_targets, info).summary()?;
            let non_events =
                if summary.lowest_target < 1.0 { summary.weight - summary.events } else { 0.0 };
            vec![non_events, summary.events]
        } else {
            weigh_classes(&scores, labels, &info.weights)?
        };
        Ok(Self {
            scores,
            labels,
            info,
            size: class_weights.iter().sum(),
            class_weights,
            needs_floor: OnceLock::new(),
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.scores.rows()
    }

    pub(crate) fn classes(&self) -> usize {
        self.scores.classes()
    }

    /// The sample size: the total of the rescaled weights.
    pub(crate) fn size(&self) -> f64 {
        self.size
    }

    /// The positive class against the other, where there are two.
    pub(crate) fn binary(&self) -> Sample<'a> {
        Sample::of(self.scores, self.labels, Targets::Soft, self.info)
    }

    /// The same rows with the scores unconverted, for a kernel that is exact on logits.
    pub(crate) fn as_given(&self) -> Self {
        let (mut scores, class_weights) = (self.scores, self.class_weights.clone());
        scores.kind = scores.given;
        Self { scores, class_weights, needs_floor: OnceLock::new(), ..*self }
    }

    pub(crate) fn label(&self, row: usize) -> f64 {
        self.labels.get(row).max(0.0)
    }

    /// Whether some probability is exactly zero, or a true class's is under 2^-52.
    pub(crate) fn needs_floor(&self) -> Result<bool> {
        if self.needs_floor.get().is_none() {
            self.scan(|| (), |(), _| ())?;
        }
        Ok(self.needs_floor.get() == Some(&true))
    }

    /// What [`Self::needs_floor`] says, if that is known without another pass.
    pub(crate) fn is_known_to_need_floor(&self) -> bool {
        self.needs_floor.get() == Some(&true)
    }

    /// Folds the tiles of each of several row ranges into a state of its own.
    pub(crate) fn scan<A: Send>(
        &self,
        start: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, &mut LabelledTile) + Sync,
    ) -> Result<Vec<A>> {
        self.scan_in(exec::tasks_for(2 * self.len() * self.classes()), start, step)
    }

    /// The same in at most `parts` ranges, for a state that is large.
    pub(crate) fn scan_in<A: Send>(
        &self,
        parts: usize,
        start: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, &mut LabelledTile) + Sync,
    ) -> Result<Vec<A>> {
        let parts =
            exec::map(exec::split(self.len(), parts), 4 * self.len() * self.classes(), |rows| {
                let mut state = start();
                let needs_floor = self.scan_rows(rows, &mut |tile| step(&mut state, tile))?;
                Ok((state, needs_floor))
            })?;
        self.needs_floor.get_or_init(|| parts.iter().any(|part| part.1));
        Ok(parts.into_iter().map(|part| part.0).collect())
    }

    /// What `step` adds to a list for each tile, or its first error.
    pub(crate) fn collect<T: Send>(
        &self,
        step: impl Fn(&mut Vec<T>, &mut LabelledTile) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let parts = self.scan(
            || Ok(Vec::new()),
            |part: &mut Result<Vec<T>>, rows| {
                if let Ok(Err(error)) = part.as_mut().map(|list| step(list, rows)) {
                    *part = Err(error);
                }
            },
        )?;
        Ok(exec::concat(parts.into_iter().collect::<Result<_>>()?))
    }

    fn scan_rows(
        &self,
        rows: Range<usize>,
        step: &mut dyn FnMut(&mut LabelledTile),
    ) -> Result<bool> {
        let (mut tile, mut needs_floor) = (Tile::default(), false);
        let [mut labels, mut weights, mut spare] = [[0.0; BLOCK]; 3];
        let looks_for_zeros =
            self.needs_floor.get().is_none() && self.scores.given != ScoreKind::Logits;
        for (index, rows) in exec::chunks(rows, Tile::capacity(self.classes())).enumerate() {
            if index % 64 == 63 {
                exec::checkpoint()?;
            }
            let given = self.info.weights.read(rows.clone(), &mut spare);
            tile.load(&self.scores, rows.clone(), self.info.weights.has_zeros.then_some(given))?;
            let (labels, weights) = (&mut labels[..tile.stride], &mut weights[..tile.stride]);
            self.labels.copy(rows.clone(), &mut labels[..tile.rows]);
            weights[..tile.rows].copy_from_slice(given);
            weights[tile.rows..].fill(0.0);
            // Also turns -1 into 0, and whatever a dropped row holds into a class.
            let last = (self.classes() - 1) as f64;
            vectorized!(_ => labels.iter_mut().for_each(|label| *label = label.max(0.0).min(last)));
            if !tile.masked.is_empty() {
                let is_masked =
                    |row: &usize| tile.masked[labels[*row] as usize * tile.stride + row];
                for row in (0..tile.rows).filter(is_masked) {
                    self.scores.check_mask(rows.start + row, labels[row])?;
                }
            }
            let mut rows = LabelledTile { tile: &mut tile, labels, weights };
            if looks_for_zeros && !needs_floor {
                needs_floor = vectorized!(simd => has_no_logarithm(simd, &rows));
            }
            step(&mut rows);
        }
        Ok(needs_floor)
    }

    /// The rows of positive weight with a column for each class, after `change`.
    pub(crate) fn to_rows(&self, change: impl Fn(&mut Tile) + Sync) -> Result<ClassRows> {
        let (columns, kind) = (self.classes(), self.scores.kind);
        exec::require_memory(self.len(), 32 * (columns + 2))?;
        let parts = self.scan(<[Vec<f64>; 2]>::default, |[values, labels], rows| {
            change(rows.tile);
            for row in (0..rows.tile.rows).filter(|&row| rows.weights[row] > 0.0) {
                values.extend(rows.tile.values[row..].iter().step_by(rows.tile.stride));
                labels.push(rows.labels[row]);
            }
        })?;
        let (values, labels) = parts.into_iter().map(|[values, labels]| (values, labels)).unzip();
        let kept = Vec::from_iter((0..self.len()).filter(|&row| self.info.weights.get(row) > 0.0));
        let weights = kept.iter().map(|&row| self.info.weights.get(row)).collect();
        let info = self.info.take(&kept)?.reweighted(weights);
        Ok(ClassRows {
            values: exec::concat(values),
            columns,
            kind,
            labels: exec::concat(labels),
            info,
        })
    }

    /// A copy of the given rows at the given weights. The scores must have been checked.
    pub(crate) fn select(&self, rows: impl Iterator<Item = (usize, f64)>) -> Result<ClassRows> {
        exec::require_memory(rows.size_hint().1.unwrap_or(2 * self.len()), 40)?;
        let (rows, weights): (Vec<usize>, Vec<f64>) = rows.unzip();
        let labels = rows.iter().map(|&row| self.label(row)).collect();
        let (columns, kind) = (self.scores.columns(), self.scores.given);
        let values = self.scores.table.select(&rows)?;
        let info = self.info.take(&rows)?.reweighted(weights);
        let copy = ClassRows { values, columns, kind, labels, info };
        if !self.scores.are_converted() {
            return Ok(copy);
        }
        let converted = copy.sample()?.to_rows(|tile| super::softmax_rows(tile, 1.0))?;
        Ok(ClassRows { kind: self.scores.kind, ..converted })
    }

    /// About `count` rows from all over the sample, to start a solver from.
    /// Gives `None` where they are of no use; a pass over all rows then finds the cause.
    pub(crate) fn thinned(&self, count: usize) -> Option<ClassRows> {
        let rows = spread_runs(self.len(), count, 4).flatten();
        let rows = self
            .select(rows.map(|row| (row, self.info.weights.get(row))).filter(|row| row.1 > 0.0))
            .ok()?;
        let usable = !rows.labels.is_empty() && rows.sample().and_then(|s| s.needs_floor()).is_ok();
        usable.then_some(rows)
    }
}

#[inline(always)]
fn has_no_logarithm<S: Simd>(simd: S, rows: &LabelledTile) -> bool {
    let mut found = rows.tile.values.iter().fold(false, |found, &value| found | (value == 0.0));
    for start in rows.tile.starts() {
        let truth = rows.tile.at_label(simd, start, rows.outcomes(simd, start).0);
        found |= truth.simd_lt(f64::EPSILON).any_true();
    }
    found
}

fn weigh_classes(scores: &Scores, labels: Column, weights: &RowWeights) -> Result<Vec<f64>> {
    let (rows, classes, name) = (scores.rows(), scores.classes(), scores.names.labels);
    let parts = exec::map(exec::split(rows, exec::tasks_for(rows).min(8)), 2 * rows, |part| {
        let mut totals = vec![0.0; classes];
        let [mut label_buffer, mut weight_buffer] = [[0.0; BLOCK]; 2];
        for block in exec::chunks(part, BLOCK) {
            let labels = labels.read(block.clone(), &mut label_buffer);
            let weights = weights.read(block.clone(), &mut weight_buffer);
            for ((row, &label), &weight) in block.zip(labels).zip(weights) {
                let class = label as i32;
                match totals.get_mut(class as usize) {
                    Some(total) if f64::from(class) == label => *total += weight,
                    _ if weight == 0.0 => {}
                    _ if !label.is_finite() => {
                        return Err(Error::not_finite(name, &[row], label));
                    }
                    _ => {
                        let rule = cause!(
                            NameTheClasses,
                            "labels must be column numbers from 0 to {}",
                            classes - 1
                        );
                        return Err(Error::bad_value(name, &[row], label, rule));
                    }
                }
            }
        }
        Ok(totals)
    })?;
    Ok(numeric::sum_lists(parts))
}
