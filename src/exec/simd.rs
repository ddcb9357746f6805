//! The choice of SIMD instructions, made once at run time.

use std::sync::OnceLock;

use fearless_simd::{Level, f64x8, prelude::*};

/// Values in a vector. It is the same on every CPU, so sums keep their order.
pub(crate) const LANES: usize = 8;

/// A vector of [`LANES`] numbers.
pub(crate) type Lanes<S> = f64x8<S>;

/// Compiles the expression for each SIMD level and runs the best one.
/// Whatever it calls must be `#[inline(always)]` to get those instructions.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::exec::simd_level(), $simd => $body)
    };
}

/// The levels that this CPU runs, best first.
fn available() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        ("avx512", best.as_avx512().map(Simd::level)),
        ("avx2", best.as_avx2().map(Simd::level)),
        ("sse4.2", best.as_sse4_2().map(Simd::level)),
        ("baseline", Some(Level::baseline())),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [("baseline", Some(best))];
    levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

fn chosen() -> &'static (&'static str, Level) {
    static CHOSEN: OnceLock<(&str, Level)> = OnceLock::new();
    CHOSEN.get_or_init(|| {
        let (levels, wanted) = (available(), std::env::var("CALIBRE_SIMD").unwrap_or_default());
        *levels.iter().find(|(name, _)| *name == wanted).unwrap_or(&levels[0])
    })
}

pub(crate) fn simd_level() -> Level {
    chosen().1
}

/// The SIMD level in use: `avx512`, `avx2`, `sse4.2` or `baseline`.
///
/// It is the best that the CPU has, unless `CALIBRE_SIMD` names a lower one.
pub fn simd_name() -> &'static str {
    chosen().0
}

/// The first [`LANES`] values, padded with `fill` where there are fewer.
///
/// Neither this nor [`store`] calls anything, even for the last vector: a call in a loop makes
/// the compiler keep that loop's sums in memory.
#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f64], fill: f64) -> Lanes<S> {
    match values.first_chunk::<LANES>() {
        Some(whole) => Lanes::from_slice(simd, whole),
        None => {
            cold_path();
            let mut padded = [fill; LANES];
            for (lane, place) in padded.iter_mut().enumerate() {
                *place = *values.get(lane).unwrap_or(&fill);
            }
            Lanes::from_slice(simd, &padded)
        }
    }
}

/// Writes as many lanes as fit.
#[inline(always)]
pub(crate) fn store<S: Simd>(lanes: Lanes<S>, out: &mut [f64]) {
    match out.first_chunk_mut::<LANES>() {
        Some(whole) => lanes.store_slice(whole),
        None => {
            cold_path();
            for (lane, value) in lanes.to_array().into_iter().enumerate() {
                if let Some(place) = out.get_mut(lane) {
                    *place = value;
                }
            }
        }
    }
}

/// Marks a branch as rare.
#[cold]
#[inline(always)]
fn cold_path() {}

/// The sum of each vector's lanes. `array::map` would not be compiled for the SIMD level.
#[inline(always)]
pub(crate) fn totals<S: Simd, const N: usize>(vectors: [Lanes<S>; N]) -> [f64; N] {
    let mut sums = [0.0; N];
    for (sum, vector) in sums.iter_mut().zip(vectors) {
        *sum = vector.reduce_sum();
    }
    sums
}

/// Turns eight rows of eight numbers into their columns.
#[inline(always)]
pub(crate) fn transposed<S: Simd>(mut rows: [Lanes<S>; LANES]) -> [Lanes<S>; LANES] {
    // Each perfect shuffle rotates the bits of an entry's index by one.
    for _ in 0..3 {
        let before = rows;
        for pair in 0..LANES / 2 {
            (rows[2 * pair], rows[2 * pair + 1]) =
                before[pair].interleave(before[pair + LANES / 2]);
        }
    }
    rows
}

/// Prefetches from a strided array. The address is never read, so it may be past the end.
#[derive(Clone, Copy)]
pub(crate) struct Prefetcher {
    address: *const i8,
    step: isize,
}

impl Prefetcher {
    pub fn new<T>(first: *const T, stride: isize, index: usize) -> Self {
        let step = stride.wrapping_mul(size_of::<T>() as isize);
        Self {
            address: first.cast::<i8>().wrapping_offset(step.wrapping_mul(index as isize)),
            step,
        }
    }

    /// Asks the CPU to fetch the entry `offset` further on.
    #[inline(always)]
    pub fn prefetch(self, offset: usize) {
        let _address = self.address.wrapping_offset(self.step.wrapping_mul(offset as isize));
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has this instruction, and it cannot fault.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
        }
    }
}
