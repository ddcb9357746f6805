//! Some rows of a score matrix, transposed so that vectors run across rows.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::scores::SUM_SLACK;
use super::{BLOCK, ScoreKind, Scores};
use crate::Result;
use crate::exec::{LANES, Lanes};

/// Values in a tile, unless one vector of rows already has more.
const TILE_VALUES: usize = 2048;

/// Rows stored class by class. A row-wise step, such as a softmax, then handles
/// [`LANES`] rows at once, however few the classes are.
///
/// Rows are padded to whole vectors with valid filler.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tile {
    pub values: Vec<f64>,
    /// Which of the values had a logit of minus infinity. It is empty if none did.
    pub masked: Vec<bool>,
    /// The machine epsilon of the scores that were loaded.
    pub epsilon: f64,
    pub classes: usize,
    pub rows: usize,
    /// `rows`, rounded up to whole vectors.
    pub stride: usize,
}

impl Tile {
    /// The rows that a tile holds.
    pub fn capacity(classes: usize) -> usize {
        (TILE_VALUES / classes).next_multiple_of(LANES).clamp(LANES, BLOCK)
    }

    /// Takes the shape and the masks of `other`. Its values are then to be overwritten.
    pub fn shape_like(&mut self, other: &Self) {
        self.values.resize(other.values.len(), 0.0);
        self.masked.clone_from(&other.masked);
        (self.classes, self.rows, self.stride) = (other.classes, other.rows, other.stride);
    }

    pub fn fill_masked(&mut self, filler: f64) {
        for (value, &is_masked) in self.values.iter_mut().zip(&self.masked) {
            *value = if is_masked { filler } else { *value };
        }
    }

