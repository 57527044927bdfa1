//! Unwinds copies of stacks on the thread that reads them, for a resolver on another thread.
//!
//! A copy is a hundred times as large as its callchain, and slow to move from core to core. So each
//! is replaced with that callchain, which a resolver takes for the work of a recorder.

use super::{Namer, Observer, Pass, ResolvedSample, Resolver};
use crate::collections::Vec;
use crate::format::{AttrFlags, Context, Event, Metadata, Record, Sample, SampleType, Words};
use crate::module::Level;
use crate::read::{Entry, Sink};
use crate::symbols::Locator;
use crate::write::Encoder;
use crate::{AddressRole, Endian, Fault, Result};

/// Whether samples have copies, and each is unwound as it comes, into a callchain that it has room for.
pub(crate) fn can_unwind_ahead(metadata: &Metadata) -> bool {
    let has = |event: &Event, field| event.attr().sample_type.has(field);
    let mut copying = metadata.events().iter().filter(|event| has(event, SampleType::STACK_USER));
    let is_deferred = |event: &Event| event.attr().flags.has(AttrFlags::DEFER_CALLCHAIN);
    copying.clone().next().is_some()
        && copying.all(|event| has(event, SampleType::CALLCHAIN) && !is_deferred(event))
        && metadata.waits().is_none()
        && !metadata.is_from_simpleperf()
}

/// See [`Session::unwinding_for`](crate::Session::unwinding_for).
pub(crate) struct UnwindingAhead<'a> {
    resolver: &'a mut Resolver,
    locator: &'a mut dyn Locator,
    next: &'a mut dyn Sink,
    callchain: Vec<[u8; 8]>,
    rewritten: Vec<u8>,
}

struct Nobody;

impl Observer for Nobody {
    fn sample(&mut self, _: &Metadata, _: &mut Namer<'_>, _: &ResolvedSample<'_>) -> Result<()> {
        Ok(())
    }
}

impl<'a> UnwindingAhead<'a> {
    pub fn new(
        resolver: &'a mut Resolver,
        locator: &'a mut dyn Locator,
        next: &'a mut dyn Sink,
    ) -> Self {
        let heap = resolver.selection.times.heap();
        let (callchain, rewritten) = (Vec::new(heap), Vec::new(heap));
        UnwindingAhead { resolver, locator, next, callchain, rewritten }
    }

    fn resolve(&mut self, call: &mut dyn FnMut(&mut Pass<'_>) -> Result<()>) -> Result<()> {
        let (resolver, locator) = (&mut *self.resolver, &mut *self.locator);
        call(&mut Pass { resolver, locator, observer: &mut Nobody, gives_flat_samples: false })
    }

    /// Makes `callchain` the stack that was built last. False if no callchain can say that.
    fn encode_stack(&mut self) -> Result<bool> {
        self.callchain.clear();
        for entry in self.resolver.stacks.last_built() {
            if Context::from_word(entry.address.0).is_some() {
                return Ok(false);
            }
            // The address after a marker is a program counter, and the others follow calls.
            if entry.role == AddressRole::ProgramCounter {
                self.callchain.push(u64::to_ne_bytes(match entry.level {
                    Level::User => Context::USER,
                    Level::Kernel => Context::KERNEL,
                    Level::GuestUser => Context::GUEST_USER,
                    Level::GuestKernel => Context::GUEST_KERNEL,
                    Level::Hypervisor => Context::HYPERVISOR,
                }))?;
            }
            self.callchain.push(entry.address.0.to_ne_bytes())?;
        }
        Ok(true)
    }
}

impl Sink for UnwindingAhead<'_> {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        let unwound = self.resolver.unwinding().total();
        self.resolve(&mut |pass| pass.record(metadata, entry))?;
        if self.resolver.unwinding().total() != unwound
            && let Some(layout) = entry.event.map(|event| metadata.events()[event].layout())
            && let Some(mut sample) = Sample::parse(&entry.record, layout)
            && self.encode_stack()?
        {
            sample.callchain = Words::new(self.callchain.as_flattened(), Endian::NATIVE);
            sample.user_stack = Default::default();
            self.rewritten.clear();
            let Record { misc, endian, .. } = entry.record;
            if Encoder::new(&mut self.rewritten, endian).sample(misc, &sample, layout).is_ok()
                && let Some(record) = Record::parse(&self.rewritten, endian)
            {
                return self.next.record(metadata, &Entry { record, ..*entry });
            }
        }
        self.next.record(metadata, entry)
    }

    fn describe(&mut self, metadata: &Metadata) -> Result<()> {
        self.resolve(&mut |pass| pass.describe(metadata))?;
        self.next.describe(metadata)
    }

    fn fault(&mut self, fault: &Fault) -> Result<()> {
        self.next.fault(fault)
    }

    fn finish(&mut self, metadata: &Metadata) -> Result<()> {
        self.next.finish(metadata)
    }
}
