//! How the program gets memory, where it does better than its C library.

mod allocator;
#[cfg(no_unwind_tables)]
mod backtrace;
#[cfg(all(target_arch = "x86_64", any(target_env = "musl", test)))]
mod copy;
mod low_memory;
mod moving;
#[cfg(any(all(target_env = "musl", feature = "threads"), test))]
mod thread_cache;
#[cfg(no_unwind_tables)]
mod thread_name;

pub use low_memory::{assess_memory, declare_memory_scarce, is_memory_scarce};
