//! A profile as perf.data, which Linux perf and perfcore read like any recording.
//!
//! A bucket becomes as many samples as it stands for, which share its period. They have no time and
//! no CPU. The file carries the names of its functions, as one of `perfcore record` does.

mod header;
mod layout;
mod records;

use crate::collections::Vec;
use crate::decompress::ByteSink;
use crate::format::encoder::Encoder;
use crate::module::{Level, ModuleId, ModuleKind};
use crate::profile::{FrameId, Legend, VALUES, View, Weight, has_address};
use crate::symbols::{NameBlocks, SymbolId};
use crate::{AddressRole, Result};
use layout::{NOWHERE, Place};
use records::RecordWriter;

/// A frame, as the file has it.
#[derive(Clone, Copy)]
struct Location {
    /// Its address as the sampled instruction.
    exact: u64,
    /// Its address as a caller.
    as_caller: u64,
    level: Level,
    symbol: Option<SymbolId>,
}

/// Gives `out` the file in pieces.
pub fn write(view: &mut View<'_>, legend: &Legend, out: &mut ByteSink<'_>) -> Result<()> {
    let (heap, profile) = (view.heap(), view.profile);
    let places = layout::places(view.namer.machine.modules(), profile.frames(), heap)?;
    let locations = locate(view, &places)?;
    let (metadata, value_events) = header::describe(view, legend, &places)?;
    let view = &*view;
    let write_records = |out: &mut ByteSink<'_>| {
        let mut writer = RecordWriter::new(view, &metadata, &places, &locations, out);
        writer.map_kernel()?;
        write_names(view, &places, &locations, &mut writer)?;
        for (bucket, weight) in profile.buckets().filter(|(bucket, _)| bucket.event != VALUES) {
            writer.samples(bucket.event as usize, &bucket, weight)?;
        }
        for (index, sum) in profile.sums() {
            let is_period = legend.types()[sum.kind as usize].is_period;
            let samples = if is_period { sum.count } else { (sum.amount != 0).into() };
            let event = value_events[sum.kind as usize][usize::from(sum.amount < 0)];
            let weight = Weight { period: sum.magnitude(), samples };
            writer.samples(event, &profile.bucket(index).0, weight)?;
        }
        writer.finish()
    };
    // The header states the size of the records, and the output cannot be rewound.
    let mut size = 0;
    write_records(&mut |bytes| {
        size += bytes.len() as u64;
        Ok(())
    })?;
    let mut framing = Vec::new(heap);
    Encoder::new(&mut framing, metadata.endian()).file_start(&metadata, size)?;
    out(&framing)?;
    write_records(out)?;
    framing.clear();
    Encoder::new(&mut framing, metadata.endian()).file_end(&metadata, size)?;
    out(&framing)
}

fn locate(view: &mut View<'_>, places: &[Option<Place>]) -> Result<Vec<Location>> {
    /// Words from here up are the markers of a callchain.
    const FIRST_MARKER: u64 = -4095i64 as u64;
    let mut locations = Vec::with_capacity(view.heap(), view.profile.frames().len())?;
    for (&frame, id) in view.profile.frames().iter().zip(0..) {
        let host = view.load(FrameId(id))?.last().copied();
        let symbol = host.and_then(|site| view.sites.function(site.function).symbol);
        let names = &view.namer.symbolizer;
        let distance =
            symbol.map(|it| (frame.offset.wrapping_sub(names.start(it)), names.size(it)));
        // perf names a caller by its address, and perfcore by the byte before. Both must be in the function.
        let as_caller = match (frame.role, distance) {
            (AddressRole::ProgramCounter, Some((0, _))) => frame.offset.wrapping_add(1),
            (AddressRole::ReturnAddress, Some((distance, size))) if distance == size => {
                frame.offset.wrapping_sub(1)
            }
            _ => frame.offset,
        };
        let place = places[frame.module.index()].filter(|_| has_address(&frame));
        let address = |offset| {
            place.map(|it| it.address(offset)).filter(|&it| it < FIRST_MARKER).unwrap_or(NOWHERE)
        };
        locations.push(Location {
            exact: address(frame.offset.saturating_sub(frame.role.call_adjustment())),
            as_caller: address(as_caller),
            level: view.namer.machine.modules()[frame.module].level(),
            symbol: symbol.filter(|_| place.is_some()),
        })?;
    }
    Ok(locations)
}

/// The path of a module in the file. One that was replaced is marked as the kernel would mark it.
fn path_of(view: &View<'_>, id: ModuleId, place: &Place) -> Result<Vec<u8>> {
    let modules = view.namer.machine.modules();
    let mut path = Vec::from_slice(view.heap(), modules.path(id))?;
    if place.is_replaced && matches!(modules[id].kind, ModuleKind::File(_)) {
        if layout::has_look_alike(modules, id) {
            core::fmt::write(&mut path, format_args!(" (build {})", modules[id].stamp))
                .map_err(|_| crate::Error::OutOfMemory)?;
        }
        path.extend_from_slice(b" (deleted)")?;
    }
    Ok(path)
}

fn write_names(
    view: &View<'_>,
    places: &[Option<Place>],
    locations: &[Location],
    writer: &mut RecordWriter<'_, '_, '_>,
) -> Result<()> {
    let (frames, modules) = (view.profile.frames(), view.namer.machine.modules());
    let named =
        frames.iter().zip(locations).filter_map(|(frame, it)| Some((frame.module, it.symbol?)));
    let mut symbols = Vec::collect(view.heap(), named)?;
    symbols.sort_unstable();
    symbols.dedup_by(|a, b| a == b);
    for group in symbols.chunk_by(|a, b| a.0 == b.0) {
        let id = group[0].0;
        let Some(place) = &places[id.index()] else { continue };
        // What a reader will make of the module, and by how much the offsets of its frames will differ.
        let (mut module, mut path, mut moved) = (modules[id], path_of(view, id, place)?, 0);
        match &mut module.kind {
            ModuleKind::KernelFunction => continue,
            ModuleKind::KernelModule { start } => {
                *start = place.start;
                path = Vec::from_slice(view.heap(), modules.name(id))?;
            }
            ModuleKind::Generated(code) => (code.born, moved) = (0, place.address(0)),
            _ => {}
        }
        let mut blocks = NameBlocks::new(view.heap(), &module, &path, moved);
        for &(_, symbol) in group {
            writer.encode(&mut |out| blocks.add(view.namer.symbolizer, symbol, out))?;
        }
        writer.encode(&mut |out| blocks.flush(out))?;
    }
    Ok(())
}
