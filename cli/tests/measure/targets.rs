//! Targets by name, user and cgroup, what `pidof` prints, a daemon, and a boot.

use std::collections::BTreeSet;

use crate::guests::STEP;
use crate::support::{Guest, Sandbox, workspace};
use crate::{AWAIT, assert_has, assert_near, counts, samples, text, with_programs};

/// Starts what follows with no privileges, so that it may not sample whole CPUs.
const AS_USER: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// A sandbox that anyone may use, with `work` under a name that no other test has, and that a comm
/// cannot hold. `NAME-too` is another program.
fn with_daemon() -> (Sandbox, String) {
    let sandbox = with_programs(None);
    let name = format!("d{:08x}-long-daemon", fastrand::u32(..));
    let copies = format!("cp work {name}; cp work {name}-too; cp $(command -v perfcore) .");
    sandbox.shell(&format!("{copies}; chmod 777 .")).ok();
    (sandbox, name)
}

/// The processes with samples whose line in `script` has `part`.
fn sampled(sandbox: &Sandbox, part: &str) -> BTreeSet<String> {
    let script = sandbox.perfcore("script -F pid,ip,sym,dso").ok();
    let lines = script.lines().filter(|line| line.contains(part));
    lines.map(|line| line.split_whitespace().next().unwrap().to_owned()).collect()
}