    /// The first row of each vector.
    #[inline(always)]
    pub fn starts(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.stride / LANES).map(|vector| vector * LANES)
    }

    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S, class: usize, start: usize) -> Lanes<S> {
        Lanes::from_slice(simd, &self.values[class * self.stride + start..][..LANES])
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, class: usize, start: usize, lanes: Lanes<S>) {
        lanes.store_slice(&mut self.values[class * self.stride + start..][..LANES]);
    }

    /// Multiplies each of one vector of rows by its factor.
    #[inline(always)]
    pub fn scale<S: Simd>(&mut self, start: usize, factors: Lanes<S>) {
        for class in 0..self.classes {
            self.set(class, start, self.get(factors.simd, class, start) * factors);
        }
    }

    pub fn class(&self, class: usize) -> &[f64] {
        &self.values[class * self.stride..][..self.stride]
    }

    pub fn class_mut(&mut self, class: usize) -> &mut [f64] {
        &mut self.values[class * self.stride..][..self.stride]
    }

    /// Each row's largest value.
    #[inline(always)]
    pub fn top<S: Simd>(&self, simd: S, start: usize) -> Lanes<S> {
        let mut top = self.get(simd, 0, start);
        for class in 1..self.classes {
            top = top.max(self.get(simd, class, start));
        }
        top
    }

    /// Each row's `N` largest values, in falling order. Those that it lacks are minus infinity.
    #[inline(always)]
    pub fn largest<S: Simd, const N: usize>(&self, simd: S, start: usize) -> [Lanes<S>; N] {
        let mut largest = [Lanes::splat(simd, f64::NEG_INFINITY); N];
        for class in 0..self.classes {
            let mut value = self.get(simd, class, start);
            for kept in &mut largest {
                (*kept, value) = (kept.max(value), kept.min(value));
            }
        }
        largest
    }

    /// Each row's largest value, and the first class that has it.
    #[inline(always)]
    pub fn leader<S: Simd>(&self, simd: S, start: usize) -> (Lanes<S>, Lanes<S>) {
        let zero = Lanes::splat(simd, 0.0);
        let (mut top, mut leader, mut class) = (self.get(simd, 0, start), zero, zero);
        for index in 1..self.classes {
            let value = self.get(simd, index, start);
            class += 1.0;
            leader = value.simd_gt(top).select(class, leader);
            top = top.max(value);
        }
        (top, leader)
    }

    /// Each row's value at its label. A soft binary label mixes the two classes.
    #[inline(always)]
    pub fn at_label<S: Simd>(&self, simd: S, start: usize, labels: Lanes<S>) -> Lanes<S> {
        if self.classes == 2 {
            let (negative, positive) = (self.get(simd, 0, start), self.get(simd, 1, start));
            let mixed = crate::numeric::one_minus(labels) * negative + labels * positive;
            // A masked class has no share, but its logit would make the sum NaN.
            return labels
                .simd_eq(0.0)
                .select(negative, labels.simd_eq(1.0).select(positive, mixed));
        }
        let mut values = labels.to_array();
        for (lane, value) in values.iter_mut().enumerate() {
            *value = self.values[*value as u32 as usize * self.stride + start + lane];
        }
        Lanes::from_slice(simd, &values)
    }

    /// Fills the tile from `scores`, checked and clamped. Rows of weight zero become filler.
    pub fn load(
        &mut self,
        scores: &Scores,
        rows: Range<usize>,
        weights: Option<&[f64]>,
    ) -> Result<()> {
        (self.classes, self.epsilon) = (scores.classes(), scores.epsilon);
        (self.rows, self.stride) = (rows.len(), rows.len().next_multiple_of(LANES));
        self.values.resize(self.classes * self.stride, 0.0);
        self.masked.clear();
        let logits = scores.given == ScoreKind::Logits;
        if scores.columns() == 1 {
            let (negatives, positives) = self.values.split_at_mut(self.stride);
            scores.table.column(0).copy(rows.clone(), &mut positives[..self.rows]);
            for (negative, positive) in negatives.iter_mut().zip(positives) {
                *negative = if logits { 0.0 } else { 1.0 - *positive };
            }
        } else {
            scores.table.transpose(rows.clone(), 0..self.classes, &mut self.values, self.stride);
        }
        let is_dropped = |row: usize| weights.is_some_and(|weights| weights[row] == 0.0);
        let filler = 1.0 / self.classes as f64;
        if weights.is_some() || self.rows < self.stride {
            for column in self.values.chunks_exact_mut(self.stride) {
                column[self.rows..].fill(filler);
                for (value, weight) in column.iter_mut().zip(weights.unwrap_or_default()) {
                    *value = if *weight == 0.0 { filler } else { *value };
                }
            }
        }
        let is_valid = vectorized!(simd => self.check_and_clamp(simd, scores.entry_kind()));
        if !(is_valid || logits && self.find_masks()) {
            return Err(
                scores.first_error(rows.clone().filter(|row| !is_dropped(row - rows.start)))
            );
        }
        if scores.are_converted() {
            super::softmax_rows(self, 1.0);
        }
        Ok(())
    }

    /// Notes the masked logits. Returns whether the others are valid, with one in every row.
    fn find_masks(&mut self) -> bool {
        self.masked.extend(self.values.iter().map(|&value| value == f64::NEG_INFINITY));
        self.fill_masked(0.0);
        let is_valid = vectorized!(simd => self.check_and_clamp(simd, ScoreKind::Logits));
        self.fill_masked(f64::NEG_INFINITY);
        is_valid
            && vectorized!(simd => {
                let mut has_finite_logit = true;
                for start in self.starts() {
                    has_finite_logit &= self.top(simd, start).simd_gt(f64::NEG_INFINITY).all_true();
                }
                has_finite_logit
            })
    }

    #[inline(always)]
    fn check_and_clamp<S: Simd>(&mut self, simd: S, kind: ScoreKind) -> bool {
        let [mut lowest, mut highest] = [Lanes::splat(simd, 0.5); 2];
        let slack = if kind == ScoreKind::Logits { f64::MAX } else { SUM_SLACK };
        let mut sums_fit = true;
        for start in self.starts() {
            let mut sum = Lanes::splat(simd, 0.0);
            for class in 0..self.classes {
                let value = self.get(simd, class, start);
                (lowest, highest) = (lowest.min(value), highest.max(value));
                sum += value;
            }
            sums_fit &= (sum - 1.0).abs().simd_le(slack).all_true();
        }
        let (lowest, highest) = (lowest.reduce_min(), highest.reduce_max());
        if kind != ScoreKind::Logits && (lowest < 0.0 || highest > 1.0) {
            super::scores::clamp_to_unit(&mut self.values);
        }
        sums_fit && kind.range().contains(&lowest) && kind.range().contains(&highest)
    }

    /// Writes the rows one after another, or only the positive class where `columns` is 1.
    pub fn store(&self, out: &mut [f64], columns: usize) {
        if columns == 1 {
            return out.copy_from_slice(&self.class(1)[..self.rows]);
        }
        for (row, out) in out.chunks_exact_mut(columns).enumerate() {
            for (class, out) in out.iter_mut().enumerate() {
                *out = self.values[class * self.stride + row];
            }
        }
    }
}
