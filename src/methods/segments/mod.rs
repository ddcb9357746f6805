//! The segment calibrator: the automatic one, and then what the features add.
//!
//! Each fold fits shrunken lines for every level, and beside them boosts trees. Held-out rows decide
//! when the trees stop and how much of each part is kept. The folds' models are averaged.

mod apply;
mod lines;
mod rows;
mod trees;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use self::lines::Lines;
use self::rows::{BinnedRows, OneVsRest};
use self::trees::{Booster, TreeOptions};
use super::Auto;
use super::fitting::{Engine, Findings, Fit, FitData, Needs, fit_map};
use crate::data::{ClassSample, Data, Features, membership};
use crate::map::{self, Correction, Encoding, Map, apply_steps, log_odds};
use crate::numeric::logistic::{Regression, TERMS, total_loss};
use crate::numeric::newton::{self, Quadratic, Tolerance};
use crate::numeric::{add_into, to_probabilities};
use crate::{Result, exec, limits};

/// The most ranges that a number is cut into.
const RANGES: usize = 48;
/// A level with fewer cases is treated as unseen, so a saved file never names it.
const LEAST_CASES: f64 = 3.0;
/// Trees grown between looks at the held-out loss, and the most looks.
const TREES_PER_ROUND: usize = 8;
const MOST_ROUNDS: usize = 100;
/// The held-out gain, in nats, that early stopping and stacking can give by chance. A correction
/// is scaled by `max(0, 1 - (SELECTION_PENALTY / gain)^2)`.
const SELECTION_PENALTY: f64 = 4.0;
/// From this many rows, two models and faster trees are enough.
const LARGE_SAMPLE: f64 = 40_000.0;
/// Trees stop once a round adds less than this share to what they have gained.
const MIN_RELATIVE_GAIN: f64 = 0.02;

/// The mean change of the log odds in one level or range of a feature.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// The feature's place among the encodings.
    pub feature: usize,
    /// The code of the level or the range.
    pub code: u32,
    /// The class's place among the corrections.
    pub class: usize,
    /// The share of the weight that it holds.
    pub share: f64,
    /// The mean change there, on held-out rows.
    pub shift: f64,
}

options! {
    /// [`Auto`], corrected by [`Data::with_features`] as far as held-out rows support.
    Segments {
        /// The seed of the folds.
        random_state: u64 = 0,
    }
}

impl Fit for Segments {
    fn needs(&self) -> Needs {
        Needs::SCALE_AND_SIZE
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Data(self)
    }
}

