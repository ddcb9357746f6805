//! The search for conjunctions of conditions under which forecasts are off.
//!
//! This is a beam search with a weighted Bonferroni correction. A conjunction's cost is minus the
//! log of its weight, and the weights of all conjunctions sum to at most 1. So a p-value times
//! `exp(cost)` is valid however the conjunction was found.

use crate::map::{Encoding, OTHER_BIN};
use crate::{Result, exec};

pub(super) const MOST_CONDITIONS: usize = 3;
/// The best conjunctions of each length that are extended.
const BEAM: usize = 24;
/// The most single conditions that are extended, good or not.
const MOST_SEEDS: usize = 256;

/// That a column's code lies from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub column: usize,
    pub first: u32,
    pub last: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub spans: Vec<Span>,
    /// Roughly, minus the log of its adjusted p-value.
    pub merit: f64,
}

pub(super) struct Space<'a> {
    pub encodings: &'a [Encoding],
    /// For each column, each row's code.
    pub codes: &'a [Vec<u32>],
    /// Each row's excess of events, and its variance.
    pub terms: Vec<[f64; 2]>,
}

impl Space<'_> {
    fn cost_of(&self, span: &Span) -> f64 {
        let encoding = &self.encodings[span.column];
        let (ranges, last) = (encoding.ranges() as f64, span.last as usize);
        let alternatives = match encoding.edges {
            None => encoding.unseen().into(),
            // A numeric column gives half of its weight to its tails and missing values, and half
            // to its inner ranges.
            Some(_) if span.first == 0 || last + 1 >= encoding.ranges() => 4.0 * ranges,
            Some(_) => ranges * ranges,
        };
        (alternatives * self.encodings.len() as f64).ln()
    }

    /// Each length from 0 to [`MOST_CONDITIONS`] has an equal weight, and a conjunction of `k`
    /// conditions gets that of all its `k!` orderings.
    pub fn cost(&self, spans: &[Span]) -> f64 {
        let orders = (1..=spans.len()).product::<usize>() as f64;
        spans.iter().map(|span| self.cost_of(span)).sum::<f64>()
            + ((MOST_CONDITIONS + 1) as f64 / orders).ln()
    }

    pub fn rows(&self, spans: &[Span]) -> Vec<u32> {
        const BATCH: usize = 256;
        let (mut rows, mut kept) = (Vec::new(), [0; BATCH]);
        for batch in exec::chunks(0..self.terms.len(), BATCH) {
            let (mut are_within, mut count) = ([true; BATCH], 0);
            vectorized!(_ => for span in spans {
                for (is_within, code) in are_within.iter_mut().zip(&self.codes[span.column][batch.clone()]) {
                    *is_within &= code.wrapping_sub(span.first) <= span.last - span.first;
                }
            });
            for (row, &is_within) in batch.zip(&are_within) {
                kept[count % BATCH] = row as u32;
                count += usize::from(is_within);
            }
            rows.extend_from_slice(&kept[..count]);
        }
        rows
    }

    /// `spans` with one more: for each other column, the best `each` of too many events and of too few.
    fn extend(&self, spans: &[Span], each: usize) -> Vec<Candidate> {
        let rows = self.rows(spans);
        let terms = Vec::from_iter(rows.iter().map(|&row| self.terms[row as usize]));
        let mut found = Vec::new();
        for (column, encoding) in self.encodings.iter().enumerate() {
            if spans.iter().any(|span| span.column == column) {
                continue;
            }
            let (codes, ranges) = (&self.codes[column], encoding.ranges());
            let mut sums = vec![[0.0; 2]; encoding.unseen() as usize + 1];
            for (&row, term) in rows.iter().zip(&terms) {
                let sum = &mut sums[codes[row as usize] as usize];
                *sum = [sum[0] + term[0], sum[1] + term[1]];
            }
            let with = |first: usize, last: usize| {
                let mut longer =
                    [spans, &[Span { column, first: first as u32, last: last as u32 }]].concat();
                longer.sort_unstable();
                longer
            };
            let costs = [self.cost(&with(0, 0)), self.cost(&with(1, 1))];
            let mut sides = [Vec::new(), Vec::new()];
            let mut consider = |first: usize, last: usize, [excess, variance]: [f64; 2]| {
                // The exponent of a Bernstein-type tail bound. Unlike `z^2 / 2`, it stays small for
                // one event among a few rows of tiny variance.
                let cost = costs[usize::from(first > 0 && last + 1 < ranges)];
                let merit = excess * excess / (2.0 * variance + 0.5 * excess.abs() + 1e-9) - cost;
                let side: &mut Vec<(f64, usize, usize)> = &mut sides[usize::from(excess > 0.0)];
                if excess != 0.0 && (side.len() < each || merit > side[each - 1].0) {
                    side.insert(
                        side.partition_point(|other| other.0 >= merit - 1e-9),
                        (merit, first, last),
                    );
                    side.truncate(if first < ranges { 1 } else { each });
                }
            };
            for first in 0..ranges {
                let mut total = [0.0; 2];
                for (last, sum) in
                    sums.iter().enumerate().take(ranges - usize::from(first == 0)).skip(first)
                {
                    total = [total[0] + sum[0], total[1] + sum[1]];
                    consider(first, last, total);
                }
            }
            (ranges..sums.len() - 1).for_each(|code| consider(code, code, sums[code]));
            found.extend(
                sides
                    .concat()
                    .into_iter()
                    .map(|(merit, first, last)| Candidate { spans: with(first, last), merit }),
            );
        }
        found
    }

    /// Conditions that are extended whatever their own merit, since effects may cancel within them.
    fn seeds(&self) -> Vec<Vec<Span>> {
        let mut seeds = Vec::new();
        for (column, encoding) in self.encodings.iter().enumerate() {
            let ranges = encoding.ranges() as u32;
            let cuts =
                [(0, ranges / 4), (0, ranges / 2), (ranges / 2, ranges), (ranges * 3 / 4, ranges)];
            let tails =
                cuts.into_iter().filter(|&(first, end)| first < end && end - first < ranges);
            let levels =
                (ranges..encoding.unseen().min(OTHER_BIN.into())).map(|code| (code, code + 1));
            seeds.extend(
                tails
                    .chain(levels)
                    .enumerate()
                    .map(|(rank, (first, end))| (rank, Span { column, first, last: end - 1 })),
            );
        }
        seeds.sort_unstable();
        seeds.into_iter().take(MOST_SEEDS).map(|seed| vec![seed.1]).collect()
    }

    /// The most promising conjunctions of each length.
    pub fn search(&self) -> Result<Vec<Candidate>> {
        let extend_all = |mut parents: Vec<Vec<Span>>| {
            parents.sort_unstable();
            parents.dedup();
            // Each parent gives up to two candidates a column, which are then copied and sorted.
            exec::require_memory(parents.len() * self.encodings.len(), 500)?;
            let work = parents.len() * self.terms.len() * self.encodings.len() / 4;
            Result::Ok(best(exec::map(parents, work, |spans| Ok(self.extend(&spans, 1)))?.concat()))
        };
        let parents = |candidates: &[Candidate]| {
            Vec::from_iter(candidates.iter().map(|one| one.spans.clone()))
        };
        let singles = best(self.extend(&[], 8));
        let pairs = extend_all([parents(&singles), self.seeds()].concat())?;
        let triples = extend_all(parents(&pairs))?;
        // Drops each condition of the best in turn and chooses it again, given the others.
        let without_one = |one: &Candidate| {
            Vec::from_iter(
                (0..one.spans.len())
                    .map(|left| [&one.spans[..left], &one.spans[left + 1..]].concat()),
            )
        };
        let refined = extend_all(
            pairs.iter().take(4).chain(triples.iter().take(4)).flat_map(without_one).collect(),
        )?;
        Ok([
            vec![Candidate { spans: Vec::new(), merit: f64::MIN }],
            singles,
            pairs,
            triples,
            refined,
        ]
        .concat())
    }
}

/// The best few.
fn best(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates
        .sort_by(|a, b| (b.merit as f32).total_cmp(&(a.merit as f32)).then(a.spans.cmp(&b.spans)));
    candidates.dedup_by(|a, b| a.spans == b.spans);
    let mut kept: Vec<Candidate> = Vec::new();
    for candidate in candidates {
        let overlaps =
            |a: &Span, b: &Span| a.column == b.column && a.first <= b.last && b.first <= a.last;
        let shared = |other: &&Candidate| {
            other.spans.iter().filter(|a| candidate.spans.iter().any(|b| overlaps(a, b))).count()
        };
        // The variations on one strong segment must leave room for the others.
        let is_crowded = kept.iter().filter(|other| shared(other) > 0).count() >= BEAM / 3;
        if !is_crowded && kept.len() < BEAM {
            kept.push(candidate);
        }
    }
    kept
}
