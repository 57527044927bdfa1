//! `perf_mem_data_src`: where in the memory hierarchy a sampled access found its data.

use core::fmt::{self, Formatter};

/// A sample's data source. It displays with all its parts, as in `perf script`.
#[derive(Clone, Copy, Debug)]
pub struct DataSource(pub u64);

/// One of the things that a [`DataSource`] says.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum DataSourcePart {
    Operation,
    Level,
    Snoop,
    Tlb,
    Lock,
    Blocked,
}

// Each list has a word for each bit of a field, from the lowest. An empty word is never shown.
const OPERATIONS: &str = "N/A,LOAD,STORE,PFETCH,EXEC";
const LEVELS: &str = ",,,L1,LFB/MAB,L2,L3,Local RAM,Remote RAM (1 hop),Remote RAM (2 hops),\
    Remote Cache (1 hop),Remote Cache (2 hops),I/O,Uncached";
const SNOOPS: &str = "N/A,None,Hit,Miss,HitM,Fwd,Peer";
const TLBS: &str = "N/A,,,L1,L2,Walker,Fault";

// These two have a word for each value.
const LEVEL_NUMBERS: &str =
    ",L1,L2,L3,L4,L2 MHB,Memory-side Cache,L0,Uncached,CXL,I/O,Any cache,LFB/MAB,RAM,PMEM";
const HOPS: &str = "|core, same node |node, same socket |socket, same board |board ";

impl DataSource {
    /// What a sample has if its event does not record this: "not available" in every field.
    pub const UNKNOWN: DataSource = DataSource(1 | 1 << 5 | 1 << 19 | 1 << 24 | 1 << 26);

    fn field(self, first: u32, width: u32) -> u64 {
        self.0 >> first & ((1 << width) - 1)
    }

    /// One part, in perf's words.
    pub fn part(self, part: DataSourcePart) -> impl fmt::Display {
        Part(self, part)
    }
}

struct Part(DataSource, DataSourcePart);

/// Writes the words for `bits`, and returns whether there were any.
fn write_any(f: &mut Formatter<'_>, words: &str, bits: u64) -> Result<bool, fmt::Error> {
    let mut has_any = false;
    for (word, _) in
        words.split(',').zip(0..).filter(|it| bits >> it.1 & 1 != 0 && !it.0.is_empty())
    {
        write!(f, "{}{word}", if core::mem::replace(&mut has_any, true) { " or " } else { "" })?;
    }
    Ok(has_any)
}

/// A level and a TLB both have a hit and a miss in these bits.
fn outcome(bits: u64) -> &'static str {
    match bits {
        _ if bits & 2 != 0 => " hit",
        _ if bits & 4 != 0 => " miss",
        _ => "",
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let field = |first, width| self.0.field(first, width);
        let (is_known, end) = match self.1 {
            DataSourcePart::Operation => {
                let first = OPERATIONS.split(',').nth(field(0, 5).trailing_zeros() as usize);
                (true, first.unwrap_or("No"))
            }
            DataSourcePart::Level => {
                let bits = field(5, 14);
                // The number is newer than the bits, and says more.
                match LEVEL_NUMBERS
                    .split(',')
                    .nth(field(33, 4) as usize)
                    .filter(|it| !it.is_empty())
                {
                    Some(level) => {
                        let remote = if field(37, 1) != 0 { "Remote " } else { "" };
                        let hops = HOPS.split('|').nth(field(43, 3) as usize).unwrap_or("");
                        write!(f, "{remote}{hops}{level}")?;
                        (true, outcome(bits))
                    }
                    None if write_any(f, LEVELS, bits)? => (true, outcome(bits)),
                    None => (false, ""),
                }
            }
            DataSourcePart::Snoop => (write_any(f, SNOOPS, field(19, 5) | field(38, 2) << 5)?, ""),
            DataSourcePart::Tlb => (write_any(f, TLBS, field(26, 7))?, outcome(field(26, 7))),
            DataSourcePart::Lock => (true, ["No", "N/A", "Yes", "N/A"][field(24, 2) as usize]),
            DataSourcePart::Blocked => match field(40, 3) {
                2 => (true, "Data"),
                4 => (true, "Addr"),
                6 => (true, "Data Addr"),
                _ => (false, ""),
            },
        };
        write!(f, "{}{end}", if is_known { "" } else { "N/A" })
    }
}

impl fmt::Display for DataSource {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use DataSourcePart::*;
        let parts = [
            ("OP", Operation),
            ("LVL", Level),
            ("SNP", Snoop),
            ("TLB", Tlb),
            ("LCK", Lock),
            ("BLK ", Blocked),
        ];
        parts.iter().try_for_each(|&(label, part)| write!(f, "|{label} {}", self.part(part)))
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use std::string::ToString;

    use super::*;

    #[test]
    fn each_field_is_read_where_the_kernel_puts_it() {
        let load_from_another_node = 2 | 2 << 5 | 13 << 33 | 1 << 37 | 2 << 43;
        let old_store =
            4 | (4 | 8 | 0x20) << 5 | 16 << 19 | 1 << 39 | 2 << 24 | 0x24 << 26 | 6 << 40;
        assert_eq!(
            [DataSource::UNKNOWN.0, load_from_another_node, old_store]
                .map(|it| DataSource(it).to_string()),
            [
                "|OP N/A|LVL N/A|SNP N/A|TLB N/A|LCK N/A|BLK  N/A",
                "|OP LOAD|LVL Remote node, same socket RAM hit|SNP N/A|TLB N/A|LCK No|BLK  N/A",
                "|OP STORE|LVL L1 or L2 miss|SNP HitM or Peer|TLB Walker miss|LCK Yes|BLK  Data Addr",
            ]
        );
    }
}
