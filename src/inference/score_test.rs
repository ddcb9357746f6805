//! Tests of calibration under sampling weights, clusters and strata.
//!
//! Each is made of score statistics `S = sum(w h (y - p))`, whose mean is 0 under calibration for any
//! function `h` of the forecast. `docs/methods.md` derives their variance.

use std::ops::Range;

use nalgebra::{Matrix4, Vector4};

use super::Selection;
use crate::numeric::tails::{ln_normal_tails, ln_student_tails, simes};
use crate::order::Tie;
use crate::sampling::{Cases, Influence, Variance, VarianceSum};
use crate::{Result, exec};

/// Shares of the error rate for the level, the slope, and two bends of the curve. The first two are
/// the usual faults.
const SHARES: [f64; 4] = [0.45, 0.4, 0.1, 0.05];

/// A score statistic in standard errors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deviate {
    /// NaN where there is a single unit.
    pub t: f64,
    degrees_of_freedom: f64,
    /// The factor by which clusters raise the variance, and at least 1.
    cluster_effect: f64,
}

impl Deviate {
    /// The log of the two-sided p-value.
    pub fn ln_p_value(&self) -> f64 {
        ln_student_tails(self.t, self.degrees_of_freedom)
    }

    /// The same for the excess of events, where a search goes so far into the tail that the skew of
    /// a count matters. The events that were seen must then be as surprising, by their saddlepoint
    /// tail, with each row counting as one case over the design effect (Rao & Scott 1981).
    pub fn ln_far_p_value(&self, cases: &Cases, selection: &Selection) -> f64 {
        let as_seen = |row: &Tie| {
            let weight =
                if cases.units.weights_are_counts { row.weight } else { 1.0 } / self.cluster_effect;
            Tie {
                score: selection.sampled_chance(row.score),
                weight,
                events: weight * row.rate(),
                ..*row
            }
        };
        let z = super::excess_of_events(&Vec::from_iter(cases.rows.iter().map(as_seen))).z;
        self.ln_p_value().max(ln_normal_tails((z * self.t.signum()).clamp(0.0, 1e6)))
    }

    /// `h` is given each row's index.
    pub fn of(cases: &Cases, selection: &Selection, h: impl Fn(usize) -> f64) -> Self {
        let (units, rows) = (&cases.units, || cases.rows.iter().enumerate());
        // Never quite 0, so that forecasts of 0 and 1 alone still have leverages.
        let spread = |row: &Tie| row.score * (1.0 - row.score) + 1e-12;
        // The variance of one row's `w (y - p)` if it is calibrated, as a multiple of its weight.
        let implied = |row: &Tie| {
            let ([no, yes], p) = (
                if units.weights_are_counts { [1.0; 2] } else { selection.weights_of(row) },
                row.score,
            );
            p * (1.0 - p) * (no * p + yes * (1.0 - p))
        };
        let [mut score, mut information, mut of_model, mut events, mut others] = [0.0; 5];
        for (index, row) in rows() {
            let h = h(index);
            score += h * row.excess();
            information += h * h * row.weight * spread(row);
            of_model += h * h * row.weight * implied(row);
            (events, others) = (events + row.events, others + (row.weight - row.events));
        }
        if units.is_one_cluster() {
            return Self { t: f64::NAN, degrees_of_freedom: 1.0, cluster_effect: 1.0 };
        }
        let (variance, effect) = if events == 0.0 || others == 0.0 {
            // One outcome shows nothing of how a cluster's rows go together, so they may do so wholly.
            let copies = |row: &Tie| {
                if units.weights_are_counts && units.clusters.is_some() { row.weight } else { 1.0 }
            };
            let deviations = units.totals(rows().map(|(index, row)| {
                h(index).abs() * (copies(row) * row.weight * implied(row)).sqrt()
            }));
            let value: f64 = deviations.iter().map(|own| own * own).sum();
            (Variance::known(value), value / of_model)
        } else {
            // About the fitted departure `E(y - p) = effect * h * p (1 - p)`, so that a large one
            // does not count as noise.
            let (effect, mut sum, mut of_rows) =
                (score / information, VarianceSum::new(units), 0.0);
            sum.add(rows().map(|(index, row)| {
                let h = h(index);
                let fitted = row.score + effect * h * spread(row);
                let (change, leverage) =
                    ([-h * fitted, h * (1.0 - fitted)], [h * h * spread(row) / information; 2]);
                let influence =
                    Influence { row: index, weights: row.by_outcome(), change, leverage };
                of_rows += influence.square(units.weights_are_counts);
                influence
            }));
            let observed = sum.finish();
            // Too few events show too little noise. So the design effect, `observed / of_rows`, also
            // multiplies the variance that calibration implies. Few clusters can understate that effect.
            let least_effect = f64::from(units.clusters.is_some());
            let of_design = of_model * (observed.value / of_rows).max(least_effect);
            (
                Variance { value: observed.value.max(of_design), ..observed },
                observed.value / of_rows,
            )
        };
        let is_rounding = score.abs() <= 1e-12 * (information * (events + others)).sqrt();
        Self {
            t: if is_rounding { 0.0 } else { score / variance.value.sqrt() },
            degrees_of_freedom: variance.degrees_of_freedom,
            cluster_effect: if units.clusters.is_some() { effect.max(1.0) } else { 1.0 },
        }
    }

