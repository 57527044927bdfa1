//! Tags: what a profile keeps of each sample besides its thread and its stack.

use core::fmt::Write;

use super::NO_TAGS;
use super::counted::entry_at;
use super::parallelism::Running;
use crate::collections::{Interner, Strings, Vec};
use crate::format::{Attr, Branch, Event, Metadata};
use crate::machine::ThreadId;
use crate::module::{Frame, ModuleId};
use crate::resolve::{Namer, ResolvedSample};
use crate::tracepoint::Printer;
use crate::wait::{State, Wait, Waker};
use crate::write::Encoder;
use crate::{AddressRole, Endian, Heap, Result};

/// What a new text costs besides its bytes, with the bucket that it brings.
const TEXT_OVERHEAD: usize = 256;
/// Stands for the texts that found no room.
const OTHER_TEXTS: &[u8] = b"[other]";
/// Set in the tag of a waker that is no thread. The rest is the number of an encoded [`Wait`].
const NO_THREAD: u64 = 1 << 32;
/// Above that bit is its era, whose kernel names its addresses.
const ERA_SHIFT: u32 = 33;

/// Takes from a sample the number by which a sort key tells it apart, such as its CPU. `None` if
/// the key does not apply to it.
pub type ReadTag = fn(&mut TagSource<'_, '_>) -> Result<Option<u64>>;

/// The tags of one profile.
#[derive(Debug)]
pub struct Tags {
    /// Lists of tags. Each link has the list before it, the tag's kind, and its value.
    pub(super) links: Interner<(u32, u8, u64)>,
    /// The names of the tracepoints' fields that are told apart.
    pub field_names: Strings,
    /// Whether a recording of nothing but tracepoints is told apart by their text alone.
    pub groups_by_text: bool,
    /// Whether it has other events too, once that was asked.
    is_mixed: Option<bool>,
    /// The samples whose text found no room.
    pub(super) dropped: u64,
    /// The branch that is being added, in a profile of branches.
    pub(super) branch: Option<Branch>,
    /// Set if samples are told apart by how many threads ran.
    pub(super) running: Option<Running>,
    texts: Strings,
    /// The bytes that more texts may take.
    room: usize,
    scratch: Vec<u8>,
    printer: Printer,
    /// Which of several files that has the formats of.
    file: Option<u16>,
}

impl Tags {
    pub(super) fn new(heap: &Heap) -> Self {
        Tags {
            links: Interner::new(heap),
            field_names: Strings::new(heap),
            groups_by_text: false,
            dropped: 0,
            is_mixed: None,
            branch: None,
            running: None,
            texts: Strings::new(heap),
            room: heap.limit() / 16,
            scratch: Vec::new(heap),
            printer: Printer::new(heap),
            file: None,
        }
    }

    /// The text that a tag stands for.
    pub fn text(&self, tag: u64) -> &[u8] {
        self.texts.at(tag as u32)
    }

    /// Makes [`TagSource::parallelism`] follow the context switches.
    pub fn follow_switches(&mut self) {
        self.running = Some(Running::new(self.texts.heap()));
    }

    /// The frame that a tag from [`TagSource::frame`] stands for. `None` if it found no room.
    pub fn place(&self, tag: u64) -> Option<Frame> {
        let (&offset, module) = self.text(tag).split_first_chunk()?;
        let module = ModuleId(u32::from_ne_bytes(module.try_into().ok()?));
        Some(Frame {
            module,
            offset: u64::from_ne_bytes(offset),
            role: AddressRole::ProgramCounter,
        })
    }

    /// The waker that a tag from [`TagSource::waker`] stands for, or else its thread.
    pub fn waker(&self, tag: u64) -> core::result::Result<Waker<'_>, ThreadId> {
        match tag & NO_THREAD {
            0 => Err(ThreadId(tag as u32)),
            _ => Ok(Wait::parse(self.text(tag), Endian::NATIVE).unwrap_or_default().waker),
        }
    }

    /// The [era](crate::machine::Machine::era) of a waker that is no thread.
    pub fn era_of_waker(tag: u64) -> usize {
        (tag >> ERA_SHIFT) as usize
    }

    /// The list of a sample's tags, of the kinds that `readers` has for the bits of `kinds`.
    #[inline(never)]
    pub(super) fn list(
        source: &mut TagSource<'_, '_>,
        readers: &[Option<ReadTag>],
        mut kinds: u64,
    ) -> Result<u32> {
        let file = source.metadata.file();
        if core::mem::replace(&mut source.tags.file, file) != file {
            source.tags.printer = Printer::new(source.metadata.heap());
        }
        let mut list = NO_TAGS;
        while kinds != 0 {
            let kind = kinds.trailing_zeros() as u8;
            kinds &= kinds - 1;
            let tag = match readers.get(usize::from(kind)) {
                Some(read) => read.map_or(Ok(None), |read| read(source))?,
                // The kinds after those of the fixed keys are the fields.
                None => source.field(usize::from(kind) - readers.len())?,
            };
            if let Some(tag) = tag {
                list = source.tags.links.intern((list, kind, tag))?;
            }
        }
        Ok(list)
    }

    /// The tag for what is in `scratch`.
    fn intern_scratch(&mut self) -> Result<u64> {
        let mut text = &self.scratch[..];
        if self.texts.find(text).is_none() {
            match self.room.checked_sub(text.len() + TEXT_OVERHEAD) {
                Some(left) => self.room = left,
                None => (text, self.dropped) = (OTHER_TEXTS, self.dropped + 1),
            }
        }
        Ok(self.texts.intern(text)?.index() as u64)
    }
}

