//! What a session needs to follow the running system without end.

use super::Session;
use crate::Result;
use crate::format::Record;
use crate::module::ModuleId;
use crate::profile::Needs;
use crate::symbols::Locator;

/// A sweep asks the system about each thread, so it waits for at least so many new ones.
const FEWEST_NEW: usize = 256;

#[doc(hidden)]
impl<L: Locator> Session<'_, L> {
    /// Takes in a record that was made from what the running system has now. The locator tells
    /// which build each mapping is of. With the `time` of a sampler's clock, it does not hold for
    /// older records that come after a [rewind](crate::machine::Machine::rewind).
    pub fn apply_live(&mut self, record: &Record<'_>, time: Option<u64>) -> Result<()> {
        self.resolver.symbolizer.start_round();
        self.resolver.machine.time = 0;
        if self.resolver.machine.apply_present(record, time)? {
            return Ok(());
        }
        self.resolver.apply_live(&mut self.files, record, None).map(drop)
    }

    /// Says that all which was in a sampler's rings at the last sweep has been fed and passed on.
    pub fn note_drained(&mut self) {
        self.resolver.machine.settle();
    }

    /// Whether so many threads and modules have come that a sweep is worth its time.
    pub fn needs_sweep(&self) -> bool {
        self.machine().population() >= self.population + FEWEST_NEW.max(self.population / 2)
    }

    /// Frees the threads and processes that have ended, the modules that only they had, and the
    /// tables of those. Their numbers go to new ones. A thread goes in the second sweep after its
    /// end at the soonest.
    ///
    /// What the sums refer to stays, as do the modules that `is_held` and the last `spared`
    /// threads to end.
    pub fn sweep(&mut self, is_held: &dyn Fn(ModuleId) -> bool, spared: usize) {
        self.forget_view();
        // A sweep needs a little memory itself, and is wanted most when there is none.
        if self.try_sweep(is_held, spared).is_err() {
            self.forget_files();
            _ = self.try_sweep(is_held, spared);
        }
        if !self.machine().is_sampled() {
            self.note_drained();
        }
        self.population = self.machine().population();
    }

    fn try_sweep(&mut self, is_held: &dyn Fn(ModuleId) -> bool, spared: usize) -> Result<()> {
        let mut roots = self.machine().no_roots()?;
        self.machine().modules().ids().for_each(|id| roots.modules[id.index()] = is_held(id));
        if let Some(profile) = &self.profile {
            // A profile that merges threads remembers each one that it has met.
            roots.threads.fill(!profile.resolution().needs.has(Needs::THREAD_IDS));
            profile.buckets().for_each(|(bucket, _)| roots.threads[bucket.thread.index()] = true);
            profile.valued_threads().for_each(|thread| roots.threads[thread.index()] = true);
            profile.frames().iter().for_each(|frame| roots.modules[frame.module.index()] = true);
        }
        self.resolver.sweep(&mut self.files, roots, spared)
    }
}
