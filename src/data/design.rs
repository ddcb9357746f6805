//! How a whole sample was drawn. One group of its rows could not tell this by itself.

use foldhash::HashMap;

use super::{Names, RowInfo};
use crate::{Result, exec, limits};

/// The facts about a sample's design that its groups share.
#[derive(Clone, Debug, Default)]
pub(crate) struct Design {
    /// The independent units in each stratum: its clusters, or else its cases.
    pub stratum_sizes: Vec<f64>,
}

impl Design {
    pub fn of(info: &RowInfo, names: Names) -> Result<Self> {
        let Some(strata) = info.strata else { return Ok(Self::default()) };
        let count = strata.iter().max().map_or(0, |&last| last as usize + 1);
        limits::check("the number of strata", count, 1, limits::GROUPS)?;
        exec::require_memory(info.clusters.map_or(0, <[u32]>::len), 32)?;
        let (mut stratum_sizes, mut first_rows) = (vec![0.0; count], HashMap::default());
        for row in (0..strata.len()).filter(|&row| info.weights.get(row) > 0.0) {
            let Some(clusters) = info.clusters else {
                stratum_sizes[strata[row] as usize] += info.weights.cases(row);
                continue;
            };
            let first = *first_rows.entry(clusters[row]).or_insert(row);
            ensure!(
                strata[first] == strata[row],
                Unsuitable,
                "rows {first} and {row} have the same value of {0} but differ in {1}; a group lies \
                 within one stratum, so if its name recurs across strata, give {0} both columns",
                names.clusters,
                names.strata
            );
            stratum_sizes[strata[row] as usize] += f64::from(first == row);
        }
        Ok(Self { stratum_sizes })
    }
}
