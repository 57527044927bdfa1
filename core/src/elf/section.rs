//! Sections, and their contents.

use object::elf::{self, CompressionType};

use super::{DECOMPRESSED_LIMIT, Elf};
use crate::bytes::{Bytes, until_nul};
use crate::collections::Vec;
use crate::{Endian, Error, FileOffset, LinkAddress, Result, decompress};

/// No section that matters has a longer name, and a bound keeps searches linear.
const NAME_LIMIT: usize = 256;

/// A section header.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    pub(super) name: u32,
    /// One of the `SHT_*` constants.
    pub kind: elf::SectionType,
    /// A set of `SHF_*` constants.
    pub flags: elf::SectionFlags,
    /// Where it starts in memory.
    pub address: LinkAddress,
    /// Where it starts in the file.
    pub offset: FileOffset,
    /// Its length, as stored.
    pub size: u64,
    /// The index of a related section.
    pub link: u32,
    /// For relocations, the index of the section that they apply to.
    pub info: u32,
    /// The alignment of its address.
    pub align: u64,
}

impl Section {
    /// Whether it is in memory while the code runs.
    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    /// Whether it is loaded as code.
    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.flags.contains(elf::SHF_EXECINSTR)
    }

    /// Whether this file holds its bytes. A separate debug file holds no code, for example.
    pub fn has_contents(&self) -> bool {
        self.kind != elf::SHT_NOBITS && self.size != 0
    }

    /// The address after its last byte.
    pub fn end(&self) -> LinkAddress {
        LinkAddress(self.address.0.saturating_add(self.size))
    }
}

impl Elf<'_> {
    /// Every section, in order of its index.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    /// The name of one of this file's sections.
    pub fn section_name(&self, section: &Section) -> &[u8] {
        let rest = self.section_names.get(section.name as usize..).unwrap_or_default();
        until_nul(&rest[..rest.len().min(NAME_LIMIT)])
    }

    /// The first section with this name that has contents, whatever its type. `.debug_*` also finds
    /// the older compressed form, `.zdebug_*`.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.section_index(name).map(|index| &self.sections[index])
    }

    /// The index of the section that [`section`](Self::section) finds.
    pub fn section_index(&self, name: &str) -> Option<usize> {
        let debug_suffix = name.as_bytes().strip_prefix(b".debug");
        self.sections.iter().position(|section| {
            let found = self.section_name(section);
            let compressed =
                debug_suffix.is_some() && found.strip_prefix(b".zdebug") == debug_suffix;
            section.has_contents() && (found == name.as_bytes() || compressed)
        })
    }

    /// A section's contents, decompressed.
    pub fn section_bytes(&self, section: &Section) -> Result<Vec<u8>> {
        if !section.has_contents() {
            return Ok(Vec::new(&self.heap));
        }
        let stored =
            self.source.read_vec(&self.heap, section.offset.0, section.size, "an ELF section")?;
        let (header, mut bytes);
        if section.flags.contains(elf::SHF_COMPRESSED) {
            bytes = Bytes::new(&stored, self.header.endian);
            header = self.read_compression_header(&mut bytes);
        } else if self.section_name(section).starts_with(b".zdebug") {
            bytes = Bytes::new(stored.strip_prefix(b"ZLIB").unwrap_or_default(), Endian::Big);
            header = bytes.u64().map(|size| (elf::ELFCOMPRESS_ZLIB, size));
        } else {
            return Ok(stored);
        }
        let (kind, size) = header.ok_or(Error::Corrupt("a compressed ELF section"))?;
        let limit = usize::try_from(size).ok().filter(|&size| size <= DECOMPRESSED_LIMIT);
        let limit = limit.ok_or(Error::OverLimit("a compressed ELF section"))?;
        match kind {
            elf::ELFCOMPRESS_ZLIB => decompress::zlib(&self.heap, bytes.rest(), limit),
            elf::ELFCOMPRESS_ZSTD => decompress::decompress(&self.heap, bytes.rest(), limit),
            _ => Err(Error::Unsupported("the compression of an ELF section")),
        }
    }

    /// The type and the size take a word each, as does the alignment after them.
    fn read_compression_header(&self, bytes: &mut Bytes<'_>) -> Option<(CompressionType, u64)> {
        let kind = CompressionType(bytes.split(self.header.word_size)?.u32()?);
        let (size, _alignment) = (self.read_word(bytes)?, self.read_word(bytes)?);
        Some((kind, size))
    }
}
