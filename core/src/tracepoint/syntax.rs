//! Parses a format file: its fields, and the C expressions after `print fmt:`.

use super::field::TraceField;
use super::number::{IntType, Number, Operator};
use crate::collections::{StringId, Strings, Vec};
use crate::{Error, Heap, Result};

/// The deepest nesting of an expression. The kernel's own stay under half of it.
pub const MAX_DEPTH: u32 = 96;
/// The most fields in a format. The kernel's own have under a hundred.
pub const MAX_FIELDS: usize = 512;
const UNREADABLE: Error = Error::Unsupported("the print format");

/// An index into [`EventFormat::nodes`].
pub type NodeId = usize;

/// A helper that print formats call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helper {
    Flags,
    Symbolic,
    Hex,
    HexString,
    Array,
    DynamicArray,
    Bitmask,
    Length,
}

/// A part of an expression.
#[derive(Clone, Copy, Debug)]
pub enum Expression {
    Number(Number),
    Text(StringId),
    /// An index into [`EventFormat::fields`].
    TraceField(usize),
    /// A variable, constant or function that only the kernel knows.
    Unknown,
    Cast(IntType, NodeId),
    Binary(&'static Operator, NodeId, NodeId),
    Choice(NodeId, NodeId, NodeId),
    Index(NodeId, NodeId),
    Call(Helper, Option<NodeId>),
    /// An item of a list of arguments or of a list in braces, and the rest of that list.
    List(NodeId, Option<NodeId>),
}

/// A parsed format file.
#[derive(Debug)]
pub struct EventFormat {
    pub long_size: u8,
    pub strings: Strings,
    pub fields: Vec<TraceField>,
    pub nodes: Vec<Expression>,
    /// The list of the format string and its arguments, if it could be parsed.
    pub print: Option<NodeId>,
}

impl EventFormat {
    pub fn parse(heap: &Heap, text: &[u8], long_size: u8) -> Result<EventFormat> {
        let text = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let (declarations, rest) = text.split_once("\nprint fmt:").unwrap_or((text, ""));
        let (strings, fields, nodes) = (Strings::new(heap), Vec::new(heap), Vec::new(heap));
        let mut format = EventFormat { long_size, strings, fields, nodes, print: None };
        for line in declarations.split('\n').take(MAX_FIELDS) {
            format.fields.extend(TraceField::parse(line, long_size, &mut format.strings)?)?;
        }
        let mut parser = Parser { rest, format: &mut format, depth: 0 };
        format.print = match parser.list("") {
            Ok(list) if parser.rest.is_empty() => list,
            Err(Error::OutOfMemory) => return Err(Error::OutOfMemory),
            _ => None,
        };
        Ok(format)
    }

    /// The items of a list.
    pub fn items(&self, mut list: Option<NodeId>) -> impl Iterator<Item = NodeId> {
        core::iter::from_fn(move || {
            let Expression::List(item, rest) = self.nodes[list?] else { return None };
            list = rest;
            Some(item)
        })
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

struct Parser<'a> {
    rest: &'a str,
    format: &'a mut EventFormat,
    depth: u32,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(UNREADABLE) }
    }

