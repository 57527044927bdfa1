//! Paths that name no ordinary file, and files that change while they are read.

#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::process::Command;

use perfcore_core::format::{Metadata, RecordKind, SampleType};
use perfcore_core::module::{Frame, Inode, ModuleKind, Modules};
use perfcore_core::read::{Entry, Reader};
use perfcore_core::symbols::{Miss, Symbolizer};
use perfcore_core::write::Builder;
use perfcore_core::{AddressRole, Endian, Error, FaultKind, Heap};
use perfcore_linux::file::FileSource;
use perfcore_linux::locate::{DiskLocator, Options};

#[test]
fn a_fifo_a_device_a_folder_or_a_huge_file_gives_no_name() {
    let folder = tempfile::tempdir().unwrap();
    let [fifo, huge] = ["fifo", "huge"].map(|name| folder.path().join(name));
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    File::create(&huge).unwrap().set_len(64 << 30).unwrap();
    for path in [&fifo, &huge, folder.path(), "/dev/zero".as_ref()] {
        let (heap, path) = (Heap::with_limit(1 << 30).unwrap(), path.to_str().unwrap());
        let mut modules = Modules::new(&heap);
        let module = modules.add(ModuleKind::File(Inode::default()), path.as_bytes(), b"odd", None);
        let frame = Frame { module: module.unwrap(), offset: 0, role: AddressRole::ProgramCounter };
        let options = Options { buildid_dir: Some(folder.path().into()), ..Options::default() };
        let lookup = Symbolizer::new(&heap).lookup(&mut DiskLocator::new(options), &modules, frame);
        assert!(lookup.unwrap().miss.is_some(), "{path}");
        assert!(heap.peak() < 1 << 20, "{path}");
    }
}

#[test]
fn a_huge_jit_map_is_refused_unread() {
    let (heap, folder) = (Heap::global(), tempfile::tempdir().unwrap());
    fs::create_dir(folder.path().join("tmp")).unwrap();
    File::create(folder.path().join("tmp/perf-7.map")).unwrap().set_len(200 << 30).unwrap();
    let mut modules = Modules::new(&heap);
    let module =
        modules.add(ModuleKind::Generated(Default::default()), b"/tmp/perf-7.map", b"jit", None);
    let frame = Frame { module: module.unwrap(), offset: 0, role: AddressRole::ProgramCounter };
    let options = Options { symfs: Some(folder.path().into()), ..Options::default() };
    let lookup = Symbolizer::new(&heap).lookup(&mut DiskLocator::new(options), &modules, frame);
    assert!(matches!(lookup.unwrap().miss, Some(Miss::Unreadable(Error::OverLimit(_)))));
}

#[test]
fn a_recording_that_shrinks_while_it_is_read_counts_as_cut() {
    let (heap, file) = (Heap::global(), tempfile::NamedTempFile::new().unwrap());
    let mut builder = Builder::new(&heap, Endian::Little);
    builder.add_event(b"event", Builder::usual_attr(SampleType::CALLCHAIN));
    (0..10_000).for_each(|_| _ = builder.sample(1, &[1]));
    fs::write(&file, builder.file().unwrap()).unwrap();

    let (mut reader, mut samples) = (Reader::new(&heap).in_file_order(), 0);
    let mut shrink = |_: &Metadata, entry: &Entry<'_>| {
        samples += u64::from(entry.record.kind == RecordKind::SAMPLE);
        if samples == 1 {
            file.as_file().set_len(entry.offset + 5000 * entry.record.size() as u64 + 3).unwrap();
        }
        Ok(())
    };
    reader.read(&FileSource::open(file.path()).unwrap(), &mut shrink).unwrap();
    assert_eq!(samples, 5000);
    let faults: Vec<_> = reader.faults().iter().map(|fault| (fault.kind, fault.count)).collect();
    assert_eq!(faults, [(FaultKind::Truncated, 3)]);
}
