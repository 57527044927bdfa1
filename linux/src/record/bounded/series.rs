//! Names the files of one run, and keeps them within their number and their size.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Bounds;
use crate::file::{shown, with_suffix};
use crate::measure::{Error, Result};
use crate::output::{OutputFile, Replace};
use crate::record::Destination;
use crate::record::output::Written;
use crate::sys;

/// The last two digits of a timestamp count these, in nanoseconds.
const TICK: u64 = 10_000_000;

pub(super) struct Series {
    pub bounds: Bounds,
    /// The output as it was asked for.
    pub path: PathBuf,
    /// Tells the files of this run from those of any other.
    pub run: u64,
    /// Those that may have to go, the oldest first, with their sizes.
    files: VecDeque<(PathBuf, u64)>,
    /// The size of all that are still there.
    stored: u64,
    last_tick: u64,
    pub written: Written,
}

impl Series {
    pub fn new(bounds: &Bounds, path: &Path) -> Self {
        Series {
            bounds: bounds.clone(),
            path: path.to_owned(),
            run: RandomState::new().hash_one(sys::nanoseconds(libc::CLOCK_REALTIME)),
            files: VecDeque::new(),
            stored: 0,
            last_tick: 0,
            written: Written::default(),
        }
    }

    /// The most bytes that the next file may have. Where files may be removed, it makes room for one
    /// of the `expected` size.
    pub fn make_room(&mut self, expected: u64) -> u64 {
        let Bounds { file_size, max_files, max_size, .. } = self.bounds;
        let total = max_size.unwrap_or(u64::MAX);
        // Otherwise one file could push out all the others, and then have to go itself.
        let share = if max_files.is_some() { total / 2 } else { total };
        let largest = file_size.unwrap_or(u64::MAX).min(share);
        while total.saturating_sub(self.stored) < expected.min(largest) && self.remove_oldest() {}
        largest.min(total.saturating_sub(self.stored))
    }

    /// Whether a file that has filled this much room leaves none for another.
    pub fn is_last_room(&self, room: u64) -> bool {
        let left = self.bounds.max_size.map(|total| total.saturating_sub(self.stored));
        self.bounds.max_files.is_none() && left == Some(room)
    }

    fn remove_oldest(&mut self) -> bool {
        let Some((path, size)) = self.files.pop_front() else { return false };
        // It may have been fetched and removed already.
        _ = fs::remove_file(path);
        self.stored -= size;
        true
    }

    /// Removes the file that would be one too many beside another.
    pub fn make_way(&mut self) {
        while self.bounds.max_files.is_some_and(|most| self.files.len() >= most) {
            self.remove_oldest();
        }
    }

    /// A path with a timestamp, which no file has. Two within one tick still sort in order.
    pub fn stamped_path(&mut self) -> PathBuf {
        let now = sys::nanoseconds(libc::CLOCK_REALTIME) / TICK;
        let ticks = (now.max(self.last_tick + 1)..).map(|tick| (tick, stamped(&self.path, tick)));
        let mut free = ticks.filter(|(_, path)| path.symlink_metadata().is_err());
        let (tick, path) = free.next().unwrap_or_default();
        self.last_tick = tick;
        path
    }

    /// Gives a timestamp to the part that a killed recorder has left at the output's path. It has the
    /// seconds before a crash, and as `FILE.old` it would be lost in the next one.
    pub fn save_leftover(&mut self) {
        const DATA_SIZE_AT: usize = 48;
        let mut header = [0; DATA_SIZE_AT + 8];
        let is_file = self.path.symlink_metadata().is_ok_and(|it| it.is_file());
        if is_file
            && fs::File::open(&self.path).and_then(|mut it| it.read_exact(&mut header)).is_ok()
            && header.starts_with(&u64::from_le_bytes(*b"PERFILE2").to_ne_bytes())
            && header.ends_with(&[0; 8])
        {
            let stamped = self.stamped_path();
            _ = fs::rename(&self.path, stamped);
        }
    }

    /// Gives the finished file at the output's path a timestamp.
    pub fn stamp(&mut self) -> Result<PathBuf> {
        self.make_way();
        let path = self.stamped_path();
        fs::rename(&self.path, &path).map_err(|error| unwritable(&path, &error))?;
        Ok(path)
    }

    /// Takes note of a finished file. Its path is `None` if it is the output's own.
    pub fn add(&mut self, path: Option<PathBuf>, bytes: u64, samples: u64) {
        self.stored += bytes;
        if path.is_none() {
            // The summary then names this file, and the dumps before it were announced.
            (self.written.bytes, self.written.samples) = (0, 0);
        }
        self.written.bytes += bytes;
        self.written.samples += samples;
        if let Some(path) = &path {
            (self.bounds.announce)(Ok(path));
            self.files.extend(self.bounds.max_files.map(|_| (path.clone(), bytes)));
        }
        self.written.is_stamped = path.is_some();
    }
}

/// Starts the file that is to have this path.
pub(super) fn create(path: &Path) -> Result<Destination> {
    let file = OutputFile::create_here(path, Replace::AsOld).map_err(|it| unwritable(path, &it))?;
    Ok(Destination::new(file, &shown(path).to_string()))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::cannot(
        format_args!("write {}", shown(path)),
        format_args!("{error}; write somewhere else"),
    )
}

/// Adds the local time as Linux perf does, such as `.2026123113485807`.
fn stamped(path: &Path, tick: u64) -> PathBuf {
    let time = sys::local_time(tick / 100);
    let libc::tm { tm_mday, tm_hour, tm_min, tm_sec, .. } = time;
    let (year, month, hundredths) = (time.tm_year + 1900, time.tm_mon + 1, tick % 100);
    let stamp =
        format!(".{year}{month:02}{tm_mday:02}{tm_hour:02}{tm_min:02}{tm_sec:02}{hundredths:02}");
    with_suffix(path, &stamp)
}
