//! The stacks that a session has summed.

use core::ffi::{c_char, c_int, c_void};

use perfcore_core::collections::Vec;
use perfcore_core::format::{Attr, Metadata};
use perfcore_core::profile::{Needs, View};
use perfcore_core::{Export, Format, Session, Warning, Weight};

use super::catalog::Catalog;
use super::items::{perfcore_frame, perfcore_sample_fn};
use super::symbols::{PERFCORE_INLINES, PERFCORE_LINES};
use super::{Fallback, Stage, State, perfcore_session, query};
use crate::context::{Object, checked};
use crate::raw::{self, Extensible, go_on};
use crate::status::{Failure, Outcome, PERFCORE_END, perfcore_status};

/// A stack that the caller sampled.
#[repr(C)]
pub struct perfcore_stack {
    /// `sizeof` this struct.
    pub size: usize,
    /// The name of what was sampled, such as "bytes". Each new name adds an event.
    pub event: *const c_char,
    /// The thread's name, or null to leave it as it is.
    pub comm: *const c_char,
    /// Innermost first, from `perfcore_session_locate` or `perfcore_session_unwind`.
    pub frames: *const perfcore_frame,
    /// At least 1.
    pub frame_count: usize,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The events that the sample stands for.
    pub period: u64,
}

// SAFETY: every field may be zero, and the last is as aligned as any.
unsafe impl Extensible for perfcore_stack {}

/// The index of the event with this name, which is added if it is new.
fn own_event(events: &mut Metadata, catalog: &mut Catalog, name: &[u8]) -> Outcome<usize> {
    if name.is_empty() {
        return Err(Failure::invalid("the stack's `event` is empty"));
    }
    if let Some(index) = events.events().iter().position(|event| event.name() == name) {
        return Ok(catalog.event(events, index).map(|_| index)?);
    }
    let mut attr = Attr::default();
    attr.kind = Attr::KIND_RAW;
    // A call that ran out of memory may have left an event with no name.
    let left =
        events.events().len().checked_sub(1).filter(|&last| catalog.known_event(last).is_none());
    let index = left.map_or_else(|| events.add_event(attr), Ok)?;
    events.set_name(index, name)?;
    Ok(catalog.event(events, index).map(|_| index)?)
}

/// Adds one sample to the sums of a session that has no recording and no sampler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_add_stack(
    session: *mut perfcore_session,
    stack: *const perfcore_stack,
) -> perfcore_status {
    checked!(session, {
        let (stack, state) = (raw::required(stack, "stack")?, &mut *session.state()?);
        state.expect(&[Stage::Fresh, Stage::Unrecorded])?;
        let (mut catalog, mut frames) = (session.catalog.borrow_mut(), Vec::new(session.heap()));
        for frame in raw::array(stack.frames, stack.frame_count, "frames")? {
            frames.push(catalog.recognise(frame)?)?;
        }
        let (&top, callers) =
            frames.split_first().ok_or(Failure::invalid("the stack has no frame"))?;
        let event =
            own_event(state.core.given_events(), &mut catalog, raw::text(stack.event, "event")?)?;
        state.stage = Stage::Unrecorded;
        let comm = raw::optional_text(stack.comm);
        let thread = state.core.thread(stack.pid, stack.tid, comm)?;
        let weight = Weight { period: stack.period, samples: 1 };
        Ok(state.core.add_stack(&session.query, (event, thread), (top, callers), weight)?)
    })
}

const NOT_SUMMED: Failure = Failure::untimely("the session was made without PERFCORE_AGGREGATE");

impl perfcore_session {
    fn expect_sums(&self, stage: Stage) -> Outcome {
        let sums = self.has(super::PERFCORE_AGGREGATE)
            || matches!(stage, Stage::Fresh | Stage::Unrecorded);
        sums.then_some(()).ok_or(NOT_SUMMED)
    }

    /// The other reasons for a missing name are the caller's to ask for, frame by frame.
    fn say_what_was_dropped(&self, core: &Session<'_, Fallback>) {
        for warning in core.warnings().filter(Warning::is_about_memory) {
            self.context().warn(&format_args!("{warning:#}"));
        }
    }
}

/// Calls `visit` once for each event, thread and stack, in order of first appearance.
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
        let State { stage, core, frames } = &mut *session.state()?;
        session.expect_sums(*stage)?;
        session.say_what_was_dropped(core);
        let Ok(View { metadata, profile, ref mut namer, .. }) = core.view(&session.query) else {
            return Ok(());
        };
        for (bucket, weight) in profile.buckets() {
            frames.clear();
            for id in profile.stack(bucket.path) {
                let frame = profile.frames()[id.index()];
                frames.push(session.catalog.borrow_mut().frame(
                    namer.machine.modules(),
                    0,
                    frame,
                )?)?;
            }
            let (event, thread) =
                ((metadata, bucket.event as usize), (namer.machine, bucket.thread));
            let sample = session.sample(event, thread, frames, weight)?;
            go_on(session.lend(namer, || visit(user, &sample)))?;
        }
        Ok(())
    })
}

/// A format: lines of "thread;outer;inner period" for one event, as flame graph tools read.
pub const PERFCORE_FORMAT_FOLDED: u32 = 0;
/// A format: pprof's protocol buffer, not compressed. It holds every event.
pub const PERFCORE_FORMAT_PPROF: u32 = 1;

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
        let State { stage, core, .. } = &mut *session.state()?;
        session.expect_sums(*stage)?;
        if event >= core.metadata().events().len().max(1) {
            return Err(Failure::Fixed(PERFCORE_END, "there is no event at this index"));
        }
        let format = match format {
            PERFCORE_FORMAT_FOLDED => Format::Folded,
            PERFCORE_FORMAT_PPROF => Format::Pprof,
            _ => return Err(Failure::invalid("`format` is no PERFCORE_FORMAT_ value")),
        };
        let lines = if details & PERFCORE_LINES == 0 { Needs::NOTHING } else { Needs::LINES };
        let query = query(&session.options).keeping(lines).full_paths(true);
        let export = Export::exactly(format, query.inlines(details & PERFCORE_INLINES != 0));
        let out = &mut |bytes: &[u8]| go_on(write(user, bytes.as_ptr().cast(), bytes.len()));
        core.start_profile(&session.query)?;
        core.export(&export.event(event), out)?;
        session.say_what_was_dropped(core);
        Ok(())
    })
}
