//! Finds the file behind a symbolic link, without going round `fs.protected_symlinks`.
//!
//! That setting stops root from following a link that another user left in a folder such as `/tmp`.
//! It applies when the kernel opens a path, and not when a program reads the link by itself, as
//! `realpath` does. So the kernel opens the file first, and the name must lead to that very file.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::PRIVATE;
use crate::file::{cause, is_same_file};

/// Whether the path stands for a file that the caller has open, and that must stay the same one.
pub(super) fn names_descriptor(path: &Path) -> bool {
    ["/dev/fd", "/proc/self/fd"].iter().any(|it| path.starts_with(it))
}

/// Whether `path` is a link that leads to this open file, as `/dev/stdout` is.
pub fn is_link_to(path: &Path, open: &dyn AsFd) -> bool {
    let own = || File::from(open.as_fd().try_clone_to_owned()?).metadata();
    path.is_symlink()
        && path.metadata().is_ok_and(|it| own().is_ok_and(|own| is_same_file(&it, &own)))
}

/// The path to write to, so that a link at `path` stays a link.
pub(super) fn follow(path: &Path) -> io::Result<PathBuf> {
    if !path.is_symlink() {
        return Ok(path.to_owned());
    }
    match OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(path) {
        // Only by making the file does the kernel show where it lets this link lead.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let file = open_or_make(path)?;
            let target = name_of(&file, path)?;
            if file.metadata()?.len() == 0 {
                fs::remove_file(&target)?;
            }
            Ok(target)
        }
        Err(error) => {
            let cause = cause(&error);
            Err(io::Error::new(error.kind(), format!("the link there cannot be followed: {cause}")))
        }
        Ok(opened) => name_of(&opened, path),
    }
}

/// A path with no link in it, for a library that would follow links by itself, as SQLite does. The
/// file is made if it is not there.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let file = open_or_make(path)?;
    super::make_private_if_empty(&file)?;
    name_of(&file, path)
}

fn open_or_make(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(PRIVATE).open(path)
}

fn name_of(file: &File, path: &Path) -> io::Result<PathBuf> {
    let name = path.canonicalize()?;
    if !is_same_file(&file.metadata()?, &name.symlink_metadata()?) {
        return Err(io::Error::other("its link changed while it was being followed"));
    }
    Ok(name)
}
