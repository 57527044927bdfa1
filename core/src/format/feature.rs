//! The numbers of the optional sections of a recording.

use super::names::named_numbers;
use super::{Record, RecordKind};

/// The number of a feature section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feature(pub u8);

named_numbers! {
    Feature, "Feature":
    TRACING_DATA = 1, BUILD_ID = 2, HOSTNAME = 3, OSRELEASE = 4, VERSION = 5, ARCH = 6, NRCPUS = 7,
    CPUDESC = 8, CPUID = 9, TOTAL_MEM = 10, CMDLINE = 11, EVENT_DESC = 12, CPU_TOPOLOGY = 13,
    NUMA_TOPOLOGY = 14, BRANCH_STACK = 15, PMU_MAPPINGS = 16, GROUP_DESC = 17, AUXTRACE = 18,
    STAT = 19, CACHE = 20, SAMPLE_TIME = 21, MEM_TOPOLOGY = 22, CLOCKID = 23, DIR_FORMAT = 24,
    BPF_PROG_INFO = 25, BPF_BTF = 26, COMPRESSED = 27, CPU_PMU_CAPS = 28, CLOCK_DATA = 29,
    HYBRID_TOPOLOGY = 30, PMU_CAPS = 31,

    SIMPLEPERF_FILE = 128, SIMPLEPERF_META_INFO = 129, SIMPLEPERF_DEBUG_UNWIND = 130,
    SIMPLEPERF_DEBUG_UNWIND_FILE = 131, SIMPLEPERF_FILE2 = 132,
}

impl Feature {
    /// Comes before the number of a feature that is carried where Linux perf does not look.
    pub(crate) const CARRIED_MARK: &[u8; 7] = b"perfcor";

    /// Only in perfcore's pipes: [`Self::PIPE_BEGUN`] at the start, and [`Self::PIPE_ENDED`] at the end.
    pub(crate) const PIPE_PROGRESS: Feature = Feature(241);
    pub(crate) const PIPE_BEGUN: u8 = 1;
    pub(crate) const PIPE_ENDED: u8 = 2;

    /// Only at the start of perfcore's files: a feature's number and a copy of its section.
    pub(crate) const EARLY_COPY: Feature = Feature(242);

    /// Only among the records of perfcore's recordings: names, for the samples around them. Each piece
    /// stands alone, so they are not joined.
    pub(crate) const NAMES: Feature = Feature(243);

    /// Only in a file that is one of several from one run of `record`. It has two words: a random
    /// number for the run, and how many samples of the run came before the file's first.
    #[doc(hidden)]
    pub const PART: Feature = Feature(244);

    /// For each CPU, the 32-bit ID of its cluster, or -1.
    #[doc(hidden)]
    pub const CLUSTERS: Feature = Feature(245);

    /// The piece of one of perfcore's own features that a record carries.
    pub(crate) fn piece_in<'a>(record: &Record<'a>) -> Option<(Feature, &'a [u8])> {
        let gap = match record.kind {
            RecordKind::EVENT_UPDATE => size_of::<u64>(),
            // Where version 0.1.0 put the pieces.
            RecordKind::EVENT_TYPE => 0,
            _ => return None,
        };
        let (&id, padded) = record.body.strip_prefix(Self::CARRIED_MARK)?.split_first()?;
        let piece = padded.get(gap..padded.len().saturating_sub(record.misc.into()))?;
        Feature(id).is_own().then_some((Feature(id), piece))
    }

    /// Whether a file that perfcore writes carries the section at the end of [`Self::VERSION`].
    /// `perf inject` crashes on a feature that it does not know, but copies that one whole.
    pub(crate) fn is_carried(self) -> bool {
        self >= Self::SIMPLEPERF_FILE
    }

    /// Whether neither Linux perf nor simpleperf has a section with this number.
    pub(crate) fn is_own(self) -> bool {
        self.0 >= 240
    }

    /// Whether the section may be large and is of no use here. It is kept only if small, and never written.
    pub(crate) fn is_skipped(self) -> bool {
        matches!(
            self,
            Self::AUXTRACE
                | Self::MEM_TOPOLOGY
                | Self::BPF_PROG_INFO
                | Self::BPF_BTF
                | Self::SIMPLEPERF_DEBUG_UNWIND_FILE
        )
    }
}
