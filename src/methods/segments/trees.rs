//! Newton boosting of shallow trees over binned columns (Friedman 2001; Chen & Guestrin 2016).

use super::rows::OneVsRest;
use crate::map::{BATCH, OTHER_BIN, Tree};
use crate::numeric::hash;
use crate::{Result, exec};

/// XGBoost's lambda: a leaf's value is `-gradient / (curvature + RIDGE)`. It also shrinks the
/// levels' means before they are ordered.
const RIDGE: f64 = 20.0;
/// What a split must gain for each level that it orders.
const LEVEL_PENALTY: f64 = 0.4;
/// A tree learns from a fresh sample of about this many rows, if there are more.
const MOST_ROWS: usize = 200_000;

/// A gradient and a curvature.
type Sums = [f64; 2];
/// For each column, the sums of each bin.
type Histogram = Vec<[Sums; 64]>;

#[derive(Clone, Copy)]
pub(super) struct TreeOptions {
    pub depth: usize,
    pub rate: f64,
    pub seed: u64,
}

/// One fold's trees so far.
pub(super) struct Booster {
    fold: usize,
    options: TreeOptions,
    /// Of every row, held out or not.
    pub log_odds: Vec<f64>,
    pub trees: Vec<Tree>,
}

#[derive(Clone, Copy)]
struct Row {
    index: u32,
    own_code: u8,
    sums: [f32; 2],
}

impl Booster {
    pub fn new(fold: usize, options: TreeOptions, log_odds: Vec<f64>) -> Self {
        Self { fold, options, log_odds, trees: Vec::new() }
    }

    pub fn grow(&mut self, problem: &OneVsRest, count: usize) -> Result<()> {
        let width = problem.table.width;
        let mut bits = vec![[0; BATCH]; width + 1];
        for _ in 0..count {
            exec::checkpoint()?;
            let mut rows = self.draw_rows(problem);
            let inner = (1 << self.options.depth) - 1;
            let mut tree = Tree { splits: vec![(0, 0); inner], values: vec![0.0; 2 * inner + 1] };
            let histogram = histogram(problem, &rows);
            self.split(problem, &mut tree, 0, &mut rows, histogram);
            vectorized!(simd => for (batch, sums) in self.log_odds.chunks_mut(BATCH).enumerate() {
                let bins = &problem.table.bins[batch * BATCH * width..][..sums.len() * width];
                bits[width].iter_mut().zip(&problem.own_codes[batch * BATCH..]).for_each(|(bit, code)| *bit = 1 << (code & 63));
                for (column, bits) in bits[..width].iter_mut().enumerate() {
                    bits.iter_mut().zip(bins.chunks_exact(width)).for_each(|(bit, row)| *bit = 1 << (row[column] & 63));
                }
                tree.add(simd, &bits, sums);
            });
            self.trees.push(tree);
        }
        Ok(())
    }

    /// All the training rows, or a sample of runs of them. They are in hash order, so runs are random.
    fn draw_rows(&self, problem: &OneVsRest) -> Vec<Row> {
        let (table, fold_seed) = (problem.table, hash(self.options.seed, self.fold as u64));
        let tree_seed = hash(fold_seed, self.trees.len() as u64);
        let share = (MOST_ROWS as f64 / table.len() as f64).min(1.0);
        let mut rows = Vec::with_capacity((share * table.len() as f64) as usize);
        let runs = table.training(self.fold).into_iter().flat_map(|rows| exec::chunks(rows, BATCH));
        for run in
            runs.filter(|run| (hash(tree_seed, run.start as u64) as f64) <= share * u64::MAX as f64)
        {
            let [mut gradients, mut curvatures] = [[0.0; BATCH]; 2];
            let logits = &self.log_odds[run.clone()];
            problem.loss(run.start, logits, Some([&mut gradients, &mut curvatures]));
            let sums = gradients.iter().zip(&curvatures).map(|(&g, &h)| [g as f32, h as f32]);
            rows.extend(run.zip(sums).map(|(row, sums)| Row {
                index: row as u32,
                own_code: problem.own_codes[row],
                sums,
            }));
        }
        rows
    }

