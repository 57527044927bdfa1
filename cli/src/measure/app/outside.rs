//! Has `run-as` start a copy of perfcore as the app's user, and stands by until that has ended.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use perfcore_core::escape::Text;
use perfcore_linux::measure::wait_readable;
use perfcore_linux::output::OutputFile;

use super::find::unknown;
use super::{COPY_PREFIX, INSIDE_FLAG, is_inside, package};
use crate::failure::{Failure, Result};
use crate::measure::events::chosen_events;
use crate::measure::signals::Signals;
use crate::measure::workload::chosen_scope;
use crate::options::Arguments;
use crate::output::{self, cause};

/// How often the output is looked at, until it has its name.
const INTERVAL: Duration = Duration::from_millis(100);

/// Runs the whole command as the app's user if `--app` needs that, and returns its status.
/// `open_output` gives the one file that the command writes, which that user could not open.
pub fn delegate(
    arguments: &Arguments,
    open_output: &dyn Fn() -> Result<Option<OutputFile>>,
) -> Result<Option<u8>> {
    let Some(package) = package(arguments)?.filter(|_| !is_inside()) else { return Ok(None) };
    // A slip should show before the wait for the app.
    chosen_scope(arguments)?;
    chosen_events(arguments, &crate::measure::system())?;
    // SAFETY: this takes no pointer.
    if unsafe { libc::geteuid() } == 0 {
        return Ok(None);
    }
    let signals = Signals::catch()?;
    let mut output = open_output()?;
    let copy = format!("{COPY_PREFIX}{}", std::process::id());
    let status = copy_program(&package, &copy)
        .and_then(|()| run_copy(&package, &copy, output.as_mut(), &signals));
    // The copy removes itself, if it gets to run.
    _ = run_as(&package, Vec::new()).args(["rm", "-f", &copy]).output();
    status.map(Some)
}

/// `run-as`, which is to inherit the descriptors `kept`.
fn run_as(package: &str, kept: Vec<RawFd>) -> Command {
    let mut command = Command::new("run-as");
    // Downloads would be kept in the app's folder.
    command.arg(package).env_remove("DEBUGINFOD_URLS");
    // SAFETY: the child makes only system calls, which take no pointer.
    unsafe {
        command.pre_exec(move || {
            // Otherwise Ctrl-C would reach it twice, and the second asks for haste.
            libc::setsid();
            kept.iter().for_each(|&fd| _ = libc::fcntl(fd, libc::F_SETFD, 0));
            Ok(())
        })
    };
    command
}

fn cannot_run(error: io::Error) -> Failure {
    let cause = cause(&error);
    Failure::NoResult(format!("cannot run run-as: {cause}; use --app in `adb shell`, or as root"))
}

/// An app may read a program in /data/local/tmp, but may run only what is in its own folder.
fn copy_program(package: &str, copy: &str) -> Result<()> {
    let program = std::env::current_exe().map_err(Failure::io(Path::new("/proc/self/exe")))?;
    let mut command = run_as(package, Vec::new());
    let copied = command.arg("cp").arg(program).arg(copy).stdin(Stdio::null()).output();
    let copied = copied.map_err(cannot_run)?;
    let said = String::from_utf8_lossy(&copied.stderr);
    let remedy = match () {
        () if copied.status.success() => return Ok(()),
        () if said.contains("unknown package") || said.contains("is unknown") => {
            return Err(unknown(package));
        }
        () if said.contains("not debuggable") => {
            "install a build with android:debuggable=\"true\", or run `adb root` first"
        }
        () if said.starts_with("cp:") => {
            "it needs room for a copy of perfcore, which must be in /data/local/tmp and readable by all"
        }
        () => "run `adb root` first",
    };
    let said = Text(said.trim().as_bytes());
    Err(Failure::NoResult(format!("cannot act as {package}: {said}; {remedy}")))
}

fn run_copy(
    package: &str,
    copy: &str,
    mut output: Option<&mut OutputFile>,
    signals: &Signals,
) -> Result<u8> {
    let (stop_reader, stop) = io::pipe().map_err(cannot_run)?;
    let mut kept = vec![stop_reader.as_raw_fd()];
    kept.extend(output.iter().map(|output| output.file().as_raw_fd()));
    let numbers: Vec<String> = kept.iter().map(RawFd::to_string).collect();
    let mut command = run_as(package, kept);
    command.args([copy, INSIDE_FLAG, &numbers.join(",")]).args(std::env::args_os().skip(1));
    let mut child = command.spawn().map_err(cannot_run)?;
    let (mut stop, mut named) = (Some(stop), Ok(()));
    loop {
        let exit = child.try_wait().map_err(cannot_run)?;
        // Until there is something in the new file, the old one stays.
        let has_contents =
            |it: &mut &mut OutputFile| it.file().metadata().is_ok_and(|it| it.len() > 0);
        if let Some(file) = output.take_if(has_contents) {
            let path = file.names().map(|names| names.1.to_owned()).unwrap_or_default();
            named = file.commit().map_err(output::file::unwritable(&path));
        }
        if signals.stop_requests() > 0 || named.is_err() {
            drop(stop.take());
        }
        if let Some(exit) = exit {
            named?;
            let killed =
                || Failure::NoResult(format!("the measuring of {package} ended by {exit}"));
            return exit.code().map(|code| code as u8).ok_or_else(killed);
        }
        wait_readable(&[signals.as_fd()], INTERVAL);
    }
}
