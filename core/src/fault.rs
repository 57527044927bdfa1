//! What was wrong with a recording that could still be read.

use core::fmt;

use crate::Error;
use crate::format::{Feature, RecordKind};

/// A kind of damage or loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// The recorder never wrote the length of a file's data, or the end that its pipe promised.
    Unfinished,
    /// The data ends early. Counts the bytes of the last, partial record.
    Truncated,
    /// Bytes that are no record, up to the next that plausibly is one. Counts them.
    NotARecord,
    /// Compressed blocks that could not be read, and why the first could not.
    CompressedBlock(Error),
    /// Feature sections outside the file, and the first of them.
    MissingFeature(Feature),
    /// Records that are too short for their fields.
    ShortRecord,
    /// Samples with an ID that no event has.
    UnknownEvent,
    /// Other records with such an ID, which are taken for the first event's.
    UnknownCounter,
    /// Records that came after later ones had been passed on.
    OutOfOrder,
    /// Samples or other records that the kernel lost while recording.
    Lost,
    /// Records of a hardware trace, which perfcore does not decode.
    HardwareTrace,
    /// Samples whose deferred user callchain never came.
    MissingCallchain,
    /// Records whose length runs past their fields.
    LongRecord,
    /// Records of a type that no known recorder defines, and the first such type.
    UnknownRecord(RecordKind),
    /// Times that the kernel paused a counter, and the nanoseconds until it let those go on.
    Throttled(u64),
    /// Callchains that have as many frames as the kernel would follow, and that number.
    FrameLimit(u16),
    /// Callchains with no caller in user space, where nearly all are so.
    NoFramePointers,
    /// A size or an offset in a file's header or its tables that cannot be right, and why.
    MalformedHeader(&'static str),
    /// An event that contradicts itself or another, and how.
    MalformedEvent(&'static str),
    /// A feature section that lacks its fields.
    MalformedFeature(Feature),
    /// Waits that were left out, since no record says when they ended.
    WaitsWithoutEnd,
    /// Waits during which records were lost, so that their threads may have run unseen.
    WaitsOverLoss,
    /// Waits that have no stack, since the recorder could measure user space only.
    WaitsWithoutStacks,
    /// One of several files could not be read, or not to its end, and why.
    Unreadable(Error),
}

impl FaultKind {
    /// A name for programs to read.
    pub fn key(self) -> &'static str {
        match self {
            FaultKind::Unfinished => "unfinished",
            FaultKind::Truncated => "truncated",
            FaultKind::NotARecord => "not_a_record",
            FaultKind::CompressedBlock(_) => "compressed_block",
            FaultKind::MissingFeature(_) => "missing_section",
            FaultKind::ShortRecord => "malformed_record",
            FaultKind::UnknownEvent => "unknown_event",
            FaultKind::UnknownCounter => "unknown_counter",
            FaultKind::OutOfOrder => "out_of_order",
            FaultKind::Lost => "lost_samples",
            FaultKind::HardwareTrace => "hardware_trace",
            FaultKind::MissingCallchain => "missing_callchain",
            FaultKind::LongRecord => "long_record",
            FaultKind::UnknownRecord(_) => "unknown_record",
            FaultKind::Throttled(_) => "throttled",
            FaultKind::FrameLimit(_) => "frame_limit",
            FaultKind::NoFramePointers => "no_frame_pointers",
            FaultKind::MalformedHeader(_) => "malformed_header",
            FaultKind::MalformedEvent(_) => "malformed_event",
            FaultKind::MalformedFeature(_) => "malformed_section",
            FaultKind::WaitsWithoutEnd => "waits_without_end",
            FaultKind::WaitsOverLoss => "waits_over_loss",
            FaultKind::WaitsWithoutStacks => "waits_without_stacks",
            FaultKind::Unreadable(_) => "unreadable",
        }
    }

    /// What to do about it, if anything helps.
    pub fn remedy(self) -> Option<&'static str> {
        match self {
            FaultKind::Lost => Some("record with a larger -m or a lower -F"),
            FaultKind::HardwareTrace => Some("`perf inject --itrace` turns them into samples"),
            FaultKind::UnknownRecord(_) => Some("try a newer perfcore"),
            FaultKind::Throttled(_) => Some("record with a lower -F or a larger -c"),
            FaultKind::FrameLimit(_) => Some(
                "record with --call-graph dwarf, or raise fp,FRAMES and kernel.perf_event_max_stack",
            ),
            FaultKind::NoFramePointers => Some("record with --call-graph dwarf"),
            FaultKind::WaitsWithoutStacks => {
                Some("record as root, or where kernel.perf_event_paranoid is at most 1")
            }
            _ => None,
        }
    }

    /// Whether it is said of each of several files that has it, and not once of them all.
    #[doc(hidden)]
    pub fn is_of_one_file(self) -> bool {
        self.is_damage() || matches!(self, Self::OutOfOrder | Self::UnknownRecord(_))
    }

    /// Whether the file is broken. Otherwise it is a true account of an imperfect recording.
    pub fn is_damage(self) -> bool {
        !matches!(
            self,
            Self::OutOfOrder
                | Self::Lost
                | Self::HardwareTrace
                | Self::MissingCallchain
                | Self::UnknownRecord(_)
                | Self::Throttled(_)
                | Self::FrameLimit(_)
                | Self::NoFramePointers
                | Self::WaitsWithoutEnd
                | Self::WaitsOverLoss
                | Self::WaitsWithoutStacks
        )
    }
}

