//! A session that is swept as processes come and go, and that is given files as it runs.

#![allow(clippy::disallowed_types, clippy::disallowed_macros, clippy::disallowed_methods)]
#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "the tests of symbols use the rest")]
#[path = "symbols/builder.rs"]
mod elf;

use perfcore_core::format::{RecordKind, SampleType, Task};
use perfcore_core::profile::Needs;
use perfcore_core::symbols::{Accept, Locator, Miss, Request, Want};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Export, Format, Heap, Query, Result, Session};

const CODE: u64 = 0x10_0000;
const GENERATED: u64 = 0x20_0000;

fn binary(function: &str) -> elf::Builder {
    elf::Builder::new().full(&[(String::leak(function.into()), 0, 16, elf::GLOBAL_FUNCTION)])
}

/// Has every binary and perf map, each with one function that is named after its path.
#[derive(Default)]
struct Everything {
    searched: Vec<String>,
}

impl Locator for Everything {
    fn search(&mut self, request: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>> {
        let path = str::from_utf8(request.path).unwrap();
        self.searched.push(path.into());
        let file = match request.want {
            Want::JitMap => format!("{GENERATED:x} 10 {path}\n").into_bytes(),
            _ => binary(path).finish(),
        };
        accept(&&file[..]).map(|_| None)
    }
}

fn query() -> Query {
    Query::default().keeping(Needs::THREAD_IDS | Needs::ADDRESSES | Needs::STACKS)
}

fn recorder() -> Builder {
    let mut out = Builder::new(&Heap::global(), Endian::NATIVE);
    out.add_event(b"event", Builder::usual_attr(SampleType::CALLCHAIN));
    out
}

fn map(out: &mut Builder, slot: u64, path: &str) {
    // No loader would map so few bytes, so the layout of the file is not checked against them.
    out.map(CODE + slot * 0x1000, 0x800, path.as_bytes());
}

fn address(slot: u64) -> u64 {
    CODE + slot * 0x1000 + elf::TEXT_OFFSET
}

/// Up to 20 threads at a time, which have ever new names and files, and use their IDs again.
fn story(seed: u64, steps: usize) -> Vec<u8> {
    let (random, mut out) = (&mut fastrand::Rng::with_seed(seed), recorder());
    let mut running = vec![(1, 1)];
    for step in 0..steps {
        let index = random.usize(..running.len());
        let (pid, tid) = running[index];
        out.thread(pid, tid);
        match random.u8(..12) {
            0..3 => {
                let new = random.u32(2..if seed.is_multiple_of(2) { 60 } else { 1 << 20 });
                if running.len() < 20 && running.iter().all(|it| it.0 != new && it.1 != new) {
                    running.push((if random.bool() { pid } else { new }, new));
                    out.fork(running[running.len() - 1].0, new);
                }
            }
            3..5 if index != 0 => {
                running.swap_remove(index);
                let mut task = Task::default();
                (task.pid, task.tid) = (pid, tid);
                out.encode(|out, layout, origin| out.task(RecordKind::EXIT, &task, layout, origin));
            }
            5 => _ = out.comm(format!("name-{step}").as_bytes(), pid == tid && random.bool()),
            6 => map(&mut out, random.u64(..3), &format!("/library-{step}")),
            7 => map(&mut out, random.u64(..3), "/shared"),
            8 => _ = out.map(GENERATED, 0x1000, b"//anon"),
            _ => {
                let top = if random.bool() { GENERATED } else { address(random.u64(..3)) };
                out.sample(1, &[top, address(random.u64(..3)) + 1]);
            }
        }
        out.encode(|out, _, _| out.finished_round());
    }
    out.pipe().unwrap().to_vec()
}

fn feed(session: &mut Session<'_, Everything>, bytes: &[u8]) {
    session.sum(&query(), &mut |reader, sink| reader.feed(bytes, sink), None).unwrap();
}

fn folded(session: &mut Session<'_, Everything>) -> String {
    let mut text = Vec::new();
    let out = &mut |bytes: &[u8]| {
        text.extend(bytes);
        Ok(())
    };
    session.export(&Export::exactly(Format::Folded, query()), out).unwrap();
    String::from_utf8(text).unwrap()
}

/// Each upload, and the memory in use after it.
fn uploads(recording: &[u8], sweeps: bool) -> (Vec<String>, Vec<usize>) {
    let heap = Heap::with_limit(usize::MAX).unwrap();
    let mut session = Session::with_locator(&heap, Some(Everything::default())).unwrap();
    let upload = |interval: &[u8]| {
        for (number, piece) in interval.chunks(1000).enumerate() {
            feed(&mut session, piece);
            if sweeps {
                session.sweep(&|_| false, number % 3);
            }
        }
        let text = folded(&mut session);
        session.take_profile();
        (text, heap.used())
    };
    recording.chunks(8000).map(upload).unzip()
}

#[test]
fn sweeping_changes_no_name() {
    for seed in 0..20 {
        let recording = story(seed, 2000);
        let plain = uploads(&recording, false).0;
        assert!(["/library-", "/tmp/perf-", "name-"].iter().all(|it| plain.concat().contains(it)));
        assert_eq!(uploads(&recording, true).0, plain, "seed {seed}");
    }
}

#[test]
fn sweeping_keeps_memory_flat() {
    let recording = story(1, 40_000);
    let growth = |sweeps| {
        let used = uploads(&recording, sweeps).1;
        let (early, late) = used.split_at(used.len() / 4);
        *late.iter().max().unwrap() as f64 / *early.iter().max().unwrap() as f64
    };
    let [swept, unswept] = [true, false].map(growth);
    assert!(swept < 1.2 && unswept > 2.0, "{swept} {unswept}");
}

#[test]
fn adding_a_file_drops_only_what_it_replaces() {
    let mut out = recorder();
    for (slot, path) in [(0, "/a/library"), (1, "/b/library")] {
        map(&mut out, slot, path);
        out.sample(1, &[address(slot)]);
    }
    out.map(GENERATED, 0x1000, b"//anon").sample(1, &[GENERATED]);
    let (other, recording) = (binary("added").finish(), out.pipe().unwrap());
    let mut session = Session::with_locator(&Heap::global(), Some(Everything::default())).unwrap();
    session.read(&&recording[..], &query()).unwrap();
    assert_eq!(folded(&mut session), ":1;/a/library 1\n:1;/b/library 1\n:1;/tmp/perf-1.map 1\n");
    session.locator_mut().unwrap().searched.clear();

    session.add_file(b"/b/library", &other).unwrap();
    session.add_jit_map(b"/tmp/perf-1.map", b"200000 10 listed\n").unwrap();
    session.add_kallsyms(b"").unwrap();
    assert_eq!(folded(&mut session), ":1;/a/library 1\n:1;added 1\n:1;listed 1\n");
    assert_eq!(session.locator().unwrap().searched, [""; 0]);
}
