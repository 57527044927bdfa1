//! Narrows a profile to some threads, modules or functions.

use crate::collections::{Strings, Vec};
use crate::machine::{Machine, ThreadId};
use crate::module::{ModuleId, Modules};
use crate::resolve::{Namer, ResolvedSample};
use crate::symbols::{Form, SymbolId, Symbolizer, verbatim_part};
use crate::{Heap, Result};

/// Lists of what is wanted. An empty list lets everything through.
#[derive(Debug)]
pub struct Filter {
    /// Names of threads.
    pub comms: Strings,
    /// Processes.
    pub pids: Vec<u32>,
    /// Threads.
    pub tids: Vec<u32>,
    /// Names or paths of modules.
    pub dsos: Strings,
    /// Names of functions, mangled or not. One without parameters means all its overloads.
    pub symbols: Strings,
    /// Whether addresses with no name are left out.
    pub hides_unknown: bool,
}

/// `clock_gettime` for `clock_gettime@@GLIBC_2.17`. A stub keeps its `@plt`.
pub fn without_version(name: &[u8]) -> &[u8] {
    let plain = name.split(|&byte| byte == b'@').next();
    plain.filter(|_| !name.ends_with(b"@plt")).unwrap_or(name)
}

fn lists(wanted: &Strings, name: &[u8]) -> bool {
    !name.is_empty() && wanted.find(name).is_some()
}

impl Filter {
    /// A filter that lets everything through.
    pub fn new(heap: &Heap) -> Self {
        Filter {
            comms: Strings::new(heap),
            pids: Vec::new(heap),
            tids: Vec::new(heap),
            dsos: Strings::new(heap),
            symbols: Strings::new(heap),
            hides_unknown: false,
        }
    }

    /// Takes each list that is empty here from `other`.
    pub fn or(mut self, other: &Filter) -> Result<Filter> {
        let names = [&mut self.comms, &mut self.dsos, &mut self.symbols].into_iter();
        for (names, from) in
            names.zip([&other.comms, &other.dsos, &other.symbols]).filter(|it| it.0.is_empty())
        {
            from.iter().try_for_each(|name| names.intern(name).map(drop))?;
        }
        let ids = [&mut self.pids, &mut self.tids].into_iter();
        for (ids, from) in ids.zip([&other.pids, &other.tids]).filter(|it| it.0.is_empty()) {
            ids.extend_from_slice(from)?;
        }
        Ok(Filter { hides_unknown: other.hides_unknown, ..self })
    }

    /// Whether the thread's samples are wanted.
    pub fn keeps_thread(&self, machine: &Machine, id: ThreadId) -> bool {
        let thread = &machine[id];
        self.keeps_ids(Some(thread.pid), thread.tid)
            && (self.comms.is_empty() || lists(&self.comms, &machine.thread_label(id)))
    }

    /// The same by its IDs alone. `pid` is `None` if its process is not known.
    #[inline]
    pub fn keeps_ids(&self, pid: Option<u32>, tid: u32) -> bool {
        (self.pids.is_empty() || pid.is_some_and(|pid| self.pids.contains(&pid)))
            && (self.tids.is_empty() || self.tids.contains(&tid))
    }

    /// Whether the module's code is wanted.
    pub fn keeps_module(&self, modules: &Modules, id: ModuleId) -> bool {
        self.dsos.is_empty()
            || lists(&self.dsos, modules.name(id))
            || lists(&self.dsos, modules.path(id))
    }

    /// Whether a function with this name is wanted.
    pub fn keeps_name(&self, name: &[u8]) -> bool {
        self.symbols.is_empty()
            || lists(&self.symbols, name)
            || lists(&self.symbols, without_version(name))
    }

    /// Whether the function of a symbol, or code that has none, is wanted.
    pub fn keeps_symbol(&self, symbolizer: &mut Symbolizer, id: Option<SymbolId>) -> Result<bool> {
        let Some(id) = id else { return Ok(!self.filters_functions()) };
        let raw_name = symbolizer.raw_name(id);
        if self.hides_unknown && symbolizer.is_range(id) {
            return Ok(false);
        }
        Ok(self.keeps_name(raw_name)
            || !self.rules_out(raw_name)
                && (self.keeps_name(symbolizer.name_as(id, Form::Short)?)
                    || self.has_signatures()
                        && self.keeps_name(symbolizer.name_as(id, Form::Signature)?)))
    }

    /// The same for an inlined function, by the name that it is shown with.
    pub fn keeps_inlined(&self, symbolizer: &mut Symbolizer, name: &[u8]) -> Result<bool> {
        Ok(self.keeps_name(name)
            || self.keeps_name(symbolizer.respell(name, Form::Short)?)
            || self.has_signatures() && self.keeps_name(symbolizer.respell(name, Form::Signature)?))
    }

    fn has_signatures(&self) -> bool {
        cfg!(feature = "cpp-demangle") && self.symbols.iter().any(|name| name.contains(&b'('))
    }

    /// Demangling is slow. If few functions are wanted, each one's mangled name has a part of it as it is.
    fn rules_out(&self, raw_name: &[u8]) -> bool {
        const MOST_NAMES: usize = 4;
        let lacks =
            |part: &[u8]| !raw_name.windows(part.len()).any(|it| it[0] == part[0] && it == part);
        let names = self.symbols.iter().filter(|name| !name.is_empty());
        // The types of parameters are seldom as telling, and take longer to look through.
        let mut names = names.flat_map(|name| name.split(|&byte| byte == b'(').next());
        names.by_ref().take(MOST_NAMES).all(|name| verbatim_part(name).is_some_and(lacks))
            && names.next().is_none()
    }

    /// Whether some threads are left out.
    pub fn filters_threads(&self) -> bool {
        !self.comms.is_empty() || !self.pids.is_empty() || !self.tids.is_empty()
    }

    /// Whether some functions of a module may be left out.
    pub fn filters_functions(&self) -> bool {
        !self.symbols.is_empty() || self.hides_unknown
    }

    /// Whether anything but threads is filtered.
    pub fn filters_code(&self) -> bool {
        !self.dsos.is_empty() || self.filters_functions()
    }

    /// Whether a sample is wanted, by its thread and by the code that it was taken in.
    pub fn keeps_sample(
        &self,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<bool> {
        let is_wanted = self.keeps_thread(namer.machine, resolved.thread);
        if !is_wanted || !self.filters_code() {
            return Ok(is_wanted);
        }
        let frame = namer.frame(resolved.thread, resolved.top);
        let symbol = namer.lookup(frame)?.symbol;
        Ok(self.keeps_module(namer.machine.modules(), frame.module)
            && self.keeps_symbol(namer.symbolizer, symbol)?)
    }
}
