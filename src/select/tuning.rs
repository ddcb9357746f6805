//! Choosing the penalties of the spline and the nearly isotonic fit by cross-validation.

use serde::Deserialize;

use super::folds::Folds;
use crate::input::{Rows, Sample, ScoreKind, Targets};
use crate::isotonic::{nearly_isotonic_curve, penalty_grid};
use crate::map::{Basis, BinaryMap, Curve, Link};
use crate::measure::{LOG_CLIP, Score, bins_of_ties, mean_score};
use crate::order::{self, Tie};
use crate::scaling::{Knots, SplineProblem, fit_spline, place_knots};
use crate::{Result, exec, limits, math};

const KNOT_COUNTS: [usize; 3] = [5, 10, 20];
/// Smoothest first: each fit starts from the one before, and ties go to the first.
const ALPHAS: [f64; 9] = [100.0, 10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 0.0];
/// The spline is tuned on this many equal-mass bins of a fold, and fitted on every row.
const TUNING_BINS: usize = 256;

/// The loss that cross-validation compares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scoring {
    /// Log loss where targets and outputs are probabilities, and otherwise squared error.
    #[default]
    Auto,
    /// Log loss.
    LogLoss,
    /// Squared error.
    Brier,
}

impl Scoring {
    fn resolve(self, sample: &Sample, auto_is_log: bool) -> Result<Score> {
        let survey = sample.survey()?;
        let bounded = survey.lowest_target >= 0.0 && survey.highest_target <= 1.0;
        ensure!(
            bounded || self != Self::LogLoss,
            "scoring=\"log_loss\" needs targets in [0, 1]; use \"brier\""
        );
        let is_log = self == Self::LogLoss || (self == Self::Auto && bounded && auto_is_log);
        Ok(if is_log { Score::Log { eps: LOG_CLIP } } else { Score::Brier })
    }
}

/// Settings of the monotone spline.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct SplineOptions {
    /// `None` chooses among 5, 10 and 20.
    pub n_knots: Option<usize>,
    /// Of the polynomial pieces.
    pub degree: usize,
    /// Where the knots go.
    pub knots: Knots,
    /// The roughness penalty. `None` chooses it.
    pub alpha: Option<f64>,
    /// The scale of the fit.
    pub link: Link,
    /// The number of folds.
    pub cv: usize,
    /// The loss that the folds compare.
    pub scoring: Scoring,
    /// The most rows that the folds hold. `None` uses all.
    pub max_cv_samples: Option<usize>,
    /// The seed of the folds.
    pub random_state: u64,
    /// Whether targets and outputs lie in [0, 1].
    pub clip_output: bool,
}

impl Default for SplineOptions {
    fn default() -> Self {
        Self {
            n_knots: None,
            degree: 3,
            knots: Knots::Quantile,
            alpha: None,
            link: Link::Logit,
            cv: 5,
            scoring: Scoring::Auto,
            max_cv_samples: Some(20_000),
            random_state: 0,
            clip_output: true,
        }
    }
}

/// Settings of nearly isotonic regression.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct NearlyIsotonicOptions {
    /// The penalty on each fall. `None` chooses it.
    pub lam: Option<f64>,
    /// The number of folds.
    pub cv: usize,
    /// The loss that the folds compare.
    pub scoring: Scoring,
    /// The seed of the folds.
    pub random_state: u64,
    /// Whether to keep forecasts off 0 and 1.
    pub smoothing: bool,
    /// Whether targets and outputs lie in [0, 1].
    pub clip_output: bool,
}

impl Default for NearlyIsotonicOptions {
    fn default() -> Self {
        Self {
            lam: None,
            cv: 5,
            scoring: Scoring::Auto,
            random_state: 0,
            smoothing: false,
            clip_output: true,
        }
    }
}

/// A fold's training and held-out rows, each in score order.
type Split = (Vec<Tie>, Vec<Tie>);

fn splits(
    sample: &Sample,
    count: usize,
    most_cases: usize,
    seed: u64,
) -> Result<impl Fn(usize) -> Result<Option<Split>>> {
    let rows = sample.to_rows()?;
    let (folds, targets) = (Folds::of_rows(&rows, count, most_cases, seed)?, sample.target_kind);
    Ok(move |fold| {
        if folds.count() < 2 || fold >= folds.count() {
            return Ok(None);
        }
        let ties = |entries: &mut dyn Iterator<Item = (usize, f64)>| {
            let mut chosen = Rows::default();
            entries.for_each(|(row, weight)| chosen.push(rows.x[row], rows.y[row], weight));
            order::ties(&chosen.sample(
                ScoreKind::Scores,
                if targets == Targets::Real { targets } else { Targets::Soft },
            ))
        };
        Ok(Some((ties(&mut folds.training(fold))?, ties(&mut folds.held_out(fold))?)))
    })
}

/// One row a tie, with its event rate as the target. A loss over these differs from that
/// over the rows themselves by a constant.
fn as_rows(ties: &[Tie]) -> Rows {
    let (x, y, w) = ties.iter().map(|tie| (tie.score, tie.rate(), tie.weight)).collect();
    Rows { x, y, w }
}

fn total_loss(map: &BinaryMap, held_out: &Rows, score: Score) -> Result<f64> {
    let mut forecasts = held_out.clone();
    map.apply(&mut forecasts.x, ScoreKind::Scores)?;
    let sample = forecasts.sample(ScoreKind::Scores, Targets::Real);
    Ok(mean_score(&sample, score)? * sample.survey()?.weight)
}

