//! Recordings that are interrupted, or that never start.

use std::os::unix::fs::PermissionsExt;

use crate::support::Sandbox;
use crate::{AWAIT, assert_has, samples, text, with_programs};

/// Sends the recorder a signal once it has written some samples.
fn interrupt(sandbox: &Sandbox, flags: &str, signal: &str) -> (Option<i32>, serde_json::Value) {
    let ran = sandbox.shell(&format!(
        "{AWAIT}; rm -f perf.data
        perfcore record -N {flags} sh -c 'echo $$ >pid; exec ./work spin 20000' >log 2>&1 &
        await '[ -f perf.data ] && [ $(wc -c <perf.data) -gt 8000 ]'
        kill -{signal} $!; [ {signal} != KILL ] || kill $(cat pid); wait $!"
    ));
    (ran.status, sandbox.perfcore("report --json --sort sym").json())
}

#[test]
#[ignore = "needs compiler, root"]
fn signals_finish_the_file_and_end_the_command() {
    let sandbox = with_programs(None);
    for signal in ["INT", "TERM"] {
        let (status, report) = interrupt(&sandbox, "-e cpu-clock", signal);
        assert_eq!(status, Some(0));
        assert!(!report["warnings"].to_string().contains("perf.data"), "{report}");
        assert!(samples(&report, "sym", "loop") > 50);
        assert_ne!(sandbox.shell("kill -0 $(cat pid)").status, Some(0));
    }
}

#[test]
#[ignore = "needs compiler, root"]
fn a_killed_recorder_leaves_its_samples() {
    let sandbox = with_programs(None);
    for flags in ["-e cpu-clock/name=mine/", "-e cpu-clock/name=mine/ -z"] {
        let (status, report) = interrupt(&sandbox, flags, "KILL");
        assert_eq!((status, report["events"][0]["name"].as_str()), (Some(137), Some("mine")));
        assert!(samples(&report, "sym", "loop") > 50, "{report}");
        assert_has(&report["warnings"].to_string(), "perf.data: ");
    }
}

#[test]
#[ignore = "needs compiler, root, perf"]
fn a_stopped_recorder_counts_what_it_lost() {
    let sandbox = with_programs(None);
    let ran = sandbox.shell(
        "perfcore record -N -m 1 -e faults -c 1 sh -c 'kill -STOP $PPID; ./work fault 5000; kill -CONT $PPID'",
    );
    assert_has(&ran.stderr, "records were lost");
    let lost: u64 = ran.stderr.split(' ').find_map(|word| word.parse().ok()).unwrap();
    let report = sandbox.perfcore("report --json").json();
    let total = lost + report["events"][0]["samples"].as_u64().unwrap();
    assert!((5000..5500).contains(&total), "{total}");
    assert_has(&report["warnings"].to_string(), &lost.to_string());
    assert_has(&sandbox.shell("perf report --stdio").ok(), &format!("Lost Samples: {lost}\n"));
}

#[test]
#[ignore = "needs root"]
fn an_older_file_survives() {
    let sandbox = Sandbox::new();
    sandbox.write("perf.data", "precious");
    for (line, message) in [
        ("record no-such-program", "cannot run no-such-program"),
        ("record -e software/config=999/ touch ran", "cannot open event"),
        ("record -p 2000000000 touch ran", "there is no process 2000000000"),
        ("record -t 2000000000 touch ran", "there is no thread 2000000000"),
        ("record -C 60000 touch ran", "CPU 60000 is not online"),
        ("record -o missing/perf.data touch ran", "cannot write missing/perf.data"),
        ("stat record no-such-program", "cannot run no-such-program"),
    ] {
        let ran = sandbox.perfcore(line);
        assert_eq!(ran.status, Some(1), "{line}");
        assert_has(&ran.stderr, message);
        assert_eq!(sandbox.shell("ls -A; cat perf.data").ok(), "perf.data\nprecious", "{line}");
    }
    let ran = sandbox.shell("unset HOME; perfcore record -q sh -c 'exit 3'");
    assert_eq!((ran.status, &*ran.stderr), (Some(3), ""));
    assert_eq!(text(&sandbox, "perf.data.old"), "precious");
    assert_eq!(sandbox.path("perf.data").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
#[ignore = "needs events"]
fn after_ctrl_c_the_command_cleans_up_and_gives_its_status() {
    let sandbox = Sandbox::new();
    sandbox
        .write("job", "trap 'sleep 0.1; touch cleaned; exit 3' INT; kill -INT $PPID $$; sleep 5");
    assert_eq!(sandbox.perfcore("stat -e cs sh job").status, Some(3));
    assert!(sandbox.path("cleaned").exists());
}

#[test]
#[ignore = "needs events"]
fn stat_keeps_an_old_output_and_the_first_failure() {
    let sandbox = Sandbox::new();
    sandbox.write("counts", "precious");
    assert_ne!(sandbox.perfcore("stat -o counts ./missing").status, Some(0));
    assert_eq!(sandbox.read("counts"), b"precious");
    sandbox.write("job", "[ -e ran ] || { touch ran; exit 7; }");
    assert_eq!(
        sandbox.perfcore("stat -r 3 -x, -e task-clock,duration_time -o counts sh job").status,
        Some(7)
    );
    assert!(!crate::text(&sandbox, "counts").contains("GHz"));
}
