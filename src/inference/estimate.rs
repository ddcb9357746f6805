//! Figures with intervals that follow from their influence functions.

use serde::Serialize;

use crate::Result;
use crate::numeric::tails::{critical_value, student_tails};
use crate::order::{Cases, Noise};

/// A figure with its confidence interval. What does not exist is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The figure.
    pub value: f64,
    /// The interval's lower end.
    pub lower: f64,
    /// Its upper end.
    pub upper: f64,
}

pub(crate) fn check_level(level: f64) -> Result<()> {
    ensure!(
        level > 0.0 && level < 1.0,
        BadOption,
        "the level must be between 0 and 1, got {level}"
    );
    Ok(())
}

impl Noise {
    pub(crate) fn margin(&self, level: f64) -> f64 {
        critical_value(level, self.freedom) * self.variance.sqrt()
    }

    /// The chance of a figure this far from zero.
    pub(crate) fn p_value(&self, figure: f64) -> f64 {
        student_tails(super::test::standardize(figure, self.variance), self.freedom)
    }
}

impl Estimate {
    pub(crate) fn around(value: f64, noise: Noise, level: f64) -> Self {
        let margin = noise.margin(level);
        Self { value, lower: value - margin, upper: value + margin }
    }

    pub(crate) fn lies_within(&self, low: f64, high: f64) -> bool {
        low <= self.lower && self.upper <= high
    }
}

/// Observed over expected events. The interval is that of a Poisson count of like precision.
pub(crate) fn observed_expected(cases: &Cases, level: f64) -> Estimate {
    let (observed, expected) =
        (cases.total(|row| row.events), cases.total(|row| row.weight * row.score));
    let value = if expected > 0.0 { observed / expected } else { f64::NAN };
    if observed == 0.0 {
        let event = cases.total(|row| row.weight) / cases.effective_size(0..cases.rows.len());
        return Estimate {
            value,
            lower: value,
            upper: value - (1.0 - level).ln() * event / expected,
        };
    }
    let noise = cases.noise(|_, row| [-value * row.score, 1.0 - value * row.score]);
    // Equal outcomes show no noise, yet half of the lightest case could have gone the other way.
    let lightest = cases.rows.iter().map(|row| row.weight).fold(1.0, f64::min);
    let count = observed.powi(2)
        / (noise.variance
            + if noise.variance < lightest.powi(2) / 2.0 { lightest.powi(2) / 2.0 } else { 0.0 });
    // Jeffreys' gamma quantiles, by Wilson and Hilferty's cube.
    let (shape, z) = (count + 0.5, critical_value(level, noise.freedom));
    let end = |z: f64| {
        value * shape / count
            * (1.0 - 1.0 / (9.0 * shape) + z / (3.0 * shape.sqrt()))
                .clamp(0.0, f64::INFINITY)
                .powi(3)
    };
    Estimate { value, lower: end(-z), upper: end(z) }
}

/// The area under the ROC curve, and each row's influence on it (DeLong et al. 1988).
pub(crate) fn auc_influences(cases: &Cases) -> (f64, impl FnMut(usize) -> [f64; 2]) {
    let events = cases.total(|row| row.events);
    let others = cases.total(|row| row.weight - row.events);
    // Gives the events and the others below each row in turn, with half of its tie.
    let ranker = || {
        let (mut below, mut tie, mut end) = ([0.0; 2], [0.0; 2], 0);
        move |index: usize| {
            if index == end {
                (below, tie) = ([below[0] + tie[0], below[1] + tie[1]], [0.0; 2]);
                for row in cases.rows[index..]
                    .iter()
                    .take_while(|row| row.score == cases.rows[index].score)
                {
                    (tie, end) = ([tie[0] + row.events, tie[1] + row.weight - row.events], end + 1);
                }
            }
            [below[0] + tie[0] / 2.0, below[1] + tie[1] / 2.0]
        }
    };
    let (mut first, mut second) = (ranker(), ranker());
    let pairs: f64 =
        cases.rows.iter().enumerate().map(|(index, row)| row.events * first(index)[1]).sum();
    let (area, [per_event, per_other]) = (pairs / events / others, [1.0 / events, 1.0 / others]);
    (area, move |index| {
        let [events_below, others_below] = second(index);
        [
            (1.0 - events_below * per_event - area) * per_other,
            (others_below * per_other - area) * per_event,
        ]
    })
}

/// The interval is symmetric in the log odds.
pub(crate) fn auc(cases: &Cases, level: f64) -> Estimate {
    let (value, mut influence) = auc_influences(cases);
    let mut noise = cases.noise(|index, _| influence(index));
    if noise.freedom.is_infinite() {
        // The rarer outcome's few cases are all that show the variance.
        let events = cases.total(|row| row.events);
        noise.freedom = (events.min(cases.total(|row| row.weight) - events) - 1.0).max(1.0);
        noise.variance *= 1.0 + 1.0 / noise.freedom;
    }
    let (value, spread) =
        (value.clamp(0.0, 1.0), (noise.margin(level) / (value * (1.0 - value))).exp());
    let end = |ratio: f64| 1.0 / (1.0 + (1.0 - value) / value / ratio);
    Estimate { value, lower: end(1.0 / spread), upper: end(spread) }
}
