//! The signed values and the labels of stacks that a caller adds itself.
//!
//! All the values of one thread, stack and set of labels share a bucket. So an allocation and its
//! free meet in one sum, and a profile that shrinks moves them together. A thread has other buckets
//! under each of its names, so what is taken back after a rename is passed on to the earlier ones.

use super::budget::{Budget, SHRUNK};
use super::{Bucket, NO_PATH, Profile, Weight};
use crate::bytes::{Bytes, Endian, until_nul};
use crate::collections::{HashMap, Strings, Vec, next_index};
use crate::format::encoder::Encoder;
use crate::machine::{Machine, ThreadId};
use crate::module::Frame;
use crate::{Error, Heap, Result};

/// The `event` of a bucket that has values. Its `tags` are the number of its set of labels.
pub const VALUES: u32 = u32::MAX;

/// The bytes that a sum costs, with room for tables to double.
const SUM_SIZE: usize = 112;

/// Tells stacks apart that are otherwise the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label<'a> {
    /// Such as `request`.
    pub key: &'a [u8],
    /// Its text or number.
    pub value: LabelValue<'a>,
}

/// What a [`Label`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LabelValue<'a> {
    /// Text.
    Text(&'a [u8]),
    /// A number and its unit, which may be empty.
    Number(i64, &'a [u8]),
}

/// The amounts of one type of value, added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sum {
    /// The number of the type in the [`Legend`](super::Legend).
    pub kind: u32,
    /// It is wide enough to be exact, whatever the order of the amounts.
    pub amount: i128,
    /// The number of amounts.
    pub count: u64,
}

impl Sum {
    /// The amount, or the nearest that 64 bits hold.
    pub fn signed(&self) -> i64 {
        self.amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// The amount without its sign, likewise.
    pub fn magnitude(&self) -> u64 {
        self.amount.unsigned_abs().min(u64::MAX.into()) as u64
    }
}

/// A stack with values, as a caller gives it.
#[derive(Clone, Copy, Debug)]
pub struct ValuedStack<'a> {
    /// Its thread.
    pub thread: ThreadId,
    /// The innermost frame.
    pub top: Frame,
    /// The others, innermost first.
    pub callers: &'a [Frame],
    /// What it adds.
    pub sums: &'a [Sum],
    /// Their order does not matter.
    pub labels: &'a [Label<'a>],
}

#[derive(Clone, Copy, Debug)]
struct Cell {
    sum: Sum,
    bucket: u32,
    /// The bucket's cell before this one, or `u32::MAX`.
    previous: u32,
}

/// A thread under one of its names.
#[derive(Clone, Copy, Debug)]
struct Alias {
    thread: ThreadId,
    /// The same thread under the name before, or `u32::MAX`.
    previous: u32,
    /// Whether one of its sums has stayed below 0, under this name or an earlier one.
    has_debts: bool,
}

#[derive(Debug)]
pub(super) struct Values {
    cells: Vec<Cell>,
    /// For each bucket, its newest cell.
    newest: HashMap<u32, u32>,
    /// Each set of labels, encoded as one string.
    labels: Strings,
    /// For a PID and a TID, the alias that their last stack was added to.
    threads: HashMap<(u32, u32), u32>,
    aliases: Vec<Alias>,
    pub estimated_size: usize,
}

impl Values {
    pub fn new(heap: &Heap) -> Self {
        Values {
            cells: Vec::new(heap),
            newest: HashMap::new(heap),
            labels: Strings::new(heap),
            threads: HashMap::new(heap),
            aliases: Vec::new(heap),
            estimated_size: 0,
        }
    }

    /// Takes the sums and labels of a profile that was rebuilt from this one's.
    pub fn replace_sums(&mut self, mut rebuilt: Values) {
        core::mem::swap(&mut self.threads, &mut rebuilt.threads);
        core::mem::swap(&mut self.aliases, &mut rebuilt.aliases);
        *self = rebuilt;
    }

