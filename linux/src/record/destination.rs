//! The file that a recording goes to.

use std::fs::OpenOptions;
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::measure::{Error, Result};
use crate::output::{OutputFile, has_lost_reader};
use crate::sys;

/// An open output, with what a recorder has to say when it fails.
#[derive(Debug)]
pub struct Destination {
    output: OutputFile,
    /// For messages.
    name: String,
    /// Whether the recording takes the form that needs no seeking.
    pub is_pipe: bool,
    /// Whether a write has failed because the disk, a quota or a limit left no room.
    pub(super) is_out_of_room: bool,
}

impl Destination {
    /// An output that gets the file form, unless its start cannot be written again at the end.
    pub fn new(mut output: OutputFile, name: &str) -> Self {
        let mut is_pipe = !output.file().seek(io::SeekFrom::End(0)).is_ok_and(|len| len == 0);
        if !is_pipe && sys::appends(output.file()) {
            // `O_APPEND` cannot be cleared, since the shell may share it. So the file is opened anew.
            let link = format!("/proc/self/fd/{}", output.file().as_raw_fd());
            match OpenOptions::new().write(true).open(link) {
                Ok(file) => output = OutputFile::from_file(file),
                Err(_) => is_pipe = true,
            }
        }
        Destination { output, name: name.to_owned(), is_pipe, is_out_of_room: false }
    }

    /// An output that gets the pipe form whatever it is.
    pub fn pipe(output: OutputFile, name: &str) -> Self {
        Destination { output, name: name.to_owned(), is_pipe: true, is_out_of_room: false }
    }

    /// The path that a new file is to get. A device, a pipe or standard output has none.
    pub(super) fn new_path(&self) -> Option<&Path> {
        self.output.names().map(|(_, path)| path)
    }

    /// Gives the file its name. Until then, a start that fails destroys nothing.
    pub(super) fn commit(&mut self) -> Result<()> {
        self.output.commit().map_err(|error| self.failure(&error))
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.output.write_all(bytes).map_err(|error| {
            self.is_out_of_room = is_lack_of_room(&error);
            self.failure(&error)
        })
    }

    /// Fails as a write would, if the reader has gone.
    pub(super) fn check_reader(&self) -> Result<()> {
        match self.is_pipe && has_lost_reader(self.output.file()) {
            true => Err(self.failure(&io::ErrorKind::BrokenPipe.into())),
            false => Ok(()),
        }
    }

    pub(super) fn rewrite(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.output.file().write_all_at(bytes, offset).map_err(|error| self.failure(&error))
    }

    /// 0 if it cannot be told.
    pub(super) fn size(&self) -> u64 {
        self.output.file().metadata().map_or(0, |about| about.len())
    }

    /// Waits until the file would outlast a loss of power.
    pub(super) fn sync(&self) {
        _ = self.output.file().sync_data();
    }

    /// Takes back what was written after `len` bytes, if that can be done.
    pub(super) fn cut(&self, len: u64) {
        _ = self.output.file().set_len(len);
    }

    fn failure(&self, error: &io::Error) -> Error {
        use io::ErrorKind::{BrokenPipe, TimedOut};
        let cause = match error.kind() {
            BrokenPipe => "its reader has gone; see why that program ended".to_owned(),
            TimedOut => format!("{error}; record to a file, or to a faster reader"),
            _ if is_lack_of_room(error) && self.output.names().is_none() => format!(
                "{error}; what was written can be read. Make room, or record less with -z or a lower -F"
            ),
            _ => format!("{error}; write somewhere else"),
        };
        Error::cannot(format_args!("write {}", self.name), cause)
    }
}

fn is_lack_of_room(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}
