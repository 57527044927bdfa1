//! `--header`: where, when and how a recording was made.

use std::io::{self, Write};

use perfcore::clock::{ReferenceTime, SECOND, Zone, date_and_time};
use perfcore_core::escape::Text;
use perfcore_core::format::{Event, Feature, Metadata, simpleperf};
use perfcore_core::read::Reader;

use super::attr;
use crate::options::Flag;

pub const FLAGS: &[Flag] = &[
    Flag::new("header", "Start with where and how the recording was made"),
    Flag::new("header-only", "Show nothing but that"),
    Flag::new("show-info", "In the header, also show the CPUs, nodes and caches")
        .short('I')
        .drop_in(),
];

pub fn write(out: &mut dyn Write, reader: &Reader, shows_topology: bool) -> io::Result<()> {
    let metadata = reader.metadata();
    writeln!(out, "# ========")?;
    if let Some((offset, size)) = reader.data_section() {
        writeln!(
            out,
            "# header version : 1\n# data offset    : {offset}\n# data size      : {size}"
        )?;
        writeln!(out, "# feat offset    : {}", offset.saturating_add(size))?;
    }
    write_machine(out, metadata)?;
    for event in metadata.recorded_events() {
        let ids: Vec<String> = event.ids().iter().map(u64::to_string).collect();
        let ids =
            if ids.is_empty() { String::new() } else { format!(", id = {{ {} }}", ids.join(", ")) };
        let (name, fields) = (Text(event.name()), attr::line(event.attr(), " = "));
        writeln!(out, "# event : name = {name}, {ids}, {fields}")?;
    }
    if cfg!(feature = "drop-in") && shows_topology {
        super::topology::write(out, metadata)?;
    }
    write_setup(out, metadata)?;
    writeln!(out, "# ========\n#")
}

fn write_machine(out: &mut dyn Write, metadata: &Metadata) -> io::Result<()> {
    let write_texts = |out: &mut dyn Write, features: &[(Feature, &str)]| {
        let mut texts =
            features.iter().filter_map(|&(id, label)| Some((label, metadata.text(id)?)));
        texts.try_for_each(|(label, text)| writeln!(out, "# {label} : {}", Text(text)))
    };
    write_texts(out, &[(Feature::HOSTNAME, "hostname"), (Feature::OSRELEASE, "os release")])?;
    write_texts(out, &[(Feature::VERSION, "perf version"), (Feature::ARCH, "arch")])?;
    let mut cpus = metadata.feature_bytes(Feature::NRCPUS);
    if let (Some(available), Some(online)) = (cpus.u32(), cpus.u32()) {
        writeln!(out, "# nrcpus online : {online}\n# nrcpus avail : {available}")?;
    }
    write_texts(out, &[(Feature::CPUDESC, "cpudesc"), (Feature::CPUID, "cpuid")])?;
    if let Some(memory) = metadata.feature_bytes(Feature::TOTAL_MEM).u64() {
        writeln!(out, "# total memory : {memory} kB")?;
    }
    if metadata.feature(Feature::CMDLINE).is_some() {
        let words: String =
            metadata.command_line().map(|word| format!("{} ", Text(word))).collect();
        writeln!(out, "# cmdline : {words}")?;
    }
    Ok(())
}

fn write_setup(out: &mut dyn Write, metadata: &Metadata) -> io::Result<()> {
    let mut pmus = metadata.feature_bytes(Feature::PMU_MAPPINGS);
    if pmus.u32().is_some() {
        let next = || Some(format!("{1} = {0}", pmus.u32()?, Text(pmus.counted_string()?)));
        writeln!(
            out,
            "# pmu mappings: {}",
            std::iter::from_fn(next).collect::<Vec<_>>().join(", ")
        )?;
    }
    for members in metadata.groups().filter(|members| members.len() > 1) {
        writeln!(out, "# group: {{{}}}", names(&metadata.events()[members], ","))?;
    }
    if metadata.feature(Feature::BRANCH_STACK).is_some() {
        writeln!(out, "# contains samples with branch stack")?;
    }
    let mut times = metadata.feature_bytes(Feature::SAMPLE_TIME);
    if let (Some(first), Some(last)) = (times.u64(), times.u64()) {
        let seconds =
            |time: u64| format!("{}.{:06}", time / 1_000_000_000, time / 1000 % 1_000_000);
        writeln!(out, "# time of first sample : {}", seconds(first))?;
        writeln!(out, "# time of last sample : {}", seconds(last))?;
        writeln!(out, "# sample duration : {:10.3} ms", last.saturating_sub(first) as f64 / 1e6)?;
    }
    // The minimal build has no room for it.
    if let Some(reference) = ReferenceTime::of(metadata).filter(|_| cfg!(feature = "always-on")) {
        write_reference_time(out, reference)?;
    }
    let mut compression = metadata.feature_bytes(Feature::COMPRESSED);
    if let [_, _, Some(level), Some(ratio)] = [(); 4].map(|()| compression.u32()) {
        writeln!(out, "# compressed : Zstd, level = {level}, ratio = {ratio}")?;
    }
    let mut facts = simpleperf::meta_info(metadata.feature_bytes(Feature::SIMPLEPERF_META_INFO));
    facts.try_for_each(|(key, value)| writeln!(out, "# {} : {}", Text(key), Text(value)))
}

fn write_reference_time(out: &mut dyn Write, reference: ReferenceTime) -> io::Result<()> {
    let ReferenceTime { clock_id, wall, clock } = reference;
    let name = match clock_id.cast_signed() {
        libc::CLOCK_REALTIME => "realtime",
        libc::CLOCK_MONOTONIC => "monotonic",
        libc::CLOCK_MONOTONIC_RAW => "monotonic_raw",
        libc::CLOCK_BOOTTIME => "boottime",
        libc::CLOCK_TAI => "tai",
        _ => "unknown",
    };
    writeln!(out, "# clockid: {name} ({clock_id})")?;
    let Some([date, time]) = date_and_time(wall, Zone::Local) else { return Ok(()) };
    let fraction = format!(".{:06}", wall % SECOND / 1000);
    write!(out, "# reference time: {date} {time}{fraction} = {}{fraction} (TOD)", wall / SECOND)?;
    writeln!(out, " = {}.{:09} ({name})", clock / SECOND, clock % SECOND)
}

pub fn names(events: &[Event], separator: &str) -> String {
    events.iter().map(|event| Text(event.name()).to_string()).collect::<Vec<_>>().join(separator)
}
