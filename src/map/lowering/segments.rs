//! Corrections by feature.

use crate::Result;
use crate::map::program::{Form, Id, Operation, Program};
use crate::map::segments::MAX_SHIFT;
use crate::map::{Correction, Encoding, MAX_SLOPE_LOGIT, OTHER_BIN, Segments, Tree};

/// A column's code, and the bin that trees choose by.
#[derive(Clone, Copy)]
struct Coded {
    code: Id,
    bin: Id,
}

/// A code counts the edges under a value, and an index those at or below it.
fn edges_above(encoding: &Encoding) -> Option<Vec<f64>> {
    encoding.edges.as_ref().map(|edges| edges.iter().map(|edge| edge.next_up()).collect())
}

impl Program {
    pub(super) fn correct_event(&mut self, segments: &Segments, event: Id) -> Result<Id> {
        let features = self.features(segments);
        self.corrected(&segments.corrections[0], &features, event, false)
    }

    pub(super) fn correct_classes(&mut self, segments: &Segments, row: Id) -> Result<Id> {
        let features = self.features(segments);
        let each = segments.corrections.iter().enumerate().map(|(class, correction)| {
            let p = self.push(Operation::Entry(row, class));
            self.corrected(correction, &features, p, segments.softmax)
        });
        let each = each.collect::<Result<_>>()?;
        let row = self.stack(each);
        Ok(self.normalize(row, segments.corrections.len()))
    }

    fn features(&mut self, segments: &Segments) -> Vec<Coded> {
        segments.features.iter().map(|encoding| self.feature_code(encoding)).collect()
    }

    fn feature_code(&mut self, encoding: &Encoding) -> Coded {
        let (name, ranges, unseen) =
            (encoding.name.clone(), encoding.ranges() as u32, encoding.unseen());
        let (operation, codes): (_, Vec<u32>) = match (edges_above(encoding), encoding.range) {
            (Some(edges), None) => (Operation::Range(name, edges), (0..=ranges).collect()),
            (Some(edges), Some([low, high])) => (
                Operation::Range(name, [&[low], &edges[..], &[high.next_up()]].concat()),
                [unseen].into_iter().chain(0..ranges).chain([unseen, ranges]).collect(),
            ),
            // A level that is a fraction also stands for itself in the other precision.
            (None, _) => {
                let (levels, codes): (_, Vec<_>) =
                    encoding.levels.iter().cloned().zip(0..).chain(encoding.twins()).unzip();
                (Operation::Level(name, levels), [codes, vec![unseen]].concat())
            }
        };
        let index = self.push(operation);
        let bin = self.recode(index, codes.iter().map(|&code| encoding.bin(code).into()).collect());
        Coded { code: self.recode(index, codes), bin }
    }

    fn recode(&mut self, index: Id, table: Vec<u32>) -> Id {
        if table.iter().zip(0..).all(|(&new, old)| new == old) {
            index
        } else {
            self.push(Operation::Recode(index, table))
        }
    }

    /// Under a softmax, the result is yet to be normalised.
    fn corrected(
        &mut self,
        correction: &Correction,
        features: &[Coded],
        p: Id,
        softmax: bool,
    ) -> Result<Id> {
        let z = self.log_odds(p);
        let own =
            self.push(Operation::Search(z, edges_above(&correction.log_odds).unwrap_or_default()));
        let columns = [features, &[Coded { code: own, bin: own }]].concat();
        let mut parts = [Vec::new(), Vec::new()];
        for (column, lines) in columns.iter().zip(&correction.lines) {
            self.require_room(4 * lines.len())?;
            (0..2).for_each(|part| {
                parts[part].push(self.pick(column.code, lines.iter().map(|line| line[part])))
            });
        }
        let ([mut terms, slopes], regressor) =
            (parts, self.clamp(z, -MAX_SLOPE_LOGIT, MAX_SLOPE_LOGIT));
        let slope = self.sum(slopes);
        terms.push(self.times(slope, regressor));
        let bins = Vec::from_iter(columns.iter().map(|column| column.bin));
        match self.form {
            Form::Tensors if !correction.trees.is_empty() => {
                terms.push(self.push(Operation::Trees(bins, correction.trees.clone())))
            }
            _ => {
                for tree in &correction.trees {
                    self.require_room(0)?;
                    terms.push(self.tree(tree, 0, &bins));
                }
            }
        }
        terms.extend((!softmax).then_some(z));
        let total = self.sum(terms);
        if softmax {
            let shift = self.clamp(total, -MAX_SHIFT, MAX_SHIFT);
            let factor = self.push(Operation::Exp([shift]));
            return Ok(self.times(p, factor));
        }
        let total = self.clamp(total, -700.0, 36.0);
        Ok(self.sigmoid(total))
    }

    fn tree(&mut self, tree: &Tree, node: usize, bins: &[Id]) -> Id {
        let own = self.constant(tree.values[node]);
        let Some(&(column, second)) = tree.splits.get(node) else { return own };
        let children = [1, 2].map(|child| self.tree(tree, 2 * node + child, bins));
        let options =
            (0..OTHER_BIN).map(|bin| children[(second >> bin & 1) as usize]).chain([own]).collect();
        self.push(Operation::Choose(bins[column], options))
    }
}
