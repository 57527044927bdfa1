//! One module's sources of rules, each read when it is first needed.

use core::ops::Range;

use super::callers::{Callers, Searched, Sites};
use super::cfi::FrameTable;
use super::ehabi::ExceptionTables;
use super::functions::Functions;
use super::idioms;
use super::region::{CodeRegions, MachineCode, Mapped};
use super::rule::Rule;
use super::scan::{Scan, ScanSpace};
use crate::arch::{ArchInfo, CallStyle};
use crate::collections::Vec;
use crate::elf::Elf;
use crate::module::{ModuleId, Modules};
use crate::symbols::{KeptFile, Locator, Placement, Request, Want, Window, with_elf, with_image};
use crate::{AddressRole, Error, Heap, LinkAddress, Result};

const STUB_SECTIONS: [&str; 5] = [".plt", ".plt.sec", ".plt.got", ".iplt", ".MIPS.stubs"];

/// The way to modules' files.
pub(super) struct Files<'a> {
    pub heap: &'a Heap,
    pub locator: &'a mut dyn Locator,
    pub modules: &'a Modules,
    /// That of the sampled process. A binary of another is not the one that it ran.
    pub arch: &'static ArchInfo,
}

/// A module's binary, or one of the libraries in an APK.
#[derive(Clone, Debug)]
pub(super) struct Image {
    pub module: ModuleId,
    /// Where it lies in the APK.
    pub member: Option<Range<u64>>,
}

impl Image {
    /// Where it starts in its module's file.
    pub fn start(&self) -> u64 {
        self.member.as_ref().map_or(0, |member| member.start)
    }
}

/// Reads from a binary. It is told whether parts may stay in the file, and says whether any did.
type Load<'a> = dyn FnMut(&Elf<'_>, bool) -> Result<bool> + 'a;

impl Files<'_> {
    /// Runs `load` on a module's binary, and keeps that open in `kept` if parts of it stay there.
    fn open(
        &mut self,
        image: &Image,
        kept: &mut Option<KeptFile>,
        load: &mut Load<'_>,
    ) -> Result<()> {
        let id = image.module;
        if let Some(Range { start, end }) = image.member {
            let request = Request::new(self.modules, id, Want::Binary);
            let searched = self.locator.search(&request, &mut |archive| {
                let library = Window::new(archive, start, end - start);
                let loaded = with_elf(self.heap, &library, &mut |elf| load(elf, false));
                Ok(unless_broken(loaded.map(Some))?.is_some())
            });
            return searched.map(drop);
        }
        for may_stay in [kept.is_some() || self.locator.can_keep(), false] {
            let mut size_to_keep = None;
            with_image(self.heap, self.locator, self.modules, id, Want::Binary, &mut |elf| {
                size_to_keep = load(elf, may_stay)?.then(|| elf.source().size());
                Ok(true)
            })?;
            let Some(size) = size_to_keep else { break };
            *kept = kept.or_else(|| self.locator.keep());
            // What was read may have been unpacked from the file, and so not be the file itself.
            if kept.and_then(|file| self.locator.kept(file)).is_some_and(|it| it.size() == size) {
                break;
            }
        }
        Ok(())
    }
}

/// A broken table costs only its own rules.
fn unless_broken<T>(table: Result<Option<T>>) -> Result<Option<T>> {
    table.or_else(|error| if error == Error::OutOfMemory { Err(error) } else { Ok(None) })
}

/// What one binary offers for unwinding: `.eh_frame`, `.debug_frame`, `.ARM.exidx`, its PLT and, as
/// a last resort, its instructions.
#[derive(Debug)]
pub(super) struct UnwindInfo {
    image: Image,
    pub arch: &'static ArchInfo,
    placement: Placement,
    entry: u64,
    stubs: [Range<u64>; STUB_SECTIONS.len()],
    kept: Option<KeptFile>,
    eh_frame: Option<FrameTable>,
    exception_tables: Option<ExceptionTables>,
    /// The outer `None` means that it has not been looked for.
    debug_frame: Option<Option<FrameTable>>,
    code: Option<CodeRegions>,
    data: Option<CodeRegions>,
    functions: Option<Functions>,
    is_fixed: bool,
    pub callers: Callers,
}

