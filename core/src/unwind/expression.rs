//! The DWARF expressions that call frame information uses, evaluated in fixed storage.

use gimli::{EndianSlice, Reader, constants as dw};

use super::stack::StackMemory;
use super::{End, Registers};
use crate::collections::Vec;

/// Expressions can loop. Real ones have a dozen steps.
const STEP_LIMIT: usize = 256;

/// The most bytes that all the distinct expressions of a recording's binaries take.
const POOL_LIMIT: usize = 64 << 10;

/// Where an expression is, in a section or in a pool: the offset of the byte that holds its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ExpressionId(u32);

impl ExpressionId {
    /// `None` if the length takes more than one byte, which no real one does.
    pub fn in_section(offset: usize, len: usize) -> Option<Self> {
        offset.checked_sub(1).filter(|_| len < 0x80)?.try_into().ok().map(ExpressionId)
    }

    fn with_length(self, bytes: &[u8]) -> &[u8] {
        let rest = bytes.get(self.0 as usize..).unwrap_or_default();
        rest.first().and_then(|&len| rest.get(..=usize::from(len))).unwrap_or(&[0])
    }

    pub fn code(self, bytes: &[u8]) -> &[u8] {
        &self.with_length(bytes)[1..]
    }

    /// Moves it from a section to a pool that outlives that. False if the pool is full.
    pub fn keep(&mut self, section: &[u8], pool: &mut Vec<u8>) -> crate::Result<bool> {
        let bytes = self.with_length(section);
        let known = pool.windows(bytes.len()).position(|it| it == bytes);
        self.0 = known.unwrap_or(pool.len()) as u32;
        if known.is_none() && pool.len() < POOL_LIMIT {
            pool.extend_from_slice(bytes)?;
        }
        Ok((self.0 as usize) < pool.len())
    }
}

impl From<gimli::Error> for End {
    fn from(_: gimli::Error) -> End {
        End::NoRule
    }
}

/// The value of `code`, which starts with `cfa` on its stack if there is one.
pub(super) fn evaluate(
    code: &[u8],
    cfa: Option<u64>,
    frame: &Registers,
    stack: &StackMemory<'_>,
) -> Result<u64, End> {
    let unused_bits = 64 - 8 * frame.arch.word_size;
    let signed = |value: u64| ((value << unused_bits) as i64) >> unused_bits;
    let mut values = heapless::Vec::<u64, 16>::from_iter(cfa);
    let endian = frame.arch.endian.for_gimli();
    let mut input = EndianSlice::new(code, endian);
    for _ in 0..STEP_LIMIT {
        let Ok(byte) = input.read_u8() else { return values.pop().ok_or(End::NoRule) };
        let peek = |depth| values.iter().rev().nth(depth).copied().ok_or(End::NoRule);
        let (top, below) = (peek(0), peek(1));
        let register = |number: u8, offset| {
            frame.get(number).map(|value| value.wrapping_add_signed(offset)).ok_or(End::BadStack)
        };
        // How many values the operation takes, and the one that it leaves.
        let (taken, result) = match dw::DwOp(byte) {
            dw::DwOp(0x30..0x50) => (0, u64::from(byte - dw::DW_OP_lit0.0)),
            dw::DwOp(0x70..0x90) => (0, register(byte - dw::DW_OP_breg0.0, input.read_sleb128()?)?),
            dw::DW_OP_bregx => (0, register(input.read_u8()?, input.read_sleb128()?)?),
            dw::DW_OP_const1u => (0, input.read_u8()?.into()),
            dw::DW_OP_const1s => (0, input.read_i8()? as u64),
            dw::DW_OP_const2u => (0, input.read_u16()?.into()),
            dw::DW_OP_const2s => (0, input.read_i16()? as u64),
            dw::DW_OP_const4u => (0, input.read_u32()?.into()),
            dw::DW_OP_const4s => (0, input.read_i32()? as u64),
            dw::DW_OP_const8u | dw::DW_OP_const8s => (0, input.read_u64()?),
            dw::DW_OP_constu => (0, input.read_uleb128()?),
            dw::DW_OP_consts => (0, input.read_sleb128()? as u64),
            dw::DW_OP_dup => (0, top?),
            dw::DW_OP_over => (0, below?),
            dw::DW_OP_pick => (0, peek(input.read_u8()?.into())?),
            dw::DW_OP_deref => (1, stack.word(top?)?),
            dw::DW_OP_abs => (1, signed(top?).unsigned_abs()),
            dw::DW_OP_neg => (1, top?.wrapping_neg()),
            dw::DW_OP_not => (1, !top?),
            dw::DW_OP_plus_uconst => (1, top?.wrapping_add(input.read_uleb128()?)),
            dw::DW_OP_and => (2, below? & top?),
            dw::DW_OP_or => (2, below? | top?),
            dw::DW_OP_xor => (2, below? ^ top?),
            dw::DW_OP_plus => (2, below?.wrapping_add(top?)),
            dw::DW_OP_minus => (2, below?.wrapping_sub(top?)),
            dw::DW_OP_mul => (2, below?.wrapping_mul(top?)),
            dw::DW_OP_shl => (2, below?.unbounded_shl(top?.min(64) as u32)),
            dw::DW_OP_shr => (2, below?.unbounded_shr(top?.min(64) as u32)),
            dw::DW_OP_shra => (2, (signed(below?) >> top?.min(63)) as u64),
            dw::DW_OP_eq => (2, (below? == top?).into()),
            dw::DW_OP_ne => (2, (below? != top?).into()),
            dw::DW_OP_ge => (2, (signed(below?) >= signed(top?)).into()),
            dw::DW_OP_gt => (2, (signed(below?) > signed(top?)).into()),
            dw::DW_OP_le => (2, (signed(below?) <= signed(top?)).into()),
            dw::DW_OP_lt => (2, (signed(below?) < signed(top?)).into()),
            operation => {
                match (operation, &mut values[..]) {
                    (dw::DW_OP_nop, _) => {}
                    (dw::DW_OP_drop, [_, ..]) => values.truncate(values.len() - 1),
                    (dw::DW_OP_swap, [.., second, first]) => core::mem::swap(first, second),
                    (dw::DW_OP_skip | dw::DW_OP_bra, _) => {
                        let distance = input.read_i16()?;
                        if operation == dw::DW_OP_skip || values.pop().ok_or(End::NoRule)? != 0 {
                            let to =
                                (code.len() - input.len()).wrapping_add_signed(distance.into());
                            input = EndianSlice::new(code.get(to..).ok_or(End::NoRule)?, endian);
                        }
                    }
                    _ => return Err(End::NoRule),
                }
                continue;
            }
        };
        values.truncate(values.len() - taken);
        values.push(frame.arch.wrap(result)).map_err(|_| End::NoRule)?;
    }
    Err(End::NoRule)
}
