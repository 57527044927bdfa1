//! The parts of a recording as text, in the words that Linux perf uses.

pub mod attr;
pub mod dump;
pub mod header;
pub mod record;
pub mod registers;
pub mod stats;
mod topology;
