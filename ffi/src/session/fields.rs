//! The arrays of a sample, aligned and in this machine's byte order.

use core::ffi::{c_char, c_void};
use core::ptr::null;

use perfcore_core::collections::Vec;
use perfcore_core::format::{Branch, Metadata, RegisterDump};
use perfcore_core::resolve::ResolvedSample;
use perfcore_core::tracepoint::{FieldKind, FieldReader};
use perfcore_core::{Heap, Result};
use perfcore_field_kind::*;

use super::catalog::Catalog;
use super::items::perfcore_sample;
use crate::raw;

/// One branch that the processor took. `perfcore_session_locate` turns its ends into frames.
#[repr(C)]
pub struct perfcore_branch {
    /// The address of the branch.
    pub from: u64,
    /// Where it went.
    pub to: u64,
    /// The packed counts of `PERF_SAMPLE_BRANCH_COUNTERS`, or 0.
    pub counters: u64,
    /// The cycles since the branch before, or 0.
    pub cycles: u32,
    /// Neither this nor the next is set where the processor does not tell.
    pub is_mispredicted: bool,
    /// Whether it was predicted.
    pub is_predicted: bool,
    /// Whether it ran in a memory transaction.
    pub is_in_transaction: bool,
    /// Whether it aborted one.
    pub is_aborted: bool,
    /// A `PERF_BR_` type, or 0.
    pub kind: u16,
    /// A `PERF_BR_NEW_` type, if `kind` is `PERF_BR_EXTEND_ABI`.
    pub new_kind: u16,
    /// A `PERF_BR_SPEC_` outcome, or 0.
    pub speculation: u16,
    /// A `PERF_BR_PRIV_` level, or 0.
    pub privilege: u16,
}

impl From<Branch> for perfcore_branch {
    fn from(branch: Branch) -> Self {
        perfcore_branch {
            from: branch.from,
            to: branch.to,
            counters: branch.counters,
            cycles: branch.cycles.into(),
            is_mispredicted: branch.predicted == Some(false),
            is_predicted: branch.predicted == Some(true),
            is_in_transaction: branch.in_transaction,
            is_aborted: branch.aborted,
            kind: branch.kind.into(),
            new_kind: branch.new_kind.into(),
            speculation: branch.speculation.into(),
            privilege: branch.privilege.into(),
        }
    }
}

/// Some registers, numbered as in the recorded machine's `asm/perf_regs.h`.
#[repr(C)]
pub struct perfcore_registers {
    /// 1 for 32-bit code and 2 for 64-bit code. 0 if there are none, as for a kernel thread's process.
    pub abi: u64,
    /// The registers that `values` has.
    pub mask: u64,
    /// One value for each bit of `mask`, lowest bit first.
    pub values: *const u64,
    /// Their number.
    pub count: usize,
}

/// One counter that a sample read.
#[repr(C)]
pub struct perfcore_sample_reading {
    /// The count since it was opened.
    pub value: u64,
    /// One of its event's `ids`, or 0.
    pub id: u64,
    /// The samples that it has lost, or 0.
    pub lost: u64,
}

/// What a tracepoint's field holds.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum perfcore_field_kind {
    /// One integer or address, in `number`. It is also the only one of `numbers`.
    PERFCORE_FIELD_NUMBER = 0,
    /// An array of `char`, in `text`.
    PERFCORE_FIELD_TEXT = 1,
    /// Any other array, in `numbers`. A struct is an array of bytes.
    PERFCORE_FIELD_ARRAY = 2,
}

/// One field of a tracepoint's sample.
#[repr(C)]
pub struct perfcore_field {
    /// Such as "prev_comm" or "common_pid".
    pub name: *const c_char,
    /// The text, or empty. Unlike other strings, it lasts only for the callback.
    pub text: *const c_char,
    /// The elements. Cast them to `int64_t` if `is_signed` is set.
    pub numbers: *const u64,
    /// Their number, which is 0 for text.
    pub count: usize,
    /// The field as it was recorded, or the dynamic array that it points to. It may be unaligned.
    pub bytes: *const c_void,
    /// Its length.
    pub byte_count: usize,
    /// The number, or 0. Cast it likewise.
    pub number: u64,
    /// What it holds.
    pub kind: perfcore_field_kind,
    /// Whether its numbers have a sign.
    pub is_signed: bool,
}

/// The field of a tracepoint's sample that has this name, or null. Null arguments give null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfcore_sample_field(
    sample: *const perfcore_sample,
    name: *const c_char,
) -> *const perfcore_field {
    // SAFETY: the header's rules, and the library has filled the sample.
    let find = || unsafe {
        let (sample, name) = (&raw::array(sample, 1, "sample").ok()?[0], raw::optional_text(name)?);
        let fields = raw::array(sample.fields, sample.field_count, "fields").ok()?;
        fields.iter().find(|field| raw::optional_text(field.name) == Some(name))
    };
    find().map_or(null(), |field| field)
}

/// Holds the arrays of the sample that a callback is shown.
pub(super) struct Arrays {
    /// The callchain and then the registers.
    words: Vec<u64>,
    branches: Vec<perfcore_branch>,
    readings: Vec<perfcore_sample_reading>,
    reader: FieldReader,
    fields: Vec<perfcore_field>,
    /// The numbers of those fields, one after the other.
    numbers: Vec<u64>,
    /// Their texts likewise, each with its zero.
    texts: Vec<u8>,
}

