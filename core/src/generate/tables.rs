//! The records and features whose contents no sample depends on, as [templates](super::template).
//!
//! The machine has four CPUs, which are two cores of one socket.

use super::plan::traits::*;
use crate::format::{Feature as F, RecordKind as K};

/// The type, `misc`, the traits that it needs, and the body. What follows a `|` comes after the
/// record, outside its size.
pub(super) type RecordRow = (K, u16, u16, &'static str);

const KERNEL: u16 = 1;
const USER: u16 = 2;
/// Marks an exec, a mapping of data, and a switch out.
const VARIANT: u16 = 1 << 13;
const HAS_BUILD_ID: u16 = 1 << 14;
const TRACE: u16 = HARDWARE_TRACE | ALWAYS;

/// What a recorder writes before the first sample, in this order.
#[rustfmt::skip]
pub(super) const OPENING: &[RecordRow] = &[
    // Intel's BTS, which is the simplest kind of trace. No event has its PMU, so it gives no samples.
    (K::AUXTRACE_INFO, 0, TRACE, "4:2 4:0 8:99 8:0 8:1 3*8:0"),
    (K::AUXTRACE, 0, TRACE, "8:24 8:0 8:1 4:0 4:tid 4:0 4:0|2*8:user 8:0"),
    (K::AUXTRACE_ERROR, 0, HARDWARE_TRACE, "4:1 4:8 4:0 4:pid 4:tid 4:1 8:user 8:time 64:Lost"),
    (K::EVENT_TYPE, 0, PIPE, "8:0 64:event0"),
    (K::BUILD_ID, USER, PIPE, "4:none 24:generated-build-id-1 20:/generated/app"),
    (K::TIME_CONV, 0, PERF | LITTLE, "8:31 8:1000000 8:0 8:0 8:none 1:1 7:0"),
    (K::ID_INDEX, 0, PERF, "8:2 8:100 8:0 8:0 8:tid 8:101 8:1 8:1 8:tid"),
    // A name, a unit, a scale of 0.5 and a list of CPUs.
    (K::EVENT_UPDATE, 0, PERF | LITTLE, "8:2 8:id z:event0"),
    (K::EVENT_UPDATE, 0, PERF | LITTLE, "8:0 8:id z:$name"),
    (K::EVENT_UPDATE, 0, PERF | LITTLE, "8:1 8:id 8:4602678819172646912"),
    (K::EVENT_UPDATE, 0, PERF | LITTLE, "8:3 8:id 2:0 2:2 2:0 2:1"),
    (K::THREAD_MAP, 0, PERF | LITTLE | ALWAYS, "8:1 8:tid 16:$name"),
    // As a list, as a mask and as a range.
    (K::CPU_MAP, 0, STAT | ALWAYS, "2:0 2:2 2:0 2:1"),
    (K::CPU_MAP, 0, DIRECTORY, "2:1 2:1 2:8 2:0 2:0 8:15 6:0"),
    (K::CPU_MAP, 0, LITTLE | PERF | READS, "2:2 2:0 2:0 2:3"),
    (K::STAT_CONFIG, 0, STAT | ALWAYS, "8:3 8:0 8:1 8:1 8:100 8:2 8:1"),
    (K::BPF_METADATA, 0, RECENT, "512:bpf_prog_1 8:1 64:version 256:$name"),
    (K::SCHEDSTAT_CPU, 0, RECENT, "8:time 4:0 2:17 2:0 6*4:few 3*8:few"),
    (K::SCHEDSTAT_DOMAIN, 0, RECENT, "8:time 4:0 2:17 2:0 45*4:few 4:0"),
    (K::SIMPLEPERF_KERNEL_SYMBOL, 0, SIMPLEPERF, "4:25 32:ffffffff81000000\tT\t_text\n"),
    (K::SIMPLEPERF_EVENT_ID, 0, SIMPLEPERF, "8:2 8:0 8:100 8:0 8:101"),
    (K::SIMPLEPERF_DSO, 0, SIMPLEPERF | ALWAYS, "8:2 8:1 8:0 z:/generated/libx.so"),
    (K::SIMPLEPERF_SYMBOL, 0, SIMPLEPERF, "8:0 8:2048 8:1 z:$name"),
    (K::MMAP, KERNEL, ALWAYS, "4:none 4:0 8:text 8:16384 8:text z:[kernel.kallsyms]_text"),
    (K::MMAP, KERNEL, ALWAYS, "4:none 4:0 8:module 8:8192 8:0 z:/generated/some-module.ko.xz"),
    (K::COMM, VARIANT, ALWAYS, "4:pid 4:tid z:app"),
    (K::MMAP2, USER, ALWAYS, "4:pid 4:tid 8:4194304 8:32768 4*8:0 4:5 4:2 z:/generated/app"),
    (K::FINISHED_INIT, 0, PERF, ""),
];

/// What comes among the samples. A `READ` record ends in a reading.
#[rustfmt::skip]
pub(super) const SIDEBAND: &[RecordRow] = &[
    (K::MMAP, USER, ANY, "4:pid 4:tid 8:page 8:4096 8:0 z:$path"),
    (K::MMAP, USER | VARIANT, ANY, "4:pid 4:tid 8:page 8:4096 8:0 z:$path"),
    (K::MMAP2, USER, ANY, "4:pid 4:tid 8:page 8:16384 8:4096 4:8 4:1 2*8:few 4:5 4:2 z:$path"),
    (K::MMAP2, USER | HAS_BUILD_ID, PERF | LITTLE,
        "4:pid 4:tid 8:page 8:8192 8:0 1:20 3:0 20:generated-build-id-1 4:5 4:2 z:$path"),
    (K::LOST, 0, ANY, "8:id 8:few"),
    (K::COMM, 0, ANY, "4:pid 4:tid z:$name"),
    (K::COMM, VARIANT, ANY, "4:pid 4:tid z:$name"),
    (K::EXIT, 0, ANY, "2*4:pid 2*4:tid 8:time"),
    (K::THROTTLE, 0, ANY, "8:time 2*8:id"),
    (K::UNTHROTTLE, 0, ANY, "8:time 2*8:id"),
    (K::FORK, 0, ANY, "2*4:pid 4:new 4:tid 8:time"),
    (K::FORK, 0, ANY, "4:new 4:pid 4:new 4:tid 8:time"),
    (K::READ, 0, PERF | LITTLE, "4:pid 4:tid"),
    (K::AUX, 0, ANY, "8:0 8:24 8:0"),
    (K::ITRACE_START, 0, ANY, "4:pid 4:tid"),
    (K::LOST_SAMPLES, 0, ANY, "8:few"),
    (K::SWITCH, 0, ANY, ""),
    (K::SWITCH, VARIANT, ANY, ""),
    (K::SWITCH_CPU_WIDE, VARIANT, ANY, "4:1 4:1"),
    (K::NAMESPACES, 0, PERF, "4:pid 4:tid 8:7 14*8:few"),
    (K::KSYMBOL, 0, PERF | LITTLE, "8:bpf 4:4096 2:1 2:0 z:bpf_prog_1"),
    (K::KSYMBOL, 0, PERF | LITTLE, "8:bpf 4:4096 2:1 2:1 z:bpf_prog_1"),
    (K::BPF_EVENT, 0, PERF | LITTLE, "2:1 2:0 4:1 8:few"),
    (K::CGROUP, 0, PERF, "8:few z:/generated"),
    (K::TEXT_POKE, KERNEL, PERF, "8:kernel 2:2 2:2 4*1:144"),
    (K::AUX_OUTPUT_HW_ID, 0, PERF, "8:few"),
    (K::SIMPLEPERF_CALLCHAIN, 0, SIMPLEPERF, "4:pid 4:tid 8:0 8:time 8:2 4*8:user"),
    (K::SIMPLEPERF_UNWINDING_RESULT, 0, SIMPLEPERF, "8:time 2*8:few 3*8:user 8:2 8:1 8:user 2*8:0"),
    (K::SIMPLEPERF_DEBUG, 0, SIMPLEPERF, "8:time z:$name"),
];

pub(super) const COUNT: RecordRow = (K::STAT, 0, STAT, "8:id 4:cpu 4:0 8:user 2*8:time");
pub(super) const END_OF_COUNTS: RecordRow = (K::STAT_ROUND, 0, STAT, "8:0 8:time");
pub(super) const END_OF_ROUND: RecordRow = (K::FINISHED_ROUND, 0, ANY, "");

/// A block of perfcore's own names, with one function of the kernel.
pub(super) const NAMES: &str = "4:1 4:54 c:[kernel.kallsyms] 8:0 8:text 4:4096 16:kernel_function";

/// In the order of their numbers. Those with no template depend on the events, or are empty.
#[rustfmt::skip]
pub(super) const FEATURES: &[(F, u16, &str)] = &[
    (F::TRACING_DATA, PERF | TRACEPOINT | ALWAYS, ""),
    (F::BUILD_ID, FILE, "4:0 2:2 2:56 4:none 24:generated-build-id-1 20:/generated/app"),
    (F::HOSTNAME, ALWAYS, "s:generated"),
    (F::OSRELEASE, ANY, "s:6.1.0-generated"),
    (F::VERSION, PERF | ALWAYS, "s:6.1"),
    (F::ARCH, ALWAYS, "s:$arch"),
    (F::NRCPUS, PERF | ALWAYS, "4:4 4:4"),
    (F::CPUDESC, PERF, "s:$name"),
    (F::CPUID, PERF, "s:GenuineIntel,6,85,4"),
    (F::TOTAL_MEM, PERF, "8:1048576"),
    (F::CMDLINE, ANY, "4:3 s:perf s:record s:$name"),
    (F::EVENT_DESC, PERF | ALWAYS, ""),
    (F::CPU_TOPOLOGY, PERF, "4:1 s:0-3 4:2 s:0-1 s:2-3 4*4:0 4:1 4:0 4:1 4:0 4:1 s:0-3 4*4:0"),
    (F::NUMA_TOPOLOGY, PERF, "4:1 4:0 8:1048576 8:few s:0-3"),
    (F::BRANCH_STACK, FILE | BRANCHES, ""),
    (F::PMU_MAPPINGS, PERF, "4:3 4:4 s:cpu 4:1 s:software 4:2 s:tracepoint"),
    (F::GROUP_DESC, PERF | ALWAYS, ""),
    (F::AUXTRACE, FILE | TRACE, "8:1 8:trace 8:48"),
    (F::STAT, FILE | STAT | ALWAYS, ""),
    (F::CACHE, PERF | FILE, "4:1 4:1 4:1 4:64 4:64 4:8 s:Data s:32K s:0-1"),
    (F::SAMPLE_TIME, PERF, "8:2000000000 8:time"),
    (F::MEM_TOPOLOGY, PERF, "8:1 8:134217728 8:1 8:0 2*8:8 8:255"),
    (F::CLOCKID, PERF, "8:1"),
    (F::DIR_FORMAT, DIRECTORY | ALWAYS, "8:1"),
    // One program with no arrays, of which only the type and the ID are known.
    (F::BPF_PROG_INFO, PERF | LITTLE, "4:1 4:8 4:0 8:0 4:1 4:1"),
    // A header with no types, and only the empty string.
    (F::BPF_BTF, PERF | LITTLE, "4:1 4:1 4:28 2:60319 1:1 1:0 4:24 3*4:0 4:4 4:0"),
    (F::COMPRESSED, COMPRESSED | ALWAYS, "4:0 3*4:1 4:524288"),
    // Linux perf needs these to show the counters of branches.
    (F::CPU_PMU_CAPS, PERF | ALWAYS,
        "4:3 s:branch_counter_nr s:4 s:branch_counter_width s:2 s:pmu_name s:$name"),
    (F::CLOCK_DATA, PERF, "4:1 4:1 8:1700000000000000000 8:1000000000"),
    (F::HYBRID_TOPOLOGY, PERF | FILE, "4:2 s:cpu_core s:0-1 s:cpu_atom s:2-3"),
    (F::PMU_CAPS, PERF, "4:1 4:1 s:max_precise s:3 s:cpu_core"),
    // The scheduler's domains, the ELF machine, and the size of a cache line.
    (F(32), RECENT, "4:17 4:1 4:0 4:1 4:0 s:MC s:f s:0-3 4:1 4:0 4:2 4:0 4:3 4:0"),
    (F(33), RECENT, "4:machine 4:0"),
    (F(34), RECENT, "4:64"),
    (F::SIMPLEPERF_FILE, SIMPLEPERF,
        "4:56 c:/generated/app 4:2 8:0 4:1 8:0 4:4096 c:main 8:0"),
    (F::SIMPLEPERF_META_INFO, SIMPLEPERF | ALWAYS, "c:simpleperf_version c:1.generated"),
    // Protocol buffers: a file of 16 bytes, which is the next section, and a file with one symbol.
    (F::SIMPLEPERF_DEBUG_UNWIND, SIMPLEPERF | ALWAYS, "1:10 1:14 1:10 1:10 10:/generated 1:16 1:16"),
    (F::SIMPLEPERF_DEBUG_UNWIND_FILE, SIMPLEPERF | ALWAYS, "16:contents"),
    (F::SIMPLEPERF_FILE2, SIMPLEPERF,
        "4:38 1:10 1:18 18:/generated/libx.so 1:16 1:2 1:34 1:14 1:16 1:127 1:26 1:10 10:_Z6workerv"),
];

/// The tracepoint's format file.
pub(super) const FORMAT: &str = "name: tick\nID: 7\nformat:\n\
    \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
    \tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n\
    \tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n\
    \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\
    \tfield:unsigned int count;\toffset:8;\tsize:4;\tsigned:0;\n\
    \tfield:__data_loc char[] text;\toffset:12;\tsize:4;\tsigned:0;\n\
    \tfield:u64 address;\toffset:16;\tsize:8;\tsigned:0;\n\n\
    print fmt: \"count=%u address=%llu text=%s\", REC->count, REC->address, __get_str(text)\n";

/// The file `events/header_page` of tracefs.
pub(super) const HEADER_PAGE: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
    \tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
    \tfield: char data;\toffset:16;\tsize:4080;\tsigned:0;\n";
