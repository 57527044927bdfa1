//! `perfcore record`.

mod fields;
mod flags;
mod outputs;
mod run;
mod summary;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;

use perfcore_linux::file::shown;
use perfcore_linux::locate::Cache;
#[cfg(feature = "android")]
use perfcore_linux::measure::Scope;
use perfcore_linux::output::{OutputFile, Replace};
use perfcore_linux::record::{Destination, RecordOptions, RecordSummary};

use crate::failure::{Failure, Result};
#[cfg(feature = "android")]
use crate::measure::app;
use crate::measure::events::FILTER_FLAGS;
use crate::measure::workload::{RUN_FLAGS, TARGET_FLAGS};
use crate::options::{Arguments, Command};
use crate::output::{self, file::is_stdout};
pub use flags::SAMPLING_FLAGS;
#[cfg(any(feature = "tui", feature = "android"))]
pub use flags::sampling;
#[cfg(feature = "tracing")]
pub use flags::{RING_FLAG, ring_pages};
pub use run::Purpose;
use run::record;

pub const COMMAND: Command = Command {
    name: "record",
    summary: "Sample a command, running processes or the whole machine into perf.data",
    operands: "[--] [COMMAND [ARGUMENTS]]",
    runs_program: true,
    flags: &[
        SAMPLING_FLAGS,
        FILTER_FLAGS,
        TARGET_FLAGS,
        RUN_FLAGS,
        run::FLAGS,
        flags::OWN_FLAGS,
        fields::FLAGS,
        outputs::FLAGS,
    ],
    run: |arguments| record_to_output(arguments, Purpose::AsFlagsSay),
};

/// Opens the output named by `-o`, where `-` is standard output.
pub(super) fn create_recording(path: &Path) -> Result<OutputFile> {
    if is_stdout(path) && io::stdout().is_terminal() {
        return Err(Failure::WrongCall(
            "a recording is not text; send `-o -` to a pipe or a file".into(),
        ));
    }
    output::file::create(path, Replace::AsOld).map_err(|error| {
        let (path, cause) = (shown(path), output::cause(&error));
        Failure::NoResult(format!("cannot write {path}: {cause}; choose another place with -o"))
    })
}

/// The same, for a recorder to write to.
pub(super) fn destination(path: &Path) -> Result<Destination> {
    let file = create_recording(path)?;
    Ok(match path == Path::new("-") {
        true => Destination::pipe(file, "standard output"),
        false => Destination::new(file, &shown(path).to_string()),
    })
}

/// Records into the file that `-o` names.
pub fn record_to_output(arguments: &Arguments, purpose: Purpose) -> Result<u8> {
    let path = arguments.path("output").unwrap_or_else(|| "perf.data".into());
    // That is perf's way to have none.
    let cache = Cache::new(None).filter(|cache| cache.root() != Path::new("/dev/null"));
    let cache = cache.filter(|_| !arguments.has("no-buildid-cache"));
    // The cache would be in the app's folder.
    #[cfg(feature = "android")]
    let cache = cache.filter(|_| !app::is_inside());
    let options = RecordOptions { cache: cache.clone(), ..flags::options(arguments)? };
    #[cfg(feature = "android")]
    if let Some(status) = delegate(arguments, &|| create_recording(&path).map(Some))? {
        return Ok(status);
    }
    let (summary, status) =
        record(arguments, options, &mut || destination(&path), is_stdout(&path), purpose)?;
    if !arguments.has("quiet") {
        summary::warn_of_losses(&summary);
        summary::tell_result(&summary, &path, cache.as_ref());
    }
    Ok(status)
}

/// [`app::delegate`], for a command with [`SAMPLING_FLAGS`].
#[cfg(feature = "android")]
pub fn delegate(
    arguments: &Arguments,
    open_output: &dyn Fn() -> Result<Option<OutputFile>>,
) -> Result<Option<u8>> {
    // A slip should show before the wait for the app.
    sampling(arguments, &Scope::Everything, false)?;
    app::delegate(arguments, open_output)
}

/// Records the operand command with its callers into an empty `file`, as [`SAMPLING_FLAGS`] say.
/// Prints only warnings, and returns the command's status too.
pub fn record_into(arguments: &Arguments, file: &File) -> Result<(RecordSummary, u8)> {
    let mut open =
        || Ok(Destination::new(OutputFile::from_file(file.try_clone()?), "the recording"));
    record(arguments, flags::options(arguments)?, &mut open, false, Purpose::Profile)
}
