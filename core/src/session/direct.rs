//! What a profiler that takes its own samples asks of a session.

use super::Session;
use crate::collections::Vec;
use crate::format::{Record, RecordKind};
use crate::machine::ThreadId;
use crate::module::{Frame, Level, Modules};
use crate::profile::ValuedStack;
use crate::query::Query;
use crate::resolve::Resolver;
use crate::symbols::Locator;
use crate::unwind::{End, Registers};
use crate::{Endian, Result, RuntimeAddress};

#[doc(hidden)]
impl<L: Locator> Session<'_, L> {
    /// The thread with these IDs, which is first given `name` if there is one.
    pub fn thread(&mut self, pid: u32, tid: u32, name: Option<&[u8]>) -> Result<ThreadId> {
        let thread = self.machine_mut().find_thread(pid, tid)?;
        let Some(name) = name.filter(|&name| *name != *self.machine().thread_label(thread)) else {
            return Ok(thread);
        };
        let mut body =
            Vec::from_slice(self.heap(), [pid, tid].map(u32::to_ne_bytes).as_flattened())?;
        body.extend_from_slice(name)?;
        let (kind, endian) = (RecordKind::COMM, Endian::NATIVE);
        self.machine_mut().apply(&Record { kind, misc: 0, body: &body, endian })?;
        self.machine_mut().find_thread(pid, tid)
    }

    /// Shows `visit` each frame of a thread's stack, innermost first.
    pub fn unwind(
        &mut self,
        thread: ThreadId,
        registers: &Registers,
        stack: &[u8],
        visit: &mut dyn FnMut(&Modules, RuntimeAddress, Frame) -> Result<()>,
    ) -> Result<End> {
        let Resolver { machine, symbolizer, stacks, .. } = &mut self.resolver;
        stacks.unwinder.unwind(
            &mut symbolizer.files(&mut self.files),
            machine.modules(),
            &mut |address| machine.file_offset(thread, address),
            registers,
            stack,
            &mut |address, role| {
                visit(machine.modules(), address, machine.frame(thread, Level::User, address, role))
            },
        )
    }

    /// Adds a stack with values of the caller's own, beside any samples.
    pub fn add_values(&mut self, query: &Query, stack: &ValuedStack<'_>) -> Result<()> {
        self.start_profile(query)?;
        let profile = self.profile.as_mut();
        profile.map_or(Ok(()), |profile| profile.add_values(&self.resolver.machine, stack))
    }
}
