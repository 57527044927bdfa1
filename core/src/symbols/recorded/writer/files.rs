//! What a [`NameWriter`] needs to serve one file after another, without end and within a size.

use super::{NameWriter, SymbolHit};
use crate::Result;
use crate::collections::{HashMap, Interner, Vec};
use crate::module::{Frame, ModuleId, Modules};
use crate::symbols::SymbolId;

/// The most that a symbol takes beside its name and its module's path, were it alone in a record.
const SYMBOL_OVERHEAD: usize = 80;
/// A guess at the size of a name that is not known yet.
const UNKNOWN_NAME_SIZE: usize = 160;

/// How much a [`NameWriter`] had to write at one moment, and how many bytes that takes at most.
#[derive(Clone, Copy, Debug, Default)]
pub struct NamesDue {
    symbols: usize,
    is_vdso_due: bool,
    symbol_bytes: usize,
    /// For the records, and for the section at the end of the file.
    pub bytes: usize,
}

impl NameWriter {
    /// What is due now. `earlier` is what this returned last, or the default after a write.
    pub fn due(&self, modules: &Modules, earlier: NamesDue) -> NamesDue {
        let size = |&id: &SymbolId| {
            let path = modules.path(self.symbolizer.module(id));
            SYMBOL_OVERHEAD + path.len() + self.symbolizer.raw_name(id).len()
        };
        let new = self.unwritten.get(earlier.symbols..).unwrap_or_default();
        let symbol_bytes = earlier.symbol_bytes + new.iter().map(size).sum::<usize>();
        let vdso = self.vdso.filter(|_| self.is_vdso_due && !self.is_vdso_written);
        // Generated code is named among the records, and again in the section.
        let unknown = self.kernel_frames.len() + 2 * (self.generated_frames.len() - self.searched);
        NamesDue {
            symbols: self.unwritten.len(),
            is_vdso_due: self.is_vdso_due,
            symbol_bytes,
            bytes: symbol_bytes
                + vdso.map_or(0, |image| SYMBOL_OVERHEAD + image.len())
                + self.generated.len()
                + unknown * UNKNOWN_NAME_SIZE,
        }
    }

    /// Takes back what became due after `earlier`, since its sample goes into the next file.
    pub fn take_back(&mut self, earlier: NamesDue) {
        self.unwritten.truncate(earlier.symbols);
        self.is_vdso_due = earlier.is_vdso_due;
    }

    /// Begins a file, for which the names of all that was hit `since` then are due.
    pub fn begin_file(&mut self, since: u64) -> Result<()> {
        self.unwritten.clear();
        for (hit, id) in self.hits.iter_mut().zip(0..) {
            hit.is_listed = hit.time >= since;
            if hit.is_listed {
                self.unwritten.push(SymbolId(id))?;
            }
        }
        self.is_vdso_due = self.vdso_hit.is_some_and(|time| time >= since);
        self.is_vdso_written = false;
        let heap = self.unwritten.heap();
        (self.map_symbols, self.dump_records) = (HashMap::new(heap), HashMap::new(heap));
        self.generated.take();
        self.searched = 0;
        Ok(())
    }

    /// Forgets what was last hit before `time`. No file may be open.
    pub fn forget_hits_before(&mut self, time: u64) -> Result<()> {
        let is_kept = |hit: &SymbolHit| hit.time >= time;
        self.symbolizer.sampled.retain(&|id| self.hits.get(id.index()).is_some_and(is_kept))?;
        self.hits.retain(|hit| is_kept(hit));
        self.recent.fill(None);
        self.unwritten.take();
        self.searched = 0;
        retain_frames(&mut self.kernel_frames, &mut self.kernel_hit_times, time)?;
        retain_frames(&mut self.generated_frames, &mut self.hit_times, time)
    }

    /// Frees the tables of modules that no longer exist. None of them has a hit that is still kept.
    pub fn forget_modules(&mut self, is_vacant: &dyn Fn(ModuleId) -> bool) {
        let tables = self.symbolizer.loaded.len();
        self.symbolizer.forget_modules(is_vacant);
        self.symbolizer.dumps.remove_if(|&id| is_vacant(id));
        self.recent.fill(None);
        // A program that took all the memory must not cost the others their names for ever.
        if self.symbolizer.loaded.len() < tables && self.left_out.take().is_some() {
            self.symbolizer.retry_tables();
        }
    }
}

/// Keeps the frames whose last hit was at `time` or later.
fn retain_frames(
    frames: &mut Interner<Frame>,
    times: &mut Vec<(u64, u64)>,
    time: u64,
) -> Result<()> {
    let mut kept = Interner::new(frames.heap());
    for (&frame, _) in frames.iter().zip(times.iter()).filter(|(_, hit)| hit.1 >= time) {
        kept.intern(frame)?;
    }
    *frames = kept;
    times.retain(|hit| hit.1 >= time);
    Ok(())
}