fn listed(sandbox: &Sandbox, file: &str) -> BTreeSet<String> {
    text(sandbox, file).lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs compiler, root"]
fn brief_processes_are_sampled_from_their_start() {
    let (sandbox, name) = with_daemon();
    let job = format!(
        "for i in 1 2 3 4 5; do ./{name} fault 100 & echo $! >>pids; ./{name}-too fault 100; wait; done"
    );
    let line = format!("perfcore record -N -m 16M -e faults -c 1 --name {name} sh -c '{job}'");
    sandbox.shell(&line).ok();
    assert_eq!(sampled(&sandbox, "main"), listed(&sandbox, "pids"));
    assert_eq!(samples(&sandbox.perfcore("report --json --sort sym").json(), "sym", "main"), 500);
}

#[test]
#[ignore = "needs compiler, root"]
fn a_script_is_sampled_with_its_forks_until_it_becomes_another_program() {
    let (sandbox, name) = with_daemon();
    let script = "#!/bin/sh\necho $$ >pids; (echo) & echo $! >>pids; wait; exec ./work fault 100";
    sandbox.write(&name, script);
    sandbox.shell(&format!("perfcore record -N -m 16M -e faults -c 1 --name {name} ./{name}")).ok();
    assert_eq!(sampled(&sandbox, ""), listed(&sandbox, "pids"));
    assert_eq!(sampled(&sandbox, "/work)"), BTreeSet::new());
}

/// Runs `perfcore` as a user while a daemon starts five times. Each time, it and a child that it
/// forks get to work only when perfcore holds events on both.
fn with_restarts(perfcore: &str) -> (Sandbox, String) {
    let (sandbox, name) = with_daemon();
    sandbox.shell(&format!("cc -O1 -pthread gated.c -o {name}")).ok();
    sandbox.write(
        "job",
        format!(
            "{AWAIT}; events() {{ ls -l /proc/$PPID/fd 2>&1 | grep -c perf_event; }}
            ping() {{ echo ping >ctl; read reply <ack; }}
            ping; idle=$(events)
            for i in 1 2 3 4 5; do
                rm -f go; ./{name} >>pids & await '[ $(events) = $((3 * idle)) ]'
                ping; touch go; wait; await '[ $(events) = $idle ]'
            done"
        ),
    );
    let flags = format!("--name {name} --control fifo:ctl,ack");
    let ran =
        sandbox.shell(&format!("mkfifo -m 666 ctl ack; {AS_USER} ./{perfcore} {flags} sh job"));
    let said = ran.stderr.clone();
    ran.ok();
    (sandbox, said)
}

#[test]
#[ignore = "needs compiler, root, perf"]
fn a_user_samples_each_restart_once_and_keeps_no_descriptors() {
    // With `--switch-events` each process gets its own events, whatever the user may do.
    let (sandbox, _) = with_restarts("perfcore record -N --switch-events -e faults -c 1");
    sandbox.shell("chown 0 perf.data").ok();
    assert_eq!(sampled(&sandbox, "touch"), listed(&sandbox, "pids"));
    let report = sandbox.perfcore("report --json --sort sym").json();
    assert_eq!(samples(&report, "sym", "touch"), 10_000);
    assert_eq!(sandbox.shell("perf script -F ip,sym | grep -c touch").ok(), "10000\n");
}

#[test]
#[ignore = "needs compiler, root"]
fn a_user_counts_each_restart_once() {
    let (_, said) = with_restarts("perfcore stat -x, -e faults:u");
    let count = counts(&said, "faults:u")[0];
    assert!((10_000.0..12_000.0).contains(&count), "{said}");
}

#[test]
#[ignore = "needs events"]
fn it_is_said_that_nothing_matched_and_perfcore_never_does() {
    let sandbox = Sandbox::new();
    let name = format!("p{:08x}", fastrand::u32(..));
    for command in ["record -q -N", "stat -x,", "stat record"] {
        let line =
            format!("ln -sf $(command -v perfcore) {name}; ./{name} {command} --name {name}");
        let ran = sandbox.shell(&format!("{line} --duration 0.1"));
        assert_has(&ran.stderr, &format!("no process named '{name}' was found"));
        ran.ok();
    }
    assert_has(&sandbox.perfcore("stat report").stderr, "<not counted>");
}

#[test]
#[ignore = "needs events"]
fn pids_are_taken_as_pidof_prints_them() {
    let sandbox = Sandbox::new();
    for ids in ["$a $b", "\"$a $b\"", "$a,$b"] {
        let ran = sandbox.shell(&format!(
            "sleep 60 & a=$!; sleep 60 & b=$!
            perfcore stat -p {ids} --per-thread -x, -e task-clock true; kill $a $b"
        ));
        assert_eq!(ran.stderr.matches(",task-clock").count(), 2, "{}", ran.stderr);
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_daemon_outlives_its_launcher_and_the_measurement() {
    let sandbox = with_programs(None);
    let daemon = "while kill -0 $$ 2>/dev/null; do sleep 0.01; done; exec ./work fault 5000";
    sandbox.write("launch", format!("({daemon}) & exit 3"));
    // The child that perfcore has from its shell must not keep it waiting for the hour.
    let ran = sandbox.shell(
        "sleep 3600 >/dev/null 2>&1 & echo $! >other
        exec perfcore stat -x, -e faults:u --duration 3600 sh launch",
    );
    sandbox.shell("kill $(cat other)").ok();
    assert_eq!(ran.status, Some(3));
    assert!(counts(&ran.stderr, "faults:u")[0] > 5000.0, "{}", ran.stderr);

    sandbox.write("launch", "sleep 3600 >/dev/null 2>&1 & echo $! >pid");
    sandbox.shell("perfcore record -N --duration 2 sh launch && kill $(cat pid)").ok();
}

#[test]
fn a_wrong_target_is_refused() {
    let sandbox = Sandbox::new();
    for (line, message) in [
        ("record -p", "no such process runs"),
        ("record -p --duration 5", "no such process runs"),
        ("stat -p -- true", "no such process runs"),
        ("record --name x -p 1", "cannot be used with --pid"),
        ("record --name /bin/x", "without its folder"),
        ("record --name x -e faults:S", "would mix processes"),
        ("stat --name x --per-thread", "needs -p, -t or -a"),
        ("record -u no-such-user", "the name of a user"),
        ("record -G x -p 1", "cannot be used with --pid"),
        ("stat -e cs -G ,", "more cgroups than"),
    ] {
        sandbox.perfcore(line).assert_says(2, message);
    }
}

#[test]
#[ignore = "needs cross, arm64-guest"]
fn users_cgroups_and_the_manuals_boot() {
    let sandbox = with_programs(Some(Guest::Arm64));
    let manual = std::fs::read_to_string(workspace().join("docs/targets.md")).unwrap();
    let recipe = manual.split("```").find_map(|it| it.strip_prefix("sh\n#!")).unwrap();
    sandbox.write("record-boot", format!("#!{recipe}"));
    let steps = include_str!("programs/targets.sh");
    println!("{}", sandbox.in_guest(Guest::Arm64, &format!("{STEP}\n{steps}")).ok());

    for (step, wanted, other) in [
        ("user", "mine", "theirs"),
        ("own", "mine", "perfcore"),
        ("cgroup", "inside", "outside"),
        ("boot", "service", "work"),
    ] {
        let report = serde_json::from_slice(&sandbox.read(&format!("{step}.json"))).unwrap();
        assert!(samples(&report, "comm", wanted) > 0 && samples(&report, "sym", "loop") > 0);
        assert_eq!(samples(&report, "comm", other), 0, "{step}");
    }
    assert_has(&text(&sandbox, "foreign"), "belongs to another user");
    assert_has(&text(&sandbox, "boot"), "process 1, read-only");
    let counted = text(&sandbox, "counted");
    let rows = Vec::from_iter(counted.lines().map(|line| Vec::from_iter(line.split(','))));
    assert_eq!([rows[0][3], rows[1][3], rows[2][3]], ["web", "db", ""]);
    assert_near(rows[0][0].parse().unwrap(), 2000.0);
    assert_eq!(rows[1][0], "<not counted>");
    assert!(rows[2][0].parse::<u32>().unwrap() > 5000);
}
