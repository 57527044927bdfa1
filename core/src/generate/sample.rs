//! Chooses the fields of a sample, and writes each twice: as bytes, and as the text that is expected.
//!
//! It follows `perf_event_open(2)`, and shares no code with the parser that it is to test.

use core::fmt::Write;

use super::plan::traits::READS;
use super::plan::{Generator, MOST_EVENTS, TRACEPOINT_ID, id_of};
use super::template::write_number;
use crate::format::encoder::Encoder;
use crate::format::{Attr, AttrFlags, BranchSampleType, Context, CpuMode, ReadFormat};
use crate::format::{RecordKind, SampleLayout, SampleType as S};
use crate::{Endian, Error, Result};

/// The fields in their stored order, with their names in the text.
const FIELDS: &[(S, &str)] = &[
    (S::IDENTIFIER, "id"),
    (S::IP, "ip"),
    (S::TID, "pid"),
    (S::TIME, "time"),
    (S::ADDR, "addr"),
    (S::ID, "id"),
    (S::STREAM_ID, "stream_id"),
    (S::CPU, "cpu"),
    (S::PERIOD, "period"),
    (S::READ, "read"),
    (S::CALLCHAIN, "callchain"),
    (S::RAW, "raw"),
    (S::BRANCH_STACK, "branch"),
    (S::REGS_USER, "regs_user"),
    (S::STACK_USER, "stack"),
    (S::WEIGHT, "weight"),
    (S::WEIGHT_STRUCT, "weight"),
    (S::DATA_SRC, "data_src"),
    (S::TRANSACTION, "transaction"),
    (S::REGS_INTR, "regs_intr"),
    (S::PHYS_ADDR, "phys_addr"),
    (S::CGROUP, "cgroup"),
    (S::DATA_PAGE_SIZE, "data_page_size"),
    (S::CODE_PAGE_SIZE, "code_page_size"),
    (S::AUX, "aux"),
];

/// The length of a tracepoint's raw data, which no other list exceeds.
const MOST_BYTES: usize = 36;

/// What several fields of one sample must agree on.
struct Choices {
    attr: Attr,
    ip: u64,
    is_kernel: bool,
    period: u64,
    /// Joins the sample to the record with the user part of its callchain.
    cookie: Option<u64>,
}

impl Generator {
    #[inline(never)]
    pub fn write_sample(&mut self, out: &mut Encoder<'_>) -> Result<()> {
        let (attr, is_kernel) = (self.attrs[self.event], self.random.one_in(3));
        // A sample that waits for its callchain would be read after later values of its counter.
        let defers = is_kernel && attr.flags.has(AttrFlags::DEFER_CALLCHAIN) && !self.is(READS);
        let has_period = attr.sample_type.has(S::PERIOD);
        let choices = Choices {
            attr,
            ip: self.number(if is_kernel { b"kernel" } else { b"user" }),
            is_kernel,
            period: if has_period { self.choose_period() } else { attr.period_or_frequency },
            cookie: self.origin.time.filter(|_| defers),
        };
        let mode = if is_kernel { CpuMode::Kernel } else { CpuMode::User };
        self.expected.extend_from_slice(b"sample")?;
        self.expect("event", "", &[self.event as u64])?;
        self.expect("mode", "", &[mode as u64])?;
        self.expect("period", "", &[choices.period])?;
        out.record(RecordKind::SAMPLE, mode as u16, &mut |out| {
            let mut fields = FIELDS.iter().filter(|(field, _)| attr.sample_type.has(*field));
            fields.try_for_each(|&(field, name)| self.write_field(out, field, name, &choices))
        })?;
        if !attr.sample_type.has(S::READ) {
            self.count(self.event, choices.period);
        }
        if let Some(cookie) = choices.cookie {
            self.origin.time = Some(cookie + 1);
            let (layout, origin, frames) = (SampleLayout::new(&attr)?, self.origin, self.frames());
            let header = (RecordKind::CALLCHAIN_DEFERRED, CpuMode::User as u16);
            out.sideband(header, &layout, &origin, &mut |out| {
                write_words(out, &[cookie, 3])?;
                self.put(out, "deferred", "", &frames[..3])
            })?;
        }
        self.expected.push(b'\n')
    }

