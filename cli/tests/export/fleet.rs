//! `--format parquet`, read back with the crate that wrote it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::process::Stdio;

use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;
use perfcore_core::format::Feature;

use crate::files::long_profile;
use crate::support::scheduler::Scheduler;
use crate::support::{PERFCORE, Ran, assert_has};
use crate::*;

pub const SECOND: u64 = 1_000_000_000;
/// The start of 2026-03-01 in UTC.
pub const MIDNIGHT: u64 = 1_772_323_200 * SECOND;

/// The samples and the period of each event.
pub type Totals = BTreeMap<String, (u64, u64)>;

fn with_words(mut builder: Builder, feature: Feature, words: &[u64]) -> Builder {
    builder.metadata.encode_feature(feature, &mut |_, out| out.words(words.to_vec())).unwrap();
    builder
}

/// Dates the first record at `wall`.
pub fn dated(builder: Builder, wall: u64) -> Builder {
    const VERSION_AND_MONOTONIC: u64 = 1 << 32 | 1;
    with_words(builder, Feature::CLOCK_DATA, &[VERSION_AND_MONOTONIC, wall, SECOND])
}

/// Some samples of one run of `record`, which a coarse clock has given one time.
pub fn dump(samples: Range<u64>) -> Builder {
    let mut builder = with_words(empty_profile(), Feature::PART, &[u64::MAX, samples.start]);
    for _ in samples {
        builder.origin.time = Some(2 * SECOND);
        builder.sample(1, &[SPIN]);
    }
    dated(builder, MIDNIGHT)
}

fn add(sandbox: &Sandbox, flags: &str) -> Ran {
    export(sandbox, &format!("--format parquet -o fleet {flags}"))
}

fn files(sandbox: &Sandbox) -> Vec<String> {
    sandbox.shell("find fleet -type f | LC_ALL=C sort").ok().lines().map(str::to_owned).collect()
}

fn shown(field: &Field) -> String {
    match field {
        Field::Str(text) => text.clone(),
        Field::TimestampMicros(time) => (time - (MIDNIGHT / 1000).cast_signed()).to_string(),
        Field::ListInternal(list) => Vec::from_iter(list.elements().iter().map(shown)).join(";"),
        other => other.to_string(),
    }
}

/// Some columns of every row, with `|` between them. A time is microseconds from [`MIDNIGHT`].
fn select(sandbox: &Sandbox, columns: &str) -> Vec<String> {
    let read = |path: String| SerializedFileReader::new(File::open(sandbox.path(&path)).unwrap());
    let rows = files(sandbox).into_iter().flat_map(|path| read(path).unwrap());
    rows.map(|row| {
        let row = BTreeMap::from_iter(row.unwrap().into_columns());
        Vec::from_iter(columns.split(' ').map(|name| shown(&row[name]))).join("|")
    })
    .collect()
}

/// Adds what a report has to `totals`.
pub fn reported(sandbox: &Sandbox, flags: &str, totals: &mut Totals) {
    let report = sandbox.perfcore(&format!("report --json --no-children -s comm {flags}")).json();
    for event in
        ["events", "derived_events"].iter().filter_map(|it| report[it].as_array()).flatten()
    {
        let name = event["name"].as_str().unwrap();
        for row in event["rows"].as_array().unwrap().iter().filter(|_| name != "wall-time") {
            let (samples, period) = totals.entry(name.to_owned()).or_default();
            *samples += row["samples"].as_u64().unwrap();
            *period += row["period"].as_u64().unwrap();
        }
    }
}

pub fn check_totals(sandbox: &Sandbox, flags: &str) {
    sandbox
        .shell(&format!("rm -rf fleet; set -f; perfcore export --format parquet -o fleet {flags}"))
        .ok();
    let (mut found, mut expected) = (Totals::new(), Totals::new());
    for row in select(sandbox, "period event") {
        let (period, event) = row.split_once('|').unwrap();
        let total = found.entry(event.to_owned()).or_default();
        *total = (total.0 + 1, total.1 + period.parse::<u64>().unwrap());
    }
    reported(sandbox, flags, &mut expected);
    assert_eq!(found, expected, "{flags}");
}

