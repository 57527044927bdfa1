//! A profile together with its names.

use super::{Bucket, Filter, FrameId, FunctionId, Profile, Site, Sites};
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

    /// Whether the function is wanted, by its module and by its name.
    pub fn keeps_function(&mut self, id: FunctionId) -> Result<bool> {
        let function = *self.sites.function(id);
        if !self.filter.keeps_module(self.namer.machine.modules(), function.module) {
            return Ok(false);
        }
        match self.sites.loaded_name(id).filter(|_| function.is_inlined) {
            Some(name) => Ok(self.filter.keeps_name(name)),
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

    /// The name to show for a function, or `None` for an address that has none.
    pub fn name(&mut self, id: FunctionId) -> Result<Option<&[u8]>> {
        self.sites.name(&mut self.namer, id)
    }
}
