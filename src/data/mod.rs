//! The data and what it means. Every input rule lives here.
//!
//! The caller's arrays are never copied whole. They are read a cache-sized piece at a
//! time as `f64`, so each kernel is written once, whatever the type and the layout.

mod block;
mod censoring;
mod class_order;
mod classes;
mod column;
mod columns;
mod declared;
mod design;
mod features;
#[cfg(feature = "python")]
mod keys;
mod labels;
mod outcomes;
mod row_info;
mod rowwise;
mod sample;
mod scores;
mod slices;
mod summary;
mod table;
mod tile;
mod weights;
mod wide;

pub(crate) use block::{BLOCK, Block};
pub use censoring::{Censoring, CensoringDesign, FollowUp};
pub(crate) use censoring::{Estimated, Exit};
pub(crate) use class_order::ClassOrder;
pub(crate) use classes::{ClassRows, ClassSample, LabelledTile};
pub use column::Column;
pub use declared::{Data, Forecasts, Task};
pub(crate) use design::Design;
pub(crate) use features::Values;
pub use features::{Features, Level};
#[cfg(feature = "python")]
pub(crate) use keys::number_keys;
#[cfg(feature = "python")]
pub(crate) use labels::labels_from_one_hot;
pub(crate) use row_info::{OwnedRowInfo, RowInfo};
pub(crate) use rowwise::{exponentiate, normalize, softmax, softmax_rows, take_logs};
pub(crate) use sample::{Rows, Sample, Targets, membership};
pub(crate) use scores::SUM_SLACK;
pub use scores::{Names, ScoreKind, Scores};
pub use slices::By;
pub(crate) use summary::SummaryStatistics;
pub use table::Table;
pub(crate) use tile::Tile;
pub(crate) use weights::RowWeights;
pub use weights::{WeightKind, Weights};
pub(crate) use wide::{WideRow, add_moments};
