//! Reads recordings from perfcore, Linux perf and simpleperf, with the names of their functions.

mod error;
#[doc(hidden)]
pub mod live;
mod recording;
#[doc(hidden)]
pub mod stat;

pub use error::{Error, Result};
#[doc(inline)]
pub use perfcore_core::{
    Export, Field, Format, Key, Measure, NamedFrame, NamedSample, Query, Report, Row, Text,
    Warning, WarningKind, Weight,
};
#[doc(hidden)]
pub use recording::Input;
pub use recording::{Recording, RecordingBuilder};
