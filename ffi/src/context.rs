//! A context: memory, a limit on it, and messages.

use core::cell::Cell;
use core::ffi::{c_char, c_void};
use core::fmt::{self, Display, Write};
use core::ptr::{NonNull, null_mut};

use perfcore_core::{Error, Heap};

use crate::memory::{Arena, Callbacks, Meter};
use crate::raw::{self, Extensible};
use crate::shared::Shared;
use crate::status::{
    Failure, Outcome, PERFCORE_INVALID_ARGUMENT, PERFCORE_OK, PERFCORE_STOPPED, perfcore_status,
    status_of,
};

/// Takes one line about something that was lost, dropped or less than was asked for.
pub type perfcore_warning_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, warning: *const c_char)>;

/// Where a context's memory comes from: `arena`, or `allocate` and `release`, or with neither
/// from `malloc`, which a build without `PERFCORE_FEATURE_LINUX` does not have.
#[repr(C)]
pub struct perfcore_context_options {
    /// `sizeof` this struct.
    pub size: usize,
    /// The most bytes in use at once, or 0 for no limit.
    pub limit: usize,
    /// A block of any alignment, which is the context's until all its handles are freed.
    pub arena: *mut c_void,
    /// Its length.
    pub arena_size: usize,
    /// Returns a block, or null. `alignment` is a power of two, and at most 16.
    pub allocate: Option<
        unsafe extern "C" fn(user: *mut c_void, size: usize, alignment: usize) -> *mut c_void,
    >,
    /// Takes a block back, with the size that was asked for. Neither function may call the library.
    pub release: Option<unsafe extern "C" fn(user: *mut c_void, block: *mut c_void, size: usize)>,
    /// Without it, warnings are dropped.
    pub on_warning: perfcore_warning_fn,
    /// Passed to the three functions.
    pub user: *mut c_void,
}

// SAFETY: every field is one word, and may be zero.
unsafe impl Extensible for perfcore_context_options {}

/// Owns a budget of memory, from which the handles that are made from it take theirs.
pub struct perfcore_context {
    pub(crate) heap: Heap,
    /// It lives as long as the heap.
    meter: Option<NonNull<Meter>>,
    message: Cell<Line>,
    failures: Cell<u64>,
    on_warning: perfcore_warning_fn,
    user: *mut c_void,
}

impl Object for perfcore_context {
    fn context(&self) -> &perfcore_context {
        self
    }
}

impl perfcore_context {
    /// Runs a call, and keeps the message of its failure.
    #[inline]
    pub(crate) fn run(&self, call: impl FnOnce() -> Outcome) -> perfcore_status {
        let before = self.failures.get();
        call().map_or_else(|failure| self.fail(&failure, before), |()| PERFCORE_OK)
    }

    #[cold]
    fn fail(&self, failure: &Failure, failures_before: u64) -> perfcore_status {
        // A callback usually stops because a call of its own failed, which is then the real cause.
        if failure.status() != PERFCORE_STOPPED || self.failures.get() == failures_before {
            self.message.set(Line::of(failure));
        }
        self.failures.update(|failures| failures + 1);
        failure.status()
    }

    pub(crate) fn warn(&self, warning: &dyn Display) {
        if let Some(on_warning) = self.on_warning {
            // SAFETY: the caller gave this function for this use.
            unsafe { on_warning(self.user, Line::of(warning).text.as_ptr().cast()) }
        }
    }
}

/// A C string that needs no memory, since it may have to say that there is none.
#[repr(C)]
pub(crate) struct Line {
    text: [u8; 512],
    len: usize,
}

impl Line {
    /// What does not fit is cut off.
    pub(crate) fn of(message: &dyn Display) -> Line {
        let mut line = Line { text: [0; 512], len: 0 };
        let _ = write!(line, "{message}");
        line
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.text[..self.len]
    }
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| {
            let room = self.text[self.len..].split_last_mut().ok_or(fmt::Error)?.1;
            self.len += c.encode_utf8(room.get_mut(..c.len_utf8()).ok_or(fmt::Error)?).len();
            Ok(())
        })
    }
}

