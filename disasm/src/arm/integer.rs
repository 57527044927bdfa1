//! The operands of integer instructions.

use core::fmt::{self, Write};

use super::template::Writer;

impl Writer {
    pub fn integer_field(&mut self, field: &str) -> fmt::Result {
        let thumb_count = self.bits(12, 3) << 2 | self.bits(6, 2);
        match field {
            "flags" if self.is_in_block => Ok(()),
            "flags" => self.text.write_char('s'),
            "high" => self.register_name(self.bits(7, 1) << 3 | self.bits(0, 3)),
            "update" if self.is_set(self.bits(8, 3)) => Ok(()),
            "update" => self.text.write_char('!'),
            "close" if self.is_set(24) => self.field("21:]|]!"),
            "close" => Ok(()),
            "barrier" => self
                .field("0:#0|oshld|oshst|osh|#4|nshld|nshst|nsh|#8|ishld|ishst|ish|#12|ld|st|sy"),
            "block" => (self.bits(0, 4).trailing_zeros() + 1..4).rev().try_for_each(|bit| {
                self.text.write_char(if self.is_set(bit) == self.is_set(4) { 't' } else { 'e' })
            }),
            "operand" => self.operand(),
            "shift" => self.shift(self.bits(5, 2), self.bits(7, 5)),
            "thumb shift" => self.shift(self.bits(4, 2), thumb_count),
            "width" => self.width(self.bits(7, 5), self.bits(16, 5)),
            "thumb width" => self.width(thumb_count, self.bits(0, 5)),
            "expanded" => write!(self.text, "{}", self.expanded()),
            "far" => {
                let high = |bit| u32::from(self.is_set(bit) == self.is_set(26));
                let top = self.bits(26, 1) << 2 | high(13) << 1 | high(11);
                self.branch =
                    Some((top << 29 | self.bits(16, 10) << 19 | self.bits(0, 11) << 8) as i32 >> 7);
                Ok(())
            }
            _ => self.vector_field(field),
        }
    }

    /// The last operand of ARM's arithmetic.
    fn operand(&mut self) -> fmt::Result {
        if self.is_set(25) {
            return write!(
                self.text,
                "#{}",
                self.bits(0, 8).rotate_right(2 * self.bits(8, 4)) as i32
            );
        }
        let by_register = ["r0", "5:, lsl |, lsr |, asr |, ror ", "r8"];
        let fields: &[&str] = if self.is_set(4) { &by_register } else { &["r0", "shift"] };
        fields.iter().try_for_each(|field| self.field(field))
    }

    fn shift(&mut self, kind: u32, count: u32) -> fmt::Result {
        let name = ["lsl", "lsr", "asr", "ror"][kind as usize];
        match (name, count) {
            ("lsl", 0) => Ok(()),
            ("ror", 0) => self.text.write_str(", rrx"),
            (_, 0) => write!(self.text, ", {name} #32"),
            _ => write!(self.text, ", {name} #{count}"),
        }
    }

    fn width(&mut self, lowest: u32, highest: u32) -> fmt::Result {
        write!(self.text, "{}", highest.checked_sub(lowest).ok_or(fmt::Error)? + 1)
    }

    /// The constant of Thumb's arithmetic.
    fn expanded(&self) -> u32 {
        let byte = self.bits(0, 8);
        match self.bits(26, 1) << 3 | self.bits(12, 3) {
            spread @ 0..4 => byte * [1, 0x1_0001, 0x100_0100, 0x101_0101][spread as usize],
            high => (byte | 0x80).rotate_right(high << 1 | byte >> 7),
        }
    }
}
