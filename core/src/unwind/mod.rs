//! Turns registers and a copy of a stack into the addresses of its frames.
//!
//! ```text
//! .eh_frame, .debug_frame, .ARM.exidx, known code --(once for each address)--> Rule
//! registers + stack + Rule --> the caller's registers
//! ```
//!
//! Where there is no rule, a frame record is followed, if its return address follows a call. Beyond
//! the copy, a sample's stack goes on from a known one or by the kernel's callchain.

mod binary;
mod cache;
mod callchain;
mod callers;
mod cfi;
mod cfi_program;
mod ehabi;
mod end;
mod expression;
mod frame_pointer;
mod functions;
mod idioms;
mod known;
pub mod local;
mod region;
mod registers;
mod rule;
mod sample;
mod scan;
mod stack;
mod stride;
mod walk;

pub use end::{End, Tally};
pub use registers::Registers;
pub use sample::UserState;

use crate::collections::Vec;
use crate::machine::ThreadId;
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
    pub(crate) tally: Tally,
    /// The frames of the stack at hand.
    trail: Vec<known::Step>,
    /// The last whole stack of some threads, each in the place that its number picks.
    known: Vec<(Option<ThreadId>, Vec<known::Step>)>,
    /// The bytes that were searched for calls.
    searched: u64,
}

impl Unwinder {
    /// An unwinder that knows no module. Allocates nothing.
    pub fn new(heap: &Heap) -> Self {
        Unwinder {
            heap: heap.clone(),
            cache: cache::RuleCache::new(heap),
            tally: Tally::default(),
            trail: Vec::new(heap),
            known: Vec::new(heap),
            searched: 0,
        }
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
        let (end, _) =
            self.walk(locator, modules, locate, registers, stack).run(registers, visit)?;
        self.tally.add(end);
        Ok(end)
    }

    fn walk<'a>(
        &'a mut self,
        locator: &'a mut dyn Locator,
        modules: &'a Modules,
        locate: &'a mut Locate<'a>,
        registers: &Registers,
        stack: &'a [u8],
    ) -> walk::StackWalk<'a> {
        self.trail.clear();
        walk::StackWalk {
            cache: &mut self.cache,
            files: binary::Files { heap: &self.heap, locator, modules, arch: registers.arch },
            locate,
            stack: stack::StackMemory::new(registers, stack),
            has_guessed: false,
            trail: &mut self.trail,
            live: None,
            space: None,
            outer_chain: None,
        }
    }

    /// Frees all that it knows of modules.
    pub fn forget_files(&mut self) {
        *self =
            Unwinder { tally: self.tally, searched: self.searched, ..Unwinder::new(&self.heap) };
    }

    /// How the stacks so far ended.
    pub fn tally(&self) -> Tally {
        self.tally
    }
}
