//! The formats of tracepoints, and the fields of their samples.

mod evaluate;
mod field;
mod number;
mod printer;
mod printf;
mod syntax;
mod tracing_data;

pub use printer::{KernelSymbol, Printer};
pub use tracing_data::{FormatText, TracingData, TracingFiles};
