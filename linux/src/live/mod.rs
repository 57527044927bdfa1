//! The running system as a source of records and counts.

mod backlog;
mod kernel;
mod region;
mod sampler;
mod source;

use perfcore_core::format::{Attr, Record, SampleLayout};
use perfcore_core::symbols::Locator;
use perfcore_core::{Endian, Session};

use crate::locate::DiskLocator;
use crate::measure::{Clock, Error, Result, synthesize_process};
use crate::sys;
pub use crate::sys::own_tid;
pub use backlog::Backlog;
use kernel::KernelMappings;
pub use region::RegionCounters;
pub use sampler::SessionSampler;
pub use source::{LiveSource, Pipe, ROUND_INTERVAL, RingReader, Synthesizer, pipe_header};

/// Fills `buffer` from the memory of a running thread. False if it is gone, or may not be traced.
pub fn read_memory(tid: u32, address: u64, buffer: &mut [u8]) -> bool {
    let Ok(address) = usize::try_from(address) else { return false };
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut libc::c_void, ..local };
    let (one, none) = (1usize, 0usize);
    // SAFETY: the kernel writes only to `buffer`, and checks the other address itself.
    let read = unsafe {
        libc::syscall(
            libc::SYS_process_vm_readv,
            tid as usize,
            &raw const local,
            one,
            &raw const remote,
            one,
            none,
        )
    };
    usize::try_from(read) == Ok(buffer.len())
}

/// Whether a thread is there. The idle thread and those that have lost their ID always are.
fn is_running(tid: u32) -> bool {
    tid.cast_signed() <= 0 || sys::has_thread(tid)
}

/// Tells `session` that its records will come from a sampler, with times by `clock`.
pub fn follow_sampler(session: &mut Session<'_, DiskLocator>, clock: Clock) {
    session.reader.derive_events(false);
    let machine = session.machine_mut();
    machine.read_memory = Some(read_memory);
    machine.is_running = Some(is_running);
    if let Some(locator) = session.locator_mut() {
        locator.follow_sampler(clock as libc::clockid_t);
    }
}

/// Gives `session` the threads and the code that process `pid` has now.
pub fn add_process(session: &mut Session<'_, impl Locator>, pid: u32) -> Result<()> {
    std::fs::File::open(format!("/proc/{pid}/maps")).map_err(|error| {
        Error::Refused(format!("cannot read the mappings of process {pid}: {error}"))
    })?;
    session.machine_mut().is_running = Some(is_running);
    read_process(session, pid)
}

/// One that has ended stays as it was.
fn read_process(session: &mut Session<'_, impl Locator>, pid: u32) -> Result<()> {
    let layout = SampleLayout::new(&Attr::default())?;
    // The time comes first, so that what is mapped during the reading is newer, and is not undone.
    let time = session.machine().sampler_clock.map(sys::nanoseconds);
    apply_as_of(session, &synthesize_process(session.heap(), pid, None, (&layout, false))?, time)
}

/// Gives `session` the running kernel and its modules. Returns a warning if they are hidden.
pub fn add_kernel(session: &mut Session<'_, impl Locator>) -> Result<Option<String>> {
    let mut kernel = KernelMappings::find();
    apply(session, &kernel.synthesize_new(session.heap(), &SampleLayout::new(&Attr::default())?)?)?;
    Ok(kernel.warning())
}

/// Gives `session` synthesized records.
pub fn apply(session: &mut Session<'_, impl Locator>, records: &[u8]) -> Result<()> {
    apply_as_of(session, records, None)
}

fn apply_as_of(
    session: &mut Session<'_, impl Locator>,
    records: &[u8],
    time: Option<u64>,
) -> Result<()> {
    Ok(Record::all(records, Endian::NATIVE).try_for_each(|it| session.apply_live(&it, time))?)
}
