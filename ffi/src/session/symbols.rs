//! Names frames.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr::{null, with_exposed_provenance};

use perfcore_core::collections::Vec;
use perfcore_core::module::Frame;
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::{Details, Locator, Miss, PREFETCHED, Site};
use perfcore_core::{Error, Heap};
use perfcore_miss::*;

use super::catalog::Catalog;
use super::items::perfcore_frame;
use super::perfcore_session;
use crate::context::checked;
use crate::raw;
use crate::status::{Outcome, perfcore_status};

/// A detail: find source files and lines. It needs `PERFCORE_FEATURE_DWARF`, and else has no effect.
pub const PERFCORE_LINES: u32 = 1;
/// A detail: find inlined functions, likewise.
pub const PERFCORE_INLINES: u32 = 2;

/// Why a frame has no function.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum perfcore_miss {
    /// It has one.
    PERFCORE_MISS_NONE = 0,
    /// No mapping held the address.
    PERFCORE_MISS_UNMAPPED = 1,
    /// The module's file, the kernel's symbols or the JIT compiler's map was not found.
    PERFCORE_MISS_NOT_FOUND = 2,
    /// The file may not be read, or the kernel hid its addresses.
    PERFCORE_MISS_DENIED = 3,
    /// The file that was found is not the one that ran.
    PERFCORE_MISS_OTHER_BUILD = 4,
    /// The file is damaged, or needs a feature that this build lacks.
    PERFCORE_MISS_UNREADABLE = 5,
    /// The file is stripped, and no debug file was found.
    PERFCORE_MISS_STRIPPED = 6,
    /// No symbol covers the address.
    PERFCORE_MISS_NO_SYMBOL = 7,
    /// The module's symbols did not fit in the budget.
    PERFCORE_MISS_OUT_OF_MEMORY = 8,
}

pub(crate) fn explain(miss: &Miss) -> (perfcore_miss, &'static CStr) {
    match miss {
        Miss::Unmapped => (PERFCORE_MISS_UNMAPPED, c"no mapping holds the address"),
        Miss::NotFound => (PERFCORE_MISS_NOT_FOUND, c"the file was not found"),
        Miss::OtherKernel => (PERFCORE_MISS_NOT_FOUND, c"the kernel's symbols were not found"),
        Miss::NoJitMap => (PERFCORE_MISS_NOT_FOUND, c"the code has no file and no JIT map"),
        Miss::NoJitDump => (PERFCORE_MISS_NOT_FOUND, c"the jitdump was not found"),
        Miss::ForeignJitFile => (PERFCORE_MISS_OTHER_BUILD, c"the JIT map is another process's"),
        Miss::AddressReused => (PERFCORE_MISS_NO_SYMBOL, c"several functions had the address"),
        Miss::Denied => (PERFCORE_MISS_DENIED, c"the file may not be read"),
        Miss::KernelHidden => (PERFCORE_MISS_DENIED, c"the kernel hides its addresses"),
        Miss::OtherBuild { .. } => (PERFCORE_MISS_OTHER_BUILD, c"the file has another build ID"),
        Miss::OtherCode => (PERFCORE_MISS_OTHER_BUILD, c"the file has other code"),
        Miss::OtherLayout => (PERFCORE_MISS_OTHER_BUILD, c"the file's code is at another offset"),
        Miss::OtherMachine => (PERFCORE_MISS_OTHER_BUILD, c"the file is for another architecture"),
        Miss::Replaced => (PERFCORE_MISS_OTHER_BUILD, c"the file was replaced after it ran"),
        Miss::Stripped => (PERFCORE_MISS_STRIPPED, c"the file is stripped"),
        Miss::NoSymbol => (PERFCORE_MISS_NO_SYMBOL, c"no symbol covers the address"),
        Miss::Unreadable(Error::OutOfMemory) => {
            (PERFCORE_MISS_OUT_OF_MEMORY, c"the symbols do not fit in memory")
        }
        _ => (PERFCORE_MISS_UNREADABLE, c"the file cannot be understood"),
    }
}

/// A frame's function. The struct lasts until the session's next `perfcore_session_symbolize`, and
/// its strings as long as the session.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct perfcore_symbol {
    /// `sizeof` this struct in the library.
    pub size: usize,
    /// Demangled, with parameters only for an overload. After a miss it is empty, or for stripped code
    /// the file and the function's address, as in `libz.so+0x1100`.
    pub function: *const c_char,
    /// The path of the source file, or empty.
    pub file: *const c_char,
    /// A few words about the miss, or empty.
    pub reason: *const c_char,
    /// The function that this one was inlined into, with the place of that call. Else null.
    pub outer: *const perfcore_symbol,
    /// Counts from 1. It is 0 if it is not known.
    pub line: u32,
    /// Why there is no name.
    pub miss: perfcore_miss,
    /// How far the frame is into the outermost function.
    pub offset: u64,
}

impl perfcore_symbol {
    /// `string` gives the address of a string from its number. `outer` is not null if the function
    /// was inlined, but still has to be [linked](link).
    #[inline(always)]
    pub(crate) fn new(
        site: Site<usize>,
        offset: u64,
        string: impl Fn(usize) -> *const c_char,
    ) -> Self {
        perfcore_symbol {
            size: size_of::<perfcore_symbol>(),
            function: string(site.function),
            file: string(site.file),
            reason: string(0),
            outer: if site.is_inlined { core::ptr::dangling() } else { null() },
            line: site.line,
            miss: PERFCORE_MISS_NONE,
            offset,
        }
    }
}

