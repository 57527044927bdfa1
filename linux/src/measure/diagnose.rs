//! Turns the kernel's few error numbers into a cause and the command that mends it.

use std::io;

use perfcore_core::format::{Attr, AttrFlags};

use super::system::{read_field, sysctl};
use super::target::status_field;
use super::{CpuThread, Error, Event, sys};
use crate::advice::{become_root, is_android, set_sysctl};

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;

/// What decides whether this process may measure.
#[derive(Clone, Copy, Debug)]
pub(super) struct Permissions {
    paranoid: Option<i64>,
    is_privileged: bool,
    is_android: bool,
    has_seccomp_filter: bool,
}

impl Permissions {
    pub fn current() -> Self {
        let status = |key| read_field("/proc/self/status", key);
        let capabilities = status("CapEff").and_then(|hex| u64::from_str_radix(&hex, 16).ok());
        Permissions {
            paranoid: sysctl("perf_event_paranoid"),
            is_privileged: capabilities.unwrap_or(0) & (CAP_SYS_ADMIN | CAP_PERFMON) != 0,
            is_android: is_android(),
            has_seccomp_filter: status("Seccomp").is_some_and(|mode| mode == "2"),
        }
    }

    /// Why something that needs `perf_event_paranoid` to be at most `needed` was denied.
    pub fn explain(&self, needed: i64) -> String {
        match self.paranoid.filter(|&level| level > needed && !self.is_privileged) {
            Some(3..) if self.is_android => {
                "Android's security.perf_harden is on; run `adb shell setprop security.perf_harden 0`".into()
            }
            Some(level) if self.is_android => {
                format!("kernel.perf_event_paranoid is {level}; run `adb root` first")
            }
            Some(level) => format!(
                "kernel.perf_event_paranoid is {level}; run as root, or run {}",
                set_sysctl("kernel.perf_event_paranoid", &needed)
            ),
            None if self.is_android => "SELinux forbids it; run `adb root` first".into(),
            None if self.has_seccomp_filter => {
                "a seccomp filter or security policy forbids it; start a container with `--cap-add PERFMON`".into()
            }
            None if self.is_privileged => {
                "a security policy or kernel lockdown forbids it; `dmesg` may say which".into()
            }
            None => "the kernel allows it only with privileges; run as root".into(),
        }
    }
}

/// Whether the error says that this machine lacks the event, rather than that it is withheld.
pub(super) fn is_unsupported(error: &io::Error) -> bool {
    use libc::{EINVAL, ENODEV, ENOENT, ENXIO, EOPNOTSUPP};
    matches!(error.raw_os_error(), Some(ENOENT | EOPNOTSUPP | EINVAL | ENODEV | ENXIO))
}

/// Whether the error says that the thread has ended or that the CPU is offline.
pub(super) fn is_gone(place: CpuThread, error: &io::Error) -> bool {
    match error.raw_os_error() {
        Some(libc::ESRCH) => true,
        // Some PMUs say the same when they are not there, but no software event does.
        Some(libc::ENODEV) if place.tid.is_none() => {
            let mut plainest = Attr::default();
            (plainest.kind, plainest.flags) = (Attr::KIND_SOFTWARE, AttrFlags::DISABLED);
            sys::perf_event_open(&plainest, None, place.cpu, None)
                .is_err_and(|error| error.raw_os_error() == Some(libc::ENODEV))
        }
        _ => false,
    }
}

