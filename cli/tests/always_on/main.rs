//! Recordings that go on for long: the flight recorder, series of files, and limits on the disk.

#![cfg(feature = "always-on")]
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod disk;
mod flight;
mod guest;
mod series;

use support::{Guest, Sandbox, assert_has};

/// Each fault is one sample, so the right numbers do not depend on how busy the machine is.
const FAULTS: &str = "perfcore record -N -e page-faults:u -c 1 -m 8M";

/// Shell functions. `await` waits until a test holds, for a minute at most. `ask` has `./steps`, which
/// reads the FIFO `orders`, take a step. `dump` has the recorder `$r` make its next file.
const PRELUDE: &str = r#"await() { n=0; until eval "$1"; do sleep 0.02; n=$((n+1)); [ $n -lt 3000 ] || { kill $r; exit 9; }; done; }
ask() { rm -f done; echo "$@" >&3; await '[ -e done ]'; }
dump() { last=$(ls out.2* 2>/dev/null | tail -n 1); kill -USR2 $r; await '[ "$(ls out.2* 2>/dev/null | tail -n 1)" != "$last" ]'; }
rm -f orders; mkfifo orders; exec 3<>orders
"#;

/// A sandbox with `./steps`, for a guest or this machine.
fn with_steps(guest: Option<Guest>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("steps.c", include_str!("steps.c"));
    let compiler = guest.map_or("cc".into(), |guest| format!("{} -static", guest.gcc()));
    sandbox.shell(&format!("{compiler} -O1 -fno-omit-frame-pointer steps.c -o steps")).ok();
    sandbox
}

fn script(sandbox: &Sandbox, lines: &str) -> support::Ran {
    sandbox.shell(&format!("{PRELUDE}{lines}"))
}

/// The files with a timestamp, the oldest first. No hidden file may be left.
fn stamped(sandbox: &Sandbox) -> Vec<String> {
    let listed = sandbox.shell("ls -A").ok();
    assert!(!listed.contains(".perfcore"), "{listed}");
    let has_stamp = |name: &&str| name.strip_prefix("out.2").is_some_and(|rest| rest.len() == 15);
    listed.lines().filter(has_stamp).map(String::from).collect()
}

fn size(sandbox: &Sandbox, file: &str) -> u64 {
    sandbox.path(file).metadata().unwrap().len()
}

/// The rows of one event in some files, with no name from anywhere but those.
struct Rows(Vec<serde_json::Value>);

impl Rows {
    #[track_caller]
    fn of(sandbox: &Sandbox, files: &str, event: &str) -> Rows {
        let flags = "--json -g none -s comm,dso,sym --symfs nothing --kallsyms /dev/null";
        let report =
            sandbox.shell(&format!("mkdir -p nothing; perfcore report {flags} -i {files}")).json();
        let mut events = report["events"].as_array().unwrap().iter();
        let event = events.find(|it| it["name"].as_str().unwrap().starts_with(event));
        Rows(event.map_or(Vec::new(), |it| it["rows"].as_array().unwrap().clone()))
    }

    /// The sum of a field over the rows of a function.
    fn sum(&self, field: &str, function: &str) -> u64 {
        let rows = self.0.iter().filter(|row| row["sym"] == function);
        rows.map(|row| row[field].as_u64().unwrap()).sum()
    }

    /// The faults in `early` and in `late`.
    #[track_caller]
    fn faults(sandbox: &Sandbox, files: &str) -> [u64; 2] {
        let rows = Rows::of(sandbox, files, "page-faults");
        let own = rows.0.iter().filter(|row| row["dso"] == "steps" && row["samples"] != 0);
        assert!(
            own.clone().all(|row| row["comm"] == "steps" && row["unknown"] != true),
            "{:?}",
            rows.0
        );
        ["early", "late"].map(|function| rows.sum("samples", function))
    }
}

#[track_caller]
fn assert_valid(sandbox: &Sandbox, files: &[String]) {
    files
        .iter()
        .for_each(|file| assert_has(&sandbox.perfcore(&format!("check {file}")).ok(), "valid"));
}

#[test]
fn flags_that_make_no_sense_are_wrong_calls() {
    for (flags, part) in [
        ("--keep-last 10", "a time such as 30s"),
        ("--keep-last 1K", "a size from 16K"),
        ("--switch-output=often", "signal, a time"),
        ("--switch-output 1s", "write --switch-output=1s"),
        ("--max-size 3s", "a size from 16K"),
        ("--switch-output --switch-max-files 0", "a number above 0"),
        ("--switch-max-files 2", "needs --switch-output or --keep-last"),
        ("--keep-last 1s --switch-output=1M", "give the size to --keep-last"),
    ] {
        Sandbox::new().perfcore(&format!("record {flags} true")).assert_says(2, part);
    }
}

#[test]
#[ignore = "needs events"]
fn a_series_needs_a_path_and_runs_nothing_without_one() {
    let sandbox = Sandbox::new();
    for flags in ["--keep-last 1s", "--switch-output", "--timestamp-filename"] {
        let ran = sandbox.shell(&format!("perfcore record {flags} -o - touch ran >piped"));
        ran.assert_says(2, "give -o the path of a file");
        let ran = sandbox.shell(&format!("perfcore record {flags} -o missing/out touch ran"));
        ran.assert_says(1, "cannot write missing/out");
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn linux_perf_reads_every_dump_and_part() {
    for flags in
        ["--switch-output=40K -g", "--keep-last 1h --switch-output -z --call-graph dwarf,1024"]
    {
        let sandbox = with_steps(None);
        let steps = "ask early 700; dump; ask late 900; ask exit; wait $r";
        script(&sandbox, &format!("{FAULTS} {flags} -o out ./steps <&3 & r=$!; {steps}")).ok();
        let files = stamped(&sandbox);
        assert!(files.len() >= 2);
        for file in files {
            let ran = sandbox.shell(&format!("perf script -G -F comm,ip,sym -i {file}"));
            assert_eq!(ran.stderr, "");
            let count = |name| {
                ran.stdout.lines().filter(|it| it.contains("steps") && it.ends_with(name)).count()
                    as u64
            };
            assert_eq!([count(" early"), count(" late")], Rows::faults(&sandbox, &file));
            sandbox.shell(&format!("perf report --stdio --header -g none -i {file}")).ok();
        }
    }
}
