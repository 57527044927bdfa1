//! Unwinds the running process itself, from any thread and in a signal handler.
//!
//! ```text
//! address --(shared cache)--> Step, one word --> the caller's pc, sp and frame pointer
//!    |                          ^
//!    +--> Image --> Rule -------+    once for each address, from tables that are already mapped
//! ```
//!
//! Nothing here allocates, waits or keeps more than a few rules on the stack. The operating system's
//! part is behind [`Process`] and [`Stack`].

mod cache;
mod frame;
mod retrace;
mod rules;
mod step;
mod steps;
mod walk;

use crate::AddressRole;
use crate::arch::NATIVE;

pub use super::cfi::FrameTable;
pub use super::region::Mapped;
pub use super::scan::ScanSpace;
pub use cache::SharedCache;
pub use walk::backtrace;

/// The words of a signal's context that hold registers. On 32-bit ARM the status register follows.
pub const CONTEXT_LEN: usize = NATIVE.signal_context.len() + NATIVE.thumb_bit as usize;

/// The registers of a thread, in the order of `mcontext_t`.
pub type Context = [usize; CONTEXT_LEN];

/// Where a walk begins.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    /// The registers there.
    pub context: &'a Context,
    /// Whether a signal stopped the code there, or it made a call.
    pub role: AddressRole,
}

/// The code of the running process.
pub trait Process {
    /// One of its programs or libraries.
    type Image<'a>: Image
    where
        Self: 'a;

    /// The one that has code at `address` now.
    fn image(&self, address: usize) -> Option<Self::Image<'_>>;

    /// Copies memory that may not exist, such as code that was generated. It fills what it can of a
    /// buffer of a few bytes, and says whether that was all.
    fn copy(&self, address: usize, buffer: &mut [u8]) -> bool;

    /// Lends working memory to `scan`. False if all of it is in use.
    fn lend_scan_space(&self, scan: &mut dyn FnMut(&mut ScanSpace)) -> bool;

    /// The bits of a return address that are not its signature.
    fn address_mask(&self) -> usize;
}

/// A program or library as it is mapped. All addresses are those of the running process.
pub trait Image {
    /// The executable segment in which it was found.
    fn code(&self) -> core::ops::Range<usize>;

    /// Tells it from any other that is ever mapped there, if that can be done. It is 0 for one that
    /// stays for good.
    fn identity(&self) -> Option<u64>;

    /// The readable segment that holds `address`.
    fn segment(&self, address: u64) -> Option<Mapped<'_>>;

    /// What the program header of this type points to.
    fn table(&self, kind: u32) -> Option<Mapped<'_>>;

    /// An `.eh_frame` that no header points to, and what is added to its link-time addresses.
    fn unlisted_frames(&self) -> Option<(&FrameTable, u64)>;

    /// Where a program starts, or 0.
    fn entry(&self) -> u64;
}

/// The stacks of the calling thread.
pub trait Stack {
    /// Says that the next frames are on the stack that `sp` points into.
    fn enter(&self, sp: usize);

    /// `None` if `address` cannot be read, or is no part of that stack.
    fn word(&self, address: usize) -> Option<usize>;

    /// The same, but only as far as is known now, with no system call.
    fn known_words(&self) -> impl Fn(usize) -> Option<usize> + Copy;
}
