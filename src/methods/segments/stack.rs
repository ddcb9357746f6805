//! Fitting the lines and the trees on each fold, and keeping what held-out rows support.

use super::lines::{self, Lines};
use super::rows::{Classes, OneVsRest};
use super::trees::{Booster, TreeOptions};
use crate::map::Tree;
use crate::numeric::dot;
use crate::numeric::newton::{self, Quadratic, Tolerance};
use crate::{Result, exec};

/// Trees grown between looks at the held-out loss, and the most looks.
const TREES_PER_ROUND: usize = 8;
pub(super) const MOST_ROUNDS: usize = 100;
/// The held-out gain, in nats, that early stopping and stacking can give by chance. A correction
/// is scaled by `max(0, 1 - (SELECTION_PENALTY / gain)^2)`.
const SELECTION_PENALTY: f64 = 4.0;
/// From this many rows, two models and faster trees are enough.
pub(super) const LARGE_SAMPLE: f64 = 40_000.0;
/// Trees stop once a round adds less than this share to what they have gained.
const MIN_RELATIVE_GAIN: f64 = 0.01;

/// One class's lines and trees, averaged over the folds.
pub(super) struct Fitted {
    pub lines: Lines,
    pub trees: Vec<Tree>,
    /// Of each held-out row, by the fold that did not train on it.
    pub shifts: Vec<f64>,
}

/// Fits a model to the training rows of each of the first `models` folds.
pub(super) fn fit_classes(classes: &Classes, models: usize, seed: u64) -> Result<Vec<Fitted>> {
    let table = classes.each[0].table;
    let work = 200 * table.len() * models;
    let all_lines = exec::map(0..models, work, |fold| lines::fit_lines(classes, fold))?;
    let held_out = |(index, class)| {
        let each = all_lines.iter().zip(&table.folds);
        Vec::from_iter(each.flat_map(|(lines, rows): (&Vec<Lines>, _)| {
            lines::predict(class, &lines[index], rows.clone())
        }))
    };
    let of_lines = Vec::from_iter(
        classes.each.iter().enumerate().map(|(index, class): (usize, _)| held_out((index, class))),
    );
    let boosted = classes.each.iter().map(|class| boost(class, models, seed, work));
    let (all_trees, of_trees): (Vec<_>, Vec<_>) = boosted.collect::<Result<_>>()?;
    let shares = stack(classes, [&of_lines, &of_trees])?;
    let [for_lines, for_trees] = shares.map(|share| share / models as f64);
    let average = |(class, mut trees): (usize, Vec<Tree>)| {
        let mut lines = Lines::new();
        if for_lines > 0.0 {
            lines.extend(all_lines[0][class].iter().map(|own| vec![[0.0; 2]; own.len()]));
        }
        for own in &all_lines {
            let terms =
                lines.iter_mut().flatten().flatten().zip(own[class].iter().flatten().flatten());
            terms.for_each(|(sum, term)| *sum += for_lines * term);
        }
        trees.retain(|_| for_trees > 0.0);
        trees.iter_mut().flat_map(|tree| &mut tree.values).for_each(|value| *value *= for_trees);
        Fitted { lines, trees, shifts: mixture(&shares, &of_lines[class], &of_trees[class]) }
    };
    Ok(all_trees.into_iter().enumerate().map(average).collect())
}

fn mixture(shares: &[f64], first: &[f64], second: &[f64]) -> Vec<f64> {
    first.iter().zip(second).map(|(a, b)| shares[0] * a + shares[1] * b).collect()
}

/// All the folds' trees for one class against the rest, and their shift of each held-out row.
fn boost(
    class: &OneVsRest,
    models: usize,
    seed: u64,
    work: usize,
) -> Result<(Vec<Tree>, Vec<f64>)> {
    let table = class.table;
    let (depth, rate) = if (table.len() as f64) < LARGE_SAMPLE { (4, 0.25) } else { (5, 0.5) };
    let options = TreeOptions { depth, rate, seed };
    let mut boosters =
        Vec::from_iter((0..models).map(|fold| Booster::new(fold, options, class.log_odds.clone())));
    let held_out = |boosters: &[Booster]| {
        let each = boosters.iter().zip(&table.folds);
        let logits =
            Vec::from_iter(each.map(|(booster, rows)| &booster.log_odds[rows.clone()])).concat();
        (class.loss(0, &logits, None), logits)
    };
    let (mut loss, mut after) = held_out(&boosters);
    let (initial_loss, mut is_gaining) = (loss, true);
    for _ in 0..MOST_ROUNDS {
        exec::advance();
        // The round that gains nothing is kept too, since an average of models overfits later.
        if is_gaining {
            exec::map(&mut boosters, work, |booster| booster.grow(class, TREES_PER_ROUND))?;
            let before = loss;
            (loss, after) = held_out(&boosters);
            is_gaining = before - loss > MIN_RELATIVE_GAIN * (initial_loss - loss).max(1.0);
        }
    }
    let shifts = after.iter().zip(&class.log_odds).map(|(after, z)| after - z).collect();
    Ok((boosters.into_iter().flat_map(|booster| booster.trees).collect(), shifts))
}

/// How much of the lines' and of the trees' shifts held-out rows support.
fn stack(classes: &Classes, parts: [&[Vec<f64>]; 2]) -> Result<[f64; 2]> {
    let objective = |shares: &[f64]| {
        let mut shifts =
            Vec::from_iter(parts[0].iter().zip(parts[1]).map(|(a, b)| mixture(shares, a, b)));
        let mut curvatures = vec![Vec::new(); shifts.len()];
        // The loss, its gradient, and the Hessian without the terms between classes, which converges a
        // little slower to the same point.
        let mut sums = [0.0; 7];
        sums[0] = classes.loss(0..parts[0][0].len(), &mut shifts, &mut curvatures);
        for (class, (gradients, curvatures)) in shifts.iter().zip(&curvatures).enumerate() {
            for i in 0..2 {
                sums[1 + i] += dot(gradients, &parts[i][class]);
                let weighted =
                    Vec::from_iter(curvatures.iter().zip(&parts[i][class]).map(|(h, x)| h * x));
                (0..2).for_each(|j| sums[3 + 2 * i + j] += dot(&weighted, &parts[j][class]));
            }
        }
        // A unit ridge, so that a part that is next to nothing gets no huge share.
        Ok(Quadratic::from_sums(&sums, 2, 0..2).with_ridge(1.0, shares, 0))
    };
    let (shares, at_best) =
        newton::minimize(vec![0.5; 2], 0, Tolerance { decrease: 0.05, length: 0.1 }, objective)?;
    let gain = objective(&[0.0; 2])?.value - at_best.value;
    let shrinkage_factor = (1.0 - (SELECTION_PENALTY / gain.max(1e-9)).powi(2)).max(0.0);
    Ok([0, 1].map(|part| shares[part].min(1.5) * shrinkage_factor))
}
