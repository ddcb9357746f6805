//! What the order of the rows shows of their dependence, where no clusters were given.

use std::collections::HashSet;

use crate::Result;
use crate::cv::stretches::{STRETCHES, neighbours_are_alike, stretches};
use crate::data::{ClassSample, Features};
use crate::map::Encoding;

/// Trees memorise any user whose rows a stretch's end divides, so without a key to cut by, there
/// are only a few stretches for each fold.
const FEW_STRETCHES: usize = 12;

/// Stretches of adjacent rows, to be kept together in folds.
pub(super) struct RowOrder {
    pub stretches: Vec<u32>,
    /// Whether the rows are merely sorted by a feature. What is learned of that one cannot mislead,
    /// since new cases either share its values or have unseen ones.
    pub is_only_sorted: bool,
}

impl RowOrder {
    /// `None` unless some feature changes little from row to row. `contents` tells copies apart.
    pub fn of(
        features: &Features,
        encodings: &[Encoding],
        contents: &[u64],
        sample: &ClassSample,
    ) -> Result<Option<Self>> {
        let rows = contents.len();
        let mut alike = Vec::new();
        for encoding in encodings {
            let reader = encoding.reader(features.get(&encoding.name)?)?;
            let code = |row: usize| {
                let mut code = [0];
                reader.read(row..row + 1, &mut code);
                code[0]
            };
            let distance = |a: usize, b: usize| {
                let gap = code(a).abs_diff(code(b));
                (contents[a] != contents[b])
                    .then(|| f64::from(if encoding.edges.is_some() { gap } else { gap.min(1) }))
            };
            if neighbours_are_alike(rows, distance) {
                alike.push((encoding, reader.all(rows)?));
            }
        }
        // In sorted rows, each code that was seen has one run, or one in each class's part.
        let label_changes = (1..rows).filter(|&row| sample.label(row) != sample.label(row - 1));
        let is_by_class = label_changes.take(sample.classes()).count() < sample.classes();
        let is_sorted = |(encoding, codes): &&(&Encoding, Vec<u32>)| {
            let seen = codes.iter().enumerate().filter(|entry| *entry.1 != encoding.unseen());
            let mut runs = Vec::from_iter(
                seen.map(|(row, code)| (code, is_by_class.then(|| sample.label(row).to_bits()))),
            );
            runs.dedup();
            runs.len() == HashSet::<_>::from_iter(&runs).len()
        };
        let is_only_sorted = alike.iter().all(|one| is_sorted(&one));
        // Where a sorted feature has many values, such as days, a stretch holds whole ones.
        let key = alike
            .iter()
            .find(is_sorted)
            .map(|one| features.get(&one.0.name))
            .transpose()?
            .map(|values| values.hashes());
        let whole = key.map(|key| stretches(rows, STRETCHES, |row| key(row) != key(row - 1)));
        let has_enough = |ids: &Vec<u32>| ids.chunk_by(|a, b| a == b).count() >= STRETCHES / 3;
        let stretches =
            || whole.filter(has_enough).unwrap_or_else(|| stretches(rows, FEW_STRETCHES, |_| true));
        Ok((!alike.is_empty()).then(|| Self { stretches: stretches(), is_only_sorted }))
    }
}
