//! The unwinder, on binaries and stacks that are assembled in place.

#![allow(clippy::disallowed_types, clippy::disallowed_macros, clippy::disallowed_methods)]
#![allow(clippy::unwrap_used)]

mod arm;
mod cfi;
mod fallback;
mod hostile;
mod program;
mod samples;

/// Three functions of 0x100 bytes, one after the other.
const LEAF: u64 = program::BASE + 0x400;
const MIDDLE: u64 = LEAF + 0x100;
const OUTER: u64 = MIDDLE + 0x100;
/// Where the start-up code's call returns to.
const START: u64 = program::ENTRY + 8;
