//! The samples of Linux perf's `--off-cpu`, which a BPF program makes.

use crate::bytes::{Bytes, Endian};
use crate::format::{Sample, Words};
use crate::machine::Machine;

/// Whether a time is the one that perf makes up for waits which it has summed, to sort them last.
pub fn is_summed_at_end(time: u64) -> bool {
    time >= u64::MAX << 32
}

/// Puts the thread, the period and the callchain that the raw data holds in place of the sample's
/// own, which are those of whoever ran the BPF program. `None` if the data is too short.
pub(crate) fn unpack_bpf_sample(
    sample: &mut Sample<'_>,
    endian: Endian,
    machine: &Machine,
) -> Option<()> {
    let mut bytes = Bytes::new(sample.raw, endian);
    let (first, second, period, count) = (bytes.u32()?, bytes.u32()?, bytes.u64()?, bytes.u64()?);
    sample.callchain = Words::read(&mut bytes, count)?;
    // perf 7.2 stores the two IDs in one order for long waits, and in the other for summed ones.
    let is_in = |tid, pid| machine.last_thread(tid).is_some_and(|id| machine[id].pid == pid);
    (sample.origin.pid, sample.origin.tid) =
        if is_in(first, second) { (second, first) } else { (first, second) };
    sample.ip = Some(sample.callchain.get(1).unwrap_or(0));
    sample.period = period;
    sample.cgroup = bytes.u64();
    Some(())
}