#[test]
fn rows_are_the_samples_under_the_day_of_the_first() {
    let sandbox = sandbox_with(&mut dated(known_profile(), MIDNIGHT - 4000));
    // No filter moves the file to another day.
    for (flags, count) in [("--time 1.000005,", 2), ("", 5)] {
        sandbox.shell("rm -rf fleet").ok();
        assert_eq!(add(&sandbox, &format!("--label a {flags}")).stderr, "");
        assert_eq!(files(&sandbox), ["fleet/by_label=a/day=2026-02-28/f7e7d3721cff1e31.parquet"]);
        assert_eq!(select(&sandbox, "label event cpu run"), vec!["a|cpu-clock|0|null"; count]);
    }
    assert_eq!(
        select(&sandbox, "time clock comm pid tid period symbol dso stack"),
        [
            "-2|1000002000|app|1|1|30|spin|[kernel.kallsyms]|spin;walk;walk;main",
            "-1|1000003000|app|1|1|20|spin|[kernel.kallsyms]|spin;walk;walk;main",
            "0|1000004000|app|1|1|30|spin|[kernel.kallsyms]|spin;main",
            "3|1000007000|worker|1|2|15|walk|[kernel.kallsyms]|walk;main",
            "4|1000008000|worker|1|2|5|[unknown]|[unknown]|[unknown]",
        ]
    );
}

#[test]
fn stacks_are_cut_as_in_a_report() {
    let sandbox = sandbox_with(empty_profile().sample(u64::MAX, &[SPIN, MAIN, 0x10, 0x20, 0x30]));
    let stacks = ["spin;main;[unknown]", "spin;main", "spin"];
    for (flags, stack) in ["", "--max-stack 2", "--no-callchains"].into_iter().zip(stacks) {
        sandbox.shell("rm -rf fleet").ok();
        add(&sandbox, flags).ok();
        assert_eq!(select(&sandbox, "stack period"), [format!("{stack}|{}", i64::MAX)]);
    }
}

#[test]
fn the_header_shows_the_reference_time() {
    let sandbox = sandbox_with(&mut dated(known_profile(), MIDNIGHT + 12_345_678));
    assert_has(
        &sandbox.shell("TZ=EAST-2 perfcore report --header-only").ok(),
        "# clockid: monotonic (1)\n# reference time: 2026-03-01 02:00:00.012345 = \
         1772323200.012345 (TOD) = 1.000000000 (monotonic)\n",
    );
}

#[test]
fn no_time_is_made_up() {
    let sandbox = sandbox_with(&mut known_profile());
    add(&sandbox, "").assert_says(0, "does not tell the time of day");
    assert_eq!(select(&sandbox, "label time"), ["perf.data|null"; 5]);
    assert_has(&files(&sandbox)[0], "/day=__HIVE_DEFAULT_PARTITION__/");
}

#[test]
fn simpleperf_dates_the_last_sample() {
    let mut builder = known_profile();
    let facts = format!("timestamp\0{}\0", MIDNIGHT / SECOND);
    let feature = Feature::SIMPLEPERF_META_INFO;
    builder.metadata.encode_feature(feature, &mut |_, out| out.bytes(facts.as_bytes())).unwrap();
    let sandbox = sandbox_with(&mut builder);
    let piped = sandbox.shell("cat perf.data | perfcore export --format parquet -o fleet");
    piped.assert_says(1, "save it to a file first");
    add(&sandbox, "").ok();
    assert_eq!(select(&sandbox, "time"), ["-6", "-5", "-4", "-1", "0"]);
}

#[test]
fn wall_time_is_added_only_alone() {
    let sandbox = Scheduler::known([b"app", b"holder", b"other"]).sandbox();
    check_totals(&sandbox, "");
    assert!(select(&sandbox, "event").contains(&"offcpu-time".to_owned()));
    sandbox.shell("rm -r fleet").ok();
    add(&sandbox, "-e wal-time").assert_says(1, "it has no event 'wal-time'");
    add(&sandbox, "-e wall-time").ok();
    let mut events = select(&sandbox, "event");
    events.dedup();
    assert_eq!(events, ["wall-time"]);
}

#[test]
fn each_input_is_a_recording_and_dumps_number_their_samples() {
    let sandbox = sandbox_with(&mut dump(0..3));
    sandbox.write("second", dump(2..4).file().unwrap());
    add(&sandbox, "-i perf.data -i kallsyms -i second").assert_says(1, "perfcore: kallsyms: ");
    assert_eq!(
        select(&sandbox, "label run sequence"),
        ["perf.data|-1|1", "perf.data|-1|2", "perf.data|-1|3", "second|-1|3", "second|-1|4"]
    );
    sandbox
        .shell("rm -r fleet; mkdir uploads; mv perf.data second uploads; date >uploads/log")
        .ok();
    add(&sandbox, "uploads").assert_says(0, "uploads/log: passed over");
    assert_eq!(select(&sandbox, "sequence").len(), 5);
}

