//! x86 and x86-64.

use alloc::boxed::Box;

use iced_x86::{
    DecoderOptions, Formatter, FormatterOutput, FormatterTextKind, GasFormatter, IntelFormatter,
    MemorySizeOptions, Mnemonic, OpKind, Register,
};
use perfcore_core::Arch;

use crate::instruction::Text;
use crate::{Flow, Instruction, Syntax};

const WAIT: u8 = 0x9b;

pub struct Decoder {
    bits: u32,
    formatter: Box<dyn Formatter>,
}

/// Leaves out the target of a branch, which the caller writes.
struct Output(Text);

impl FormatterOutput for Output {
    fn write(&mut self, text: &str, kind: FormatterTextKind) {
        if !matches!(kind, FormatterTextKind::LabelAddress | FormatterTextKind::FunctionAddress) {
            // No instruction fills the text.
            let _ = self.0.push_str(text);
        }
    }
}

impl Decoder {
    pub fn new(arch: Arch, syntax: Syntax) -> Self {
        let mut formatter: Box<dyn Formatter> = match syntax {
            Syntax::Att => Box::new(GasFormatter::new()),
            Syntax::Intel => Box::new(IntelFormatter::new()),
        };
        // As near to objdump as the options go.
        let options = formatter.options_mut();
        options.set_first_operand_char_index(7);
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_small_hex_numbers_in_decimal(false);
        options.set_rip_relative_addresses(true);
        options.set_show_zero_displacements(true);
        options.set_show_branch_size(false);
        options.set_uppercase_keywords(true);
        options.set_memory_size_options(MemorySizeOptions::Always);
        Decoder { bits: if arch == Arch::X86 { 32 } else { 64 }, formatter }
    }

    fn parse(&self, address: u64, bytes: &[u8]) -> Option<iced_x86::Instruction> {
        let decoder =
            iced_x86::Decoder::try_with_ip(self.bits, bytes, address, DecoderOptions::NONE);
        Some(decoder.ok()?.decode()).filter(|parsed| !parsed.is_invalid())
    }

    pub fn decode(&mut self, address: u64, bytes: &[u8]) -> Option<Instruction> {
        // Assemblers write `fstsw` and its kin as one instruction, which is `wait` and `fnstsw`.
        if let [WAIT, rest @ ..] = bytes
            && matches!(rest.first(), Some(0xd8..=0xdf))
            && let Some(mut joined) = self.decode(address.wrapping_add(1), rest)
        {
            if joined.text.starts_with("fn") {
                joined.text.remove(1);
            }
            joined.len += 1;
            return Some(joined);
        }
        let (parsed, mut output) = (self.parse(address, bytes)?, Output(Text::new()));
        let has_index = parsed.memory_index() != Register::None;
        self.formatter.options_mut().set_always_show_scale(has_index);
        self.formatter.format(&parsed, &mut output);
        // objdump gives no size to a branch through memory.
        if let Some(rest) = output.0.strip_prefix("call").or(output.0.strip_prefix("jmp"))
            && rest.starts_with(['q', 'l'])
        {
            let at = output.0.len() - rest.len();
            output.0.remove(at);
            output.0.insert(at, ' ').ok()?;
        }
        let is_direct = matches!(
            parsed.op0_kind(),
            OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64
        );
        let flow = match parsed.mnemonic() {
            Mnemonic::Call => Flow::Call,
            Mnemonic::Ret | Mnemonic::Retf => Flow::Return,
            mnemonic if is_direct || mnemonic == Mnemonic::Jmp => Flow::Jump,
            _ => Flow::Next,
        };
        let mut instruction =
            Instruction { len: parsed.len(), text: output.0, flow, ..Instruction::default() };
        if is_direct {
            instruction.reference = Some(parsed.near_branch_target());
        } else if parsed.is_ip_rel_memory_operand() {
            instruction.is_indirect = flow != Flow::Next;
            instruction.comment("#", parsed.ip_rel_memory_address())?;
        }
        Some(instruction)
    }
}
