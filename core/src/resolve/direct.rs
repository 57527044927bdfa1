//! What a profiler that takes its own samples asks of a resolver.

use super::Resolver;
use crate::collections::Vec;
use crate::format::{Metadata, Record, RecordKind};
use crate::machine::ThreadId;
use crate::module::{Frame, Level, Modules};
use crate::symbols::{Locator, Symbolizer};
use crate::unwind::{End, Registers, Unwinder};
use crate::{Endian, Heap, Result, RuntimeAddress};

impl Resolver {
    /// The thread with these IDs, which is first given `name` if there is one.
    pub fn thread(
        &mut self,
        heap: &Heap,
        pid: u32,
        tid: u32,
        name: Option<&[u8]>,
    ) -> Result<ThreadId> {
        let thread = self.machine.find_thread(pid, tid)?;
        let Some(name) = name.filter(|&name| *name != *self.machine.thread_label(thread)) else {
            return Ok(thread);
        };
        let mut body = Vec::from_slice(heap, [pid, tid].map(u32::to_ne_bytes).as_flattened())?;
        body.extend_from_slice(name)?;
        let (kind, endian) = (RecordKind::COMM, Endian::NATIVE);
        self.machine.apply(&Record { kind, misc: 0, body: &body, endian })?;
        self.machine.find_thread(pid, tid)
    }

    /// Shows `visit` each frame of a thread's stack, innermost first.
    pub fn unwind(
        &mut self,
        locator: &mut dyn Locator,
        thread: ThreadId,
        registers: &Registers,
        stack: &[u8],
        visit: &mut dyn FnMut(&Modules, RuntimeAddress, Frame) -> Result<()>,
    ) -> Result<End> {
        let machine = &self.machine;
        self.stacks.unwinder.unwind(
            &mut self.symbolizer.files(locator),
            machine.modules(),
            &mut |address| machine.file_offset(thread, address),
            registers,
            stack,
            &mut |address, role| {
                visit(machine.modules(), address, machine.frame(thread, Level::User, address, role))
            },
        )
    }

    /// Forgets which files were found and which were not, so that they are searched for again.
    ///
    /// The names in `metadata` are kept, but not those that came in records. Demangling is on again.
    pub fn forget_files(&mut self, heap: &Heap, metadata: &Metadata) -> Result<()> {
        let mut symbolizer = Symbolizer::new(heap);
        symbolizer.add_metadata(metadata)?;
        (self.symbolizer, self.stacks.unwinder) = (symbolizer, Unwinder::new(heap));
        Ok(())
    }
}
