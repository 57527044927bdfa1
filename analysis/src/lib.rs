//! Opens Linux perf recordings.

#[doc(hidden)]
pub mod live;
#[doc(hidden)]
pub mod stat;
