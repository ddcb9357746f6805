//! An offset and a slope for each level and each range, shrunk toward none.

use super::rows::OneVsRest;
use crate::map::MAX_SLOPE_LOGIT;
use crate::numeric::lbfgs;
use crate::{Result, exec};

const BATCH: usize = 256;
/// The prior variance of an offset and of a slope in a column that shows no effect by itself.
const LEAST_VARIANCES: [f64; 2] = [0.08, 0.002];
/// That of the line which all rows share.
const SHARED_VARIANCE: f64 = 1.0;

/// The effects of a number's ranges follow a random walk. This is its variance from the first range
/// to the last, as a multiple of the column's prior variance.
const RANDOM_WALK_VARIANCE: f64 = 6.0;

pub(super) type Lines = Vec<Vec<[f64; 2]>>;

struct Model<'a> {
    problem: &'a OneVsRest<'a>,
    fold: usize,
    /// Where each column's codes start among the lines. The last line is the shared one.
    starts: Vec<usize>,
}

impl Model<'_> {
    /// The total loss, and for each line its gradient or else its curvature.
    fn pass(&self, lines: &[[f64; 2]], wants_curvature: bool) -> Result<(f64, Vec<[f64; 2]>)> {
        let OneVsRest { table, encodings, log_odds, .. } = self.problem;
        let (mut loss, mut sums, shared) = (0.0, vec![[0.0; 2]; lines.len()], lines.len() - 1);
        let mut codes = vec![[0; BATCH]; table.width];
        for rows in table.training(self.fold).into_iter().flat_map(|rows| exec::chunks(rows, BATCH))
        {
            if rows.start % (1 << 16) < BATCH {
                exec::checkpoint()?;
            }
            let (mut terms, mut regressors) = ([[0.0; 2]; BATCH], [0.0; BATCH]);
            let terms = &mut terms[..rows.len()];
            terms.fill(lines[shared]);
            for (column, codes) in codes.iter_mut().enumerate() {
                table.codes(column, encodings[column].unseen(), rows.clone(), codes);
                let own = &lines[self.starts[column]..];
                for (term, &code) in terms.iter_mut().zip(&*codes) {
                    *term = [term[0] + own[code as usize][0], term[1] + own[code as usize][1]];
                }
            }
            let [mut logits, mut gradients, mut curvatures] = [[0.0; BATCH]; 3];
            for (index, &z) in log_odds[rows.clone()].iter().enumerate() {
                regressors[index] = z.clamp(-MAX_SLOPE_LOGIT, MAX_SLOPE_LOGIT);
                logits[index] = z + terms[index][0] + terms[index][1] * regressors[index];
            }
            let derivatives = Some([&mut gradients[..], &mut curvatures]);
            loss += self.problem.loss(rows.start, &logits[..rows.len()], derivatives);
            let values = if wants_curvature { &curvatures } else { &gradients };
            for ((term, &value), regressor) in terms.iter_mut().zip(values).zip(regressors) {
                *term = [value, value * regressor * if wants_curvature { regressor } else { 1.0 }];
                sums[shared] = [sums[shared][0] + term[0], sums[shared][1] + term[1]];
            }
            for (codes, &start) in codes.iter().zip(&self.starts) {
                let own = &mut sums[start..];
                for (term, &code) in terms.iter().zip(codes) {
                    let sum = &mut own[code as usize];
                    *sum = [sum[0] + term[0], sum[1] + term[1]];
                }
            }
        }
        Ok((loss, sums))
    }

    /// The penalty's Hessian, which is tridiagonal for offsets and for slopes: each line's
    /// `[own, coupling]` adds `(own b[i]^2 + coupling (b[i] - b[i - 1])^2) / 2`.
    fn penalty(&self, gradient: &[[f64; 2]], curvature: &[[f64; 2]]) -> Vec<[[f64; 2]; 2]> {
        let mut entries = vec![[[1.0 / SHARED_VARIANCE, 0.0]; 2]; gradient.len()];
        for (encoding, &start) in self.problem.encodings.iter().zip(&self.starts) {
            let (ranges, codes) = (encoding.ranges(), start..=start + encoding.unseen() as usize);
            for part in 0..2 {
                // The spread of the column's effects beyond chance (DerSimonian & Laird 1986).
                let (mut excess, mut information) = (0.0, 1.0);
                for line in codes.clone().filter(|&line| curvature[line][part] > 0.0) {
                    let (g, h) = (gradient[line][part], curvature[line][part]);
                    (excess, information) =
                        (excess + (g * g - h) / (h + 1.0), information + h * h / (h + 1.0));
                }
                let variance = LEAST_VARIANCES[part] + (excess / information).clamp(0.0, 2.0);
                for (code, line) in codes.clone().enumerate() {
                    entries[line][part] = match code < ranges {
                        true => [
                            0.1 / variance / ranges as f64,
                            f64::from(code > 0) * ranges as f64 / RANDOM_WALK_VARIANCE / variance,
                        ],
                        false => [1.0 / variance, 0.0],
                    };
                }
            }
        }
        entries
    }
}

