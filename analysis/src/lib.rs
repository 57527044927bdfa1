//! Opens Linux perf recordings.

#[doc(hidden)]
pub mod live;
