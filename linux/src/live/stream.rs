//! A sampler's records as a recording in pipe form, which a reader puts in order.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use perfcore_core::collections::Vec;
use perfcore_core::format::{AttrFlags, SampleLayout};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

use crate::measure::existing::{KernelMappings, describe_process, processes_of};
use crate::measure::record::{ROUND_INTERVAL, describe_machine};
use crate::measure::{Result, Sampler, Scope, System};

/// Takes the bytes of the recording.
pub type Pipe<'a> = dyn FnMut(&[u8]) -> perfcore_core::Result<()> + 'a;

/// A running sampler. It has no thread of its own.
#[derive(Debug)]
pub struct SampleStream {
    sampler: Sampler,
    layout: SampleLayout,
    kernel: KernelMappings,
    kernel_checked: Instant,
    buffer: Vec<u8>,
}

impl SampleStream {
    /// Starts sampling, and writes the events and what `scope` already has.
    pub fn start(
        heap: &Heap,
        sampler: Sampler,
        scope: &Scope,
        pipe: &mut Pipe<'_>,
    ) -> Result<Self> {
        let mut metadata = sampler.metadata(heap)?;
        describe_machine(&System::default(), &mut metadata)?;
        metadata.describe_events()?;
        let (layout, mut buffer) = (*metadata.events()[0].layout(), Vec::new(heap));
        send(&mut buffer, pipe, &mut |out| Ok(out.pipe_start(&metadata)?))?;
        // It is described in any case, since an event of user space can skid into it.
        let mut kernel = KernelMappings::find();
        send(&mut buffer, pipe, &mut |out| kernel.describe_new(&layout, out))?;
        // First, so that no mapping is made unseen while /proc is read.
        sampler.set_enabled(true)?;
        for pid in processes_of(scope) {
            send(&mut buffer, pipe, &mut |out| describe_process(pid, &layout, out))?;
        }
        Ok(SampleStream { sampler, layout, kernel, kernel_checked: Instant::now(), buffer })
    }

    /// Empties the rings, which is one round.
    pub fn drain(&mut self, pipe: &mut Pipe<'_>) -> Result<()> {
        let SampleStream { sampler, layout, kernel, kernel_checked, buffer } = self;
        if kernel_checked.elapsed() >= ROUND_INTERVAL {
            *kernel_checked = Instant::now();
            send(buffer, pipe, &mut |out| kernel.describe_new(layout, out))?;
        }
        let mut sent = Ok(());
        sampler.drain(&mut |record| {
            if sent.is_ok() {
                sent = send(buffer, pipe, &mut |out| Ok(out.copy_record(record)?));
            }
        });
        sent.and_then(|()| send(buffer, pipe, &mut |out| Ok(out.finished_round()?)))
    }

    /// Why samples in the kernel will have no names, if there may be any such.
    pub fn warning(&self) -> Option<String> {
        let mut flags = self.sampler.events().map(|event| event.attr.flags);
        self.kernel.warning().filter(|_| flags.any(|flags| !flags.has(AttrFlags::EXCLUDE_KERNEL)))
    }

    /// The sampler, to stop it or to ask what it lost.
    pub fn sampler(&self) -> &Sampler {
        &self.sampler
    }
}

impl AsFd for SampleStream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sampler.as_fd()
    }
}

fn send(
    buffer: &mut Vec<u8>,
    pipe: &mut Pipe<'_>,
    encode: &mut dyn FnMut(&mut Encoder<'_>) -> Result<()>,
) -> Result<()> {
    buffer.clear();
    encode(&mut Encoder::new(buffer, Endian::NATIVE))?;
    Ok(pipe(buffer)?)
}
