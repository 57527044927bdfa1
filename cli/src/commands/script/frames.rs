//! The text of frames. It is put together once for each frame, and copied from then on.

use std::ops::Range;

use perfcore_core::collections::HashMap;
use perfcore_core::escape::Text;
use perfcore_core::machine::ThreadId;
use perfcore_core::module::{Frame, Level, ModuleKind};
use perfcore_core::profile::Detail;
use perfcore_core::resolve::{Namer, StackEntry};
use perfcore_core::{Heap, Result};

use super::fields::{Fields, ScriptField};
use crate::options::Arguments;
use crate::output::Lines;

/// A tab and 16 digits.
const ADDRESS_LEN: u32 = 17;

pub struct Frames {
    known: HashMap<(Frame, Fields), Range<u32>>,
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
            text: Lines::default(),
            most_bytes: heap.cache_size(),
            shows_inlines: arguments.switch("inline") != Some(false),
            shows_full_paths: arguments.has("full-source-path"),
        }
    }

    /// Writes the lines of one entry of a stack, or the end of a sample's only line.
    #[inline]
    pub fn write(
        &mut self,
        out: &mut Lines,
        namer: &mut Namer<'_>,
        thread: ThreadId,
        entry: StackEntry,
        fields: Fields,
    ) -> Result<()> {
        if !fields.has(ScriptField::Stack) {
            out.address(b' ', entry.address.0);
        }
        let mut key = (namer.frame(thread, entry), fields.about_frames());
        // Walking frame pointers through code that has none gives endless addresses in no mapping.
        // They share one text, less its address.
        let mut skipped = 0;
        if key.0.module == namer.machine.unmapped(entry.level) {
            key.0.offset = 0;
            if fields.has(ScriptField::Stack) {
                out.address(b'\t', entry.address.0);
                skipped = ADDRESS_LEN;
            }
        }
        let range = match self.known.get(&key) {
            Some(range) => range.start + skipped..range.end,
            None => self.add(namer, key, entry).map(|range| range.start + skipped..range.end)?,
        };
        out.buffer.extend_from_slice(&self.text.buffer[range.start as usize..range.end as usize]);
        Ok(())
    }

    #[inline(never)]
    fn add(
        &mut self,
        namer: &mut Namer<'_>,
        (frame, fields): (Frame, Fields),
        entry: StackEntry,
    ) -> Result<Range<u32>> {
        if self.text.buffer.len() > self.most_bytes {
            self.text.buffer.clear();
            self.known.clear();
        }
        let (start, is_stack) = (self.text.buffer.len(), fields.has(ScriptField::Stack));
        let modules = namer.machine.modules();
        let detail = Detail {
            inlines: self.shows_inlines && is_stack && fields.has(ScriptField::Symbol),
            lines: fields.has(ScriptField::SourceLine),
            full_paths: self.shows_full_paths,
        };
        let found = if fields.has(ScriptField::Symbol) { Some(namer.lookup(frame)?) } else { None };
        let symbol = found.and_then(|found| found.symbol);
        let own_name =
            symbol.map_or(Ok(&b"[unknown]"[..]), |id| namer.symbolizer.name(id))?.to_vec();
        // As in perf, a stack shows a file's offsets, which stay the same from run to run.
        let address = if entry.level == Level::User { frame.offset } else { entry.address.0 };
        let out = &mut self.text;
        namer.visit_functions(frame, detail, &mut |location| {
            if is_stack {
                out.address(b'\t', address);
            }
            if let Some(found) = found {
                out.raw(" ")
                    .name(if location.is_inlined { location.function } else { &own_name }, 0);
                if symbol.is_some() && fields.has(ScriptField::SymbolOffset) {
                    out.raw("+0x").number::<16>(found.offset, 0, b' ');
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
        let range = start as u32..out.buffer.len() as u32;
        self.known.insert((frame, fields), range.clone())?;
        Ok(range)
    }
}
