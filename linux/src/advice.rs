//! The remedies that take privileges. Android has no `sudo`, so there they name `adb`.

use std::fmt::Display;
use std::path::Path;

/// The static binary is the same for every system, so this is known only when it runs.
pub(crate) fn is_android() -> bool {
    Path::new("/system/bin/setprop").exists()
}

/// How to run perfcore as root.
pub(crate) fn become_root() -> &'static str {
    if is_android() { "run `adb root` first" } else { "run as root" }
}

/// `command` as root, in backquotes.
pub(crate) fn as_root(command: &str) -> String {
    match is_android() {
        true => format!("`adb root; adb shell {command}`"),
        false => format!("`sudo {command}`"),
    }
}

/// The command that changes a setting such as `kernel.kptr_restrict`, in backquotes.
pub(crate) fn set_sysctl(name: &str, value: &dyn Display) -> String {
    match name.strip_prefix("kernel.") {
        // Android copies these from properties whenever the last is set, which needs no root.
        Some(name @ ("perf_event_mlock_kb" | "perf_event_max_sample_rate")) if is_android() => {
            format!("`adb shell 'setprop debug.{name} {value}; setprop security.perf_harden 0'`")
        }
        _ => as_root(&format!("sysctl {name}={value}")),
    }
}
