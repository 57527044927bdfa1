//! Works out the expressions of a print format for one sample.

use core::fmt::{self, Write};

use super::field::elements;
use super::number::{IntType, Number, Operator};
use super::syntax::{EventFormat, Expression, Helper, MAX_DEPTH, NodeId};
use crate::Result;
use crate::bytes::{Endian, until_nul};
use crate::collections::{HashMap, Vec};

/// The most bytes that a print format may make of one sample.
const MAX_LINE: usize = 16 << 10;

/// A sample's text, before it is escaped. `None` from a method means that it is full.
#[derive(Debug)]
pub struct TraceLine(pub Vec<u8>);

impl TraceLine {
    /// Empties the line and makes all its room, so that a full heap is never taken for a full line.
    pub fn reset(&mut self) -> Result<()> {
        self.0.clear();
        self.0.reserve(MAX_LINE)
    }

    pub fn push(&mut self, bytes: &[u8]) -> Option<()> {
        (self.0.len() + bytes.len() <= MAX_LINE).then(|| self.0.extend_from_slice(bytes).ok())?
    }

    /// Inserts `count` copies of `byte` at `at`.
    pub fn pad(&mut self, at: usize, byte: u8, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| self.push(&[byte]))?;
        self.0.get_mut(at..).map(|moved| moved.rotate_right(count))
    }

    /// Writes two hexadecimal digits for each byte.
    pub fn hex(&mut self, separator: &str, bytes: &[u8]) -> Option<()> {
        self.join(separator, bytes, |line, byte| write!(line, "{byte:02x}"))
    }

    /// Writes each item with `write`, and `separator` between them.
    pub fn join<T>(
        &mut self,
        separator: &str,
        items: impl IntoIterator<Item = T>,
        write: fn(&mut TraceLine, T) -> fmt::Result,
    ) -> Option<()> {
        items.into_iter().enumerate().try_for_each(|(index, item)| {
            self.push(if index == 0 { b"" } else { separator.as_bytes() })?;
            write(self, item).ok()
        })
    }
}

impl Write for TraceLine {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes()).ok_or(fmt::Error)
    }
}

/// A sample with its format. `None` from a method means that the expression has no such value.
#[derive(Clone, Copy)]
pub struct RawSample<'a> {
    pub format: &'a EventFormat,
    /// The kernel's constant strings, of which a sample holds only the address.
    pub kernel_strings: &'a HashMap<u64, Vec<u8>>,
    pub raw: &'a [u8],
    pub endian: Endian,
    pub depth: u32,
}

impl<'a> RawSample<'a> {
    fn deeper(self) -> Option<Self> {
        (self.depth < MAX_DEPTH).then_some(RawSample { depth: self.depth + 1, ..self })
    }

    /// The branch that a chain of `?:` selects.
    fn chosen(self, mut node: NodeId) -> Option<NodeId> {
        while let Expression::Choice(condition, then, otherwise) = self.format.nodes[node] {
            node = if self.number(condition)?.bits != 0 { then } else { otherwise };
        }
        Some(node)
    }

    pub fn number(self, node: NodeId) -> Option<Number> {
        let inner = self.deeper()?;
        match self.format.nodes[inner.chosen(node)?] {
            Expression::Number(number) => Some(number),
            Expression::TraceField(index) => {
                let field = Some(&self.format.fields[index]).filter(|field| field.is_scalar())?;
                elements(field.bytes(self.raw, self.endian)?, field.kind, self.endian).next()
            }
            Expression::Cast(kind, operand) => Some(Number::new(inner.number(operand)?.bits, kind)),
            Expression::Binary(operator, left, right) => {
                let left = inner.number(left)?;
                let is_decided = operator.token == if left.bits == 0 { "&&" } else { "||" };
                left.apply(operator, if is_decided { left } else { inner.number(right)? })
            }
            Expression::Index(array, index) => {
                let (bytes, kind) = inner.array(array)?;
                let start = usize::try_from(inner.number(index)?.bits)
                    .ok()?
                    .checked_mul(kind.size.into())?;
                elements(bytes.get(start..)?, kind, self.endian).next()
            }
            Expression::Call(Helper::Length, arguments) => {
                let (bytes, _) = inner.array(self.format.items(arguments).next()?)?;
                Some(Number::new(bytes.len() as u64, IntType::INT))
            }
            _ => None,
        }
    }