#[test]
fn a_label_stays_text_and_inside_the_folder() {
    let mut builder = hostile_profile();
    let host =
        &mut |_: &_, out: &mut perfcore_core::write::Encoder<'_>| out.counted_string(b"../../up");
    builder.metadata.encode_feature(Feature::HOSTNAME, host).unwrap();
    let sandbox = sandbox_with(&mut builder);
    sandbox.write("label", HOSTILE);
    let long = "x".repeat(300);
    let labels = [
        ("", "../../up", ".._.._up"),
        ("--label ''", "", "_"),
        ("--label \"$(cat label)\"", HOSTILE_TEXT, "a___N____.___b________"),
        (&format!("--label {long}"), &long, &long[..100]),
    ];
    for (flag, label, folder) in labels {
        sandbox
            .shell(&format!("rm -rf fleet; perfcore export --format parquet -o fleet {flag}"))
            .ok();
        assert_has(&files(&sandbox)[0], &format!("fleet/by_label={folder}/day="));
        assert_eq!(
            select(&sandbox, "label comm event"),
            [[label, HOSTILE_TEXT, HOSTILE_TEXT].join("|")]
        );
    }
}

#[test]
fn a_recording_is_added_once() {
    let builder = &mut dated(known_profile(), MIDNIGHT);
    let sandbox = sandbox_with(builder);
    sandbox.write("piped", builder.pipe().unwrap());
    add(&sandbox, "-c nobody").assert_says(0, "warning");
    add(&sandbox, "--label b").ok();
    let first = files(&sandbox);
    for flags in ["--label b", "--label a", "--label b -c worker", "-i piped"] {
        add(&sandbox, flags).assert_says(0, &format!("there already, as {}", first[0]));
        assert_eq!(files(&sandbox), first);
        assert_eq!(select(&sandbox, "label"), ["b"; 5]);
    }
}

#[test]
fn writers_may_run_at_once() {
    let sandbox = sandbox_with(&mut known_profile());
    sandbox.write("other", dump(0..3).file().unwrap());
    let writers = "for label in a a b b c c; do for input in perf.data other; do
        perfcore export --format parquet -o fleet --label $label -i $input & jobs=\"$jobs $!\"
        done; done; for job in $jobs; do wait $job; done";
    for _ in 0..5 {
        sandbox.shell(&format!("rm -rf fleet; {writers}")).ok();
        assert_eq!((files(&sandbox).len(), select(&sandbox, "label").len()), (2, 8));
    }
}

#[test]
fn a_writer_that_is_stopped_leaves_nothing_to_read() {
    let sandbox = sandbox_with(&mut long_profile(5000));
    add(&sandbox, "-o kallsyms").assert_says(1, "kallsyms: not a folder");
    for flags in ["", "--max-memory 8M"] {
        let line = format!("perfcore export --format parquet -o fleet {flags}");
        let full = sandbox.shell(&format!("trap '' XFSZ; ulimit -f 1; {line}"));
        full.assert_says(1, "perfcore: fleet: File too large");
        assert_eq!(sandbox.shell("ls -A fleet").ok(), "");
    }
    for (signal, is_left) in [("TERM", false), ("KILL", true)] {
        let mut command = sandbox.command(PERFCORE);
        command.args(["export", "-i", "-", "-o", "fleet", "--format", "parquet"]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        // More than a pipe holds, so that perfcore is at work once it is all written.
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(&long_profile(5000).pipe().unwrap()).unwrap();
        sandbox.shell(&format!("kill -{signal} {}", child.id())).ok();
        assert_eq!(child.wait().unwrap().code(), None);
        let hidden = is_left.then(|| format!("fleet/.perfcore-{}", child.id()));
        assert_eq!(files(&sandbox), Vec::from_iter(hidden));
    }
}

#[test]
fn files_are_private_unless_the_folder_is_a_groups() {
    let sandbox = sandbox_with(&mut known_profile());
    let modes = [
        ("umask 0", "700 700 700 600 "),
        ("mkdir -m 755 fleet", "755 700 700 600 "),
        ("mkdir -m 2775 fleet; umask 77", "2775 2770 2770 640 "),
    ];
    for (start, expected) in modes {
        let add = "perfcore export --format parquet -o fleet";
        let line = format!("rm -rf fleet; {start}; {add}; find fleet -printf '%m '");
        assert_eq!(sandbox.shell(&line).ok(), expected);
    }
}

#[test]
fn memory_does_not_follow_the_samples() {
    let sandbox = sandbox_with(&mut long_profile(60_000));
    // All the rows at once would take 17 MB.
    let add = "perfcore export --format parquet -o fleet --kallsyms kallsyms --max-memory 16M";
    sandbox.shell(&format!("ulimit -d 10000; {add}")).ok();
    assert_eq!(select(&sandbox, "comm period stack"), vec!["app|1|spin;main"; 60_000]);
}
