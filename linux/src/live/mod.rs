//! The running system as a source of records and counts.

mod backlog;
mod kernel;
mod region;
mod source;

use perfcore_core::format::{Attr, Record, SampleLayout};
use perfcore_core::machine::Machine;
use perfcore_core::{Endian, Heap};

use crate::measure::{Error, Result, synthesize_process};
pub use backlog::Backlog;
use kernel::KernelMappings;
pub use region::RegionCounters;
pub use source::{LiveSource, Pipe, ROUND_INTERVAL, RingReader, Synthesizer, pipe_header};

/// The ID of the calling thread.
pub fn own_tid() -> u32 {
    // SAFETY: the call has no arguments, and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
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
