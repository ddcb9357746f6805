//! Evidence of drift where whole periods, such as days, are the units.
//!
//! Each period gives an estimate of its own shift. Those vary about their mean with a spread and a
//! correlation that are not known, so the evidence is a Bayes factor over a grid of both. It is
//! exactly a test martingale under that model's prior; `docs/methods.md` has what is only simulated.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::evidence::{Likeliest, ln_drift_begins, ln_no_drift_yet};
use crate::Result;
use crate::data::Forecasts;
use crate::exec::Lanes;
use crate::map::Feature;
use crate::numeric::{add_into, ln_add_exp, one_minus};

/// The standard deviations of a period's true shift, and its correlations with the one before,
/// each with its prior chance. Much weight on a high correlation would excuse any lasting shift.
const SPREADS: [f64; 7] = [0.02, 0.07, 0.13, 0.2, 0.32, 0.55, 1.0];
const CORRELATIONS: [(f64, f64); 4] = [(0.0, 0.75), (0.35, 0.19), (0.6, 0.05), (0.85, 0.01)];
/// How far past the tolerance each shift lies.
const SHIFTS: [f64; 4] = [0.06, 0.2, 0.45, 1.0];
/// Student's distribution with so many degrees of freedom keeps one odd day from deciding.
const DEGREES: f64 = 5.0;
/// The scale of the prior on when a drift begins, in periods.
const PERIODS: f64 = 30.0;
/// The prior chance that the forecasts are off from the first period on.
const WRONG_AT_ONCE: f64 = 0.4;
/// Periods are joined until their estimate has this standard error, and so is about symmetric.
const MOST_ERROR: f64 = 0.2;
/// A period that is shifted by more gives no slope, since one Newton step would take the shift for one.
const MOST_SHIFT: f64 = 1.0;

/// Weighted sums over some rows, in the caller's units. With `v = p (1 - p)` and `z` the log odds:
/// of 1, `y`, `p`, `v`, the variance of `y - p`, `z (y - p)`, `z v` and `z^2 v`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Totals(pub [f64; 8]);

impl Totals {
    pub fn of(sample: &Forecasts) -> Result<Self> {
        let weights = sample.info.weights;
        let mut sums = sample.sum(|block| vectorized!(simd => {
            let mut sums = [Lanes::splat(simd, 0.0); 8];
            for (p, y, w) in block.lanes(simd) {
                let (z, v) = (Feature::Logit.of(p, sample.kind(), 0.0).max(-12.0).min(12.0), w * p * one_minus(p));
                let noise = if weights.whole { v } else { w * w * (y - p) * (y - p) };
                for (sum, term) in sums.iter_mut().zip([w, w * y, w * p, v, noise, w * z * (y - p), z * v, z * z * v]) {
                    *sum += term;
                }
            }
            crate::exec::totals(sums)
        }))?;
        sums[4] *= weights.unit;
        Ok(Self(sums.map(|sum| (sum * weights.unit).clamp(-1e150, 1e150))))
    }

    pub fn add(&mut self, other: &Self) {
        add_into(&mut self.0, &other.0);
    }

    /// The shift of the log odds, and its standard error. It is that of the pooled odds, with half
    /// a case added to each outcome, scaled up by what the forecasts' own spread takes from it.
    pub fn shift(&self) -> [f64; 2] {
        let [size, observed, expected, information, noise, ..] = self.0;
        let (half, rest) = (0.5 * noise / information, size - expected);
        let pooled = ((observed + half) / expected * rest / (size - observed + half)).ln();
        [pooled * expected * rest / size / information, noise.sqrt() / information]
    }

    /// One Newton step for the slope less 1, and its standard error.
    fn slope_change(&self) -> [f64; 2] {
        let [_, observed, expected, information, noise, score, first, second] = self.0;
        let own = second - first * first / information;
        [
            (score - first / information * (observed - expected)) / own,
            (noise / information / own).sqrt(),
        ]
    }
}

/// The test of one side: that the mean is at most the tolerance.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Side {
    /// For each spread and correlation, the log of its posterior chance at the tolerance. Then for
    /// each shift the log of its likelihood over all starts, on the same scale.
    grid: Vec<[f64; 1 + SHIFTS.len()]>,
    /// Page's (1954) sum for a middling shift, with the periods before it began and their totals.
    run: (f64, f64, Totals),
}

impl Default for Side {
    fn default() -> Self {
        let start = |(_, chance): (f64, f64)| {
            std::array::from_fn(|place| {
                if place == 0 { (chance / SPREADS.len() as f64).ln() } else { -1e300 }
            })
        };
        Self {
            grid: SPREADS.iter().flat_map(|_| CORRELATIONS.map(start)).collect(),
            run: Default::default(),
        }
    }
}

