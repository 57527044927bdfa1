//! Counts and samples events through the kernel.
//!
//! ```text
//! names -> Event --+-> Counters -> readings
//!          Target -+-> Sampler  -> records -> record::Recorder -> perf.data
//!                      existing -> records for what was there before
//! ```
//!
//! Nothing here prints. What is less than was asked for goes into [`Notes`].

mod attach;
mod child;
mod counters;
mod diagnose;
mod error;
pub mod event;
pub mod existing;
mod fallback;
mod hotplug;
mod open;
pub mod record;
mod sampler;
mod sampling;
mod sys;
mod system;
mod target;

pub use child::{Child, Exit};
pub use counters::Counters;
pub use error::{Error, Notes, Result};
pub use event::{Event, parse_events};
pub use open::OpenEvent;
pub use sampler::Sampler;
pub use sampling::{CallGraph, Rate, Sampling};
pub use sys::{page_size, wait_readable};
pub use system::{System, Topology, parse_cpu_list};
pub use target::{Place, Scope, Target, thread_name};
