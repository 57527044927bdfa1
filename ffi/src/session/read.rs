//! Reads a recording into a session.

use core::ffi::c_void;
use core::ptr::null;

use perfcore_core::session::Feed;
use perfcore_core::unwind::End;
use perfcore_core::{Text, WarningKind};

use super::items::perfcore_event;
use super::{Stage, State, perfcore_session};
use crate::context::checked;
use crate::raw;
use crate::status::{Failure, Outcome, PERFCORE_END, perfcore_status};

const ONE_SOURCE: Failure =
    Failure::untimely("a session takes one recording or one sampler; make another");

impl State {
    pub(crate) fn expect(&self, stages: &[Stage]) -> Outcome {
        match self.stage {
            stage if stages.contains(&stage) => Ok(()),
            Stage::Broken => Err(Failure::untimely("an earlier failure ended this recording")),
            Stage::Finished => Err(Failure::untimely("the session's recording has ended")),
            _ => Err(ONE_SOURCE),
        }
    }
}

impl perfcore_session {
    pub(crate) fn feed(&self, state: &mut State, bytes: &[u8]) -> perfcore_core::Result<()> {
        self.take(state, &mut |reader, sink| reader.feed(bytes, sink))
            .inspect_err(|_| state.stage = Stage::Broken)
    }

    /// Runs what ends the recording, and says what was lost. `files` are its paths, if it has any.
    pub(crate) fn conclude(
        &self,
        state: &mut State,
        files: &[&[u8]],
        read: &mut Feed<'_>,
    ) -> Outcome {
        state.stage = Stage::Finished;
        let outcome = self.take(state, read);
        for mut warning in state.core.warnings() {
            if let WarningKind::Fault(fault) = warning.kind {
                warning.subject = Text(files.get(usize::from(fault.file)).unwrap_or(&&[][..]));
            }
            self.context.warn(&format_args!("{warning:#}"));
        }
        let tally = state.core.unwinding();
        if let cut @ 1.. = tally.total() - tally.count(End::Whole) {
            let total = tally.total();
            self.context
                .warn(&format_args!("{cut} of {total} stacks were not unwound to their end"));
        }
        outcome?;
        Ok(self.catalog.borrow_mut().describe_modules(state.core.machine().modules())?)
    }
}

/// Reads a whole recording that is in memory. Damage that leaves something to read is a warning.
///
/// After a failure, whatever was read before it can still be walked and symbolized.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_read(
    session: *mut perfcore_session,
    bytes: *const c_void,
    size: usize,
) -> perfcore_status {
    checked!(session, {
        let (bytes, state) = (raw::bytes(bytes, size, "bytes")?, &mut *session.state()?);
        state.expect(&[Stage::Fresh])?;
        session.conclude(state, &[], &mut |reader, sink| reader.read(&bytes, sink))
    })
}

/// Takes the next bytes of a recording, in pieces of any size. A failure ends the recording.
///
/// The file form of perf.data has its build IDs, event names and embedded symbols last. Symbolize
/// such frames after `perfcore_session_finish`, so that files are checked against those IDs. If it
/// has stack copies, its records wait for that call, in a quarter of the limit and at most 1 GiB.
/// Those that find no room are not unwound, with a warning.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_feed(
    session: *mut perfcore_session,
    bytes: *const c_void,
    size: usize,
) -> perfcore_status {
    checked!(session, {
        let (bytes, state) = (raw::bytes(bytes, size, "bytes")?, &mut *session.state()?);
        state.expect(&[Stage::Fresh, Stage::Feeding])?;
        state.stage = Stage::Feeding;
        Ok(session.feed(state, bytes)?)
    })
}

/// Ends what was fed, delivers the records that were waiting for their turn, and gives the warnings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_finish(
    session: *mut perfcore_session,
) -> perfcore_status {
    checked!(session, {
        let state = &mut *session.state()?;
        state.expect(&[Stage::Fresh, Stage::Feeding, Stage::Broken])?;
        session.conclude(state, &[], &mut |reader, sink| reader.finish(sink))
    })
}

/// Gives the event at `index`, or `PERFCORE_END`. It may be called in any callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_event(
    session: *const perfcore_session,
    index: usize,
    event: *mut *const perfcore_event,
) -> perfcore_status {
    checked!(session, {
        let event = raw::output(event, null(), "event")?;
        let known = session.catalog.borrow().known_event(index);
        *event = known.ok_or(Failure::Fixed(PERFCORE_END, "there is no event at this index"))?;
        Ok(())
    })
}
