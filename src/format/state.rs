//! Saved summaries and monitors, which begin at version 2.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{files, inconsistent, parse};
use crate::Result;
use crate::stream::{CalibrationMonitor, ScoreSummary};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope<T> {
    format: String,
    version: u64,
    params: Value,
    state: T,
}

/// State that is saved in a versioned file.
pub trait Saved: Serialize + DeserializeOwned {
    /// The file's `format`.
    const FORMAT: &str;

    /// The oldest version that can describe it.
    fn version(&self) -> u64 {
        2
    }

    /// Whether the parts fit together.
    fn check_saved(&self) -> Result<()>;

    /// The file's text, with anything that the caller wants kept beside the state.
    fn to_saved(&self, params: Value) -> String {
        let envelope =
            Envelope { format: Self::FORMAT.into(), version: self.version(), params, state: self };
        serde_json::to_string(&envelope).expect("every key is a string") + "\n"
    }

    /// Reads and checks the text of [`Self::to_saved`].
    fn from_saved(text: &str) -> Result<(Self, Value)> {
        let Envelope::<Self> { state, params, .. } = parse(text, Self::FORMAT)?;
        state.check_saved().map_err(inconsistent)?;
        Ok((state, params))
    }

    /// Saves atomically, as a calibrator does.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write(path.as_ref(), &self.to_saved(Value::Null))
    }

    /// Loads a file saved from Rust or from Python.
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::from_saved(&files::read(path.as_ref())?)?.0)
    }
}

impl Saved for ScoreSummary {
    const FORMAT: &str = "calibre-summary";

    fn version(&self) -> u64 {
        if self.sets().chain(self.keyed().map(|own| own.1)).next().is_some() { 3 } else { 2 }
    }

    fn check_saved(&self) -> Result<()> {
        self.check()
    }
}

impl Saved for CalibrationMonitor {
    const FORMAT: &str = "calibre-monitor";

    fn version(&self) -> u64 {
        3
    }

    fn check_saved(&self) -> Result<()> {
        self.check()
    }
}
