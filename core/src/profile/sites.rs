//! The functions and source lines behind a profile's frames. Each frame is named once, on demand.

use core::fmt;

use super::{FrameId, has_address};
use crate::bytes::file_name;
use crate::collections::{HashMap, Interner, StringId, Strings, Vec, index_type, next_index};
use crate::escape::Text;
use crate::module::{Frame, Level, ModuleId, ModuleKind};
use crate::resolve::Namer;
use crate::symbols::{Location, SymbolId};
use crate::{Heap, Result};

/// How much is found out about each frame. Anything beyond the default reads DWARF.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    /// Whether inlined functions are sites of their own.
    pub inlines: bool,
    /// Whether sites have a file and a line.
    pub lines: bool,
    /// Whether files keep their folders.
    pub full_paths: bool,
}

impl Namer<'_> {
    /// Visits the functions at a frame, innermost first, with as much as `detail` asks for. The
    /// last is the one that the others were inlined into. It is always visited, and takes its name
    /// from its symbol.
    pub fn visit_functions(
        &mut self,
        frame: Frame,
        Detail { inlines, lines, full_paths }: Detail,
        visit: &mut dyn FnMut(&Location<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut is_done = false;
        if inlines || lines {
            let modules = self.machine.modules();
            self.symbolizer.locations(self.locator, modules, frame, &mut |&location| {
                // Without inlines the line is still the innermost, where the time was spent.
                let is_inlined = location.is_inlined && inlines;
                if is_done || is_inlined && location.function.is_empty() {
                    return Ok(());
                }
                is_done = !is_inlined;
                let file = if full_paths { location.file } else { file_name(location.file) };
                let (file, line) = if lines { (file, location.line) } else { (&[][..], 0) };
                visit(&Location { is_inlined, file, line, ..location })
            })?;
        }
        if is_done { Ok(()) } else { visit(&Location::default()) }
    }
}

index_type! {
    /// A function's number in one [`Sites`].
    FunctionId
}

/// A function, or one address that has no name.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    /// The module in which it was first met.
    pub module: ModuleId,
    /// The privilege with which it runs.
    pub level: Level,
    /// Its symbol, or that of the function that it was inlined into.
    pub symbol: Option<SymbolId>,
    /// The symbol's address, or 0 if it was inlined or generated. With no symbol, the offset in the module.
    pub address: u64,
    /// Whether it was inlined.
    pub is_inlined: bool,
    /// Whether its symbol is only a [range](crate::symbols::Symbolizer::is_range).
    pub is_range: bool,
    /// Set once it is first asked for, since demangling is slow.
    name: Option<StringId>,
}

impl Function {
    /// Whether it has a name of its own, and not one that was made from its address.
    pub fn is_named(&self) -> bool {
        self.symbol.is_some() && !self.is_range
    }
}

/// What makes two functions the same: a file may be mapped as several modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Identity {
    address: u64,
    module_name: StringId,
    raw_name: StringId,
    level: Level,
    is_inlined: bool,
}

/// One function at one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// The function.
    pub function: FunctionId,
    /// The source file, or the empty string.
    pub file: StringId,
    /// The line, or 0.
    pub line: u32,
}

/// The names for the frames of one profile. It joins each frame with its functions: the one whose
/// symbol holds it, and those that were inlined there.
#[derive(Debug)]
pub struct Sites {
    detail: Detail,
    /// Whether a function of several builds or boots is one, as it is in a row of several files.
    pub(crate) joins_builds: bool,
    strings: Strings,
    identities: Interner<Identity>,
    functions: Vec<Function>,
    /// By a module, a name and a [rank](Sites::rank), the address of that function.
    ranks: HashMap<(u64, u32), u64>,
    by_symbol: Vec<Option<FunctionId>>,
    /// For each frame, its range of `sites`, which is empty until it is needed.
    by_frame: Vec<(u32, u32)>,
    sites: Vec<Site>,
}

