//! The commands of `bpf(2)` that list programs. They need `CAP_SYS_ADMIN`.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::c_int;

use super::checked;

const PROG_GET_NEXT_ID: c_int = 11;
const PROG_GET_FD_BY_ID: c_int = 13;
const OBJ_GET_INFO_BY_FD: c_int = 15;

/// The room for a program's name, with its zero.
pub const NAME_LEN: usize = 16;
/// The most functions that the kernel accepts in one program.
const MOST_FUNCTIONS: usize = 256;

/// A loaded program.
pub struct Program {
    /// The hash of its instructions.
    pub tag: [u8; 8],
    pub name: [u8; NAME_LEN],
    /// The machine code of each function, and then zeros. An interpreted program has none.
    pub starts: [u64; MOST_FUNCTIONS],
    pub lens: [u32; MOST_FUNCTIONS],
}

/// The start of `struct bpf_prog_info`, as of Linux 4.18.
#[repr(C)]
#[derive(Default)]
struct ProgramInfo {
    _kind_and_id: u64,
    tag: [u8; 8],
    _instructions_and_maps: [u64; 6],
    name: [u8; NAME_LEN],
    _device: [u64; 3],
    start_count: u32,
    len_count: u32,
    starts: u64,
    lens: u64,
}

/// The member of `union bpf_attr` for `OBJ_GET_INFO_BY_FD`.
#[repr(C)]
struct InfoRequest {
    fd: c_int,
    len: u32,
    info: u64,
}

/// # Safety
///
/// `attr` must be what `command` takes, and the addresses in it must be writable.
unsafe fn call<T>(command: c_int, attr: &mut T) -> Option<c_int> {
    // SAFETY: the kernel is told the size of `attr`, and the caller answers for the rest.
    checked(unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut *attr, size_of::<T>()) } as _)
        .ok()
}

/// The lowest ID of a program above `id`.
pub fn next_id(id: u32) -> Option<u32> {
    let mut ids = [id, 0];
    // SAFETY: the command takes two IDs, and no address.
    unsafe { call(PROG_GET_NEXT_ID, &mut ids) }.map(|_| ids[1])
}

/// The program with this ID, unless it has been unloaded.
pub fn program(mut id: u32) -> Option<Program> {
    // SAFETY: the command takes an ID, and the descriptor is new.
    let fd = unsafe { OwnedFd::from_raw_fd(call(PROG_GET_FD_BY_ID, &mut id)?) };
    let (mut starts, mut lens) = ([0; MOST_FUNCTIONS], [0; MOST_FUNCTIONS]);
    let mut info = ProgramInfo {
        start_count: MOST_FUNCTIONS as u32,
        len_count: MOST_FUNCTIONS as u32,
        starts: starts.as_mut_ptr() as u64,
        lens: lens.as_mut_ptr() as u64,
        ..ProgramInfo::default()
    };
    let len = size_of::<ProgramInfo>() as u32;
    let mut request = InfoRequest { fd: fd.as_raw_fd(), len, info: &raw mut info as u64 };
    // SAFETY: each address is that of a live value, whose size goes with it.
    unsafe { call(OBJ_GET_INFO_BY_FD, &mut request) }?;
    Some(Program { tag: info.tag, name: info.name, starts, lens })
}
