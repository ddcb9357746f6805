//! Summaries of bounded size, for more rows than one machine holds.

use std::collections::BTreeMap;

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use crate::data::{BLOCK, By, Data, Forecasts, Task, WeightKind};
use crate::exec::{self, LANES, load, store};
use crate::measure::{brier_score, log_loss};
use crate::order::equal_width_bin;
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
type Occupied = Vec<(usize, Cell)>;

/// Sorts cells, and merges those of one number.
fn sort_and_merge(cells: &mut Occupied) {
    cells.sort_by_key(|cell| cell.0);
    cells.dedup_by(|next, kept| {
        let same = next.0 == kept.0;
        if same {
            kept.1.absorb(&next.1);
        }
        same
    });
}

/// One class's cells. New ones are appended and merged only now and then, so that adding a batch
/// takes amortised time in its own size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Occupied", into = "Occupied")]
struct Histogram {
    cells: Occupied,
    merged: usize,
}

impl Histogram {
    fn add(&mut self, more: &[(usize, Cell)]) {
        self.cells.extend(more);
        if self.cells.len() > self.merged + self.merged / 4 + 64 {
            sort_and_merge(&mut self.cells);
            self.merged = self.cells.len();
            self.cells.shrink_to(self.merged + self.merged / 2);
        }
    }

    fn weight(&self) -> f64 {
        self.cells.iter().map(|cell| cell.1.weight()).sum()
    }
}

impl From<Occupied> for Histogram {
    fn from(cells: Occupied) -> Self {
        Self { merged: cells.len(), cells }
    }
}

impl From<Histogram> for Occupied {
    fn from(Histogram { mut cells, .. }: Histogram) -> Self {
        sort_and_merge(&mut cells);
        cells
    }
}

fn cells_of(sample: &Forecasts) -> Result<Histogram> {
    let (count, unit) = (cell_number(1.0, EVEN_CELLS - 1) + 1, sample.info.weights.unit);
    let epsilon = sample.scores.epsilon;
    let parts = exec::tasks_for(sample.len() / 16).min(8);
    // A few rows are listed. Clearing and searching a whole grid would cost more.
    let is_few = sample.len() < count / 8;
    let start = || (vec![Cell::EMPTY; if is_few { 0 } else { count }], Occupied::new());
    let parts = sample.scan_in(parts, start, |(cells, listed), block| vectorized!(simd => {
        let mut even = [0.0; BLOCK];
        for (scores, even) in block.x.chunks(LANES).zip(even.chunks_exact_mut(LANES)) {
            store(equal_width_bin(load(simd, scores, 0.0), EVEN_CELLS as f64, epsilon), even);
        }
        for ((x, y, w), even) in block.rows().zip(even) {
            let w = w * unit;
            let row = Cell { non_events: w * (1.0 - y), events: w * y, score_sum: w * x, low: x, high: x };
            let number = cell_number(x, even as i32 as usize);
            match cells.get_mut(number) {
                Some(cell) => cell.absorb(&row),
                None => listed.push((number, row)),
            }
        }
    }))?;
    let mut all = Occupied::new();
    for (cells, listed) in parts {
        all.extend(
            cells.into_iter().enumerate().filter(|cell| cell.1.weight() > 0.0).chain(listed),
        );
    }
    if !is_few {
        sort_and_merge(&mut all);
    }
    Ok(Histogram { cells: all, merged: 0 })
}

