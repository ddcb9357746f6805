//! Saved calibrators: versioned JSON, described in `docs/file-format.md`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calibrator::{Calibrator, Description, Map};
use crate::{Error, Result, ScoreKind, limits};

const FORMAT: &str = "calibre";
/// The version that is written, and the newest that is read.
pub const FORMAT_VERSION: u64 = 1;

/// Read first and alone, since a newer version may change everything else.
#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Version1 {
    format: String,
    version: u64,
    calibrator: Option<String>,
    params: serde_json::Map<String, Value>,
    input: ScoreKind,
    n_columns: usize,
    classes: Option<Vec<Value>>,
    columns: Option<Vec<Value>>,
    map: Map,
    details: serde_json::Map<String, Value>,
}

fn inconsistent(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the saved calibrator is inconsistent: {cause}"))
}

impl Calibrator {
    /// The text of the saved form.
    pub fn to_json(&self) -> String {
        let Self { description, input, n_columns, map, details } = self.clone();
        let Description { calibrator, params, classes, columns } = description;
        let (format, version) = (FORMAT.into(), FORMAT_VERSION);
        let file = Version1 {
            format,
            version,
            calibrator,
            params,
            input,
            n_columns,
            classes,
            columns,
            map,
            details,
        };
        serde_json::to_string(&file).expect("every key is a string") + "\n"
    }

    /// Reads the saved form, and checks it. No code in it is run.
    pub fn from_json(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        // A file cut inside a number is only seen to end early by a parser that reads the number.
        let header: Header = serde_json::from_str(text).map_err(|error| {
            Error::Invalid(
                match error.is_eof()
                    || serde_json::from_str::<Value>(text).is_err_and(|error| error.is_eof())
                {
                    true => format!("the saved calibrator is truncated: {error}"),
                    false => format!("this is not a saved calibrator, or it is damaged: {error}"),
                },
            )
        })?;
        ensure!(
            header.format.as_deref() == Some(FORMAT),
            "this is not a saved calibrator: its \"format\" is not \"{FORMAT}\""
        );
        match header.version {
            Some(FORMAT_VERSION) => {}
            Some(newer @ 1..) => refuse!(
                "the saved calibrator has format version {newer}, newer than the {FORMAT_VERSION} that this release reads; upgrade calibre"
            ),
            _ => return Err(inconsistent("it has no valid version")),
        }
        let Version1 {
            calibrator, params, input, n_columns, classes, columns, map, details, ..
        } = serde_json::from_str(text).map_err(inconsistent)?;
        let description = Description { calibrator, params, classes, columns };
        let loaded = Self { description, input, n_columns, map, details };
        loaded.check().map_err(inconsistent)?;
        Ok(loaded)
    }

    /// Saves atomically: after a failure, a file that was at `path` is still whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let text = self.to_json();
        // Nothing is written that could not be loaded again.
        check_size(text.len() as u64)?;
        self.check().map_err(inconsistent)?;
        // A link keeps pointing at the file, which keeps its permissions.
        let path = fs::canonicalize(&path).or_else(|_| std::path::absolute(&path))?;
        let folder = path.parent().unwrap_or(&path);
        let mut file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        if let Ok(existing) = fs::metadata(&path) {
            file.as_file().set_permissions(existing.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path).map_err(|failure| failure.error)?;
        Ok(())
    }

    /// Loads a file saved from Rust or from Python.
    ///
    /// ```
    /// let calibrator = calibre::Calibrator::load("tests/fixtures/v1/TemperatureScaler.json")?;
    /// let probabilities = calibrator.transform_row(&[0.7, 0.2, 0.1])?;
    /// assert!((probabilities.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    /// # Ok::<(), calibre::Error>(())
    /// ```
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = File::open(path)?;
        check_size(file.metadata()?.len())?;
        let mut bytes = Vec::new();
        check_size(file.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)? as u64)?;
        match std::str::from_utf8(&bytes) {
            Ok(text) => Self::from_json(text),
            Err(error) if error.error_len().is_none() => {
                refuse!("the saved calibrator is truncated: {error}")
            }
            Err(error) => refuse!("this is not a saved calibrator, which is UTF-8 text: {error}"),
        }
    }
}

fn check_size(bytes: u64) -> Result<()> {
    let limit = limits::FILE_BYTES;
    ensure!(
        bytes <= limit,
        "the saved calibrator is too large: {bytes} bytes, past the size limit of {limit}"
    );
    Ok(())
}
