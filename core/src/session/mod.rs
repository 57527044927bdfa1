//! The one object that holds a recording's state, from its bytes to its views.

mod direct;
#[cfg(feature = "java")]
mod java;
mod live;
mod samples;
mod threads;
mod unnamed;
mod views;
mod warning;

use crate::collections::Vec;
use crate::format::{Feature, Metadata};
use crate::machine::Machine;
use crate::module::{Circumstances, Modules};
use crate::profile::{Batch, Detail, Profile, Sites, Weight};
use crate::query::Query;
use crate::read::{Reader, Sink};
use crate::resolve::{Namer, Observer, Resolver, SuppliedFiles, can_unwind_ahead};
use crate::symbols::{Locator, NoFiles, Want};
use crate::unwind::Tally;
use crate::{Error, Fault, FaultKind, Heap, Result, Source};
pub use samples::{NamedFrame, NamedSample};
pub use unnamed::unnamed_warnings;
pub use warning::{NoCode, Warning, WarningKind};

/// Brings records: it hands some bytes to the reader, along with the sink that they go on to.
pub type Feed<'a> = dyn FnMut(&mut Reader, &mut dyn Sink) -> Result<()> + 'a;

/// One recording, and all that was learnt from it.
///
/// It joins the reader that orders the records, the threads and mappings that place their
/// addresses, the files that name those, and the sums that a [`Query`] asked for. The command, the
/// C library and `Recording` in `perfcore-analysis` each hold one.
///
/// `'a` is the life of the files that it was lent. `L` finds other files, and by default none.
pub struct Session<'a, L = NoFiles> {
    #[doc(hidden)]
    pub reader: Reader,
    resolver: Resolver,
    files: SuppliedFiles<'a, L>,
    profile: Option<Profile>,
    /// Whether the profile was made for a recording that might have stacks.
    expected_stacks: bool,
    /// The names of the profile's frames.
    sites: Sites,
    /// What the last view lacked, each with the module that it is about.
    gaps: Vec<unnamed::Gap>,
    /// The threads and modules that the last sweep left.
    population: usize,
}

fn new_reader(heap: &Heap) -> Reader {
    let mut reader = Reader::new(heap);
    reader.derive_events(true);
    reader
}

impl Session<'_> {
    /// A session that has read nothing. All its memory comes from `heap`. If that has a limit,
    /// detail is dropped to fit, with a warning, and totals stay exact.
    pub fn new(heap: &Heap) -> Result<Self> {
        Session::with_locator(heap, None)
    }
}

impl<'a, L: Locator> Session<'a, L> {
    /// Lends the session a program, library, debug file, kernel image or kernel module, which may
    /// be compressed. A module gets the file that has its build ID, or else the one at its path.
    pub fn add_file(&mut self, path: &[u8], bytes: &'a [u8]) -> Result<()> {
        self.add(&mut |files| files.add_elf(path, bytes))
    }

    /// Lends it a copy of the recorded system's `/proc/kallsyms`.
    pub fn add_kallsyms(&mut self, text: &'a [u8]) -> Result<()> {
        self.add(&mut |files| files.add_list(Want::Kallsyms, b"", text))
    }

    /// Lends it what a JIT compiler wrote to `path`, which is `/tmp/perf-PID.map`. A jitdump, under
    /// its recorded path, must be lent before the recording is read.
    pub fn add_jit_map(&mut self, path: &[u8], text: &'a [u8]) -> Result<()> {
        self.add(&mut |files| files.add_list(Want::JitMap, path, text))
    }

