//! The system calls that `std` lacks.

pub(crate) mod bpf;

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use libc::{c_int, c_ulong};
use perfcore_core::Endian;
use perfcore_core::bytes::until_nul;
use perfcore_core::format::Attr;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use perf_event_open_sys::bindings as kernel;

/// perf-event-open-sys has no bindings for the other architectures.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod kernel {
    pub const ENABLE: u32 = libc::_IO(b'$' as u32, 0) as u32;
    pub const DISABLE: u32 = libc::_IO(b'$' as u32, 1) as u32;
    pub const SET_OUTPUT: u32 = libc::_IO(b'$' as u32, 5) as u32;
    pub const SET_FILTER: u32 = libc::_IOW::<*const libc::c_char>(b'$' as u32, 6) as u32;
    pub const PERF_FLAG_FD_CLOEXEC: u32 = 8;
}

pub(crate) fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Opens an event for a thread (or all of them) on a CPU (or any).
pub(crate) fn perf_event_open(
    attr: &Attr,
    tid: Option<u32>,
    cpu: Option<u32>,
    leader: Option<&File>,
) -> io::Result<File> {
    open_event(attr, (tid.map_or(-1, u32::cast_signed), 0), cpu, leader)
}

/// The same for the threads in a cgroup, whose folder is open.
pub(crate) fn perf_event_open_in(
    attr: &Attr,
    cgroup: &File,
    cpu: Option<u32>,
    leader: Option<&File>,
) -> io::Result<File> {
    const PERF_FLAG_PID_CGROUP: c_ulong = 4;
    open_event(attr, (cgroup.as_raw_fd(), PERF_FLAG_PID_CGROUP), cpu, leader)
}

fn open_event(
    attr: &Attr,
    (tid, tid_flags): (c_int, c_ulong),
    cpu: Option<u32>,
    leader: Option<&File>,
) -> io::Result<File> {
    let (cpu, leader) = (cpu.map_or(-1, u32::cast_signed), leader.map_or(-1, File::as_raw_fd));
    let call = |flags: c_ulong| {
        let flags = flags | tid_flags;
        let mut bytes = attr.to_bytes(Endian::NATIVE);
        bytes[4..8].copy_from_slice(&(Attr::KNOWN_SIZE as u32).to_ne_bytes());
        let attr = bytes.as_mut_ptr();
        // SAFETY: the kernel touches no more of `bytes` than the size that it holds.
        let fd = unsafe { libc::syscall(libc::SYS_perf_event_open, attr, tid, cpu, leader, flags) };
        // SAFETY: the descriptor is new, and so has no other owner.
        checked(fd as c_int).map(|fd| unsafe { File::from_raw_fd(fd) })
    };
    match call(kernel::PERF_FLAG_FD_CLOEXEC as c_ulong) {
        // The flag came with Linux 3.14.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
            let file = call(0)?;
            // SAFETY: this takes no pointer.
            checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFD, libc::FD_CLOEXEC) })?;
            Ok(file)
        }
        result => result,
    }
}

fn control(event: &File, request: u32, argument: c_int) -> io::Result<()> {
    // SAFETY: none of the requests that come through here takes a pointer.
    checked(unsafe { libc::ioctl(event.as_raw_fd(), request as _, argument as c_ulong) }).map(drop)
}

pub(crate) fn set_enabled(event: &File, enabled: bool) -> io::Result<()> {
    control(event, if enabled { kernel::ENABLE } else { kernel::DISABLE }, 0)
}

/// Sends the records of `event` to the ring of `owner`.
pub(crate) fn share_ring(event: &File, owner: &File) -> io::Result<()> {
    control(event, kernel::SET_OUTPUT, owner.as_raw_fd())
}

/// Lets a tracepoint count only the hits whose fields pass `filter`.
pub(crate) fn set_filter(event: &File, filter: &str) -> io::Result<()> {
    let filter = std::ffi::CString::new(filter)?;
    // SAFETY: the kernel only reads the string, which outlives the call.
    checked(unsafe { libc::ioctl(event.as_raw_fd(), kernel::SET_FILTER as _, filter.as_ptr()) })
        .map(drop)
}

/// The time by a clock, as records have it.
pub(crate) fn nanoseconds(id: libc::clockid_t) -> u64 {
    clock(id).as_nanos() as u64
}

