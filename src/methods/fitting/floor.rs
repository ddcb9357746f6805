//! Keeping extreme scores from ruling a fit: the `f` in `ln(p + f)`, and what counts as far out.

use crate::Result;

const GRID: [f64; 16] = [
    1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10, 1e-12, 1e-16, 1e-20, 1e-30, 1e-50,
    1e-100, 1e-300,
];

/// A lower floor must gain this much total log loss. Where no zero was ever wrong, each
/// lower floor gains a little, and the lowest would be ruinous on the first zero that is.
const MIN_GAIN: f64 = 0.25;

/// A fit at one floor.
pub(crate) trait Floored: Clone {
    /// The total log loss over the rows that it was fitted to.
    fn total_loss(&self) -> f64;
}

/// Fits at a floor, from a start.
type FitAt<'a, F> = &'a dyn Fn(f64, Option<&F>) -> Result<F>;

/// The fit at the highest floor whose loss is within [`MIN_GAIN`] of the best.
///
/// The whole grid is tried, since the loss may have two minima. Each fit starts from the one
/// before, or from `rough`, a fit to a subsample, if that has changed since the last floor.
pub(super) fn search<F: Floored>(rough: Option<FitAt<F>>, fit: FitAt<F>) -> Result<F> {
    let (mut fits, mut guess): (Vec<F>, Option<F>) = (Vec::new(), None);
    for floor in GRID {
        let next = rough.map(|rough| rough(floor, guess.as_ref())).transpose()?;
        // Where the floor no longer moves the subsample's fit, the last full fit is nearer.
        let has_settled = next
            .as_ref()
            .zip(guess.as_ref())
            .is_none_or(|(next, last)| (next.total_loss() - last.total_loss()).abs() < MIN_GAIN);
        guess = next;
        let start = fits.last().filter(|_| has_settled).or(guess.as_ref());
        fits.push(fit(floor, start)?);
    }
    let best = fits.iter().map(F::total_loss).fold(f64::INFINITY, f64::min);
    let good = fits.iter().position(|fit| fit.total_loss() <= best + MIN_GAIN);
    Ok(fits.swap_remove(good.unwrap_or(0)))
}

/// A logit, or a gap between two, up to this size is never far out: `exp(-36)` is about the
/// machine epsilon.
pub(super) const ORDINARY_LOGIT: f64 = 36.0;

/// The sizes of a sample's logits, or of the gaps between them.
pub(super) struct LogitSizes {
    /// The median of the distinct sizes, so that a sentinel such as -9999 counts once.
    pub typical: f64,
    /// The largest that is not far out.
    pub widest_ordinary: f64,
}

impl LogitSizes {
    pub fn of(mut sizes: Vec<f64>) -> Self {
        sizes.retain(|size| *size > 0.0 && size.is_finite());
        sizes.sort_unstable_by(f64::total_cmp);
        sizes.dedup();
        let typical = sizes.get(sizes.len().saturating_sub(1) / 2).copied().unwrap_or(1.0);
        let mut logit_sizes = Self { typical, widest_ordinary: typical };
        logit_sizes.widest_ordinary =
            sizes.into_iter().rfind(|&size| !logit_sizes.is_far_out(size)).unwrap_or(typical);
        logit_sizes
    }

    /// For normal logits, this is past ten standard deviations.
    pub fn is_far_out(&self, size: f64) -> bool {
        size > ORDINARY_LOGIT.max(15.0 * self.typical)
    }
}
