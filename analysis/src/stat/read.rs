//! Reads the counts that `stat record` stored, whether perfcore's or Linux perf's.

use perfcore_core::bytes::{Bytes, until_nul};
use perfcore_core::collections::CompactSort;
use perfcore_core::counter::Reading;
use perfcore_core::format::{Feature, Metadata, Record, RecordKind};
use perfcore_core::read::{Entry, Sink};
use perfcore_linux::measure::event::Whole;
use perfcore_linux::measure::{Event, Topology};
use perfcore_linux::record::EventUpdate;

use super::parts::join_parts;
use super::write::{
    CONFIG_AGGREGATION, CONFIG_CACHE_LEVEL, CONFIG_INTERVAL, CONFIG_SCALE, HIDES_ZEROS,
    THREAD_NAME_SIZE,
};
use super::{Aggregation, CounterSite, Snapshot, StatConfig};

/// Every round has a slot for each event at each site. A sound file fills nearly all of them.
const MAX_SLOTS_FOR_EACH_READING: usize = 1024;

/// Twice what Linux can be built for.
const MAX_CPUS: u32 = 1 << 14;

/// The type and `config` of `duration_time` in perf 7.2.
const PERF_DURATION_TIME: (u32, u64) = (0xffff_fffe, 1);

const UPDATE_WHOLE: u64 = EventUpdate::Whole as u64;
const UPDATE_UNIT: u64 = EventUpdate::Unit as u64;
const UPDATE_SCALE: u64 = EventUpdate::Scale as u64;

/// A CPU, and the index of a thread.
type SiteKey = (u32, u32);

#[derive(Default)]
struct Round {
    readings: Vec<(usize, SiteKey, Reading)>,
    time: u64,
}

/// A file of counts: all that a [`CountTable`](super::CountTable) needs, and how the recorder showed
/// it. Give it to a reader that keeps the file's order, and then call [`complete`](Self::complete).
#[derive(Default)]
pub struct StatRecording {
    pub sites: Vec<CounterSite>,
    /// By site, in order.
    keys: Vec<SiteKey>,
    pub events: Vec<Event>,
    /// By key, the first value.
    config: [Option<u64>; CONFIG_CACHE_LEVEL as usize + 1],
    /// Whether the aggregation was given twice, as it is in files that also name their wholes.
    is_ours: bool,
    threads: Vec<(Option<u32>, Vec<u8>)>,
    rounds: Vec<Round>,
    open_round: Round,
    /// The records that were skipped.
    pub malformed: u64,
}

/// Why a recording gives no counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnusableCounts {
    Missing,
    Corrupt,
}

impl Sink for StatRecording {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> perfcore_core::Result<()> {
        self.malformed += u64::from(self.take(metadata, &entry.record).is_none());
        Ok(())
    }
}

impl StatRecording {
    /// One for each interval, or for the whole run.
    pub fn snapshots(&self) -> impl Iterator<Item = Snapshot> {
        self.rounds.iter().map(|&Round { readings: ref stored, time }| {
            let mut readings = vec![vec![None; self.keys.len()]; self.events.len()];
            for &(event, key, reading) in stored {
                readings[event][self.keys.partition_point(|&other| other < key)] =
                    (!self.events[event].can_never_fire()).then_some(reading);
            }
            for (event, readings) in self.events.iter().zip(&mut readings) {
                if (event.attr.kind, event.attr.config) == PERF_DURATION_TIME
                    && let Some(first) = readings.first_mut()
                {
                    *first = Some(Reading { value: time, enabled: time, running: time });
                }
            }
            Snapshot { readings, time }
        })
    }

