//! `stat record`: counts as perf.data holds them.

use std::time::Duration;

use perfcore_core::format::{Attr, Feature, Metadata, RecordKind, SampleType};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};
use perfcore_linux::measure::{
    Event, Result, System, describe_domains, describe_machine, describe_topology,
};
use perfcore_linux::record::{Destination, EventUpdate, PerfDataWriter};

use super::{Aggregation, CounterSite, Snapshot};

/// The keys of a `STAT_CONFIG` record.
pub const CONFIG_AGGREGATION: u64 = 0;
pub const CONFIG_INTERVAL: u64 = 1;
pub const CONFIG_SCALE: u64 = 2;
pub const CONFIG_CACHE_LEVEL: u64 = 3;
/// Added to the aggregation if rows that counted nothing are left out.
pub const HIDES_ZEROS: u64 = 1 << 8;
/// The kind of `EVENT_UPDATE` that lists the CPUs of an event.
const UPDATE_CPUS: u64 = 3;
/// The room for a name in a `THREAD_MAP` record.
pub const THREAD_NAME_SIZE: usize = 16;

/// How the counts are taken and shown.
#[derive(Clone, Copy)]
pub struct StatConfig {
    pub aggregation: Aggregation,
    pub interval: Option<Duration>,
    pub scale: bool,
    pub hides_zeros: bool,
}

/// Writes the snapshots of one run as `STAT` records, in a file or pipe that Linux perf reads too.
pub struct StatWriter {
    metadata: Metadata,
    writer: PerfDataWriter,
    /// For each site, its CPU and the index of its thread.
    sites: Vec<(u32, u32)>,
    config: StatConfig,
}

/// The ID that stands for all of an event's counters.
fn id_of(event: usize) -> u64 {
    event as u64 + 1
}

/// Writes a set of CPUs in the form that is a plain list.
fn write_cpus(out: &mut Encoder<'_>, cpus: &[u32]) -> perfcore_core::Result<()> {
    [0, cpus.len() as u32].iter().chain(cpus).try_for_each(|&half| out.u16(half as u16))?;
    out.zeros((4 + 2 * cpus.len()).wrapping_neg() % 8)
}

impl StatConfig {
    /// The keys and values of a `STAT_CONFIG` record.
    ///
    /// Versions of perf disagree on the numbers for cores and threads, and the file cannot say which
    /// it means. So the aggregation is given twice. We take the first, and perf takes the last, which
    /// is the nearest that all versions agree on.
    fn settings(&self) -> [[u64; 2]; 4] {
        let agreed = match self.aggregation {
            Aggregation::Core => Aggregation::Cpu,
            other if other.needs_domains() => Aggregation::Cpu,
            Aggregation::Thread => Aggregation::All,
            same => same,
        };
        let hides_zeros = if self.hides_zeros { HIDES_ZEROS } else { 0 };
        [
            [CONFIG_AGGREGATION, self.aggregation.number() | hides_zeros],
            [CONFIG_AGGREGATION, agreed.number()],
            [CONFIG_INTERVAL, self.interval.map_or(0, |interval| interval.as_millis() as u64)],
            [CONFIG_SCALE, self.scale.into()],
        ]
    }
}

