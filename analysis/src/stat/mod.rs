//! Counts, as `stat` sums them and `stat record` stores them.
//!
//! ```text
//! Counters ---------------------------------+-> Snapshot -+-> CountTable -> rows
//! perf.data -> StatReader -> StatRecording -+             +-> StatWriter -> perf.data
//! ```

mod parts;
mod read;
mod table;
mod write;

pub use read::{StatReader, StatRecording, UnusableCounts};
pub use table::{Aggregation, CountRow, CountTable, CounterSite, SiteGroup, Snapshot};
pub use write::{StatConfig, StatWriter};
