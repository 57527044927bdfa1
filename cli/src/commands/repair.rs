//! `perfcore repair`.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use perfcore_core::Error;
use perfcore_core::format::{Feature, Metadata};
use perfcore_core::read::{Entry, Reader};
use perfcore_core::salvage::Rewriter;
use perfcore_linux::file::{shown, with_suffix};
use perfcore_linux::output::Replace;

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output::{self, file::unwritable, file::write_whole};
use crate::recording::{self, INPUT_FLAGS};
use perfcore::Recording;

pub static COMMAND: Command = Command {
    name: "repair",
    summary: "Write what can be saved of a recording as a new file that Linux perf reads",
    operands: "[FILE]",
    runs_program: false,
    flags: &[
        INPUT_FLAGS,
        &[Flag::new(
            "output",
            "The new file, which must be absent or empty (default: FILE.repaired)",
        )
        .short('o')
        .value("FILE")],
    ],
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    let input = recording::single(arguments, &recording::paths(arguments))?;
    let mut recording = recording::with_input(input, arguments)?;
    let Some(input) = recording.input.file_path() else {
        return Err(
            arguments.wrong_call("the recording is read twice, so save the pipe to a file first")
        );
    };
    let beside_input = || with_suffix(input.components().as_path(), ".repaired");
    let path = arguments.path("output").unwrap_or_else(beside_input);
    let mut original = Reader::new(recording.session.heap()).in_file_order();
    // Records too may name events and functions, as in a file whose recorder was killed.
    recording.input.read(&mut original, &mut |_: &Metadata, _: &Entry<'_>| Ok(()))?;

    if original.metadata().feature(Feature::STAT).is_some() {
        let problem = "it holds counts, which repair cannot save; `perfcore stat report` reads those that are whole";
        return Err(recording.error(problem).into());
    }

    let mut samples = 0;
    write_whole(&path, Replace::Nothing, &mut |file| {
        if file.names().is_none() {
            return Err(arguments.wrong_call("the header is written last, so -o must name a file"));
        }
        samples = rewrite(&mut recording, &original, file.file(), &path)?;
        Ok(())
    })?;
    output::say(format_args!("wrote {samples} samples to {}", shown(&path)));
    Ok(0)
}

fn rewrite(
    recording: &mut Recording,
    original: &Reader,
    mut file: &File,
    path: &Path,
) -> Result<u64> {
    let (whole_file, mut unwritten) = (file, None);
    let mut write = |bytes: &[u8]| {
        unwritten = file.write_all(bytes).err();
        if unwritten.is_some() { Err(Error::Stopped) } else { Ok(()) }
    };
    let rewritten = Rewriter::new(original.metadata().heap(), original.metadata(), &mut write)
        .map_err(Failure::from)
        .and_then(|mut rewriter| {
            recording.read_records(&mut rewriter)?;
            Ok((rewriter.final_start()?, rewriter.samples, rewriter.malformed, rewriter.unchecked))
        });
    let failed = unwritable(path);
    unwritten.map_or(Ok(()), |error| Err(failed(error)))?;
    let (start, samples, malformed, unchecked) = rewritten?;
    whole_file.write_all_at(&start, 0).map_err(failed)?;

    recording.warnings().for_each(output::warn);
    let left_out =
        [(malformed, "that are malformed"), (unchecked, "of types that no report needs")];
    for (count, which) in left_out.into_iter().filter(|&(count, _)| count != 0) {
        output::warn(recording.error(format_args!("records left out: {count} {which}")));
    }
    Ok(samples)
}
