//! A recording on disk or in a pipe, and the session that reads it.

#[cfg(feature = "threads")]
mod ahead;
mod builder;
mod input;
#[cfg(feature = "java")]
mod java;
#[cfg(feature = "threads")]
mod jobs;
mod listing;
mod several;

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::Path;

use perfcore_core::format::{Metadata, RecordKind, Sample};
use perfcore_core::module::{Frame, ModuleId, ModuleKind};
use perfcore_core::read::{Entry, Reader, Sink};
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_core::session::Feed;
use perfcore_core::wait::is_summed_at_end;
use perfcore_core::{Export, NamedSample, Query, Report, Session, Text, Warning, WarningKind};
use perfcore_linux::locate::{self, DiskLocator};

use crate::{Error, Result};
pub use builder::RecordingBuilder;
pub use input::Input;
use input::PassedOver;

/// A recording from perfcore, Linux perf or simpleperf.
///
/// It joins the file with the binaries on this machine that name its addresses. Each question
/// reads the file if what was read before cannot answer it. A pipe can be read only once, so ask
/// it the finest question first.
pub struct Recording {
    #[doc(hidden)]
    pub input: Input,
    #[doc(hidden)]
    pub session: Session<'static, DiskLocator>,
    /// Where binaries are looked for.
    #[doc(hidden)]
    pub files: locate::Options,
    was_read: bool,
}

impl Recording {
    /// Opens a recording with the defaults of [`Recording::builder`].
    pub fn open(path: impl AsRef<Path>) -> Result<Recording> {
        Recording::builder().open(path)
    }

    /// For a recording from another machine, or a limit on memory.
    pub fn builder() -> RecordingBuilder {
        RecordingBuilder::default()
    }

    /// The events and features. A pipe tells them only as it is read.
    pub fn metadata(&self) -> &Metadata {
        self.session.metadata()
    }

    /// Sums up the samples, with a row for each combination of the query's keys.
    pub fn report(&mut self, query: &Query) -> Result<Report> {
        self.read(query)?;
        Ok(self.session.report(query)?)
    }

    /// Shows `visit` each sample that `query` wants, in time order. An error from `visit` ends
    /// the walk, and is returned.
    pub fn samples<E: From<Error>>(
        &mut self,
        query: Query,
        mut visit: impl FnMut(&NamedSample<'_>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut visited = Ok(());
        let query = query.call_graphs(true);
        let copy = query.try_clone().map_err(Error::from)?;
        let walked = self.pass(Some(&copy), |session, feed| {
            session.walk(query, feed, &mut |sample| {
                visited = visit(sample);
                if visited.is_ok() { Ok(()) } else { Err(perfcore_core::Error::Stopped) }
            })
        });
        visited.and(walked.map_err(E::from))
    }

    /// Writes the samples for another program. The pieces are small, so give it a buffered `out`.
    pub fn export(&mut self, export: &Export<'_>, mut out: impl Write) -> Result<()> {
        self.read(export.query())?;
        let mut written = Ok(());
        let exported = self.session.export(export, &mut |bytes| {
            written = out.write_all(bytes);
            if written.is_ok() { Ok(()) } else { Err(perfcore_core::Error::Io) }
        });
        written.and_then(|()| out.flush())?;
        Ok(exported?)
    }

    /// What was lost, damaged or dropped, and then what the last answer lacked.
    pub fn warnings(&self) -> impl Iterator<Item = Warning<'_>> {
        let unread = self.input.was_left.then_some(Warning::new(WarningKind::RestUnread, b"", 0));
        let passed_over = self.input.passed_over.iter().map(PassedOver::warning);
        let all = passed_over.chain(unread).chain(self.vmlinux_warning());
        let all = all.chain(self.session.warnings());
        let searches = self.session.locator().map(DiskLocator::warnings).unwrap_or_default();
        all.chain(searches).map(|mut warning| {
            match warning.kind {
                WarningKind::Fault(fault) => warning.subject = self.input.name_for(&fault),
                _ if warning.subject.0.is_empty() => warning.subject = self.input.name(),
                _ => {}
            }
            warning
        })
    }

    fn vmlinux_warning(&self) -> Option<Warning<'_>> {
        let (path, modules) = (self.files.vmlinux.as_ref()?, self.session.machine().modules());
        let kernel =
            modules.ids().find(|&id| matches!(modules[id].kind, ModuleKind::Kernel { .. }))?;
        let wanted =
            modules.build_id(kernel).filter(|&id| locate::build_id_of(path) != Some(id))?;
        Some(Warning::new(
            WarningKind::WrongVmlinux(wanted),
            path.as_os_str().as_encoded_bytes(),
            0,
        ))
    }
}

/// For the project's own views.
#[doc(hidden)]
impl Recording {
    /// Sums the samples as finely as `query` needs, unless that was done.
    pub fn read(&mut self, query: &Query) -> Result<()> {
        let would_gain = self.input.is_seekable() && self.session.is_too_fine_for(query);
        if self.session.answers(query) && !would_gain {
            return Ok(());
        }
        self.pass(Some(query), |session, feed| session.sum_whole(query, feed))
    }

    /// Shows `observer` each sample that `query` selects.
    pub fn observe(&mut self, query: &Query, observer: &mut dyn Observer) -> Result<()> {
        self.pass(Some(query), |session, feed| session.observe(query, feed, observer))
    }

    /// Gives `sink` the records, which the session does not look into.
    pub fn read_records(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.input.read(&mut self.session.reader, sink)
    }

