//! POSIX extended regular expressions, as Linux perf takes them, by the C library's own matcher.

use std::ffi::CString;

/// A compiled expression.
pub struct Pattern(Box<libc::regex_t>);

// SAFETY: POSIX lets any number of threads match against one compiled expression.
unsafe impl Sync for Pattern {}

impl Pattern {
    /// `None` if the expression is malformed.
    pub fn new(expression: &str) -> Option<Pattern> {
        let text = CString::new(expression).ok()?;
        // SAFETY: a `regex_t` may be all zeros, and the call fills it in from a C string.
        unsafe {
            let mut compiled: Box<libc::regex_t> = Box::new(std::mem::zeroed());
            let flags = libc::REG_EXTENDED | libc::REG_NOSUB;
            (libc::regcomp(&raw mut *compiled, text.as_ptr(), flags) == 0)
                .then(|| Pattern(compiled))
        }
    }

    /// Whether it matches anywhere in `name`.
    pub fn is_in(&self, name: &[u8]) -> bool {
        CString::new(name).is_ok_and(|name| {
            // SAFETY: the expression is compiled, the name is a C string, and no match is stored.
            unsafe {
                libc::regexec(&raw const *self.0, name.as_ptr(), 0, std::ptr::null_mut(), 0) == 0
            }
        })
    }
}

impl Drop for Pattern {
    fn drop(&mut self) {
        // SAFETY: it was compiled, and is not used again.
        unsafe { libc::regfree(&raw mut *self.0) };
    }
}
