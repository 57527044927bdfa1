//! The sums of `sched timehist`.

use perfcore::sched::{Task, Timeline};
use perfcore_core::collections::CompactSort;

use super::{Milliseconds, label};
use crate::output::{Lines, percent};

const HEADING: &str = "
Runtime summary
                          comm  parent   sched-in     run-time    min-run     avg-run     max-run  stddev  migrations
                                          (count)       (msec)     (msec)      (msec)      (msec)       %";

pub fn write(out: &mut Lines, timeline: &Timeline, is_wanted: &dyn Fn(&Task) -> bool) {
    let threads = timeline.tasks.iter().filter(|task| task.tid != 0 && task.switches != 0);
    let mut threads = Vec::from_iter(threads.filter(|task| is_wanted(task)));
    threads.sort_compactly_by_key(|task| (std::cmp::Reverse(task.runs.total), task.tid));
    writeln!(out, "{HEADING}\n{}", "-".repeat(117));
    for task @ Task { runs, switches, migrations, .. } in &threads {
        let parent = task.parent.map_or(-1, i64::from);
        let [total, least, mean, most] =
            [runs.total, runs.least, runs.mean(), runs.most].map(Milliseconds);
        let error = 100.0 * runs.spread.relative_error();
        writeln!(
            out,
            "{:>30}   {parent:5}  {switches:9} {total:12} {least:10}  {mean:10}  {most:10}   {error:5.2}   {migrations:5}",
            label(task)
        );
    }

    let span = timeline.elapsed().unwrap_or(0);
    writeln!(out, "\nIdle stats:");
    for (cpu, idle) in timeline.cpus() {
        let (time, share) = (Milliseconds(idle.runs.total), percent(idle.runs.total, span));
        writeln!(out, "    CPU {cpu:2} idle for {time:10}  msec  ({share:6.2}%)");
    }
    let switches: u64 =
        timeline.tasks.iter().filter(|it| is_wanted(it)).map(|it| it.switches).sum();
    let run_time = threads.iter().map(|task| task.runs.total).fold(0, u64::saturating_add);
    writeln!(out, "\n    Total number of unique tasks: {}", threads.len());
    writeln!(out, "Total number of context switches: {switches}");
    writeln!(out, "           Total run time (msec): {:6} ", Milliseconds(run_time));
    let cpus = timeline.cpus().count();
    writeln!(out, "    Total scheduling time (msec): {:6}  (x {cpus})", Milliseconds(span));
}
