//! A few thousand weighted rows that stand in for a large binary sample in any smooth loss.
//!
//! Scores fall into narrow cells. In each, two rows for each label have the same weight, mean,
//! variance and skew as all that they replace (Gauss's rule), so that the error in a mean loss
//! is of the fourth order in the cell's width. One row at the mean gives a second-order rule,
//! and the gap between the two rules shows whether a loss is smooth enough.

use fearless_simd::{f64x8, prelude::*};

use crate::Result;
use crate::data::{BLOCK, Block, ClassRows, ClassSample, OwnedRowInfo, Rows, ScoreKind};
use crate::exec::{self, LANES, Lanes, load, store};
use crate::numeric::{self, TWO_TO_52};

/// Fewer rows than this are not worth replacing.
pub(super) const LEAST_ROWS: usize = 8192;
/// The rules agree if their losses differ by under this share. The finer is then off by about its square.
const AGREEMENT: f64 = 3e-4;

/// A score's depth is 1 at even odds, and grows about as its log odds do. Each doubling of the
/// depth has 64 cells, which a float's leading bits tell apart.
const OFFSET_BITS: u32 = 52 - 6;
const MAX_DEPTH: f64 = WIDEST_LOGIT + 1.0;
/// Logits past this all fall into the last cell.
pub(super) const WIDEST_LOGIT: f64 = 2046.0;
/// Greater than the depth of any positive probability.
const DEPTH_OF_ZERO: f64 = 1024.0;
const CELLS: usize = ((MAX_DEPTH.to_bits() - 1f64.to_bits()) >> OFFSET_BITS) as usize + 1;
/// A standard deviation under this share of a cell could be rounding.
const MIN_DEVIATION: f64 = 1e-4;

/// The fine rule's rows, and the coarse one's.
pub(crate) struct Quadrature<R> {
    pub fine: R,
    coarse: R,
}

impl<R> Quadrature<R> {
    /// Whether the fine rule can be trusted for this loss.
    pub fn holds_for(&self, loss: impl Fn(&R) -> Result<f64>) -> Result<bool> {
        let (fine, coarse) = (loss(&self.fine)?, loss(&self.coarse)?);
        Ok((fine - coarse).abs() <= AGREEMENT * fine)
    }
}

impl Quadrature<ClassRows> {
    /// `None` unless there are many rows of two classes, each of which one number describes.
    pub fn of_classes(sample: &ClassSample) -> Result<Option<Self>> {
        let kind = sample.scores.kind;
        if sample.classes() > 2 || sample.len() < LEAST_ROWS {
            return Ok(None);
        }
        let start = || (Moments::new(kind), true);
        let parts = sample.scan_in(
            Moments::parts_for(sample.len()),
            start,
            |(moments, are_plain), rows| {
                let (mut signed_tails, count) = ([0.0; BLOCK], rows.tile.rows);
                let pairs = rows.tile.class(0).iter().zip(rows.tile.class(1));
                vectorized!(_ => for (signed_tail, (&other, &event)) in signed_tails.iter_mut().zip(pairs) {
                    if kind == ScoreKind::Logits {
                        *signed_tail = event - other;
                        // Whether a logit is far out depends on the distinct rows.
                        *are_plain &= signed_tail.abs() <= super::floor::ORDINARY_LOGIT;
                    } else {
                        *signed_tail = if event <= other { -event.abs() } else { other.abs() };
                        *are_plain &= (event + other - 1.0).abs() < 1e-6;
                    }
                });
                moments.add(
                    &signed_tails[..count],
                    &Block::new(&signed_tails[..count], &rows.labels[..count], &rows.weights[..count]),
                );
            },
        )?;
        if parts.iter().any(|part| !part.1) {
            return Ok(None);
        }
        let moments = Moments::total(parts.into_iter().map(|part| part.0).collect());
        Ok(Some(moments.rules(|nodes| {
            let pair = |signed_tail: f64| match kind {
                ScoreKind::Logits => [0.0, signed_tail],
                _ if signed_tail.is_sign_negative() => [1.0 + signed_tail, -signed_tail],
                _ => [signed_tail, 1.0 - signed_tail],
            };
            let values = nodes.x.into_iter().flat_map(pair).collect();
            ClassRows {
                values,
                columns: 2,
                kind,
                labels: nodes.y,
                info: OwnedRowInfo::independent(nodes.w),
            }
        })))
    }
}

/// For each cell, side and label, the weighted sums of the powers of the rows' offsets in the cell.
///
/// A row is given as its signed tail: its logit, or else `-p` if `p <= 0.5` and `1 - p` if not.
/// Unlike `p`, that keeps its precision near 1.
pub(super) struct Moments {
    kind: ScoreKind,
    sums: Vec<[f64; 4]>,
}