/// All faults of one kind. Displays as a sentence for users.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What was wrong.
    pub kind: FaultKind,
    /// The file that it was first met in, counted as [`Entry::file`](crate::read::Entry::file) is.
    pub file: u16,
    /// Where in that file.
    pub offset: u64,
    /// How much was affected.
    pub count: u64,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fault { kind, offset, count, .. } = *self;
        let counted = |noun| Counted(count, noun);
        let at = if count == 1 { " at" } else { ", the first at" };
        match kind {
            FaultKind::Unfinished => write!(
                f,
                "the recorder did not finish this file; its records were read up to offset \
                 {offset}, but what it writes last is missing"
            ),
            FaultKind::Truncated => write!(
                f,
                "truncated at offset {offset}; every whole record before it was read, and {} of a \
                 partial one dropped",
                counted("byte")
            ),
            FaultKind::NotARecord => write!(
                f,
                "no record starts at offset {offset}; skipped {} of damage",
                counted("byte")
            ),
            FaultKind::CompressedBlock(error) => {
                write!(f, "dropped {} from offset {offset}: {error}", counted("compressed block"))
            }
            FaultKind::MissingFeature(first) => write!(
                f,
                "truncated or damaged at offset {offset}: lost {}, from {} on; names may be missing",
                counted("header section"),
                first.name().unwrap_or("an unknown one")
            ),
            FaultKind::ShortRecord => {
                write!(f, "dropped {}{at} offset {offset}", counted("malformed record"))
            }
            FaultKind::UnknownEvent => {
                write!(f, "dropped {} of no known event{at} offset {offset}", counted("sample"))
            }
            FaultKind::UnknownCounter => {
                write!(f, "no event has the ID in {}{at} offset {offset}", counted("record"))
            }
            FaultKind::OutOfOrder => write!(
                f,
                "{} came too late to be put in time order{at} offset {offset}",
                counted("record")
            ),
            FaultKind::Lost => write!(f, "the kernel lost {} while recording", counted("sample")),
            FaultKind::HardwareTrace => write!(f, "skipped {} of hardware trace", counted("block")),
            FaultKind::MissingCallchain => {
                write!(f, "the user part of the callchain is missing in {}", counted("sample"))
            }
            FaultKind::LongRecord => write!(
                f,
                "found a false length in {}{at} offset {offset}; any records that it covered were read",
                counted("record")
            ),
            FaultKind::UnknownRecord(RecordKind(first)) => write!(
                f,
                "skipped {} of unknown type{at} offset {offset} with type {first}",
                counted("record")
            ),
            FaultKind::Throttled(nanoseconds) => {
                write!(f, "the kernel throttled sampling {}", counted("time"))?;
                // A thread may also have slept before its counter went on.
                if let ms @ 1.. = nanoseconds.div_ceil(1_000_000) {
                    write!(f, ", for up to {}.{:03} s in all", ms / 1000, ms % 1000)?;
                }
                f.write_str(", so samples are missing")
            }
            FaultKind::FrameLimit(limit) => write!(
                f,
                "the kernel cut {} at {}, so outer callers are missing",
                counted("stack"),
                Counted(limit.into(), "frame")
            ),
            FaultKind::NoFramePointers => write!(
                f,
                "frame pointers gave no caller in {}, which is nearly all",
                counted("stack")
            ),
            FaultKind::WaitsWithoutEnd => {
                write!(f, "left out {} whose end was not recorded", counted("wait"))
            }
            FaultKind::WaitsOverLoss => {
                write!(f, "records were lost during {}, which may be too long", counted("wait"))
            }
            FaultKind::WaitsWithoutStacks => write!(
                f,
                "only user space was measured, so no stack was taken in {}",
                counted("wait")
            ),
            FaultKind::Unreadable(error) => {
                write!(f, "not read: {error}; `perfcore check` on this file tells more")
            }
            FaultKind::MalformedHeader(why) => write!(f, "malformed at offset {offset}: {why}"),
            FaultKind::MalformedEvent(why) => write!(f, "malformed list of events: {why}"),
            FaultKind::MalformedFeature(feature) => write!(
                f,
                "header section {} ({}) is malformed at offset {offset}",
                feature.0,
                feature.name().unwrap_or("unknown")
            ),
        }?;
        kind.remedy().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

struct Counted(u64, &'static str);

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

/// One [`Fault`] for each kind that was met. Allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Faults(heapless::Vec<Fault, 24>);

impl Faults {
    #[doc(hidden)]
    pub fn note(&mut self, new: Fault) {
        match self.0.iter_mut().find(|fault| fault.kind.key() == new.kind.key()) {
            Some(fault) => {
                fault.count = fault.count.saturating_add(new.count);
                if let (FaultKind::Throttled(sum), FaultKind::Throttled(more)) =
                    (&mut fault.kind, new.kind)
                {
                    *sum = sum.saturating_add(more);
                }
            }
            // There is room for every kind.
            None => drop(self.0.push(new)),
        }
    }

    /// The faults, in the order in which their kinds were first met.
    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.0.iter()
    }
}
