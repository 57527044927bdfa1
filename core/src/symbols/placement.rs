//! From the offset in a frame to the address that symbols and DWARF use.

use crate::collections::{CompactSort, Vec};
use crate::elf::{Elf, Segment};
use crate::module::{ModuleId, ModuleKind, Modules};
use crate::{Error, FileOffset, LinkAddress, Result};

/// How the offsets in one module's frames relate to the addresses in its binary.
#[derive(Debug)]
pub enum Placement {
    /// Offsets are file offsets, and these segments are loaded, in order of their offsets.
    Segments(Vec<Segment>),
    /// Addresses are offsets plus this, with wrapping.
    Shifted(u64),
}

impl Placement {
    /// The placement of module `id`, whose binary is `binary`.
    pub fn new(binary: &Elf<'_>, modules: &Modules, id: ModuleId) -> Result<Self> {
        match modules[id].kind {
            _ if modules.has_link_addresses => Ok(Placement::Shifted(0)),
            // Old recorders name no anchor, and their kernels ran where they were linked.
            ModuleKind::Kernel { anchor_address: 0, .. } | ModuleKind::KernelModule { .. } => {
                Ok(Placement::Shifted(0))
            }
            ModuleKind::Kernel { anchor, anchor_address } => {
                let linked = binary.address_of_symbol(modules.string(anchor))?;
                let linked = linked.ok_or(Error::NotThisFormat("a vmlinux with symbols"))?;
                Ok(Placement::Shifted(linked.0.wrapping_sub(anchor_address)))
            }
            _ => Self::of_file(binary),
        }
    }

    /// The placement of a binary's file offsets.
    pub(super) fn of_file(binary: &Elf<'_>) -> Result<Self> {
        let loads = binary.loads().filter(|segment| segment.file_size != 0);
        let mut loads = Vec::collect(binary.heap(), loads.copied())?;
        loads.sort_compactly_by_key(|segment| (segment.offset, segment.executable));
        Ok(Placement::Segments(loads))
    }

    /// The address of a frame's offset.
    #[inline]
    pub fn address(&self, offset: u64) -> Option<LinkAddress> {
        match self {
            Placement::Segments(loads) => {
                let is_before = |segment: &Segment| segment.offset.0 <= offset;
                // Among a few, a scan is quicker: the processor guesses where it ends.
                let segment = match loads.len() {
                    ..=8 => loads.iter().rfind(|segment| is_before(segment)),
                    _ => loads[..loads.partition_point(is_before)].last(),
                };
                segment?.address_of(FileOffset(offset))
            }
            Placement::Shifted(shift) => Some(LinkAddress(offset.wrapping_add(*shift))),
        }
    }

    /// The offset that a frame at `address` has.
    pub fn offset(&self, address: LinkAddress) -> Option<u64> {
        match self {
            Placement::Segments(loads) => {
                loads.iter().find_map(|segment| segment.offset_of(address)).map(|offset| offset.0)
            }
            Placement::Shifted(shift) => Some(address.0.wrapping_sub(*shift)),
        }
    }
}
