//! Waits: the times from a thread's leaving a CPU until it has one again.
//!
//! ```text
//!   running | sleeping                 | runnable | running
//!           ^ switch out, with a stack ^ wake-up  ^ switch in
//!           \____________ one wait ______________/
//! ```
//!
//! A wait is one sample of `offcpu-time`, which is dated at its end and has its length as its period.
//! The recorder and the reader make such samples with the same [`WaitTracker`].

mod bpf;
mod kernel_time;
mod scheduler;
mod tracker;

use crate::Result;
use crate::bytes::{Bytes, Endian};
use crate::format::Words;
use crate::write::Encoder;
pub use bpf::is_summed_at_end;
pub(crate) use bpf::unpack_bpf_sample;
pub(crate) use kernel_time::KernelTime;
pub use scheduler::{SchedSwitch, SchedWakeup, TaskState};
pub use tracker::{Sleeper, WaitTracker};

/// What a thread was doing. The numbers are stored in recordings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// It was off the CPU, and the recording does not say why.
    #[default]
    Unknown = 0,
    /// It had a CPU.
    Running = 1,
    /// It waited for a CPU.
    Runnable = 2,
    /// It waited for something else, such as a lock, a timer or input.
    Sleeping = 3,
    /// The same where no signal would have woken it, as is usual for a disk.
    Uninterruptible = 4,
}

impl State {
    /// The state with this number.
    pub fn from_number(number: u64) -> State {
        use State::*;
        let known = [Running, Runnable, Sleeping, Uninterruptible];
        known.into_iter().find(|&state| state as u64 == number).unwrap_or_default()
    }

    /// What `--sort state` shows.
    pub fn name(self) -> &'static str {
        ["unknown", "running", "runnable", "sleeping", "uninterruptible"][self as usize]
    }
}

/// Who ended a sleep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Waker<'a> {
    #[default]
    Unknown,
    /// The thread never slept.
    NotNeeded,
    /// It still slept at the end of the recording.
    Never,
    Thread {
        pid: u32,
        tid: u32,
    },
    /// `callchain` is the kernel's at the wake-up, and may be empty.
    Interrupt {
        is_soft: bool,
        callchain: Words<'a>,
    },
}

/// What is known of a wait besides its thread, stack and length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wait<'a> {
    /// How it began.
    pub state: State,
    /// The nanoseconds at the end of a sleep in which the thread was awake, but had no CPU yet.
    pub runnable: u64,
    /// Who woke it.
    pub waker: Waker<'a>,
}

impl<'a> Wait<'a> {
    /// For time on a CPU that no sample of a clock stands for.
    pub(crate) const RUNNING: Self =
        Wait { state: State::Running, runnable: 0, waker: Waker::NotNeeded };

    /// From the raw data of a sample. docs/formats.md has the layout.
    pub fn parse(raw: &'a [u8], endian: Endian) -> Option<Self> {
        let mut bytes = Bytes::new(raw, endian);
        let &[state, waker, ..] = bytes.array::<4>()?;
        let (runnable, pid, tid) = (bytes.u64()?, bytes.u32()?, bytes.u32()?);
        let waker = match waker {
            1 => Waker::NotNeeded,
            2 => Waker::Never,
            3 => Waker::Thread { pid, tid },
            4 | 5 => Waker::Interrupt {
                is_soft: waker == 5,
                callchain: Words::new(bytes.rest(), endian),
            },
            _ => Waker::Unknown,
        };
        Some(Wait { state: State::from_number(state.into()), runnable, waker })
    }

    /// Appends that raw data.
    pub fn encode(&self, out: &mut Encoder<'_>) -> Result<()> {
        let (waker, (pid, tid), callchain) = match self.waker {
            Waker::Unknown => (0, (0, 0), Words::default()),
            Waker::NotNeeded => (1, (0, 0), Words::default()),
            Waker::Never => (2, (0, 0), Words::default()),
            Waker::Thread { pid, tid } => (3, (pid, tid), Words::default()),
            Waker::Interrupt { is_soft, callchain } => (4 + u8::from(is_soft), (0, 0), callchain),
        };
        out.bytes(&[self.state as u8, waker, 0, 0])?;
        out.u64(self.runnable)?;
        out.pair(pid, tid)?;
        out.words(callchain.iter())
    }
}
