//! Reads, orders and unwinds records on a second thread, while the first works on them.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use perfcore_core::format::Metadata;
use perfcore_core::read::{BatchSender, RecordBatch, Sink};
use perfcore_core::{Error, Heap, Result};
use perfcore_linux::cores::OtherCores;

use super::input::Unwinder;

const LEAST_SIZE: u64 = 1 << 20;
/// Records come in bursts, a round at a time. This many batches last until the next.
const MOST_WAITING: usize = 32;

#[derive(Default)]
struct ChannelState {
    full: VecDeque<RecordBatch>,
    spare: Vec<RecordBatch>,
    /// Set by whichever thread ends first.
    is_closed: bool,
}

#[derive(Default)]
struct Channel {
    state: Mutex<ChannelState>,
    changed: Condvar,
}

impl Channel {
    fn lock_when(&self, is_ready: fn(&ChannelState) -> bool) -> MutexGuard<'_, ChannelState> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        while !state.is_closed && !is_ready(&state) {
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state
    }

    fn send(&self, heap: &Heap, batch: &mut RecordBatch) -> Result<()> {
        let mut state = self.lock_when(|state| state.full.len() < MOST_WAITING);
        let spare = state.spare.pop().unwrap_or_else(|| RecordBatch::new(heap));
        state.full.push_back(std::mem::replace(batch, spare));
        if state.full.len() == 1 {
            self.changed.notify_one();
        }
        if state.is_closed { Err(Error::Stopped) } else { Ok(()) }
    }

    fn receive(&self, sender: &OtherCores, used: Option<RecordBatch>) -> Option<RecordBatch> {
        let mut state = self.lock_when(|_| true);
        if state.full.is_empty() {
            drop(state);
            state = sender.avoid_while(|| self.lock_when(|state| !state.full.is_empty()));
        }
        state.spare.extend(used);
        // Waking a thread is slow, so it is done only when there is room for several batches.
        if state.full.len() == MOST_WAITING / 4 * 3 {
            self.changed.notify_one();
        }
        state.full.pop_front()
    }
}

/// Closes the channel however its thread ends.
struct Closer<'a>(&'a Channel);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.lock_when(|_| true).is_closed = true;
        self.0.changed.notify_one();
    }
}

/// Where to read a recording of `size` bytes, if that is worth a thread.
pub fn cores_for(size: u64) -> Option<OtherCores> {
    (size >= LEAST_SIZE).then(OtherCores::find)?
}

/// Gives `sink` the calls that `read` makes. `metadata` is what the reader has before its first
/// record. Returns `None`, and has done nothing, if no thread can be started.
pub fn read_ahead(
    (cores, unwinder): (OtherCores, Option<&mut Unwinder>),
    mut metadata: Metadata,
    read: &mut (dyn FnMut(&mut dyn Sink) -> Result<()> + Send),
    sink: &mut dyn Sink,
) -> Option<Result<()>> {
    let (channel, heap) = (&Channel::default(), &metadata.heap().clone());
    thread::scope(|scope| {
        let reading = thread::Builder::new().spawn_scoped(scope, move || {
            cores.enter();
            let (_closer, exchange) =
                (Closer(channel), &mut |batch: &mut RecordBatch| channel.send(heap, batch));
            let mut sender = BatchSender::new(heap, exchange);
            let read = match unwinder {
                Some(unwinder) => read(&mut unwinder.unwinding_for(&mut sender)),
                None => read(&mut sender),
            };
            read.and(sender.flush())
        });
        let (reading, closer) = (reading.ok()?, Closer(channel));
        let (mut used, mut delivered) = (None, Ok(()));
        while delivered.is_ok()
            && let Some(batch) = channel.receive(&cores, used.take())
        {
            delivered = batch.deliver(&mut metadata, sink);
            used = Some(batch);
        }
        drop(closer);
        let read = reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Some(delivered.and(read))
    })
}
