//! What a profiler needs that lives in another program, and so writes no file.

mod region;
mod stored;
mod stream;

use perfcore_core::collections::Vec;
use perfcore_core::format::{Attr, Record, SampleLayout};
use perfcore_core::machine::Machine;
use perfcore_core::module::KERNEL_NAME;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

use crate::locate::kernel_build_id;
use crate::measure::existing::{KernelMappings, describe_process};
use crate::measure::{Error, Result};
pub use region::RegionCounters;
pub use stored::recording_files;
pub use stream::{Pipe, SampleStream};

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
    apply(heap, machine, &mut |layout, out| describe_process(pid, layout, out))
}

/// Gives `machine` the running kernel and its modules. Returns a warning if they are hidden.
pub fn add_kernel(heap: &Heap, machine: &mut Machine) -> Result<Option<String>> {
    if let Some(build_id) = kernel_build_id() {
        machine.modules_mut().list_build_id(KERNEL_NAME, build_id)?;
    }
    let mut kernel = KernelMappings::find();
    apply(heap, machine, &mut |layout, out| kernel.describe_new(layout, out))?;
    Ok(kernel.warning())
}

fn apply(
    heap: &Heap,
    machine: &mut Machine,
    describe: &mut dyn FnMut(&SampleLayout, &mut Encoder<'_>) -> Result<()>,
) -> Result<()> {
    let mut bytes = Vec::new(heap);
    describe(&SampleLayout::new(&Attr::default())?, &mut Encoder::new(&mut bytes, Endian::NATIVE))?;
    for record in Record::all(&bytes, Endian::NATIVE) {
        machine.apply(&record)?;
    }
    Ok(())
}
