//! Turns samples and context switches into rows.

use perfcore_core::collections::{Interner, Vec};
use perfcore_core::format::{Comm, Feature, Metadata, SampleId, Switch};
use perfcore_core::machine::ThreadId;
use perfcore_core::module::Frame;
use perfcore_core::profile::{
    ANYWHERE, FrameId, Needs, PathId, Profile, Resolution, Sites, View, has_address,
};
use perfcore_core::read::{Entry, Reader, Sink};
use perfcore_core::report::Cell;
use perfcore_core::resolve::{Namer, Observer, ResolvedSample, StackEntry};
use perfcore_core::session::unnamed_warnings;
use perfcore_core::{Query, Result, Warning, WarningKind, Weight};

use super::SqlValue::{Null, Number, Text};
use super::fields::FieldRows;
use super::ids::{RowIds, ThreadIds};
use super::{Fingerprinter, RowSink, SqlTable, SqlValue};
use crate::{Recording, Warn};

/// The ID of the recording and of its machine.
pub const MACHINE: SqlValue<'_> = Number(1);
const ZERO: SqlValue<'_> = Number(0);

/// Writes a row for each sample as it is read. It joins a profile, which merges stacks as it does
/// for a report, with the IDs of the rows that stand for its frames and paths.
pub struct RowWriter<'a> {
    query: &'a Query,
    /// The detail that is left out to fit in memory, if any is.
    dropped: Option<WarningKind>,
    out: &'a mut dyn RowSink,
    profile: Profile,
    sites: Sites,
    ids: RowIds,
    /// For each frame of the profile, the ID of its symbol and how far into that it is.
    symbols: Vec<Option<(u32, u64)>>,
    /// The parent, symbol and address of each row of `call_paths`.
    call_paths: Interner<(u32, u32, u64)>,
    /// For each path of the profile, the ID of its row, or 0 if it has none yet.
    call_path_ids: Vec<u32>,
    fields: FieldRows,
    samples: u64,
    switches: u64,
}

impl<'a> RowWriter<'a> {
    pub fn new(
        recording: &Recording,
        query: &'a Query,
        dropped: Option<WarningKind>,
        out: &'a mut dyn RowSink,
    ) -> Result<Self> {
        let heap = recording.session.heap();
        Ok(RowWriter {
            query,
            dropped,
            out,
            profile: Profile::new(
                heap,
                Resolution { needs: Needs::ADDRESSES, ..Resolution::default() },
            )?,
            sites: Sites::new(heap, Default::default()),
            ids: RowIds::new(heap),
            symbols: Vec::new(heap),
            call_paths: Interner::new(heap),
            call_path_ids: Vec::new(heap),
            fields: FieldRows::new(heap),
            samples: 0,
            switches: 0,
        })
    }

    /// Reads the recording and writes every table. Returns the number of samples.
    pub fn write_all(
        mut self,
        recording: &mut Recording,
        label: &[u8],
        warn: &mut Warn<'_>,
    ) -> crate::Result<u64> {
        let (query, mut fingerprint) = (self.query, 0);
        recording.pass(None, |session, feed| {
            let feed = &mut |reader: &mut Reader, next: &mut dyn Sink| {
                feed(reader, &mut Fingerprinter { next, sum: &mut fingerprint })
            };
            session.observe(query, feed, &mut self)
        })?;
        self.write_recording(recording.metadata(), label, fingerprint)?;
        self.write_totals(&mut recording.session.namer())?;
        let RowWriter { profile, sites, ids, out, samples, dropped, .. } = &mut self;
        ids.write(sites, &mut recording.session.namer(), *out)?;

        let filter = &query.filter;
        let lack = match samples {
            0 if filter.filters_threads() || filter.filters_code() => Some(WarningKind::NoneKept),
            0 => Some(recording.session.why_empty(query)),
            _ => *dropped,
        };
        let name = recording.input.name().0;
        lack.into_iter().for_each(|kind| warn(Warning::new(kind, name, *samples)));
        let (metadata, namer) = recording.session.metadata_and_namer();
        unnamed_warnings(&View { metadata, profile, filter, sites, namer })?.for_each(warn);
        Ok(*samples)
    }

