//! The confidence at which a model may answer, for its error rate to stay under a bound.

use crate::Result;
use crate::measure::RiskCoverage;
use crate::numeric::tails::binomial_tail;

/// The thresholds that are tried, at about even steps of coverage.
const STEPS: f64 = 200.0;
/// The most places at which the search may start.
const STARTS: usize = 4;

impl RiskCoverage {
    /// The least confidence to answer at, so that with the chance `confidence` the answered cases'
    /// error rate is at most `max_risk`. It is infinite if none can be shown to be safe.
    ///
    /// Each threshold gets an exact binomial test (Geifman & El-Yaniv 2017), from the highest down.
    /// A test that rejects hands its share of the error rate to the next, and fresh shares come in
    /// at a few places, so that one early failure does not end the search. That is Wiens' (2003)
    /// fallback procedure, within Learn then Test (Angelopoulos et al. 2021).
    pub fn threshold(&self, max_risk: f64, confidence: f64) -> Result<f64> {
        ensure!(max_risk > 0.0 && max_risk < 1.0, BadOption, in "max_risk", "max_risk must be between 0 and 1, got {max_risk}");
        ensure!(confidence > 0.0 && confidence < 1.0, BadOption, in "confidence", "confidence must be between 0 and 1, got {confidence}");
        let Some(size) = self.cases else {
            refuse!(
                Unsuitable,
                "the guarantee needs independent answers that are each right or wrong, so it takes no sampling weights, groups or partial credit"
            );
        };
        // With fewer cases than this, even no error at all would show nothing.
        let (alpha, least) = (1.0 - confidence, (1.0 - confidence).ln() / (1.0 - max_risk).ln());
        let mut starts = Vec::from_iter(
            std::iter::successors(Some(2.0 * least), |cases| Some(2.0 * cases))
                .take_while(|&cases| cases < size),
        );
        starts.drain(..starts.len().saturating_sub(STARTS));
        // The earliest start also serves small coverages in a large sample.
        starts
            .first_mut()
            .into_iter()
            .for_each(|first| *first = first.min((2.0 * least).max(size / 50.0)));
        starts.extend(starts.is_empty().then_some(size));
        let (mut best, mut share, mut started, mut due) = (f64::INFINITY, 0.0, 0, 0.0);
        for (index, &threshold) in self.confidences.iter().enumerate() {
            let cases = (self.coverage[index] * size).round();
            let reached = starts.partition_point(|&start| start <= cases);
            if cases < due && reached == started && cases < size {
                continue;
            }
            share += alpha * (reached - started) as f64 / starts.len() as f64;
            (started, due) = (reached, cases + size / STEPS);
            let right = cases - (self.risk[index] * cases).round();
            match share > 0.0 && binomial_tail(right, cases, 1.0 - max_risk) <= share {
                true => best = threshold,
                false => share = 0.0,
            }
        }
        Ok(best)
    }
}
