//! Joins the entry of each system call with its exit.

use std::collections::HashMap;

use perfcore_core::collections::CompactSort;
use perfcore_core::format::{Comm, Metadata, Record, RecordKind, Task};
use perfcore_core::resolve::{Namer, ResolvedSample};
use perfcore_core::tracepoint::FieldReader;
use perfcore_core::{Heap, Result};

use super::choice::{ENTER, EXIT};
use super::{Choice, Syscall};

const REGS_ABI_32: u64 = 1;
/// The results from here to -1 are errors.
const LOWEST_ERROR: i64 = -4095;

/// The names of arguments that point to text, each with that text.
type Strings = Vec<(Vec<u8>, Vec<u8>)>;

/// One system call. Times are nanoseconds.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Call {
    pub syscall: Syscall,
    pub tid: u32,
    pub comm: Vec<u8>,
    /// The time and the arguments. `None` if it began before the trace, or in the parent thread.
    pub entry: Option<(u64, [u64; 6])>,
    /// The time and the result. `None` if it has not returned.
    pub exit: Option<(u64, i64)>,
    pub(super) strings: Strings,
}

impl Call {
    /// `None` unless both ends were seen.
    pub fn duration(&self) -> Option<u64> {
        Some(self.exit?.0.saturating_sub(self.entry?.0))
    }

    fn is_exec(&self) -> bool {
        self.syscall.name.starts_with("execve")
    }

    /// The number of the error that it failed with.
    pub fn error(&self) -> Option<i32> {
        let result = self.exit?.1;
        (LOWEST_ERROR..0).contains(&result).then(|| -result as i32)
    }
}

#[derive(Debug, Default)]
struct Thread {
    pid: u32,
    open: Option<Call>,
    /// Whether that call was given out as one that blocks.
    was_told: bool,
    /// They come in a sample of their own, just before or after the entry.
    strings: Strings,
    is_in_exec: bool,
}

impl Thread {
    fn take_open(&mut self) -> Option<Call> {
        let strings = std::mem::take(&mut self.strings);
        self.open.take().map(|call| Call { strings, ..call })
    }
}

/// The calls that have begun and not ended. Give it all records in time order.
#[derive(Debug)]
pub struct Calls {
    choice: Choice,
    threads: HashMap<u32, Thread>,
    fields: FieldReader,
}

impl Calls {
    #[allow(missing_docs)]
    pub fn new(heap: &Heap, choice: Choice) -> Self {
        Calls { choice, threads: HashMap::new(), fields: FieldReader::new(heap) }
    }

    /// Takes a sample of an event that the choice gave, and returns the call that is over with it.
    pub fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &Namer<'_>,
        sample: &ResolvedSample<'_>,
    ) -> Result<Option<Call>> {
        let (event, origin) = (&metadata.events()[sample.event], sample.fields.origin);
        let (time, tid) = (origin.time.unwrap_or(0), origin.tid);
        let thread = self.threads.entry(tid).or_default();
        thread.pid = origin.pid;
        let (mut number, mut arguments, mut result) = (0, [0; 6], 0);
        for field in self.fields.read(metadata, sample.event, sample.fields.raw)? {
            match field.name {
                b"id" => number = field.number().cast_signed(),
                b"args" => arguments.iter_mut().zip(field.numbers()).for_each(|(to, it)| *to = it),
                b"ret" => result = field.number().cast_signed(),
                [b'_', b'_', name @ .., b'_', b'v', b'a', b'l'] if !field.bytes.is_empty() => {
                    thread.strings.push((name.into(), field.text().into()))
                }
                _ => {}
            }
        }
        let is_64_bit = sample.fields.user_registers.is_none_or(|dump| dump.abi != REGS_ABI_32);
        let syscall = self.choice.table.find(number, is_64_bit);
        let comm = || namer.machine.thread_label(sample.thread).to_vec();
        let new = || Call { syscall, tid, comm: comm(), entry: None, exit: None, strings: vec![] };
        let over = if event.is_tracepoint(ENTER) {
            let unended = thread.open.replace(Call { entry: Some((time, arguments)), ..new() });
            if unended.is_some() {
                thread.strings.clear();
            }
            (thread.was_told, thread.is_in_exec) = (false, false);
            unended
        } else if event.is_tracepoint(EXIT) {
            // A program for another ABI has other numbers, and `sigreturn` has lost its own.
            let was_in_exec = std::mem::take(&mut thread.is_in_exec);
            let is_same = |call: &Call| match was_in_exec {
                true => call.is_exec(),
                false => number == -1 || call.syscall == syscall,
            };
            let without_entry = || match was_in_exec {
                true => {
                    let execve = self.choice.table.all().find(|call| call.name == "execve");
                    Some(Call { syscall: *execve?, ..new() })
                }
                false => (number != -1).then(new),
            };
            let call = thread.take_open().filter(is_same).or_else(without_entry);
            call.map(|call| Call { exit: Some((time, result)), tid, comm: comm(), ..call })
        } else {
            None
        };
        Ok(over.filter(|call| self.choice.has(&call.syscall)))
    }

    /// Takes a record that is no sample, and returns the call that a thread has ended in.
    pub fn other(&mut self, record: &Record<'_>) -> Option<Call> {
        if record.kind == RecordKind::LOST {
            // The next exit may be that of a later call.
            self.threads.clear();
        } else if let Some(comm) = Comm::parse(record).filter(|comm| comm.is_exec) {
            // A thread that starts a program takes over the ID of its process.
            let is_caller =
                |it: &Thread| it.pid == comm.pid && it.open.as_ref().is_some_and(Call::is_exec);
            let mut caller = self.threads.get(&comm.tid).is_some_and(is_caller).then_some(comm.tid);
            caller = caller.or_else(|| Some(*self.threads.iter().find(|it| is_caller(it.1))?.0));
            let thread = caller.and_then(|tid| self.threads.remove(&tid)).unwrap_or_default();
            self.threads.insert(comm.tid, Thread { is_in_exec: true, ..thread });
        }
        let task = Task::parse(record).filter(|_| record.kind == RecordKind::EXIT)?;
        self.threads.remove(&task.tid)?.take_open().filter(|call| self.choice.has(&call.syscall))
    }

    /// The calls that began before `time` and have not returned. It gives each only once.
    pub fn newly_blocked(&mut self, time: u64) -> Vec<Call> {
        let is_old = |call: &Call| call.entry.is_some_and(|(start, _)| start <= time);
        let mut blocked = Vec::new();
        for thread in self.threads.values_mut().filter(|thread| !thread.was_told) {
            if let Some(call) =
                thread.open.as_ref().filter(|it| is_old(it) && self.choice.has(&it.syscall))
            {
                blocked.push(Call { strings: thread.strings.clone(), ..call.clone() });
                thread.was_told = true;
            }
        }
        blocked.sort_compactly_by_key(|call| (call.entry, call.tid));
        blocked
    }

    /// All calls that have not returned, in no order.
    pub fn open(&self) -> impl Iterator<Item = &Call> {
        let open = self.threads.values().filter_map(|thread| thread.open.as_ref());
        open.filter(|call| self.choice.has(&call.syscall))
    }
}