    /// The index of a thread's alias. Threads with the same IDs and name share one.
    fn alias(&mut self, machine: &Machine, thread: ThreadId) -> Result<usize> {
        let ids = (machine[thread].pid, machine[thread].tid);
        let previous = self.threads.get(&ids).copied().unwrap_or(u32::MAX);
        let last = self.aliases.get(previous as usize).copied();
        if last.is_some_and(|it| *machine.thread_label(it.thread) == *machine.thread_label(thread))
        {
            return Ok(previous as usize);
        }
        let (index, has_debts) =
            (next_index(self.aliases.len())?, last.is_some_and(|it| it.has_debts));
        self.aliases.push(Alias { thread, previous, has_debts })?;
        self.threads.insert(ids, index).map(|_| index as usize)
    }

    fn cell(&self, bucket: u32, kind: u32) -> Option<usize> {
        self.cells_of(bucket).find(|&at| self.cells[at].sum.kind == kind)
    }

    fn cells_of(&self, bucket: u32) -> impl Iterator<Item = usize> {
        let newest = self.newest.get(&bucket).map(|&at| at as usize);
        core::iter::successors(newest, |&at| {
            Some(self.cells[at].previous as usize).filter(|&previous| previous < at)
        })
    }

    fn add(&mut self, bucket: u32, sum: Sum) -> Result<()> {
        let known = self.cell(bucket, sum.kind);
        if let Some(Cell { sum: total, .. }) = known.map(|at| &mut self.cells[at]) {
            total.amount = total.amount.saturating_add(sum.amount);
            total.count = total.count.saturating_add(sum.count);
            return Ok(());
        }
        let previous = self.newest.insert(bucket, next_index(self.cells.len())?)?;
        self.estimated_size += SUM_SIZE;
        self.cells.push(Cell { sum, bucket, previous: previous.unwrap_or(u32::MAX) })
    }
}