impl FitData for Segments {
    fn fit(&self, data: &Data, findings: &mut Findings) -> Result<(Map, Option<map::Segments>)> {
        let (features, seed) = (data.features()?, self.random_state);
        limits::check("the number of classes", data.scores.classes(), 2, limits::SEGMENT_CLASSES)?;
        let auto = Auto::default().random_state(seed);
        let (base, _) = fit_map(auto.engine(), auto.needs(), data, findings)?;
        let sample = data.classes()?;
        refuse_labels_among(features, &sample)?;
        let count = if sample.classes() == 2 { 1 } else { sample.classes() };
        exec::require_memory(data.len(), 16 * count + 120)?;
        let base_forecasts = base_probabilities(&base, &sample, count)?;
        let cases = |row| data.info.weights.cases(row);
        let encodings = exec::map(
            &features.columns,
            16 * data.len() * features.columns.len(),
            |(name, values)| Encoding::of(name, values, cases, RANGES, LEAST_CASES),
        )?;
        // A large sample can spare most of its rows from being held out.
        let (folds, models) =
            if sample.size().min(data.len() as f64) < LARGE_SAMPLE { (4, 4) } else { (10, 2) };
        let first_score = |row| data.scores.table.column(data.scores.columns() - 1).get(row);
        let mut table = BinnedRows::new(&sample, features, &encodings, first_score, folds, seed)?;
        let models = models.min(table.folds.len());
        let held_out = table.folds[models - 1].end;
        let size: f64 = table.weights[..held_out].iter().sum();
        exec::expect_steps(count * MOST_ROUNDS);
        let (mut corrections, mut changes) = (Vec::new(), Vec::new());
        let (mut gain, mut totals) = (0.0, vec![0.0; held_out]);
        for class in 0..count {
            let logits = Vec::from_iter(
                table
                    .origins
                    .iter()
                    .map(|&row| log_odds(base_forecasts[row as usize * count + class])),
            );
            let own = Encoding::of_numbers("", logits.clone(), RANGES);
            let mut codes = vec![0; logits.len()];
            own.code_numbers(&logits, &mut codes);
            let last = table.bins.iter_mut().skip(table.width - 1).step_by(table.width);
            last.zip(codes).for_each(|(bin, code)| *bin = code as u8);
            let event = if count == 1 { 1.0 } else { class as f64 };
            let targets = table
                .origins
                .iter()
                .map(|&row| membership(sample.label(row as usize), event))
                .collect();
            let problem = OneVsRest {
                table: &table,
                encodings: encodings.iter().chain([&own]).collect(),
                log_odds: logits,
                targets,
            };
            let (lines, trees, shifts) = fit_class(&problem, models, seed)?;
            let before = &problem.log_odds[..held_out];
            let mut after = Vec::from_iter(before.iter().zip(&shifts).map(|(z, shift)| z + shift));
            // With more classes, a row's loss is its own class's `-ln p`, plus `ln(total)` below.
            let weights = table.weights.iter().zip(&problem.targets);
            let weights = Vec::from_iter(weights.map(|(w, y)| if count == 1 { *w } else { w * y }));
            let targets = if count == 1 { &problem.targets } else { &vec![1.0; held_out] };
            gain += total_loss(before, targets, &weights, None);
            gain -= total_loss(&after, targets, &weights, None);
            to_probabilities(&mut after);
            add_into(&mut totals, &after);
            let position = *data.classes.positions.get(class).unwrap_or(&class);
            changes.extend(largest_changes(&problem, &shifts, position));
            corrections.push(Correction { log_odds: own, lines, trees });
        }
        if count > 1 {
            gain -= totals
                .iter()
                .zip(&table.weights)
                .map(|(total, weight)| weight * total.ln())
                .sum::<f64>();
        }
        let importance = |change: &Change| change.share * change.shift.powi(2);
        changes.sort_by(|a, b| importance(b).total_cmp(&importance(a)));
        changes.truncate(10);
        findings.note("gain", gain / size);
        findings.note("changes", changes);
        Ok((base, Some(map::Segments { features: encodings, corrections })))
    }
}

/// The automatic map's probabilities for the rows of a fit. Those of weight zero may hold anything.
fn base_probabilities(base: &Map, sample: &ClassSample, columns: usize) -> Result<Vec<f64>> {
    let Map::Steps(steps) = base else { unreachable!("the automatic method gives steps") };
    sample.collect(|values, rows| {
        apply_steps(steps, rows.tile, sample.scores.kind)?;
        let start = values.len();
        values.resize(start + rows.tile.rows * columns, 0.0);
        rows.tile.store(&mut values[start..], columns);
        Ok(())
    })
}

/// A whole frame given as the features may still hold the labels, which the fit would just read off.
fn refuse_labels_among(features: &Features, sample: &ClassSample) -> Result<()> {
    /// Chance does not match a feature with this many cases outside the largest class.
    const LEAST_OTHERS: f64 = 20.0;
    let largest = sample.class_weights.iter().copied().fold(0.0, f64::max);
    for (name, values) in
        features.columns.iter().filter(|_| sample.size() - largest >= LEAST_OTHERS)
    {
        let (value_of, mut pairs, mut classes) = (values.hashes(), HashMap::new(), HashMap::new());
        let is_label =
            (0..sample.len()).filter(|&row| sample.info.weights.get(row) > 0.0).all(|row| {
                let (value, label) = (value_of(row), sample.label(row));
                label.fract() == 0.0
                    && *pairs.entry(value).or_insert(label) == label
                    && *classes.entry(label as u64).or_insert(value) == value
            });
        ensure!(
            !is_label,
            Unsuitable,
            "the feature {name:?} is the same as {} in every row; drop it from the features",
            sample.scores.names.labels
        );
    }
    Ok(())
}

