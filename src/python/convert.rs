//! Releasing the GIL, and converting options, results and errors.

use std::sync::{Arc, OnceLock};

use numpy::prelude::*;
use numpy::{PyArray1, PyArrayDyn};
use pyo3::exceptions::{
    PyKeyboardInterrupt, PyMemoryError, PyOSError, PyPermissionError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Remedy, Result};

pyo3::import_exception!(calibre._errors, InputError);

pub type Object<'py> = Bound<'py, PyAny>;
pub type Floats<'py> = Bound<'py, PyArray1<f64>>;
/// A function of the steps done and in all.
pub type Progress = Option<Py<PyAny>>;

fn in_python(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::DeclareLogits => "for logits or margins, pass from_logits=True",
        Remedy::DeclareProbabilities => "leave out from_logits=True, or pass the logits themselves",
        Remedy::DivideByHundred => "for percentages, divide them by 100",
        Remedy::Exponentiate => {
            "for log probabilities pass np.exp of them, since only log odds count as logits"
        }
        Remedy::DeclareMultiLabel => {
            "for independent labels, use evaluate with by=\"label\", or PerLabelCalibrator"
        }
        Remedy::DeclareWeights => {
            "say which, with calibre.counts(w) or calibre.sampling_weights(w)"
        }
        Remedy::NameTheEvent => "for another pair of labels pass pos_label",
        Remedy::NameTheClasses => "pass classes to give each column's label",
        Remedy::SliceByClass => {
            "for multiclass scores use evaluate, top_label, the classwise functions or PerClassCalibrator"
        }
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.describe(in_python);
        match error {
            Error::Io { path, source } => os_error(path, &source),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::NotConverged(_) => PyValueError::new_err(message),
            _ => {
                let (argument, position) = error.location();
                InputError::new_err((
                    message,
                    argument.map(str::to_owned),
                    (!position.is_empty()).then_some(position),
                ))
            }
        }
    }
}

/// With `errno` and `filename` set, from which Python also picks the subclass.
fn os_error(path: std::path::PathBuf, source: &std::io::Error) -> PyErr {
    use std::io::ErrorKind;
    const ENOENT: i32 = 2;
    const EACCES: i32 = 13;
    const EINVAL: i32 = 22;

    let (text, path) = (source.to_string(), path.into_os_string());
    let text = text.split(" (os error").next().unwrap_or_default().to_owned();
    match (source.raw_os_error(), source.kind()) {
        (Some(code), _) if cfg!(windows) => PyOSError::new_err((EINVAL, text, path, code)),
        (Some(code), _) => PyOSError::new_err((code, text, path)),
        (None, ErrorKind::PermissionDenied) => PyPermissionError::new_err((EACCES, text, path)),
        (None, ErrorKind::NotFound) => PyOSError::new_err((ENOENT, text, path)),
        (None, ErrorKind::OutOfMemory) => PyMemoryError::new_err(text),
        (None, _) => PyOSError::new_err((EINVAL, text, path)),
    }
}

/// Runs `work` without the GIL. A signal handler's or `progress`'s exception stops it.
pub fn run_watched<T: Send>(
    py: Python,
    progress: Progress,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    let raised = Arc::new(OnceLock::new());
    let slot = raised.clone();
    let carry_on = move |crate::Progress { done, total }| {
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
    static ZEROS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    // Taking the GIL back from a busy thread would cost far more than a few rows do.
    let is_small = shape.iter().product::<usize>() <= 512;
    let array = match is_small {
        true => PyArrayDyn::zeros(py, shape, false),
        // Through Python, where a failure is a MemoryError and not a panic.
        false => ZEROS.import(py, "numpy", "zeros")?.call1((shape,))?.cast_into()?,
    };
    // SAFETY: the array is new, so nothing else refers to it.
    let out = unsafe { array.as_slice_mut()? };
    if is_small {
        work(out)?
    } else {
        run(py, || work(out))?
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
            .map_err(|error| InputError::new_err(error.to_string()))
    }
}