/// The first index of the least sum over the folds.
fn best_index(losses: Vec<Vec<f64>>) -> usize {
    let totals = math::sum_lists(losses);
    (0..totals.len()).min_by(|&a, &b| totals[a].total_cmp(&totals[b])).unwrap_or(0)
}

/// The fitted curve and its penalty.
pub(crate) fn tuned_nearly_isotonic(
    sample: &Sample,
    options: &NearlyIsotonicOptions,
) -> Result<(Curve, f64)> {
    limits::check("cv", options.cv, 2, limits::FOLDS)?;
    ensure!(
        !sample.weights.lopsided,
        "sample_weight spans more than the limit of a factor of 1e12 for this method; set the lightest weights to 0"
    );
    let ties = order::ties(sample)?;
    if let Some(lam) = options.lam {
        ensure!(
            (0.0..=f64::MAX).contains(&lam),
            "lam must be \"auto\" or a finite number from 0 up, got {lam}"
        );
        return Ok((nearly_isotonic_curve(&ties, lam / sample.weights.unit)?, lam));
    }
    let (score, grid) = (options.scoring.resolve(sample, true)?, penalty_grid(&ties));
    let (split, size) =
        (splits(sample, options.cv, usize::MAX, options.random_state)?, sample.survey()?.weight);
    let losses = exec::map(0..options.cv.min(size as usize).max(1), 1000 * ties.len(), |fold| {
        let Some((training, held_out)) = split(fold)? else { return Ok(vec![0.0; grid.len()]) };
        let (held_out, share) =
            (as_rows(&held_out), training.iter().map(|tie| tie.weight).sum::<f64>() / size);
        exec::map(&grid, 0, |penalty| {
            total_loss(&nearly_isotonic_curve(&training, penalty * share)?.into(), &held_out, score)
        })
    })?;
    // On all the rows, the grid's first two penalties give the same fit.
    let penalty = grid[best_index(losses).max(1)];
    Ok((nearly_isotonic_curve(&ties, penalty)?, (penalty * sample.weights.unit).min(f64::MAX)))
}

fn binned(ties: &[Tie]) -> Rows {
    if ties.len() <= TUNING_BINS {
        return as_rows(ties);
    }
    let bins = bins_of_ties(ties, TUNING_BINS);
    let (x, y, w) = bins.iter().map(|bin| (bin.mean_score(), bin.rate(), bin.weight)).collect();
    Rows { x, y, w }
}

/// The fitted map, the number of knots asked of it, and its penalty.
pub(crate) fn tuned_spline(
    sample: &Sample,
    options: &SplineOptions,
) -> Result<(BinaryMap, usize, f64)> {
    let SplineOptions { degree, link, clip_output: clip, .. } = *options;
    limits::check("degree", degree, 1, limits::DEGREE)?;
    limits::check("n_knots", options.n_knots.unwrap_or(3), 3, limits::KNOTS)?;
    limits::check("cv", options.cv, 2, limits::FOLDS)?;
    limits::check("max_cv_samples", options.max_cv_samples.unwrap_or(2), 2, usize::MAX)?;
    let survey = sample.survey()?;
    ensure!(
        link == Link::Identity || (survey.lowest_target >= 0.0 && survey.highest_target <= 1.0),
        "link=\"logit\" needs targets in [0, 1]; for other targets use link=\"identity\""
    );
    let problem = |ties: &[Tie], count| {
        SplineProblem::new(Basis { knots: place_knots(ties, count, options.knots), degree }, link)
    };
    let counts = options.n_knots.map_or(KNOT_COUNTS.to_vec(), |count| vec![count]);
    // On a small sample, the folds' noise can favour a penalty so light that the log odds
    // run away wherever one class is missing.
    let is_firm = |alpha: &f64| link == Link::Identity || alpha * survey.weight >= 0.1;
    let alphas =
        options.alpha.map_or(ALPHAS.into_iter().filter(is_firm).collect(), |alpha| vec![alpha]);

    let mut best = 0;
    if counts.len() * alphas.len() > 1 {
        let score = options.scoring.resolve(sample, link == Link::Logit)?;
        let split = splits(
            sample,
            options.cv,
            options.max_cv_samples.unwrap_or(usize::MAX),
            options.random_state,
        )?;
        best = best_index(exec::map(
            0..options.cv.min(survey.weight as usize).max(1),
            usize::MAX,
            |fold| {
                let Some((ties, held_out)) = split(fold)? else {
                    return Ok(vec![0.0; counts.len() * alphas.len()]);
                };
                let (training, held_out, mut losses) =
                    (binned(&ties), binned(&held_out), Vec::new());
                let training = training.sample(ScoreKind::Scores, Targets::Real);
                for &count in &counts {
                    let (problem, mut previous) = (problem(&ties, count), None);
                    for &alpha in &alphas {
                        let spline =
                            fit_spline(&problem, &training, alpha, previous.as_ref(), 1e-5)?;
                        losses.push(total_loss(
                            &BinaryMap::Spline { spline: spline.clone(), link, clip },
                            &held_out,
                            score,
                        )?);
                        previous = Some(spline);
                    }
                }
                Ok(losses)
            },
        )?);
    }
    let (count, alpha) = (counts[best / alphas.len()], alphas[best % alphas.len()]);
    let ties = order::ties(sample)?;
    let (problem, coarse) = (problem(&ties, count), binned(&ties));
    let start = fit_spline(
        &problem,
        &coarse.sample(ScoreKind::Scores, Targets::Real),
        alpha.max(1e-5),
        None,
        1e-5,
    )?;
    let spline = fit_spline(&problem, sample, alpha, Some(&start), 1e-9)?;
    Ok((BinaryMap::Spline { spline, link, clip }, count, alpha))
}
