//! Who can call a function, found by searching a binary for branches to it and for its address.

use super::region::{MachineCode, Region};
use crate::collections::{Box, Vec};
use crate::{Heap, Result};

/// Bounds what a hostile recording can ask about.
const FUNCTION_LIMIT: usize = 1024;
/// A search holds up the samples, so one stack must have waited for each so many bytes of it.
const BYTES_FOR_A_STACK: u64 = 4 << 20;
/// Most addresses are ruled out by their low bits.
const FILTER_LEN: usize = 4096;
const CHUNK: usize = 32 << 10;
/// Holds the rest of an instruction, or of a pair, that starts in a chunk.
const OVERLAP: usize = 256;

/// A direct call or jump.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Site {
    /// The address at which it ends. 0 if there is none.
    pub end: u64,
    /// What the prologue of its function takes of the stack, which may take more later.
    pub least_frame: u32,
    /// Whether no branch lands at or near the start of its function, so that only pointers lead there.
    pub needs_pointer: bool,
}

/// The direct branches to one function.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sites {
    /// Where the one in the function itself ends, or 0.
    pub inner: u64,
    pub outer: [Site; 4],
    /// Whether there may be more than those.
    pub are_too_many: bool,
    /// Whether code or data holds its address, as a pointer, a relocation or an exported symbol.
    pub is_taken: bool,
    /// The first other function that a stack showed as its caller, or 0.
    seen: u64,
}

impl Sites {
    /// A site may be added twice.
    fn add(&mut self, code: MachineCode<'_>, end: u64, caller: Option<u64>, callee: u64) {
        let is_free = |known: u64| known == 0 || known == end;
        if caller == Some(callee) {
            self.are_too_many |= !is_free(core::mem::replace(&mut self.inner, end));
        } else if let Some(site) = self.outer.iter_mut().find(|site| is_free(site.end)) {
            let prologue = caller.and_then(|start| code.read::<160>(start));
            let least_frame = prologue.map_or(0, |it| (code.arch.least_frame)(&it));
            *site = Site { end, least_frame, needs_pointer: false };
        } else {
            self.are_too_many = true;
        }
    }
}

/// What a search reads.
pub(super) struct Searched<'a> {
    pub code: MachineCode<'a>,
    pub data: &'a [Region],
    /// Whether the binary is always loaded at one address, so that instructions hold absolute ones.
    pub is_fixed: bool,
    /// The start of the function that holds an address.
    pub function: &'a dyn Fn(u64) -> Option<u64>,
}

fn unknown() -> Option<Sites> {
    Some(Sites { are_too_many: true, ..Sites::default() })
}

#[derive(Clone, Copy, Debug)]
struct Function {
    start: u64,
    /// `None` before the search.
    sites: Option<Sites>,
    /// The stacks that have waited for that.
    waiting: u32,
}

/// The functions of one binary that were asked about, in order of address. A search reads all its
/// code, so it answers many questions at once.
#[derive(Debug)]
pub(super) struct Callers(Vec<Function>);

impl Callers {
    pub fn new(heap: &Heap) -> Self {
        Callers(Vec::new(heap))
    }

    /// The branches to the function at `start`. `None` until the next search.
    pub fn of(&mut self, start: u64) -> Result<Option<Sites>> {
        let index = self.0.partition_point(|function| function.start < start);
        if let Some(function) = self.0.get(index).filter(|function| function.start == start) {
            return Ok(function.sites);
        }
        if self.0.len() == FUNCTION_LIMIT {
            return Ok(unknown());
        }
        self.0.insert(index, Function { start, sites: None, waiting: 0 }).map(|()| None)
    }

    /// Notes that a stack shows `caller` above the function at `start`. A function that is seen
    /// under two is never sure again, whatever the search found.
    pub fn agrees(&mut self, start: u64, caller: u64) -> bool {
        let index = self.0.binary_search_by_key(&start, |function| function.start);
        let Some(sites) = index.ok().and_then(|at| self.0[at].sites.as_mut()) else { return false };
        sites.are_too_many |= ![0, caller].contains(&core::mem::replace(&mut sites.seen, caller));
        !sites.are_too_many
    }

