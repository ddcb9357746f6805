//! The variances of many figures at once, where rows with like scores have the same influence.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{Cases, Influence, Variance, VarianceSum};
use crate::Result;
use crate::exec::{self, LANES, Lanes};
use crate::order::{Bin, Tie, by_group};

/// With this many units of equal weight, leverage changes a standard error by about 0.1%.
const MANY_UNITS: f64 = 500.0;

/// Cases gathered into cells of neighbouring scores.
pub(crate) struct Cells<'a> {
    cases: &'a Cases,
    /// Each stands at its mean score.
    pub cells: Vec<Tie>,
    /// Each cell's first row, and then the number of rows.
    starts: Vec<usize>,
    /// Unit after unit. Counted cases of one stratum are merged as if they were one unit.
    parts: Vec<Part>,
}

/// The rows that one unit has in one cell.
#[derive(Clone, Copy, Default)]
struct Part {
    weights: [f64; 2],
    /// One of the rows.
    row: u32,
    cell: u32,
    ends_unit: bool,
}

impl<'a> Cells<'a> {
    /// A cell starts at each of these rising scores.
    pub fn between(cases: &'a Cases, cuts: &[f64]) -> Result<Self> {
        let (rows, units) = (&cases.rows[..], &cases.units);
        let inner = cuts.iter().map(|&cut| rows.partition_point(|row| row.score < cut));
        let mut starts = Vec::from_iter([0].into_iter().chain(inner).chain([rows.len()]));
        starts.dedup();
        let ranges = || starts.windows(2).map(|pair| pair[0]..pair[1]);
        let cells = Vec::from_iter(ranges().map(|own| Bin::of(&rows[own], |row| row.into()).tie()));
        let part = |tie: &Tie, row: usize, cell| Part {
            weights: tie.by_outcome(),
            row: row as u32,
            cell,
            ends_unit: true,
        };
        if units.are_cases() && units.strata.is_none() {
            let parts = cells.iter().zip(0..).map(|(tie, cell)| part(tie, 0, cell)).collect();
            return Ok(Self { cases, cells, starts, parts });
        }
        exec::require_memory(rows.len(), 48)?;
        let each = ranges()
            .zip(0..)
            .flat_map(|(own, cell)| own.map(move |row| part(&rows[row], row, cell)));
        let (ids, count) = match (&units.clusters, &units.strata) {
            (Some(clusters), _) => (&clusters.ids, clusters.count),
            (None, Some(strata)) if units.are_cases() => (&strata.ids, strata.sizes.len()),
            _ => return Ok(Self { cases, cells, parts: each.collect(), starts }),
        };
        let (mut parts, ends) =
            by_group(ids, count, each.map(|part| Part { ends_unit: false, ..part }));
        ends.into_iter().for_each(|end| parts[end - 1].ends_unit = true);
        parts.dedup_by(|next, kept| {
            let is_same = !kept.ends_unit && kept.cell == next.cell;
            if is_same {
                *kept = Part {
                    weights: [0, 1].map(|outcome| kept.weights[outcome] + next.weights[outcome]),
                    ..*next
                };
            }
            is_same
        });
        Ok(Self { cases, cells, starts, parts })
    }

