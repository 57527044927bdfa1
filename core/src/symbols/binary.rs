//! Names addresses in one ELF file, with no process or recording around it.

use super::describe::Details;
use super::location::Site;
use super::{Accept, Locator, Miss, Placement, Request, Symbolizer, Want, image};
use crate::bytes::file_name;
use crate::collections::Vec;
use crate::elf::Elf;
use crate::module::{Frame, Inode, ModuleId, ModuleKind, Modules};
use crate::{AddressRole, BuildId, Error, Heap, LinkAddress, Result};

/// Which file is meant. One of the three is enough.
#[derive(Clone, Copy, Debug, Default)]
pub struct BinaryFile<'a> {
    /// Where it is, and so where its debug file may be.
    pub path: &'a [u8],
    /// Its contents. Without them, a locator is asked.
    pub bytes: Option<&'a [u8]>,
    /// The ID that it must have.
    pub build_id: Option<BuildId>,
}

/// What the numbers are that stand for places in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressKind {
    /// Link-time addresses, as `nm` shows them.
    Linked,
    /// File offsets, as frames have them.
    FileOffset,
}

/// A caller's locator, with the binary that the caller gave in front of it.
pub(super) struct Files<'a> {
    bytes: Option<&'a [u8]>,
    others: &'a mut dyn Locator,
}

impl Locator for Files<'_> {
    fn search(&mut self, request: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>> {
        if request.want != Want::Binary {
            return self.others.search(request, accept);
        }
        if let Some(bytes) = self.bytes {
            return accept(&bytes).map(|_| None);
        }
        let mut is_found = false;
        let held_back = self.others.search(request, &mut |file| {
            is_found = accept(file)?;
            Ok(is_found)
        })?;
        // No code is needed, so a debug file with the same ID will do.
        if !is_found && request.build_id.is_some() {
            self.others.search(&Request { want: Want::DebugFile, ..*request }, accept)?;
        }
        Ok(held_back)
    }
}

/// One ELF file, whose tables are read as far as its addresses call for.
///
/// It is a [`Symbolizer`] with one module, so it finds the same files and names as a session does.
pub struct Binary<'a> {
    pub(super) symbolizer: Symbolizer,
    pub(super) modules: Modules,
    pub(super) id: ModuleId,
    pub(super) files: Files<'a>,
    /// Leads from the caller's numbers to link-time addresses.
    pub(super) placement: Placement,
    /// The strings that were given out, each ended by a zero. The first is the empty one.
    pub(super) text: Vec<u8>,
}

/// Adds a string to such text, and returns where it starts.
pub(super) fn append(text: &mut Vec<u8>, string: &[u8]) -> Result<usize> {
    let start = text.len();
    text.reserve(string.len() + 1)?;
    text.extend_from_slice(string)?;
    text.push(0).map(|()| start)
}

impl<'a> Binary<'a> {
    /// Finds and checks the file, or says why there is none. `locator` finds its debug files.
    pub fn open(
        heap: &Heap,
        wanted: BinaryFile<'a>,
        kind: AddressKind,
        locator: &'a mut dyn Locator,
    ) -> Result<core::result::Result<Self, Miss>> {
        let BinaryFile { path, bytes, build_id } = wanted;
        let mut modules = Modules::new(heap);
        modules.has_link_addresses = true;
        let id =
            modules.add(ModuleKind::File(Inode::default()), path, file_name(path), build_id)?;
        let mut files = Files { bytes, others: locator };
        let request = Request::new(&modules, id, Want::Binary);
        let found = image::find(heap, &mut files, &request, |binary| {
            Ok(Some((place(binary, kind)?, binary.build_id()?)))
        });
        let (placement, found_id) = match found? {
            Ok(found) => found,
            Err(miss) => return Ok(Err(miss)),
        };
        // The file is opened again for each table, and must then be the same build.
        found_id.map(|found| modules.list_build_id(path, found)).transpose()?;
        let (symbolizer, text) = (Symbolizer::new(heap), Vec::filled(heap, 1, 0)?);
        Ok(Ok(Binary { symbolizer, modules, id, files, placement, text }))
    }

    /// Whether names are demangled, which they are at first. Set it before any is asked for.
    pub fn set_demangling(&mut self, demangles: bool) {
        self.symbolizer.set_demangling(demangles);
    }

    /// As [`Symbolizer::describe`]. The numbers of strings are positions in [`text`](Self::text).
    #[inline(always)]
    pub fn describe(
        &mut self,
        address: u64,
        details: Details,
        mut visit: impl FnMut(Site<usize>, u64) -> Result<()>,
    ) -> Result<Option<&Miss>> {
        let Some(address) = self.placement.address(address) else {
            return visit(Site::default(), 0).map(|()| Some(&Miss::NoSymbol));
        };
        let frame = self.frame(address);
        let store = &mut |string: &[u8]| append(&mut self.text, string);
        self.symbolizer.describe((&mut self.files, &self.modules), frame, details, store, visit)
    }

    /// As [`Symbolizer::prefetch`].
    #[inline(always)]
    pub fn prefetch(&self, addresses: &[u64], details: Details) {
        let placed = addresses.iter().filter_map(|&address| self.placement.address(address));
        self.symbolizer.prefetch(self.id, placed.map(|address| address.0), details);
    }

    pub(super) fn frame(&self, address: LinkAddress) -> Frame {
        Frame { module: self.id, offset: address.0, role: AddressRole::ProgramCounter }
    }

    /// The strings so far, each ended by a zero.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// What has read the tables, and knows what they lacked.
    pub(crate) fn symbolizer(&self) -> &Symbolizer {
        &self.symbolizer
    }
}

fn place(binary: &Elf<'_>, kind: AddressKind) -> Result<Placement> {
    // The offset of a frame in a kernel module counts from the start of its code.
    if kind == AddressKind::Linked || binary.is_relocatable() {
        return Ok(Placement::Shifted(0));
    }
    let placement = Placement::of_file(binary)?;
    // `eu-strip` leaves the segments of a debug file as they were, but `objcopy` empties them.
    let mut code =
        binary.sections().iter().filter(|section| section.is_code() && section.size != 0);
    let is_placed = |end: LinkAddress| placement.offset(LinkAddress(end.0 - 1)).is_some();
    if binary.lacks_code() && !code.all(|section| is_placed(section.end())) {
        return Err(Error::NotThisFormat(
            "a binary, but only its debug file, which does not tell file offsets",
        ));
    }
    Ok(placement)
}
