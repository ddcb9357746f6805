//! The private extension `calibre._core`. It converts arguments and results, and nothing else.

mod advice;
mod arrays;
mod censoring;
mod convert;
mod inference;
mod measure;
mod memory;
mod model;
mod ranks;
mod rows;
mod segments;
mod summary;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::advice::{
        calibration_table, class_report, class_test, compare_policies, decision_curve, pool,
        profile, report, risk_coverage, safe_threshold,
    };
    #[pymodule_export]
    use super::censoring::{Censoring, check_follow_up};
    #[pymodule_export]
    use super::inference::{
        bin_intervals, bootstrap, bootstrap_with, calibration_slope, calibration_test,
        confidence_band, consistency_band, estimate, smooth_reliability,
    };
    #[pymodule_export]
    use super::measure::{
        bin_table, decompose_losses, decompositions, mean_score, metric, recalibrated,
        reliabilities, smooth_error, sweep_error, top_label,
    };
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::ranks::{
        count_distinct, plateaus, plateaus_by_score, rank_inversion_rate, spearman,
        tie_preservation,
    };
    #[pymodule_export]
    use super::rows::{
        adjust_mean, adjust_prior, assign_folds, check, checked_rows, checked_scores,
        decayed_weights, from_one_hot, interpolate, isotonic_regression, number_keys,
        require_labels_from_zero, spline_design, squared_error, thin_folds, weight_kind,
    };
    #[pymodule_export]
    use super::segments::{
        audit_segments, audited_scores, condition_mask, describe_segments, fingerprint,
        transform_case, transform_segments,
    };
    #[pymodule_export]
    use super::summary::{Monitor, Summary};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const MOST_BINS: usize = crate::limits::BINS;
    #[pymodule_export]
    const MOST_CLASSES: usize = crate::limits::CLASSES;
    #[pymodule_export]
    const MOST_FEATURES: usize = crate::limits::FEATURES;
    #[pymodule_export]
    const MOST_THRESHOLDS: usize = crate::limits::THRESHOLDS;

    #[pyfunction]
    fn set_num_threads(count: usize) -> PyResult<()> {
        Ok(crate::set_num_threads(count)?)
    }

    #[pyfunction]
    fn read(py: Python, path: std::path::PathBuf) -> PyResult<String> {
        super::convert::run(py, || crate::format::files::read(&path))
    }

    #[pyfunction]
    fn format_of(text: &str) -> Option<String> {
        crate::format::format_of(text)
    }

    #[pyfunction]
    fn write(path: std::path::PathBuf, text: &str) -> PyResult<()> {
        Ok(crate::format::files::write(&path, text)?)
    }

    #[pyfunction]
    fn num_threads() -> usize {
        crate::num_threads()
    }

    #[pyfunction]
    fn simd_name() -> &'static str {
        crate::simd_name()
    }
}
