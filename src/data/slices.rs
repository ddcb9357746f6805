//! The one loop over the binary problems that some data holds.

use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use super::columns::{RowSums, map_columns, strip_width};
use super::{
    ClassSample, Column, Data, Design, Forecasts, RowInfo, Sample, ScoreKind, Scores, Targets, Task,
};
use crate::exec::{self, Lanes};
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
    /// Each class against the rest, or each of independent labels.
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
        self.map_slices_of_data(by, |index, slice, _| task(index, slice))
    }

    /// The same, where `task` also gets the slice's whole rows, unless it is one class of several.
    pub(crate) fn map_slices_of_data<T: Send>(
        &self,
        by: By,
        task: impl Fn(usize, &Forecasts, Option<&Data>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let top = |data: &Data, k, index| {
            data.class_forecasts()?.with_top_label(k, |slice| task(index, slice, Some(data)))
        };
        let whole = |index, data: &Data, is_one_of_many| match data.task() {
            Task::Multiclass => top(data, 1, index),
            _ => {
                let mut slice = data.forecasts()?;
                slice.0.is_one_of_many = is_one_of_many;
                task(index, &slice, Some(data))
            }
        };
        match by {
            By::Whole => Ok(vec![whole(0, self, false)?]),
            By::TopLabel => Ok(vec![top(self, 1, 0)?]),
            By::Top(k) => Ok(vec![top(self, k, 0)?]),
            By::Class if self.task() == Task::MultiLabel => {
                let (table, labels) = (self.scores.table, self.scores.columns());
                limits::check("the number of groups", labels, 1, limits::GROUPS)?;
                self.check()?;
                exec::map(0..labels, 50 * self.labels.len(), |label| {
                    let one =
                        self.part(table.single(label), self.labels.every(label, labels), self.info);
                    whole(label, &one, labels > 1)
                })
            }
            By::Class => {
                self.class_forecasts()?.map_classes(|class, slice| task(class, slice, None))
            }
            By::Group(codes) => self.map_groups(codes, whole),
        }
    }

    /// Runs `task` on a copy of each group's weighted rows, and tells it whether there are others.
    fn map_groups<T: Send>(
        &self,
        codes: &[u32],
        task: impl Fn(usize, &Data, bool) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (rows, given, weights) = (self.len(), codes.len(), self.info.weights);
        ensure!(given == rows, Shape, "the groups have length {given}, but there are {rows} rows");
        let count = codes.iter().max().map_or(0, |last| *last as usize + 1);
        limits::check("the number of groups", count, 1, limits::GROUPS)?;
        exec::require_memory(rows, 40)?;
        // A counting sort of the row numbers by group.
        let sort = || {
            // Censored rows have no weight, but their forecasts count towards the expected events.
            let is_censored =
                |row| self.info.censoring.is_some_and(|own| own.given_weight(row) > 0.0);
            let kept = || {
                (0..rows)
                    .filter(|&row| !weights.has_zeros || weights.get(row) > 0.0 || is_censored(row))
            };
            let mut ends = vec![0; count];
            kept().for_each(|row| ends[codes[row] as usize] += 1);
            let mut order = vec![0; numeric::to_starts(&mut ends)];
            for row in kept() {
                let end = &mut ends[codes[row] as usize];
                (order[*end], *end) = (row, *end + 1);
            }
            Ok((order, ends))
        };
        let check = || {
            self.classes()?;
            self.check().and_then(|()| Design::of(&self.info, self.scores.names))
        };
        let ((order, ends), design) = exec::join(4 * rows, sort, check)?;
        let members =
            |group: usize| &order[if group == 0 { 0 } else { ends[group - 1] }..ends[group]];
        let groups = (0..count).filter(|&group| !members(group).is_empty());
        exec::map(groups, 50 * rows, |group| {
            let own = members(group);
            let (values, labels) = (self.scores.table.select(own)?, self.labels.gather(own));
            let table = ArrayView2::from_shape((own.len(), self.scores.columns()), &values)
                .expect("whole rows were copied");
            let info = self.info.take(own)?;
            let info = RowInfo { whole: Some(&design), ..info.view(0..own.len())? };
            task(group, &self.part(table.into(), (&labels).into(), info), count > 1)
        })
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
            let (scores, labels) =
                (scores.of_same_kind(scores.table), labels.unwrap_or(self.labels));
            let sample = Forecasts(Sample::of(scores, labels, Targets::Class(class), self.info));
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
                return run(class, self.scores.of_same_kind(column));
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
        task(&Forecasts(Sample::of(scores, (&hits).into(), Targets::Soft, self.info)))
    }
}
