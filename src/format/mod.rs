//! The saved formats: versioned JSON, described in `docs/file-format.md`.

mod calibrator;
pub(crate) mod files;
mod state;

use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result};
pub use state::Saved;

/// The newest version that is read. A file gets the oldest version that can describe it.
pub const FORMAT_VERSION: u64 = 3;

/// Read first and alone, since a newer version may change everything else.
#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<u64>,
}

/// The `format` that some text declares, if it is JSON and has one.
#[cfg(feature = "python")]
pub(crate) fn format_of(text: &str) -> Option<String> {
    serde_json::from_str::<Header>(text.trim_start_matches('\u{feff}')).ok()?.format
}

fn inconsistent(cause: impl std::fmt::Display) -> Error {
    Error::Format(cause!("the saved file is inconsistent: {cause}"))
}

/// Checks the header, and reads the rest. No code in it is run.
fn parse<T: serde::de::DeserializeOwned>(text: &str, format: &str) -> Result<T> {
    let text = text.trim_start_matches('\u{feff}');
    let header: Header = serde_json::from_str(text).map_err(|error| {
        // A file cut inside a number is only seen to end early by a parser that reads the number.
        let ends_early = error.is_eof()
            || serde_json::from_str::<Value>(text).is_err_and(|error| error.is_eof());
        Error::Format(match ends_early {
            true => cause!("the saved file is truncated: {error}"),
            false => cause!("this is not a saved calibrator, or it is damaged: {error}"),
        })
    })?;
    ensure!(
        header.format.as_deref() == Some(format),
        Format,
        "this is not a saved calibrator: its \"format\" is not \"{format}\""
    );
    match header.version {
        Some(1..=FORMAT_VERSION) => serde_json::from_str(text).map_err(inconsistent),
        Some(newer @ 1..) => refuse!(
            Format,
            "the saved file has format version {newer}, newer than the {FORMAT_VERSION} that this release reads; upgrade calibre"
        ),
        _ => Err(inconsistent("it has no valid version")),
    }
}
