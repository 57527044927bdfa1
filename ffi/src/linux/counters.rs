//! Counts events around a region of code.

use core::cell::RefCell;
use core::ffi::c_char;
use core::ptr::null_mut;
use std::ffi::CString;
use std::string::ToString;
use std::vec::Vec;

use perfcore_linux::live::RegionCounters;

use super::{Opener, events, noting, target};
use crate::context::{Object, checked, perfcore_context};
use crate::count::perfcore_count;
use crate::raw::{self, Extensible};
use crate::shared::Shared;
use crate::status::{Failure, PERFCORE_END, PERFCORE_UNSUPPORTED, perfcore_status};

/// What to count.
#[repr(C)]
pub struct perfcore_counters_options {
    /// `sizeof` this struct.
    pub size: usize,
    /// A `PERFCORE_SCOPE_` value.
    pub scope: u32,
    /// The process or thread, or 0 for the caller's.
    pub id: u32,
    /// As for `perf stat -e`, such as "{cycles,instructions}:u,page-faults".
    pub events: *const c_char,
}

// SAFETY: every field may be zero, and the last is as aligned as any.
unsafe impl Extensible for perfcore_counters_options {}

/// Open counters.
pub struct perfcore_counters {
    context: Shared<perfcore_context>,
    counters: RefCell<RegionCounters>,
    names: Vec<CString>,
    opener: Opener,
}

impl Object for perfcore_counters {
    fn context(&self) -> &perfcore_context {
        &self.context
    }
}

/// Linux only. Opens counters, stopped. An event that this machine cannot count fails when it is read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_counters_open(
    context: *mut perfcore_context,
    options: *const perfcore_counters_options,
    counters: *mut *mut perfcore_counters,
) -> perfcore_status {
    // SAFETY: the header's rules.
    let handle = unsafe { raw::output(counters, null_mut(), "counters") };
    checked!(context, {
        let (handle, options) = (handle?, raw::required(options, "options")?);
        let (events, target) =
            (events(raw::text(options.events, "events")?)?, target(options.scope, options.id)?);
        let counters = noting(context, |notes| RegionCounters::open(&events, &target, notes))?;
        let names = counters.names().map(|name| CString::new(name).unwrap_or_default()).collect();
        let (counters, opener) = (counters.into(), Opener::current());
        let new = perfcore_counters { context: context.clone(), counters, names, opener };
        *handle = Shared::new(&context.heap, new)?.into_handle();
        Ok(())
    })
}

/// Linux only. Starts counting from zero.
///
/// This and stopping each take one `read` for each group and thread. They take no system call for
/// hardware events of the calling thread, with `PERFCORE_SCOPE_THREAD`, where the kernel allows that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_counters_start(
    counters: *mut perfcore_counters,
) -> perfcore_status {
    checked!(
        counters,
        counters.opener.expect().and_then(|()| Ok(counters.counters.borrow_mut().start()?))
    )
}

/// Linux only. Stops counting. The events keep their hardware counters until they are freed, or until
/// the thread starts others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_counters_stop(
    counters: *mut perfcore_counters,
) -> perfcore_status {
    checked!(
        counters,
        counters.opener.expect().and_then(|()| Ok(counters.counters.borrow_mut().stop()?))
    )
}

/// Linux only. Gives the count of the event at `index` since the last start, or `PERFCORE_END`.
///
/// `name` may be null. It is set even if the event is `PERFCORE_UNSUPPORTED` or
/// `PERFCORE_NOT_COUNTED`, and lives as long as the counters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_counters_read(
    counters: *const perfcore_counters,
    index: usize,
    count: *mut perfcore_count,
    name: *mut *const c_char,
) -> perfcore_status {
    checked!(counters, {
        let count = raw::output(count, perfcore_count::default(), "count")?;
        let known = counters.names.get(index);
        let known =
            known.ok_or(Failure::Fixed(PERFCORE_END, "there is no counter at this index"))?;
        if !name.is_null() {
            raw::output(name, known.as_ptr(), "name")?;
        }
        let read = counters.counters.borrow_mut().read(index);
        count
            .set(read.map_err(|error| Failure::Described(PERFCORE_UNSUPPORTED, error.to_string()))?)
    })
}

/// Linux only. Closes counters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_counters_free(counters: *mut perfcore_counters) {
    // SAFETY: the header's rules.
    unsafe { Shared::free(counters) }
}
