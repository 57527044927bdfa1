//! An annotated function, apart from any way of showing it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use perfcore_core::profile::Weight;
use perfcore_core::symbols::SymbolId;
use perfcore_disasm::Flow;

use super::StartFunction;
use super::gaps::CodeGaps;
use crate::{Text, Warning};

/// Bytes from a recording or a file. They must be escaped wherever they are shown.
pub type Name = Arc<[u8]>;

/// One function's code, joined with its samples and its source.
#[derive(Debug)]
#[non_exhaustive]
pub struct Annotation {
    #[doc(hidden)]
    pub name: Name,
    /// The module's name in reports.
    #[doc(hidden)]
    pub module_name: Name,
    #[doc(hidden)]
    pub module_path: Name,
    /// The section that holds the function, such as `.text`.
    #[doc(hidden)]
    pub section: Name,
    /// The link-time address. In a kernel module, addresses count from the start of its code.
    pub address: u64,
    /// The size of an address in bytes.
    #[doc(hidden)]
    pub word_size: u8,
    /// The events that there are columns for.
    #[doc(hidden)]
    pub events: Range<usize>,
    /// For each column, all the function's samples.
    #[doc(hidden)]
    pub totals: Vec<Weight>,
    /// In order of address, and never empty.
    pub instructions: Vec<AnnotatedInstruction>,
    /// For each column, the samples of the whole recording.
    #[doc(hidden)]
    pub recorded: Vec<Weight>,
    #[doc(hidden)]
    pub start: StartFunction,
    pub(super) gaps: CodeGaps,
}

/// One instruction of an [`Annotation`], with the samples that were taken at it.
#[derive(Debug)]
#[non_exhaustive]
pub struct AnnotatedInstruction {
    /// The link-time address, as `objdump` shows it.
    pub address: u64,
    /// In the order of the file.
    pub bytes: Vec<u8>,
    /// The assembly with the name of what it refers to. It is safe for a terminal.
    pub text: String,
    #[doc(hidden)]
    pub flow: Flow,
    /// Where a jump or call goes, if that is known and in the same module.
    #[doc(hidden)]
    pub target: Option<BranchTarget>,
    /// For each column.
    #[doc(hidden)]
    pub weights: Vec<Weight>,
    /// The line that it was compiled from, if the binary has debug information.
    pub line: Option<SourceLine>,
    pub(super) source: Option<Name>,
    /// The function, which may have been inlined, that the code comes from here on.
    #[doc(hidden)]
    pub new_function: Option<Name>,
    /// The numbers and texts of the source lines that a listing shows before it.
    #[doc(hidden)]
    pub context: Vec<(u32, Name)>,
}

/// Where a jump or a call goes.
#[derive(Clone, Debug)]
pub struct BranchTarget {
    pub address: u64,
    /// The function that holds the address.
    pub function: Option<(SymbolId, Name)>,
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SourceLine {
    #[doc(hidden)]
    pub file: Name,
    /// The first line is 1.
    pub number: u32,
}

impl Annotation {
    /// The function's name.
    pub fn function(&self) -> Text<'_> {
        Text(&self.name)
    }

    /// The path of the module that holds it.
    pub fn module(&self) -> Text<'_> {
        Text(&self.module_path)
    }

    /// The index of the event that was sampled, among those of the recording's metadata.
    pub fn event(&self) -> usize {
        self.events.start
    }

    /// The samples of all its instructions.
    pub fn weight(&self) -> Weight {
        self.totals[0]
    }

    /// The source files that were missing or too new, and the modules that were skipped. They are
    /// the same for all annotations of one call.
    pub fn warnings(&self) -> impl Iterator<Item = Warning<'_>> {
        self.gaps.warnings()
    }

    /// The weights of each source line that has samples. An instruction with no line stands for
    /// itself, by its address.
    #[doc(hidden)]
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

impl SourceLine {
    /// The path at which the file was compiled.
    pub fn path(&self) -> Text<'_> {
        Text(&self.file)
    }
}

impl AnnotatedInstruction {
    pub(super) fn new(address: u64, text: String, flow: Flow) -> Self {
        let (bytes, target, weights, line, source, new_function, context) = Default::default();
        Self { address, bytes, text, flow, target, weights, line, source, new_function, context }
    }

    /// The samples that were taken at it.
    pub fn weight(&self) -> Weight {
        self.weights[0]
    }

    /// The text of its line with tabs expanded, if the source file was read.
    pub fn source(&self) -> Option<Text<'_>> {
        self.source.as_deref().map(Text)
    }

    /// The bytes in the order of the file.
    #[doc(hidden)]
    pub fn hex(&self, separator: &str) -> String {
        Vec::from_iter(self.bytes.iter().map(|byte| format!("{byte:02x}"))).join(separator)
    }
}
