//! Threads, mappings and stacks.

use perfcore_core::format::{
    Context, Metadata, ReadFormat, Reading, RecordKind, Sample, SampleType, Words,
};
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap, Query, Result, Session};

use crate::builder;

const KERNEL: u64 = 0xffff_0000_0000_0000;

struct Lines(Vec<String>);

impl Observer for Lines {
    fn sample(
        &mut self,
        _: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        let mut line = format!(
            "{}:{} {}",
            resolved.event,
            resolved.period,
            namer.machine.thread_label(resolved.thread).escape_ascii()
        );
        for frame in resolved.stack.iter().map(|&entry| namer.frame(resolved.thread, entry)) {
            line += &format!(
                " {}+{:x}",
                namer.machine.modules().name(frame.module).escape_ascii(),
                frame.offset
            );
        }
        self.0.push(line);
        Ok(())
    }
}

/// Each sample as its event, period, thread and frames.
fn hits(builder: &mut Builder) -> Vec<String> {
    let (heap, mut lines) = (Heap::global(), Lines(Vec::new()));
    let (mut session, file) = (Session::new(&heap).unwrap(), builder.file().unwrap());
    let query = Query::default().call_graphs(true);
    session.observe(&query, &mut |reader, sink| reader.read(&file, sink), &mut lines).unwrap();
    lines.0.extend(session.faults().map(|fault| format!("{:?}", fault.kind)));
    lines.0
}

fn shell() -> Builder {
    let mut builder = builder(Endian::Little);
    builder.comm(b"sh", true).map(0x1000, 0x3000, b"/bin/sh");
    builder
}

#[test]
fn a_later_mapping_splits_an_earlier_one() {
    let got = hits(
        shell().map(0x2000, 0x1000, b"/lib/new.so").sample(1, &[0x1001, 0x2002, 0x3003, 0x4004]),
    );
    assert_eq!(got, ["0:1 sh sh+1 new.so+2 sh+2003 [unknown]+4004"]);
}

#[test]
fn a_return_address_at_the_end_of_a_mapping_belongs_to_it() {
    assert_eq!(hits(shell().sample(1, &[0x4000, 0x4000])), ["0:1 sh [unknown]+4000 sh+3000"]);
}

#[test]
fn a_fork_copies_mappings_and_a_thread_shares_them() {
    let mut builder = shell();
    builder.fork(2, 2).map(0x1000, 0x1000, b"child").sample(1, &[0x1001, 0x2001]);
    builder.thread(1, 1).fork(1, 3).map(0x2000, 0x1000, b"thread");
    builder.thread(1, 1).sample(1, &[0x1001, 0x2001]);
    assert_eq!(hits(&mut builder), ["0:1 sh child+1 sh+1001", "0:1 sh sh+1 thread+1"]);
}

#[test]
fn an_exec_clears_mappings_and_a_rename_does_not() {
    let got = hits(
        shell().comm(b"renamed", false).sample(1, &[0x1001]).comm(b"ls", true).sample(1, &[0x1001]),
    );
    assert_eq!(got, ["0:1 renamed sh+1", "0:1 ls [unknown]+1001"]);
}

#[test]
fn a_reused_process_id_starts_afresh() {
    let mut builder = shell();
    builder.fork(2, 2).comm(b"old", true).map(0x8000, 0x1000, b"old");
    builder.thread(1, 1).fork(2, 2).sample(1, &[0x8001, 0x1001]);
    assert_eq!(hits(&mut builder), ["0:1 sh [unknown]+8001 sh+1"]);
}

#[test]
fn kernel_modules_lie_over_the_image() {
    let mut builder = shell();
    builder.map(KERNEL + 0x100, 0x100, b"/lib/modules/snd-pcm.ko.xz").map(
        KERNEL,
        0x1000,
        b"[kernel.kallsyms]_text",
    );
    let got = hits(builder.sample(1, &[KERNEL + 0x101, KERNEL + 0x300, 0x1001]));
    assert_eq!(got, ["0:1 sh [snd_pcm]+1 [kernel.kallsyms]+ffff000000000300 sh+1"]);
}

#[test]
fn code_moved_to_huge_pages_keeps_its_file_but_a_jit_does_not_inherit_one() {
    let mut builder = shell();
    builder
        .map(0x20_0000, 0x50_0000, b"big")
        .map(0x20_0000, 0x40_0000, b"//anon")
        .map(0x1000, 0x1000, b"//anon");
    assert_eq!(hits(builder.sample(1, &[0x20_0001, 0x1001])), ["0:1 sh big+1 [JIT] tid 1+1001"]);
}

fn native(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

#[test]
fn deferred_callchains_are_joined_by_their_cookie() {
    let mut builder = shell();
    for cookie in [7, 7, 8] {
        let chain = native(&[Context::KERNEL, KERNEL, Context::USER_DEFERRED, cookie]);
        builder.encode(|out, layout, origin| {
            let mut sample = Sample::default();
            (sample.origin, sample.period, sample.callchain) =
                (*origin, cookie, Words::new(&chain, Endian::NATIVE));
            out.sample(1, &sample, layout)
        });
    }
    builder.encode(|out, layout, origin| {
        out.sideband((RecordKind::CALLCHAIN_DEFERRED, 2), layout, origin, &mut |out| {
            out.words([7, 2, 0x1001, 0x1002])
        })
    });
    let (joined, alone) =
        ("0:7 sh [unknown]+ffff000000000000 sh+1 sh+2", "0:8 sh [unknown]+ffff000000000000");
    assert_eq!(hits(&mut builder), [joined, joined, alone, "MissingCallchain"]);
}

#[test]
fn each_counter_of_a_group_gives_its_change() {
    let (mut builder, mut attr) =
        (Builder::new(&Heap::global(), Endian::Little), Builder::usual_attr(SampleType::READ));
    attr.read_format = ReadFormat::GROUP | ReadFormat::ID;
    builder.add_event(b"leader", attr).add_event(b"member", attr);
    for (leader, member) in [(10, 5), (25, 5), (26, 9)] {
        let words = native(&[2, leader, Builder::id_of(0), member, Builder::id_of(1)]);
        builder.encode(|out, layout, origin| {
            let mut sample = Sample::default();
            (sample.origin, sample.reading) =
                (*origin, Reading::parse(&words, Endian::NATIVE, attr.read_format));
            out.sample(2, &sample, layout)
        });
    }
    assert_eq!(hits(&mut builder), ["0:10 :1", "1:5 :1", "0:15 :1", "0:1 :1", "1:4 :1"]);
}
