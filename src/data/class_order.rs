//! Which class each column of the scores is for.

use super::Level;

/// The classes of the scores' columns, where the caller has named them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ClassOrder<'a> {
    /// The label of each column. Empty if the labels are the columns' numbers.
    pub labels: &'a [Level],
    /// Where each column stood in the caller's own table. Empty if none has moved.
    pub positions: &'a [usize],
}

impl ClassOrder<'_> {
    /// Whether both are known, and give some column to different classes.
    pub fn contradicts(&self, other: &Self) -> bool {
        !self.labels.is_empty() && !other.labels.is_empty() && self.labels != other.labels
    }

    /// Puts one value a class into the order of the caller's table.
    pub fn restore<T: Clone>(&self, values: &mut [T]) {
        if values.len() == self.positions.len() {
            let sorted = Vec::from(&*values);
            for (value, &position) in sorted.into_iter().zip(self.positions) {
                values[position] = value;
            }
        }
    }
}
