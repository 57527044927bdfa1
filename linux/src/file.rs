//! A file as a [`Source`], its path, and the files of a recording.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use perfcore_core::collections::CompactSort;
use perfcore_core::escape::Text;
use perfcore_core::{Error, Source};

/// A path as it is safe to print.
pub fn shown(path: &Path) -> Text<'_> {
    Text(path.as_os_str().as_bytes())
}

/// An error as the system words it, without Rust's " (os error 2)".
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// `path` with `suffix` after all of its name.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut text = path.as_os_str().to_owned();
    text.push(suffix);
    text.into()
}

/// What a folder holds, in a fixed order.
pub(crate) fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort_compactly();
    paths
}

/// What a file in `/proc` or `/sys` says. Empty if it cannot be read.
pub(crate) fn text_of(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// The start and the end that a line of `/proc/PID/maps` begins with.
pub(crate) fn mapped_range(line: &[u8]) -> Option<(u64, u64)> {
    let range = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?;
    let (start, end) = range.split_once('-')?;
    Some((u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?))
}

/// Whether both describe one file, under whatever names.
pub(crate) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// A regular file that the core reads in pieces.
#[derive(Debug)]
pub struct FileSource {
    file: File,
    size: u64,
    written: (i64, i64),
    failure: OnceLock<io::Error>,
}

impl FileSource {
    /// Opens a regular file. The path may come from a recording, so anything else is refused:
    /// opening a FIFO blocks, and opening a device can have effects.
    pub fn open(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(not_regular());
        }
        // The flags cover a file that is swapped for something else between the two calls.
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        Self::new(OpenOptions::new().read(true).custom_flags(flags).open(path)?)
    }

    /// Wraps a file that is already open, if it is a regular one.
    pub fn new(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(not_regular());
        }
        let written = (metadata.mtime(), metadata.mtime_nsec());
        Ok(FileSource { file, size: metadata.len(), written, failure: OnceLock::new() })
    }

    /// The open file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether it has been written to since it was opened.
    pub(crate) fn has_changed(&self) -> bool {
        !self.file.metadata().is_ok_and(|now| (now.mtime(), now.mtime_nsec()) == self.written)
    }

    /// Whether both are one file, which was not written to between their openings.
    pub(crate) fn is_same(&self, other: &FileSource) -> bool {
        let both = self.file.metadata().ok().zip(other.file.metadata().ok());
        (self.size, self.written) == (other.size, other.written)
            && both.is_some_and(|(one, other)| is_same_file(&one, &other))
    }

    /// The cause of the first [`Error::Io`] that this source returned.
    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.get()
    }
}

fn not_regular() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")
}

impl Source for FileSource {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> perfcore_core::Result<usize> {
        let left = usize::try_from(self.size.saturating_sub(offset)).unwrap_or(usize::MAX);
        let wanted = left.min(buffer.len());
        let mut filled = 0;
        while filled < wanted {
            match self.file.read_at(&mut buffer[filled..wanted], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.failure.get_or_init(|| error);
                    return Err(Error::Io);
                }
            }
        }
        Ok(filled)
    }
}

/// Writes all of `source` to `out`, and returns how much that was.
pub(crate) fn copy(source: &dyn Source, out: &mut dyn io::Write) -> io::Result<u64> {
    let (mut buffer, mut offset) = (vec![0; 1 << 16], 0);
    loop {
        let len = source.read_at(offset, &mut buffer).map_err(io::Error::other)?;
        if len == 0 {
            return Ok(offset);
        }
        out.write_all(&buffer[..len])?;
        offset += len as u64;
    }
}

/// The file at `path`, or for a folder its `data` and then `data.0`, `data.1` and so on.
pub fn recording_files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut numbered = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("data.")?.parse::<u32>().ok());
        numbered.extend(number.map(|number| (Some(number), entry.path())));
    }
    numbered.push((None, path.join("data")));
    numbered.sort_compactly();
    Ok(numbered.into_iter().map(|(_, path)| path).collect())
}
