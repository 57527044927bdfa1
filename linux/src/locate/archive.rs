//! A tar file that unpacks into a [`Cache`].
//!
//! The `tar` crate (0.4.47) makes an x86-64 program 29 kB larger, and holds a long name in memory
//! whatever its length: 130 MB for an entry of 100 MiB. Here a name takes at most 8 KiB.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use perfcore_core::bytes::until_nul;
use perfcore_core::symbols::Window;
use perfcore_core::{BuildId, Source};

use super::cache::code_offset;
use super::{Build, Cache, Role, as_path};
use crate::file::copy;

const BLOCK: usize = 512;
/// Where the fields of a header start.
const MODE: usize = 100;
const SIZE: usize = 124;
const TIME: usize = 136;
const CHECKSUM: usize = 148;
const KIND: usize = 156;
const TARGET: usize = 157;
const MAGIC: usize = 257;
/// A longer name or target goes in an entry of its own, before the one that it belongs to.
const NAME_SIZE: usize = 100;
const NAME_LIMIT: u64 = 8 << 10;

const FILE: u8 = b'0';
const LINK: u8 = b'2';
const LONG_NAME: u8 = b'L';
const LONG_TARGET: u8 = b'K';

/// Writes a tar file in GNU's format.
#[derive(Debug)]
pub struct Archive<W> {
    out: W,
    /// For each ID, the build whose folder it has, and where the code of its first file is.
    builds: HashMap<BuildId, (Build, Option<u64>)>,
    names: HashSet<PathBuf>,
}

impl<W: Write> Archive<W> {
    /// An archive with nothing in it.
    pub fn new(out: W) -> Self {
        Archive { out, builds: HashMap::new(), names: HashSet::new() }
    }

    /// Adds one of a build's files, unless it has that.
    pub fn add(&mut self, build: &Build, role: Role, contents: &dyn Source) -> io::Result<()> {
        let is_new = !self.builds.contains_key(&build.id);
        let (first, offset) = self.builds.entry(build.id).or_insert_with(|| (build.clone(), None));
        if role == Role::Binary && offset.is_none() {
            *offset = code_offset(contents);
        }
        let name = first.folder().join(role.beside(*offset, contents).file_name());
        if !self.names.insert(name.clone()) {
            return Ok(());
        }
        if role == Role::Kallsyms {
            // The running kernel's list has no length until it has been read.
            let mut list = Vec::new();
            copy(contents, &mut list)?;
            self.entry(FILE, &name, Path::new(""), &&list[..])?;
        } else {
            self.entry(FILE, &name, Path::new(""), contents)?;
        }
        if is_new {
            let (link, target) = build.link();
            self.entry(LINK, &link, &target, &&[][..])?;
        }
        Ok(())
    }

    /// Ends the archive, and returns the number of builds in it.
    pub fn finish(mut self) -> io::Result<usize> {
        self.out.write_all(&[0; 2 * BLOCK])?;
        self.out.flush()?;
        Ok(self.builds.len())
    }

    fn entry(
        &mut self,
        kind: u8,
        name: &Path,
        target: &Path,
        contents: &dyn Source,
    ) -> io::Result<()> {
        let mut header = [0; BLOCK];
        for (at, long_kind, path) in [(0, LONG_NAME, name), (TARGET, LONG_TARGET, target)] {
            let path = path.as_os_str().as_bytes();
            if path.len() >= NAME_SIZE {
                let ended = [path, &[0]].concat();
                self.entry(long_kind, Path::new("././@LongLink"), Path::new(""), &&ended[..])?;
            }
            let len = path.len().min(NAME_SIZE - 1);
            header[at..][..len].copy_from_slice(&path[..len]);
        }
        let size = contents.size();
        if size >= 1 << 33 {
            return Err(io::Error::other("a file of 8 GiB or more does not fit in a tar file"));
        }
        let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        write!(&mut header[MODE..], "0000600\0{0:07}\0{0:07}", 0)?;
        write!(&mut header[SIZE..], "{size:011o}")?;
        write!(&mut header[TIME..], "{now:011o}")?;
        write!(&mut header[MAGIC..], "ustar  ")?;
        header[KIND] = kind;
        let sum = checksum(&header);
        write!(&mut header[CHECKSUM..], "{sum:06o}\0 ")?;
        self.out.write_all(&header)?;
        if copy(contents, &mut self.out)? != size {
            return Err(io::Error::other("a binary shrank while it was being read"));
        }
        self.out.write_all(&[0; BLOCK][..(size.wrapping_neg() % BLOCK as u64) as usize])
    }
}

fn checksum(header: &[u8; BLOCK]) -> u64 {
    let counted = header[..CHECKSUM].iter().chain(&[b' '; KIND - CHECKSUM]).chain(&header[KIND..]);
    counted.map(|&byte| u64::from(byte)).sum()
}

fn octal(field: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(until_nul(field).trim_ascii()).ok()?, 8).ok()
}

/// Stores the builds of an uncompressed archive in `cache`, and returns how many files that was.
///
/// The archive's own links, modes and other files are ignored, so it can write nowhere else.
pub fn unpack(archive: &dyn Source, cache: &Cache) -> io::Result<usize> {
    let (mut offset, mut count, mut long_name) = (0, 0, None);
    let truncated = || io::Error::other("it is truncated; copy it again");
    let mut header = [0; BLOCK];
    loop {
        let len = archive.read_at(offset, &mut header).map_err(io::Error::other)?;
        if len < BLOCK && offset > 0 {
            return Err(truncated());
        }
        if len == BLOCK && header == [0; BLOCK] {
            return Ok(count);
        }
        let is_sound = octal(&header[CHECKSUM..KIND]) == Some(checksum(&header));
        let Some(size) = octal(&header[SIZE..TIME]).filter(|_| is_sound) else {
            return Err(io::Error::other(
                "not a sound, plain tar file; if it is compressed, decompress it first",
            ));
        };
        let contents = Window::new(archive, offset + BLOCK as u64, size);
        if contents.size() < size {
            return Err(truncated());
        }
        offset += BLOCK as u64 + size.next_multiple_of(BLOCK as u64);
        match header[KIND] {
            LONG_NAME if size <= NAME_LIMIT => _ = copy(&contents, long_name.insert(Vec::new()))?,
            LONG_TARGET => {}
            kind => {
                let name = long_name.take().unwrap_or_else(|| header[..NAME_SIZE].to_vec());
                if let Some((build, role)) =
                    identify(as_path(until_nul(&name))).filter(|_| kind == FILE)
                {
                    cache.store(&build, role, &contents)?;
                    count += 1;
                }
            }
        }
    }
}

fn identify(name: &Path) -> Option<(Build, Role)> {
    // The cache may have this layout as its first, or another one.
    let role = Role::of(name).map(|it| if let Role::Moved(_) = it { Role::Binary } else { it })?;
    Some((Build::in_folder(name.parent()?)?, role))
}