    /// Fills in a node and those under it.
    fn split(
        &self,
        problem: &OneVsRest,
        tree: &mut Tree,
        node: usize,
        rows: &mut [Row],
        mut whole: Histogram,
    ) {
        let (column, bins) = best_split(problem, &whole);
        let side = |second: bool| {
            let own = (0..OTHER_BIN.into()).filter(|&bin: &usize| (bins >> bin & 1 == 1) == second);
            own.fold([0.0; 2], |sum, bin| add(sum, whole[column][bin]))
        };
        let (sides, children) = ([side(false), side(true)], [2 * node + 1, 2 * node + 2]);
        tree.splits[node] = (column, bins);
        if children[0] >= tree.splits.len() {
            for (child, [gradient, curvature]) in children.into_iter().zip(sides) {
                tree.values[child] = -self.options.rate * gradient / (curvature + RIDGE);
            }
        } else {
            let bin = |row: &Row| {
                *problem.table.row(row.index as usize).get(column).unwrap_or(&row.own_code)
            };
            let known = partition(rows, |row| bin(row) != OTHER_BIN);
            let (rows, others) = rows.split_at_mut(known);
            let count = partition(rows, |row| bins >> bin(row) & 1 == 0);
            let (first, second) = rows.split_at_mut(count);
            let is_first_smaller = first.len() < second.len();
            let smaller = histogram(problem, if is_first_smaller { first } else { second });
            subtract(&mut whole, &smaller);
            if !others.is_empty() {
                subtract(&mut whole, &histogram(problem, others));
            }
            let (of_first, of_second) =
                if is_first_smaller { (smaller, whole) } else { (whole, smaller) };
            self.split(problem, tree, children[0], first, of_first);
            self.split(problem, tree, children[1], second, of_second);
        }
        let share = (sides[1][1] / (sides[0][1] + sides[1][1]).max(1e-9)).clamp(0.0, 1.0);
        tree.values[node] =
            tree.values[children[0]] * (1.0 - share) + tree.values[children[1]] * share;
    }
}

fn add(a: Sums, b: Sums) -> Sums {
    [a[0] + b[0], a[1] + b[1]]
}

fn subtract(whole: &mut Histogram, part: &Histogram) {
    let sums = whole.as_flattened_mut().as_flattened_mut().iter_mut();
    vectorized!(_ => sums.zip(part.as_flattened().as_flattened()).for_each(|(sum, part)| *sum -= part));
}

/// Moves the rows that go first to the front, without a branch, and counts them.
fn partition(rows: &mut [Row], goes_first: impl Fn(&Row) -> bool) -> usize {
    let mut count = 0;
    for index in 0..rows.len() {
        let is_first = goes_first(&rows[index]);
        rows.swap(count, index);
        count += usize::from(is_first);
    }
    count
}

fn histogram(problem: &OneVsRest, rows: &[Row]) -> Histogram {
    let mut columns = vec![[[0.0; 2]; 64]; problem.table.width + 1];
    for row in rows {
        let (sums, own) = (
            row.sums.map(f64::from),
            &mut columns[problem.table.width][usize::from(row.own_code & 63)],
        );
        *own = add(*own, sums);
        for (column, &bin) in columns.iter_mut().zip(problem.table.row(row.index as usize)) {
            column[usize::from(bin & 63)] = add(column[usize::from(bin & 63)], sums);
        }
    }
    columns
}

/// The column, and the bins that go second. Categories are cut in the order of their means (Fisher 1958).
fn best_split(problem: &OneVsRest, histogram: &Histogram) -> (usize, u64) {
    let leaf_score = |[gradient, curvature]: Sums| gradient * gradient / (curvature + RIDGE);
    let (mut best, mut best_gain) = ((0, 0), 0.0);
    let mut order = Vec::with_capacity(64);
    for (column, (sums, encoding)) in histogram.iter().zip(&problem.encodings).enumerate() {
        let (ranges, bins) =
            (encoding.ranges(), (encoding.unseen() as usize).min(OTHER_BIN.into()));
        let total = sums[..bins].iter().copied().fold([0.0; 2], add);
        order.clear();
        order.extend(0..bins);
        // Levels sorted by their own means overfit, so such a split must gain more.
        let mut baseline = leaf_score(total);
        if ranges == 0 {
            let mean = total[0] / (total[1] + RIDGE);
            let keys: [f64; 64] = std::array::from_fn(|bin| {
                (sums[bin][0] - mean * sums[bin][1]) / (sums[bin][1] + RIDGE)
            });
            order.sort_unstable_by_key(|&bin| (crate::order::sort_key(keys[bin]), bin));
            baseline +=
                LEVEL_PENALTY * sums[..bins].iter().map(|sum| sum[1] / (sum[1] + 1.0)).sum::<f64>();
        }
        // Missing numbers are tried at each end.
        for _ in 0..=usize::from(ranges > 0 && bins > ranges) {
            let (mut second, mut chosen) = ([0.0; 2], 0u64);
            for &bin in order.iter().skip(1).rev() {
                (second, chosen) = (add(second, sums[bin]), chosen | 1 << bin);
                let gain = leaf_score(second)
                    + leaf_score([total[0] - second[0], total[1] - second[1]])
                    - baseline;
                if gain > best_gain + 1e-9 {
                    (best, best_gain) = ((column, chosen), gain);
                }
            }
            order.rotate_right(bins.min(1));
        }
    }
    best
}
