//! The noise in many figures at once, where rows with like scores have the same influence.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{Bin, Cases, Noise, Tie, Units, by_group};
use crate::Result;
use crate::exec::{self, LANES, Lanes};

/// Cases pooled into cells of neighbouring scores.
pub(crate) struct Pooled<'a> {
    cases: &'a Cases,
    /// Each stands at its mean score.
    pub cells: Vec<Tie>,
    /// Each cell's first row, and then the number of rows.
    starts: Vec<usize>,
    /// What each unit has in each cell, unit after unit. Counted cases need none.
    shares: Vec<Share>,
}

#[derive(Clone, Copy, Default)]
struct Share {
    others: f64,
    events: f64,
    cell: u32,
    ends_unit: bool,
}

impl<'a> Pooled<'a> {
    /// A cell starts at each of these rising scores.
    pub fn between(cases: &'a Cases, cuts: &[f64]) -> Result<Self> {
        let rows = &cases.rows[..];
        let inner = cuts.iter().map(|&cut| rows.partition_point(|row| row.score < cut));
        let mut starts = Vec::from_iter([0].into_iter().chain(inner).chain([rows.len()]));
        starts.dedup();
        let ranges = || starts.windows(2).map(|pair| pair[0]..pair[1]);
        let cells = ranges().map(|own| Bin::of(&rows[own], |row| row.into()).tie()).collect();
        let shares = ranges().zip(0..).flat_map(|(own, cell)| {
            rows[own].iter().map(move |row| Share {
                others: row.weight - row.events,
                events: row.events,
                cell,
                ends_unit: true,
            })
        });
        exec::require_memory(
            rows.len(),
            if matches!(cases.units, Units::Counted) { 0 } else { 40 },
        )?;
        let shares = match &cases.units {
            Units::Counted => Vec::new(),
            Units::Rows => shares.collect(),
            Units::Clusters(ids, count) => {
                let (mut shares, ends) =
                    by_group(ids, *count, shares.map(|share| Share { ends_unit: false, ..share }));
                ends.into_iter().for_each(|end| shares[end - 1].ends_unit = true);
                shares.dedup_by(|next, kept| {
                    let is_same = !kept.ends_unit && kept.cell == next.cell;
                    if is_same {
                        *kept = Share {
                            others: kept.others + next.others,
                            events: kept.events + next.events,
                            ..*next
                        };
                    }
                    is_same
                });
                shares
            }
        };
        Ok(Self { cases, cells, starts, shares })
    }

    /// As [`Cases::noise`], for each figure's influence on each cell.
    pub fn noises<F: Sync>(
        &self,
        figures: &[F],
        influence: impl Fn(&F, &Tie) -> [f64; 2] + Sync,
    ) -> Result<Vec<Noise>> {
        let work = figures.len() * (8 * self.cells.len() + self.shares.len() / 4);
        let units = match self.cases.units {
            Units::Counted => {
                return exec::map(figures, work, |figure| {
                    let terms = self
                        .cells
                        .iter()
                        .map(|cell| (cell.weight, cell.events, influence(figure, cell)));
                    Ok(Units::Counted.noise(0, self.cells.len(), terms))
                });
            }
            Units::Rows => self.cases.rows.len(),
            Units::Clusters(_, count) => count,
        };
        let parts = exec::map(figures.chunks(LANES), work, |figures| {
            let mut table = vec![[[0.0; LANES]; 2]; self.cells.len()];
            for (entry, cell) in table.iter_mut().zip(&self.cells) {
                for (lane, figure) in figures.iter().enumerate() {
                    [entry[0][lane], entry[1][lane]] = influence(figure, cell);
                }
            }
            let [squares, fourths] = vectorized!(simd => self.powers(simd, &table));
            Ok(Vec::from_iter(
                (0..figures.len())
                    .map(|lane| Noise::of_units(squares[lane], fourths[lane], units as f64)),
            ))
        })?;
        Ok(exec::concat(parts))
    }

    /// The sums of the squares and the fourth powers of the units' totals, for a figure in each lane.
    #[inline(always)]
    fn powers<S: Simd>(&self, simd: S, table: &[[[f64; LANES]; 2]]) -> [[f64; LANES]; 2] {
        let [mut total, mut squares, mut fourths] = [Lanes::splat(simd, 0.0); 3];
        for share in &self.shares {
            let [no, yes] = &table[share.cell as usize];
            total += Lanes::from_slice(simd, no)
                .mul_add(share.others, Lanes::from_slice(simd, yes) * share.events);
            // By arithmetic, since where a cluster ends cannot be foreseen.
            let finished = total * f64::from(share.ends_unit);
            let square = finished * finished;
            (squares, fourths, total) =
                (squares + square, square.mul_add(square, fourths), total - finished);
        }
        [squares.to_array(), fourths.to_array()]
    }

    /// As [`Cases::effective_size`], of the rows in some cells.
    pub fn effective_size(&self, cells: Range<usize>) -> f64 {
        self.cases.effective_size(self.starts[cells.start]..self.starts[cells.end])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::numeric::hash;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn cells_have_the_noise_of_their_rows(count in 2usize..400, clusters in 0usize..30, seed: u64) {
            let random = |row: usize, part: u64| hash(hash(seed, part), row as u64);
            let row = |row| Tie::of_row((row / 2) as f64, (random(row, 0) % 3) as f64 / 2.0, (1 + random(row, 1) % 5) as f64);
            let ids = (0..count).map(|row| (random(row, 2) % clusters.max(1) as u64) as u32).collect();
            let units = match clusters {
                0 => Units::Counted,
                1 => Units::Rows,
                _ => Units::new(&crate::data::RowWeights::NONE, Some(ids)).unwrap(),
            };
            let cases = Cases { rows: (0..count).map(row).collect(), units };
            let cuts = Vec::from_iter((0..11).map(|cut| f64::from(cut * cut)));
            let influence = |&cut: &f64, row: &Tie| if row.score >= cut { [-0.3, 1.0 + cut] } else { [0.1, 0.0] };
            let found = Pooled::between(&cases, &cuts).unwrap().noises(&cuts, influence).unwrap();
            for (cut, ours) in cuts.iter().zip(found) {
                let exact = cases.noise(|_, row| influence(cut, row));
                let is_close = |a: f64, b: f64| a.total_cmp(&b).is_eq() || (a / b - 1.0).abs() < 1e-9;
                prop_assert!(is_close(ours.variance, exact.variance) && is_close(ours.freedom, exact.freedom));
            }
        }
    }
}
