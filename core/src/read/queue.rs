//! Holds records until they can be passed on in time order.
//!
//! Each ring buffer is nearly in order already, so a file is a series of long ascending runs.
//! Records are copied once, back to back, and the runs are merged when they are taken out.

use super::Entry;
use super::packed::{self, PREFIX_SIZE};
use crate::bytes::Endian;
use crate::collections::Vec;
use crate::{Error, Heap, Result};

#[derive(Debug)]
struct Chunk {
    bytes: Vec<u8>,
    runs: usize,
}

/// The records in `next..end` of one chunk, whose times never fall.
#[derive(Clone, Copy, Debug)]
struct Run {
    /// The time of the record at `next`.
    time: u64,
    /// Counts up, so that equal times keep their order.
    number: u64,
    chunk: usize,
    next: usize,
    end: usize,
}

impl Run {
    #[inline]
    fn key(&self) -> u128 {
        u128::from(self.time) << 64 | u128::from(self.number)
    }
}

/// A priority queue of records from the kernel.
#[derive(Debug)]
pub struct TimeQueue {
    endian: Endian,
    chunks: Vec<Chunk>,
    free_chunks: Vec<usize>,
    chunk_size: usize,
    /// The chunk that records are added to.
    filling: Option<usize>,
    /// The run that records are added to. It joins `runs` when it ends.
    open_run: Option<Run>,
    runs: Vec<Run>,
    /// Indexes of `runs`: a binary heap of the `waiting` ones, earliest first, and then free ones.
    /// The first changes with nearly every record, and an index is quicker to move than a run.
    order: Vec<usize>,
    waiting: usize,
    run_count: u64,
    last_time: u64,
    held_bytes: usize,
}

impl TimeQueue {
    /// An empty queue for records in this byte order.
    pub fn new(heap: &Heap, endian: Endian) -> Self {
        TimeQueue {
            endian,
            chunks: Vec::new(heap),
            free_chunks: Vec::new(heap),
            chunk_size: (heap.limit() / 64).clamp(1 << 10, 256 << 10),
            filling: None,
            open_run: None,
            runs: Vec::new(heap),
            order: Vec::new(heap),
            waiting: 0,
            run_count: 0,
            last_time: 0,
            held_bytes: 0,
        }
    }

    /// The bytes of the records that are waiting.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Adds a copy of a record.
    #[inline(always)]
    pub fn push(&mut self, time: u64, entry: &Entry<'_>) -> Result<()> {
        if !packed::fits(&entry.record) {
            return Err(Error::Unsupported("ordering a recorder's own record"));
        }
        let size = PREFIX_SIZE + entry.record.body.len();
        let has_room = |run: &Run| self.chunks[run.chunk].bytes.capacity() - run.end >= size;
        if time < self.last_time || !self.open_run.as_ref().is_some_and(has_room) {
            self.start_run(time, size)?;
        }
        let Some(run) = &mut self.open_run else { return Err(Error::Corrupt("the queue")) };
        packed::append(&mut self.chunks[run.chunk].bytes, time, entry)?;
        run.end += size;
        (self.last_time, self.held_bytes) = (time, self.held_bytes + size);
        Ok(())
    }

    #[inline(never)]
    fn start_run(&mut self, time: u64, size: usize) -> Result<()> {
        self.close_run()?;
        // So that closing the new run cannot fail.
        self.runs.reserve(1)?;
        self.order.reserve(1)?;
        let room = |bytes: &Vec<u8>| bytes.capacity() - bytes.len();
        let chunk = match self.filling.filter(|&chunk| room(&self.chunks[chunk].bytes) >= size) {
            Some(chunk) => chunk,
            None => self.take_chunk(size)?,
        };
        self.chunks[chunk].runs += 1;
        self.run_count += 1;
        let start = self.chunks[chunk].bytes.len();
        self.open_run = Some(Run { time, number: self.run_count, chunk, next: start, end: start });
        Ok(())
    }

    fn take_chunk(&mut self, size: usize) -> Result<usize> {
        if self.free_chunks.is_empty() {
            // So that freeing a chunk cannot fail.
            self.free_chunks.reserve(self.chunks.len() + 1)?;
            self.chunks.push(Chunk { bytes: Vec::new(self.runs.heap()), runs: 0 })?;
            self.free_chunks.push(self.chunks.len() - 1)?;
        }
        let chunk = self.free_chunks[self.free_chunks.len() - 1];
        // A queue that has grown long takes larger chunks, which can lie on huge pages.
        let wanted = self.chunk_size << if chunk < 8 { 0 } else { 3 };
        let heap = self.runs.heap();
        // Whoever takes the records needs some room even to give up detail.
        if heap.used() > heap.limit() / 8 * 7 && self.chunks[chunk].bytes.capacity() < size {
            return Err(Error::OutOfMemory);
        }
        let wanted = wanted.min(heap.limit() / 64);
        self.chunks[chunk].bytes.reserve(size.max(wanted))?;
        self.filling = self.free_chunks.pop();
        Ok(chunk)
    }

