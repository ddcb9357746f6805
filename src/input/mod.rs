//! Checked views of scores, labels and weights. Every input rule lives here.
//!
//! The caller's arrays are never copied whole. They are read a cache-sized piece at a
//! time as `f64`, so each kernel is written once, whatever the type and the layout.

mod blame;
mod block;
mod classes;
mod column;
mod one_vs_rest;
mod sample;
mod scores;
mod survey;
mod table;
mod tile;
mod weights;

pub(crate) use block::{BLOCK, Block};
pub(crate) use classes::{ClassRows, LabelledTile};
pub use classes::{ClassSample, labels_from_one_hot};
pub use column::Column;
pub(crate) use sample::{Rows, membership};
pub use sample::{Sample, Targets};
pub use scores::{ScoreKind, Scores};
pub(crate) use survey::Survey;
pub use table::Table;
pub(crate) use tile::Tile;
pub(crate) use weights::Weights;
