//! Gives a profile's frames addresses again.
//!
//! A frame is a module and an offset, and perf.data wants an address and a mapping. A file goes where
//! it was first seen, in all processes, or else to some free place. Code that is known only by its
//! address stays there, unless later code has taken its place.

use crate::collections::{CompactSort, Vec};
use crate::module::{CodeMapping, Frame, ModuleId, ModuleKind, Modules};
use crate::profile::has_address;
use crate::{Heap, Result};

pub const PAGE_SIZE: u64 = CodeMapping::PAGE_SIZE;

/// The address of a frame that has no place. No mapping holds it.
pub const NOWHERE: u64 = 1;

/// Where one module goes.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The first address.
    pub start: u64,
    /// The frame offset that `start` stands for.
    pub offset: u64,
    pub len: u64,
    /// Whether other code has had its path or its addresses since.
    pub is_replaced: bool,
}

impl Place {
    pub fn address(&self, offset: u64) -> u64 {
        offset.wrapping_sub(self.offset).wrapping_add(self.start)
    }

    fn end(&self) -> u64 {
        self.start.saturating_add(self.len)
    }

    fn overlaps(&self, other: &Place) -> bool {
        self.start < other.end() && other.start < self.end()
    }
}

/// Whether a module's frames are scattered addresses, so that it is mapped page by page.
pub fn is_scattered(kind: ModuleKind) -> bool {
    matches!(
        kind,
        ModuleKind::Unmapped(_) | ModuleKind::Anonymous { .. } | ModuleKind::Generated(_)
    )
}

/// For each module, its place if it has frames.
pub fn places(modules: &Modules, frames: &[Frame], heap: &Heap) -> Result<Vec<Option<Place>>> {
    let mut places = extents(modules, frames, heap)?;
    let mut space = Space { pages: Vec::from_slice(heap, &[0])?, taken: Vec::new(heap) };
    for id in modules.ids() {
        if let Some(place) = places[id.index()] {
            let is_replaced = is_replaced(modules, &places, id);
            places[id.index()] = Some(Place { is_replaced, ..place });
        }
    }
    for frame in frames.iter().filter(|frame| is_scattered(modules[frame.module].kind)) {
        if places[frame.module.index()].is_some_and(|place| !place.is_replaced) {
            let inside = frame.offset.saturating_sub(frame.role.call_adjustment());
            space.pages.extend([inside / PAGE_SIZE, frame.offset / PAGE_SIZE])?;
        }
    }
    space.pages.sort_compactly();

    let mut homeless = Vec::new(heap);
    for id in modules.ids() {
        let Some(place) = &mut places[id.index()] else { continue };
        match modules[id].kind {
            ModuleKind::File(_) => match as_first_mapped(modules, id, *place) {
                Some(first) if space.obstacle(&first).is_none() => {
                    *place = first;
                    space.taken.push(first)?;
                }
                _ => homeless.push(id)?,
            },
            ModuleKind::Vdso { .. } | ModuleKind::KernelFunction => homeless.push(id)?,
            _ if place.is_replaced => homeless.push(id)?,
            kind if is_scattered(kind) => {}
            // Where the kernel hid its addresses, its code seems to start at 0 and be everywhere.
            _ if place.start == 0 => {}
            _ => space.taken.push(*place)?,
        }
    }
    for id in homeless {
        let from = match modules[id].kind {
            ModuleKind::Vdso { low: true } => 1 << 28,
            ModuleKind::KernelModule { .. } | ModuleKind::KernelFunction => 0xffff_ffff_f000_0000,
            _ => 1 << 32,
        };
        let Some(place) = places[id.index()] else { continue };
        places[id.index()] = space.find_room(place, from);
        space.taken.extend(places[id.index()])?;
    }
    Ok(places)
}

