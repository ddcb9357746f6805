//! Rows of so many logits that a vector runs along one row. A tile of them would outgrow the cache.

use fearless_simd::prelude::*;

use super::{BLOCK, ClassSample, Column, ScoreKind};
use crate::exec::{self, LANES, Lanes, Prefetcher, load};
use crate::numeric::{EXP_UNDERFLOW, exp};
use crate::{Result, limits};

/// From this many classes, a row is read on its own.
const WIDE: usize = 2048;

/// A checked row of logits.
pub(crate) struct WideRow<'a> {
    logits: Column<'a>,
    /// Where the next row lies.
    upcoming: Prefetcher,
    pub label: usize,
    pub weight: f64,
    pub top: f64,
    /// The first class that has the top logit.
    pub leader: usize,
}

impl WideRow<'_> {
    /// The true class's logit less the top one.
    pub fn shifted_true_logit(&self) -> f64 {
        self.logits.get(self.label) - self.top
    }

    /// With `x = scale * (logit - top)`, the sums of `exp(x) x^k` for each `k` under `N`.
    pub fn moments<const N: usize>(&self, scale: f64) -> [f64; N] {
        let mut buffer = [0.0; BLOCK];
        vectorized!(simd => {
            let mut sums = [Lanes::splat(simd, 0.0); N];
            for classes in exec::chunks(0..self.logits.len(), BLOCK) {
                let logits = self.logits.read(classes.clone(), &mut buffer);
                let (whole, rest) = logits.as_chunks::<LANES>();
                for (index, chunk) in whole.iter().enumerate() {
                    self.upcoming.prefetch(classes.start + index * LANES);
                    add_moments(&mut sums, (Lanes::from_slice(simd, chunk) - self.top) * scale);
                }
                if !rest.is_empty() {
                    add_moments(&mut sums, (load(simd, rest, f64::NEG_INFINITY) - self.top) * scale);
                }
            }
            crate::exec::totals(sums)
        })
    }

    /// The sum of the logits less the top one, without those that are masked.
    pub fn shifted_sum(&self) -> f64 {
        let (mut buffer, mut total) = ([0.0; BLOCK], 0.0);
        for classes in exec::chunks(0..self.logits.len(), BLOCK) {
            let logits = self.logits.read(classes, &mut buffer).iter();
            total +=
                logits.filter(|logit| logit.is_finite()).map(|logit| logit - self.top).sum::<f64>();
        }
        total
    }
}

/// Adds `exp(x) x^k` to the `k`th sum.
#[inline(always)]
pub(crate) fn add_moments<S: Simd, const N: usize>(sums: &mut [Lanes<S>; N], x: Lanes<S>) {
    // A masked class has no term, and must not make its products NaN.
    let x = if N > 1 { x.max(EXP_UNDERFLOW - 1.0) } else { x };
    let mut term = exp(x);
    for sum in sums {
        *sum += term;
        term *= x;
    }
}

/// The top logit and its first class, or `None` if the row is not valid.
fn max_and_argmax(logits: Column) -> Option<(f64, usize)> {
    let (mut buffer, mut top, mut best_block, mut is_valid) =
        ([0.0; BLOCK], f64::NEG_INFINITY, 0..0, true);
    vectorized!(simd => for classes in exec::chunks(0..logits.len(), BLOCK) {
        let values = logits.read(classes.clone(), &mut buffer);
        let (mut highest, mut sum) = (Lanes::splat(simd, values[0]), Lanes::splat(simd, 0.0));
        for chunk in values.chunks(LANES) {
            let value = load(simd, chunk, values[0]);
            (highest, sum) = (highest.max(value), sum + value);
        }
        // The cheap first test passes unless a logit is masked, huge or NaN.
        let is_logit = |value: &f64| (value.abs() <= limits::MAGNITUDE) | (*value == f64::NEG_INFINITY);
        is_valid &= highest.reduce_max().abs() + sum.reduce_sum().abs() <= limits::MAGNITUDE / BLOCK as f64
            || values.iter().fold(true, |valid, value| valid & is_logit(value));
        if highest.reduce_max() > top {
            (top, best_block) = (highest.reduce_max(), classes);
        }
    });
    best_block
        .find(|&class| logits.get(class) == top)
        .filter(|_| is_valid)
        .map(|leader| (top, leader))
}

impl ClassSample<'_> {
    pub(crate) fn is_wide(&self) -> bool {
        self.classes() >= WIDE && self.scores.given == ScoreKind::Logits
    }

    /// Runs `task` on each `step`th row, in order. A row of weight zero gives the default.
    pub(crate) fn map_wide<T: Send + Default>(
        &self,
        step: usize,
        task: impl Fn(&WideRow) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (table, batch) =
            (self.scores.table.transposed(), step * ((1 << 19) / self.classes()).max(1));
        let parts = exec::map(
            exec::chunks(0..self.len(), batch),
            self.len() / step * self.classes(),
            |rows| {
                exec::checkpoint()?;
                let results = rows.step_by(step).map(|row| {
                    let (logits, weight) = (table.column(row), self.info.weights.get(row));
                    if weight == 0.0 {
                        return Ok(T::default());
                    }
                    let (top, leader) =
                        max_and_argmax(logits).ok_or_else(|| self.scores.first_error(row..=row))?;
                    let upcoming = table.column((row + step).min(self.len() - 1)).place(0);
                    let wide = WideRow {
                        logits,
                        upcoming,
                        label: self.label(row) as usize,
                        weight,
                        top,
                        leader,
                    };
                    if wide.shifted_true_logit().is_infinite() {
                        self.scores.check_mask(row, self.label(row))?;
                    }
                    Ok(task(&wide))
                });
                results.collect::<Result<Vec<T>>>()
            },
        )?;
        Ok(parts.into_iter().flatten().collect())
    }
}