    /// Adds a file, and forgets the tables of the modules that may have a use for it.
    fn add(&mut self, add: &mut dyn FnMut(&mut SuppliedFiles<'a, L>) -> Result<()>) -> Result<()> {
        self.forget_view();
        self.retry_tables();
        // Opening a compressed file may need the room that the tables have.
        add(&mut self.files).inspect_err(|&error| {
            if error == Error::OutOfMemory {
                self.forget_files();
            }
        })?;
        match self.files.wanting_last(self.machine().modules()) {
            Some(wants) => self.resolver.forget_modules(&mut self.files, &|id| wants[id.index()]),
            None => self.forget_files(),
        }
        Ok(())
    }

    /// Whether C++ and Rust names are shown as in the source, which they are at first.
    pub fn set_demangling(&mut self, demangles: bool) {
        self.resolver.symbolizer.set_demangling(demangles);
    }

    /// Reads a whole recording in place of any other, and sums its samples as finely as `query`
    /// needs. The session then answers that query, and those with fewer keys or further filters on
    /// threads.
    pub fn read(&mut self, recording: &dyn Source, query: &Query) -> Result<()> {
        self.restart()?;
        self.reader.read_metadata(recording)?;
        self.sum_whole(query, &mut |reader, sink| reader.read(recording, sink))
    }

    /// The events and features of the recording.
    pub fn metadata(&self) -> &Metadata {
        self.reader.metadata()
    }

    /// What was lost, damaged or dropped, and then what the last result lacked.
    pub fn warnings(&self) -> impl Iterator<Item = Warning<'_>> {
        let dropped = self.profile.as_ref().map(Profile::dropped).unwrap_or_default();
        let dropped = [
            (WarningKind::NotUnwound, self.resolver.stacks.dropped),
            (WarningKind::CallersDropped, dropped.callers),
            (WarningKind::FunctionsDropped, dropped.addresses),
            (WarningKind::FieldsDropped, dropped.texts),
            (WarningKind::TimesDropped, dropped.times),
            (WarningKind::DebugInfoDropped, self.resolver.symbolizer.debug_info_dropped()),
        ];
        let faults = self.faults().map(|&fault| (WarningKind::Fault(fault), fault.count));
        let circumstances = Circumstances {
            is_unlimited: !self.heap().is_limited(),
            may_have_lost_mapping: self.faults().any(|fault| fault.kind == FaultKind::Lost),
            ..self.locator().map(L::circumstances).unwrap_or_default()
        };
        let modules = self.machine().modules();
        let all = (faults.chain(dropped.into_iter().filter(|&(_, count)| count != 0)))
            .map(move |(kind, count)| Warning { circumstances, ..Warning::new(kind, b"", count) })
            .chain(self.gaps.iter().map(move |gap| gap.warning(modules, circumstances)));
        #[cfg(feature = "dwarf")]
        let all = all.chain(self.resolver.symbolizer.missing_dwarf_warnings());
        all
    }
}

