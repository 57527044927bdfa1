//! How the program gets memory and processors, where it does better than its C library.

mod allocator;
#[cfg(all(target_arch = "x86_64", any(target_env = "musl", test)))]
mod copy;
mod cores;
mod scarcity;

pub use cores::OtherCores;
pub use scarcity::{assess_memory, declare_memory_scarce, is_memory_scarce};
