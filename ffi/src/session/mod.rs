//! A session: the threads, mappings and names of one recording or one live system.

pub mod items;

pub mod fields;

pub mod read;

pub mod header;

pub mod supply;

pub mod locate;

pub mod symbols;

pub mod unwind;

pub mod stacks;

pub mod profile;

pub mod clear;

mod callbacks;
mod catalog;
#[cfg(feature = "linux")]
pub(crate) mod disk;
mod events;
#[cfg(feature = "linux")]
mod span;

use core::cell::{Cell, RefCell, RefMut};
use core::ffi::{c_char, c_void};
use core::ptr::{NonNull, null_mut};

use perfcore_core::collections::{Box, Vec};
use perfcore_core::format::Metadata;
use perfcore_core::profile::{Legend, Needs};
use perfcore_core::resolve::Namer;
use perfcore_core::{Heap, Query, Session};

use crate::context::{Object, checked, perfcore_context};
use crate::raw::{self, Extensible};
use crate::shared::Shared;
use crate::status::{Failure, Outcome, perfcore_status};
use catalog::Catalog;
use items::{perfcore_record_fn, perfcore_sample_fn};
use symbols::perfcore_symbol;

/// A session's flag: sum the samples by stack, for `perfcore_session_walk` and `_write`.
pub const PERFCORE_AGGREGATE: u32 = 1;
/// A session's flag: look on disk for the files that were not added. Any path in the options
/// implies it, as do `perfcore_session_read_file`, `_add_process` and `perfcore_sampler_open`.
pub const PERFCORE_SEARCH_DISK: u32 = 2;
/// A session's flag: leave names as the symbol table has them.
pub const PERFCORE_KEEP_MANGLED: u32 = 4;
/// A session's flag: keep the frames of Android's runtime that are next to a Java method.
pub const PERFCORE_SHOW_ART_FRAMES: u32 = 16;

/// What a session does with samples, and where it looks for files.
#[repr(C)]
pub struct perfcore_session_options {
    /// `sizeof` this struct.
    pub size: usize,
    /// `PERFCORE_AGGREGATE`, `PERFCORE_SEARCH_DISK`, `PERFCORE_KEEP_MANGLED` and
    /// `PERFCORE_SHOW_ART_FRAMES`.
    pub flags: u32,
    /// The most frames of a sample, or 0 for all. With 1, nothing is unwound.
    pub max_frames: u32,
    /// Gets every record, in time order, before it takes effect.
    pub on_record: perfcore_record_fn,
    /// Gets every sample, in time order. One that reads a group gives a call for each member.
    pub on_sample: perfcore_sample_fn,
    /// Passed to both.
    pub user: *mut c_void,
    /// A folder that stands for the root of the recorded system.
    pub symfs: *const c_char,
    /// The path of the recorded kernel's image.
    pub vmlinux: *const c_char,
    /// The path of a copy of its /proc/kallsyms.
    pub kallsyms: *const c_char,
    /// The cache of binaries, if it is not $PERF_BUILDID_DIR or ~/.debug.
    pub buildid_dir: *const c_char,
}

// SAFETY: every field may be zero, and the last is as aligned as any.
unsafe impl Extensible for perfcore_session_options {}

/// The threads, mappings and names of one recording, or of processes that the caller describes.
pub struct perfcore_session {
    context: Shared<perfcore_context>,
    /// Its paths are valid only while the session is made.
    options: perfcore_session_options,
    /// All that `perfcore_session_walk` shows stays apart.
    query: Query,
    /// Borrowed for the length of a call, and so during its callbacks.
    state: Box<RefCell<State>>,
    /// The parts of `state` that a running callback may use.
    lent: Cell<Option<(NonNull<Metadata>, NonNull<Namer<'static>>)>>,
    /// Never borrowed during a callback.
    catalog: RefCell<Catalog>,
    /// The result of the last `perfcore_session_symbolize`.
    symbols: RefCell<Vec<perfcore_symbol>>,
    /// The result of the last `perfcore_session_header`.
    header: RefCell<Option<header::Header>>,
    #[cfg(feature = "linux")]
    pub(crate) search: perfcore_linux::locate::Options,
}

#[cfg(feature = "linux")]
type Fallback = perfcore_linux::locate::DiskLocator;
#[cfg(not(feature = "linux"))]
type Fallback = perfcore_core::symbols::NoFiles;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Fresh,
    Feeding,
    /// A sampler feeds it.
    #[cfg(feature = "linux")]
    Sampling,
    /// Nothing more can be fed, but records may still wait for their turn.
    Broken,
    Finished,
}

/// The core's session, and what C adds to it.
pub(crate) struct State {
    pub(crate) stage: Stage,
    pub(crate) core: Session<'static, Fallback>,
    /// Describes the caller's own values, and the time that the sums cover.
    pub(crate) legend: Legend,
    /// When a sampler began, by both clocks.
    #[cfg(feature = "linux")]
    sampling_began: Option<(std::time::Instant, u64)>,
    /// The stack of the sample that a callback is shown.
    frames: Vec<items::perfcore_frame>,
    /// Its other arrays.
    arrays: fields::Arrays,
}

