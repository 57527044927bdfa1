//! Rounds sampled addresses down to one for each function, for views that show no more.
//!
//! A large program has twenty sampled addresses for each sampled function. One byte for each 16 of
//! code says how far back the address to use is, so the tables of a rounded profile stay in a cache.

use core::hint::select_unpredictable;

use super::ANYWHERE;
use super::batch::BATCH_SIZE;
use crate::collections::{HashMap, Vec};
use crate::module::{Frame, ModuleId};
use crate::resolve::Namer;
use crate::symbols::{SymbolId, Symbolizer};
use crate::{Heap, Result};

const GRAIN: u64 = 16;
/// The grains in a page of marks.
const PAGE: usize = 4096;
const PAGE_LEN: u64 = PAGE as u64 * GRAIN;
/// Bounds the memory that scattered addresses can claim. Code beyond it stays exact.
const PAGE_LIMIT: usize = 4096;

/// Stands for the index of each page of a module whose frames are all merged.
const MERGED: usize = u32::MAX as usize;

/// The marks of grains that have not been looked up, and that are not all in one function. Any
/// other mark is `FIRST` plus the grains back to the one that stands for it.
const UNSEEN: u8 = 0;
const EXACT: u8 = 1;
const FIRST: u8 = 2;

/// What a view needs of the sampled addresses.
pub trait Needs {
    /// Whether a function's addresses must stay apart.
    fn addresses(&self, _symbolizer: &mut Symbolizer, _function: SymbolId) -> Result<bool> {
        Ok(false)
    }

    /// Whether a module's functions must stay apart. If not, its symbols are not read, and its
    /// frames lose their [address](super::has_address).
    fn functions(&self, _namer: &mut Namer<'_>, _module: ModuleId) -> Result<bool> {
        Ok(true)
    }
}

/// The needs of a view that shows every function, and nothing inside one.
pub struct FunctionsOnly;

impl Needs for FunctionsOnly {}

pub(super) struct Rounding<'a> {
    needs: &'a dyn Needs,
    needed_modules: HashMap<ModuleId, bool>,
    /// The index in `pages`, by the module and the number of the page in it.
    directory: HashMap<(ModuleId, u64), u32>,
    pages: Vec<[u8; PAGE]>,
}

#[inline]
fn index_in_page(frame: &Frame) -> usize {
    (frame.offset / GRAIN) as usize % PAGE
}

impl<'a> Rounding<'a> {
    pub fn new(heap: &Heap, needs: &'a dyn Needs) -> Self {
        let (needed_modules, directory) = (HashMap::new(heap), HashMap::new(heap));
        Rounding { needs, needed_modules, directory, pages: Vec::new(heap) }
    }

    /// Moves each frame, which is a sampled instruction, to one in the same function. The work is
    /// done in passes, so that the loads of one pass wait for memory together.
    pub fn round(&mut self, namer: &mut Namer<'_>, frames: &mut [Frame]) -> Result<()> {
        let (mut pages, mut marks) = ([0; BATCH_SIZE], [UNSEEN; BATCH_SIZE]);
        for (page, frame) in pages.iter_mut().zip(&*frames) {
            *page = self.page(namer, frame)?;
        }
        for ((mark, &page), frame) in marks.iter_mut().zip(&pages).zip(&*frames) {
            *mark = self.pages.get(page).map_or(EXACT, |marks| marks[index_in_page(frame)]);
        }
        for ((mut mark, page), frame) in marks.into_iter().zip(pages).zip(frames) {
            if mark == UNSEEN {
                mark = self.look_up(namer, page, frame)?;
            }
            let grain = (frame.offset / GRAIN).wrapping_sub(mark.wrapping_sub(FIRST).into());
            let unrounded = select_unpredictable(page == MERGED, ANYWHERE, frame.offset);
            frame.offset =
                select_unpredictable(mark == EXACT, unrounded, grain.wrapping_mul(GRAIN));
        }
        Ok(())
    }

    /// The index of a frame's page, which is past the last if there is no room for it.
    #[inline(always)]
    fn page(&mut self, namer: &mut Namer<'_>, frame: &Frame) -> Result<usize> {
        let number = frame.offset / PAGE_LEN;
        match self.directory.get(&(frame.module, number)) {
            Some(&page) => Ok(page as usize),
            None => self.add_page(namer, (frame.module, number)),
        }
    }

    #[cold]
    fn add_page(&mut self, namer: &mut Namer<'_>, key: (ModuleId, u64)) -> Result<usize> {
        let page = if self.is_needed(namer, key.0)? { self.pages.len() } else { MERGED };
        if self.directory.len() < PAGE_LIMIT {
            if page != MERGED {
                self.pages.push([UNSEEN; PAGE])?;
            }
            self.directory.insert(key, page as u32)?;
        }
        Ok(page)
    }

    fn is_needed(&mut self, namer: &mut Namer<'_>, module: ModuleId) -> Result<bool> {
        if let Some(&known) = self.needed_modules.get(&module) {
            return Ok(known);
        }
        let is_needed = self.needs.functions(namer, module)?;
        self.needed_modules.insert(module, is_needed).map(|_| is_needed)
    }

    /// Marks a grain, and those around it that are in the same function. Returns its mark.
    #[inline(never)]
    fn look_up(&mut self, namer: &mut Namer<'_>, page: usize, frame: &Frame) -> Result<u8> {
        let (marks, index, number) =
            (&mut self.pages[page], index_in_page(frame), frame.offset / PAGE_LEN);
        // An earlier frame of the batch may have marked it.
        if marks[index] != UNSEEN {
            return Ok(marks[index]);
        }
        marks[index] = EXACT;
        let modules = namer.machine.modules();
        let found = namer.symbolizer.symbol_range(
            namer.locator,
            modules,
            frame.module,
            frame.offset / GRAIN * GRAIN,
        )?;
        if let Some((symbol, offsets)) = found
            && !self.needs.addresses(namer.symbolizer, symbol)?
        {
            let in_page = |grain: u64| grain.saturating_sub(number * PAGE as u64).min(PAGE as u64);
            let [start, end] = [offsets.start.div_ceil(GRAIN), offsets.end / GRAIN].map(in_page);
            let whole_grains = marks.get_mut(start as usize..end as usize).unwrap_or_default();
            for (mark, distance) in whole_grains.iter_mut().zip((FIRST..=u8::MAX).cycle()) {
                *mark = distance;
            }
        }
        Ok(marks[index])
    }
}
