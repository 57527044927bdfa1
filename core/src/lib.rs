//! The part of perfcore that turns bytes into answers. It has no files, clocks, threads or system
//! calls, and takes all its memory from a [`Heap`].
//!
//! ```
//! use perfcore_core::{Heap, Key, Query, Session, generate};
//!
//! let heap = Heap::with_limit(16 << 20)?;
//! let recording = generate::valid(&heap, 7)?;
//!
//! let mut session = Session::new(&heap)?;
//! // `session.add_file(path, bytes)` lends it each program and library that has names to give.
//! let query = Query::by([Key::Module, Key::Function]);
//! session.read(&recording.bytes(), &query)?;
//! for row in session.report(&query)?.rows().take(10) {
//!     println!("{:5.1}% {} {}", row.self_percent(), row.module(), row.function());
//! }
//! session.warnings().for_each(|warning| eprintln!("{warning}"));
//! # Ok::<(), perfcore_core::Error>(())
//! ```
//!
//! A [`Session`] reads a recording as finely as a [`Query`] needs. It gives a [`Report`], each
//! [`NamedSample`], or an [`Export`]. Below it, [`read`] gives the bare records in time order and
//! [`format`](mod@format) their fields. With std, `perfcore-analysis` opens files and finds their binaries.
//!
//! Data flows one way:
//!
//! ```text
//! bytes -> records -> time order -> threads and mappings -> frames -> call paths -> names -> views
//!          format     read          machine                 resolve   profile       symbols  report, export
//! ```
//!
//! # Stability
//!
//! What this documentation shows keeps working in later releases. Hidden modules serve the other
//! crates of the project, which pin this crate's exact version.

#![no_std]
#![deny(unsafe_code, clippy::expect_used, clippy::panic)]
#![cfg_attr(test, allow(clippy::disallowed_types, clippy::disallowed_macros))]
#![cfg_attr(test, allow(clippy::disallowed_methods))]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod address;
mod arch;
mod build_id;
mod error;
mod fault;
#[allow(unsafe_code)]
mod heap;
mod source;

#[doc(hidden)]
pub mod bytes;
#[doc(hidden)]
pub mod collections;
#[doc(hidden)]
pub mod counter;
#[doc(hidden)]
pub mod decompress;
#[doc(hidden)]
pub mod elf;
#[doc(hidden)]
pub mod escape;
#[doc(hidden)]
pub mod export;
pub mod format;
pub mod generate;
#[doc(hidden)]
pub mod machine;
#[doc(hidden)]
pub mod module;
#[doc(hidden)]
pub mod profile;
#[doc(hidden)]
pub mod query;
pub mod read;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod resolve;
#[doc(hidden)]
pub mod salvage;
#[doc(hidden)]
pub mod session;
#[doc(hidden)]
pub mod symbols;
#[doc(hidden)]
pub mod tracepoint;
#[doc(hidden)]
pub mod unwind;
#[doc(hidden)]
pub mod wait;
#[doc(hidden)]
pub mod write;

#[doc(hidden)]
pub use address::{AddressRole, FileOffset, LinkAddress, RuntimeAddress};
pub use arch::Arch;
pub use build_id::BuildId;
pub use bytes::Endian;
pub use error::{Error, Result};
pub use fault::{Fault, FaultKind, Faults};
pub use heap::{Charge, Heap};
pub use source::Source;
#[doc(inline)]
pub use {
    escape::Text,
    export::{Export, Format, Measure},
    profile::Weight,
    query::{Field, Key, Query},
    report::{Report, Row},
    session::{NamedFrame, NamedSample, NoCode, Session, Warning, WarningKind},
    symbols::Miss,
};
