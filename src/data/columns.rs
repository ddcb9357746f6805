//! Reading a matrix column by column.

use std::sync::{Mutex, PoisonError};

use super::{BLOCK, SUM_SLACK, Table};
use crate::Result;
use crate::exec::{self, LANES};

/// The most columns that are copied at a time.
const WIDEST_STRIP: usize = 2 * LANES;

/// How many columns are copied at a time, if any are.
pub(super) fn strip_width(table: &Table) -> Option<usize> {
    let ((rows, columns), threads) = (table.dim(), exec::num_threads());
    let growth = if matches!(table, Table::F64(_)) { 1 } else { 2 };
    let widest = match rows * columns {
        ..4_000_000 => columns.div_ceil(threads),
        _ => columns / (4 * threads * growth),
    };
    (widest >= 1 && !table.has_contiguous_columns()).then_some(widest.min(WIDEST_STRIP))
}

/// Runs `task` on each column. Those of a row-major table are first copied, a strip at a
/// time since neighbours share cache lines. The copies of a large table stay under a
/// quarter of its size.
pub(super) fn map_columns<T: Send>(
    table: &Table,
    task: impl Fn(usize, Table) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let ((rows, columns), threads) = (table.dim(), exec::num_threads());
    let work = 8 * rows * columns;
    let Some(widest) = strip_width(table) else {
        return exec::map(0..columns, work, |column| task(column, table.single(column)));
    };
    if widest == 1 {
        return map_in_rounds(table, threads, task);
    }
    let strips = columns.div_ceil(widest).next_multiple_of(threads).min(columns);
    // Many strips are whole vectors wide. A few share the columns evenly.
    let span =
        if widest == WIDEST_STRIP && strips > 8 * threads { widest * strips } else { columns };
    exec::require_memory(threads * widest * rows, 8)?;
    let spare_copies = Mutex::new(Vec::new());
    let results = exec::map(0..strips, work, |strip| {
        let [first, end] = [strip, strip + 1].map(|strip| columns.min(strip * span / strips));
        let spare = spare_copies.lock().ok().and_then(|mut copies| copies.pop());
        let mut copy: Vec<f64> = spare.unwrap_or_else(|| vec![0.0; widest * rows]);
        table.transpose(0..rows, first..end, &mut copy, rows);
        let members = (first..end).zip(copy.chunks(rows));
        let results = exec::map(members, 0, |(column, values)| task(column, values.into()));
        spare_copies.lock().map(|mut copies| copies.push(copy)).ok();
        results
    })?;
    Ok(results.into_iter().flatten().collect())
}

/// Where there is room for only one column a thread, the threads copy those together, so that
/// one pass over the table serves them all.
fn map_in_rounds<T: Send>(
    table: &Table,
    threads: usize,
    task: impl Fn(usize, Table) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    const PIECE: usize = 16 * BLOCK;
    let (rows, columns) = table.dim();
    exec::require_memory(threads * rows, 8)?;
    let (mut copies, mut results) = (vec![0.0; threads * rows], Vec::new());
    for round in exec::chunks(0..columns, threads) {
        let mut pieces =
            Vec::from_iter(exec::chunks(0..rows, PIECE).map(|rows| (rows, Vec::new())));
        for (column, copy) in round.clone().zip(copies.chunks_mut(rows)) {
            pieces
                .iter_mut()
                .zip(copy.chunks_mut(PIECE))
                .for_each(|(piece, out)| piece.1.push((column, out)));
        }
        exec::map(pieces, rows * columns, |(piece, mut outs)| {
            for block in exec::chunks(0..piece.len(), BLOCK) {
                let rows = piece.start + block.start..piece.start + block.end;
                outs.iter_mut().for_each(|(column, out)| {
                    table.column(*column).copy(rows.clone(), &mut out[block.clone()])
                });
            }
            Ok(())
        })?;
        results.extend(exec::map(
            round.zip(copies.chunks(rows)),
            8 * rows * threads,
            |(column, values)| task(column, values.into()),
        )?);
    }
    Ok(results)
}

/// The rows' sums, added up as their columns go by, which spares a pass to check them.
pub(super) struct RowSums(Mutex<Vec<f32>>);

impl RowSums {
    pub fn new(rows: usize) -> Self {
        Self(Mutex::new(vec![0.0; rows]))
    }

    pub fn add(&self, values: &[f64]) {
        let mut sums = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        vectorized!(_ => sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += value as f32));
    }

    /// Whether every row of so many columns sums to near enough 1, however the sums were rounded.
    pub fn surely_fit(self, columns: usize) -> bool {
        let sums = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        let slack = SUM_SLACK as f32 - 2.0 * columns as f32 * f32::EPSILON;
        vectorized!(_ => sums.iter().fold(true, |fit, sum| fit & ((sum - 1.0).abs() <= slack)))
    }
}
