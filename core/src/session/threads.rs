//! The parts of a session's work that a program with threads may give to other cores.

use super::Session;
use crate::Result;
use crate::query::Query;
use crate::read::Sink;
use crate::resolve::{UnwindingAhead, can_unwind_ahead};
use crate::symbols::{Locator, RunAll};

#[doc(hidden)]
impl<L: Locator> Session<'_, L> {
    /// Lets it share out the reading of symbols, and demangling.
    pub fn use_cores(&mut self, run_all: RunAll) {
        self.resolver.symbolizer.run_all = Some(run_all);
    }

    /// A second session that can unwind this one's stacks for `query`, if there are any to unwind.
    /// `locator` must find the same files as this one's.
    pub fn unwinder<M: Locator>(
        &self,
        query: &Query,
        locator: &dyn Fn() -> M,
    ) -> Result<Option<Session<'static, M>>> {
        if query.depth() == 0 || !can_unwind_ahead(self.metadata()) || self.files.has_lent() {
            return Ok(None);
        }
        let mut unwinder = Session::with_locator(self.heap(), Some(locator()))?;
        unwinder.resolver.select(&query.times, &query.cpus, query.depth())?;
        Ok(Some(unwinder))
    }

    /// For such a session: a sink that passes every record on to `next`, with callchains in place of
    /// the copies of stacks.
    pub fn unwinding_for<'s>(&'s mut self, next: &'s mut dyn Sink) -> impl Sink + 's {
        UnwindingAhead::new(&mut self.resolver, &mut self.files, next)
    }

    /// Takes the count of stacks from such a session, which has unwound either all or none.
    pub fn adopt_unwinding<M: Locator>(&mut self, unwinder: &Session<'_, M>) {
        if unwinder.unwinding().total() != 0 {
            self.resolver.stacks.unwinder.tally = unwinder.unwinding();
        }
    }
}
