//! The pieces of JSON that the format is made of.

use core::fmt::{self, Write};

use crate::Result;

/// What comes before each item of an array.
#[derive(Default)]
pub struct Comma {
    is_needed: bool,
}

impl Comma {
    pub fn next(&mut self) -> &'static str {
        if core::mem::replace(&mut self.is_needed, true) { "," } else { "" }
    }
}

/// Shows nanoseconds as milliseconds.
pub struct Milliseconds(pub u64);

impl fmt::Display for Milliseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut fraction, mut digits) = (self.0 % 1_000_000, 6);
        while digits > 1 && fraction % 10 == 0 {
            (fraction, digits) = (fraction / 10, digits - 1);
        }
        write!(f, "{}.{fraction:0digits$}", self.0 / 1_000_000)
    }
}

/// Takes the next value of a column.
pub type Cell<'a> = dyn FnMut(&dyn fmt::Display) -> Result<()> + 'a;

/// Gives each value of the column with this name to a [`Cell`].
pub type Column<'a> = dyn FnMut(&str, &mut Cell<'_>) -> Result<()> + 'a;

/// Writes a field that is a table. `head` has its other fields, each with a comma after it.
pub fn write_table(
    out: &mut dyn Write,
    (name, head): (&str, &str),
    columns: &[&str],
    column: &mut Column<'_>,
) -> Result<()> {
    write!(out, "\n\"{name}\":{{{head}")?;
    let mut len = 0usize;
    for key in columns {
        write!(out, "\"{key}\":[")?;
        len = 0;
        column(key, &mut |value| {
            len += 1;
            Ok(write!(out, "{}{value}", if len == 1 { "" } else { "," })?)
        })?;
        out.write_str("],")?;
    }
    Ok(write!(out, "\"length\":{len}}}")?)
}
