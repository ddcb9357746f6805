//! Choosing `f` in `ln(p + f)`, for models that predict exact zeros.

use crate::Result;

const LADDER: [f64; 16] = [
    1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10, 1e-12, 1e-16, 1e-20, 1e-30, 1e-50,
    1e-100, 1e-300,
];

/// A lower floor must gain this much total log loss. Where no zero was ever wrong, each
/// rung gains a little, and the lowest would be ruinous on the first zero that is.
const WORTHWHILE_GAIN: f64 = 0.25;

/// A fit at one floor.
pub(super) trait Floored: Clone {
    /// The total log loss over the rows that it was fitted to.
    fn total_loss(&self) -> f64;
}

/// The highest rung whose loss is within [`WORTHWHILE_GAIN`] of the best.
fn choose<F: Floored>(mut fits: Vec<(usize, F)>) -> (usize, F) {
    fits.sort_by_key(|(rung, _)| *rung);
    let best = fits.iter().map(|(_, fit)| fit.total_loss()).fold(f64::INFINITY, f64::min);
    let good = fits.iter().position(|(_, fit)| fit.total_loss() <= best + WORTHWHILE_GAIN);
    fits.swap_remove(good.unwrap_or(0))
}

/// Fits at every rung, each from the fit before it. Returns the chosen rung and its fit.
pub(super) fn search<F: Floored>(fit: impl Fn(f64, Option<&F>) -> Result<F>) -> Result<(usize, F)> {
    let mut fits: Vec<(usize, F)> = Vec::new();
    for (rung, floor) in LADDER.into_iter().enumerate() {
        fits.push((rung, fit(floor, fits.last().map(|(_, fit)| fit))?));
    }
    Ok(choose(fits))
}

/// Starts from a subsample's choice, and walks each way while the loss allows.
pub(super) fn refine<F: Floored>(
    (rung, guess): (usize, F),
    fit: impl Fn(f64, Option<&F>) -> Result<F>,
) -> Result<F> {
    let first = fit(LADDER[rung], Some(&guess))?;
    let mut fits = vec![(rung, first.clone())];
    let (down, up) = (Vec::from_iter(rung + 1..LADDER.len()), Vec::from_iter((0..rung).rev()));
    for (rungs, allowance) in [(down, -WORTHWHILE_GAIN), (up, WORTHWHILE_GAIN)] {
        let mut previous = first.clone();
        for rung in rungs {
            let next = fit(LADDER[rung], Some(&previous))?;
            let carry_on = next.total_loss() < previous.total_loss() + allowance;
            fits.push((rung, next.clone()));
            previous = next;
            if !carry_on {
                break;
            }
        }
    }
    Ok(choose(fits).1)
}
