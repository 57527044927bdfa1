//! Samples a live process into a session.

use core::cell::{Cell, RefCell};
use core::ffi::{c_char, c_int};
use core::ptr::{null, null_mut};
use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::vec::Vec;

use perfcore_core::FaultKind;
use perfcore_linux::live::{SessionSampler, follow_sampler, pipe_header};
use perfcore_linux::measure::{CallGraph, Cgroup, Clock, Rate, Sampler, Sampling};
use perfcore_linux::measure::{Scope, System, Target, parse_cpu_list};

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

/// A clock: `CLOCK_MONOTONIC`, which is also that of jitdumps.
pub const PERFCORE_CLOCK_MONOTONIC: u32 = 0;
/// A clock: `CLOCK_MONOTONIC_RAW`.
pub const PERFCORE_CLOCK_MONOTONIC_RAW: u32 = 1;
/// A clock: `CLOCK_BOOTTIME`. The kernel allows it and those below for no hardware event.
pub const PERFCORE_CLOCK_BOOTTIME: u32 = 2;
/// A clock: `CLOCK_REALTIME`.
pub const PERFCORE_CLOCK_REALTIME: u32 = 3;
/// A clock: `CLOCK_TAI`.
pub const PERFCORE_CLOCK_TAI: u32 = 4;

/// A sampler's flag: `on_record` gets a `PERF_RECORD_SWITCH` whenever a sampled thread gets or
/// leaves a CPU. With `PERFCORE_SCOPE_SYSTEM` it is a `PERF_RECORD_SWITCH_CPU_WIDE`.
pub const PERFCORE_CONTEXT_SWITCHES: u32 = 1;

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
    /// The CPUs to sample on, such as "0-3,8". Null for all.
    pub cpus: *const c_char,
    /// With `PERFCORE_SCOPE_SYSTEM`, the cgroup whose threads alone are sampled, with those of the
    /// cgroups below it: its folder, or its path in /proc/PID/cgroup. Null for all threads.
    pub cgroup: *const c_char,
    /// The `PERFCORE_CLOCK_` of the times of samples and records.
    pub clock: u32,
    /// 0 or `PERFCORE_CONTEXT_SWITCHES`.
    pub flags: u32,
}

// SAFETY: every field may be zero, and the last is as aligned as any.
unsafe impl Extensible for perfcore_sampler_options {
    const FIRST_SIZE: usize = core::mem::offset_of!(Self, cpus);
}

/// Under a lower limit on memory than this, the largest copies would crowd out all else.
const ROOM_FOR_LARGEST_COPIES: usize = 16 << 20;

fn target_on_cpus(options: &perfcore_sampler_options, cpus: Option<&[u8]>) -> Outcome<Target> {
    let parse = |list| str::from_utf8(list).ok().and_then(parse_cpu_list);
    let malformed = Failure::invalid("`cpus` is no list such as \"0-3,8\"");
    let cpus = cpus.map(|list| parse(list).ok_or(malformed)).transpose()?;
    Ok(Target { cpus, ..target(options.scope, options.id)? })
}

fn sampling(
    options: &perfcore_sampler_options,
    (scope, cgroup): (&Scope, Option<&[u8]>),
    limit: usize,
) -> Outcome<Sampling> {
    if cgroup.is_some() && *scope != Scope::Everything {
        return Err(Failure::invalid("a `cgroup` needs PERFCORE_SCOPE_SYSTEM"));
    }
    let clock = match options.clock {
        PERFCORE_CLOCK_MONOTONIC => Clock::Monotonic,
        PERFCORE_CLOCK_MONOTONIC_RAW => Clock::MonotonicRaw,
        PERFCORE_CLOCK_BOOTTIME => Clock::Boot,
        PERFCORE_CLOCK_REALTIME => Clock::Real,
        PERFCORE_CLOCK_TAI => Clock::Tai,
        _ => return Err(Failure::invalid("`clock` is no PERFCORE_CLOCK_ value")),
    };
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
        switch_events: raw::known_flags(options.flags, PERFCORE_CONTEXT_SWITCHES)? != 0,
        // The kernel lets this setting of a CPU's event leak into the records of other profilers.
        build_ids_in_mappings: *scope != Scope::Everything,
        clock,
        cgroup: cgroup.map(|name| Cgroup::open(OsStr::from_bytes(name).as_ref())).transpose()?,
        ..Sampling::default()
    })
}

/// What a sampler has taken and lost since it was opened.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct perfcore_sampler_counts {
    /// `sizeof` this struct in the library.
    pub size: usize,
    /// The samples that have been drained.
    pub samples: u64,
    /// The records, most of them samples, that found a ring buffer full or that a PMU dropped.
    pub lost: u64,
    /// How often the kernel has paused an event that interrupted too often.
    pub throttled: u64,
}

