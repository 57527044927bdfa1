//! Whether bytes have the layout of their record or feature section.
//!
//! A shape is a string with a letter for each field:
//!
//! | Letter | Field |
//! |---|---|
//! | `b`, `h`, `w`, `q` | 1, 2, 4 or 8 bytes |
//! | `H`, `W`, `Q` | The same, holding the count of the next list |
//! | `(...)` | A list of that many items |
//! | `*(...)` | A list that runs to the end |
//! | `#` | No bytes: the next list has an item for each CPU |
//! | `/` | No bytes: the count is one of bits, and the next list one of words |
//! | `X`, `Y` | 4 or 2 bytes, holding the length of each later `x` |
//! | `z`, `s` | A string with its zero; the same after its length |
//! | `24.` | That many bytes |
//! | `?` | Older recorders stop here |

use crate::bytes::{Bytes, Endian};
use crate::format::tracing_data::{FormatText, TracingData};
use crate::format::{Feature as F, Record, RecordKind as K};

struct Walk<'a> {
    bytes: Bytes<'a>,
    cpus: u64,
    /// The length of an `x`.
    length: u64,
}

impl Walk<'_> {
    /// `None` if the bytes end too soon. Every item of a list takes a byte, which bounds the work.
    fn walk(&mut self, mut shape: &[u8]) -> Option<()> {
        let (mut count, mut digits) = (Some(0), 0);
        while let Some(&letter) = shape.split_off_first() {
            let bytes = &mut self.bytes;
            match letter {
                b'(' => {
                    let mut depth = 1;
                    let end = shape.iter().position(|&letter| {
                        depth += i32::from(letter == b'(') - i32::from(letter == b')');
                        depth == 0
                    })?;
                    self.list(&shape[..end], count)?;
                    shape = &shape[end + 1..];
                }
                b'*' => count = None,
                b'#' => count = Some(self.cpus),
                b'/' => count = count.map(|bits| bits.div_ceil(64)),
                // A pipe may pad a section to a whole word.
                b'?' if bytes.rest().len() < 8 && bytes.rest().iter().all(|&byte| byte == 0) => {
                    break;
                }
                b'?' => {}
                b'0'..=b'9' => digits = 10 * digits + u64::from(letter - b'0'),
                b'.' => _ = bytes.take(core::mem::take(&mut digits))?,
                b'x' => _ = bytes.take(self.length)?,
                b'z' => _ = bytes.c_string()?,
                b's' => _ = bytes.u32().and_then(|len| bytes.split(len))?.c_string()?,
                _ => {
                    let size = match letter.to_ascii_lowercase() {
                        b'b' => 1,
                        b'h' | b'y' => 2,
                        b'w' | b'x' => 4,
                        _ => 8,
                    };
                    let number = bytes.endian().load(bytes.take(size)?);
                    match letter {
                        b'X' | b'Y' => self.length = number,
                        b'H' | b'W' | b'Q' => count = Some(number),
                        _ => {}
                    }
                }
            }
        }
        Some(())
    }

    fn list(&mut self, item: &[u8], count: Option<u64>) -> Option<()> {
        match count {
            Some(count) if item == b"b" => _ = self.bytes.take(count)?,
            Some(count) => (0..count).try_for_each(|_| self.walk(item))?,
            None => {
                while !self.bytes.is_empty() {
                    self.walk(item)?;
                }
            }
        }
        Some(())
    }
}

/// The number of bytes after the fields, if all of those are there.
#[inline(never)]
fn excess(shape: &str, bytes: Bytes<'_>, cpus: u64) -> Option<usize> {
    let mut walk = Walk { bytes, cpus, length: 0 };
    walk.walk(shape.as_bytes())?;
    // A false length may end where a later record starts, and hide those between.
    let (rest, endian) = (walk.bytes.rest(), bytes.endian());
    let hidden = Record::all(rest, endian).take_while(|record| record.kind.name().is_some());
    let hides_records = hidden.map(|record| record.size()).sum::<usize>() == rest.len();
    (rest.is_empty() || !hides_records).then_some(rest.len())
}

