//! Who can call a function, found by searching a binary's code for direct calls and jumps.

use super::region::MachineCode;
use crate::collections::Vec;
use crate::{Heap, Result};

/// Bounds what a hostile recording can ask about.
const FUNCTION_LIMIT: usize = 4096;
const CHUNK: usize = 32 << 10;
/// Holds the rest of an instruction that starts in a chunk.
const OVERLAP: usize = 8;

const NONE: u64 = 0;
const SEVERAL: u64 = u64::MAX;

#[derive(Clone, Copy, Debug)]
struct Function {
    start: u64,
    /// Where the branch to it ends, from outside and from inside it. `None` before the search.
    sites: Option<[u64; 2]>,
}

/// The functions of one binary that were asked about, in order of address. A search reads all its
/// code, so it answers every open question at once.
#[derive(Debug)]
pub(super) struct Callers(Vec<Function>);

impl Callers {
    pub fn new(heap: &Heap) -> Self {
        Callers(Vec::new(heap))
    }

    /// Whether a branch to `start` ends at `site`, and there is at most one from outside the
    /// function and one from inside. `None` until the next search.
    pub fn is_only(&mut self, start: u64, site: u64) -> Result<Option<bool>> {
        let index = self.0.partition_point(|function| function.start < start);
        if let Some(function) = self.0.get(index).filter(|function| function.start == start) {
            let is_only = |sites: [u64; 2]| sites.contains(&site) && !sites.contains(&SEVERAL);
            return Ok(function.sites.map(is_only));
        }
        if self.0.len() == FUNCTION_LIMIT {
            return Ok(Some(false));
        }
        self.0.insert(index, Function { start, sites: None }).map(|()| None)
    }

    /// `function` gives the start of the function that holds an address. If the code is larger
    /// than `budget` or cannot be read, each open question is answered with no.
    pub fn search(
        &mut self,
        code: MachineCode<'_>,
        function: &dyn Fn(u64) -> Option<u64>,
        budget: &mut u64,
    ) -> Result<()> {
        let mut open = Vec::new(self.0.heap());
        for function in self.0.iter_mut().filter(|function| function.sites.is_none()) {
            function.sites = Some([SEVERAL; 2]);
            open.push((function.start, [NONE; 2]))?;
        }
        let size = code.regions.iter().fold(0, |sum, region| region.size().saturating_add(sum));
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
                find(&buffer, &mut |end, distance| {
                    let site = base.wrapping_add(end as u64);
                    let target = site.wrapping_add_signed(distance.into());
                    if target.wrapping_sub(lowest) <= highest - lowest
                        && let Ok(index) = open.binary_search_by_key(&target, |it| it.0)
                    {
                        let is_inside = function(site.wrapping_sub(1)) == Some(target);
                        let known = &mut open[index].1[usize::from(is_inside)];
                        *known = if *known == NONE || *known == site { site } else { SEVERAL };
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
