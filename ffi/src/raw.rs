//! Checks a caller's pointers, as far as that is possible.
//!
//! Each function is safe if its pointer is null, or is what the header asks for.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;

use perfcore_core::Error;

use crate::status::{Failure, Outcome, PERFCORE_UNSUPPORTED};

fn check<T>(start: *const T, len: usize, name: &'static str) -> Outcome {
    let fits = len <= isize::MAX as usize / size_of::<T>();
    if !start.is_null() && start.is_aligned() && fits { Ok(()) } else { Err(Failure::Null(name)) }
}

/// An empty array may be null.
pub(crate) unsafe fn array<'a, T>(
    start: *const T,
    len: usize,
    name: &'static str,
) -> Outcome<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    // SAFETY: see the module.
    check(start, len, name).map(|()| unsafe { core::slice::from_raw_parts(start, len) })
}

pub(crate) unsafe fn bytes<'a>(
    start: *const c_void,
    len: usize,
    name: &'static str,
) -> Outcome<&'a [u8]> {
    // SAFETY: see the module.
    unsafe { array(start.cast(), len, name) }
}

/// Room for `len` results, which need not be initialised.
pub(crate) unsafe fn outputs<'a, T>(
    start: *mut T,
    len: usize,
    name: &'static str,
) -> Outcome<&'a mut [MaybeUninit<T>]> {
    if len == 0 {
        return Ok(&mut []);
    }
    // SAFETY: see the module.
    check(start, len, name).map(|()| unsafe { core::slice::from_raw_parts_mut(start.cast(), len) })
}

/// Room for one result, which holds `initial` if the call fails.
pub(crate) unsafe fn output<'a, T>(
    place: *mut T,
    initial: T,
    name: &'static str,
) -> Outcome<&'a mut T> {
    // SAFETY: see the module.
    Ok(unsafe { outputs(place, 1, name) }?[0].write(initial))
}

pub(crate) unsafe fn optional_text<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: see the module.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

pub(crate) unsafe fn text<'a>(text: *const c_char, name: &'static str) -> Outcome<&'a [u8]> {
    // SAFETY: see the module.
    unsafe { optional_text(text) }.ok_or(Failure::Null(name))
}

/// A struct that a caller fills in, and that may grow.
///
/// # Safety
///
/// It starts with its size as a `usize`, and all zeros are a valid value. It must not end in
/// padding on any target, or the size would not show whether a caller has the next field.
pub(crate) unsafe trait Extensible: Sized {
    /// Its size when it was first released. Set this when the first field is added.
    const FIRST_SIZE: usize = size_of::<Self>();
}

/// A copy of the caller's struct, in which the fields that the caller lacks are zero. All are zero
/// if the pointer is null.
pub(crate) unsafe fn options<T: Extensible>(given: *const T) -> Outcome<T> {
    let mut copy = MaybeUninit::<T>::zeroed();
    if !given.is_null() {
        // SAFETY: see the module and the trait.
        let size = unsafe { array(given.cast::<usize>(), 1, "options") }?[0];
        if !(T::FIRST_SIZE..=4096).contains(&size) {
            return Err(Failure::invalid("set the `size` of a struct to its sizeof"));
        }
        let (given, known) = (given.cast::<u8>(), size.min(size_of::<T>()));
        // SAFETY: the caller's struct has `size` bytes, and the copy at least `known`.
        let newer = unsafe {
            given.copy_to_nonoverlapping(copy.as_mut_ptr().cast(), known);
            array(given.add(known), size - known, "options")?
        };
        if newer.iter().any(|&byte| byte != 0) {
            let message = "a field is set that only a newer libperfcore knows";
            return Err(Failure::Fixed(PERFCORE_UNSUPPORTED, message));
        }
    }
    // SAFETY: see the trait.
    Ok(unsafe { copy.assume_init() })
}

/// The same for a struct that has no defaults.
pub(crate) unsafe fn required<T: Extensible>(given: *const T, name: &'static str) -> Outcome<T> {
    // SAFETY: see the module.
    check(given, 1, name).and_then(|()| unsafe { options(given) })
}

pub(crate) fn known_flags(flags: u32, known: u32) -> Outcome<u32> {
    if flags & !known == 0 {
        Ok(flags)
    } else {
        Err(Failure::invalid("`flags` has an unknown bit"))
    }
}

/// What a callback's return value means.
pub(crate) fn go_on(returned: c_int) -> Result<(), Error> {
    if returned == 0 { Ok(()) } else { Err(Error::Stopped) }
}
