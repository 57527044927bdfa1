//! Reads recordings from perfcore, Linux perf and simpleperf, with the names of their functions.
//!
//! ```no_run
//! use perfcore::{Key, Query, Recording};
//!
//! fn main() -> Result<(), perfcore::Error> {
//!     let mut recording =
//!         Recording::builder().symfs("rootfs").max_memory(64 << 20).open("perf.data")?;
//!     let report = recording.report(&Query::by([Key::Module, Key::Function]))?;
//!     for row in report.rows().take(10) {
//!         println!("{:5.1}% {} {}", row.self_percent(), row.module(), row.function());
//!     }
//!     recording.warnings().for_each(|warning| eprintln!("{warning}"));
//!     Ok(())
//! }
//! ```
//!
//! Open a [`Recording`], and ask it a [`Query`]: which samples are wanted, and what is to be told
//! apart in them.
//!
//! | To | Call | You get |
//! |---|---|---|
//! | See where the time went | [`Recording::report`] | A [`Report`], with a [`Row`] for each combination of some [`Key`]s |
//! | Go through the samples | [`Recording::samples`] | A [`NamedSample`] at a time, with its fields and its stack |
//! | See a function's instructions | [`Recording::annotate`] | An [`Annotation`] for each function of that name |
//! | Compare two recordings | [`diff()`] | A [`Diff`], with a [`DiffRow`] for each function |
//! | Write for another viewer | [`Recording::export`] | An [`Export`] in some [`Format`] |
//! | Learn what an answer lacks | [`Recording::warnings`] | Each [`Warning`] as a value |
//!
//! Names come from the recording and may be any bytes, so they are [`Text`], which is safe to print.
//!
//! Without std, `perfcore_core::Session` takes the same queries over bytes.
//!
//! # Stability
//!
//! What this documentation shows keeps working in later releases. Hidden items serve the `perfcore`
//! command, which pins this crate's exact version.

#[cfg(feature = "annotate")]
#[doc(hidden)]
pub mod annotate;
#[doc(hidden)]
pub mod clock;
#[cfg(feature = "diff")]
#[doc(hidden)]
pub mod diff;
#[doc(hidden)]
pub mod domains;
#[cfg(feature = "tracing")]
#[doc(hidden)]
pub mod durations;
#[cfg(any(feature = "annotate", feature = "drop-in"))]
mod elf_image;
mod error;
mod events;
#[cfg(feature = "parquet")]
#[doc(hidden)]
pub mod fleet;
#[cfg(feature = "drop-in")]
#[doc(hidden)]
pub mod inject;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod live;
#[cfg(feature = "html")]
#[doc(hidden)]
pub mod page;
mod recording;
#[cfg(feature = "tracing")]
#[doc(hidden)]
pub mod sched;
#[cfg(feature = "sql")]
#[doc(hidden)]
pub mod sql;
#[doc(hidden)]
pub mod stat;
#[doc(hidden)]
pub mod suggest;
#[cfg(feature = "tracing")]
#[doc(hidden)]
pub mod trace;
#[doc(hidden)]
pub mod wall;

#[cfg(feature = "annotate")]
#[doc(inline)]
pub use annotate::{AnnotateOptions, AnnotatedInstruction, Annotation, SourceLine};
#[cfg(feature = "diff")]
#[doc(inline)]
pub use diff::{Diff, DiffRow, diff};
pub use error::{Error, Result};
#[doc(hidden)]
pub use events::is_named;
#[doc(inline)]
pub use perfcore_core::{
    Export, Field, Format, Key, Measure, Miss, NamedFrame, NamedSample, NoCode, Query, Report, Row,
    Text, Warning, WarningKind, Weight, format,
};
#[doc(hidden)]
pub use recording::Input;
pub use recording::{Recording, RecordingBuilder};

/// Takes the warnings that no recording keeps.
type Warn<'a> = dyn FnMut(Warning<'_>) + 'a;
