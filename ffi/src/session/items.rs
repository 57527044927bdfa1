//! What a session shows of a recording.

use core::ffi::{c_char, c_int, c_void};

use super::fields::{perfcore_branch, perfcore_field, perfcore_registers, perfcore_sample_reading};
use super::stacks::perfcore_label;

/// Something that was sampled, or a kind of the caller's own values. It lives as long as its session.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct perfcore_event {
    /// `sizeof` this struct in the library.
    pub size: usize,
    /// Such as "cycles:u".
    pub name: *const c_char,
    /// Its position among the session's events.
    pub index: u32,
    /// The `type` of its `perf_event_attr`.
    pub attr_type: u32,
    /// The `config` of its `perf_event_attr`.
    pub attr_config: u64,
    /// The `sample_type` of its `perf_event_attr`.
    pub attr_sample_type: u64,
    /// Its whole `struct perf_event_attr`, as this machine lays that out, whatever the recording's byte
    /// order. Fields that the recording lacks, or that are newer than `config4`, are zero.
    pub attr: *const c_void,
    /// The bytes that may be read there: at least 256. The attribute's own `size` is as recorded.
    pub attr_size: usize,
    /// The IDs of its counters.
    pub ids: *const u64,
    /// Their number.
    pub id_count: usize,
    /// What its periods or values count, such as "nanoseconds", "count" or "bytes". It may be empty.
    pub unit: *const c_char,
    /// The index of the first event in its group, or its own.
    pub leader: u32,
    /// Whether it is a kind of the caller's own values, whose attribute means nothing.
    pub is_own: bool,
    /// 0.
    pub reserved: [u8; 3],
}

/// What a module is, which decides what a frame's offset counts from.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum perfcore_module_kind {
    /// No mapping held the address. Offsets are addresses.
    PERFCORE_MODULE_UNKNOWN = 0,
    /// A program or library. Offsets are file offsets.
    PERFCORE_MODULE_FILE = 1,
    /// The vDSO. Offsets count from its start.
    PERFCORE_MODULE_VDSO = 2,
    /// Memory with no file, as a JIT compiler uses. Offsets are addresses.
    PERFCORE_MODULE_ANONYMOUS = 3,
    /// The kernel image. Offsets are addresses.
    PERFCORE_MODULE_KERNEL = 4,
    /// A loadable kernel module. Offsets count from its start.
    PERFCORE_MODULE_KERNEL_MODULE = 5,
    /// Code that the kernel made, such as a BPF program. Offsets count from its start.
    PERFCORE_MODULE_KERNEL_FUNCTION = 6,
}

/// A file, or something like one, that holds code. It lives as long as its session.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct perfcore_module {
    /// `sizeof` this struct in the library.
    pub size: usize,
    /// What reports show, such as "libc.so.6" or "[zram]".
    pub name: *const c_char,
    /// As it was mapped.
    pub path: *const c_char,
    /// In hexadecimal, or empty if none was recorded.
    pub build_id: *const c_char,
    /// Counts up from 0, for tables with an entry for each module.
    pub index: u32,
    /// What it is.
    pub kind: perfcore_module_kind,
}

/// A frame's flag: its address follows a call, and is looked up one byte earlier.
pub const PERFCORE_RETURN_ADDRESS: u32 = 1;

/// One place in the code. A copy can be symbolized for as long as the session lives, whatever the
/// process maps later.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct perfcore_frame {
    /// The address in the process or the kernel. 0 in `perfcore_session_walk`, which sums by offset.
    pub address: u64,
    /// The place in the module. In `perfcore_session_walk`, `UINT64_MAX` stands for no one place: a
    /// run of callers in no mapping, or code whose offsets were dropped to fit in memory.
    pub offset: u64,
    /// Never null.
    pub module: *const perfcore_module,
    /// 0 or `PERFCORE_RETURN_ADDRESS`. It is this wide so that frames have no padding, and can be
    /// hashed and compared as bytes.
    pub flags: usize,
}

/// One record, as the recording has it.
#[repr(C)]
pub struct perfcore_record {
    /// `sizeof` this struct in the library.
    pub size: usize,
    /// Null for a recorder's own record.
    pub event: *const perfcore_event,
    /// What follows the header. It may be unaligned.
    pub body: *const c_void,
    /// Its length.
    pub body_size: usize,
    /// Where in the recording it starts, or the compressed block that holds it.
    pub offset: u64,
    /// A `PERF_RECORD_` number.
    pub kind: u32,
    /// The `misc` of its header.
    pub misc: u16,
    /// Whether the body is big-endian.
    pub is_big_endian: bool,
    /// 0.
    pub reserved: u8,
    /// Nanoseconds, or 0.
    pub time: u64,
    /// The ID of the counter that made it, or 0.
    pub id: u64,
    /// The same where the counter was inherited, or 0.
    pub stream_id: u64,
    /// The process that was running, or else the one that the record is about, or `UINT32_MAX`.
    pub pid: u32,
    /// The thread, likewise.
    pub tid: u32,
    /// The processor, or `UINT32_MAX`.
    pub cpu: u32,
    /// 0.
    pub reserved2: u32,
}