/// Whether a record has the fields of its type. One from the kernel comes without its trailer.
/// Samples and `READ` records depend on their event, and unknown types may hold anything.
pub(super) fn fits_record(record: &Record<'_>) -> bool {
    let number_at = |at: usize, size: usize| {
        record.body.get(at..at + size).map(|bytes| record.endian.load(bytes))
    };
    let cpu_map = |at: usize| match (number_at(at, 2), number_at(at + 4, 2)) {
        (Some(0), _) => Some("hH(h)"),
        (Some(1), Some(4)) => Some("hHh(w)"),
        (Some(1), Some(8)) => Some("hHhw(q)"),
        (Some(1), _) => None,
        _ => Some("q"),
    };
    let fits =
        |shape, at: usize| excess(shape, Bytes::new(record.body.get(at..)?, record.endian), 0);
    let shape = match record.kind {
        K(0) => return false,
        K::SWITCH | K::FINISHED_ROUND | K::FINISHED_INIT | K::SIMPLEPERF_SPLIT_END => {
            return record.body.is_empty();
        }
        K::SWITCH_CPU_WIDE | K::LOST_SAMPLES | K::ITRACE_START | K::AUX_OUTPUT_HW_ID => "q",
        K::AUXTRACE_INFO | K::FEATURE => "q",
        K::LOST | K::BPF_EVENT | K::STAT_ROUND => "qq",
        K::FORK | K::EXIT | K::THROTTLE | K::UNTHROTTLE | K::AUX | K::TIME_CONV => "qqq",
        K::COMM | K::CGROUP | K::SIMPLEPERF_DEBUG => "qz",
        K::KSYMBOL => "qqz",
        K::MMAP => "32.z",
        K::MMAP2 => "64.z",
        K::NAMESPACES => "qQ(qq)",
        K::TEXT_POKE => "qYHx(b)",
        K::CALLCHAIN_DEFERRED => "qQ(q)",
        // An attribute of the size that it states, and IDs.
        K::ATTR => {
            let size = number_at(4, 4).map(|size| if size == 0 { 64 } else { size });
            let ids = size.and_then(|size| (record.body.len() as u64).checked_sub(size));
            return size >= Some(64) && ids.is_some_and(|ids| ids.is_multiple_of(8));
        }
        K::BUILD_ID => "28.z",
        K::ID_INDEX => "Q(32.)",
        K::AUXTRACE | K::STAT => "40.",
        K::AUXTRACE_ERROR => "32.",
        K::THREAD_MAP => "Q(24.)",
        K::CPU_MAP => return cpu_map(0).and_then(|shape| fits(shape, 0)).is_some(),
        K::STAT_CONFIG | K::SIMPLEPERF_EVENT_ID => "Q(qq)",
        // A unit or a name, a scale, and a map of CPUs.
        K::EVENT_UPDATE => match number_at(0, 8) {
            Some(0 | 2) => "qqz",
            Some(1) => "qqq",
            Some(3) => return cpu_map(16).and_then(|shape| fits(shape, 16)).is_some(),
            _ => "qq",
        },
        K::COMPRESSED2 => "Q(b)",
        K::BPF_METADATA => "512.Q(320.)",
        K::SCHEDSTAT_CPU | K::SCHEDSTAT_DOMAIN => "qq",
        K::SIMPLEPERF_KERNEL_SYMBOL | K::SIMPLEPERF_TRACING_DATA => "W(b)",
        K::SIMPLEPERF_DSO | K::SIMPLEPERF_SYMBOL => "24.z",
        K::SIMPLEPERF_CALLCHAIN => "24.Q(qq)",
        _ => return true,
    };
    // Recorders pad names freely, and add fields to their own records. The kernel has added none.
    let is_open = !record.kind.is_kernel() || shape.ends_with('z');
    fits(shape, 0).is_some_and(|excess| is_open || excess < 8)
}

