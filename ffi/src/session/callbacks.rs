//! Passes records and samples from the reader to the caller's callbacks.

use core::ptr::null;

use perfcore_core::collections::Vec;
use perfcore_core::format::Metadata;
use perfcore_core::machine::{Machine, ThreadId};
use perfcore_core::profile::Weight;
use perfcore_core::read::{Entry, Reader, Sink};
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::session::Feed;
use perfcore_core::{Endian, Result};

use super::items::{perfcore_frame, perfcore_record, perfcore_sample};
use super::{PERFCORE_AGGREGATE, State, perfcore_session};
use crate::raw::go_on;

impl perfcore_session {
    /// Takes what `feed` brings to the callbacks and the sums.
    pub(crate) fn take(&self, state: &mut State, feed: &mut Feed<'_>) -> Result<()> {
        let samples = &mut SampleCallback { session: self, frames: &mut state.frames };
        let feed = &mut |reader: &mut Reader, pass: &mut dyn Sink| {
            feed(reader, &mut RecordCallback { session: self, pass })
        };
        match self.has(PERFCORE_AGGREGATE) {
            true => state.core.sum(&self.query, feed, Some(samples)),
            false => state.core.observe(&self.query, feed, samples),
        }
    }

    /// The fields that a sum of samples has too.
    pub(super) fn sample(
        &self,
        (metadata, event): (&Metadata, usize),
        (machine, thread): (&Machine, ThreadId),
        frames: &[perfcore_frame],
        weight: Weight,
    ) -> Result<perfcore_sample> {
        let (mut catalog, ids) = (self.catalog.borrow_mut(), &machine[thread]);
        Ok(perfcore_sample {
            size: size_of::<perfcore_sample>(),
            event: catalog.event(metadata, event)?,
            comm: catalog.string(&machine.thread_label(thread))?,
            frames: frames.as_ptr(),
            frame_count: frames.len(),
            raw: null(),
            raw_size: 0,
            pid: ids.pid,
            tid: ids.tid,
            cpu: u32::MAX,
            count: weight.samples,
            period: weight.period,
            time: 0,
            data_address: 0,
        })
    }
}

struct RecordCallback<'a> {
    session: &'a perfcore_session,
    pass: &'a mut dyn Sink,
}

impl Sink for RecordCallback<'_> {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        let perfcore_session { options, catalog, .. } = self.session;
        if let Some(on_record) = options.on_record {
            let event = entry.event.map(|index| catalog.borrow_mut().event(metadata, index));
            let record = perfcore_record {
                size: size_of::<perfcore_record>(),
                event: event.unwrap_or(Ok(null()))?,
                body: entry.record.body.as_ptr().cast(),
                body_size: entry.record.body.len(),
                offset: entry.offset,
                kind: entry.record.kind.0,
                misc: entry.record.misc,
                is_big_endian: entry.record.endian == Endian::Big,
                reserved: 0,
            };
            // SAFETY: the caller gave this function for this use.
            go_on(unsafe { on_record(options.user, &record) })?;
        }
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

struct SampleCallback<'a> {
    session: &'a perfcore_session,
    frames: &'a mut Vec<perfcore_frame>,
}

impl Observer for SampleCallback<'_> {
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
        let sample = perfcore_sample {
            raw: resolved.fields.raw.as_ptr().cast(),
            raw_size: resolved.fields.raw.len(),
            cpu: resolved.fields.origin.cpu.unwrap_or(u32::MAX),
            time: resolved.fields.origin.time.unwrap_or(0),
            data_address: resolved.fields.data_address.unwrap_or(0),
            ..session.sample(
                (metadata, resolved.event),
                (machine, resolved.thread),
                self.frames,
                weight,
            )?
        };
        // SAFETY: the caller gave this function for this use.
        go_on(session.lend(namer, || unsafe { on_sample(session.options.user, &sample) }))
    }
}
