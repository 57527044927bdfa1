//! The threads, modules and symbols that rows refer to. They get IDs when they are first met, and
//! are written last, when all is known about them. An ID is an index plus one.

use perfcore_core::collections::{HashMap, Interner, StringId, Strings};
use perfcore_core::format::Comm;
use perfcore_core::machine::{Machine, ThreadId};
use perfcore_core::module::{ModuleId, ModuleKind, Modules};
use perfcore_core::profile::{FunctionId, Sites};
use perfcore_core::resolve::Namer;
use perfcore_core::{BuildId, Heap, Result};

use super::rows::MACHINE;
use super::{RowSink, SqlTable, SqlValue, Written};

/// The IDs of a thread and of the name that it had.
#[derive(Clone, Copy, Default)]
pub struct ThreadIds {
    pub thread: u32,
    pub comm: u32,
}

/// Joins the session's numbers for threads, modules and functions with the IDs of their rows.
pub struct RowIds {
    threads: Interner<(u32, u32)>,
    comms: Interner<(ThreadId, u32)>,
    /// When a thread took a name, and whether by an exec.
    renamings: HashMap<(u32, StringId), (u64, bool)>,
    comm_texts: Strings,
    /// One file may be several modules.
    dsos: Interner<(StringId, Option<BuildId>)>,
    dso_modules: Vec<ModuleId>,
    /// Each function, with the ID of its module.
    pub symbols: Interner<(FunctionId, u32)>,
}

impl RowIds {
    pub fn new(heap: &Heap) -> Self {
        RowIds {
            threads: Interner::new(heap),
            comms: Interner::new(heap),
            renamings: HashMap::new(heap),
            comm_texts: Strings::new(heap),
            dsos: Interner::new(heap),
            dso_modules: Vec::new(),
            symbols: Interner::new(heap),
        }
    }

    pub fn thread(&mut self, machine: &Machine, id: ThreadId) -> Result<ThreadIds> {
        let found = machine[id];
        // A process is its first thread, which needs a row even if it never ran.
        self.threads.intern((found.pid, found.pid))?;
        let thread = self.threads.intern((found.pid, found.tid))? + 1;
        Ok(ThreadIds { thread, comm: self.comms.intern((id, thread))? + 1 })
    }

    pub fn note_renaming(&mut self, comm: &Comm<'_>, time: u64) -> Result<()> {
        let key = (comm.tid, self.comm_texts.intern(comm.name)?);
        self.renamings.get_or_insert(key, (time, comm.is_exec)).map(drop)
    }

    pub fn dso(&mut self, modules: &Modules, id: ModuleId) -> Result<u32> {
        if matches!(modules[id].kind, ModuleKind::Unmapped(_)) {
            return Ok(0);
        }
        let index = self.dsos.intern((modules[id].path, modules.build_id(id)))?;
        if index as usize == self.dso_modules.len() {
            self.dso_modules.push(id);
        }
        Ok(index + 1)
    }

    pub fn write(
        &self,
        sites: &mut Sites,
        namer: &mut Namer<'_>,
        out: &mut dyn RowSink,
    ) -> Written {
        use SqlValue::{Null, Number, Text};
        let (machine, modules) = (namer.machine, namer.machine.modules());
        for (&(pid, tid), id) in self.threads.iter().zip(1..) {
            let process =
                SqlValue::small(self.threads.find(&(pid, pid)).map_or(0, |index| index + 1));
            let row = [Number(id), MACHINE, process, SqlValue::small(pid), SqlValue::small(tid)];
            out.row(SqlTable::Threads, &row)?;
        }
        for (&(thread, thread_id), id) in self.comms.iter().zip(1..) {
            let (name, tid) = (machine.thread_label(thread), machine[thread].tid);
            let renaming =
                self.comm_texts.find(&name).and_then(|name| self.renamings.get(&(tid, name)));
            let (time, is_exec) = renaming.copied().unwrap_or_default();
            let (id, thread_id) = (Number(id), Number(thread_id.into()));
            let row = [id, Text(&name), thread_id, SqlValue::bits(time), Number(is_exec.into())];
            out.row(SqlTable::Comms, &row)?;
            out.row(SqlTable::CommThreads, &[id, id, thread_id])?;
        }
        for (&module, id) in self.dso_modules.iter().zip(1..) {
            let build_id = modules.build_id(module).map(|id| id.to_string()).unwrap_or_default();
            let (name, path) = (Text(modules.name(module)), Text(modules.path(module)));
            out.row(SqlTable::Dsos, &[Number(id), MACHINE, name, path, Text(build_id.as_bytes())])?;
        }
        self.symbols.iter().try_for_each(|&(function, _)| sites.name(namer, function).map(drop))?;
        for (&(function, dso), id) in self.symbols.iter().zip(1..) {
            let (start, size) = sites.function(function).symbol.map_or((0, 0), |symbol| {
                (namer.symbolizer.start(symbol), namer.symbolizer.size(symbol))
            });
            let (start, end) = (SqlValue::bits(start), SqlValue::bits(start.wrapping_add(size)));
            let name = Text(sites.name(namer, function)?.unwrap_or_default());
            out.row(SqlTable::Symbols, &[Number(id), Number(dso.into()), start, end, Null, name])?;
        }
        Ok(())
    }
}
