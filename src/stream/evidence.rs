//! Evidence of drift from independent cases. `docs/methods.md` has the proof.
//!
//! It is a mixture, over some ways to drift and over when the drift began, of bets against the edge
//! of the tolerance. That is a test supermartingale, so by Ville's inequality it ever reaches
//! `1 / alpha` with a chance of at most `alpha` (Shiryaev 1963; Ramdas et al. 2023).

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::Forecasts;
use crate::exec::Lanes;
use crate::numeric::{exp, ln, ln_add_exp, one_minus};

/// How far past the tolerance each shift lies. A lasting one of over half the first is found.
const SHIFTS: [f64; 5] = [0.03, 0.13, 0.25, 0.45, 1.0];
const SLOPES: [f64; 4] = [1.12, 1.25, 1.5, 2.0];
pub(super) const DRIFTS: usize = 2 * (SHIFTS.len() + SLOPES.len());
/// A bet moves a row's log odds at most this far past the tolerance, so that one row never decides.
const MOST_CHANGE: f64 = 1.5;
/// A forecast of exactly 0 may be one of up to this much, rounded to two decimals. Likewise at 1.
const ROUNDED: f64 = 0.005;

/// The drifts that a monitor bets on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Bets {
    pub tolerance: f64,
    shifts: [f64; SHIFTS.len()],
}

impl Bets {
    pub fn new(tolerance: f64) -> Self {
        Self { tolerance, shifts: SHIFTS }
    }

    /// Those that the evidence in a file of version 2 was gathered on.
    pub fn of_version_2() -> Self {
        Self { tolerance: 0.0, shifts: [0.1, 0.2, 0.35, 0.6, 1.2] }
    }

    pub fn are_possible(&self) -> bool {
        self.shifts.iter().all(|shift| (0.0..=MOST_CHANGE).contains(shift))
    }

    /// The `index`th drift, as what is added to the log odds: an offset, and a share of themselves.
    fn drift(&self, index: usize) -> [f64; 2] {
        let sign = if index.is_multiple_of(2) { 1.0 } else { -1.0 };
        match self.shifts.get(index / 2) {
            Some(shift) => [sign * (self.tolerance + shift), 0.0],
            None => [0.0, SLOPES[index / 2 - SHIFTS.len()].powf(sign) - 1.0],
        }
    }
}

/// The log of the prior chance that no drift has begun, `(1 + time / scale)^(-1/2)`.
pub(super) fn ln_no_drift_yet(time: f64, scale: f64) -> f64 {
    -0.5 * (time / scale).ln_1p()
}

/// The log of the prior chance that one begins between two times.
pub(super) fn ln_drift_begins(from: f64, to: f64, scale: f64) -> f64 {
    let before = ln_no_drift_yet(from, scale);
    before + (-(ln_no_drift_yet(to, scale) - before).exp_m1()).max(1e-300).ln()
}

/// The scale of that prior in cases. It does not depend on batches, so they may be any size.
const CASES: f64 = 200.0;

/// The log of one bet's gain, and other sums over some cases.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DriftSums {
    log_ratio: f64,
    /// The first derivative of the log likelihood in the drift's size, and minus the second.
    gradient: f64,
    curvature: f64,
    cases: f64,
    observed: f64,
    expected: f64,
}

/// The likeliest drift of some forecasts.
pub(super) struct Likeliest {
    pub log_ratio: f64,
    pub is_slope: bool,
    /// The slope, or the shift of the log odds.
    pub size: f64,
    /// The rows, or the periods, of the whole stream that came before it.
    pub since: f64,
    pub observed: f64,
    pub expected: f64,
}

/// Of one stream of forecasts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Evidence {
    pub cases: f64,
    /// For each drift, the log of its gain summed over the times that it could have begun.
    evidence: [f64; DRIFTS],
    /// For each drift, the sums since its likeliest start (Page 1954).
    recent: [DriftSums; DRIFTS],
    /// The greatest sampling weight so far of a non-event, and of an event.
    #[serde(default)]
    heaviest: [f64; 2],
}

impl Default for Evidence {
    fn default() -> Self {
        Self {
            cases: 0.0,
            evidence: [-1e300; DRIFTS],
            recent: Default::default(),
            heaviest: [0.0; 2],
        }
    }
}

impl Evidence {
    /// Adds a batch, which has this stream's part of `elapsed` rows. A drift cannot start within
    /// one, since its rows may be in any order, even that of their outcomes.
    pub fn update(&mut self, sample: &Forecasts, bets: Bets, elapsed: f64) -> Result<()> {
        let (summary, weights) = (sample.summary()?, sample.info.weights);
        let heaviest = (!weights.whole).then(|| self.note_weights(sample)).transpose()?;
        let sums = match summary.soft {
            true => drift_sums::<true>(sample, bets, heaviest)?,
            false => drift_sums::<false>(sample, bets, heaviest)?,
        };
        let starts_now = ln_drift_begins(self.cases, self.cases + summary.weight, CASES);
        for ((evidence, recent), &[log_ratio, gradient, curvature]) in
            self.evidence.iter_mut().zip(&mut self.recent).zip(sums.as_chunks().0)
        {
            *evidence = ln_add_exp(*evidence, starts_now) + log_ratio;
            let old = if recent.log_ratio > 0.0 { *recent } else { DriftSums::default() };
            *recent = DriftSums {
                log_ratio: old.log_ratio + log_ratio,
                gradient: old.gradient + weights.unit * gradient,
                curvature: old.curvature + weights.unit * curvature,
                cases: old.cases + elapsed,
                observed: old.observed + weights.unit * summary.events,
                expected: old.expected + weights.unit * summary.score_sum,
            };
        }
        self.cases += summary.weight;
        Ok(())
    }