/// A sample, with all that it takes to read its tags.
pub struct TagSource<'a, 'n> {
    /// The sample.
    pub sample: &'a ResolvedSample<'a>,
    /// The nanoseconds in a slice of time.
    pub time_quantum: u64,
    pub(super) metadata: &'a Metadata,
    pub(super) namer: &'a mut Namer<'n>,
    pub(super) tags: &'a mut Tags,
}

impl TagSource<'_, '_> {
    /// What its thread was doing.
    pub fn state(&self) -> State {
        self.sample.wait.map_or(State::Running, |wait| wait.state)
    }

    /// How many threads were on a CPU at its time.
    pub fn parallelism(&self) -> u64 {
        self.tags.running.as_ref().map_or(1, Running::count)
    }

    /// The one of its branches that is being counted.
    pub fn branch(&self) -> Option<Branch> {
        self.tags.branch
    }

    /// The tag for a word about that branch. See [`Tags::text`].
    pub fn branch_word(&mut self, word: fn(Branch) -> &'static str) -> Result<Option<u64>> {
        let text = self.branch().map(|branch| self.tags.texts.intern(word(branch).as_bytes()));
        Ok(text.transpose()?.map(|id| id.index() as u64))
    }

    /// Its costs, such as the latencies of a load.
    pub fn weights(&self) -> (u64, u16, u16) {
        self.sample.fields.weights(self.metadata.events()[self.sample.event].attr().sample_type)
    }

    /// The frame at an address of its process or of the kernel.
    pub fn frame_at(&self, address: u64) -> Frame {
        self.namer.frame(self.sample.thread, entry_at(self.namer, self.sample.thread, address))
    }

    /// The same with the address itself in place of a module and an offset.
    pub fn bare_frame_at(&self, address: u64) -> Frame {
        let level = entry_at(self.namer, self.sample.thread, address).level;
        Frame {
            module: self.namer.machine.unmapped(level),
            offset: address,
            role: AddressRole::ProgramCounter,
        }
    }

    /// The tag for a frame. See [`Tags::place`].
    pub fn frame(&mut self, frame: Frame) -> Result<Option<u64>> {
        self.tags.scratch.clear();
        self.tags.scratch.extend_from_slice(&frame.offset.to_ne_bytes())?;
        self.tags.scratch.extend_from_slice(&frame.module.0.to_ne_bytes())?;
        self.tags.intern_scratch().map(Some)
    }

    /// Who ended it. See [`Tags::waker`].
    pub fn waker(&mut self) -> Result<u64> {
        let waker = match self.sample.wait.map_or(Waker::NotNeeded, |wait| wait.waker) {
            Waker::Thread { tid, .. } => match self.namer.machine.last_thread(tid) {
                Some(thread) => return Ok(thread.index() as u64),
                None => Waker::Unknown,
            },
            waker => waker,
        };
        self.tags.scratch.clear();
        Wait { waker, ..Wait::default() }
            .encode(&mut Encoder::new(&mut self.tags.scratch, Endian::NATIVE))?;
        let has_addresses = matches!(waker, Waker::Interrupt { .. });
        let era = if has_addresses { self.namer.machine.era() as u64 } else { 0 };
        Ok(era << ERA_SHIFT | NO_THREAD | self.tags.intern_scratch()?)
    }

    /// What the kernel would print for it, if it is a tracepoint's. See [`Tags::text`].
    pub fn text(&mut self) -> Result<Option<u64>> {
        let TagSource { sample, metadata, namer, tags, .. } = self;
        let is_tracepoint = |event: &Event| event.attr().kind == Attr::KIND_TRACEPOINT;
        let is_mixed = *tags.is_mixed.get_or_insert_with(|| {
            metadata
                .recorded_events()
                .iter()
                .any(|event| !is_tracepoint(event) && !event.is_dummy())
        });
        if !is_tracepoint(&metadata.events()[sample.event])
            || tags.groups_by_text && (sample.fields.raw.is_empty() || is_mixed)
        {
            return Ok(None);
        }
        let symbol = &mut |address, out: &mut dyn Write| {
            namer.write_kernel_symbol(sample.thread, address, out)
        };
        tags.scratch.clear();
        tags.printer.print(metadata, sample.event, sample.fields.raw, symbol, &mut tags.scratch)?;
        // A file that is fed has its formats last.
        if tags.groups_by_text && tags.scratch.is_empty() && !tags.printer.has_formats() {
            return Ok(None);
        }
        tags.intern_scratch().map(Some)
    }

    fn field(&mut self, index: usize) -> Result<Option<u64>> {
        let TagSource { sample, metadata, namer, tags, .. } = self;
        let Tags { field_names, printer, scratch, .. } = &mut **tags;
        let name = field_names.at(index as u32 + 1);
        let symbol = &mut |address, out: &mut dyn Write| {
            namer.write_kernel_symbol(sample.thread, address, out)
        };
        scratch.clear();
        match printer.print_field(
            metadata,
            (sample.event, sample.fields.raw),
            name,
            symbol,
            scratch,
        )? {
            true => tags.intern_scratch().map(Some),
            false => Ok(None),
        }
    }
}
