//! Whether memory matters more than time, as on a small board.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// With this much, the few megabytes that speed costs are not missed.
const AMPLE_BYTES: u64 = 768 << 20;

static IS_SCARCE: AtomicBool = AtomicBool::new(false);

/// Looks at the machine's memory, and at the limits of the process and of its container.
pub fn assess_memory() {
    // SAFETY: zeros are valid for both structures, and each call fills in the one that it takes.
    let least = unsafe {
        let mut machine: libc::sysinfo = std::mem::zeroed();
        libc::sysinfo(&raw mut machine);
        let limits = [libc::RLIMIT_DATA, libc::RLIMIT_AS].map(|resource| {
            let mut limit: libc::rlimit = std::mem::zeroed();
            libc::getrlimit(resource, &raw mut limit);
            limit.rlim_cur as u128
        });
        limits.into_iter().fold(machine.totalram as u128 * u128::from(machine.mem_unit), u128::min)
    };
    // In a container, this is its own group's. It says `max` where there is no limit.
    let group = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok();
    let group = group.and_then(|bytes| bytes.trim_ascii().parse().ok()).unwrap_or(u64::MAX);
    IS_SCARCE.store(least.min(group.into()) < AMPLE_BYTES.into(), Relaxed);
}

pub fn declare_memory_scarce() {
    IS_SCARCE.store(true, Relaxed);
}

pub fn is_memory_scarce() -> bool {
    IS_SCARCE.load(Relaxed)
}
