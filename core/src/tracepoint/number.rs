//! C's integers.

use Action::{Compute, Test};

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
    pub fn apply(self, operator: &Operator, other: Number) -> Option<Number> {
        let types = [self.promoted(), other.promoted()];
        let kind = match operator.token {
            "<<" | ">>" => types[0],
            _ => types.into_iter().max_by_key(|kind| (kind.size, !kind.signed))?,
        };
        let [a, b] = [self, other].map(|number| Number::new(number.bits, kind).value());
        Some(match operator.action {
            Test(holds) => Number::new(holds(a, b).into(), IntType::INT),
            Compute(compute) => Number::new(compute(a, b)? as u64, kind),
        })
    }
}

/// A binary operator.
#[derive(Debug)]
pub struct Operator {
    pub token: &'static str,
    pub precedence: u8,
    action: Action,
}

#[derive(Debug)]
enum Action {
    /// Gives an `int` that is 0 or 1.
    Test(fn(i128, i128) -> bool),
    /// Gives a number of the operands' type.
    Compute(fn(i128, i128) -> Option<i128>),
}

/// A token comes before its own prefix.
static OPERATORS: [Operator; 18] = [
    Operator { token: "||", precedence: 1, action: Test(|a, b| a != 0 || b != 0) },
    Operator { token: "&&", precedence: 2, action: Test(|a, b| a != 0 && b != 0) },
    Operator { token: "|", precedence: 3, action: Compute(|a, b| Some(a | b)) },
    Operator { token: "^", precedence: 4, action: Compute(|a, b| Some(a ^ b)) },
    Operator { token: "&", precedence: 5, action: Compute(|a, b| Some(a & b)) },
    Operator { token: "==", precedence: 6, action: Test(|a, b| a == b) },
    Operator { token: "!=", precedence: 6, action: Test(|a, b| a != b) },
    Operator { token: "<<", precedence: 8, action: Compute(|a, b| Some(a << (b & 63))) },
    Operator { token: ">>", precedence: 8, action: Compute(|a, b| Some(a >> (b & 63))) },
    Operator { token: "<=", precedence: 7, action: Test(|a, b| a <= b) },
    Operator { token: ">=", precedence: 7, action: Test(|a, b| a >= b) },
    Operator { token: "<", precedence: 7, action: Test(|a, b| a < b) },
    Operator { token: ">", precedence: 7, action: Test(|a, b| a > b) },
    Operator { token: "+", precedence: 9, action: Compute(|a, b| Some(a + b)) },
    Operator { token: "-", precedence: 9, action: Compute(|a, b| Some(a - b)) },
    Operator { token: "*", precedence: 10, action: Compute(|a, b| Some(a.wrapping_mul(b))) },
    Operator { token: "/", precedence: 10, action: Compute(i128::checked_div) },
    Operator { token: "%", precedence: 10, action: Compute(i128::checked_rem) },
];

impl Operator {
    /// The operator that `text` starts with.
    pub fn starting(text: &str) -> Option<&'static Operator> {
        OPERATORS.iter().find(|operator| text.starts_with(operator.token))
    }
}
