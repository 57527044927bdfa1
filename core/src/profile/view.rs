//! A profile together with its names.

use super::{Bucket, Filter, FrameId, FunctionId, Profile, Site, Sites, Tags, has_address};
use crate::collections::Vec;
use crate::format::Metadata;
use crate::resolve::Namer;
use crate::{Heap, Result};

/// What every report, export and listing is made from. It joins a profile's numbers with the names
/// behind them, and with the filter that says which of its samples are wanted.
pub struct View<'a> {
    /// The events.
    pub metadata: &'a Metadata,
    /// The samples.
    pub profile: &'a Profile,
    /// The samples that are wanted. Their stacks stay whole.
    pub filter: &'a Filter,
    /// The frames that were named so far.
    pub sites: &'a mut Sites,
    /// The threads, modules and symbols.
    pub namer: Namer<'a>,
}

impl<'a> View<'a> {
    /// Where working memory comes from.
    pub fn heap(&self) -> &'a Heap {
        self.profile.heap()
    }

    /// Whether a report with this filter would count the bucket as some row's own.
    pub fn keeps(&mut self, bucket: &Bucket) -> Result<bool> {
        if !self.filter.keeps_thread(self.namer.machine, bucket.thread) {
            return Ok(false);
        }
        let host = self.load(self.profile.split(bucket.path).0)?.last().copied();
        host.map_or(Ok(false), |site| self.keeps_function(site.function))
    }

    /// Whether it keeps any bucket of an event, or of all.
    pub fn keeps_any(&mut self, event: Option<usize>) -> Result<bool> {
        let buckets = self.profile.buckets().filter(|(bucket, _)| bucket.is_of(event));
        buckets
            .map(|(bucket, _)| self.keeps(&bucket))
            .find(|it| *it != Ok(false))
            .unwrap_or(Ok(false))
    }

    /// Whether the function is wanted, by its module and by its name.
    pub fn keeps_function(&mut self, id: FunctionId) -> Result<bool> {
        let function = *self.sites.function(id);
        if !self.filter.keeps_module(self.namer.machine.modules(), function.module) {
            return Ok(false);
        }
        match self.sites.loaded_name(id).filter(|_| function.is_inlined) {
            Some(name) => self.filter.keeps_inlined(self.namer.symbolizer, name),
            None => self.filter.keeps_symbol(self.namer.symbolizer, function.symbol),
        }
    }

    /// A frame's sites, innermost first.
    #[inline]
    pub fn load(&mut self, id: FrameId) -> Result<&[Site]> {
        self.sites.load(&mut self.namer, id, self.profile.frames()[id.index()])
    }

    /// Loads the sites of each frame that a sample was taken in.
    pub fn load_tops(&mut self) -> Result<()> {
        let profile = self.profile;
        profile
            .buckets()
            .try_for_each(|(bucket, _)| self.load(profile.split(bucket.path).0).map(drop))
    }

    /// Loads frames whose names are about to be asked for, with the help of other cores.
    pub(crate) fn load_all(&mut self, ids: &[FrameId]) -> Result<()> {
        let (frames, Namer { machine, symbolizer, locator }) =
            (self.profile.frames(), &mut self.namer);
        let placed = ids.iter().map(|id| &frames[id.index()]).filter(|frame| has_address(frame));
        symbolizer.load_ahead(
            *locator,
            machine.modules(),
            &mut placed.map(|frame| frame.module),
        )?;
        ids.iter().try_for_each(|&id| self.load(id).map(drop))?;
        self.namer.symbolizer.demangle_ahead()
    }

    /// Names the wanted functions of a frame, which is how overloads come to light.
    pub(crate) fn meet_names(&mut self, id: FrameId) -> Result<()> {
        for index in 0..self.load(id)?.len() {
            let function = self.sites.of(id)[index].function;
            if self.sites.loaded_name(function).is_none() && self.keeps_function(function)? {
                self.name(function)?;
            }
        }
        Ok(())
    }

    /// Names every function in the stacks of the wanted samples of an event, or of all.
    pub(crate) fn meet_names_of_stacks(&mut self, event: Option<usize>) -> Result<()> {
        if !cfg!(feature = "cpp-demangle") {
            return Ok(());
        }
        let profile = self.profile;
        let mut is_walked = Vec::filled(self.heap(), profile.path_count(), false)?;
        for (bucket, _) in profile.buckets().filter(|(bucket, _)| bucket.is_of(event)) {
            let mut next = self.keeps(&bucket)?.then_some(bucket.path);
            while let Some(path) = next.filter(|path| !is_walked[path.index()]) {
                let frame;
                (frame, next) = profile.split(path);
                is_walked[path.index()] = true;
                let host = self.load(frame)?.last().copied();
                if let Some(host) = host {
                    self.sites.stable_name(&mut self.namer, host.function)?;
                }
            }
        }
        Ok(())
    }

    /// Appends the name of the waker that a tag stands for.
    pub fn write_waker(&mut self, tag: u64, out: &mut Vec<u8>) -> Result<()> {
        match self.profile.tags.waker(tag) {
            Err(thread) => out.extend_from_slice(&self.namer.machine.thread_label(thread)),
            Ok(waker) => self.namer.write_waker_in(&waker, Tags::era_of_waker(tag), out),
        }
    }

    /// The name to show for a function, or `None` for an address that has none.
    pub fn name(&mut self, id: FunctionId) -> Result<Option<&[u8]>> {
        self.sites.name(&mut self.namer, id)
    }
}