    /// Call this once all is read, since the names and the topology come last in a file.
    pub fn complete(&mut self, metadata: &Metadata) -> Result<(), UnusableCounts> {
        if self.rounds.is_empty() {
            return Err(UnusableCounts::Missing);
        }
        let readings = self.rounds.iter().flat_map(|round| &round.readings);
        let mut keys: Vec<SiteKey> = readings.map(|&(_, key, _)| key).collect();
        let reading_count = keys.len();
        keys.sort_compactly();
        keys.dedup();
        let slots = keys.len().saturating_mul(metadata.events().len());
        if slots.saturating_mul(self.rounds.len()) / MAX_SLOTS_FOR_EACH_READING > reading_count {
            return Err(UnusableCounts::Corrupt);
        }
        let topology = read_topology(metadata).unwrap_or_default();
        for &(cpu, thread) in &keys {
            let (tid, thread_name) = self.threads.get(thread as usize).cloned().unwrap_or_default();
            let own_core = Topology { core: cpu, ..Topology::default() };
            let topology = topology.get(cpu as usize).copied().unwrap_or(own_core);
            let cpu = (cpu != u32::MAX).then_some(cpu);
            self.sites.push(CounterSite { cpu, topology, domain: (0, 0), tid, thread_name });
        }
        self.keys = keys;
        self.events.resize_with(metadata.events().len(), Event::default);
        for (event, stored) in self.events.iter_mut().zip(metadata.events()) {
            event.attr = *stored.attr();
            event.name = String::from_utf8_lossy(stored.name()).into();
        }
        if !self.is_ours {
            join_parts(&mut self.events, metadata, self.sites.iter().any(|it| it.cpu.is_some()));
        }
        Ok(())
    }

    /// How the recorder showed the counts. A grouping that perfcore lacks becomes the sum.
    pub fn config(&self) -> StatConfig {
        let milliseconds = self.setting(CONFIG_INTERVAL).filter(|&interval| interval > 0);
        StatConfig {
            aggregation: self.aggregation().unwrap_or(Aggregation::All),
            interval: milliseconds.map(std::time::Duration::from_millis),
            scale: self.setting(CONFIG_SCALE) != Some(0),
            hides_zeros: self.setting(CONFIG_AGGREGATION).unwrap_or(0) & HIDES_ZEROS != 0,
        }
    }

    /// `None` if the record is malformed.
    fn take(&mut self, metadata: &Metadata, record: &Record<'_>) -> Option<()> {
        let mut bytes = record.bytes();
        match record.kind {
            // perf 7.2 gives no ID to the times that it takes itself, and stores no value for them.
            RecordKind::STAT
                if record.bytes().u64() == Some(0) && metadata.event_with_id(0).is_none() => {}
            RecordKind::EVENT_UPDATE if record.body.get(8..16) == Some(&[0; 8]) => {}
            RecordKind::EVENT_UPDATE => {
                let (kind, index) = (bytes.u64()?, metadata.event_with_id(bytes.u64()?)?);
                self.events.resize_with(metadata.events().len(), Event::default);
                let event = &mut self.events[index];
                let text =
                    |bytes: Bytes<'_>| String::from_utf8_lossy(until_nul(bytes.rest())).into();
                match kind {
                    UPDATE_UNIT => event.unit = text(bytes),
                    UPDATE_SCALE => {
                        let scale = f64::from_bits(bytes.u64()?);
                        event.scale = Some((0.0..1e30).contains(&scale).then_some(scale)?);
                    }
                    UPDATE_WHOLE => {
                        let id = bytes.u64()? as usize;
                        event.is_of_core_kind = bytes.u64()? != 0;
                        event.whole = Some(Whole { id, name: text(bytes) });
                    }
                    _ => {}
                }
            }
            RecordKind::THREAD_MAP => {
                let count = bytes.u64()?;
                let mut thread = || {
                    let tid = u32::try_from(bytes.u64()?).ok().filter(|&tid| tid != u32::MAX);
                    Some((tid, until_nul(bytes.take(THREAD_NAME_SIZE)?).to_vec()))
                };
                self.threads = (0..count).map(|_| thread()).collect::<Option<_>>()?;
            }
            RecordKind::STAT_CONFIG => {
                self.config = Default::default();
                for _ in 0..bytes.u64()? {
                    let (key, value) = (bytes.u64()?, bytes.u64()?);
                    self.is_ours |= key == CONFIG_AGGREGATION && self.setting(key).is_some();
                    if let Some(slot) =
                        usize::try_from(key).ok().and_then(|key| self.config.get_mut(key))
                    {
                        slot.get_or_insert(value);
                    }
                }
            }
            RecordKind::STAT => {
                let (event, key) =
                    (metadata.event_with_id(bytes.u64()?)?, (bytes.u32()?, bytes.u32()?));
                let reading =
                    Reading { value: bytes.u64()?, enabled: bytes.u64()?, running: bytes.u64()? };
                self.open_round.readings.push((event, key, reading));
            }
            RecordKind::STAT_ROUND => {
                (_, self.open_round.time) = (bytes.u64()?, bytes.u64()?);
                self.rounds.push(std::mem::take(&mut self.open_round));
            }
            _ => {}
        }
        Some(())
    }

