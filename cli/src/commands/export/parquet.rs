//! `--format parquet`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore::Input;
use perfcore::fleet::{FleetExport, Outcome};
use perfcore_linux::file::shown;
use perfcore_linux::output::remove_unfinished_on_signal;

use crate::failure::{Failure, Result};
use crate::options::Arguments;
use crate::{output, recording};

/// Adds each input as a recording of its own. One that fails does not hold up the others.
pub fn run(arguments: &Arguments, folder: &Path) -> Result<u8> {
    remove_unfinished_on_signal();
    let paths = recording::paths(arguments);
    if paths.is_empty() {
        return add(arguments, recording::input(arguments)?, folder).map(|()| 0);
    }
    let mut status = 0;
    let mut files = Vec::new();
    for path in paths {
        files.extend(Input::each_at(path, &mut |warning| output::warn(warning))?);
    }
    for file in files {
        match Input::open(&file).map_err(Into::into).and_then(|it| add(arguments, it, folder)) {
            Err(Failure::NoResult(message)) => {
                output::say(message);
                status = 1;
            }
            added => added?,
        }
    }
    Ok(status)
}

fn add(arguments: &Arguments, input: Input, folder: &Path) -> Result<()> {
    let recording = &mut recording::with_input(input, arguments)?;
    let text = |flag| arguments.value(flag).map(OsStrExt::as_bytes);
    let query = super::query(arguments, recording)?;
    let export = FleetExport { folder, label: text("label"), event: text("event"), query };
    let outcome = export.add(recording)?;
    if !matches!(outcome, Outcome::Known(_) | Outcome::Unfinished) {
        recording::warnings(recording, arguments).iter().for_each(output::warn);
    }
    let name = recording.input.name();
    match outcome {
        Outcome::Added => {}
        Outcome::AddedUndated => output::warn(format_args!(
            "{name}: it does not tell the time of day, so its `time` and `day` are null; \
             record with perfcore, or with perf record -k monotonic"
        )),
        Outcome::Known(file) => output::warn(format_args!(
            "{name}: it is there already, as {}; remove that file to add it anew",
            shown(&file)
        )),
        Outcome::Unfinished => output::warn(format_args!(
            "{name}: it is not added, because it is unfinished; export it once its recorder has \
             ended, or if that was killed, export the result of `perfcore repair`"
        )),
        Outcome::Empty(kind) => output::warn(recording.warning(kind)),
    }
    Ok(())
}