impl Moments {
    pub fn new(kind: ScoreKind) -> Self {
        Self { kind, sums: vec![[0.0; 4]; 4 * CELLS] }
    }

    pub fn parts_for(rows: usize) -> usize {
        exec::tasks_for(rows / 2).min(16)
    }

    pub fn add_scores(&mut self, block: &Block) {
        if self.kind == ScoreKind::Logits {
            return self.add(block.x, block);
        }
        let mut signed_tails = [0.0; BLOCK];
        vectorized!(_ => for (signed_tail, &p) in signed_tails.iter_mut().zip(block.x) {
            *signed_tail = if p <= 0.5 { -p.abs() } else { 1.0 - p };
        });
        self.add(&signed_tails[..block.x.len()], block);
    }

    fn add(&mut self, signed_tails: &[f64], block: &Block) {
        let ([mut offsets, mut places], sums) = ([[0.0; BLOCK]; 2], &mut self.sums[..]);
        vectorized!(simd => {
            let mut are_labels = true;
            let outputs = offsets.chunks_exact_mut(LANES).zip(places.chunks_exact_mut(LANES));
            for ((signed_tail, y), (offset, place)) in signed_tails.chunks(LANES).zip(block.y.chunks(LANES)).zip(outputs) {
                let (signed_tail, y) = (load(simd, signed_tail, 0.0), load(simd, y, 0.0));
                let bits = depth(signed_tail.abs(), self.kind).to_bits() - 1f64.to_bits();
                let within = (bits << (64 - OFFSET_BITS) >> 12) | 1f64.to_bits();
                store(f64x8::from_bits(within) - 1.0, offset);
                store(f64x8::from_bits((bits >> OFFSET_BITS << 2) | (signed_tail.to_bits() >> 63 << 1)), place);
                are_labels &= block.is_plain || (y * numeric::one_minus(y)).simd_eq(0.0).all_true();
            }
            let mut add = |place: f64, label: bool, at: f64, weight: f64| {
                let (sum, square) = (&mut sums[place.to_bits() as usize + usize::from(label)], at * at);
                let powers = [1.0, at, square, square * at];
                *sum = std::array::from_fn(|power| sum[power] + weight * powers[power]);
            };
            for (row, ((_, y, w), (&at, &place))) in block.rows().zip(offsets.iter().zip(&places)).enumerate() {
                block.prefetch_after(row);
                if are_labels {
                    add(place, y > 0.0, at, w);
                } else {
                    add(place, false, at, w * (1.0 - y));
                    add(place, true, at, w * y);
                }
            }
        });
    }

    pub fn total(parts: Vec<Self>) -> Self {
        let kind = parts[0].kind;
        let sums =
            numeric::sum_lists(parts.into_iter().map(|part| part.sums.into_flattened()).collect());
        Self { kind, sums: sums.as_chunks().0.to_vec() }
    }

    pub fn into_quadrature(self) -> Quadrature<Rows> {
        self.rules(|mut nodes| {
            for signed_tail in nodes.x.iter_mut().filter(|_| self.kind != ScoreKind::Logits) {
                *signed_tail =
                    if signed_tail.is_sign_negative() { -*signed_tail } else { 1.0 - *signed_tail };
            }
            nodes
        })
    }

    /// `rows` is given each rule's nodes, with their signed tails as scores.
    fn rules<R>(&self, rows: impl Fn(Rows) -> R) -> Quadrature<R> {
        let (mut fine, mut coarse) = (Rows::default(), Rows::default());
        for (place, sums) in self.sums.iter().enumerate().filter(|entry| entry.1[0] > 0.0) {
            let [weight, label] = [sums[0], (place % 2) as f64];
            let [low, high] = [0, 1].map(|end| {
                f64::from_bits(1f64.to_bits() + (((place / 4 + end) as u64) << OFFSET_BITS))
            });
            let signed_tail = |offset: f64| {
                let size = size_at(low + (high - low) * offset.clamp(0.0, 1.0), self.kind);
                if place & 2 == 0 { size } else { -size }
            };
            let [_, mean, square, cube] = sums.map(|sum| sum / weight);
            let variance = square - mean * mean;
            if variance < MIN_DEVIATION * MIN_DEVIATION {
                // Rounding hides the variance, so the check uses the largest that it could be.
                fine.push(signed_tail(mean), label, weight);
                [-MIN_DEVIATION, MIN_DEVIATION]
                    .iter()
                    .for_each(|side| coarse.push(signed_tail(mean + side), label, weight / 2.0));
                continue;
            }
            coarse.push(signed_tail(mean), label, weight);
            // The two Gauss nodes are the roots of `d^2 - 2 middle d - variance`, about the mean.
            let middle = (cube - mean * (3.0 * variance + mean * mean)) / (2.0 * variance);
            let half_gap = (middle * middle + variance).sqrt();
            for side in [-1.0, 1.0] {
                fine.push(
                    signed_tail(mean + middle + side * half_gap),
                    label,
                    weight * (1.0 - side * middle / half_gap) / 2.0,
                );
            }
        }
        Quadrature { fine: rows(fine), coarse: rows(coarse) }
    }
}

