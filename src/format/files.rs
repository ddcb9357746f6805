//! Reading and atomically replacing files.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Result, limits};

/// As many links in a row as Linux follows.
const MOST_LINKS: usize = 40;

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    |source| Error::Io { path: path.into(), source }
}

fn check_size(bytes: u64) -> Result<()> {
    let limit = limits::FILE_BYTES;
    ensure!(
        bytes <= limit,
        Format,
        "the saved file is too large: {bytes} bytes, past the size limit of {limit}"
    );
    Ok(())
}

pub(crate) fn read(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(at(path))?;
    check_size(file.metadata().map_err(at(path))?.len())?;
    let mut bytes = Vec::new();
    check_size(file.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes).map_err(at(path))? as u64)?;
    String::from_utf8(bytes).map_err(|error| {
        Error::Format(match error.utf8_error().error_len() {
            None => cause!("the saved file is truncated: {error}"),
            Some(_) => cause!("this is not a saved calibrator, which is UTF-8 text: {error}"),
        })
    })
}

/// After a failure, a file that was at `path` is still whole.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    check_size(text.len() as u64)?;
    replace(path, text.as_bytes()).map_err(at(path))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        found => Some(found?),
    };
    if let Some(existing) = &existing {
        if !existing.is_file() && !existing.is_dir() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "not a regular file"));
        }
        // A rename needs no right to the file itself, so that is asked for here.
        OpenOptions::new().write(true).open(path)?;
        if existing.permissions().readonly() {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
        }
    }
    let target = end_of_links(path)?;
    let folder = target.parent().unwrap_or(&target);
    let mut file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    if let Some(existing) = existing {
        #[cfg(unix)]
        keep_owner(file.as_file(), &existing)?;
        file.as_file().set_permissions(existing.permissions())?;
    }
    // Through the file itself, since the wrapper's errors lose the system's error number.
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&target).map_err(|failure| failure.error)?;
    Ok(())
}

/// Where the path leads, which need not exist yet.
fn end_of_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(next) = fs::read_link(&path) else { break };
        path = path.parent().unwrap_or(&path).join(next);
    }
    Ok(path)
}

#[cfg(unix)]
fn keep_owner(file: &File, existing: &fs::Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    // Only root can give a file away. Others keep its group, if they are in it.
    match fchown(file, Some(existing.uid()), Some(existing.gid()))
        .or_else(|_| fchown(file, None, Some(existing.gid())))
    {
        Err(error)
            if error.kind() != ErrorKind::PermissionDenied
                && error.kind() != ErrorKind::Unsupported =>
        {
            Err(error)
        }
        _ => Ok(()),
    }
}
