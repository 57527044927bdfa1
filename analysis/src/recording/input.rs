//! Opens a recording as a file, a directory or a pipe, and explains why that failed.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use perfcore_core::format::Metadata;
use perfcore_core::profile::percent;
use perfcore_core::read::{Entry, Reader, Sink};
use perfcore_core::salvage::{Checker, Outline, check_header};
use perfcore_core::{Error as Cause, Fault, Session, Source, Text, Warning, WarningKind};
use perfcore_linux::file::{FileSource, recording_files};
use perfcore_linux::locate::DiskLocator;
use perfcore_linux::measure::wait_readable;

use crate::{Error, Result};

/// How long a pipe is followed, for its warnings, after it is no longer wanted.
const PATIENCE: Duration = Duration::from_secs(1);
const EMPTY: &str = "it is empty; the recorder may have failed to start";

/// Takes the percentage that was read, and `None` at the end.
pub(super) type Progress<'a> = dyn FnMut(Option<f64>) + Send + 'a;

/// A session that only unwinds stacks for another.
pub(super) type Unwinder = Session<'static, DiskLocator>;

/// Files that are read as one. A trait, so that a program which opens none has no code for them.
pub(super) trait SeveralFiles: Send {
    fn prepare(&self, session: &mut Session<'static, DiskLocator>);
    fn describe(&self, reader: &mut Reader) -> perfcore_core::Result<()>;
    fn read(
        &self,
        reads_ahead: bool,
        progress: &mut Progress<'_>,
        reader: &mut Reader,
        sink: &mut dyn Sink,
    ) -> perfcore_core::Result<()>;
    /// The file that was written first.
    fn oldest(&self) -> Option<PathBuf>;
}

/// The things in folders that were not read for one reason.
pub(super) struct PassedOver {
    pub reason: &'static str,
    pub first: PathBuf,
    pub count: u64,
}

impl PassedOver {
    pub fn warning(&self) -> Warning<'_> {
        let first = self.first.as_os_str().as_encoded_bytes();
        Warning::new(WarningKind::PassedOver(self.reason), first, self.count)
    }
}

pub(super) enum InputForm {
    /// One file, or a directory's `data` and then its other files.
    Files(Vec<FileSource>),
    /// A pipe, and the bytes that were taken from it to see whether it is empty.
    Pipe(File, Vec<u8>),
    Several(Box<dyn SeveralFiles>),
}

/// The bytes of a recording, in whichever form they come.
pub struct Input {
    path: PathBuf,
    /// The files of the directory form, or the several recordings. Empty for the others.
    pub(super) members: Vec<PathBuf>,
    pub(super) passed_over: Vec<PassedOver>,
    pub(super) form: InputForm,
    pub(super) is_named: bool,
    /// Why the pipe could not be read.
    failure: Option<io::Error>,
    /// Whether other threads may help, as by reading and ordering the records of a large file.
    pub reads_ahead: bool,
    /// What that thread unwinds with, in the next reading.
    pub(super) unwinder: Option<Box<Unwinder>>,
    /// Takes the percentage of a file that was read, and `None` at its end.
    pub progress: Option<Box<dyn FnMut(Option<f64>) + Send>>,
    /// A pipe may never end, so it is left soon after this returns true.
    pub is_unwanted: fn() -> bool,
    /// Whether it was.
    pub(super) was_left: bool,
}

impl Input {
    /// Standard input, if it is a pipe with something in it. An empty one is what `ssh` and
    /// `adb shell` give every program.
    pub fn piped() -> Option<Input> {
        let stdin = standard_input().ok()?;
        let is_pipe = stdin.metadata().ok()?.file_type().is_fifo();
        is_pipe.then(|| Self::from_file(stdin, Path::new("standard input")).ok())?
    }

    /// `-` stands for standard input.
    pub fn open(path: &Path) -> Result<Input> {
        if path == Path::new("-") {
            let name = Path::new("standard input");
            return Self::from_file(
                standard_input().map_err(|error| unopened(name, &error))?,
                name,
            );
        }
        let mut input = match path.is_dir() {
            true => Self::open_directory(path)?,
            false => {
                Self::from_file(File::open(path).map_err(|error| unopened(path, &error))?, path)?
            }
        };
        input.is_named = true;
        Ok(input)
    }

    /// Reads a file that is already open. `name` is only for messages.
    pub fn from_file(file: File, name: &Path) -> Result<Input> {
        let failed = |error| unopened(name, &error);
        if file.metadata().map_err(failed)?.is_file() {
            let source = FileSource::new(file).map_err(failed)?;
            if source.size() == 0 {
                return Err(Error::about(name, EMPTY));
            }
            return Ok(Self::new(name, InputForm::Files(vec![source])));
        }
        let mut first = Vec::new();
        if (&file).take(1).read_to_end(&mut first).map_err(failed)? == 0 {
            return Err(Error::about(name, EMPTY));
        }
        Ok(Self::new(name, InputForm::Pipe(file, first)))
    }