/// Counts, events and score sums on a fixed grid of about 17,000 cells a class.
///
/// ```
/// use calibre::{Data, Scores, stream::ScoreSummary};
///
/// let monday = ScoreSummary::of(&Data::new(Scores::probabilities(&[0.25, 0.25]), &[0, 1])?)?;
/// let tuesday = ScoreSummary::of(&Data::new(Scores::probabilities(&[0.25]), &[0])?)?;
/// assert_eq!(monday.merge(&tuesday)?.rows(0)?.weights.to_vec(), [2.0, 1.0]);
/// # Ok::<(), calibre::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScoreSummary {
    /// None while it is empty, one for binary scores, and otherwise one a class.
    columns: Vec<Histogram>,
    /// `None` while it is empty, and in text from before weights were declared.
    #[serde(default)]
    weight_kind: Option<WeightKind>,
    /// The coarsest machine epsilon of the scores.
    #[serde(default)]
    epsilon: f64,
    /// For more than two classes, or for the top label alone. The oldest text lacks it.
    #[serde(default)]
    top: Option<TopLabel>,
    /// If rows came in clusters, the same rows by their set of whole clusters.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    sets: BTreeMap<u32, ScoreSummary>,
    /// Whether those sets were made at random, for rows without groups.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    sets_are_random: bool,
    /// Of rows with sampling weights: how many were seen, and the events among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seen: Option<[f64; 2]>,
    /// The same rows by the JSON of their key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    keyed: BTreeMap<String, ScoreSummary>,
}

/// The top label's histogram, and the losses that need all of a row's classes.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct TopLabel {
    classes: usize,
    label: Histogram,
    /// The weighted sums of the log loss and of the Brier score.
    losses: [f64; 2],
}

impl TopLabel {
    fn of(data: &Data) -> Result<Self> {
        let label = data.map_slices(By::TopLabel, |_, slice| cells_of(slice))?.remove(0);
        let losses = [log_loss(data)?, brier_score(data)?].map(|mean| mean * label.weight());
        require_finite(losses)?;
        Ok(Self { classes: data.scores.classes(), label, losses })
    }
}

fn require_finite(sums: [f64; 2]) -> Result<()> {
    ensure!(
        sums.iter().all(|sum| sum.is_finite()),
        Unsuitable,
        "the weights or the weighted losses add up past the largest float; rescale them"
    );
    Ok(())
}

/// Rows that stand for a summary's: one for each cell and outcome, at the cell's mean score.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WeightedRows {
    /// 0 or 1, or a cell's rate where soft outcomes make its events no whole count.
    pub outcomes: Array1<f64>,
    /// In increasing order.
    pub scores: Array1<f64>,
    /// The total weight that each row stands for.
    pub weights: Array1<f64>,
    /// Counts only if the summary was given nothing else.
    pub weight_kind: WeightKind,
    /// For [`Scores::rounded_to`](crate::Scores::rounded_to), so that a score stays on its edge.
    pub epsilon: f64,
}

impl ScoreSummary {
    /// Summarises binary forecasts, or each class against the rest.
    pub fn of(data: &Data) -> Result<Self> {
        let by = if data.task() == Task::Binary { By::Whole } else { By::Class };
        exec::require_memory(
            data.scores.classes() * data.len().min(20_000),
            2 * size_of::<(usize, Cell)>(),
        )?;
        let columns = data.map_slices(by, |_, slice| cells_of(slice))?;
        let top = (data.task() != Task::Binary).then(|| TopLabel::of(data)).transpose()?;
        Self::of_parts(data, columns, top)
    }

    /// Keeps only the top label, the log loss and the Brier score, whatever the number of classes.
    pub fn of_top_label(data: &Data) -> Result<Self> {
        Self::of_parts(data, Vec::new(), Some(TopLabel::of(data)?))
    }

    fn of_parts(data: &Data, columns: Vec<Histogram>, top: Option<TopLabel>) -> Result<Self> {
        ensure!(
            data.info.censoring.is_none(),
            Unsuitable,
            "a summary cannot take censored outcomes"
        );
        let epsilon = data.scores.read_as_probabilities()?.epsilon;
        Ok(Self { columns, weight_kind: Some(data.weight_kind()), epsilon, top, ..Self::default() })
    }

