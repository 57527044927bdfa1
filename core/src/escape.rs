//! Keeps untrusted names plain text in each kind of output.
//!
//! A byte that is not UTF-8 is shown as `\xNN` everywhere, so that no name is cut short and
//! different names stay different.

use core::fmt::{self, Write};

/// Writes `name`, with `replace` writing each character for which `is_special` holds.
pub fn write_escaped(
    out: &mut dyn Write,
    name: &[u8],
    is_special: impl Fn(char) -> bool,
    replace: impl Fn(&mut dyn Write, char) -> fmt::Result,
) -> fmt::Result {
    for chunk in name.utf8_chunks() {
        let mut rest = chunk.valid();
        while let Some((at, special)) = rest.char_indices().find(|&(_, c)| is_special(c)) {
            out.write_str(&rest[..at])?;
            replace(out, special)?;
            rest = &rest[at + special.len_utf8()..];
        }
        out.write_str(rest)?;
        for byte in chunk.invalid() {
            if is_special('\\') { replace(out, '\\') } else { out.write_char('\\') }?;
            write!(out, "x{byte:02x}")?;
        }
    }
    Ok(())
}

/// Whether a terminal would act on `c`, or let it reorder or break the line.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes a character as an escape such as `\n` or `\x1b`.
pub fn write_visibly(out: &mut dyn Write, c: char) -> fmt::Result {
    match c {
        '\n' => out.write_str("\\n"),
        '\r' => out.write_str("\\r"),
        '\t' => out.write_str("\\t"),
        '\0'..='\x7f' => write!(out, "\\x{:02x}", u32::from(c)),
        _ => write!(out, "\\u{{{:x}}}", u32::from(c)),
    }
}

/// A name from a recording, which may be any bytes.
///
/// It displays on one line, with escapes such as `\x1b` for whatever a terminal would act on. It
/// honours a width and an alignment, as `{:>16}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text<'a>(pub &'a [u8]);

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == other.as_bytes()
    }
}

#[doc(hidden)]
impl Text<'_> {
    /// Whether the name is shown exactly as it is, one column for each byte.
    #[inline]
    pub fn is_plain(&self) -> bool {
        // No early exit, so that the loop is vectorised.
        self.0.iter().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'))
    }

    /// The number of characters shown.
    pub fn width(&self) -> usize {
        struct Count(usize);
        impl Write for Count {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0 += text.chars().count();
                Ok(())
            }
        }
        if self.is_plain() {
            return self.0.len();
        }
        let mut count = Count(0);
        write_escaped(&mut count, self.0, is_unprintable, write_visibly).map_or(0, |()| count.0)
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.width().is_none()
            && self.is_plain()
            && let Ok(plain) = str::from_utf8(self.0)
        {
            return f.write_str(plain);
        }
        let padding = f.width().map_or(0, |width| width.saturating_sub(self.width()));
        let before = if f.align() == Some(fmt::Alignment::Right) { padding } else { 0 };
        (0..before).try_for_each(|_| f.write_char(' '))?;
        write_escaped(f, self.0, is_unprintable, write_visibly)?;
        (before..padding).try_for_each(|_| f.write_char(' '))
    }
}

/// Shows text among separated columns, with a `'` wherever a spreadsheet could start a formula.
///
/// A spreadsheet may split lines at commas or semicolons whatever the separator is, and may drop
/// blanks and quotes from the start of a cell.
#[derive(Clone, Copy, Debug)]
pub struct NoFormula<'a> {
    /// A cell or whole lines, whose names have passed through [`Text`] and so hold no tab or CR.
    pub text: &'a str,
    /// What stands between the columns.
    pub separator: &'a str,
}

impl fmt::Display for NoFormula<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.separator.starts_with('\'') { '.' } else { '\'' };
        let mut starts_cell = true;
        for (at, c) in self.text.char_indices() {
            starts_cell |= self.text[..at].ends_with(self.separator);
            // East Asian editions also take the full-width forms.
            let is_formula = matches!(c, '=' | '+' | '-' | '@' | '＝' | '＋' | '－' | '＠');
            // A quote that opens a cell would swallow the rows up to the next one.
            if starts_cell && is_formula || at == 0 && c == '"' {
                f.write_char(mark)?;
            }
            f.write_char(c)?;
            let is_dropped = c.is_whitespace() || matches!(c, '"' | '\u{feff}');
            starts_cell = matches!(c, ',' | ';' | '\n') || starts_cell && is_dropped;
        }
        Ok(())
    }
}

/// Shows a name as a JSON string, with its quotes. It is also safe inside an HTML `<script>`.
#[derive(Clone, Copy, Debug)]
pub struct JsonString<'a>(pub &'a [u8]);

impl fmt::Display for JsonString<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_special = |c| matches!(c, '"' | '\\' | '<') || is_unprintable(c);
        f.write_char('"')?;
        write_escaped(f, self.0, is_special, |out, c| match c {
            '"' | '\\' => write!(out, "\\{c}"),
            _ => write!(out, "\\u{:04x}", u32::from(c)),
        })?;
        f.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::format;

    #[test]
    fn a_terminal_gets_no_control_character() {
        let name = Text(b"a\x1b[2J\n\xff\xc2\x9b\xc3\xa9");
        assert_eq!(format!("{name}"), r"a\x1b[2J\n\xff\u{9b}é");
        assert_eq!(format!("{:>6}|{:<5}|", Text(b"a\n"), Text("é".as_bytes())), r"   a\n|é    |");
    }

    #[test]
    fn no_cell_starts_a_formula() {
        for (text, separator, shown) in [
            ("=1+1", ",", "'=1+1"),
            ("\"a", ",", "'\"a"),
            (" \"\u{a0}@a", ",", " \"\u{a0}'@a"),
            ("a,+b; -c::＝d\n--e", "::", "a,'+b; '-c::'＝d\n'--e"),
            ("=a'=b", "'", ".=a'.=b"),
            ("cpu/event=1,umask=2/ a-b", ",", "cpu/event=1,umask=2/ a-b"),
        ] {
            assert_eq!(format!("{}", NoFormula { text, separator }), shown);
        }
    }

    #[test]
    fn json_strings_carry_any_bytes() {
        let shown = format!("{}", JsonString(b"\"\\\n</script>\xff"));
        assert_eq!(shown, r#""\"\\\u000a\u003c/script>\\xff""#);
    }
}
