//! An annotated function, apart from any way of showing it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use perfcore_core::profile::Weight;
use perfcore_core::symbols::SymbolId;
use perfcore_disasm::Flow;

/// Bytes from a recording or a file. They must be escaped wherever they are shown.
pub type Name = Rc<[u8]>;

#[derive(Debug)]
pub struct Annotation {
    pub name: Name,
    /// The module's name in reports.
    pub module_name: Name,
    pub module_path: Name,
    /// The section that holds the function, such as `.text`.
    pub section: Name,
    /// The link-time address. In a kernel module, addresses count from the start of its code.
    pub address: u64,
    /// The size of an address in bytes.
    pub word_size: u8,
    /// The events that there are columns for.
    pub events: Range<usize>,
    /// For each column, all the function's samples.
    pub totals: Vec<Weight>,
    /// In order of address, and never empty.
    pub instructions: Vec<Instruction>,
    /// The instructions with the source between them.
    pub rows: Vec<Row>,
}

#[derive(Debug)]
pub struct Instruction {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// The assembly with the name of what it refers to. It is safe for a terminal.
    pub text: String,
    pub flow: Flow,
    /// Where a jump or call goes, if that is known and in the same module.
    pub target: Option<Target>,
    /// For each column.
    pub weights: Vec<Weight>,
    pub line: Option<SourceLine>,
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub address: u64,
    /// The function that holds the address.
    pub symbol: Option<SymbolId>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    /// The path at which it was compiled.
    pub file: Name,
    pub number: u32,
}

#[derive(Debug)]
pub enum Row {
    /// The rows from here on come from this function, which may have been inlined.
    Function(Name),
    /// A line's number and its text, with tabs expanded.
    Source(u32, Name),
    /// An index into [`Annotation::instructions`].
    Instruction(usize),
}

impl Annotation {
    /// The index of the instruction that holds `address`, or else of the nearest.
    pub fn index_of(&self, address: u64) -> usize {
        self.instructions
            .partition_point(|instruction| instruction.address <= address)
            .saturating_sub(1)
    }

    /// The weights of each source line that has samples. An instruction with no line stands for
    /// itself, by its address.
    pub fn by_line(&self) -> BTreeMap<Result<&SourceLine, u64>, Vec<Weight>> {
        let mut lines = BTreeMap::new();
        for instruction in &self.instructions {
            if instruction.weights.iter().any(|weight| weight.samples != 0) {
                let key = instruction.line.as_ref().ok_or(instruction.address);
                let sums =
                    lines.entry(key).or_insert_with(|| vec![Weight::default(); self.totals.len()]);
                sums.iter_mut().zip(&instruction.weights).for_each(|(sum, &weight)| *sum += weight);
            }
        }
        lines
    }
}

impl Instruction {
    /// The bytes in the order of the file.
    pub fn hex(&self, separator: &str) -> String {
        Vec::from_iter(self.bytes.iter().map(|byte| format!("{byte:02x}"))).join(separator)
    }
}
