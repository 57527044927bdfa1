//! Writes perf.data, by appending to a buffer that the caller sends on.
//!
//! ```text
//! file:  file_start | records ... | file_end       then file_start again, with the data's size
//! pipe:  pipe_start | records ...                  and pipe_feature for what is known only later
//!        a recorder puts promise_pipe_end before its records, and pipe_end after them
//! ```
//!
//! The events and features come from a [`Metadata`](crate::format::Metadata).

mod builder;
#[cfg(feature = "drop-in")]
mod copy;
mod features;
mod framing;
mod records;
mod sample;

pub use crate::format::encoder::Encoder;
pub use builder::Builder;
