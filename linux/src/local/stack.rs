//! Reads stacks, however corrupt, with no fault and nearly no system call.
//!
//! A thread's own stack stays mapped while the thread lives, and ends at a known address: libc keeps
//! its record of the thread there, and the kernel the main thread's arguments. So the pages below
//! that are probed once for each thread. Those of any other stack, such as a coroutine's, are probed
//! in each walk.

use std::cell::Cell;

use perfcore_core::unwind::local::{SharedCache, Stack};
use perfcore_core::{Heap, Result};

use super::probe::{self, PAGE};

/// A stack pointer that is further below the top of a stack is not on it.
const REACH: usize = if cfg!(target_pointer_width = "64") { 1 << 30 } else { 64 << 20 };
/// The bytes below the stack pointer in which x86-64 code may keep registers.
const RED_ZONE: usize = 128;
/// Marks the lowest known page of a stack as its last.
const IS_BOTTOM: usize = 1;
/// Stands for the main thread, whose stack lasts as long as the process.
const MAIN: u64 = 1 << 63;

pub(super) struct Stacks {
    /// From the top of a stack and its thread, to its lowest page that has been probed.
    lowest: SharedCache,
    main_top: usize,
    main_reach: usize,
}

impl Stacks {
    pub fn new(heap: &Heap) -> Result<Self> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: they only write to `limit`. The random bytes lie above the program's first frame.
        let main_top = unsafe {
            libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
            libc::getauxval(libc::AT_RANDOM) as usize
        };
        Ok(Stacks {
            lowest: SharedCache::new(heap, heap.cache_size().min(64 << 10))?,
            main_top,
            main_reach: usize::try_from(limit.rlim_cur).map_or(REACH, |limit| limit.min(REACH)),
        })
    }

    pub fn reader(&self) -> StackReader<'_> {
        StackReader { stacks: self, start: 0.into(), len: 0.into(), is_own: false.into() }
    }

    /// The part of the thread's own stack that can be read, if `sp` is in it.
    #[inline]
    fn own(&self, sp: usize) -> Option<(usize, usize)> {
        let (top, thread) = match self.main_top.wrapping_sub(sp) < self.main_reach {
            true => (self.main_top, MAIN),
            false => Some(current_thread()).filter(|(top, _)| top.wrapping_sub(sp) < REACH)?,
        };
        // Tops differ only in their upper bits.
        let known = self.lowest.get(top / PAGE, thread).map_or(top & !(PAGE - 1), |it| it as usize);
        let lowest = match sp >= known & !IS_BOTTOM || known & IS_BOTTOM != 0 {
            true => known,
            false => self.probe_down(known, sp, top, thread),
        };
        Some((lowest & !IS_BOTTOM, top)).filter(|&(lowest, _)| sp >= lowest)
    }

    #[cold]
    fn probe_down(&self, mut lowest: usize, sp: usize, top: usize, thread: u64) -> usize {
        // libc's record of the main thread is on no stack, and what lies below it comes and goes.
        if thread == thread_tag(process_clock()) {
            lowest |= IS_BOTTOM;
        }
        while sp < lowest && lowest & IS_BOTTOM == 0 {
            lowest =
                if probe::can_read_page(lowest - 1) { lowest - PAGE } else { lowest | IS_BOTTOM };
        }
        self.lowest.set(top / PAGE, thread, lowest as u64);
        lowest
    }
}

/// The address of libc's record of the calling thread, and what tells it from an earlier thread that
/// had that address and perhaps a larger stack.
#[inline]
fn current_thread() -> (usize, u64) {
    let mut clock = 0;
    // SAFETY: both only read that record. The clock is the thread's ID, which so takes no system call.
    unsafe {
        let thread = libc::pthread_self();
        libc::pthread_getcpuclockid(thread, &mut clock);
        (thread as usize, thread_tag(clock))
    }
}

fn thread_tag(clock: libc::clockid_t) -> u64 {
    u64::from(clock as u32).rotate_right(24)
}

/// The clock of the thread whose ID is that of the process, as the kernel numbers clocks.
fn process_clock() -> libc::clockid_t {
    const OF_THREAD: i32 = 6;
    !(std::process::id() as i32) << 3 | OF_THREAD
}

/// Calls each function of libc that is needed here.
pub(super) fn bind_calls() {
    std::hint::black_box((current_thread(), process_clock(), probe::can_read_page(PAGE)));
}

/// The stack of one walk.
pub(super) struct StackReader<'a> {
    stacks: &'a Stacks,
    /// A word can be read at any of these addresses.
    start: Cell<usize>,
    len: Cell<usize>,
    /// Only a signal leads from a thread's own stack to another.
    is_own: Cell<bool>,
}

impl StackReader<'_> {
    fn set(&self, start: usize, end: usize) {
        self.start.set(start);
        self.len.set(end - start);
    }

    #[cold]
    fn turn_to(&self, address: usize) -> bool {
        let page = address & !(PAGE - 1);
        let is_readable = !self.is_own.get() && probe::can_read_page(address);
        if is_readable {
            self.set(page, page + (PAGE - 1));
        }
        is_readable
    }
}

impl Stack for StackReader<'_> {
    #[inline]
    fn enter(&self, sp: usize) {
        let own = self.stacks.own(sp);
        self.is_own.set(own.is_some());
        // Where a thread has no guard page, what lies further below may be a mapping that is gone.
        own.inspect(|&(start, end)| self.set(start.max(sp.saturating_sub(RED_ZONE)), end));
    }

    #[inline]
    fn word(&self, address: usize) -> Option<usize> {
        self.known_words()(address)
            .or_else(|| self.turn_to(address).then(|| self.known_words()(address))?)
    }

    #[inline(always)]
    fn known_words(&self) -> impl Fn(usize) -> Option<usize> + Copy {
        let (start, len) = (self.start.get(), self.len.get());
        move |address| {
            let is_known =
                address.is_multiple_of(size_of::<usize>()) && address.wrapping_sub(start) < len;
            // SAFETY: an aligned word lies within one page, which has been probed.
            is_known.then(|| unsafe { probe::read(address) })
        }
    }
}
