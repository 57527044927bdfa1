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

/// The modules that have samples, for the table of build IDs, the embedded names and the cache.
#[derive(Debug)]
pub(super) struct SampledModules {
    wanted: BuildIds,
    /// By module.
    is_hit: Vec<bool>,
    /// The modules that were hit and have an ID, in order of their first hit.
    listed: Vec<(ModuleId, BuildId)>,
    announced: usize,
}

impl SampledModules {
    pub fn new(wanted: BuildIds) -> Self {
        SampledModules { wanted, is_hit: Vec::new(), listed: Vec::new(), announced: 0 }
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
                if self.wanted == BuildIds::Callchains
                    || self.wanted == BuildIds::Sampled && position == 0
                {
                    self.hit(&mut names.locator, machine.modules(), mapping.module);
                }
            }
            if let Some(mapping) = last {
                let offset = mapping.offset_of(word);
                let frame = Frame { module: mapping.module, offset, role };
                names.note(machine.modules(), frame, sample.origin.time.unwrap_or(0))?;
            }
        }
        Ok(())
    }

    pub fn keep_binaries(
        &self,
        cache: &Cache,
        locator: &mut DiskLocator,
        modules: &Modules,
    ) -> CacheSummary {
        let mut kept = CacheSummary::default();
        for (module, id) in self.distinct(modules) {
            kept.keep(cache, locator, modules, module, id);
        }
        kept
    }

    /// One module for each build and layout at each path.
    fn distinct(&self, modules: &Modules) -> Vec<(ModuleId, BuildId)> {
        let (mut distinct, mut seen) = (self.listed.clone(), HashSet::new());
        let offset = |id| modules.code_mapping(id).map(|code| code.offset);
        distinct.retain(|&(id, build_id)| seen.insert((modules[id].path, build_id, offset(id))));
        distinct
    }

    fn hit(&mut self, locator: &mut DiskLocator, modules: &Modules, id: ModuleId) {
        let index = id.index();
        if self.is_hit.len() <= index {
            self.is_hit.resize(index + 1, false);
        }
        if std::mem::replace(&mut self.is_hit[index], true) {
            return;
        }
        let found = modules.build_id(id).or_else(|| match modules[id].kind {
            ModuleKind::File(_) => {
                locate::build_id_in(&locator.open_binary(modules, id, &mut |_| true)?)
            }
            // A process of the other word size has another vDSO than this one.
            ModuleKind::Vdso { low } if low == (usize::BITS == 32) => locate::vdso_build_id(),
            _ => None,
        });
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