impl UnwindInfo {
    pub fn load(files: &mut Files<'_>, image: &Image) -> Result<Option<UnwindInfo>> {
        let (mut binary, mut kept) = (None, None);
        let modules = files.modules;
        files.open(image, &mut kept, &mut |elf, may_stay| {
            let header = elf.header();
            let arch = header.arch.info();
            if arch.register_mask.is_none() || header.endian != arch.endian {
                return Err(Error::Unsupported("the binary's architecture"));
            }
            let binary = binary.insert(UnwindInfo {
                image: image.clone(),
                arch,
                placement: Placement::new(elf, modules, image.module)?,
                entry: header.entry.0 & !arch.thumb_bit,
                stubs: STUB_SECTIONS
                    .map(|name| elf.section(name).map_or(0..0, |it| it.address.0..it.end().0)),
                kept: None,
                eh_frame: unless_broken(FrameTable::eh_frame(elf, may_stay))?,
                exception_tables: match arch.has_exidx {
                    true => unless_broken(ExceptionTables::load(elf))?,
                    false => None,
                },
                debug_frame: None,
                code: None,
                data: None,
                functions: None,
                is_fixed: header.kind == object::elf::ET_EXEC,
                callers: Callers::new(elf.heap()),
            });
            Ok(binary.eh_frame.as_ref().is_some_and(FrameTable::stays_in_file))
        })?;
        Ok(binary.map(|binary| UnwindInfo { kept, ..binary }))
    }

    /// The rule at a file offset, which keeps its Thumb bit if it is a return address. If tables
    /// give it to a sampled instruction, `reach` gets how many bytes before and after that share it.
    pub fn rule(
        &mut self,
        files: &mut Files<'_>,
        offset: u64,
        role: AddressRole,
        (expressions, reach): (&mut Vec<u8>, &mut [u64; 2]),
    ) -> Result<Option<Rule>> {
        let mut rule = self.most_exact_rule(files, offset, role, (expressions, reach))?;
        if let (Some(rule), Some((system_call, _))) = (&mut rule, self.arch.stale_registers)
            && let Some(before) = self.address(offset.wrapping_sub(4))
        {
            self.load_code(files)?;
            // The kernel moves the saved address past the instruction only a little after its entry.
            let places = [before, before.wrapping_add(4)];
            rule.has_stale_registers =
                places.into_iter().any(|at| self.code(files).read(at) == Some(system_call));
        }
        Ok(rule)
    }

    /// The same from the prologue alone, for a frame whose frame pointer is not known.
    pub fn rule_from_sp(
        &mut self,
        files: &mut Files<'_>,
        offset: u64,
        role: AddressRole,
    ) -> Result<Option<Rule>> {
        self.load_code(files)?;
        self.load_functions(files)?;
        let Some(inside) = self.address(offset.wrapping_sub(2)) else { return Ok(None) };
        let function = self.functions.as_ref().and_then(|it| it.start_of(inside));
        let scan = Scan { code: self.code(files), tables: None, function, is_stub: &|_| false };
        Ok(scan.rule_from_sp(&mut ScanSpace::new(), inside.wrapping_add(2), role).cloned())
    }

