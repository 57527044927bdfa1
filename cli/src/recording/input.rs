//! Opens a recording as a file, a directory or a pipe, and explains why that failed.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use perfcore_core::escape::Text;
use perfcore_core::format::Metadata;
use perfcore_core::read::{Entry, Reader, Sink};
use perfcore_core::{Error, Fault, Source};
use perfcore_linux::file::{FileSource, recording_files, shown};

use super::ahead::read_ahead;
use super::progress::Progress;
use crate::failure::{Failure, OUT_OF_MEMORY_ADVICE, Result};
use crate::options::{Arguments, Flag};
use crate::output;

/// How long a pipe is followed, for its warnings, after the output was closed.
const PATIENCE: Duration = Duration::from_secs(1);
use crate::runtime::{OtherCores, is_memory_scarce};

pub const INPUT_FLAGS: &[Flag] = &[
    Flag::new("input", "The recording, or - for a pipe (default: perf.data)")
        .short('i')
        .value("FILE"),
    Flag::new("max-memory", "Use at most this much for the recording and its names, such as 64M; detail is dropped to fit").value("SIZE"),
    Flag::ignored("force").short('f'),
];

const LEAST_SIZE_TO_READ_AHEAD: u64 = 1 << 20;
const DEFAULT_PATH: &str = "perf.data";
const EMPTY: &str = "it is empty; the recorder may have failed to start";

enum Form {
    /// One file, or a directory's `data` and then its other files.
    Files(Vec<FileSource>),
    /// A pipe, and the bytes that were taken from it to see whether it is empty.
    Pipe(File, Vec<u8>),
}

pub struct Input {
    path: PathBuf,
    /// The files of the directory form. Empty for the others.
    members: Vec<PathBuf>,
    form: Form,
    is_named: bool,
    /// Cleared by commands whose own output goes to the terminal meanwhile.
    pub shows_progress: bool,
    /// Set by commands that write while they read. A pipe may never end, so they leave it soon after
    /// standard output is closed.
    pub ends_with_output: bool,
}

impl Input {
    pub fn open(arguments: &Arguments) -> Result<Input> {
        if let Some(path) = arguments.path("input") {
            return Self::open_path(&path);
        }
        // A pipe with nothing in it is what `ssh` and `adb shell` give every program.
        let stdin = standard_input().ok();
        let pipe =
            stdin.filter(|file| file.metadata().is_ok_and(|about| about.file_type().is_fifo()));
        let piped = pipe.and_then(|pipe| Self::from_file(pipe, Path::new("standard input")).ok());
        piped.map_or_else(|| Self::open_path(Path::new(DEFAULT_PATH)), Ok)
    }

    /// For a command that also takes the recording as its one operand.
    #[cfg(feature = "upkeep")]
    pub fn open_operand(arguments: &Arguments) -> Result<Input> {
        match (&arguments.operands[..], arguments.has("input")) {
            ([], _) => Self::open(arguments),
            ([path], false) => Self::open_path(Path::new(path)),
            _ => Err(arguments.wrong_call("name one recording")),
        }
    }

