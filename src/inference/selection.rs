//! How a sample's weights depend on its outcomes, as they do after downsampling.
//!
//! The noise that calibration implies includes that of outcomes which did not occur, so it depends
//! on the weight that a row would have had with the other outcome. This is a fact about a whole
//! sample: a group without events could not show it.

use std::borrow::Cow;

use nalgebra::{Matrix3, Vector3};

use crate::data::{BLOCK, Forecasts};
use crate::exec::{self, LANES};
use crate::order::Tie;
use crate::sampling::{Cases, Units};
use crate::{Result, numeric};

/// The weights of non-events beside those of events.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Selection {
    /// A non-event's weight over that of an event with the same forecast.
    ratio: f64,
    /// The weight of every non-event, and of every event, where they all have the same.
    constant: [Option<f64>; 2],
}

/// Fewer rows than this may share their weight by chance.
const LEAST_ROWS: f64 = 5.0;

impl Selection {
    const NONE: Self = Self { ratio: 1.0, constant: [None; 2] };

    pub fn of(sample: &Forecasts) -> Result<Self> {
        let weights = sample.info.weights;
        if weights.whole || sample.summary()?.soft {
            return Ok(Self::NONE);
        }
        // For each outcome: its rows, and their least and greatest weight.
        let start = || [[0.0, f64::INFINITY, 0.0]; 2];
        let join = |[rows, least, most]: [f64; 3], other: [f64; 3]| {
            [rows + other[0], least.min(other[1]), most.max(other[2])]
        };
        let parts = sample.scan(start, |ranges, block| {
            for (_, y, w) in block.rows() {
                ranges[usize::from(y > 0.0)] = join(ranges[usize::from(y > 0.0)], [1.0, w, w]);
            }
        })?;
        let ranges = parts
            .into_iter()
            .fold(start(), |all, part| [0, 1].map(|outcome| join(all[outcome], part[outcome])));
        let shared = ranges.map(|[rows, least, most]| {
            (rows > 0.0 && least == most).then_some(least * weights.unit)
        });
        if let [Some(no), Some(yes)] = shared {
            return Ok(Self { ratio: no / yes, constant: shared });
        }
        let constant =
            [0, 1].map(|outcome| shared[outcome].filter(|_| ranges[outcome][0] >= LEAST_ROWS));
        Ok(Self { ratio: log_ratio(sample)?.exp(), constant })
    }

    /// For the rows of the sample itself.
    pub fn own(sample: &Forecasts) -> Result<Self> {
        Ok(Self::of(sample)?.in_units_of(sample.info.weights.unit))
    }

    /// The same for rows whose weights are in multiples of `unit`.
    pub fn in_units_of(self, unit: f64) -> Self {
        Self { constant: self.constant.map(|weight| weight.map(|weight| weight / unit)), ..self }
    }

    /// The weights that a row would have as a non-event, and as an event.
    #[inline(always)]
    pub fn weights_of(&self, row: &Tie) -> [f64; 2] {
        match row.events > 0.0 {
            true => [self.constant[0].unwrap_or(row.weight * self.ratio), row.weight],
            false => [row.weight, self.constant[1].unwrap_or(row.weight / self.ratio)],
        }
    }

    /// The chance of the event among sampled rows with this forecast, were it calibrated.
    #[inline(always)]
    pub fn sampled_chance(&self, forecast: f64) -> f64 {
        if self.ratio == 1.0 {
            forecast
        } else {
            forecast * self.ratio / (forecast * self.ratio + (1.0 - forecast))
        }
    }

    /// Where a row's weight depends on its outcome alone, the rows are an unweighted sample whose
    /// odds are known multiples of the forecasts' (Prentice & Pyke 1979). This gives that sample,
    /// and otherwise the rows as they are. Strata that fix the outcomes' counts need the weights.
    pub fn unweighted<'a>(&self, cases: &'a Cases) -> (Cow<'a, Cases>, Self) {
        if self.constant.contains(&None) || cases.units.strata.is_some() {
            return (Cow::Borrowed(cases), *self);
        }
        let as_case = |row: &Tie| Tie {
            score: self.sampled_chance(row.score),
            weight: 1.0,
            events: row.rate(),
            rows: 1.0,
        };
        let units = Units { weights_are_counts: true, ..cases.units.clone() };
        (Cow::Owned(Cases { rows: cases.rows.iter().map(as_case).collect(), units }), Self::NONE)
    }
}

/// Regresses the log of the weights on the forecast's log odds and the outcome. Minus the outcome's
/// coefficient is shrunk by James and Stein's factor, `1 - 1 / t^2`, so that noise counts as none.
fn log_ratio(sample: &Forecasts) -> Result<f64> {
    let [n, z, zz, y, zy, l, zl, yl, ll] = sample.sum(|block| {
        let [mut logits, mut logs] = [[0.0; BLOCK]; 2];
        sample.log_odds(block, 1e-9, &mut logits);
        vectorized!(simd => for (w, out) in block.w.chunks(LANES).zip(logs.chunks_mut(LANES)) {
            exec::store(numeric::ln(exec::load(simd, w, 1.0)), out);
        });
        let mut sums = [0.0; 9];
        for ((&y, z), l) in block.y.iter().zip(logits).zip(logs) {
            let z = z.clamp(-20.0, 20.0);
            numeric::add_into(&mut sums, &[1.0, z, z * z, y, z * y, l, z * l, y * l, l * l]);
        }
        sums
    })?;
    // The small ridge stands in for the log odds' own spread where all forecasts are equal.
    let Some(inverse) = Matrix3::new(n, z, y, z, zz + 1e-6 * n, zy, y, zy, y).try_inverse() else {
        return Ok(0.0);
    };
    let products = Vector3::new(l, zl, yl);
    let coefficients = inverse * products;
    let variance = (ll - coefficients.dot(&products)).max(0.0) / (n - 3.0) * inverse[(2, 2)];
    let shrunk = -coefficients[2] * (1.0 - variance / coefficients[2].powi(2)).max(0.0);
    Ok(if n > 3.0 && shrunk.is_finite() { shrunk } else { 0.0 })
}
