//! The running system as a source of records and counts.

mod backlog;
mod kernel;
mod region;
mod source;

use perfcore_core::format::{Attr, Record, SampleLayout};
use perfcore_core::machine::Machine;
use perfcore_core::{Endian, Heap};

use crate::measure::{Error, Result, synthesize_process};
pub use crate::sys::own_tid;
pub use backlog::Backlog;
use kernel::KernelMappings;
pub use region::RegionCounters;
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

/// Gives `machine` the threads and the code that process `pid` has now.
pub fn add_process(heap: &Heap, machine: &mut Machine, pid: u32) -> Result<()> {
    std::fs::File::open(format!("/proc/{pid}/maps")).map_err(|error| {
        Error::Refused(format!("cannot read the mappings of process {pid}: {error}"))
    })?;
    apply(machine, &synthesize_process(heap, pid, None, &SampleLayout::new(&Attr::default())?)?)
}

/// Gives `machine` the running kernel and its modules. Returns a warning if they are hidden.
pub fn add_kernel(heap: &Heap, machine: &mut Machine) -> Result<Option<String>> {
    let mut kernel = KernelMappings::find();
    apply(machine, &kernel.synthesize_new(heap, &SampleLayout::new(&Attr::default())?)?)?;
    Ok(kernel.warning())
}

/// Gives `machine` synthesized records.
pub fn apply(machine: &mut Machine, records: &[u8]) -> Result<()> {
    Ok(Record::all(records, Endian::NATIVE).try_for_each(|it| machine.apply(&it).map(drop))?)
}
