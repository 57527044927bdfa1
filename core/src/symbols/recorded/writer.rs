//! Names the frames that a recorder sees, and writes each name once.

mod files;

use super::embedded::{self, JIT_DUMP, RANGES, SYMBOLS, USER_SYMBOLS, VDSO, VERSION};
use super::encode::encode_names;
use crate::collections::{CompactSort, HashMap, Interner, Vec};
use crate::decompress::crc32;
use crate::format::encoder::Encoder;
use crate::format::{Feature, Metadata};
use crate::module::{Frame, Level, ModuleId, ModuleKind, Modules};
use crate::symbols::generated::lineage;
use crate::symbols::jit_dump;
use crate::symbols::miss::NO_ROOM;
use crate::symbols::{Locator, SymbolId, Symbolizer};
use crate::{AddressRole, Endian, Error, Heap, Result, Source};
pub use files::NamesDue;

/// A block must fit in one record, even after one more name of the greatest length.
const BLOCK_SIZE: usize = 40_000;
/// How many frames are remembered, to save looking them up again.
const RECENT: usize = 8192;

#[derive(Clone, Copy, Debug, Default)]
struct SymbolHit {
    /// Of the last sample that had the symbol.
    time: u64,
    /// Whether the file has it, or is about to.
    is_listed: bool,
}

/// Stores in a recording the names of the code that its samples hit.
///
/// Binaries and the kernel are looked up at once. Generated code is looked up again and again, since
/// its compiler may write it down long after it ran.
#[derive(Debug)]
pub struct NameWriter {
    symbolizer: Symbolizer,
    recent: Vec<Option<(ModuleId, u64, Option<SymbolId>)>>,
    /// By symbol.
    hits: Vec<SymbolHit>,
    /// The symbols that are still to be written.
    unwritten: Vec<SymbolId>,
    vdso: Option<&'static [u8]>,
    vdso_hit: Option<u64>,
    is_vdso_due: bool,
    is_vdso_written: bool,
    /// The frames of the kernel whose table did not fit in memory.
    kernel_frames: Interner<Frame>,
    /// For each of those, the times of its first and its last sample.
    kernel_hit_times: Vec<(u64, u64)>,
    /// The same for generated code, and how many of its frames have been looked for.
    generated_frames: Interner<Frame>,
    hit_times: Vec<(u64, u64)>,
    searched: usize,
    /// For a start in a perf map, a checksum of the symbol that was written for it.
    map_symbols: HashMap<(ModuleId, u64), u32>,
    /// The offsets of the loads and moves in a dump that were written. At 0, the excerpt's size.
    dump_records: HashMap<(ModuleId, u64), u64>,
    /// The blocks about generated code: all of them if they are to be repeated, or else the new ones.
    generated: Vec<u8>,
    /// Whether the section repeats them. It does in a file, until they take too much memory.
    repeats: bool,
    /// The first module whose names did not fit in memory.
    pub left_out: Option<ModuleId>,
}

impl NameWriter {
    /// A writer whose tables come from `heap`. `vdso` is the image of this machine's vDSO.
    pub fn new(
        heap: &Heap,
        metadata: &Metadata,
        vdso: Option<&'static [u8]>,
        is_pipe: bool,
    ) -> Result<Self> {
        let mut symbolizer = Symbolizer::new(heap);
        symbolizer.add_metadata(metadata)?;
        let own = metadata.heap();
        Ok(NameWriter {
            symbolizer,
            recent: Vec::filled(own, RECENT, None)?,
            unwritten: Vec::new(own),
            hits: Vec::new(own),
            vdso,
            vdso_hit: None,
            is_vdso_due: false,
            is_vdso_written: false,
            kernel_hit_times: Vec::new(own),
            searched: 0,
            kernel_frames: Interner::new(own),
            generated_frames: Interner::new(own),
            map_symbols: HashMap::new(own),
            dump_records: HashMap::new(own),
            generated: Vec::new(own),
            repeats: !is_pipe,
            hit_times: Vec::new(own),
            left_out: None,
        })
    }