/// The averaged lines and trees, and their shift of each held-out row.
fn fit_class(
    problem: &OneVsRest,
    models: usize,
    seed: u64,
) -> Result<(Lines, Vec<crate::map::Tree>, Vec<f64>)> {
    let (table, work) = (problem.table, 200 * problem.table.len() * models);
    let (depth, rate) = if (table.len() as f64) < LARGE_SAMPLE { (4, 0.25) } else { (5, 0.5) };
    let options = TreeOptions { depth, rate, seed };
    let starts = exec::map(0..models, work, |fold| {
        let lines = lines::fit_lines(problem, fold)?;
        let held_out = lines::predict(problem, &lines, table.folds[fold].clone());
        Ok((lines, held_out, Booster::new(fold, options, problem.log_odds.clone())))
    })?;
    let (all_lines, of_lines, mut boosters): (Vec<_>, Vec<_>, Vec<_>) =
        starts.into_iter().collect();
    let of_lines = of_lines.concat();
    let held_out = |boosters: &[Booster]| {
        let each = boosters.iter().zip(&table.folds);
        let logits =
            Vec::from_iter(each.map(|(booster, rows)| &booster.log_odds[rows.clone()])).concat();
        (problem.loss(0, &logits, None), logits)
    };
    let (mut loss, mut after) = held_out(&boosters);
    let (initial_loss, mut is_gaining) = (loss, true);
    for _ in 0..MOST_ROUNDS {
        exec::advance();
        // The round that gains nothing is kept too, since an average of models overfits later.
        if is_gaining {
            exec::map(&mut boosters, work, |booster| booster.grow(problem, TREES_PER_ROUND))?;
            let before = loss;
            (loss, after) = held_out(&boosters);
            is_gaining = before - loss > MIN_RELATIVE_GAIN * (initial_loss - loss).max(1.0);
        }
    }
    let of_trees = Vec::from_iter(after.iter().zip(&problem.log_odds).map(|(after, z)| after - z));
    let shares = stack(problem, [&of_lines, &of_trees])?;
    let parts = of_lines.iter().zip(&of_trees);
    let shifts = parts.map(|(line, tree)| line * shares[0] + tree * shares[1]).collect();
    let [of_lines, of_trees] = shares.map(|share| share / models as f64);
    let mut lines: Lines = if of_lines > 0.0 {
        all_lines[0].iter().map(|own| vec![[0.0; 2]; own.len()]).collect()
    } else {
        Vec::new()
    };
    for own in &all_lines {
        let terms = lines.iter_mut().flatten().flatten().zip(own.iter().flatten().flatten());
        terms.for_each(|(sum, term)| *sum += of_lines * term);
    }
    let mut trees = Vec::from_iter(
        boosters.into_iter().flat_map(|booster| booster.trees).filter(|_| of_trees > 0.0),
    );
    trees.iter_mut().flat_map(|tree| &mut tree.values).for_each(|value| *value *= of_trees);
    Ok((lines, trees, shifts))
}

/// How much of the lines' and of the trees' shifts held-out rows support.
fn stack(problem: &OneVsRest, parts: [&[f64]; 2]) -> Result<[f64; 2]> {
    let rows = Regression::new(parts, &problem.targets[..parts[0].len()], &problem.table.weights);
    let regression = Regression { offsets: Some(&problem.log_odds), ..rows };
    let objective = |shares: &[f64]| {
        let sums = regression.sums(&[0.0, shares[0], shares[1]]);
        // A unit ridge, so that a part that is next to nothing gets no huge share.
        Ok(Quadratic::from_sums(&sums, TERMS, 1..3).with_ridge(1.0, shares, 0))
    };
    let (shares, at_best) =
        newton::minimize(vec![0.5; 2], 0, Tolerance { decrease: 0.05, length: 0.1 }, objective)?;
    let gain = objective(&[0.0; 2])?.value - at_best.value;
    let shrinkage_factor = (1.0 - (SELECTION_PENALTY / gain.max(1e-9)).powi(2)).max(0.0);
    Ok([0, 1].map(|part| shares[part].min(1.5) * shrinkage_factor))
}

fn largest_changes(problem: &OneVsRest, shifts: &[f64], class: usize) -> Vec<Change> {
    let (table, mut changes) = (problem.table, Vec::new());
    let (size, mut codes) =
        (table.weights[..shifts.len()].iter().sum::<f64>(), vec![0; shifts.len()]);
    for (feature, encoding) in problem.encodings[..table.width - 1].iter().enumerate() {
        table.codes(feature, encoding.unseen(), 0..shifts.len(), &mut codes);
        let mut sums = vec![[0.0; 2]; encoding.unseen() as usize + 1];
        for ((&code, shift), weight) in codes.iter().zip(shifts).zip(&table.weights) {
            add_into(&mut sums[code as usize], &[*weight, weight * shift]);
        }
        let seen = sums.into_iter().zip(0..encoding.unseen()).filter(|(sums, _)| sums[1] != 0.0);
        changes.extend(seen.map(|([weight, total], code)| Change {
            feature,
            code,
            class,
            share: weight / size,
            shift: total / weight,
        }));
    }
    changes
}
