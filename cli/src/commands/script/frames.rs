//! The text of frames. It is put together once for each frame, and copied from then on.

use std::ops::Range;

use perfcore_core::bytes::file_name;
use perfcore_core::collections::HashMap;
use perfcore_core::escape::Text;
use perfcore_core::machine::ThreadId;
use perfcore_core::module::{Frame, Level, ModuleKind};
use perfcore_core::resolve::{Namer, StackEntry};
use perfcore_core::{Heap, Result};

use super::fields::{Field, Fields};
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

/// A function at a frame: the symbol's own, or one that was inlined into it.
struct Layer {
    inlined_name: Option<Vec<u8>>,
    line: Option<String>,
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
        if !fields.has(Field::Stack) {
            out.address(b' ', entry.address.0);
        }
        let mut key = (namer.frame(thread, entry), fields.about_frames());
        // Walking frame pointers through code that has none gives endless addresses in no mapping.
        // They share one text, less its address.
        let mut skipped = 0;
        if key.0.module == namer.machine.unmapped(entry.level) {
            key.0.offset = 0;
            if fields.has(Field::Stack) {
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
        let (start, is_stack) = (self.text.buffer.len(), fields.has(Field::Stack));
        let (modules, layers) = (namer.machine.modules(), self.layers(namer, frame, fields)?);
        let found = if fields.has(Field::Symbol) { Some(namer.lookup(frame)?) } else { None };
        // As in perf, a stack shows a file's offsets, which stay the same from run to run.
        let address = if entry.level == Level::User { frame.offset } else { entry.address.0 };
        let out = &mut self.text;
        let ends_inlined = layers.last().is_none_or(|layer| layer.inlined_name.is_some());
        let own = ends_inlined.then_some(&Layer { inlined_name: None, line: None });
        for Layer { inlined_name, line } in layers.iter().chain(own) {
            if is_stack {
                out.address(b'\t', address);
            }
            if let Some(found) = found {
                let own_name =
                    found.symbol.map(|symbol| namer.symbolizer.name(symbol)).transpose()?;
                out.raw(" ").name(inlined_name.as_deref().or(own_name).unwrap_or(b"[unknown]"), 0);
                if found.symbol.is_some() && fields.has(Field::SymbolOffset) {
                    out.raw("+0x").number::<16>(found.offset, 0, b' ');
                }
            }
            if fields.has(Field::Dso) && inlined_name.is_none() {
                out.raw(" (").name(modules.path(frame.module), 0).raw(")");
            }
            match line {
                Some(line) => write!(out, "\n  {line}"),
                None if fields.has(Field::SourceLine)
                    && !matches!(modules[frame.module].kind, ModuleKind::Unmapped(_)) =>
                {
                    write!(out, "\n  {}[{:x}]", Text(modules.name(frame.module)), frame.offset);
                }
                None => {}
            }
            out.raw(if inlined_name.is_some() { " (inlined)" } else { "" });
            out.raw(if is_stack { "\n" } else { "" });
        }
        let range = start as u32..out.buffer.len() as u32;
        self.known.insert((frame, fields), range.clone())?;
        Ok(range)
    }

    /// Innermost first, as far as DWARF is asked and knows.
    fn layers(&self, namer: &mut Namer<'_>, frame: Frame, fields: Fields) -> Result<Vec<Layer>> {
        let shows_inlines =
            self.shows_inlines && fields.has(Field::Stack) && fields.has(Field::Symbol);
        let mut layers = Vec::new();
        if shows_inlines || fields.has(Field::SourceLine) {
            namer.symbolizer.locations(
                namer.locator,
                namer.machine.modules(),
                frame,
                &mut |location| {
                    let file = if self.shows_full_paths {
                        location.file
                    } else {
                        file_name(location.file)
                    };
                    let has_line = fields.has(Field::SourceLine) && !file.is_empty();
                    let is_inlined = location.is_inlined && shows_inlines;
                    if is_inlined && !location.function.is_empty()
                        || !is_inlined && (shows_inlines || layers.is_empty())
                    {
                        layers.push(Layer {
                            inlined_name: is_inlined.then(|| location.function.to_vec()),
                            line: has_line.then(|| format!("{}:{}", Text(file), location.line)),
                        });
                    }
                    Ok(())
                },
            )?;
        }
        Ok(layers)
    }
}
