//! Samples a live process into a session.

use core::cell::RefCell;
use core::ffi::{c_char, c_int};
use core::ptr::null_mut;
use std::os::fd::{AsFd, AsRawFd};
use std::vec::Vec;

use perfcore_linux::live::{LiveSource, Pipe, pipe_header, read_memory};
use perfcore_linux::measure::{self, CallGraph, Rate, Sampler, Sampling, System};

use super::{Opener, events, noting, target};
use crate::context::{Object, checked, perfcore_context};
use crate::raw::{self, Extensible};
use crate::session::{Stage, perfcore_session};
use crate::shared::Shared;
use crate::status::{Failure, Outcome, PERFCORE_OK, perfcore_status};

/// A call graph: only the sampled instruction.
pub const PERFCORE_CALL_GRAPH_NONE: u32 = 0;
/// A call graph: the kernel follows frame pointers.
pub const PERFCORE_CALL_GRAPH_FRAME_POINTERS: u32 = 1;
/// A call graph: the kernel copies the stack, and the session unwinds it.
pub const PERFCORE_CALL_GRAPH_UNWIND: u32 = 2;

/// What to sample. The defaults are those of `perf record`, on the calling process.
#[repr(C)]
pub struct perfcore_sampler_options {
    /// `sizeof` this struct.
    pub size: usize,
    /// As for `perf record -e`. Null for cycles, or cpu-clock where there is no PMU.
    pub events: *const c_char,
    /// A `PERFCORE_SCOPE_` value.
    pub scope: u32,
    /// The process or thread, or 0 for the caller's.
    pub id: u32,
    /// A `PERFCORE_CALL_GRAPH_` value.
    pub call_graph: u32,
    /// The bytes that `PERFCORE_CALL_GRAPH_UNWIND` copies: up to 65,528, or 0 for what memory allows.
    pub stack_size: u32,
    /// The pages in each CPU's ring buffer, or 0 for 512 KiB, and up to 32 MiB with stack copies.
    pub ring_pages: u32,
    /// Samples a second. With neither this nor `period`, 4,000, or 1,000 with copies over 8 KiB.
    pub frequency: u32,
    /// Events for each sample.
    pub period: u64,
}

// SAFETY: every field may be zero, and the last is as aligned as any.
unsafe impl Extensible for perfcore_sampler_options {}

/// Under a lower limit on memory than this, the largest copies would crowd out all else.
const ROOM_FOR_LARGEST_COPIES: usize = 16 << 20;

fn sampling(options: &perfcore_sampler_options, limit: usize) -> Outcome<Sampling> {
    let rate = match (options.frequency, options.period) {
        (0, 0) => None,
        (0, period) => Some(Rate::Period(period)),
        (frequency, 0) => Some(Rate::Frequency(frequency.into())),
        _ => return Err(Failure::invalid("give `frequency` or `period`, but not both")),
    };
    let bytes = match options.stack_size {
        0 if limit < ROOM_FOR_LARGEST_COPIES => 8192,
        bytes @ ..=65_528 => (bytes as u16).next_multiple_of(8),
        _ => return Err(Failure::invalid("`stack_size` is over 65,528")),
    };
    let call_graph = match options.call_graph {
        PERFCORE_CALL_GRAPH_NONE => CallGraph::None,
        PERFCORE_CALL_GRAPH_FRAME_POINTERS => CallGraph::FramePointers { max_frames: 0 },
        PERFCORE_CALL_GRAPH_UNWIND => CallGraph::StackCopy { bytes },
        _ => return Err(Failure::invalid("`call_graph` is no PERFCORE_CALL_GRAPH_ value")),
    };
    let ring_pages = Some(options.ring_pages as usize).filter(|&pages| pages != 0);
    Ok(Sampling {
        rate,
        call_graph,
        ring_pages,
        sample_cpu: true,
        has_busy_reader: true,
        ..Sampling::default()
    })
}

/// Open events and their ring buffers, which feed a session.
pub struct perfcore_sampler {
    session: Shared<perfcore_session>,
    descriptor: c_int,
    opener: Opener,
    /// Borrowed only while the session's state is.
    source: RefCell<LiveSource>,
}

impl perfcore_sampler {
    /// Sends one round, record by record, so that it takes little of the session's memory.
    fn drain(&self, is_last: bool, pipe: &mut Pipe<'_>) -> measure::Result<()> {
        let source = &mut *self.source.borrow_mut();
        source.synthesizer.follow_kernel(pipe)?;
        let record = &mut perfcore_core::collections::Vec::new(self.session.heap());
        source.rings.drain(is_last, record, Some(pipe))
    }
}

