//! The flags of `stat`, `stat record` and `stat report`.

use std::io::{self, BufWriter, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::path::PathBuf;

use perfcore::stat::Aggregation;
use perfcore_linux::output::{OutputFile, Replace};

use super::print::{CountFormat, CountPrinter};
use crate::failure::Result;
use crate::measure::events::EVENT_FLAG;
use crate::measure::{cgroups, control, matching};
use crate::options::{Also, Arguments, Flag};
use crate::output;

pub const COUNTING_FLAGS: &[Flag] = &[
    EVENT_FLAG,
    Flag::new("detailed", "Also count cache events; repeat for more").short('d'),
    Flag::new("null", "Count nothing, and only take the time").short('n'),
    Flag::new("interval-print", "Print the counts every so many milliseconds")
        .short('I')
        .value("MS"),
    Flag::new("interval-count", "Stop after this many intervals").value("COUNT"),
    Flag::new("summary", "After the intervals, print the totals too"),
    Flag::new("no-csv-summary", "With -x, leave out the word `summary` before those"),
    Flag::new("timeout", "Stop after this many milliseconds").value("MS"),
    Flag::new("verbose", "Also print each raw reading, and why an event is not supported")
        .short('v'),
    Flag::new("log-fd", "Print to this open descriptor, not to standard error").value("NUMBER"),
    Flag::new("quiet", "Do not print the counts"),
    Flag::ignored("affinity"),
    Flag::ignored("metric-no-group"),
    Flag::ignored("metric-no-merge"),
    Flag::ignored("metric-no-threshold"),
    matching::NAME_FLAG,
    matching::USER_FLAG,
    cgroups::FLAG,
    control::DELAY_FLAG,
    control::CONTROL_FLAG,
];

pub const LAYOUT_FLAGS: &[Flag] = &[
    Flag::new("no-aggr", "One row for each CPU; needs -a or -C").short('A'),
    Flag::new("per-core", "One row for each core; needs -a or -C"),
    Flag::new("per-die", "One row for each die; needs -a or -C"),
    Flag::new("per-socket", "One row for each socket; needs -a or -C"),
    Flag::new("per-cluster", "One row for each cluster of cores; needs -a or -C").drop_in(),
    Flag::new(
        "per-cache",
        "One row for each cache of a level, L1 to L4 (default: the last); needs -a or -C",
    )
    .joined_value("LEVEL")
    .drop_in(),
    Flag::new("per-node", "One row for each NUMA node; needs -a or -C").drop_in(),
    Flag::new("per-thread", "One row for each thread; needs -p, -t or -a"),
    Flag::new(
        "scale",
        "Make up for the time that an event did not run (default; --no-scale gives raw counts)",
    )
    .short('c'),
    Flag::new("big-num", "Separate thousands (default; --no-big-num does not)").short('B'),
    Flag::new("field-separator", "Print CSV with this separator").short('x').value("SEP"),
    Flag::new("json", "Print one JSON object a line").short('j').also(&Also::Alias("json-output")),
];

pub const PLAIN_FLAGS: &[Flag] = &[
    Flag::new(
        "repeat",
        "Run the command this often and give the mean and its error; 0 is for ever",
    )
    .short('r')
    .value("COUNT"),
    Flag::new("table", "With -r, also list the time of each run").drop_in(),
    Flag::new("output", "Print to this file, not to standard error").short('o').value("FILE"),
    Flag::new("append", "Add to the file of -o"),
];

pub const RECORD_FLAGS: &[Flag] = &[Flag::new(
    "output",
    "Write to this file (default perf.data), or with `-` to standard output",
)
.short('o')
.value("FILE")];

pub const REPORT_FLAGS: &[Flag] =
    &[Flag::new("input", "Read this file (default perf.data), or with `-` standard input")
        .short('i')
        .value("FILE")];

pub const AGGREGATIONS: [(&str, Aggregation); 8] = [
    ("no-aggr", Aggregation::Cpu),
    ("per-core", Aggregation::Core),
    ("per-die", Aggregation::Die),
    ("per-socket", Aggregation::Socket),
    ("per-thread", Aggregation::Thread),
    ("per-cluster", Aggregation::Cluster),
    ("per-cache", Aggregation::Cache(0)),
    ("per-node", Aggregation::Node),
];

pub fn aggregation(arguments: &Arguments) -> Result<Option<Aggregation>> {
    let mut chosen = AGGREGATIONS.iter().filter(|(flag, _)| arguments.has(flag));
    match (chosen.next(), chosen.next()) {
        (Some((first, _)), Some((second, _))) => {
            Err(arguments.wrong_call(format_args!("choose one of --{first} and --{second}")))
        }
        (Some((flag, Aggregation::Cache(_))), _) => {
            let parse = |text: &str| {
                let level = text.strip_prefix(['L', 'l'])?.parse().ok()?;
                (1..=Aggregation::LAST_CACHE).contains(&level).then_some(level)
            };
            Ok(Some(Aggregation::Cache(arguments.converted(flag, "L1 to L4", parse)?.unwrap_or(0))))
        }
        (only, _) => Ok(only.map(|&(_, aggregation)| aggregation)),
    }
}

/// A printer to standard error, or to the descriptor of `--log-fd`.
pub fn printer(arguments: &Arguments) -> Result<CountPrinter> {
    let separator = arguments.converted("field-separator", "some text", |text| {
        (!text.is_empty()).then(|| text.replace("\\t", "\t"))
    })?;
    let layout = match (separator, arguments.has("json")) {
        (Some(_), true) => return Err(arguments.wrong_call("choose one of -x and --json")),
        (Some(_), _) if arguments.has("big-num") => {
            return Err(
                arguments.wrong_call("-B cannot be used with -x, whose numbers are for programs")
            );
        }
        (Some(separator), _) => CountFormat::Csv { separator },
        (None, true) => CountFormat::Json,
        (None, false) => {
            CountFormat::Text { thousands: arguments.switch("big-num") != Some(false) }
        }
    };
    let out: Box<dyn Write> = match log_descriptor(arguments)? {
        Some(file) => Box::new(OutputFile::from_file(file)),
        None => Box::new(output::Stderr),
    };
    Ok(CountPrinter {
        out: BufWriter::new(out),
        layout,
        shows_error: false,
        hides_zeros: false,
        intervals_printed: 0,
        runs: None,
        marks_summary: arguments.has("summary") && !arguments.has("no-csv-summary"),
    })
}

/// As in perf, 0 stands for none.
fn log_descriptor(arguments: &Arguments) -> Result<Option<std::fs::File>> {
    let open = |text: &str| {
        let number @ 1.. = text.parse::<RawFd>().ok()? else {
            return (text == "0").then_some(None);
        };
        // SAFETY: these calls touch no memory, and the copy is a new descriptor that nothing else owns.
        unsafe {
            let is_writable =
                libc::fcntl(number, libc::F_GETFL) & libc::O_ACCMODE != libc::O_RDONLY;
            let copy = libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3);
            (copy >= 0).then(|| std::fs::File::from_raw_fd(copy)).filter(|_| is_writable).map(Some)
        }
    };
    Ok(arguments.converted("log-fd", "a descriptor that is open for writing", open)?.flatten())
}