    fn open_directory(folder: &Path) -> Result<Input> {
        if !folder.join("data").exists() {
            let problem =
                "a folder, but not a recording: it has no file `data`; name one file in it";
            return Err(Error::about(folder, problem));
        }
        let members = recording_files(folder).map_err(|error| unopened(folder, &error))?;
        let open = |path: &PathBuf| FileSource::open(path).map_err(|error| unopened(path, &error));
        let files = members.iter().map(open).collect::<Result<_>>()?;
        Ok(Input { members, ..Self::new(folder, InputForm::Files(files)) })
    }

    pub(super) fn new(path: &Path, form: InputForm) -> Input {
        Input {
            path: path.to_owned(),
            members: Vec::new(),
            passed_over: Vec::new(),
            form,
            is_named: false,
            failure: None,
            reads_ahead: true,
            unwinder: None,
            progress: None,
            is_unwanted: || false,
            was_left: false,
        }
    }

    /// The name for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same as text.
    pub fn name(&self) -> Text<'_> {
        Text(self.path.as_os_str().as_encoded_bytes())
    }

    /// The name of the file that an entry's or a fault's offset counts in.
    pub fn name_of(&self, file: u16) -> Text<'_> {
        let member = self.members.get(usize::from(file));
        member.map_or(self.name(), |path| Text(path.as_os_str().as_encoded_bytes()))
    }

    /// The same for a fault. Among several files, a loss is said once of them all.
    pub fn name_for(&self, fault: &Fault) -> Text<'_> {
        let is_of_all = matches!(self.form, InputForm::Several(_)) && !fault.kind.is_of_one_file();
        if is_of_all { self.name() } else { self.name_of(fault.file) }
    }

    /// The name of each of the files, in order.
    pub fn names(&self) -> Vec<String> {
        let files = (0..=u16::MAX).take(self.members.len().max(1));
        files.map(|file| self.name_of(file).to_string()).collect()
    }

    /// The path, if the recording is stored at one.
    pub fn file_path(&self) -> Option<&Path> {
        (self.is_named && self.is_seekable()).then_some(&self.path)
    }

    /// Whether the recording can be read more than once.
    pub fn is_seekable(&self) -> bool {
        !matches!(self.form, InputForm::Pipe(..))
    }

    /// Reads the events and features of the file form, and returns whether it is that form.
    pub fn read_file_metadata(&self, reader: &mut Reader) -> Result<bool> {
        match &self.form {
            InputForm::Files(files) => {
                reader.read_metadata(&files[0]).map_err(|error| self.explain(error))
            }
            InputForm::Pipe(..) => Ok(false),
            InputForm::Several(files) => {
                files.describe(reader).map(|()| true).map_err(|error| self.explain(error))
            }
        }
    }

    /// Reads the events and features, and the records only if those are among them.
    pub fn read_metadata(&mut self, reader: &mut Reader) -> Result<()> {
        match self.read_file_metadata(reader)? {
            true => Ok(()),
            false => self.read(reader, &mut |_: &Metadata, _: &Entry<'_>| Ok(())),
        }
    }

    /// Reads the whole recording.
    pub fn read(&mut self, reader: &mut Reader, sink: &mut dyn Sink) -> Result<()> {
        self.feed(reader, sink).map_err(|error| self.explain(error))
    }

    /// Reads a single recording, and shows `report` each fault that a strict reader finds.
    /// Returns the number of whole samples, and why the reading failed if it did.
    #[doc(hidden)]
    pub fn check(
        &mut self,
        reader: &mut Reader,
        report: &mut dyn FnMut(&Fault) -> perfcore_core::Result<()>,
    ) -> (u64, Result<()>) {
        reader.derive_events(false);
        let (mut checker, mut outline) =
            (Checker::new(report), Outline::new(reader.metadata().heap()));
        let read = self.feed_and_copy(reader, &mut checker, &mut |bytes| outline.feed(bytes));
        let samples = checker.samples;
        let source: &dyn Source = match &self.form {
            InputForm::Files(files) => &files[0],
            _ => &outline,
        };
        let checked = read.and_then(|()| check_header(source, reader.metadata(), report));
        (samples, checked.map_err(|error| self.explain(error)))
    }

    /// Reads the whole recording, with an error that is not [explained](Self::explain) yet.
    pub(super) fn feed(
        &mut self,
        reader: &mut Reader,
        sink: &mut dyn Sink,
    ) -> perfcore_core::Result<()> {
        self.feed_and_copy(reader, sink, &mut |_| Ok(()))
    }

    /// The same, and `copy` gets the bytes of a pipe, which cannot be read again.
    fn feed_and_copy(
        &mut self,
        reader: &mut Reader,
        sink: &mut dyn Sink,
        copy: &mut dyn FnMut(&[u8]) -> perfcore_core::Result<()>,
    ) -> perfcore_core::Result<()> {
        let InputForm::Pipe(pipe, first) = &self.form else {
            let (mut meter, mut unwinder) = (self.progress.take(), self.unwinder.take());
            let progress = &mut |percent| meter.iter_mut().for_each(|show| show(percent));
            let ahead = (self.reads_ahead, unwinder.as_deref_mut());
            let read = self.read_stored(ahead, progress, reader, sink);
            (self.progress, self.unwinder) = (meter, unwinder);
            return read;
        };
        let mut bytes = first.chain(pipe);
        let mut buffer = vec![0; 128 << 10];
        let mut deadline = None;
        loop {
            if deadline.is_none() && (self.is_unwanted)() {
                deadline = Some(Instant::now() + PATIENCE);
            }
            if let Some(left) = deadline.map(|time| time.saturating_duration_since(Instant::now()))
                && (left.is_zero() || !wait_readable(&[pipe.as_fd()], left))
            {
                self.was_left = true;
                return Err(Cause::Stopped);
            }
            match bytes.read(&mut buffer) {
                Ok(0) => return reader.finish(sink),
                Ok(len) => copy(&buffer[..len]).and_then(|()| reader.feed(&buffer[..len], sink))?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.failure = Some(error);
                    return Err(Cause::Io);
                }
            }
        }
    }

    /// Reads a recording that is no pipe.
    pub(super) fn read_stored(
        &self,
        ahead: (bool, Option<&mut Unwinder>),
        progress: &mut Progress<'_>,
        reader: &mut Reader,
        sink: &mut dyn Sink,
    ) -> perfcore_core::Result<()> {
        match &self.form {
            InputForm::Files(files) => read_files(files, ahead, progress, reader, sink),
            InputForm::Several(files) => files.read(ahead.0, progress, reader, sink),
            InputForm::Pipe(..) => Err(Cause::Io),
        }
    }

    /// Adds the name of the recording, and what to do.
    pub(super) fn explain(&self, cause: Cause) -> Error {
        let failure = match &self.form {
            InputForm::Files(files) => files.iter().find_map(FileSource::failure),
            InputForm::Pipe(..) => self.failure.as_ref(),
            InputForm::Several(_) => None,
        };
        let advice = match (cause, failure) {
            (Cause::Io, Some(failure)) => return unopened(&self.path, failure),
            (Cause::NotThisFormat(_), _) => "give a file from perfcore, perf or simpleperf record",
            (Cause::Truncated(_) | Cause::Corrupt(_), _) => "copy the file again, or record again",
            (Cause::Unsupported(_) | Cause::UnknownSampleField(_), _) => "try a newer perfcore",
            _ => return Error::from(cause).in_file(&self.path),
        };
        Error::from(cause).advising(advice).in_file(&self.path)
    }
}

