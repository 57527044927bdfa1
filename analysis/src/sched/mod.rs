//! Reads the scheduler's tracepoints: who ran where, and who had to wait for a CPU.

mod latency;
mod observer;
mod task;
mod timeline;

use perfcore_core::Query;

use crate::{Recording, Result};
pub use latency::{Latency, latencies};
pub use observer::{Action, Step, TRACEPOINTS, Visit};
pub use task::{Delays, Task};
pub use timeline::{Moment, Slice, Timeline};

#[doc(hidden)]
impl Recording {
    /// Follows all threads, and counts what happens at the times and on the CPUs of `query`.
    pub fn follow_scheduler(
        &mut self,
        query: &Query,
        stack_depth: usize,
        visit: &mut Visit<'_>,
    ) -> Result<Timeline> {
        let mut scheduler = observer::Scheduler::new(self.session.heap(), query, visit);
        self.session.reader.derive_events(false);
        let everything = Query::default().call_graphs(stack_depth != 0).max_stack(stack_depth);
        self.observe(&everything, &mut scheduler)?;
        if !self.metadata().events().iter().any(|event| event.is_tracepoint(observer::SWITCH)) {
            return Err(self.error("it has no sched:sched_switch; use `perfcore sched record`"));
        }
        Ok(scheduler.threads.timeline)
    }
}
