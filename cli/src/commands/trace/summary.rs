//! The tables of `trace -s`.

use std::cmp::Reverse;
use std::fmt::{self, Write};

use perfcore::trace::{CallSums, ThreadSums};
use perfcore_core::collections::CompactSort;
use perfcore_core::escape::Text;

use crate::output::percent;

const HEADING: &str = "
   syscall            calls  errors  total       min       avg       max       stddev
                                     (msec)    (msec)    (msec)    (msec)        (%)
   --------------- --------  ------ -------- --------- --------- ---------     ------";

pub fn write(out: &mut dyn Write, threads: &[ThreadSums]) -> fmt::Result {
    let all_events = threads.iter().map(|thread| thread.events).sum();
    writeln!(out, "\n Summary of events:\n")?;
    for ThreadSums { tid, comm, events, calls } in threads {
        let share = percent(*events, all_events);
        writeln!(out, " {} ({tid}), {events} events, {share:.1}%\n{HEADING}", Text(comm))?;
        let mut rows = Vec::from_iter(calls);
        rows.sort_compactly_by_key(|&(&call, sums)| (Reverse(sums.durations.total), call));
        for (call, CallSums { calls, errors, durations }) in rows {
            write!(out, "   {call:15} {calls:8} {errors:6}")?;
            for time in [durations.total, durations.least, durations.mean(), durations.most] {
                write!(out, " {:9.3}", time as f64 / 1e6)?;
            }
            writeln!(out, " {:9.2}%", 100.0 * durations.spread.relative_error())?;
        }
        writeln!(out, "\n")?;
    }
    Ok(())
}
