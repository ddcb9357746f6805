//! The segment calibrator: the automatic one, and then what the features add.
//!
//! Each fold fits shrunken lines for every level, and beside them boosts trees. Held-out rows decide
//! when the trees stop and how much of each part is kept. The folds' models are averaged.
//!
//! Unless its comment gives a source, each constant in these files was chosen by held-out log loss
//! on the segment tables of `make quality`, with their real features and with noise for features.
//! That loss is flat about them: halving or doubling one moved it by under 0.1%, where tried.

mod apply;
mod lines;
mod order;
mod rows;
mod stack;
mod trees;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use self::order::RowOrder;
use self::rows::{BinnedRows, Classes, OneVsRest};
use self::stack::{LARGE_SAMPLE, MOST_ROUNDS, fit_classes};
use super::Auto;
use super::fitting::{Downsampling, Engine, Findings, Fit, FitData, Needs, fit_map};
use crate::data::{ClassSample, Data, Features, membership};
use crate::map::{self, Correction, Encoding, MAX_SLOPE_LOGIT, Map, apply_steps, log_odds};
use crate::numeric::add_into;
use crate::{Result, exec, limits};

/// The most ranges that a number is cut into.
const RANGES: usize = 48;
/// A level with fewer cases is treated as unseen, so a saved file never names it.
const LEAST_CASES: f64 = 3.0;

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
        let (auto, sample) = (Auto::default().random_state(seed), data.classes()?);
        sample.needs_floor()?;
        let count = if sample.classes() == 2 { 1 } else { sample.classes() };
        exec::require_memory(data.len(), 80 * count + 120)?;
        let cases = |row| data.info.weights.cases(row);
        let encodings = exec::map(
            &features.columns,
            16 * data.len() * features.columns.len(),
            |(name, values)| {
                Ok(Encoding::of(name, values, cases, RANGES, LEAST_CASES)?
                    .within_seen(values, cases))
            },
        )?;
        let contents = rows::contents(&sample, features)?;
        let order = if data.info.clusters.is_none() {
            RowOrder::of(features, &encodings, &contents, &sample)?
        } else {
            None
        };
        let in_stretches =
            order.as_ref().map_or(Ok(*data), |order| data.clustered(&order.stretches))?;
        let is_only_sorted = order.as_ref().is_some_and(|order| order.is_only_sorted);
        let data = if is_only_sorted { data } else { &in_stretches };
        let (base, _) = fit_map(auto.engine(), auto.needs(), data, findings)?;
        refuse_labels_among(features, &sample)?;
        let forecasts = base_probabilities(&base, &sample, count)?;
        let fit = CorrectionFit {
            features,
            encodings: &encodings,
            contents: &contents,
            forecasts: &forecasts,
            count,
            seed,
        };
        let (corrections, mut changes, gain) = fit.run(data)?;
        // New cases may lie past the sorted feature's values, so only stretches show their gain.
        findings.note("gain", if is_only_sorted { fit.run(&in_stretches)?.2 } else { gain });
        let importance = |change: &Change| change.share * change.shift.powi(2);
        changes.sort_by(|a, b| importance(b).total_cmp(&importance(a)));
        changes.truncate(10);
        findings.note("changes", changes);
        Ok((base, Some(map::Segments { features: encodings, corrections, softmax: count > 1 })))
    }
}

struct CorrectionFit<'a> {
    features: &'a Features<'a>,
    encodings: &'a [Encoding],
    contents: &'a [u64],
    /// The automatic map's probabilities, `count` for each row.
    forecasts: &'a [f64],
    count: usize,
    seed: u64,
}

