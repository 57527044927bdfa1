//! Passes records and samples from the reader to the caller's callbacks.

use core::ptr::null;

use perfcore_core::collections::Vec;
use perfcore_core::format::{Metadata, SampleId};
use perfcore_core::machine::{Machine, ThreadId};
use perfcore_core::profile::Weight;
use perfcore_core::read::{Entry, Reader, Sink};
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::session::Feed;
use perfcore_core::{Endian, Result};

use super::fields::Arrays;
use super::items::{perfcore_event, perfcore_frame, perfcore_record, perfcore_sample};
use super::{PERFCORE_AGGREGATE, State, perfcore_session};
use crate::raw::go_on;

impl perfcore_session {
    /// Takes what `feed` brings to the callbacks and the sums.
    pub(crate) fn take(&self, state: &mut State, feed: &mut Feed<'_>) -> Result<()> {
        let samples =
            &mut Callbacks { session: self, frames: &mut state.frames, arrays: &mut state.arrays };
        let feed = &mut |reader: &mut Reader, pass: &mut dyn Sink| {
            feed(reader, &mut EventWatcher { session: self, pass })
        };
        match self.has(PERFCORE_AGGREGATE) {
            true => state.core.sum(&self.query, feed, Some(samples)),
            false => state.core.observe(&self.query, feed, samples),
        }
    }

    /// The fields that a sum of samples has too.
    pub(super) fn sample(
        &self,
        event: *const perfcore_event,
        (machine, thread): (&Machine, ThreadId),
        frames: &[perfcore_frame],
        weight: Weight,
    ) -> Result<perfcore_sample> {
        let (mut catalog, ids) = (self.catalog.borrow_mut(), &machine[thread]);
        Ok(perfcore_sample {
            size: size_of::<perfcore_sample>(),
            event,
            comm: catalog.string(&machine.thread_label(thread))?,
            frames: frames.as_ptr(),
            frame_count: frames.len(),
            pid: ids.pid,
            tid: ids.tid,
            cpu: u32::MAX,
            count: weight.samples,
            period: weight.period,
            value: weight.period.min(i64::MAX as u64) as i64,
            branch_hardware_index: u64::MAX,
            // SAFETY: the other fields are numbers and raw pointers.
            ..unsafe { core::mem::zeroed() }
        })
    }

    fn record(&self, metadata: &Metadata, entry: &Entry<'_>) -> Result<perfcore_record> {
        let event = entry.event.map(|index| self.catalog.borrow_mut().event(metadata, index));
        let layout = entry.event.map(|index| metadata.events()[index].layout());
        let origin = SampleId::of(&entry.record, layout);
        Ok(perfcore_record {
            size: size_of::<perfcore_record>(),
            event: event.unwrap_or(Ok(null()))?,
            body: entry.record.body.as_ptr().cast(),
            body_size: entry.record.body.len(),
            offset: entry.offset,
            kind: entry.record.kind.0,
            misc: entry.record.misc,
            is_big_endian: entry.record.endian == Endian::Big,
            reserved: 0,
            time: origin.time.unwrap_or(0),
            id: origin.id.unwrap_or(0),
            stream_id: origin.stream_id.unwrap_or(0),
            pid: origin.pid,
            tid: origin.tid,
            cpu: origin.cpu.unwrap_or(u32::MAX),
            reserved2: 0,
        })
    }
}

/// Renews the events that C sees whenever the recording has said more about them.
struct EventWatcher<'a> {
    session: &'a perfcore_session,
    pass: &'a mut dyn Sink,
}

impl Sink for EventWatcher<'_> {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        self.pass.record(metadata, entry)
    }

    fn describe(&mut self, metadata: &Metadata) -> Result<()> {
        self.session.catalog.borrow_mut().describe_events(metadata, 0)?;
        self.pass.describe(metadata)
    }

    fn finish(&mut self, metadata: &Metadata) -> Result<()> {
        self.pass.finish(metadata)
    }
}

struct Callbacks<'a> {
    session: &'a perfcore_session,
    frames: &'a mut Vec<perfcore_frame>,
    arrays: &'a mut Arrays,
}

impl Observer for Callbacks<'_> {
    fn record(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        entry: &Entry<'_>,
    ) -> Result<()> {
        let session = self.session;
        let Some(on_record) = session.options.on_record else { return Ok(()) };
        let record = session.record(metadata, entry)?;
        // SAFETY: the caller gave this function for this use.
        go_on(session.lend(metadata, namer, || unsafe { on_record(session.options.user, &record) }))
    }

    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        let (session, machine) = (self.session, namer.machine);
        let Some(on_sample) = session.options.on_sample else { return Ok(()) };
        self.frames.clear();
        for entry in resolved.entries() {
            let (address, frame) = (entry.address.0, namer.frame(resolved.thread, entry));
            self.frames.push(session.catalog.borrow_mut().frame(
                machine.modules(),
                address,
                frame,
            )?)?;
        }
        let weight = Weight { period: resolved.period, samples: 1 };
        let event = session.catalog.borrow_mut().event(metadata, resolved.event)?;
        let record = session.record(metadata, resolved.entry)?;
        let mut sample = session.sample(event, (machine, resolved.thread), self.frames, weight)?;
        sample.record = &record;
        self.arrays.fill(&mut sample, metadata, resolved, &mut session.catalog.borrow_mut())?;
        // SAFETY: the caller gave this function for this use.
        go_on(session.lend(metadata, namer, || unsafe { on_sample(session.options.user, &sample) }))
    }
}
