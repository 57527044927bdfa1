//! Names, lines and code for the frames of generated code.

use super::jit::{DumpSources, JitDump};
use super::jit_dump::{DumpHeader, Load};
use super::load::Found;
use super::miss::NO_ROOM;
use super::recorded::Stored;
use super::sampled::{ModuleOffset, SymbolId};
use super::table::NAME_LIMIT;
use super::{Location, Locator, Miss, Symbolizer};
use crate::collections::Vec;
use crate::format::{Attr, AttrFlags};
use crate::machine::{Machine, ThreadId};
use crate::module::{Frame, ModuleId, ModuleKind, Modules};
use crate::{Endian, Result};

/// A function in the dump of the process that has module `owner`.
struct DumpedFunction {
    owner: ModuleId,
    load: Load,
}

type VisitLines<'a> = dyn FnMut(&DumpHeader, &Load, [&[u8]; 2]) -> Result<()> + 'a;

/// The instructions of a generated function.
#[derive(Debug)]
pub struct GeneratedCode {
    /// The ELF number of the processor, its byte order and its word size.
    pub processor: (u16, Endian, u8),
    /// All of the function.
    pub bytes: Vec<u8>,
}

/// Whether an event's times can be compared with those of a jitdump.
pub(super) fn has_jit_clock(attr: &Attr) -> bool {
    const CLOCK_MONOTONIC: i32 = 1;
    attr.flags.has(AttrFlags::USE_CLOCKID) && attr.clock_id == CLOCK_MONOTONIC
}

/// The module of a process's own code, and then that of each process that it was forked from.
pub(super) fn lineage(modules: &Modules, id: ModuleId) -> impl Iterator<Item = ModuleId> {
    let is_own = |kind| matches!(kind, ModuleKind::Generated(it) if it.loaded == 0);
    modules.ancestors(id).filter(move |&id| is_own(modules[id].kind))
}

