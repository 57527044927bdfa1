//! A clock that may not sample the kernel misses a thread's time there. That time is what is left
//! between the thread's waits and samples.

use crate::collections::HashMap;
use crate::{Heap, Result};

/// Less than this many nanoseconds may be the jitter of the clock, and waits for more.
const LEAST: i64 = 1_000_000;

/// For each thread, the time up to which it has been followed, and how much of that nothing stands for.
#[derive(Debug)]
pub(crate) struct KernelTime(HashMap<u32, (u64, i64)>);

impl KernelTime {
    pub fn new(heap: &Heap) -> Self {
        KernelTime(HashMap::new(heap))
    }

    /// Takes a sample or a wait of `length` that ends at `time`, and returns the nanoseconds in the
    /// kernel that are certain by then.
    pub fn account(&mut self, tid: u32, time: u64, length: u64) -> Result<u64> {
        let start = time.saturating_sub(length);
        let (until, missing) = self.0.get_or_insert(tid, (start, 0))?;
        // A sample's period may reach back over a short wait, so this can be negative.
        *missing = missing.saturating_add(start.wrapping_sub(*until).cast_signed());
        *until = time;
        Ok(if *missing >= LEAST { core::mem::take(missing).unsigned_abs() } else { 0 })
    }

    /// The thread has ended.
    pub fn forget(&mut self, tid: u32) {
        self.0.remove(&tid);
    }

    /// What is missing after a loss of records need not have been in the kernel.
    pub fn lose_records(&mut self) {
        self.0.clear();
    }
}
