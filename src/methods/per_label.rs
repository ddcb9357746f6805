//! Independent labels: one fit that all share, and a shrunken line for each.
//!
//! The lines are random effects on the shared log odds. Their variances are estimated from the
//! labels themselves, by MacKay's (1992) updates of a Laplace approximation.

use nalgebra::{Matrix2, Vector2};

use super::fitting::{Engine, Findings, Fit, FitData, Needs, fit_map};
use super::{Method, Platt};
use crate::data::{Data, Rows, Targets, Task};
use crate::map::{Map, Segments, label_log_odds};
use crate::numeric::logistic::{Regression, TERMS};
use crate::numeric::newton::{self, Quadratic, Tolerance};
use crate::{Result, exec};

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
    fn centring(&self) -> Matrix2<f64> {
        Matrix2::new(1.0, self.centre, 0.0, 1.0)
    }

    fn refit(&mut self, mean: Vector2<f64>, precision: Matrix2<f64>) -> Result<()> {
        let (Rows { x, y, w }, mean) = (&self.rows, self.centring() * mean);
        let regression = Regression::new([&x[..]], y, w);
        let objective = |line: &[f64]| {
            exec::checkpoint()?;
            let sums = regression.sums(&[self.centre + line[0], 1.0 + line[1]]);
            let mut total = Quadratic::from_sums(&sums, TERMS, 0..2);
            let deviation = Vector2::from_column_slice(line) - mean;
            total.value += deviation.dot(&(precision * deviation)) / 2.0;
            total.gradient += precision * deviation;
            total.hessian += precision;
            Ok(total)
        };
        let (line, at_best) = newton::minimize(
            self.line.as_slice().to_vec(),
            2,
            Tolerance { decrease: 0.01, length: 0.2 },
            objective,
        )?;
        self.line = Vector2::from_vec(line);
        self.covariance = Matrix2::from_column_slice(at_best.hessian.as_slice())
            .try_inverse()
            .unwrap_or_default();
        Ok(())
    }
}

options! {
    /// For [`Data::multi_label`]. The result takes a column for each label, and does not normalise.
    PerLabel {
        /// The binary method that all labels share.
        shared: Box<Method> = Box::new(Platt::default().into()),
    }
}

impl Fit for PerLabel {
    fn check(&self) -> Result<()> {
        self.shared.binary_fit("labels").map(drop)
    }

    fn needs(&self) -> Needs {
        Needs { size: true, ..self.shared.inner().needs() }
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Data(self)
    }
}

impl FitData for PerLabel {
    fn fit(&self, data: &Data, findings: &mut Findings) -> Result<(Map, Option<Segments>)> {
        let name = data.scores.names.labels;
        ensure!(
            data.task() == Task::MultiLabel,
            Shape,
            "this method needs an outcome in {name} for each column of the scores"
        );
        let labels = data.scores.columns();
        Ok((data.with_entries(|entries| self.fit_entries(entries, labels, findings))?, None))
    }
}

impl PerLabel {
    /// `entries` has each row's `labels` labels in turn.
    fn fit_entries(&self, entries: &Data, labels: usize, findings: &mut Findings) -> Result<Map> {
        let method = self.shared.inner();
        let (Map::Binary(shared), _) = fit_map(method.engine(), method.needs(), entries, findings)?
        else {
            unreachable!("a binary engine gives a binary map")
        };
        let mut all = entries.binary(Targets::Outcomes)?.to_rows()?;
        let weighted =
            (0..entries.len()).filter(|&entry| entries.info.weights.get(entry) > 0.0).count();
        ensure!(
            all.x.len() == weighted,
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
        Ok(Map::Labels { shared, lines: each.iter().map(line).collect() })
    }
}

/// Fits the lines, together with the mean and the variances of their prior.
fn shrink(labels: &mut [Label], work: usize) -> Result<()> {
    let (mut mean, mut variances) = (Vector2::zeros(), Vector2::new(0.25, 0.02));
    for _ in 0..UPDATES {
        let precision = Matrix2::from_diagonal(&variances.map(f64::recip));
        exec::map(&mut *labels, work, |label| label.refit(mean, precision))?;
        // The shared fit was not told the labels, so their mean line may differ from it.
        // It takes one Newton step on the marginal likelihood, under a standard normal prior.
        let (mut gradient, mut curvature) = (-mean, Matrix2::identity());
        let (mut squares, mut degrees_of_freedom) = (Vector2::zeros(), Vector2::repeat(1.0));
        for label in &*labels {
            let (centring, deviation) = (label.centring(), label.line - label.centring() * mean);
            gradient += centring.transpose() * precision * deviation;
            curvature += centring.transpose()
                * (precision - precision * label.covariance * precision)
                * centring;
            squares += deviation.component_mul(&deviation);
            degrees_of_freedom += (Matrix2::identity() - label.covariance * precision).diagonal();
        }
        mean += curvature.try_inverse().unwrap_or_default() * gradient;
        variances = Vector2::from_fn(|part, _| {
            (squares[part] / degrees_of_freedom[part])
                .max(VARIANCES[part][0])
                .min(VARIANCES[part][1])
        });
    }
    Ok(())
}
