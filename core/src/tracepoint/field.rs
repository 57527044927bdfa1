//! Where a field lies in a sample.

use super::number::{IntType, Number};
use crate::Result;
use crate::bytes::{Bytes, Endian};
use crate::collections::{StringId, Strings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FieldStorage {
    Scalar,
    Array,
    /// The field holds the offset and length of an array.
    Located,
    /// The same, with the offset counted from the end of the field.
    Relative,
}

/// One `field:` line of a format.
#[derive(Clone, Copy, Debug)]
pub struct TraceField {
    pub name: StringId,
    /// The type of the field, or of its elements.
    pub kind: IntType,
    /// Whether the elements are `char`.
    pub is_text: bool,
    /// Whether they are declared `unsigned char`, as the bytes of an address are.
    pub is_unsigned_char: bool,
    /// Whether the value reads best in hexadecimal.
    pub is_address: bool,
    storage: FieldStorage,
    offset: usize,
    size: usize,
}

impl TraceField {
    /// Whether it is an array of `char`.
    pub fn is_string(&self) -> bool {
        self.is_text && !self.is_scalar() && !self.is_unsigned_char
    }

    /// From a line such as `field:char comm[16]; offset:8; size:16; signed:0;`.
    pub fn parse(line: &str, long_size: u8, strings: &mut Strings) -> Result<Option<TraceField>> {
        let value = |key| line.split(';').find_map(|part| part.trim_ascii().strip_prefix(key));
        let number = |key| value(key)?.parse::<usize>().ok();
        let (Some(declaration), Some(offset), Some(size)) =
            (value("field:"), number("offset:"), number("size:"))
        else {
            return Ok(None);
        };
        let (declaration, count) = match declaration.split_once('[') {
            Some((before, count)) if count.ends_with(']') => {
                (before, Some(count.trim_end_matches(']')))
            }
            _ => (declaration, None),
        };
        let (type_name, name) =
            declaration.split_at(declaration.rfind([' ', '*']).map_or(0, |at| at + 1));
        let storage = match type_name.split(' ').next() {
            Some("__data_loc") => FieldStorage::Located,
            Some("__rel_loc") => FieldStorage::Relative,
            _ if count.is_some() || !matches!(size, 1 | 2 | 4 | 8) => FieldStorage::Array,
            _ => FieldStorage::Scalar,
        };
        let declared = IntType::named(type_name.trim_end_matches(['[', ']', ' ']), long_size);
        let element_size = match storage {
            FieldStorage::Scalar => Some(size),
            _ => count.and_then(|count| size.checked_div(count.parse().ok()?)),
        };
        let element_size = element_size.filter(|size| matches!(size, 1 | 2 | 4 | 8));
        let element_size = element_size.map(|size| size as u8).or(declared.map(|kind| kind.size));
        let signed = number("signed:") == Some(1);
        let kind = IntType { size: element_size.unwrap_or(1), signed };
        let is_address = type_name.contains('*') || type_name.trim_ascii() == "unsigned long";
        let is_text = kind.size == 1 && type_name.contains("char");
        let is_unsigned_char = is_text && type_name.contains("unsigned");
        let name = strings.intern(name.as_bytes())?;
        Ok(Some(TraceField {
            name,
            kind,
            is_text,
            is_unsigned_char,
            is_address,
            storage,
            offset,
            size,
        }))
    }

    pub fn is_scalar(&self) -> bool {
        self.storage == FieldStorage::Scalar
    }

    /// The field's bytes, or those that it points to. `None` if they lie outside the sample.
    pub fn bytes<'a>(&self, raw: &'a [u8], endian: Endian) -> Option<&'a [u8]> {
        let rest = raw.get(self.offset..)?;
        let base = match self.storage {
            // An array of no size takes the rest of the sample.
            FieldStorage::Array if self.size == 0 => return Some(rest),
            FieldStorage::Scalar | FieldStorage::Array => return rest.get(..self.size),
            FieldStorage::Located => raw,
            FieldStorage::Relative => rest.get(4..)?,
        };
        let location = Bytes::new(rest, endian).u32()? as usize;
        base.get(location & 0xffff..)?.get(..location >> 16)
    }
}

/// The integers that `bytes` holds.
pub fn elements(bytes: &[u8], kind: IntType, endian: Endian) -> impl Iterator<Item = Number> {
    bytes.chunks_exact(kind.size.max(1).into()).map(move |it| Number::new(endian.load(it), kind))
}
