//! What a result lacks, and why.

use core::fmt;

use crate::escape::Text;
use crate::module::Circumstances;
use crate::symbols::Miss;
use crate::{BuildId, Error, Fault};

/// A way in which a result is less than the whole truth.
///
/// It displays as one line with the subject, the problem and the remedy, which is safe for a
/// terminal. `{:#}` leaves out the advice on which flags to read the recording with.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Warning<'a> {
    /// What is wrong.
    pub kind: WarningKind,
    /// The path of the file or module that it is about. Empty for a recording that has no name.
    pub subject: Text<'a>,
    /// How much is affected. The kind says what is counted.
    pub count: u64,
    /// For the kinds that are about events, the name of one.
    pub event: Text<'a>,
    /// For those kinds, the names of other events, with commas between them.
    pub other_events: Text<'a>,
    #[doc(hidden)]
    pub circumstances: Circumstances,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum WarningKind {
    /// The recording is damaged, or its recorder lost something. It counts as the fault does.
    Fault(Fault),
    /// Copies of stacks were not unwound, to fit in the memory limit.
    NotUnwound,
    /// Samples lost their callers, to fit in the memory limit.
    CallersDropped,
    /// Samples kept only their module, to fit in the memory limit.
    FunctionsDropped,
    /// Modules have no lines or inlined functions, to fit in the memory limit.
    DebugInfoDropped,
    /// Samples in one module have no names.
    #[non_exhaustive]
    Unnamed {
        /// Why.
        reason: Miss,
        /// Their share of all samples. `None` where samples were not summed, and so not counted.
        percent: Option<f64>,
    },
    /// More modules have samples with no names than are listed.
    #[non_exhaustive]
    UnnamedElsewhere {
        /// The share of those samples, likewise.
        percent: Option<f64>,
    },
    /// The kernel image that was given is not the recorded one, which has this build ID.
    WrongVmlinux(BuildId),
    /// A binary was used although nothing proves that it is the one that ran. A count above 1
    /// includes others that get no warning of their own.
    Unverified,
    /// `.dwo` files were not found, nor a `.dwp` file with their units. The subject is the first.
    SplitDwarfMissing,
    /// Files of DWARF that `dwz` made were not found. The subject is the first of them.
    SupplementMissing,
    /// A folder of binaries has too many files for all to be searched.
    SymfsTooLarge,
    /// `debuginfod-find` could not be started.
    DebuginfodMissing,
    /// A debuginfod server took too long, and no more was asked of it.
    DebuginfodTimedOut,
    /// A pipe was left before its end, since nobody read the output any more.
    RestUnread,
    /// The samples have branch stacks, which no view shows.
    BranchesIgnored,
    /// The recording has no samples.
    NoSamples,
    /// The recording holds the counts of `stat record`.
    OnlyCounts,
    /// CPUs were selected, but the samples have none.
    NoCpus,
    /// No sample is from the selected times and CPUs.
    NoneSelected,
    /// No sample passes the filter.
    NoneKept,
    /// The format holds only one event, and the other events have samples too.
    EventsPassedOver,
    /// A diff leaves out the other events, since only this recording has them.
    EventsUnpaired,
    /// A diff compares the event with another of the baseline, whose modifiers differ.
    EventsDiffer,
    /// Functions of one module could not be annotated.
    NotAnnotated(NoCode),
    /// Source files could not be read. The subject is the first of them.
    SourceMissing,
    /// Source files were changed after their binary was built. The subject is the first of them.
    SourceNewer,
    /// Samples are in a row `[other]` and not in that of their fields, to fit in the memory limit.
    FieldsDropped,
    /// Samples lost their times, and all of their threads but the names, to fit in the memory limit.
    TimesDropped,
    /// Things in a folder were not read, for this reason. The subject is the first of them.
    PassedOver(&'static str),
}

/// Why a function has no instructions to show.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum NoCode {
    /// Its module's file is missing, or of no use.
    File(Miss),
    /// It is in the kernel, whose image was not found.
    KernelImage,
    /// A JIT compiler made it.
    Generated,
    /// Its symbol claims more bytes than any real function has.
    TooLarge,
    /// The file ends before the function does.
    NotInFile,
    /// This build cannot disassemble the architecture.
    Disassembler(Error),
}

