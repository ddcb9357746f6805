//! Summaries of bounded size, for more rows than one machine holds.

use serde::{Deserialize, Serialize};

use crate::exec::{self, LANES, load, store};
use crate::input::{BLOCK, ClassSample, Sample};
use crate::measure::equal_width_bin;
use crate::{Error, Result, limits};

/// The usual bin counts (10, 15, 20, 25, 50, 100) divide this, so their edges are cell edges.
const EVEN_CELLS: usize = 12_000;
/// Within this of 0 or 1, cells also end at 64 points in each factor of two.
const TAIL: f64 = 1.0 / 64.0;
/// Closer still, they end only at the powers of two.
const FAR_TAIL: f64 = 1.0 / (1u64 << 32) as f64;

/// A count of tail edges at or below a distance from 0 or 1. Zero alone has count 0.
#[inline(always)]
fn tail_edges(distance: f64) -> usize {
    let (bits, far, near) = (distance.abs().to_bits(), FAR_TAIL.to_bits(), TAIL.to_bits());
    (u64::from(bits > 0) + (bits.min(far) >> 52) + ((bits.clamp(far, near) - far) >> 46)) as usize
}

/// Each of the three counts only rises with the probability, so their sum numbers the cells.
#[inline(always)]
fn cell_number(probability: f64, even_cell: usize) -> usize {
    even_cell + tail_edges(probability) + (tail_edges(1.0) - tail_edges(1.0 - probability))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Cell {
    non_events: f64,
    events: f64,
    score_sum: f64,
    low: f64,
    high: f64,
}

impl Cell {
    const EMPTY: Self = Self { non_events: 0.0, events: 0.0, score_sum: 0.0, low: 1.0, high: 0.0 };

    #[inline(always)]
    fn absorb(&mut self, other: &Self) {
        self.non_events += other.non_events;
        self.events += other.events;
        self.score_sum += other.score_sum;
        self.low = if other.low < self.low { other.low } else { self.low };
        self.high = if other.high > self.high { other.high } else { self.high };
    }

    fn weight(&self) -> f64 {
        self.non_events + self.events
    }
}

/// The occupied cells with their numbers, in order.
type Cells = Vec<(usize, Cell)>;

fn join(mut cells: Cells, more: &[(usize, Cell)]) -> Cells {
    cells.extend(more);
    cells.sort_by_key(|cell| cell.0);
    cells.dedup_by(|next, kept| {
        let same = next.0 == kept.0;
        if same {
            kept.1.absorb(&next.1);
        }
        same
    });
    cells
}

fn cells_of(sample: &Sample) -> Result<Cells> {
    let (count, unit) = (cell_number(1.0, EVEN_CELLS - 1) + 1, sample.weights.unit);
    let parts = exec::tasks_for(sample.len() / 16).min(8);
    let parts = sample.scan_in(parts, || vec![Cell::EMPTY; count], |cells, block| vectorized!(simd => {
        let mut even = [0.0; BLOCK];
        for (scores, even) in block.x.chunks(LANES).zip(even.chunks_exact_mut(LANES)) {
            store(equal_width_bin(load(simd, scores, 0.0), EVEN_CELLS as f64), even);
        }
        for ((x, y, w), even) in block.rows().zip(even) {
            let w = w * unit;
            let row = Cell { non_events: w * (1.0 - y), events: w * y, score_sum: w * x, low: x, high: x };
            cells[cell_number(x, even as i32 as usize)].absorb(&row);
        }
    }))?;
    let occupied = |cells: Vec<Cell>| {
        cells.into_iter().enumerate().filter(|cell| cell.1.weight() > 0.0).collect::<Cells>()
    };
    Ok(parts.into_iter().map(occupied).fold(Cells::new(), |all, part| join(all, &part)))
}

/// Counts, events and score sums on a fixed grid of about 17,000 cells a class.
///
/// ```
/// use calibre::{Sample, ScoreSummary};
///
/// let monday = ScoreSummary::of_binary(&Sample::forecasts(&[0.25, 0.25], &[0, 1])?)?;
/// let tuesday = ScoreSummary::of_binary(&Sample::forecasts(&[0.25], &[0])?)?;
/// assert_eq!(monday.merge(&tuesday)?.rows(0)?.weights, [2.0, 1.0]);
/// # Ok::<(), calibre::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScoreSummary {
    /// None while it is empty, one for binary scores, and otherwise one a class.
    columns: Vec<Cells>,
}

/// Rows that stand for a summary's: one for each cell and outcome, at the cell's mean score.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WeightedRows {
    /// 0 or 1.
    pub outcomes: Vec<i64>,
    /// In increasing order.
    pub scores: Vec<f64>,
    /// The total weight that each row stands for.
    pub weights: Vec<f64>,
}

impl ScoreSummary {
    /// Summarises binary probabilities.
    pub fn of_binary(sample: &Sample) -> Result<Self> {
        Self { columns: vec![cells_of(sample)?] }.checked()
    }

    /// Summarises each class against the rest, or only the positive one of two.
    pub fn of_classes(sample: &ClassSample) -> Result<Self> {
        if sample.classes() == 2 {
            return Self::of_binary(&sample.binary());
        }
        Self { columns: sample.map_classes(|_, class| cells_of(class))? }.checked()
    }

    /// The summary of both summaries' rows.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        if self.columns.is_empty() || other.columns.is_empty() {
            return Ok(if self.columns.is_empty() { other } else { self }.clone());
        }
        let (ours, theirs) = (self.n_classes(), other.n_classes());
        ensure!(
            ours == theirs,
            "a summary of {ours} classes cannot take in rows of {theirs} classes"
        );
        let columns =
            self.columns.iter().zip(&other.columns).map(|(cells, more)| join(cells.clone(), more));
        Self { columns: columns.collect() }.checked()
    }

    fn checked(self) -> Result<Self> {
        ensure!(
            self.total_weight().is_finite(),
            "sample_weight adds up past the largest float; rescale it"
        );
        Ok(self)
    }

    /// The number of classes, or 0 while it is empty.
    pub fn n_classes(&self) -> usize {
        if self.columns.len() == 1 { 2 } else { self.columns.len() }
    }

    /// The total weight, which without weights is the number of rows.
    pub fn total_weight(&self) -> f64 {
        self.columns.iter().take(1).flatten().map(|cell| cell.1.weight()).sum::<f64>() + 0.0
    }

    /// The weighted rows of one class against the rest. A binary summary has only column 0.
    pub fn rows(&self, column: usize) -> Result<WeightedRows> {
        ensure!(!self.columns.is_empty(), "the summary is empty; update it with some rows first");
        limits::check("the class", column, 0, self.columns.len() - 1)?;
        let mut rows = WeightedRows::default();
        for (_, cell) in &self.columns[column] {
            // Within the cell's own range, so that rounding cannot move a tie across a bin's edge.
            let score = (cell.score_sum / cell.weight()).max(cell.low).min(cell.high);
            for (outcome, weight) in
                [(0, cell.non_events), (1, cell.events)].into_iter().filter(|row| row.1 > 0.0)
            {
                rows.outcomes.push(outcome);
                rows.scores.push(score);
                rows.weights.push(weight);
            }
        }
        Ok(rows)
    }

    /// Text to send to another process that runs the same release.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }

    /// Reads the text of [`Self::to_json`].
    pub fn from_json(text: &str) -> Result<Self> {
        serde_json::from_str(text)
            .map_err(|error| Error::Invalid(format!("the summary is damaged: {error}")))
    }
}
