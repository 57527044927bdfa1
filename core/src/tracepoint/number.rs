//! C's integers.

/// An integer type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntType {
    /// 1, 2, 4 or 8 bytes.
    pub size: u8,
    pub signed: bool,
}

impl IntType {
    pub const INT: IntType = IntType { size: 4, signed: true };

    /// From a declaration such as `unsigned long` or `struct page *`. `None` for other typedefs.
    pub fn named(name: &str, long_size: u8) -> Option<IntType> {
        if name.contains('*') {
            return Some(IntType { size: long_size, signed: false });
        }
        let (mut size, mut signed) = (None, true);
        for word in name.split_ascii_whitespace() {
            let word = word.trim_start_matches('_');
            let bits = word.trim_end_matches("_t").trim_start_matches(char::is_alphabetic);
            size = Some(match (word, bits) {
                ("long", _) if name.matches("long").count() > 1 => 8,
                ("long" | "ulong" | "size_t" | "ssize_t", _) => long_size,
                ("int" | "uint" | "unsigned" | "signed", _) => size.unwrap_or(4),
                ("char" | "bool", _) | (_, "8") => 1,
                ("short", _) | (_, "16") => 2,
                (_, "32") => 4,
                ("loff_t", _) | (_, "64") => 8,
                _ => continue,
            });
            signed &= !word.starts_with(['u', 'b']) && !word.starts_with("le") && word != "size_t";
        }
        Some(IntType { size: size?, signed })
    }
}

/// An integer with its type.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    /// Extended to 64 bits as the type's sign asks.
    pub bits: u64,
    pub kind: IntType,
}

impl Number {
    /// Converts `bits` to `kind`, as a cast does.
    pub fn new(bits: u64, kind: IntType) -> Self {
        let unused = 64 - 8 * u32::from(kind.size.clamp(1, 8));
        let high = bits << unused;
        Number {
            bits: if kind.signed { (high as i64 >> unused) as u64 } else { high >> unused },
            kind,
        }
    }

    /// From a literal such as `0x10UL`.
    pub fn parse(literal: &str, long_size: u8) -> Option<Self> {
        let (digits, suffix) =
            literal.split_at(literal.trim_end_matches(['u', 'U', 'l', 'L']).len());
        let (digits, radix) = match digits.as_bytes() {
            [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
            [b'0', b'b', ..] => (&digits[2..], 2),
            [b'0', ..] => (digits, 8),
            _ => (digits, 10),
        };
        let bits = u64::from_str_radix(digits, radix).ok()?;
        let size = match suffix.matches(['l', 'L']).count() {
            _ if bits >> (if radix == 10 && suffix.is_empty() { 31 } else { 32 }) != 0 => 8,
            0 => 4,
            1 => long_size,
            _ => 8,
        };
        let signed = !suffix.contains(['u', 'U']) && bits >> (8 * size - 1) == 0;
        Some(Number { bits, kind: IntType { size, signed } })
    }

    /// The bits that the type holds, with no sign extension.
    pub fn unsigned(self) -> u64 {
        Number::new(self.bits, IntType { signed: false, ..self.kind }).bits
    }

    /// The value with its sign.
    pub fn value(self) -> i128 {
        if self.kind.signed { (self.bits as i64).into() } else { self.bits.into() }
    }

    fn promoted(self) -> IntType {
        if self.kind.size < 4 { IntType::INT } else { self.kind }
    }

    /// `None` for a division by zero.
    pub fn apply(self, operator: Operator, other: Number) -> Option<Number> {
        use Operator::*;
        let types = [self.promoted(), other.promoted()];
        let kind = match operator {
            ShiftLeft | ShiftRight => types[0],
            _ => types.into_iter().max_by_key(|kind| (kind.size, !kind.signed))?,
        };
        let [a, b] = [self, other].map(|number| Number::new(number.bits, kind).value());
        let truth = |holds: bool| Some(Number::new(holds.into(), IntType::INT));
        let value = match operator {
            Or => return truth(a != 0 || b != 0),
            And => return truth(a != 0 && b != 0),
            Equal => return truth(a == b),
            NotEqual => return truth(a != b),
            Less => return truth(a < b),
            LessOrEqual => return truth(a <= b),
            Greater => return truth(a > b),
            GreaterOrEqual => return truth(a >= b),
            BitOr => a | b,
            BitXor => a ^ b,
            BitAnd => a & b,
            ShiftLeft => a << (b & 63),
            ShiftRight => a >> (b & 63),
            Add => a + b,
            Subtract => a - b,
            Multiply => a.wrapping_mul(b),
            Divide => a.checked_div(b)?,
            Remainder => a.checked_rem(b)?,
        };
        Some(Number::new(value as u64, kind))
    }
}

/// A binary operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    /// Each operator's spelling and precedence. A spelling comes before its own prefix.
    pub const ALL: [(&str, Operator, u8); 18] = [
        ("||", Operator::Or, 1),
        ("&&", Operator::And, 2),
        ("|", Operator::BitOr, 3),
        ("^", Operator::BitXor, 4),
        ("&", Operator::BitAnd, 5),
        ("==", Operator::Equal, 6),
        ("!=", Operator::NotEqual, 6),
        ("<<", Operator::ShiftLeft, 8),
        (">>", Operator::ShiftRight, 8),
        ("<=", Operator::LessOrEqual, 7),
        (">=", Operator::GreaterOrEqual, 7),
        ("<", Operator::Less, 7),
        (">", Operator::Greater, 7),
        ("+", Operator::Add, 9),
        ("-", Operator::Subtract, 9),
        ("*", Operator::Multiply, 10),
        ("/", Operator::Divide, 10),
        ("%", Operator::Remainder, 10),
    ];
}