impl crate::symbols::Symbolizer {
    /// The files that DWARF referred to, and that were not found.
    #[cfg(feature = "dwarf")]
    pub(super) fn missing_dwarf_warnings(&self) -> impl Iterator<Item = Warning<'_>> {
        let kinds = [WarningKind::SplitDwarfMissing, WarningKind::SupplementMissing];
        kinds.into_iter().zip(self.missing_dwarf()).filter_map(|(kind, paths)| {
            // The first string is always the empty one.
            Some(Warning::new(kind, paths.iter().nth(1)?, paths.iter().count() as u64 - 1))
        })
    }
}

impl crate::symbols::Binary<'_> {
    /// Why lines or inlined functions were missing from its answers.
    pub fn warnings(&self) -> impl Iterator<Item = Warning<'_>> {
        let dropped = self.symbolizer().debug_info_dropped();
        let all = (dropped != 0).then(|| Warning::new(WarningKind::DebugInfoDropped, b"", dropped));
        #[cfg(feature = "dwarf")]
        let all = all.into_iter().chain(self.symbolizer().missing_dwarf_warnings());
        all.into_iter()
    }
}

impl<'a> Warning<'a> {
    #[doc(hidden)]
    pub fn new(kind: WarningKind, subject: &'a [u8], count: u64) -> Self {
        let (subject, none) = (Text(subject), Text(b""));
        let circumstances = Circumstances::default();
        Warning { kind, subject, count, event: none, other_events: none, circumstances }
    }

    #[doc(hidden)]
    pub fn of_events(self, event: &'a [u8], others: &'a [u8]) -> Self {
        Warning { event: Text(event), other_events: Text(others), ..self }
    }

    /// What a user of the `perfcore` command can do about it.
    pub fn remedy(&self) -> Option<&'static str> {
        use WarningKind::*;
        let case = self.circumstances;
        match self.kind {
            Fault(fault) => fault.kind.remedy(),
            NotUnwound | CallersDropped | FunctionsDropped | DebugInfoDropped | FieldsDropped
            | TimesDropped => (!case.is_unlimited).then_some("raise --max-memory"),
            Unnamed { reason, .. } | NotAnnotated(NoCode::File(reason)) => reason.remedy_in(case),
            NotAnnotated(NoCode::KernelImage) => Some(
                "give -k VMLINUX, or annotate as root on the recorded system before it reboots",
            ),
            NotAnnotated(NoCode::NotInFile) => Some("put a whole copy in its place"),
            NotAnnotated(NoCode::Disassembler(_)) => Some("give --objdump PATH"),
            SourceMissing if case.has_prefix => Some("check --prefix and --prefix-strip"),
            SourceMissing => Some("give --prefix and --prefix-strip, or --no-source"),
            SourceNewer if case.has_prefix => Some("build and record again"),
            SourceNewer => {
                Some("build and record again, or give --prefix with the source of that build")
            }
            UnnamedElsewhere { percent: None } => Some("`perfcore report` ranks them"),
            WrongVmlinux(_) => Some("check -k"),
            Unverified => Some("link with -Wl,--build-id, and record to a file"),
            SplitDwarfMissing | SupplementMissing => Some("put it there, or beside its binary"),
            SymfsTooLarge => Some("name the folders inside it that hold the binaries"),
            DebuginfodMissing => Some("install it, or unset DEBUGINFOD_URLS"),
            DebuginfodTimedOut => Some("check DEBUGINFOD_URLS, or raise DEBUGINFOD_MAXTIME"),
            NoSamples => Some("record for longer, or with a higher -F"),
            OnlyCounts => Some("use `perfcore stat report`"),
            NoCpus => Some("record with --sample-cpu"),
            _ => None,
        }
    }

    /// Whether more memory would help.
    pub fn is_about_memory(&self) -> bool {
        use WarningKind::*;
        matches!(
            self.kind,
            NotUnwound
                | CallersDropped
                | FunctionsDropped
                | DebugInfoDropped
                | FieldsDropped
                | TimesDropped
                | Unnamed { reason: Miss::Unreadable(Error::OutOfMemory), .. }
        )
    }

    /// Whether it is about names, and not about the samples themselves.
    pub fn is_about_names(&self) -> bool {
        use WarningKind::*;
        matches!(
            self.kind,
            Unnamed { .. }
                | UnnamedElsewhere { .. }
                | Unverified
                | SplitDwarfMissing
                | SupplementMissing
                | SymfsTooLarge
                | DebuginfodMissing
                | DebuginfodTimedOut
        )
    }
}