    /// Lets `work` take the recording from its start through a session that has seen nothing.
    ///
    /// Without a `query`, its feed brings the records as they are stored. With one, a copy of a stack
    /// may come as the callchain that this query needs.
    pub fn pass(
        &mut self,
        query: Option<&Query>,
        work: impl FnOnce(
            &mut Session<'static, DiskLocator>,
            &mut Feed<'_>,
        ) -> perfcore_core::Result<()>,
    ) -> Result<()> {
        self.rewind(query)?;
        let Recording { input, session, .. } = self;
        // A recorder may be writing to the pipe, and would lose samples while it waits.
        session.locator().inspect(|locator| locator.pause_downloads(!input.is_seekable()));
        let worked = work(session, &mut |reader, sink| input.feed(reader, sink));
        session.locator().inspect(|locator| locator.pause_downloads(false));
        if let Some(unwinder) = input.unwinder.take().filter(|_| cfg!(feature = "threads")) {
            session.adopt_unwinding(&unwinder);
            let locators = session.locator_mut().zip(unwinder.locator());
            locators.into_iter().for_each(|(own, other)| own.adopt_warnings(other));
        }
        worked.map_err(|it| input.explain(it))
    }

    fn rewind(&mut self, query: Option<&Query>) -> Result<()> {
        if std::mem::replace(&mut self.was_read, true) {
            if !self.input.is_seekable() {
                let error = Error::from(perfcore_core::Error::FinerQuery);
                let advice = "a pipe is read only once, so save it to a file first";
                return Err(error.advising(advice).in_file(self.input.path()));
            }
            self.session.restart()?;
        }
        self.input.read_file_metadata(&mut self.session.reader)?;
        // A second locator would download each file a second time.
        if let Some(query) = query.filter(|_| cfg!(feature = "threads") && self.input.reads_ahead)
            && self.input.files().is_none()
            && self.session.locator().is_some_and(|locator| !locator.downloads())
        {
            let locator = &|| DiskLocator::new(self.files.clone());
            self.input.unwinder = self.session.unwinder(query, locator)?.map(Box::new);
        }
        Ok(())
    }

    /// Shows `visit` every place that a sample or its stack is in, each time that it is met.
    pub fn sampled_frames(&mut self, visit: &mut dyn FnMut(Frame)) -> Result<()> {
        let mut query = Query::default().call_graphs(true);
        query.keeps_recorded_stacks = true;
        self.observe(&query, &mut FrameVisitor(visit))
    }

    /// The modules of those places.
    pub fn sampled_modules(&mut self) -> Result<Vec<ModuleId>> {
        let mut is_hit = Vec::new();
        self.sampled_frames(&mut |Frame { module, .. }| {
            is_hit.resize(is_hit.len().max(module.index() + 1), false);
            is_hit[module.index()] = true;
        })?;
        let modules = self.session.machine().modules().ids().zip(is_hit);
        Ok(modules.filter_map(|(id, is_hit)| is_hit.then_some(id)).collect())
    }

    /// The times of the first and the last sample. A wait counts from its start.
    pub fn time_span(&mut self) -> Result<RangeInclusive<u64>> {
        let (mut first, mut last) = (u64::MAX, 0);
        let mut widen = |metadata: &Metadata, entry: &Entry<'_>| {
            let event = entry.event.filter(|_| entry.record.kind == RecordKind::SAMPLE);
            let Some(event) = event.map(|at| &metadata.events()[at]) else { return Ok(()) };
            if let Some(time) =
                event.layout().time(&entry.record).filter(|&it| !is_summed_at_end(it))
            {
                let wait = event.has_waits().then(|| Sample::parse(&entry.record, event.layout()));
                let start = time.saturating_sub(wait.flatten().map_or(0, |wait| wait.period));
                (first, last) = (first.min(start), last.max(time));
            }
            Ok(())
        };
        self.input.read(&mut Reader::new(self.session.heap()).in_file_order(), &mut widen)?;
        Ok(first.min(last)..=last)
    }

    /// An error about the recording.
    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::about(self.input.path(), problem)
    }

    /// The error for a query that has left no sample to draw, of one event or of all.
    pub fn nothing_kept(&self, query: &Query, event: Option<usize>) -> Error {
        let events = self.metadata().events();
        let event = event.and_then(|index| events.get(index)).filter(|_| events.len() > 1);
        let of = event.map(|event| format!(" of {}", Text(event.name()))).unwrap_or_default();
        match (self.session.why_empty(query), query.filters().to_string()) {
            (kind @ WarningKind::NoCpus, _) => Error::new(self.warning(kind)),
            (_, filters) if filters.is_empty() => self.error(format_args!("it has no samples{of}")),
            (_, filters) => self.error(format_args!("no sample{of} passes {filters}")).advising(
                "`perfcore report --no-children --sort time,tid,dso,sym` lists what it has",
            ),
        }
    }

    /// A warning about the recording.
    pub fn warning(&self, kind: WarningKind) -> Warning<'_> {
        Warning::new(kind, self.input.name().0, 0)
    }
}

struct FrameVisitor<'a>(&'a mut dyn FnMut(Frame));

impl Observer for FrameVisitor<'_> {
    fn sample(
        &mut self,
        _: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> perfcore_core::Result<()> {
        resolved.entries().for_each(|entry| self.0(namer.frame(resolved.thread, entry)));
        Ok(())
    }
}
