//! Puts code, samples and source together.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use perfcore_core::escape::Text;
use perfcore_core::module::{Frame, ModuleId, ModuleKind};
use perfcore_core::profile::Weight;
use perfcore_core::resolve::Namer;
use perfcore_core::symbols::{Miss, SymbolId};
use perfcore_core::{AddressRole, Arch, Heap};
use perfcore_disasm::{Decoder, Syntax};

use super::binary::Binary;
use super::build_time::BuildTimes;
use super::code::disassemble;
use super::model::{Annotation, Name, Row, SourceLine};
use super::objdump::Objdump;
use super::references::References;
use super::samples::Sampled;
use super::sources::{SourceRoots, Sources};
use crate::failure::Result;
use crate::options::{Arguments, Flag};

/// The flags that [`Annotator::new`] reads, besides `--symfs`, `--buildid-dir` and `--demangle`.
pub const FLAGS: &[Flag] = &[
    Flag::new("source", "Show source lines between the instructions (default; or --no-source)"),
    Flag::new("prefix", "Look for source files under this folder").value("DIR"),
    Flag::new("prefix-strip", "With --prefix, drop the first N folders of their paths").value("N"),
    Flag::new("disassembler-style", "The syntax of x86: att (default) or intel")
        .short('M')
        .value("STYLE"),
    Flag::new("objdump", "Disassemble with this program instead").value("PATH"),
];

/// Bounds the memory that one symbol can claim. An interpreter's loop has about 100 kB.
const LARGEST_FUNCTION: u64 = 4 << 20;

/// Why a function cannot be annotated.
#[derive(Debug)]
pub struct Missing {
    /// Names the file, the cause and what to do. It is safe for a terminal.
    pub message: String,
    /// Whether such code often has no file, as the kernel and a JIT compiler's output do.
    pub is_usual: bool,
}

pub struct Annotator {
    heap: Heap,
    syntax: Syntax,
    objdump: Option<Objdump>,
    demangles: bool,
    shows_source: bool,
    /// Whether instructions get their lines even if no source is shown.
    pub needs_lines: bool,
    sources: Sources,
    build_times: BuildTimes,
    binaries: HashMap<ModuleId, std::result::Result<Binary, Miss>>,
}

impl Annotator {
    pub fn new(arguments: &Arguments, heap: &Heap) -> Result<Self> {
        let demangles = arguments.switch("demangle") != Some(false);
        let style = arguments.parsed::<String>("disassembler-style", "a style")?;
        let syntax = match style.as_deref() {
            Some("intel") => Syntax::Intel,
            Some(style) if style != "att" && !arguments.has("objdump") => {
                return Err(arguments.bad_value(
                    "disassembler-style",
                    style.as_bytes(),
                    "att or intel",
                ));
            }
            _ => Syntax::Att,
        };
        if arguments.has("prefix-strip") && !arguments.has("prefix") {
            return Err(arguments.wrong_call("--prefix-strip needs --prefix"));
        }
        let strip = arguments.parsed("prefix-strip", "a number")?.unwrap_or(0);
        Ok(Annotator {
            heap: heap.clone(),
            syntax,
            objdump: arguments.path("objdump").map(|program| Objdump { program, style, demangles }),
            demangles,
            shows_source: arguments.switch("source") != Some(false),
            needs_lines: false,
            sources: Sources::new(SourceRoots {
                prefix: arguments.path("prefix"),
                strip,
                symfs: arguments.path("symfs"),
            }),
            build_times: BuildTimes::new(arguments),
            binaries: HashMap::new(),
        })
    }

    /// One line about the source files that were not found, and one about those that are too new.
    pub fn source_warnings(&self) -> impl Iterator<Item = String> {
        let missing = self.sources.missing.describe().map(|files| {
            format!(
                "cannot read the source {files}; give --prefix and --prefix-strip, or --no-source"
            )
        });
        let newer = self.sources.newer.describe().map(|files| {
            format!(
                "the source is newer than the binary, so its lines may not match the code: {files}; \
                 build and record again, or give --prefix with the source of that build"
            )
        });
        missing.into_iter().chain(newer)
    }

