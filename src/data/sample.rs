//! Binary scores with their targets and weights, read in checked blocks.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::ArrayView2;

use super::scores::clamp_to_unit;
use super::{BLOCK, Block, Column, RowInfo, RowWeights, ScoreKind, Scores, SummaryStatistics};

use crate::exec::{self, LANES};
use crate::{Result, limits, numeric};

/// What the targets of a binary sample may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Targets {
    /// The caller's labels, 0 and 1 or -1 and 1, or numbers in [0, 1].
    Outcomes,
    /// The same, but made by this crate, so that they cannot have been swapped with the scores.
    Soft,
    /// Any finite numbers.
    Real,
    /// Class numbers, of which this one is the event.
    Class(usize),
}

/// How far a label belongs to a class. It is a hat and not an equality, so that a soft
/// binary target `t` gives `1 - t` and `t`.
#[inline(always)]
pub(crate) fn membership(label: f64, class: f64) -> f64 {
    let share = 1.0 - (label - class).abs();
    if share > 0.0 { share } else { 0.0 }
}

/// Binary scores with their outcomes and weights, as kernels read them.
///
/// The values are checked during the first pass over them, so a bad one is reported
/// by the first function that is given the sample.
#[doc(hidden)]
#[derive(Debug)]
pub struct Sample<'a> {
    pub(crate) scores: Scores<'a>,
    pub(super) targets: Column<'a>,
    pub(crate) target_kind: Targets,
    pub(crate) info: RowInfo<'a>,
    /// Whether this is one class of several, whose tasks already keep the threads busy.
    pub(crate) is_one_of_many: bool,
    summary: OnceLock<SummaryStatistics>,
    /// Whether later passes can skip the checks, because the first had nothing to change.
    clean: OnceLock<bool>,
}

/// Rows of a sample that this crate owns: a fold, or a subsample.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rows {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub w: Vec<f64>,
}

impl Rows {
    pub fn push(&mut self, x: f64, y: f64, w: f64) {
        self.x.push(x);
        self.y.push(y);
        self.w.push(w);
    }

    pub fn sample(&self, kind: ScoreKind, targets: Targets) -> Sample<'_> {
        let weighted = self.w.iter().any(|&weight| weight != 1.0);
        let weights = RowWeights::rescaled(weighted.then_some(&self.w));
        Sample::of(
            Scores::new(&self.x[..], kind),
            self.y[..].into(),
            targets,
            RowInfo::independent(weights),
        )
    }
}

impl<'a> Sample<'a> {
    pub(crate) fn of(
        scores: Scores<'a>,
        targets: Column<'a>,
        target_kind: Targets,
        info: RowInfo<'a>,
    ) -> Self {
        let (summary, clean) = Default::default();
        let is_one_of_many = matches!(target_kind, Targets::Class(_));
        Self { scores, targets, target_kind, info, is_one_of_many, summary, clean }
    }

    /// The number of rows, those of weight zero included.
    pub(crate) fn len(&self) -> usize {
        self.scores.rows()
    }

    pub(crate) fn kind(&self) -> ScoreKind {
        self.scores.kind
    }

    pub(crate) fn summary(&self) -> Result<&SummaryStatistics> {
        if self.summary.get().is_none() {
            self.scan(|| (), |(), _| ())?;
        }
        let name = self.scores.names.scores;
        let all_masked =
            || crate::Error::Unsuitable(cause!("every row of {name} masks one of its two classes"));
        self.summary.get().ok_or_else(all_masked)
    }