/// The ID of the calling thread.
pub fn own_tid() -> u32 {
    // SAFETY: the call has no arguments, and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// The size of a page of memory in bytes.
pub fn page_size() -> usize {
    // SAFETY: this takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub(crate) fn effective_user() -> u32 {
    // SAFETY: this takes no pointer.
    unsafe { libc::geteuid() }
}

/// The time by one of the kernel's clocks.
pub(crate) fn clock(id: libc::clockid_t) -> Duration {
    // SAFETY: all zeros is a valid `timespec`, and the pointer is to a live one.
    let time = unsafe {
        let mut time = std::mem::zeroed::<libc::timespec>();
        libc::clock_gettime(id, &raw mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Whether there is a thread with this ID. Unlike `/proc`, this call hides none from anyone.
pub(crate) fn has_thread(tid: u32) -> bool {
    // SAFETY: this takes no pointer. musl's own function for it does nothing.
    let policy = unsafe { libc::syscall(libc::SYS_sched_getscheduler, tid as c_ulong) };
    policy >= 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// A descriptor that becomes readable when a process ends. `None` before Linux 5.3.
pub(crate) fn process_descriptor(pid: u32) -> Option<OwnedFd> {
    // Android before version 12 kills an app for this call.
    if cfg!(target_os = "android") {
        return None;
    }
    // SAFETY: this takes no pointer, and the descriptor is new.
    unsafe {
        let fd = libc::syscall(libc::SYS_pidfd_open, pid as c_ulong, 0 as c_ulong);
        checked(fd as c_int).ok().map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

/// Whether an open folder has an entry of this name.
pub(crate) fn has_entry(folder: &File, name: &std::ffi::CStr) -> bool {
    // SAFETY: the name ends in a zero.
    unsafe { libc::faccessat(folder.as_raw_fd(), name.as_ptr(), libc::F_OK, 0) == 0 }
}

static OWNS_PROCESS: AtomicBool = AtomicBool::new(false);

/// Lets events that run out of descriptors raise the process's soft limit on them. That is for a
/// program to decide, and never for a library: code that uses `select` breaks above 1,024.
pub fn allow_raising_descriptor_limit() {
    OWNS_PROCESS.store(true, Ordering::Relaxed);
}

/// Whether the soft limit on descriptors is below the hard one.
pub(crate) fn has_soft_descriptor_limit() -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call gets a pointer to a live `rlimit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 && limit.rlim_cur < limit.rlim_max
    }
}

/// Lifts the soft limit on descriptors to the hard one. False if that is not allowed, or gains nothing.
pub(crate) fn raise_descriptor_limit() -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        OWNS_PROCESS.load(Ordering::Relaxed)
            && libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0
            && std::mem::replace(&mut limit.rlim_cur, limit.rlim_max) < limit.rlim_max
            && libc::setrlimit(libc::RLIMIT_NOFILE, &limit) == 0
    }
}

/// Lets this thread, and those that it starts, go before others, if it may and nobody chose otherwise.
pub(crate) fn raise_priority() {
    // SAFETY: neither call has conditions.
    unsafe {
        if libc::getpriority(libc::PRIO_PROCESS, 0) == 0 {
            libc::setpriority(libc::PRIO_PROCESS, 0, -10);
        }
    }
}

/// How many descriptors this process may have open.
pub(crate) fn descriptor_limit() -> u64 {
    // SAFETY: the call has no conditions.
    unsafe { libc::sysconf(libc::_SC_OPEN_MAX) as u64 }
}

/// What `uname` says.
#[derive(Debug)]
pub(crate) struct Uname {
    pub host: Vec<u8>,
    pub release: Vec<u8>,
    pub machine: Vec<u8>,
}

/// `machine` is the kernel's own, which decides its registers and the size of its addresses. Under a
/// 32-bit personality, a 64-bit kernel would say `i686` or `armv8l`.
pub(crate) fn uname() -> Uname {
    const ONLY_ASK: u32 = 0xffff_ffff;
    const PER_MASK: c_int = 0xff;
    const UNAME26: c_int = 0x2_0000;
    // SAFETY: zeros are a valid `utsname`, and the call gets a pointer to it. A personality belongs
    // to one thread, and is put back before anything could inherit it.
    let names = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        let disguised = Some(libc::personality(ONLY_ASK as _)).filter(|&it| it > 0);
        disguised.map(|it| libc::personality((it & !(PER_MASK | UNAME26)) as _));
        libc::uname(&mut names);
        disguised.map(|it| libc::personality(it as _));
        names
    };
    let text = |field: [libc::c_char; 65]| until_nul(&field.map(|c| c.to_ne_bytes()[0])).to_vec();
    Uname { host: text(names.nodename), release: text(names.release), machine: text(names.machine) }
}

/// A socket that does not block, on which the kernel announces devices that come and go.
pub(crate) fn uevent_socket() -> io::Result<File> {
    const KERNEL_GROUP: u32 = 1;
    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the descriptor is new, zeros are a valid address, and `bind` is told its size.
    unsafe {
        let fd = checked(libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_KOBJECT_UEVENT))?;
        let socket = File::from_raw_fd(fd);
        let mut address: libc::sockaddr_nl = std::mem::zeroed();
        (address.nl_family, address.nl_groups) = (libc::AF_NETLINK as _, KERNEL_GROUP);
        checked(libc::bind(fd, (&raw const address).cast(), size_of_val(&address) as _))?;
        Ok(socket)
    }
}

/// Sleeps until a descriptor can be read, a signal arrives or the time is up. True in the first case.
pub fn wait_readable(descriptors: &[BorrowedFd<'_>], timeout: Duration) -> bool {
    poll(descriptors, libc::POLLIN, timeout)
}

/// The date and the time in this machine's zone, so many seconds after 1970 began.
pub fn local_time(seconds: u64) -> libc::tm {
    let seconds = seconds as _;
    // SAFETY: zeros are a valid `tm`, and both pointers are to live values.
    unsafe {
        let mut time = std::mem::zeroed();
        libc::localtime_r(&raw const seconds, &raw mut time);
        time
    }
}

/// Whether a short write would not wait.
pub fn is_writable(descriptor: BorrowedFd<'_>) -> bool {
    poll(&[descriptor], libc::POLLOUT, Duration::ZERO)
}

/// Waits for any `events`. True if one of them came, or an error.
pub(crate) fn poll(
    descriptors: &[BorrowedFd<'_>],
    events: libc::c_short,
    timeout: Duration,
) -> bool {
    let entry = |fd: &BorrowedFd| libc::pollfd { fd: fd.as_raw_fd(), events, revents: 0 };
    let mut entries: Vec<_> = descriptors.iter().map(entry).collect();
    let milliseconds = c_int::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(c_int::MAX);
    // SAFETY: the pointer and the length are those of `entries`.
    unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, milliseconds) > 0 }
}

/// Sets aside room for the first `len` bytes of a file, if its file system can, and leaves what it holds.
pub(crate) fn reserve(file: &File, len: u64) -> io::Result<()> {
    // SAFETY: this takes no pointer.
    let result =
        unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, 0, len as _) };
    match checked(result) {
        Err(error)
            if matches!(error.raw_os_error(), Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG)) =>
        {
            Err(error)
        }
        _ => Ok(()),
    }
}

/// Whether every write goes to the end, whatever its offset.
pub(crate) fn appends(file: &File) -> bool {
    // SAFETY: this takes no pointer.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETFL) & libc::O_APPEND != 0 }
}

/// One descriptor that becomes readable whenever the kernel wakes any of several events.
#[derive(Debug)]
pub(crate) struct Wakeups(pub OwnedFd);

impl Wakeups {
    pub fn new() -> io::Result<Self> {
        // SAFETY: this takes no pointer, and the descriptor is new.
        unsafe {
            checked(libc::epoll_create1(libc::EPOLL_CLOEXEC))
                .map(|fd| Wakeups(OwnedFd::from_raw_fd(fd)))
        }
    }

    pub fn watch(&self, event: BorrowedFd<'_>) -> io::Result<()> {
        // By edge, since an event whose thread has ended is ready for ever, though others still
        // write to its ring.
        let mut interest =
            libc::epoll_event { events: (libc::EPOLLIN | libc::EPOLLET) as u32, u64: 0 };
        let (set, event) = (self.0.as_raw_fd(), event.as_raw_fd());
        // SAFETY: the pointer is to a live `epoll_event`.
        checked(unsafe { libc::epoll_ctl(set, libc::EPOLL_CTL_ADD, event, &mut interest) })
            .map(drop)
    }

    pub fn clear(&self) {
        const AT_ONCE: c_int = 64;
        let mut woken = [libc::epoll_event { events: 0, u64: 0 }; AT_ONCE as usize];
        // SAFETY: the pointer and the length are those of `woken`.
        while unsafe { libc::epoll_wait(self.0.as_raw_fd(), woken.as_mut_ptr(), AT_ONCE, 0) }
            == AT_ONCE
        {}
    }
}
