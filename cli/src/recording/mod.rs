//! The recording that a command reads, with the flags that all such commands share.

mod ahead;
mod input;
mod progress;
mod selection;

use std::path::{Path, PathBuf};

use perfcore_core::escape::Text;
use perfcore_core::format::{Feature, Metadata, SampleType};
use perfcore_core::module::ModuleKind;
use perfcore_core::profile::{Batch, Needs, Profile, Shed, Sites};
use perfcore_core::read::Reader;
use perfcore_core::report::unnamed_modules;
use perfcore_core::resolve::{Namer, Observer, Resolver};
use perfcore_core::symbols::Miss;
use perfcore_core::{Fault, Heap};
use perfcore_linux::file::shown;
use perfcore_linux::locate::{self, DiskLocator};

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Flag};
use crate::output;
pub use input::{INPUT_FLAGS, Input};
pub use selection::{FILTER_FLAGS, SELECTION_FLAGS, event_tables, filter, is_relative};

/// Where names come from, and how they are shown.
pub const SYMBOL_FLAGS: &[Flag] = &[
    Flag::new("symfs", "Look for binaries under this folder").value("DIR"),
    Flag::new("vmlinux", "The recorded kernel's image").short('k').value("FILE"),
    Flag::new("kallsyms", "A copy of the recorded system's /proc/kallsyms").value("FILE"),
    Flag::new("buildid-dir", "The cache of binaries (default: ~/.debug)").value("DIR"),
    Flag::new("demangle", "Show C++ and Rust names as in the source (default; or --no-demangle)"),
    Flag::ignored("demangle-kernel"),
];

pub const INLINE_FLAGS: &[Flag] = &[
    Flag::new("inline", "Show inlined functions as frames (default; or --no-inline)"),
    Flag::new("max-stack", "Keep only the innermost N frames of each stack").value("N"),
    Flag::new("full-source-path", "Show source files with their folders"),
];

const MOST_MODULE_LINES: usize = 8;

/// Which samples a profile must keep apart.
#[derive(Clone, Copy)]
pub struct Grain<'a> {
    pub keeps_cpus: bool,
    /// Whether threads that have one name stay apart.
    pub keeps_threads: bool,
    /// `None` keeps all addresses apart.
    pub needs: Option<&'a dyn Needs>,
}

/// A recording, and all that is learnt from reading it.
pub struct Recording {
    pub heap: Heap,
    pub input: Input,
    pub reader: Reader,
    pub resolver: Resolver,
    pub locator: DiskLocator,
    shed: Shed,
    vmlinux: Option<PathBuf>,
}

impl Recording {
    /// Opens the recording that the flags name. It is not read yet.
    pub fn open(arguments: &Arguments) -> Result<Self> {
        Self::new(Input::open(arguments)?, arguments)
    }

    pub fn new(mut input: Input, arguments: &Arguments) -> Result<Self> {
        let limit =
            arguments.converted("max-memory", "a size such as 512K, 64M or 2G", parse_size)?;
        let heap = limit.map_or(Ok(Heap::global()), Heap::with_limit)?;
        if limit.is_some() {
            crate::runtime::declare_memory_scarce();
        }
        let existing = |name, wants_folder: bool| {
            let Some(path) = arguments.path(name) else { return Ok(None) };
            let problem = match path.metadata() {
                Ok(found) if found.is_dir() == wants_folder => return Ok(Some(path)),
                Ok(_) => {
                    if wants_folder { "not a folder" } else { "a folder, not a file" }.to_owned()
                }
                Err(error) => output::cause(&error),
            };
            Err(Failure::about(&path, format_args!("{problem}; check --{name}")))
        };
        let locator = DiskLocator::new(locate::Options {
            symfs: existing("symfs", true)?,
            vmlinux: existing("vmlinux", false)?,
            kallsyms: existing("kallsyms", false)?,
            buildid_dir: arguments.path("buildid-dir"),
            recording: input.file_path().map(Path::to_owned),
        });
        let mut resolver = Resolver::new(&heap)?;
        resolver.symbolizer.set_demangling(arguments.switch("demangle") != Some(false));
        selection::select(arguments, &mut input, &heap, &mut resolver.selection)?;
        Ok(Recording {
            reader: Reader::new(&heap),
            heap,
            input,
            resolver,
            locator,
            shed: Shed::default(),
            vmlinux: arguments.path("vmlinux"),
        })
    }

    /// Reads all the records, and shows each hit to `observer`.
    pub fn read(&mut self, observer: &mut dyn Observer) -> Result<()> {
        self.input.read(&mut self.reader, &mut self.resolver.sink(&mut self.locator, observer))
    }

    /// Reads all the records into a profile that keeps threads and addresses apart.
    pub fn profile(&mut self, keeps_cpus: bool) -> Result<Profile> {
        self.coarse_profile(Grain { keeps_cpus, keeps_threads: true, needs: None })
    }

    /// The same with only what a view needs, which is faster.
    pub fn coarse_profile(&mut self, grain: Grain<'_>) -> Result<Profile> {
        let mut profile = Profile::new(&self.heap, grain.keeps_cpus)?;
        if !grain.keeps_threads {
            profile.merge_namesakes();
        }
        profile.merge_unmapped_callers();
        let is_limited = self.heap.limit() != usize::MAX;
        if is_limited {
            // The rest is for ordering records, and for symbols.
            profile.shed_detail_above(self.heap.limit() / 2);
        }
        let mut batch = Batch::new(&mut profile);
        // Under a limit, symbols must wait for the memory that ordering records needs.
        if let Some(needs) = grain.needs
            && !is_limited
            && self.tells_binaries_first()?
        {
            batch.round_to_functions(needs);
        }
        self.read(&mut batch)?;
        batch.flush(&mut self.namer())?;
        drop(batch);
        self.shed = profile.shed();
        Ok(profile)
    }

