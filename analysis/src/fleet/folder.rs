//! Where a recording's file lies, and how it gets there with no lock.
//!
//! ```text
//! FOLDER/by_label=LABEL/day=2026-03-01/FINGERPRINT.parquet
//! ```
//!
//! The first key is not `label`, since both engines would then take the column from the path, guess
//! its type, and read `007` as 7.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use perfcore_linux::file::cause;
use perfcore_linux::output::{OutputFile, Replace};

use crate::clock::{Zone, date_and_time};
use crate::{Error, Result};

const LABEL_KEY: &str = "by_label=";
/// What stands for null in a path.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// Longer labels share a folder with those that start alike.
const LONGEST_LABEL: usize = 100;

const SET_GROUP_ID: u32 = 0o2000;
const PRIVATE_FOLDER: u32 = 0o700;

/// A file under a hidden name, which neither engine reads. Dropping it removes that name.
pub struct NewFile<'a> {
    folder: &'a Path,
    output: OutputFile,
    /// That of the folders below.
    mode: u32,
}

impl<'a> NewFile<'a> {
    pub fn create(folder: &'a Path) -> Result<Self> {
        if folder.metadata().is_ok_and(|found| !found.is_dir()) {
            return Err(Error::about(folder, "not a folder; name one, or a path that is free"));
        }
        let create = || {
            DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(folder)?;
            // Any folder may be open by the umask, but only one that is meant for a group has this bit.
            let mode = folder.metadata()?.permissions().mode();
            let shared = if mode & SET_GROUP_ID == 0 { 0 } else { mode & (SET_GROUP_ID | 0o070) };
            // It is never committed, since its name is known only at the end.
            let output = OutputFile::create_here(&folder.join(".new"), Replace::Anything)?;
            if shared != 0 {
                output.file().set_permissions(Permissions::from_mode(0o600 | shared & 0o040))?;
            }
            Ok(NewFile { folder, output, mode: PRIVATE_FOLDER | shared })
        };
        create().map_err(|error| unwritable(folder, &error))
    }

    pub fn file(&self) -> &File {
        self.output.file()
    }

    /// Gives the file its name, unless the folder has the recording: then that file is returned.
    /// `start` is the wall-clock time of the first sample.
    pub fn publish(
        &self,
        label: &[u8],
        start: Option<u64>,
        fingerprint: u64,
    ) -> Result<Option<PathBuf>> {
        let day = start.and_then(|start| date_and_time(start, Zone::Utc));
        let day = format!("day={}", day.as_ref().map_or(NULL, |[day, _]| day));
        let name = Path::new(&day).join(format!("{fingerprint:016x}.parquet"));
        if let Some(known) = self.copies(&name)?.into_iter().next() {
            return Ok(Some(known));
        }
        let labelled = self.folder.join(label_folder(label));
        let path = labelled.join(&name);
        self.make_folder(&labelled)?;
        self.make_folder(&labelled.join(day))?;
        match self.link(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(Some(path)),
            linked => linked.map_err(|error| unwritable(&path, &error))?,
        }
        // Another writer may have added it under another label meanwhile. The later of the two sees
        // both files, and all agree on the one that stays.
        let mut copies = self.copies(&name)?.into_iter();
        let kept = copies.next();
        for copy in copies {
            match fs::remove_file(&copy) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed.map_err(|error| unwritable(&copy, &error))?,
            }
        }
        Ok(kept.filter(|kept| *kept != path))
    }

    /// The files of this name under all labels, in order.
    fn copies(&self, name: &Path) -> Result<Vec<PathBuf>> {
        let unreadable = |error| unwritable(self.folder, &error);
        let mut copies = Vec::new();
        for entry in fs::read_dir(self.folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let is_label = entry.file_name().as_encoded_bytes().starts_with(LABEL_KEY.as_bytes());
            copies.extend(Some(entry.path().join(name)).filter(|path| is_label && path.is_file()));
        }
        copies.sort();
        Ok(copies)
    }

    fn make_folder(&self, path: &Path) -> Result<()> {
        match DirBuilder::new().mode(self.mode).create(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
            // The umask may have taken from the group.
            Ok(()) if self.mode != PRIVATE_FOLDER => {
                fs::set_permissions(path, Permissions::from_mode(self.mode))
            }
            made => made,
        }
        .map_err(|error| unwritable(path, &error))
    }

    fn link(&self, path: &Path) -> io::Result<()> {
        // After a crash, one file with no contents would fail every query.
        self.file().sync_data()?;
        let (hidden, _) = self.output.names().ok_or(ErrorKind::NotFound)?;
        match fs::hard_link(hidden, path) {
            // Some file systems have no links. What a rename may replace is the same recording.
            Err(error) if error.kind() != ErrorKind::AlreadyExists => fs::rename(hidden, path),
            linked => linked,
        }
    }
}

/// Only ASCII that means nothing in a path, a glob or a URL.
fn label_folder(label: &[u8]) -> String {
    let plain = label.iter().take(LONGEST_LABEL).map(|&byte| match byte {
        b'-' | b'.' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte),
        _ => '_',
    });
    // Spark refuses an empty value.
    format!("{LABEL_KEY}{:_<1}", String::from_iter(plain))
}

pub fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::about(path, format_args!("{}; write somewhere else", cause(error)))
}
