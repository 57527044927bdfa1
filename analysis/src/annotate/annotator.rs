//! Puts code, samples and source together.

use std::collections::{BTreeSet, HashMap, hash_map};
use std::ops::Range;

use perfcore_core::Error::OutOfMemory;
use perfcore_core::module::{Frame, ModuleId, ModuleKind};
use perfcore_core::profile::{View, Weight};
use perfcore_core::resolve::Namer;
use perfcore_core::session::NoCode;
use perfcore_core::symbols::Miss;
use perfcore_core::{AddressRole, Arch};
use perfcore_disasm::{Decoder, Syntax};
use perfcore_linux::locate;

use super::binary::CodeFile;
use super::code::disassemble;
use super::gaps::{CodeGaps, Skipped};
use super::references::References;
use super::samples::{FunctionSamples, SampledFunction, StartFunction};
use super::sources::Sources;
use super::{AnnotateOptions, Annotation, Name, SourceLine};
use crate::{Error, Query, Recording, Result};

/// Bounds the memory that one symbol can claim. An interpreter's loop has about 100 kB.
const LARGEST_FUNCTION: u64 = 4 << 20;

/// Makes annotations. It joins a function's samples with its code, which it reads from the module's
/// file, and with its source. It keeps those files for the next function.
pub struct Annotator {
    pub options: AnnotateOptions,
    pub gaps: CodeGaps,
    /// The modules whose missing file gets a message from here, and so none about names.
    pub(super) absent: Vec<ModuleId>,
    has_annotated: bool,
    files: locate::Options,
    sources: Sources,
    binaries: HashMap<ModuleId, std::result::Result<CodeFile, Miss>>,
}

impl Annotator {
    pub fn new(options: &AnnotateOptions, files: &locate::Options) -> Self {
        let (gaps, absent, has_annotated, sources, binaries) = Default::default();
        let (options, files) = (options.clone(), files.clone());
        Annotator { options, gaps, absent, has_annotated, files, sources, binaries }
    }

    /// One with the same options, which has read nothing.
    pub fn fresh(&self) -> Self {
        Annotator::new(&self.options, &self.files)
    }

    /// Gets the session ready for `work`. Under a memory limit it drops detail until a rehearsal
    /// of that fits, and symbols get new numbers. Any other error is left for the real run.
    pub fn prepare(
        &mut self,
        recording: &mut Recording,
        query: &Query,
        work: &mut dyn FnMut(&mut View<'_>, &mut Annotator) -> Result<()>,
    ) -> Result<()> {
        self.binaries.clear();
        recording.session.prepare(query, &mut |view| match work(view, &mut self.fresh()) {
            Err(error) if error.cause() == Some(OutOfMemory) => Err(OutOfMemory),
            _ => Ok(()),
        })?;
        // The real run must start as the rehearsal did, without the tables that that has read.
        Ok(recording.session.prepare(query, &mut |_| Ok(()))?)
    }

    /// For the events of each of `tables`, the functions that reach the limit, hottest first.
    pub fn annotations<'a>(
        &'a mut self,
        view: &'a mut View<'_>,
        samples: &'a FunctionSamples,
        tables: &'a [Range<usize>],
    ) -> impl Iterator<Item = Result<Annotation>> {
        let least = self.options.percent_limit;
        let ranked = tables.iter().flat_map(move |events| {
            samples.ranked(events, least).into_iter().map(move |function| (function, events))
        });
        ranked.filter_map(move |(function, events)| {
            let outcome = self.annotate(view, samples, function, events.clone());
            match outcome {
                Ok(Ok(annotation)) => Some(Ok(annotation)),
                Ok(Err(skipped)) => self.skip(skipped).err().map(Err),
                Err(error) => Some(Err(error)),
            }
        })
    }

    fn skip(&mut self, skipped: Skipped) -> Result<()> {
        if skipped.lacks_memory() {
            return Err(skipped.into());
        } else if !skipped.is_usual && !self.options.skip_missing {
            let cause = skipped.warning();
            return Err(Error::new(format_args!("{cause} (--skip-missing goes past it)")));
        } else if !self.gaps.skipped.contains(&skipped) {
            self.gaps.skipped.push(skipped);
        }
        Ok(())
    }

    /// Fails if nothing was annotated. The first reason then becomes the error, and is no warning.
    pub fn finish(&mut self, recording: &Recording) -> Result<()> {
        match (self.has_annotated, self.gaps.skipped.is_empty()) {
            (true, _) => Ok(()),
            (_, true) => Err(recording.error("no function reaches --percent-limit")),
            _ => Err(self.gaps.skipped.remove(0).into()),
        }
    }