impl Arrays {
    pub fn new(heap: &Heap) -> Self {
        Arrays {
            words: Vec::new(heap),
            branches: Vec::new(heap),
            readings: Vec::new(heap),
            reader: FieldReader::new(heap),
            fields: Vec::new(heap),
            numbers: Vec::new(heap),
            texts: Vec::new(heap),
        }
    }

    /// Gives `sample` all that a sum of samples does not have.
    pub fn fill(
        &mut self,
        sample: &mut perfcore_sample,
        metadata: &Metadata,
        resolved: &ResolvedSample<'_>,
        catalog: &mut Catalog,
    ) -> Result<()> {
        // The members of a group share their leader's record.
        let (given, event) = (resolved.fields, resolved.entry.event.unwrap_or(resolved.event));
        let attr = metadata.events()[event].attr();
        let whole = |bytes: &[u8]| (bytes.as_ptr().cast(), bytes.len());
        (sample.raw, sample.raw_size) = whole(given.raw);
        (sample.user_stack, sample.user_stack_size) = whole(given.user_stack.bytes);
        (sample.aux, sample.aux_size) = whole(given.aux);
        sample.cpu = given.origin.cpu.unwrap_or(u32::MAX);
        sample.time = given.origin.time.unwrap_or(0);
        sample.data_address = given.data_address.unwrap_or(0);
        sample.data_source = given.data_source.unwrap_or(0);
        sample.transaction = given.transaction.unwrap_or(0);
        sample.physical_address = given.physical_address.unwrap_or(0);
        sample.cgroup = given.cgroup.unwrap_or(0);
        sample.data_page_size = given.data_page_size.unwrap_or(0);
        sample.code_page_size = given.code_page_size.unwrap_or(0);
        let weights = given.weights(attr.sample_type);
        (sample.weight, sample.weight2, sample.weight3) =
            (weights.0, weights.1.into(), weights.2.into());

        let dumps = [given.user_registers, given.interrupt_registers];
        self.words.clear();
        self.words.extend(given.callchain.iter())?;
        self.words.extend(dumps.iter().flatten().flat_map(|dump| dump.values.iter()))?;
        let (callchain, mut rest) = self.words.split_at(given.callchain.len());
        (sample.callchain, sample.callchain_count) = (callchain.as_ptr(), callchain.len());
        sample.user_registers = registers(dumps[0], attr.sample_regs_user, &mut rest);
        sample.interrupt_registers = registers(dumps[1], attr.sample_regs_intr, &mut rest);

        if let Some(stack) = given.branches {
            self.branches.clear();
            self.branches.extend(stack.iter().map(perfcore_branch::from))?;
            (sample.branches, sample.branch_count) = (self.branches.as_ptr(), self.branches.len());
            sample.branch_hardware_index = stack.hardware_index().unwrap_or(u64::MAX);
        }
        if let Some(reading) = given.reading {
            self.readings.clear();
            self.readings.extend(reading.counters().map(|counter| perfcore_sample_reading {
                value: counter.value,
                id: counter.id.unwrap_or(0),
                lost: counter.lost.unwrap_or(0),
            }))?;
            (sample.readings, sample.reading_count) = (self.readings.as_ptr(), self.readings.len());
            sample.time_enabled = reading.time_enabled().unwrap_or(0);
            sample.time_running = reading.time_running().unwrap_or(0);
        }
        self.read_fields(metadata, event, given.raw, catalog)?;
        (sample.fields, sample.field_count) = (self.fields.as_ptr(), self.fields.len());
        Ok(())
    }

    fn read_fields(
        &mut self,
        metadata: &Metadata,
        event: usize,
        raw: &[u8],
        catalog: &mut Catalog,
    ) -> Result<()> {
        self.fields.clear();
        self.numbers.clear();
        self.texts.clear();
        for field in self.reader.read(metadata, event, raw)? {
            let first = self.numbers.len();
            match field.kind() {
                FieldKind::Text => self.texts.extend_from_slice(field.text())?,
                FieldKind::Number | FieldKind::Array => self.numbers.extend(field.numbers())?,
            }
            self.texts.push(0)?;
            let (kind, number) = match field.kind() {
                FieldKind::Number => (PERFCORE_FIELD_NUMBER, field.numbers().next()),
                FieldKind::Text => (PERFCORE_FIELD_TEXT, None),
                FieldKind::Array => (PERFCORE_FIELD_ARRAY, None),
            };
            self.fields.push(perfcore_field {
                name: catalog.string(field.name)?,
                text: null(),
                numbers: null(),
                count: self.numbers.len() - first,
                bytes: field.bytes.as_ptr().cast(),
                byte_count: field.bytes.len(),
                number: number.unwrap_or(0),
                kind,
                is_signed: field.is_signed(),
            })?;
        }
        // Only now have the arrays stopped moving.
        let mut numbers = &self.numbers[..];
        let texts = self.texts.split_inclusive(|&byte| byte == 0);
        for (field, text) in self.fields.iter_mut().zip(texts) {
            (field.text, field.numbers) = (text.as_ptr().cast(), numbers.as_ptr());
            numbers = &numbers[field.count..];
        }
        Ok(())
    }
}

/// Takes the values of `dump` from the start of `words`.
fn registers(dump: Option<RegisterDump<'_>>, mask: u64, words: &mut &[u64]) -> perfcore_registers {
    let (abi, mask, count) = dump.map_or((0, 0, 0), |dump| (dump.abi, mask, dump.values.len()));
    let values = words.as_ptr();
    *words = &words[count..];
    perfcore_registers { abi, mask, values, count }
}
