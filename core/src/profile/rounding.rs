//! Rounds sampled addresses down to one for each function, for views that show no more.
//!
//! A large program has twenty sampled addresses for each sampled function. One byte for each 16 of
//! code says how far back the address to use is, so the tables of a rounded profile stay in a cache.

use core::hint::select_unpredictable;

use super::batch::BATCH_SIZE;
use super::{ANYWHERE, Filter, Needs, Resolution};
use crate::collections::{HashMap, Vec};
use crate::module::{Frame, ModuleId, Modules};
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

/// The marks of grains that have not been looked up, that are not all in one function, and that the
/// filter rejects. Any other mark is `FIRST` plus the grains back to the one that stands for it.
const UNSEEN: u8 = 0;
const EXACT: u8 = 1;
const REJECTED: u8 = 2;
const FIRST: u8 = 3;

/// For each 16 bytes of sampled code, the address that stands for its function.
pub(super) struct Rounding<'a> {
    needs: Needs,
    /// Code that it rejects needs no detail.
    focus: Option<&'a Filter>,
    /// The index in `pages`, by the module and the number of the page in it.
    directory: HashMap<(ModuleId, u64), u32>,
    pages: Vec<[u8; PAGE]>,
}

#[inline]
fn index_in_page(frame: &Frame) -> usize {
    (frame.offset / GRAIN) as usize % PAGE
}

impl<'a> Rounding<'a> {
    /// `None` if nothing is to be gained.
    pub fn new(heap: &Heap, resolution: &Resolution, filter: &'a Filter) -> Option<Self> {
        let (needs, focus) = (resolution.needs, resolution.focus.map(|_| filter));
        // Rounding reads the symbols of every sampled module, and a few threads need few of them.
        let is_useless = !needs.has(Needs::FUNCTIONS)
            || needs.has(Needs::ADDRESSES) && focus.is_none()
            || filter.filters_threads();
        let rounding =
            Rounding { needs, focus, directory: HashMap::new(heap), pages: Vec::new(heap) };
        (!is_useless).then_some(rounding)
    }

    /// Moves each frame, which is a sampled instruction, to one in the same function. The work is
    /// done in passes, so that the loads of one pass wait for memory together.
    pub fn round(&mut self, namer: &mut Namer<'_>, frames: &mut [Frame]) -> Result<()> {
        let (mut pages, mut marks) = ([0; BATCH_SIZE], [UNSEEN; BATCH_SIZE]);
        for (page, frame) in pages.iter_mut().zip(&*frames) {
            *page = self.page(namer, frame)?;
        }
        for ((mark, &page), frame) in marks.iter_mut().zip(&pages).zip(&*frames) {
            let unmarked = if page == MERGED { REJECTED } else { EXACT };
            *mark = self.pages.get(page).map_or(unmarked, |marks| marks[index_in_page(frame)]);
        }
        for ((mut mark, page), frame) in marks.into_iter().zip(pages).zip(frames) {
            if mark == UNSEEN {
                mark = self.look_up(namer, page, frame)?;
            }
            let grain = (frame.offset / GRAIN).wrapping_sub(mark.wrapping_sub(FIRST).into());
            let unrounded = select_unpredictable(mark == REJECTED, ANYWHERE, frame.offset);
            frame.offset = select_unpredictable(mark < FIRST, unrounded, grain.wrapping_mul(GRAIN));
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

    /// Whether the functions of a module are told apart.
    pub fn needs(&self, modules: &Modules, id: ModuleId) -> bool {
        self.focus.is_none_or(|filter| filter.keeps_module(modules, id))
    }

    #[cold]
    fn add_page(&mut self, namer: &mut Namer<'_>, key: (ModuleId, u64)) -> Result<usize> {
        let is_needed = self.needs(namer.machine.modules(), key.0);
        let page = if is_needed { self.pages.len() } else { MERGED };
        if self.directory.len() < PAGE_LIMIT {
            if page != MERGED {
                self.pages.push([UNSEEN; PAGE])?;
            }
            self.directory.insert(key, page as u32)?;
        }
        Ok(page)
    }

    /// Whether the filter has no use for a function.
    fn rejects(&self, symbolizer: &mut Symbolizer, symbol: SymbolId) -> Result<bool> {
        self.focus.map_or(Ok(false), |focus| Ok(!focus.keeps_symbol(symbolizer, Some(symbol))?))
    }

    /// Marks a grain, and those around it that are in the same function. Returns its mark.
    #[inline(never)]
    fn look_up(&mut self, namer: &mut Namer<'_>, page: usize, frame: &Frame) -> Result<u8> {
        let (index, number) = (index_in_page(frame), frame.offset / PAGE_LEN);
        // An earlier frame of the batch may have marked it.
        if self.pages[page][index] != UNSEEN {
            return Ok(self.pages[page][index]);
        }
        self.pages[page][index] = EXACT;
        let modules = namer.machine.modules();
        let found = namer.symbolizer.symbol_range(
            namer.locator,
            modules,
            frame.module,
            frame.offset / GRAIN * GRAIN,
        )?;
        if let Some((symbol, offsets)) = found
            && let is_rejected = self.rejects(namer.symbolizer, symbol)?
            && (is_rejected || !self.needs.has(Needs::ADDRESSES))
        {
            // A function without a name is counted in a warning, whatever the filter.
            let is_merged = is_rejected && !namer.symbolizer.is_range(symbol);
            let in_page = |grain: u64| grain.saturating_sub(number * PAGE as u64).min(PAGE as u64);
            let [start, end] = [offsets.start.div_ceil(GRAIN), offsets.end / GRAIN].map(in_page);
            let whole_grains =
                self.pages[page].get_mut(start as usize..end as usize).unwrap_or_default();
            for (mark, distance) in whole_grains.iter_mut().zip((FIRST..=u8::MAX).cycle()) {
                *mark = if is_merged { REJECTED } else { distance };
            }
        }
        Ok(self.pages[page][index])
    }
}
