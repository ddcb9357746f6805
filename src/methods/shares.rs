//! The classes' shares among unlabelled rows. `docs/methods.md` has the derivations.
//!
//! With `a = p / old shares`, a row's likelihood of the new shares is `a . shares` (Saerens,
//! Latinne & Decaestecker 2002). Its maximum is far too bold where rows are few or the scores weak,
//! so the shares get a Dirichlet prior at the old ones, whose strength the data choose.

use fearless_simd::prelude::*;
use nalgebra::{DMatrix, DVector};

use crate::Result;
use crate::data::{ClassSample, Data};
use crate::exec::Lanes;
use crate::numeric::{ln, sum_lists};

/// The prior odds against any shift. Kass and Raftery (1995) call a Bayes factor of 20 strong.
const ODDS_OF_NO_SHIFT: f64 = 20.0;
/// The interval inverts a matrix with a row for each class.
const MOST_CLASSES_WITH_INTERVALS: usize = 300;

pub(super) struct Shares {
    pub estimate: Vec<f64>,
    /// The lower and the upper ends of 95% intervals, for independent rows.
    pub interval: Option<[Vec<f64>; 2]>,
}

/// Means over the rows at some shares, with `r = a / (a . shares)`.
struct Means {
    log_likelihood: f64,
    ratios: DVector<f64>,
    squares: DVector<f64>,
}

struct Likelihood<'a> {
    sample: ClassSample<'a>,
    old: DVector<f64>,
    /// The independent cases that the rows are worth (Kish 1965).
    cases: f64,
}

impl Shares {
    pub fn of(data: &Data, old: &[f64]) -> Result<Self> {
        let (sample, weights) = (data.class_forecasts()?, data.info.weights);
        let squares = || (0..data.len()).map(|row| weights.get(row).powi(2)).sum::<f64>();
        let cases = if weights.whole { sample.size() } else { sample.size().powi(2) / squares() };
        let model = Likelihood { sample, old: DVector::from_column_slice(old), cases };
        let unshifted = model.means(&model.old)?.log_likelihood;
        // From a prior that outweighs the rows down to one of about a case.
        let strengths =
            std::iter::successors(Some(16.0 * cases.max(old.len() as f64)), |s| Some(s / 4.0))
                .take_while(|&s| s > 0.25);
        let (mut shares, mut modes) = (model.old.clone(), Vec::new());
        for strength in strengths {
            shares = model.posterior_mode(shares, strength)?;
            modes
                .push((model.log_evidence(&shares, strength)? - cases * unshifted, shares.clone()));
        }
        model.require_a_shift(&shares, data)?;
        // The mean over the strengths, each as likely beforehand, and over there being no shift.
        modes.push(((ODDS_OF_NO_SHIFT * modes.len() as f64).ln(), model.old.clone()));
        let top = modes.iter().map(|mode| mode.0).fold(f64::MIN, f64::max);
        let estimate: DVector<f64> =
            modes.into_iter().map(|(evidence, mode)| (evidence - top).exp() * mode).sum();
        let estimate = &estimate / estimate.sum();
        let has_interval = old.len() <= MOST_CLASSES_WITH_INTERVALS && data.info.clusters.is_none();
        let interval = has_interval.then(|| model.interval(&shares, &estimate)).transpose()?;
        Ok(Self { estimate: estimate.data.into(), interval })
    }
}