impl Symbolizer {
    /// Shows `work` the dump of the process with module `id`, as it is now, if it has one.
    pub(super) fn with_dump(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        id: ModuleId,
        work: &mut dyn FnMut(&mut JitDump, &mut DumpSources<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(marker) = modules.jit_dump(id) else { return Ok(()) };
        let recorded = &self.recorded;
        if self.dumps.get(&id).is_none() {
            let inherits = lineage(modules, id).nth(1).is_some();
            self.dumps.insert(id, JitDump::new(&self.heap, recorded.has_jit_clock, inherits))?;
        }
        let Some(dump) = self.dumps.get_mut(&id) else { return Ok(()) };
        let (locator, excerpt) = (&mut recorded.files(locator), recorded.excerpt(modules, id));
        let sources = &mut DumpSources { locator, modules, marker, excerpt };
        if core::mem::replace(&mut dump.round, recorded.round) != recorded.round {
            dump.refresh(sources);
        }
        work(dump, sources)
    }

    /// Tells `machine` of the code that a thread's process has replaced up to `time`.
    pub(crate) fn follow_jit(
        &mut self,
        locator: &mut dyn Locator,
        machine: &mut Machine,
        thread: ThreadId,
        time: u64,
    ) -> Result<()> {
        let Some(id) = machine.jit_module(thread) else { return Ok(()) };
        loop {
            let mut next = None;
            self.with_dump(locator, machine.modules(), id, &mut |dump, _| {
                next = dump.advance(time);
                Ok(())
            })?;
            let Some(load) = next else { return Ok(()) };
            machine.reuse_addresses(thread, (load.start, load.end()), load.time)?;
        }
    }

    /// Looks in a process's dump, the names that the recording carries, and its perf map. A forked
    /// child also runs the code that its parent made.
    pub(super) fn find_generated(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        place: ModuleOffset,
    ) -> Result<Found<SymbolId>> {
        self.notice_changes(locator, modules, place.module)?;
        let mut reason = Miss::NoJitMap;
        match self.find_dumped(locator, modules, place, &mut reason)? {
            Some(Ok(dumped)) => {
                let load = dumped.load;
                if let Some((header, record)) = self.record_of(locator, modules, &dumped, 1)?
                    && let Some((name @ [_, ..], _)) = header.function(&load, &record)
                {
                    let name = &name[..name.len().min(NAME_LIMIT)];
                    return self
                        .sampled
                        .add(place, place.offset, (load.start, load.size), name)
                        .map(Ok);
                }
            }
            Some(Err(miss)) => return Ok(Err(miss)),
            None => {}
        }
        // The map may have grown since, and a later line hides an earlier one.
        if let Some(symbol) = self.find_stored(locator, modules, place, Stored::Symbols)? {
            return Ok(Ok(symbol));
        }
        let in_map = self.find_in_maps(locator, modules, place.module, place.offset)?;
        let is_stored = self.recorded.has_stored(modules, place.module, Stored::Symbols);
        Ok(in_map.map_err(|miss| match miss {
            Miss::NoJitMap | Miss::ForeignJitFile if self.recorded.has_dropped_names => NO_ROOM,
            Miss::NoJitMap | Miss::ForeignJitFile if is_stored => Miss::NoSymbol,
            Miss::NoJitMap => reason,
            miss => miss,
        }))
    }

    /// Has the maps and dumps that name a module's code read again, if they have changed.
    fn notice_changes(
        &mut self,
        locator: &dyn Locator,
        modules: &Modules,
        module: ModuleId,
    ) -> Result<()> {
        for owner in lineage(modules, module) {
            if self.up_to_date.insert(owner, ())?.is_some() {
                continue;
            }
            if locator.has_changed(owner) {
                self.loaded.remove(&(owner, 0));
                self.tables.retain(|&mut (_, (id, _))| id != owner);
                self.misses.remove_if(|&id| lineage(modules, id).any(|it| it == owner));
            }
            if let Some(dump) = self.dumps.get_mut(&owner)
                && modules.jit_dump(owner).is_some_and(|marker| locator.has_changed(marker))
            {
                dump.round = 0;
            }
        }
        Ok(())
    }

    /// Looks only in the perf maps.
    pub(super) fn find_in_maps(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        module: ModuleId,
        offset: u64,
    ) -> Result<Found<SymbolId>> {
        let (place, mut reason) = (ModuleOffset { module, offset }, Miss::NoJitMap);
        for id in lineage(modules, module) {
            match self.find_in_file(locator, modules, id, place, false)? {
                Ok(symbol) => return Ok(Ok(symbol)),
                Err(Miss::NoJitMap) => {}
                Err(miss) => reason = miss,
            }
        }
        Ok(Err(reason))
    }

    /// `None` if no dump has the address. `reason` is then set, if there is a dump.
    fn find_dumped(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        place: ModuleOffset,
        reason: &mut Miss,
    ) -> Result<Option<Found<DumpedFunction>>> {
        let ModuleKind::Generated(generated) = modules[place.module].kind else { return Ok(None) };
        let (mut found, mut forked) = (None, 0);
        for owner in lineage(modules, place.module) {
            self.with_dump(locator, modules, owner, &mut |dump, _| {
                let absent = if dump.header.is_some() { Miss::NoSymbol } else { Miss::NoJitDump };
                *reason = dump.miss.unwrap_or(absent);
                if let Some(load) = dump.find(place.offset, generated.loaded, forked) {
                    // A child has replaced its parent's code, at a time that samples were not split by.
                    let load = if found.is_some() { Err(Miss::AddressReused) } else { load };
                    found = Some(load.map(|load| DumpedFunction { owner, load }));
                }
                Ok(())
            })?;
            match modules[owner].kind {
                ModuleKind::Generated(child) if generated.loaded == 0 => forked = child.born,
                _ => break,
            }
        }
        Ok(found)
    }

    fn record_of(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        function: &DumpedFunction,
        which: usize,
    ) -> Result<Option<(DumpHeader, Vec<u8>)>> {
        let mut found = None;
        self.with_dump(locator, modules, function.owner, &mut |dump, sources| {
            found = dump.header.zip(Some(dump.record(sources, &function.load, which)?));
            Ok(())
        })?;
        Ok(found)
    }

    /// Visits the line of a frame, if a dump has it.
    pub(super) fn generated_location(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
        visit: &mut dyn FnMut(&Location<'_>) -> Result<()>,
    ) -> Result<()> {
        let offset = frame.offset.wrapping_sub(frame.role.call_adjustment());
        let place = ModuleOffset { module: frame.module, offset };
        self.with_lines(locator, modules, place, &mut |header, load, [record, name]| {
            let found = header.line(record, name, offset - load.start);
            found.map_or(Ok(()), |(file, line)| {
                visit(&Location { file, line, ..Location::default() })
            })
        })
    }

    /// Visits the offset, the file and the line of each entry that a dump has for the function at an address.
    pub fn generated_lines(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        (module, offset): (ModuleId, u64),
        visit: &mut dyn FnMut(u64, &[u8], u32),
    ) -> Result<()> {
        self.with_lines(
            locator,
            modules,
            ModuleOffset { module, offset },
            &mut |header, _, [record, name]| {
                header.visit_lines(record, name, &mut |from, file, line| visit(from, file, line));
                Ok(())
            },
        )
    }

    /// Gives `visit` the record of lines and the name of the function at a place, if a dump has them.
    fn with_lines(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        place: ModuleOffset,
        visit: &mut VisitLines<'_>,
    ) -> Result<()> {
        if let Some(Ok(dumped)) =
            self.find_dumped(locator, modules, place, &mut { Miss::NoSymbol })?
            && let Some((header, record)) = self.record_of(locator, modules, &dumped, 0)?
            && let Some((_, load)) = self.record_of(locator, modules, &dumped, 1)?
            && let Some((name, _)) = header.function(&dumped.load, &load)
        {
            visit(&header, &dumped.load, [&record, name])?;
        }
        Ok(())
    }

    /// The code of the generated function at `address`, if a dump has it.
    pub fn generated_code(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        module: ModuleId,
        address: u64,
    ) -> Result<Option<GeneratedCode>> {
        let place = ModuleOffset { module, offset: address };
        if let Some(Ok(dumped)) =
            self.find_dumped(locator, modules, place, &mut { Miss::NoSymbol })?
            && let Some((header, record)) = self.record_of(locator, modules, &dumped, 1)?
            && let Some((_, code @ [_, ..])) = header.function(&dumped.load, &record)
        {
            let bytes = Vec::from_slice(&self.heap, code)?;
            return Ok(Some(GeneratedCode { processor: header.processor(), bytes }));
        }
        Ok(None)
    }
}