/// Opens the file of `-o`, and leaves what it holds.
pub fn open_output(arguments: &Arguments) -> Result<Option<OutputFile>> {
    let open = |path: PathBuf| {
        // A program that made an empty file for the counts may read them through its descriptor.
        let is_empty = path.metadata().is_ok_and(|found| found.len() == 0);
        match arguments.has("append") || is_empty {
            true => output::file::append(&path),
            false => output::file::create(&path, Replace::Outputs),
        }
        .map_err(output::file::unwritable(&path))
    };
    arguments.path("output").filter(|path| path.as_os_str() != "-").map(open).transpose()
}

/// A file that takes the place of the old one once the first counts are in it.
struct CountsFile(OutputFile);

impl Write for CountsFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.commit()
    }
}

/// Sends the printer to that file, once the command has started.
pub fn redirect(
    arguments: &Arguments,
    mut file: OutputFile,
    printer: &mut CountPrinter,
) -> Result<()> {
    if arguments.has("quiet") {
        // Old counts would be taken for this run's.
        file.commit()?;
    } else {
        *printer.out.get_mut() = Box::new(CountsFile(file));
    }
    if printer.layout != CountFormat::Json {
        writeln!(printer.out, "# started on {}", local_time())?;
    }
    Ok(())
}

/// As `ctime` gives it, with its newline. The C library's own would add its `printf` to the binary.
fn local_time() -> String {
    let name = |names: &'static str, index| &names[3 * index as usize..][..3];
    let seconds = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let now = perfcore_linux::measure::local_time(seconds);
    let day = name("SunMonTueWedThuFriSat", now.tm_wday);
    let month = name("JanFebMarAprMayJunJulAugSepOctNovDec", now.tm_mon);
    let libc::tm { tm_mday, tm_hour, tm_min, tm_sec, tm_year, .. } = now;
    format!("{day} {month} {tm_mday:2} {tm_hour:02}:{tm_min:02}:{tm_sec:02} {}\n", tm_year + 1900)
}
