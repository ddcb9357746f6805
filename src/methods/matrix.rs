//! Structured matrix scaling (Berta, Holzmüller, Jordan & Bach 2025).

use super::fitting::{Affine, Engine, Findings, Fit, FitClasses, Needs, fit_affine};
use crate::Result;
use crate::data::ClassSample;
use crate::map::Step;

options! {
    /// A temperature, then a matrix and biases.
    Matrix {}
}

impl Fit for Matrix {
    fn needs(&self) -> Needs {
        Needs::SCALE_AND_SIZE
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Classes(self)
    }
}

impl FitClasses for Matrix {
    fn fit(&self, sample: &ClassSample, _: &mut Findings) -> Result<Vec<Step>> {
        let (classes, limit) = (sample.classes(), crate::limits::MATRIX_CLASSES);
        ensure!(
            classes <= limit,
            BadOption,
            "matrix scaling has a limit of {limit} classes, got {classes}; use vector scaling"
        );
        fit_affine(sample, Affine::Full)
    }
}