    /// Takes a frame of a sample from `time`.
    #[inline]
    pub fn note(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
        time: u64,
    ) -> Result<()> {
        let offset = frame.offset.wrapping_sub(frame.role.call_adjustment());
        let slot = ((offset ^ offset >> 13) as usize ^ frame.module.index() << 6) % RECENT;
        let symbol = match self.recent[slot] {
            Some((module, known, symbol)) if (module, known) == (frame.module, offset) => symbol,
            _ => {
                let frame = Frame { offset, role: AddressRole::ProgramCounter, ..frame };
                self.look_up(locator, modules, (frame, time), slot)?
            }
        };
        let Some(symbol) = symbol else { return Ok(()) };
        let hit = SymbolHit { time, is_listed: true };
        match core::mem::replace(&mut self.hits[symbol.index()], hit).is_listed {
            true => Ok(()),
            false => self.unwritten.push(symbol),
        }
    }

    /// Takes a sample from `time` whose stack is, or may be, in the vDSO.
    pub fn note_vdso(&mut self, time: u64) {
        (self.is_vdso_due, self.vdso_hit) = (true, Some(time));
    }

    /// Remembers the answer in `slot`, unless the frame is named later and each of its times matters.
    #[inline(never)]
    fn look_up(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        (frame, time): (Frame, u64),
        slot: usize,
    ) -> Result<Option<SymbolId>> {
        let module = &modules[frame.module];
        let note = |frames: &mut Interner<Frame>, times: &mut Vec<(u64, u64)>| {
            let index = frames.intern(frame)? as usize;
            times.resize(frames.len(), (time, time))?;
            times[index].1 = time;
            Ok(None)
        };
        match module.kind {
            ModuleKind::File(_) | ModuleKind::Kernel { .. } | ModuleKind::KernelModule { .. } => {}
            ModuleKind::Generated(_) => {
                return note(&mut self.generated_frames, &mut self.hit_times);
            }
            ModuleKind::Vdso { .. } => {
                self.note_vdso(time);
                return Ok(None);
            }
            _ => return Ok(None),
        }
        let lookup = self.symbolizer.lookup(locator, modules, frame);
        let (symbol, miss) = lookup.map_or((None, Some(NO_ROOM)), |it| (it.symbol, it.miss));
        match (symbol, miss) {
            (Some(symbol), _) => {
                self.hits.resize(self.hits.len().max(symbol.index() + 1), SymbolHit::default())?
            }
            (_, Some(NO_ROOM)) if module.level() == Level::Kernel => {
                return note(&mut self.kernel_frames, &mut self.kernel_hit_times);
            }
            (_, Some(NO_ROOM)) => _ = self.left_out.get_or_insert(frame.module),
            _ => {}
        }
        self.recent[slot] = Some((frame.module, frame.offset, symbol));
        Ok(symbol)
    }

    /// Appends records with the names that are new. A reader holds samples back for a round, so
    /// these are in time if they come before the end of the round.
    pub fn write_new(&mut self, modules: &Modules, out: &mut Encoder<'_>) -> Result<()> {
        let mut blocks = Vec::new(self.unwritten.heap());
        if let Some(image) = self.vdso.filter(|_| self.is_vdso_due && !self.is_vdso_written) {
            self.is_vdso_written = true;
            embedded::add_block(&mut blocks, VDSO, image)?;
        }
        add_symbols(&mut blocks, &self.symbolizer, modules, &mut self.unwritten)?;
        write_records(&blocks, out)
    }

    /// Whether [`find_generated`](Self::find_generated) has anything to look for.
    pub fn has_generated_code(&self) -> bool {
        !self.generated_frames.is_empty()
    }

