//! Structured vector scaling (Berta, Holzmüller, Jordan & Bach 2025).

use super::fitting::{Affine, Engine, Findings, Fit, FitClasses, Needs, fit_affine};
use crate::Result;
use crate::data::ClassSample;
use crate::map::Step;

options! {
    /// A temperature, then a scale and a bias for each class.
    Vector {
        /// Whether the classes share one scale.
        shared_scale: bool = false,
    }
}

impl Fit for Vector {
    fn needs(&self) -> Needs {
        Needs::SCALE_AND_SIZE
    }

    fn engine(&self) -> Engine<'_> {
        Engine::Classes(self)
    }
}

impl FitClasses for Vector {
    fn fit(&self, sample: &ClassSample, _: &mut Findings) -> Result<Vec<Step>> {
        fit_affine(sample, if self.shared_scale { Affine::SharedScale } else { Affine::Diagonal })
    }
}