    /// Of the excess of events in each of some runs of rows.
    pub(super) fn of_runs(
        cases: &Cases,
        selection: &Selection,
        runs: &[Range<usize>],
    ) -> Result<Vec<Self>> {
        exec::map(runs, 10 * cases.rows.len(), |run| {
            Ok(Self::of(&cases.take(run.clone())?, selection, |_| 1.0))
        })
    }
}

/// The largest deviate, and Simes' (1986) p-value for all of them with these shares of the error rate.
pub(super) fn combine(deviates: &[Deviate], shares: &[f64]) -> super::TestResult {
    let p_values = Vec::from_iter(deviates.iter().map(|one| one.ln_p_value().exp()));
    let statistic = deviates.iter().map(|one| one.t.abs()).fold(f64::NAN, f64::max);
    super::TestResult { statistic, p_value: simes(&p_values, shares) }
}

/// Neyman's (1937) smooth test. `h` is 1, the log odds, and the second and third Legendre polynomials
/// of the forecast's rank, each made orthogonal to those before it under the weights `w p (1 - p)`.
pub(super) fn smooth_test(cases: &Cases, selection: &Selection) -> Result<super::TestResult> {
    exec::require_memory(cases.rows.len(), 16)?;
    let ((logits, ranks), rows) = (
        exec::join(4 * cases.rows.len(), || logits(cases), || Ok(centred_ranks(cases)))?,
        &cases.rows,
    );
    let terms = |index: usize| {
        let (rank, square) = (ranks[index], ranks[index] * ranks[index]);
        Vector4::new(1.0, logits[index], 1.5 * square - 0.5, rank * (2.5 * square - 1.5))
    };
    let products =
        exec::map(exec::split(rows.len(), exec::tasks_for(rows.len())), 4 * rows.len(), |part| {
            Ok(part
                .map(|index| terms(index) * terms(index).transpose() * rows[index].variance())
                .sum::<Matrix4<f64>>())
        })?;
    let products: Matrix4<f64> = products.into_iter().sum();
    // Gram-Schmidt on the coefficients. Few distinct forecasts leave fewer functions.
    let (mut basis, mut shares) = (vec![Vector4::x()], vec![SHARES[0]]);
    let inner = |a: &Vector4<f64>, b: &Vector4<f64>| a.dot(&(products * b));
    for term in 1..SHARES.len() {
        let own = basis.iter().fold(Vector4::ith(term, 1.0), |own, other| {
            own - other * (inner(&own, other) / inner(other, other))
        });
        if inner(&own, &own) > 1e-8 * products[(term, term)].max(products[(0, 0)]) {
            basis.push(own);
            shares.push(SHARES[term]);
        }
    }
    let deviates = exec::map(&basis, 40 * rows.len(), |own| {
        Ok(Deviate::of(cases, selection, |index| own.dot(&terms(index))))
    })?;
    Ok(combine(&deviates, &shares))
}

/// Those of 0 and 1 are kept finite, at about 14.
fn logits(cases: &Cases) -> Result<Vec<f64>> {
    let mut logits = exec::from_fn(cases.rows.len(), |index| cases.rows[index].score)?;
    vectorized!(simd => for chunk in logits.chunks_mut(exec::LANES) {
        exec::store(crate::map::Feature::Logit.of(exec::load(simd, chunk, 0.5), crate::ScoreKind::Probabilities, 1e-6), chunk);
    });
    Ok(logits)
}

/// Each row's weighted mid-rank, on a scale from -1 to 1.
fn centred_ranks(cases: &Cases) -> Vec<f64> {
    let (total, mut below, mut ranks) =
        (cases.total(|row| row.weight), 0.0, Vec::with_capacity(cases.rows.len()));
    for tie in cases.rows.chunk_by(|a, b| a.score == b.score) {
        let own: f64 = tie.iter().map(|row| row.weight).sum();
        ranks.extend(std::iter::repeat_n((2.0 * below + own) / total - 1.0, tie.len()));
        below += own;
    }
    ranks
}
