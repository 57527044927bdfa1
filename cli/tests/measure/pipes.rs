//! Recordings whose reader stalls or goes away.

use crate::support::{Guest, Sandbox};
use crate::{AWAIT, assert_has, text, with_programs};

#[test]
#[ignore = "needs compiler, root"]
fn a_reader_that_goes_away_is_an_error() {
    let sandbox = with_programs(None);
    for command in ["record -e cpu-clock", "stat record -I 10 -e cs"] {
        let ran = sandbox.shell(&format!(
            "{{ perfcore {command} -o - ./work spin 100000 || echo $? >status; }} | head -c 8"
        ));
        assert_eq!((&*ran.stdout, &*text(&sandbox, "status")), ("PERFILE2", "1\n"), "{command}");
        assert_has(&ran.stderr, "cannot write standard output: its reader has gone");
    }
    // This command ends only if it is made to, and gives nothing to write.
    let idle = "perfcore record -e cs/period=9999/ -o - sleep 100000 | { head -c 8; sleep 1; }";
    assert_has(&sandbox.shell(idle).stderr, "its reader has gone");
}

#[test]
#[ignore = "needs events"]
fn stat_gives_its_commands_status_when_nobody_reads_the_counts() {
    let sandbox = Sandbox::new();
    sandbox.write("job", format!("{AWAIT}; await '[ -f closed ]'; exit 3"));
    for flags in ["", "-v", "-I 1", "-r 2"] {
        let stat = format!("perfcore stat {flags} -e task-clock sh job 2>&1 || echo $? >status");
        sandbox
            .shell(&format!("rm -f closed status; {{ {stat}; }} | {{ exec <&-; touch closed; }}"))
            .ok();
        assert_eq!(text(&sandbox, "status"), "3\n", "{flags}");
    }
}

#[test]
#[ignore = "needs compiler, root"]
fn a_reader_that_never_reads_does_not_outlast_the_duration_or_a_signal() {
    let sandbox = with_programs(None);
    let record = "record -N -e faults/period=1/ -g";
    let job =
        "sh -c './work fault 20000; echo $PPID >$0.recorder; echo $$ >$0.pid; exec sleep 1000'";
    // The readers wait for the recorders to end, and all run side by side.
    let line = |name: &str, flags: &str, step: &str| {
        format!(
            "{{ perfcore {flags} -o - {job} {name} 2>{name}.log || echo $? >{name}.status; }} | \
            {{ {step}; await '[ -s {name}.status ]'; }} &\n"
        )
    };
    let lines = [
        line("timed", &format!("{record} --duration 3"), ":"),
        line(
            "slow",
            record,
            "await '[ -s slow.pid ]'; while kill $(cat slow.recorder); do head -c 4096 >/dev/null; sleep 1; done",
        ),
        line("signalled", record, "await '[ -s signalled.pid ]'; kill $(cat signalled.recorder)"),
        line(
            "counted",
            &format!("stat record -I 1 -e {} --duration 3", ["cs"; 200].join(",")),
            ":",
        ),
    ];
    sandbox.shell(&format!("{AWAIT}; {} wait", lines.concat())).ok();
    for name in ["timed", "slow", "signalled", "counted"] {
        assert_eq!(text(&sandbox, &format!("{name}.status")), "1\n");
        assert_has(&text(&sandbox, &format!("{name}.log")), "its reader has stalled");
        assert_ne!(sandbox.shell(&format!("kill -0 $(cat {name}.pid)")).status, Some(0));
    }
    assert_has(&text(&sandbox, "signalled.log"), "samples were not written");
}

#[test]
#[ignore = "needs root"]
fn a_signal_ends_the_wait_for_a_fifo() {
    let ran = Sandbox::new().shell(&format!(
        "{AWAIT}; mkfifo fifo; perfcore record -N -e cpu-clock -o fifo touch ran &
        await 'ls -l /proc/$!/fd | grep -q perf_event'; kill $!; wait $! || echo $?; ls"
    ));
    assert_eq!(ran.stdout, "1\nfifo\n");
    assert_has(&ran.stderr, "cannot write fifo: nothing reads from it");
}

/// The reader wakes only once the command has made 50 MB of records, and a second program
/// starts while samples are being dropped.
const STALL: &str = r#"
mkdir /groups; mount -t cgroup2 none /groups; echo +memory >/groups/cgroup.subtree_control
mkdir /groups/small; echo 24M >/groups/small/memory.max
job='for run in $(seq 40); do ./work call 150; sleep 0.1; done; sleep 1; ./second call 1; sleep 1; touch stalled; sleep 1'
cp work second
sh -c 'echo $$ >/groups/small/cgroup.procs; exec "$@"' - ./perfcore record -N -m 2M --call-graph dwarf --no-unwind \
    -e syscalls:sys_enter_getppid -o - sh -c "$job" 2>log |
    { until [ -f stalled ]; do sleep 0.1; done; cat >perf.data; }
grep oom_kill /groups/small/memory.events
"#;

#[test]
#[ignore = "needs cross, arm64-guest"]
fn a_stalled_reader_costs_samples_and_not_the_cgroups_memory() {
    let sandbox = with_programs(Some(Guest::Arm64));
    assert_has(&sandbox.in_guest(Guest::Arm64, STALL).ok(), "oom_kill 0");
    assert_has(&text(&sandbox, "log"), "lost because writing fell behind");
    sandbox.perfcore("check perf.data").ok();
    let report = sandbox.perfcore("report --json -g none --no-children --sort comm").json();
    let kept = report["events"][0]["samples"].as_u64().unwrap();
    let lost = report["lost_samples"].as_u64().unwrap();
    // The shell makes a call too, and a ring may lose other records than samples.
    assert!(kept > 100 && (6001..6500).contains(&(kept + lost)), "{kept} and {lost}");
    assert_has(&sandbox.perfcore("report -D").ok(), "/job/second");
}
