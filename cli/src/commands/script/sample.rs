//! The line of one sample, in the layout of `perf script`.

use std::fmt;

use perfcore_core::escape::Text;
use perfcore_core::format::{Branch, CpuMode, DataSource, Metadata, Record, Sample, SampleId};
use perfcore_core::machine::ThreadId;
use perfcore_core::resolve::{Namer, ResolvedSample};
use perfcore_core::wait::{Wait, Waker};
use perfcore_core::{Heap, Result};

use super::fields::{Fields, ScriptField};
use super::{Epoch, Script};
use crate::describe::registers;
use crate::output::Lines;

impl Script<'_> {
    pub(super) fn write_sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
        fields: Fields,
    ) -> Result<()> {
        let (sample, event) = (resolved.fields, &metadata.events()[resolved.event]);
        let comm = namer.machine.thread_label(resolved.thread);
        self.write_origin(&comm, &sample.origin, &resolved.entry.record, fields);
        let out = &mut self.out;
        if fields.has(ScriptField::Period) {
            out.number::<10>(resolved.period, 10, b' ').raw(" ");
        }
        if fields.has(ScriptField::Event) {
            out.name(event.name(), self.name_width).raw(": ");
        }
        if fields.has(ScriptField::Trace) {
            let mut symbol = |address, out: &mut dyn fmt::Write| {
                namer.write_kernel_symbol(resolved.thread, address, out)
            };
            self.tracepoints.print(metadata, resolved.event, sample.raw, &mut symbol, out)?;
            resolved.wait.map_or(Ok(()), |wait| write_wait(out, namer, wait, resolved.thread))?;
        }
        write_costs(out, sample, fields);
        if fields.has(ScriptField::Stack) {
            out.raw("\n");
            let stack = if resolved.stack.is_empty() { &[resolved.top] } else { resolved.stack };
            self.frames.write(out, namer, resolved.thread, stack, fields)?;
        } else if fields.has(ScriptField::Ip) {
            self.frames.write(out, namer, resolved.thread, &[resolved.top], fields)?;
        }
        let dumps = [
            (
                ScriptField::InterruptRegisters,
                event.attr().sample_regs_intr,
                sample.interrupt_registers,
            ),
            (ScriptField::UserRegisters, event.attr().sample_regs_user, sample.user_registers),
        ];
        for (field, mask, dump) in dumps {
            if let Some(dump) = dump.filter(|_| fields.has(field)) {
                write!(out, " ABI:{} ", dump.abi);
                registers::named(metadata.arch(), mask, dump)
                    .for_each(|(name, value)| write!(out, "{name:>5}:{value:#x} "));
            }
        }
        write_last_fields(out, sample, fields);
        out.raw("\n");
        Ok(())
    }

    /// Writes who made a record, and when.
    pub(super) fn write_origin(
        &mut self,
        comm: &[u8],
        origin: &SampleId,
        record: &Record<'_>,
        fields: Fields,
    ) {
        let out = &mut self.out;
        if fields.has(ScriptField::Comm) {
            out.name(comm, if fields.has(ScriptField::Stack) { 0 } else { 16 }).raw(" ");
        }
        let (pid, tid) = (origin.pid.cast_signed(), origin.tid.cast_signed());
        match (fields.has(ScriptField::Pid), fields.has(ScriptField::Tid)) {
            (true, true) => write!(out, "{pid:5}/{tid:<5} "),
            (true, false) => write!(out, "{pid:5} "),
            (false, true) if tid < 0 => write!(out, "{tid:5} "),
            (false, true) => _ = out.number::<10>(origin.tid.into(), 5, b' ').raw(" "),
            (false, false) => {}
        }
        if fields.has(ScriptField::Cpu) {
            write!(out, "[{:03}] ", origin.cpu.map_or(-1, i64::from));
        }
        if fields.has(ScriptField::Misc) {
            write!(out, "{:6}", mode_letter(record.cpu_mode()));
        }
        if fields.has(ScriptField::Time) {
            let now = origin.time.unwrap_or(0);
            let time = now.saturating_sub(match self.epoch {
                Epoch::Boot => 0,
                _ if now == 0 => 0,
                Epoch::FirstSample => *self.epoch_time.get_or_insert(now),
                Epoch::LastSample => self.epoch_time.replace(now).unwrap_or(now),
            });
            let (digits, unit) = if self.shows_nanoseconds { (9, 1) } else { (6, 1000) };
            out.number::<10>(time / 1_000_000_000, 5, b' ').raw(".");
            out.number::<10>(time % 1_000_000_000 / unit, digits, b'0').raw(": ");
        }
    }
}

fn mode_letter(mode: CpuMode) -> &'static str {
    match mode {
        CpuMode::Kernel => "K",
        CpuMode::User => "U",
        CpuMode::Hypervisor => "H",
        CpuMode::GuestKernel => "G",
        CpuMode::GuestUser => "g",
        _ => "",
    }
}

fn write_wait(
    out: &mut Lines,
    namer: &mut Namer<'_>,
    wait: &Wait<'_>,
    waiter: ThreadId,
) -> Result<()> {
    let mut waker = perfcore_core::collections::Vec::new(&Heap::global());
    namer.write_waker(&wait.waker, waiter, &mut waker)?;
    write!(out, "state={} runnable={} waker={}", wait.state.name(), wait.runnable, Text(&waker));
    if let Waker::Thread { tid, .. } = wait.waker {
        write!(out, " waker_tid={tid}");
    }
    Ok(())
}

fn write_costs(out: &mut Lines, sample: &Sample<'_>, fields: Fields) {
    if fields.has(ScriptField::Address) {
        out.number::<16>(sample.data_address.unwrap_or(0), 16, b' ');
    }
    if fields.has(ScriptField::DataSource) {
        let source = sample.data_source.unwrap_or(0);
        out.number::<16>(source, 16, b' ');
        if cfg!(feature = "drop-in") {
            write!(out, " {}", DataSource(source));
        }
    }
    let weight = sample.weight.unwrap_or(0);
    if fields.has(ScriptField::Weight) {
        // The upper half holds other costs, in an event that packs several.
        out.number::<10>(weight & u64::from(u32::MAX), 16, b' ');
    }
    if fields.has(ScriptField::Latency) {
        out.number::<10>(weight >> 32 & u64::from(u16::MAX), 16, b' ');
    }
}

fn write_last_fields(out: &mut Lines, sample: &Sample<'_>, fields: Fields) {
    let branches = sample.branches.filter(|_| fields.has(ScriptField::Branches));
    for branch in branches.iter().flat_map(|stack| stack.iter()) {
        let prediction =
            branch.predicted.map_or('-', |predicted| if predicted { 'P' } else { 'M' });
        let transaction = if branch.in_transaction { 'X' } else { '-' };
        let abort = if branch.aborted { 'A' } else { '-' };
        let Branch { from, to, cycles, .. } = branch;
        write!(out, " {from:#x}/{to:#x}/{prediction}/{transaction}/{abort}/{cycles}/ ");
    }
    if fields.has(ScriptField::PhysicalAddress) {
        out.number::<16>(sample.physical_address.unwrap_or(0), 16, b' ');
    }
    for (field, size) in [
        (ScriptField::DataPageSize, sample.data_page_size),
        (ScriptField::CodePageSize, sample.code_page_size),
    ] {
        match size.filter(|_| fields.has(field)) {
            None => {}
            Some(0) => write!(out, " N/A"),
            Some(size) => {
                let unit = (size.ilog2() / 10).min(3);
                write!(out, " {}{}", size >> (10 * unit), ["B", "K", "M", "G"][unit as usize]);
            }
        }
    }
}
