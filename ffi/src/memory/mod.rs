//! The allocators that a caller can put beneath a context.
//!
//! They are `Sync` only because a context is used by one thread at a time.

mod arena;
mod callbacks;

pub(crate) use arena::Arena;
pub(crate) use callbacks::{Callbacks, Meter};