#[cfg_attr(not(feature = "threads"), allow(unused_variables))]
fn read_files(
    files: &[FileSource],
    (reads_ahead, unwinder): (bool, Option<&mut Unwinder>),
    progress: &mut Progress<'_>,
    reader: &mut Reader,
    sink: &mut dyn Sink,
) -> perfcore_core::Result<()> {
    let size = files.iter().map(Source::size).sum();
    let (heap, derives) = (reader.metadata().heap().clone(), reader.derives_events());
    let read = &mut |sink: &mut dyn Sink| {
        let (done, progress) = (Cell::new(0), RefCell::new(&mut *progress));
        let moved = &|from, to| {
            done.set(done.get() - from + to);
            progress.borrow_mut()(Some(percent(done.get(), size)));
        };
        let watch = |source| Watched { source, position: Cell::new(0), moved };
        let watched: Vec<_> = files.iter().map(watch).collect();
        let others: Vec<_> = watched[1..].iter().map(|file| file as &dyn Source).collect();
        let read = reader.read_directory(&watched[0], &others, sink);
        progress.borrow_mut()(None);
        read
    };
    #[cfg(feature = "threads")]
    if let Some(cores) = super::ahead::cores_for(size).filter(|_| reads_ahead) {
        let mut follower = Reader::new(&heap);
        follower.derive_events(derives);
        follower.read_metadata(&files[0])?;
        let metadata = follower.into_metadata();
        if let Some(read) = super::ahead::read_ahead((cores, unwinder), metadata, read, sink) {
            return read;
        }
    }
    read(sink)
}

/// A file that tells where it was read last.
struct Watched<'a> {
    source: &'a FileSource,
    position: Cell<u64>,
    moved: &'a dyn Fn(u64, u64),
}

impl Source for Watched<'_> {
    fn size(&self) -> u64 {
        self.source.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> perfcore_core::Result<usize> {
        let position = offset.min(self.size());
        (self.moved)(self.position.replace(position), position);
        self.source.read_at(offset, buffer)
    }
}

fn standard_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

pub(super) fn unopened(path: &Path, error: &io::Error) -> Error {
    let failure = Error::from(error).in_file(path);
    match error.kind() {
        io::ErrorKind::NotFound => {
            failure.advising("make one with `perfcore record`, or name another")
        }
        io::ErrorKind::PermissionDenied => {
            failure.advising("only its owner may read a recording, so chown it")
        }
        _ => failure,
    }
}