    /// The ID of a frame's symbol, or 0, and how far into it the frame is.
    fn symbol(&mut self, namer: &mut Namer<'_>, id: FrameId) -> Result<(u32, u64)> {
        if let Some(&Some(known)) = self.symbols.get(id.index()) {
            return Ok(known);
        }
        let frame = self.profile.frames()[id.index()];
        let dso = self.ids.dso(namer.machine.modules(), frame.module)?;
        let function = self.sites.load(namer, id, frame)?[0].function;
        let found = match self.sites.function(function).symbol {
            Some(_) => (self.ids.symbols.intern((function, dso))? + 1, namer.lookup(frame)?.offset),
            None => (0, 0),
        };
        self.symbols.resize(self.profile.frames().len(), None)?;
        Ok(*self.symbols[id.index()].insert(found))
    }

    /// The ID of a sample's path. The rows that it lacks are written first.
    fn call_path(
        &mut self,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
        path: PathId,
    ) -> Result<u32> {
        self.call_path_ids.resize(self.profile.path_count(), 0)?;
        if resolved.stack.is_empty() {
            return Ok(0);
        } else if self.call_path_ids[path.index()] != 0 {
            return Ok(self.call_path_ids[path.index()]);
        }
        let paths = std::iter::successors(Some(path), |&path| self.profile.split(path).1);
        // The profile keeps offsets in modules. Only the sample has the addresses that they stood for.
        // A run of callers in no mapping is one frame there, with no address.
        let mut entries = resolved.callers().iter().rev().chain([&resolved.top]);
        let mut id = 0;
        for path in std::vec::Vec::from_iter(paths).into_iter().rev() {
            let frame = self.profile.frames()[self.profile.split(path).0.index()];
            let is_next = |entry: &&StackEntry| namer.frame(resolved.thread, **entry) == frame;
            let address = has_address(&frame).then(|| entries.find(is_next)).flatten();
            if self.call_path_ids[path.index()] == 0 {
                let (symbol, _) = self.symbol(namer, self.profile.split(path).0)?;
                let address = address.filter(|_| symbol == 0).map_or(0, |entry| entry.address.0);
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
            let row = [id.into(), parent.into(), symbol.into(), address].map(SqlValue::bits);
            self.out.row(SqlTable::CallPaths, &row)?;
        }
        Ok(id)
    }

    fn write_recording(&mut self, metadata: &Metadata, label: &[u8], hash: u64) -> Result<()> {
        const HOST: SqlValue<'_> = Number(-1);
        self.out.row(SqlTable::Machines, &[MACHINE, HOST, Text(b"")])?;
        let [hostname, os_release, arch] = [Feature::HOSTNAME, Feature::OSRELEASE, Feature::ARCH]
            .map(|feature| metadata.text(feature).map_or(Null, Text));
        let command = metadata.command_line().collect::<std::vec::Vec<_>>().join(&b' ');
        let command = if command.is_empty() { Null } else { Text(&command) };
        let fingerprint = format!("{hash:016x}");
        let (fingerprint, samples) = (Text(fingerprint.as_bytes()), SqlValue::bits(self.samples));
        let row = [MACHINE, Text(label), fingerprint, hostname, os_release, arch, command, samples];
        self.out.row(SqlTable::Recordings, &row)?;
        let mut events = metadata.events().iter().map(|event| Text(event.name())).zip(1..);
        events.try_for_each(|(name, id)| self.out.row(SqlTable::Events, &[Number(id), name]))
    }

    /// A report would count each address with no name apart, where these are all the symbol 0.
    fn write_totals(&mut self, namer: &mut Namer<'_>) -> Result<()> {
        let mut keys = Interner::new(self.profile.heap());
        let mut cells = Vec::new(self.profile.heap());
        let count = self.profile.buckets().len();
        for index in 0..count {
            let (bucket, weight) = self.profile.bucket(index);
            let mut next = Some(bucket.path);
            while let Some(path) = next {
                let frame;
                (frame, next) = self.profile.split(path);
                let key = keys.intern((bucket.event, self.symbol(namer, frame)?.0))? as usize;
                cells.resize(keys.len(), (Cell::default(), None))?;
                let (cell, last_bucket) = &mut cells[key];
                if path == bucket.path {
                    cell.own += weight;
                }
                // A recursion counts once.
                if last_bucket.replace(index) != Some(index) {
                    cell.children += weight;
                }
            }
        }
        for ((&(event, symbol), (Cell { own, children, .. }, _)), id) in
            keys.iter().zip(cells).zip(1..)
        {
            let (event, symbol) = (SqlValue::small(event + 1), SqlValue::small(symbol));
            let [own, own_period, all, all_period] =
                [own.samples, own.period, children.samples, children.period].map(SqlValue::bits);
            let row = [Number(id), MACHINE, event, symbol, own, own_period, all, all_period];
            self.out.row(SqlTable::SymbolTotals, &row)?;
        }
        Ok(())
    }
}

/// The time and the processor, or -1 for each that was not recorded.
fn moment(origin: &SampleId) -> [SqlValue<'static>; 2] {
    [
        SqlValue::bits(origin.time.unwrap_or(u64::MAX)),
        SqlValue::small(origin.cpu.unwrap_or(u32::MAX)),
    ]
}

impl Observer for RowWriter<'_> {
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        if !self.query.filter.keeps_sample(namer, resolved)? {
            return Ok(());
        }
        let (top, sample) = (namer.frame(resolved.thread, resolved.top), resolved.fields);
        let dso = self.ids.dso(namer.machine.modules(), top.module)?;
        let ((symbol, offset), call_path) = if self.dropped == Some(WarningKind::FunctionsDropped) {
            let weight = Weight { period: resolved.period, samples: 1 };
            let anywhere = Frame { offset: ANYWHERE, ..top };
            self.profile.add_given(
                resolved.event as u32,
                resolved.thread,
                anywhere,
                &[],
                weight,
            )?;
            ((0, 0), 0)
        } else {
            let path = self.profile.add(metadata, namer, resolved)?;
            (
                self.symbol(namer, self.profile.split(path).0)?,
                self.call_path(namer, resolved, path)?,
            )
        };
        let ThreadIds { thread, comm } = self.ids.thread(namer.machine, resolved.thread)?;
        let [event, thread, comm, dso, symbol, call_path] =
            [resolved.event as u32 + 1, thread, comm, dso, symbol, call_path]
                .map(|id| Number(id.into()));
        let [ip, data_address, weight, transaction, source] =
            [sample.ip, sample.data_address, sample.weight, sample.transaction, sample.data_source]
                .map(|field| SqlValue::bits(field.unwrap_or(0)));
        self.samples += 1;
        let [id, offset, period] = [self.samples, offset, resolved.period].map(SqlValue::bits);
        let [time, cpu] = moment(&sample.origin);
        // The zeros are for hardware traces.
        #[rustfmt::skip]
        let row = [
            id, event, MACHINE, thread, comm, dso, symbol, offset, ip, time, cpu, ZERO, ZERO, ZERO,
            data_address, period, weight, transaction, source, ZERO, ZERO, call_path, ZERO, ZERO, ZERO,
        ];
        self.out.row(SqlTable::Samples, &row)?;
        self.fields.write((metadata, namer), (id, resolved), self.out)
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
            return self.ids.note_renaming(&comm, time.unwrap_or(0));
        }
        let origin =
            origin.filter(|&(_, thread)| self.query.filter.keeps_thread(namer.machine, thread));
        let Some((switch, (origin, thread))) = Switch::parse(&entry.record).zip(origin) else {
            return Ok(());
        };
        let this = self.ids.thread(namer.machine, thread)?;
        let other = switch.other.and_then(|(_, tid)| namer.machine.last_thread(tid));
        let other =
            other.map_or(Ok(ThreadIds::default()), |id| self.ids.thread(namer.machine, id))?;
        let (out, into) = if switch.is_out { (this, other) } else { (other, this) };
        let flags = u32::from(switch.is_out) | u32::from(switch.is_out && switch.is_preempted) << 1;
        let [thread_out, comm_out, thread_in, comm_in, flags] =
            [out.thread, out.comm, into.thread, into.comm, flags].map(|id| Number(id.into()));
        self.switches += 1;
        let (id, [time, cpu]) = (SqlValue::bits(self.switches), moment(&origin));
        let row = [id, MACHINE, time, cpu, thread_out, comm_out, thread_in, comm_in, flags];
        self.out.row(SqlTable::ContextSwitches, &row)
    }
}
