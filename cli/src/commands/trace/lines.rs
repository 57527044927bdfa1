//! A line for each system call and tracepoint, in the layout of `perf trace`.

use std::fmt::{self, Write};
use std::time::Duration;

use perfcore::trace::{Call, Calls, Signatures, Summary};
use perfcore_core::escape::Text;
use perfcore_core::format::{Metadata, RecordKind, SampleId, Task};
use perfcore_core::machine::ThreadId;
use perfcore_core::read::Entry;
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::tracepoint::Printer;
use perfcore_core::{Heap, Result};

use super::summary;
use crate::options::Arguments;

/// A call that has not returned after this many nanoseconds is shown, so that a hang can be seen.
const PATIENCE: u64 = 1_000_000_000;
/// Results stand in a column, unless the call is wider.
const CALL_WIDTH: usize = 80;

pub struct Trace {
    /// What is yet to be written out.
    pub text: String,
    pub has_samples: bool,
    calls: Calls,
    signatures: Signatures,
    /// The first so many events are tracepoints that were asked for.
    tracepoints: usize,
    printer: Printer,
    summary: Option<Summary>,
    has_lines: bool,
    wants_failures: bool,
    /// Nanoseconds.
    shortest: u64,
    /// What times are counted from.
    epoch: Option<u64>,
}

impl Trace {
    pub fn new(
        heap: &Heap,
        arguments: &Arguments,
        (calls, signatures): (Calls, Signatures),
        tracepoints: usize,
        shortest: Option<Duration>,
    ) -> Self {
        let has_both = arguments.has("with-summary");
        Trace {
            text: String::new(),
            has_samples: false,
            calls,
            signatures,
            tracepoints,
            printer: Printer::new(heap),
            summary: (has_both || arguments.has("summary")).then(Summary::default),
            has_lines: has_both || !arguments.has("summary"),
            wants_failures: arguments.has("failure"),
            shortest: shortest.map_or(0, |time| time.as_nanos().try_into().unwrap_or(u64::MAX)),
            epoch: arguments.has("time").then_some(0),
        }
    }

    fn write_times(&mut self, start: Option<u64>, duration: Option<u64>) -> fmt::Result {
        let milliseconds = |nanoseconds: u64| nanoseconds as f64 / 1e6;
        match start.zip(self.epoch) {
            Some((start, epoch)) => {
                write!(self.text, "{:10.3} ", milliseconds(start.saturating_sub(epoch)))
            }
            None => write!(self.text, "{:>10} ", "?"),
        }?;
        match duration {
            Some(duration) => write!(self.text, "({:6.3} ms): ", milliseconds(duration)),
            None => write!(self.text, "({:9}): ", ""),
        }
    }

    /// `result` is `None` for a call that still blocks, and has done so for `age`.
    fn write_call(&mut self, call: &Call, age: u64, result: Option<&str>) -> fmt::Result {
        if !self.has_lines || age < self.shortest || self.wants_failures && call.error().is_none() {
            return Ok(());
        }
        self.write_times(call.entry.map(|(start, _)| start), call.duration())?;
        let start = self.text.len();
        let lead = if call.entry.is_none() { " ... [continued]: " } else { "" };
        write!(self.text, "{}/{} {lead}{}(", Text(&call.comm), call.tid, call.syscall)?;
        self.signatures.write_arguments(call, &mut self.text)?;
        let gap = CALL_WIDTH.saturating_sub(self.text.len() - start + 1);
        match result {
            Some(result) => writeln!(self.text, "){:gap$} = {result}", ""),
            None => writeln!(self.text, ") ..."),
        }
    }

    fn end_call(&mut self, call: &Call) -> Result<()> {
        // As in perf, a call such as `exit` that never returns is not counted.
        if let Some(summary) = self.summary.as_mut().filter(|_| call.exit.is_some()) {
            summary.add(call, call.duration());
        }
        if self.has_lines {
            self.write_call(call, call.duration().unwrap_or(0), Some(&call.result()))?;
        }
        Ok(())
    }

    /// Shows once each call that has long been blocking at the time `now`.
    pub fn tell_of_blocked(&mut self, now: u64) {
        let age = PATIENCE.saturating_add(self.shortest);
        for call in self.calls.newly_blocked(now.saturating_sub(age)) {
            _ = self.write_call(&call, age, None);
        }
    }

    /// The calls that still block count with the time that they have taken by `now`.
    pub fn finish(&mut self, now: u64) {
        let age = |call: &Call| call.entry.map_or(0, |(start, _)| now.saturating_sub(start));
        for call in self.calls.newly_blocked(u64::MAX) {
            _ = self.write_call(&call, age(&call), None);
        }
        if let Some(mut summary) = self.summary.take() {
            self.calls.open().for_each(|call| summary.add(call, Some(age(call))));
            _ = summary::write(&mut self.text, &summary.into_threads());
        }
    }
}

impl Observer for Trace {
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        sample: &ResolvedSample<'_>,
    ) -> Result<()> {
        let SampleId { tid, time, .. } = sample.fields.origin;
        (self.epoch, self.has_samples) = (self.epoch.or(time), true);
        if sample.event >= self.tracepoints {
            // Threads outside this container all have the ID 0, and cannot be told apart.
            let call = if tid == 0 { None } else { self.calls.sample(metadata, namer, sample)? };
            return call.map_or(Ok(()), |call| self.end_call(&call));
        } else if !self.has_lines {
            return Ok(());
        }
        self.write_times(time, None)?;
        let (comm, event) =
            (namer.machine.thread_label(sample.thread), &metadata.events()[sample.event]);
        write!(self.text, "{}/{} {}(", Text(&comm), tid.cast_signed(), Text(event.name()))?;
        let symbol = &mut |address, out: &mut dyn Write| {
            namer.write_kernel_symbol(sample.thread, address, out)
        };
        self.printer.print(metadata, sample.event, sample.fields.raw, symbol, &mut self.text)?;
        Ok(writeln!(self.text, ")")?)
    }

    fn other(
        &mut self,
        _: &Metadata,
        _: &mut Namer<'_>,
        Entry { record, .. }: &Entry<'_>,
        _: Option<(SampleId, ThreadId)>,
    ) -> Result<()> {
        self.calls.other(record).map_or(Ok(()), |call| self.end_call(&call))?;
        let exit = Task::parse(record).filter(|_| record.kind == RecordKind::EXIT);
        if let Some((summary, task)) = self.summary.as_mut().zip(exit) {
            summary.end_thread(task.tid);
        }
        Ok(())
    }
}
