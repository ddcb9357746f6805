//! A correction that sees what no map of one score can: a class's rank, and its row's spread.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Step, apply_steps, check_coefficients, check_steps};
use crate::Result;
use crate::data::{ScoreKind, Tile, softmax, softmax_rows, take_logs};
use crate::exec::{LANES, Lanes};
use crate::numeric::ln;

/// The number of terms that describe a class in its row.
pub(crate) const SHAPE_TERMS: usize = 14;
/// Where the slope in the log probability may change.
pub(super) const HINGES: [f64; 6] = [-9.0, -7.0, -5.0, -3.0, -1.5, -0.5];
/// Added to a probability under the logarithm: the steps' own, and the input's.
pub(super) const FLOORS: [f64; 2] = [1e-300, 1e-12];
/// Added to a row's entropy under the logarithm.
pub(super) const LEAST_ENTROPY: f64 = 1e-3;
/// Added to a row's standard deviation before dividing by it.
pub(super) const LEAST_SPREAD: f64 = 0.1;
/// Log probabilities this close share a rank, so that rounding cannot part a tie.
pub(super) const RANK_SLACK: f64 = 1e-9;

/// With `q` the result of `steps`: `(1 - share) q + share softmax(ln q + terms @ coefficients)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Refinement {
    pub steps: Vec<Step>,
    pub coefficients: [f64; SHAPE_TERMS],
    pub share: f64,
    /// Whether the other classes' corrected logits are capped at the leader's.
    pub keeps_leader: bool,
}

impl Refinement {
    pub(super) fn apply(&self, tile: &mut Tile, kind: ScoreKind) -> Result<()> {
        let shapes = Shapes::after(&self.steps, tile, kind)?;
        let mut refined = tile.clone();
        vectorized!(simd => for start in tile.starts() {
            let row = shapes.row(simd, start);
            let mut cap = Lanes::splat(simd, f64::INFINITY);
            for class in 0..tile.classes {
                let terms = shapes.terms(&row, class, start);
                let mut logit = terms[0];
                for (term, &coefficient) in terms.iter().zip(&self.coefficients) {
                    logit = term.mul_add(coefficient, logit);
                }
                if self.keeps_leader {
                    cap = terms[0].simd_eq(row.largest[0]).select(cap.min(logit), cap);
                }
                refined.set(class, start, shapes.mask(logit, class, start));
            }
            for class in 0..if self.keeps_leader { tile.classes } else { 0 } {
                refined.set(class, start, refined.get(simd, class, start).min(cap));
            }
            softmax(simd, &mut refined, start, 1.0);
            for class in 0..tile.classes {
                let kept = tile.get(simd, class, start) * (1.0 - self.share);
                tile.set(class, start, refined.get(simd, class, start).mul_add(self.share, kept));
            }
        });
        Ok(())
    }

    pub(super) fn check(&self, classes: usize, kind: ScoreKind) -> Result<()> {
        ensure!((0.0..=1.0).contains(&self.share), Format, "its share is not in [0, 1]");
        check_coefficients("coefficients", &self.coefficients)?;
        check_steps(&self.steps, classes, kind)
    }
}

/// The log probabilities of some rows, after some steps and before them.
pub(crate) struct Shapes {
    pub after: Tile,
    before: Tile,
    /// For each row: the top probability, and the log of the entropy.
    certainty: Vec<[[f64; LANES]; 2]>,
}

/// What the classes of one vector of rows share.
pub(crate) struct RowShape<S: Simd> {
    largest: [Lanes<S>; 5],
    certainty: [Lanes<S>; 2],
    /// The mean, and the factor that standardises, after the steps and before.
    standards: [[Lanes<S>; 2]; 2],
}