impl State {
    /// On the heap at once, since each move would take its size in stack again.
    fn new(heap: &Heap, flags: u32) -> perfcore_core::Result<Box<RefCell<Self>>> {
        let state = RefCell::new(State {
            stage: Stage::Fresh,
            core: Session::with_locator(heap, None)?,
            legend: Legend::new(heap),
            #[cfg(feature = "linux")]
            sampling_began: None,
            frames: Vec::new(heap),
            arrays: fields::Arrays::new(heap),
        });
        let mut state = Box::new(heap, state)?;
        let core = &mut state.get_mut().core;
        core.set_demangling(flags & PERFCORE_KEEP_MANGLED == 0);
        #[cfg(feature = "java")]
        core.show_art_frames(flags & PERFCORE_SHOW_ART_FRAMES != 0);
        Ok(state)
    }
}

const IN_CALLBACK: Failure = Failure::untimely("this call is not possible inside this callback");

impl Object for perfcore_session {
    fn context(&self) -> &perfcore_context {
        &self.context
    }
}

impl perfcore_session {
    pub(crate) fn heap(&self) -> &Heap {
        &self.context.heap
    }

    pub(crate) fn state(&self) -> Outcome<RefMut<'_, State>> {
        self.state.try_borrow_mut().map_err(|_| IN_CALLBACK)
    }

    fn has(&self, flag: u32) -> bool {
        self.options.flags & flag != 0
    }

    /// Lets the callback that `run` calls locate and name frames, and read the header.
    fn lend<T>(&self, metadata: &Metadata, namer: &mut Namer<'_>, run: impl FnOnce() -> T) -> T {
        self.lent.set(Some((metadata.into(), NonNull::from(namer).cast())));
        let result = run();
        self.lent.set(None);
        result
    }

    /// `run` calls no callback.
    fn with_namer(&self, run: &mut dyn FnMut(&mut Namer<'_>) -> Outcome) -> Outcome {
        if let Some((_, mut lent)) = self.lent.get() {
            // SAFETY: `lend` is further up the stack, and holds the only other reference unused.
            return run(unsafe { lent.as_mut() });
        }
        run(&mut self.state()?.core.namer())
    }

    fn with_metadata<T>(&self, run: impl FnOnce(&Metadata) -> Outcome<T>) -> Outcome<T> {
        match self.lent.get() {
            // SAFETY: `lend` is further up the stack, and has borrowed it.
            Some((lent, _)) => run(unsafe { lent.as_ref() }),
            None => run(self.state()?.core.metadata()),
        }
    }
}

/// The most that any call can ask of a session with these options.
fn query(options: &perfcore_session_options) -> Query {
    let query = Query::default().keeping(Needs::THREAD_IDS | Needs::ADDRESSES | Needs::STACKS);
    match options.max_frames {
        0 => query,
        1 => query.max_stack(0),
        most => query.max_stack(most as usize),
    }
}

/// Makes a session. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_new(
    context: *mut perfcore_context,
    options: *const perfcore_session_options,
    session: *mut *mut perfcore_session,
) -> perfcore_status {
    // SAFETY: the header's rules.
    let session = unsafe { raw::output(session, null_mut(), "session") };
    checked!(context, {
        let (session, options, heap) = (session?, raw::options(options)?, &context.heap);
        raw::known_flags(
            options.flags,
            PERFCORE_AGGREGATE
                | PERFCORE_SEARCH_DISK
                | PERFCORE_KEEP_MANGLED
                | PERFCORE_SHOW_ART_FRAMES,
        )?;
        let paths = [options.symfs, options.vmlinux, options.kallsyms, options.buildid_dir];
        let paths = paths.map(|path| raw::optional_text(path));
        let searches = options.flags & PERFCORE_SEARCH_DISK != 0 || paths != [None; 4];
        if searches && !cfg!(feature = "linux") {
            return Err(perfcore_core::Error::NotBuilt("linux").into());
        }
        let new = perfcore_session {
            context: context.clone(),
            state: State::new(heap, options.flags)?,
            query: query(&options),
            options,
            lent: Cell::new(None),
            catalog: Catalog::new(heap).into(),
            symbols: Vec::new(heap).into(),
            header: None.into(),
            #[cfg(feature = "linux")]
            search: disk::search_options(paths)?,
        };
        #[cfg(feature = "linux")]
        if searches {
            new.search_disk(&mut *new.state()?, None);
        }
        *session = Shared::new(heap, new)?.into_handle();
        Ok(())
    })
}

/// Frees a session, and with it all its strings, events and modules.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_session_free(session: *mut perfcore_session) {
    // SAFETY: the header's rules.
    unsafe { Shared::free(session) }
}
