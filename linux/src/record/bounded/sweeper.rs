//! Frees what a recorder knows of the processes that have ended, so that its memory stays flat.

use perfcore_core::Endian;
use perfcore_core::collections::Vec;
use perfcore_core::format::{Record, RecordKind, SampleId, Task};
use perfcore_core::module::ModuleId;
use perfcore_core::symbols::Locator;
use perfcore_core::write::Encoder;

use crate::measure::Result;
use crate::record::state::RecorderState;
use crate::sys;

/// Nanoseconds between sweeps. A thread stays for one or two of these after its end.
pub(super) const SWEEP_INTERVAL: u64 = 4_000_000_000;
/// A program that runs again within so long finds its tables still there.
const TABLE_LIFE: u64 = 20_000_000_000;

#[derive(Default)]
pub(super) struct Sweeper {
    /// The time of the records after which the next sweep comes.
    due: u64,
    /// The threads that the system lacked at the last sweep, though no record had told of their end.
    missing: std::vec::Vec<(u32, u32)>,
}

impl Sweeper {
    /// Whether a sweep should follow the records up to `time`.
    pub fn is_due(&self, time: u64) -> bool {
        time >= self.due
    }

    /// Sweeps, and keeps the modules that were hit `since` then.
    ///
    /// It returns `EXIT` records, which the machine has taken in, for the threads whose own were lost
    /// or never sent.
    pub fn sweep(&mut self, state: &mut RecorderState, time: u64, since: u64) -> Result<Vec<u8>> {
        // By then, all records from before now have come.
        self.due = state.now(time) + SWEEP_INTERVAL;
        state.note_lack_of_names();
        let exits = self.end_missing(state, time)?;
        let RecorderState { machine, names, sampled, unwinding, .. } = state;
        let since = since.min(time.saturating_sub(TABLE_LIFE));
        let is_held = |id| sampled.was_hit_since(id, since);
        let vacant = machine.sweep_exited(&is_held)?;
        let is_vacant = &|id: ModuleId| vacant[id.index()];
        sampled.forget(&vacant);
        names.writer.forget_modules(is_vacant);
        names.locator.release(machine.modules(), is_vacant);
        unwinding.iter_mut().for_each(|it| it.forget_modules(is_vacant));
        let running = machine.running_threads().map(|thread| (thread.pid, thread.tid));
        self.missing.extend(running.filter(|&(_, tid)| is_gone(tid)));
        Ok(exits)
    }

    fn end_missing(&mut self, state: &mut RecorderState, time: u64) -> Result<Vec<u8>> {
        let mut exits = Vec::new(state.heap());
        for (pid, tid) in self.missing.drain(..) {
            if !state.machine.has_exited(tid) && is_gone(tid) {
                let (mut task, mut origin) = (Task::default(), SampleId::default());
                (task.pid, task.tid, task.time) = (pid, tid, time);
                (origin.pid, origin.tid, origin.time) = (pid, tid, Some(time));
                let mut out = Encoder::new(&mut exits, Endian::NATIVE);
                out.task(RecordKind::EXIT, &task, &state.layout(0), &origin)?;
            }
        }
        Record::all(&exits, Endian::NATIVE)
            .try_for_each(|exit| state.machine.apply(&exit).map(drop))?;
        Ok(exits)
    }
}

/// The idle thread and those that have lost their ID never are.
fn is_gone(tid: u32) -> bool {
    tid.cast_signed() > 0 && !sys::has_thread(tid)
}
