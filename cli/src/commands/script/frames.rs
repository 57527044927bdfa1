//! The text of frames. It is put together once for each frame, and copied from then on.

use perfcore_core::collections::HashMap;
use perfcore_core::escape::Text;
use perfcore_core::machine::ThreadId;
use perfcore_core::module::{Frame, Level, ModuleKind};
use perfcore_core::profile::Detail;
use perfcore_core::resolve::{Namer, StackEntry};
use perfcore_core::symbols::Lookup;
use perfcore_core::{Heap, Result};

use super::fields::{Fields, ScriptField};
use crate::options::Arguments;
use crate::output::Lines;

/// Where the text of a frame is, without the address that starts its first line in a stack.
#[derive(Clone, Copy)]
struct FrameText {
    start: u32,
    end: u32,
    /// Where `offset` goes, if the frames of a function share one text. Otherwise 0.
    gap: u32,
    offset: u32,
}

pub struct Frames {
    known: HashMap<(Frame, Fields), FrameText>,
    /// By symbol, the text that its frames share where neither lines nor inlined functions are shown.
    of_functions: Vec<Option<(Fields, FrameText)>>,
    text: Lines,
    /// The cache starts afresh at this size, so that memory does not follow the recording.
    most_bytes: usize,
    shows_inlines: bool,
    shows_full_paths: bool,
}

impl Frames {
    pub fn new(heap: &Heap, arguments: &Arguments) -> Self {
        Frames {
            known: HashMap::new(heap),
            of_functions: Vec::new(),
            text: Lines::default(),
            most_bytes: heap.cache_size(),
            shows_inlines: arguments.switch("inline") != Some(false),
            shows_full_paths: arguments.has("full-source-path"),
        }
    }

    /// Writes the lines of a stack, or the end of a sample's only line.
    pub fn write(
        &mut self,
        out: &mut Lines,
        namer: &mut Namer<'_>,
        thread: ThreadId,
        entries: &[StackEntry],
        fields: Fields,
    ) -> Result<()> {
        let (is_stack, fields) = (fields.has(ScriptField::Stack), fields.about_frames());
        let mut unmapped = None;
        for &entry in entries {
            let mut address = entry.address.0;
            // Walking frame pointers through code that has none gives endless addresses in no mapping.
            let text = match unmapped {
                Some(text) if namer.is_surely_unmapped(thread, entry) => text,
                _ => {
                    let mut frame = namer.frame(thread, entry);
                    // As in perf, a stack shows a file's offsets, which stay the same from run to run.
                    if is_stack && entry.level == Level::User {
                        address = frame.offset;
                    }
                    let is_unmapped = frame.module == namer.machine.unmapped(entry.level);
                    frame.offset = if is_unmapped { 0 } else { frame.offset };
                    let text = match self.known.get(&(frame, fields)) {
                        Some(&text) => text,
                        None => self.add(namer, (frame, fields), address)?,
                    };
                    unmapped = (is_unmapped && entry.level == Level::User).then_some(text);
                    text
                }
            };
            out.address(if is_stack { b'\t' } else { b' ' }, address);
            let mut start = text.start as usize;
            if text.gap != 0 {
                out.bytes(&self.text.buffer[start..text.gap as usize]);
                out.number::<16>(text.offset.into(), 0, b' ');
                start = text.gap as usize;
            }
            out.bytes(&self.text.buffer[start..text.end as usize]);
        }
        Ok(())
    }

    #[inline(never)]
    fn add(
        &mut self,
        namer: &mut Namer<'_>,
        (frame, fields): (Frame, Fields),
        address: u64,
    ) -> Result<FrameText> {
        const ENTRY_SIZE: usize = 48;
        if self.text.buffer.len() + ENTRY_SIZE * self.known.len() > self.most_bytes {
            self.text.buffer.clear();
            self.known.clear();
            self.of_functions.clear();
        }
        let (is_stack, serial) = (fields.has(ScriptField::Stack), namer.symbolizer.name_serial());
        let detail = Detail {
            inlines: self.shows_inlines && is_stack && fields.has(ScriptField::Symbol),
            lines: fields.has(ScriptField::SourceLine),
            full_paths: self.shows_full_paths,
        };
        let found = if fields.has(ScriptField::Symbol) { Some(namer.lookup(frame)?) } else { None };
        let shared = found.filter(|_| !detail.inlines && !detail.lines);
        let shared = shared.and_then(|it| Some((it.symbol?.index(), it.offset.try_into().ok()?)));
        let text = match shared {
            Some((symbol, offset)) => {
                self.of_functions.resize(self.of_functions.len().max(symbol + 1), None);
                let text = match self.of_functions[symbol] {
                    Some((known, text)) if known == fields => text,
                    _ => self.format(namer, (frame, fields, detail), found, None)?,
                };
                self.of_functions[symbol] = Some((fields, text));
                FrameText { offset, ..text }
            }
            None => self.format(namer, (frame, fields, detail), found, Some(address))?,
        };
        // This function has taken its name from another.
        if namer.symbolizer.name_serial() != serial {
            self.known.clear();
            self.of_functions.clear();
        }
        self.known.insert((frame, fields), text).map(|_| text)
    }

    /// Without an `address`, the text serves any frame of the function.
    fn format(
        &mut self,
        namer: &mut Namer<'_>,
        (frame, fields, detail): (Frame, Fields, Detail),
        found: Option<Lookup>,
        address: Option<u64>,
    ) -> Result<FrameText> {
        let (modules, is_stack) = (namer.machine.modules(), fields.has(ScriptField::Stack));
        let symbol = found.and_then(|found| found.symbol);
        let own_name =
            symbol.map_or(Ok(&b"[unknown]"[..]), |id| namer.symbolizer.name(id))?.to_vec();
        let out = &mut self.text;
        let (start, mut gap, mut is_first) = (out.buffer.len() as u32, 0, true);
        namer.visit_functions(frame, detail, &mut |location| {
            if !std::mem::take(&mut is_first) {
                out.address(b'\t', address.unwrap_or(0));
            }
            if let Some(found) = found {
                out.raw(" ")
                    .name(if location.is_inlined { location.function } else { &own_name }, 0);
                if symbol.is_some() && fields.has(ScriptField::SymbolOffset) {
                    out.raw("+0x");
                    match address {
                        Some(_) => _ = out.number::<16>(found.offset, 0, b' '),
                        None => gap = out.buffer.len() as u32,
                    }
                }
            }
            if fields.has(ScriptField::Dso) && !location.is_inlined {
                out.raw(" (").name(modules.path(frame.module), 0).raw(")");
            }
            if !location.file.is_empty() {
                write!(out, "\n  {}:{}", Text(location.file), location.line);
            } else if detail.lines && !matches!(modules[frame.module].kind, ModuleKind::Unmapped(_))
            {
                write!(out, "\n  {}[{:x}]", Text(modules.name(frame.module)), frame.offset);
            }
            out.raw(if location.is_inlined { " (inlined)" } else { "" });
            out.raw(if is_stack { "\n" } else { "" });
            Ok(())
        })?;
        Ok(FrameText { start, end: out.buffer.len() as u32, gap, offset: 0 })
    }
}
