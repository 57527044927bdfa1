//! ELF images, read in pieces from a [`Source`].
//!
//! Word size and byte order are dealt with here, so that nothing above this module is generic.

mod digest;
mod dynamic;
mod entries;
mod headers;
mod layout;
mod notes;
mod relocation;
mod section;
mod symbol;

pub use entries::FunctionEntry;
pub use notes::build_id_in_notes;
pub use relocation::Relocation;
pub use section::Section;
pub use symbol::{Symbol, SymbolTable};

use object::elf;

use crate::collections::Vec;
use crate::{Arch, Endian, Error, FileOffset, Heap, LinkAddress, Result, Source};

/// The first bytes of every ELF file.
pub const MAGIC: [u8; 4] = elf::ELFMAG;

/// The most that a compressed file or section may grow to.
pub(crate) const DECOMPRESSED_LIMIT: usize = 1 << 30;

/// What the file header says.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// The architecture of the code.
    pub arch: Arch,
    /// The byte order of the file.
    pub endian: Endian,
    /// 4 or 8.
    pub word_size: u8,
    /// One of the `ET_*` constants.
    pub kind: elf::FileType,
    /// Where the program starts. The Thumb bit is left in.
    pub entry: LinkAddress,
}

/// A program header.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// One of the `PT_*` constants.
    pub kind: elf::ProgramType,
    /// Whether it is mapped as code.
    pub executable: bool,
    /// Where it starts in the file.
    pub offset: FileOffset,
    /// Where it starts in memory.
    pub address: LinkAddress,
    /// How many of its bytes are in the file.
    pub file_size: u64,
    /// The alignment of its contents.
    pub align: u64,
}

impl Segment {
    /// The address of `offset`, if the segment holds it.
    pub fn address_of(&self, offset: FileOffset) -> Option<LinkAddress> {
        let inside = offset.0.checked_sub(self.offset.0).filter(|&at| at < self.file_size)?;
        self.address.0.checked_add(inside).map(LinkAddress)
    }

    /// The file offset of `address`, if the segment holds it.
    pub fn offset_of(&self, address: LinkAddress) -> Option<FileOffset> {
        let inside = address.0.checked_sub(self.address.0).filter(|&at| at < self.file_size)?;
        self.offset.0.checked_add(inside).map(FileOffset)
    }
}

/// An ELF file whose headers have been read.
///
/// A relocatable file is taken for a kernel module: its sections get the addresses that the kernel
/// would give them if its code began at 0, and each of them counts as a loaded segment.
pub struct Elf<'a> {
    heap: Heap,
    source: &'a dyn Source,
    header: Header,
    segments: Vec<Segment>,
    sections: Vec<Section>,
    section_names: Vec<u8>,
    /// The dynamic symbols, if there are no sections to find them by.
    exported: Option<SymbolTable>,
    /// Whether the file ends before its section table does.
    pub(crate) is_cut: bool,
    /// Whether some of a module's code follows stubs that the kernel adds, so that the file does
    /// not tell its address.
    pub(crate) has_unplaced_code: bool,
    /// Where the image starts in a locator's file, unless it had to be decompressed.
    pub(crate) offset_in_file: Option<u64>,
}

impl<'a> Elf<'a> {
    /// Reads the headers. A file whose section table is missing or cut off has no sections.
    pub fn parse(heap: &Heap, source: &'a dyn Source) -> Result<Self> {
        let mut elf = headers::parse(heap, source)?;
        if elf.is_relocatable() {
            elf.lay_out_as_module()?;
        } else if elf.sections.is_empty() && !elf.is_cut {
            elf.exported = match elf.read_dynamic_segment() {
                Err(Error::Truncated(_)) => None,
                read => read?,
            };
        }
        Ok(elf)
    }

    /// Notes that the image lies as it is in a locator's file, from `offset` on.
    pub(crate) fn found_at(self, offset: u64) -> Self {
        Elf { offset_in_file: Some(offset), ..self }
    }

    /// The heap that holds what is read.
    pub fn heap(&self) -> &Heap {
        &self.heap
    }

    /// The file's bytes.
    pub fn source(&self) -> &'a dyn Source {
        self.source
    }

    /// What the file header says.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Whether this is an object file, as kernel modules are.
    pub fn is_relocatable(&self) -> bool {
        self.header.kind == elf::ET_REL
    }

    /// Every program header.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The segments that are loaded.
    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// Where in the file the byte at `address` is, and how many of `len` bytes its segment holds.
    pub fn extent_of(&self, address: LinkAddress, len: u64) -> Option<(FileOffset, u64)> {
        self.loads().find_map(|segment| {
            let offset = segment.offset_of(address)?;
            Some((offset, len.min(segment.file_size - (offset.0 - segment.offset.0))))
        })
    }

    /// Up to `len` bytes from `address` on, as far as the end of their segment. Empty if the file
    /// holds nothing for that address.
    pub fn read_loaded(&self, address: LinkAddress, len: u64) -> Result<Vec<u8>> {
        let Some((offset, len)) = self.extent_of(address, len) else {
            return Ok(Vec::new(&self.heap));
        };
        self.source.read_vec(&self.heap, offset.0, len, "an ELF segment")
    }
}

/// The whole items of a table of raw ELF structures.
fn items<T: object::Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(items, _)| items)
}
