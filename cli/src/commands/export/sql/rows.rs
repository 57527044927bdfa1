//! Turns samples and context switches into rows.

use perfcore_core::collections::Interner;
use perfcore_core::format::{Comm, Feature, Metadata, SampleId, Switch};
use perfcore_core::machine::ThreadId;
use perfcore_core::profile::{
    Detail, Filter, FrameId, Needs, PathId, Profile, Resolution, Sites, Weight, has_address,
};
use perfcore_core::read::Entry;
use perfcore_core::resolve::{Namer, Observer, ResolvedSample, StackEntry};
use perfcore_core::{Heap, Query, Result};

use super::Value::{Null, Number, Text};
use super::names::{Names, Task};
use super::{Destination, Table, Value};

/// The ID of the recording and of its machine.
pub const MACHINE: Value<'_> = Number(1);
const ZERO: Value<'_> = Number(0);

/// The IDs of a frame's module and symbol, and how far into the symbol it is.
#[derive(Clone, Copy)]
struct Place {
    dso: u32,
    symbol: u32,
    offset: u64,
}

/// One symbol's samples of one event.
#[derive(Clone, Copy, Default)]
struct Totals {
    own: Weight,
    all: Weight,
    /// The last bucket that was added to `all`, so that a recursion counts once.
    last_bucket: Option<usize>,
}

pub struct Rows<'a> {
    heap: &'a Heap,
    filter: &'a Filter,
    out: &'a mut dyn Destination,
    profile: Profile,
    sites: Sites,
    names: Names,
    /// For each frame of the profile.
    places: Vec<Option<Place>>,
    /// The parent, symbol and address of each row of `call_paths`.
    call_paths: Interner<(u32, u32, u64)>,
    /// For each path of the profile, the ID of its row, or 0 if it has none yet.
    call_path_ids: Vec<u32>,
    samples: u64,
    switches: u64,
}

impl<'a> Rows<'a> {
    pub fn new(heap: &'a Heap, query: &'a Query, out: &'a mut dyn Destination) -> Result<Self> {
        Ok(Rows {
            heap,
            filter: &query.filter,
            out,
            profile: Profile::new(
                heap,
                Resolution { needs: Needs::ADDRESSES, ..Resolution::default() },
            )?,
            sites: Sites::new(heap, Detail::default()),
            names: Names::new(heap),
            places: Vec::new(),
            call_paths: Interner::new(heap),
            call_path_ids: Vec::new(),
            samples: 0,
            switches: 0,
        })
    }

    fn place(&mut self, namer: &mut Namer<'_>, id: FrameId) -> Result<Place> {
        if let Some(&Some(place)) = self.places.get(id.index()) {
            return Ok(place);
        }
        let frame = self.profile.frames()[id.index()];
        let dso = self.names.dso(namer.machine.modules(), frame.module)?;
        let function = self.sites.load(namer, id, frame)?[0].function;
        let symbol = self.names.symbol(&self.sites, function, dso)?;
        self.places.resize(self.profile.frames().len(), None);
        let place = Place { dso, symbol, offset: namer.lookup(frame)?.offset };
        Ok(*self.places[id.index()].insert(place))
    }

    /// The ID of a sample's path. The rows that it lacks are written first.
    fn call_path(
        &mut self,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
        path: PathId,
    ) -> Result<u32> {
        self.call_path_ids.resize(self.profile.path_count(), 0);
        if self.call_path_ids[path.index()] != 0 {
            return Ok(self.call_path_ids[path.index()]);
        }
        let paths: Vec<_> =
            std::iter::successors(Some(path), |&path| self.profile.split(path).1).collect();
        // The profile keeps offsets in modules. Only the sample has the addresses that they stood for.
        // A run of callers in no mapping is one frame there, with no address.
        let mut entries = resolved.callers().iter().rev().chain([&resolved.top]);
        let mut id = 0;
        for path in paths.into_iter().rev() {
            let frame = self.profile.frames()[self.profile.split(path).0.index()];
            let is_next = |entry: &&StackEntry| namer.frame(resolved.thread, **entry) == frame;
            let address = has_address(&frame).then(|| entries.find(is_next)).flatten();
            if self.call_path_ids[path.index()] == 0 {
                let symbol = self.place(namer, self.profile.split(path).0)?.symbol;
                let address =
                    if symbol == 0 { address.map_or(0, |entry| entry.address.0) } else { 0 };
                self.call_path_ids[path.index()] = self.add_call_path(id, symbol, address)?;
            }
            id = self.call_path_ids[path.index()];
        }
        Ok(id)
    }

    fn add_call_path(&mut self, parent: u32, symbol: u32, address: u64) -> Result<u32> {
        let known = self.call_paths.len();
        let id = self.call_paths.intern((parent, symbol, address))? + 1;
        if id as usize > known {
            let row = [id.into(), parent.into(), symbol.into(), address].map(Value::bits);
            self.out.row(Table::CallPaths, &row)?;
        }
        Ok(id)
    }

