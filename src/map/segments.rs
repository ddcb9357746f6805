//! Corrections of a class's log odds by the features of its row.

use fearless_simd::{prelude::*, u64x8};
use serde::{Deserialize, Serialize};

use super::{Encoding, OTHER_BIN, check_coefficients};
use crate::data::Features;
use crate::exec::{self, LANES, Lanes, load, store};
use crate::numeric::to_probabilities;
use crate::{Result, limits};

/// Rows that are corrected together.
pub(crate) const BATCH: usize = 64;
const MOST_DEPTH: usize = 5;
/// Slopes multiply the log odds clamped to this, so that an extreme row has no extreme correction.
pub(crate) const MAX_SLOPE_LOGIT: f64 = 5.0;

/// The most that a correction under a softmax can be, so that no row overflows or is lost.
pub(super) const MAX_SHIFT: f64 = 50.0;

/// Corrections, with the encodings of the features that they use.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Segments {
    pub features: Vec<Encoding>,
    /// One for the event, or one for each of more than two classes.
    pub corrections: Vec<Correction>,
    /// Whether the corrections are added to the log probabilities, under one softmax. Otherwise each
    /// is added to its class's log odds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub softmax: bool,
}

/// What is added to a class's log odds. Its columns are the features, and then those log odds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Correction {
    pub log_odds: Encoding,
    /// For each column and each of its codes, an offset and a slope. It may be empty.
    pub lines: Vec<Vec<[f64; 2]>>,
    pub trees: Vec<Tree>,
}

/// A complete binary tree. Node `i` has the children `2 i + 1` and `2 i + 2`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Tree {
    /// Each inner node's column, and a bit for each bin that goes to its second child.
    pub splits: Vec<(usize, u64)>,
    /// Each node's value. A row stops at an inner node if its bin there is the last, 63, of unseen and rare values.
    pub values: Vec<f64>,
}

/// For each column, each of a batch's rows with the bit of its bin set.
pub(crate) type Bits = [[u64; BATCH]];

impl Tree {
    /// Adds the tree's value to each of a batch's rows.
    #[inline(always)]
    pub(crate) fn add<S: Simd>(&self, simd: S, bits: &Bits, sums: &mut [f64]) {
        if let [sum] = sums {
            let mut node = 0;
            while let Some(&(column, bins)) =
                self.splits.get(node).filter(|split| bits[split.0][0] >> OTHER_BIN == 0)
            {
                node = 2 * node + 1 + usize::from(bits[column][0] & bins != 0);
            }
            *sum += self.values[node];
            return;
        }
        // From the leaves up, so that every row takes the same steps.
        let mut nodes = [Lanes::splat(simd, 0.0); 1 << MOST_DEPTH];
        let inner = self.splits.len();
        for (vector, sums) in sums.chunks_mut(LANES).enumerate() {
            for (node, &(column, bins)) in self.splits.iter().enumerate().rev() {
                let bit = u64x8::from_slice(simd, &bits[column][vector * LANES..][..LANES]);
                let (first, second) = match 2 * node + 1 < inner {
                    true => (nodes[2 * node + 1], nodes[2 * node + 2]),
                    false => (
                        Lanes::splat(simd, self.values[2 * node + 1]),
                        Lanes::splat(simd, self.values[2 * node + 2]),
                    ),
                };
                let below = (bit & bins).simd_eq(0).select(first, second);
                nodes[node] = bit
                    .simd_eq(1 << OTHER_BIN)
                    .select(Lanes::splat(simd, self.values[node]), below);
            }
            store(load(simd, sums, 0.0) + nodes[0], sums);
        }
    }
}

pub(crate) fn log_odds(p: f64) -> f64 {
    (p.max(1e-300) / (1.0 - p).max(1e-16)).ln()
}

impl Segments {
    /// Corrects rows of `width` probabilities in place. Of two classes, the event's is the last.
    pub(crate) fn apply(&self, features: &Features, out: &mut [f64], width: usize) -> Result<()> {
        let rows = out.len() / width;
        features.require_rows(rows)?;
        let readers = self.features.iter().map(|one| one.reader(features.get(&one.name)?));
        let readers = readers.collect::<Result<Vec<_>>>()?;
        let trees: usize = self.corrections.iter().map(|one| one.trees.len() + 16).sum();
        let tasks = exec::chunks(0..rows, 32 * BATCH).zip(out.chunks_mut(32 * BATCH * width));
        exec::map(tasks, rows * trees, |(rows, out)| {
            let mut codes = vec![[0; BATCH]; readers.len() + 1];
            let mut bits = vec![[0; BATCH]; readers.len() + 1];
            for (rows, out) in exec::chunks(rows, BATCH).zip(out.chunks_mut(BATCH * width)) {
                readers
                    .iter()
                    .zip(&mut codes)
                    .for_each(|(reader, codes)| reader.read(rows.clone(), codes));
                self.correct(&mut codes, &mut bits, out, width);
            }
            Ok(())
        })?;
        Ok(())
    }