impl Sites {
    /// No frame is named yet.
    pub fn new(heap: &Heap, detail: Detail) -> Self {
        Sites {
            detail,
            joins_builds: false,
            strings: Strings::new(heap),
            identities: Interner::new(heap),
            functions: Vec::new(heap),
            ranks: HashMap::new(heap),
            by_symbol: Vec::new(heap),
            by_frame: Vec::new(heap),
            sites: Vec::new(heap),
        }
    }

    /// Forgets every frame, and frees their memory.
    pub fn clear(&mut self) {
        *self =
            Sites { joins_builds: self.joins_builds, ..Sites::new(self.sites.heap(), self.detail) };
    }

    /// A frame's sites, innermost first. The last is the function that the others were inlined
    /// into, and is always there.
    #[inline]
    pub fn load(&mut self, namer: &mut Namer<'_>, id: FrameId, frame: Frame) -> Result<&[Site]> {
        if self.of(id).is_empty() {
            self.by_frame.resize(self.by_frame.len().max(id.index() + 1), (0, 0))?;
            let start = self.sites.len();
            self.add_sites(namer, frame).inspect_err(|_| self.sites.truncate(start))?;
            self.by_frame[id.index()] = (next_index(start)?, next_index(self.sites.len())?);
        }
        Ok(self.of(id))
    }

    /// The innermost and the outermost site of a frame that is not one of the profile's.
    #[cfg(feature = "drop-in")]
    pub(crate) fn ends(&mut self, namer: &mut Namer<'_>, frame: Frame) -> Result<[Site; 2]> {
        let start = self.sites.len();
        let ends = self
            .add_sites(namer, frame)
            .map(|()| [start, self.sites.len() - 1].map(|at| self.sites[at]));
        self.sites.truncate(start);
        ends
    }

    /// The sites of a frame that was loaded. Empty for any other.
    #[inline]
    pub fn of(&self, id: FrameId) -> &[Site] {
        let (start, end) = self.by_frame.get(id.index()).copied().unwrap_or_default();
        &self.sites[start as usize..end as usize]
    }

    fn add_sites(&mut self, namer: &mut Namer<'_>, frame: Frame) -> Result<()> {
        let host_id = self.function_of(namer, frame)?;
        let host = self.functions[host_id.index()];
        let module_name = namer.machine.modules()[frame.module].name;
        let detail = if host.symbol.is_some() { self.detail } else { Detail::default() };
        namer.visit_functions(frame, detail, &mut |location| {
            let file = self.strings.intern(location.file)?;
            let mut function = host_id;
            if location.is_inlined {
                let stable_name = self.strings.intern(location.function)?;
                // One function that is inlined in many places is still one function.
                let name = Some(stable_name);
                let inlined =
                    Function { address: 0, is_inlined: true, is_range: false, name, ..host };
                function = self.add_function((module_name, stable_name, 0), inlined)?;
            }
            self.sites.push(Site { function, file, line: location.line })
        })
    }

    fn function_of(&mut self, namer: &mut Namer<'_>, frame: Frame) -> Result<FunctionId> {
        let modules = namer.machine.modules();
        let module = &modules[frame.module];
        let symbol = if has_address(&frame) { namer.lookup(frame)?.symbol } else { None };
        let mut function = Function {
            module: frame.module,
            level: module.level(),
            symbol,
            address: frame.offset,
            is_inlined: false,
            is_range: symbol.is_some_and(|symbol| namer.symbolizer.is_range(symbol)),
            name: None,
        };
        let Some(symbol) = symbol else {
            if !has_address(&frame) {
                function.name = Some(self.strings.intern(b"[unknown]")?);
            }
            return self.add_function((module.name, StringId::EMPTY, frame.offset), function);
        };
        if let Some(&Some(known)) = self.by_symbol.get(symbol.index()) {
            return Ok(known);
        }
        self.by_symbol.resize(self.by_symbol.len().max(symbol.index() + 1), None)?;
        // A JIT moves a function and compiles it anew, so only its name tells it from others.
        let is_java = cfg!(feature = "java") && modules.name(frame.module).starts_with(b"[JIT ");
        if is_java || matches!(module.kind, ModuleKind::Generated(_)) {
            function.address = 0;
        } else {
            function.address = namer.symbolizer.address(symbol);
        }
        let raw_name = self.strings.intern(namer.symbolizer.raw_name(symbol))?;
        let place = match self.joins_builds {
            true => self.rank(frame.module, raw_name, function.address)?,
            false => function.address,
        };
        let id = self.add_function((module.name, raw_name, place), function)?;
        self.by_symbol[symbol.index()] = Some(id);
        Ok(id)
    }

