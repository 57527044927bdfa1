//! The stacks that a session has summed.

use core::ffi::{c_int, c_void};

use perfcore_core::collections::Vec;
use perfcore_core::export::{folded, perf_data, pprof};
use perfcore_core::profile::{Needs, Sum, VALUES, View};
use perfcore_core::{Export, Format, Session, Warning, Weight};

use super::events::Source;
use super::items::{perfcore_sample, perfcore_sample_fn};
use super::stacks::perfcore_label;
use super::symbols::{PERFCORE_INLINES, PERFCORE_LINES};
use super::{Fallback, Stage, State, perfcore_session, query};
use crate::context::{Object, checked};
use crate::raw::{self, go_on};
use crate::status::{Failure, Outcome, PERFCORE_END, perfcore_status};

const NOT_SUMMED: Failure = Failure::untimely("the session was made without PERFCORE_AGGREGATE");

impl perfcore_session {
    fn expect_sums(&self, state: &State) -> Outcome {
        let sums = self.has(super::PERFCORE_AGGREGATE)
            || state.stage == Stage::Fresh
            || !state.legend.types().is_empty();
        sums.then_some(()).ok_or(NOT_SUMMED)
    }

    /// The other reasons for a missing name are the caller's to ask for, frame by frame.
    fn say_what_was_dropped(&self, core: &Session<'_, Fallback>) {
        for warning in core.warnings().filter(Warning::is_about_memory) {
            self.context().warn(&format_args!("{warning:#}"));
        }
    }
}

/// Calls `visit` once for each event, thread and stack, in order of first appearance. The caller's own
/// values follow the samples, with a call for each kind of value and set of labels.
///
/// Near the context's limit, the lightest stacks lose their callers and then their offsets, with a
/// warning, and the order changes. Totals stay exact.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_walk(
    session: *mut perfcore_session,
    visit: perfcore_sample_fn,
    user: *mut c_void,
) -> perfcore_status {
    checked!(session, {
        let visit = visit.ok_or(Failure::Null("visit"))?;
        let state = &mut *session.state()?;
        session.expect_sums(state)?;
        let State { core, frames, legend, .. } = state;
        session.say_what_was_dropped(core);
        let Ok(View { metadata, profile, ref mut namer, .. }) = core.view(&session.query) else {
            return Ok(());
        };
        let sampled =
            (0..profile.buckets().len()).filter(|&at| profile.bucket(at).0.event != VALUES);
        let own = profile.sums().map(|(index, sum)| (index, Some(sum)));
        let mut labels = Vec::new(session.heap());
        for (index, sum) in sampled.map(|index| (index, None)).chain(own) {
            let ((bucket, weight), machine) = (profile.bucket(index), namer.machine);
            let mut catalog = session.catalog.borrow_mut();
            frames.clear();
            for id in profile.stack(bucket.path) {
                frames.push(catalog.frame(
                    machine.modules(),
                    0,
                    profile.frames()[id.index()],
                )?)?;
            }
            labels.clear();
            labels.extend(profile.labels(&bucket).map(perfcore_label::of_stored))?;
            let (event, weight) = match sum {
                Some(sum) => (catalog.own_event(legend, sum.kind)?, as_weight(sum)),
                None => (catalog.event(metadata, bucket.event as usize)?, weight),
            };
            drop(catalog);
            let sample = session.sample(event, (machine, bucket.thread), frames, weight)?;
            let sample = perfcore_sample {
                value: sum.map_or(sample.value, |sum| sum.signed()),
                labels: labels.as_ptr(),
                label_count: labels.len(),
                ..sample
            };
            go_on(session.lend(metadata, namer, || visit(user, &sample)))?;
        }
        Ok(())
    })
}

fn as_weight(sum: Sum) -> Weight {
    Weight { period: if sum.amount < 0 { 0 } else { sum.magnitude() }, samples: sum.count }
}

/// A format: lines of "thread;outer;inner period" for one event, as flame graph tools read.
pub const PERFCORE_FORMAT_FOLDED: u32 = 0;
/// A format: pprof's protocol buffer, not compressed. It holds every event.
pub const PERFCORE_FORMAT_PPROF: u32 = 1;
/// A format: perf.data, with every event. It has the stacks and totals, but no times, CPUs or labels.
pub const PERFCORE_FORMAT_PERF_DATA: u32 = 2;

/// Takes the next bytes of the output.
pub type perfcore_write_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, bytes: *const c_void, size: usize) -> c_int>;

/// Writes the sums in a `PERFCORE_FORMAT_`. `event` is an index, for formats that hold only one.
///
/// `details` is as for `perfcore_session_symbolize`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_write(
    session: *mut perfcore_session,
    format: u32,
    event: usize,
    details: u32,
    write: perfcore_write_fn,
    user: *mut c_void,
) -> perfcore_status {
    checked!(session, {
        let write = write.ok_or(Failure::Null("write"))?;
        raw::known_flags(details, PERFCORE_LINES | PERFCORE_INLINES)?;
        let state = &mut *session.state()?;
        session.expect_sums(state)?;
        let State { core, legend, .. } = state;
        session.catalog.borrow_mut().describe_events(core.metadata(), 0)?;
        let source = session.catalog.borrow().source(event);
        let source = source.or((event == 0).then_some(Source::Recorded(0)));
        let source =
            source.ok_or(Failure::Fixed(PERFCORE_END, "there is no event at this index"))?;
        // perf.data has only addresses, from which its reader finds the lines.
        let details = if format == PERFCORE_FORMAT_PERF_DATA { 0 } else { details };
        let lines = if details & PERFCORE_LINES == 0 { Needs::NOTHING } else { Needs::LINES };
        let query = query(&session.options).keeping(lines).full_paths(true);
        let query = query.inlines(details & PERFCORE_INLINES != 0);
        let out = &mut |bytes: &[u8]| go_on(write(user, bytes.as_ptr().cast(), bytes.len()));
        core.start_profile(&session.query)?;
        match (format, source) {
            (PERFCORE_FORMAT_FOLDED, Source::Recorded(index)) => {
                core.export(&Export::exactly(Format::Folded, query).event(index), out)
            }
            (PERFCORE_FORMAT_FOLDED, Source::Own(kind)) => {
                core.export_with(&query, &|view, out| folded::write_values(view, kind, out), out)
            }
            (PERFCORE_FORMAT_PPROF, _) => {
                core.export_with(&query, &|view, out| pprof::write(view, legend, out), out)
            }
            (PERFCORE_FORMAT_PERF_DATA, _) => {
                core.export_with(&query, &|view, out| perf_data::write(view, legend, out), out)
            }
            _ => return Err(Failure::invalid("`format` is no PERFCORE_FORMAT_ value")),
        }?;
        session.say_what_was_dropped(core);
        Ok(())
    })
}
