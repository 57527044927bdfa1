//! Every reader says what is missing, even if nobody reads its output.

use perfcore_core::format::RecordKind;
use perfcore_core::write::Builder;

use crate::support::{PERFCORE, Ran, Sandbox, run};
use crate::{MAIN, SPIN, known_profile, sandbox_with};

/// Those that read all the records and succeed.
const READERS: &[&str] = &[
    "report --stdio",
    "report --json",
    "report --stats",
    "report -D",
    "report --html -",
    "script",
    "buildid-list --with-hits",
    "diff perf.data perf.data",
    "export --format folded",
    "export --format flamegraph",
    "export --format firefox",
    "export --format pprof",
    "export --format postgresql",
];

fn add(builder: &mut Builder, kind: RecordKind, misc: u16, body: &[u64]) {
    builder.encode(|out, layout, origin| {
        out.sideband((kind, misc), layout, origin, &mut |out| out.words(body.iter().copied()))
    });
}

#[test]
fn throttling_and_unknown_records_are_said_and_are_no_damage() {
    let mut builder = known_profile();
    for start in [0, 1_000_000_000] {
        add(&mut builder, RecordKind::THROTTLE, 0, &[start, 100, 100]);
        add(&mut builder, RecordKind::UNTHROTTLE, 0, &[start + 9_000_000, 100, 100]);
    }
    for kind in [RecordKind(50), RecordKind(200), RecordKind::SCHEDSTAT_CPU, RecordKind::TEXT_POKE]
    {
        add(&mut builder, kind, 0, &[0; 2]);
    }
    let sandbox = sandbox_with(&mut builder);
    for call in
        READERS.iter().chain(&["check", "repair", "diff --fail-above 5 perf.data perf.data"])
    {
        let ran = sandbox.perfcore(call);
        let said = if *call == "check" { &ran.stdout } else { &ran.stderr };
        assert_eq!(ran.status, Some(0), "{call}: {said}");
        assert!(said.contains("throttled sampling 2 times, for up to 0.018 s"), "{call}: {said}");
        assert!(said.contains("skipped 2 records of unknown type"), "{call}: {said}");
    }
    assert!(sandbox.perfcore("annotate --stdio").stderr.contains("throttled sampling 2 times"));
    assert!(sandbox.perfcore("report --html -").ok().contains("throttled sampling 2 times"));
}

#[test]
fn filtered_samples_are_not_shown_as_lost() {
    let mut builder = known_profile();
    add(&mut builder, RecordKind::LOST_SAMPLES, 1 << 15, &[500]);
    let sandbox = sandbox_with(&mut builder);
    assert_eq!(sandbox.perfcore("report --json").json()["lost_samples"], 0);
    assert!(!sandbox.perfcore("script --show-lost-events").ok().contains("LOST"));
    assert!(sandbox.perfcore("report -D").ok().contains("filtered 500 (BPF)"));
}

/// Many buffers of output, then a malformed sample, and half of another.
fn damaged_late() -> Sandbox {
    let mut builder = known_profile();
    (0..20_000).for_each(|_| _ = builder.sample(1, &[SPIN, MAIN]));
    builder.encode(|out, _, _| {
        out.record(RecordKind::SAMPLE, 0, &mut |out| out.words([100, 1, 1, !1]))?;
        out.record(RecordKind::MMAP, 0, &mut |out| out.u64(0))
    });
    let (sandbox, pipe) = (Sandbox::new(), builder.sample(1, &[SPIN]).pipe().unwrap());
    sandbox.write("perf.data", &pipe[..pipe.len() - 40]);
    sandbox
}

/// Runs a shell line whose standard output has no reader from the start.
fn unread(sandbox: &Sandbox, line: &str) -> Ran {
    // Another test's child could hold the reading end for a moment, so the shell waits for the error.
    let line = format!("trap '' PIPE; while echo 2>/dev/null; do :; done; trap - PIPE; {line}");
    let (_, writer) = std::io::pipe().unwrap();
    run(sandbox.command("sh").env("P", PERFCORE).args(["-c", &line]).stdout(writer))
}

#[test]
fn a_closed_output_changes_neither_warnings_nor_status() {
    let sandbox = damaged_late();
    let others =
        ["check", "check --json", "evlist", "script --header-only", "annotate --stdio", "list"];
    for call in READERS.iter().chain(&others).chain(&["diff --fail-above 5 perf.data perf.data"]) {
        let (open, closed) = (sandbox.perfcore(call), unread(&sandbox, &format!("$P {call}")));
        let about_file = |ran: &Ran| {
            let lines = ran.stderr.lines().filter(|line| line.contains("perf.data"));
            (ran.status, lines.map(str::to_owned).collect::<Vec<_>>())
        };
        let expected = about_file(&open);
        assert!(call.starts_with("check") || *call == "list" || open.stderr.contains("truncated"));
        // `-D` shows a malformed sample, and so does not drop it.
        if *call == "report -D" {
            closed.assert_says(0, "truncated");
        } else {
            assert_eq!(about_file(&closed), expected, "{call}");
        }
    }
    assert_eq!(unread(&sandbox, "$P check").status, Some(1));
}

#[test]
fn a_closed_output_ends_the_reading_of_an_endless_pipe() {
    let (sandbox, mut builder) = (Sandbox::new(), known_profile());
    sandbox.write("start", builder.pipe().unwrap());
    builder.records.clear();
    (0..2000).for_each(|_| _ = builder.sample(1, &[SPIN, MAIN]));
    sandbox.write("more", &builder.encode(|out, _, _| out.finished_round()).records);
    let line = "{ cat start; while cat more 2>/dev/null; do :; done; } | $P script -i -";
    unread(&sandbox, line).assert_says(0, "the rest was not checked");
}
