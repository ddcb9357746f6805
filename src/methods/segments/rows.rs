//! The rows of a segment fit: assigned to folds, encoded, and in an order of their own.

use std::ops::Range;

use crate::cv::{FoldInput, Folds};
use crate::data::{ClassSample, Features};
use crate::map::{Encoding, OTHER_BIN};
use crate::numeric::hash;
use crate::numeric::logistic::{softmax_loss, total_loss};
use crate::order::sort;
use crate::{Result, exec};

/// The rows, grouped by fold. One with a frequency weight may be split among several folds.
pub(super) struct BinnedRows {
    /// Each row's number in the caller's data.
    pub origins: Vec<u32>,
    pub weights: Vec<f64>,
    pub folds: Vec<Range<usize>>,
    /// Row after row: each feature's bin.
    pub bins: Vec<u8>,
    pub width: usize,
    /// The codes of the columns that have more of them than bins.
    wide_codes: Vec<Option<Vec<u32>>>,
}

/// A hash of each row's features and last score, which tells copies from other rows.
pub(super) fn contents(sample: &ClassSample, features: &Features) -> Result<Vec<u64>> {
    let (mut contents, scores) =
        (features.hashes(sample.len())?, sample.scores.table.column(sample.scores.columns() - 1));
    contents.iter_mut().enumerate().for_each(|(row, content)| {
        *content = hash(*content, (scores.get(row) as f32).to_bits().into())
    });
    Ok(contents)
}

impl BinnedRows {
    pub fn new(
        sample: &ClassSample,
        features: &Features,
        encodings: &[Encoding],
        contents: &[u64],
        folds: usize,
        seed: u64,
    ) -> Result<Self> {
        exec::require_memory(sample.len(), 80 + encodings.len())?;
        let (mut origins, mut weights, mut ranges) = (Vec::new(), Vec::new(), Vec::new());
        for fold in Folds::assign(FoldInput::Hashed(sample, contents), folds, usize::MAX, seed)?
            .into_folds()
        {
            let mut fold =
                Vec::from_iter(fold.into_iter().map(|(row, weight)| (row, weight, contents[row])));
            sort(&mut fold, |entry| entry.2)?;
            for equal in fold.chunk_by_mut(|a, b| a.2 == b.2).filter(|equal| equal.len() > 1) {
                sort(equal, |&(row, weight, _)| (sample.label(row).to_bits(), weight.to_bits()))?;
            }
            ranges.push(origins.len()..origins.len() + fold.len());
            origins.extend(fold.iter().map(|entry| entry.0 as u32));
            weights.extend(fold.iter().map(|entry| entry.1));
        }

        let width = encodings.len();
        let columns = exec::map(encodings, 8 * width * origins.len(), |encoding| {
            let codes = encoding.reader(features.get(&encoding.name)?)?.all(sample.len())?;
            let codes = origins.iter().map(|&row| codes[row as usize]);
            let bins = Vec::from_iter(codes.clone().map(|code| encoding.bin(code)));
            Ok((bins, (encoding.unseen() > OTHER_BIN.into()).then(|| codes.collect())))
        })?;
        let (columns, wide_codes): (Vec<Vec<u8>>, Vec<_>) = columns.into_iter().unzip();

        let bins = (0..origins.len())
            .flat_map(|row| columns.iter().map(move |column| column[row]))
            .collect();
        Ok(Self { origins, weights, folds: ranges, bins, width, wide_codes })
    }

    pub fn len(&self) -> usize {
        self.origins.len()
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[u8] {
        &self.bins[row * self.width..][..self.width]
    }

    /// Writes some rows' codes in one column, whose last code is `unseen`.
    #[inline(always)]
    pub fn codes(&self, column: usize, unseen: u32, rows: Range<usize>, out: &mut [u32]) {
        match &self.wide_codes[column] {
            Some(codes) => out[..rows.len()].copy_from_slice(&codes[rows]),
            None => out.iter_mut().zip(rows).for_each(|(code, row)| {
                *code = unseen.min(self.bins[row * self.width + column].into())
            }),
        }
    }

    pub fn training(&self, fold: usize) -> [Range<usize>; 2] {
        [0..self.folds[fold].start, self.folds[fold].end..self.len()]
    }
}

/// One class against the rest.
pub(super) struct OneVsRest<'a> {
    pub table: &'a BinnedRows,
    pub encodings: Vec<&'a Encoding>,
    /// Each row's code in the last of those, which is of the class's own log odds.
    pub own_codes: Vec<u8>,
    /// What the slopes multiply.
    pub regressors: Vec<f64>,
    /// In the sampled population, before any correction.
    pub log_odds: Vec<f64>,
    pub targets: Vec<f64>,
}

impl OneVsRest<'_> {
    /// The total log loss of the rows from `first` on, one for each logit.
    pub fn loss(&self, first: usize, logits: &[f64], derivatives: Option<[&mut [f64]; 2]>) -> f64 {
        total_loss(logits, &self.targets[first..], &self.table.weights[first..], derivatives)
    }
}

/// All the classes that are corrected: the event alone, or each of more than two.
pub(super) struct Classes<'a> {
    pub each: Vec<OneVsRest<'a>>,
    /// Past two classes, each one's log probabilities. Corrections are added to these.
    pub logs: Vec<Vec<f64>>,
}

impl Classes<'_> {
    /// The total log loss of some rows once each class is shifted. It replaces the shifts by the
    /// gradients, and writes the Hessian's diagonal.
    pub fn loss(
        &self,
        rows: Range<usize>,
        shifts: &mut [Vec<f64>],
        curvatures: &mut [Vec<f64>],
    ) -> f64 {
        let starts = |class: usize| {
            &self.logs.get(class).unwrap_or(&self.each[class].log_odds)[rows.clone()]
        };
        for (class, logits) in shifts.iter_mut().enumerate() {
            logits.resize(rows.len(), 0.0);
            curvatures[class].resize(rows.len(), 0.0);
            crate::numeric::add_into(logits, starts(class));
        }
        if let ([event], [logits]) = (&self.each[..], &mut *shifts) {
            return event.loss(rows.start, &logits.clone(), Some([logits, &mut curvatures[0]]));
        }
        let targets = Vec::from_iter(self.each.iter().map(|class| &class.targets[rows.clone()]));
        softmax_loss(shifts, &targets, &self.each[0].table.weights[rows], curvatures)
    }
}
