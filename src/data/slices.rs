//! The one loop over the binary problems that some data holds.

use fearless_simd::prelude::*;

use super::columns::{RowSums, map_columns, strip_width};
use super::{
    Block, ClassSample, Column, Data, Forecasts, RowWeights, Sample, ScoreKind, Scores, Targets,
    Task,
};
use crate::exec::{self, Lanes, Place};
use crate::{Error, Result, limits, numeric};

/// A way to cut data into binary forecasts.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum By<'a> {
    /// One slice: binary data as it is, and of more classes the top label.
    Whole,
    /// One slice: the largest probability, as a forecast that its class is the true one.
    TopLabel,
    /// One slice: the mass of so many largest probabilities, as a forecast that the truth is among them.
    Top(usize),
    /// Each class against the rest.
    Class,
    /// [`By::Whole`] for the rows of each group. Groups are numbered from 0, and those
    /// without a weighted row have no slice.
    Group(&'a [u32]),
}

impl Data<'_> {
    /// Runs `task` on each slice and its number, in parallel.
    pub fn map_slices<T: Send>(
        &self,
        by: By,
        task: impl Fn(usize, &Forecasts) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let whole = |run: &dyn Fn(&Forecasts) -> Result<Vec<T>>| match self.task() {
            Task::Binary => run(&self.forecasts()?),
            Task::Multiclass => self.class_forecasts()?.with_top_label(1, run),
        };
        let only = |slice: &Forecasts| Ok(vec![task(0, slice)?]);
        match by {
            By::Whole => whole(&only),
            By::TopLabel => self.class_forecasts()?.with_top_label(1, only),
            By::Top(k) => self.class_forecasts()?.with_top_label(k, only),
            By::Class => self.class_forecasts()?.map_classes(&task),
            By::Group(codes) => whole(&|all| all.map_groups(codes, &task)),
        }
    }
}

impl ClassSample<'_> {
    /// Runs `task` on each class against the rest, in parallel.
    pub(crate) fn map_classes<T: Send>(
        &self,
        task: impl Fn(usize, &Forecasts) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        exec::require_memory(
            self.len(),
            if self.scores.are_converted() || self.classes() == 2 { 56 } else { 6 },
        )?;
        let normalizers = self.scores.are_converted().then(|| self.log_sums()).transpose()?;
        // Each class checks its own probabilities, which leaves only the rows' sums.
        let is_copied = strip_width(&self.scores.table).is_some();
        let sums = (self.scores.given == ScoreKind::Probabilities && is_copied)
            .then(|| RowSums::new(self.len()));
        if sums.is_none() {
            self.needs_floor()?;
        }
        // Every class reads all the labels twice, so they should take little room in the cache.
        let fits_u16 = (3..=1 << 16).contains(&self.classes());
        let narrow = fits_u16.then(|| self.labels.to_vec(|label| label as i32 as u16));
        let is_signed = self.classes() == 2 && self.binary().summary()?.signed;
        let unsigned = is_signed.then(|| self.labels.to_vec(|label| label.max(0.0)));
        let run = |class: usize, scores: Scores| {
            let labels =
                narrow.as_deref().map(Column::from).or(unsigned.as_deref().map(Column::from));
            let (scores, labels) = (
                scores.of_same_kind(scores.table.reborrow()),
                labels.unwrap_or(self.labels.reborrow()),
            );
            let mut sample =
                Sample::of(scores, labels, Targets::Class(class), self.weights.reborrow());
            sample.clusters = self.clusters;
            let sample = Forecasts(sample);
            let result = task(class, &sample)?;
            // A task need not have read its class.
            if sums.is_some() {
                sample.summary()?;
            }
            Ok(result)
        };
        if self.scores.columns() == 1 {
            let columns = self.scan(<[Vec<f64>; 2]>::default, |out, rows| {
                (0..2)
                    .for_each(|class| out[class].extend(&rows.tile.class(class)[..rows.tile.rows]));
            })?;
            return exec::map(0..2, 16 * self.len(), |class| {
                let column = Vec::from_iter(columns.iter().flat_map(|part| &part[class]).copied());
                run(class, self.scores.of_same_kind((&column).into()))
            });
        }
        let results = map_columns(&self.scores.table, |class, column| {
            sums.iter()
                .zip(column.column(0).as_slice())
                .for_each(|(sums, values)| sums.add(values));
            let Some(normalizers) = &normalizers else {
                return run(class, self.scores.of_same_kind(column.reborrow()));
            };
            let mut values = column.column(0).to_vec(|logit| logit);
            vectorized!(simd => for (logits, sums) in values.chunks_mut(exec::LANES).zip(normalizers.chunks(exec::LANES)) {
                exec::store(numeric::exp(exec::load(simd, logits, 0.0) - exec::load(simd, sums, 0.0)), logits);
            });
            run(class, self.scores.of_same_kind((&values).into()))
        });
        if !matches!(results, Err(Error::Interrupted))
            && sums.is_some_and(|sums| results.is_err() || !sums.surely_fit(self.classes()))
        {
            // This finds the first bad row, and words the error.
            self.needs_floor()?;
        }
        results
    }

    /// The logarithm of each row's sum of exponentials.
    fn log_sums(&self) -> Result<Vec<f64>> {
        let parts = self.as_given().scan(Vec::new, |sums, rows| {
            let len = sums.len() + rows.tile.rows;
            vectorized!(simd => for start in rows.tile.starts() {
                let (top, sum) = super::softmax(simd, rows.tile, start, 1.0);
                sums.extend((top + numeric::ln(sum)).to_array());
            });
            sums.truncate(len);
        })?;
        Ok(exec::concat(parts))
    }

    /// For each row, its largest probability and whether that class is the true one.
    fn top_label(&self) -> Result<[Vec<f64>; 2]> {
        exec::require_memory(self.len(), 48)?;
        if self.is_wide() {
            let rows = self.map_wide(1, |row| {
                (1.0 / row.moments::<1>(1.0)[0], f64::from(row.leader == row.label))
            })?;
            return Ok(<(Vec<_>, Vec<_>)>::from_iter(rows).into());
        }
        let parts = self.scan(<[Vec<f64>; 2]>::default, |[tops, hits], rows| {
            let len = tops.len() + rows.tile.rows;
            vectorized!(simd => for start in rows.tile.starts() {
                let (top, leader) = rows.tile.leader(simd, start);
                let distance = (leader - rows.outcomes(simd, start).0).abs();
                tops.extend(top.to_array());
                hits.extend((Lanes::splat(simd, 1.0) - distance).max(0.0).to_array());
            });
            tops.truncate(len);
            hits.truncate(len);
        })?;
        let join = |list: usize| {
            let pieces = parts.iter().map(|part| (part[list].len(), &part[list])).collect();
            exec::collect(pieces, self.len(), |piece, all| all.extend(piece.iter().copied()))
        };
        Ok([join(0)?, join(1)?])
    }

    /// For each row, the mass of its `k` largest probabilities, and whether the truth is among them.
    /// Of equals, the first class comes first.
    pub(crate) fn top_mass(&self, k: usize) -> Result<[Vec<f64>; 2]> {
        limits::check("k", k, 1, self.classes() - 1)?;
        if k == 1 {
            return self.top_label();
        }
        exec::require_memory(self.len(), 48)?;
        let parts = self.scan(Vec::new, |found, rows| {
            let mut values = Vec::new();
            for row in 0..rows.tile.rows {
                values.clear();
                values.extend(rows.tile.values[row..].iter().step_by(rows.tile.stride));
                let (before, after) = values.split_at(rows.labels[row] as usize);
                let ahead = before.iter().filter(|&&p| p >= after[0]).count()
                    + after.iter().filter(|&&p| p > after[0]).count();
                let largest = values.select_nth_unstable_by(k, |a: &f64, b| b.total_cmp(a)).0;
                found.push((largest.iter().sum::<f64>().min(1.0), f64::from(ahead < k)));
            }
        })?;
        Ok(<(Vec<_>, Vec<_>)>::from_iter(parts.into_iter().flatten()).into())
    }

    pub(crate) fn with_top_label<T>(
        &self,
        k: usize,
        task: impl FnOnce(&Forecasts) -> Result<T>,
    ) -> Result<T> {
        let [tops, hits] = self.top_mass(k)?;
        let scores = self.scores.of_same_kind((&tops).into());
        let mut sample = Sample::of(scores, (&hits).into(), Targets::Soft, self.weights.reborrow());
        sample.clusters = self.clusters;
        task(&Forecasts(sample))
    }
}

