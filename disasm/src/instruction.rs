//! What decoding gives.

use core::fmt::{self, Write};

use perfcore_core::Endian;

/// The longest instructions of any architecture take about half of this.
pub type Text = heapless::String<192>;

/// How x86 is written. The other architectures have one syntax.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    /// `mov %rax,%rbx`
    #[default]
    Att,
    /// `mov rbx,rax`
    Intel,
}

/// Where an instruction sends the processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    /// To the next instruction.
    #[default]
    Next,
    /// Elsewhere, perhaps only on a condition.
    Jump,
    /// To a function.
    Call,
    /// Back to the caller.
    Return,
    /// Nowhere: the bytes are data, or do not decode.
    Data,
}

/// One instruction, or bytes that are none.
#[derive(Clone, Debug, Default)]
pub struct Instruction {
    /// The number of bytes.
    pub len: usize,
    /// The assembly. If there is a reference, this stops just where that is to be written.
    pub text: Text,
    /// Where the processor goes next.
    pub flow: Flow,
    /// The address that it goes to or uses.
    pub reference: Option<u64>,
    /// Whether it goes to the address that is stored at its reference.
    pub is_indirect: bool,
    /// Whether the previous instruction gave the upper part of its reference.
    pub(crate) is_paired: bool,
    /// The size of the constant that it loads from its reference, or 0.
    pub(crate) literal_size: u8,
    /// The size of each entry in the table of branches that follows it, or 0.
    pub(crate) table_entry_size: u8,
}

impl Instruction {
    /// From text in which a space follows the mnemonic. Operands start in one column.
    pub(crate) fn new(len: usize, assembly: &dyn fmt::Display) -> Option<Self> {
        let (mut plain, mut text) = (Text::new(), Text::new());
        write!(plain, "{assembly}").ok()?;
        match plain.split_once(' ') {
            Some((mnemonic, operands)) => write!(text, "{mnemonic:7} {operands}").ok()?,
            None => text = plain,
        }
        Some(Instruction { len, text, ..Instruction::default() })
    }

    /// Shows bytes as the directive that would assemble them.
    pub(crate) fn data(bytes: &[u8], endian: Endian) -> Self {
        let (len, directive) = match bytes.len() {
            4.. => (4, ".word"),
            2.. => (2, ".short"),
            _ => (1, ".byte"),
        };
        let value = endian.load(bytes.get(..len).unwrap_or(bytes));
        let shown = Instruction::new(len, &format_args!("{directive} {value:#00$x}", 2 + 2 * len));
        Instruction { len, flow: Flow::Data, ..shown.unwrap_or_default() }
    }

    /// The first word of the text.
    pub fn mnemonic(&self) -> &str {
        self.text.split(' ').next().unwrap_or_default()
    }

    /// Refers to an address that is not an operand, in a comment that starts with `marker`.
    pub(crate) fn comment(&mut self, marker: &str, address: u64) -> Option<()> {
        self.reference = Some(address);
        write!(self.text, "        {marker} ").ok()
    }
}
