//! Chooses the records.

use super::Totals;
use super::events::{Facts, KERNEL_START, SPAN, USER_START, encode_sample};
use super::random::Random;
use crate::Result;
use crate::collections::Vec;
use crate::format::{CpuMode, RecordKind, SampleType, Task};
use crate::write::Builder;

const THREAD_NAMES: &[&[u8]] =
    &[b"app", b"worker 1", b"a,\"b\"", b"line\nbreak", b"\xff\xfe", b"<script>"];
const PATHS: &[&[u8]] = &[
    b"/generated/app",
    b"/generated/libx.so",
    b"//anon",
    b"[vdso]",
    b"/generated/a.apk!/lib/b.so",
];

pub(super) fn add(builder: &mut Builder, random: &mut Random) -> Result<Vec<Totals>> {
    let heap = builder.records.heap().clone();
    let mut totals = Vec::filled(&heap, builder.metadata.events().len(), Totals::default())?;
    let mut threads = Vec::from_slice(&heap, &[(1, 1)])?;
    builder.map(KERNEL_START, SPAN / 2, b"[kernel.kallsyms]_text");
    builder.map(KERNEL_START + SPAN / 2, SPAN / 4, b"/generated/some-module.ko.xz");
    builder.comm(b"app", true).map(USER_START, SPAN, PATHS[0]);
    // A counter that samples read must rise with their times.
    let may_disorder = !builder.metadata.has_sample_field(SampleType::READ);
    let (has_rounds, mut round_start) = (random.one_in(2), 2_000_000_000);
    for _ in 0..1 + random.below(6) {
        for position in 0..1 + random.below(30) {
            let delay = if may_disorder { random.below(30) } else { position };
            (builder.origin.time, builder.origin.cpu) =
                (Some(round_start + 1000 * delay), Some(random.below(4) as u32));
            builder.event = random.below(totals.len() as u64) as usize;
            let (pid, tid) = random.pick(&threads);
            builder.thread(pid, tid);
            match random.one_in(4) {
                true => add_sideband(builder, &mut threads, random)?,
                false => add_sample(builder, &mut totals, random),
            }
        }
        round_start += 30_000;
        if has_rounds {
            builder.encode(|out, _, _| out.finished_round());
        }
    }
    Ok(totals)
}

fn add_sample(builder: &mut Builder, totals: &mut [Totals], random: &mut Random) {
    let (attr, total) =
        (*builder.metadata.events()[builder.event].attr(), &mut totals[builder.event]);
    let period = match attr.sample_type.has(SampleType::PERIOD | SampleType::READ) {
        true => 1 + (random.word() >> random.pick(&[16, 44, 60])),
        false => attr.period_or_frequency,
    };
    (total.samples, total.period) = (total.samples + 1, total.period + period);
    let mode = random.pick(&[CpuMode::User, CpuMode::User, CpuMode::Kernel]);
    builder.encode(|out, _, origin| {
        let facts = Facts { origin, mode, period, count: total.period };
        out.record(RecordKind::SAMPLE, mode as u16, &mut |out| {
            encode_sample(out, &attr, &facts, random)
        })
    });
}

fn add_sideband(
    builder: &mut Builder,
    threads: &mut Vec<(u32, u32)>,
    random: &mut Random,
) -> Result<()> {
    let (pid, tid, id) = (builder.origin.pid, builder.origin.tid, Builder::id_of(builder.event));
    let mut plain = |kind, words: &[u64]| {
        builder.encode(|out, layout, origin| {
            out.sideband((kind, 0), layout, origin, &mut |out| out.words(words.iter().copied()))
        });
    };
    match random.below(9) {
        0 => plain(RecordKind::LOST, &[id, 1 + random.below(9)]),
        1 => plain(RecordKind::THROTTLE, &[0, id, id]),
        2 => plain(RecordKind::SWITCH, &[]),
        3 => {
            let task = Task { pid, tid, parent_pid: pid, parent_tid: tid, ..Task::default() };
            builder.encode(|out, layout, origin| out.task(RecordKind::EXIT, &task, layout, origin));
        }
        4 => _ = builder.comm(random.pick(THREAD_NAMES), random.one_in(2)),
        5 | 6 => {
            let new = threads.len() as u32 + 1;
            let pid = if random.one_in(2) { pid } else { new };
            builder.fork(pid, new);
            threads.push((pid, new))?;
        }
        _ => {
            let [start, len] = [random.below(8), 1 + random.below(4)].map(|pages| pages << 12);
            builder.map(USER_START + start, len, random.pick(PATHS));
        }
    }
    Ok(())
}