    fn most_exact_rule(
        &mut self,
        files: &mut Files<'_>,
        offset: u64,
        role: AddressRole,
        (expressions, reach): (&mut Vec<u8>, &mut [u64; 2]),
    ) -> Result<Option<Rule>> {
        let arch = self.arch;
        let call_adjustment = role.call_adjustment();
        let thumb = offset & arch.thumb_bit;
        let Some(inside) = self.address((offset - thumb).wrapping_sub(call_adjustment)) else {
            return Ok(None);
        };
        let address = inside.wrapping_add(call_adjustment);
        // `makecontext` and its like have a coroutine return to the start of a function. Whatever
        // the registers hold above that is stale.
        if call_adjustment != 0
            && self.function(address) == Some(address)
            && !self.follows_call(files, offset)?
            && self.code(files).word(address).is_some()
        {
            let rule = idioms::system_call_rule(self.code(files), address);
            return Ok(rule.or(Some(Rule::outermost(arch))));
        }
        if let Some(table) = &mut self.eh_frame {
            let (kept, locator) = (self.kept, &*files.locator);
            match table.rule(arch, inside, &|| locator.kept(kept?), expressions)? {
                // RISC-V's vDSO marks its signal trampoline, and does not say where the registers are.
                Some((rule, _)) if rule.is_signal && rule.place(rule.link).is_none() => {
                    self.load_code(files)?;
                    return Ok(idioms::system_call_rule(self.code(files), address));
                }
                Some((rule, row)) => {
                    if call_adjustment == 0 && thumb == 0 && arch.stale_registers.is_none() {
                        let after = row.end.saturating_sub(inside).saturating_sub(1);
                        *reach = [inside.saturating_sub(row.start), after];
                    }
                    return Ok(Some(rule));
                }
                None => {}
            }
        }
        let ends_start_up = call_adjustment != 0 && idioms::ends_start_up(arch, self.entry, inside);
        if ends_start_up || inside == self.entry {
            return Ok(Some(Rule::outermost(arch)));
        }
        self.load_code(files)?;
        self.load_debug_frame(files)?;
        let code = self.code(files);
        if let Some(rule) = idioms::system_call_rule(code, address) {
            return Ok(Some(rule));
        }
        if call_adjustment != 0 && (arch.ends_goroutine)(&|at| code.word(at), address) {
            return Ok(Some(Rule::outermost(arch)));
        }
        if let Some(Some(table)) = &mut self.debug_frame
            && let Some((rule, _)) = table.rule(arch, inside, &|| None, expressions)?
        {
            return Ok(Some(rule.into_debug_frame()));
        }
        if let Some(stubs) = self.stubs.iter().find(|stubs| stubs.contains(&inside)) {
            return Ok(idioms::stub_rule(self.code(files), stubs.start, inside));
        }
        self.load_functions(files)?;
        let code = self.code(files);
        let tables = self.exception_tables.as_ref().map(ExceptionTables::view);
        let is_sampled = role == AddressRole::ProgramCounter;
        Ok(match (arch.calls, tables.and_then(|tables| tables.rule(inside))) {
            (CallStyle::Push { at_edge, .. }, _) => {
                let pushed =
                    code.read(address.wrapping_sub(1)).filter(|_| is_sampled).and_then(at_edge);
                pushed.map(|pushed| idioms::pushed_rule(arch, pushed).into_guess())
            }
            (_, Some(rule)) if role == AddressRole::ReturnAddress || rule.is_signal => Some(rule),
            (CallStyle::Link, rule) => {
                let is_stub = &|address| self.stubs.iter().any(|it| it.contains(&address));
                let function = self.functions.as_ref().and_then(|it| it.start_of(inside));
                let scan = Scan { code, tables, function, is_stub };
                scan.rule(&mut ScanSpace::new(), address | thumb, role)
                    .cloned()
                    .or(rule.map(Rule::into_guess))
            }
        })
    }

    /// Whether a call ends at a file offset, or Go pretends so. The offset keeps its Thumb bit.
    pub fn follows_call(&mut self, files: &mut Files<'_>, offset: u64) -> Result<bool> {
        self.load_code(files)?;
        // The call may be the last instruction of its segment.
        let inside = self.address(offset.wrapping_sub(2));
        let code = self.code(files);
        let tests = [self.arch.follows_call, self.arch.ends_goroutine];
        Ok(inside.is_some_and(|it| {
            tests.iter().any(|test| test(&|at| code.word(at), it.wrapping_add(2)))
        }))
    }

