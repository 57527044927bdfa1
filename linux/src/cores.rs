//! Where a second thread can run.

/// The processors that this thread may run on, less the one that it is on.
#[derive(Clone, Copy)]
pub struct OtherCores(libc::cpu_set_t);

impl OtherCores {
    /// `None` if there is none, or if the kernel does not tell.
    pub fn find() -> Option<Self> {
        // SAFETY: a set of zeros is valid, the kernel writes no more than its size, and the
        // processor's number is checked against that size.
        unsafe {
            let mut cores: libc::cpu_set_t = std::mem::zeroed();
            let own = usize::try_from(libc::sched_getcpu()).ok();
            let own = own.filter(|&own| own < 8 * size_of_val(&cores))?;
            libc::sched_getaffinity(0, size_of_val(&cores), &raw mut cores);
            libc::CPU_CLR(own, &mut cores);
            (libc::CPU_COUNT(&cores) != 0).then_some(OtherCores(cores))
        }
    }

    /// Moves the calling thread there. Left to itself, Linux may keep two threads that wake each
    /// other on one processor for longer than a whole report takes.
    pub fn enter(&self) {
        // SAFETY: the set has the stated size. If the kernel refuses, only time is lost.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &raw const self.0) };
    }
}
