//! A smooth monotone curve, with its knots and its penalty chosen by cross-validation.

use super::fitting::{
    Engine, Findings, Fit, FitBinary, Knots, Needs, Scoring, SplineModel, Splits, as_rows,
    best_index, fit_spline, knot_shares, place_knots, total_loss,
};
use crate::cv::cross_validate;
use crate::data::{Rows, Sample, ScoreKind, Targets};
use crate::map::{self, Basis, BinaryMap, Link};
use crate::order::{self, Bin, Tie, bins_of_ties};
use crate::{Binning, Result, limits};

const KNOT_COUNTS: [usize; 3] = [5, 10, 20];
/// Smoothest first: each fit starts from the one before, and ties go to the first.
const ALPHAS: [f64; 9] = [100.0, 10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 0.0];
/// The spline is tuned on this many equal-mass bins of a fold, and fitted on every row.
const TUNING_BINS: usize = 256;

options! {
    /// A monotone penalised spline, constant beyond the scores of the fit.
    Spline {
        /// The number of knots. `None` chooses among 5, 10 and 20.
        n_knots: Option<usize> = None,
        /// Of the polynomial pieces.
        degree: usize = 3,
        /// Where the knots go.
        knots: Knots = Knots::Quantile,
        /// The roughness penalty. `None` chooses it.
        alpha: Option<f64> = None,
        /// The scale of the fit.
        link: Link = Link::Logit,
        /// The number of folds.
        cv: usize = 5,
        /// The loss that the folds compare.
        scoring: Scoring = Scoring::Auto,
        /// The seed of the folds.
        random_state: u64 = 0,
        /// The most rows that the folds hold. `None` uses all.
        max_cv_samples: Option<usize> = Some(20_000),
        /// Whether targets and outputs lie in [0, 1].
        clip_output: bool = true,
    }
}

impl Fit for Spline {
    fn check(&self) -> Result<()> {
        limits::check("degree", self.degree, 1, limits::DEGREE)?;
        limits::check("n_knots", self.n_knots.unwrap_or(3), 3, limits::KNOTS)?;
        limits::check("cv", self.cv, 2, limits::FOLDS)?;
        limits::check("max_cv_samples", self.max_cv_samples.unwrap_or(2), 2, usize::MAX)?;
        if let Some(alpha) = self.alpha {
            ensure!(
                (0.0..=limits::MAGNITUDE).contains(&alpha),
                BadOption,
                in "alpha",
                "alpha must be a number from 0 up, got {alpha}"
            );
        }
        Ok(())
    }

    fn needs(&self) -> Needs {
        Needs::of_curve(self.clip_output, self.n_knots.is_none() || self.alpha.is_none())
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Binary(self)
    }
}

impl FitBinary for Spline {
    fn fit(&self, sample: &Sample, findings: &mut Findings) -> Result<BinaryMap> {
        let summary = sample.summary()?;
        ensure!(
            self.link == Link::Identity
                || (summary.lowest_target >= 0.0 && summary.highest_target <= 1.0),
            BadOption,
            "the logit link needs targets in [0, 1]; for other targets use the identity link"
        );
        let (count, alpha) = self.tuned(sample)?;
        findings.note("n_knots", count);
        findings.note("alpha", alpha);
        let model = self.model(&order::ties_near(sample, &knot_shares(count))?, count);
        let coarse = rows_of(&Binning::Quantile(TUNING_BINS).occupied(sample)?);
        let coarse = coarse.sample(ScoreKind::Scores, Targets::Real);
        let start = fit_spline(&model, &coarse, alpha.max(1e-5), None, 1e-5)?;
        Ok(self.map(fit_spline(&model, sample, alpha, Some(&start), 1e-9)?))
    }
}

impl Spline {
    fn model(&self, ties: &[Tie], count: usize) -> SplineModel {
        let basis = Basis { knots: place_knots(ties, count, self.knots), degree: self.degree };
        SplineModel::new(basis, self.link)
    }

    fn map(&self, spline: map::Spline) -> BinaryMap {
        BinaryMap::Spline { spline, link: self.link, clip: self.clip_output }
    }

    /// The number of knots, and the penalty.
    fn tuned(&self, sample: &Sample) -> Result<(usize, f64)> {
        let counts = self.n_knots.map_or(KNOT_COUNTS.to_vec(), |count| vec![count]);
        // On a small sample, the folds' noise can favour a penalty so light that the log odds
        // run away wherever one class is missing.
        let size = sample.summary()?.weight;
        let is_strong_enough = |alpha: &f64| self.link == Link::Identity || alpha * size >= 0.1;
        let alphas = self
            .alpha
            .map_or(ALPHAS.into_iter().filter(is_strong_enough).collect(), |alpha| vec![alpha]);
        if let ([count], [alpha]) = (&counts[..], &alphas[..]) {
            return Ok((*count, *alpha));
        }
        let score = self.scoring.resolve(sample, self.link == Link::Logit)?;
        let splits = Splits::new(
            sample,
            self.cv,
            self.max_cv_samples.unwrap_or(usize::MAX),
            self.random_state,
        )?;
        let prepare = |fold| {
            let [ties, held_out] = splits.ties(fold)?;
            Ok((binned(&ties), binned(&held_out), ties))
        };
        let losses = cross_validate(
            &counts,
            splits.count(),
            usize::MAX,
            prepare,
            |&count, (training, held_out, ties)| {
                let (model, mut previous) = (self.model(ties, count), None);
                let training = training.sample(ScoreKind::Scores, Targets::Real);
                let losses = alphas.iter().map(|&alpha| {
                    let spline = fit_spline(&model, &training, alpha, previous.as_ref(), 1e-5)?;
                    total_loss(&self.map(previous.insert(spline).clone()), held_out, score)
                });
                losses.collect::<Result<Vec<f64>>>()
            },
        )?;
        let best = best_index(losses.iter().flat_map(|folds| {
            (0..alphas.len()).map(|index| folds.iter().map(|fold| fold[index]).sum())
        }));
        Ok((counts[best / alphas.len()], alphas[best % alphas.len()]))
    }
}

fn binned(ties: &[Tie]) -> Rows {
    if ties.len() <= TUNING_BINS {
        return as_rows(ties);
    }
    rows_of(&bins_of_ties(ties, TUNING_BINS))
}

fn rows_of(bins: &[Bin]) -> Rows {
    let (x, y, w) = bins.iter().map(|bin| (bin.mean_score(), bin.rate(), bin.weight)).collect();
    Rows { x, y, w }
}
