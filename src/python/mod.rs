//! The private extension `calibre._core`. It converts arguments and results, and nothing else.

mod convert;
mod measure;
mod memory;
mod model;
mod resample;
mod rows;
mod summary;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::measure::{
        bin_table, calibration_slope, calibration_test, class_report, classwise_decomposition,
        classwise_ece, classwise_reliability, count_distinct, debiased_squared_error,
        decompose_losses, decomposition, maximum_error, mean_error, mean_score, plateaus,
        plateaus_by_score, plugin_error, profile, rank_inversion_rate, recalibrated, reliability,
        report, smooth_error, spearman, sweep_error, tie_preservation, top_label, top_label_ece,
    };
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::resample::{
        binomial_intervals, bootstrap, check_resampling, compare_policies, confidence_band,
        consistency_band, interval_from_draws, resample_rows, whole_weights,
    };
    #[pymodule_export]
    use super::rows::{
        adjust_prior, assign_folds, check_rows, checked_classes, checked_rows, checked_scores,
        finish_per_class, from_one_hot, held_out_loss, interpolate, isotonic_regression,
        membership, per_class_inputs, spline_design, split_rows, thin_folds,
    };
    #[pymodule_export]
    use super::summary::Summary;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn set_num_threads(count: usize) -> PyResult<()> {
        Ok(crate::set_num_threads(count)?)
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
