//! Shows the stacks of Android's Java as simpleperf does.
//!
//! ```text
//! recorded, innermost first                     shown
//!   Runtime_gc                  libart.so         Runtime_gc     the callee of a JNI trampoline stays
//!   art_jni_trampoline          boot.oat
//!   art_quick_invoke_stub       libart.so
//!   app.Main.step               JIT cache         app.Main.step  as if it were interpreted
//!   ExecuteMterpImpl            libart.so
//!   app.Main.run                base.apk          app.Main.run
//!   art::Thread::CreateCallback libart.so
//!   __pthread_start             libc.so           __pthread_start
//! ```

use super::observer::callers_of;
use super::{Namer, StackEntry};
use crate::collections::Vec;
use crate::machine::ThreadId;
use crate::module::{Frame, Level};
use crate::symbols::{CodeKind, SymbolId};
use crate::{AddressRole, Error, Heap, Result};

#[derive(Clone, Copy)]
struct JavaFrame {
    entry: StackEntry,
    frame: Frame,
    kind: CodeKind,
    is_hidden: bool,
    is_trampoline: bool,
}

/// Rewrites one stack at a time.
pub(crate) struct JavaStacks {
    /// Whether the query asks for that.
    pub is_wanted: bool,
    /// Whether the recording also has Java.
    pub is_active: bool,
    /// The most frames that are shown. All are read, since a caller decides whether its callee is.
    pub depth: usize,
    frames: Vec<JavaFrame>,
    shown: Vec<StackEntry>,
}

impl JavaStacks {
    pub fn new(heap: &Heap) -> Self {
        let (frames, shown) = (Vec::new(heap), Vec::new(heap));
        JavaStacks { is_wanted: false, is_active: false, depth: 0, frames, shown }
    }

    /// What stands for a sample's instruction and its stack.
    #[cold]
    #[inline(never)]
    pub fn rewrite(
        &mut self,
        namer: &mut Namer<'_>,
        thread: ThreadId,
        (top, stack): (StackEntry, &[StackEntry]),
    ) -> Result<(StackEntry, &[StackEntry])> {
        let callers = callers_of(top, stack);
        self.frames.clear();
        for mut entry in core::iter::once(top).chain(callers.iter().copied()) {
            let module = frame_of(namer, thread, entry).module;
            let kind = namer.symbolizer.code_kind(namer.machine.modules(), module)?;
            // An interpreted caller is at its call, which may be the method's first instruction.
            if kind == CodeKind::Interpreted {
                entry.role = AddressRole::ProgramCounter;
            }
            let frame = frame_of(namer, thread, entry);
            self.frames.push(JavaFrame {
                entry,
                frame,
                kind,
                is_hidden: false,
                is_trampoline: false,
            })?;
        }
        if !namer.symbolizer.java.shows_art_frames {
            self.hide_runtime(namer)?;
        }
        self.shown.clear();
        for at in 0..self.frames.len() {
            if let Some(entry) = self.shown_as(namer, thread, at)? {
                self.shown.push(entry)?;
            }
        }
        let top = self.shown.first().copied().unwrap_or(top);
        // A callchain need not start with the sampled instruction.
        let shown = self.shown.get(usize::from(callers.len() == stack.len())..).unwrap_or_default();
        Ok((top, &shown[..shown.len().min(self.depth)]))
    }

    /// Drops each run of ART's frames that calls a Java method or is called by one.
    fn hide_runtime(&mut self, namer: &mut Namer<'_>) -> Result<()> {
        let frames = &mut self.frames[..];
        for at in 0..frames.len() {
            if is_java(frames[at].kind) {
                hide_run(namer, frames, at, -1)?;
                hide_run(namer, frames, at, 1)?;
            }
        }
        // What a trampoline calls is a native method of the program, even if ART implements it.
        for at in 1..frames.len() {
            frames[at - 1].is_hidden &= !frames[at].is_trampoline;
        }
        self.frames.retain(|frame| !frame.is_hidden);
        Ok(())
    }

    /// The entry to show for a frame, if any.
    fn shown_as(
        &self,
        namer: &mut Namer<'_>,
        thread: ThreadId,
        at: usize,
    ) -> Result<Option<StackEntry>> {
        let JavaFrame { mut entry, mut frame, kind, .. } = self.frames[at];
        if kind == CodeKind::Jit {
            let bytecode =
                match namer.symbolizer.bytecode_of(namer.locator, namer.machine, thread, frame) {
                    Err(Error::OutOfMemory) if self.shown.heap().is_limited() => None,
                    found => found?,
                };
            if let Some(address) = bytecode {
                entry = StackEntry::exact(address.0, Level::User);
                frame = frame_of(namer, thread, entry);
                // A method that moves on to its compiled code has not called itself.
                if let Some(caller) = self.frames.get(at + 1)
                    && caller.frame.module == frame.module
                    && symbol_of(namer, caller.frame)? == symbol_of(namer, frame)?
                {
                    return Ok(None);
                }
            }
        }
        let is_hidden = namer.symbolizer.java.hides_synthesized
            && (is_java(kind) || kind == CodeKind::Compiled)
            && symbol_of(namer, frame)?.is_some_and(|it| namer.symbolizer.is_synthesized(it));
        Ok((!is_hidden).then_some(entry))
    }
}

/// One copy of what is inlined elsewhere, to save room.
#[inline(never)]
fn frame_of(namer: &Namer<'_>, thread: ThreadId, entry: StackEntry) -> Frame {
    namer.frame(thread, entry)
}

#[inline(never)]
fn symbol_of(namer: &mut Namer<'_>, frame: Frame) -> Result<Option<SymbolId>> {
    Ok(namer.lookup(frame)?.symbol)
}

/// Code that was compiled ahead of time does not count, as in simpleperf.
fn is_java(kind: CodeKind) -> bool {
    matches!(kind, CodeKind::Interpreted | CodeKind::Jit)
}

/// Hides the frames on one side of `at`, for as long as they are ART's.
fn hide_run(
    namer: &mut Namer<'_>,
    frames: &mut [JavaFrame],
    mut at: usize,
    step: isize,
) -> Result<()> {
    while let Some(it) = frames.get_mut(at.wrapping_add_signed(step))
        && !it.is_hidden
        && !is_java(it.kind)
        && it.entry.level == Level::User
    {
        at = at.wrapping_add_signed(step);
        let symbol = symbol_of(namer, it.frame)?;
        it.is_trampoline =
            symbol.is_some_and(|id| namer.symbolizer.raw_name(id).ends_with(b"jni_trampoline"));
        it.is_hidden = it.is_trampoline || it.kind == CodeKind::Runtime;
        if !it.is_hidden {
            break;
        }
    }
    Ok(())
}
