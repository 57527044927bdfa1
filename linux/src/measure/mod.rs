//! Counts and samples events through the kernel.
//!
//! ```text
//! names -> Event --+-> Counters -> readings
//!          Target -+-> Sampler  -> records
//! ```
//!
//! Nothing here prints. What is less than was asked for goes into [`Notes`].

mod attach;
mod cgroup;
mod child;
mod counters;
mod diagnose;
mod domains;
mod error;
pub mod event;
mod extras;
mod fallback;
mod features;
mod hotplug;
mod matching;
mod open;
mod orphans;
mod processes;
mod sampler;
mod sampling;
mod system;
mod target;
mod waits;

use crate::sys;
pub use crate::sys::{
    allow_raising_descriptor_limit, is_writable, local_time, page_size, wait_readable,
};
pub use cgroup::Cgroup;
pub use child::{Child, Exit};
pub use counters::Counters;
pub(crate) use counters::Snapshot;
pub use domains::describe_domains;
pub use error::{Error, Notes, Result};
pub use event::{Event, parse_events};
pub use extras::Extras;
pub(crate) use features::{describe_clock, describe_tracepoints};
pub use features::{describe_machine, describe_topology};
pub use matching::Matcher;
pub use open::OpenEvent;
pub use orphans::Orphans;
pub(crate) use processes::{Records, processes_of, synthesize_process};
pub use sampler::Sampler;
pub use sampling::{CallGraph, Clock, LARGEST_COPY, Pausing, Rate, Sampling};
pub(crate) use system::sysctl;
pub use system::{System, Topology, parse_cpu_list};
pub use target::{CpuThread, Scope, Target, is_in_pid_namespace, status_field, thread_name};
pub(crate) use waits::WaitRole;
pub use waits::Waits;
