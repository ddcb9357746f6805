//! Dealing by content, as calibrators do inside their own fits.
//!
//! Rows are dealt by class and by a hash of their scores, so the folds do not depend on
//! row order, and a whole-number weight is dealt as repeated rows would be.
//!
//! Equal rows may be separate cases that share a score, or copies made by oversampling or
//! class weights. Copies must stay in one fold, or held-out rows would be training rows too.
//! So equal rows are parted only where the data show that they are cases: where their score
//! occurs with another label, or where they make up much of their class.

use super::folds::Hand;
use super::sieve::Drawn;
use crate::data::{ClassSample, ScoreKind, Tile};
use crate::numeric::hash;
use crate::order::{sort, sort_key};
use crate::{Result, exec, limits};

/// Equal rows that hold more than this share of their class are taken as separate cases.
const HEAVY_SHARE: f64 = 0.125;

/// Stands in for minus infinity, which would make all masked rows equal.
const MASKED_LOGIT: f64 = -1e4;

/// A row, and where it stands in the dealing order.
#[derive(Clone, Copy)]
pub(super) struct Card {
    /// A hash of the scores, and the scores themselves as one number.
    place: (u64, i64),
    label: f64,
    /// Orders rows of one place that differ only in scores too small to show there.
    detail: u32,
    row: u32,
    weight: f64,
    /// It was drawn as one of so many rows.
    stands_for: u32,
}

/// In single precision, so that noise in a score's last bits does not move its row.
#[inline(always)]
pub(super) fn scatter(content: f64, seed: u64) -> u64 {
    hash(hash(0, seed), (content as f32 + 0.0).to_bits().into())
}

pub(super) fn class_of(label: f64) -> usize {
    (label + 0.5).clamp(0.0, (limits::CLASSES - 1) as f64) as u32 as usize
}

impl Card {
    pub fn new(row: usize, label: f64, content: f64, weight: f64, seed: u64) -> Self {
        let place = (scatter(content, seed), sort_key(content));
        Self { place, label, detail: 0, row: row as u32, weight, stands_for: 1 }
    }

    /// The card of the row that this one's row is a copy of.
    pub fn traced(self, drawn: &[Drawn]) -> Self {
        let Drawn { row, stands_for, .. } = drawn[self.row as usize];
        Self { row: row as u32, stands_for, ..self }
    }

    fn class(&self) -> usize {
        class_of(self.label)
    }
}

/// Calls `deal` with each set of cards that stays together, and how many cases it stands for.
fn for_each_unit(
    piles: &[Vec<Card>],
    class_weights: &[f64],
    whole: bool,
    mut deal: impl FnMut(&[Card], u64),
) {
    for tie in piles.iter().flat_map(|pile| pile.chunk_by(|a, b| a.place == b.place)) {
        for equal in tie.chunk_by(|a, b| a.label == b.label) {
            let weight: f64 = equal.iter().map(|card| card.weight).sum();
            if equal.len() == tie.len() && weight <= HEAVY_SHARE * class_weights[equal[0].class()] {
                deal(equal, 1);
            } else {
                equal
                    .chunks(1)
                    .for_each(|card| deal(card, if whole { card[0].weight as u64 } else { 1 }));
            }
        }
    }
}

/// Keeps one in `spacing` of a class's units, at `boost` times the weight.
#[derive(Clone, Copy)]
pub(super) struct Thinning {
    pub spacing: u64,
    boost: f64,
}

/// How to leave about `most` units. The largest class gives up the most, since with rare
/// events nearly all the information is in the others.
pub(super) fn thinnings(units: &[u64], most: u64) -> Vec<Thinning> {
    let top = (0..units.len()).max_by_key(|&class| units[class]).unwrap_or(0);
    let rest = units.iter().sum::<u64>() - units[top];
    let spacing = (rest + units[top].min(rest)).div_ceil(most).max(1);
    let boost = units[top].div_ceil(spacing).div_ceil((most - rest / spacing).max(1)).max(1);
    let mut thinnings = vec![Thinning { spacing, boost: 1.0 }; units.len()];
    thinnings[top] = Thinning { spacing: spacing * boost, boost: boost as f64 };
    thinnings
}

/// What each class's score is multiplied by, for one number that tells rows apart.
/// For two classes that is the binary score.
pub(super) fn mixture(sample: &ClassSample) -> Vec<f64> {
    match (sample.classes(), sample.scores.kind) {
        (2, ScoreKind::Logits) => vec![-1.0, 1.0],
        (2, _) => vec![0.0, 1.0],
        (classes, _) => (0..classes).map(|class| (class as f64 + 2.0).sqrt()).collect(),
    }
}

pub(super) fn contents(tile: &Tile, mixture: &[f64]) -> Vec<f64> {
    let mut contents = vec![0.0; tile.rows];
    vectorized!(_ => for (class, share) in mixture.iter().enumerate() {
        for (sum, value) in contents.iter_mut().zip(tile.class(class)) {
            *sum += share * value.max(MASKED_LOGIT);
        }
    });
    contents
}

