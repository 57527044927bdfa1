//! The flags that bound what `record` keeps, and that spread it over files.

use std::path::Path;
use std::time::Duration;

use perfcore_linux::file::shown;
use perfcore_linux::measure::{Error, Event, System, page_size};
use perfcore_linux::record::{Bounds, Window};

use super::flags::ring_pages;
use super::summary::tell;
use crate::failure::Result;
use crate::measure::events::add_events;
use crate::options::{self, Arguments, Flag, quantity};
use crate::output;

const IS_BUILT_IN: bool = cfg!(feature = "always-on");

pub const FLAGS: &[Flag] = &[
    Flag::new("keep-last", "Keep only the latest samples, in memory, such as 30s or 4M. SIGUSR2 writes them to FILE.TIMESTAMP, and the end to FILE").value("TIME|SIZE").always_on(),
    Flag::new("overwrite", "The same with the size of the rings, and no sample in two dumps").always_on(),
    Flag::new("switch-output", "Finish the file as FILE.TIMESTAMP and begin another: on SIGUSR2, and after a time such as 10m or at a size such as 5M").joined_value("signal|TIME|SIZE").always_on(),
    Flag::new("switch-output-event", "Also do that, or write a dump, when one of these events fires").value("EVENTS").always_on(),
    Flag::new("switch-max-files", "Keep only the newest so many of those files").value("COUNT").always_on(),
    Flag::new("timestamp-filename", "Name the finished file FILE.TIMESTAMP").always_on(),
    Flag::new("max-size", "The most that all files may take, such as 15M. Recording stops there, unless --switch-max-files lets the oldest go").value("SIZE").always_on(),
    Flag::ignored("tail-synthesize"),
];

/// What Linux perf gives each CPU.
const USUAL_RING_BYTES: usize = 512 << 10;
/// A header and a few names take this much.
const SMALLEST_SIZE: u64 = 16 << 10;
const SHORTEST_TIME: Duration = Duration::from_millis(10);

fn parse_size(text: &str) -> Option<u64> {
    options::parse_size(text).filter(|&size| size >= SMALLEST_SIZE)
}

/// As in Linux perf, `m` is for minutes and `M` for megabytes.
fn parse_window(text: &str) -> Option<Window> {
    let (number, unit) = quantity(text)?;
    let seconds = match unit {
        "" => return None,
        "ms" => 0.001,
        "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        "d" => 86400.0,
        _ => return parse_size(text).map(Window::Size),
    };
    let time = Duration::try_from_secs_f64(number * seconds).ok();
    time.filter(|&time| time >= SHORTEST_TIME).map(Window::Time)
}

/// `None` for a recording that is one file of any size.
pub fn bounds(arguments: &Arguments) -> Result<Option<Bounds>> {
    const WINDOW: &str = "a time such as 30s, 10m or 2h, or a size from 16K such as 4M";
    if !IS_BUILT_IN {
        return Ok(None);
    }
    let mut bounds = Bounds::new(if arguments.has("quiet") { warn } else { announce });
    bounds.window = arguments.converted("keep-last", WINDOW, parse_window)?;
    bounds.dumps_once = arguments.has("overwrite");
    if bounds.dumps_once && bounds.window.is_none() {
        let ring =
            ring_pages(arguments)?.map_or(USUAL_RING_BYTES, |it| it.saturating_mul(page_size()));
        let rings = ring.saturating_mul(crate::measure::system().online_cpus().len());
        bounds.window = Some(Window::Size((rings as u64).max(4 * SMALLEST_SIZE)));
    }
    for mode in arguments.values("switch-output").filter(|&mode| mode != "signal") {
        match mode.to_str().and_then(parse_window) {
            Some(Window::Time(time)) => bounds.switch_interval = Some(time),
            Some(Window::Size(size)) => bounds.file_size = Some(size),
            None => {
                let expected = format!("signal, {WINDOW}");
                return Err(arguments.bad_value(
                    "switch-output",
                    mode.as_encoded_bytes(),
                    &expected,
                ));
            }
        }
    }
    let first = arguments.operands.first().and_then(|word| word.to_str());
    if let Some(word) =
        first.filter(|it| arguments.has("switch-output") && parse_window(it).is_some())
    {
        return Err(
            arguments.wrong_call(format_args!("write --switch-output={word}, with no space"))
        );
    }
    bounds.switches = arguments.has("switch-output") || arguments.has("switch-output-event");
    bounds.stamps_last = bounds.switches || arguments.has("timestamp-filename");
    let count = |text: &str| text.parse().ok().filter(|&count| count > 0);
    bounds.max_files = arguments.converted("switch-max-files", "a number above 0", count)?;
    bounds.max_size =
        arguments.converted("max-size", "a size from 16K, such as 15M", parse_size)?;
    if bounds.window.is_some() && bounds.file_size.is_some() {
        let remedy = "give the size to --keep-last, and --switch-output a time or nothing";
        return Err(arguments.wrong_call(format_args!("a dump does not grow to a size; {remedy}")));
    }
    if bounds.max_files.is_some() && !bounds.has_series() {
        return Err(arguments.wrong_call("--switch-max-files needs --switch-output or --keep-last"));
    }
    let is_wanted = bounds.has_series() || bounds.stamps_last || bounds.max_size.is_some();
    Ok(is_wanted.then_some(bounds))
}

/// The events of `--switch-output-event`.
pub fn triggers(arguments: &Arguments, system: &System) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for list in arguments.values("switch-output-event").filter(|_| IS_BUILT_IN) {
        add_events(system, &list.to_string_lossy(), &mut events)?;
    }
    Ok(events)
}

fn announce(file: std::result::Result<&Path, &Error>) {
    file.map_or_else(output::warn, |path| tell(format_args!("Dump {}", shown(path))));
}

fn warn(file: std::result::Result<&Path, &Error>) {
    file.err().into_iter().for_each(output::warn);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minutes_and_megabytes_are_told_apart() {
        assert_eq!(parse_window("2m"), Some(Window::Time(Duration::from_secs(120))));
        assert_eq!(parse_window("0.5s"), Some(Window::Time(Duration::from_millis(500))));
        for text in ["2M", "2MB", "2MiB", "2048k", "2097152B"] {
            assert_eq!(parse_window(text), Some(Window::Size(2 << 20)), "{text}");
        }
        assert_eq!(parse_size("2m"), Some(2 << 20));
        for text in ["", "10", "s", "0s", "-1s", "1K", "1x", "1e9s", "1..2s", "nans"] {
            assert_eq!(parse_window(text), None, "{text}");
        }
    }
}
