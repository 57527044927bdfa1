//! System calls of the running machine, from the tracepoints `raw_syscalls:sys_enter` and `sys_exit`.
//!
//! ```text
//!   Choice -> events -> LiveSession -> Calls -> Call -+-> Signatures -> text
//!                                                     +-> Summary
//! ```

mod calls;
mod choice;
mod errors;
mod flags;
mod signature;
mod summary;
mod table;

pub use calls::{Call, Calls};
pub use choice::Choice;
pub use signature::Signatures;
pub use summary::{CallSums, Summary, ThreadSums};
pub use table::Syscall;
