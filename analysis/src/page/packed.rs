//! A table of numbers as one string: varints, compressed with gzip, in Base64. A browser has the
//! last two built in.
//!
//! First comes the number of rows, and then one column after the other, since like values compress
//! best side by side. A column starts with 1 if its values are all the same, and then has only one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use perfcore_core::collections::Vec;
use perfcore_core::decompress::gzip;
use perfcore_core::{Heap, Result};

/// `cell` gives the number in a row and a column.
pub fn pack(rows: usize, columns: usize, cell: &dyn Fn(usize, usize) -> u64) -> Result<String> {
    // Output is not counted against a limit on memory.
    let mut bytes = Vec::new(&Heap::global());
    bytes.push_varint(rows as u64)?;
    for column in 0..columns {
        let is_even = rows != 0 && (1..rows).all(|row| cell(row, column) == cell(0, column));
        bytes.push_varint(is_even.into())?;
        (0..if is_even { 1 } else { rows })
            .try_for_each(|row| bytes.push_varint(cell(row, column)))?;
    }
    Ok(STANDARD.encode(&*gzip(bytes.heap(), &bytes)?))
}
