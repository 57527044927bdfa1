//! The flags that narrow a recording to some times, processors, threads and code.

use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore::{Query, Recording};
use perfcore_core::collections::Strings;
use perfcore_linux::decimal::parse_decimal;

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Flag};

/// Applied while reading: other samples do not count at all.
pub const SELECTION_FLAGS: &[Flag] = &[
    Flag::new("cpu", "Only samples from these CPUs, such as 0,2-3").short('C').value("LIST"),
    Flag::new("time", "Only samples in START,STOP (seconds), or in a part such as 10%/2 or 0%-30%")
        .value("RANGE"),
];

/// Applied afterwards: other samples still count towards the totals.
pub const FILTER_FLAGS: &[Flag] = &[
    Flag::new("comms", "Only threads with these names").short('c').value("LIST"),
    Flag::new("pid", "Only these processes").value("LIST"),
    Flag::new("tid", "Only these threads").value("LIST"),
    Flag::new("dsos", "Only code in these modules").short('d').value("LIST"),
    Flag::new("symbols", "Only these functions; file://PATH reads one a line")
        .short('S')
        .value("LIST"),
];

/// Narrows `query` to the threads and code that the flags name.
pub fn filter(arguments: &Arguments, mut query: Query) -> Result<Query> {
    let filter = &mut query.filter;
    add_names(arguments, "comms", &mut filter.comms)?;
    add_names(arguments, "dsos", &mut filter.dsos)?;
    add_names(arguments, "symbols", &mut filter.symbols)?;
    for (name, ids) in [("pid", &mut filter.pids), ("tid", &mut filter.tids)] {
        let parse = |list: &str| list.split(',').map(|id| id.parse::<i32>().ok()).collect();
        let listed: Option<Vec<i32>> = arguments.converted(name, "numbers such as 12,34", parse)?;
        ids.extend(listed.into_iter().flatten().map(i32::cast_unsigned))?;
    }
    filter.hides_unknown = arguments.has("hide-unresolved");
    Ok(query)
}

fn add_names(arguments: &Arguments, flag: &str, names: &mut Strings) -> Result<()> {
    for list in arguments.values(flag).map(OsStrExt::as_bytes) {
        // A C++ name may have commas of its own.
        if list.contains(&b'<') {
            names.intern(list)?;
        }
        for item in list.split(|&byte| byte == b',') {
            let Some(path) = item.strip_prefix(b"file://") else {
                names.intern(item)?;
                continue;
            };
            let path = Path::new(std::ffi::OsStr::from_bytes(path));
            let text = std::fs::read(path).map_err(Failure::io(path))?;
            let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
            for line in lines.split(|&byte| byte == b'\n' || byte == b'\r') {
                names.intern(line.trim_ascii())?;
            }
        }
        if names.is_empty() {
            return Err(arguments.bad_value(flag, list, "at least one name"));
        }
    }
    Ok(())
}

/// The same, and also to the times, processors and frames.
pub fn narrow(arguments: &Arguments, recording: &mut Recording, query: Query) -> Result<Query> {
    let mut query = filter(arguments, query)?;
    let cpus = arguments.converted("cpu", "CPUs such as 0,2-3", parse_cpus)?;
    query = cpus.into_iter().flatten().try_fold(query, Query::only_cpus)?;
    query = arguments.parsed("max-stack", "a number")?.into_iter().fold(query, Query::max_stack);

    let is_relative = arguments.value("time").is_some_and(|time| time.as_bytes().contains(&b'%'));
    if is_relative && !recording.input.is_seekable() {
        return Err(arguments.wrong_call("--time takes percentages only for a file, not a pipe"));
    }
    let span = is_relative.then(|| recording.time_span()).transpose()?;
    let times =
        arguments.converted(
            "time",
            "START,STOP in seconds, 10%/2 or 0%-30%",
            |text| match &span {
                Some(span) => text.split(',').map(|part| parse_part(part, span)).collect(),
                None => text.split_whitespace().map(parse_times).collect::<Option<Vec<_>>>(),
            },
        )?;
    Ok(times.into_iter().flatten().try_fold(query, Query::only_times)?)
}

fn parse_cpus(list: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let parse = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
    };
    list.split(',').map(parse).collect()
}

/// `START,STOP`, where either may be left out.
fn parse_times(range: &str) -> Option<RangeInclusive<u64>> {
    let (start, stop) = range.split_once(',').unwrap_or((range, ""));
    let bound = |text: &str, open| if text.is_empty() { Some(open) } else { parse_seconds(text) };
    Some(bound(start, 0)?..=bound(stop, u64::MAX)?).filter(|range| !range.is_empty())
}

/// A float would lose the nanoseconds of a long uptime.
fn parse_seconds(text: &str) -> Option<u64> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    format!("{seconds}{fraction:0<9}").parse().ok().filter(|_| fraction.len() <= 9)
}

/// `10%/2` for the second tenth, `10%` for the first, or `0%-30%`.
fn parse_part(part: &str, span: &RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
    let percent = |text: &str| parse_decimal(text.strip_suffix('%')?);
    let (from, to) = match part.split_once('-') {
        Some((from, to)) => (percent(from)?, percent(to)?),
        None => {
            let (size, number) = part.split_once('/').unwrap_or((part, "1"));
            let (size, number) = (percent(size)?, f64::from(number.parse::<u32>().ok()?));
            (size * (number - 1.0), size * number)
        }
    };
    let length = span.end() - span.start();
    let time = |percent: f64| span.start() + length.min((length as f64 * percent / 100.0) as u64);
    // So that neighbouring parts share no sample.
    let end = if to < 100.0 { time(to).saturating_sub(1) } else { *span.end() };
    (0.0 <= from && from < to && to <= 100.0).then(|| time(from)..=end)
}

/// Whether `--percentage` asks for shares of the samples that pass the filters.
pub fn is_relative(arguments: &Arguments) -> Result<bool> {
    let parse = |mode: &str| matches!(mode, "absolute" | "relative").then(|| mode == "relative");
    Ok(arguments.converted("percentage", "absolute or relative", parse)? == Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_their_nanoseconds() {
        assert_eq!(parse_times("1056482.000000001,"), Some(1_056_482_000_000_001..=u64::MAX));
        assert_eq!(parse_times(",1.5"), Some(0..=1_500_000_000));
        assert_eq!(
            [parse_times("2,1"), parse_times("1.0000000001"), parse_times("x")],
            [None, None, None]
        );
    }

    #[test]
    fn parts_cover_the_span_once() {
        let parts = ["50%", "50%/2", "20%-30%", "50%/3"].map(|part| parse_part(part, &(100..=200)));
        assert_eq!(parts, [Some(100..=149), Some(150..=200), Some(120..=129), None]);
    }
}