impl CorrectionFit<'_> {
    /// The corrections, their changes, and the mean log loss that they save on held-out rows.
    fn run(&self, data: &Data) -> Result<(Vec<Correction>, Vec<Change>, f64)> {
        // A shift of the logits is the same in the sampled population and in the true one.
        let downsampling = Downsampling::of(data)?;
        let sample =
            downsampling.as_ref().map_or(Ok(*data), |own| own.as_sampled(data))?.classes()?;
        let factors =
            downsampling.as_ref().map_or(vec![1.0; sample.classes()], |own| own.factors.clone());
        // A large sample can spare most of its rows from being held out.
        let (folds, models) =
            if sample.size().min(data.len() as f64) < LARGE_SAMPLE { (4, 4) } else { (10, 2) };
        let mut table = BinnedRows::new(
            &sample,
            self.features,
            self.encodings,
            self.contents,
            folds,
            self.seed,
        )?;
        let models = models.min(table.folds.len());
        let held_out = table.folds[models - 1].end;
        exec::expect_steps(self.count * MOST_ROUNDS);
        let own = Vec::from_iter(
            (0..self.count)
                .map(|class| Encoding::of_numbers("", self.log_odds(&table, class), RANGES)),
        );
        let classes = self.classes(&sample, &table, &own, &factors);
        let fitted = fit_classes(&classes, models, self.seed)?;
        let changes =
            classes.each.iter().zip(&fitted).enumerate().flat_map(|(class, (problem, fit))| {
                largest_changes(
                    problem,
                    &fit.shifts,
                    *data.classes.positions.get(class).unwrap_or(&class),
                )
            });
        let changes = changes.collect();

        for (weight, &row) in table.weights.iter_mut().zip(&table.origins) {
            *weight *= factors[sample.label(row as usize) as usize];
        }
        let classes = self.classes(&sample, &table, &own, &vec![1.0; factors.len()]);
        let loss = |mut shifts: Vec<Vec<f64>>| {
            classes.loss(0..held_out, &mut shifts, &mut vec![Vec::new(); self.count])
        };
        let gain = loss(vec![Vec::new(); self.count])
            - loss(fitted.iter().map(|fit| fit.shifts.clone()).collect());
        let corrections = own.into_iter().zip(fitted).map(|(log_odds, fit)| Correction {
            log_odds,
            lines: fit.lines,
            trees: fit.trees,
        });
        Ok((corrections.collect(), changes, gain / table.weights[..held_out].iter().sum::<f64>()))
    }

    fn log_odds(&self, table: &BinnedRows, class: usize) -> Vec<f64> {
        table
            .origins
            .iter()
            .map(|&row| log_odds(self.forecasts[row as usize * self.count + class]))
            .collect()
    }

    /// In the population whose classes' shares are the true ones over `factors`.
    fn classes<'a>(
        &'a self,
        sample: &ClassSample,
        table: &'a BinnedRows,
        own: &'a [Encoding],
        factors: &[f64],
    ) -> Classes<'a> {
        let rows = || table.origins.iter().map(|&row| row as usize);
        let sampled =
            |row: usize, class: usize| self.forecasts[row * self.count + class] / factors[class];
        let totals = Vec::from_iter(
            rows()
                .filter(|_| self.count > 1)
                .map(|row| (0..self.count).map(|class| sampled(row, class)).sum::<f64>()),
        );
        let shares =
            |class: usize| rows().zip(&totals).map(move |(row, total)| sampled(row, class) / total);
        let of_class = |class: usize| {
            let (given, mut codes) = (self.log_odds(table, class), vec![0; table.len()]);
            own[class].code_numbers(&given, &mut codes);
            let (event, shift) =
                (if self.count == 1 { 1.0 } else { class as f64 }, (factors[0] / factors[1]).ln());
            OneVsRest {
                table,
                encodings: self.encodings.iter().chain([&own[class]]).collect(),
                own_codes: codes.into_iter().map(|code| code as u8).collect(),
                regressors: given
                    .iter()
                    .map(|z| z.clamp(-MAX_SLOPE_LOGIT, MAX_SLOPE_LOGIT))
                    .collect(),
                log_odds: match self.count {
                    1 => given.iter().map(|z| z + shift).collect(),
                    _ => shares(class).map(log_odds).collect(),
                },
                targets: rows().map(|row| membership(sample.label(row), event)).collect(),
            }
        };
        let logs = (0..self.count)
            .filter(|_| self.count > 1)
            .map(|class| shares(class).map(|p| p.max(1e-300).ln()).collect());
        Classes { each: (0..self.count).map(of_class).collect(), logs: logs.collect() }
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

fn largest_changes(problem: &OneVsRest, shifts: &[f64], class: usize) -> Vec<Change> {
    let (table, mut changes) = (problem.table, Vec::new());
    let (size, mut codes) =
        (table.weights[..shifts.len()].iter().sum::<f64>(), vec![0; shifts.len()]);
    for (feature, encoding) in problem.encodings[..table.width].iter().enumerate() {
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
