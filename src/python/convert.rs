//! Borrowing NumPy arrays, releasing the GIL, and mapping errors.

use std::sync::{Arc, OnceLock};

use ndarray::IntoDimension;
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArray};
use pyo3::exceptions::{PyKeyboardInterrupt, PyTypeError, PyValueError};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    ClassSample, Column, Error, Progress, Result, Sample, ScoreKind, Scores, Table, Targets,
};

pub type Object<'py> = Bound<'py, PyAny>;
pub type Floats<'py> = Bound<'py, PyArray1<f64>>;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::Io(error) => error.into(),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// Runs `work` without the GIL. A signal handler's or `progress`'s exception stops it.
pub fn run_watched<T: Send>(
    py: Python,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    let raised = Arc::new(OnceLock::new());
    let slot = raised.clone();
    let carry_on = move |Progress { done, total }| {
        let report = |py: Python| {
            progress.as_ref().map_or(Ok(()), |show| show.call1(py, (done, total)).map(drop))
        };
        let outcome = Python::try_attach(|py| py.check_signals().and_then(|()| report(py)));
        outcome.unwrap_or(Ok(())).map_err(|error| slot.set(error)).is_ok()
    };
    let result = py.detach(|| super::memory::returned_after(|| crate::watched(carry_on, work)));
    match raised.get() {
        Some(error) => Err(error.clone_ref(py)),
        None => Ok(result?),
    }
}

pub fn run<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    run_watched(py, None, work)
}

/// A new array, filled by `work`. NumPy allocates it, since it asks for huge pages.
pub fn filled<'py>(
    py: Python<'py>,
    shape: &[usize],
    work: impl FnOnce(&mut [f64]) -> Result<()> + Send,
) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
    // SAFETY: the array is new, so nothing else refers to it. Any bits are a valid `f64`,
    // and it is returned only after `work` has written all of it.
    let array = unsafe { PyArrayDyn::<f64>::new(py, shape.into_dimension(), false) };
    let out = unsafe { array.as_slice_mut()? };
    // Taking the GIL back from a busy thread would cost far more than a few rows do.
    match out.len() {
        ..=512 => work(out)?,
        _ => run(py, || work(out))?,
    }
    Ok(array)
}

pub fn to_python<'py>(py: Python<'py>, value: &impl Serialize) -> PyResult<Object<'py>> {
    Ok(pythonize::pythonize(py, value)?)
}

/// A setting given as plain Python data: a string, or a dict.
pub struct Plain<T>(pub T);

impl<'py, T: DeserializeOwned> FromPyObject<'_, 'py> for Plain<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        pythonize::depythonize(&object)
            .map(Self)
            .map_err(|error| PyValueError::new_err(error.to_string()))
    }
}

/// A guard that keeps an array borrowed. Python has already fixed its alignment and byte order.
macro_rules! borrowed {
    ($name:ident -> $view:ident: $($variant:ident($array:ty, $guard:ty)),+) => {
        pub enum $name<'py> { $($variant($guard),)+ }

        impl<'py> FromPyObject<'_, 'py> for $name<'py> {
            type Error = PyErr;

            fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                if object.cast::<PyUntypedArray>().is_ok_and(|array| array.is_aligned()) {
                    $(if let Ok(array) = object.cast::<$array>() {
                        return Ok(Self::$variant(array.try_readonly()?));
                    })+
                }
                Err(PyTypeError::new_err("expected an aligned numeric array in native byte order"))
            }
        }

        impl $name<'_> {
            pub fn view(&self) -> $view<'_> {
                match self { $(Self::$variant(array) => array.as_array().into(),)+ }
            }

            #[allow(dead_code, reason = "only tables need it")]
            pub fn shape(&self) -> &[usize] {
                match self { $(Self::$variant(array) => array.shape(),)+ }
            }
        }
    };
}

macro_rules! any_column {
    ($($variant:ident($number:ty)),+) => {
        borrowed!(AnyColumn -> Column: $($variant(PyArray1<$number>, PyReadonlyArray1<'py, $number>)),+);
    };
}
any_column!(
    I64(i64),
    F64(f64),
    U8(u8),
    I32(i32),
    F32(f32),
    I8(i8),
    I16(i16),
    U16(u16),
    U32(u32),
    U64(u64)
);

borrowed!(AnyTable -> Table:
    List64(PyArray1<f64>, PyReadonlyArray1<'py, f64>),
    Matrix64(PyArray2<f64>, PyReadonlyArray2<'py, f64>),
    List32(PyArray1<f32>, PyReadonlyArray1<'py, f32>),
    Matrix32(PyArray2<f32>, PyReadonlyArray2<'py, f32>)
);

/// Labels, scores and weights.
#[derive(FromPyObject)]
pub struct Data<'py>(pub AnyColumn<'py>, pub AnyTable<'py>, pub Option<AnyColumn<'py>>);

impl Data<'_> {
    pub fn views(&self, kind: ScoreKind) -> (Column<'_>, Scores<'_>, Option<Column<'_>>) {
        (self.0.view(), Scores::new(self.1.view(), kind), self.2.as_ref().map(AnyColumn::view))
    }

    /// Runs a measure of binary forecasts.
    pub fn binary<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Sample) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.binary_watched(py, None, work)
    }

    pub fn binary_watched<T: Send>(
        &self,
        py: Python,
        progress: Option<Py<PyAny>>,
        work: impl FnOnce(&Sample) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (labels, scores, weights) = self.views(ScoreKind::Probabilities);
        run_watched(py, progress, || {
            work(&Sample::new(scores.named("y_pred", "y_true"), labels, Targets::Labels, weights)?)
        })
    }

    /// Runs a measure of class probabilities.
    pub fn classes<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&ClassSample) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (labels, scores, weights) = self.views(ScoreKind::Probabilities);
        run(py, || {
            work(&ClassSample::new(
                scores.named("y_pred", "y_true"),
                labels,
                Targets::Labels,
                weights,
            )?)
        })
    }
}

/// An array with the name that errors call it by.
#[derive(FromPyObject)]
pub struct NamedColumn<'py>(AnyColumn<'py>, String);

impl NamedColumn<'_> {
    pub fn view(&self) -> crate::measure::Named<'_> {
        (self.0.view(), &self.1)
    }
}
