//! One screen of where each thread's time went, running or waiting, and who ended the waits.

use std::io::Write;

use perfcore::wall::{Activity, ThreadTime};
use perfcore_core::escape::Text;
use perfcore_core::wait::State;

use super::screen::{shorten, without_type_arguments};
use crate::failure::Result;
use crate::output::{percent, terminal_size};

const FIGURES_WIDTH: usize = "100.0%  1000 ms  uninterruptible  ".len();
const WAKER_WIDTH: usize = 26;
/// A smaller share of a thread's time is not worth a line.
const LEAST_PERCENT: f64 = 0.5;
/// A blank line, the heading, and at least one row.
const LEAST_LINES: usize = 3;

/// Leaves room for a prompt, and for `reserved_lines` of warnings, which may wrap.
pub fn write(out: &mut dyn Write, threads: &[ThreadTime], reserved_lines: usize) -> Result<()> {
    let (width, height) = terminal_size().unwrap_or((120, 40));
    let place_width = width.clamp(80, 160) - FIGURES_WIDTH - WAKER_WIDTH - 2;
    let height = height.saturating_sub(5 + 2 * reserved_lines).max(2 * LEAST_LINES);
    let shown = &threads[..threads.len().min(height / LEAST_LINES)];
    if !shown.is_empty() {
        let place = "Function <- its callers";
        writeln!(out, "\n Share     Time  {:15}  {place:place_width$}  Woken by", "State")?;
    }
    for (thread, rows) in shown.iter().zip(share_rows(shown, height - 2 * shown.len())) {
        write_heading(out, thread)?;
        for Activity { state, functions, waker, nanoseconds } in &thread.activities[..rows] {
            let names =
                functions.iter().map(|name| Text(&without_type_arguments(name)).to_string());
            let place = Vec::from_iter(names).join(" <- ");
            let place =
                shorten(if place.is_empty() { "[no stack]".into() } else { place }, place_width);
            let waker = shorten(Text(waker).to_string(), WAKER_WIDTH);
            let (share, time) = (percent(*nanoseconds, thread.nanoseconds), duration(*nanoseconds));
            let line = format!(
                "{share:5.1}%  {time:>7}  {:15}  {place:place_width$}  {waker}",
                state.name()
            );
            writeln!(out, "{}", line.trim_end())?;
        }
    }
    if let rest @ [_, ..] = &threads[shown.len()..] {
        let count: usize = rest.iter().map(|thread| thread.count).sum();
        writeln!(out, "\nand {count} more threads; `record --off-cpu` and `report` show them all")?;
    }
    Ok(())
}

/// How many of `lines` each thread gets: one, and then whoever has the next largest share.
fn share_rows(threads: &[ThreadTime], lines: usize) -> Vec<usize> {
    let mut rows = Vec::from_iter(threads.iter().map(|thread| thread.activities.len().min(1)));
    for _ in threads.len()..lines {
        let next = threads.iter().zip(&mut rows).filter_map(|(thread, rows)| {
            Some((percent(thread.activities.get(*rows)?.nanoseconds, thread.nanoseconds), rows))
        });
        match next.filter(|it| it.0 >= LEAST_PERCENT).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, rows)) => *rows += 1,
            None => break,
        }
    }
    rows
}

fn write_heading(out: &mut dyn Write, thread: &ThreadTime) -> Result<()> {
    let who = match thread.count {
        1 => format!("thread {}", thread.first_tid),
        count => format!("{count} threads"),
    };
    write!(out, "\n{} ({who}): {}", Text(&thread.name), duration(thread.nanoseconds))?;
    use State::*;
    for state in [Running, Runnable, Sleeping, Uninterruptible, Unknown] {
        let own = thread.activities.iter().filter(|activity| activity.state == state);
        let share = percent(own.map(|activity| activity.nanoseconds).sum(), thread.nanoseconds);
        if share >= 0.05 || state == Running {
            write!(out, ", {share:.1}% {}", state.name())?;
        }
    }
    Ok(writeln!(out)?)
}

fn duration(nanoseconds: u64) -> String {
    match nanoseconds as f64 / 1e6 {
        milliseconds @ ..10.0 => format!("{milliseconds:.2} ms"),
        milliseconds @ ..1000.0 => format!("{milliseconds:.0} ms"),
        milliseconds @ ..100_000.0 => format!("{:.2} s", milliseconds / 1000.0),
        milliseconds => format!("{:.0} s", milliseconds / 1000.0),
    }
}
