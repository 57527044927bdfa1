//! Turns registers and a copy of a stack into the addresses of its frames.
//!
//! ```text
//! .eh_frame, .debug_frame, .ARM.exidx, known code --(once for each address)--> Rule
//! registers + stack + Rule --> the caller's registers
//! ```
//!
//! Where there is no rule, a frame record is followed, if its return address follows a call.

mod binary;
mod cache;
mod cfi;
mod ehabi;
mod end;
mod expression;
mod frame_pointer;
mod idioms;
mod region;
mod registers;
mod rule;
mod scan;
mod stack;
mod walk;

pub use end::{End, Tally};
pub use registers::Registers;

use crate::module::{ModuleId, Modules};
use crate::symbols::Locator;
use crate::{AddressRole, FileOffset, Heap, Result, RuntimeAddress};

/// The most frames in one stack. So many still fit in the callchain of a sample.
pub const FRAME_LIMIT: usize = 4096;

/// Finds an address among the mappings of the sampled process.
pub type Locate<'a> = dyn FnMut(RuntimeAddress) -> Option<(ModuleId, FileOffset)> + 'a;

/// Takes a frame.
pub type VisitFrame<'a> = dyn FnMut(RuntimeAddress, AddressRole) -> Result<()> + 'a;

/// The DWARF unwinder of one recording, for `--call-graph dwarf`. It joins a sample's user
/// registers and stack copy to the unwind tables of the mapped binaries, and remembers the rule for
/// each address that it meets.
#[derive(Debug)]
pub struct Unwinder {
    heap: Heap,
    cache: cache::RuleCache,
    tally: Tally,
}

impl Unwinder {
    /// An unwinder that knows no module. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        Unwinder { heap: heap.clone(), cache: cache::RuleCache::new(heap), tally: Tally::default() }
    }

    /// Shows `visit` each frame, innermost first, starting with the program counter itself.
    ///
    /// `stack` is the valid part of the copy, which starts at the stack pointer. Every call must
    /// pass the same `locator` and `modules`. A stack of known addresses allocates nothing.
    pub fn unwind(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        locate: &mut Locate<'_>,
        registers: &Registers,
        stack: &[u8],
        visit: &mut VisitFrame<'_>,
    ) -> Result<End> {
        let mut walk = walk::StackWalk {
            cache: &mut self.cache,
            files: binary::Files { heap: &self.heap, locator, modules, arch: registers.arch },
            locate,
            stack: stack::StackMemory::new(registers, stack),
            has_guessed: false,
        };
        walk.run(registers, visit).inspect(|&end| self.tally.add(end))
    }

    /// Frees all that it knows of modules.
    pub fn forget_files(&mut self) {
        *self = Unwinder { tally: self.tally, ..Unwinder::new(&self.heap) };
    }

    /// How the stacks so far ended.
    pub fn tally(&self) -> Tally {
        self.tally
    }
}