    /// The bytes that an expression points to, and the type of their elements.
    pub fn array(self, node: NodeId) -> Option<(&'a [u8], IntType)> {
        let inner = self.deeper()?;
        match self.format.nodes[inner.chosen(node)?] {
            Expression::Text(text) => {
                Some((&self.format.strings[text], IntType { size: 1, signed: false }))
            }
            Expression::TraceField(index) => {
                let field = &self.format.fields[index];
                Some((field.bytes(self.raw, self.endian)?, field.kind))
            }
            Expression::Cast(_, operand) => inner.array(operand),
            _ => None,
        }
    }

    /// Writes what `%s` makes of an expression.
    pub fn write_string(self, node: NodeId, line: &mut TraceLine) -> Option<()> {
        let node = self.chosen(node)?;
        if let Expression::Call(function, arguments) = self.format.nodes[node] {
            return self.write_call(function, arguments, line);
        }
        let Some(address) = self.number(node).map(Number::unsigned) else {
            return line.push(until_nul(self.array(node)?.0));
        };
        match self.kernel_strings.get(&address) {
            Some(string) => line.push(string),
            None => write!(line, "{address:x}").ok(),
        }
    }

    /// The entries `{ value, "name" }`, without those whose value only the kernel knows.
    fn table(
        self,
        entries: impl Iterator<Item = NodeId>,
    ) -> impl Iterator<Item = (Number, &'a [u8])> {
        entries.filter_map(move |entry| {
            let mut pair = self.format.items(Some(entry));
            Some((self.number(pair.next()?)?, self.array(pair.next()?)?.0))
        })
    }

    fn write_call(
        self,
        function: Helper,
        arguments: Option<NodeId>,
        line: &mut TraceLine,
    ) -> Option<()> {
        let mut arguments = self.format.items(arguments);
        let subject = arguments.next()?;
        match function {
            Helper::Symbolic => {
                let value = self.number(subject)?;
                let equals = Operator::starting("==")?;
                let is_match = |key| value.apply(equals, key).is_some_and(|it| it.bits != 0);
                match self.table(arguments).find(|&(key, _)| is_match(key)) {
                    Some((_, name)) => line.push(name),
                    None => write!(line, "{:#x}", value.unsigned()).ok(),
                }
            }
            Helper::Flags => {
                let mut left = self.number(subject)?.unsigned();
                let delimiter = self.array(arguments.next()?)?.0;
                let mut before = &b""[..];
                for (mask, name) in
                    self.table(arguments).map(|(mask, name)| (mask.unsigned(), name))
                {
                    if mask != 0 && left & mask == mask {
                        line.push(core::mem::replace(&mut before, delimiter))?;
                        line.push(name)?;
                        left &= !mask;
                    }
                }
                if left == 0 {
                    Some(())
                } else {
                    line.push(before).and(write!(line, "{left:#x}").ok())
                }
            }
            Helper::Bitmask => self.write_bitmask(subject, line),
            Helper::Length => None,
            Helper::Hex | Helper::HexString | Helper::Array | Helper::DynamicArray => {
                let (bytes, _) = self.array(subject)?;
                let mut next = || usize::try_from(self.number(arguments.next()?)?.bits).ok();
                let count = if function == Helper::DynamicArray { usize::MAX } else { next()? };
                if let Helper::Hex | Helper::HexString = function {
                    let separator = if function == Helper::Hex { " " } else { "" };
                    return line.hex(separator, bytes.get(..count).unwrap_or(bytes));
                }
                let size = next().filter(|size| matches!(size, 1 | 2 | 4 | 8))? as u8;
                let items =
                    elements(bytes, IntType { size, signed: false }, self.endian).take(count);
                line.join(" ", items, |line, item| write!(line, "{}", item.bits))
            }
        }
    }

    /// Writes an array of `long` as groups of 32 bits, the highest first.
    pub fn write_bitmask(self, node: NodeId, line: &mut TraceLine) -> Option<()> {
        let kind = IntType { size: self.format.long_size, signed: false };
        let words = self.array(node)?.0.chunks_exact(kind.size.into()).rev();
        let groups = words.flat_map(|word| elements(word, kind, self.endian)).flat_map(|word| {
            (0..kind.size / 4).rev().map(move |half| (word.bits >> (32 * half)) as u32)
        });
        line.join(",", groups, |line, group| write!(line, "{group:08x}"))
    }
}
