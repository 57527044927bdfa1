//! What a session shows of a recording.

use core::ffi::{c_char, c_int, c_void};

/// Something that was sampled. It lives as long as its session.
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
}

/// One sample, or in `perfcore_session_walk` the sum of one thread's samples with one stack.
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
}

/// Takes a record.
pub type perfcore_record_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, record: *const perfcore_record) -> c_int>;

/// Takes a sample. It may call `perfcore_session_symbolize`.
pub type perfcore_sample_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, sample: *const perfcore_sample) -> c_int>;