    fn write_field(
        &mut self,
        out: &mut Encoder<'_>,
        field: S,
        name: &str,
        choices: &Choices,
    ) -> Result<()> {
        let Choices { attr, ip, is_kernel, period, cookie } = *choices;
        let (len, mut list) = (self.random.below(5) as usize, self.frames());
        let word = match field {
            S::ID if attr.sample_type.has(S::IDENTIFIER) => return self.expand(out, "8:id"),
            S::IDENTIFIER | S::ID | S::TIME => self.number(name.as_bytes()),
            S::IP => ip,
            S::STREAM_ID => self.origin.stream_id.unwrap_or(0),
            S::DATA_PAGE_SIZE | S::CODE_PAGE_SIZE => self.random.pick(&[1 << 12, 1 << 21, 1 << 30]),
            S::PERIOD => return write_words(out, &[period]),
            S::TID => {
                self.expect("pid", "", &[self.origin.pid.into()])?;
                self.expect("tid", "", &[self.origin.tid.into()])?;
                return self.expand(out, "4:pid 4:tid");
            }
            S::CPU => {
                self.expect(name, "", &[self.origin.cpu.unwrap_or(0).into()])?;
                return self.expand(out, "4:cpu 4:0");
            }
            S::READ => return self.write_reading(out, true),
            S::CALLCHAIN => {
                let (start, callers): (&[u64], _) = match cookie {
                    Some(cookie) => (&[Context::KERNEL, ip, Context::USER_DEFERRED, cookie], 0),
                    None if is_kernel => (&[Context::KERNEL, ip, Context::USER], len),
                    None => (&[Context::USER, ip], len),
                };
                list[..start.len()].copy_from_slice(start);
                let chain = &list[..start.len() + callers];
                write_words(out, &[chain.len() as u64])?;
                return self.put(out, name, "", chain);
            }
            S::RAW if attr.kind == Attr::KIND_TRACEPOINT => return self.write_tracepoint(out),
            S::RAW => {
                out.count(4 + 8 * len)?;
                return self.put_bytes(out, name, 4 + 8 * len);
            }
            S::BRANCH_STACK => return self.write_branches(out, attr.branch_sample_type, len),
            // As for a kernel thread, which has none.
            S::REGS_USER | S::REGS_INTR | S::STACK_USER if len == 0 => {
                return self.expand(out, "8:0");
            }
            S::REGS_USER | S::REGS_INTR => {
                let is_user = field == S::REGS_USER;
                let mask = if is_user { attr.sample_regs_user } else { attr.sample_regs_intr };
                self.put(out, name, ".abi", &[if len == 1 { 1 } else { 2 }])?;
                return self.put(out, name, ".values", &list[..mask.count_ones() as usize]);
            }
            S::STACK_USER => {
                let (room, copied) = (attr.sample_stack_user as usize, 8 * len);
                write_words(out, &[room as u64])?;
                self.put_bytes(out, name, copied)?;
                out.zeros(room - copied)?;
                return write_words(out, &[copied as u64]);
            }
            S::AUX => {
                write_words(out, &[8 * len as u64])?;
                return self.put_bytes(out, name, 8 * len);
            }
            _ => self.random.word(),
        };
        self.put(out, name, "", &[word])
    }

    /// Writes the values of the event's counter, or of its group. Those of a sample have risen, and
    /// each rise counts as a sample of its own event.
    pub fn write_reading(&mut self, out: &mut Encoder<'_>, is_sample: bool) -> Result<()> {
        let (format, counter) = (self.attrs[self.event].read_format, self.counter());
        let is_group = format.has(ReadFormat::GROUP);
        let is_member = is_group && self.event < self.group_size;
        let events = if is_member { 0..self.group_size } else { self.event..self.event + 1 };
        let [mut values, mut ids, mut lost] = [[0; MOST_EVENTS]; 3];
        for (at, event) in events.clone().enumerate() {
            if is_sample && (event == self.event || !self.random.one_in(4)) {
                let rise = self.choose_period();
                self.counts[event][counter] += rise;
                self.count(event, rise);
            }
            (values[at], ids[at]) = (self.counts[event][counter], id_of(event, counter));
            lost[at] = self.random.below(9);
        }
        let (line_end, len, time) = (self.expected.len(), events.len(), self.number(b"time"));
        write_words(out, &[if is_group { len as u64 } else { values[0] }])?;
        if format.has(ReadFormat::TOTAL_TIME_ENABLED) {
            self.put(out, "read", ".enabled", &[time / 2])?;
        }
        if format.has(ReadFormat::TOTAL_TIME_RUNNING) {
            self.put(out, "read", ".running", &[time / 3])?;
        }
        let has_lost = format.has(ReadFormat::LOST);
        for at in 0..len {
            let entry = [values[at], ids[at], lost[at]];
            write_words(out, &entry[usize::from(!is_group)..2 + usize::from(has_lost)])?;
        }
        self.expect("read", ".values", &values[..len])?;
        self.expect("read", ".ids", &ids[..len])?;
        self.expect("read", ".lost", &lost[..if has_lost { len } else { 0 }])?;
        if !is_sample {
            self.expected.truncate(line_end);
        }
        Ok(())
    }