    pub fn open_path(path: &Path) -> Result<Input> {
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
                return Err(Failure::about(name, EMPTY));
            }
            return Ok(Self::new(name, Form::Files(vec![source])));
        }
        let mut first = Vec::new();
        if (&file).take(1).read_to_end(&mut first).map_err(failed)? == 0 {
            return Err(Failure::about(name, EMPTY));
        }
        Ok(Self::new(name, Form::Pipe(file, first)))
    }

    fn open_directory(folder: &Path) -> Result<Input> {
        if !folder.join("data").exists() {
            let problem = "a folder, but not a recording: it has no file `data`";
            return Err(Failure::about(folder, problem));
        }
        let members = recording_files(folder).map_err(|error| unopened(folder, &error))?;
        let open = |path: &PathBuf| FileSource::open(path).map_err(|error| unopened(path, &error));
        let files = members.iter().map(open).collect::<Result<_>>()?;
        Ok(Input { members, ..Self::new(folder, Form::Files(files)) })
    }

    fn new(path: &Path, form: Form) -> Input {
        Input {
            path: path.to_owned(),
            members: Vec::new(),
            form,
            is_named: false,
            shows_progress: true,
            ends_with_output: false,
        }
    }

    /// The name for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name of the file that an entry's or a fault's offset counts in.
    pub fn name_of(&self, file: u16) -> Text<'_> {
        Text(
            self.members
                .get(usize::from(file))
                .unwrap_or(&self.path)
                .as_os_str()
                .as_encoded_bytes(),
        )
    }

    /// The same for each of the files, in order.
    pub fn names(&self) -> Vec<String> {
        (0..=u16::MAX)
            .take(self.members.len().max(1))
            .map(|file| self.name_of(file).to_string())
            .collect()
    }

    /// One line that names the file and its fault.
    pub fn describe(&self, fault: &Fault) -> String {
        format!("{}: {fault}", self.name_of(fault.file))
    }

    /// The path, if the recording is stored at one.
    pub fn file_path(&self) -> Option<&Path> {
        (self.is_named && self.is_seekable()).then_some(&self.path)
    }

    /// Whether the recording can be read more than once.
    pub fn is_seekable(&self) -> bool {
        matches!(self.form, Form::Files(_))
    }

    /// Reads the events and features of the file form, and returns whether it is that form.
    pub fn read_file_metadata(&self, reader: &mut Reader) -> Result<bool> {
        match &self.form {
            Form::Files(files) => {
                reader.read_metadata(&files[0]).map_err(|error| self.explain(error))
            }
            Form::Pipe(..) => Ok(false),
        }
    }

    /// Reads the events and features, and the records only if those are among them.
    pub fn read_metadata(&mut self, reader: &mut Reader) -> Result<()> {
        match self.read_file_metadata(reader)? {
            true => Ok(()),
            false => self.read(reader, &mut |_: &Metadata, _: &Entry<'_>| Ok(())),
        }
    }

    /// If the sink stops the reading, the failure is [`Failure::OutputClosed`].
    pub fn read(&mut self, reader: &mut Reader, sink: &mut dyn Sink) -> Result<()> {
        self.try_read(reader, sink)?.map_err(|error| self.explain(error))
    }

    /// The same, for a caller that tells the reader's errors apart.
    pub fn try_read(
        &mut self,
        reader: &mut Reader,
        sink: &mut dyn Sink,
    ) -> Result<perfcore_core::Result<()>> {
        Ok(match &mut self.form {
            Form::Files(files) => read_files(files, self.shows_progress, reader, sink),
            Form::Pipe(pipe, first) => {
                let (mut pipe, mut buffer) = (first.chain(pipe), vec![0; 128 << 10]);
                let mut deadline = None;
                loop {
                    if deadline.is_none() && self.ends_with_output && output::is_closed() {
                        deadline = Some(Instant::now() + PATIENCE);
                    }
                    if deadline.is_some_and(|time| !has_more_before(pipe.get_ref().1, time)) {
                        let problem = "the output was closed, so the rest was not checked";
                        output::warn(format_args!("{}: {problem}", shown(&self.path)));
                        return Err(Failure::OutputClosed);
                    }
                    let fed = match pipe.read(&mut buffer) {
                        Ok(0) => break reader.finish(sink),
                        Ok(len) => reader.feed(&buffer[..len], sink),
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
                        Err(error) => return Err(unopened(&self.path, &error)),
                    };
                    if fed.is_err() {
                        break fed;
                    }
                }
            }
        })
    }

    pub fn explain(&self, error: Error) -> Failure {
        let advice = match (error, &self.form) {
            (Error::Stopped, _) => return Failure::OutputClosed,
            (Error::Io, Form::Files(files)) => match files.iter().find_map(FileSource::failure) {
                Some(cause) => return unopened(&self.path, cause),
                None => "",
            },
            (Error::OutOfMemory, _) => OUT_OF_MEMORY_ADVICE,
            (Error::NotThisFormat(_), _) => {
                "; give a file from perfcore, perf or simpleperf record"
            }
            (Error::Truncated(_) | Error::Corrupt(_), _) => {
                "; copy the file again, or record again"
            }
            (Error::Unsupported(_) | Error::UnknownSampleField(_), _) => "; try a newer perfcore",
            _ => "",
        };
        Failure::about(&self.path, format_args!("{error}{advice}"))
    }
}

fn read_files(
    files: &[FileSource],
    shows_progress: bool,
    reader: &mut Reader,
    sink: &mut dyn Sink,
) -> perfcore_core::Result<()> {
    let (size, heap) = (files.iter().map(Source::size).sum(), reader.metadata().heap().clone());
    let read = &mut |sink: &mut dyn Sink| {
        let progress = Progress::new(size, shows_progress);
        let watched: Vec<_> = files.iter().map(|file| progress.watch(file)).collect();
        let others: Vec<_> = watched[1..].iter().map(|file| file as &dyn Source).collect();
        reader.read_directory(&watched[0], &others, sink)
    };
    if size >= LEAST_SIZE_TO_READ_AHEAD
        && !is_memory_scarce()
        && let Some(cores) = OtherCores::find()
    {
        let mut follower = Reader::new(&heap);
        follower.read_metadata(&files[0])?;
        if let Some(read) = read_ahead(cores, follower.into_metadata(), read, sink) {
            return read;
        }
    }
    read(sink)
}

fn standard_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

fn unopened(path: &Path, error: &io::Error) -> Failure {
    let advice = match error.kind() {
        io::ErrorKind::NotFound => "; make one with `perfcore record`, or name another",
        io::ErrorKind::PermissionDenied => "; only its owner may read a recording, so chown it",
        _ => "",
    };
    Failure::about(path, format_args!("{}{advice}", output::cause(error)))
}

/// Waits for more of a pipe, and returns whether it came in time.
fn has_more_before(pipe: &File, deadline: Instant) -> bool {
    let left = deadline.saturating_duration_since(Instant::now()).as_millis() as libc::c_int;
    let mut entry = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`.
    left != 0 && unsafe { libc::poll(&raw mut entry, 1, left) } == 1
}
