//! Notes in the record of each mapping which build of its file was mapped. The table of build IDs
//! goes by path, which several builds may share, as in two containers.

use perfcore_core::collections::Vec;
use perfcore_core::format::{AttrFlags, Metadata, Mmap, Record, SampleId};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Result};

use crate::locate::HeldFiles;

/// Gets hold of the file of each mapping among `records`, and writes its identity in their place.
/// That is the build ID if there is one and `adds_build_ids` is set, and otherwise a digest.
pub(super) fn identify_mappings(
    held: &mut HeldFiles,
    events: &Metadata,
    adds_build_ids: bool,
    records: &mut [u8],
) -> Result<()> {
    let (mut at, mut changed) = (0, Vec::new(events.heap()));
    while let Some(record) = Record::parse(&records[at..], Endian::NATIVE) {
        let size = record.size();
        changed.clear();
        if let Some(mut mmap) = Mmap::parse(&record) {
            let event = &events.events()[events.event_of(&record).unwrap_or(0)];
            let origin = SampleId::parse_trailer(&record, event.layout()).unwrap_or_default();
            let is_monotonic = event.attr().flags.has(AttrFlags::USE_CLOCKID);
            let identity = held.hold(
                &mmap,
                origin.time.filter(|&time| is_monotonic && time != 0),
                adds_build_ids,
            );
            if mmap.inode != 0 {
                mmap.build_id = identity.build_id.filter(|_| adds_build_ids);
                mmap.inode_generation |= u64::from(identity.digest) << 32;
                let mut out = Encoder::new(&mut changed, Endian::NATIVE);
                out.mmap(record.kind, &mmap, event.layout(), &origin)?;
            }
        }
        // An ID takes the room of the inode.
        if changed.len() == size {
            records[at..][..size].copy_from_slice(&changed);
        }
        at += size;
    }
    Ok(())
}
