//! Cross-validation: the assignment of rows to folds, and the loop over them.
//!
//! Every fit gets its folds from `Folds::assign`. That keeps clusters whole with
//! [`assign_folds`], which callers also use directly, and otherwise goes by the rows' content.

mod by_content;
mod decay;
mod folds;
mod input;
mod stratified;
pub(crate) mod stretches;
mod subsample;

pub use decay::decayed_weights;
pub(crate) use folds::{ClassFolds, Folds};
pub(crate) use input::FoldInput;
pub use stratified::{assign_folds, thin_folds};

use crate::{Result, exec};

/// What `evaluate` says of each candidate on each fold, as `[candidate][fold]`.
///
/// `prepare` does the work that a fold's candidates share. Those later in the list start
/// first, so the costly ones belong there. `work` is as in [`exec::map`].
pub(crate) fn cross_validate<C: Sync, F: Send + Sync, T: Send>(
    candidates: &[C],
    folds: usize,
    work: usize,
    prepare: impl Fn(usize) -> Result<F> + Sync,
    evaluate: impl Fn(&C, &F) -> Result<T> + Sync,
) -> Result<Vec<Vec<T>>> {
    // Few at a time, since a prepared fold is as large as the sample.
    const FOLDS_AT_ONCE: usize = 6;
    let mut results = Vec::from_iter(candidates.iter().map(|_| Vec::new()));
    for batch in exec::chunks(0..folds, FOLDS_AT_ONCE) {
        let prepared = exec::map(batch, work, &prepare)?;
        let indices = (0..candidates.len()).rev();
        let tasks = indices.flat_map(|index| prepared.iter().map(move |fold| (index, fold)));
        for (index, result) in exec::map(tasks, work, |(index, fold)| {
            Ok((index, evaluate(&candidates[index], fold)?))
        })? {
            results[index].push(result);
        }
    }
    Ok(results)
}