    fn write_branches(
        &mut self,
        out: &mut Encoder<'_>,
        kind: BranchSampleType,
        len: usize,
    ) -> Result<()> {
        let (from, to, mut flags, mut cycles) = (self.frames(), self.frames(), [0; 4], [0; 4]);
        write_words(out, &[len as u64])?;
        if kind.has(BranchSampleType::HW_INDEX) {
            let index = self.number(b"few");
            self.put(out, "branch", ".hw_index", &[index])?;
        }
        for at in 0..len {
            // Mispredicted, predicted or neither; then whether it was in a transaction, and aborted one.
            flags[at] = self.random.below(3) | self.random.below(4) << 2;
            cycles[at] = self.random.below(1 << 16);
            // Bit fields start at the top of a big-endian word.
            let packed = match self.endian {
                Endian::Little => flags[at] | cycles[at] << 4,
                Endian::Big => flags[at].reverse_bits() | cycles[at] << 44,
            };
            write_words(out, &[from[at], to[at], packed])?;
        }
        self.expect("branch", ".from", &from[..len])?;
        self.expect("branch", ".to", &to[..len])?;
        self.expect("branch", ".flags", &flags[..len])?;
        self.expect("branch", ".cycles", &cycles[..len])?;
        let counted = if kind.has(BranchSampleType::COUNTERS) { len } else { 0 };
        self.put(out, "branch", ".counters", &from[4..4 + counted])
    }

    /// Writes raw data as [`FORMAT`](super::tables::FORMAT) lays it out.
    fn write_tracepoint(&mut self, out: &mut Encoder<'_>) -> Result<()> {
        const TEXT_OFFSET: usize = 24;
        let (count, address) = (self.random.word() >> 32, self.random.word());
        let text = &b"tracepoints"[..1 + self.random.below(11) as usize];
        let text_place = ((text.len() + 1) << 16 | TEXT_OFFSET) as u64;
        let tid = self.origin.tid.into();
        let fields =
            [(2, TRACEPOINT_ID), (2, 0), (4, tid), (4, count), (4, text_place), (8, address)];
        let mut raw = self.buffer();
        let inner = &mut Encoder::new(&mut raw, self.endian);
        fields.iter().try_for_each(|&(size, number)| write_number(inner, size, number))?;
        inner.bytes(text)?;
        raw.resize(MOST_BYTES, 0)?;
        out.count(raw.len())?;
        out.bytes(&raw)?;
        self.expect_bytes("raw", &raw)?;
        self.expect("trace.count", "", &[count])?;
        self.expect("trace.address", "", &[address])?;
        self.expect_bytes("trace.text", text)
    }

    fn choose_period(&mut self) -> u64 {
        1 + (self.random.word() >> self.random.pick(&[16, 44, 60]))
    }

    fn count(&mut self, event: usize, period: u64) {
        self.totals[event].samples += 1;
        self.totals[event].period += period;
    }

    /// Addresses in user code.
    #[inline(never)]
    fn frames(&mut self) -> [u64; 9] {
        let mut frames = [0; 9];
        frames.fill_with(|| self.number(b"user"));
        frames
    }

    #[inline(never)]
    fn put(&mut self, out: &mut Encoder<'_>, name: &str, part: &str, words: &[u64]) -> Result<()> {
        write_words(out, words)?;
        self.expect(name, part, words)
    }

    /// Writes random bytes.
    #[inline(never)]
    fn put_bytes(&mut self, out: &mut Encoder<'_>, name: &str, len: usize) -> Result<()> {
        let bytes = &mut [0; MOST_BYTES][..len];
        bytes.fill_with(|| self.random.word() as u8);
        out.bytes(bytes)?;
        self.expect_bytes(name, bytes)
    }

    #[inline(never)]
    fn expect_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut list = [0; MOST_BYTES];
        list.iter_mut().zip(bytes).for_each(|(number, &byte)| *number = byte.into());
        self.expect(name, "", &list[..bytes.len()])
    }

    /// Adds a field to the sample's line, unless its list is empty.
    #[inline(never)]
    fn expect(&mut self, name: &str, part: &str, numbers: &[u64]) -> Result<()> {
        let line = &mut self.expected;
        let written = numbers.iter().enumerate().try_for_each(|(at, number)| {
            if at == 0 { write!(line, " {name}{part}=") } else { line.write_str(",") }?;
            if number >> 16 == 0 { write!(line, "{number}") } else { write!(line, "{number:#x}") }
        });
        written.map_err(|_| Error::OutOfMemory)
    }
}

#[inline(never)]
pub(super) fn write_words(out: &mut Encoder<'_>, words: &[u64]) -> Result<()> {
    words.iter().try_for_each(|&word| write_number(out, 8, word))
}
