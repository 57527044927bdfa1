//! The operands of VFP and NEON.

use core::fmt::{self, Write};

use super::template::Writer;

impl Writer {
    /// The letter and number of a register. The template's documentation lists the classes.
    fn register(&self, class: u8, place: u8) -> (char, u32) {
        let (four, one) = match place {
            b'd' => (self.bits(12, 4), self.bits(22, 1)),
            b'n' => (self.bits(16, 4), self.bits(7, 1)),
            _ => (self.bits(0, 4), self.bits(5, 1)),
        };
        let is_quad = [(b'v', 6), (b'w', 24), (b'x', 21)]
            .iter()
            .any(|&(own, bit)| own == class && self.is_set(bit));
        match class {
            _ if class == b's' || class == b'f' && !self.is_set(8) => ('s', four << 1 | one),
            _ if class == b'q' || is_quad => ('q', (one << 4 | four) / 2),
            _ => ('d', one << 4 | four),
        }
    }

    pub fn vector_field(&mut self, field: &str) -> fmt::Result {
        // The highest bit of a shift's count gives the size of the elements.
        let shift = self.bits(7, 1) << 6 | self.bits(16, 6);
        let element = 1 << shift.max(1).ilog2();
        let value = match field {
            "element" => element,
            "wide element" => 2 * element,
            "left" => shift % element,
            "right" => 2 * element - shift,
            "lane" => (self.bits(21, 1) << 2 | self.bits(5, 2)) >> (1 - self.bits(22, 1)),
            "fraction" => (16u32 << self.bits(7, 1))
                .checked_sub(self.register(b's', b'm').1)
                .ok_or(fmt::Error)?,
            _ => return self.vector_operand(field),
        };
        write!(self.text, "{value}")
    }

    fn vector_operand(&mut self, field: &str) -> fmt::Result {
        let low = field[1..].parse().map_err(|_| fmt::Error);
        match field.as_bytes() {
            b"f" => self.field("8:f32|f64"),
            b"u" => self.field("24:s|u"),
            b"list" => self.list(self.register(b'f', b'd'), self.bits(0, 8) >> self.bits(8, 1)),
            b"table" => self.list(self.register(b'd', b'n'), self.bits(8, 2) + 1),
            b"next" => {
                let (letter, number) = self.register(b's', b'm');
                write!(self.text, "{letter}{}", number + 1)
            }
            b"scalar" => {
                let (number, width) = (self.register(b'd', b'm').1, 2 + self.bits(20, 2));
                write!(self.text, "d{}[{}]", number % (1 << width), number >> width)
            }
            b"float" => self.float(self.bits(16, 4) << 4 | self.bits(0, 4)),
            b"constant" => self.constant(),
            b"structures" => self.structures(),
            b"address" => self.address(),
            [letter @ (b'z' | b'Z'), ..] => {
                let size = if *letter == b'z' { 8 } else { 16 } << self.bits(low?, 2);
                write!(self.text, "{size}")
            }
            &[class, place] => {
                let (letter, number) = self.register(class, place);
                write!(self.text, "{letter}{number}")
            }
            _ => Err(fmt::Error),
        }
    }

    fn list(&mut self, (letter, first): (char, u32), count: u32) -> fmt::Result {
        match count {
            _ if count == 0 || first + count > 32 => Err(fmt::Error),
            1 => write!(self.text, "{{{letter}{first}}}"),
            _ => write!(self.text, "{{{letter}{first}-{letter}{}}}", first + count - 1),
        }
    }

    /// Expands a float of eight bits, which is a whole number of 128ths.
    fn float(&mut self, byte: u32) -> fmt::Result {
        let scaled = (16 + (byte & 15)) << (byte >> 4 & 7 ^ 4);
        let sign = if byte & 0x80 == 0 { "" } else { "-" };
        write!(self.text, "#{sign}{}.{:07}", scaled / 128, scaled % 128 * 78125)?;
        while self.text.ends_with('0') && !self.text.ends_with(".0") {
            self.text.pop();
        }
        Ok(())
    }

    /// Writes all of an instruction that has one register and a constant, after its `v`.
    fn constant(&mut self) -> fmt::Result {
        let byte = self.bits(24, 1) << 7 | self.bits(16, 3) << 4 | self.bits(0, 4);
        let (mode, inverts, wide) = (self.bits(8, 4), self.is_set(5), u64::from(byte));
        let (kind, value) = match mode {
            0..8 => ("i32", wide << (mode / 2 * 8)),
            8..12 => ("i16", wide << (mode / 2 % 2 * 8)),
            12 | 13 => ("i32", ((wide + 1) << (8 << (mode % 2))) - 1),
            14 if inverts => {
                ("i64", (0..8).map(|bit| ((wide >> bit & 1) * 0xff) << (8 * bit)).sum())
            }
            14 => ("i8", wide),
            _ if inverts => return Err(fmt::Error),
            _ => ("f32", 0),
        };
        self.field(match mode {
            14.. => "5:mov|mov",
            _ if mode < 12 && mode % 2 == 1 => "5:orr|bic",
            _ => "5:mov|mvn",
        })?;
        let (letter, number) = self.register(b'v', b'd');
        write!(self.text, ".{kind} {letter}{number}, ")?;
        if mode == 15 { self.float(byte) } else { write!(self.text, "#{value:#x}") }
    }

    /// Writes a load or store of structures, from the digit in its mnemonic to its registers.
    fn structures(&mut self) -> fmt::Result {
        // For each type of whole registers: the members, the registers, and the step between them.
        const WHOLE: [[u8; 3]; 11] = [
            [4, 4, 1],
            [4, 4, 2],
            [1, 4, 1],
            [2, 4, 1],
            [3, 3, 1],
            [3, 3, 2],
            [1, 3, 1],
            [1, 1, 1],
            [2, 2, 1],
            [2, 2, 2],
            [1, 2, 1],
        ];
        let (members, lane_size, spread) =
            (self.bits(8, 2) + 1, self.bits(10, 2), 1 + self.bits(5, 1));
        let (size, [members, count, step]) = match lane_size {
            _ if !self.is_set(23) => (
                self.bits(6, 2),
                WHOLE.get(self.bits(8, 4) as usize).ok_or(fmt::Error)?.map(u32::from),
            ),
            3 if members == 1 => (self.bits(6, 2), [1, spread, 1]),
            3 => (self.bits(6, 2).min(2), [members, members, spread]),
            0 => (0, [members, members, 1]),
            size => (size, [members, members, 1 + self.bits(4 + size, 1)]),
        };
        write!(self.text, "{members}.{} {{", 8 << size)?;
        for index in 0..count {
            let number = self.register(b'd', b'd').1 + index * step;
            write!(self.text, "{}d{number}", if index == 0 { "" } else { "," })?;
            match (self.is_set(23), lane_size, self.bits(4, 4) >> (size + 1)) {
                (false, ..) => {}
                (true, 3, _) => self.text.write_str("[]")?,
                (true, _, lane) => write!(self.text, "[{lane}]")?,
            }
        }
        self.text.write_char('}')
    }

    /// Writes what follows the base register of a load or store of structures.
    fn address(&mut self) -> fmt::Result {
        if !self.is_set(23) {
            self.field("4:| :64| :128| :256")?;
        }
        self.text.write_str(match self.bits(0, 4) {
            15 => return self.text.write_str("]"),
            13 => return self.text.write_str("]!"),
            _ => "], ",
        })?;
        self.field("r0")
    }
}
