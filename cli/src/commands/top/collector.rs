//! Empties the rings on a thread of its own, since reading symbols or drawing on a slow line takes
//! longer than they last.

use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use perfcore_core::collections::Vec;
use perfcore_core::format::{Lost, Metadata, Record, RecordKind};
use perfcore_core::read::{Entry, TimeQueue};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};
use perfcore_linux::measure::record::ROUND_INTERVAL;
use perfcore_linux::measure::{Sampler, wait_readable};

use crate::failure::{Failure, Result};
use crate::output;

/// The most bytes that wait to be taken, where memory is ample.
const BACKLOG_LIMIT: usize = 32 << 20;

/// Records in time order.
pub struct Batch {
    pub bytes: Vec<u8>,
    /// The records that the kernel or the backlog had no room for.
    pub lost: u64,
    /// All that there is to say of CPUs that came online.
    pub notes: std::vec::Vec<String>,
}

struct Shared {
    batch: Batch,
    is_wanted: bool,
}

pub struct Collector {
    shared: Arc<Mutex<Shared>>,
    thread: Option<JoinHandle<()>>,
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Batch {
    fn new() -> Self {
        Batch { bytes: Vec::new(&Heap::global()), lost: 0, notes: std::vec::Vec::new() }
    }

    /// Samples get only the first three quarters of `limit`.
    fn add(&mut self, record: &Record<'_>, limit: usize) {
        let quarters = if record.kind == RecordKind::SAMPLE { 3 } else { 4 };
        let is_kept = self.bytes.len() < limit / 4 * quarters
            && Encoder::new(&mut self.bytes, Endian::NATIVE).copy_record(record).is_ok();
        self.lost += u64::from(!is_kept) + Lost::parse(record).map_or(0, |lost| lost.count);
    }
}

impl Collector {
    pub fn start(sampler: Sampler) -> Result<Self> {
        let metadata = sampler.metadata(&Heap::global())?;
        sampler.set_enabled(true)?;
        let shared = Arc::new(Mutex::new(Shared { batch: Batch::new(), is_wanted: true }));
        let theirs = shared.clone();
        let thread = thread::Builder::new().spawn(move || collect(sampler, &metadata, &theirs));
        let thread = thread.map_err(|error| {
            Failure::NoResult(format!("cannot start a thread: {}", output::cause(&error)))
        })?;
        Ok(Collector { shared, thread: Some(thread) })
    }

    /// What has come since the last call.
    pub fn take(&self) -> Batch {
        std::mem::replace(&mut lock(&self.shared).batch, Batch::new())
    }

    /// Ends the sampling. The last records can still be taken.
    pub fn stop(&mut self) {
        lock(&self.shared).is_wanted = false;
        self.thread.take().map(JoinHandle::join);
    }
}

fn collect(mut sampler: Sampler, metadata: &Metadata, shared: &Mutex<Shared>) {
    let (mut queue, mut latest) = (TimeQueue::new(&Heap::global(), Endian::NATIVE), 0);
    let limit = sampler.backlog_limit().min(BACKLOG_LIMIT);
    let mut is_wanted = true;
    while is_wanted {
        wait_readable(&[sampler.as_fd()], ROUND_INTERVAL);
        let shared = &mut *lock(shared);
        is_wanted = shared.is_wanted;
        // Once another round is in, nothing can come that is earlier than the rounds before it.
        let settled = if is_wanted { latest } else { u64::MAX };
        sampler.drain(&mut |record| {
            let layout = metadata.events()[metadata.event_of(record).unwrap_or(0)].layout();
            let time = layout.time(record).unwrap_or(latest);
            latest = time.max(latest);
            shared.batch.lost += u64::from(queue.push(time, &Entry::new(*record, None)).is_err());
        });
        let drained = queue.drain(settled, 0, |_, entry| {
            shared.batch.add(&entry.record, limit);
            Ok(())
        });
        shared.batch.lost += u64::from(drained.is_err());
        shared.batch.notes = sampler.late_notes().to_vec();
    }
}