/// `descriptors` is how many the whole measurement needs.
pub(super) fn open_failure(
    event: &Event,
    place: CpuThread,
    error: &io::Error,
    descriptors: usize,
) -> Error {
    if let CpuThread { tid: None, cpu: Some(cpu) } = place
        && is_gone(place, error)
    {
        let action = format!("open event {}", event.name);
        return Error::cannot(action, format_args!("CPU {cpu} has gone offline; try again"));
    }
    let is_sampled = event.attr.period_or_frequency != 0;
    let cause = match error.raw_os_error().unwrap_or(0) {
        libc::EACCES | libc::EPERM => denial(event, place),
        libc::ENOSYS => "this kernel or emulator has no perf_event_open; use a kernel built with CONFIG_PERF_EVENTS=y".into(),
        libc::EMFILE => too_few_descriptors(descriptors),
        libc::ENOENT | libc::EBADF if event.cgroup.is_some() && !event.needs_core_pmu() => {
            "the cgroup is gone, or its hierarchy lacks the perf_event controller; give one that /proc/PID/cgroup lists for perf_event or with the number 0. If cgroup2 has no controller in use, first run `echo +pids >cgroup.subtree_control` in its root".into()
        }
        libc::EINVAL if event.attr.kind != Attr::KIND_SOFTWARE && !is_safe_in_nmi(&event.attr) => {
            "a PMU or a tracepoint can use only the monotonic clocks; choose one of those, or sample cpu-clock".into()
        }
        libc::ENFILE => format!("the system has run out of open files; raise it with {}", set_sysctl("fs.file-max", &"NUMBER")),
        libc::ESRCH => format!("there is no thread {}", place.tid.unwrap_or(0)),
        libc::EOVERFLOW => format!("callchains may not be that deep; raise the limit with {}", set_sysctl("kernel.perf_event_max_stack", &"FRAMES")),
        libc::EBUSY => "another program holds the PMU exclusively; stop it first".into(),
        libc::ENOSPC if event.attr.kind == Attr::KIND_BREAKPOINT => {
            "the processor has no more debug registers; watch fewer addresses".into()
        }
        libc::EINVAL if event.attr.kind == Attr::KIND_BREAKPOINT => {
            "the processor cannot watch that; give a length of 1, 2, 4 or 8 that divides the address, and `w`, `rw` or `x`".into()
        }
        _ if is_unsupported(error) && event.attr.branch_sample_type.0 != 0 => {
            "this machine keeps no such branch records, as is usual in a virtual machine; leave out -b and -j".into()
        }
        libc::ENOENT | libc::ENODEV | libc::ENXIO if event.needs_core_pmu() => {
            "this machine has no PMU that counts it, as is usual in a virtual machine; use `-e cpu-clock`, or see `perfcore list`".into()
        }
        libc::EINVAL if event.cpus.is_some() && !event.needs_core_pmu() && place.tid.is_some() => {
            "its PMU counts for the whole machine only; add -a".into()
        }
        libc::EOPNOTSUPP | libc::EINVAL if event.attr.flags.precise_ip() > 0 => {
            "the PMU is not that precise; leave out the `p` modifier".into()
        }
        libc::EINVAL if event.is_group_member => "it does not fit in its group; try it outside the braces".into(),
        libc::EOPNOTSUPP | libc::EINVAL if is_sampled => {
            "its PMU cannot take samples in this way; use `-e cpu-clock`, or count it with `perfcore stat`".into()
        }
        _ if is_unsupported(error) => format!("the kernel does not support it: {error}"),
        _ => error.to_string(),
    };
    match Error::cannot(format_args!("open event {}", event.name), cause) {
        Error::Refused(message) if is_unsupported(error) => Error::Unsupported(message),
        refused => refused,
    }
}

fn is_safe_in_nmi(attr: &Attr) -> bool {
    !attr.flags.has(AttrFlags::USE_CLOCKID)
        || matches!(attr.clock_id, libc::CLOCK_MONOTONIC | libc::CLOCK_MONOTONIC_RAW)
}

/// The cause and the remedy, where so many `counters` do not fit below the limit on open files.
pub(super) fn too_few_descriptors(counters: usize) -> String {
    let limit = sys::descriptor_limit();
    // The process may have any number of other files open.
    let wanted = counters as u64 + limit.max(64);
    let remedy = match sys::has_soft_descriptor_limit() {
        true => format!(
            "raise RLIMIT_NOFILE to {wanted} with setrlimit, or run `ulimit -n {wanted}` first"
        ),
        false => format!("run `ulimit -n {wanted}` as root first"),
    };
    format!("the limit of {limit} open files is too low for {counters} counters; {remedy}")
}

fn denial(event: &Event, place: CpuThread) -> String {
    let permissions = Permissions::current();
    let owner = |tid| status_field(tid, "Uid")?.split_whitespace().next()?.parse::<u32>().ok();
    match place.tid {
        None => format!("measuring whole CPUs is denied: {}", permissions.explain(0)),
        Some(tid)
            if !permissions.is_privileged
                && owner(tid).is_some_and(|user| user != sys::effective_user()) =>
        {
            let other = if permissions.is_android {
                "give --app if its app is debuggable"
            } else {
                "as that user"
            };
            format!("thread {tid} belongs to another user; {}, or {other}", become_root())
        }
        Some(_) if event.tracepoint.is_some() => permissions.explain(-1),
        Some(_) if event.attr.flags.has(AttrFlags::EXCLUDE_KERNEL) => permissions.explain(2),
        Some(_) => permissions.explain(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_names_the_setting_at_fault() {
        let user = Permissions {
            paranoid: Some(3),
            is_privileged: false,
            is_android: false,
            has_seccomp_filter: false,
        };
        assert!(user.explain(2).ends_with("`sudo sysctl kernel.perf_event_paranoid=2`"));
        let phone = Permissions { is_android: true, ..user };
        assert!(phone.explain(2).contains("setprop security.perf_harden 0"));
        assert!(Permissions { paranoid: Some(1), ..phone }.explain(0).contains("adb root"));
        let container = Permissions { paranoid: Some(2), has_seccomp_filter: true, ..user };
        assert!(container.explain(2).contains("--cap-add PERFMON"));
        assert!(!Permissions { is_privileged: true, ..user }.explain(2).contains("paranoid"));
    }
}
