//! Reads a hardware counter of the calling thread with no system call.
//!
//! The first page of an event's mapping says which register counts it now, and what to add to that
//! and to the clock. The kernel changes the page when it moves the thread, and counts its changes.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{Ordering, compiler_fence};

use perfcore_core::counter::Reading;

use crate::fork::Owner;
use crate::measure::sys::page_size;

const CAN_READ_COUNTER: u64 = 1 << 2;
const CAN_READ_TIME: u64 = 1 << 3;
const HAS_SHORT_CLOCK: u64 = 1 << 5;
/// A thread that is moved this often in a row is better served by the kernel.
const TRIES: usize = 4;

/// The start of `perf_event_mmap_page`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct UserPage {
    versions: [u32; 2],
    changes: u32,
    /// One more than the register's number, or 0 while the event has none.
    index: u32,
    offset: u64,
    enabled: u64,
    running: u64,
    capabilities: u64,
    width: u16,
    time_shift: u16,
    time_multiplier: u32,
    time_offset: u64,
    unused: [u64; 2],
    time_cycles: u64,
    time_mask: u64,
}

impl UserPage {
    fn register(&self) -> Option<u32> {
        const NEEDED: u64 = CAN_READ_COUNTER | CAN_READ_TIME;
        self.index.checked_sub(1).filter(|_| self.capabilities & NEEDED == NEEDED)
    }

    /// From the values that the register and the processor's clock have now.
    fn reading(&self, register: u64, mut clock: u64) -> Option<Reading> {
        let unused_bits = 64u32.checked_sub(self.width.into())?;
        let signed = (register.checked_shl(unused_bits)? as i64) >> unused_bits;
        if self.capabilities & HAS_SHORT_CLOCK != 0 {
            let since = clock.wrapping_sub(self.time_cycles) & self.time_mask;
            clock = self.time_cycles.wrapping_add(since);
        }
        let scaled = u128::from(clock) * u128::from(self.time_multiplier);
        let passed =
            self.time_offset.wrapping_add(scaled.checked_shr(self.time_shift.into())? as u64);
        Some(Reading {
            value: self.offset.wrapping_add_signed(signed),
            enabled: self.enabled.wrapping_add(passed),
            running: self.running.wrapping_add(passed),
        })
    }
}

/// An event's first page.
#[derive(Debug)]
pub(super) struct DirectCounter {
    page: *const UserPage,
    owner: Owner,
}

// SAFETY: the mapping belongs to this value alone, and not to a thread.
unsafe impl Send for DirectCounter {}

impl DirectCounter {
    /// `None` where this processor cannot read counters, or the page cannot be had.
    pub fn map(event: &File) -> Option<Self> {
        if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return None;
        }
        let (anywhere, fd) = (std::ptr::null_mut(), event.as_raw_fd());
        // SAFETY: the kernel chooses the address, so nothing is overwritten.
        let page =
            unsafe { libc::mmap(anywhere, page_size(), libc::PROT_READ, libc::MAP_SHARED, fd, 0) };
        (page != libc::MAP_FAILED)
            .then(|| DirectCounter { page: page.cast(), owner: Owner::current() })
    }

    /// Only for the thread that the event follows. `None` if the kernel must be asked.
    pub fn read(&self) -> Option<Reading> {
        for _ in 0..if self.owner.is_current() { TRIES } else { 0 } {
            // SAFETY: the page is mapped in this process, and the kernel may change it at any time.
            let changes = || unsafe { (&raw const (*self.page).changes).read_volatile() };
            let before = changes();
            compiler_fence(Ordering::SeqCst);
            // SAFETY: as above.
            let page = unsafe { self.page.read_volatile() };
            // SAFETY: the kernel has said that this thread may.
            let (register, clock) = unsafe { register_and_clock(page.register()?) }?;
            compiler_fence(Ordering::SeqCst);
            if changes() == before {
                return page.reading(register, clock);
            }
        }
        None
    }
}

impl Drop for DirectCounter {
    fn drop(&mut self) {
        // A child of `fork` does not get the page, and may have something else at its address.
        if self.owner.is_current() {
            // SAFETY: nothing else points into it.
            unsafe { libc::munmap(self.page.cast_mut().cast(), page_size()) };
        }
    }
}

/// # Safety
///
/// The kernel lets the thread read that register.
#[cfg(target_arch = "x86_64")]
unsafe fn register_and_clock(number: u32) -> Option<(u64, u64)> {
    /// This register holds Intel's top-down shares, which only the kernel turns into counts.
    const METRICS: u32 = 1 << 29;
    (number & METRICS == 0).then(|| {
        let (low, high): (u32, u32);
        // SAFETY: see the function. The fence keeps earlier instructions from ending after the read.
        unsafe {
            core::arch::asm!("lfence", "rdpmc", in("ecx") number, out("eax") low, out("edx") high, options(nostack));
            (u64::from(high) << 32 | u64::from(low), core::arch::x86_64::_rdtsc())
        }
    })
}

#[cfg(target_arch = "aarch64")]
unsafe fn register_and_clock(number: u32) -> Option<(u64, u64)> {
    macro_rules! read {
        ($($name:expr),+) => {{
            let value: u64;
            // SAFETY: see the function. The barrier keeps earlier instructions from ending after it.
            unsafe { core::arch::asm!("isb", concat!("mrs {}, ", $($name),+), out(reg) value, options(nostack)) };
            value
        }};
    }
    // An instruction names its register, so there is one for each.
    macro_rules! read_numbered {
        ($($number:literal)+) => {
            match number {
                $($number => read!("pmevcntr", $number, "_el0"),)+
                31 => read!("pmccntr_el0"),
                // The counter of instructions that Armv9.4 added.
                32 => read!("s3_3_c9_c4_0"),
                _ => return None,
            }
        };
    }
    let value = read_numbered!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);
    Some((value, read!("cntvct_el0")))
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
unsafe fn register_and_clock(_: u32) -> Option<(u64, u64)> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_counts_up_to_zero_and_a_short_clock_wraps() {
        assert_eq!(std::mem::offset_of!(UserPage, time_mask), 88);
        let mut page = UserPage {
            index: 3,
            offset: 5000,
            enabled: 900,
            running: 400,
            capabilities: CAN_READ_COUNTER | CAN_READ_TIME,
            width: 48,
            time_shift: 4,
            time_multiplier: 8,
            time_offset: 500u64.wrapping_neg(),
            ..UserPage::default()
        };
        let minus_ten = (1 << 48) - 10;
        assert_eq!(page.register(), Some(2));
        assert_eq!(
            page.reading(minus_ten, 1100),
            Some(Reading { value: 4990, enabled: 950, running: 450 })
        );
        page.capabilities |= HAS_SHORT_CLOCK;
        (page.time_cycles, page.time_mask) = (1000, 1023);
        assert_eq!(
            page.reading(7, 1100 - 1024),
            Some(Reading { value: 5007, enabled: 950, running: 450 })
        );
        page.capabilities = CAN_READ_COUNTER;
        assert_eq!(page.register(), None);
    }
}
