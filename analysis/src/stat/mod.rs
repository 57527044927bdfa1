//! Counts, as `stat` sums them and `stat record` stores them.
//!
//! ```text
//! Counters -------------------+-> Snapshot -+-> CountTable -> rows
//! perf.data -> StatRecording -+             +-> StatWriter -> perf.data
//! ```

mod domain;
mod parts;
mod read;
mod table;
mod write;

pub use domain::assign_domains;
pub use read::{StatRecording, UnusableCounts};
pub use table::{Aggregation, CountRow, CountTable, CounterSite, SiteGroup, Snapshot};
pub use write::{StatConfig, StatWriter};
