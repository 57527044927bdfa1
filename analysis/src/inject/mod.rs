//! Copies a recording, and adds what other programs need to name its samples: build IDs, and
//! libraries for generated code. perfcore itself needs neither.

mod jit;
mod library;

use std::collections::BTreeMap;

use perfcore_core::format::{BuildIdEntry, CpuMode, Feature, Metadata, Mmap, RecordKind};
use perfcore_core::module::{Level, ModuleKind};
use perfcore_core::read::{Entry, Reader};
use perfcore_core::symbols::{Want, with_image};
use perfcore_core::{BuildId, Endian};
use perfcore_linux::record::{Destination, PerfDataWriter};

use crate::{Error, Query, Recording, Result};
pub use jit::SaveLibrary;
use jit::{Injection, JitPlan, Library};

/// The bytes of records between two marks of a round.
const ROUND_SIZE: usize = 256 << 10;

/// What is added to a recording.
#[derive(Default)]
pub struct Additions {
    /// By path: the mode of its code, and its ID.
    build_ids: BTreeMap<Vec<u8>, (CpuMode, BuildId)>,
    libraries: Vec<Library>,
    injections: Vec<Injection>,
}

impl Additions {
    /// Adds the build ID of each module that was hit. One that the recording lacks comes from the
    /// file that a report would use, and so never from one that is known to have changed.
    pub fn find_build_ids(&mut self, recording: &mut Recording) -> Result<()> {
        let (hit, heap) = (recording.sampled_modules()?, recording.session.heap().clone());
        let namer = recording.session.namer();
        let (modules, mut found) = (namer.machine.modules(), BTreeMap::new());
        for id in hit {
            let mut build_id = modules.build_id(id);
            if build_id.is_none() && matches!(modules[id].kind, ModuleKind::File(_)) {
                let files = &mut namer.symbolizer.files(namer.locator);
                with_image(&heap, files, modules, id, Want::Binary, &mut |elf| {
                    build_id = elf.build_id()?;
                    Ok(true)
                })?;
            }
            let mode =
                if modules[id].level() == Level::Kernel { CpuMode::Kernel } else { CpuMode::User };
            // The table has one ID for a path, which would be wrong for another build at that path.
            let entry = build_id.map(|build_id| (mode, build_id));
            let known = found.entry(modules.path(id)).or_insert(entry);
            *known = entry.filter(|_| *known == entry);
        }
        self.build_ids.extend(found.into_iter().filter_map(|(path, it)| Some((path.into(), it?))));
        Ok(())
    }

    /// Gives `save` a library for each generated function that was hit, and returns their number.
    pub fn make_libraries<'a>(
        &mut self,
        recording: &mut Recording,
        save: &'a mut SaveLibrary<'a>,
    ) -> Result<usize> {
        let mut query = Query::default().call_graphs(true);
        query.keeps_recorded_stacks = true;
        let mut plan = JitPlan::new(save);
        recording.observe(&query, &mut plan)?;
        recording.session.find_gaps(&query)?;
        (self.libraries, self.injections) = (plan.libraries, plan.injections);
        for Library { path, build_id, .. } in &self.libraries {
            self.build_ids.insert(path.clone(), (CpuMode::User, *build_id));
        }
        Ok(self.libraries.len())
    }

    /// Writes the copy, in the order of time. The recording must be a file.
    pub fn write(
        &self,
        recording: &mut Recording,
        open: &mut dyn FnMut() -> Result<Destination>,
    ) -> Result<()> {
        let heap = &recording.session.heap().clone();
        // In the form of a pipe, the header is among the records.
        let mut whole = Reader::new(heap).in_file_order();
        recording.input.read(&mut whole, &mut |_: &Metadata, _: &Entry<'_>| Ok(()))?;
        if whole.metadata().endian() != Endian::NATIVE {
            return Err(recording
                .error("it has the other byte order; inject on a machine like the recorded one"));
        }
        if whole.counts().iter().any(|(kind, _)| kind == RecordKind::AUXTRACE_INFO) {
            return Err(
                recording.error("it holds a hardware trace, which would be lost; use Linux perf")
            );
        }
        let mut metadata = whole.metadata().for_copy()?;
        self.list_build_ids(whole.metadata(), &mut metadata)?;
        let mut writer = PerfDataWriter::new(heap, open()?, false).map_err(Error::new)?;
        if writer.is_pipe() && metadata.is_from_simpleperf() {
            return Err(recording.error("simpleperf's names do not fit in a pipe; give -o FILE"));
        }
        writer.start(&mut metadata).map_err(Error::new)?;

        let (mut due, mut unflushed, mut failure) = (&self.injections[..], 0, None);
        let mut copy = |own: &Metadata, entry: &Entry<'_>| {
            let (record, mut out) = (&entry.record, writer.records());
            if let (RecordKind::SAMPLE, Some(event)) = (record.kind, entry.event) {
                let now = own.events()[event].layout().time(record);
                while let Some(next) = due.first().filter(|next| next.origin.time <= now) {
                    let layout = own.events()[next.event].layout();
                    out.mmap(RecordKind::MMAP2, &self.mapping(next), layout, &next.origin)?;
                    due = &due[1..];
                }
            }
            if !record.is_framing() {
                out.copy_record(record)?;
                unflushed += record.size();
            }
            if unflushed >= ROUND_SIZE {
                (unflushed, failure) = (0, writer.end_round().err());
            }
            if failure.is_some() { Err(perfcore_core::Error::Stopped) } else { Ok(()) }
        };
        recording.session.reader = Reader::new(heap);
        let copied = recording.read_records(&mut copy);
        failure.map_or(copied, |error| Err(Error::new(error)))?;
        writer.finish(&mut metadata).map(drop).map_err(Error::new)
    }

    /// Those that the recording lists keep their IDs. They are encoded anew, since a pipe takes them as
    /// records, and in perf's files they have neither a record's type nor its padding.
    fn list_build_ids(&self, old: &Metadata, new: &mut Metadata) -> Result<()> {
        let mut added = self.build_ids.clone();
        old.build_ids().for_each(|entry| _ = added.remove(entry.path));
        if added.is_empty() && old.feature(Feature::BUILD_ID).is_none() {
            return Ok(());
        }
        Ok(new.encode_feature(Feature::BUILD_ID, &mut |_, out| {
            let added = added.iter().map(|(path, &(mode, id))| BuildIdEntry::new(id, path, mode));
            old.build_ids().chain(added).try_for_each(|entry| out.build_id(&entry))
        })?)
    }

    fn mapping(&self, injection: &Injection) -> Mmap<'_> {
        let mut mmap = Mmap::default();
        (mmap.pid, mmap.tid) = (injection.origin.pid, injection.origin.tid);
        (mmap.start, mmap.len) = (injection.start, injection.len);
        (mmap.protection, mmap.flags) =
            ((libc::PROT_READ | libc::PROT_EXEC) as u32, libc::MAP_PRIVATE as u32);
        (mmap.path, mmap.file_offset) = match injection.library {
            Some(index) => (&self.libraries[index].path[..], library::CODE_OFFSET),
            None => (&b"//anon"[..], injection.start),
        };
        mmap
    }
}
