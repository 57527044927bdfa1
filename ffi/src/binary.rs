//! Single files, with no session.

pub mod options;

pub mod names;

use core::ffi::c_void;

use perfcore_core::decompress::decompress_to;
use perfcore_core::symbols::with_elf;

use crate::context::{checked, perfcore_context};
use crate::raw;
use crate::status::{Failure, PERFCORE_BUFFER_TOO_SMALL, perfcore_status};

/// The most bytes of a build ID that a recording holds. A longer ID is cut to this.
pub const PERFCORE_BUILD_ID_SIZE: usize = 20;

/// Decompresses a gzip, xz or zstd file, such as a kernel module, into `buffer`.
///
/// `length` gets the decompressed length, also with `PERFCORE_BUFFER_TOO_SMALL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_decompress(
    context: *mut perfcore_context,
    bytes: *const c_void,
    size: usize,
    buffer: *mut c_void,
    capacity: usize,
    length: *mut usize,
) -> perfcore_status {
    checked!(context, {
        let length = raw::output(length, 0, "length")?;
        let buffer = raw::outputs(buffer.cast::<u8>(), capacity, "buffer")?;
        let mut total = 0usize;
        decompress_to(&context.heap, raw::bytes(bytes, size, "bytes")?, &mut |piece| {
            let room = buffer.get_mut(total..).unwrap_or_default();
            room.iter_mut().zip(piece).for_each(|(slot, &byte)| _ = slot.write(byte));
            total = total.saturating_add(piece.len());
            Ok(())
        })?;
        *length = total;
        let message = "the buffer is smaller than the decompressed file";
        (total <= capacity).then_some(()).ok_or(Failure::Fixed(PERFCORE_BUFFER_TOO_SMALL, message))
    })
}

/// Reads the GNU build ID of an ELF file, which may be compressed. `length` gets 0 if it has none.
///
/// `id` has room for `PERFCORE_BUILD_ID_SIZE` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_build_id(
    context: *mut perfcore_context,
    bytes: *const c_void,
    size: usize,
    id: *mut u8,
    length: *mut usize,
) -> perfcore_status {
    checked!(context, {
        let length = raw::output(length, 0, "length")?;
        let id = raw::output(id.cast(), [0; PERFCORE_BUILD_ID_SIZE], "id")?;
        with_elf(&context.heap, &raw::bytes(bytes, size, "bytes")?, &mut |elf| {
            if let Some(found) = elf.build_id()? {
                *length = found.as_bytes().len();
                id[..*length].copy_from_slice(found.as_bytes());
            }
            Ok(true)
        })?;
        Ok(())
    })
}
