//! Vector `exp` and `ln`, good to a few units in the last place, and what is built on them.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::{f64x8, prelude::*};

use crate::exec::{LANES, Lanes, load, store};

/// Adding this rounds a small number to an integer, held in the low bits of the sum.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// The low bits of a float from here up hold a whole number.
pub(crate) const TWO_TO_52: f64 = (1u64 << 52) as f64;
/// `ln 2` in two parts. The first has trailing zeros, so its whole multiples are exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// `exp` is zero below this, where its value would be subnormal.
pub(crate) const EXP_UNDERFLOW: f64 = -708.0;

/// Horner's rule, with the constant term first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Lanes<S>, coefficients: [f64; N]) -> Lanes<S> {
    let mut sum = Lanes::splat(x.simd, coefficients[N - 1]);
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[power]);
    }
    sum
}

/// `exp(x)` for `x` up to 709.
#[inline(always)]
pub(crate) fn exp<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let power = rounded - ROUNDER;
    let rest = power.mul_add(-LN_2_LOW, power.mul_add(-LN_2_HIGH, x));
    // The polynomial through eleven Chebyshev nodes. Its even and odd terms are taken apart, which
    // halves the chain of dependent operations.
    let square = rest * rest;
    let even = polynomial(
        square,
        [
            1.0,
            0.5000000000000006,
            0.04166666666657314,
            0.0013888888932488599,
            2.4801504346997686e-05,
            2.7626357241447223e-07,
        ],
    );
    let odd = polynomial(
        square,
        [
            1.0000000000000067,
            0.16666666666554406,
            0.008333333385667782,
            0.00019841170270440067,
            2.764018079620985e-06,
        ],
    );
    let value = f64x8::from_bits(odd.mul_add(rest, even).to_bits() + (rounded.to_bits() << 52));
    x.simd_lt(EXP_UNDERFLOW).select(Lanes::splat(x.simd, 0.0), value)
}

/// `ln(x)` for `x` from 0 to 1e290. Zero gives -746.5, just under the least subnormal's.
#[inline(always)]
pub(crate) fn ln<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    const SUBNORMAL_SHIFT: u64 = 54;
    // Splits x into a power of two and a mantissa between sqrt(1/2) and sqrt(2).
    let low = FRAC_1_SQRT_2.to_bits();
    let bits = (x * (1u64 << SUBNORMAL_SHIFT) as f64).abs().to_bits() + (1f64.to_bits() - low);
    let power = f64x8::from_bits((bits >> 52) | TWO_TO_52.to_bits())
        - (TWO_TO_52 + (1023 + SUBNORMAL_SHIFT) as f64);
    let mantissa = f64x8::from_bits((bits & ((1 << 52) - 1)) + low);
    // ln(m) = 2 atanh((m - 1) / (m + 1)), as a series that is interpolated at Chebyshev nodes.
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let square = ratio * ratio;
    let fourth = square * square;
    let even =
        polynomial(fourth, [2.0, 0.39999999999899505, 0.2222221113479508, 0.15331721600556042]);
    let odd = polynomial(
        fourth,
        [0.666666666666667, 0.28571428625975487, 0.18182889125261723, 0.14616449685043406],
    );
    power.mul_add(LN_2, ratio * odd.mul_add(square, even))
}

#[inline(always)]
pub(crate) fn one_minus<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    Lanes::splat(x.simd, 1.0) - x
}

/// The logistic function, with the parts that its log loss needs.
pub(crate) struct Sigmoid<S: Simd> {
    pub value: Lanes<S>,
    /// `value * (1 - value)`, without the cancellation.
    pub slope: Lanes<S>,
    logit: Lanes<S>,
    denominator: Lanes<S>,
}

impl<S: Simd> Sigmoid<S> {
    #[inline(always)]
    pub fn of(logit: Lanes<S>) -> Self {
        Self::with_tail(logit, exp(-logit.abs()))
    }

    /// From `exp(-|logit|)`, where that is known.
    #[inline(always)]
    pub fn with_tail(logit: Lanes<S>, tail: Lanes<S>) -> Self {
        let denominator = tail + 1.0;
        let larger = Lanes::splat(logit.simd, 1.0) / denominator;
        let smaller = tail * larger;
        let value = logit.simd_lt(0.0).select(smaller, one_minus(smaller));
        Self { value, slope: larger * smaller, logit, denominator }
    }

    #[inline(always)]
    pub fn log_loss(&self, target: Lanes<S>) -> Lanes<S> {
        ln(self.denominator) + (self.logit.max(0.0) - target * self.logit)
    }
}

/// Replaces each logit with its sigmoid.
pub(crate) fn to_probabilities(logits: &mut [f64]) {
    vectorized!(simd => for chunk in logits.chunks_mut(LANES) {
        let logit = load(simd, chunk, 0.0);
        // A NaN must stay one, for the check that follows.
        store(logit.simd_eq(logit).select(Sigmoid::of(logit).value, logit), chunk);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn close(ours: f64, exact: f64) -> bool {
        (ours - exact).abs() <= 4.0 * f64::EPSILON * exact.abs()
    }

    #[test]
    fn exp_agrees_with_std() {
        for x in (-70_700..70_900).map(|step| f64::from(step) * 0.010_000_3) {
            let ours = vectorized!(simd => exp(Lanes::splat(simd, x))[0]);
            assert!(close(ours, x.exp()), "exp({x}) = {ours}");
        }
        assert_eq!(vectorized!(simd => exp(Lanes::splat(simd, -1e300))[0]), 0.0);
    }

    #[test]
    fn ln_agrees_with_std() {
        let wide = (-74_400..60_000).map(|step| (f64::from(step) * 0.01).exp());
        let near_one = (-1000..1000).map(|step| 1.0 + f64::from(step) * 1e-13);
        for x in wide.chain(near_one) {
            let ours = vectorized!(simd => ln(Lanes::splat(simd, x))[0]);
            assert!(close(ours, x.ln()), "ln({x}) = {ours}");
        }
    }
}
