//! The one way in which perfcore writes a file.
//!
//! - Only the kernel follows links, so its protections hold.
//! - Only the owner can read a new file, since it tells as much as a recording does.
//! - The file has a hidden name until [`OutputFile::commit`], so a failed write destroys nothing.
//! - A program, a recording or a database is replaced only if [`Replace`] allows it.

mod hidden;
mod links;
mod replace;
mod stall;

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use perfcore_core::Source;

use crate::file::{FileSource, copy, with_suffix};
use crate::sys;
pub(crate) use hidden::Hidden;
pub use hidden::remove_unfinished_on_signal;
pub use links::{is_link_to, real_path};
pub use replace::Replace;
pub use stall::{has_lost_reader, stop_waiting, stop_waiting_at, write_unless_stalled};

const PRIVATE: u32 = 0o600;

/// A file, device or pipe that is being written. Dropping it removes what was not committed.
#[derive(Debug)]
pub struct OutputFile {
    file: File,
    /// Whether a write may have to wait for a reader.
    has_reader: bool,
    pending: Option<(Hidden, Replace)>,
}

impl OutputFile {
    /// Starts the file that is to have this path, or opens the device or pipe that is there.
    pub fn create(path: &Path, replace: Replace) -> io::Result<Self> {
        Self::create_with_mode(path, replace, PRIVATE)
    }

    /// Writes a whole file that holds nothing recorded, and so has the usual permissions.
    pub fn write_public(path: &Path, replace: Replace, contents: &[u8]) -> io::Result<()> {
        let mut file = Self::create_with_mode(path, replace, 0o666)?;
        file.write_all(contents)?;
        file.commit()
    }

    fn create_with_mode(path: &Path, replace: Replace, mode: u32) -> io::Result<Self> {
        let is_shared = standard_stream(path).is_some() || links::names_descriptor(path);
        if is_shared || path.metadata().is_ok_and(|found| !found.is_file()) {
            return Self::append(path);
        }
        Self::hidden(&links::follow(path)?, replace, mode)
    }

    /// For a path that perfcore chose. A link that is there is replaced, and not followed.
    pub fn create_here(path: &Path, replace: Replace) -> io::Result<Self> {
        Self::hidden(path, replace, PRIVATE)
    }

    fn hidden(path: &Path, replace: Replace, mode: u32) -> io::Result<Self> {
        replace.check(path)?;
        replace.check_permission(path)?;
        let (hidden, file) = Hidden::make(path, &mut |name| {
            OpenOptions::new().write(true).create_new(true).mode(mode).open(name)
        })?;
        Ok(OutputFile { file, has_reader: false, pending: Some((hidden, replace)) })
    }

    /// Adds text to the end of a file, which is made if it is not there.
    pub fn append(path: &Path) -> io::Result<Self> {
        if let Some(stream) = standard_stream(path) {
            return Ok(Self::from_file(stream));
        }
        // With `create`, the kernel also refuses another user's FIFO or file in a sticky folder.
        let mut options = OpenOptions::new();
        options.append(true).create(true).mode(PRIVATE);
        let file = stall::open(&mut options, path)?;
        if file.metadata()?.is_file() && !links::names_descriptor(path) {
            Replace::Outputs.check(&links::follow(path)?)?;
            make_private_if_empty(&file)?;
        }
        Ok(Self::from_file(file))
    }

    /// A file that is already open, such as standard output.
    pub fn from_file(file: File) -> Self {
        let has_reader = !file.metadata().is_ok_and(|found| found.is_file());
        OutputFile { file, has_reader, pending: None }
    }

    /// The open file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The name that a new file has for now, and the one that it will get.
    pub fn names(&self) -> Option<(&Path, &Path)> {
        self.pending.as_ref().map(|(hidden, _)| (&*hidden.name, &*hidden.path))
    }

    /// Gives the file its name. It stays open for more.
    pub fn commit(&mut self) -> io::Result<()> {
        let Some((hidden, replace)) = self.pending.take() else { return Ok(()) };
        let path = &hidden.path;
        // Unlike a rename, this cannot replace a file that has come meanwhile.
        if fs::hard_link(&hidden.name, path).is_ok() {
            return Ok(());
        }
        replace.check(path)?;
        if replace != Replace::AsOld {
            // Some file systems report a lack of room only now.
            self.file.sync_data()?;
        } else if path.metadata().is_ok_and(|old| old.len() > 0) {
            fs::rename(path, with_suffix(path, replace::OLD))?;
        }
        match hidden.rename() {
            // The file is mounted by itself, as into a container, and can only be written over.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                let source = FileSource::open(&hidden.name)?;
                self.file = OpenOptions::new().write(true).open(path)?;
                // A lack of room must show before the old bytes are touched.
                sys::reserve(&self.file, source.size())?;
                make_private(&self.file);
                let len = copy(&source, &mut self.file)?;
                self.file.set_len(len)
            }
            renamed => renamed,
        }
    }
}

/// Standard output or error, if `path` is a link to it. Opened anew, it would have an offset of its
/// own, and we and the other programs that write to it would overwrite each other.
fn standard_stream(path: &Path) -> Option<File> {
    let streams: [&dyn AsFd; 2] = [&io::stdout(), &io::stderr()];
    let stream = streams.into_iter().find(|stream| is_link_to(path, *stream))?;
    stream.as_fd().try_clone_to_owned().ok().map(File::from)
}

/// For a file that is written in place.
fn make_private_if_empty(file: &File) -> io::Result<()> {
    if file.metadata()?.len() == 0 {
        make_private(file);
    }
    Ok(())
}

/// Only its owner may do this, and another's file is as open as they wanted it.
fn make_private(file: &File) {
    _ = file.set_permissions(Permissions::from_mode(PRIVATE));
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.has_reader {
            true => write_unless_stalled(&self.file, bytes),
            false => self.file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
