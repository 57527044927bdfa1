//! Single samples, with their names.

use super::{Feed, Session};
use crate::collections::{Interner, Vec};
use crate::escape::Text;
use crate::format::{Event, Metadata, Sample};
use crate::module::{Frame, Modules};
use crate::profile::{Filter, FrameId, Sites};
use crate::query::Query;
use crate::resolve::{Namer, Observer, ResolvedSample};
use crate::symbols::Locator;
use crate::{Result, Source};

/// One sample of one event, with the names of its thread and its stack.
pub struct NamedSample<'a> {
    resolved: &'a ResolvedSample<'a>,
    event: &'a Event,
    comm: &'a [u8],
    /// The address of each frame of the stack, and its number.
    stack: &'a [(u64, FrameId)],
    frames: &'a [Frame],
    sites: &'a Sites,
    modules: &'a Modules,
}

/// One function of a stack.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NamedFrame<'a> {
    /// The address in the process or the kernel.
    pub address: u64,
    /// The name of the module, or `[unknown]`.
    pub module: Text<'a>,
    /// The function, if it is known. In stripped code it is like `libz.so+0x1100`.
    pub function: Option<Text<'a>>,
    /// Whether it was inlined into the function of the next frame.
    pub is_inlined: bool,
    /// The source file and line, if the query has a key that needs them and they are known.
    pub line: Option<(Text<'a>, u32)>,
}

impl<'a> NamedSample<'a> {
    /// What was sampled.
    pub fn event(&self) -> &'a Event {
        self.event
    }

    /// The events that the sample stands for.
    pub fn period(&self) -> u64 {
        self.resolved.period
    }

    /// The name that its thread had then, or a colon and the thread's ID.
    pub fn comm(&self) -> Text<'a> {
        Text(self.comm)
    }

    /// Every field as it was recorded, such as the time, the thread and a tracepoint's raw data.
    pub fn fields(&self) -> &'a Sample<'a> {
        self.resolved.fields
    }

    /// The sampled function, and then its callers.
    pub fn stack(&self) -> impl Iterator<Item = NamedFrame<'a>> + use<'a> {
        let (sites, frames, modules) = (self.sites, self.frames, self.modules);
        self.stack.iter().flat_map(move |&(address, id)| {
            sites.of(id).iter().map(move |site| NamedFrame {
                address,
                module: Text(modules.name(frames[id.index()].module)),
                function: sites.loaded_name(site.function).map(Text),
                is_inlined: sites.function(site.function).is_inlined,
                line: (site.line != 0).then(|| (Text(sites.text(site.file)), site.line)),
            })
        })
    }
}

/// Takes a sample. [`Error::Stopped`](crate::Error::Stopped) is the error to end a walk with.
pub type VisitSample<'a> = dyn FnMut(&NamedSample<'_>) -> Result<()> + 'a;

impl<L: Locator> Session<'_, L> {
    /// Reads a whole recording in place of any other, and shows `visit` each sample that `query`
    /// wants, in time order. An error from `visit` ends the walk, and is returned.
    pub fn samples(
        &mut self,
        recording: &dyn Source,
        query: Query,
        visit: &mut dyn FnMut(&NamedSample<'_>) -> Result<()>,
    ) -> Result<()> {
        self.restart()?;
        self.walk(query, &mut |reader, sink| reader.read(recording, sink), visit)
    }

    /// The same for what `feed` brings.
    #[doc(hidden)]
    pub fn walk(
        &mut self,
        query: Query,
        feed: &mut Feed<'_>,
        visit: &mut VisitSample<'_>,
    ) -> Result<()> {
        let (heap, query) = (self.heap(), &query.call_graphs(true));
        let mut walk = SampleWalk {
            filter: &query.filter,
            frames: Interner::new(heap),
            sites: Sites::new(heap, query.detail(true)),
            stack: Vec::new(heap),
            visit,
        };
        self.observe(query, feed, &mut walk)?;
        self.find_gaps(query)
    }
}

/// The observer that names each sample's stack, and shows it to the caller.
struct SampleWalk<'a, 'v> {
    filter: &'a Filter,
    /// Numbers the frames, so that each is named once.
    frames: Interner<Frame>,
    sites: Sites,
    stack: Vec<(u64, FrameId)>,
    visit: &'a mut VisitSample<'v>,
}

impl Observer for SampleWalk<'_, '_> {
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()> {
        if !self.filter.keeps_sample(namer, resolved)? {
            return Ok(());
        }
        if self.frames.len() * 256 > self.stack.heap().cache_size() {
            self.frames = Interner::new(self.stack.heap());
            self.sites.clear();
        }
        self.stack.clear();
        for entry in resolved.entries() {
            let frame = namer.frame(resolved.thread, entry);
            let id = FrameId(self.frames.intern(frame)?);
            for index in 0..self.sites.load(namer, id, frame)?.len() {
                self.sites.stable_name(namer, self.sites.of(id)[index].function)?;
            }
            self.stack.push((entry.address.0, id))?;
        }
        (self.visit)(&NamedSample {
            resolved,
            event: &metadata.events()[resolved.event],
            comm: &namer.machine.thread_label(resolved.thread),
            stack: &self.stack,
            frames: &self.frames,
            sites: &self.sites,
            modules: namer.machine.modules(),
        })
    }
}
