//! The `mapping.txt` in which ProGuard and R8 list the names that they have shortened.
//!
//! ```text
//! com.example.Cache -> a.b:                                a class
//!     int size -> a                                        a field
//!     1:4:void com.example.Log.note(int):20:23 -> b        inlined, at lines 1 to 4, into
//!     1:4:void clear():57 -> b                             this method
//!     void access$000() -> c
//!       # {"id":"com.android.tools.r8.synthesized"}        R8 added what is on the line above
//! ```

use super::{append, without_signature};
use crate::collections::{HashMap, StringId, Strings, Vec};
use crate::symbols::lines::{BYTE_ORDER_MARK, visit_lines};
use crate::{Error, Heap, Result, Source};

const WRONG: Error = Error::NotThisFormat("a ProGuard mapping");
const SYNTHESIZED: &[u8] = b"com.android.tools.r8.synthesized";
/// How many of the methods that share a short name are shown.
const MOST_SHOWN: usize = 3;

/// What a short name stands for.
#[derive(Clone, Copy, Debug, Default)]
struct Original {
    /// The latest first, and then empty strings. Only the types of their parameters tell methods
    /// with one short name apart, and a recording does not have those.
    names: [StringId; MOST_SHOWN + 1],
    is_synthesized: bool,
}

impl Original {
    fn new(name: StringId) -> Self {
        let mut original = Original::default();
        original.names[0] = name;
        original
    }
}

/// The empty string and a class's short name, or a class's original name and a method's short one.
type Key = (StringId, StringId);

/// The line that was read last. A comment may yet mark it, or the next line show that it was inlined.
#[derive(Clone, Copy)]
struct Line {
    key: Key,
    original: Original,
    /// The numbers of its lines in the shortened method, if it may be inlined code.
    inlined_at: Option<StringId>,
    /// The outermost method of the source that was inlined into it.
    callee: Option<Original>,
}

/// All the mapping files that were given.
#[derive(Debug)]
pub(crate) struct ProguardMapping {
    strings: Strings,
    originals: HashMap<Key, Original>,
}

impl ProguardMapping {
    pub fn new(heap: &Heap) -> Self {
        ProguardMapping { strings: Strings::new(heap), originals: HashMap::new(heap) }
    }

    pub fn is_empty(&self) -> bool {
        self.originals.is_empty()
    }

    /// Adds a file. If that is no mapping, `refused` is shown the first line that cannot be in one.
    pub fn add(&mut self, file: &dyn Source, refused: &mut dyn FnMut(&[u8])) -> Result<()> {
        let (mut class, mut last) = (StringId::EMPTY, None::<Line>);
        visit_lines(&self.strings.heap().clone(), file, &mut |text| {
            let added = self.add_line(text, &mut class, &mut last);
            if added == Err(WRONG) {
                refused(text);
            }
            added.map(|()| true)
        })?;
        self.keep(last)?;
        if class == StringId::EMPTY { Err(WRONG) } else { Ok(()) }
    }

    /// Takes a line of the members of `class`, or the line that starts another.
    #[cold]
    fn add_line(
        &mut self,
        text: &[u8],
        class: &mut StringId,
        last: &mut Option<Line>,
    ) -> Result<()> {
        // Files that were joined have the mark in the middle.
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        if matches!(text, [] | [b'#', ..]) {
            let is_mark = text.windows(SYNTHESIZED.len()).any(|part| part == SYNTHESIZED);
            last.iter_mut().for_each(|last| last.original.is_synthesized |= is_mark);
            return Ok(());
        }
        let arrow = text.windows(2).rposition(|pair| pair == b"->").unwrap_or(0);
        let (left, right) = (text[..arrow].trim_ascii(), text.get(arrow + 2..));
        let right = right.unwrap_or_default().trim_ascii();
        let is_word = |text: &[u8]| !text.is_empty() && !text.iter().any(u8::is_ascii_whitespace);
        let next = match right.strip_suffix(b":").map(<[u8]>::trim_ascii) {
            Some(short) if is_word(left) && is_word(short) => {
                *class = self.strings.intern(left)?;
                let key = (StringId::EMPTY, self.strings.intern(short)?);
                Some(Line { key, original: Original::new(*class), inlined_at: None, callee: None })
            }
            None if *class != StringId::EMPTY && !left.is_empty() && !right.is_empty() => {
                self.method(*class, (left, right), last)?
            }
            _ => return Err(WRONG),
        };
        self.keep(core::mem::replace(last, next))
    }

