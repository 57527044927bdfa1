//! Finds running processes by their names.

use std::fs;

/// The entries of a folder in `/proc` that are processes or threads.
pub(crate) fn numbers_in(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The first word of a process's command line, without its folder. A comm would be cut to 15 bytes.
/// It is empty for the kernel's threads, and for a process that has ended.
pub fn name_of(pid: u32) -> Vec<u8> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let program = line.split(|&byte| byte == 0).next().unwrap_or_default();
    program.rsplit(|&byte| byte == b'/').next().unwrap_or_default().to_vec()
}

/// The processes that can be seen, and whose names pass a test.
pub fn named(is_wanted: &dyn Fn(&[u8]) -> bool) -> Vec<u32> {
    let mut pids = numbers_in("/proc");
    pids.retain(|&pid| is_wanted(&name_of(pid)));
    pids
}

/// The Android package of a process, which is named `PACKAGE` or `PACKAGE:SERVICE`.
pub fn package_in(name: &[u8]) -> &[u8] {
    name.split(|&byte| byte == b':').next().unwrap_or_default()
}