/// Fits the lines to a fold's training rows.
pub(super) fn fit_lines(problem: &OneVsRest, fold: usize) -> Result<Lines> {
    let sizes = Vec::from_iter(problem.encodings.iter().map(|one| one.unseen() as usize + 1));
    let model = Model { problem, fold, starts: crate::numeric::starts_of(&sizes) };
    let origin = vec![[0.0; 2]; sizes.iter().sum::<usize>() + 1];
    let ((loss, gradient), (_, curvature)) =
        (model.pass(&origin, false)?, model.pass(&origin, true)?);
    let penalty = model.penalty(&gradient, &curvature);
    let objective = |point: &[f64]| {
        let lines = point.as_chunks::<2>().0;
        let (mut value, mut gradient) = model.pass(lines, false)?;
        for (line, part) in (0..lines.len()).flat_map(|line| [(line, 0), (line, 1)]) {
            let ([own, coupling], before) = (penalty[line][part], line.saturating_sub(1));
            let (here, step) = (lines[line][part], lines[line][part] - lines[before][part]);
            value += 0.5 * (own * here * here + coupling * step * step);
            gradient[line][part] += own * here + coupling * step;
            gradient[before][part] -= coupling * step;
        }
        Ok((value, gradient.into_flattened()))
    };
    // Each column's own Hessian, by Thomas' algorithm.
    let precondition = |vector: &mut [f64]| {
        let (lines, mut pivots) = (vector.as_chunks_mut::<2>().0, vec![0.0; origin.len()]);
        for part in 0..2 {
            let coupling = |line: usize| penalty.get(line).map_or(0.0, |entry| entry[part][1]);
            for line in 0..lines.len() {
                pivots[line] = curvature[line][part]
                    + penalty[line][part][0]
                    + coupling(line)
                    + coupling(line + 1);
                if coupling(line) > 0.0 {
                    pivots[line] -= coupling(line).powi(2) / pivots[line - 1];
                    lines[line][part] += coupling(line) / pivots[line - 1] * lines[line - 1][part];
                }
            }
            for line in (0..lines.len()).rev() {
                let next = lines.get(line + 1).map_or(0.0, |next| next[part]);
                lines[line][part] = (lines[line][part] + coupling(line + 1) * next) / pivots[line];
            }
        }
    };
    let tolerance = (1e-4 * loss).max(0.05);
    let point =
        lbfgs::minimize((loss, gradient.into_flattened()), tolerance, precondition, objective)?;
    let point = point.as_chunks::<2>().0;
    let mut lines = Lines::new();
    for (&start, size) in model.starts.iter().zip(sizes) {
        let mut own = point[start..start + size].to_vec();
        // A value that the fit has not seen gets the mean over those that it has.
        let weights = || curvature[start..start + size].iter().map(|entry| entry[0]);
        let total = weights().sum::<f64>().max(1e-300);
        own[size - 1] = [0, 1].map(|part| {
            own.iter().zip(weights()).map(|(line, weight)| line[part] * weight).sum::<f64>() / total
        });
        lines.push(own);
    }
    let (last, shared) = (lines.len() - 1, point[point.len() - 1]);
    lines[last].iter_mut().for_each(|line| *line = [line[0] + shared[0], line[1] + shared[1]]);
    Ok(lines)
}

/// What the lines add to some rows' log odds.
pub(super) fn predict(
    problem: &OneVsRest,
    lines: &Lines,
    rows: std::ops::Range<usize>,
) -> Vec<f64> {
    let (mut sums, mut codes) = (vec![0.0; rows.len()], vec![0; rows.len()]);
    for (column, own) in lines.iter().enumerate() {
        problem.table.codes(column, problem.encodings[column].unseen(), rows.clone(), &mut codes);
        for ((sum, &code), z) in sums.iter_mut().zip(&codes).zip(&problem.log_odds[rows.clone()]) {
            let [offset, slope] = own[code as usize];
            *sum += offset + slope * z.clamp(-MAX_SLOPE_LOGIT, MAX_SLOPE_LOGIT);
        }
    }
    sums
}
