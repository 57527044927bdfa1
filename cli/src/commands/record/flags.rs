//! The flags of `record`.

use perfcore_core::Arch;
use perfcore_linux::measure::describe_domains;
use perfcore_linux::measure::{CallGraph, LARGEST_COPY, Rate, Sampling, Scope, Waits, page_size};
use perfcore_linux::record::{BuildIds, RecordOptions};

use super::fields;
use crate::failure::Result;
use crate::measure::events::EVENT_FLAG;
use crate::options::{Arguments, Flag};

/// What is sampled, and how.
pub const SAMPLING_FLAGS: &[Flag] = &[
    EVENT_FLAG,
    Flag::new("freq", "Take this many samples a second, or `max` (default 4000)").short('F').value("HZ"),
    Flag::new("count", "Take a sample once in this many events").short('c').value("PERIOD"),
    Flag::new("", "Record callers, by frame pointers").short('g'),
    Flag::new("call-graph", "Record callers: `fp[,FRAMES]` by frame pointers, or `dwarf[,BYTES]` by unwinding a copy of the stack (default: what memory allows, up to 65528)").value("MODE"),
    RING_FLAG,
];

pub const RING_FLAG: Flag =
    Flag::new("mmap-pages", "The pages in each CPU's ring buffer, or a size with B, K, M or G")
        .short('m')
        .value("PAGES");

pub const OWN_FLAGS: &[Flag] = &[
    Flag::new("output", "Write to this file (default perf.data), or with `-` to standard output")
        .short('o')
        .value("FILE"),
    Flag::new("compression-level", "Compress with zstd. Every level above 0 is the same")
        .short('z')
        .joined_value("LEVEL"),
    Flag::new("no-unwind", "With `--call-graph dwarf`, keep the copies of the stack instead"),
    Flag::new(
        "off-cpu",
        "Also record each wait, with its stack and its waker, as the event offcpu-time",
    ),
    Flag::new("switch-events", "Record context switches"),
    Flag::new("running-time", "Record the enabled and running times of `:S` events"),
    Flag::new("sample-cpu", "Record the CPU of each sample"),
    Flag::new(
        "no-buildid-callchain",
        "Save the build IDs of the sampled modules only, not of their callers",
    ),
    Flag::new("no-buildid-mmap", "Put no build IDs in the records of mappings"),
    Flag::new("no-buildid", "Save no build IDs").short('B'),
    Flag::new("no-buildid-cache", "Do not add the binaries to ~/.debug").short('N'),
    Flag::new("quiet", "Print only errors").short('q'),
    Flag::ignored("timestamp").short('T'),
    Flag::new("latency", "Record context switches, for `report --latency`").drop_in(),
    Flag::new("per-thread", "The same as --no-inherit").drop_in(),
    Flag::new("realtime", "Run the recorder with this real-time priority, from 1 to 99")
        .short('r')
        .value("PRIORITY")
        .drop_in(),
    Flag::new("verbose", "Given twice, show each event's attribute as the kernel took it")
        .short('v'),
    Flag::ignored("period").short('P'),
    Flag::ignored("aio").joined_value("COUNT"),
    Flag::ignored("no-buffering"),
    Flag::ignored("no-bpf-event"),
    Flag::ignored("timestamp-boundary"),
    Flag::ignored("proc-map-timeout").value("MS"),
    Flag::ignored("num-thread-synthesize").value("COUNT"),
    Flag::ignored("mmap-flush").value("BYTES"),
    Flag::ignored("affinity").value("MODE"),
];

/// A number above zero, which may end in one of `suffixes`.
fn scaled_number(text: &str, suffixes: &[(char, u64)]) -> Option<u64> {
    let scaled = suffixes.iter().find_map(|&(suffix, factor)| {
        Some((text.strip_suffix([suffix, suffix.to_ascii_lowercase()])?, factor))
    });
    let (digits, factor) = scaled.unwrap_or((text, 1));
    digits.parse::<u64>().ok()?.checked_mul(factor).filter(|number| (1..1 << 63).contains(number))
}