    /// As [`Cases::variance_of_mean`], for what each figure gets from each cell.
    pub fn variances<F: Sync>(
        &self,
        figures: &[F],
        change: impl Fn(&F, &Tie) -> [f64; 2] + Sync,
    ) -> Result<Vec<Variance>> {
        let (units, size) =
            (&self.cases.units, self.cells.iter().map(|cell| cell.weight).sum::<f64>());
        let work = figures.len() * (8 * self.cells.len() + self.parts.len());
        let effective_units = || {
            let weights = units.totals(self.cases.rows.iter().map(|row| row.weight / size));
            1.0 / weights.iter().map(|share| share * share).sum::<f64>()
        };
        if units.are_cases() || units.strata.is_some() || effective_units() < MANY_UNITS {
            return exec::map(figures, work, |figure| {
                let changes = Vec::from_iter(self.cells.iter().map(|cell| change(figure, cell)));
                let (mut sum, leverage) = (VarianceSum::new(units), [1.0 / size; 2]);
                sum.add(self.parts.iter().map(|&Part { weights, row, cell, .. }| Influence {
                    row: row as usize,
                    weights,
                    change: changes[cell as usize],
                    leverage,
                }));
                Ok(sum.finish())
            });
        }
        let count = units.count(self.cases.rows.len()) as f64;
        let variances = exec::map(figures.chunks(LANES), work, |figures| {
            let mut table = vec![[[0.0; LANES]; 2]; self.cells.len()];
            for (entry, cell) in table.iter_mut().zip(&self.cells) {
                for (lane, figure) in figures.iter().enumerate() {
                    [entry[0][lane], entry[1][lane]] = change(figure, cell);
                }
            }
            let [squares, fourths] = vectorized!(simd => self.powers(simd, &table));
            Ok(Vec::from_iter(
                (0..figures.len())
                    .map(|lane| Variance::of_many_units(count, squares[lane], fourths[lane])),
            ))
        })?;
        Ok(exec::concat(variances))
    }

    /// The sums of the squares and the fourth powers of the units' totals, for a figure in each lane.
    #[inline(always)]
    fn powers<S: Simd>(&self, simd: S, table: &[[[f64; LANES]; 2]]) -> [[f64; LANES]; 2] {
        let [mut total, mut squares, mut fourths] = [Lanes::splat(simd, 0.0); 3];
        for part in &self.parts {
            let [no, yes] = &table[part.cell as usize];
            total += Lanes::from_slice(simd, no)
                .mul_add(part.weights[0], Lanes::from_slice(simd, yes) * part.weights[1]);
            // A product and not a branch, since the processor cannot predict where a cluster ends.
            let finished = total * f64::from(part.ends_unit);
            let square = finished * finished;
            (squares, fourths, total) =
                (squares + square, square.mul_add(square, fourths), total - finished);
        }
        [squares.to_array(), fourths.to_array()]
    }

    /// As [`Cases::effective_size`], of the rows in some cells.
    pub fn effective_size(&self, cells: Range<usize>) -> Result<f64> {
        self.cases.effective_size(self.starts[cells.start]..self.starts[cells.end])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::{RowInfo, RowWeights};
    use crate::numeric::hash;
    use crate::sampling::Units;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn cells_have_the_variance_of_their_rows(count in 2usize..400, design in 0usize..5, seed: u64) {
            let count = if design == 4 { 20 * count + 3000 } else { count };
            let random = |row: usize, part: u64| hash(hash(seed, part), row as u64);
            let row = |row| Tie::of_row((row / 2) as f64, (random(row, 0) % 3) as f64 / 2.0, (1 + random(row, 1) % 5) as f64);
            let ids = Vec::from_iter((0..count as u32).map(|row| row % (count as u32).div_ceil(2)));
            let strata = Vec::from_iter(ids.iter().map(|id| id % 3));
            let mut info = RowInfo::independent(RowWeights::NONE);
            (info.clusters, info.strata) = ((design > 2).then_some(&ids[..]), (design == 2).then_some(&strata[..]));
            let units = Units::of_weighted(&info, Default::default(), count).unwrap();
            let cases = Cases { rows: (0..count).map(row).collect(), units: Units { weights_are_counts: units.are_cases() && design != 1, ..units } };
            let cuts = Vec::from_iter((0..11).map(|cut| f64::from(cut * cut)));
            let change = |&cut: &f64, row: &Tie| if row.score >= cut { [-0.3, 1.0 + cut] } else { [0.1, 0.0] };
            let found = Cells::between(&cases, &cuts).unwrap().variances(&cuts, change).unwrap();
            // With clusters, merging rows also moves the working model a little.
            let tolerance = [1e-9, 1e-9, 1e-9, 0.2, 0.003][design];
            for (cut, ours) in cuts.iter().zip(found) {
                let exact = cases.variance_of_mean(|row| change(cut, row)).value;
                prop_assert!(ours.value.total_cmp(&exact).is_eq() || (ours.value / exact - 1.0).abs() < tolerance);
            }
        }
    }
}
