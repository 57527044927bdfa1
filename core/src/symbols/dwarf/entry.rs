//! What matters of one entry of `.debug_info`: a unit, a function or an inlined call.

use gimli::{Abbreviation, AttributeValue, EntriesRaw};

use super::allowance::{Allowance, Parsed};
use super::sections::{Slice, UnitRef};
use super::spans::Span;
use crate::collections::Vec;

pub(super) type Value<'a> = AttributeValue<Slice<'a>>;

/// Numbers are 0 where the entry has none.
#[derive(Default)]
pub(super) struct Entry<'a> {
    low: Option<Value<'a>>,
    high: Option<Value<'a>>,
    ranges: Option<Value<'a>>,
    pub name: Option<Value<'a>>,
    pub linkage_name: Option<Value<'a>>,
    /// The entry that this one is an instance or the definition of.
    pub origin: Option<Value<'a>>,
    /// Whether it is the definition.
    pub has_specification: bool,
    pub call_file: Option<u64>,
    pub call_line: u32,
    /// The line and the column.
    pub declared: [u32; 2],
    pub language: u32,
}

impl<'a> Entry<'a> {
    /// Reads the attributes that follow an abbreviation's code.
    pub fn read(entries: &mut EntriesRaw<'_, Slice<'a>>, form: &Abbreviation) -> Parsed<Self> {
        let mut entry = Entry::default();
        for &specification in form.attributes() {
            let attribute = entries.read_attribute_inline(specification)?;
            let value = || Some(attribute.raw_value());
            let number = || attribute.udata_value().unwrap_or(0) as u32;
            match specification.name() {
                gimli::DW_AT_low_pc => entry.low = value(),
                gimli::DW_AT_high_pc => entry.high = value(),
                gimli::DW_AT_ranges => entry.ranges = Some(attribute.value()),
                gimli::DW_AT_name => entry.name = value(),
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    entry.linkage_name = value()
                }
                gimli::DW_AT_abstract_origin => entry.origin = value(),
                gimli::DW_AT_specification => {
                    entry.origin = value();
                    entry.has_specification = true;
                }
                gimli::DW_AT_call_file => entry.call_file = attribute.udata_value(),
                gimli::DW_AT_call_line => entry.call_line = number(),
                gimli::DW_AT_decl_line => entry.declared[0] = number(),
                gimli::DW_AT_decl_column => entry.declared[1] = number(),
                gimli::DW_AT_language => entry.language = number(),
                _ => {}
            }
        }
        Ok(entry)
    }

    /// Whether entries of this form have code, unlike the many that only declare a function.
    pub fn has_code(form: &Abbreviation) -> bool {
        let mut names = form.attributes().iter().map(|attribute| attribute.name());
        names.any(|name| name == gimli::DW_AT_low_pc || name == gimli::DW_AT_ranges)
    }

    /// Adds the addresses of its code. No span is empty.
    pub fn add_spans(
        &self,
        unit: UnitRef<'_, 'a>,
        owner: u32,
        allowance: &Allowance,
        spans: &mut Vec<Span>,
    ) -> Parsed<()> {
        let mut add = |start, end| match start < end {
            true => spans.push(Span { start, end, owner }),
            false => Ok(()),
        };
        if let Some(list) = self.ranges {
            let Some(mut ranges) = unit.attr_ranges(list)? else { return Ok(()) };
            // `next` would skip any number of empty ranges for free.
            while let Some(raw) = ranges.next_raw()? {
                allowance.spend(size_of::<Span>())?;
                ranges.convert_raw(raw)?.map_or(Ok(()), |range| add(range.begin, range.end))?;
            }
        } else if let Some((low, high)) = self.low.zip(self.high)
            && let Some(start) = unit.attr_address(low)?
        {
            let end = unit.attr_address(high)?.or_else(|| start.checked_add(high.udata_value()?));
            add(start, end.unwrap_or(0))?;
        }
        Ok(())
    }
}
