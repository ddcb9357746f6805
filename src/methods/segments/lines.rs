//! An offset and a slope for each level and each range, shrunk toward none.

use super::rows::{Classes, OneVsRest};
use crate::numeric::lbfgs;
use crate::{Result, exec};

const BATCH: usize = 256;
/// The prior variance of an offset and of a slope in a column that shows no effect by itself.
const LEAST_VARIANCES: [f64; 2] = [0.15, 0.008];
/// That of the line which all rows share.
const SHARED_VARIANCE: f64 = 1.0;

/// The effects of a number's ranges follow a random walk. This is its variance from the first range
/// to the last, as a multiple of the column's prior variance.
const RANDOM_WALK_VARIANCE: f64 = 6.0;

pub(super) type Lines = Vec<Vec<[f64; 2]>>;

struct Model<'a> {
    classes: &'a Classes<'a>,
    fold: usize,
    /// For each class, where each column's codes start among the lines, and then its shared line.
    starts: Vec<Vec<usize>>,
}

impl Model<'_> {
    /// The total loss, and for each line its gradient or else its curvature.
    fn pass(&self, lines: &[[f64; 2]], wants_curvature: bool) -> Result<(f64, Vec<[f64; 2]>)> {
        let (each, table) = (&self.classes.each, self.classes.each[0].table);
        let (mut loss, mut sums) = (0.0, vec![[0.0; 2]; lines.len()]);
        let mut codes = vec![[0; BATCH]; table.width + 1];
        let [mut shifts, mut curvatures] = [(); 2].map(|()| vec![Vec::new(); each.len()]);
        let mut terms = [[0.0; 2]; BATCH];
        for rows in table.training(self.fold).into_iter().flat_map(|rows| exec::chunks(rows, BATCH))
        {
            if rows.start % (1 << 16) < BATCH {
                exec::checkpoint()?;
            }
            let terms = &mut terms[..rows.len()];
            for (column, codes) in codes[..table.width].iter_mut().enumerate() {
                table.codes(column, each[0].encodings[column].unseen(), rows.clone(), codes);
            }
            let read_own = |class: &OneVsRest, codes: &mut [u32]| {
                codes
                    .iter_mut()
                    .zip(&class.own_codes[rows.clone()])
                    .for_each(|(code, &own)| *code = own.into());
            };
            for ((class, starts), shifts) in each.iter().zip(&self.starts).zip(&mut shifts) {
                read_own(class, &mut codes[table.width]);
                terms.fill(lines[starts[codes.len()]]);
                for (codes, &start) in codes.iter().zip(starts) {
                    let own = &lines[start..];
                    for (term, &code) in terms.iter_mut().zip(codes) {
                        *term = [term[0] + own[code as usize][0], term[1] + own[code as usize][1]];
                    }
                }
                shifts.clear();
                shifts.extend(
                    terms
                        .iter()
                        .zip(&class.regressors[rows.clone()])
                        .map(|([offset, slope], z)| offset + slope * z),
                );
            }
            loss += self.classes.loss(rows.clone(), &mut shifts, &mut curvatures);
            for ((class, starts), values) in each.iter().zip(&self.starts).zip(if wants_curvature {
                &curvatures
            } else {
                &shifts
            }) {
                read_own(class, &mut codes[table.width]);
                let mut shared = sums[starts[codes.len()]];
                for ((term, &value), &z) in
                    terms.iter_mut().zip(values).zip(&class.regressors[rows.clone()])
                {
                    *term = [value, value * z * if wants_curvature { z } else { 1.0 }];
                    shared = [shared[0] + term[0], shared[1] + term[1]];
                }
                sums[starts[codes.len()]] = shared;
                for (codes, &start) in codes.iter().zip(starts) {
                    let own = &mut sums[start..];
                    for (term, &code) in terms.iter().zip(codes) {
                        let sum = &mut own[code as usize];
                        *sum = [sum[0] + term[0], sum[1] + term[1]];
                    }
                }
            }
        }
        Ok((loss, sums))
    }

    /// The penalty's Hessian, which is tridiagonal for offsets and for slopes: each line's
    /// `[own, coupling]` adds `(own b[i]^2 + coupling (b[i] - b[i - 1])^2) / 2`.
    fn penalty(&self, gradient: &[[f64; 2]], curvature: &[[f64; 2]]) -> Vec<[[f64; 2]; 2]> {
        let mut entries = vec![[[1.0 / SHARED_VARIANCE, 0.0]; 2]; gradient.len()];
        for column in 0..self.classes.each[0].encodings.len() {
            let columns = || {
                self.classes
                    .each
                    .iter()
                    .zip(&self.starts)
                    .map(|(class, starts)| (class.encodings[column], starts[column]))
            };
            for part in 0..2 {
                // The spread of the column's effects beyond chance (DerSimonian & Laird 1986), which
                // the classes share.
                let (mut excess, mut information) = (0.0, 1.0);
                for line in columns()
                    .flat_map(|(encoding, start)| start..=start + encoding.unseen() as usize)
                {
                    let (g, h) = (gradient[line][part], curvature[line][part]);
                    (excess, information) =
                        (excess + (g * g - h) / (h + 1.0), information + h * h / (h + 1.0));
                }
                let variance = LEAST_VARIANCES[part] + (excess / information).clamp(0.0, 2.0);
                for (encoding, start) in columns() {
                    let ranges = encoding.ranges();
                    for (code, line) in (start..=start + encoding.unseen() as usize).enumerate() {
                        entries[line][part] = match code < ranges {
                            true => [
                                0.1 / variance / ranges as f64,
                                f64::from(code > 0) * ranges as f64
                                    / RANDOM_WALK_VARIANCE
                                    / variance,
                            ],
                            false => [1.0 / variance, 0.0],
                        };
                    }
                }
            }
        }
        entries
    }
}