/// One sample, or in `perfcore_session_walk` the sum of one thread's samples with one stack.
///
/// Numbers are in this machine's byte order. What the event's `attr_sample_type` does not ask for is
/// zero or empty. So is all that differs from sample to sample, in a sum.
#[repr(C)]
pub struct perfcore_sample {
    /// `sizeof` this struct in the library.
    pub size: usize,
    /// What was sampled.
    pub event: *const perfcore_event,
    /// The thread's name, or a colon and its ID.
    pub comm: *const c_char,
    /// The sampled instruction, and then its callers.
    pub frames: *const perfcore_frame,
    /// At least 1.
    pub frame_count: usize,
    /// A tracepoint's fields, or other data of the PMU. It may be unaligned.
    pub raw: *const c_void,
    /// Its length, or 0.
    pub raw_size: usize,
    /// The process, or `UINT32_MAX` if that was not recorded.
    pub pid: u32,
    /// The thread, likewise.
    pub tid: u32,
    /// The processor, likewise.
    pub cpu: u32,
    /// The number of samples.
    pub count: u64,
    /// The events that they stand for.
    pub period: u64,
    /// Nanoseconds, or 0.
    pub time: u64,
    /// The address of the data that was touched, or 0.
    pub data_address: u64,
    /// The sum of the caller's own values, where `period` is 0 if this is negative. Otherwise the period.
    pub value: i64,
    /// The labels of the caller's own stack, in order of their keys. Their strings last for the callback.
    pub labels: *const perfcore_label,
    /// Their number.
    pub label_count: usize,
    /// The record that it came from, with its `misc` and its counter's ID. Null in a sum.
    pub record: *const perfcore_record,
    /// The callchain as it was recorded, with its `PERF_CONTEXT_` markers.
    pub callchain: *const u64,
    /// Its length.
    pub callchain_count: usize,
    /// A tracepoint's fields, in the order of its format. See also `perfcore_sample_field`.
    pub fields: *const perfcore_field,
    /// Their number. It is 0 while the recording has not told the format.
    pub field_count: usize,
    /// The last branches that were taken, newest first.
    pub branches: *const perfcore_branch,
    /// Their number.
    pub branch_count: usize,
    /// The counters that the sample read, the group's leader first.
    pub readings: *const perfcore_sample_reading,
    /// Their number.
    pub reading_count: usize,
    /// A copy of the stack, from the stack pointer up, in the recording's byte order.
    pub user_stack: *const c_void,
    /// The bytes of it that could be copied.
    pub user_stack_size: usize,
    /// A snapshot of a hardware trace.
    pub aux: *const c_void,
    /// Its length.
    pub aux_size: usize,
    /// The registers of the process.
    pub user_registers: perfcore_registers,
    /// The registers at the interrupt.
    pub interrupt_registers: perfcore_registers,
    /// The nanoseconds for which the counters of `readings` were enabled.
    pub time_enabled: u64,
    /// Those for which they really counted.
    pub time_running: u64,
    /// Where the newest branch was in the processor's buffer, or `UINT64_MAX` if that is not known.
    pub branch_hardware_index: u64,
    /// A `union perf_mem_data_src`: where the data was found.
    pub data_source: u64,
    /// The `PERF_TXN_` bits of a memory transaction, and its code.
    pub transaction: u64,
    /// The physical address of the data.
    pub physical_address: u64,
    /// The ID of the thread's cgroup.
    pub cgroup: u64,
    /// The size of the data's page.
    pub data_page_size: u64,
    /// The size of the instruction's page.
    pub code_page_size: u64,
    /// A cost, such as a latency. With `PERF_SAMPLE_WEIGHT_STRUCT` it is `var1_dw`.
    pub weight: u64,
    /// That struct's `var2_w`, such as the instruction's latency.
    pub weight2: u32,
    /// Its `var3_w`.
    pub weight3: u32,
}

/// Takes a record. It may make the same calls as a `perfcore_sample_fn`.
pub type perfcore_record_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, record: *const perfcore_record) -> c_int>;

/// Takes a sample. It may call `perfcore_session_locate`, `_symbolize`, `_header` and `_feature`.
pub type perfcore_sample_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, sample: *const perfcore_sample) -> c_int>;
