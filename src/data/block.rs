//! The piece of a binary sample that a kernel sees at one time.

use fearless_simd::prelude::*;

use crate::exec::{LANES, Lanes, Place, load};

/// Rows in a block: few enough that all its buffers stay in the first cache level.
pub(crate) const BLOCK: usize = 512;

/// Some consecutive rows, valid and of positive weight. It is never empty.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub x: &'a [f64],
    pub y: &'a [f64],
    pub w: &'a [f64],
    /// Where the next block's scores and targets lie in the caller's arrays.
    pub(super) upcoming: [Place; 2],
}

impl<'a> Block<'a> {
    pub fn new(x: &'a [f64], y: &'a [f64], w: &'a [f64]) -> Self {
        Self { x, y, w, upcoming: [Place::new(x.as_ptr(), 0, 0); 2] }
    }

    /// Starts to fetch the next block's row `row`. A slow loop over this block that calls
    /// this every eight rows leaves the next nothing to wait for.
    #[inline(always)]
    pub fn prefetch_after(&self, row: usize) {
        self.upcoming.iter().for_each(|place| place.prefetch(row));
    }

    /// Scores, targets and weights as vectors. The last repeats a row at weight zero.
    #[inline(always)]
    pub fn lanes<S: Simd>(&self, simd: S) -> BlockLanes<'_, S> {
        let len = self.x.len();
        BlockLanes { simd, x: self.x, y: &self.y[..len], w: &self.w[..len], start: 0 }
    }

    pub fn rows(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        self.x.iter().zip(self.y).zip(self.w).map(|((&x, &y), &w)| (x, y, w))
    }
}

pub(crate) struct BlockLanes<'a, S> {
    simd: S,
    x: &'a [f64],
    y: &'a [f64],
    w: &'a [f64],
    start: usize,
}

impl<S: Simd> Iterator for BlockLanes<'_, S> {
    type Item = (Lanes<S>, Lanes<S>, Lanes<S>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (simd, start) = (self.simd, self.start);
        self.start += LANES;
        if start >= self.x.len() {
            return None;
        }
        let (x, y, w) = (&self.x[start..], &self.y[start..], &self.w[start..]);
        Some((load(simd, x, x[0]), load(simd, y, y[0]), load(simd, w, 0.0)))
    }
}