impl Side {
    /// `excess` and `before` are this period's and the last one's estimates, less the tolerance.
    fn update(&mut self, excess: f64, before: Option<[f64; 2]>, error: f64, seen: f64) {
        let later = (1.0 - WRONG_AT_ONCE).ln() + ln_drift_begins(seen, seen + 1.0, PERIODS);
        let begins = if seen == 0.0 { ln_add_exp(later, WRONG_AT_ONCE.ln()) } else { later };
        let models = SPREADS
            .iter()
            .flat_map(|spread| CORRELATIONS.map(|(correlation, _)| (spread * spread, correlation)));
        for (entry, (variance, correlation)) in self.grid.iter_mut().zip(models) {
            // The regression on the period before, which that one's own noise weakens.
            let (last, carried) = before.map_or((0.0, 0.0), |[last, error]| {
                (last, correlation * variance / (variance + error * error))
            });
            let rest = variance * (1.0 - correlation * carried) + error * error;
            let ln_density = |mean: f64, last_mean: f64| {
                let residual = excess - mean - carried * (last - last_mean);
                -0.5 * rest.ln()
                    - 0.5 * (DEGREES + 1.0) * (residual * residual / (DEGREES * rest)).ln_1p()
            };
            for (place, shift) in (1..).zip(SHIFTS) {
                entry[place] = ln_add_exp(
                    entry[place] + ln_density(shift, shift),
                    entry[0] + begins + ln_density(shift, 0.0),
                );
            }
            entry[0] += ln_density(0.0, 0.0);
        }
        let total = self.grid.iter().map(|entry| entry[0]).fold(-1e300, ln_add_exp);
        self.grid.iter_mut().flatten().for_each(|value| *value -= total);
    }

    fn ln_bayes_factor(&self) -> f64 {
        self.grid.iter().flat_map(|entry| &entry[1..]).copied().fold(-1e300, ln_add_exp)
            - (SHIFTS.len() as f64).ln()
    }
}

/// Of one stream's shifts, or of its slopes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PeriodEvidence {
    is_slope: bool,
    /// The rows that are not yet part of an estimate.
    pub open: Totals,
    seen: f64,
    last: Option<[f64; 2]>,
    /// The periods before the open rows.
    closed_at: f64,
    sides: [Side; 2],
}

impl PeriodEvidence {
    pub fn of_slopes() -> Self {
        Self { is_slope: true, ..Self::default() }
    }

    fn estimate(&self, totals: &Totals) -> [f64; 2] {
        if self.is_slope { totals.slope_change() } else { totals.shift() }
    }

    /// Ends a period, which is the stream's `now`th.
    pub fn close(&mut self, tolerance: f64, now: f64) {
        let [value, error] = self.estimate(&self.open);
        if !(value.is_finite() && error <= MOST_ERROR) {
            return;
        }
        if self.is_slope && self.open.shift()[0].abs() > MOST_SHIFT {
            (self.open, self.last) = Default::default();
            return;
        }
        // Shifts that vary flatten the slope a little, though they leave it right within each period.
        let tolerance = if self.is_slope { tolerance.max(0.1) } else { tolerance };
        for (side, sign) in self.sides.iter_mut().zip([1.0, -1.0]) {
            let (excess, before) = (
                sign * value - tolerance,
                self.last.map(|[last, error]| [sign * last - tolerance, error]),
            );
            side.update(excess, before, error, self.seen);
            if side.run.0 <= 0.0 {
                side.run = (0.0, self.closed_at, Totals::default());
            }
            side.run.0 += excess - 0.5 * SHIFTS[1];
            side.run.2.add(&self.open);
        }
        (self.open, self.seen, self.last, self.closed_at) =
            (Totals::default(), self.seen + 1.0, Some([value, error]), now);
    }

    pub fn ln_e_value(&self) -> f64 {
        let each = self.sides.iter().map(|side| side.ln_bayes_factor() - std::f64::consts::LN_2);
        let not_at_once = if self.seen == 0.0 { 0.0 } else { (1.0 - WRONG_AT_ONCE).ln() };
        each.fold(not_at_once + ln_no_drift_yet(self.seen, PERIODS), ln_add_exp)
    }

    pub fn likeliest(&self) -> Likeliest {
        let side = &self.sides
            [usize::from(self.sides[1].ln_bayes_factor() > self.sides[0].ln_bayes_factor())];
        let (_, since, totals) = side.run;
        let size = self.estimate(&totals)[0] + f64::from(self.is_slope);
        Likeliest {
            log_ratio: self.ln_e_value(),
            is_slope: self.is_slope,
            size,
            since,
            observed: totals.0[1],
            expected: totals.0[2],
        }
    }

    pub fn is_possible(&self) -> bool {
        self.seen >= 0.0
            && self.sides.iter().all(|side| side.grid.len() == SPREADS.len() * CORRELATIONS.len())
    }
}