impl Object for perfcore_sampler {
    fn context(&self) -> &perfcore_context {
        self.session.context()
    }
}

/// Linux only. Starts sampling into a session that has read nothing. `options` may be null.
///
/// No thread is started and no signal is used: the session's callbacks run inside the calls here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sampler_open(
    session: *mut perfcore_session,
    options: *const perfcore_sampler_options,
    sampler: *mut *mut perfcore_sampler,
) -> perfcore_status {
    // SAFETY: the header's rules.
    let handle = unsafe { raw::output(sampler, null_mut(), "sampler") };
    checked!(session, {
        let (handle, options, state) = (handle?, raw::options(options)?, &mut *session.state()?);
        let events = raw::optional_text(options.events).map_or(Ok(Vec::new()), events)?;
        let (target, sampling) =
            (target(options.scope, options.id)?, sampling(&options, session.heap().limit())?);
        state.expect(&[Stage::Fresh])?;
        session.search_disk(state, None);
        let source = noting(session.context(), |notes| {
            let system = System::default();
            let opened = Sampler::open(&system, &events, &target, &sampling, notes)?;
            state.stage = Stage::Broken;
            session.feed(state, &pipe_header(session.heap(), &system, &opened)?)?;
            let mut source = LiveSource::start(session.heap(), opened, target.scope, notes)?;
            state.begin_span();
            source.rings.backlog.cuts_stacks = true;
            state.core.machine_mut().read_memory = Some(read_memory);
            source.synthesizer.seed(&mut |bytes| Ok(session.feed(state, bytes)?))?;
            Ok(source)
        })?;
        let new = perfcore_sampler {
            session: session.clone(),
            descriptor: source.rings.sampler.as_fd().as_raw_fd(),
            opener: Opener::current(),
            source: source.into(),
        };
        *handle = Shared::new(session.heap(), new)?.into_handle();
        state.stage = Stage::Sampling;
        Ok(())
    })
}

/// Linux only. Gives a descriptor that `poll` finds readable when a ring buffer is half full.
///
/// It stays the sampler's. Poll with a timeout, to see samples sooner than that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sampler_descriptor(
    sampler: *const perfcore_sampler,
    descriptor: *mut c_int,
) -> perfcore_status {
    checked!(sampler, raw::output(descriptor, sampler.descriptor, "descriptor").map(drop))
}

/// Linux only. Empties the ring buffers without blocking. To keep time order, the newest records
/// wait for the next call. After a failure, only `perfcore_sampler_stop` is left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sampler_drain(sampler: *mut perfcore_sampler) -> perfcore_status {
    checked!(sampler, {
        sampler.opener.expect()?;
        let (session, state) = (&sampler.session, &mut *sampler.session.state()?);
        state.expect(&[Stage::Sampling])?;
        state.extend_span();
        let drained = sampler.drain(false, &mut |bytes| Ok(session.feed(state, bytes)?));
        Ok(drained.inspect_err(|_| state.stage = Stage::Broken)?)
    })
}

/// Linux only. Stops sampling for good, delivers all that is left, and gives the warnings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sampler_stop(sampler: *mut perfcore_sampler) -> perfcore_status {
    checked!(sampler, {
        sampler.opener.expect()?;
        let (session, state) = (&sampler.session, &mut *sampler.session.state()?);
        let mut stopped = sampler.source.borrow().rings.sampler.set_enabled(false);
        state.expect(&[Stage::Sampling, Stage::Broken])?;
        if state.stage == Stage::Sampling && stopped.is_ok() {
            state.extend_span();
            stopped = sampler.drain(true, &mut |bytes| Ok(session.feed(state, bytes)?));
        }
        for note in sampler.source.borrow().rings.sampler.late_notes() {
            session.context().warn(note);
        }
        let finished = session.conclude(state, &[], &mut |reader, sink| reader.finish(sink));
        stopped?;
        finished
    })
}

/// Linux only. Closes a sampler. Without `perfcore_sampler_stop`, its newest samples are dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sampler_free(sampler: *mut perfcore_sampler) {
    // In a child of `fork`, the addresses of the rings may hold something else by now.
    if checked!(sampler, sampler.opener.expect()) == PERFCORE_OK {
        // SAFETY: the header's rules.
        unsafe { Shared::free(sampler) }
    }
}