/// `1 + |logit|`, or for a tail probability `-log2(size)`, interpolated linearly between powers of 2.
#[inline(always)]
fn depth<S: Simd>(size: Lanes<S>, kind: ScoreKind) -> Lanes<S> {
    let depth = if kind == ScoreKind::Logits {
        size + 1.0
    } else {
        let exponent = f64x8::from_bits((size.to_bits() >> 52) | TWO_TO_52.to_bits()) - TWO_TO_52;
        let mantissa = f64x8::from_bits((size.to_bits() << 12 >> 12) | 1f64.to_bits());
        size.simd_eq(0.0)
            .select(Lanes::splat(size.simd, DEPTH_OF_ZERO), -exponent + 1024.0 - mantissa)
    };
    // So that a NaN, too, has a cell.
    depth.simd_lt(MAX_DEPTH).select(depth.max(1.0), Lanes::splat(size.simd, MAX_DEPTH))
}

/// The inverse of [`depth`].
fn size_at(depth: f64, kind: ScoreKind) -> f64 {
    match kind {
        ScoreKind::Logits => depth - 1.0,
        _ if depth >= DEPTH_OF_ZERO => 0.0,
        _ => {
            let halvings = (depth as u64 + 1).min(1022);
            f64::from_bits((1023 - halvings) << 52)
                * (1.0 + halvings as f64 - depth).max(f64::EPSILON)
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::loss::{ScoringRule, class_losses};
    use crate::map::Step;

    fn sample(kind: ScoreKind, centre: f64, width: f64) -> ClassRows {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        let [mut values, mut labels, mut weights] = <[Vec<f64>; 3]>::default();
        for row in 0..50_000 {
            let step = random.random_range(-1.0..1.0) + random.random_range(-1.0..1.0);
            let (logit, sigmoid) = (centre + width * step, |z: f64| 1.0 / (1.0 + (-z).exp()));
            let pair = if kind == ScoreKind::Logits {
                [1.0, 1.0 + logit]
            } else {
                [sigmoid(-logit), sigmoid(logit)]
            };
            values.extend(pair);
            labels.push(if row > 49_000 {
                0.3
            } else {
                random.random_bool(sigmoid(2.0 * step)).into()
            });
            weights.push(random.random_range(0.5..2.0));
        }
        ClassRows { values, columns: 2, kind, labels, info: OwnedRowInfo::independent(weights) }
    }

    /// The fine rule's relative error, and whether it was trusted, for the loss of the true line.
    fn judge(kind: ScoreKind, centre: f64, width: f64) -> (f64, bool) {
        let rows = sample(kind, centre, width);
        let line =
            Step::Vector { scales: vec![2.0 / width; 2], biases: vec![0.0, -2.0 * centre / width] };
        let steps = [Step::Log { floor: 0.0 }, line, Step::Softmax { temperature: 1.0 }];
        let steps = &steps[usize::from(kind == ScoreKind::Logits)..];
        let loss = |rows: &ClassRows| {
            Ok(class_losses(&rows.sample()?, steps, ScoringRule::LOG)?.iter().sum::<f64>())
        };
        let quadrature = Quadrature::of_classes(&rows.sample().unwrap()).unwrap().unwrap();
        let error = (loss(&quadrature.fine).unwrap() / loss(&rows).unwrap() - 1.0).abs();
        (error, quadrature.holds_for(loss).unwrap())
    }

    #[test]
    fn a_rule_that_is_trusted_has_the_loss_of_all_the_rows() {
        let mut trusted = 0;
        for kind in [ScoreKind::Probabilities, ScoreKind::Logits] {
            for centre in [0.0, -0.7, -6.0, 11.0] {
                for width in [1e-9, 1e-6, 1e-5, 1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0] {
                    let (error, holds) = judge(kind, centre, width);
                    assert!(!holds || error < 1e-6, "{kind:?} at {centre} +- {width}: {error}");
                    assert!(!holds || width > 0.01, "cells cannot resolve a width of {width}");
                    trusted += usize::from(holds);
                }
            }
        }
        assert!(trusted >= 20, "only {trusted} were trusted");
    }
}
