//! Labels that are not plainly column numbers.

#[cfg(feature = "python")]
use super::{BLOCK, Column};
use super::{Data, Task};
use crate::{Result, exec, numeric};

/// The class numbers of one-hot rows, which stand one after another in `values`.
#[cfg(feature = "python")]
pub(crate) fn labels_from_one_hot(values: Column, classes: usize, name: &str) -> Result<Vec<i32>> {
    let rows = values.len() / classes.max(1);
    exec::require_memory(rows, 12)?;
    let parts = exec::map(
        exec::chunks(0..rows, (8 * BLOCK).div_ceil(classes.max(1))),
        values.len(),
        |part| {
            let mut buffer = vec![0.0; part.len() * classes];
            let entries = values.read(part.start * classes..part.end * classes, &mut buffer);
            let labels = part.zip(entries.chunks(classes)).map(|(row, entries)| {
            let marked = entries.iter().filter(|&&entry| entry != 0.0).count();
            match entries.iter().position(|&entry| entry == 1.0) {
                Some(class) if marked == 1 => Ok(class as i32),
                _ if entries.iter().all(|&entry| entry == 0.0 || entry == 1.0) => refuse!(
                        Unsuitable,
                        in name => row,
                        DeclareMultiLabel,
                        "row {row} of {name} marks {marked} labels, so it is not one-hot (a single 1 among zeros)"
                    ),
                    _ => refuse!(
                        Unsuitable,
                        in name => row,
                        "row {row} of {name} is not one-hot (a single 1 among zeros); give one label a \
                     row, and check that the labels and the scores are not swapped"
                    ),
}
        });
            labels.collect::<Result<Vec<_>>>()
        },
    )?;
    Ok(exec::concat(parts))
}

impl Data<'_> {
    /// Refuses labels that seem to count from 1 in a sample that lacks the last class: none is
    /// 0, and the predicted class is the label less one far more often than the label.
    pub fn require_labels_from_zero(&self) -> Result<()> {
        const LEVEL: f64 = 1e-6;
        if self.task() != Task::Multiclass {
            return Ok(());
        }
        let sample = self.classes()?;
        if sample.class_weights[0] > 0.0 {
            return Ok(());
        }
        let of_wide = |row: &super::WideRow| {
            [row.leader + 1, row.leader].map(|class| f64::from(class == row.label))
        };
        // A vocabulary's first token is seldom a label, so there some rows stand for all.
        let parts = if sample.is_wide() {
            sample.map_wide(sample.len().div_ceil(128), of_wide)?
        } else {
            sample.scan(|| [0.0; 2], |[below, equal], rows| vectorized!(simd => for start in rows.tile.starts() {
            let (leaders, (labels, weights)) = (rows.tile.leader(simd, start).1, rows.outcomes(simd, start));
            for lane in (0..exec::LANES).filter(|&lane| weights[lane] > 0.0) {
                *below += f64::from(leaders[lane] == labels[lane] - 1.0);
                *equal += f64::from(leaders[lane] == labels[lane]);
            }
        }))?
        };
        let [below, equal] = numeric::sum_lists(parts);
        ensure!(
            numeric::tails::binomial_tail(below, below + equal, 0.5) >= LEVEL,
            Unsuitable,
            in self.scores.names.labels,
            NameTheClasses,
            "{} seems to count from 1: none is 0, and the predicted class is the label less one in \
             {below} rows but the label in {equal}",
            self.scores.names.labels
        );
        Ok(())
    }
}
