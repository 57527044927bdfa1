//! Follows the jitdump of each process, and tells which function an address held at a given time.
//!
//! A dump has two sources: the excerpt that perfcore's recordings carry, and the compiler's own file.
//! Either may grow while it is read, and a compiler that buffers its output writes a function down
//! long after it ran. So nothing is guessed: where the time is not known, an address that held
//! several functions has no name.

use super::image::tolerate;
use super::jit_dump::{self, DumpCursor, DumpHeader, Load};
use super::load::Found;
use super::miss::NO_ROOM;
use super::{Locator, Miss, Request, Want};
use crate::collections::{CompactSort, Vec};
use crate::module::{ModuleId, Modules};
use crate::{Error, Heap, Result, Source};

/// Where the records of one process's dump are.
pub(super) struct DumpSources<'a> {
    pub locator: &'a mut dyn Locator,
    pub modules: &'a Modules,
    /// The module by which the process announced its dump: it maps the file.
    pub marker: ModuleId,
    /// What the recording carries. May be empty.
    pub excerpt: &'a [u8],
}

/// What is known of one process's dump.
#[derive(Debug)]
pub(super) struct JitDump {
    pub header: Option<DumpHeader>,
    pub loads: Vec<Load>,
    /// In the file, and in the excerpt.
    cursors: [DumpCursor; 2],
    /// The loads that replace earlier code and whose time has not come, the next one last.
    pending: Vec<Load>,
    /// The time of the process's latest record. `None` if the dump has another clock.
    now: Option<u64>,
    /// Whether the process was forked with generated code, which any load of its own may replace.
    inherits: bool,
    /// Why it cannot be used, or was held back.
    pub miss: Option<Miss>,
    /// The round in which it was last read.
    pub round: u64,
}

impl JitDump {
    pub fn new(heap: &Heap, has_same_clock: bool, inherits: bool) -> Self {
        JitDump {
            header: None,
            loads: Vec::new(heap),
            cursors: [DumpCursor::new(heap), DumpCursor::new(heap)],
            pending: Vec::new(heap),
            now: has_same_clock.then_some(0),
            inherits,
            miss: None,
            round: 0,
        }
    }

    /// Reads what has been added. A dump that is read only in part could give an address to the code
    /// that was there before, so one that does not fit in memory is given up.
    pub fn refresh(&mut self, sources: &mut DumpSources<'_>) {
        if self.miss != Some(NO_ROOM) && self.read_new(sources).is_err() {
            *self =
                JitDump { miss: Some(NO_ROOM), ..JitDump::new(self.loads.heap(), false, false) };
        }
    }

    fn read_new(&mut self, sources: &mut DumpSources<'_>) -> Result<()> {
        let known = self.loads.len();
        if !sources.excerpt.is_empty() {
            _ = tolerate(self.read(&sources.excerpt, true))?;
        }
        let mut fault = None;
        let request = Request::new(sources.modules, sources.marker, Want::JitDump);
        let held_back = sources.locator.search(&request, &mut |file| {
            fault = tolerate(self.read(file, false))?.err();
            Ok(fault.is_none())
        })?;
        self.miss = fault.map(Miss::Unreadable).or(held_back);
        if self.loads.len() == known {
            return Ok(());
        }
        jit_dump::sort(&mut self.loads);
        let Some(now) = self.now else { return Ok(()) };
        self.pending.clear();
        for load in self.loads.iter().filter(|load| load.time > now && load.size != 0) {
            let others = jit_dump::overlapping(&self.loads, (load.start, load.end()));
            if self.inherits
                || others.is_none_or(|mut others| others.any(|other| other.time < load.time))
            {
                self.pending.push(*load)?;
            }
        }
        self.pending.sort_compactly_by_key(|load| !load.time);
        Ok(())
    }

    fn read(&mut self, source: &dyn Source, is_stored: bool) -> Result<()> {
        let header = DumpHeader::read(source)?;
        if *self.header.get_or_insert(header) != header {
            return Err(Error::NotThisFormat("the jitdump of that process"));
        }
        self.now = self.now.filter(|_| !header.has_own_clock());
        self.cursors[usize::from(is_stored)].read(&header, source, &mut |mut load| {
            load.is_stored = is_stored;
            load.is_late = self.now.is_none_or(|now| load.time <= now);
            if self.loads.heap().is_crowded() {
                return Err(Error::OutOfMemory);
            }
            self.loads.push(load)
        })
    }

    /// Moves on to `time`. Call it until it gives no further load that has replaced earlier code.
    pub fn advance(&mut self, time: u64) -> Option<Load> {
        self.now = Some(self.now?.max(time));
        self.pending.last().filter(|next| next.time <= time)?;
        self.pending.pop()
    }

    /// The function at `address`: the one that was `loaded` then, or with 0 the first. For a child,
    /// it is the one that was there when that was `forked`.
    pub fn find(&self, address: u64, loaded: u64, forked: u64) -> Option<Found<Load>> {
        let Some(all) = jit_dump::overlapping(&self.loads, (address, address.saturating_add(1)))
        else {
            let crowded = Error::OverLimit("the number of functions that had one address");
            return Some(Err(Miss::Unreadable(crowded)));
        };
        if forked != 0 && self.now.is_some() {
            let load = all.clone().filter(|it| it.time <= forked).max_by_key(|it| it.time)?;
            let has_rival = all.filter(|other| other.time == load.time).count() > 1;
            return Some(if has_rival { Err(Miss::AddressReused) } else { Ok(*load) });
        }
        // In a child, only a load that was not known in time has no module of its own.
        let all = all.filter(|load| load.is_late || loaded != 0 || !self.inherits);
        let load = all.clone().filter(|load| load.time >= loaded).min_by_key(|load| load.time)?;
        let is_rival =
            |other: &&Load| other.time == load.time || other.time > load.time && other.is_late;
        if all.filter(is_rival).count() > 1 {
            return Some(Err(Miss::AddressReused));
        }
        // Code that was made after the last sample cannot be what ran.
        self.now.is_none_or(|now| load.time <= now).then_some(Ok(*load))
    }

    /// One of a load's [`records`](Load::records). Empty if it has none, or that cannot be read.
    pub fn record(
        &self,
        sources: &mut DumpSources<'_>,
        load: &Load,
        which: usize,
    ) -> Result<Vec<u8>> {
        let heap = self.loads.heap();
        let mut record = Vec::new(heap);
        let (Some(header), offset @ 1..) = (self.header, load.records[which]) else {
            return Ok(record);
        };
        let mut read = |source: &dyn Source| {
            let is_it = DumpHeader::read(source) == Ok(header);
            if is_it && let Ok(read) = tolerate(header.record(heap, source, offset))? {
                record = read;
            }
            Ok(is_it)
        };
        if load.is_stored {
            read(&sources.excerpt)?;
        } else {
            let request = Request::new(sources.modules, sources.marker, Want::JitDump);
            sources.locator.search(&request, &mut read)?;
        }
        Ok(record)
    }
}