    /// The greatest weight of each outcome, in the sample's units. One not yet seen has the other's.
    fn note_weights(&mut self, sample: &Forecasts) -> Result<[f64; 2]> {
        let unit = sample.info.weights.unit;
        let parts = sample.scan(
            || [0.0f64; 2],
            |most, block| {
                for (_, y, w) in block.rows() {
                    *most =
                        [most[0].max(w * f64::from(y < 1.0)), most[1].max(w * f64::from(y > 0.0))];
                }
            },
        )?;
        for part in parts {
            self.heaviest = [0, 1].map(|outcome| self.heaviest[outcome].max(unit * part[outcome]));
        }
        let either = self.heaviest[0].max(self.heaviest[1]);
        Ok(self
            .heaviest
            .map(|own| (if own > 0.0 { own } else { either } / unit).clamp(1e-100, 1e100)))
    }

    pub fn ln_e_value(&self) -> f64 {
        let each = self.evidence.iter().map(|evidence| evidence - (DRIFTS as f64).ln());
        each.fold(ln_no_drift_yet(self.cases, CASES), ln_add_exp)
    }

    /// Of the slopes, or of the shifts. `now` is the rows of the whole stream.
    pub fn likeliest(&self, is_slope: bool, bets: Bets, now: f64) -> Likeliest {
        let own = (0..DRIFTS).filter(|index| (index / 2 >= SHIFTS.len()) == is_slope);
        let index = own
            .max_by(|&a, &b| self.recent[a].log_ratio.total_cmp(&self.recent[b].log_ratio))
            .unwrap_or(0);
        let DriftSums { log_ratio, gradient, curvature, cases, observed, expected } =
            self.recent[index];
        let ([shift, slope_change], step) = (bets.drift(index), gradient / curvature.max(1e-300));
        let size = if is_slope {
            1.0 + slope_change + step.clamp(-0.5, 1.0)
        } else {
            shift + step.clamp(-2.0, 2.0)
        };
        Likeliest { log_ratio, is_slope, size, since: (now - cases).max(0.0), observed, expected }
    }

    pub fn is_possible(&self, rows: f64) -> bool {
        let is_so_far = |cases: f64| (0.0..=rows * (1.0 + 1e-9)).contains(&cases);
        is_so_far(self.cases)
            && self
                .recent
                .iter()
                .all(|one| is_so_far(one.cases) && one.observed >= 0.0 && one.expected >= 0.0)
    }
}

/// For each drift: the log of its bets' gain, and the gradient and the curvature there.
///
/// With `a` the drift's odds, `o` the nearest odds within the tolerance and `q = o / (1 + o)`, a
/// row's gain is `1 + w (y - q) (1 + o) (a / o - 1) / (W1 + W0 a)`. Without sampling weights, `w`,
/// `W0` and `W1` are 1, and that is the likelihood ratio. With them, `W0` and `W1` are `heaviest`.
fn drift_sums<const IS_SOFT: bool>(
    sample: &Forecasts,
    bets: Bets,
    heaviest: Option<[f64; 2]>,
) -> Result<[f64; 3 * DRIFTS]> {
    let drifts: [_; DRIFTS] = std::array::from_fn(|index| bets.drift(index));
    let (factors, [others, events]) =
        (drifts.map(|drift| drift[0].exp()), heaviest.unwrap_or([1.0; 2]));
    let (band, most) = (bets.tolerance.exp(), bets.tolerance + MOST_CHANGE);
    sample.sum(|block| {
        vectorized!(simd => {
            let [zero, one] = [0.0, 1.0].map(|number| Lanes::splat(simd, number));
            let mut sums = [zero; 3 * DRIFTS];
            for (p, y, w) in block.lanes(simd) {
                let (is_zero, is_one) = (p.simd_eq(0.0), p.simd_eq(1.0));
                let p = is_zero.select(zero + ROUNDED, is_one.select(one - ROUNDED, p.max(1e-30)));
                let odds = p / one_minus(p);
                let (low, high) = (is_zero.select(zero, odds / band), is_one.select(zero + 1e30, odds * band));
                let (z, (copies, stake)) = (ln(odds), if heaviest.is_some() { (w.simd_gt(0.0).select(one, zero), w) } else { (w, one) });
                for (([_, slope_change], factor), sums) in drifts.into_iter().zip(factors).zip(sums.chunks_exact_mut(3)) {
                    let (drifted, covariate) = match slope_change == 0.0 {
                        true => (odds * factor, one),
                        false => (odds * exp((z * slope_change).max(-most).min(most)), z),
                    };
                    let nearest = drifted.max(low).min(high);
                    let rate = stake * (drifted - nearest) / (nearest * (drifted * others + events));
                    sums[0] += copies * match IS_SOFT {
                        true => y * ln(one + rate) + (one - y) * ln(one - rate * nearest),
                        false => ln(one + rate * (y - (one - y) * nearest)),
                    };
                    let rest = one / (one + drifted);
                    sums[1] += w * covariate * (y - drifted * rest);
                    sums[2] += w * covariate * covariate * drifted * rest * rest;
                }
            }
            crate::exec::totals(sums)
        })
    })
}
