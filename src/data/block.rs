//! The piece of a binary sample that a kernel sees at one time.

use fearless_simd::prelude::*;

use crate::exec::{LANES, Lanes, Prefetcher};

/// Rows in a block: few enough that all its buffers stay in the first cache level.
pub(crate) const BLOCK: usize = 512;

/// Some consecutive rows, valid and of positive weight. It is never empty.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub x: &'a [f64],
    pub y: &'a [f64],
    pub w: &'a [f64],
    /// Whether every weight is 1, and every target 0 or 1.
    pub is_plain: bool,
    /// The row of the sample at which it starts.
    pub first: usize,
    /// If some rows were left out, how far past `first` each of the others lies.
    pub offsets: Option<&'a [u16]>,
    /// Where the next block's scores and targets lie in the caller's arrays.
    pub(super) upcoming: [Prefetcher; 2],
}

impl<'a> Block<'a> {
    pub fn new(x: &'a [f64], y: &'a [f64], w: &'a [f64]) -> Self {
        Self {
            x,
            y,
            w,
            is_plain: false,
            first: 0,
            offsets: None,
            upcoming: [Prefetcher::new(x.as_ptr(), 0, 0); 2],
        }
    }

    /// Prefetches the next block's row `row`, if that begins a vector. Called from a slow loop over
    /// this block, it hides the next block's memory latency.
    #[inline(always)]
    pub fn prefetch_after(&self, row: usize) {
        if row.is_multiple_of(LANES) {
            self.upcoming.iter().for_each(|array| array.prefetch(row));
        }
    }

    /// Scores, targets and weights as vectors. The last repeats a row at weight zero.
    #[inline(always)]
    pub fn lanes<S: Simd>(&self, simd: S) -> BlockLanes<'_, S> {
        let (x, rest) = self.x.as_chunks();
        let (y, w) = (&self.y.as_chunks().0[..x.len()], &self.w.as_chunks().0[..x.len()]);
        BlockLanes { simd, x, y, w, index: 0, last: (!rest.is_empty()).then(|| self.padded_rest()) }
    }

    #[cold]
    fn padded_rest(&self) -> [[f64; LANES]; 3] {
        let start = self.x.len() / LANES * LANES;
        let pad = |values: &[f64], fill| {
            std::array::from_fn(|lane| *values.get(start + lane).unwrap_or(&fill))
        };
        [pad(self.x, self.x[start]), pad(self.y, self.y[start]), pad(self.w, 0.0)]
    }

    /// Where each of its rows stands in the sample.
    pub fn row_numbers(&self) -> impl Iterator<Item = usize> {
        (0..self.x.len())
            .map(|index| self.first + self.offsets.map_or(index, |own| own[index].into()))
    }

    pub fn rows(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        self.x.iter().zip(self.y).zip(self.w).map(|((&x, &y), &w)| (x, y, w))
    }
}

pub(crate) struct BlockLanes<'a, S> {
    simd: S,
    x: &'a [[f64; LANES]],
    y: &'a [[f64; LANES]],
    w: &'a [[f64; LANES]],
    index: usize,
    last: Option<[[f64; LANES]; 3]>,
}

impl<S: Simd> Iterator for BlockLanes<'_, S> {
    type Item = (Lanes<S>, Lanes<S>, Lanes<S>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (simd, index) = (self.simd, self.index);
        self.index += 1;
        let (x, y, w) = match (self.x.get(index), &self.last) {
            (Some(x), _) => (x, &self.y[index], &self.w[index]),
            (None, Some([x, y, w])) if index == self.x.len() => (x, y, w),
            _ => return None,
        };
        Some((Lanes::from_slice(simd, x), Lanes::from_slice(simd, y), Lanes::from_slice(simd, w)))
    }
}