    /// How many functions of a module that have this name were met before the one at `address`.
    /// Among several files that stands in for the address, which each build and each boot changes.
    fn rank(&mut self, module: ModuleId, name: StringId, address: u64) -> Result<u64> {
        const MOST_NAMESAKES: u32 = 64;
        let key = (module.index() as u64) << 32 | name.index() as u64;
        for rank in 0..MOST_NAMESAKES {
            if *self.ranks.get_or_insert((key, rank), address)? == address {
                return Ok(rank.into());
            }
        }
        Ok(address)
    }

    fn add_function(
        &mut self,
        (module_name, raw_name, address): (StringId, StringId, u64),
        function: Function,
    ) -> Result<FunctionId> {
        let Function { level, is_inlined, .. } = function;
        self.functions.reserve(1)?;
        let id = FunctionId(self.identities.intern(Identity {
            address,
            module_name,
            raw_name,
            level,
            is_inlined,
        })?);
        if id.index() == self.functions.len() {
            self.functions.push(function)?;
        }
        Ok(id)
    }

    /// What is known of a function.
    #[inline]
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    /// The name to show, or `None` for an address that has none. It gains its parameters once an
    /// overload has been named, so a view asks for all its names before it copies any.
    pub fn name(&mut self, namer: &mut Namer<'_>, id: FunctionId) -> Result<Option<&[u8]>> {
        self.stable_name(namer, id)?;
        let function = &mut self.functions[id.index()];
        if namer.symbolizer.has_overloads()
            && let (Some(name), Some(symbol)) = (&mut function.name, function.symbol)
        {
            *name = self.strings.intern(match function.is_inlined {
                true => namer.symbolizer.distinct_inlined(&self.strings[*name])?,
                false => namer.symbolizer.distinct_name(symbol)?,
            })?;
        }
        Ok(self.loaded_name(id))
    }

    /// The same for a stream, in which a function keeps the name that it first had.
    pub fn stable_name(&mut self, namer: &mut Namer<'_>, id: FunctionId) -> Result<Option<&[u8]>> {
        let function = &mut self.functions[id.index()];
        if let (None, Some(symbol)) = (function.name, function.symbol) {
            function.name = Some(self.strings.intern(namer.symbolizer.name(symbol)?)?);
        }
        Ok(self.loaded_name(id))
    }

    /// The same, once [`Sites::name`] has been called for the function.
    pub fn loaded_name(&self, id: FunctionId) -> Option<&[u8]> {
        self.functions[id.index()].name.map(|name| &self.strings[name])
    }

    /// That name, or else the address, safe for a terminal. `{:#}` gives an address all its digits.
    pub fn shown(&self, id: FunctionId) -> impl fmt::Display {
        ShownFunction(self.function(id), self.loaded_name(id))
    }

    /// The text of a site's file.
    pub fn text(&self, id: StringId) -> &[u8] {
        &self.strings[id]
    }
}

struct ShownFunction<'a>(&'a Function, Option<&'a [u8]>);

impl fmt::Display for ShownFunction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Some(name) if self.0.is_inlined => write!(f, "{} (inlined)", Text(name)),
            Some(name) => write!(f, "{}", Text(name)),
            None if f.alternate() => write!(f, "{:#018x}", self.0.address),
            None => write!(f, "{:#x}", self.0.address),
        }
    }
}
