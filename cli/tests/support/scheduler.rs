//! Recordings of a scheduler whose every step is known.

use perfcore_core::format::tracing_data::{FormatText, TracingFiles};
use perfcore_core::format::{
    Attr, AttrFlags, Context, Feature, RecordKind, Sample, SampleType, Words,
};
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};

pub const MILLISECOND: u64 = 1_000_000;
const START: u64 = 2000 * MILLISECOND;

/// The functions are the kernel's, so that a text file can name them.
const TEXT: u64 = 0xffff_ffff_8100_0000;
const MAIN: u64 = TEXT + 0x110;
pub const LOCK: u64 = TEXT + 0x210;
pub const DISK: u64 = TEXT + 0x310;
pub const WORK: u64 = TEXT + 0x410;
pub const KALLSYMS: &str = "ffffffff81000000 T _text\nffffffff81000100 T main\n\
    ffffffff81000200 T lock\nffffffff81000300 T disk\nffffffff81000400 T work\n\
    ffffffff81001000 T _etext\n";

/// The values of `prev_state`.
pub const SLEEPING: u64 = 1;
pub const UNINTERRUPTIBLE: u64 = 2;
pub const PREEMPTED: u64 = 0x100;

const COMMON: &str = "format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;
";
const SWITCH: &str = "\tfield:char prev_comm[16];\toffset:8;\tsize:16;\tsigned:0;
\tfield:pid_t prev_pid;\toffset:24;\tsize:4;\tsigned:1;
\tfield:char next_comm[16];\toffset:28;\tsize:16;\tsigned:0;
\tfield:pid_t next_pid;\toffset:44;\tsize:4;\tsigned:1;
\tfield:int prev_state;\toffset:48;\tsize:4;\tsigned:1;

print fmt: \"%s ==> %s\", REC->prev_comm, REC->next_comm
";
const WAKING: &str = "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;
\tfield:pid_t pid;\toffset:24;\tsize:4;\tsigned:1;

print fmt: \"comm=%s pid=%d\", REC->comm, REC->pid
";

/// A machine with two CPUs and the threads 10, 11 and so on, which are all of process 10.
pub struct Scheduler {
    pub builder: Builder,
    names: Vec<&'static [u8]>,
    /// The thread on each CPU, or 0.
    pub running: [u32; 2],
    has_switch_records: bool,
}

