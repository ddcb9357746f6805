//! Bounds on the sizes that a caller controls. Past them a call refuses at once.

use crate::{Error, Result};

/// Bins of a binned error or a histogram.
pub const BINS: usize = 1_000_000;
/// Resamples of an interval.
pub const RESAMPLES: usize = 1_000_000;
/// Resamples of a band, each of which is a whole curve.
pub const BAND_RESAMPLES: usize = 100_000;
/// Cases that the caller's own metric is given, with counts written out as rows.
pub const REPEATED_ROWS: usize = 100_000_000;
/// Knots of a spline.
pub const KNOTS: usize = 200;
/// Degree of a spline.
pub const DEGREE: usize = 7;
/// Cross-validation folds.
pub const FOLDS: usize = 100_000;
/// Folds times classes, where groups are kept together.
pub const FOLD_CLASSES: usize = 100_000_000;
/// Columns of a score matrix.
pub const CLASSES: usize = 1 << 21;
/// Classes of matrix scaling, whose cost a row is their square.
pub const MATRIX_CLASSES: usize = 500;
/// Groups of a table.
pub const GROUPS: usize = 1_000_000;
/// Threads of the pool.
pub const THREADS: usize = 1024;
/// Bytes of a saved calibrator.
pub const FILE_BYTES: u64 = 1 << 30;
/// Magnitude of a logit or a real target, so that sums of their squares stay finite.
pub const MAGNITUDE: f64 = 1e100;
/// Bins whose errors are correlated, since their covariance is inverted.
pub const CORRELATED_BINS: usize = 200;
/// Thresholds of a decision curve.
pub const THRESHOLDS: usize = 10_000;
/// Feature columns of an audit or a segment calibrator.
pub const FEATURES: usize = 1000;
/// Levels of one such column.
pub const LEVELS: usize = 1_000_000;
/// Classes of a segment calibrator, each of which gets its own correction.
pub const SEGMENT_CLASSES: usize = 200;
/// Keys of a monitor or a summary.
pub const KEYS: usize = 100_000;
/// Past this many classes, a monitor watches only the top label.
pub const WATCHED_CLASSES: usize = 1000;
/// Operations and table entries of an exported program.
pub const EXPORT_SIZE: usize = 1_000_000;

pub(crate) fn check(name: &str, value: usize, least: usize, most: usize) -> Result<()> {
    match (least..=most).contains(&value) {
        true => Ok(()),
        false => Err(Error::Limit { name: name.into(), value, allowed: least..=most }),
    }
}
