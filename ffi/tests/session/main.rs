//! The fields of samples and the caller's own values, through today's C interface.

#![allow(clippy::unwrap_used)]
#![allow(clippy::undocumented_unsafe_blocks, reason = "every call keeps the rules of perfcore.h")]

mod fields;
#[allow(dead_code)]
#[path = "../../../cli/tests/support/scheduler.rs"]
mod scheduler;
mod values;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, ptr, slice};

use perfcore_ffi::context::*;
use perfcore_ffi::session::items::*;
use perfcore_ffi::session::locate::perfcore_session_locate;
use perfcore_ffi::session::read::perfcore_session_read;
use perfcore_ffi::session::*;
use perfcore_ffi::status::perfcore_status::{self, *};

fn text(string: *const c_char) -> String {
    unsafe { CStr::from_ptr(string) }.to_str().unwrap().into()
}

fn array<'a, T>(start: *const T, count: usize) -> &'a [T] {
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}

/// A struct of zeros with its `size`, as a C caller starts one.
fn sized<T>() -> T {
    let mut new = mem::MaybeUninit::<T>::zeroed();
    unsafe { new.as_mut_ptr().cast::<usize>().write(size_of::<T>()) };
    unsafe { new.assume_init() }
}

#[track_caller]
fn ok(status: perfcore_status) {
    assert_eq!(status, PERFCORE_OK);
}

struct Library {
    context: *mut perfcore_context,
    session: *mut perfcore_session,
}

impl Library {
    fn open(limit: usize, options: perfcore_session_options) -> Self {
        let mut library = Library { context: ptr::null_mut(), session: ptr::null_mut() };
        let budget = perfcore_context_options { limit, ..sized() };
        ok(unsafe { perfcore_context_new(&budget, &mut library.context) });
        ok(unsafe { perfcore_session_new(library.context, &options, &mut library.session) });
        library
    }

    fn read(&self, bytes: &[u8]) {
        ok(unsafe { perfcore_session_read(self.session, bytes.as_ptr().cast(), bytes.len()) });
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        unsafe { perfcore_session_free(self.session) };
        unsafe { perfcore_context_free(self.context) };
    }
}

fn locate(
    session: *mut perfcore_session,
    pid: u32,
    addresses: &[u64],
    exact: usize,
) -> Vec<perfcore_frame> {
    let (count, mut frames) = (addresses.len(), vec![unsafe { mem::zeroed() }; addresses.len()]);
    ok(unsafe {
        perfcore_session_locate(session, pid, addresses.as_ptr(), count, exact, frames.as_mut_ptr())
    });
    frames
}

/// A C callback that calls the `&mut dyn FnMut(&T)` which `user` points to.
unsafe extern "C" fn relay<T>(user: *mut c_void, item: *const T) -> c_int {
    unsafe { (*user.cast::<&mut dyn FnMut(&T)>())(&*item) };
    0
}
