//! Shares a session's jobs out among the cores.

use std::sync::{Mutex, PoisonError};
use std::thread;

use perfcore_core::symbols::Job;
use perfcore_linux::cores::OtherCores;

/// Jobs take milliseconds, and more threads than this would take longer to start.
const MOST_HELPERS: usize = 7;

/// Runs each job once. This thread takes part, and does all if no other can be started.
pub fn run_all(jobs: &mut (dyn Iterator<Item = &mut dyn Job> + Send)) {
    let jobs = Mutex::new(jobs);
    let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = &|| std::iter::from_fn(next).for_each(Job::run);
    thread::scope(|scope| {
        if let Some(cores) = OtherCores::find() {
            for _ in 0..cores.count().min(MOST_HELPERS) {
                _ = thread::Builder::new().spawn_scoped(scope, move || {
                    cores.enter();
                    work();
                });
            }
        }
        work();
    });
}
