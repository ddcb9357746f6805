//! Maps from a row of class scores to a row of probabilities, as a list of steps.

use fearless_simd::{f64x8, prelude::*};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};
use serde::{Deserialize, Serialize};

use super::{BinaryMap, Refinement, check_coefficients, check_floor, smoothing_line};
use crate::Result;
use crate::data::{ClassOrder, ScoreKind, Scores, Tile, normalize, softmax_rows, take_logs};
use crate::exec::{self, Lanes};
use crate::limits::MAGNITUDE;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Step {
    /// Probabilities to logits: `ln(p + floor)`.
    Log { floor: f64 },
    /// Logits to probabilities: `softmax(z / temperature)`.
    Softmax { temperature: f64 },
    /// Logits to logits: `z * scales + biases`.
    Vector { scales: Vec<f64>, biases: Vec<f64> },
    /// Logits to logits: `matrix @ z + biases`, with the matrix stored row by row.
    Matrix { matrix: Vec<f64>, biases: Vec<f64> },
    /// To probabilities: each class through its own map, or all through one, then normalised.
    PerClass { maps: Vec<BinaryMap> },
    /// To probabilities of two classes: the positive class's score through one map.
    Positive { map: BinaryMap },
    /// Probabilities to probabilities: each row over its sum.
    Normalize,
    /// Probabilities to probabilities: each class times its factor, then normalised.
    Reweight { factors: Vec<f64> },
    /// Probabilities to probabilities: `(size * p + 1/K) / (size + 1)`. With `shares`, a class
    /// gets only its share of the `1/K`, and the row is normalised.
    Smooth {
        size: f64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shares: Option<Vec<f64>>,
    },
    /// To probabilities: other steps, corrected by the shape of each row.
    Refine(Refinement),
    /// To probabilities: a weighted mean of other maps.
    Blend { parts: Vec<Part> },
    /// Other steps, whose rounding is not allowed to change which classes lead the row.
    KeepLeader { steps: Vec<Step> },
    /// Other steps, after which the classes that led the row are averaged with any that passed them.
    RestoreLeader { steps: Vec<Step> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Part {
    pub weight: f64,
    pub steps: Vec<Step>,
}

/// Applies the steps in order to a tile that holds `kind`.
pub(crate) fn apply_steps(steps: &[Step], tile: &mut Tile, mut kind: ScoreKind) -> Result<()> {
    for step in steps {
        step.apply(tile, kind)?;
        kind = step.output();
    }
    Ok(())
}

/// Checks scores, and writes the steps' result to `out`, row after row.
pub(crate) fn apply_classes(steps: &[Step], scores: &Scores, out: &mut [f64]) -> Result<()> {
    map_tiles(scores, out, |tile, _| apply_steps(steps, tile, scores.kind))
}

/// Checks scores, and writes each tile to `out` after `change`, which is told its rows.
pub(crate) fn map_tiles(
    scores: &Scores,
    out: &mut [f64],
    change: impl Fn(&mut Tile, std::ops::Range<usize>) -> Result<()> + Sync,
) -> Result<()> {
    crate::limits::check("the number of columns", scores.columns(), 1, crate::limits::CLASSES)?;
    let rows = scores.rows();
    let columns = if out.len() == rows { 1 } else { scores.classes() };
    let tile_rows = Tile::capacity(scores.classes());
    let task_rows = tile_rows * if rows * columns < 1 << 20 { 2 } else { 16 };
    let tasks = exec::chunks(0..rows, task_rows).zip(out.chunks_mut(task_rows * columns));
    exec::map(tasks, 5 * rows * scores.classes(), |(rows, out)| {
        let mut tile = Tile::default();
        for (rows, out) in exec::chunks(rows, tile_rows).zip(out.chunks_mut(tile_rows * columns)) {
            tile.load(scores, rows.clone(), None)?;
            change(&mut tile, rows)?;
            tile.store(out, columns);
        }
        Ok(())
    })?;
    Ok(())
}

/// Puts the classes' parameters into the order of the caller's columns.
pub(super) fn restore_order(steps: &mut [Step], order: &ClassOrder) {
    for step in steps {
        match step {
            Step::Vector { scales, biases } => {
                [scales, biases].into_iter().for_each(|list| order.restore(list))
            }
            Step::Matrix { matrix, biases } => {
                let mut rows = Vec::from_iter(matrix.chunks(biases.len()).map(<[f64]>::to_vec));
                rows.iter_mut().chain([biases]).for_each(|row| order.restore(row));
                order.restore(&mut rows);
                *matrix = rows.concat();
            }
            Step::PerClass { maps } => order.restore(maps),
            Step::Reweight { factors: list } | Step::Smooth { shares: Some(list), .. } => {
                order.restore(list)
            }
            Step::Refine(Refinement { steps, .. })
            | Step::KeepLeader { steps }
            | Step::RestoreLeader { steps } => restore_order(steps, order),
            Step::Blend { parts } => {
                parts.iter_mut().for_each(|part| restore_order(&mut part.steps, order))
            }
            Step::Log { .. }
            | Step::Softmax { .. }
            | Step::Positive { .. }
            | Step::Normalize
            | Step::Smooth { shares: None, .. } => {}
        }
    }
}

/// Checks that saved steps fit together, and end in probabilities.
pub(crate) fn check_steps(steps: &[Step], classes: usize, mut kind: ScoreKind) -> Result<()> {
    // Each such step is bounded so that it cannot overflow, but two in a row could.
    let is_affine = |step: &Step| matches!(step, Step::Vector { .. } | Step::Matrix { .. });
    ensure!(
        !steps.windows(2).any(|pair| pair.iter().all(is_affine)),
        Format,
        "it scales the logits twice in a row"
    );
    for step in steps {
        step.check(classes, kind)?;
        kind = step.output();
    }
    ensure!(
        !steps.is_empty() && kind == ScoreKind::Probabilities,
        Format,
        "its steps do not end in probabilities"
    );
    Ok(())
}

impl Step {
    pub(super) fn output(&self) -> ScoreKind {
        match self {
            Self::Log { .. } | Self::Vector { .. } | Self::Matrix { .. } => ScoreKind::Logits,
            _ => ScoreKind::Probabilities,
        }
    }

    /// Leaves in each column the finite scores that this step's binary maps take.
    pub(crate) fn prepare(&self, tile: &mut Tile, kind: ScoreKind) {
        if kind != ScoreKind::Logits {
            return;
        }
        tile.fill_masked(-MAGNITUDE);
        if let Self::Positive { .. } = self {
            let (negatives, positives) = tile.values.split_at_mut(tile.stride);
            positives
                .iter_mut()
                .zip(negatives)
                .for_each(|(score, other)| *score -= std::mem::take(other));
        }
    }

    pub(crate) fn apply(&self, tile: &mut Tile, kind: ScoreKind) -> Result<()> {
        match self {
            Self::Log { floor } => {
                take_logs(tile, *floor);
                // Any finite value would do, since the softmax masks it again.
                tile.fill_masked(-(tile.classes as f64).ln());
            }
            Self::Softmax { temperature } => softmax_rows(tile, 1.0 / temperature),
            Self::Vector { scales, biases } => vectorized!(_ => {
                let columns = tile.values.chunks_exact_mut(tile.stride);
                for ((column, scale), bias) in columns.zip(scales).zip(biases) {
                    column.iter_mut().for_each(|value| *value = *value * scale + bias);
                }
            }),
            Self::Matrix { matrix, biases } => multiply(matrix, biases, &tile.clone(), tile),
            Self::PerClass { maps } => {
                self.prepare(tile, kind);
                let (rows, epsilon) = (tile.rows, tile.epsilon);
                for (class, map) in (0..tile.classes).zip(maps.iter().cycle()) {
                    map.round_to_edges(tile.class_mut(class), epsilon);
                    map.apply(&mut tile.class_mut(class)[..rows], kind)?;
                }
                normalize(tile);
            }
            Self::Positive { map } => {
                self.prepare(tile, kind);
                let (negatives, positives) = tile.values.split_at_mut(tile.stride);
                map.apply(&mut positives[..tile.rows], kind)?;
                for (negative, positive) in negatives.iter_mut().zip(positives) {
                    *positive = positive.clamp(0.0, 1.0);
                    *negative = 1.0 - *positive;
                }
                restore_masks(tile);
            }
            Self::RestoreLeader { steps } => {
                let input = tile.clone();
                apply_steps(steps, tile, kind)?;
                super::leader::restore_leader(&input, tile);
            }
            Self::Normalize => normalize(tile),
            Self::Reweight { factors } => {
                for (column, factor) in tile.values.chunks_exact_mut(tile.stride).zip(factors) {
                    column.iter_mut().for_each(|value| *value *= factor);
                }
                normalize(tile);
            }
            Self::Smooth { size, shares } => {
                let (slope, intercept) = smoothing_line(*size, tile.classes);
                vectorized!(_ => for (class, column) in tile.values.chunks_exact_mut(tile.stride).enumerate() {
                    let intercept = intercept * shares.as_ref().map_or(1.0, |shares| shares[class]);
                    column.iter_mut().for_each(|p| *p = *p * slope + intercept);
                });
                if shares.is_some() { normalize(tile) } else { restore_masks(tile) }
            }
            Self::Refine(refinement) => refinement.apply(tile, kind)?,
            Self::Blend { parts } => {
                let (input, mut member) = (tile.clone(), tile.clone());
                tile.values.fill(0.0);
                for Part { weight, steps } in parts {
                    member.values.copy_from_slice(&input.values);
                    apply_steps(steps, &mut member, kind)?;
                    let terms = tile.values.iter_mut().zip(&member.values);
                    vectorized!(_ => terms.for_each(|(sum, value)| *sum += weight * value));
                }
                normalize(tile);
            }
            Self::KeepLeader { steps } => {
                let input = tile.clone();
                apply_steps(steps, tile, kind)?;
                // Fitted steps need only a last-bit fix, but those of an edited file may need more.
                if vectorized!(simd => keep_leader(simd, &input, tile)) > 1e-12 {
                    normalize(tile);
                }
            }
        }
        Ok(())
    }

    fn check(&self, classes: usize, kind: ScoreKind) -> Result<()> {
        let needs = match self {
            Self::Log { .. } | Self::Normalize | Self::Reweight { .. } | Self::Smooth { .. } => {
                ScoreKind::Probabilities
            }
            Self::Softmax { .. } | Self::Vector { .. } | Self::Matrix { .. } => ScoreKind::Logits,
            _ => kind,
        };
        ensure!(kind == needs, Format, "a step that takes {needs:?} is given {kind:?}");
        let check_list = |name: &str, values: &[f64], need: usize| {
            ensure!(
                values.len() == need,
                Format,
                "it has {} {name} for {classes} classes",
                values.len()
            );
            check_coefficients(name, values)
        };
        match self {
            Self::Log { floor } => check_floor(*floor)?,
            Self::Softmax { temperature } => {
                ensure!(
                    (1e-200..=1e200).contains(temperature),
                    Format,
                    "its temperature {temperature} is out of range"
                );
            }
            Self::Vector { scales, biases } => {
                check_list("scales", scales, classes)?;
                check_list("biases", biases, classes)?;
            }
            Self::Matrix { matrix, biases } => {
                check_list("matrix entries", matrix, classes * classes)?;
                check_list("biases", biases, classes)?;
            }
            Self::PerClass { maps } => {
                let count = maps.len();
                ensure!(
                    count == 1 || count == classes,
                    Format,
                    "it has {count} maps for {classes} classes"
                );
                maps.iter().try_for_each(|map| map.check(kind))?;
            }
            Self::Positive { map } => {
                ensure!(classes == 2, Format, "it has a two-class map for {classes} classes");
                map.check(kind)?;
            }
            Self::Normalize => {}
            Self::Reweight { factors } => {
                check_list("factors", factors, classes)?;
                ensure!(
                    factors.iter().all(|&factor| factor >= 0.0)
                        && factors.iter().any(|&factor| factor > 0.0),
                    Format,
                    "its factors are not positive"
                );
            }
            Self::Smooth { size, shares } => {
                ensure!(*size > 0.0, Format, "its smoothing size is not positive");
                if let Some(shares) = shares {
                    check_list("shares", shares, classes)?;
                }
            }
            Self::Refine(refinement) => refinement.check(classes, kind)?,
            Self::Blend { parts } => {
                let total: f64 = parts.iter().map(|part| part.weight).sum();
                let convex =
                    (total - 1.0).abs() < 1e-6 && parts.iter().all(|part| part.weight >= 0.0);
                ensure!(convex, Format, "its blend's weights are not shares that sum to 1");
                parts.iter().try_for_each(|part| check_steps(&part.steps, classes, kind))?;
            }
            Self::KeepLeader { steps } | Self::RestoreLeader { steps } => {
                check_steps(steps, classes, kind)?
            }
        }
        Ok(())
    }
}

fn restore_masks(tile: &mut Tile) {
    if !tile.masked.is_empty() {
        normalize(tile);
    }
}

/// Writes `matrix @ input + biases` to a tile of the same shape.
pub(crate) fn multiply(matrix: &[f64], biases: &[f64], input: &Tile, tile: &mut Tile) {
    let (classes, stride) = (tile.classes, tile.stride);
    tile.values.chunks_exact_mut(stride).zip(biases).for_each(|(column, &bias)| column.fill(bias));
    let shapes = "the matrix was checked against the classes";
    general_mat_mul(
        1.0,
        &ArrayView2::from_shape((classes, classes), matrix).expect(shapes),
        &ArrayView2::from_shape((classes, stride), &input.values).expect(shapes),
        1.0,
        &mut ArrayViewMut2::from_shape((classes, stride), &mut tile.values).expect(shapes),
    );
}

/// Where rounding has let another class draw level with the leader, parts them again.
/// Returns the furthest that another class was ahead.
#[inline(always)]
fn keep_leader<S: Simd>(simd: S, input: &Tile, output: &mut Tile) -> f64 {
    let (zero, mut furthest) = (Lanes::splat(simd, 0.0), 0.0f64);
    for start in input.starts() {
        let top = input.top(simd, start);
        let (mut leader, mut runner_up) = (zero, zero);
        for class in 0..input.classes {
            let (leads, value) =
                (input.get(simd, class, start).simd_eq(top), output.get(simd, class, start));
            leader = leader.max(leads.select(value, zero));
            runner_up = runner_up.max(leads.select(zero, value));
        }
        let level = runner_up.simd_ge(leader);
        if !level.any_true() {
            continue;
        }
        furthest = furthest.max((runner_up - leader).reduce_max());
        // Both move, since a binary caller sees only one of the two classes.
        let above = f64x8::from_bits(runner_up.to_bits() + 1);
        let below = f64x8::from_bits(leader.to_bits() - 1);
        for class in 0..input.classes {
            let (leads, value) =
                (input.get(simd, class, start).simd_eq(top), output.get(simd, class, start));
            output.set(class, start, level.select(leads.select(above, value.min(below)), value));
        }
    }
    furthest
}
