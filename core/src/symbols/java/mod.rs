//! Java in Android's runtime, ART: which modules hold it, and what its methods are called.

// What runs once for a file or a symbol is marked `#[cold]`, which keeps its code small.

mod dex;
mod load;
mod methods;
mod proguard;

use super::{SymbolId, Symbolizer};
use crate::collections::Vec;
use crate::module::{ModuleId, Modules, jit_cache_name};
use crate::{Heap, Result};
use methods::DexMethods;
use proguard::ProguardMapping;

/// Ends the name of code that several methods share. ART writes it for compiled code.
const SHARED: &[u8] = b" [DEDUPED]";

/// What a module's code is to ART.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CodeKind {
    /// The bytecode of a dex file. simpleperf adds a frame for each method that is interpreted.
    Interpreted,
    /// Methods that were compiled as the app ran.
    Jit,
    /// Methods that were compiled ahead of time.
    Compiled,
    /// ART's own library, which has the interpreter.
    Runtime,
    Native,
}

/// What the user has chosen. It outlasts a recording.
#[derive(Debug)]
pub(crate) struct JavaOptions {
    pub shows_art_frames: bool,
    pub hides_synthesized: bool,
    pub mapping: ProguardMapping,
}

impl JavaOptions {
    pub fn new(heap: &Heap) -> Self {
        let mapping = ProguardMapping::new(heap);
        JavaOptions { shows_art_frames: false, hides_synthesized: false, mapping }
    }
}

/// What has been worked out about the modules, and can be again.
#[derive(Debug)]
pub(super) struct JavaCache {
    /// By the number of each module.
    kinds: Vec<CodeKind>,
    methods: DexMethods,
}

impl JavaCache {
    pub fn new(heap: &Heap) -> Self {
        JavaCache { kinds: Vec::new(heap), methods: DexMethods::new(heap) }
    }
}

/// What the ProGuard mapping has made of a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Retraced {
    NotYet,
    Done,
    /// It is a method that R8 added, and that the source does not have.
    Synthesized,
}

impl Symbolizer {
    /// Whether the recording has tables for interpreted or JIT-compiled Java.
    pub(crate) fn has_java(&self) -> bool {
        self.recorded.has_java
    }

    pub(crate) fn code_kind(&mut self, modules: &Modules, id: ModuleId) -> Result<CodeKind> {
        for next in self.java_cache.kinds.len()..=id.index() {
            let (next, path) = (ModuleId(next as u32), modules.path(ModuleId(next as u32)));
            let ends_in = |endings: &[&[u8]]| endings.iter().any(|it| path.ends_with(it));
            self.java_cache.kinds.push(match () {
                () if self.recorded.dex_file(modules, next).is_some() => CodeKind::Interpreted,
                () if jit_cache_name(path).is_some() => CodeKind::Jit,
                () if ends_in(&[b".odex", b".oat", b".dex"]) => CodeKind::Compiled,
                () if ends_in(&[b"/libart.so", b"/libartd.so"]) => CodeKind::Runtime,
                () => CodeKind::Native,
            })?;
        }
        Ok(self.java_cache.kinds[id.index()])
    }

    /// Gives a Java method the name that it had in its source, if the mapping knows that.
    pub(super) fn retrace(&mut self, modules: &Modules, id: SymbolId) -> Result<()> {
        let is_done = self.java.mapping.is_empty()
            || self.sampled.symbols[id.index()].retraced != Retraced::NotYet;
        if is_done { Ok(()) } else { self.retrace_new(modules, id) }
    }

    #[cold]
    fn retrace_new(&mut self, modules: &Modules, id: SymbolId) -> Result<()> {
        if let CodeKind::Runtime | CodeKind::Native = self.code_kind(modules, self.module(id))? {
            self.sampled.symbols[id.index()].retraced = Retraced::Done;
            return Ok(());
        }
        let stored = self.raw_name(id);
        let (name, mark) = stored.strip_suffix(SHARED).map_or((stored, &[][..]), |it| (it, SHARED));
        let original = self.java.mapping.original(without_signature(name))?;
        let symbol = &mut self.sampled.symbols[id.index()];
        let mut retraced = Retraced::Done;
        if let Some((mut name, is_synthesized)) = original {
            append(&mut name, &[mark])?;
            symbol.raw_name = self.sampled.names.strings.intern(&name)?;
            retraced = if is_synthesized { Retraced::Synthesized } else { retraced };
        }
        symbol.retraced = retraced;
        Ok(())
    }

    /// Whether the mapping says that R8 added this method.
    pub(crate) fn is_synthesized(&self, id: SymbolId) -> bool {
        self.sampled.symbols[id.index()].retraced == Retraced::Synthesized
    }
}

#[inline(never)]
fn append(text: &mut Vec<u8>, parts: &[&[u8]]) -> Result<()> {
    parts.iter().try_for_each(|part| text.extend_from_slice(part))
}

/// `a.B.run` for `void a.B.run(int)`, as some versions of ART name compiled methods.
#[inline(never)]
fn without_signature(name: &[u8]) -> &[u8] {
    let Some(end) = name.iter().position(|&byte| byte == b'(') else { return name };
    name[..end].rsplit(u8::is_ascii_whitespace).next().unwrap_or(name)
}
