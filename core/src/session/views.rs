//! How a session gets from its sums to an answer, within its memory limit.
//!
//! A view needs names, and memory of its own. How much is not known before it is made, and a view
//! that has begun to write cannot begin again. So under a limit each view is first rehearsed with
//! no output, and the profile is shrunk until the rehearsal fits. At worst each sample keeps only
//! its module, which takes the same memory whatever the limit. That is why a limit never fails
//! where a smaller one works.

use super::Session;
use super::unnamed::unnamed;
use crate::collections::Vec;
use crate::decompress::ByteSink;
use crate::export::Export;
use crate::profile::{Needs, Sites, View, has_address};
use crate::query::Query;
use crate::report::Report;
use crate::symbols::Locator;
use crate::{Error, Result};

/// Does all that a view will do, but writes nothing.
pub type Rehearsal<'a> = dyn FnMut(&mut View<'_>) -> Result<()> + 'a;

/// Writes a view in some format.
pub type WriteView<'a> = dyn Fn(&mut View<'_>, &mut ByteSink<'_>) -> Result<()> + 'a;

impl<L: Locator> Session<'_, L> {
    /// Sums up what was [read](Self::read), with a row for each combination of the query's keys.
    ///
    /// Fails with [`Error::FinerQuery`] if the query needs more than the one it was read with.
    pub fn report(&mut self, query: &Query) -> Result<Report> {
        self.report_with(query, &mut |_, _| Ok(()))
    }

    /// Gives `out` what was [read](Self::read) with [`Export::query`], in pieces.
    pub fn export(
        &mut self,
        export: &Export<'_>,
        out: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.export_with(export.query(), &|view, out| export.write(view, out), out)
    }
}

#[doc(hidden)]
impl<L: Locator> Session<'_, L> {
    /// The same as `export`, in the format that `write` makes.
    pub fn export_with(
        &mut self,
        query: &Query,
        write: &WriteView<'_>,
        out: &mut ByteSink<'_>,
    ) -> Result<()> {
        self.prepare(query, &mut |view| {
            write(view, &mut |_| Ok(()))?;
            unnamed(view).map(drop)
        })?;
        write(&mut self.view(query)?, out)?;
        self.find_gaps_or_none_kept(query)?;
        self.sites.clear();
        Ok(())
    }

    /// The same as `report`, with room left for what `rehearsal` does with it.
    pub fn report_with(
        &mut self,
        query: &Query,
        rehearsal: &mut dyn FnMut(&mut View<'_>, &Report) -> Result<()>,
    ) -> Result<Report> {
        let tables = query.tables(self.metadata())?;
        let children = query.has_children() && self.has_stacks();
        let build = |view: &mut View<'_>| Report::new(view, query, &tables, children);
        self.prepare(query, &mut |view| {
            let report = build(view)?;
            let _gaps = unnamed(view)?;
            rehearsal(view, &report)
        })?;
        let report = build(&mut self.view(query)?)?;
        self.find_gaps(query).map(|()| report)
    }

    /// Whether the sums have all that `query` needs.
    pub fn answers(&self, query: &Query) -> bool {
        let wanted = query.resolution(self.has_stacks());
        self.profile.as_ref().is_some_and(|profile| profile.resolution().covers(&wanted))
    }

    /// Whether they lost detail that a reading for `query` alone might have room for, or credit Java
    /// methods where it would not.
    pub fn is_too_fine_for(&self, query: &Query) -> bool {
        #[cfg(feature = "java")]
        if self.resolver.stacks.java.is_active && !query.credits_java() {
            return true;
        }
        self.profile.as_ref().is_some_and(|profile| {
            profile.dropped() != Default::default()
                && !query.resolution(self.has_stacks()).covers(profile.resolution())
        })
    }

    /// The sums with their names. Call [`prepare`](Self::prepare) with the same query first.
    pub fn view<'s>(&'s mut self, query: &'s Query) -> Result<View<'s>> {
        Ok(View {
            metadata: self.reader.metadata(),
            profile: self.profile.as_ref().ok_or(Error::FinerQuery)?,
            filter: &query.filter,
            sites: &mut self.sites,
            namer: self.resolver.namer(&mut self.files),
        })
    }

    /// Gets ready for a view of `query`. Under a limit, it drops detail until `rehearsal` fits.
    pub fn prepare(&mut self, query: &Query, rehearsal: &mut Rehearsal<'_>) -> Result<()> {
        if !self.answers(query) {
            return Err(Error::FinerQuery);
        }
        self.gaps.clear();
        self.sites = Sites::new(self.heap(), query.detail(self.has_stacks()));
        self.sites.joins_builds = self.machine().modules().is_joined();
        if !self.heap().is_limited() {
            return Ok(());
        }
        let needs_names = query.resolution(self.has_stacks()).needs.has(Needs::FUNCTIONS);
        let mut size = usize::MAX;
        loop {
            self.resolver.forget_files();
            let view = &mut self.view(query)?;
            let named = if needs_names { name_frames(view) } else { Ok(()) };
            match named.and_then(|()| rehearsal(view)) {
                Err(Error::OutOfMemory) if size != 0 => self.sites.clear(),
                outcome => return outcome,
            }
            self.resolver.forget_files();
            let Some(profile) = &mut self.profile else { return Ok(()) };
            size = size.min(profile.estimated_size()) / 3 * 2;
            size = if size < 1 << 10 || profile.has_only_modules() { 0 } else { size };
            profile.shrink(size)?;
        }
    }
}

/// Names every frame, one module after the other. Each module's tables are freed before the next
/// one's are read, so only the largest must fit.
fn name_frames(view: &mut View<'_>) -> Result<()> {
    let frames = view.profile.frames();
    let mut last_module = None;
    for id in view.profile.frames_by_address(&Vec::filled(view.heap(), frames.len(), true)?)? {
        let frame = &frames[id.index()];
        if last_module.replace(frame.module) != Some(frame.module) {
            view.namer.symbolizer.free_tables();
        }
        for index in 0..view.load(id)?.len() {
            view.name(view.sites.of(id)[index].function)?;
        }
        // Fewer stacks are better than a module that has names for only some of its frames.
        if has_address(frame) && view.namer.symbolizer.has_given_up() {
            return Err(Error::OutOfMemory);
        }
    }
    view.namer.symbolizer.free_tables();
    Ok(())
}
