//! Names frames.

use core::ffi::{CStr, c_char};
use core::ptr::{null, with_exposed_provenance};

use perfcore_core::Error;
use perfcore_core::collections::Vec;
use perfcore_core::module::Frame;
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::{Details, Host, Locator, Miss, Site};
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

#[inline]
pub(crate) fn explain(miss: Option<Miss>) -> (perfcore_miss, &'static CStr) {
    let Some(miss) = miss else { return (PERFCORE_MISS_NONE, c"") };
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
    #[inline]
    pub(crate) fn new(
        host: &Host,
        site: Site<usize>,
        reason: *const c_char,
        string: impl Fn(usize) -> *const c_char,
    ) -> Self {
        perfcore_symbol {
            size: size_of::<perfcore_symbol>(),
            function: string(site.function),
            file: string(site.file),
            reason,
            outer: if site.is_inlined { core::ptr::dangling() } else { null() },
            line: site.line,
            miss: explain(host.miss).0,
            offset: host.offset,
        }
    }
}

/// Points each inlined function from `first` on to the symbol after it, and returns what follows
/// the outermost.
///
/// # Safety
///
/// The array goes on to a symbol that is not inlined.
#[inline]
pub(crate) unsafe fn link(first: *mut perfcore_symbol) -> *mut perfcore_symbol {
    let mut next = first;
    // SAFETY: see the function.
    unsafe {
        while !(*next).outer.is_null() {
            (*next).outer = next.add(1);
            next = next.add(1);
        }
        next.add(1)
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
    let Host { miss, .. } = namer.symbolizer.describe(files, frame, details, store, |host, site| {
        symbols.push(perfcore_symbol::new(host, site, empty, string))
    })?;
    if miss.is_some() {
        let reason = catalog.string(explain(miss).1.to_bytes())?;
        symbols[first..].iter_mut().for_each(|symbol| symbol.reason = reason);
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
        let no_room = Host { miss: Some(Miss::Unreadable(Error::OutOfMemory)), ..Host::default() };
        let reason = catalog.string(explain(no_room.miss).1.to_bytes())?;
        let no_room = perfcore_symbol::new(&no_room, Site::default(), reason, |_| empty);
        session.with_namer(&mut |namer| {
            for frame in frames {
                let frame = catalog.recognise(frame)?;
                let start = found.len();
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
        // Only now has the array stopped moving.
        let mut next = found.as_mut_ptr();
        for slot in slots {
            slot.write(next);
            next = link(next);
        }
        Ok(())
    })
}
