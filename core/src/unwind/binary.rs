//! One module's sources of rules, each read when it is first needed.

use core::ops::Range;

use super::cfi::{FrameTable, Scratch};
use super::ehabi::ExceptionTables;
use super::idioms;
use super::region::{CodeRegions, MachineCode};
use super::rule::Rule;
use super::scan::Scan;
use crate::arch::{ArchInfo, CallStyle};
use crate::collections::Strings;
use crate::elf::Elf;
use crate::module::{ModuleId, Modules};
use crate::symbols::{KeptFile, Locator, Placement, Want, with_image};
use crate::{AddressRole, Endian, Error, Heap, Result};

/// How far from a program's entry point its start-up code makes its last call.
const ENTRY_CODE_LEN: u64 = 64;
const STUB_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// The way to modules' files.
pub(super) struct Files<'a> {
    pub heap: &'a Heap,
    pub locator: &'a mut dyn Locator,
    pub modules: &'a Modules,
    /// That of the sampled process. A binary of another is not the one that it ran.
    pub arch: &'static ArchInfo,
}

/// Reads from a binary. It is told whether parts may stay in the file, and says whether any did.
type Load<'a> = dyn FnMut(&Elf<'_>, bool) -> Result<bool> + 'a;

impl Files<'_> {
    /// Runs `load` on a module's binary, and keeps that open in `kept` if parts of it stay there.
    fn open(
        &mut self,
        id: ModuleId,
        kept: &mut Option<KeptFile>,
        load: &mut Load<'_>,
    ) -> Result<()> {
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
    id: ModuleId,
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
}

impl UnwindInfo {
    pub fn load(files: &mut Files<'_>, id: ModuleId) -> Result<Option<UnwindInfo>> {
        let (mut binary, mut kept) = (None, None);
        let modules = files.modules;
        files.open(id, &mut kept, &mut |elf, may_stay| {
            let header = elf.header();
            let arch = header.arch.info();
            if arch.register_mask.is_none() || header.endian != Endian::Little {
                return Err(Error::Unsupported("the binary's architecture"));
            }
            let binary = binary.insert(UnwindInfo {
                id,
                arch,
                placement: Placement::new(elf, modules, id)?,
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
            });
            Ok(binary.eh_frame.as_ref().is_some_and(FrameTable::stays_in_file))
        })?;
        Ok(binary.map(|binary| UnwindInfo { kept, ..binary }))
    }

    /// The rule at a file offset, from the most exact source that covers it. The offset of a return
    /// address keeps its Thumb bit.
    pub fn rule(
        &mut self,
        files: &mut Files<'_>,
        offset: u64,
        role: AddressRole,
        scratch: &mut Scratch,
        expressions: &mut Strings,
    ) -> Result<Option<Rule>> {
        let arch = self.arch;
        let call_adjustment = role.call_adjustment();
        let thumb = offset & arch.thumb_bit;
        let Some(inside) = self.placement.address((offset - thumb).wrapping_sub(call_adjustment))
        else {
            return Ok(None);
        };
        let (inside, address) = (inside.0, inside.0.wrapping_add(call_adjustment));
        if let Some(table) = &self.eh_frame {
            let file = self.kept.and_then(|file| files.locator.kept(file));
            if let Some(rule) = table.rule(arch, inside, file, scratch, expressions)? {
                return Ok(Some(rule));
            }
        }
        if self.entry != 0
            && inside.wrapping_sub(self.entry) < ENTRY_CODE_LEN
            && call_adjustment != 0
        {
            return Ok(Some(Rule::outermost(arch)));
        }
        self.load_code(files)?;
        self.load_debug_frame(files)?;
        let code = self.code(files);
        if let Some(rule) = idioms::system_call_rule(code, address) {
            return Ok(Some(rule));
        }
        if let Some(Some(table)) = &self.debug_frame
            && let Some(rule) = table.rule(arch, inside, None, scratch, expressions)?
        {
            return Ok(Some(rule));
        }
        if let Some(stubs) = self.stubs.iter().find(|stubs| stubs.contains(&inside)) {
            return Ok(idioms::stub_rule(code, stubs.start, inside));
        }
        let tables = self.exception_tables.as_ref();
        let is_sampled = role == AddressRole::ProgramCounter;
        Ok(match (arch.calls, tables.and_then(|tables| tables.rule(inside))) {
            (CallStyle::Push { at_edge, .. }, _) => {
                let pushed =
                    code.read(address.wrapping_sub(1)).filter(|_| is_sampled).and_then(at_edge);
                pushed.map(|pushed| idioms::pushed_rule(arch, pushed).into_guess())
            }
            (_, Some(rule)) if role == AddressRole::ReturnAddress || rule.is_signal => Some(rule),
            (CallStyle::Link(decode), rule) => {
                let scan = Scan { arch, decode, code, tables, stubs: &self.stubs };
                scan.rule(address | thumb, role).or(rule.map(Rule::into_guess))
            }
        })
    }

    /// Whether a call ends at a file offset, which keeps the Thumb bit of its return address.
    pub fn follows_call(&mut self, files: &mut Files<'_>, offset: u64) -> Result<bool> {
        self.load_code(files)?;
        // The call may be the last instruction of its segment.
        let inside = self.placement.address(offset.wrapping_sub(2));
        let code = self.code(files);
        Ok(inside
            .is_some_and(|it| (self.arch.follows_call)(&|at| code.word(at), it.0.wrapping_add(2))))
    }

    fn code<'a>(&'a self, files: &'a Files<'_>) -> MachineCode<'a> {
        let regions = self.code.as_ref().map_or(&[][..], |code| &code.0);
        MachineCode {
            arch: self.arch,
            regions,
            file: self.kept.and_then(|file| files.locator.kept(file)),
        }
    }

    fn load_code(&mut self, files: &mut Files<'_>) -> Result<()> {
        if self.code.is_none() {
            let mut code = CodeRegions(crate::collections::Vec::new(files.heap));
            files.open(self.id, &mut self.kept, &mut |elf, may_stay| {
                code = CodeRegions::load(elf.heap(), elf, may_stay)?;
                Ok(code.0.iter().any(|region| region.bytes().is_none()))
            })?;
            self.code = Some(code);
        }
        Ok(())
    }

    fn load_debug_frame(&mut self, files: &mut Files<'_>) -> Result<()> {
        if self.debug_frame.is_none() {
            let mut table = None;
            let Files { heap, locator, modules, .. } = files;
            for want in [Want::Binary, Want::DebugFile] {
                if table.is_none() {
                    with_image(heap, *locator, modules, self.id, want, &mut |elf| {
                        table = FrameTable::debug_frame(elf)?;
                        Ok(table.is_some())
                    })?;
                }
            }
            self.debug_frame = Some(table);
        }
        Ok(())
    }
}
