//! Finds an app's processes, and waits for the first.

use std::os::fd::AsFd;
use std::time::Duration;

use perfcore_linux::measure::{Scope, status_field, wait_readable};
use perfcore_linux::process::{named, package_in};

use super::{is_inside, package};
use crate::failure::{Failure, Result};
use crate::measure::signals::Signals;
use crate::options::Arguments;
use crate::output;

/// So much of an app's start may be missed.
const INTERVAL: Duration = Duration::from_millis(5);
/// A line for each installed package, which only root can read.
const PACKAGES: &str = "/data/system/packages.list";

fn processes(package: &str) -> Vec<u32> {
    let mut pids = named(&|name| package_in(name) == package.as_bytes());
    if is_inside() {
        // An isolated service has the app's name and another user, and may not be measured.
        let own = status_field(std::process::id(), "Uid");
        pids.retain(|&pid| status_field(pid, "Uid") == own);
    }
    pids
}

/// The processes of the app that `--app` names, once there is one.
pub fn await_processes(arguments: &Arguments, signals: &Signals) -> Result<Option<Scope>> {
    let Some(package) = package(arguments)? else { return Ok(None) };
    let mut pids = processes(&package);
    if pids.is_empty() {
        let is_listed =
            |list: String| list.lines().any(|it| it.split(' ').next() == Some(&package));
        if !std::fs::read_to_string(PACKAGES).map_or(true, is_listed) {
            return Err(unknown(&package));
        }
        if !arguments.has("quiet") {
            output::say(format_args!("waiting for {package} to start; Ctrl-C gives up"));
        }
    }
    while pids.is_empty() {
        wait_readable(&[signals.as_fd()], INTERVAL);
        if signals.stop_requests() > 0 {
            return Err(Failure::NoResult(format!(
                "{package} did not start, so nothing was measured; open it, or run \
                 `adb shell monkey -p {package} 1`"
            )));
        }
        pids = processes(&package);
    }
    Ok(Some(Scope::Processes(pids)))
}

pub(super) fn unknown(package: &str) -> Failure {
    Failure::NoResult(format!("{package} is not installed; see `adb shell pm list packages`"))
}

/// Android starts a service from its zygote and not from the app, so no event is inherited.
pub fn warn_of_latecomers(package: &str, measured: &[u32]) {
    // The bound is for numbers that are used again while the parents are read.
    let is_measured = |pid| {
        let parent = |&pid: &u32| status_field(pid, "PPid")?.parse().ok();
        std::iter::successors(Some(pid), parent).take(64).any(|it| measured.contains(&it))
    };
    for pid in processes(package).into_iter().filter(|&pid| !is_measured(pid)) {
        output::warn(format_args!(
            "process {pid} of {package} started later, and was not measured; measure again while it runs"
        ));
    }
}