/// # Safety
///
/// The options are as their documentation says.
unsafe fn open_heap(options: &perfcore_context_options) -> Outcome<(Heap, Option<NonNull<Meter>>)> {
    let limit = if options.limit == 0 { usize::MAX } else { options.limit };
    let arena = NonNull::new(options.arena.cast());
    Ok(match (arena, options.arena_size, options.allocate, options.release) {
        (Some(start), size, None, None) => {
            // SAFETY: see the function.
            let arena = unsafe { Arena::new(start, size) }.ok_or(Error::OutOfMemory)?;
            (Heap::with_backend(arena, limit.min(size))?, None)
        }
        (None, 0, Some(allocate), Some(release)) => {
            // SAFETY: see the function.
            let callbacks = unsafe { Callbacks::new(allocate, release, options.user, limit) };
            let callbacks = callbacks.ok_or(Error::OutOfMemory)?;
            let meter = callbacks.meter;
            (Heap::with_backend(callbacks, limit)?, Some(meter))
        }
        (None, 0, None, None) if cfg!(feature = "linux") => (Heap::with_limit(limit)?, None),
        _ => return Err(Failure::invalid("give either an arena or both allocator callbacks")),
    })
}

/// Makes a context. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_context_new(
    options: *const perfcore_context_options,
    context: *mut *mut perfcore_context,
) -> perfcore_status {
    // SAFETY: the header's rules.
    status_of(|| unsafe {
        let context = raw::output(context, null_mut(), "context")?;
        let options = raw::options(options)?;
        let (heap, meter) = open_heap(&options)?;
        let (message, on_warning, user) = (Line::of(&"").into(), options.on_warning, options.user);
        let new = perfcore_context {
            heap: heap.clone(),
            meter,
            message,
            failures: Cell::new(0),
            on_warning,
            user,
        };
        *context = Shared::new(&heap, new)?.into_handle();
        Ok(())
    })
}

/// Frees a context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_context_free(context: *mut perfcore_context) {
    // SAFETY: the header's rules.
    unsafe { Shared::free(context) }
}

/// One line about the latest failure of the context or any of its handles. The next one replaces it.
///
/// If a callback stops a call after a call of its own failed, the line is about that one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_context_message(
    context: *const perfcore_context,
) -> *const c_char {
    // SAFETY: the header's rules.
    let context = unsafe { context.as_ref() };
    context.map_or(c"`context` is null".as_ptr(), |context| context.message.as_ptr().cast())
}

/// Gives the bytes that count against the limit now, and the most that ever did.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_context_memory(
    context: *const perfcore_context,
    used: *mut usize,
    peak: *mut usize,
) -> perfcore_status {
    checked!(context, {
        let meter = context.meter.map(|meter| meter.as_ref());
        let (held, most) = meter.map_or((0, 0), |meter| (meter.held.get(), meter.peak.get()));
        raw::output(used, context.heap.used().max(held), "used")?;
        raw::output(peak, context.heap.peak().max(most), "peak").map(drop)
    })
}

/// What a handle points to.
pub(crate) trait Object {
    fn context(&self) -> &perfcore_context;
}

/// Runs a call on a handle, and leaves the message of a failure in its context.
///
/// # Safety
///
/// As for [`Shared::from_handle`].
pub(crate) unsafe fn call<T: Object>(
    handle: *const T,
    body: impl FnOnce(&Shared<T>) -> Outcome,
) -> perfcore_status {
    // SAFETY: the caller's promise is passed on.
    match unsafe { Shared::from_handle(handle) } {
        Some(object) => object.context().run(|| body(&object)),
        None => PERFCORE_INVALID_ARGUMENT,
    }
}

/// Defines the body of an exported function as a [`call`]. Its arguments are valid by the rules at
/// the top of the header, which is the reason for every unsafe operation in it.
macro_rules! checked {
    ($handle:ident, $body:expr) => {{
        // SAFETY: see the macro.
        unsafe { $crate::context::call($handle, |$handle| $body) }
    }};
}
pub(crate) use checked;