    /// Reads all perf maps and jitdumps anew. What they newly tell of the frames so far is appended to
    /// `out` as records, unless the [`section`](Self::section) comes next and will have it.
    pub fn find_generated(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        out: &mut Encoder<'_>,
        is_last: bool,
    ) -> Result<()> {
        let (known, own) = (self.generated.len(), self.generated.heap());
        let mut maps = Symbolizer::new(&self.symbolizer.heap);
        let mut new = Vec::new(own);
        self.symbolizer.recorded.round += 1;
        self.searched = self.generated_frames.len();
        for index in 0..self.generated_frames.len() {
            let frame = self.generated_frames[index];
            if self.copy_from_dumps(locator, modules, frame, self.hit_times[index])? {
                continue;
            }
            let mut files = self.symbolizer.files(locator);
            match maps.find_in_maps(&mut files, modules, frame.module, frame.offset) {
                Ok(Ok(symbol)) => {
                    let sum = crc32(maps.raw_name(symbol)) ^ maps.size(symbol) as u32;
                    if self.map_symbols.insert((frame.module, maps.start(symbol)), sum)?
                        != Some(sum)
                    {
                        new.push(symbol)?;
                    }
                }
                Ok(Err(NO_ROOM)) | Err(_) => _ = self.left_out.get_or_insert(frame.module),
                Ok(Err(_)) => {}
            }
        }
        add_symbols(&mut self.generated, &maps, modules, &mut new)?;
        // The section is copied twice on its way to the file.
        self.repeats &= self.generated.len() < self.symbolizer.heap.limit() / 4;
        if !(is_last && self.repeats) {
            write_records(&self.generated[known..], out)?;
        }
        if !self.repeats {
            self.generated.take();
        }
        Ok(())
    }

    /// Copies the functions that a frame's samples may be in. Returns whether any ever had its address.
    fn copy_from_dumps(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
        (first_hit, last_hit): (u64, u64),
    ) -> Result<bool> {
        let NameWriter { symbolizer, dump_records, generated, left_out, repeats, .. } = self;
        // With no section, a reader must hear of each new function at once, before any sample is in it.
        let is_timed = *repeats && symbolizer.recorded.has_jit_clock;
        let mut is_covered = false;
        for owner in lineage(modules, frame.module) {
            let copied = symbolizer.with_dump(locator, modules, owner, &mut |dump, sources| {
                let range = (frame.offset, frame.offset.saturating_add(1));
                let loads = jit_dump::overlapping(&dump.loads, range).into_iter().flatten();
                // A child runs what its parent had long ago, at the fork.
                let earlier =
                    loads.clone().filter(|it| it.time <= first_hit && owner == frame.module);
                let times = earlier.map(|it| it.time).max().unwrap_or(0)..=last_hit;
                for load in loads {
                    is_covered = true;
                    let [_, first, moved] = load.records;
                    let Some(header) = dump.header else { break };
                    let is_unhit =
                        is_timed && !header.has_own_clock() && !times.contains(&load.time);
                    if is_unhit || dump_records.get(&(owner, first.max(moved))).is_some() {
                        continue;
                    }
                    let mut bytes = Vec::new(generated.heap());
                    let size = dump_records.get(&(owner, 0)).copied().unwrap_or(0);
                    if size == 0 {
                        header.write(&mut bytes)?;
                    }
                    for which in 0..load.records.len() {
                        bytes.extend_from_slice(&dump.record(sources, load, which)?)?;
                    }
                    for (piece, at) in bytes.chunks(BLOCK_SIZE).zip((size..).step_by(BLOCK_SIZE)) {
                        let mut block = start_block(bytes.heap(), modules, owner, Some(at))?;
                        block.extend_from_slice(piece)?;
                        embedded::add_block(generated, JIT_DUMP, &block)?;
                    }
                    dump_records.insert((owner, 0), size + bytes.len() as u64)?;
                    dump_records.insert((owner, first.max(moved)), 0)?;
                }
                if dump.miss == Some(NO_ROOM) { Err(Error::OutOfMemory) } else { Ok(()) }
            });
            if copied.is_err() {
                left_out.get_or_insert(owner);
            }
        }
        Ok(is_covered)
    }