    pub fn write_recording(
        &mut self,
        metadata: &Metadata,
        label: &[u8],
        fingerprint: &str,
    ) -> Result<()> {
        const HOST: Value<'_> = Number(-1);
        self.out.row(Table::Machines, &[MACHINE, HOST, Text(b"")])?;
        let [hostname, os_release, arch] = [Feature::HOSTNAME, Feature::OSRELEASE, Feature::ARCH]
            .map(|feature| metadata.text(feature).map_or(Null, Text));
        let command = metadata.command_line().collect::<Vec<_>>().join(&b' ');
        let command = if command.is_empty() { Null } else { Text(&command) };
        let (fingerprint, samples) = (Text(fingerprint.as_bytes()), Value::bits(self.samples));
        let row = [MACHINE, Text(label), fingerprint, hostname, os_release, arch, command, samples];
        self.out.row(Table::Recordings, &row)?;
        let mut events = metadata.events().iter().zip(1..);
        events.try_for_each(|(event, id)| {
            self.out.row(Table::Events, &[Number(id), Text(event.name())])
        })
    }

    fn write_totals(&mut self, namer: &mut Namer<'_>) -> Result<()> {
        let (mut keys, mut totals) = (Interner::new(self.heap), Vec::<Totals>::new());
        let count = self.profile.buckets().len();
        for index in 0..count {
            let (bucket, weight) = self.profile.bucket(index);
            let mut next = Some(bucket.path);
            while let Some(path) = next {
                let frame;
                (frame, next) = self.profile.split(path);
                let key = keys.intern((bucket.event, self.place(namer, frame)?.symbol))? as usize;
                totals.resize(keys.len(), Totals::default());
                if path == bucket.path {
                    totals[key].own += weight;
                }
                if totals[key].last_bucket.replace(index) != Some(index) {
                    totals[key].all += weight;
                }
            }
        }
        for ((&(event, symbol), Totals { own, all, .. }), id) in keys.iter().zip(totals).zip(1..) {
            let (event, symbol) = (Value::small(event + 1), Value::small(symbol));
            let [own, own_period, all, all_period] =
                [own.samples, own.period, all.samples, all.period].map(Value::bits);
            let row = [Number(id), MACHINE, event, symbol, own, own_period, all, all_period];
            self.out.row(Table::SymbolTotals, &row)?;
        }
        Ok(())
    }

    /// Writes the remaining tables. Returns the samples that were written, and their number.
    pub fn finish(mut self, namer: &mut Namer<'_>) -> Result<(Profile, Sites, u64)> {
        self.write_totals(namer)?;
        self.names.write(&mut self.sites, namer, self.out)?;
        Ok((self.profile, self.sites, self.samples))
    }
}

/// The time and the processor, or -1 for each that was not recorded.
fn moment(origin: &SampleId) -> [Value<'static>; 2] {
    [Value::bits(origin.time.unwrap_or(u64::MAX)), Value::small(origin.cpu.unwrap_or(u32::MAX))]
}

impl Observer for Rows<'_> {
    fn sample(
        &mut self,
        _: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        if !self.filter.keeps_sample(namer, resolved)? {
            return Ok(());
        }
        let (path, sample) = (self.profile.add(namer, resolved)?, resolved.fields);
        let place = self.place(namer, self.profile.split(path).0)?;
        let call_path =
            if resolved.stack.is_empty() { 0 } else { self.call_path(namer, resolved, path)? };
        let task = self.names.task(namer.machine, resolved.thread)?;
        let [event, thread, comm, dso, symbol, call_path] =
            [resolved.event as u32 + 1, task.thread, task.comm, place.dso, place.symbol, call_path]
                .map(|id| Number(id.into()));
        let [ip, data_address, weight, transaction, source] =
            [sample.ip, sample.data_address, sample.weight, sample.transaction, sample.data_source]
                .map(|field| Value::bits(field.unwrap_or(0)));
        self.samples += 1;
        let [id, offset, period] = [self.samples, place.offset, resolved.period].map(Value::bits);
        let [time, cpu] = moment(&sample.origin);
        // The zeros are for hardware traces.
        #[rustfmt::skip]
        let row = [
            id, event, MACHINE, thread, comm, dso, symbol, offset, ip, time, cpu, ZERO, ZERO, ZERO,
            data_address, period, weight, transaction, source, ZERO, ZERO, call_path, ZERO, ZERO, ZERO,
        ];
        self.out.row(Table::Samples, &row)
    }

    fn other(
        &mut self,
        _: &Metadata,
        namer: &mut Namer<'_>,
        entry: &Entry<'_>,
        origin: Option<(SampleId, ThreadId)>,
    ) -> Result<()> {
        if let Some(comm) = Comm::parse(&entry.record) {
            let time = origin.and_then(|(origin, _)| origin.time);
            return self.names.note_renaming(&comm, time.unwrap_or(0));
        }
        let origin = origin.filter(|&(_, thread)| self.filter.keeps_thread(namer.machine, thread));
        let Some((switch, (origin, thread))) = Switch::parse(&entry.record).zip(origin) else {
            return Ok(());
        };
        let this = self.names.task(namer.machine, thread)?;
        let other = match switch.other {
            Some((_, tid)) => self.names.task_with_tid(namer.machine, tid)?,
            None => Task::default(),
        };
        let (out, into) = if switch.is_out { (this, other) } else { (other, this) };
        let flags = u32::from(switch.is_out) | u32::from(switch.is_out && switch.is_preempted) << 1;
        let [thread_out, comm_out, thread_in, comm_in, flags] =
            [out.thread, out.comm, into.thread, into.comm, flags].map(|id| Number(id.into()));
        self.switches += 1;
        let (id, [time, cpu]) = (Value::bits(self.switches), moment(&origin));
        let row = [id, MACHINE, time, cpu, thread_out, comm_out, thread_in, comm_in, flags];
        self.out.row(Table::ContextSwitches, &row)
    }
}