/// Whether a feature section has its fields. More may follow, since sections grow with new versions.
pub(super) fn fits_feature(feature: F, section: Bytes<'_>, cpus: u64) -> bool {
    let shape = match feature {
        F(0) => return false,
        F::TRACING_DATA => return fits_tracing_data(section.rest()),
        F::BUILD_ID => {
            let entries = Record::all(section.rest(), section.endian());
            let sound =
                entries.take_while(|&entry| fits_record(&Record { kind: K::BUILD_ID, ..entry }));
            return sound.map(|entry| entry.size()).sum::<usize>() == section.rest().len();
        }
        F::HOSTNAME | F::OSRELEASE | F::VERSION | F::ARCH | F::CPUDESC | F::CPUID => "s",
        F::NRCPUS | F::TOTAL_MEM | F::CLOCKID | F::DIR_FORMAT | F(32 | 33) => "q",
        F::CMDLINE => "W(s)",
        F::EVENT_DESC => "WX(xWs(q))",
        F::CPU_TOPOLOGY => "W(s)W(s)?#(ww)?W(s)#(w)",
        F::NUMA_TOPOLOGY => "W(wqqs)",
        F::PMU_MAPPINGS => "W(ws)",
        F::GROUP_DESC => "W(sww)",
        // simpleperf leaves out the count.
        F::AUXTRACE if section.rest().len().is_multiple_of(16) => return true,
        F::AUXTRACE => "Q(qq)",
        F::CACHE => "wW(16.sss)",
        F::SAMPLE_TIME => "qq",
        F::MEM_TOPOLOGY => "qqQ(qqQ/(q))",
        F::BPF_PROG_INFO => "W(XWqx(b))",
        F::BPF_BTF => "W(wW(b))",
        F::COMPRESSED => "20.",
        F::CPU_PMU_CAPS | F::HYBRID_TOPOLOGY => "W(ss)",
        F::CLOCK_DATA => "24.",
        F::PMU_CAPS => "W(W(ss)s)",
        F(34) => "w",
        F::SIMPLEPERF_FILE | F::SIMPLEPERF_FILE2 => "*(W(b))",
        F::SIMPLEPERF_META_INFO => "*(zz)",
        _ => return true,
    };
    excess(shape, section, cpus).is_some()
}

pub(super) fn fits_tracing_data(section: &[u8]) -> bool {
    let after_headers = || {
        // The section states its own byte order, after its magic and its version.
        let mut bytes = Bytes::new(section, Endian::Little);
        let order = bytes.c_string().and_then(|_| bytes.u8())?;
        let endian = *[Endian::Little, Endian::Big].get(usize::from(order))?;
        bytes = Bytes::new(bytes.rest().get(5..)?, endian);
        for name in ["header_page", "header_event"] {
            bytes.c_string().filter(|&found| found == name.as_bytes())?;
            bytes.u64().and_then(|len| bytes.take(len))?;
        }
        excess("W(Q(b))W(zW(Q(b)))W(b)W(b)?Q(b)", bytes, 0)
    };
    TracingData::parse(section).is_some_and(|data| data.formats().all(|it| fits_format(&it)))
        && after_headers().is_some()
}

/// Whether each line of a tracepoint's format, from its ID up to how it is printed, is a field.
pub(super) fn fits_format(format: &FormatText<'_>) -> bool {
    let mut lines = format.text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).skip(2);
    let is_field = |line: &[u8]| {
        let mut parts = line.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
        let is_number = |part: Option<&[u8]>, key: &[u8]| {
            let digits = part.and_then(|part| part.strip_prefix(key));
            digits.is_some_and(|it| !it.is_empty() && it.iter().all(u8::is_ascii_digit))
        };
        parts.next().is_some_and(|part| part.starts_with(b"field"))
            && is_number(parts.next(), b"offset:")
            && is_number(parts.next(), b"size:")
            && line.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t'))
    };
    lines.next() == Some(b"format:")
        && lines
            .take_while(|line| !line.starts_with(b"print fmt:"))
            .all(|line| line.is_empty() || is_field(line))
}
