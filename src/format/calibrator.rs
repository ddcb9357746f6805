//! Saved calibrators. Each version only adds to those before it, which are frozen.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{files, inconsistent, parse};
use crate::map::{BinaryMap, Map, Segments, Step};
use crate::methods::{Calibrator, Origin, Schema};
use crate::{Method, Result, ScoreKind};

const FORMAT: &str = "calibre";
/// Version 1 has no field for the method, so it stands among the details.
const METHOD: &str = "method";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    format: String,
    version: u64,
    calibrator: Option<String>,
    params: serde_json::Map<String, Value>,
    input: ScoreKind,
    n_columns: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    event_first: bool,
    classes: Option<Vec<Value>>,
    columns: Option<Vec<Value>>,
    map: Map,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    segments: Option<Segments>,
    details: serde_json::Map<String, Value>,
}

fn version_of_binary(map: &BinaryMap) -> u64 {
    match map {
        BinaryMap::Curve { .. }
        | BinaryMap::Steps { .. }
        | BinaryMap::VennAbers { .. }
        | BinaryMap::Logistic { bound: None, .. }
        | BinaryMap::Spline { .. } => 1,
        BinaryMap::Bins { .. } | BinaryMap::Logistic { bound: Some(_), .. } => 2,
        BinaryMap::Shifted { .. } | BinaryMap::Clamped { .. } => 3,
    }
}

fn version_of_steps(steps: &[Step]) -> u64 {
    let version = |step: &Step| match step {
        Step::Log { .. }
        | Step::Softmax { .. }
        | Step::Vector { .. }
        | Step::Matrix { .. }
        | Step::Normalize
        | Step::Smooth { shares: None, .. } => 1,
        Step::PerClass { maps } => maps.iter().map(version_of_binary).fold(1, u64::max),
        Step::Positive { map } => version_of_binary(map),
        Step::Blend { parts } => {
            parts.iter().map(|part| version_of_steps(&part.steps)).fold(1, u64::max)
        }
        Step::KeepLeader { steps } => version_of_steps(steps),
        Step::RestoreLeader { .. } => 3,
        Step::Reweight { factors } if factors.contains(&0.0) => 3,
        Step::Refine(refinement) => version_of_steps(&refinement.steps).max(2),
        Step::Reweight { .. } | Step::Smooth { shares: Some(_), .. } => 2,
    };
    steps.iter().map(version).fold(1, u64::max)
}

impl Calibrator {
    /// The oldest version that can describe it.
    fn version(&self) -> u64 {
        let of_map = match &self.map {
            Map::Binary(map) => version_of_binary(map),
            Map::Steps(steps) => version_of_steps(steps),
            Map::Labels { shared, .. } => version_of_binary(shared).max(2),
        };
        let is_newer =
            |own: &Segments| own.softmax || own.features.iter().any(|one| one.range.is_some());
        let of_segments = self.segments.as_ref().map_or(1, |own| 2 + u64::from(is_newer(own)));
        of_map.max(of_segments).max(1 + u64::from(self.schema.event_first))
    }

    /// The text of the saved form.
    pub fn to_json(&self) -> String {
        let Self {
            method,
            schema,
            map,
            segments,
            origin: Origin { calibrator, params },
            mut details,
            ..
        } = self.clone();
        let Schema { input, n_columns, event_first, classes, columns } = schema;
        details.extend(method.map(|method| (METHOD.into(), serde_json::json!(method))));
        let (format, version) = (FORMAT.into(), self.version());
        let saved = Saved {
            format,
            version,
            calibrator,
            params,
            input,
            n_columns,
            event_first,
            classes,
            columns,
            map,
            segments,
            details,
        };
        serde_json::to_string(&saved).expect("every key is a string") + "\n"
    }

    /// Reads the saved form, and checks it. No code in it is run.
    pub fn from_json(text: &str) -> Result<Self> {
        let Saved {
            version,
            calibrator,
            params,
            input,
            n_columns,
            event_first,
            classes,
            columns,
            map,
            segments,
            mut details,
            ..
        } = parse(text, FORMAT)?;
        // The method does not decide the outputs, so one that a later release added is no fault.
        let method = details.get(METHOD).and_then(|method| Method::deserialize(method).ok());
        if method.is_some() {
            details.shift_remove(METHOD);
        }
        let schema = Schema { input, n_columns, event_first, classes, columns };
        let loaded = Self {
            method,
            schema,
            map,
            segments,
            origin: Origin { calibrator, params },
            details,
            warnings: Vec::new(),
        };
        loaded.check().map_err(inconsistent)?;
        if loaded.version() > version {
            return Err(inconsistent(format!("version {version} cannot describe it")));
        }
        Ok(loaded)
    }

    /// Saves atomically: after a failure, a file that was at `path` is still whole.
    ///
    /// Links are followed, and a file keeps its permissions and its owner. One that is read-only,
    /// or not a regular file, is an error.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        // Nothing is written that could not be loaded again.
        self.check().map_err(inconsistent)?;
        files::write(path.as_ref(), &self.to_json())
    }

    /// Loads a file saved from Rust or from Python.
    ///
    /// ```
    /// let calibrator = calibre::Calibrator::load("tests/fixtures/v1/TemperatureScaler.json")?;
    /// let probabilities = calibrator.transform_row(&[0.7, 0.2, 0.1])?;
    /// assert!((probabilities.sum() - 1.0).abs() < 1e-12);
    /// # Ok::<(), calibre::Error>(())
    /// ```
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_json(&files::read(path.as_ref())?)
    }
}