    pub(crate) fn apply_to_case(&self, values: &[crate::Level], out: &mut [f64]) -> Result<()> {
        let count = self.features.len();
        ensure!(
            values.len() == count,
            Shape,
            "the case has {} values for {count} features",
            values.len()
        );
        let mut codes = vec![[0; BATCH]; count + 1];
        for ((codes, encoding), value) in codes.iter_mut().zip(&self.features).zip(values) {
            codes[0] = encoding.code(value)?;
        }
        self.correct(&mut codes, &mut vec![[0; BATCH]; count + 1], out, out.len());
        Ok(())
    }

    fn correct(&self, codes: &mut [[u32; BATCH]], bits: &mut Bits, out: &mut [f64], width: usize) {
        let (rows, last) = (out.len() / width, self.features.len());
        let set_bits = |encoding: &Encoding, codes: &[u32], bits: &mut [u64]| {
            bits.iter_mut()
                .zip(&codes[..rows])
                .for_each(|(bit, &code)| *bit = 1 << encoding.bin(code));
        };
        (0..last)
            .for_each(|column| set_bits(&self.features[column], &codes[column], &mut bits[column]));
        for (correction, class) in self.corrections.iter().zip(width - self.corrections.len()..) {
            let [mut before, mut after] = [[0.0; BATCH]; 2];
            (0..rows).for_each(|row| before[row] = log_odds(out[row * width + class]));
            correction.log_odds.code_numbers(&before[..rows], &mut codes[last]);
            set_bits(&correction.log_odds, &codes[last], &mut bits[last]);
            let after = &mut after[..rows];
            if !self.softmax {
                after.copy_from_slice(&before[..rows]);
            }
            for (lines, codes) in correction.lines.iter().zip(&*codes) {
                for ((sum, &code), before) in after.iter_mut().zip(codes).zip(before) {
                    let [offset, slope] = lines[code as usize];
                    *sum += offset + slope * before.clamp(-MAX_SLOPE_LOGIT, MAX_SLOPE_LOGIT);
                }
            }
            vectorized!(simd => for tree in &correction.trees {
                tree.add(simd, bits, after);
            });
            if self.softmax {
                let rows = out.chunks_exact_mut(width).zip(&*after);
                rows.for_each(|(row, shift)| {
                    row[class] *= shift.clamp(-MAX_SHIFT, MAX_SHIFT).exp()
                });
                continue;
            }
            // Within these bounds no class becomes impossible or certain.
            after.iter_mut().for_each(|sum| *sum = sum.clamp(-700.0, 36.0));
            to_probabilities(after);
            for (row, &corrected) in out.chunks_exact_mut(width).zip(&*after) {
                // A masked class stays so.
                row[class] =
                    if row[class] == 0.0 || row[class] == 1.0 { row[class] } else { corrected };
            }
        }
        for row in out.chunks_exact_mut(width).filter(|_| width > 1) {
            if let [other, event] = row {
                *other = 1.0 - *event;
            } else {
                let sum: f64 = row.iter().sum();
                row.iter_mut().for_each(|p| *p /= sum);
            }
        }
    }

    pub(crate) fn check(&self, classes: usize) -> Result<()> {
        limits::check("the number of features", self.features.len(), 1, limits::FEATURES)?;
        ensure!(
            self.corrections.len() == if classes == 2 { 1 } else { classes },
            Format,
            "its corrections do not match its classes"
        );
        ensure!(!self.softmax || classes > 2, Format, "its softmax needs over two classes");
        self.features.iter().try_for_each(Encoding::check)?;
        for Correction { log_odds, lines, trees } in &self.corrections {
            log_odds.check()?;
            let sizes = self.features.iter().chain([log_odds]).map(|one| one.unseen() as usize + 1);
            ensure!(
                log_odds.edges.is_some()
                    && (lines.is_empty() || sizes.eq(lines.iter().map(Vec::len))),
                Format,
                "its lines do not match its features"
            );
            check_coefficients("lines", lines.iter().flatten().flatten())?;
            for Tree { splits, values } in trees {
                let leaves = splits.len() + 1;
                let is_complete = leaves.is_power_of_two()
                    && (2..=1 << MOST_DEPTH).contains(&leaves)
                    && values.len() == 2 * leaves - 1;
                ensure!(
                    is_complete && splits.iter().all(|split| split.0 <= self.features.len()),
                    Format,
                    "one of its trees is not valid"
                );
                check_coefficients("trees", values)?;
            }
        }
        Ok(())
    }
}
