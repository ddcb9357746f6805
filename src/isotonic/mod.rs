//! Monotone regression, and the calibrators built on it.

mod blocks;
mod curves;
mod hull;
mod nearly;
mod pav;
mod venn_abers;

pub(crate) use blocks::{blocks, blocks_of_ties};
pub use curves::isotonic_regression;
pub(crate) use curves::{centered_curve, isotonic_curve, relaxed_curve};
pub(crate) use nearly::{nearly_isotonic_curve, penalty_grid};
pub(crate) use pav::{Mass, pav, pool_violators};
pub(crate) use venn_abers::venn_abers;
