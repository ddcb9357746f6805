//! The error rate among the answers that a model is surest of (El-Yaniv & Wiener 2010).

use serde::{Deserialize, Serialize};
use statrs::function::gamma::digamma;

use crate::Result;
use crate::data::{Data, Sample, ScoreKind, Targets};
use crate::order::ties;

/// Confidences from logits that are over this count as tied.
const SUREST: f64 = 1.0 - 2e-6;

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
    ensure!(
        data.info.censoring.is_none(),
        Unsuitable,
        "a risk-coverage curve takes no censored outcomes"
    );
    if data.scores.columns() == 1 {
        return RiskCoverage::of(&data.binary(Targets::Outcomes)?);
    }
    let mut curve = data.class_forecasts()?.with_top_label(1, |top| RiskCoverage::of(top))?;
    if data.scores.given == ScoreKind::Logits {
        // A softmax in single precision cannot tell these apart, so no threshold may lie among them.
        let surest = curve.confidences.partition_point(|&confidence| confidence > SUREST);
        for column in [&mut curve.confidences, &mut curve.coverage, &mut curve.risk] {
            column.drain(..surest.saturating_sub(1));
        }
        curve.confidences[0] = curve.confidences[0].min(SUREST);
    }
    Ok(curve)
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