impl Likelihood<'_> {
    fn means(&self, shares: &DVector<f64>) -> Result<Means> {
        let (classes, factors) = (shares.len(), shares.component_div(&self.old));
        let parts = self.sample.scan(|| vec![0.0; 2 * classes + 1], |sums, rows| vectorized!(simd => for start in rows.tile.starts() {
            let (weights, mut total) = (rows.outcomes(simd, start).1, Lanes::splat(simd, 0.0));
            for class in 0..classes {
                total = rows.tile.get(simd, class, start).mul_add(factors[class], total);
            }
            sums[2 * classes] += (weights * ln(total)).reduce_sum();
            let inverse = Lanes::splat(simd, 1.0) / total;
            for class in 0..classes {
                let ratio = rows.tile.get(simd, class, start) * inverse;
                sums[class] += (weights * ratio).reduce_sum();
                sums[classes + class] += (weights * ratio * ratio).reduce_sum();
            }
        }))?;
        let means = DVector::from_vec(sum_lists(parts)) / self.sample.size();
        Ok(Means {
            log_likelihood: means[2 * classes],
            ratios: means.rows(0, classes).component_div(&self.old),
            squares: means.rows(classes, classes).component_div(&self.old).component_div(&self.old),
        })
    }

    /// The log of the prior's density in the logits of the shares, over that at its mode.
    fn log_prior(&self, shares: &DVector<f64>, strength: f64) -> f64 {
        strength * self.old.dot(&shares.component_div(&self.old).map(f64::ln))
    }

    /// The fixed point of EM with `strength` more cases at the old shares, reached by Varadhan and
    /// Roland's (2008) extrapolation.
    fn posterior_mode(&self, mut shares: DVector<f64>, strength: f64) -> Result<DVector<f64>> {
        const MOST_STEPS: usize = 3000;
        // The next shares, and the log posterior of these.
        let step = |shares: &DVector<f64>| {
            let means = self.means(shares)?;
            let next = (self.cases * shares.component_mul(&means.ratios) + strength * &self.old)
                / (self.cases + strength);
            Result::Ok((next, self.cases * means.log_likelihood + self.log_prior(shares, strength)))
        };
        for _ in 0..MOST_STEPS {
            let (first, _) = step(&shares)?;
            // No shares have a log posterior higher by more than this.
            if (self.cases + strength) * first.component_div(&shares).max().ln()
                < (1e-9 * self.cases).max(1e-3)
            {
                return Ok(&first / first.sum());
            }
            let (second, posterior) = step(&first)?;
            let (change, bend) = (&first - &shares, &second - 2.0 * &first + &shares);
            let length = (change.norm() / bend.norm().max(1e-300)).clamp(1.0, 1e6);
            let leap =
                (&shares + 2.0 * length * change + length * length * bend).sup(&(&second * 0.01));
            let (third, there) = step(&(&leap / leap.sum()))?;
            shares = if there >= posterior - 1e-14 * self.cases { third } else { second };
        }
        refuse!(
            NotConverged,
            "the class shares did not converge; these probabilities hardly tell the classes apart"
        )
    }

    /// Laplace's approximation to the log marginal likelihood, with a diagonal Hessian.
    fn log_evidence(&self, shares: &DVector<f64>, strength: f64) -> Result<f64> {
        let (means, classes) = (self.means(shares)?, shares.len() as f64);
        let narrowing = |class: usize| {
            let (share, spread) =
                (shares[class], means.squares[class] - means.ratios[class].powi(2));
            // The rows' information on this class's logit, over the prior's.
            (self.cases * share * spread.max(0.0) / (strength * (1.0 - share).max(1e-12))).ln_1p()
        };
        let occam = 0.5 * (classes - 1.0) / classes * (0..shares.len()).map(narrowing).sum::<f64>();
        Ok(self.cases * means.log_likelihood + self.log_prior(shares, strength) - occam)
    }

    /// After a true shift, each class's mean `r` is 1. The likeliest shares see to that, unless
    /// they would have to be negative, so that is the one misfit which the scores can show.
    fn require_a_shift(&self, likeliest: &DVector<f64>, data: &Data) -> Result<()> {
        let (means, forecast) = (self.means(likeliest)?, self.means(&self.old)?.ratios);
        let misfits = |&class: &usize| {
            let spread = (means.squares[class] - means.ratios[class].powi(2)).max(0.0);
            // `r` is skewed, so its mean may fall short for lack of a few rare rows. That is sure to
            // happen to an absent class that the scores rule out, which is then harmless.
            let margin = 6.0 * (spread / self.cases).sqrt()
                + 20.0 * means.squares[class] / means.ratios[class] / self.cases;
            forecast[class] > 0.25 && 1.0 - means.ratios[class] > margin.max(0.01)
        };
        let name = data.scores.names.scores;
        ensure!(
            !(0..likeliest.len()).any(|class| misfits(&class)),
            Unsuitable,
            in name,
            "the scores in {name} do not fit a shift of the prior: even with none of one class they would be \
             higher for it. The mix of cases has changed, or from_prior is not what they were calibrated for; \
             recalibrate on labelled rows"
        );
        Ok(())
    }

    /// Wald's intervals about the likeliest shares, widened to hold the estimate.
    fn interval(&self, likeliest: &DVector<f64>, estimate: &DVector<f64>) -> Result<[Vec<f64>; 2]> {
        let classes = likeliest.len();
        let parts = self.sample.scan(
            || DMatrix::zeros(classes, classes),
            |sums, rows| {
                let mut ratios = DMatrix::from_fn(rows.tile.rows, classes, |row, class| {
                    rows.tile.class(class)[row] / self.old[class]
                });
                let totals = &ratios * likeliest;
                for (row, mut own) in ratios.row_iter_mut().enumerate() {
                    own *= rows.weights[row].sqrt() / totals[row];
                }
                *sums += ratios.transpose() * ratios;
            },
        )?;
        let information =
            parts.into_iter().sum::<DMatrix<f64>>() * (self.cases / self.sample.size());
        // A share's variance is at most 1, which the identity stands for.
        let covariance = (information + DMatrix::identity(classes, classes)).try_inverse();
        let margin = |class: usize| {
            let variance = covariance.as_ref().map_or(1.0, |own| own[(class, class)]);
            // The shares sum to 1, which takes this much away.
            1.96 * (variance - likeliest[class].powi(2) / (self.cases + 1.0)).max(0.0).sqrt()
        };
        let lower = (0..classes)
            .map(|class| (likeliest[class] - margin(class)).max(0.0).min(estimate[class]));
        let upper = (0..classes)
            .map(|class| (likeliest[class] + margin(class)).min(1.0).max(estimate[class]));
        Ok([lower.collect(), upper.collect()])
    }
}