    fn close_run(&mut self) -> Result<()> {
        let Some(run) = self.open_run.take() else { return Ok(()) };
        if self.waiting == self.runs.len() {
            self.order.push(self.runs.len())?;
            self.runs.push(run)?;
        }
        let mut at = self.waiting;
        self.runs[self.order[at]] = run;
        self.waiting += 1;
        while at != 0 && run.key() < self.runs[self.order[(at - 1) / 2]].key() {
            self.order.swap(at, (at - 1) / 2);
            at = (at - 1) / 2;
        }
        Ok(())
    }

    /// Passes on, earliest first, the records up to and including `limit`, but stops once no more
    /// than `keep_bytes` are held. A record is gone from the queue even if `emit` fails on it.
    #[inline]
    pub fn drain(
        &mut self,
        limit: u64,
        keep_bytes: usize,
        mut emit: impl FnMut(u64, &Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        self.close_run()?;
        while self.waiting != 0
            && let run = &mut self.runs[self.order[0]]
            && run.time <= limit
            && self.held_bytes > keep_bytes
        {
            let bytes = &self.chunks[run.chunk].bytes[run.next..run.end];
            let entry = packed::read(bytes, self.endian).ok_or(Error::Corrupt("the queue"))?;
            let size = PREFIX_SIZE + entry.record.body.len();
            let emitted = emit(run.time, &entry);
            self.held_bytes -= size;
            run.next += size;
            match packed::time(&bytes[size..]) {
                Some(time) => run.time = time,
                None => self.remove_first_run()?,
            }
            self.sift_down();
            emitted?;
        }
        Ok(())
    }

    fn remove_first_run(&mut self) -> Result<()> {
        let index = self.runs[self.order[0]].chunk;
        self.waiting -= 1;
        self.order.swap(0, self.waiting);
        let chunk = &mut self.chunks[index];
        chunk.runs -= 1;
        if chunk.runs == 0 {
            chunk.bytes.clear();
            self.filling = self.filling.filter(|&filling| filling != index);
            self.free_chunks.push(index)?;
        }
        Ok(())
    }

    #[inline]
    fn sift_down(&mut self) {
        let (order, mut at) = (&mut self.order[..self.waiting], 0);
        let key = |&run: &usize| self.runs[run].key();
        while let Some(left) = order.get(2 * at + 1) {
            let takes_right = order.get(2 * at + 2).is_some_and(|right| key(right) < key(left));
            let child = 2 * at + 1 + usize::from(takes_right);
            if key(&order[at]) < key(&order[child]) {
                break;
            }
            order.swap(at, child);
            at = child;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::{Record, RecordKind};

    #[test]
    fn records_come_out_as_a_stable_sort_would_give_them() {
        let mut random = fastrand::Rng::with_seed(7);
        let heap = Heap::with_limit(256 << 10).unwrap();
        let mut queue = TimeQueue::new(&heap, Endian::Little);
        let (mut expected, mut got) = (std::vec::Vec::new(), std::vec::Vec::new());
        for offset in 0..20_000 {
            let time = offset / 10 + random.u64(0..20);
            let body = std::vec![offset as u8; random.usize(0..100)];
            let record =
                Record { kind: RecordKind::COMM, misc: 3, body: &body, endian: Endian::Little };
            queue.push(time, &Entry { file: 9, offset, ..Entry::new(record, Some(5)) }).unwrap();
            expected.push((time, offset, body));
            if offset == 19_999 || random.u8(..50) == 0 {
                let limit = if offset == 19_999 { u64::MAX } else { offset / 10 };
                let take = |time, entry: &Entry<'_>| {
                    assert_eq!((entry.event, entry.file, entry.record.misc), (Some(5), 9, 3));
                    got.push((time, entry.offset, entry.record.body.to_vec()));
                    Ok(())
                };
                queue.drain(limit, 0, take).unwrap();
            }
        }
        expected.sort();
        assert!(got == expected);
        assert_eq!(queue.held_bytes(), 0);
    }
}
