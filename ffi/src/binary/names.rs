//! Names addresses in one ELF file.

use core::ffi::{CStr, c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;

use perfcore_core::Result;
use perfcore_core::collections::Vec;
use perfcore_core::symbols::{MOST_LOCATIONS, NameTable, PREFETCHED, Site};

use super::options::{perfcore_binary_options, with_binary};
use crate::context::{checked, perfcore_context};
use crate::raw;
use crate::session::symbols::{explain, link, perfcore_miss, perfcore_symbol};
use crate::shared::Shared;
use crate::status::{Failure, perfcore_status, status_of};

/// Takes the innermost function at the address numbered `index`. The struct and its `outer` ones
/// last until the callback returns.
pub type perfcore_symbol_fn = Option<
    unsafe extern "C" fn(user: *mut c_void, index: usize, symbol: *const perfcore_symbol) -> c_int,
>;

/// All names of one ELF file. It never changes, so threads can share it.
pub struct perfcore_binary {
    table: NameTable,
    _context: Shared<perfcore_context>,
}

/// The symbols of one address. They are on the stack, since threads may not share an allocator.
struct Chain {
    symbols: [MaybeUninit<perfcore_symbol>; MOST_LOCATIONS],
    len: usize,
}

impl Chain {
    #[inline(always)]
    fn new() -> Self {
        Chain { symbols: [const { MaybeUninit::uninit() }; MOST_LOCATIONS], len: 0 }
    }

    /// The numbers of strings are their positions in `text`.
    #[inline(always)]
    fn push(&mut self, site: Site<usize>, offset: u64, text: &[u8]) -> Result<()> {
        let string = |start: usize| text.as_ptr().wrapping_add(start).cast();
        self.symbols[self.len].write(perfcore_symbol::new(site, offset, string));
        self.len += 1;
        Ok(())
    }

    /// Hands the symbols over, and makes room for the next address's.
    #[inline(always)]
    fn take(&mut self, miss: Option<(perfcore_miss, &'static CStr)>) -> *const perfcore_symbol {
        let (first, len) = (self.symbols.as_mut_ptr().cast(), core::mem::take(&mut self.len));
        // SAFETY: so many were written.
        let symbols: &mut [perfcore_symbol] =
            unsafe { core::slice::from_raw_parts_mut(first, len) };
        if let Some((miss, reason)) = miss {
            symbols.iter_mut().for_each(|it| (it.miss, it.reason) = (miss, reason.as_ptr()));
        }
        link(symbols);
        first
    }
}

/// Names `count` addresses in one ELF file, and calls `on_symbol` for each, in order. It reads only
/// the DWARF that they need, and keeps nothing, so strings too last only for their callback.
///
/// An address is that of an instruction: subtract 1 from a return address. One without a name is no
/// failure, and has a `miss`. A file that is not found or may not be read gives
/// `PERFCORE_SYSTEM_ERROR`, and one with another build ID `PERFCORE_WRONG_FORMAT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_symbolize(
    context: *mut perfcore_context,
    options: *const perfcore_binary_options,
    addresses: *const u64,
    count: usize,
    on_symbol: perfcore_symbol_fn,
    user: *mut c_void,
) -> perfcore_status {
    checked!(context, {
        let addresses = raw::array(addresses, count, "addresses")?;
        let on_symbol = on_symbol.ok_or(Failure::Null("on_symbol"))?;
        with_binary(context, options, |binary, details| {
            let (mut chain, mut sites) = (Chain::new(), Vec::new(&context.heap));
            for (index, &address) in addresses.iter().enumerate() {
                if index.is_multiple_of(PREFETCHED) {
                    binary.prefetch(&addresses[index..count.min(index + PREFETCHED)], details);
                }
                sites.clear();
                // The text may move until the last string of an address is in it.
                let miss = binary.describe(address, details, |site, at| sites.push((site, at)))?;
                let miss = miss.map(explain);
                sites.iter().try_for_each(|&(site, at)| chain.push(site, at, binary.text()))?;
                raw::go_on(on_symbol(user, index, chain.take(miss)))?;
            }
            Ok(())
        })
    })
}

/// Reads all names of an ELF file, for `perfcore_binary_symbolize`. It fails as `perfcore_symbolize`
/// does. No file stays open, and nothing in `options` is needed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_binary_new(
    context: *mut perfcore_context,
    options: *const perfcore_binary_options,
    binary: *mut *mut perfcore_binary,
) -> perfcore_status {
    // SAFETY: the header's rules.
    let binary = unsafe { raw::output(binary, null_mut(), "binary") };
    checked!(context, {
        let binary = binary?;
        let table = with_binary(context, options, |file, details| Ok(file.take_table(details)?))?;
        let new = perfcore_binary { table, _context: context.clone() };
        *binary = Shared::new(&context.heap, new)?.into_handle();
        Ok(())
    })
}

/// As `perfcore_symbolize`, but the strings last as long as the binary.
///
/// Any number of threads may be in this call at once, whatever another does with the context. It
/// takes no lock, allocates nothing, and leaves no message in the context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_binary_symbolize(
    binary: *const perfcore_binary,
    addresses: *const u64,
    count: usize,
    on_symbol: perfcore_symbol_fn,
    user: *mut c_void,
) -> perfcore_status {
    // SAFETY: the header's rules. Neither the handle's count nor its context is touched.
    status_of(|| unsafe {
        let table = &raw::array(binary, 1, "binary")?[0].table;
        let on_symbol = on_symbol.ok_or(Failure::Null("on_symbol"))?;
        let mut chain = Chain::new();
        for (index, &address) in raw::array(addresses, count, "addresses")?.iter().enumerate() {
            let miss = table.describe(address, |site, at| chain.push(site, at, table.text()))?;
            raw::go_on(on_symbol(user, index, chain.take(miss.map(explain))))?;
        }
        Ok(())
    })
}

/// Frees a binary and its strings. No thread may be in `perfcore_binary_symbolize` with it, not even
/// in a callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_binary_free(binary: *mut perfcore_binary) {
    // SAFETY: the header's rules.
    unsafe { Shared::free(binary) }
}
