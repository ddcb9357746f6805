//! The error rate among the answers that a model is surest of (El-Yaniv & Wiener 2010).

use serde::{Deserialize, Serialize};
use statrs::function::gamma::digamma;

use crate::Result;
use crate::data::{Data, Sample, Targets};
use crate::order::ties;

/// For each distinct confidence, from the highest down, what answering at or over it gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RiskCoverage {
    /// The confidences.
    pub confidences: Vec<f64>,
    /// The share of the cases that are answered.
    pub coverage: Vec<f64>,
    /// The error rate among those.
    pub risk: Vec<f64>,
    /// The mean risk over all numbers of answers, with tied ones in random order.
    pub area: f64,
    /// The number of cases, if they are independent and each right or wrong.
    pub cases: Option<f64>,
}

/// One column is each answer's confidence, on any scale, with whether it was right. More are class scores.
pub fn risk_coverage(data: &Data) -> Result<RiskCoverage> {
    match data.scores.columns() {
        1 => RiskCoverage::of(&data.binary(Targets::Outcomes)?),
        _ => data.class_forecasts()?.with_top_label(1, |top| RiskCoverage::of(top)),
    }
}

impl RiskCoverage {
    pub(crate) fn of(sample: &Sample) -> Result<Self> {
        let (ties, summary) = (ties(sample)?, sample.summary()?);
        crate::exec::require_memory(ties.len(), 24)?;
        let is_exact = sample.info.is_simple_sample() && !summary.soft;
        let [confidences, coverage, risk] = [(); 3].map(|()| Vec::with_capacity(ties.len()));
        let mut curve = Self {
            confidences,
            coverage,
            risk,
            area: 0.0,
            cases: is_exact.then_some(summary.weight),
        };
        let (mut answered, mut errors) = (0.0, 0.0);
        for tie in ties.iter().rev() {
            // Within a tie the errors grow at its own rate, so its risks add up to a harmonic sum.
            let (rate, after) = (1.0 - tie.rate(), answered + tie.weight);
            let harmonic = if tie.weight == 1.0 {
                1.0 / after
            } else {
                digamma(after + 1.0) - digamma(answered + 1.0)
            };
            curve.area +=
                (rate * tie.weight + (errors - rate * answered) * harmonic) / summary.weight;
            (answered, errors) = (after, errors + rate * tie.weight);
            curve.confidences.push(tie.score);
            curve.coverage.push((answered / summary.weight).min(1.0));
            curve.risk.push((errors / answered).clamp(0.0, 1.0));
        }
        Ok(curve)
    }
}
