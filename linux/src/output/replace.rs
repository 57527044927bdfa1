//! Keeps a slip such as `annotate --html app` from destroying what cannot be made again.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfcore_core::format::MAGICS;

use crate::file::{FileSource, shown, with_suffix};

/// Added to the name of the recording before the newest.
pub(super) const OLD: &str = ".old";

/// What may be lost to a new file. A refusal is an error of the kind `AlreadyExists`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    /// Only an empty file.
    Nothing,
    /// Any file but a program, a database or a recording.
    Outputs,
    /// A recording too.
    Recordings,
    /// The same, but what is there gets `.old` added to its name, and the file of that name is lost.
    AsOld,
    /// Whatever is there.
    Anything,
}

impl Replace {
    pub(super) fn check(self, path: &Path) -> io::Result<()> {
        let has_contents = path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
        if self == Replace::Anything || !has_contents {
            return Ok(());
        }
        if self == Replace::AsOld {
            // A recording that root made cannot be read, and is still the usual thing to find.
            let check = |path: &Path| match Replace::Recordings.check(path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(error),
                _ => Ok(()),
            };
            let old = with_suffix(path, OLD);
            let in_the_way = |error| refusal(format!("{} is in the way, and {error}", shown(&old)));
            return check(path).and_then(|()| check(&old).map_err(in_the_way));
        }
        let mut start = Vec::new();
        FileSource::open(path)?.file().take(16).read_to_end(&mut start)?;
        let is_recording = MAGICS.iter().any(|magic| start.starts_with(*magic));
        Err(refusal(String::from(match &start[..] {
            [0x7f, b'E', b'L', b'F', ..] | [b'#', b'!', ..] => "it is a program",
            b"SQLite format 3\0" => "it is a database",
            _ if is_recording && self != Replace::Recordings => "it is a recording",
            _ if self == Replace::Nothing => "it exists",
            _ => return Ok(()),
        })))
    }

    /// Refuses now what would fail only at the end, and what a rename would do to a read-only file.
    pub(super) fn check_permission(self, path: &Path) -> io::Result<()> {
        const STICKY: u32 = 0o1000;
        let user = crate::sys::effective_user();
        let Some(old) = path.symlink_metadata().ok().filter(|_| user != 0) else { return Ok(()) };
        let folder = path.with_file_name(".").metadata()?;
        if folder.mode() & STICKY != 0 && old.uid() != user && folder.uid() != user {
            return Err(io::Error::other("it belongs to another user"));
        }
        match self {
            Replace::AsOld | Replace::Anything => Ok(()),
            _ if old.permissions().readonly() => Err(refusal("it is read-only".into())),
            _ => Ok(()),
        }
    }
}

fn refusal(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::AlreadyExists, reason)
}
