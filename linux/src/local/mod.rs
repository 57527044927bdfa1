//! Unwinds the calling process, with no `perf_event_open`. The core has the walk. Here is what it
//! needs of the system: registers, the list of libraries, and which memory may be read.
//!
//! All but [`Local::new`] runs in signal handlers and inside `malloc`. Its only system calls are the
//! probe of a page and `getpid`.

mod entry;
mod image;
mod loader;
mod probe;
mod stack;

use std::mem::MaybeUninit;
use std::sync::Mutex;

use perfcore_core::collections::Vec;
use perfcore_core::unwind::local::{self, Process, ScanSpace, SharedCache, Start};
use perfcore_core::{Error, Heap, Result};

pub use entry::backtrace;
use image::LoadedImage;
use loader::Loader;
use stack::Stacks;

/// Holds the rules of 32,768 addresses.
const CACHE_SIZE: usize = 512 << 10;
/// A thread keeps its own while it is preempted, so more are in use than there are cores.
const SCAN_SPACES: usize = 64;

/// The unwinder that all threads share.
pub struct Local {
    cache: SharedCache,
    loader: Loader,
    stacks: Stacks,
    /// Only ever tried, and so never waited for.
    scan_spaces: Vec<Mutex<ScanSpace>>,
    address_mask: usize,
}

impl Local {
    /// `cache_size` is in bytes. With `None` it suits the heap's limit.
    pub fn new(heap: &Heap, cache_size: Option<usize>) -> Result<Local> {
        if !entry::IS_SUPPORTED {
            return Err(Error::Unsupported("unwinding in process on this processor"));
        }
        let spaces = (heap.cache_size() / size_of::<ScanSpace>()).clamp(1, SCAN_SPACES);
        let mut scan_spaces = Vec::with_capacity(heap, spaces)?;
        scan_spaces.extend((0..spaces).map(|_| Mutex::new(ScanSpace::new())))?;
        let local = Local {
            cache: SharedCache::new(heap, cache_size.unwrap_or(heap.cache_size().min(CACHE_SIZE)))?,
            loader: Loader::new(heap)?,
            stacks: Stacks::new(heap)?,
            scan_spaces,
            address_mask: entry::address_mask(),
        };
        // A program that links us statically may bind our calls of libc lazily. That takes kilobytes
        // of stack, so it must not be left to a handler.
        stack::bind_calls();
        // SAFETY: there is room for so many addresses.
        unsafe { backtrace(&local, std::ptr::null(), [0; 64].as_mut_ptr(), 64) };
        Ok(local)
    }

    fn walk(&self, start: Start<'_>, addresses: &mut [MaybeUninit<u64>]) -> usize {
        local::backtrace(self, &self.cache, &self.stacks.reader(), start, addresses)
    }
}

impl Process for Local {
    type Image<'a> = LoadedImage<'a>;

    #[inline]
    fn image(&self, address: usize) -> Option<LoadedImage<'_>> {
        self.loader.image(address)
    }

    fn copy(&self, address: usize, buffer: &mut [u8]) -> bool {
        let in_first_page = buffer.len().min(probe::PAGE - address % probe::PAGE);
        let (first, second) = buffer.split_at_mut(in_first_page);
        let parts = [(address, first), (address.wrapping_add(in_first_page), second)];
        let copied = parts.map(|(start, part)| {
            let is_readable = part.is_empty() || probe::can_read_page(start);
            for (offset, byte) in part.iter_mut().enumerate().filter(|_| is_readable) {
                // SAFETY: the kernel has just read from that page.
                *byte = unsafe { probe::read(start + offset) };
            }
            is_readable
        });
        copied == [true; 2]
    }

    fn lend_scan_space(&self, scan: &mut dyn FnMut(&mut ScanSpace)) -> bool {
        let free = self.scan_spaces.iter().find_map(|space| space.try_lock().ok());
        free.map(|mut space| scan(&mut space)).is_some()
    }

    #[inline(always)]
    fn address_mask(&self) -> usize {
        if cfg!(target_arch = "aarch64") { self.address_mask } else { usize::MAX }
    }
}