/// Open events and their ring buffers, which feed a session.
pub struct perfcore_sampler {
    session: Shared<perfcore_session>,
    descriptor: c_int,
    opener: Opener,
    /// Borrowed only while the session's state is.
    source: RefCell<SessionSampler>,
    /// The result of the last `perfcore_sampler_count`.
    counts: Cell<perfcore_sampler_counts>,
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
        let target = target_on_cpus(&options, raw::optional_text(options.cpus))?;
        let whom = (&target.scope, raw::optional_text(options.cgroup));
        let sampling = sampling(&options, whom, session.heap().limit())?;
        state.expect(&[Stage::Fresh])?;
        session.search_disk(state, None);
        let source = noting(session.context(), |notes| {
            let system = System::default();
            let opened = Sampler::open(&system, &events, &target, &sampling, notes)?;
            state.stage = Stage::Broken;
            session.feed(state, &pipe_header(session.heap(), &system, &opened)?)?;
            let mut source = SessionSampler::start(session.heap(), opened, target.scope, notes)?;
            state.begin_span();
            follow_sampler(&mut state.core, sampling.clock);
            source.seed(&mut |bytes| Ok(session.feed(state, bytes)?))?;
            Ok(source)
        })?;
        let new = perfcore_sampler {
            session: session.clone(),
            descriptor: source.as_fd().as_raw_fd(),
            opener: Opener::current(),
            source: source.into(),
            counts: Cell::default(),
        };
        *handle = Shared::new(session.heap(), new)?.into_handle();
        state.stage = Stage::Sampling;
        state.core.machine_mut().sampler_clock = Some(sampling.clock as i32);
        Ok(())
    })
}

/// Linux only. Gives a descriptor that `poll` finds readable when a ring buffer is half full, and
/// when the process or thread that is sampled ends. A drain resets it.
///
/// It stays the sampler's. Poll with a timeout, to see samples sooner, and the end of a cgroup.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sampler_descriptor(
    sampler: *const perfcore_sampler,
    descriptor: *mut c_int,
) -> perfcore_status {
    checked!(sampler, raw::output(descriptor, sampler.descriptor, "descriptor").map(drop))
}

/// Linux only. Delivers all that was sampled before the call, in time order. It does not wait for
/// more. After a failure, only `perfcore_sampler_stop` is left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sampler_drain(sampler: *mut perfcore_sampler) -> perfcore_status {
    checked!(sampler, {
        sampler.opener.expect()?;
        let (session, state) = (&sampler.session, &mut *sampler.session.state()?);
        state.expect(&[Stage::Sampling])?;
        state.extend_span();
        let source = &mut *sampler.source.borrow_mut();
        state.core.machine_mut().rewind();
        let drained = source.drain(&mut |bytes| Ok(session.feed(state, bytes)?));
        state.core.machine_mut().catch_up(u64::MAX);
        let recovered = drained.and_then(|()| source.recover_losses(&mut state.core));
        recovered.inspect_err(|_| state.stage = Stage::Broken)?;
        state.core.note_drained();
        if state.core.needs_sweep() {
            session.sweep(state);
        }
        Ok(())
    })
}

/// Linux only. Gives the counts so far, while it runs or after. They last until the next call.
///
/// It takes a system call for each event, thread and CPU, so call it for each upload and not for
/// each drain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sampler_count(
    sampler: *mut perfcore_sampler,
    counts: *mut *const perfcore_sampler_counts,
) -> perfcore_status {
    checked!(sampler, {
        let (counts, state) = (raw::output(counts, null(), "counts")?, sampler.session.state()?);
        let source = sampler.source.borrow();
        let pauses = state.core.faults().filter(|it| matches!(it.kind, FaultKind::Throttled(_)));
        sampler.counts.set(perfcore_sampler_counts {
            size: size_of::<perfcore_sampler_counts>(),
            samples: source.samples(),
            lost: source.lost().max(state.core.reader.lost_samples()),
            throttled: pauses.map(|pauses| pauses.count).sum(),
        });
        *counts = sampler.counts.as_ptr();
        Ok(())
    })
}

/// Linux only. Tells whether the process or the thread has ended, or the cgroup has been removed.
///
/// Ask after each drain. What the process has started is sampled until `perfcore_sampler_stop`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sampler_has_ended(
    sampler: *mut perfcore_sampler,
    has_ended: *mut bool,
) -> perfcore_status {
    checked!(sampler, {
        let has_ended = raw::output(has_ended, false, "has_ended")?;
        let _outside_callbacks = sampler.session.state()?;
        *has_ended = sampler.source.borrow_mut().has_ended();
        Ok(())
    })
}

/// Linux only. Stops sampling for good, delivers all that is left, and gives the warnings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sampler_stop(sampler: *mut perfcore_sampler) -> perfcore_status {
    checked!(sampler, {
        sampler.opener.expect()?;
        let (session, state) = (&sampler.session, &mut *sampler.session.state()?);
        let mut stopped = sampler.source.borrow().sampler().set_enabled(false);
        state.expect(&[Stage::Sampling, Stage::Broken])?;
        state.core.machine_mut().rewind();
        if state.stage == Stage::Sampling && stopped.is_ok() {
            state.extend_span();
            stopped = sampler
                .source
                .borrow_mut()
                .drain_last(&mut |bytes| Ok(session.feed(state, bytes)?));
        }
        for note in sampler.source.borrow().sampler().late_notes() {
            session.context().warn(note);
        }
        let finished = session.conclude(state, &[], &mut |reader, sink| reader.finish(sink));
        state.core.machine_mut().catch_up(u64::MAX);
        state.core.machine_mut().sampler_clock = None;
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
        unsafe {
            if let Ok(mut state) = (*sampler).session.state() {
                state.core.machine_mut().sampler_clock = None;
            }
            Shared::free(sampler)
        }
    }
}
