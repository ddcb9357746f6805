//! A borrowed score matrix of any precision and any layout.

use std::ops::Range;

use fearless_simd::prelude::*;
use half::{bf16, f16};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Ix2};

use super::column::{Column, Number, View, from_owners};
use crate::Result;
use crate::exec::{self, LANES, Lanes, Prefetcher, transposed};

/// A borrowed matrix of scores with one row a case, in any layout.
#[derive(Clone, Copy, Debug)]
pub enum Table<'a> {
    /// Double precision.
    F64(View<'a, f64, Ix2>),
    /// Single precision.
    F32(View<'a, f32, Ix2>),
    /// Half precision.
    F16(View<'a, f16, Ix2>),
    /// The top half of single precision.
    Bf16(View<'a, bf16, Ix2>),
}

/// The same expression for a view of any precision.
macro_rules! each {
    ($table:expr, $view:ident => $body:expr) => {
        match $table {
            Table::F64($view) => $body,
            Table::F32($view) => $body,
            Table::F16($view) => $body,
            Table::Bf16($view) => $body,
        }
    };
}

macro_rules! table {
    ($($variant:ident($number:ty)),+) => {$(
        impl<'a> From<ArrayView2<'a, $number>> for Table<'a> {
            fn from(view: ArrayView2<'a, $number>) -> Self {
                Self::$variant(view)
            }
        }

        /// One column: the scores of the positive class.
        impl<'a> From<ArrayView1<'a, $number>> for Table<'a> {
            fn from(view: ArrayView1<'a, $number>) -> Self {
                Self::$variant(view.insert_axis(Axis(1)))
            }
        }

        /// One column: the scores of the positive class.
        impl<'a> From<&'a [$number]> for Table<'a> {
            fn from(values: &'a [$number]) -> Self {
                ArrayView1::from(values).into()
            }
        }

        impl<'a> From<&'a Array2<$number>> for Table<'a> {
            fn from(values: &'a Array2<$number>) -> Self {
                values.view().into()
            }
        }

        from_owners!(Table: $number);
    )+};
}
table!(F64(f64), F32(f32), F16(f16), Bf16(bf16));

impl<'a> Table<'a> {
    /// Rows and columns.
    pub fn dim(&self) -> (usize, usize) {
        each!(self, view => view.dim())
    }

    /// The machine epsilon of its type.
    pub(super) fn epsilon(&self) -> f64 {
        match self {
            Self::F64(_) => f64::EPSILON,
            Self::F32(_) => f32::EPSILON.into(),
            Self::F16(_) => f16::EPSILON.into(),
            Self::Bf16(_) => bf16::EPSILON.into(),
        }
    }

    pub(crate) fn get(&self, row: usize, column: usize) -> f64 {
        each!(self, view => view[[row, column]].widen())
    }

    pub(crate) fn column(&self, column: usize) -> Column<'a> {
        each!(self, view => view.index_axis_move(Axis(1), column).into())
    }

    /// One column as a table of its own.
    pub(crate) fn single(&self, column: usize) -> Self {
        each!(self, view => view.index_axis_move(Axis(1), column).into())
    }

    /// One column as one row.
    pub(crate) fn transposed(self) -> Self {
        each!(self, view => view.reversed_axes().into())
    }

    pub(crate) fn with_columns_reversed(mut self) -> Self {
        each!(&mut self, view => view.invert_axis(Axis(1)));
        self
    }

    /// The given rows, one after another.
    pub(crate) fn select(&self, rows: &[usize]) -> Result<Vec<f64>> {
        each!(self, view => select_rows(view, rows))
    }

    pub(crate) fn has_contiguous_columns(&self) -> bool {
        each!(self, view => view.stride_of(Axis(0)) == 1)
    }

    /// Copies a rectangle column by column: column `j` of it starts at `out[j * stride]`.
    pub(crate) fn transpose(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [f64],
        stride: usize,
    ) {
        let done = each!(self, view => transpose_rows(view, &rows, &columns, out, stride));
        if done < rows.len() {
            for (column, out) in columns.zip(out.chunks_mut(stride)) {
                self.column(column).copy(rows.start + done..rows.end, &mut out[done..rows.len()]);
            }
        }
    }
}

/// The fast case of [`Table::transpose`], a row-major matrix. Returns the rows it copied.
fn transpose_rows<T: Number>(
    view: &ArrayView2<T>,
    rows: &Range<usize>,
    columns: &Range<usize>,
    out: &mut [f64],
    stride: usize,
) -> usize {
    let width = view.ncols();
    let Some(values) = view.as_slice().filter(|_| width > 1) else { return 0 };
    let mut groups = values[rows.start * width..rows.end * width].chunks_exact(LANES * width);
    let squares = columns.len() / LANES * LANES;
    vectorized!(simd => for (index, group) in groups.by_ref().enumerate() {
        let mut lines = [&group[..0]; LANES];
        for (row, line) in lines.iter_mut().enumerate() {
            *line = &group[row * width + columns.start..][..columns.len()];
        }
        let out = &mut out[index * LANES..];
        // A narrow strip skips so far between rows that the CPU does not see it coming.
        if width > 4 * columns.len() {
            for line in lines {
                let ahead = Prefetcher::new(line.as_ptr(), 1, 2 * LANES * width);
                (0..=line.len()).step_by(LANES).for_each(|column| ahead.prefetch(column));
            }
        }
        for first in (0..squares).step_by(LANES) {
            let mut square = [Lanes::splat(simd, 0.0); LANES];
            for (lanes, line) in square.iter_mut().zip(lines) {
                let mut wide = [0.0; LANES];
                T::widen_all(&line[first..][..LANES], &mut wide);
                *lanes = Lanes::from_slice(simd, &wide);
            }
            for (column, lanes) in (first..).zip(transposed(square)) {
                lanes.store_slice(&mut out[column * stride..][..LANES]);
            }
        }
        for column in squares..columns.len() {
            let out = &mut out[column * stride..][..LANES];
            out.iter_mut().zip(lines).for_each(|(out, line)| *out = line[column].widen());
        }
    });
    let rest = groups.remainder().chunks_exact(width);
    for (row, line) in (rows.len() - rest.len()..).zip(rest) {
        for (column, value) in line[columns.clone()].iter().enumerate() {
            out[column * stride + row] = value.widen();
        }
    }
    rows.len()
}

fn select_rows<T: Number>(view: &ArrayView2<T>, rows: &[usize]) -> Result<Vec<f64>> {
    let width = view.ncols();
    let parts = exec::split(rows.len(), exec::tasks_for(rows.len() * width));
    let parts = parts.map(|part| (part.len() * width, &rows[part])).collect();
    exec::collect(parts, rows.len() * width, |rows, out| {
        for &row in rows {
            out.extend(view.row(row).iter().map(|value| value.widen()));
        }
    })
}
