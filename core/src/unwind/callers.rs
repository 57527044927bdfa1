//! Who can call a function, found by searching a binary's code for direct calls and jumps.

use super::region::MachineCode;
use crate::collections::Vec;
use crate::{Heap, Result};

/// Bounds what a hostile recording can ask about.
const FUNCTION_LIMIT: usize = 1024;
/// A search holds up the samples, so one stack must have waited for each so many bytes of it.
const BYTES_FOR_A_STACK: u64 = 4 << 20;
const CHUNK: usize = 32 << 10;
/// Holds the rest of an instruction that starts in a chunk.
const OVERLAP: usize = 8;

/// A direct call or jump.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Site {
    /// The address at which it ends. 0 if there is none.
    pub end: u64,
    /// What the prologue of its function takes of the stack, which may take more later.
    pub least_frame: u32,
}

/// The direct branches to one function.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sites {
    /// Where the one in the function itself ends, or 0.
    pub inner: u64,
    pub outer: [Site; 4],
    /// Whether there may be more than those.
    pub are_too_many: bool,
}

impl Sites {
    /// A site may be added twice.
    fn add(&mut self, code: MachineCode<'_>, end: u64, caller: Option<u64>, callee: u64) {
        let is_free = |known: u64| known == 0 || known == end;
        if caller == Some(callee) {
            self.are_too_many |= !is_free(core::mem::replace(&mut self.inner, end));
        } else if let Some(site) = self.outer.iter_mut().find(|site| is_free(site.end)) {
            let prologue = caller.and_then(|start| code.read::<160>(start));
            *site =
                Site { end, least_frame: prologue.map_or(0, |it| (code.arch.least_frame)(&it)) };
        } else {
            self.are_too_many = true;
        }
    }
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

    /// Searches, if enough stacks have waited for the function at `start`.
    ///
    /// `function` gives the start of the function that holds an address. If the code is larger
    /// than `budget` or cannot be read, any branch may lead to those that were asked about.
    pub fn search(
        &mut self,
        start: u64,
        code: MachineCode<'_>,
        function: &dyn Fn(u64) -> Option<u64>,
        budget: &mut u64,
    ) -> Result<()> {
        let size = code.regions.iter().fold(0, |sum, region| region.size().saturating_add(sum));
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
        let (Some(left), Some(find), Some(&(lowest, _)), Some(&(highest, _))) =
            (budget.checked_sub(size), code.arch.find_branches, open.first(), open.last())
        else {
            return Ok(());
        };
        *budget = left;
        let mut buffer = Vec::filled(open.heap(), CHUNK + OVERLAP, 0)?;
        for region in code.regions {
            for offset in (0..region.size()).step_by(CHUNK) {
                let base = region.address.wrapping_add(offset);
                let len = region.read(code.file, base, &mut buffer);
                if (len as u64) < (region.size() - offset).min(CHUNK as u64) {
                    return Ok(());
                }
                buffer[len..].fill(0);
                let least = lowest.wrapping_sub(base).wrapping_sub(buffer.len() as u64);
                let distances = [least as u32, highest.wrapping_sub(base) as u32];
                find(&buffer, distances, &mut |end, distance| {
                    let site = base.wrapping_add(end as u64);
                    let target = site.wrapping_add_signed(distance.into());
                    if target.wrapping_sub(lowest) <= highest - lowest
                        && let Ok(index) = open.binary_search_by_key(&target, |it| it.0)
                        && !open[index].1.are_too_many
                    {
                        open[index].1.add(code, site, function(site.wrapping_sub(1)), target);
                    }
                });
            }
        }
        for &(start, sites) in &open {
            let index = self.0.partition_point(|function| function.start < start);
            self.0[index].sites = Some(sites);
        }
        Ok(())
    }
}
