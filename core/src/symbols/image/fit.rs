//! Whether a binary can be the file that a recorded mapping was made from.
//!
//! A frame is a file offset, so a file with the same code at other offsets gives wrong names.

use object::elf::ET_EXEC;

use crate::Arch;
use crate::elf::{Elf, Segment};
use crate::module::CodeMapping;

/// The largest page that Android pads segments for.
const LARGEST_PAGE: u64 = 64 << 10;

/// Whether a kernel of this architecture runs `binary`.
pub(super) fn runs_on(binary: &Elf<'_>, kernel: Arch) -> bool {
    let (arch, hosted) = (binary.header().arch, kernel.info().process_archs);
    arch == kernel || hosted.contains(&arch) || hosted.contains(&Arch::Unknown)
}

/// Whether loading `binary` can have led to `mapping`.
pub(super) fn explains(binary: &Elf<'_>, mapping: CodeMapping) -> bool {
    let CodeMapping { start, offset, len } = mapping;
    let end = offset.saturating_add(len);
    let loads = || binary.loads().filter(|segment| segment.file_size != 0);
    let end_of = |segment: &Segment| segment.offset.0.saturating_add(segment.file_size);
    // A recording does not tell the size of its pages, but the mapping is made of whole ones.
    let page = 1 << (start | offset | len | 1 << 30).trailing_zeros();
    let mask = |segment: &Segment| segment.align.clamp(CodeMapping::PAGE_SIZE, page) - 1;
    let first_page = |segment: &Segment| segment.offset.0 & !mask(segment);
    let page_end =
        |segment: &Segment| end_of(segment).saturating_add(mask(segment)) & !mask(segment);

    let is_at_linked_address = |segment: &Segment| {
        segment.address.0.wrapping_sub(segment.offset.0) == start.wrapping_sub(offset)
            && segment.offset.0 < end
            && offset < end_of(segment)
    };
    // A loader first maps the whole image as it would the first segment. And under the personality
    // READ_IMPLIES_EXEC, that segment is executable whatever it holds.
    let is_start_of_image = loads().next().is_some_and(|first| first_page(first) == offset);
    // The kernel joins neighbours that `mprotect` has made alike.
    let ends_with_a_segment = loads().any(|segment| page_end(segment) == end);
    let is_of = |code: &Segment| {
        // `mprotect` and moving code to huge pages leave only parts.
        let is_part = first_page(code) <= offset && end <= page_end(code);
        // Android's loader fills the gap that aligning for larger pages has left.
        let is_padded = code.align > CodeMapping::PAGE_SIZE
            && end.saturating_sub(page_end(code)) <= code.align.min(LARGEST_PAGE);
        let is_longer = first_page(code) == offset && (is_padded || ends_with_a_segment);
        is_start_of_image || is_part || is_longer
    };
    (binary.header().word_size == 8 || start >> 32 == 0)
        && (binary.header().kind != ET_EXEC || loads().any(is_at_linked_address))
        && loads().filter(|segment| segment.executable).any(is_of)
}