    /// One pass in as many parts as suits a small state.
    pub(crate) fn scan<A: Send>(
        &self,
        start: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, &Block) + Sync,
    ) -> Result<Vec<A>> {
        self.scan_in(exec::tasks_for(self.len()), start, step)
    }

    /// Adds up `N` sums over the blocks.
    pub(crate) fn sum<const N: usize>(
        &self,
        terms: impl Fn(&Block) -> [f64; N] + Sync,
    ) -> Result<[f64; N]> {
        let add = |sums: &mut [f64; N], block: &Block| numeric::add_into(sums, &terms(block));
        Ok(numeric::sum_lists(self.scan(|| [0.0; N], add)?))
    }

    /// Folds the blocks of each of at most `parts` row ranges into a state of its own.
    pub(crate) fn scan_in<A: Send>(
        &self,
        parts: usize,
        start: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, &Block) + Sync,
    ) -> Result<Vec<A>> {
        self.scan_parts(exec::split(self.len(), parts).map(|rows| (rows, &start)), step)
    }

    /// As [`Self::scan_in`], with a part for each of the given states.
    pub(crate) fn scan_from<A: Send>(
        &self,
        states: Vec<A>,
        step: impl Fn(&mut A, &Block) + Sync,
    ) -> Result<Vec<A>> {
        let parts = exec::split(self.len(), states.len()).zip(states);
        self.scan_parts(parts.map(|(rows, state)| (rows, || state)), step)
    }

    fn scan_parts<A: Send>(
        &self,
        parts: impl Iterator<Item = (Range<usize>, impl FnOnce() -> A + Send)>,
        step: impl Fn(&mut A, &Block) + Sync,
    ) -> Result<Vec<A>> {
        let results = exec::map(parts, 2 * self.len(), |(rows, start)| {
            let mut state = start();
            let findings = self.scan_rows(rows, &mut |block| step(&mut state, block))?;
            Ok((state, findings))
        })?;
        let (states, findings): (Vec<A>, Vec<_>) = results.into_iter().unzip();
        let clean = findings.iter().all(|(_, clean)| *clean);
        if let Some(summary) =
            findings.into_iter().filter_map(|f| f.0).reduce(SummaryStatistics::merge)
        {
            if summary.signed && summary.unsigned {
                return Err(self.first_error());
            }
            self.require_unswapped(&summary)?;
            self.summary.get_or_init(|| summary);
            self.clean.get_or_init(|| clean);
        }
        Ok(states)
    }

    fn scan_rows(
        &self,
        rows: Range<usize>,
        step: &mut dyn FnMut(&Block),
    ) -> Result<(Option<SummaryStatistics>, bool)> {
        let (mut total, mut clean) = (None::<SummaryStatistics>, true);
        let (mut buffers, mut offsets) = ([[0.0; BLOCK]; 4], Vec::new());
        let mut canonical = Rows::default();
        for (index, rows) in exec::chunks(rows, BLOCK).enumerate() {
            if index % 256 == 255 {
                exec::checkpoint()?;
            }
            let block = self.read(rows, &mut buffers, &mut offsets);
            if block.x.is_empty() {
                continue;
            }
            let is_plain =
                |summary: &SummaryStatistics| !self.info.weights.are_given() && !summary.soft;
            if let (Some(true), Some(summary)) = (self.clean.get(), self.summary.get()) {
                step(&Block { is_plain: is_plain(summary), ..block });
                continue;
            }
            let mut summary = SummaryStatistics::of(&block, self.info.weights.are_given());
            if self.is_canonical(&summary) {
                step(&Block { is_plain: is_plain(&summary), ..block });
            } else {
                clean = false;
                summary = self
                    .canonicalize(&block, &summary, &mut canonical)
                    .ok_or_else(|| self.first_error())?;
                step(&Block {
                    x: &canonical.x,
                    y: &canonical.y,
                    is_plain: is_plain(&summary),
                    ..block
                });
            }
            total = Some(total.map_or(summary, |total| total.merge(summary)));
        }
        Ok((total, clean))
    }

    /// The weighted rows among `rows`, not yet checked.
    fn read<'b>(
        &'b self,
        rows: Range<usize>,
        buffers: &'b mut [[f64; BLOCK]; 4],
        offsets: &'b mut Vec<u16>,
    ) -> Block<'b> {
        let (first, len) = (rows.start, rows.len());
        let [x, y, w, spare] = buffers.each_mut().map(|buffer| &mut buffer[..len]);
        let (mut drops_rows, are_logits) =
            (self.info.weights.has_zeros, self.scores.given == ScoreKind::Logits);
        let borrow = |column: Column<'a>| Some(&column.as_slice()?[rows.clone()]);
        let x_in_place = borrow(self.scores.table.column(0))
            .filter(|_| self.scores.columns() == 1 && !drops_rows && !are_logits);
        if x_in_place.is_none() {
            self.scores.copy_binary(rows.clone(), x, spare);
        }
        self.copy_targets(rows.clone(), y);
        if are_logits && vectorized!(_ => x.iter().fold(false, |found, x| found | x.is_infinite()))
        {
            // A row with one class left teaches a fit nothing, unless that class is wrong.
            drops_rows |= !self.scores.are_converted();
            let masked = x.iter_mut().zip(&*y).filter(|(x, _)| x.is_infinite());
            masked
                .filter(|(x, y)| y.max(0.0) != f64::from(**x > 0.0))
                .for_each(|(x, _)| *x = f64::NAN);
        }
        if self.scores.are_converted() {
            numeric::to_probabilities(x);
        }
        let upcoming = [self.scores.table.column(0).place(rows.end), self.targets.place(rows.end)];
        let weights = self.info.weights.read(rows, spare);
        if !drops_rows {
            return Block { first, upcoming, ..Block::new(x_in_place.unwrap_or(x), y, weights) };
        }
        let mut kept = 0;
        offsets.resize(len, 0);
        for (row, &weight) in weights.iter().enumerate() {
            (x[kept], y[kept], w[kept], offsets[kept]) = (x[row], y[row], weight, row as u16);
            kept += usize::from((weight > 0.0) & !(are_logits & x[kept].is_infinite()));
        }
        Block {
            first,
            offsets: Some(&offsets[..kept]),
            upcoming,
            ..Block::new(&x[..kept], &y[..kept], &w[..kept])
        }
    }

    fn copy_targets(&self, rows: Range<usize>, out: &mut [f64]) {
        let Targets::Class(class) = self.target_kind else { return self.targets.copy(rows, out) };
        if let Column::U16(view) = self.targets
            && let Some(labels) = view.to_slice()
        {
            let pairs = out.iter_mut().zip(&labels[rows]);
            return vectorized!(_ => pairs.for_each(|(y, &label)| *y = f64::from(u64::from(label) == class as u64)));
        }
        self.targets.copy(rows, out);
        vectorized!(_ => out.iter_mut().for_each(|y| *y = membership(*y, class as f64)));
    }

    fn is_canonical(&self, summary: &SummaryStatistics) -> bool {
        let scores = match self.kind() {
            ScoreKind::Probabilities => 0.0..=1.0,
            kind => kind.range(),
        };
        let targets = match self.target_kind {
            Targets::Real => -limits::MAGNITUDE..=limits::MAGNITUDE,
            _ => 0.0..=1.0,
        };
        [summary.lowest, summary.highest].iter().all(|score| scores.contains(score))
            && [summary.lowest_target, summary.highest_target].iter().all(|y| targets.contains(y))
    }

    /// Clamps rounded probabilities and turns -1 into 0. Gives `None` if that is not enough.
    fn canonicalize(
        &self,
        block: &Block,
        summary: &SummaryStatistics,
        out: &mut Rows,
    ) -> Option<SummaryStatistics> {
        let allowed = self.kind().range();
        if !allowed.contains(&summary.lowest) || !allowed.contains(&summary.highest) {
            return None;
        }
        block.x.clone_into(&mut out.x);
        block.y.clone_into(&mut out.y);
        if self.kind() == ScoreKind::Probabilities {
            clamp_to_unit(&mut out.x);
        }
        let signed = summary.lowest_target == -1.0
            && self.target_kind != Targets::Real
            && out.y.iter().fold(true, |signed, y| signed & (y.abs() == 1.0));
        if signed {
            clamp_to_unit(&mut out.y);
        }
        let block = Block::new(&out.x, &out.y, block.w);
        let summary = SummaryStatistics::of(&block, self.info.weights.are_given());
        let unsigned = summary.unsigned && !signed;
        self.is_canonical(&summary).then_some(SummaryStatistics { signed, unsigned, ..summary })
    }

    /// Hands `step` the blocks of some rows, which a pass has already checked.
    pub(crate) fn pick(&self, rows: &[usize], mut step: impl FnMut(&Block)) -> Result<()> {
        let (table, columns) = (self.scores.table, self.scores.columns());
        let values =
            exec::concat((0..columns).map(|column| table.column(column).gather(rows)).collect());
        let view = ArrayView2::from_shape((columns, rows.len()), &values).expect("a value a row");
        let targets = self.targets.gather(rows);
        let weights = self
            .info
            .weights
            .are_given()
            .then(|| Vec::from_iter(rows.iter().map(|&row| self.info.weights.get(row))));
        let scores = self.scores.with_values(view.reversed_axes().into());
        let picked = Sample::of(
            scores,
            (&targets).into(),
            self.target_kind,
            RowInfo::independent(RowWeights::rescaled(weights.as_deref())),
        );
        picked.scan_rows(0..rows.len(), &mut step).map(drop)
    }

    /// The numbers of the rows that kernels see.
    pub(crate) fn kept_rows(&self) -> Result<Vec<usize>> {
        exec::require_memory(self.len(), 16)?;
        Ok(exec::concat(self.scan(Vec::new, |rows, block| rows.extend(block.row_numbers()))?))
    }

    /// The same rows with the scores unconverted, for a kernel that is exact on logits.
    pub(crate) fn as_given(&self) -> Self {
        let mut scores = self.scores;
        scores.kind = scores.given;
        Self::of(scores, self.targets, self.target_kind, self.info)
    }

    /// Writes the log odds of a block's rows. Logits are read again, since their probabilities may
    /// have been rounded to 0 or 1. Other scores give `ln((p + floor) / (1 - p + floor))`.
    pub(crate) fn log_odds(&self, block: &Block, floor: f64, out: &mut [f64]) {
        if self.scores.given != ScoreKind::Logits {
            return vectorized!(simd => for (p, out) in block.x.chunks(LANES).zip(out.chunks_mut(LANES)) {
                let p = exec::load(simd, p, 0.5);
                exec::store(numeric::ln(p + floor) - numeric::ln(numeric::one_minus(p) + floor), out);
            });
        }
        let [mut logits, mut spare] = [[0.0; BLOCK]; 2];
        let rows = block.first..self.len().min(block.first + BLOCK);
        self.scores.copy_binary(rows.clone(), &mut logits[..rows.len()], &mut spare);
        for (out, row) in out.iter_mut().zip(block.row_numbers()) {
            *out = logits[row - block.first].clamp(-limits::MAGNITUDE, limits::MAGNITUDE);
        }
    }

    /// The checked rows of positive weight, as a copy.
    pub(crate) fn to_rows(&self) -> Result<Rows> {
        exec::require_memory(self.len(), 24)?;
        let start = || {
            let [x, y, w] = [(); 3].map(|()| Vec::with_capacity(self.len()));
            Rows { x, y, w }
        };
        let mut parts = self.scan_in(1, start, |rows, block| {
            rows.x.extend(block.x);
            rows.y.extend(block.y);
            rows.w.extend(block.w);
        })?;
        Ok(parts.pop().unwrap_or_default())
    }

    /// About `count` finite scores from all over the sample, read before any check.
    pub(crate) fn probe(&self, count: usize) -> Vec<f64> {
        let (mut scores, mut spare) = (Vec::with_capacity(count + 2 * LANES), [0.0; LANES]);
        for run in spread_runs(self.len(), count, LANES) {
            let start = scores.len();
            scores.resize(start + run.len(), 0.0);
            self.scores.copy_binary(run, &mut scores[start..], &mut spare);
        }
        if self.scores.are_converted() {
            numeric::to_probabilities(&mut scores);
        }
        scores.retain(|score| score.is_finite());
        scores
    }
}

/// Runs of `length` rows, about `count` rows in all, spread over `0..rows`.
/// Their offsets vary so that periodic data cannot hide from them.
pub(super) fn spread_runs(
    rows: usize,
    count: usize,
    length: usize,
) -> impl Iterator<Item = Range<usize>> {
    let stretch = rows.div_ceil(count.div_ceil(length).max(1)).max(length);
    exec::chunks(0..rows, stretch).map(move |part| {
        let room = part.len().saturating_sub(length) as u64 + 1;
        let offset =
            ((numeric::hash(0, part.start as u64) >> 32).wrapping_mul(room) >> 32) as usize;
        part.start + offset..part.end.min(part.start + offset + length)
    })
}
