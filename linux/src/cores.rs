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

    /// How many they are.
    pub fn count(&self) -> usize {
        // SAFETY: the set is valid.
        unsafe { libc::CPU_COUNT(&self.0) as usize }
    }

    /// Calls `wait` with the calling thread kept off them, so that it does not wake up on the
    /// processor of the thread that wakes it.
    pub fn avoid_while<T>(&self, wait: impl FnOnce() -> T) -> T {
        // SAFETY: a set of zeros is valid, each has the stated size, and no number is beyond it.
        let (allowed, apart) = unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&allowed), &raw mut allowed);
            let mut apart = allowed;
            let others = (0..8 * size_of_val(&apart)).filter(|&cpu| libc::CPU_ISSET(cpu, &self.0));
            others.for_each(|cpu| libc::CPU_CLR(cpu, &mut apart));
            (OtherCores(allowed), OtherCores(apart))
        };
        apart.enter();
        let result = wait();
        allowed.enter();
        result
    }

    /// Moves the calling thread there. Left to itself, Linux may keep two threads that wake each
    /// other on one processor for longer than a whole report takes.
    pub fn enter(&self) {
        // SAFETY: the set has the stated size. If the kernel refuses, only time is lost.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &raw const self.0) };
    }
}
