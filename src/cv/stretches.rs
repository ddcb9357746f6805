//! Folds for rows whose order shows that they are not independent.
//!
//! One user's events, or the frames of one video, stand next to each other and are nearly equal.
//! Shuffled folds would put near-copies of every held-out row into training, and so reward
//! memorising them. Stretches of adjacent rows keep them together (Roberts et al. 2017).

use crate::data::{ClassSample, ScoreKind};

/// Few enough that a run of like rows is seldom cut, and enough for every fold to span the sample.
pub(crate) const STRETCHES: usize = 45;
/// The most pairs of rows that are compared.
const PAIRS: usize = 4000;

/// Whether adjacent rows are clearly nearer to each other than rows a stretch apart are.
///
/// Rows that are merely sorted by something else change about as much within a stretch as from
/// row to row. `distance` is `None` for exact copies, which shuffled folds keep together anyway.
pub(crate) fn neighbours_are_alike(
    rows: usize,
    distance: impl Fn(usize, usize) -> Option<f64>,
) -> bool {
    let lag = rows / STRETCHES;
    if lag < 4 {
        return false;
    }
    let count = PAIRS.min(rows - lag);
    // A hash picks the rows, since even steps could fall in with the length of the runs.
    let starts = (0..count).map(|pair| {
        if count < PAIRS {
            pair
        } else {
            (crate::numeric::hash(0, pair as u64) % (rows - lag) as u64) as usize
        }
    });
    let [mut excess, mut squares, mut far_total] = [0.0; 3];
    for row in starts {
        if let Some((near, far)) = distance(row, row + 1).zip(distance(row, row + lag)) {
            (excess, squares, far_total) =
                (excess + far - near, squares + (far - near).powi(2), far_total + far);
        }
    }
    // By four standard errors, and as much as if a tenth of the neighbours were near-copies.
    excess > (4.0 * squares.sqrt()).max(0.1 * far_total)
}

/// Each row's stretch, of `count`. One ends only before a row at which `may_start` holds.
pub(crate) fn stretches(rows: usize, count: usize, may_start: impl Fn(usize) -> bool) -> Vec<u32> {
    let mut stretch = 0;
    let of_row = |row: usize| {
        let due = (row * count / rows) as u32;
        if due > stretch && may_start(row) {
            stretch = due;
        }
        stretch
    };
    (0..rows).map(of_row).collect()
}

/// The stretches of a sample whose scores come in runs of near-copies.
pub(super) fn of_scores(sample: &ClassSample) -> Option<Vec<u32>> {
    let (table, rows) = (&sample.scores.table, sample.len());
    let (columns, is_there) = (table.dim().1, |row: usize| sample.info.weights.get(row) > 0.0);
    // A few columns tell near-copies from other rows as well as all would.
    let chosen = || (0..columns).step_by(columns.div_ceil(16));
    // A number that is added to a whole row of logits means nothing.
    let level = |row: usize| match columns > 1 && sample.scores.given == ScoreKind::Logits {
        true => chosen().map(|class| table.get(row, class)).fold(f64::MIN, f64::max),
        false => 0.0,
    };
    let distance = |a: usize, b: usize| {
        let offset = level(a) - level(b);
        let gaps = chosen()
            .map(|class| (table.get(a, class) - table.get(b, class) - offset).abs().min(10.0));
        Some(gaps.sum::<f64>()).filter(|&sum| sum > 0.0 && is_there(a) && is_there(b))
    };
    // Rows in the order of a score are near their neighbours without being their copies.
    let is_sorted_by = |score: &dyn Fn(usize) -> f64| {
        let steps = (1..rows).step_by(rows.div_ceil(PAIRS)).map(|row| score(row) - score(row - 1));
        let [rises, falls] = steps.fold([0; 2], |[up, down], step| {
            [up + u32::from(step > 0.0), down + u32::from(step < 0.0)]
        });
        rises.min(falls) < rises.max(falls) / 10
    };
    let confidence = |row| (0..columns).map(|class| table.get(row, class)).fold(f64::MIN, f64::max);
    let is_sorted = || {
        is_sorted_by(&confidence)
            || chosen().any(|class| is_sorted_by(&|row| table.get(row, class)))
    };
    (neighbours_are_alike(rows, distance) && !is_sorted())
        .then(|| stretches(rows, STRETCHES, |_| true))
}