    fn word(&mut self) -> &'a str {
        let start = self.rest.trim_ascii_start();
        self.rest = start.trim_start_matches(is_word);
        &start[..start.len() - self.rest.len()]
    }

    /// Stores a node, worked out if it is constant, as the long tables of flags all are.
    fn add(&mut self, node: Expression) -> Result<NodeId> {
        let nodes = &mut self.format.nodes;
        let constant = |id: NodeId| {
            if let Expression::Number(number) = nodes[id] { Some(number) } else { None }
        };
        let folded = match node {
            Expression::Cast(kind, operand) => {
                constant(operand).map(|number| Number::new(number.bits, kind))
            }
            Expression::Binary(operator, a, b) => {
                constant(a).zip(constant(b)).and_then(|(a, b)| a.apply(operator, b))
            }
            _ => None,
        };
        nodes.push(folded.map_or(node, Expression::Number))?;
        Ok(nodes.len() - 1)
    }

    fn list(&mut self, close: &str) -> Result<Option<NodeId>> {
        let (mut first, mut last) = (None, None);
        while close.is_empty() || !self.eat(close) {
            let item = self.expression(0)?;
            let cell = self.add(Expression::List(item, None))?;
            if let Some(Expression::List(_, rest)) =
                last.replace(cell).map(|last| &mut self.format.nodes[last])
            {
                *rest = Some(cell);
            }
            first.get_or_insert(cell);
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(first)
    }

    /// Reads operators that bind tighter than `floor`, and at 0 also `?:`.
    fn expression(&mut self, floor: u8) -> Result<NodeId> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(UNREADABLE);
        }
        let mut left = self.operand()?;
        while self.eat("[") {
            let index = self.expression(0)?;
            self.expect("]")?;
            left = self.add(Expression::Index(left, index))?;
        }
        while let Some(operator) = Operator::starting(self.rest).filter(|it| it.precedence > floor)
        {
            self.expect(operator.token)?;
            let right = self.expression(operator.precedence)?;
            left = self.add(Expression::Binary(operator, left, right))?;
        }
        if floor == 0 && self.eat("?") {
            let then = self.expression(0)?;
            self.expect(":")?;
            let otherwise = self.expression(0)?;
            left = self.add(Expression::Choice(left, then, otherwise))?;
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<NodeId> {
        // Each is a binary operator with a constant on its left.
        let prefixes = [("-", 0, "-"), ("!", 0, "=="), ("~", u64::MAX, "^")];
        if let Some((_, bits, binary)) = prefixes.into_iter().find(|(token, ..)| self.eat(token)) {
            let operator = Operator::starting(binary).ok_or(UNREADABLE)?;
            let left = self.add(Expression::Number(Number::new(bits, IntType::INT)))?;
            let right = self.expression(u8::MAX)?;
            return self.add(Expression::Binary(operator, left, right));
        }
        if self.eat("&") || self.eat("+") {
            return self.expression(u8::MAX);
        }
        if self.eat("{") {
            return self.list("}")?.map_or_else(|| self.add(Expression::Unknown), Ok);
        }
        if self.rest.starts_with('"') {
            return self.text();
        }
        if let [b'\'', character, b'\'', ..] = *self.rest.as_bytes() {
            self.rest = &self.rest[3..];
            return self.add(Expression::Number(Number::new(character.into(), IntType::INT)));
        }
        if !self.eat("(") {
            return self.named();
        }
        if let Some(name) = self.type_name() {
            let operand = self.expression(u8::MAX)?;
            let kind = IntType::named(name, self.format.long_size);
            return kind.map_or(Ok(operand), |kind| self.add(Expression::Cast(kind, operand)));
        }
        let inner = self.expression(0)?;
        self.expect(")")?;
        // Some macros expand to `(REC)->field`.
        if self.eat("->") { self.field() } else { Ok(inner) }
    }

    /// Reads a type and the parenthesis after it, if that is what comes next.
    fn type_name(&mut self) -> Option<&'a str> {
        let after =
            self.rest.trim_start_matches(|c| is_word(c) || c == ' ').trim_start_matches(['*', ' ']);
        let name = self.rest[..self.rest.len() - after.len()].trim_ascii();
        let after = after.strip_prefix(')')?.trim_ascii_start();
        let is_type = IntType::named(name, self.format.long_size).is_some()
            || name.ends_with("_t")
            || after.starts_with(|c| is_word(c) || matches!(c, '(' | '~'));
        (is_type && !name.starts_with(|c: char| c.is_ascii_digit())).then(|| {
            self.rest = after;
            name
        })
    }

    /// Reads string literals that follow each other.
    fn text(&mut self) -> Result<NodeId> {
        let mut text = Vec::new(self.format.nodes.heap());
        while self.eat("\"") {
            let mut bytes = self.rest.bytes();
            loop {
                text.push(match bytes.next().ok_or(UNREADABLE)? {
                    b'"' => break,
                    b'\\' => match bytes.next().ok_or(UNREADABLE)? {
                        b'n' => b'\n',
                        b't' => b'\t',
                        other => other,
                    },
                    other => other,
                })?;
            }
            self.rest = &self.rest[self.rest.len() - bytes.len()..];
        }
        let text = self.format.strings.intern(&text)?;
        self.add(Expression::Text(text))
    }

    fn field(&mut self) -> Result<NodeId> {
        let name = if self.eat("ent.pid") { "common_pid" } else { self.word() };
        let name = self.format.strings.find(name.as_bytes());
        let field = self.format.fields.iter().position(|field| Some(field.name) == name);
        self.add(field.map_or(Expression::Unknown, Expression::TraceField))
    }

    /// Reads a number, or whatever starts with a name.
    fn named(&mut self) -> Result<NodeId> {
        let word = self.word();
        let long_size = self.format.long_size;
        let node = match word {
            "" => return Err(UNREADABLE),
            "REC" if self.eat("->") => return self.field(),
            "false" | "true" => {
                Expression::Number(Number::new((word == "true").into(), IntType::INT))
            }
            _ if self.eat("(") => return self.call(word),
            _ => Number::parse(word, long_size).map_or(Expression::Unknown, Expression::Number),
        };
        self.add(node)
    }

    fn call(&mut self, name: &str) -> Result<NodeId> {
        let long = IntType { size: self.format.long_size, signed: false };
        if name == "sizeof"
            && let Some(name) = self.type_name()
        {
            let size =
                IntType::named(name, long.size).map(|kind| Number::new(kind.size.into(), long));
            return self.add(size.map_or(Expression::Unknown, Expression::Number));
        }
        let getter = name.strip_prefix("__get_").map(|name| name.trim_start_matches("rel_"));
        let arguments = if getter.is_some() || name == "__print_dynamic_array" {
            // These take a field by its bare name.
            let field = self.field()?;
            self.eat(",");
            let rest = self.list(")")?;
            Some(self.add(Expression::List(field, rest))?)
        } else {
            self.list(")")?
        };
        let function = match getter.unwrap_or(name.trim_end_matches("_u64")) {
            "str" | "dynamic_array" | "sockaddr" | "__builtin_expect" => {
                return self.format.items(arguments).next().ok_or(UNREADABLE);
            }
            "dynamic_array_len" | "sizeof" => Helper::Length,
            "bitmask" | "cpumask" => Helper::Bitmask,
            "__print_flags" => Helper::Flags,
            "__print_symbolic" => Helper::Symbolic,
            "__print_hex" => Helper::Hex,
            "__print_hex_str" => Helper::HexString,
            "__print_array" => Helper::Array,
            "__print_dynamic_array" => Helper::DynamicArray,
            _ => return self.add(Expression::Unknown),
        };
        self.add(Expression::Call(function, arguments))
    }
}