    /// Whether [`section`](Self::section) will read kallsyms for this module.
    pub fn lacks_names_of(&self, module: ModuleId) -> bool {
        self.kernel_frames.iter().any(|frame| frame.module == module)
    }

    /// The contents of [`EMBEDDED_NAMES_FEATURE`](super::EMBEDDED_NAMES_FEATURE), or nothing if
    /// none is needed. A reader of a file gets it before all samples. So there it has all that is known
    /// of generated code, some of which came too late among the records.
    pub fn section(&self, modules: &Modules, kallsyms: &dyn Source) -> Result<Vec<u8>> {
        let heap = self.generated.heap();
        let kernel = encode_names(heap, modules, &self.kernel_frames, kallsyms)?;
        let generated = &self.generated[..];
        let mut section = Vec::new(heap);
        if kernel.len() + generated.len() != 0 {
            let parts = [&VERSION.to_le_bytes(), &kernel[..], generated];
            parts.iter().try_for_each(|part| section.extend_from_slice(part))?;
        }
        Ok(section)
    }
}

/// What comes first in a block about a module.
fn start_block(heap: &Heap, modules: &Modules, id: ModuleId, more: Option<u64>) -> Result<Vec<u8>> {
    let is_kernel = modules[id].level() == Level::Kernel;
    let mut block = Vec::new(heap);
    let mut out = Encoder::new(&mut block, Endian::Little);
    out.c_string(if is_kernel { modules.name(id) } else { modules.path(id) })?;
    out.u64(embedded::instance(&modules[id]))?;
    more.map_or(Ok(()), |number| out.u64(number))?;
    Ok(block)
}

/// Appends blocks with `symbols`, and empties that list.
fn add_symbols(
    blocks: &mut Vec<u8>,
    from: &Symbolizer,
    modules: &Modules,
    symbols: &mut Vec<SymbolId>,
) -> Result<()> {
    let table = |&symbol: &SymbolId| {
        let shift = from.address(symbol).wrapping_sub(from.start(symbol));
        (from.module(symbol), shift, from.is_range(symbol))
    };
    symbols.sort_compactly_by_key(table);
    for mut group in symbols.chunk_by(|a, b| table(a) == table(b)) {
        let (module, shift, is_range) = table(&group[0]);
        let is_user = modules[module].level() == Level::User;
        let kind = match (is_user, is_range) {
            (false, _) => SYMBOLS,
            (true, false) => USER_SYMBOLS,
            (true, true) => RANGES,
        };
        while !group.is_empty() {
            let mut block = start_block(blocks.heap(), modules, module, is_user.then_some(shift))?;
            while block.len() < BLOCK_SIZE
                && let Some(&symbol) = group.split_off_first()
            {
                let mut out = Encoder::new(&mut block, Endian::Little);
                out.u64(from.start(symbol))?;
                out.u32(from.size(symbol) as u32)?;
                out.c_string(from.raw_name(symbol))?;
            }
            embedded::add_block(blocks, kind, &block)?;
        }
    }
    symbols.clear();
    Ok(())
}

/// Appends records that each hold as many whole blocks as fit.
fn write_records(mut blocks: &[u8], out: &mut Encoder<'_>) -> Result<()> {
    let size_at = |blocks: &[u8], at: usize| {
        blocks.get(at + 4..at + 8).map(|len| 8 + Endian::Little.load(len) as usize)
    };
    while let Some(mut len) = size_at(blocks, 0) {
        while let Some(more) = size_at(blocks, len).filter(|more| len + more <= BLOCK_SIZE) {
            len += more;
        }
        out.pipe_feature(Feature::NAMES, &blocks[..len])?;
        blocks = &blocks[len..];
    }
    Ok(())
}