    /// With the summaries of its sets and its keys, where `of` summarises some rows.
    ///
    /// `sets` gives each row one of a few numbers, which is the same for all rows of a cluster in
    /// every batch. The sets are then independent units, so they show the noise however many clusters
    /// there are (the random groups of Wolter 2007). Rows with sampling weights get sets at random.
    pub fn with_parts(
        data: &Data,
        sets: Option<&[u32]>,
        keys: Option<(&[String], &[u32])>,
        of: fn(&Data) -> Result<Self>,
    ) -> Result<Self> {
        let mut whole = of(data)?;
        let at_random = (sets.is_none() && data.weight_kind() == WeightKind::Sampling)
            .then(|| {
                let content = |row| data.scores.table.get(row, 0).to_bits();
                exec::from_fn(data.len(), |row| {
                    (crate::numeric::hash(crate::numeric::hash(0, row as u64), content(row))
                        % u64::from(Self::SETS)) as u32
                })
            })
            .transpose()?;
        let sets = sets.or(at_random.as_deref());
        let add_sets = |own: &mut Self, data: &Data, sets: &[u32]| {
            let each = data.map_slices_of_data(By::Group(sets), |set, sample, rows| {
                let seen = sample.sum(|block| [block.y.len() as f64, block.y.iter().sum()])?;
                Ok(((set as u32, of(rows.expect("a group has whole rows"))?.coarsened()), seen))
            })?;
            own.sets_are_random = at_random.is_some();
            own.seen = (data.weight_kind() == WeightKind::Sampling)
                .then(|| [0, 1].map(|at| each.iter().map(|set| set.1[at]).sum()));
            own.sets = each.into_iter().map(|set| set.0).collect();
            Result::Ok(())
        };
        sets.map(|sets| add_sets(&mut whole, data, sets)).transpose()?;
        if let Some((keys, codes)) = keys {
            ensure!(
                codes.iter().all(|&code| (code as usize) < keys.len()),
                Shape,
                "a row has a key that is not listed"
            );
            // As clusters, the sets follow their rows into each key's copy.
            let mut with_sets = *data;
            with_sets.info.clusters = sets;
            let each = with_sets.map_slices_of_data(By::Group(codes), |code, _, rows| {
                let rows = rows.expect("a group has whole rows");
                let mut own = of(rows)?;
                rows.info.clusters.map(|sets| add_sets(&mut own, rows, sets)).transpose()?;
                Ok((keys[code].clone(), own))
            })?;
            whole.keyed = each.into_iter().collect();
        }
        Ok(whole)
    }

    /// How many sets there are, which leaves the tests some thirty degrees of freedom.
    pub const SETS: u32 = 32;

    /// With as many cells joined as there are sets, so that all the sets take one summary's memory.
    fn coarsened(mut self) -> Self {
        for histogram in self.columns.iter_mut().chain(self.top.as_mut().map(|top| &mut top.label))
        {
            // Certain forecasts keep cells of their own.
            let is_inside = |cell: &Cell| cell.high > 0.0 && cell.low < 1.0;
            histogram
                .cells
                .iter_mut()
                .filter(|cell| is_inside(&cell.1))
                .for_each(|cell| cell.0 = cell.0 / Self::SETS as usize + 1);
            sort_and_merge(&mut histogram.cells);
        }
        self
    }

    /// Each key with the summary of its rows.
    pub fn keyed(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.keyed.iter().map(|(key, own)| (&key[..], own))
    }

    /// Of rows with sampling weights and no clusters: how many there were, and their events.
    pub fn seen(&self) -> Option<[f64; 2]> {
        self.seen
    }

    /// Whether its rows came with groups.
    pub fn has_groups(&self) -> bool {
        !self.sets.is_empty() && !self.sets_are_random
    }

    /// The summary of each set of clusters, if it has any.
    pub fn sets(&self) -> impl Iterator<Item = &Self> {
        self.sets.values()
    }