fn encode(heap: &Heap, labels: &[Label<'_>]) -> Result<Vec<u8>> {
    let mut sorted = Vec::from_slice(heap, labels)?;
    sorted.sort_unstable();
    let mut encoded = Vec::new(heap);
    let mut out = Encoder::new(&mut encoded, Endian::NATIVE);
    for label in sorted {
        let (LabelValue::Text(text) | LabelValue::Number(_, text)) = label.value;
        out.c_string(until_nul(label.key))?;
        out.c_string(until_nul(text))?;
        out.bytes(&[matches!(label.value, LabelValue::Number(..)).into()])?;
        if let LabelValue::Number(number, _) = label.value {
            out.u64(number.cast_unsigned())?;
        }
    }
    Ok(encoded)
}

impl Profile {
    /// Adds all of a stack's values, or on failure none.
    pub fn add_values(&mut self, machine: &Machine, stack: &ValuedStack<'_>) -> Result<()> {
        let alias = self.values.alias(machine, stack.thread)?;
        let thread = self.values.aliases[alias].thread;
        let bucket = Bucket { event: VALUES, thread, tags: 0, path: NO_PATH };
        let labels = encode(self.heap(), stack.labels)?;
        let (frames, weight) = ((stack.top, stack.callers), Weight { period: 0, samples: 1 });
        let index =
            self.within_budget(&mut |it| it.add_sums(bucket, frames, weight, &labels, stack.sums))?;
        stack.sums.iter().for_each(|sum| self.cancel_earlier(alias, index, sum.kind));
        Ok(())
    }

    /// Sets a sum against those of the other sign that its thread has under earlier names.
    fn cancel_earlier(&mut self, alias: usize, index: u32, kind: u32) {
        let (bucket, values) = (self.buckets[index as usize].0, &mut self.values);
        let Some(own) = values.cell(index, kind) else { return };
        let Alias { mut previous, has_debts, .. } = values.aliases[alias];
        let mut rest = values.cells[own].sum.amount;
        while let Some(earlier) = values.aliases.get(previous as usize)
            && (rest < 0 || rest > 0 && has_debts)
        {
            previous = earlier.previous;
            // The bucket at `index` is the last of its path, so all the others are listed.
            let other = self.earlier_buckets.get(&Bucket { thread: earlier.thread, ..bucket });
            let other = other.and_then(|&other| values.cell(other, kind)).filter(|&at| at != own);
            if let Some(amount) = other.map(|at| &mut values.cells[at].sum.amount) {
                let opposite = amount.saturating_neg();
                let moved = rest.clamp(opposite.min(0), opposite.max(0));
                (*amount, rest) = (*amount + moved, rest - moved);
            }
        }
        values.cells[own].sum.amount = rest;
        values.aliases[alias].has_debts |= rest < 0;
    }

    /// Adds a bucket of `old` under this stack. One that has lost detail loses its labels too.
    pub(super) fn move_sums(
        &mut self,
        (old, index): (&Profile, usize),
        bucket: Bucket,
        frames: (Frame, &[Frame]),
    ) -> Result<u32> {
        let sums = Vec::collect(self.heap(), old.sums_of(index))?;
        let labels = old.encoded_labels(&bucket);
        self.add_sums(bucket, frames, old.bucket(index).1, labels, &sums)
    }

    fn add_sums(
        &mut self,
        mut bucket: Bucket,
        (top, callers): (Frame, &[Frame]),
        weight: Weight,
        labels: &[u8],
        sums: &[Sum],
    ) -> Result<u32> {
        let values = &mut self.values;
        values.cells.reserve(sums.len())?;
        values.newest.reserve(1)?;
        bucket.tags = if bucket.tags & SHRUNK != 0 || self.budget == Budget::Spent {
            SHRUNK
        } else if let Some(known) = values.labels.find(labels) {
            known.index() as u32
        } else {
            let new = values.labels.intern(labels)?.index() as u32;
            values.estimated_size += 3 * (labels.len() + 16);
            Some(new).filter(|new| new & SHRUNK == 0).ok_or(Error::OutOfMemory)?
        };
        let index = self.add_frames(bucket, top, callers, weight)?;
        sums.iter().try_for_each(|&sum| self.values.add(index, sum)).map(|()| index)
    }

    /// The threads that further values may be added to, though they may have no bucket yet.
    pub fn valued_threads(&self) -> impl Iterator<Item = ThreadId> {
        self.values.aliases.iter().map(|alias| alias.thread)
    }

    /// Each sum with the index of its bucket, in order of first appearance.
    pub fn sums(&self) -> impl Iterator<Item = (usize, Sum)> {
        self.values.cells.iter().map(|cell| (cell.bucket as usize, cell.sum))
    }

    /// The sums of the bucket at `index`.
    pub fn sums_of(&self, index: usize) -> impl Iterator<Item = Sum> {
        self.values.cells_of(index as u32).map(|at| self.values.cells[at].sum)
    }

    fn encoded_labels(&self, bucket: &Bucket) -> &[u8] {
        let has_labels = bucket.event == VALUES && bucket.tags & SHRUNK == 0;
        self.values.labels.at(if has_labels { bucket.tags } else { 0 })
    }

    /// A bucket's labels, in order of their keys.
    pub fn labels(&self, bucket: &Bucket) -> impl Iterator<Item = Label<'_>> + use<'_> {
        let mut bytes = Bytes::new(self.encoded_labels(bucket), Endian::NATIVE);
        core::iter::from_fn(move || {
            let (key, text) = (bytes.c_string()?, bytes.c_string()?);
            let value = match bytes.u8()? {
                0 => LabelValue::Text(text),
                _ => LabelValue::Number(bytes.u64()?.cast_signed(), text),
            };
            Some(Label { key, value })
        })
    }
}
