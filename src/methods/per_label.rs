//! Independent labels: one fit that all share, and a shrunken line for each.
//!
//! The lines are random effects on the shared log odds. Their variances are estimated from the
//! labels themselves, by MacKay's (1992) updates of a Laplace approximation.

use fearless_simd::prelude::*;
use nalgebra::{Matrix2, Vector2};

use super::fitting::Engine;
use super::{Calibrator, Method};
use crate::data::{Data, Rows, ScoreKind, Targets};
use crate::exec::Lanes;
use crate::map::{Map, label_log_odds};
use crate::numeric::Sigmoid;
use crate::numeric::newton::{self, Quadratic, Tolerance};
use crate::{Result, exec, limits};

const UPDATES: usize = 12;
/// The range of the variances of an offset and of a slope.
const VARIANCES: [[f64; 2]; 2] = [[1e-4, 16.0], [1e-5, 1.0]];

/// One label's rows, whose scores are the shared log odds less `centre`.
struct Label {
    rows: Rows,
    centre: f64,
    /// What it adds to those log odds: an offset at the centre, and a slope.
    line: Vector2<f64>,
    covariance: Matrix2<f64>,
}

impl Label {
    /// Turns a line through log odds of 0 into one through the centre.
    fn frame(&self) -> Matrix2<f64> {
        Matrix2::new(1.0, self.centre, 0.0, 1.0)
    }

    fn refit(&mut self, mean: Vector2<f64>, precision: Matrix2<f64>) -> Result<()> {
        let (sample, mean) =
            (self.rows.sample(ScoreKind::Scores, Targets::Soft), self.frame() * mean);
        let objective = |line: &[f64]| {
            let [loss, g0, g1, h00, h01, h11] = sample.sum(|block| vectorized!(simd => {
                let mut sums = [Lanes::splat(simd, 0.0); 6];
                for (x, y, w) in block.lanes(simd) {
                    let forecast = Sigmoid::of(x.mul_add(1.0 + line[1], self.centre + line[0]));
                    let (residual, curvature) = (w * (forecast.value - y), w * forecast.slope);
                    let terms = [w * forecast.log_loss(y), residual, residual * x, curvature, curvature * x, curvature * x * x];
                    for (sum, term) in sums.iter_mut().zip(terms) {
                        *sum += term;
                    }
                }
                crate::exec::totals(sums)
            }))?;
            let (away, mut total) = (Vector2::from_column_slice(line) - mean, Quadratic::zero(2));
            total.value = loss + away.dot(&(precision * away)) / 2.0;
            total.gradient.copy_from(&(Vector2::new(g0, g1) + precision * away));
            total.hessian.copy_from(&(Matrix2::new(h00, h01, h01, h11) + precision));
            Ok(total)
        };
        let (line, at_best) = newton::minimize(
            self.line.as_slice().to_vec(),
            2,
            Tolerance { gain: 0.01, length: 0.2 },
            objective,
        )?;
        self.line = Vector2::from_vec(line);
        self.covariance = Matrix2::from_column_slice(at_best.hessian.as_slice())
            .try_inverse()
            .unwrap_or_default();
        Ok(())
    }
}

impl Calibrator {
    /// Fits `labels` independent labels. `entries` has each row's labels in turn, one after another.
    ///
    /// `shared` is a binary method. The result takes a column for each label, and does not normalise.
    pub fn fit_labels(shared: impl Into<Method>, entries: &Data, labels: usize) -> Result<Self> {
        let shared = shared.into();
        limits::check("the number of labels", labels, 1, limits::CLASSES)?;
        ensure!(
            matches!(shared.inner().engine(), Engine::Binary(_)),
            BadOption,
            "labels share a binary calibrator, such as Platt's"
        );
        shared.require_an_answer_for("labels")?;
        entries.weights.require_plausible_size()?;
        let mut fitted = Self::fit(shared, entries)?;
        let Map::Binary(shared) = fitted.map else {
            unreachable!("a binary engine gives a binary map")
        };
        let mut all = entries.binary(Targets::Outcomes)?.to_rows()?;
        let weighted = (0..entries.len()).filter(|&entry| entries.weights.get(entry) > 0.0).count();
        ensure!(
            all.x.len() == weighted && weighted % labels == 0 && entries.scores.columns() == 1,
            Shape,
            "every row needs a finite score for each of its {labels} labels"
        );
        shared.apply(&mut all.x, entries.scores.kind)?;
        exec::require_memory(weighted, 24)?;
        let mut each = exec::map(0..labels, 16 * weighted, |label| {
            let (mut rows, mut information) = (Rows::default(), [1e-300, 0.0]);
            for entry in (label..weighted).step_by(labels) {
                let (p, weight) = (all.x[entry], all.w[entry]);
                rows.push(label_log_odds(p), all.y[entry], weight);
                information = [
                    information[0] + weight * p * (1.0 - p),
                    information[1] + weight * p * (1.0 - p) * label_log_odds(p),
                ];
            }
            let centre = information[1] / information[0];
            rows.x.iter_mut().for_each(|x| *x -= centre);
            Ok(Label { rows, centre, line: Vector2::zeros(), covariance: Matrix2::zeros() })
        })?;
        shrink(&mut each, 8 * weighted)?;
        let line = |label: &Label| {
            let slope = label.line[1].max(-1.0);
            [label.line[0] - slope * label.centre, 1.0 + slope]
        };
        fitted.map = Map::Labels { shared, lines: each.iter().map(line).collect() };
        fitted.schema.n_columns = labels;
        Ok(fitted)
    }
}

/// Fits the lines, together with the mean and the variances of their prior.
fn shrink(labels: &mut [Label], work: usize) -> Result<()> {
    let (mut mean, mut variances) = (Vector2::zeros(), Vector2::new(0.25, 0.02));
    for _ in 0..UPDATES {
        let precision = Matrix2::from_diagonal(&variances.map(f64::recip));
        exec::map(&mut *labels, work, |label| label.refit(mean, precision))?;
        // The shared fit was not told the labels, so their mean line may differ from it.
        let (mut pull, mut stiffness) = (-mean, Matrix2::identity());
        let (mut squares, mut freedom) = (Vector2::zeros(), Vector2::repeat(1.0));
        for label in &*labels {
            let (frame, away) = (label.frame(), label.line - label.frame() * mean);
            pull += frame.transpose() * precision * away;
            stiffness +=
                frame.transpose() * (precision - precision * label.covariance * precision) * frame;
            squares += away.component_mul(&away);
            freedom += (Matrix2::identity() - label.covariance * precision).diagonal();
        }
        mean += stiffness.try_inverse().unwrap_or_default() * pull;
        variances = Vector2::from_fn(|part, _| {
            (squares[part] / freedom[part]).max(VARIANCES[part][0]).min(VARIANCES[part][1])
        });
    }
    Ok(())
}
