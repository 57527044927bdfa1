//! Writes JSON as it is produced, without building it in memory.

use std::fmt::Display;
use std::io::{self, Write};

use perfcore_core::escape::JsonString;

/// Places commas and line breaks. Each item of an array gets a line of its own.
pub struct Json<'a> {
    out: &'a mut dyn Write,
    needs_comma: bool,
    in_array: bool,
    indent: usize,
}

type Body<'f, 'a> = &'f mut dyn FnMut(&mut Json<'a>) -> io::Result<()>;

impl<'a> Json<'a> {
    /// Writes one object, whose fields `body` writes, and a newline.
    pub fn document(out: &'a mut dyn Write, body: Body<'_, 'a>) -> io::Result<()> {
        let mut json = Json { out, needs_comma: false, in_array: false, indent: 0 };
        json.object(body)?;
        writeln!(json.out)
    }

    fn start_value(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.needs_comma, true) {
            self.out.write_all(if self.in_array { b"," } else { b", " })?;
        }
        if self.in_array { write!(self.out, "\n{:1$}", "", self.indent) } else { Ok(()) }
    }

    /// Starts a field. Its value must follow.
    pub fn key(&mut self, key: &str) -> io::Result<&mut Self> {
        self.start_value()?;
        self.needs_comma = false;
        write!(self.out, "{}: ", JsonString(key.as_bytes()))?;
        Ok(self)
    }

    /// An integer, a finite float, a boolean or `"null"`, as it displays.
    pub fn literal(&mut self, value: impl Display) -> io::Result<()> {
        self.start_value()?;
        write!(self.out, "{value}")
    }

    pub fn string(&mut self, text: impl AsRef<[u8]>) -> io::Result<()> {
        self.literal(JsonString(text.as_ref()))
    }

    pub fn object(&mut self, body: Body<'_, 'a>) -> io::Result<()> {
        self.nested(false, body)
    }

    /// An array with one value for each item, which `write_item` writes.
    pub fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write_item: impl FnMut(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut items = items.into_iter();
        self.nested(true, &mut |json| items.try_for_each(|item| write_item(json, item)))
    }

    fn nested(&mut self, is_array: bool, body: Body<'_, 'a>) -> io::Result<()> {
        self.start_value()?;
        self.out.write_all(if is_array { b"[" } else { b"{" })?;
        let outer = (self.in_array, self.indent);
        (self.needs_comma, self.in_array) = (false, is_array);
        self.indent += if is_array { 2 } else { 0 };
        body(self)?;
        (self.in_array, self.indent) = outer;
        self.needs_comma = true;
        self.out.write_all(if is_array { b"]" } else { b"}" })
    }
}
