//! The formats of tracepoints, and the fields of their samples.

mod evaluate;
mod field;
mod number;
mod printer;
mod printf;
mod syntax;
mod values;

pub use printer::{KernelNamer, Printer, field_of_event};
pub use values::{FieldKind, FieldReader, FieldValue};