    /// Annotates a function, with a column for each of `events`. It need have no hits.
    pub fn annotate(
        &mut self,
        namer: &mut Namer<'_>,
        function: &Sampled,
        events: Range<usize>,
    ) -> Result<std::result::Result<Annotation, Missing>> {
        let (modules, module) = (namer.machine.modules(), function.module);
        let kind = modules[module].kind;
        let missing = |cause: &dyn std::fmt::Display| {
            let message = format!("cannot annotate {}: {cause}", Text(modules.path(module)));
            Ok(Err(Missing { message, is_usual: !matches!(kind, ModuleKind::File(_)) }))
        };
        let symbol = match function.symbol {
            Ok(symbol) => symbol,
            Err(miss) => return missing(&explain(kind, miss)),
        };
        let binary = match self.binaries.entry(module) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Binary::open(
                &self.heap,
                namer,
                module,
                self.objdump.is_some(),
                &self.build_times,
            )?),
        };
        let binary = match binary {
            Ok(binary) => &*binary,
            Err(miss) => return missing(&explain(kind, *miss)),
        };
        let (start, size) = (namer.symbolizer.start(symbol), namer.symbolizer.size(symbol));
        if size > LARGEST_FUNCTION {
            return missing(&"it has a function of more than 4 MiB");
        }
        let address = binary.placement.address(start).map_or(u64::MAX, |address| address.0);
        let code = binary.read(&self.heap, namer, address, size.min(u64::MAX - address))?;
        if code.is_empty() {
            return missing(
                &"the file lacks the code of a function; give --symfs DIR with a whole copy",
            );
        }

        let decoder = match Decoder::new(binary.header.arch, self.syntax) {
            Err(error) if self.objdump.is_none() => {
                return missing(&format_args!("{error}, or give --objdump PATH"));
            }
            decoder => decoder.ok(),
        };
        // Data among x86 code puts a decoder out of step, and a sample shows where code does start.
        // That is not so in the kernel, which rewrites its own code.
        let mut starts = BTreeSet::new();
        if matches!((binary.header.arch, kind), (Arch::X86 | Arch::X86_64, ModuleKind::File(_))) {
            starts.extend(function.hits.iter().map(|hit| hit.offset as usize));
        }
        let references =
            References { heap: &self.heap, namer, binary, module, demangles: self.demangles };
        let mut instructions =
            disassemble(references, decoder, self.objdump.as_ref(), address, &code, &starts)?;
        instructions
            .iter_mut()
            .for_each(|instruction| instruction.weights.resize(events.len(), Weight::default()));

        let mut annotation = Annotation {
            name: namer.symbolizer.name(symbol)?.into(),
            module_name: modules.name(module).into(),
            module_path: modules.path(module).into(),
            section: binary
                .section_at(address)
                .map_or(b".text"[..].into(), |(_, name)| name.clone()),
            address,
            word_size: binary.header.word_size,
            totals: events.clone().map(|event| function.total(event)).collect(),
            events,
            instructions,
            rows: Vec::new(),
        };
        for (column, event) in annotation.events.clone().enumerate() {
            for (offset, weight) in function.hits_of(event) {
                let index = annotation.index_of(address.saturating_add(offset));
                annotation.instructions[index].weights[column] += weight;
            }
        }
        self.sources.start_function(binary.built);
        self.add_lines(namer, symbol, &mut annotation)?;
        Ok(Ok(annotation))
    }

    /// Gives the instructions their lines, and lays out the rows.
    fn add_lines(
        &mut self,
        namer: &mut Namer<'_>,
        symbol: SymbolId,
        annotation: &mut Annotation,
    ) -> Result<()> {
        let (module, start) = (namer.symbolizer.module(symbol), namer.symbolizer.start(symbol));
        let Annotation { name, address, instructions, rows, .. } = annotation;
        let (mut function, mut previous) = (name.clone(), None::<SourceLine>);
        rows.push(Row::Function(function.clone()));
        for (index, instruction) in instructions.iter_mut().enumerate() {
            let frame = Frame {
                module,
                offset: start.wrapping_add(instruction.address - *address),
                role: AddressRole::ProgramCounter,
            };
            let mut innermost: Option<Name> = None;
            if self.shows_source || self.needs_lines {
                namer.symbolizer.locations(
                    namer.locator,
                    namer.machine.modules(),
                    frame,
                    &mut |location| {
                        if innermost.is_none() && location.line != 0 && !location.file.is_empty() {
                            let same_file = previous
                                .as_ref()
                                .map(|line| &line.file)
                                .filter(|file| ***file == *location.file);
                            let file = same_file.cloned().unwrap_or_else(|| location.file.into());
                            instruction.line = Some(SourceLine { file, number: location.line });
                            innermost = Some(if location.is_inlined {
                                location.function.into()
                            } else {
                                name.clone()
                            });
                        }
                        Ok(())
                    },
                )?;
            }
            if let Some(inner) = innermost
                .filter(|inner| self.shows_source && *inner != function && !inner.is_empty())
            {
                function = inner;
                rows.push(Row::Function(function.clone()));
            }
            if let Some(line) = &instruction.line
                && previous.replace(line.clone()).as_ref() != Some(line)
                && self.shows_source
            {
                self.sources.add_rows(line, rows);
            }
            rows.push(Row::Instruction(index));
        }
        Ok(())
    }
}

fn explain(kind: ModuleKind, miss: Miss) -> String {
    match kind {
        ModuleKind::Kernel { .. } if miss == Miss::NotFound => {
            "its image was not found; give -k VMLINUX".to_owned()
        }
        ModuleKind::Anonymous { .. } | ModuleKind::KernelFunction => {
            "its code was made at run time, and is in no file".to_owned()
        }
        _ => miss.to_string(),
    }
}
