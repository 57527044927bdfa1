//! Where and how a recording was made.

use core::ffi::{c_char, c_void};
use core::ptr::null;

use perfcore_core::Endian;
use perfcore_core::collections::Vec;
use perfcore_core::format::Feature;

use super::perfcore_session;
use crate::context::checked;
use crate::raw;
use crate::status::{Failure, PERFCORE_END, PERFCORE_UNSUPPORTED, perfcore_status};

/// The usual feature sections. What the recording does not tell is empty or 0.
#[repr(C)]
pub struct perfcore_header {
    /// `sizeof` this struct in the library.
    pub size: usize,
    /// The name of the machine.
    pub hostname: *const c_char,
    /// As `uname -r` prints it.
    pub os_release: *const c_char,
    /// As `uname -m` prints it.
    pub arch: *const c_char,
    /// The version of the recorder.
    pub version: *const c_char,
    /// The name of the processor.
    pub cpu_description: *const c_char,
    /// Its maker and model, such as "GenuineIntel,6,85,7".
    pub cpu_id: *const c_char,
    /// The recorder's command line, and then a null.
    pub arguments: *const *const c_char,
    /// Its number of words.
    pub argument_count: usize,
    /// Whether the recording is big-endian, and with it the bytes of each feature section.
    pub is_big_endian: bool,
    /// The processors that the machine has room for.
    pub cpus_available: u32,
    /// Those that were online.
    pub cpus_online: u32,
    /// The bytes of its memory.
    pub memory: u64,
    /// The time of the first sample, in nanoseconds.
    pub first_time: u64,
    /// That of the last.
    pub last_time: u64,
}

/// A header, with the array that it points to.
pub(super) type Header = (perfcore_header, Vec<*const c_char>);

/// Gives what the recording has told of itself so far. The struct lasts until the next such call.
///
/// A file that is fed tells it last, so ask after `perfcore_session_finish`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_header(
    session: *mut perfcore_session,
    header: *mut *const perfcore_header,
) -> perfcore_status {
    checked!(session, {
        let header = raw::output(header, null(), "header")?;
        session.with_metadata(|metadata| {
            let (mut catalog, mut words) = (session.catalog.borrow_mut(), Vec::new(session.heap()));
            for word in metadata.command_line() {
                words.push(catalog.string(word)?)?;
            }
            words.push(null())?;
            let mut text = |feature| catalog.string(metadata.text(feature).unwrap_or_default());
            let (cpus_available, cpus_online) = metadata.cpu_counts().unwrap_or_default();
            let (first_time, last_time) = metadata.sample_times().unwrap_or_default();
            let new = perfcore_header {
                size: size_of::<perfcore_header>(),
                hostname: text(Feature::HOSTNAME)?,
                os_release: text(Feature::OSRELEASE)?,
                arch: text(Feature::ARCH)?,
                version: text(Feature::VERSION)?,
                cpu_description: text(Feature::CPUDESC)?,
                cpu_id: text(Feature::CPUID)?,
                arguments: words.as_ptr(),
                argument_count: words.len() - 1,
                is_big_endian: metadata.endian() == Endian::Big,
                cpus_available,
                cpus_online,
                memory: metadata.total_memory().unwrap_or(0),
                first_time,
                last_time,
            };
            *header = &session.header.borrow_mut().insert((new, words)).0;
            Ok(())
        })
    })
}

/// Gives the bytes of the feature section with perf's `HEADER_` number, or `PERFCORE_END` if there is
/// none so far. They may be unaligned, and last until the session reads on.
///
/// A large section that perfcore has no use for is not kept, and gives `PERFCORE_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_feature(
    session: *mut perfcore_session,
    number: u32,
    bytes: *mut *const c_void,
    size: *mut usize,
) -> perfcore_status {
    const ABSENT: Failure = Failure::Fixed(PERFCORE_END, "the recording has no such feature");
    checked!(session, {
        let (bytes, size) = (raw::output(bytes, null(), "bytes")?, raw::output(size, 0, "size")?);
        let feature = Feature(u8::try_from(number).map_err(|_| ABSENT)?);
        session.with_metadata(|metadata| {
            if metadata.has_dropped(feature) {
                let message = "this feature was too large to keep; read it from the file";
                return Err(Failure::Fixed(PERFCORE_UNSUPPORTED, message));
            }
            let section = metadata.feature(feature).ok_or(ABSENT)?;
            (*bytes, *size) = (section.as_ptr().cast(), section.len());
            Ok(())
        })
    })
}
