//! Notes, which hold the build ID.

use object::elf;

use super::Elf;
use crate::bytes::Bytes;
use crate::{BuildId, Endian, Result};

/// Real files have a few small groups of notes. Hostile ones may list the same bytes many times.
const GROUP_LIMIT: usize = 64;
const GROUP_SIZE_LIMIT: u64 = 1 << 16;

impl Elf<'_> {
    /// The GNU build ID.
    pub fn build_id(&self) -> Result<Option<BuildId>> {
        let sections = self.sections.iter().filter(|section| section.kind == elf::SHT_NOTE);
        let segments = self.segments.iter().filter(|segment| segment.kind == elf::PT_NOTE);
        let groups = sections
            .map(|section| (section.offset.0, section.size, section.align))
            .chain(segments.map(|segment| (segment.offset.0, segment.file_size, segment.align)));
        for (offset, size, align) in groups.take(GROUP_LIMIT) {
            let Some(left) = self.source.size().checked_sub(offset) else { continue };
            let size = size.min(left).min(GROUP_SIZE_LIMIT);
            let notes = self.source.read_vec(&self.heap, offset, size, "an ELF note")?;
            if let Some(id) = search(&notes, self.header.endian, if align == 8 { 8 } else { 4 }) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}

/// The build ID among bare notes, such as `/sys/kernel/notes` holds.
pub fn build_id_in_notes(notes: &[u8], endian: Endian) -> Option<BuildId> {
    search(notes, endian, 4)
}

fn search(notes: &[u8], endian: Endian, align: usize) -> Option<BuildId> {
    let mut bytes = Bytes::new(notes, endian);
    let padding = |bytes: &Bytes<'_>| (notes.len() - bytes.rest().len()).wrapping_neg() % align;
    loop {
        let (name_len, contents_len, kind) = (bytes.u32()?, bytes.u32()?, bytes.u32()?);
        let name = bytes.take(name_len)?;
        bytes.take(padding(&bytes))?;
        let contents = bytes.take(contents_len)?;
        if name == b"GNU\0" && elf::NoteType(kind) == elf::NT_GNU_BUILD_ID {
            return BuildId::new(contents);
        }
        bytes.take(padding(&bytes))?;
    }
}