/// Fits each class's lines to a fold's training rows, under one likelihood.
pub(super) fn fit_lines(classes: &Classes, fold: usize) -> Result<Vec<Lines>> {
    let (mut starts, mut count) = (vec![Vec::new(); classes.each.len()], 0);
    for (class, starts) in classes.each.iter().zip(&mut starts) {
        for size in class.encodings.iter().map(|one| one.unseen() as usize + 1).chain([1]) {
            starts.push(count);
            count += size;
        }
    }
    let (model, origin) = (Model { classes, fold, starts }, vec![[0.0; 2]; count]);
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
    let of_class = |starts: &Vec<usize>| {
        let mut lines = Lines::from_iter(starts.windows(2).map(|ends| {
            let mut own = point[ends[0]..ends[1]].to_vec();
            // A value that the fit has not seen gets the mean over those that it has.
            let weights = || curvature[ends[0]..ends[1]].iter().map(|entry| entry[0]);
            let total = weights().sum::<f64>().max(1e-300);
            own[ends[1] - ends[0] - 1] = [0, 1].map(|part| {
                own.iter().zip(weights()).map(|(line, weight)| line[part] * weight).sum::<f64>()
                    / total
            });
            own
        }));
        let shared = point[starts[lines.len()]];
        lines
            .last_mut()
            .into_iter()
            .flatten()
            .for_each(|line| crate::numeric::add_into(line, &shared));
        lines
    };
    Ok(model.starts.iter().map(of_class).collect())
}

/// What the lines add to some rows' logits.
pub(super) fn predict(class: &OneVsRest, lines: &Lines, rows: std::ops::Range<usize>) -> Vec<f64> {
    let (mut sums, mut codes) = (vec![0.0; rows.len()], vec![0; rows.len()]);
    for (column, own) in lines.iter().enumerate() {
        match column < class.table.width {
            true => class.table.codes(
                column,
                class.encodings[column].unseen(),
                rows.clone(),
                &mut codes,
            ),
            false => {
                codes = class.own_codes[rows.clone()].iter().map(|&code| code.into()).collect()
            }
        }
        for ((sum, &code), z) in sums.iter_mut().zip(&codes).zip(&class.regressors[rows.clone()]) {
            let [offset, slope] = own[code as usize];
            *sum += offset + slope * z;
        }
    }
    sums
}