    /// Whether all that identifies the binaries is known before the first sample. A pipe, an
    /// unfinished file and simpleperf's files may tell it among the records.
    fn tells_binaries_first(&mut self) -> Result<bool> {
        Ok(self.input.read_file_metadata(&mut self.reader)?
            && self.metadata().feature(Feature::BUILD_ID).is_some()
            && !self.metadata().is_from_simpleperf())
    }

    pub fn metadata(&self) -> &Metadata {
        self.reader.metadata()
    }

    pub fn namer(&mut self) -> Namer<'_> {
        self.resolver.namer(&mut self.locator)
    }

    /// All that was wrong with the records.
    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.reader.faults().iter().chain(self.resolver.faults().iter())
    }

    /// What was lost or dropped, each as one line that names the file.
    pub fn warnings(&self) -> Vec<String> {
        let shed = [(self.shed.callers, "callers"), (self.shed.addresses, "callers and functions")];
        let shed = shed.into_iter().filter(|&(samples, _)| samples != 0).map(|(samples, what)| {
            self.about(format_args!(
                "dropped the {what} of {samples} samples to fit in --max-memory"
            ))
        });
        self.faults()
            .map(|fault| self.input.describe(fault))
            .chain(shed)
            .chain(self.vmlinux_warning())
            .collect()
    }

    fn vmlinux_warning(&self) -> Option<String> {
        let (path, modules) = (self.vmlinux.as_ref()?, self.resolver.machine.modules());
        let kernel =
            modules.ids().find(|&id| matches!(modules[id].kind, ModuleKind::Kernel { .. }))?;
        let wanted =
            modules.build_id(kernel).filter(|&id| locate::build_id_of(path) != Some(id))?;
        let path = shown(path);
        Some(format!("{path}: not used, since the recorded kernel has build ID {wanted}; check -k"))
    }

    /// Why there is nothing to show, and what to do.
    pub fn no_samples_warning(&self, arguments: &Arguments) -> String {
        self.about(if self.metadata().feature(Feature::STAT).is_some() {
            "it holds counts, not samples; use `perfcore stat report`"
        } else if arguments.has("cpu") && !self.metadata().has_sample_field(SampleType::CPU) {
            "its samples have no CPU, so none matches --cpu; record with --sample-cpu"
        } else if arguments.has("cpu") || arguments.has("time") {
            "no sample matches --cpu and --time"
        } else {
            "it has no samples; record for longer, or with a higher -F"
        })
    }

    /// For commands that build no profile: one line for each module whose file is of no use.
    pub fn missing_file_warnings(&self) -> Vec<String> {
        let (modules, mut lines) = (self.resolver.machine.modules(), Vec::new());
        let misses =
            modules.ids().filter_map(|id| Some((id, self.resolver.symbolizer.miss_reason(id)?)));
        for (id, miss) in
            misses.filter(|(_, miss)| !matches!(miss, Miss::Unmapped | Miss::NoSymbol))
        {
            let line = format!("no names for some frames in {}: {miss}", Text(modules.path(id)));
            if lines.len() == MOST_MODULE_LINES {
                lines.push("and more modules; `perfcore report` ranks them".into());
                break;
            } else if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines
    }

    pub fn about(&self, problem: impl std::fmt::Display) -> String {
        format!("{}: {problem}", shown(self.input.path()))
    }

    /// One line for each module in which samples have no name, heaviest first.
    pub fn unnamed_warnings(&mut self, profile: &Profile, sites: &Sites) -> Result<Vec<String>> {
        /// Modules with less than this share are only counted.
        const LEAST_PERCENT: f64 = 0.1;
        let total: u64 = profile.buckets().map(|(_, weight)| weight.samples).sum();
        let percent = |samples| output::percent(samples, total);
        let namer = &self.resolver.namer(&mut self.locator);
        let unnamed = unnamed_modules(&self.heap, profile, sites, namer)?;
        let major = unnamed.iter().take_while(|module| percent(module.samples) >= LEAST_PERCENT);
        let (listed, rest) = unnamed.split_at(major.count().min(MOST_MODULE_LINES));
        let mut lines = Vec::new();
        for module in listed {
            let (share, path) =
                (percent(module.samples), namer.machine.modules().path(module.module));
            lines.push(format!(
                "no names for {share:.2}% of samples, in {}: {}",
                Text(path),
                module.reason
            ));
        }
        let share = percent(rest.iter().map(|module| module.samples).sum());
        if share >= LEAST_PERCENT {
            lines.push(format!(
                "no names for {share:.2}% of samples, in {} other modules",
                rest.len()
            ));
        }
        Ok(lines)
    }
}

/// Bytes, or with a suffix binary thousands of them.
fn parse_size(text: &str) -> Option<usize> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.to_ascii_uppercase();
    let power =
        ["", "K", "M", "G"].iter().position(|&known| known == unit.trim_end_matches(['I', 'B']))?;
    let bytes =
        digits.parse::<u64>().ok().filter(|&number| number != 0)?.checked_mul(1 << (10 * power))?;
    Some(usize::try_from(bytes).unwrap_or(usize::MAX))
}
