//! Arithmetic that knows nothing of calibration: elementary functions, sums and solvers.

mod elementary;
pub(crate) mod lbfgs;
pub(crate) mod logistic;
pub(crate) mod newton;
mod running_quantile;
pub(crate) mod tails;

pub(crate) use elementary::{
    EXP_UNDERFLOW, Sigmoid, TWO_TO_52, exp, ln, one_minus, to_probabilities,
};
pub(crate) use running_quantile::RunningQuantile;

/// The quantile of sorted values, linear between neighbours as in NumPy.
pub(crate) fn quantile(sorted: &[f64], share: f64) -> f64 {
    let position = share.clamp(0.0, 1.0) * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position as usize], sorted[position.ceil() as usize]);
    if below == above { below } else { below + (above - below) * position.fract() }
}

/// Adds `terms` to `sums`, element by element.
#[inline(always)]
pub(crate) fn add_into(sums: &mut [f64], terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

/// The element-wise sum of equally long lists, taken in order.
pub(crate) fn sum_lists<L: AsMut<[f64]>>(lists: Vec<L>) -> L {
    let sum = lists.into_iter().reduce(|mut sum, mut list| {
        add_into(sum.as_mut(), list.as_mut());
        sum
    });
    sum.expect("a checked input has at least one part")
}

pub(crate) fn dot(left: &[f64], right: &[f64]) -> f64 {
    ndarray::aview1(left).dot(&ndarray::aview1(right))
}

/// Mixes `value` into `state` (the SplitMix64 finaliser).
pub(crate) fn hash(state: u64, value: u64) -> u64 {
    let mixed = (state ^ value).wrapping_add(0x9E37_79B9_7F4A_7C15);
    let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    mixed ^ (mixed >> 31)
}

/// The sum before each value, and then the total.
pub(crate) fn running_sums(values: impl ExactSizeIterator<Item = f64>) -> Vec<f64> {
    let (mut sums, mut sum) = (Vec::with_capacity(values.len() + 1), 0.0);
    sums.push(sum);
    // Compensated summation (Knuth's TwoSum), so that rounding does not move weighted quantiles.
    let mut lost = 0.0;
    sums.extend(values.map(|value| {
        let before = sum;
        sum += value;
        let kept = sum - before;
        lost += (before - (sum - kept)) + (value - kept);
        sum + lost
    }));
    sums
}

/// Replaces the lengths of some consecutive lists with their starts, and returns the end of the last.
pub(crate) fn to_starts<T: Copy + Default + std::ops::Add<Output = T>>(lengths: &mut [T]) -> T {
    lengths.iter_mut().fold(T::default(), |start, length| start + std::mem::replace(length, start))
}

/// `ln(exp(a) + exp(b))`, safe from overflow.
pub(crate) fn ln_add_exp(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}
