//! Names frames.

use core::ffi::{CStr, c_char};
use core::ptr::null;

use perfcore_core::Error;
use perfcore_core::collections::Vec;
use perfcore_core::module::Frame;
use perfcore_core::profile::Detail;
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::Miss;
use perfcore_miss::*;

use super::catalog::Catalog;
use super::items::perfcore_frame;
use super::perfcore_session;
use crate::context::checked;
use crate::raw;
use crate::status::perfcore_status;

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

fn explain(miss: Option<Miss>) -> (perfcore_miss, &'static CStr) {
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

fn nameless(catalog: &mut Catalog, miss: Option<Miss>) -> perfcore_core::Result<perfcore_symbol> {
    let (miss, reason) = explain(miss);
    let empty = catalog.string(b"")?;
    Ok(perfcore_symbol {
        size: size_of::<perfcore_symbol>(),
        function: empty,
        file: empty,
        reason: catalog.string(reason.to_bytes())?,
        outer: null(),
        line: 0,
        miss,
        offset: 0,
    })
}

/// Appends a frame's symbols, innermost first. `outer` is not null in any but the last.
fn describe(
    namer: &mut Namer<'_>,
    catalog: &mut Catalog,
    frame: Frame,
    details: u32,
    symbols: &mut Vec<perfcore_symbol>,
) -> perfcore_core::Result<()> {
    let lookup = namer.lookup(frame)?;
    let name = lookup.symbol.map(|symbol| namer.symbolizer.name(symbol)).transpose()?;
    let function = catalog.string(name.unwrap_or_default())?;
    // A range is no name, and the miss is what tells a caller to fetch a debug file.
    let range = lookup.symbol.filter(|&symbol| namer.symbolizer.is_range(symbol));
    let miss = lookup.miss.or(range.and_then(|_| namer.symbolizer.miss_reason(frame.module)));
    let host = perfcore_symbol { function, offset: lookup.offset, ..nameless(catalog, miss)? };
    let wants = |detail: u32| details & detail != 0 && lookup.symbol.is_some();
    let detail =
        Detail { inlines: wants(PERFCORE_INLINES), lines: wants(PERFCORE_LINES), full_paths: true };
    namer.visit_functions(frame, detail, &mut |location| {
        let mut symbol = host;
        if detail.lines {
            (symbol.file, symbol.line) = (catalog.string(location.file)?, location.line);
        }
        if location.is_inlined {
            symbol.function = catalog.string(location.function)?;
            symbol.outer = core::ptr::dangling();
        }
        symbols.push(symbol)
    })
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
        raw::known_flags(details, PERFCORE_LINES | PERFCORE_INLINES)?;
        let (catalog, found) =
            (&mut *session.catalog.borrow_mut(), &mut *session.symbols.borrow_mut());
        found.clear();
        let no_room = nameless(catalog, Some(Miss::Unreadable(Error::OutOfMemory)))?;
        session.with_namer(&mut |namer| {
            for frame in frames {
                let frame = catalog.recognise(frame)?;
                let start = found.len();
                match describe(namer, catalog, frame, details, found) {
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
            while !(*next).outer.is_null() {
                (*next).outer = next.add(1);
                next = next.add(1);
            }
            next = next.add(1);
        }
        Ok(())
    })
}
