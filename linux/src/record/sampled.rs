//! Notes the modules that samples touch, as they pass, so that no second pass is needed.

use std::collections::HashSet;

use perfcore_core::format::{BuildIdEntry, Context, CpuMode, Feature, Metadata, Sample};
use perfcore_core::machine::{Machine, Mapping, ThreadId};
use perfcore_core::module::{Frame, Level, ModuleId, ModuleKind, Modules};
use perfcore_core::write::Encoder;
use perfcore_core::{AddressRole, BuildId, Result, RuntimeAddress};

use super::BuildIds;
use super::keep::CacheSummary;
use crate::locate::{self, Cache, DiskLocator, StoredNames};

#[derive(Clone, Copy, Debug, Default)]
struct ModuleHit {
    /// Of the last sample that had the module.
    time: Option<u64>,
    /// `Some` once it has been wanted for the table.
    build_id: Option<Option<BuildId>>,
    /// Whether the current file's table has taken note of it.
    is_listed: bool,
    was_offered_to_cache: bool,
}

/// The modules that have samples, for the table of build IDs, the embedded names and the cache.
#[derive(Debug)]
pub(super) struct SampledModules {
    wanted: BuildIds,
    /// By module.
    hits: Vec<ModuleHit>,
    /// The modules that were hit and have an ID, in order of their first hit.
    pub listed: Vec<(ModuleId, BuildId)>,
    announced: usize,
}

impl SampledModules {
    pub fn new(wanted: BuildIds) -> Self {
        SampledModules { wanted, hits: Vec::new(), listed: Vec::new(), announced: 0 }
    }

    pub fn note(
        &mut self,
        machine: &Machine,
        names: &mut StoredNames,
        thread: ThreadId,
        mode: CpuMode,
        sample: &Sample<'_>,
    ) -> Result<()> {
        let (mut level, mut role) = (Level::from(mode), AddressRole::ProgramCounter);
        let time = sample.origin.time.unwrap_or(0);
        // Whoever unwinds the copy needs the tables of the vDSO, as for the return from a signal.
        if !sample.user_stack.bytes.is_empty() {
            names.writer.note_vdso(time);
        }
        // Most callers lie in the same mapping as their callee.
        let mut last = None::<Mapping>;
        for (position, word) in sample.ip.into_iter().chain(sample.callchain.iter()).enumerate() {
            if let Some(Context::Mode(mode)) = Context::from_word(word) {
                last = last.filter(|_| level == mode.into());
                (level, role) = (mode.into(), AddressRole::ProgramCounter);
                continue;
            }
            let role = std::mem::replace(&mut role, AddressRole::ReturnAddress);
            let inside = word.wrapping_sub(role.call_adjustment());
            if !last.is_some_and(|mapping| mapping.contains(inside)) {
                last = machine.mapping(thread, level, RuntimeAddress(inside));
                let Some(mapping) = &last else { continue };
                let is_wanted = self.wanted == BuildIds::Callchains
                    || self.wanted == BuildIds::Sampled && position == 0;
                self.hit(&mut names.locator, machine.modules(), mapping.module, (time, is_wanted));
            }
            if let Some(mapping) = last {
                let offset = mapping.offset_of(word);
                let frame = Frame { module: mapping.module, offset, role };
                names.note(machine.modules(), frame, time)?;
            }
        }
        Ok(())
    }

    /// Begins a file, whose table has all that was hit `since` then.
    pub fn begin_file(&mut self, modules: &Modules, since: u64) {
        self.listed.clear();
        for (hit, id) in self.hits.iter_mut().zip(modules.ids()) {
            hit.is_listed = hit.time >= Some(since) && hit.build_id.is_some();
            self.listed.extend(hit.build_id.flatten().filter(|_| hit.is_listed).map(|it| (id, it)));
        }
    }

    /// Whether a module has a sample from `time` or later.
    pub fn was_hit_since(&self, id: ModuleId, time: u64) -> bool {
        self.hits.get(id.index()).is_some_and(|hit| hit.time >= Some(time))
    }

    /// Forgets the modules whose numbers will go to others.
    pub fn forget(&mut self, is_vacant: &[bool]) {
        let vacant = self.hits.iter_mut().zip(is_vacant).filter(|(_, is_vacant)| **is_vacant);
        vacant.for_each(|(hit, _)| *hit = ModuleHit::default());
        self.listed.retain(|(id, _)| !is_vacant[id.index()]);
    }

    /// Adds to the cache the binaries of the table that no earlier file had.
    pub fn keep_binaries(
        &mut self,
        (cache, kept): (&Cache, &mut CacheSummary),
        locator: &mut DiskLocator,
        modules: &Modules,
    ) {
        for (module, id) in self.distinct(modules) {
            if !std::mem::replace(&mut self.hits[module.index()].was_offered_to_cache, true) {
                kept.keep(cache, locator, modules, module, id);
            }
        }
    }

    /// One module for each build and layout at each path.
    fn distinct(&self, modules: &Modules) -> Vec<(ModuleId, BuildId)> {
        let (mut distinct, mut seen) = (self.listed.clone(), HashSet::new());
        let offset = |id| modules.code_mapping(id).map(|code| code.offset);
        distinct.retain(|&(id, build_id)| seen.insert((modules[id].path, build_id, offset(id))));
        distinct
    }

    fn hit(
        &mut self,
        locator: &mut DiskLocator,
        modules: &Modules,
        id: ModuleId,
        (time, is_wanted): (u64, bool),
    ) {
        if self.hits.len() <= id.index() {
            self.hits.resize(id.index() + 1, ModuleHit::default());
        }
        let hit = &mut self.hits[id.index()];
        hit.time = Some(time);
        if !is_wanted || std::mem::replace(&mut hit.is_listed, true) {
            return;
        }
        let read = || match modules[id].kind {
            ModuleKind::File(_) => {
                locate::build_id_in(&locator.open_binary(modules, id, &mut |_| true)?)
            }
            // A process of the other word size has another vDSO than this one.
            ModuleKind::Vdso { low } if low == (usize::BITS == 32) => locate::vdso_build_id(),
            _ => None,
        };
        let found = hit.build_id.get_or_insert_with(|| modules.build_id(id).or_else(read));
        self.listed.extend(found.map(|build_id| (id, build_id)));
    }

    /// Appends the entries that no earlier call did, as a pipe needs them before their samples.
    pub fn announce_new(&mut self, modules: &Modules, out: &mut Encoder<'_>) -> Result<()> {
        let new = &self.listed[std::mem::replace(&mut self.announced, self.listed.len())..];
        new.iter().try_for_each(|&(id, build_id)| write_entry(modules, id, build_id, out))
    }

    /// Sets the table of build IDs.
    pub fn describe(&self, modules: &Modules, metadata: &mut Metadata) -> Result<()> {
        if self.listed.is_empty() {
            return Ok(());
        }
        metadata.encode_feature(Feature::BUILD_ID, &mut |_, out| {
            let distinct = self.distinct(modules);
            distinct.iter().try_for_each(|&(id, build_id)| write_entry(modules, id, build_id, out))
        })
    }
}

fn write_entry(
    modules: &Modules,
    id: ModuleId,
    build_id: BuildId,
    out: &mut Encoder<'_>,
) -> Result<()> {
    let mode = if modules[id].level() == Level::Kernel { CpuMode::Kernel } else { CpuMode::User };
    out.build_id(&BuildIdEntry::new(build_id, modules.path(id), mode))
}
