//! Parts of a binary. Large ones stay in the file, where the locator can keep it open.

use crate::arch::ArchInfo;
use crate::collections::Vec;
use crate::elf::Elf;
use crate::symbols::Window;
use crate::{FileOffset, LinkAddress, Result, Source};

/// Copying this much costs less than keeping a file open.
const SMALL: u64 = 256 * 1024;

/// Bytes that are at hand, and the address of the first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mapped<'a> {
    /// Where they start.
    pub address: u64,
    /// The bytes.
    pub bytes: &'a [u8],
}

impl<'a> Mapped<'a> {
    /// The bytes from `address` on.
    pub(super) fn from(&self, address: u64) -> Option<&'a [u8]> {
        self.bytes.get(usize::try_from(address.checked_sub(self.address)?).ok()?..)
    }
}

/// Bytes at a link-time address.
#[derive(Debug)]
pub(super) struct Region {
    pub address: u64,
    contents: RegionBytes,
}

#[derive(Debug)]
enum RegionBytes {
    Copied(Vec<u8>),
    InFile { offset: u64, len: u64 },
}

impl Region {
    pub fn copied(address: u64, bytes: Vec<u8>) -> Region {
        Region { address, contents: RegionBytes::Copied(bytes) }
    }

    /// Up to `len` bytes from `address` on, as far as the end of their segment.
    pub fn loaded(elf: &Elf<'_>, address: u64, len: u64, may_stay: bool) -> Result<Region> {
        Ok(match elf.extent_of(LinkAddress(address), len) {
            Some((FileOffset(offset), len)) if may_stay && len > SMALL => {
                Region { address, contents: RegionBytes::InFile { offset, len } }
            }
            _ => Region::copied(address, elf.read_loaded(LinkAddress(address), len)?),
        })
    }

    /// `None` if the bytes stayed in the file.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.contents {
            RegionBytes::Copied(bytes) => Some(bytes),
            RegionBytes::InFile { .. } => None,
        }
    }

    pub fn size(&self) -> u64 {
        match &self.contents {
            RegionBytes::Copied(bytes) => bytes.len() as u64,
            RegionBytes::InFile { len, .. } => *len,
        }
    }

    /// Fills as much of `buffer` as there are bytes from `address` on, and returns how much.
    pub fn read(&self, file: Option<&dyn Source>, address: u64, buffer: &mut [u8]) -> usize {
        let read = address.checked_sub(self.address).and_then(|at| match &self.contents {
            RegionBytes::Copied(bytes) => bytes.read_at(at, buffer).ok(),
            RegionBytes::InFile { offset, len } => {
                Window::new(file?, *offset, *len).read_at(at, buffer).ok()
            }
        });
        read.unwrap_or(0)
    }
}

/// The executable segments of a binary, or its others.
#[derive(Debug)]
pub(super) struct CodeRegions(pub Vec<Region>);

impl CodeRegions {
    /// Linkers make one or two. The limit keeps overlapping ones from multiplying the file.
    const LIMIT: usize = 8;

    pub fn load(elf: &Elf<'_>, executable: bool, may_stay: bool) -> Result<Self> {
        let mut regions = Vec::new(elf.heap());
        for load in elf.loads().filter(|load| load.executable == executable).take(Self::LIMIT) {
            regions.push(Region::loaded(elf, load.address.0, load.file_size, may_stay)?)?;
        }
        Ok(CodeRegions(regions))
    }
}

/// A binary's instructions, ready to read.
#[derive(Clone, Copy)]
pub(super) struct MachineCode<'a> {
    pub arch: &'static ArchInfo,
    pub regions: &'a [Region],
    pub file: Option<&'a dyn Source>,
    /// Stands in for the regions, where the code is loaded.
    pub mapped: Mapped<'a>,
}

impl MachineCode<'_> {
    /// The bytes from `address` on, with zeros past the end of the code. `None` outside it.
    pub fn read<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(address, &mut bytes).then_some(bytes)
    }

    /// The same, but what lies past the end of the code is left as it is.
    pub fn fill(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.mapped.from(address).is_some_and(|rest| rest.read_at(0, buffer).is_ok_and(|it| it > 0))
            || self.regions.iter().any(|region| region.read(self.file, address, buffer) > 0)
    }

    pub fn word(&self, address: u64) -> Option<u32> {
        self.read(address).map(u32::from_le_bytes)
    }
}
