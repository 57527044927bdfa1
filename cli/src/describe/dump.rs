//! `-D`: every record, as bytes and as fields.

use perfcore_core::escape::Text;
use perfcore_core::format::{Attr, Branch, CounterValue, Metadata, Record, Sample, SampleId};
use perfcore_core::machine::Machine;
use perfcore_core::read::{Entry, Sink};
use perfcore_core::write::Encoder;
use perfcore_core::{AddressRole, Arch, Heap, RuntimeAddress, collections};

use super::record::hex;
use super::stats::{self, SampleCounts};
use super::{record, registers};
use crate::failure::{Result, unless_closed};
use crate::options::Flag;
use crate::output::{self, Lines};
use perfcore::Recording;

pub const FLAGS: &[Flag] =
    &[Flag::new("dump-raw-trace", "Show every record's bytes and fields").short('D')];

pub fn run(mut recording: Recording) -> Result<u8> {
    crate::recording::stream(&mut recording);
    let heap = &recording.session.heap().clone();
    let mut dump = Dump {
        out: Lines::default(),
        names: recording.input.names(),
        heap,
        machine: &mut Machine::new(heap)?,
        samples: SampleCounts::default(),
    };
    let read = recording.read_records(&mut dump);
    stats::write(&mut dump.out.buffer, &recording.session.reader, &dump.samples, false)?;
    dump.out.finish().and(unless_closed(read))?;
    recording.warnings().for_each(output::warn);
    Ok(0)
}

struct Dump<'a> {
    out: Lines,
    /// By file.
    names: Vec<String>,
    heap: &'a Heap,
    machine: &'a mut Machine,
    samples: SampleCounts,
}

impl Sink for Dump<'_> {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> perfcore_core::Result<()> {
        let (record, offset) = (&entry.record, hex(entry.offset));
        self.samples.add(entry);
        self.machine.apply(record)?;
        if self.out.is_unread {
            return Ok(());
        }
        write!(
            self.out,
            "\n{offset}@{} [{:#x}]: event: {}\n",
            self.names[usize::from(entry.file)],
            record.size(),
            record.kind.0
        );
        self.write_bytes(record);

        let event = entry.event.map(|event| &metadata.events()[event]);
        let sample = event.and_then(|event| Sample::parse(record, event.layout()));
        let trailer = || SampleId::parse_trailer(record, event?.layout());
        let origin = sample.map(|sample| sample.origin).or_else(trailer).unwrap_or_default();
        if let Some(cpu) = origin.cpu {
            write!(self.out, "{cpu} ");
        }
        write!(self.out, "{} {offset} [{:#x}]: ", origin.time.unwrap_or(0), record.size());
        match sample.zip(event) {
            Some((sample, event)) => {
                self.write_sample(record, &sample, event.attr(), metadata.arch())?
            }
            None => record::write(&mut self.out, record),
        }
        self.out.end_record()
    }
}

impl Dump<'_> {
    fn write_bytes(&mut self, record: &Record<'_>) {
        let mut whole = collections::Vec::new(self.heap);
        // Tracing data that was joined to its record may be too long for a header to state.
        let is_whole = Encoder::new(&mut whole, record.endian).copy_record(record).is_ok();
        let bytes = if is_whole { &whole[..] } else { record.body };
        write!(self.out, ".\n. ... raw event: size {} bytes\n", bytes.len());
        for (row, at) in bytes.chunks(16).zip((0..).step_by(16)) {
            self.out.raw(".  ").number::<16>(at, 4, b'0').raw(": ");
            for &byte in row {
                self.out.raw(" ").number::<16>(byte.into(), 2, b'0');
            }
            self.out.name(b"", 2 + 3 * (16 - row.len()));
            let shown =
                row.iter().map(|&byte| if matches!(byte, b' '..=b'~') { byte } else { b'.' });
            self.out.buffer.extend(shown.chain([b'\n']));
        }
        self.out.raw("\n");
    }

    fn write_sample(
        &mut self,
        record: &Record<'_>,
        sample: &Sample<'_>,
        attr: &Attr,
        arch: Arch,
    ) -> perfcore_core::Result<()> {
        let (out, SampleId { pid, tid, .. }) = (&mut self.out, sample.origin);
        let (ip, address) = (sample.ip.unwrap_or(0), sample.data_address.unwrap_or(0));
        write!(out, "PERF_RECORD_SAMPLE(IP, {:#x}): {}/{}: ", record.misc, pid as i32, tid as i32);
        writeln!(out, "{} period: {} addr: {}", hex(ip), sample.period, hex(address));
        write_lists(out, sample);
        let dumps = [
            ("user", attr.sample_regs_user, sample.user_registers),
            ("intr", attr.sample_regs_intr, sample.interrupt_registers),
        ];
        for (label, mask, dump) in dumps {
            let Some(dump) = dump else { continue };
            writeln!(
                out,
                "... {label} regs: mask {mask:#x} ABI {}-bit",
                if dump.abi == 1 { 32 } else { 64 }
            );
            registers::named(arch, mask, dump)
                .for_each(|(name, value)| writeln!(out, ".... {name:5} {value:#018x}"));
        }
        let stack_size = Some(sample.user_stack.bytes.len() as u64).filter(|&size| size != 0);
        let words = [
            ("... ustack: size", stack_size, 10),
            ("... weight:", sample.weight, 10),
            (" .. data page size:", sample.data_page_size, 10),
            (" .. code page size:", sample.code_page_size, 10),
            ("... cgroup:", sample.cgroup, 10),
            (" . data_src:", sample.data_source, 16),
            (" .. phys_addr:", sample.physical_address, 16),
            ("... transaction:", sample.transaction, 16),
        ];
        for (label, word, radix) in words {
            match word {
                Some(word) if radix == 16 => writeln!(out, "{label} {word:#x}"),
                Some(word) => writeln!(out, "{label} {word}"),
                None => {}
            }
        }

        let thread = self.machine.find_thread(pid, tid)?;
        let (level, role) = (record.cpu_mode().into(), AddressRole::ProgramCounter);
        let module = self.machine.frame(thread, level, RuntimeAddress(ip), role).module;
        let comm = self.machine.thread_label(thread);
        writeln!(out, " ... thread: {}:{}", Text(&comm), tid as i32);
        writeln!(out, " ...... dso: {}", Text(self.machine.modules().path(module)));
        Ok(())
    }
}

fn write_lists(out: &mut Lines, sample: &Sample<'_>) {
    if let Some(reading) = sample.reading {
        out.raw("... sample_read:\n");
        for CounterValue { id, value, .. } in reading.counters() {
            writeln!(out, "..... id {:016x}, value {value:016x}", id.unwrap_or(0));
        }
    }
    if !sample.callchain.is_empty() {
        writeln!(out, "... FP chain: nr:{}", sample.callchain.len());
        for (word, at) in sample.callchain.iter().zip(0..) {
            writeln!(out, "..... {at:2}: {word:016x}");
        }
    }
    if let Some(branches) = sample.branches {
        writeln!(out, "... branch stack: nr:{}", branches.iter().count());
        for (Branch { from, to, cycles, .. }, at) in branches.iter().zip(0..) {
            writeln!(out, "..... {at:2}: {from:016x} -> {to:016x} {cycles} cycles");
        }
    }
}