    /// The summary of both summaries' rows.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        exec::require_memory(self.cells() + other.cells(), 2 * size_of::<(usize, Cell)>())?;
        let mut merged = self.clone();
        merged.absorb(other)?;
        Ok(merged)
    }

    /// Adds another summary's rows, in time proportional to its size. An error changes nothing.
    pub fn absorb(&mut self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.n_classes(), other.n_classes());
        ensure!(
            ours == theirs || ours == 0 || theirs == 0,
            Shape,
            "a summary of {ours} classes cannot take in rows of {theirs} classes"
        );
        ensure!(
            ours == 0 || theirs == 0 || self.columns.len() == other.columns.len(),
            Shape,
            "a summary of the top label and one of every class cannot be joined"
        );
        let is_joined = ours > 0 && theirs > 0;

        ensure!(
            !is_joined
                || (self.has_groups(), self.keyed.is_empty())
                    == (other.has_groups(), other.keyed.is_empty()),
            Shape,
            "some of the rows have groups or keys, and others lack them; pass groups, and by, with every batch or with none"
        );
        let new_keys = other.keyed.keys().filter(|key| !self.keyed.contains_key(*key)).count();
        limits::check(
            "the number of keys of a summary",
            self.keyed.len() + new_keys,
            0,
            limits::KEYS,
        )?;
        let losses = |summary: &Self| {
            summary.top.as_ref().map_or(0.0, |top| top.losses[0].max(top.losses[1]))
        };
        require_finite([self.total_weight() + other.total_weight(), losses(self) + losses(other)])?;
        exec::require_memory(self.cells() + 2 * other.cells(), size_of::<(usize, Cell)>())?;
        match (&mut self.top, &other.top) {
            (top, more) if ours == 0 => top.clone_from(more),
            (Some(top), Some(more)) => {
                top.label.add(&more.label.cells);
                crate::numeric::add_into(&mut top.losses, &more.losses);
            }
            (top, _) if theirs > 0 => *top = None,
            _ => {}
        }
        self.columns.resize_with(self.columns.len().max(other.columns.len()), Histogram::default);
        self.columns
            .iter_mut()
            .zip(&other.columns)
            .for_each(|(histogram, more)| histogram.add(&more.cells));
        (self.weight_kind, self.epsilon) =
            (self.weight_kind.max(other.weight_kind), self.epsilon.max(other.epsilon));
        let is_mixed = is_joined && self.seen.is_some() != other.seen.is_some();
        let add = |new: [f64; 2]| [0, 1].map(|at| new[at] + self.seen.map_or(0.0, |old| old[at]));
        self.seen = other.seen.map(add).or(self.seen).filter(|_| !is_mixed);
        self.sets_are_random |= other.sets_are_random;
        if is_mixed && self.sets_are_random {
            // Sets of only some of the rows would show nothing.
            (self.sets_are_random, self.sets) = Default::default();
        } else {
            other
                .sets
                .iter()
                .try_for_each(|(&set, more)| self.sets.entry(set).or_default().absorb(more))?;
        }
        other
            .keyed
            .iter()
            .try_for_each(|(key, more)| self.keyed.entry(key.clone()).or_default().absorb(more))
    }

    fn cells(&self) -> usize {
        self.columns.iter().map(|histogram| histogram.cells.len()).sum()
    }

    /// The number of classes, or 0 while it is empty.
    pub fn n_classes(&self) -> usize {
        self.top
            .as_ref()
            .map_or(if self.columns.len() == 1 { 2 } else { self.columns.len() }, |top| top.classes)
    }

    /// The total weight, which without weights is the number of rows.
    pub fn total_weight(&self) -> f64 {
        self.columns
            .first()
            .or(self.top.as_ref().map(|top| &top.label))
            .map_or(0.0, Histogram::weight)
    }

    /// The exact mean log loss and Brier score, of more than two classes or of a top-label summary.
    pub fn mean_losses(&self) -> Option<[f64; 2]> {
        self.top.as_ref().map(|top| top.losses.map(|sum| sum / top.label.weight()))
    }

    /// The weighted rows of the top label, where [`Self::mean_losses`] has a value.
    pub fn top_label_rows(&self) -> Result<WeightedRows> {
        let Some(top) = &self.top else {
            refuse!(
                Shape,
                "the summary has no top label: it is empty, or has rows from release 0.1"
            )
        };
        Ok(self.rows_of(&top.label))
    }

    /// The weighted rows of one class against the rest. A binary summary has only column 0.
    pub fn rows(&self, column: usize) -> Result<WeightedRows> {
        ensure!(
            !self.columns.is_empty(),
            Shape,
            "the summary is empty; update it with some rows first"
        );
        limits::check("the class", column, 0, self.columns.len() - 1)?;
        Ok(self.rows_of(&self.columns[column]))
    }

    fn rows_of(&self, histogram: &Histogram) -> WeightedRows {
        let are_counts = self.weight_kind == Some(WeightKind::Counts);
        let mut rows: (Vec<f64>, Vec<f64>, Vec<f64>) = Default::default();
        for (_, cell) in &Occupied::from(histogram.clone()) {
            // Within the cell's own range, so that rounding cannot move a tie across a bin's edge.
            let score = (cell.score_sum / cell.weight()).max(cell.low).min(cell.high);
            let whole = |weight: f64| if are_counts { weight.round() } else { weight };
            if (whole(cell.events) - cell.events).abs() > 1e-9 * cell.events {
                rows.extend([(cell.events / cell.weight(), score, whole(cell.weight()))]);
            } else {
                let parts =
                    [(0.0, score, whole(cell.non_events)), (1.0, score, whole(cell.events))];
                rows.extend(parts.into_iter().filter(|row| row.2 > 0.0));
            }
        }
        let weight_kind = if are_counts { WeightKind::Counts } else { WeightKind::Pooled };
        WeightedRows {
            outcomes: rows.0.into(),
            scores: rows.1.into(),
            weights: rows.2.into(),
            weight_kind,
            epsilon: self.epsilon,
        }
    }

    /// Whether saved cells are ones that rows could have left.
    pub(crate) fn check(&self) -> Result<()> {
        let is_valid = |(_, cell): &(usize, Cell)| {
            cell.events.min(cell.non_events) >= 0.0
                && cell.weight() > 0.0
                && [0.0, cell.low, cell.high, 1.0].is_sorted()
        };
        let mut histograms = self.columns.iter().chain(self.top.as_ref().map(|top| &top.label));
        let has_classes = self.top.as_ref().is_none_or(|top| {
            (2..=limits::CLASSES).contains(&top.classes)
                && [0, top.classes].contains(&self.columns.len())
                && top.losses.iter().all(|&loss| loss >= -1e-9 * top.label.weight())
        });
        ensure!(
            has_classes
                && histograms
                    .all(|histogram| !histogram.cells.is_empty()
                        && histogram.cells.iter().all(is_valid)),
            Format,
            "its cells are not valid"
        );
        let parts = || self.sets().chain(self.keyed.values());
        let shape = |one: &Self| (one.n_classes(), one.columns.len(), one.top.is_some());
        ensure!(
            self.sets().all(|set| set.sets.is_empty())
                && parts().all(|part| part.keyed.is_empty() && shape(part) == shape(self)),
            Format,
            "its sets of groups are not valid"
        );
        parts().try_for_each(Self::check)
    }

    /// The summary as text.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }

    /// Reads the text of [`Self::to_json`].
    pub fn from_json(text: &str) -> Result<Self> {
        let mut summary: Self = serde_json::from_str(text)
            .map_err(|error| Error::Format(cause!("the summary is damaged: {error}")))?;
        if summary.weight_kind.is_none() && !summary.columns.is_empty() {
            // Whole numbers were counts in the release that did not say.
            let is_whole =
                |(_, cell): &(usize, Cell)| cell.events.fract() + cell.non_events.fract() == 0.0;
            let are_whole =
                summary.columns.iter().flat_map(|histogram| &histogram.cells).all(is_whole);
            summary.weight_kind =
                Some(if are_whole { WeightKind::Counts } else { WeightKind::Pooled });
        }
        Ok(summary)
    }
}
