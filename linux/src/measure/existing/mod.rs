//! Makes up the records that the kernel would have sent, had sampling begun at boot.

mod kernel;
mod processes;

pub use kernel::KernelMappings;
pub(super) use processes::describe_process_at;
pub use processes::{describe_process, processes_of};
