//! The structures of perf.data, one to a file.
//!
//! A [`Record`] borrows its bytes and is parsed on demand, which allocates nothing. Each `parse`
//! returns `None` for a record of another kind, or one too short for its fields.

mod attr;
mod build_id_entry;
mod data_source;
pub(crate) mod encoder;
#[doc(hidden)]
pub mod event_name;
mod feature;
mod file_header;
mod layout;
mod metadata;
mod mmap;
mod names;
mod origin;
mod reading;
mod record;
mod sample;
pub(crate) mod sideband;
#[doc(hidden)]
pub mod simpleperf;
#[doc(hidden)]
pub mod tracing_data;
mod words;

pub use attr::{Attr, AttrFlags, BranchSampleType, ReadFormat, SampleType};
pub use build_id_entry::BuildIdEntry;
#[doc(hidden)]
pub use data_source::{DataSource, DataSourcePart};
pub use feature::Feature;
#[doc(hidden)]
pub use file_header::MAGICS;
pub(crate) use file_header::{FileHeader, Preamble, Section};
pub(crate) use layout::PlainSample;
pub use layout::{SampleId, SampleLayout};
pub(crate) use metadata::Part;
pub use metadata::{Event, Metadata};
#[doc(hidden)]
pub use metadata::{OFF_CPU_TIME, OnCpu, SwitchEvents, SwitchIn, WALL_TIME, WaitEvents};
pub use mmap::Mmap;
pub use reading::{CounterValue, Reading};
pub use record::{CpuMode, Record, RecordKind};
pub use sample::{Branch, BranchStack, Context, RegisterDump, Sample, StackCopy};
pub use sideband::{Comm, DeferredCallchain, KernelSymbol, Lost, Switch, Task};
pub use words::Words;