    /// Searches, if enough stacks have waited for the function at `start`. If the binary is larger
    /// than `budget` or cannot be read, any branch may lead to those that were asked about.
    pub fn search(&mut self, start: u64, binary: &Searched<'_>, budget: &mut u64) -> Result<()> {
        let code = binary.code;
        let regions = || code.regions.iter().chain(binary.data);
        let size = regions().fold(0, |sum, region| region.size().saturating_add(sum));
        let is_due = |it: &Function, more| u64::from(it.waiting) + more > size / BYTES_FOR_A_STACK;
        let Some(asked) = self.0.iter_mut().find(|it| it.start == start) else { return Ok(()) };
        asked.waiting = asked.waiting.saturating_add(1);
        if !is_due(asked, 0) {
            return Ok(());
        }
        let mut open = Vec::new(self.0.heap());
        // The rest of this stack has not been counted yet.
        for function in self.0.iter_mut().filter(|it| it.sites.is_none() && is_due(it, 1)) {
            function.sites = unknown();
            open.push((function.start, Sites::default()))?;
        }
        let (Some(left), Some(find)) = (budget.checked_sub(size), code.arch.find_references) else {
            return Ok(());
        };
        *budget = left;
        let mut buffer = Vec::filled(open.heap(), CHUNK + OVERLAP, 0)?;
        let mut filter = Box::new(open.heap(), [false; FILTER_LEN])?;
        for (start, sites) in open.iter_mut() {
            filter[*start as usize % FILTER_LEN] = true;
            for by in i8::MIN..=i8::MAX {
                let end = start.wrapping_sub(by as u64);
                let bytes = code.read(end.wrapping_sub(2));
                if bytes.is_some_and(|bytes| (code.arch.is_short_jump)(bytes, by)) {
                    sites.add(code, end, (binary.function)(end.wrapping_sub(1)), *start);
                }
            }
        }
        // A bit for each 16 bytes in which a branch lands. It saves a second search, for rivals.
        let mut landed = Vec::filled(open.heap(), (size / 64) as usize + 64, 0u8)?;
        let lowest = code.regions.first().map_or(0, |region| region.address);
        let place = |address: u64| {
            let at = address.wrapping_sub(lowest) / 16;
            (usize::try_from(at / 8).unwrap_or(usize::MAX), 1 << (at % 8))
        };
        let mut visit = |target: u64, end: Option<u64>| {
            if end.is_some()
                && let (index, bit) = place(target)
                && let Some(bits) = landed.get_mut(index)
            {
                *bits |= bit;
            }
            if filter[target as usize % FILTER_LEN]
                && let Ok(index) = open.binary_search_by_key(&target, |it| it.0)
                && let sites @ Sites { are_too_many: false, .. } = &mut open[index].1
            {
                match end {
                    Some(end) => {
                        sites.add(code, end, (binary.function)(end.wrapping_sub(1)), target);
                    }
                    None => sites.is_taken = true,
                }
            }
        };
        for (index, region) in regions().enumerate() {
            for offset in (0..region.size()).step_by(CHUNK) {
                let base = region.address.wrapping_add(offset);
                let len = region.read(code.file, base, &mut buffer);
                if (len as u64) < (region.size() - offset).min(CHUNK as u64) {
                    return Ok(());
                }
                let bytes = &buffer[..len];
                // Tables of relocations and symbols are loaded too, at times along with the code.
                let aligned = bytes.get(base.wrapping_neg() as usize % 8..).unwrap_or_default();
                aligned.as_chunks().0.iter().for_each(|&it| visit(u64::from_le_bytes(it), None));
                if index < code.regions.len() {
                    find(bytes, base, &mut visit);
                    if binary.is_fixed {
                        for &word in bytes.windows(4).filter_map(<[u8]>::first_chunk) {
                            visit(u32::from_le_bytes(word).into(), None);
                        }
                    }
                }
            }
        }
        for &(start, mut sites) in &open {
            for site in &mut sites.outer {
                let place = (binary.function)(site.end.wrapping_sub(1)).map(place);
                site.needs_pointer = place
                    .is_some_and(|(index, bit)| landed.get(index).is_some_and(|it| it & bit == 0));
            }
            let index = self.0.partition_point(|function| function.start < start);
            self.0[index].sites = Some(sites);
        }
        Ok(())
    }
}