fn parse_pages(text: &str) -> Option<usize> {
    let page = page_size() as u64;
    let bytes = || scaled_number(text, &[('B', 1), ('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)]);
    scaled_number(text, &[]).or_else(|| Some(bytes()?.div_ceil(page)))?.try_into().ok()
}

pub fn ring_pages(arguments: &Arguments) -> Result<Option<usize>> {
    arguments.converted("mmap-pages", "a number of pages, or a size such as 4M", parse_pages)
}

fn parse_call_graph(text: &str) -> Option<CallGraph> {
    Some(match text.split_once(',') {
        None if text == "fp" => CallGraph::FramePointers { max_frames: 0 },
        None if text == "dwarf" => CallGraph::StackCopy { bytes: 0 },
        None if text == "none" => CallGraph::None,
        Some(("fp", frames)) => CallGraph::FramePointers { max_frames: frames.parse().ok()? },
        Some(("dwarf", bytes)) => {
            let bytes = bytes.parse().ok().filter(|bytes| (1..=LARGEST_COPY).contains(bytes))?;
            CallGraph::StackCopy { bytes: u16::next_multiple_of(bytes, 8) }
        }
        _ => return None,
    })
}

fn build_ids(arguments: &Arguments) -> BuildIds {
    match (arguments.has("no-buildid"), arguments.has("no-buildid-callchain")) {
        (true, _) => BuildIds::None,
        (_, true) => BuildIds::Sampled,
        _ => BuildIds::Callchains,
    }
}

fn has_build_ids_in_mappings(arguments: &Arguments) -> bool {
    arguments
        .switch("no-buildid-mmap")
        .map_or(build_ids(arguments) == BuildIds::Callchains, |refused| !refused)
}

/// Unwinding while recording uses the registers up.
fn unwinds(arguments: &Arguments) -> bool {
    !arguments.has("no-unwind") && !arguments.has("user-regs")
}

pub fn sampling(arguments: &Arguments, scope: &Scope, wants_callers: bool) -> Result<Sampling> {
    let frequency = arguments.converted("freq", "a number above 0, or max", |text| match text {
        "max" => Some(Rate::Highest),
        _ => scaled_number(text, &[]).map(Rate::Frequency),
    })?;
    let period =
        arguments.converted("count", "a number above 0", |text| scaled_number(text, &[]))?;
    if frequency.is_some() && period.is_some() {
        return Err(arguments.wrong_call("choose one of -F and -c"));
    }
    let call_graph = arguments.converted(
        "call-graph",
        "fp[,FRAMES] or dwarf[,BYTES] with at most 65528 bytes",
        parse_call_graph,
    )?;
    // Most programs have no frame pointers, so callers that must be there are unwound.
    let own_arch = Arch::from_uname(std::env::consts::ARCH.as_bytes());
    let arch = own_arch.info();
    let can_unwind = arch.register_mask.is_some();
    let has_waits = arguments.has("off-cpu") || arguments.has("wall");
    let implied = match (arguments.has("-g"), wants_callers || has_waits) {
        (false, false) => None,
        (false, true) if can_unwind => Some(CallGraph::StackCopy { bytes: 0 }),
        _ if !arch.has_user_callchains => Some(CallGraph::StackCopy { bytes: 0 }),
        _ => Some(CallGraph::FramePointers { max_frames: 0 }),
    };
    let call_graph = call_graph.or(implied).unwrap_or_default();
    let mut extras = fields::extras(arguments, own_arch)?;
    // Linux perf 6.1 unwinds a copy only if it knows the mappings of the unwind tables too.
    let stores_copies = !unwinds(arguments) && matches!(call_graph, CallGraph::StackCopy { .. });
    extras.data_mappings =
        arguments.switch("data-mmap").unwrap_or(stores_copies || arguments.has("data"));
    Ok(Sampling {
        rate: frequency.or(period.map(Rate::Period)),
        call_graph,
        stores_copies: !unwinds(arguments),
        replaces_cycles: true,
        clock: fields::clock(arguments)?,
        extras,
        has_busy_reader: false,
        ring_pages: ring_pages(arguments)?,
        sample_cpu: arguments.has("sample-cpu"),
        switch_events: arguments.has("switch-events") || arguments.has("latency"),
        waits: if has_waits { Waits::StacksAndWakers } else { Waits::None },
        running_time: arguments.has("running-time"),
        // The kernel lets this setting of a CPU's event leak into the records of other profilers.
        build_ids_in_mappings: has_build_ids_in_mappings(arguments) && *scope != Scope::Everything,
        ..Sampling::default()
    })
}

pub fn options(arguments: &Arguments) -> Result<RecordOptions> {
    let level = arguments.converted("compression-level", "a level from 0 to 22", |text| {
        // simpleperf spells it `-z=3`.
        text.strip_prefix('=').unwrap_or(text).parse().ok().filter(|&level: &u8| level <= 22)
    })?;
    let bounds = super::outputs::bounds(arguments)?;
    Ok(RecordOptions {
        compress: arguments.has("compression-level") && level != Some(0),
        unwind: unwinds(arguments),
        build_ids: build_ids(arguments),
        cache: None,
        // Many small files would each repeat it.
        describe: (cfg!(feature = "drop-in") && bounds.is_none()).then_some(describe_domains),
        bounds,
        build_ids_in_mappings: has_build_ids_in_mappings(arguments),
    })
}