pub(super) fn cards_of_classes(sample: &ClassSample, seed: u64) -> Result<Vec<Card>> {
    let mixture = mixture(sample);
    let parts = sample.scan(Vec::new, |cards, rows| {
        let contents = contents(rows.tile, &mixture);
        let mut details = vec![0u32; rows.tile.rows];
        for class in 0..mixture.len() {
            for (detail, &value) in details.iter_mut().zip(rows.tile.class(class)) {
                *detail = detail.wrapping_mul(31).wrapping_add((value.to_bits() >> 32) as u32);
            }
        }
        let outcomes = contents.into_iter().zip(rows.labels).zip(rows.weights).zip(details);
        cards.extend(outcomes.map(|(((content, &label), &weight), detail)| Card {
            detail,
            ..Card::new(0, label, content, weight, seed)
        }));
    })?;
    let mut cards = exec::concat(parts);
    cards.iter_mut().zip(0..).for_each(|(card, row)| card.row = row);
    cards.retain(|card| card.weight > 0.0);
    Ok(cards)
}

/// Hashes are spread evenly, so their first bits part the cards into piles that fit the cache.
fn in_order(cards: Vec<Card>) -> Result<Vec<Vec<Card>>> {
    let (total, bits) = (cards.len(), (cards.len() / 512).max(1).ilog2().min(11));
    let mut piles =
        Vec::from_iter((0..1 << bits).map(|_| Vec::with_capacity((total >> bits) * 9 / 8)));
    cards
        .into_iter()
        .for_each(|card| piles[(card.place.0 >> 32 >> (32 - bits)) as usize].push(card));
    exec::map(piles, 16 * total, |mut pile| {
        sort(&mut pile, |card| card.place.0)?;
        for tie in pile.chunk_by_mut(|a, b| a.place.0 == b.place.0).filter(|tie| tie.len() > 1) {
            sort(tie, |card| {
                (card.place.1, sort_key(card.label), card.detail, card.weight.to_bits())
            })?;
        }
        Ok(pile)
    })
}

/// Cards in the dealing order.
pub(super) struct Pack {
    piles: Vec<Vec<Card>>,
    whole: bool,
    class_weights: Vec<f64>,
    /// Of each class.
    units: Vec<u64>,
    folds: u64,
    pub thinnings: Vec<Thinning>,
}

impl Pack {
    pub fn new(cards: Vec<Card>, count: usize, most_cases: usize) -> Result<Self> {
        let whole = cards.iter().all(|card| card.weight == card.weight as u64 as f64);
        let classes = cards.iter().map(Card::class).max().map_or(0, |last| last + 1);
        let (piles, mut class_weights, mut units) =
            (in_order(cards)?, vec![0.0; classes], vec![0; classes]);
        for card in piles.iter().flatten() {
            class_weights[card.class()] += card.weight * f64::from(card.stands_for);
        }
        for_each_unit(&piles, &class_weights, whole, |cards, cases| {
            units[cards[0].class()] += cases * u64::from(cards[0].stands_for);
        });
        let folds = (count as u64).min(units.iter().sum());
        let thinnings = thinnings(&units, (most_cases as u64).max(2 * folds));
        Ok(Self { piles, whole, class_weights, units, folds, thinnings })
    }

    pub fn deal(self) -> Vec<Hand> {
        let Self { piles, whole, class_weights, units, folds, thinnings } = self;
        // Each class takes up the round where the one before left off. To thin a class, its
        // units also go to slots that are not folds.
        let mut dealt = 0;
        let first_turns = units.iter().zip(&thinnings).map(|(units, thinning)| {
            let fold = dealt % folds;
            dealt += units.div_ceil(thinning.spacing);
            (fold, 0)
        });
        // Each class's next fold, and the slots to pass over before it.
        let mut turns: Vec<(u64, u64)> = first_turns.collect();
        let mut hands = vec![Vec::new(); folds as usize];
        for_each_unit(&piles, &class_weights, whole, |cards, cases| {
            let (Thinning { spacing, boost }, (fold, skip)) =
                (thinnings[cards[0].class()], &mut turns[cards[0].class()]);
            let slots = cases * u64::from(cards[0].stands_for);
            let places = slots.saturating_sub(*skip).div_ceil(spacing);
            // One case is never in two folds.
            let spread = places.min(folds).min(cases);
            for turn in 0..spread {
                let received = (places - turn).div_ceil(spread) as f64;
                let share = |card: &Card| {
                    (card.row as usize, card.weight / cases as f64 * received * boost)
                };
                hands[((*fold + turn) % folds) as usize].extend(cards.iter().map(share));
            }
            (*fold, *skip) = ((*fold + places) % folds, *skip + places * spacing - slots);
        });
        hands
    }
}
