//! Monotone splines: a B-spline whose coefficients are running sums of increments.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::curve::{check_increasing, map_ranked, share_of_way};
use crate::{Result, limits};

/// A polynomial in the position within one interval, with the constant term first.
pub(crate) type Polynomial = [f64; limits::DEGREE + 1];

/// The scale on which a spline is fitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// The spline gives log odds, and minimises log loss.
    #[default]
    Logit,
    /// The spline gives the value itself, and minimises squared error.
    Identity,
}

/// The B-splines on some knots, which continue outwards at their end spacing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Basis {
    pub knots: Vec<f64>,
    pub degree: usize,
}

impl Basis {
    pub(crate) fn intervals(&self) -> usize {
        self.knots.len() - 1
    }

    /// The number of B-splines. There is one increment fewer.
    pub(crate) fn size(&self) -> usize {
        self.intervals() + self.degree
    }

    /// Replaces each score with `at(interval, position in [0, 1])`.
    #[inline(always)]
    pub(crate) fn locate(&self, scores: &mut [f64], mut at: impl FnMut(usize, f64) -> f64) {
        let knots = &self.knots;
        map_ranked(&knots[1..knots.len() - 1], scores, |interval, score| {
            at(interval, share_of_way(knots[interval], score, knots[interval + 1]).clamp(0.0, 1.0))
        });
    }

    /// The B-splines `interval..=interval + degree` there, by the Cox-de Boor recursion.
    pub(crate) fn pieces(&self, interval: usize) -> Vec<Polynomial> {
        let (left, right) = (self.knots[interval], self.knots[interval + 1]);
        // Far knots count as merely very far, so that their differences stay finite.
        let local = |knot: usize| share_of_way(left, self.knots[knot], right).clamp(-1e150, 1e150);
        let last = self.intervals();
        let knot = |offset: isize| match interval as isize + offset {
            index @ ..0 => local(0) + index as f64 * (local(1) - local(0)),
            index if index as usize > last => {
                local(last) + (index as usize - last) as f64 * (local(last) - local(last - 1))
            }
            index => local(index as usize),
        };
        let mut pieces = vec![Polynomial::default(); self.degree + 1];
        pieces[0][0] = 1.0;
        for degree in 1..=self.degree {
            for index in (0..degree).rev() {
                let (from, to) =
                    (knot(index as isize + 1 - degree as isize), knot(index as isize + 1));
                let lower = std::mem::take(&mut pieces[index]);
                for power in 0..degree {
                    let scaled = lower[power] / (to - from);
                    pieces[index + 1][power] -= from * scaled;
                    pieces[index + 1][power + 1] += scaled;
                    pieces[index][power] += to * scaled;
                    pieces[index][power + 1] -= scaled;
                }
            }
        }
        pieces
    }

    /// Writes, row by row, how much of each increment a score has gained.
    #[cfg(feature = "python")]
    pub(crate) fn design(&self, mut scores: Vec<f64>, out: &mut [f64]) {
        let pieces: Vec<_> = (0..self.intervals()).map(|interval| self.pieces(interval)).collect();
        let mut rows = out.chunks_exact_mut(self.size() - 1);
        self.locate(&mut scores, |interval, position| {
            let row = rows.next().expect("one row a score");
            row[..interval].fill(1.0);
            row[interval..].fill(0.0);
            let mut later = 0.0;
            for (piece, share) in pieces[interval][1..].iter().zip(&mut row[interval..]).rev() {
                later += evaluate(piece, self.degree, position);
                *share = later;
            }
            position
        });
    }

    pub(crate) fn check(&self) -> Result<()> {
        limits::check("the number of knots", self.knots.len(), 2, limits::KNOTS)?;
        limits::check("degree", self.degree, 1, limits::DEGREE)?;
        check_increasing("knots", &self.knots)
    }
}

/// The polynomial of each interval, for B-spline pieces and their coefficients' increments.
pub(crate) fn combine(
    pieces: &[Vec<Polynomial>],
    intercept: f64,
    increments: &[f64],
) -> Vec<Polynomial> {
    let mut level = intercept;
    let combined = pieces.iter().enumerate().map(|(interval, pieces)| {
        let (mut sum, mut rise) = (Polynomial::default(), 0.0);
        sum[0] = level;
        for (piece, increment) in pieces[1..].iter().zip(&increments[interval..]) {
            rise += increment;
            sum.iter_mut().zip(piece).for_each(|(sum, term)| *sum += rise * term);
        }
        level += increments[interval];
        sum
    });
    combined.collect()
}

#[inline(always)]
pub(crate) fn evaluate(polynomial: &Polynomial, degree: usize, position: f64) -> f64 {
    polynomial[..=degree].iter().rev().fold(0.0, |sum, coefficient| sum * position + coefficient)
}

/// A non-decreasing spline, constant beyond its knots, before its link.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Spline {
    pub basis: Basis,
    pub intercept: f64,
    pub increments: Vec<f64>,
    #[serde(skip)]
    polynomials: OnceLock<Vec<Polynomial>>,
}

impl Spline {
    pub(crate) fn new(basis: Basis, intercept: f64, increments: Vec<f64>) -> Self {
        Self { basis, intercept, increments, polynomials: OnceLock::new() }
    }

    /// One for each interval.
    pub(super) fn polynomials(&self) -> &[Polynomial] {
        self.polynomials.get_or_init(|| {
            let pieces: Vec<_> =
                (0..self.basis.intervals()).map(|index| self.basis.pieces(index)).collect();
            combine(&pieces, self.intercept, &self.increments)
        })
    }

    pub(crate) fn apply(&self, values: &mut [f64]) {
        let (basis, polynomials) = (&self.basis, self.polynomials());
        basis.locate(values, |interval, at| evaluate(&polynomials[interval], basis.degree, at));
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.basis.check()?;
        let (have, need) = (self.increments.len(), self.basis.size() - 1);
        ensure!(have == need, Format, "a spline has {have} increments where its knots need {need}");
        ensure!(
            self.increments.iter().all(|&step| step >= 0.0),
            Format,
            "a spline's increment is negative"
        );
        super::check_coefficients("increments", self.increments.iter().chain([&self.intercept]))
    }
}