    /// The link-time address of an offset in the module.
    pub fn address(&self, offset: u64) -> Option<u64> {
        Some(self.placement.address(offset.checked_sub(self.image.start())?)?.0)
    }

    /// The other way.
    pub fn offset(&self, address: u64) -> Option<u64> {
        self.placement.offset(LinkAddress(address))?.checked_add(self.image.start())
    }

    /// Where the function starts that holds a link-time address, as far as the tables tell.
    pub fn function(&self, address: u64) -> Option<u64> {
        let start = |table: &Option<FrameTable>| Some(table.as_ref()?.find(address)?.0);
        start(&self.eh_frame).max(self.debug_frame.as_ref().and_then(start))
    }

    /// The direct branches to a function. With no `budget`, one that needs a search is only noted.
    pub fn callers(
        &mut self,
        files: &mut Files<'_>,
        function: u64,
        budget: Option<&mut u64>,
    ) -> Result<Option<Sites>> {
        let answer = self.callers.of(function)?;
        let (None, Some(budget)) = (answer, budget) else { return Ok(answer) };
        self.load_code(files)?;
        if self.data.is_none() {
            self.data = Some(self.load_segments(files, false)?);
        }
        let mut callers = core::mem::replace(&mut self.callers, Callers::new(files.heap));
        let binary = Searched {
            code: self.code(files),
            data: self.data.as_ref().map_or(&[], |data| &data.0),
            is_fixed: self.is_fixed,
            function: &|address| self.function(address),
        };
        callers.search(function, &binary, budget)?;
        self.callers = callers;
        self.callers.of(function)
    }

    fn code<'a>(&'a self, files: &'a Files<'_>) -> MachineCode<'a> {
        let regions = self.code.as_ref().map_or(&[][..], |code| &code.0);
        MachineCode {
            arch: self.arch,
            regions,
            file: self.kept.and_then(|file| files.locator.kept(file)),
            mapped: Mapped::default(),
        }
    }

    fn load_code(&mut self, files: &mut Files<'_>) -> Result<()> {
        if self.code.is_none() {
            self.code = Some(self.load_segments(files, true)?);
        }
        Ok(())
    }

    fn load_functions(&mut self, files: &mut Files<'_>) -> Result<()> {
        if self.functions.is_none() && self.arch.has_prologue_scan() {
            let mut functions = Functions::new(files.heap);
            files
                .open(&self.image, &mut None, &mut |elf, _| functions.read(elf).map(|()| false))?;
            self.functions = Some(functions);
        }
        Ok(())
    }

    fn load_segments(&mut self, files: &mut Files<'_>, executable: bool) -> Result<CodeRegions> {
        let mut segments = CodeRegions(Vec::new(files.heap));
        files.open(&self.image, &mut self.kept, &mut |elf, may_stay| {
            segments = CodeRegions::load(elf, executable, may_stay)?;
            Ok(segments.0.iter().any(|region| region.bytes().is_none()))
        })?;
        Ok(segments)
    }

    fn load_debug_frame(&mut self, files: &mut Files<'_>) -> Result<()> {
        if self.debug_frame.is_none() {
            let mut table = None;
            let mut load = |elf: &Elf<'_>| {
                table = FrameTable::debug_frame(elf)?;
                Ok(table.is_some())
            };
            if self.image.member.is_some() {
                files.open(&self.image, &mut None, &mut |elf, _| load(elf))?;
            } else {
                let Files { heap, locator, modules, .. } = files;
                for want in [Want::Binary, Want::DebugFile] {
                    let id = self.image.module;
                    if with_image(heap, *locator, modules, id, want, &mut load)?.is_none() {
                        break;
                    }
                }
            }
            self.debug_frame = Some(table);
        }
        Ok(())
    }
}
