//! What `record` says at its end.

use std::fmt;
use std::path::Path;

use perfcore_core::Faults;
use perfcore_core::unwind::End;
use perfcore_linux::file::shown;
use perfcore_linux::locate::Cache;
use perfcore_linux::record::{CacheSummary, RecordSummary, Written};

use crate::output;

/// What a reader of the recording says too.
pub fn warn_of_losses(summary: &RecordSummary) {
    let RecordSummary { lost, dropped, throttled, .. } = *summary;
    if let in_rings @ 1.. = lost.saturating_sub(dropped) {
        output::warn(format_args!(
            "{in_rings} records were lost; give the rings more room with -m, or sample less often"
        ));
    }
    if dropped > 0 {
        output::warn(format_args!(
            "{dropped} records were lost because writing fell behind; use a faster output, or sample less often"
        ));
    }
    if throttled > 0 {
        output::warn(format_args!(
            "samples came too fast, and the kernel paused {throttled} times; sample less often"
        ));
    }
    let mut faults = Faults::default();
    summary.callchains.conclude(&mut faults);
    faults.iter().for_each(output::warn);
}

/// What only the recorder knows.
pub fn warn_of_gaps(summary: &RecordSummary) {
    /// Some stacks always end early, as those of a process that is being loaded.
    const NOTABLE_SHARE: f64 = 0.01;
    const NOTABLE_COUNT: u64 = 5;
    let RecordSummary { not_unwound, stacks, .. } = *summary;
    summary.notes.iter().for_each(output::warn);
    if not_unwound > 0 {
        output::warn(format_args!(
            "unwinding fell behind, so {not_unwound} samples lack their callers; sample less often, or use --no-unwind"
        ));
    }
    let is_notable = |end| stacks.share(end) >= NOTABLE_SHARE && stacks.count(end) >= NOTABLE_COUNT;
    for end in End::ALL.into_iter().filter(|&end| end != End::Whole && is_notable(end)) {
        output::warn(format_args!(
            "{:.1}% of stacks {}{}",
            100.0 * stacks.share(end),
            end.explanation(),
            stacks.advice(end)
        ));
    }
}

pub fn tell_result(summary: &RecordSummary, path: &Path, cache: Option<&Cache>) {
    let RecordSummary { stacks, written, kept, .. } = summary;
    let Written { bytes, samples, is_stamped, is_at_limit } = *written;
    if stacks.total() > 0 {
        let (total, whole) = (stacks.total(), 100.0 * stacks.share(End::Whole));
        tell(format_args!("Unwound {total} stacks, {whole:.1}% of them whole"));
    }
    if let count @ 1.. = stacks.continued {
        tell(format_args!("Continued {count} of them beyond their copy, from a known stack"));
    }
    cache.inspect(|cache| tell_of_cache(cache, kept));
    if is_at_limit {
        tell(format_args!("perf size limit reached ({} KB), stopping session", bytes >> 10));
    }
    let (size, path) = (megabytes(bytes), shown(path));
    let stamp = if is_stamped { ".<timestamp>" } else { "" };
    tell(format_args!("Captured and wrote {size:.3} MB {path}{stamp} ({samples} samples)"));
}

fn tell_of_cache(cache: &Cache, kept: &CacheSummary) {
    let folder = shown(cache.root());
    let binaries = |count| format!("{count} {}", if count == 1 { "binary" } else { "binaries" });
    if kept.added > 0 {
        let (added, size) = (binaries(kept.added), megabytes(kept.bytes));
        tell(format_args!("Added {added} to the cache in {folder}, taking {size:.3} MB"));
    }
    if let Some((first, cause)) = &kept.first_left_out {
        let (left_out, first) = (binaries(kept.left_out), shown(&first.path));
        let remedy =
            if kept.can_be_saved { "; `perfcore archive` saves them elsewhere" } else { "" };
        tell(format_args!(
            "Left {left_out} out of the cache in {folder}: {cause} (first {first}){remedy}"
        ));
    }
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub fn tell(line: fmt::Arguments<'_>) {
    output::to_stderr(&format!("[ perfcore record: {line} ]\n"));
}
