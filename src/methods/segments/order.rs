//! What the order of the rows shows of their dependence, where no clusters were given.

use std::collections::HashSet;

use crate::Result;
use crate::cv::stretches::{STRETCHES, neighbours_are_alike, stretches};
use crate::data::Features;
use crate::map::Encoding;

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
        // In sorted rows, each code that was seen has one run.
        let is_sorted = |(encoding, codes): &&(&Encoding, Vec<u32>)| {
            let mut runs = Vec::from_iter(codes.iter().filter(|&&code| code != encoding.unseen()));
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
        let whole = key.map(|key| stretches(rows, |row| key(row) != key(row - 1)));
        let has_enough = |ids: &Vec<u32>| ids.chunk_by(|a, b| a == b).count() >= STRETCHES / 3;
        let stretches = || whole.filter(has_enough).unwrap_or_else(|| stretches(rows, |_| true));
        Ok((!alike.is_empty()).then(|| Self { stretches: stretches(), is_only_sorted }))
    }
}
