//! The feature sections that describe the machine and the events.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore_core::collections::CompactSort;
use perfcore_core::format::tracing_data::{FormatText, TracingFiles};
use perfcore_core::format::{Feature, Metadata};
use perfcore_core::write::Encoder;

use super::event::{Pmu, Tracepoint};
use super::system::{read_field, read_value};
use super::{Error, Result, Sampler, System, sys};
use crate::file::shown;

/// Says which machine is measured, and by what command line.
pub fn describe_machine(system: &System, metadata: &mut Metadata) -> Result<()> {
    let uname = sys::uname();
    metadata.set_text(Feature::HOSTNAME, &uname.host)?;
    metadata.set_text(Feature::OSRELEASE, &uname.release)?;
    metadata
        .set_text(Feature::VERSION, concat!("perfcore ", env!("CARGO_PKG_VERSION")).as_bytes())?;
    metadata.set_text(Feature::ARCH, &uname.machine)?;
    let (fitted, online) = (system.cpu_count(), system.online_cpus().len() as u32);
    metadata.encode_feature(Feature::NRCPUS, &mut |_, out| out.pair(fitted, online))?;
    if let Some(model) = read_field("/proc/cpuinfo", "model name") {
        metadata.set_text(Feature::CPUDESC, model.as_bytes())?;
    }
    let memory = read_field("/proc/meminfo", "MemTotal");
    if let Some(kib) = memory.and_then(|text| text.split(' ').next()?.parse().ok()) {
        metadata.encode_feature(Feature::TOTAL_MEM, &mut |_, out| out.u64(kib))?;
    }
    let words: Vec<_> = std::env::args_os().collect();
    metadata.set_command_line(&words.iter().map(|word| word.as_bytes()).collect::<Vec<_>>())?;
    let pmus = Pmu::all(system);
    if !pmus.is_empty() {
        metadata.encode_feature(Feature::PMU_MAPPINGS, &mut |_, out| {
            out.count(pmus.len())?;
            pmus.iter().try_for_each(|pmu| {
                out.u32(pmu.kind).and_then(|()| out.counted_string(pmu.name.as_bytes()))
            })
        })?;
    }
    Ok(())
}

/// Says which time of day a time of `clock` stands for, as of now.
pub(crate) fn describe_clock(clock: libc::clockid_t, metadata: &mut Metadata) -> Result<()> {
    const VERSION: u32 = 1;
    let times = [libc::CLOCK_REALTIME, clock].map(sys::nanoseconds);
    Ok(metadata.encode_feature(Feature::CLOCK_DATA, &mut |_, out| {
        out.pair(VERSION, clock.cast_unsigned())?;
        out.words(times)
    })?)
}

/// Says where each CPU sits, so that counts can be summed by core on another machine.
pub fn describe_topology(system: &System, metadata: &mut Metadata) -> Result<()> {
    let cpus = 0..system.cpu_count();
    let siblings = |file: &str| {
        let read = |cpu| read_value::<String>(system.topology_file(cpu, file));
        let mut lists: Vec<_> = cpus.clone().filter_map(read).collect();
        lists.sort_compactly();
        lists.dedup();
        lists
    };
    let [sockets, cores, dies] =
        ["core_siblings_list", "thread_siblings_list", "die_cpus_list"].map(siblings);
    let places = system.topology();
    Ok(metadata.encode_feature(Feature::CPU_TOPOLOGY, &mut |_, out| {
        write_lists(out, &sockets)?;
        write_lists(out, &cores)?;
        places.iter().try_for_each(|place| out.pair(place.core, place.socket))?;
        write_lists(out, &dies)?;
        places.iter().try_for_each(|place| out.u32(place.die))
    })?)
}

fn write_lists(out: &mut Encoder<'_>, lists: &[String]) -> perfcore_core::Result<()> {
    out.count(lists.len())?;
    lists.iter().try_for_each(|list| {
        // Linux perf assumes this much padding when it works out where the section ends.
        let len = (list.len() + 1).next_multiple_of(64);
        out.count(len)?;
        out.bytes(list.as_bytes())?;
        out.zeros(len - list.len())
    })
}

/// Stores the formats of the tracepoints, without which their fields cannot be read.
pub(crate) fn describe_tracepoints(sampler: &Sampler, metadata: &mut Metadata) -> Result<()> {
    // Those that are only there to find waits come last, and a recording leaves them out.
    let mut tracepoints: Vec<_> = sampler
        .events()
        .take(metadata.events().len())
        .filter_map(|it| it.tracepoint.as_ref())
        .collect();
    tracepoints.sort_compactly_by_key(|tracepoint| (&tracepoint.system, &tracepoint.name));
    tracepoints.dedup();
    let Some(first) = tracepoints.first() else { return Ok(()) };
    let read_format = |tracepoint: &&Tracepoint| read_tracefs(&tracepoint.file("format"));
    let texts = tracepoints.iter().map(read_format).collect::<Result<Vec<_>>>()?;
    let formats = tracepoints.iter().zip(&texts);
    let formats = formats
        .filter_map(|(tracepoint, text)| FormatText::parse(tracepoint.system.as_bytes(), text));
    let files = TracingFiles {
        long_size: metadata.arch().info().word_size,
        page_size: sys::page_size() as u32,
        header_page: &read_tracefs(&first.tracefs.join("events/header_page"))?,
        header_event: &read_tracefs(&first.tracefs.join("events/header_event"))?,
        formats: &formats.collect::<Vec<_>>(),
    };
    Ok(metadata.encode_feature(Feature::TRACING_DATA, &mut |_, out| files.encode(out))?)
}

/// Some of these files give nothing after the first read, so that one must take all.
fn read_tracefs(path: &Path) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let read = File::open(path).and_then(|file| {
        let mut reader = BufReader::with_capacity(64 << 10, file);
        reader.fill_buf()?;
        reader.read_to_end(&mut text)
    });
    read.map(|_| text).map_err(|error| Error::cannot(format_args!("read {}", shown(path)), error))
}
