//! The formats of tracepoints, and the fields of their samples.

mod evaluate;
mod field;
mod number;
mod printer;
mod printf;
mod syntax;

pub use printer::{KernelNamer, Printer};
