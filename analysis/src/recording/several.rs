//! Opens several files as one recording. Only one of them is open at a time.

use std::path::{Path, PathBuf};

use perfcore_core::read::{Reader, Series, Sink};
use perfcore_core::{Error as Cause, Heap, Session, Warning};
use perfcore_linux::file::{shown, with_suffix};
use perfcore_linux::locate::DiskLocator;

use super::input::{Input, InputForm, Progress, SeveralFiles};
use super::listing::{Listed, Listing, holds_recordings, may_be_recording};
use crate::{Error, Result};

struct Joined {
    series: Series,
    /// In the order of the series.
    files: Vec<Listed>,
}

impl Listed {
    fn read(
        &self,
        (reads_ahead, progress): (bool, &mut Progress<'_>),
        reader: &mut Reader,
        sink: &mut dyn Sink,
    ) -> perfcore_core::Result<()> {
        const EMPTY: Cause = Cause::Truncated("the header");
        if !self.is_in_place() {
            return Err(Cause::NotThisFormat("the file that had this name at the start"));
        }
        let input = Input::open(&self.path).map_err(|error| error.cause().unwrap_or(EMPTY))?;
        input.read_stored((reads_ahead, None), progress, reader, sink)
    }
}

impl SeveralFiles for Joined {
    fn prepare(&self, session: &mut Session<'static, DiskLocator>) {
        session.allow_several_files();
    }

    fn describe(&self, reader: &mut Reader) -> perfcore_core::Result<()> {
        self.series.describe(reader)
    }

    fn read(
        &self,
        reads_ahead: bool,
        progress: &mut Progress<'_>,
        reader: &mut Reader,
        sink: &mut dyn Sink,
    ) -> perfcore_core::Result<()> {
        let count = self.files.len() as f64;
        let read = self.series.read(reader, sink, &mut |index, reader, sink| {
            let progress = &mut |percent: Option<f64>| {
                progress(Some((100.0 * index as f64 + percent.unwrap_or(100.0)) / count))
            };
            self.files[index].read((reads_ahead, progress), reader, sink)
        });
        progress(None);
        read
    }

    fn oldest(&self) -> Option<PathBuf> {
        let path = &self.files.iter().min_by_key(|file| file.written)?.path;
        // The copies of the kernel in a folder are not those of the other files.
        Some(if path.is_dir() { path.join("data") } else { path.clone() })
    }
}

impl Input {
    /// Opens files, and the recordings in folders, as one recording. A single file is opened as by
    /// [`open`](Self::open).
    pub fn open_all(paths: &[&Path]) -> Result<Input> {
        let first = match *paths {
            [] => return Err(Error::new("no recording was named")),
            [path] if path == Path::new("-") || !holds_recordings(path) => {
                return Input::open(path);
            }
            [first, ..] => first,
        };
        let Listing { files, passed_over } = Listing::of(paths)?;
        let mut input = match &files[..] {
            [] => return Err(none_in(first)),
            [file] => Input::open(&file.path)?,
            [one, other, ..] if files.len() > Series::MOST_FILES => {
                let (other, most) = (shown(&other.path), Series::MOST_FILES);
                let problem = format!("with {other} and the rest, it is more than {most} files");
                return Err(Error::about(&one.path, problem).advising("read fewer at a time"));
            }
            [one, ..] => {
                let more = format!(" and {} more", files.len() - 1);
                let name = if paths.len() == 1 { first } else { &with_suffix(&one.path, &more) };
                let mut input = Self::join(name, files)?;
                input.is_named = paths.len() == 1;
                input
            }
        };
        input.passed_over = passed_over;
        Ok(input)
    }

    /// The recordings that a path stands for, each to be [opened](Self::open) by itself. `warn` is
    /// told of what else a folder has.
    pub fn each_at(path: &Path, warn: &mut dyn FnMut(Warning<'_>)) -> Result<Vec<PathBuf>> {
        if path == Path::new("-") || !holds_recordings(path) {
            return Ok(vec![path.to_owned()]);
        }
        let Listing { files, passed_over } = Listing::of(&[path])?;
        passed_over.iter().for_each(|others| warn(others.warning()));
        if files.is_empty() {
            return Err(none_in(path));
        }
        Ok(files.into_iter().map(|file| file.path).collect())
    }

    fn join(name: &Path, files: Vec<Listed>) -> Result<Input> {
        let (mut series, mut has_events) = (Series::new(&Heap::global()), false);
        for file in &files {
            let added =
                series.add(&mut |reader, sink| file.read((false, &mut |_| {}), reader, sink));
            has_events |= added.map_err(|cause| Error::from(cause).in_file(&file.path))?.is_none();
        }
        if !has_events {
            Input::open(&files[0].path)?.read_metadata(&mut Reader::new(&Heap::global()))?;
        }
        let mut unsorted = Vec::from_iter(files.into_iter().map(Some));
        let files = Vec::from_iter(series.sort().filter_map(|index| unsorted[index].take()));
        let members = files.iter().map(|file| file.path.clone()).collect();
        let mut input = Input::new(name, InputForm::Several(Box::new(Joined { series, files })));
        input.members = members;
        Ok(input)
    }

    /// Whether `path` is a folder, or a file that starts as a recording does.
    pub fn may_be_at(path: &Path) -> bool {
        may_be_recording(path)
    }

    /// The files that are read as one, in that order. Each can be [opened](Self::open) by itself.
    /// `None` for a single recording, which the folder of `perf record --threads` is too.
    pub fn files(&self) -> Option<&[PathBuf]> {
        matches!(self.form, InputForm::Several(_)).then_some(&self.members)
    }
}

fn none_in(folder: &Path) -> Error {
    Error::about(folder, "a folder, but not a recording, and none is in it")
        .advising("name a file from `perfcore record`, or a folder of them")
}