    fn setting(&self, key: u64) -> Option<u64> {
        self.config[key as usize]
    }

    /// How the recorder grouped the counts. `None` for Linux perf's clusters and caches, whose numbers differ
    /// between its versions.
    ///
    /// A perf that stores a cache level has put caches, and later clusters, ahead of cores and threads
    /// in its numbering. So 6 is a core in perf 7.2 and was a thread before, and the sites tell which.
    pub fn aggregation(&self) -> Option<Aggregation> {
        let is_renumbered = self.setting(CONFIG_CACHE_LEVEL).is_some();
        match self.setting(CONFIG_AGGREGATION).map(|number| number & !HIDES_ZEROS) {
            None => Some(Aggregation::All),
            Some(6 | 7) if is_renumbered && self.sites.iter().all(|site| site.tid.is_some()) => {
                Some(Aggregation::Thread)
            }
            Some(6) if is_renumbered => Some(Aggregation::Core),
            Some(9) if is_renumbered => Some(Aggregation::Node),
            Some(4..) if is_renumbered => None,
            Some(number) => {
                use Aggregation::*;
                let caches = (0..=Aggregation::LAST_CACHE).map(Cache);
                let mut all =
                    [Cpu, All, Socket, Die, Core, Thread, Node, Cluster].into_iter().chain(caches);
                all.find(|known| known.number() == number)
            }
        }
    }
}

/// By CPU. Old recorders stop before the cores, or before the dies.
fn read_topology(metadata: &Metadata) -> Option<Vec<Topology>> {
    let skip_lists = |bytes: &mut Bytes<'_>| {
        (0..bytes.u32()?).try_for_each(|_| bytes.counted_string().map(drop))
    };
    let count = metadata.feature_bytes(Feature::NRCPUS).u32().filter(|&count| count <= MAX_CPUS)?;
    let mut bytes = metadata.feature_bytes(Feature::CPU_TOPOLOGY);
    skip_lists(&mut bytes)?;
    // Each core has a list of its CPUs.
    let mut cores = vec![None; count as usize];
    for core in 0..bytes.u32()? {
        for (first, last) in crate::domains::ranges(bytes.counted_string()?) {
            // A sound file lists each CPU once, which bounds the work.
            let cpus = cores.get_mut(first as usize..=last as usize).unwrap_or_default().iter_mut();
            cpus.take_while(|it| it.is_none()).for_each(|it| *it = Some(core));
        }
    }
    // An ID that the kernel does not know is -1.
    let known = |id: u32| if id == u32::MAX { 0 } else { id };
    let place = |_| Some(Topology { core: bytes.u32()?, socket: known(bytes.u32()?), die: 0 });
    let mut places: Vec<_> = (0..count).map(place).collect::<Option<_>>()?;
    if skip_lists(&mut bytes).is_some() {
        places.iter_mut().for_each(|place| place.die = bytes.u32().map_or(0, known));
    }
    Topology::separate_cores(&mut places, &cores);
    Some(places)
}
