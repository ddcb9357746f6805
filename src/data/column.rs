//! Borrowed arrays of any numeric type and stride.

use std::ops::Range;

use half::{bf16, f16};
use ndarray::{Array1, ArrayBase, ArrayView1, Ix1, ViewRepr, s};

use crate::exec::Prefetcher;
use crate::numeric::TWO_TO_52;
use crate::{Error, Result, exec};

/// `ndarray`'s `ArrayView` with its element type spelled out. Only in this form does the compiler
/// let a struct that holds one stand in for the same struct with a shorter lifetime.
pub(super) type View<'a, T, D> = ArrayBase<ViewRepr<&'a T>, D, T>;

/// A number that is read as `f64`.
pub(super) trait Number: Copy + Send + Sync {
    fn widen(self) -> f64;

    #[inline(always)]
    fn widen_all(values: &[Self], out: &mut [f64]) {
        out.iter_mut().zip(values).for_each(|(out, value)| *out = value.widen());
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Number for $number {
            #[inline(always)]
            fn widen(self) -> f64 {
                self as f64
            }
        }
    )+};
}
numbers!(f64, f32, i32, i16, i8, u64, u32, u16, u8);

impl Number for bf16 {
    #[inline(always)]
    fn widen(self) -> f64 {
        f32::from_bits(u32::from(self.to_bits()) << 16).into()
    }
}

impl Number for f16 {
    /// By arithmetic that vectorises: the bits, moved into a single's, are short by a factor of 2^112.
    #[inline(always)]
    fn widen(self) -> f64 {
        let bits = u32::from(self.to_bits());
        let (sign, rest) = ((bits & 0x8000) << 16, (bits & 0x7FFF) << 13);
        let special = if rest >= 0x7C00 << 13 { 0xFF << 23 } else { 0 };
        f64::from(f32::from_bits(sign | rest | special)) * (1u128 << 112) as f64
    }
}

impl Number for bool {
    #[inline(always)]
    fn widen(self) -> f64 {
        f64::from(self)
    }
}

impl Number for i64 {
    #[inline(always)]
    fn widen(self) -> f64 {
        self as f64
    }

    /// AVX2 cannot convert 64-bit integers. Labels are small and rarely negative, and
    /// such an integer can be placed in the mantissa of 2^52 instead.
    #[inline(always)]
    fn widen_all(values: &[Self], out: &mut [f64]) {
        let mut all_bits = 0;
        for (out, &value) in out.iter_mut().zip(values) {
            all_bits |= value;
            *out = f64::from_bits(value as u64 | TWO_TO_52.to_bits()) - TWO_TO_52;
        }
        if all_bits >> 52 != 0 {
            out.iter_mut().zip(values).for_each(|(out, value)| *out = value.widen());
        }
    }
}

/// Conversions from what owns a flat list, by way of its slice or its view.
macro_rules! from_owners {
    ($view:ident: $number:ty) => {
        impl<'a, const N: usize> From<&'a [$number; N]> for $view<'a> {
            fn from(values: &'a [$number; N]) -> Self {
                values[..].into()
            }
        }

        impl<'a> From<&'a Vec<$number>> for $view<'a> {
            fn from(values: &'a Vec<$number>) -> Self {
                values[..].into()
            }
        }

        impl<'a> From<&'a Array1<$number>> for $view<'a> {
            fn from(values: &'a Array1<$number>) -> Self {
                values.view().into()
            }
        }
    };
}
pub(super) use from_owners;

macro_rules! column {
    ($($variant:ident($number:ty)),+) => {
        /// A borrowed list of numbers. It converts from a slice, an array, a `Vec` or an `ndarray`.
        #[derive(Clone, Copy, Debug)]
        pub enum Column<'a> {$(
            #[doc = concat!("Values of type `", stringify!($number), "`.")]
            $variant(View<'a, $number, Ix1>),
        )+}

        $(
            impl<'a> From<ArrayView1<'a, $number>> for Column<'a> {
                fn from(view: ArrayView1<'a, $number>) -> Self {
                    Self::$variant(view)
                }
            }

            impl<'a> From<&'a [$number]> for Column<'a> {
                fn from(values: &'a [$number]) -> Self {
                    Self::$variant(values.into())
                }
            }

            from_owners!(Column: $number);
        )+

        impl Column<'_> {
            pub(crate) fn len(&self) -> usize {
                match self { $(Self::$variant(view) => view.len(),)+ }
            }

            pub(crate) fn get(&self, row: usize) -> f64 {
                match self { $(Self::$variant(view) => view[row].widen(),)+ }
            }

            pub(crate) fn gather(&self, rows: &[usize]) -> Vec<f64> {
                match self { $(Self::$variant(view) => rows.iter().map(|&row| view[row].widen()).collect(),)+ }
            }

            /// Copies `rows` into `out`, which has their length.
            pub(crate) fn copy(&self, rows: Range<usize>, out: &mut [f64]) {
                match self { $(Self::$variant(view) => copy(view, rows, out),)+ }
            }

            pub(crate) fn place(&self, row: usize) -> Prefetcher {
                match self { $(Self::$variant(view) => Prefetcher::new(view.as_ptr(), view.strides()[0], row),)+ }
            }

            /// Every `step`th value from `first` on.
            pub(super) fn every(self, first: usize, step: usize) -> Self {
                match self { $(Self::$variant(view) => Self::$variant(view.slice_move(s![first..;step])),)+ }
            }
        }
    };
}
column!(
    F64(f64),
    F32(f32),
    F16(f16),
    Bf16(bf16),
    I64(i64),
    I32(i32),
    I16(i16),
    I8(i8),
    U64(u64),
    U32(u32),
    U16(u16),
    U8(u8),
    Bool(bool)
);

fn copy<T: Number>(view: &ArrayView1<T>, rows: Range<usize>, out: &mut [f64]) {
    match view.as_slice() {
        Some(values) => vectorized!(_ => T::widen_all(&values[rows], out)),
        None => ndarray::aview_mut1(out)
            .zip_mut_with(&view.slice(s![rows]), |out, value| *out = value.widen()),
    }
}

impl<'a> Column<'a> {
    /// The values themselves, where they need no conversion.
    pub(crate) fn as_slice(&self) -> Option<&'a [f64]> {
        match self {
            Self::F64(view) => view.to_slice(),
            _ => None,
        }
    }

    /// The values of `rows`, in place where possible and otherwise in `buffer`.
    pub(crate) fn read<'b>(&'b self, rows: Range<usize>, buffer: &'b mut [f64]) -> &'b [f64] {
        if let Some(values) = self.as_slice() {
            return &values[rows];
        }
        let buffer = &mut buffer[..rows.len()];
        self.copy(rows, buffer);
        buffer
    }

    /// A copy of the values, each through `convert`.
    pub(crate) fn to_vec<T>(self, convert: impl Fn(f64) -> T) -> Vec<T> {
        let (mut values, mut buffer) = (Vec::with_capacity(self.len()), [0.0; super::BLOCK]);
        for rows in crate::exec::chunks(0..self.len(), super::BLOCK) {
            values.extend(self.read(rows, &mut buffer).iter().map(|&value| convert(value)));
        }
        values
    }

    /// A copy of the values, which must all be finite.
    pub(crate) fn to_finite(self, name: &str) -> Result<Vec<f64>> {
        exec::require_memory(self.len(), 8)?;
        let values = self.to_vec(|value| value);
        if let Some(row) = values.iter().position(|value| !value.is_finite()) {
            return Err(Error::not_finite(name, &[row], values[row]));
        }
        Ok(values)
    }
}
