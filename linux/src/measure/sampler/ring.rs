//! The buffer through which the kernel hands over records.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::measure::sys::page_size;

/// Where `data_head` and `data_tail` lie in the first page.
const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;
const HEADER_SIZE: usize = 8;

/// A page of control words, then a power of two of pages that the kernel fills in a circle.
#[derive(Debug)]
pub(super) struct Ring {
    base: *mut u8,
    page_size: usize,
    pub data_size: usize,
}

/// A position up to which the kernel has written one ring.
pub(super) struct Head(usize);

// SAFETY: the mapping belongs to this value alone, and not to a thread.
unsafe impl Send for Ring {}

impl Ring {
    pub fn map(event: &File, data_pages: usize) -> io::Result<Ring> {
        let page_size = page_size();
        let len = data_pages.checked_add(1).and_then(|pages| pages.checked_mul(page_size));
        let len = len.ok_or(io::Error::from_raw_os_error(libc::ENOMEM))?;
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, event.as_raw_fd());
        // SAFETY: the kernel chooses the address, so nothing is overwritten.
        let base =
            unsafe { libc::mmap(std::ptr::null_mut(), len, access, libc::MAP_SHARED, fd, 0) };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Ring { base: base.cast(), page_size, data_size: len - page_size })
    }

    /// The low word of a position, which is all that a 32-bit kernel counts in and all that a
    /// 32-bit processor can be relied on to load at once.
    fn position(&self, offset: usize) -> &AtomicUsize {
        let low_word = if cfg!(target_endian = "big") { 8 - size_of::<usize>() } else { 0 };
        // SAFETY: the word is aligned, and inside the first page.
        unsafe { AtomicUsize::from_ptr(self.base.add(offset + low_word).cast()) }
    }

    /// The bytes from `position` on, as far as `len` or the edge of the buffer.
    ///
    /// # Safety
    /// They must lie between the tail and the head, where the kernel does not write.
    unsafe fn run(&self, position: usize, len: usize) -> &[u8] {
        let at = position & (self.data_size - 1);
        // SAFETY: the range is cut to the mapping, and the caller vouches that it is at rest.
        unsafe {
            std::slice::from_raw_parts(
                self.base.add(self.page_size + at),
                len.min(self.data_size - at),
            )
        }
    }

    /// Where the records end that wait now.
    pub fn head(&self) -> Head {
        Head(self.position(HEAD_OFFSET).load(Ordering::Acquire))
    }

    /// Hands over each waiting record. One that wraps round the edge is joined in `scratch`.
    pub fn drain(&mut self, scratch: &mut Vec<u8>, visit: &mut dyn FnMut(&[u8])) {
        self.drain_while(&self.head(), scratch, &mut |record| {
            visit(record);
            true
        });
    }

    /// The same up to `head`, or until `take` refuses a record, which then goes on waiting.
    pub fn drain_while(
        &mut self,
        &Head(head): &Head,
        scratch: &mut Vec<u8>,
        take: &mut dyn FnMut(&[u8]) -> bool,
    ) {
        let mut tail = self.position(TAIL_OFFSET).load(Ordering::Relaxed);
        while let waiting @ HEADER_SIZE.. = head.wrapping_sub(tail) {
            // SAFETY: `waiting` bytes lie before the head.
            let run = unsafe { self.run(tail, waiting) };
            // Records are aligned, so a header never wraps.
            let Some(&[.., a, b]) = run.first_chunk::<HEADER_SIZE>() else { break };
            let size = usize::from(u16::from_ne_bytes([a, b]));
            if !(HEADER_SIZE..=waiting).contains(&size) {
                break;
            }
            let record = run.get(..size).unwrap_or_else(|| {
                scratch.clear();
                scratch.extend_from_slice(run);
                // SAFETY: this is the rest of the record, which ends before the head.
                scratch.extend_from_slice(unsafe { self.run(0, size - run.len()) });
                scratch
            });
            if !take(record) {
                return self.position(TAIL_OFFSET).store(tail, Ordering::Release);
            }
            tail = tail.wrapping_add(size);
            // Copies of stacks come so fast that the kernel cannot wait for the end.
            if size > self.page_size {
                self.position(TAIL_OFFSET).store(tail, Ordering::Release);
            }
        }
        self.position(TAIL_OFFSET).store(head, Ordering::Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows from it any more.
        unsafe { libc::munmap(self.base.cast(), self.page_size + self.data_size) };
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    /// A file stands in for the kernel.
    #[test]
    fn records_come_out_whole_across_the_edge() {
        let (file, page) = (tempfile::tempfile().unwrap(), page_size());
        file.set_len(2 * page as u64).unwrap();
        let mut ring = Ring::map(&file, 1).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut head = 0usize.wrapping_sub(3 * page);
        ring.position(TAIL_OFFSET).store(head, Ordering::Relaxed);
        for _ in 0..100 {
            let mut written = Vec::new();
            for _ in 0..random.usize(..4) {
                let mut record = vec![0; 8 * random.usize(1..100)];
                random.fill(&mut record);
                let size = record.len() as u16;
                record[6..8].copy_from_slice(&size.to_ne_bytes());
                for word in record.chunks(8) {
                    file.write_all_at(word, (page + head % page) as u64).unwrap();
                    head = head.wrapping_add(8);
                }
                written.push(record);
            }
            ring.position(HEAD_OFFSET).store(head, Ordering::Relaxed);
            let mut drained = Vec::new();
            ring.drain(&mut Vec::new(), &mut |record| drained.push(record.to_vec()));
            assert_eq!(drained, written);
        }
    }
}
