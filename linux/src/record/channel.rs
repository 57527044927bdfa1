//! A queue between two threads. The standard one takes 7 kB, which the minimal build has no room for.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

#[derive(Debug)]
struct State<T> {
    items: VecDeque<T>,
    is_closed: bool,
}

/// One end of the queue. Dropping it closes the queue.
#[derive(Debug)]
pub(super) struct End<T>(Arc<(Mutex<State<T>>, Condvar)>);

pub(super) fn channel<T>() -> [End<T>; 2] {
    let state = State { items: VecDeque::new(), is_closed: false };
    let shared = Arc::new((Mutex::new(state), Condvar::new()));
    [End(shared.clone()), End(shared)]
}

impl<T> End<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Drops `item` if the other end is gone.
    pub fn send(&self, item: T) {
        let mut state = self.lock();
        if !state.is_closed {
            state.items.push_back(item);
            drop(state);
            self.0.1.notify_one();
        }
    }

    /// The oldest item. `None` if none comes in time, or if none is left and the other end is gone.
    pub fn receive(&self, patience: Duration) -> Option<T> {
        let is_idle = |state: &mut State<T>| state.items.is_empty() && !state.is_closed;
        let mut state = self.lock();
        if !patience.is_zero() {
            let waited = self.0.1.wait_timeout_while(state, patience, is_idle);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        state.items.pop_front()
    }

    /// Whether the other end is gone.
    pub fn is_closed(&self) -> bool {
        self.lock().is_closed
    }
}

impl<T> Drop for End<T> {
    fn drop(&mut self) {
        self.lock().is_closed = true;
        self.0.1.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_in_order_and_outlast_their_sender() {
        let [sender, receiver] = channel();
        assert_eq!(receiver.receive(Duration::from_millis(1)), None);
        assert!(!receiver.is_closed());
        let sending = std::thread::spawn(move || (0..10_000).for_each(|item| sender.send(item)));
        assert!(std::iter::from_fn(|| receiver.receive(Duration::MAX)).eq(0..10_000));
        assert!(receiver.is_closed());
        sending.join().unwrap();
    }
}
