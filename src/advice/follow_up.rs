//! Censoring weights for calls that look inside segments.
//!
//! If one site was followed for longer than another, a shared curve gives one too many events and
//! the other too few. So each feature that censoring depends on gets curves of its own.

use std::collections::HashMap;

use crate::data::{Censoring, CensoringDesign, Features, FollowUp};
use crate::map::Encoding;
use crate::sampling::censoring_hazards;
use crate::{Error, Result};

/// A number is cut at its quartiles, and levels with fewer rows than this share a curve.
const RANGES: usize = 4;
const LEAST_ROWS: f64 = 100.0;
/// Crossing more features than this would leave too few rows for a curve.
const MOST_FEATURES: usize = 3;
/// The chance of taking a feature that censoring does not depend on, which costs only precision.
const ALPHA: f64 = 0.001;

impl Censoring {
    /// As [`Censoring::new`], where censoring may also depend on up to three of the features.
    /// They are chosen one at a time, by log-rank tests of each level against the rest.
    pub fn by_features(
        follow_up: FollowUp,
        design: CensoringDesign,
        features: &Features,
    ) -> Result<Self> {
        let (mut censoring, rows) = (Self::new(follow_up, design)?, follow_up.times.len());
        features.require_rows(rows)?;
        let (mut groups, mut names) = (design.groups.map_or(vec![0; rows], Vec::from), Vec::new());
        while let Some((name, codes)) = censoring.most_uneven(features)? {
            let mut numbers = HashMap::new();
            for (group, code) in groups.iter_mut().zip(codes) {
                let next = numbers.len() as u32;
                *group = *numbers.entry((*group, code)).or_insert(next);
            }
            names.push(name);
            match Self::new(follow_up, CensoringDesign { groups: Some(&groups), ..design }) {
                Ok(finer) if names.len() <= MOST_FEATURES => censoring = finer,
                Err(error) if !matches!(error, Error::Unsuitable(_)) => return Err(error),
                _ => refuse!(
                    Unsuitable,
                    "follow-up differs by the features {names:?}, and too few rows of some of their values reach the horizon; choose an earlier one, or leave out those rows or features"
                ),
            }
        }
        Ok(censoring)
    }

    /// The name and the codes of the feature that these curves fit worst, if that is beyond chance.
    fn most_uneven(&self, features: &Features) -> Result<Option<(String, Vec<u32>)>> {
        let (given, mut worst) = (&self.0.given, (0.0, None));
        let mut terms = vec![[0.0; 2]; given.len()];
        for cell in self.0.timeline.chunk_by(|a, b| a.cell == b.cell) {
            censoring_hazards(cell, given, |exit, hazard| {
                let (weight, censored) = (given[exit.row as usize], f64::from(exit.is_censored));
                // The observed and the expected count both estimate the variance, and either can be tiny.
                terms[exit.row as usize] =
                    [weight * (censored - hazard), weight * weight * 0.5 * (censored + hazard)];
            });
        }
        for (name, values) in &features.columns {
            let encoding =
                Encoding::of(name, values, |row| f64::from(given[row] > 0.0), RANGES, LEAST_ROWS)?;
            let codes = encoding.reader(values)?.all(given.len())?;
            let mut sums = vec![[0.0; 2]; encoding.unseen() as usize + 1];
            codes
                .iter()
                .zip(&terms)
                .for_each(|(&code, term)| crate::numeric::add_into(&mut sums[code as usize], term));
            // A normal's square passes `2 ln(tests / ALPHA)` with a chance under `ALPHA / tests`.
            let bound = 2.0 * ((sums.len() * features.columns.len()) as f64 / ALPHA).ln();
            let excess =
                sums.iter().map(|[sum, variance]| sum * sum / variance - bound).fold(0.0, f64::max);
            if excess > worst.0 {
                worst = (excess, Some((name.to_string(), codes)));
            }
        }
        Ok(worst.1)
    }
}