impl Shapes {
    /// Applies `steps` to `tile`, and describes what they did.
    pub fn after(steps: &[Step], tile: &mut Tile, kind: ScoreKind) -> Result<Self> {
        let mut before = tile.clone();
        if kind == ScoreKind::Logits {
            softmax_rows(&mut before, 1.0);
        }
        apply_steps(steps, tile, kind)?;
        let mut after = tile.clone();
        take_logs(&mut after, FLOORS[0]);
        take_logs(&mut before, FLOORS[1]);
        let mut certainty = Vec::with_capacity(tile.stride / LANES);
        vectorized!(simd => for start in tile.starts() {
            let mut entropy = Lanes::splat(simd, LEAST_ENTROPY);
            for class in 0..tile.classes {
                entropy -= tile.get(simd, class, start) * after.get(simd, class, start);
            }
            certainty.push([tile.top(simd, start).to_array(), ln(entropy).to_array()]);
        });
        Ok(Self { after, before, certainty })
    }

    /// `open` where the class is not masked, and `closed` where it is.
    #[inline(always)]
    fn unless_masked<S: Simd>(
        &self,
        open: Lanes<S>,
        closed: f64,
        class: usize,
        start: usize,
    ) -> Lanes<S> {
        match self.after.masked.get(class * self.after.stride + start..) {
            None | Some([]) => open,
            Some(masked) => {
                Lanes::from_fn(open.simd, |lane| if masked[lane] { closed } else { open[lane] })
            }
        }
    }

    /// A class's logit, or minus infinity where it is masked.
    #[inline(always)]
    pub fn mask<S: Simd>(&self, logit: Lanes<S>, class: usize, start: usize) -> Lanes<S> {
        self.unless_masked(logit, f64::NEG_INFINITY, class, start)
    }

    #[inline(always)]
    pub fn row<S: Simd>(&self, simd: S, start: usize) -> RowShape<S> {
        let zero = Lanes::splat(simd, 0.0);
        let mut standards = [[zero; 2]; 2];
        for (logs, standard) in [&self.after, &self.before].into_iter().zip(&mut standards) {
            let [mut count, mut sum, mut squares] = [zero; 3];
            for class in 0..logs.classes {
                count += self.unless_masked(zero + 1.0, 0.0, class, start);
                sum += self.unless_masked(logs.get(simd, class, start), 0.0, class, start);
            }
            let mean = sum / count;
            for class in 0..logs.classes {
                let deviation =
                    self.unless_masked(logs.get(simd, class, start) - mean, 0.0, class, start);
                squares = deviation.mul_add(deviation, squares);
            }
            *standard = [mean, (zero + 2.0) / ((squares / count).sqrt() + LEAST_SPREAD)];
        }
        let [top, entropy] = &self.certainty[start / LANES];
        let certainty = [Lanes::from_slice(simd, top), Lanes::from_slice(simd, entropy)];
        RowShape { largest: self.after.largest(simd, start), certainty, standards }
    }

    /// One class's terms. The first is its log probability.
    #[inline(always)]
    pub fn terms<S: Simd>(
        &self,
        row: &RowShape<S>,
        class: usize,
        start: usize,
    ) -> [Lanes<S>; SHAPE_TERMS] {
        let simd = row.largest[0].simd;
        let (log, zero) = (self.after.get(simd, class, start), Lanes::splat(simd, 0.0));
        let mut terms = [log; SHAPE_TERMS];
        for (term, hinge) in terms[1..].iter_mut().zip(HINGES) {
            *term = (log - hinge).max(0.0);
        }
        for (term, rank) in terms[7..].iter_mut().zip([0, 1, 4]) {
            *term = (log + RANK_SLACK).simd_ge(row.largest[rank]).select(zero + 1.0, zero);
        }
        (terms[10], terms[11]) = (log * row.certainty[0], log * row.certainty[1]);
        let [[mean, factor], [mean_before, factor_before]] = row.standards;
        terms[12] = (log - mean) * factor;
        terms[13] = (self.before.get(simd, class, start) - mean_before) * factor_before;
        terms
    }
}