impl Forecasts<'_> {
    fn map_groups<T: Send>(
        &self,
        codes: &[u32],
        task: &(impl Fn(usize, &Forecasts) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let rows = self.len();
        ensure!(
            codes.len() == rows,
            Shape,
            "the groups have length {}, but there are {rows} rows",
            codes.len()
        );
        let count = codes.iter().max().map_or(0, |last| *last as usize + 1);
        limits::check("the number of groups", count, 1, limits::GROUPS)?;
        exec::require_memory(rows, 40)?;
        let kept =
            || (0..rows).filter(|&row| !self.weights.has_zeros || self.weights.get(row) > 0.0);
        let mut sizes = vec![0; count];
        kept().for_each(|row| sizes[codes[row] as usize] += 1);
        let (starts, total) = (numeric::starts_of(&sizes), sizes.iter().sum());
        // Gives the place of each weighted row in turn.
        let placer = || {
            let mut next = starts.clone();
            kept().map(move |row| {
                let place = &mut next[codes[row] as usize];
                (std::mem::replace(place, *place + 1), row)
            })
        };
        let grouped = |values: for<'b> fn(&Block<'b>) -> &'b [f64]| {
            let mut parts = self.scan_in(
                1,
                || (vec![0.0; total], placer()),
                |(out, places), block| {
                    for (&value, (place, _)) in values(block).iter().zip(places) {
                        // So many streams are more than the processor follows by itself.
                        Place::new(out.as_ptr(), 1, place).prefetch(exec::LANES);
                        out[place] = value;
                    }
                },
            )?;
            Ok(parts.swap_remove(0).0)
        };
        let (x, y) =
            exec::join(4 * rows, || grouped(|block| block.x), || grouped(|block| block.y))?;
        let mut w = vec![0.0; if self.weights.are_given() { total } else { 0 }];
        placer().take(w.len()).for_each(|(place, row)| w[place] = self.weights.as_given(row));
        let mut clusters = Vec::new();
        if let Some(ids) = self.clusters {
            clusters.resize(total, 0);
            placer().for_each(|(place, row)| clusters[place] = ids[row]);
        }
        exec::map((0..count).filter(|&group| sizes[group] > 0), 50 * rows, |group| {
            let rows = starts[group]..starts[group] + sizes[group];
            let weights = match w.get(rows.clone()) {
                Some(weights) => self.weights.of_part(weights)?,
                None => RowWeights::NONE,
            };
            let scores = self.scores.of_same_kind(x[rows.clone()].into());
            let mut sample = Sample::of(scores, y[rows.clone()].into(), Targets::Soft, weights);
            (sample.clusters, sample.is_one_of_many) = (clusters.get(rows), count > 1);
            task(group, &Forecasts(sample))
        })
    }
}