    /// A member's line, unless it is a field. It takes `last` if that was inlined into it.
    #[cold]
    fn method(
        &mut self,
        class: StringId,
        (left, short): (&[u8], &[u8]),
        last: &mut Option<Line>,
    ) -> Result<Option<Line>> {
        if !left.contains(&b'(') || without_signature(left).is_empty() {
            return Ok(None);
        }
        let key = (class, self.strings.intern(short)?);
        let numbers = left.iter().take_while(|byte| matches!(byte, b'0'..=b':')).count();
        let lines = Some(self.strings.intern(&left[..numbers])?).filter(|_| numbers != 0);
        let inlined = last.take_if(|it| lines.is_some() && (it.key, it.inlined_at) == (key, lines));
        let name = without_signature(left);
        let own = name.strip_prefix(&self.strings[class]).and_then(|it| it.strip_prefix(b"."));
        let name = own.filter(|own| !own.contains(&b'.')).unwrap_or(name);
        Ok(Some(Line {
            key,
            original: Original::new(self.strings.intern(name)?),
            // Inlined code also states its original lines, after the parameters.
            inlined_at: lines.filter(|_| !left.ends_with(b")")),
            callee: inlined.map(Line::best).filter(|it| !it.is_synthesized),
        }))
    }

    /// A later class replaces an earlier one. A method of the source goes before one that R8 added.
    #[cold]
    fn keep(&mut self, line: Option<Line>) -> Result<()> {
        let Some((key, new)) = line.map(|line| (line.key, line.best())) else { return Ok(()) };
        let known = self.originals.get_or_insert(key, new)?;
        if key.0 == StringId::EMPTY || known.is_synthesized && !new.is_synthesized {
            *known = new;
        } else if !new.is_synthesized {
            let at = known.names.iter().position(|&name| name == new.names[0]);
            known.names[..=at.unwrap_or(MOST_SHOWN)].rotate_right(1);
            known.names[0] = new.names[0];
        }
        Ok(())
    }

    /// The original of a name such as `a.b.c`, and whether R8 added the method.
    #[cold]
    pub fn original(&self, name: &[u8]) -> Result<Option<(Vec<u8>, bool)>> {
        let find = |scope, short| self.originals.get(&(scope, self.strings.find(short)?));
        let Some(dot) = name.iter().rposition(|&byte| byte == b'.') else { return Ok(None) };
        let Some(class) = find(StringId::EMPTY, &name[..dot]) else { return Ok(None) };
        let (mut text, class_name) = (Vec::new(self.strings.heap()), &self.strings[class.names[0]]);
        let Some(method) = find(class.names[0], &name[dot + 1..]) else {
            append(&mut text, &[class_name, &name[dot..]])?;
            return Ok(Some((text, class.is_synthesized)));
        };
        for (index, &name) in
            method.names.iter().take_while(|&&it| it != StringId::EMPTY).enumerate()
        {
            let name = &self.strings[name];
            let parts: [&[u8]; 3] = match index {
                // A method that was moved from another class comes with that one's name.
                0 if name.contains(&b'.') => [b"", b"", name],
                0 => [class_name, b".", name],
                1..MOST_SHOWN => [b"", b"|", name],
                _ => [b"", b"|", b"..."],
            };
            append(&mut text, &parts)?;
        }
        Ok(Some((text, method.is_synthesized)))
    }
}

impl Line {
    fn best(self) -> Original {
        self.callee.filter(|_| self.original.is_synthesized).unwrap_or(self.original)
    }
}
