//! `PERF_RECORD_SAMPLE`.

use super::Encoder;
use crate::format::{BranchSampleType, RecordKind, RegisterDump, Sample, SampleId, SampleLayout};
use crate::format::{BranchStack, SampleType as S};
use crate::{Error, Result};

impl Encoder<'_> {
    /// Appends the fields of a sample that `layout` asks for. `misc` holds its `CpuMode`.
    pub fn sample(&mut self, misc: u16, sample: &Sample<'_>, layout: &SampleLayout) -> Result<()> {
        self.record(RecordKind::SAMPLE, misc, &mut |out| out.sample_body(sample, layout))
    }

    fn sample_body(&mut self, sample: &Sample<'_>, layout: &SampleLayout) -> Result<()> {
        let fields = layout.fields;
        self.word_if(fields.has(S::IDENTIFIER), sample.origin.id)?;
        self.word_if(fields.has(S::IP), sample.ip)?;
        self.origin_start(&sample.origin, fields)?;
        self.word_if(fields.has(S::ADDR), sample.data_address)?;
        self.origin_end(&sample.origin, fields)?;
        self.word_if(fields.has(S::PERIOD), Some(sample.period))?;
        if fields.has(S::READ) {
            let reading = sample.reading.ok_or(Error::Corrupt("a sample without its reading"))?;
            self.copy_words(reading.words)?;
        }
        if fields.has(S::CALLCHAIN) {
            self.u64(sample.callchain.len() as u64)?;
            self.copy_words(sample.callchain)?;
        }
        if fields.has(S::RAW) {
            let padded_len = (sample.raw.len() + 4).next_multiple_of(8) - 4;
            self.count(padded_len)?;
            self.bytes(sample.raw)?;
            self.zeros(padded_len - sample.raw.len())?;
        }
        if fields.has(S::BRANCH_STACK) {
            self.branches(sample.branches.as_ref(), layout.branch_type)?;
        }
        self.registers_if(fields.has(S::REGS_USER), sample.user_registers)?;
        if fields.has(S::STACK_USER) {
            let stack = sample.user_stack.bytes;
            let reserved = stack.len().max(sample.user_stack.reserved.min(1 << 16) as usize);
            self.u64(reserved as u64)?;
            self.bytes(stack)?;
            self.zeros(reserved - stack.len())?;
            self.word_if(reserved != 0, Some(stack.len() as u64))?;
        }
        self.word_if(fields.has(S::WEIGHT | S::WEIGHT_STRUCT), sample.weight)?;
        self.word_if(fields.has(S::DATA_SRC), sample.data_source)?;
        self.word_if(fields.has(S::TRANSACTION), sample.transaction)?;
        self.registers_if(fields.has(S::REGS_INTR), sample.interrupt_registers)?;
        self.word_if(fields.has(S::PHYS_ADDR), sample.physical_address)?;
        self.word_if(fields.has(S::CGROUP), sample.cgroup)?;
        self.word_if(fields.has(S::DATA_PAGE_SIZE), sample.data_page_size)?;
        self.word_if(fields.has(S::CODE_PAGE_SIZE), sample.code_page_size)?;
        if fields.has(S::AUX) {
            self.u64(sample.aux.len() as u64)?;
            self.bytes(sample.aux)?;
        }
        Ok(())
    }

    fn branches(&mut self, stack: Option<&BranchStack<'_>>, kind: BranchSampleType) -> Result<()> {
        let index = stack.and_then(|stack| stack.hardware_index);
        self.u64(stack.map_or(0, |stack| stack.entries.len() as u64 / 3))?;
        self.word_if(kind.has(BranchSampleType::HW_INDEX), index)?;
        stack.map_or(Ok(()), |stack| self.words(stack.entries.iter().chain(stack.counters.iter())))
    }

    fn registers_if(&mut self, present: bool, dump: Option<RegisterDump<'_>>) -> Result<()> {
        self.word_if(present, dump.map(|dump| dump.abi))?;
        dump.filter(|_| present).map_or(Ok(()), |dump| self.copy_words(dump.values))
    }

    pub(super) fn word_if(&mut self, present: bool, word: Option<u64>) -> Result<()> {
        if present { self.u64(word.unwrap_or(0)) } else { Ok(()) }
    }

    pub(super) fn origin_start(&mut self, origin: &SampleId, fields: S) -> Result<()> {
        if fields.has(S::TID) {
            self.pair(origin.pid, origin.tid)?;
        }
        self.word_if(fields.has(S::TIME), origin.time)
    }

    pub(super) fn origin_end(&mut self, origin: &SampleId, fields: S) -> Result<()> {
        self.word_if(fields.has(S::ID), origin.id)?;
        self.word_if(fields.has(S::STREAM_ID), origin.stream_id)?;
        if fields.has(S::CPU) {
            self.pair(origin.cpu.unwrap_or(u32::MAX), 0)?;
        }
        Ok(())
    }
}
