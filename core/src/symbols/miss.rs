//! Why an address has no name.

use core::fmt;

use crate::module::Circumstances;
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
    /// The file's segments disagree with the recorded mapping of its code.
    OtherLayout,
    /// The file is for another architecture than the recorded one.
    OtherMachine,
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
    /// What a user of the `perfcore` command can do about it, who has given it no flags yet.
    /// A [`Warning`](crate::Warning) knows more, and has better advice.
    pub fn remedy(&self) -> Option<&'static str> {
        self.remedy_in(Circumstances::default())
    }

    /// The reason as text, with the advice that fits.
    #[doc(hidden)]
    pub fn advised(self, case: Circumstances) -> impl fmt::Display {
        Advised(self, self.remedy_in(case))
    }

    /// What can help in these circumstances.
    #[doc(hidden)]
    pub fn remedy_in(&self, case: Circumstances) -> Option<&'static str> {
        use Miss::*;
        Some(match self {
            Unmapped if case.may_have_lost_mapping => {
                "records were lost, so record with a larger -m"
            }
            NotFound if case.is_fileless => return None,
            NotFound | OtherBuild { .. } | OtherLayout | OtherMachine | OtherCode => {
                match (case.has_symfs, case.lacks_build_id) {
                    (false, false) => {
                        "give --symfs DIR with the file that ran, or add it with `perfcore buildid-cache -a FILE`"
                    }
                    (true, false) => "add the file that ran with `perfcore buildid-cache -a FILE`",
                    (false, true) => "give --symfs DIR with the file that ran at this path",
                    (true, true) => {
                        "put the file that ran at this path below the folder that was given"
                    }
                }
            }
            Denied => "run as a user who may read it",
            Replaced if case.has_symfs => return None,
            Replaced => "give --symfs DIR with the right one, or --symfs / to use it anyway",
            Unreadable(Error::Truncated(_)) => "copy it again",
            Unreadable(Error::OutOfMemory) if !case.is_unlimited => "raise --max-memory",
            Stripped if case.lacks_build_id => {
                "install its debug file, or record an unstripped build"
            }
            Stripped => {
                "install its debug package, or add its debug file with `perfcore buildid-cache -a FILE`"
            }
            OtherKernel if case.has_vmlinux => "give --kallsyms FILE",
            OtherKernel => "give -k VMLINUX or --kallsyms FILE",
            KernelHidden if case.has_kallsyms => "record as root, and copy /proc/kallsyms as root",
            KernelHidden => "record and report as root, or set kernel.kptr_restrict=0",
            NoJitMap => "have its JIT compiler write /tmp/perf-PID.map",
            NoJitDump if case.has_symfs => "put the file jit-PID.dump in the folder that was given",
            NoJitDump => "give --symfs DIR with the file jit-PID.dump in it",
            ForeignJitFile => "if it is the right one, give --symfs /",
            AddressReused => "record to a file, and with Linux perf give -k mono",
            Unmapped | Unreadable(_) | NoSymbol => return None,
        })
    }
}

struct Advised(Miss, Option<&'static str>);

impl fmt::Display for Advised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)?;
        self.1.map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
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
            Miss::OtherLayout => f.write_str(
                "the file's segments differ from the recorded mapping, as after patchelf or a rebuild",
            ),
            Miss::OtherMachine => f.write_str("the file is for another architecture"),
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
