//! The operating system's side of perfcore: `perf_event_open`, ring buffers, `/proc`, `/sys`, and
//! finding files on disk.
//!
//! This crate serves the `perfcore` program and the C library, which pin its exact version. It has
//! no stable Rust interface, and so its modules are hidden. Each imports only from those to its right:
//!
//! ```text
//! record -> live -+-> measure ----------+-> advice, decimal, file, fork, memory, process, sys
//!                 +-> locate -> output -+
//! probe -> measure                       |
//! local ---------------------------------+
//! ```

mod advice;
#[doc(hidden)]
pub mod cores;
#[doc(hidden)]
pub mod decimal;
pub mod file;
#[doc(hidden)]
pub mod fork;
#[doc(hidden)]
pub mod live;
#[doc(hidden)]
pub mod local;
#[doc(hidden)]
pub mod locate;
#[doc(hidden)]
pub mod measure;
#[doc(hidden)]
pub mod memory;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod pattern;
#[doc(hidden)]
pub mod probe;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod record;
mod sys;