/// Points each inlined function to the symbol after it.
#[inline]
pub(crate) fn link(symbols: &mut [perfcore_symbol]) {
    let Range { start: mut symbol, end } = symbols.as_mut_ptr_range();
    while symbol != end {
        // SAFETY: it is one of the symbols.
        unsafe {
            (*symbol).outer = if (*symbol).outer.is_null() { null() } else { symbol.add(1) };
            symbol = symbol.add(1);
        }
    }
}

/// Finds most repeats among the frames of one large call, which then share their symbols. Filling
/// fresh memory with those would take longer than naming them.
struct RecentFrames(Vec<RecentFrame>);

#[derive(Clone, Copy)]
struct RecentFrame {
    offset: u64,
    /// The number of its module and its role, or 0 if the slot is free.
    module: u32,
    /// The index of its first symbol.
    first: u32,
}

impl RecentFrames {
    fn new(heap: &Heap, count: usize) -> Self {
        let most = count.min(heap.cache_size() / (2 * size_of::<RecentFrame>()));
        let len = if most < 8192 { 0 } else { 1 << most.ilog2() };
        let free = RecentFrame { offset: 0, module: 0, first: 0 };
        RecentFrames(Vec::filled(heap, len, free).unwrap_or_else(|_| Vec::new(heap)))
    }

    /// The index of the frame's first symbol, if it had one. Otherwise that is now `first`.
    #[inline]
    fn find_or_add(&mut self, frame: Frame, first: usize) -> Option<usize> {
        let Frame { module, offset, role } = frame;
        let module = u32::try_from(2 * module.index() as u64 + role.call_adjustment() + 1).ok()?;
        let hash = (offset as usize).wrapping_add((module as usize).wrapping_mul(40503));
        let mask = self.0.len().wrapping_sub(1);
        let slot = self.0.get_mut(hash & mask)?;
        if (slot.offset, slot.module) == (offset, module) {
            return Some(slot.first as usize);
        }
        *slot = RecentFrame { offset, module, first: u32::try_from(first).ok()? };
        None
    }
}

pub(crate) fn details_of(details: u32) -> Outcome<Details> {
    raw::known_flags(details, PERFCORE_LINES | PERFCORE_INLINES)?;
    Ok(Details { lines: details & PERFCORE_LINES != 0, inlines: details & PERFCORE_INLINES != 0 })
}

/// Appends a frame's symbols, innermost first. The number of a string is its address in the catalog.
#[inline]
fn describe(
    namer: &mut Namer<'_>,
    (catalog, empty): (&mut Catalog, *const c_char),
    frame: Frame,
    details: Details,
    symbols: &mut Vec<perfcore_symbol>,
) -> perfcore_core::Result<()> {
    let store = &mut |text: &[u8]| catalog.string(text).map(|string| string.expose_provenance());
    let string = |number| if number == 0 { empty } else { with_exposed_provenance(number) };
    let first = symbols.len();
    let files: (&mut dyn Locator, _) = (namer.locator, namer.machine.modules());
    let push = |site, offset| symbols.push(perfcore_symbol::new(site, offset, string));
    if let Some(miss) = namer.symbolizer.describe(files, frame, details, store, push)? {
        let (miss, reason) = explain(miss);
        let reason = catalog.string(reason.to_bytes())?;
        symbols[first..].iter_mut().for_each(|it| (it.miss, it.reason) = (miss, reason));
    }
    Ok(())
}

/// Names `count` frames, and fills `symbols` with a pointer for each. A miss is no failure.
///
/// `details` is 0, or has `PERFCORE_LINES` and `PERFCORE_INLINES`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_symbolize(
    session: *mut perfcore_session,
    frames: *const perfcore_frame,
    count: usize,
    details: u32,
    symbols: *mut *const perfcore_symbol,
) -> perfcore_status {
    checked!(session, {
        let (frames, slots) =
            (raw::array(frames, count, "frames")?, raw::outputs(symbols, count, "symbols")?);
        let details = details_of(details)?;
        let (catalog, found) =
            (&mut *session.catalog.borrow_mut(), &mut *session.symbols.borrow_mut());
        found.clear();
        let empty = catalog.string(b"")?;
        let (miss, reason) = explain(&Miss::Unreadable(Error::OutOfMemory));
        let reason = catalog.string(reason.to_bytes())?;
        let nameless = perfcore_symbol::new(Site::default(), 0, |_| empty);
        let no_room = perfcore_symbol { miss, reason, ..nameless };
        // Until the array has stopped moving, a slot holds an index into it.
        let slots = &mut *(core::ptr::from_mut(slots) as *mut [MaybeUninit<usize>]);
        let mut recent = RecentFrames::new(session.heap(), count);
        session.with_namer(&mut |namer| {
            for (index, (given, slot)) in frames.iter().zip(&mut *slots).enumerate() {
                let (frame, start) = (catalog.recognise(given)?, found.len());
                if index.is_multiple_of(PREFETCHED) {
                    let next = frames[index..].iter().take(PREFETCHED);
                    let offsets = next.filter(|it| it.module == given.module).map(|it| it.offset);
                    namer.symbolizer.prefetch(frame.module, offsets, details);
                }
                if *slot.write(recent.find_or_add(frame, start).unwrap_or(start)) != start {
                    continue;
                }
                match describe(namer, (catalog, empty), frame, details, found) {
                    // A smaller limit would have had no room for the table, and given this miss.
                    Err(Error::OutOfMemory) if session.heap().is_limited() => {
                        found.truncate(start);
                        found.push(no_room)?;
                    }
                    described => described?,
                }
            }
            Ok(())
        })?;
        link(found);
        for slot in slots {
            let first = found.as_ptr().add(slot.assume_init());
            slot.as_mut_ptr().cast::<*const perfcore_symbol>().write(first);
        }
        Ok(())
    })
}
