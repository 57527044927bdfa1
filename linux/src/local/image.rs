//! A program or library, read through the program headers that its loader has mapped.

use std::ops::Range;

use perfcore_core::unwind::local::{FrameTable, Image, Mapped};

use super::probe::{self, PAGE};

#[cfg(target_pointer_width = "32")]
pub(super) use libc::Elf32_Phdr as Segment;
#[cfg(target_pointer_width = "64")]
pub(super) use libc::Elf64_Phdr as Segment;

/// The flags of a segment. The `libc` crate lacks these and the ELF header for Android.
const PF_X: u32 = 1;
const PF_R: u32 = 4;

/// The start of the ELF header of this machine's class.
#[repr(C)]
struct Header {
    e_ident: [u8; 16],
    /// The type, the machine and the version.
    _kind: [u32; 2],
    _entry: usize,
    e_phoff: usize,
    _shoff: usize,
    _flags: u32,
    _sizes: [u16; 2],
    e_phnum: u16,
}

/// The program headers of an image that is loaded.
#[derive(Clone, Copy)]
pub(super) struct Headers {
    /// Valid for as long as the image stays loaded.
    pub segments: &'static [Segment],
    /// What was added to its link-time addresses.
    pub bias: usize,
}

impl Headers {
    /// From the ELF header at the start of a mapping, if the program headers share its page.
    ///
    /// # Safety
    ///
    /// That page can be read. If it holds such headers, a loader has mapped what they describe.
    #[inline]
    pub unsafe fn at(start: usize) -> Option<Headers> {
        // SAFETY: see the function.
        let header = unsafe { &*std::ptr::with_exposed_provenance::<Header>(start) };
        let (offset, count) = (header.e_phoff, usize::from(header.e_phnum));
        let is_in_page = PAGE.checked_sub(offset)? >= count * size_of::<Segment>();
        if !header.e_ident.starts_with(b"\x7fELF")
            || !is_in_page
            || offset % size_of::<usize>() != 0
        {
            return None;
        }
        let first = std::ptr::with_exposed_provenance(start + offset);
        // SAFETY: they lie in that page.
        let segments: &[Segment] = unsafe { std::slice::from_raw_parts(first, count) };
        let first = segments.iter().find(|it| it.p_type == libc::PT_LOAD)?;
        let bias = start.wrapping_sub(first.p_vaddr.wrapping_sub(first.p_offset) as usize);
        Some(Headers { segments, bias })
    }

    /// The addresses of the segments of one type that have all these flags.
    #[inline]
    pub fn ranges(self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        let segments = self.segments.iter();
        segments.filter(move |it| it.p_type == kind && it.p_flags & flags == flags).map(move |it| {
            let start = self.bias.wrapping_add(it.p_vaddr as usize);
            start..start.wrapping_add(it.p_filesz as usize)
        })
    }

    #[inline]
    pub fn code_ranges(self) -> impl Iterator<Item = Range<usize>> {
        self.ranges(libc::PT_LOAD, PF_X)
    }

    #[inline]
    pub fn code(self, address: usize) -> Option<Range<usize>> {
        self.code_ranges().find(|code| code.contains(&address))
    }

    #[inline]
    fn readable(self, address: usize) -> Option<Mapped<'static>> {
        let range = self.ranges(libc::PT_LOAD, PF_R).find(|it| it.contains(&address))?;
        let start = std::ptr::with_exposed_provenance(range.start);
        // SAFETY: the loader mapped it, and it stays while the image's code is on a stack.
        let bytes = unsafe { std::slice::from_raw_parts(start, range.len()) };
        Some(Mapped { address: range.start as u64, bytes })
    }

    /// The bytes of a segment that lies within a loaded one.
    #[inline]
    fn bytes(self, range: Range<usize>) -> Option<Mapped<'static>> {
        let around = self.readable(range.start)?;
        let bytes = around.bytes[range.start - around.address as usize..].get(..range.len())?;
        Some(Mapped { address: range.start as u64, bytes })
    }

    /// A hash of its build ID and of where it is. It is never 0.
    #[inline]
    fn build_hash(self) -> Option<u64> {
        const BUILD_ID: u32 = 3;
        self.ranges(libc::PT_NOTE, 0).find_map(|notes| {
            let mut rest = self.bytes(notes)?.bytes;
            loop {
                let (header, after) = rest.split_first_chunk::<12>()?;
                let [name_len, len, kind] =
                    [0, 1, 2].map(|at| u32::from_ne_bytes(header.as_chunks().0[at]));
                let (name, after) =
                    after.split_at_checked((name_len as usize).checked_next_multiple_of(4)?)?;
                if kind == BUILD_ID && name == b"GNU\0" {
                    // Linkers make them from hashes, so any part of one is as good as a hash.
                    let id = after.get(..len as usize)?;
                    let [first, last] =
                        [id.first_chunk()?, id.last_chunk()?].map(|it| u64::from_ne_bytes(*it));
                    let place = (self.bias as u64).rotate_left(17);
                    return Some((first.wrapping_mul(3).wrapping_add(last) ^ place).max(1));
                }
                rest = after.get((len as usize).checked_next_multiple_of(4)?..)?;
            }
        })
    }

    /// The value of an entry of the dynamic section.
    pub fn dynamic(self, tag: usize) -> Option<usize> {
        let entries = self.ranges(libc::PT_DYNAMIC, 0).next()?.step_by(2 * size_of::<usize>());
        // SAFETY: the loader has read them too.
        let mut entries = entries.map(|at| unsafe { probe::read::<[usize; 2]>(at) });
        entries.find(|entry| entry[0] == tag).map(|entry| entry[1])
    }
}

/// An image, and the segment of it in which an address was found.
pub struct LoadedImage<'a> {
    pub(super) headers: Headers,
    pub(super) code: Range<usize>,
    pub(super) stays: bool,
    /// Set for the main program.
    pub(super) program: Option<&'a Program>,
}

/// What is known of the main program besides its headers.
pub(super) struct Program {
    pub entry: usize,
    pub unlisted_frames: Option<FrameTable>,
}

impl Image for LoadedImage<'_> {
    fn code(&self) -> Range<usize> {
        self.code.clone()
    }

    #[inline]
    fn identity(&self) -> Option<u64> {
        if self.stays { Some(0) } else { self.headers.build_hash() }
    }

    fn segment(&self, address: u64) -> Option<Mapped<'_>> {
        self.headers.readable(address.try_into().ok()?)
    }

    fn table(&self, kind: u32) -> Option<Mapped<'_>> {
        self.headers.bytes(self.headers.ranges(kind, 0).next()?)
    }

    fn unlisted_frames(&self) -> Option<(&FrameTable, u64)> {
        Some((self.program?.unlisted_frames.as_ref()?, self.headers.bias as u64))
    }

    fn entry(&self) -> u64 {
        self.program.map_or(0, |program| program.entry as u64)
    }
}
