//! Why an address has no name.

use core::fmt;

use crate::{BuildId, Error};

pub(super) const NO_ROOM: Miss = Miss::Unreadable(Error::OutOfMemory);

/// Why a file or a name was not found. Its text also says what to do, except as `{:#}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Miss {
    /// No mapping held the address.
    Unmapped,
    /// No file was found.
    NotFound,
    /// A file is there, but may not be read.
    Denied,
    /// The files that were found come from another build.
    OtherBuild {
        /// The ID in the recording.
        wanted: BuildId,
        /// The ID of the first file that was found.
        found: Option<BuildId>,
    },
    /// The binary has no build ID, and the files that were found have other code.
    OtherCode,
    /// The file at the path is not the one that was mapped.
    Replaced,
    /// The file could not be understood.
    Unreadable(Error),
    /// The file has no full symbol table, and no debug file was found.
    Stripped,
    /// No symbol covers the address.
    NoSymbol,
    /// Neither the recording nor this machine has the kernel's symbols.
    OtherKernel,
    /// The kernel hid its addresses.
    KernelHidden,
    /// The code has no file, and its process wrote no map.
    NoJitMap,
    /// Its process wrote a jitdump, which was not found.
    NoJitDump,
    /// There is a map or a jitdump for a process of that number, but it cannot be this one's.
    ForeignJitFile,
    /// Several generated functions had the address, and it is not known which had it then.
    AddressReused,
}

impl Miss {
    /// What a user of the `perfcore` command can do about it.
    pub fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Miss::Unmapped => "if records were lost, record with a larger -m",
            Miss::NotFound => "give --symfs DIR, or add it with `perfcore buildid-cache -a FILE`",
            Miss::Denied => "run as a user who may read it",
            Miss::OtherCode => "find that build and give --symfs DIR",
            Miss::OtherBuild { .. } => {
                "find that build and give --symfs DIR, or add it with `perfcore buildid-cache -a FILE`"
            }
            Miss::Replaced => "give --symfs DIR with the right one, or --symfs / to use it anyway",
            Miss::Unreadable(Error::Truncated(_)) => "copy it again",
            Miss::Unreadable(Error::OutOfMemory) => "raise --max-memory",
            Miss::Stripped => {
                "install its debug package, or add its debug file with `perfcore buildid-cache -a FILE`"
            }
            Miss::OtherKernel => "give -k VMLINUX or --kallsyms FILE",
            Miss::KernelHidden => "record and report as root, or set kernel.kptr_restrict=0",
            Miss::NoJitMap => "have its JIT compiler write /tmp/perf-PID.map",
            Miss::NoJitDump => "give --symfs DIR with the file jit-PID.dump in it",
            Miss::ForeignJitFile => "if it is the right one, give --symfs /",
            Miss::AddressReused => "record to a file, and with Linux perf give -k mono",
            Miss::Unreadable(_) | Miss::NoSymbol => return None,
        })
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Miss::Unmapped => f.write_str("no recorded mapping holds the addresses"),
            Miss::NotFound => f.write_str("the file was not found"),
            Miss::Denied => f.write_str("the file may not be read"),
            Miss::OtherBuild { wanted, found: Some(found) } => {
                write!(f, "the file has build ID {found}, but {wanted} was recorded")
            }
            Miss::OtherBuild { wanted, found: None } => {
                write!(f, "the file has no build ID, but {wanted} was recorded")
            }
            Miss::OtherCode => f.write_str("the file has other code than what ran"),
            Miss::Replaced => f.write_str("the file at this path is not the one that ran"),
            Miss::Unreadable(error) => write!(f, "the file cannot be used: {error}"),
            Miss::Stripped => f.write_str("the file is stripped"),
            Miss::NoSymbol => f.write_str("no symbol covers the addresses"),
            Miss::OtherKernel => {
                f.write_str("the recording cannot be matched to the running kernel")
            }
            Miss::KernelHidden => {
                f.write_str("the kernel hides its addresses, or --kallsyms is not its whole list")
            }
            Miss::NoJitMap => f.write_str("the code has no file"),
            Miss::NoJitDump => f.write_str("its jitdump was not found"),
            Miss::ForeignJitFile => f.write_str(
                "its map or jitdump is older than the process, another user's, or on another host",
            ),
            Miss::AddressReused => f.write_str("other code had the addresses at unknown times"),
        }?;
        self.remedy().filter(|_| !f.alternate()).map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}