/// For each module, the offsets that its frames span, with the address that they had if it is known.
fn extents(modules: &Modules, frames: &[Frame], heap: &Heap) -> Result<Vec<Option<Place>>> {
    let mut places = Vec::filled(heap, modules.ids().len(), None::<Place>)?;
    for frame in frames.iter().filter(|frame| has_address(frame)) {
        let below = frame.offset.saturating_sub(1) & !(PAGE_SIZE - 1);
        let (lowest, base) = match modules[frame.module].kind {
            ModuleKind::Kernel { anchor_address: anchor @ 1.., .. } => {
                (anchor.min(frame.offset), 0)
            }
            ModuleKind::KernelModule { start } => (0, start),
            ModuleKind::Vdso { .. } | ModuleKind::KernelFunction => (0, 0),
            _ => (below, 0),
        };
        let first = Place { start: 0, offset: lowest, len: 0, is_replaced: false };
        let place = places[frame.module.index()].get_or_insert(first);
        let end = place.offset.saturating_add(place.len).max(frame.offset.saturating_add(2));
        place.offset = place.offset.min(lowest);
        place.start = base.wrapping_add(place.offset);
        // The length is odd, so that no reader takes it for a loader's and compares it with the file.
        place.len = (end - place.offset) | 1;
    }
    // Linux perf warns of a hidden kernel if a file does not say where that was.
    for id in modules.ids() {
        if let ModuleKind::Kernel { anchor_address: start @ 1.., .. } = modules[id].kind {
            places[id.index()].get_or_insert(Place {
                start,
                offset: start,
                len: 1,
                is_replaced: false,
            });
        }
    }
    Ok(places)
}

/// The mapping that a file really had, if it holds all the frames.
fn as_first_mapped(modules: &Modules, id: ModuleId, extent: Place) -> Option<Place> {
    let CodeMapping { start, offset, len } = modules.code_mapping(id)?;
    let holds_all = offset <= extent.offset
        && extent.offset.checked_add(extent.len)? <= offset.checked_add(len)?;
    holds_all.then_some(Place { start, offset, len, ..extent })
}

/// Whether perf.data has no field that would tell two files with one path apart.
fn look_alike(modules: &Modules, one: ModuleId, other: ModuleId) -> bool {
    match (
        modules.build_id(one).zip(modules.build_id(other)),
        modules[one].kind,
        modules[other].kind,
    ) {
        (Some((one, other)), ..) => one == other,
        (_, ModuleKind::File(one), ModuleKind::File(other)) => {
            (one.number, one.digest) == (other.number, other.digest)
        }
        _ => true,
    }
}

/// Whether only the stamp tells a file from one that was later at its path.
pub fn has_look_alike(modules: &Modules, id: ModuleId) -> bool {
    modules.mapped_after(id).any(|other| {
        modules[other].path == modules[id].path
            && modules[other].stamp != modules[id].stamp
            && look_alike(modules, id, other)
    })
}

/// Whether Linux perf would give a module's frames the names of later code.
fn is_replaced(modules: &Modules, places: &[Option<Place>], id: ModuleId) -> bool {
    let module = &modules[id];
    let mut later = modules.mapped_after(id).map(|other| (other, &modules[other]));
    match module.kind {
        ModuleKind::File(_) => later.any(|(other_id, other)| {
            other.path == module.path
                && (other.stamp != module.stamp || !look_alike(modules, id, other_id))
        }),
        ModuleKind::Generated(code) => {
            let is_next_process = |kind| matches!(kind, ModuleKind::Generated(it) if it.pid == code.pid && it.loaded == 0);
            code.loaded != 0 || later.any(|(_, other)| is_next_process(other.kind))
        }
        ModuleKind::KernelModule { .. } => later.any(|(other_id, other)| {
            let both = places[id.index()].zip(places[other_id.index()]);
            matches!(other.kind, ModuleKind::KernelModule { .. })
                && both.is_some_and(|(one, other)| one.overlaps(&other))
        }),
        _ => false,
    }
}

/// The addresses that are spoken for.
struct Space {
    /// The numbers of the pages that have scattered frames, in order.
    pages: Vec<u64>,
    taken: Vec<Place>,
}

impl Space {
    /// The end of something that is in the way of `place`.
    fn obstacle(&self, place: &Place) -> Option<u64> {
        let below_end = self.pages.partition_point(|&page| page * PAGE_SIZE < place.end());
        let page = self.pages[..below_end].last().filter(|&&page| page >= place.start / PAGE_SIZE);
        let ends = self.taken.iter().filter(|other| other.overlaps(place)).map(Place::end);
        ends.chain(page.map(|page| (page + 1).saturating_mul(PAGE_SIZE))).max()
    }

    fn find_room(&self, mut place: Place, from: u64) -> Option<Place> {
        // Starting after what was placed before saves stepping over each of those.
        let last = self.taken.last().map(Place::end).filter(|end| end >> 40 == from >> 40);
        let mut free = if from >> 32 == 0 { from } else { from.max(last.unwrap_or(0)) };
        loop {
            place.start = free.checked_next_multiple_of(PAGE_SIZE)?;
            place.start.checked_add(place.len).filter(|end| end >> 63 == from >> 63)?;
            match self.obstacle(&place) {
                Some(end) => free = end,
                None => return Some(place),
            }
        }
    }
}