impl fmt::Display for Warning<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use WarningKind::*;
        let Warning { kind, subject, count, event, other_events: others, .. } = *self;
        let is_of_code = matches!(kind, NotAnnotated(_) | SourceMissing | SourceNewer);
        if !subject.0.is_empty() && !self.is_about_names() && !is_of_code {
            write!(f, "{subject}: ")?;
        }
        let limit = if f.alternate() { "the memory limit" } else { "--max-memory" };
        let mut dropped =
            |what, of| write!(f, "dropped the {what} of {count} {of} to fit in {limit}");
        match kind {
            Fault(fault) => return write!(f, "{fault}"),
            NotUnwound => return dropped("stack copies", "samples"),
            CallersDropped => return dropped("callers", "samples"),
            FunctionsDropped => return dropped("callers and functions", "samples"),
            FieldsDropped => return dropped("fields", "samples"),
            TimesDropped => return dropped("times and thread IDs", "samples"),
            DebugInfoDropped => return dropped("lines and inlined functions", "modules"),
            Unnamed { reason, percent: Some(share) } => {
                write!(f, "no names for {share:.2}% of samples, in {subject}: {reason:#}")
            }
            Unnamed { reason, .. } => {
                write!(f, "no names for some frames in {subject}: {reason:#}")
            }
            UnnamedElsewhere { percent: Some(share) } => {
                write!(f, "no names for {share:.2}% of samples, in {count} other modules")
            }
            UnnamedElsewhere { .. } => f.write_str("and more modules"),
            WrongVmlinux(id) => write!(f, "not used, since the recorded kernel has build ID {id}"),
            Unverified | SplitDwarfMissing | SupplementMissing => {
                write!(f, "{subject}")?;
                if count > 1 {
                    write!(f, " and {} more", count - 1)?;
                }
                f.write_str(match kind {
                    Unverified => {
                        ": unverified, since no build ID was recorded, and another build would give wrong names"
                    }
                    SplitDwarfMissing => {
                        ": this split DWARF was not found, nor a .dwp, so inlined functions are missing"
                    }
                    _ => ": this dwz file was not found, so inlined functions and lines may be missing",
                })
            }
            SymfsTooLarge => write!(f, "{subject}: too many files to search them all"),
            DebuginfodMissing => f.write_str("debuginfod-find could not be started"),
            DebuginfodTimedOut => f.write_str("debuginfod took too long, and was asked no more"),
            PassedOver(reason) if count > 1 => {
                write!(f, "passed over, with {} more like it: {reason}", count - 1)
            }
            PassedOver(reason) => write!(f, "passed over: {reason}"),
            RestUnread => f.write_str("the output was closed, so the rest was not checked"),
            BranchesIgnored => {
                f.write_str("these are its samples; `report -b` counts its branches instead")
            }
            NoSamples => f.write_str("it has no samples"),
            OnlyCounts => f.write_str("it holds counts, not samples"),
            NoCpus => f.write_str("its samples have no CPU, so none matches --cpu"),
            NoneSelected => f.write_str("no sample matches --cpu and --time"),
            NoneKept => f.write_str("no sample passes the filters"),
            EventsPassedOver => write!(f, "only {event} is shown; --event picks {others}"),
            EventsUnpaired => write!(f, "left out, since the other recording lacks it: {others}"),
            EventsDiffer => write!(f, "{event} is compared with {others}"),
            NotAnnotated(reason) => {
                write!(f, "cannot annotate {subject}: ")?;
                match reason {
                    NoCode::File(miss) => write!(f, "{miss:#}"),
                    NoCode::KernelImage => f.write_str("its image was not found"),
                    NoCode::Generated => {
                        f.write_str("its code was made at run time, and is in no file or jitdump")
                    }
                    NoCode::TooLarge => f.write_str("it has a function of more than 4 MiB"),
                    NoCode::NotInFile => f.write_str("the file lacks the code of a function"),
                    NoCode::Disassembler(Error::Unsupported(_)) if !f.alternate() => {
                        return f.write_str(
                            "perfcore has no disassembler for its processor; give --objdump PATH, \
                             with an objdump for that one, such as mips-linux-gnu-objdump",
                        );
                    }
                    NoCode::Disassembler(error) if f.alternate() => write!(f, "{error}"),
                    NoCode::Disassembler(error) => {
                        return write!(f, "{error}, or give --objdump PATH");
                    }
                }
            }
            SourceMissing | SourceNewer => {
                f.write_str(match kind {
                    SourceMissing => "cannot read the source",
                    _ => {
                        "the source is newer than the binary, so its lines may not match the code:"
                    }
                })?;
                write!(f, " {subject}")?;
                if count > 1 { write!(f, " and {} more", count - 1) } else { Ok(()) }
            }
        }?;
        self.remedy().filter(|_| !f.alternate()).map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}