impl StatWriter {
    pub fn new(
        system: &System,
        destination: Destination,
        events: &[Event],
        sites: &[CounterSite],
        config: StatConfig,
    ) -> Result<Self> {
        let heap = Heap::global();
        let mut metadata = Metadata::new(&heap, Endian::NATIVE);
        for event in events {
            let mut attr = event.attr;
            // In a pipe, `perf script` takes an event with any field for a sampled one, and fails.
            attr.sample_type =
                if destination.is_pipe { SampleType(0) } else { SampleType::IDENTIFIER };
            if event.tool.is_some() {
                // The dummy event, as in perf.
                (attr.kind, attr.config) = (Attr::KIND_SOFTWARE, 9);
            }
            let index = metadata.add_event(attr)?;
            metadata.add_id(index, id_of(index))?;
            metadata.set_name(index, event.name.as_bytes())?;
        }
        describe_machine(system, &mut metadata)?;
        match cfg!(feature = "drop-in") {
            true => describe_domains(system, &mut metadata),
            false => describe_topology(system, &mut metadata),
        }?;
        metadata.encode_feature(Feature::STAT, &mut |_, _| Ok(()))?;
        let mut writer = PerfDataWriter::new(&heap, destination, false)?;
        // Sites are each thread on the first CPU, then on the second, and so on.
        let by_cpu: Vec<&[CounterSite]> = sites.chunk_by(|a, b| a.cpu == b.cpu).collect();
        let cpus: Vec<u32> = by_cpu.iter().map(|sites| sites[0].cpu.unwrap_or(u32::MAX)).collect();
        for (index, event) in events.iter().enumerate() {
            // In a pipe, perf takes names only from these records.
            writer.update_event(id_of(index), EventUpdate::Name, event.name.as_bytes())?;
            // Without this, perf takes the other CPUs for ones on which the event never ran.
            let mut served = event.cpus.clone().unwrap_or_default();
            if event.tool.is_some() {
                served.extend(sites.first().and_then(|site| site.cpu));
            }
            served.retain(|cpu| cpus.contains(cpu));
            if !served.is_empty() {
                writer.records().record(RecordKind::EVENT_UPDATE, 0, &mut |out| {
                    out.words([UPDATE_CPUS, id_of(index)])?;
                    write_cpus(out, &served)
                })?;
            }
            if let Some(scale) = event.scale {
                writer.update_event(id_of(index), EventUpdate::Scale, &scale.to_ne_bytes())?;
            }
            writer.update_event(id_of(index), EventUpdate::Unit, event.unit.as_bytes())?;
            if let Some(whole) = &event.whole {
                let words = [whole.id as u64, event.is_of_core_kind.into()].map(u64::to_ne_bytes);
                let value = [words.as_flattened(), whole.name.as_bytes()].concat();
                writer.update_event(id_of(index), EventUpdate::Whole, &value)?;
            }
        }
        let out = &mut writer.records();
        let threads = by_cpu.first().copied().unwrap_or_default();
        out.record(RecordKind::THREAD_MAP, 0, &mut |out| {
            out.u64(threads.len() as u64)?;
            threads.iter().try_for_each(|site| {
                let name = &site.thread_name[..site.thread_name.len().min(THREAD_NAME_SIZE - 1)];
                out.u64(site.tid.map_or(u64::MAX, u64::from))?;
                out.bytes(name).and_then(|()| out.zeros(THREAD_NAME_SIZE - name.len()))
            })
        })?;
        out.record(RecordKind::CPU_MAP, 0, &mut |out| write_cpus(out, &cpus))?;
        let sites = by_cpu.iter().flat_map(|sites| sites.iter().zip(0..));
        let sites = sites.map(|(site, thread)| (site.cpu.unwrap_or(u32::MAX), thread)).collect();
        Ok(StatWriter { metadata, writer, sites, config })
    }

    /// Starts the file, once the command is known to run.
    pub fn start(&mut self) -> Result<()> {
        self.writer.start(&mut self.metadata)
    }

    pub fn add(&mut self, snapshot: &Snapshot) -> Result<()> {
        let out = &mut self.writer.records();
        // perf 7.2 adds each interval to those before it, unless this record clears its sums.
        let settings = self.config.settings();
        let words = || [settings.len() as u64].into_iter().chain(settings.into_iter().flatten());
        out.record(RecordKind::STAT_CONFIG, 0, &mut |out| out.words(words()))?;
        for (event, readings) in snapshot.readings.iter().enumerate() {
            for (&(cpu, thread), reading) in self.sites.iter().zip(readings) {
                let Some(reading) = reading else { continue };
                out.record(RecordKind::STAT, 0, &mut |out| {
                    out.u64(id_of(event))?;
                    out.pair(cpu, thread)?;
                    out.words([reading.value, reading.enabled, reading.running])
                })?;
            }
        }
        let is_final = self.config.interval.is_none();
        out.record(RecordKind::STAT_ROUND, 0, &mut |out| {
            out.words([is_final.into(), snapshot.time])
        })?;
        self.writer.flush()
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.finish(&mut self.metadata).map(drop)
    }
}