/// For the project's other crates, whose records come from pipes and rings too.
#[doc(hidden)]
impl<L: Locator> Session<'_, L> {
    /// A session that asks `locator` for the files that it was not lent.
    pub fn with_locator(heap: &Heap, locator: Option<L>) -> Result<Self> {
        Ok(Session {
            reader: new_reader(heap),
            resolver: Resolver::new(heap)?,
            files: SuppliedFiles::new(heap, locator),
            profile: None,
            expected_stacks: true,
            sites: Sites::new(heap, Detail::default()),
            gaps: Vec::new(heap),
            population: 0,
        })
    }

    /// Lets it take the records of a [`Series`](crate::read::Series).
    pub fn allow_several_files(&mut self) {
        self.resolver.enter_file = Some(Resolver::enter_file);
    }

    /// Whether it has a locator.
    pub fn has_locator(&self) -> bool {
        self.files.fallback.is_some()
    }

    /// The locator.
    pub fn locator(&self) -> Option<&L> {
        self.files.fallback.as_ref()
    }

    /// The same, to change.
    pub fn locator_mut(&mut self) -> Option<&mut L> {
        self.files.fallback.as_mut()
    }

    /// Asks `locator` from now on, also for the files that were not found before.
    pub fn set_locator(&mut self, locator: L) {
        self.forget_files();
        self.files.fallback = Some(locator);
    }

    fn forget_files(&mut self) {
        self.forget_view();
        self.resolver.forget_files();
    }

    /// Tables that had to make room, or found none, may fit now.
    fn retry_tables(&mut self) {
        if self.resolver.symbolizer.has_given_up() {
            self.forget_files();
        }
        self.resolver.symbolizer.retry_tables();
    }

    /// Forgets the names of the last view, and what it lacked.
    fn forget_view(&mut self) {
        self.sites.clear();
        self.gaps.clear();
    }

    /// Forgets the recording, and keeps the files.
    pub fn restart(&mut self) -> Result<()> {
        let heap = &self.heap().clone();
        self.take_profile();
        self.files.release(&Modules::new(heap), &|_| true);
        self.reader = new_reader(heap);
        let mut fresh = Resolver::new(heap)?;
        fresh.symbolizer.take_options(&mut self.resolver.symbolizer);
        fresh.enter_file = self.resolver.enter_file;
        self.resolver = fresh;
        Ok(())
    }

    /// Shows `observer` what `feed` brings of the samples that `query` selects, and sums nothing.
    pub fn observe(
        &mut self,
        query: &Query,
        feed: &mut Feed<'_>,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        self.resolver.select(&query.times, &query.cpus, query.depth())?;
        #[cfg(feature = "java")]
        self.resolver.want_java(!query.keeps_recorded_stacks);
        self.forget_view();
        feed(&mut self.reader, &mut self.resolver.sink(&mut self.files, observer))
    }

    /// Adds what `feed` brings to the sums, by the shortcuts that `query` allows. Give the same
    /// query until the profile is taken. `observer` sees each sample too.
    pub fn sum(
        &mut self,
        query: &Query,
        feed: &mut Feed<'_>,
        observer: Option<&mut dyn Observer>,
    ) -> Result<()> {
        self.resolver.select(&query.times, &query.cpus, query.depth())?;
        #[cfg(feature = "java")]
        self.resolver.want_java(query.credits_java());
        // Rounding reads symbols along with the samples. So all that identifies the binaries must
        // be known by now, which in a pipe or a file of simpleperf's may come among the records.
        // And under a limit, symbols must wait for the memory that ordering records needs.
        let may_round = self.reader.data_section().is_some()
            && self.metadata().feature(Feature::BUILD_ID).is_some()
            && !self.metadata().is_from_simpleperf()
            && !self.heap().is_limited();
        self.start_profile(query)?;
        let Some(profile) = &mut self.profile else { return Ok(()) };
        let mut batch = Batch::new(profile, may_round.then_some(&query.filter), observer);
        if self.resolver.symbolizer.has_cores() {
            batch.use_cores(
                can_unwind_ahead(self.reader.metadata()) && !query.filter.filters_code(),
            );
        }
        let fed = feed(&mut self.reader, &mut self.resolver.sink(&mut self.files, &mut batch));
        fed.and(batch.flush(&mut self.resolver.namer(&mut self.files)))
    }

    /// The same where `feed` brings a whole recording. If it fails nothing is kept, so that a part
    /// does not pass for the whole in the next answer.
    pub fn sum_whole(&mut self, query: &Query, feed: &mut Feed<'_>) -> Result<()> {
        self.sum(query, feed, None).inspect_err(|_| drop(self.take_profile()))
    }

    /// Makes an empty profile, unless there is one.
    pub fn start_profile(&mut self, query: &Query) -> Result<()> {
        // Frames may be renumbered.
        self.forget_view();
        if self.profile.is_none() {
            // A pipe tells its events only as it is read.
            self.expected_stacks =
                self.reader.data_section().is_none() || self.metadata().has_stacks();
            let mut profile = Profile::new(self.heap(), query.resolution(self.expected_stacks))?;
            query.describe_tags(&mut profile.tags)?;
            profile.timeline.times.extend(query.times.iter().cloned())?;
            if self.heap().is_limited() {
                // The rest is for ordering records, and for symbols.
                profile.set_budget(self.heap().limit() / 2);
            }
            self.profile = Some(profile);
        }
        Ok(())
    }

    /// Whether samples have stacks. An event that damage added among the records does not count.
    pub fn has_stacks(&self) -> bool {
        self.expected_stacks && self.metadata().has_stacks()
    }

    /// The sums, if any were asked for.
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }

    /// For each event, all the samples that were summed.
    pub fn totals(&self) -> Result<Vec<Weight>> {
        let none = || Vec::filled(self.heap(), self.metadata().events().len(), Weight::default());
        self.profile.as_ref().map_or_else(none, |it| it.totals(self.metadata().events().len()))
    }

    /// Whether no sample was summed.
    pub fn is_empty(&self) -> bool {
        self.profile.as_ref().is_none_or(|profile| profile.buckets().len() == 0)
    }

    /// Takes the sums away. Threads, mappings and symbols stay.
    pub fn take_profile(&mut self) -> Option<Profile> {
        self.forget_view();
        self.resolver.stacks.dropped = 0;
        self.retry_tables();
        self.profile.take()
    }

    /// Where the session's memory comes from.
    pub fn heap(&self) -> &Heap {
        self.gaps.heap()
    }

    /// The threads, mappings and modules.
    pub fn machine(&self) -> &Machine {
        &self.resolver.machine
    }

    /// The same, to add what no record tells.
    pub fn machine_mut(&mut self) -> &mut Machine {
        self.resolver.symbolizer.expect_new_code();
        self.resolver.symbolizer.make_room();
        &mut self.resolver.machine
    }

    /// Names frames.
    pub fn namer(&mut self) -> Namer<'_> {
        self.resolver.symbolizer.expect_new_code();
        self.resolver.namer(&mut self.files)
    }

    /// The same, along with the events.
    pub fn metadata_and_namer(&mut self) -> (&Metadata, Namer<'_>) {
        (self.reader.metadata(), self.resolver.namer(&mut self.files))
    }

    /// All that was wrong with the records.
    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.reader.all_faults().chain(self.resolver.faults().iter())
    }

    /// How the stacks that were unwound from copies ended.
    pub fn unwinding(&self) -> Tally {
        self.resolver.unwinding()
    }
}
