//! The code of a kernel and its modules as it ran: from `/proc/kcore`, or from perf's copy of that.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use perfcore_core::elf::{Elf, Segment};
use perfcore_core::format::{Feature, Metadata};
use perfcore_core::module::{ModuleId, ModuleKind, Modules};
use perfcore_core::symbols::{Placement, Request, Want};
use perfcore_core::{FileOffset, LinkAddress, Result};
use perfcore_linux::file::FileSource;
use perfcore_linux::locate::{self, is_recorded_boot, module_build_id};

/// A copy starts at `_stext`, which is not far behind the recorded `_text`.
const HEAD_LIMIT: u64 = 16 << 20;
/// More than the list of any system's modules takes.
const LIST_LIMIT: u64 = 1 << 20;

/// A core file of the recorded kernel, and the module that is wanted of it.
pub struct KernelCore {
    pub file: FileSource,
    /// The addresses of a loadable module, or `None` for the image.
    module: Option<Range<u64>>,
    anchor: u64,
}

impl KernelCore {
    /// `None` unless the module is sure to be where it was when it was recorded.
    pub fn find(
        files: &locate::Options,
        metadata: &Metadata,
        modules: &Modules,
        id: ModuleId,
    ) -> Option<Self> {
        let Request { kind, name, build_id, mut origin, .. } =
            Request::new(modules, id, Want::Binary);
        let start = match kind {
            ModuleKind::Kernel { .. } => None,
            ModuleKind::KernelModule { start } => Some(start),
            _ => return None,
        };
        origin.release = metadata.os_release().unwrap_or_default();
        origin.hostname = metadata.text(Feature::HOSTNAME).unwrap_or_default();
        let folder = files.kcore_dir().or_else(|| {
            let is_same_build =
                start.is_none() || build_id.is_none() || module_build_id(name) == build_id;
            (is_same_build && is_recorded_boot(&origin, files.recording_file().as_deref()))
                .then(|| PathBuf::from("/proc"))
        })?;
        let module = match start {
            Some(start) => Some(start..module_end(&folder.join("modules"), name, start)?),
            None => None,
        };
        let file = FileSource::open(&folder.join("kcore")).ok()?;
        Some(KernelCore { file, module, anchor: origin.anchor_address })
    }

    /// Leads from frames to runtime addresses, and never outside the module: the file also has all
    /// the kernel's data. `None` if it lacks the module.
    pub fn placement(&self, core: &Elf<'_>) -> Result<Option<Placement>> {
        let first = self.module.as_ref().map_or(self.anchor, |module| module.start);
        let reach = if self.module.is_some() { 0 } else { HEAD_LIMIT };
        let holds_it = |segment: &&Segment| {
            segment.address.0 <= first.saturating_add(reach)
                && first < segment.address.0.saturating_add(segment.file_size)
        };
        // The range of vmalloc may include the image.
        let Some(&load) = core.loads().filter(holds_it).min_by_key(|it| it.file_size) else {
            return Ok(None);
        };
        let segment = match &self.module {
            None => Segment { offset: FileOffset(load.address.0), ..load },
            Some(Range { start, end }) => Segment {
                offset: FileOffset(0),
                address: LinkAddress(*start),
                file_size: end - start,
                ..load
            },
        };
        let segments = perfcore_core::collections::Vec::from_slice(core.heap(), &[segment])?;
        Ok(Some(Placement::Segments(segments)))
    }
}

/// Where a module ends, if a list in the form of `/proc/modules` has it at `start`.
fn module_end(list: &Path, name: &[u8], start: u64) -> Option<u64> {
    list.metadata().ok().filter(|about| about.is_file() && about.len() <= LIST_LIMIT)?;
    let text = fs::read_to_string(list).ok()?;
    let loaded = text.lines().filter_map(|line| {
        let [name, size, _, _, _, address, ..] = Vec::from_iter(line.split(' '))[..] else {
            return None;
        };
        let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
        Some((format!("[{name}]"), address, size.parse::<u64>().ok()?))
    });
    let (.., size) = loaded.clone().find(|it| (it.0.as_bytes(), it.1) == (name, start))?;
    // The size includes data, which newer kernels put elsewhere.
    let later = loaded.map(|it| it.1).filter(|&address| address > start);
    later.chain([start.saturating_add(size)]).min()
}
