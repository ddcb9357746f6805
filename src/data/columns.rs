//! Reading a matrix column by column.

use std::sync::{Mutex, PoisonError};

use super::{BLOCK, Column, SUM_SLACK, Table};
use crate::Result;
use crate::exec::{self, LANES};

/// The most columns that are copied at a time.
const WIDEST_STRIP: usize = 2 * LANES;

/// Runs `task` on each column. Those of a row-major table are first copied, a strip at a
/// time since neighbours share cache lines. The copies of a large table stay under
/// two fifths of its size.
pub(super) fn map_columns<T: Send>(
    table: &Table,
    task: impl Fn(usize, Table) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let ((rows, columns), threads) = (table.dim(), exec::num_threads());
    let growth = if matches!(table, Table::F64(_)) { 1 } else { 2 };
    let widest = match rows * columns {
        ..4_000_000 => columns.div_ceil(threads),
        _ => 2 * columns / (5 * threads * growth),
    };
    let work = 8 * rows * columns;
    if table.has_contiguous_columns() || widest == 0 {
        return exec::map(0..columns, work, |column| task(column, table.single(column)));
    }
    let widest = widest.min(WIDEST_STRIP);
    let strips = columns.div_ceil(widest).next_multiple_of(threads).min(columns);
    // Many strips are whole vectors wide. A few share the columns evenly.
    let span =
        if widest == WIDEST_STRIP && strips > 8 * threads { widest * strips } else { columns };
    // An odd number of cache lines apart, so that the columns do not evict each other.
    let stride = (rows.div_ceil(LANES) | 1) * LANES;
    exec::require_memory(threads * widest * stride, 8)?;
    let spare_copies = Mutex::new(Vec::new());
    let results = exec::map(0..strips, work, |strip| {
        let [first, end] = [strip, strip + 1].map(|strip| columns.min(strip * span / strips));
        let spare = spare_copies.lock().ok().and_then(|mut copies| copies.pop());
        let mut copy: Vec<f64> = spare.unwrap_or_else(|| vec![0.0; widest * stride]);
        table.transpose(0..rows, first..end, &mut copy, stride);
        let members = (first..end).zip(copy.chunks(stride));
        let results = exec::map(members, 0, |(column, values)| task(column, values[..rows].into()));
        spare_copies.lock().map(|mut copies| copies.push(copy)).ok();
        results
    })?;
    Ok(results.into_iter().flatten().collect())
}

/// The rows' sums, added up as their columns go by, which spares a pass to check them.
pub(super) struct RowSums(Mutex<Vec<Vec<f32>>>);

impl RowSums {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn add(&self, column: Column) {
        let spare = self.0.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let (mut sums, mut buffer) =
            (spare.unwrap_or_else(|| vec![0.0; column.len()]), [0.0; BLOCK]);
        for (rows, sums) in exec::chunks(0..column.len(), BLOCK).zip(sums.chunks_mut(BLOCK)) {
            let values = column.read(rows, &mut buffer);
            vectorized!(_ => sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += value as f32));
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(sums);
    }

    /// Whether every row of so many columns sums to near enough 1, however the sums were rounded.
    pub fn surely_fit(self, columns: usize) -> bool {
        let mut parts = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        let (mut sums, slack) = (
            parts.pop().unwrap_or_default(),
            SUM_SLACK as f32 - 2.0 * columns as f32 * f32::EPSILON,
        );
        vectorized!(_ => {
            for part in &parts {
                sums.iter_mut().zip(part).for_each(|(sum, term)| *sum += term);
            }
            sums.iter().fold(true, |fit, sum| fit & ((sum - 1.0).abs() <= slack))
        })
    }
}
