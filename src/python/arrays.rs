//! Borrowing NumPy arrays, and the declarations that come with them.

use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use super::convert::{Plain, Progress, run_watched};
use super::segments::PyFeatures;
use crate::{
    Column, Data, Features, Forecasts, Level, Names, Result, ScoreKind, Scores, Table, WeightKind,
    Weights,
};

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
    Matrix32(PyArray2<f32>, PyReadonlyArray2<'py, f32>),
    Matrix16(PyArray2<half::f16>, PyReadonlyArray2<'py, half::f16>),
    Brain(PyArray2<Bfloat16>, PyReadonlyArray2<'py, Bfloat16>)
);

/// NumPy has no bfloat16, so Python passes its bits in records of one field.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Bfloat16(half::bf16);

// SAFETY: the record holds two plain bytes, as this type does.
unsafe impl numpy::Element for Bfloat16 {
    const IS_COPY: bool = true;

    fn get_dtype(py: Python<'_>) -> Bound<'_, numpy::PyArrayDescr> {
        numpy::PyArrayDescr::new(py, [("bfloat16", "u2")].to_vec())
            .expect("the record is a valid type")
    }

    fn clone_ref(&self, _: Python<'_>) -> Self {
        *self
    }
}

impl<'a> From<ndarray::ArrayView2<'a, Bfloat16>> for Table<'a> {
    fn from(view: ndarray::ArrayView2<'a, Bfloat16>) -> Self {
        // SAFETY: the wrapper is transparent, and the new view has the old one's lifetime.
        Self::Bf16(unsafe { view.raw_view().cast().deref_into_view() })
    }
}

/// What Python's calls name their scores and their labels.
pub fn names<'a>(scores: &'a str, labels: &'a str) -> Names<'a> {
    Names { scores, labels, weights: "sample_weight", clusters: "groups", strata: "strata" }
}

/// `calibre._data.Scores`.
#[derive(FromPyObject)]
pub struct PyScores<'py> {
    pub values: AnyTable<'py>,
    scale: Plain<ScoreKind>,
    name: PyBackedStr,
    epsilon: Option<f64>,
    event_first: bool,
    is_trusted: bool,
}

impl PyScores<'_> {
    pub fn view<'a>(&'a self, labels: &'a str) -> Scores<'a> {
        let scores = Scores::new(self.values.view(), self.scale.0).named(names(&self.name, labels));
        let scores = self.epsilon.map_or(scores, |epsilon| scores.rounded_to(epsilon));
        let scores = if self.is_trusted { scores.trusted() } else { scores };
        if self.event_first { scores.with_event_first() } else { scores }
    }
}

/// `calibre._data.Weights`.
#[derive(FromPyObject)]
pub struct PyWeights<'py> {
    values: AnyColumn<'py>,
    kind: Plain<WeightKind>,
}

impl PyWeights<'_> {
    pub fn view(&self) -> Weights<'_> {
        Weights::new(self.values.view(), self.kind.0)
    }
}

/// `calibre._data.RowInfo`.
#[derive(FromPyObject)]
pub struct PyRowInfo<'py> {
    pub weights: Option<PyWeights<'py>>,
    pub clusters: Option<PyReadonlyArray1<'py, u32>>,
    pub strata: Option<PyReadonlyArray1<'py, u32>>,
    censoring: Option<super::censoring::Censoring>,
    pub features: Option<PyFeatures<'py>>,
}

pub fn ids<'a>(codes: &'a Option<PyReadonlyArray1<u32>>) -> PyResult<Option<&'a [u32]>> {
    Ok(codes.as_ref().map(|codes| codes.as_slice()).transpose()?)
}

/// `calibre._data.Data`.
#[derive(FromPyObject)]
pub struct PyData<'py> {
    labels: AnyColumn<'py>,
    labels_name: PyBackedStr,
    scores: PyScores<'py>,
    info: PyRowInfo<'py>,
    class_levels: Option<Vec<Level>>,
    positions: Option<Vec<usize>>,
    is_multi_label: bool,
}

/// The parts of a [`Data`], borrowed from Python and not yet checked, which needs no GIL.
pub struct Unchecked<'a> {
    labels: Column<'a>,
    scores: Scores<'a>,
    weights: Option<Weights<'a>>,
    clusters: Option<&'a [u32]>,
    strata: Option<&'a [u32]>,
    features: Option<Features<'a>>,
    censoring: Option<&'a crate::Censoring>,
    classes: Option<&'a [Level]>,
    positions: Option<&'a [usize]>,
    is_multi_label: bool,
}

impl Unchecked<'_> {
    pub fn data(&self) -> Result<Data<'_>> {
        let Self {
            labels,
            scores,
            weights,
            clusters,
            strata,
            ref features,
            censoring,
            classes,
            positions,
            is_multi_label,
        } = *self;
        let data = if is_multi_label {
            Data::multi_label(scores, labels)
        } else {
            Data::new(scores, labels)
        };
        let data = match censoring {
            Some(censoring) => Data::censored(scores, censoring)?,
            None => data?.weighted(weights)?,
        };
        let data = clusters.map_or(Ok(data), |clusters| data.clustered(clusters))?;
        let data = strata.map_or(Ok(data), |strata| data.stratified(strata))?;
        let data = features.as_ref().map_or(Ok(data), |features| data.with_features(features))?;
        let data = classes.map_or(Ok(data), |classes| data.with_classes(classes))?;
        positions.map_or(Ok(data), |positions| data.gathered_from(positions))
    }
}

impl PyData<'_> {
    pub fn borrow(&self) -> PyResult<Unchecked<'_>> {
        let PyRowInfo { weights, clusters, strata, censoring, features } = &self.info;
        Ok(Unchecked {
            labels: self.labels.view(),
            scores: self.scores.view(&self.labels_name),
            weights: weights.as_ref().map(PyWeights::view),
            clusters: ids(clusters)?,
            strata: ids(strata)?,
            censoring: censoring.as_ref().map(|own| &own.0),
            features: features.as_ref().map(PyFeatures::view).transpose()?,
            classes: self.class_levels.as_deref(),
            positions: self.positions.as_deref(),
            is_multi_label: self.is_multi_label,
        })
    }

    pub fn run_watched<T: Send>(
        &self,
        py: Python,
        progress: Progress,
        work: impl FnOnce(&Data) -> Result<T> + Send,
    ) -> PyResult<T> {
        let parts = self.borrow()?;
        run_watched(py, progress, || work(&parts.data()?))
    }

    pub fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Data) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.run_watched(py, None, work)
    }

    pub fn forecasts<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Forecasts) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.run(py, |data| work(&data.forecasts()?))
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
