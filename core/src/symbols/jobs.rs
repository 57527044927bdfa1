//! Reads many tables or demangles many names at once, on all cores. Neither changes any answer.

use super::demangle::{Form, demangle_as};
use super::load::{Loader, Names};
use super::recorded::Recorded;
use super::{Locator, Symbolizer};
use crate::collections::{StringId, Strings, Vec};
use crate::module::{KERNEL_NAME, ModuleId, ModuleKind, Modules};
use crate::{Heap, Result};

/// So many names take a millisecond, which is worth waking a thread for.
const NAMES_IN_A_JOB: usize = 256;

/// Work that any thread can do.
pub trait Job: Send {
    /// Does it.
    fn run(&mut self);
}

/// Runs each job once, on any threads, and returns when all are done.
pub type RunAll = fn(&mut (dyn Iterator<Item = &mut dyn Job> + Send));

struct Loading<'a> {
    sources: (&'a Heap, &'a Recorded, &'a Modules),
    locator: &'a mut (dyn Locator + Send),
    id: ModuleId,
    names: &'a mut Option<Names>,
}

impl Job for Loading<'_> {
    /// A table that is not found is searched for again when it is needed.
    fn run(&mut self) {
        let ((heap, recorded, modules), id) = (self.sources, self.id);
        let (path, recorded_kallsyms) =
            (modules.path(id), recorded.image(KERNEL_NAME, modules.salt(id)));
        let locator = &mut recorded.files(self.locator);
        let loaded = Loader { heap, locator, modules, id, path, recorded_kallsyms }.load();
        *self.names = loaded.ok().and_then(|found| found.ok());
    }
}

struct Demangling<'a> {
    strings: &'a Strings,
    stored: &'a [StringId],
    /// The names back to back, and where each ends. One that is not mangled is empty.
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Job for Demangling<'_> {
    /// A name that is left out after an error is demangled when it is asked for.
    fn run(&mut self) {
        let mut name = Vec::new(self.text.heap());
        _ = self.stored.iter().try_for_each(|&id| {
            if demangle_as(&self.strings[id], Form::Short, &mut name)? {
                self.text.extend_from_slice(&name)?;
            }
            self.ends.push(self.text.len())
        });
    }
}

impl Symbolizer {
    /// Whether other cores may help.
    #[inline]
    pub(crate) fn has_cores(&self) -> bool {
        cfg!(feature = "threads") && self.run_all.is_some()
    }

    fn may_have_dex_files(&self) -> bool {
        #[cfg(feature = "java")]
        return self.has_java();
        #[cfg(not(feature = "java"))]
        false
    }

    /// Reads the tables of modules whose frames are about to be looked up, if other cores can help.
    pub(crate) fn load_ahead(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        hit: &mut dyn Iterator<Item = ModuleId>,
    ) -> Result<()> {
        let Some(run_all) = self.run_all.filter(|_| self.has_cores() && !self.may_have_dex_files())
        else {
            return Ok(());
        };
        let (heap, mut wanted) = (&self.heap, Vec::new(&self.heap));
        let mut is_seen = Vec::filled(heap, modules.ids().len(), false)?;
        for id in hit.filter(|id| !core::mem::replace(&mut is_seen[id.index()], true)) {
            if matches!(modules[id].kind, ModuleKind::File(_) | ModuleKind::Kernel { .. })
                && self.has_one_table(modules, id)
                && self.loaded.get(&(id, 0)).is_none()
            {
                wanted.push((id, None))?;
            }
        }
        if wanted.len() < 2 {
            return Ok(());
        }
        let sources = (heap, &self.recorded, modules);
        locator.fork(wanted.len(), &mut |forks| {
            let jobs = forks.zip(wanted.iter_mut());
            let jobs =
                jobs.map(|(locator, (id, names))| Loading { sources, locator, id: *id, names });
            if let Ok(mut jobs) = Vec::collect(heap, jobs) {
                run_all(&mut jobs.iter_mut().map(|job| job as &mut dyn Job));
            }
        });
        for (id, names) in wanted {
            if let Some(names) = names {
                self.tables.push((0, (id, 0)))?;
                self.loaded.insert((id, 0), Ok(names))?;
            }
        }
        Ok(())
    }

    /// Demangles the names of the symbols that were found so far, if other cores can help.
    pub(crate) fn demangle_ahead(&mut self) -> Result<()> {
        let Some(run_all) = self.run_all.filter(|_| self.has_cores() && self.demangles()) else {
            return Ok(());
        };
        let (heap, names) = (&self.heap, &mut self.sampled.names);
        let stored = self.sampled.symbols.iter().map(|symbol| symbol.raw_name);
        let stored = Vec::collect(heap, stored.filter(|&id| !names.is_spelled(id)))?;
        if stored.len() <= NAMES_IN_A_JOB {
            return Ok(());
        }
        let job = |stored| Demangling {
            strings: &names.strings,
            stored,
            text: Vec::new(heap),
            ends: Vec::new(heap),
        };
        let mut jobs = Vec::collect(heap, stored.chunks(NAMES_IN_A_JOB).map(job))?;
        run_all(&mut jobs.iter_mut().map(|job| job as &mut dyn Job));
        let done = Vec::collect(heap, jobs.into_iter().map(|job| (job.text, job.ends)))?;
        for (stored, (text, ends)) in stored.chunks(NAMES_IN_A_JOB).zip(done.iter()) {
            let mut start = 0;
            for (&id, &end) in stored.iter().zip(ends.iter()) {
                let name = &text[core::mem::replace(&mut start, end)..end];
                if !name.is_empty() {
                    names.set_spelling(id, Form::Short, name)?;
                }
            }
        }
        Ok(())
    }
}
