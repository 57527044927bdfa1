//! Turns an instruction into text by the template of the first form that matches it.
//!
//! | Field | Meaning |
//! |---|---|
//! | `<20:a\|b>` | The choice that the bits from 20 up select. `?` is undefined, as is `<?>` |
//! | `<=8.4,0.4*2+1>` | A number: 4 bits from bit 8, then 4 from bit 0, times 2, plus 1 |
//! | `<@0.8>` | A branch by such a number of halfwords, with a sign |
//! | `<{0.16>` | The core registers whose bits are set in such a number |
//! | `<r12>`, `<l3>`, `<c8>` | The core register, low register or condition in the bits from there up |
//! | `<z20>`, `<Z20>` | The size of elements in the bits from 20 up, and twice that |
//! | `<f>`, `<u>` | `f32` or `f64`, and `s` or `u` |
//! | `<sd>`, `<dn>`, `<qm>` | A vector register's class, then its place |
//! | A word | An operand with an encoding of its own |
//!
//! Class `f` is `s` or `d` by bit 8. Classes `v`, `w` and `x` are `d` or `q` by bit 6, 24 and 21.

use core::fmt::{self, Write};

use crate::instruction::Text;

pub const CONDITIONS: [&str; 16] =
    ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "", ""];

pub struct Form {
    mask: u32,
    bits: u32,
    template: &'static str,
}

/// In the pattern, a dot stands for either bit.
pub const fn form(pattern: &[u8], template: &'static str) -> Form {
    let (mut mask, mut bits, mut at) = (0, 0, 0);
    while at < pattern.len() {
        if pattern[at] != b' ' {
            mask = mask << 1 | (pattern[at] != b'.') as u32;
            bits = bits << 1 | (pattern[at] == b'1') as u32;
        }
        at += 1;
    }
    Form { mask, bits, template }
}

/// Fills in the fields of a template. An error means that the encoding is undefined.
#[derive(Default)]
pub struct Writer {
    pub word: u32,
    /// In an IT block, short instructions leave the flags alone.
    pub is_in_block: bool,
    pub text: Text,
    /// The distance of a branch, in bytes.
    pub branch: Option<i32>,
}

fn parse(digits: &str) -> Result<u32, fmt::Error> {
    digits.parse().map_err(|_| fmt::Error)
}

impl Writer {
    pub fn write(&mut self, forms: &[Form]) -> Option<()> {
        let mut rest = forms.iter().find(|form| self.word & form.mask == form.bits)?.template;
        while let Some((before, after)) = rest.split_once('<') {
            let field;
            (field, rest) = after.split_once('>')?;
            self.text.push_str(before).ok()?;
            self.field(field).ok()?;
        }
        self.text.push_str(rest).ok()
    }

    pub fn bits(&self, low: u32, count: u32) -> u32 {
        self.word >> low & ((1 << count) - 1)
    }

    pub fn is_set(&self, bit: u32) -> bool {
        self.bits(bit, 1) == 1
    }

    /// Works out a number such as `8.4,0.4*2+1`. Its highest bit may be a sign.
    fn number(&self, recipe: &str, is_signed: bool) -> Result<i32, fmt::Error> {
        let (recipe, addend) = recipe.split_once('+').unwrap_or((recipe, "0"));
        let (pieces, factor) = recipe.split_once('*').unwrap_or((recipe, "1"));
        let (mut value, mut unused) = (0, 32);
        for (low, count) in pieces.split(',').filter_map(|piece| piece.split_once('.')) {
            let count = parse(count)?;
            (value, unused) =
                (value << count | self.bits(parse(low)?, count) as i32, unused - count);
        }
        let value = if is_signed { value << unused >> unused } else { value };
        Ok(value * parse(factor)? as i32 + parse(addend)? as i32)
    }

    pub fn register_name(&mut self, number: u32) -> fmt::Result {
        match number {
            0..10 => write!(self.text, "r{number}"),
            _ => self.text.write_str(["sl", "fp", "ip", "sp", "lr", "pc"][number as usize - 10]),
        }
    }

    pub fn field(&mut self, field: &str) -> fmt::Result {
        if let Some((low, choices)) = field.split_once(':') {
            let index = self.bits(parse(low)?, choices.split('|').count().ilog2());
            let choice = choices.split('|').nth(index as usize).filter(|&choice| choice != "?");
            return self.text.write_str(choice.ok_or(fmt::Error)?);
        }
        match (field.as_bytes()[0], parse(&field[1..])) {
            (b'=', _) => write!(self.text, "{}", self.number(&field[1..], false)?),
            (b'@', _) => {
                self.number(&field[1..], true).map(|halves| self.branch = Some(2 * halves))
            }
            (b'{', _) => self.register_list(self.number(&field[1..], false)?),
            (b'r', Ok(low)) => self.register_name(self.bits(low, 4)),
            (b'l', Ok(low)) => self.register_name(self.bits(low, 3)),
            (b'c', Ok(low)) => self.text.write_str(CONDITIONS[self.bits(low, 4) as usize]),
            _ => self.integer_field(field),
        }
    }

    fn register_list(&mut self, set: i32) -> fmt::Result {
        self.text.write_char('{')?;
        for (index, number) in (0..16).filter(|number| set >> number & 1 == 1).enumerate() {
            self.text.write_str(if index == 0 { "" } else { ", " })?;
            self.register_name(number)?;
        }
        self.text.write_char('}')
    }
}
