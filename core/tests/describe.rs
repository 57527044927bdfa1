//! A file that begins in the middle of a recording resolves each sample as the whole would.

#![allow(clippy::disallowed_types, clippy::disallowed_macros, clippy::disallowed_methods)]
#![allow(clippy::unwrap_used)]

use perfcore_core::collections::Vec as Bytes;
use perfcore_core::format::{Attr, AttrFlags, Comm, Mmap, Record, RecordKind, SampleId};
use perfcore_core::format::{SampleLayout, SampleType, Task};
use perfcore_core::machine::{Describer, Machine};
use perfcore_core::module::{Level, ModuleId, ModuleKind, Modules};
use perfcore_core::write::Encoder;
use perfcore_core::{AddressRole, BuildId, Endian, Heap, RuntimeAddress};

const PAGE: u64 = 4096;
const PAGES: u64 = 12;
const KERNEL: u64 = 0xffff_8000_0000_0000;

fn layout() -> SampleLayout {
    let mut attr = Attr::default();
    (attr.sample_type, attr.flags) = (SampleType::TID | SampleType::TIME, AttrFlags::SAMPLE_ID_ALL);
    SampleLayout::new(&attr).unwrap()
}

fn encoded(write: impl FnOnce(&mut Encoder<'_>) -> perfcore_core::Result<()>) -> Bytes<u8> {
    let mut bytes = Bytes::new(&Heap::global());
    write(&mut Encoder::new(&mut bytes, Endian::NATIVE)).unwrap();
    bytes
}

fn apply(machine: &mut Machine, records: &[u8]) {
    for record in Record::all(records, Endian::NATIVE) {
        machine.time = layout().time(&record).unwrap();
        assert!(machine.apply(&record).unwrap());
    }
}

/// Few IDs, so that they are soon used again.
struct System {
    random: fastrand::Rng,
    threads: Vec<(u32, u32)>,
    time: u64,
}

impl System {
    fn origin(&mut self) -> SampleId {
        self.time += 1;
        let mut origin = SampleId::default();
        (origin.pid, origin.tid) = *self.random.choice(&self.threads).unwrap();
        origin.time = Some(self.time);
        origin
    }

    fn step(&mut self, out: &mut Encoder<'_>) -> perfcore_core::Result<()> {
        let origin @ SampleId { pid, tid, .. } = self.origin();
        let (mut task, mut comm, mut mmap) = (Task::default(), Comm::default(), Mmap::default());
        let is_alone = self.threads.iter().filter(|it| it.0 == pid).count() == 1;
        let (number, free) = (self.random.u8(..6), self.random.u32(2..14));
        let name = format!("name{number}");
        match self.random.u8(..10) {
            0..2 if self.threads.iter().all(|it| it.1 != free) => {
                (task.pid, task.tid) = (if self.random.bool() { pid } else { free }, free);
                (task.parent_pid, task.parent_tid, task.time) = (pid, tid, self.time);
                self.threads.push((task.pid, task.tid));
                out.task(RecordKind::FORK, &task, &layout(), &origin)
            }
            2 if pid != 1 && (tid != pid || is_alone) => {
                (task.pid, task.tid, task.time) = (pid, tid, self.time);
                self.threads.retain(|it| it.1 != tid);
                out.task(RecordKind::EXIT, &task, &layout(), &origin)
            }
            3 => {
                (comm.pid, comm.tid, comm.name) = (pid, tid, name.as_bytes());
                comm.is_exec = is_alone && self.random.bool();
                out.comm(&comm, &layout(), &origin)
            }
            kind => {
                (mmap.pid, mmap.tid, mmap.protection, mmap.flags) = (pid, tid, 5, 2);
                // No file takes the place of generated code.
                let pages = if kind == 4 { PAGES - 3..PAGES } else { 0..PAGES - 5 };
                (mmap.start, mmap.len) = (self.random.u64(pages) * PAGE, PAGE);
                mmap.len += self.random.u64(..3) * PAGE;
                let path = format!("/lib/{name}.so");
                mmap.path = if kind == 4 { b"//anon" } else { path.as_bytes() };
                if kind == 5 {
                    (mmap.is_kernel, mmap.start, mmap.len) = (true, KERNEL + mmap.start, PAGE);
                } else if kind > 5 {
                    (mmap.file_offset, mmap.inode) = (u64::from(number) * PAGE, number.into());
                    mmap.inode_generation = 7 << 32 | 3;
                    mmap.build_id = BuildId::new(&[number; 20]).filter(|_| number % 2 == 0);
                }
                out.mmap(RecordKind::MMAP2, &mmap, &layout(), &origin)
            }
        }
    }
}

/// All that the names of a module go by.
fn identity(modules: &Modules, id: ModuleId) -> String {
    let path = String::from_utf8_lossy(modules.path(id));
    match modules[id].kind {
        ModuleKind::Generated(it) => {
            let parent = it.parent.map(|parent| format!(" after {}", identity(modules, parent)));
            format!("{path} from {};{}", it.born, parent.unwrap_or_default())
        }
        kind => format!("{path} {kind:?} {:?}", modules.build_id(id)),
    }
}

/// The thread's name, and what each page stands for.
fn view(machine: &mut Machine, origin: &SampleId) -> Vec<String> {
    let thread = machine.find_thread(origin.pid, origin.tid).unwrap();
    let mut view = vec![String::from_utf8_lossy(&machine.thread_label(thread)).into_owned()];
    for (level, base) in [(Level::User, 0), (Level::Kernel, KERNEL)] {
        view.extend((0..PAGES + 3).map(|page| {
            let address = RuntimeAddress(base + page * PAGE + 8);
            let frame = machine.frame(thread, level, address, AddressRole::ProgramCounter);
            format!("{} in {}", frame.offset, identity(machine.modules(), frame.module))
        }));
    }
    view
}

#[test]
fn a_reader_that_starts_anywhere_sees_each_sampled_thread_as_it_is() {
    let heap = Heap::global();
    let mut generated = 0;
    for seed in 0..150 {
        let mut system =
            System { random: fastrand::Rng::with_seed(seed), threads: vec![(1, 1)], time: 0 };
        // The first is given every record. The second also goes through sweeps and copies.
        let [mut whole, mut recorder, mut reader] = [(); 3].map(|()| Machine::new(&heap).unwrap());
        let mut describer = Describer::new(&heap, layout());
        let mut init = Comm::default();
        (init.pid, init.tid, init.name) = (1, 1, b"init");
        let init = encoded(|out| out.comm(&init, &layout(), &system.origin()));
        [&mut whole, &mut recorder].into_iter().for_each(|machine| apply(machine, &init));
        for _ in 0..300 {
            let bytes = encoded(|out| system.step(out));
            [&mut whole, &mut recorder].into_iter().for_each(|machine| apply(machine, &bytes));
            let record = Record::parse(&bytes, Endian::NATIVE).unwrap();
            let origin = SampleId::of(&record, Some(&layout()));
            apply(&mut reader, &encoded(|out| describer.follow(&recorder, &record, &origin, out)));
            match system.random.u8(..40) {
                0 => {
                    recorder = recorder.duplicate(layout()).unwrap();
                    (reader, describer) =
                        (Machine::new(&heap).unwrap(), Describer::new(&heap, layout()));
                    apply(&mut reader, &encoded(|out| describer.kernel(&recorder, out)));
                }
                1..5 => drop(recorder.sweep_exited(&|_| false).unwrap()),
                5..15 => {
                    let origin = system.origin();
                    apply(&mut reader, &encoded(|out| describer.thread(&recorder, &origin, out)));
                    let expected = view(&mut whole, &origin);
                    for (seen, expected) in view(&mut reader, &origin).iter().zip(&expected) {
                        // An ancestor whose ID has gone to another program is left out.
                        let is_cut = seen.ends_with(';') && expected.starts_with(seen);
                        assert!(seen == expected || is_cut, "seed {seed}: {seen} for {expected}");
                        generated += usize::from(seen.contains("after"));
                    }
                }
                _ => {}
            }
        }
    }
    assert!(generated > 100, "only {generated} pages had inherited generated code");
}

#[test]
fn a_file_says_nothing_of_processes_without_samples() {
    let heap = Heap::global();
    let mut system = System { random: fastrand::Rng::with_seed(1), threads: vec![(1, 1)], time: 0 };
    let (mut machine, mut describer) =
        (Machine::new(&heap).unwrap(), Describer::new(&heap, layout()));
    for _ in 0..1000 {
        let bytes = encoded(|out| system.step(out));
        apply(&mut machine, &bytes);
        let record = Record::parse(&bytes, Endian::NATIVE).unwrap();
        let told = encoded(|out| describer.follow(&machine, &record, &SampleId::default(), out));
        assert_eq!(!told.is_empty(), Mmap::parse(&record).is_some_and(|it| it.is_kernel));
    }
}