impl Scheduler {
    pub fn new(names: &[&'static [u8]], endian: Endian, has_switch_records: bool) -> Self {
        let mut builder = Builder::new(&Heap::global(), endian);
        for (config, name) in [(1, "sched:sched_switch"), (2, "sched:sched_waking")] {
            let mut attr = Builder::usual_attr(SampleType::CALLCHAIN | SampleType::RAW);
            (attr.kind, attr.config, attr.period_or_frequency) = (Attr::KIND_TRACEPOINT, config, 1);
            attr.flags.set(AttrFlags::CONTEXT_SWITCH, has_switch_records && config == 1);
            builder.add_event(name.as_bytes(), attr);
        }
        let texts = [
            format!("name: sched_switch\nID: 1\n{COMMON}{SWITCH}"),
            format!("name: sched_waking\nID: 2\n{COMMON}{WAKING}"),
        ];
        let formats =
            &texts.each_ref().map(|it| FormatText::parse(b"sched", it.as_bytes()).unwrap());
        let files = TracingFiles::of_formats(8, formats);
        builder
            .metadata
            .encode_feature(Feature::TRACING_DATA, &mut |_, out| files.encode(out))
            .unwrap();
        builder.map(TEXT, 0x1000, b"[kernel.kallsyms]_text");
        for (name, tid) in names.iter().zip(10..) {
            builder.fork(10, tid).comm(name, false).thread(10, 10);
        }
        Scheduler { builder, names: names.into(), running: [0; 2], has_switch_records }
    }

    /// Makes the next records those of this millisecond and CPU.
    pub fn at(&mut self, time: u64, cpu: u32) -> &mut Self {
        let tid = self.running[cpu as usize];
        let origin = &mut self.builder.thread(tid.min(10), tid).origin;
        (origin.time, origin.cpu) = (Some(START + time * MILLISECOND), Some(cpu));
        self
    }

    fn number(&self, number: u32) -> [u8; 4] {
        let is_big = self.builder.metadata.endian() == Endian::Big;
        if is_big { number.to_be_bytes() } else { number.to_le_bytes() }
    }

    fn comm_and_pid(&self, tid: u32) -> Vec<u8> {
        let mut name =
            tid.checked_sub(10).map_or(&b"swapper"[..], |at| self.names[at as usize]).to_vec();
        name.resize(16, 0);
        [&name[..], &self.number(tid)].concat()
    }

    fn sample(&mut self, event: usize, flags: u8, fields: &[u8], function: u64) {
        let time = self.builder.origin.time;
        let raw = &[&[0, 0, flags, 0], &self.number(self.builder.origin.tid), fields].concat();
        let words = [Context::KERNEL, function, MAIN].map(u64::to_ne_bytes);
        let callchain = Words::new(words.as_flattened(), Endian::NATIVE);
        self.builder.event = event;
        self.builder.encode(|out, layout, &origin| {
            let mut sample = Sample::default();
            (sample.origin, sample.ip, sample.period) = (origin, Some(function), 1);
            (sample.callchain, sample.raw) = (callchain, raw);
            out.sample(1, &sample, layout)
        });
        (self.builder.event, self.builder.origin.time) = (0, time);
    }

    fn switch_record(&mut self, misc: u16) {
        let time = self.builder.origin.time;
        if self.has_switch_records {
            self.builder.encode(|out, layout, origin| {
                out.sideband((RecordKind::SWITCH, misc), layout, origin, &mut |_| Ok(()))
            });
        }
        self.builder.origin.time = time;
    }

    /// The running thread leaves in `state` from `function`, and `next` gets the CPU.
    pub fn switch(&mut self, state: u64, function: u64, next: u32) -> &mut Self {
        let (from, to) = (self.comm_and_pid(self.builder.origin.tid), self.comm_and_pid(next));
        self.sample(0, 0, &[&from, &to, &self.number(state as u32)[..]].concat(), function);
        self.switch_record(if state == PREEMPTED { 3 << 13 } else { 1 << 13 });
        self.running[self.builder.origin.cpu.unwrap() as usize] = next;
        self.builder.thread(next.min(10), next);
        self.switch_record(0);
        self
    }

    /// The running thread wakes `tid`, or an interrupt does.
    pub fn wake(&mut self, tid: u32, is_interrupt: bool) -> &mut Self {
        self.sample(1, if is_interrupt { 8 } else { 0 }, &self.comm_and_pid(tid), DISK);
        self
    }

    pub fn lose(&mut self) -> &mut Self {
        self.builder.encode(|out, layout, origin| {
            out.sideband((RecordKind::LOST, 0), layout, origin, &mut |out| out.words([100, 5]))
        });
        self
    }

    /// ```text
    /// ms      0  2          10 13 15    19 21   25
    /// app     run sleep       wait run wait run
    /// holder    run (1 to 14), disk (to 20), wait, run
    /// other                        run   sleep
    /// ```
    pub fn known(names: [&'static [u8]; 3]) -> Self {
        let (app, holder, other) = (10, 11, 12);
        let mut it = Scheduler::new(&names, Endian::Little, false);
        it.at(0, 0).switch(0, WORK, app).at(1, 1).switch(0, WORK, holder);
        it.at(2, 0).switch(SLEEPING, LOCK, 0).at(10, 1).wake(app, false);
        it.at(13, 0).switch(0, WORK, app).at(14, 1).switch(UNINTERRUPTIBLE, DISK, 0);
        it.at(15, 0).switch(PREEMPTED, WORK, other).at(19, 0).switch(SLEEPING, LOCK, app);
        it.at(20, 1).wake(holder, true).at(21, 1).switch(0, WORK, holder);
        it.at(25, 0).switch(SLEEPING, LOCK, 0);
        it
    }
}
