//! Moving a tile's rows between logits and probabilities.

use fearless_simd::prelude::*;

use super::Tile;
use crate::exec::{LANES, Lanes};
use crate::numeric::{exp, ln};

pub(crate) fn take_logs(tile: &mut Tile, floor: f64) {
    vectorized!(simd => for chunk in tile.values.chunks_exact_mut(LANES) {
        ln(Lanes::from_slice(simd, chunk) + floor).store_slice(chunk);
    });
}

pub(crate) fn softmax_rows(tile: &mut Tile, scale: f64) {
    tile.fill_masked(f64::NEG_INFINITY);
    vectorized!(simd => for start in tile.starts() {
        softmax(simd, tile, start, scale);
    });
}

/// Turns one vector of rows of logits into `softmax(scale * z)`.
/// Returns each row's largest logit, and the sum of exponentials relative to it.
#[inline(always)]
pub(crate) fn softmax<S: Simd>(
    simd: S,
    tile: &mut Tile,
    start: usize,
    scale: f64,
) -> (Lanes<S>, Lanes<S>) {
    let (top, sum) = exponentiate(simd, tile, start, scale);
    tile.scale(start, Lanes::splat(simd, 1.0) / sum);
    (top, sum)
}

/// The same, short of dividing by the sum.
#[inline(always)]
pub(crate) fn exponentiate<S: Simd>(
    simd: S,
    tile: &mut Tile,
    start: usize,
    scale: f64,
) -> (Lanes<S>, Lanes<S>) {
    let top = tile.top(simd, start);
    let mut sum = Lanes::splat(simd, 0.0);
    for class in 0..tile.classes {
        let power = exp((tile.get(simd, class, start) - top) * scale);
        sum += power;
        tile.set(class, start, power);
    }
    (top, sum)
}

/// Divides each row by its sum. A row of zeros says nothing, so it becomes uniform.
pub(crate) fn normalize(tile: &mut Tile) {
    if !tile.masked.is_empty() {
        // Twice, so that a uniform row is uniform over the classes that are left.
        tile.fill_masked(0.0);
        divide_by_sums(tile);
        tile.fill_masked(0.0);
    }
    divide_by_sums(tile);
}

fn divide_by_sums(tile: &mut Tile) {
    vectorized!(simd => for start in tile.starts() {
        let mut sum = Lanes::splat(simd, 0.0);
        for class in 0..tile.classes {
            sum += tile.get(simd, class, start).max(0.0);
        }
        let (empty, uniform) = (sum.simd_eq(0.0), Lanes::splat(simd, 1.0 / tile.classes as f64));
        for class in 0..tile.classes {
            tile.set(class, start, empty.select(uniform, tile.get(simd, class, start).max(0.0) / sum));
        }
    });
}
