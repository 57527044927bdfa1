//! The threads, mappings and symbols of the running system.

use perfcore_core::collections::Vec;
use perfcore_core::format::{Metadata, Record, SampleLayout};
use perfcore_core::machine::Machine;
use perfcore_core::module::{KERNEL_NAME, ModuleKind};
use perfcore_core::read::{Entry, Sink};
use perfcore_core::resolve::{Observer, Resolver};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};
use perfcore_linux::locate::{self, DiskLocator, kernel_build_id, module_build_id};
use perfcore_linux::measure::existing::{KernelMappings, describe_process, processes_of};
use perfcore_linux::measure::{self, Scope};

use crate::failure::Result;

/// Nothing is forgotten of a process or a file, so a world is replaced once it has grown by this.
const MOST_NEW_BYTES: usize = 8 << 20;
const MOST_NEW_MODULES: usize = 2000;

pub struct World {
    pub resolver: Resolver,
    pub locator: DiskLocator,
    /// Holds only the threads and mappings.
    machine_heap: Heap,
    pub kernel: KernelMappings,
    most_bytes: usize,
    most_modules: usize,
}

type Encode<'a> = &'a mut dyn FnMut(&SampleLayout, &mut Encoder<'_>) -> measure::Result<()>;

impl World {
    /// Reads from `/proc` what is there now.
    pub fn new(metadata: &Metadata, scope: &Scope, files: &locate::Options) -> Result<Self> {
        let machine_heap = Heap::with_limit(usize::MAX)?;
        let mut resolver = Resolver::new(&Heap::global())?;
        resolver.machine = Machine::new(&machine_heap)?;
        let (locator, kernel) = (DiskLocator::new(files.clone()), KernelMappings::find());
        let mut world =
            World { resolver, locator, machine_heap, kernel, most_bytes: 0, most_modules: 0 };
        world.check_kernel(metadata)?;
        world.read_processes(metadata, scope)?;
        world.most_bytes = world.machine_heap.used() + MOST_NEW_BYTES;
        world.most_modules = world.resolver.machine.modules().ids().len() + MOST_NEW_MODULES;
        Ok(world)
    }

    /// Also makes up for the records of threads and mappings that were lost.
    pub fn read_processes(&mut self, metadata: &Metadata, scope: &Scope) -> Result<()> {
        let machine = &mut self.resolver.machine;
        processes_of(scope).into_iter().try_for_each(|pid| {
            make_up(machine, metadata, &mut |layout, out| describe_process(pid, layout, out))
        })
    }

    pub fn describe(&mut self, metadata: &Metadata, observer: &mut dyn Observer) -> Result<()> {
        Ok(self.resolver.sink(&mut self.locator, observer).describe(metadata)?)
    }

    pub fn take(
        &mut self,
        metadata: &Metadata,
        bytes: &[u8],
        observer: &mut dyn Observer,
    ) -> Result<()> {
        // However long it is until the world is replaced, it grows no further.
        if self.is_overgrown() {
            return Ok(());
        }
        let mut sink = self.resolver.sink(&mut self.locator, observer);
        for record in Record::all(bytes, Endian::NATIVE) {
            sink.record(metadata, &Entry::new(record, metadata.event_of(&record)))?;
        }
        Ok(())
    }

    /// Takes in the kernel's modules that were loaded since the last call.
    pub fn check_kernel(&mut self, metadata: &Metadata) -> Result<()> {
        let (kernel, machine) = (&mut self.kernel, &mut self.resolver.machine);
        let known = machine.modules().ids().len();
        make_up(machine, metadata, &mut |layout, out| kernel.describe_new(layout, out))?;
        // With build IDs, no other build's code is ever shown.
        let modules = machine.modules_mut();
        for id in modules.ids().skip(known) {
            let name = modules.name(id).to_vec();
            let build_id = match modules[id].kind {
                ModuleKind::KernelModule { .. } => module_build_id(&name),
                _ => kernel_build_id().filter(|_| name == KERNEL_NAME),
            };
            build_id.map_or(Ok(()), |build_id| modules.list_build_id(&name, build_id))?;
        }
        Ok(())
    }

    pub fn is_overgrown(&self) -> bool {
        self.machine_heap.used() > self.most_bytes
            || self.resolver.machine.modules().ids().len() > self.most_modules
    }
}

/// Applies the records that `encode` makes.
fn make_up(machine: &mut Machine, metadata: &Metadata, encode: Encode<'_>) -> Result<()> {
    let mut bytes = Vec::new(&Heap::global());
    encode(metadata.events()[0].layout(), &mut Encoder::new(&mut bytes, Endian::NATIVE))?;
    Record::all(&bytes, Endian::NATIVE).try_for_each(|record| machine.apply(&record).map(drop))?;
    Ok(())
}