    /// Annotates a function, with a column for each of `events`. It need have no samples.
    pub fn annotate(
        &mut self,
        view: &mut View<'_>,
        samples: &FunctionSamples,
        function: &SampledFunction,
        events: Range<usize>,
    ) -> Result<std::result::Result<Annotation, Skipped>> {
        let (heap, metadata, namer) = (view.heap(), view.metadata, &mut view.namer);
        let (modules, module) = (namer.machine.modules(), function.frame.module);
        let kind = modules[module].kind;
        let circumstances = self.files.circumstances().of_module(modules, module);
        let missing = |reason| {
            let is_usual = !matches!(kind, ModuleKind::File(_));
            Ok(Err(Skipped { path: modules.path(module).into(), reason, is_usual, circumstances }))
        };
        let symbol = match function.symbol {
            Ok(symbol) => symbol,
            Err(miss) => return missing(explain(kind, miss)),
        };
        let needs_copy = self.options.objdump.is_some();
        let (start, size) = (namer.symbolizer.start(symbol), namer.symbolizer.size(symbol));
        let generated;
        let binary = match self.binaries.entry(module) {
            _ if matches!(kind, ModuleKind::Generated(_)) => {
                generated = CodeFile::generated(heap, namer, (module, start), needs_copy)?
                    .ok_or(Miss::NotFound);
                &generated
            }
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(slot) => slot.insert(CodeFile::open(
                heap,
                namer,
                module,
                needs_copy,
                (&self.files, metadata),
            )?),
        };
        let binary = match binary {
            Ok(binary) => binary,
            Err(miss) => return missing(explain(kind, *miss)),
        };
        if size > LARGEST_FUNCTION {
            return missing(NoCode::TooLarge);
        }
        let address = binary.placement.address(start).map_or(u64::MAX, |address| address.0);
        let code = binary.read(heap, namer, address, size.min(u64::MAX - address))?;
        if code.is_empty() {
            return missing(NoCode::NotInFile);
        }

        let is_intel = self.options.syntax.as_deref() == Some("intel");
        let syntax = if is_intel { Syntax::Intel } else { Syntax::Att };
        let decoder = match Decoder::new(binary.header.arch, syntax) {
            Err(error) if !needs_copy => return missing(NoCode::Disassembler(error)),
            decoder => decoder.ok(),
        };
        // Data among x86 code puts a decoder out of step, and a sample shows where code does start.
        // That is not so in the kernel, which rewrites its own code.
        let mut starts = BTreeSet::new();
        if matches!(
            (binary.header.arch, kind),
            (Arch::X86 | Arch::X86_64, ModuleKind::File(_) | ModuleKind::Generated(_))
        ) {
            starts.extend(function.by_instruction.iter().map(|samples| samples.offset as usize));
        }
        let references = References { heap, namer, binary };
        let mut instructions =
            disassemble(references, decoder, &self.options, address, &code, &starts)?;
        for instruction in &mut instructions {
            instruction.weights.resize(events.len(), Weight::default());
        }
        for samples in function
            .by_instruction
            .iter()
            .filter(|samples| events.contains(&(samples.event as usize)))
        {
            let after =
                instructions.partition_point(|it| it.address - address <= samples.offset.into());
            let weights = &mut instructions[after.saturating_sub(1)].weights;
            weights[samples.event as usize - events.start] += samples.weight;
        }

        let section = binary.section_at(address).map_or(&b".text"[..], |(_, name)| name);
        let mut annotation = Annotation {
            name: namer.symbolizer.distinct_name(symbol)?.into(),
            module_name: modules.name(module).into(),
            module_path: modules.path(module).into(),
            section: section.into(),
            address,
            word_size: binary.header.word_size,
            totals: events.clone().map(|event| function.total(event)).collect(),
            recorded: samples.totals[events.clone()].to_vec(),
            start: StartFunction { frame: function.frame, event: events.start },
            gaps: CodeGaps::default(),
            events,
            instructions,
        };
        self.sources.start_function(binary.built);
        self.add_lines(namer, (module, start), &mut annotation)?;
        self.has_annotated = true;
        Ok(Ok(annotation))
    }

    /// Gives the instructions their lines, and the source that goes before them.
    fn add_lines(
        &mut self,
        namer: &mut Namer<'_>,
        (module, start): (ModuleId, u64),
        annotation: &mut Annotation,
    ) -> Result<()> {
        let (shows_source, mut text) = (self.options.source, None);
        let Annotation { name, address, instructions, .. } = annotation;
        let (mut function, mut previous) = (name.clone(), None::<SourceLine>);
        for instruction in instructions {
            let offset = start.wrapping_add(instruction.address - *address);
            let frame = Frame { module, offset, role: AddressRole::ProgramCounter };
            let mut innermost: Option<Name> = None;
            if shows_source || self.options.lines {
                let modules = namer.machine.modules();
                namer.symbolizer.locations(namer.locator, modules, frame, &mut |location| {
                    if innermost.is_none() && location.line != 0 && !location.file.is_empty() {
                        let same = previous.as_ref().filter(|line| *line.file == *location.file);
                        let file = same.map_or_else(|| location.file.into(), |it| it.file.clone());
                        instruction.line = Some(SourceLine { file, number: location.line });
                        let inlined = location.is_inlined.then(|| location.function.into());
                        innermost = inlined.or_else(|| Some(name.clone()));
                    }
                    Ok(())
                })?;
            }
            if let Some(inner) =
                innermost.filter(|inner| shows_source && *inner != function && !inner.is_empty())
            {
                function = inner;
                instruction.new_function = Some(function.clone());
            }
            if let Some(line) = &instruction.line
                && previous.replace(line.clone()).as_ref() != Some(line)
                && shows_source
            {
                let roots = (&self.options, &self.files.symfs_folders()[..]);
                text = self.sources.add_rows(line, roots, &mut instruction.context, &mut self.gaps);
            }
            instruction.source = instruction.line.as_ref().and(text.clone());
        }
        Ok(())
    }
}

fn explain(kind: ModuleKind, miss: Miss) -> NoCode {
    match kind {
        ModuleKind::Kernel { .. } if miss == Miss::NotFound => NoCode::KernelImage,
        ModuleKind::Generated(_) | ModuleKind::KernelFunction => NoCode::Generated,
        _ => NoCode::File(miss),
    }
}
