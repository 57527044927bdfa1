//! What needs no permission to measure.

use crate::assert_has;
use crate::support::Sandbox;

#[test]
fn a_wrong_call_says_what_is_wrong_and_runs_nothing() {
    let sandbox = Sandbox::new();
    for (line, message) in [
        ("stat -e cylces", "unknown event 'cylces' (did you mean cycles?)"),
        ("record -e page-fault:u", "did you mean page-faults?"),
        ("stat -e {cs", "'}' is missing"),
        ("stat -x, -B", "-B cannot be used with -x"),
        ("stat -x, --json", "choose one of -x and --json"),
        ("stat -A", "need -a or -C"),
        ("stat --per-thread", "needs -p, -t or -a"),
        ("stat -a --per-core --per-socket", "choose one of"),
        ("stat -r 2 -I 10", "cannot be used with -I"),
        ("stat -I 0", "above 0"),
        ("stat --topdown", "lacks Linux perf's option --topdown"),
        ("record -F 10 -c 10", "choose one of -F and -c"),
        ("record -F 0", "above 0"),
        ("record -p 1 -a", "choose one of -p"),
        ("record -p 1,x", "IDs separated by commas"),
        ("record -C 3-1", "such as 0-2,5"),
        ("record --call-graph dwarf,70000", "at most 65528"),
        ("record --duration nan", "seconds"),
        ("record -e duration_time", "cannot be sampled"),
        ("record -S", "lacks Linux perf's option -S"),
        ("record -j any,sideways", "any_call"),
    ] {
        let ran = sandbox.perfcore(&format!("{line} -- touch ran"));
        assert_eq!(
            (ran.status, ran.stderr.lines().count()),
            (Some(2), 1),
            "{line}: {}",
            ran.stderr
        );
        assert_has(&ran.stderr, message);
        assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 0, "{line}");
    }
}

#[test]
fn stat_passes_on_the_status_of_its_command() {
    let sandbox = Sandbox::new();
    let ran = sandbox.shell("perfcore stat -n sh -c 'exit 7'");
    assert_eq!(ran.status, Some(7));
    assert_has(&ran.stderr, "seconds time elapsed");
    assert_eq!(sandbox.shell("perfcore stat -n sh -c 'kill -9 $$'").status, Some(137));
    let missing = sandbox.perfcore("stat -n no-such-program");
    assert_eq!(missing.status, Some(1));
    assert_has(&missing.stderr, "cannot run no-such-program: No such file");
}

#[test]
fn repeats_give_a_mean_and_its_error() {
    let sandbox = Sandbox::new();
    let ran = sandbox.shell("perfcore stat -r 3 -e duration_time sh -c 'echo run'");
    assert_has(&ran.stderr, "(3 runs):");
    assert_has(&ran.stderr, "ns   duration_time");
    assert_has(&ran.stderr, "seconds time elapsed  ( +-");
    assert_eq!(ran.ok(), "run\nrun\nrun\n");
}

#[test]
fn stored_counts_are_reported_and_damage_is_survived() {
    let sandbox = Sandbox::new();
    let recorded = sandbox.perfcore("stat record -x, -e duration_time,user_time true");
    assert_has(&recorded.stderr, ",ns,user_time,");
    assert_eq!(sandbox.perfcore("stat -x, report").stderr, recorded.stderr);
    let (whole, mut random) = (sandbox.read("perf.data"), fastrand::Rng::with_seed(1));
    for _ in 0..60 {
        let mut damaged = whole.clone();
        (0..4).for_each(|_| damaged[random.usize(..whole.len())] = random.u8(..));
        sandbox.write("damaged.data", damaged);
        let ran = sandbox.perfcore("stat report -i damaged.data");
        assert!(matches!(ran.status, Some(0 | 1)), "{}", ran.stderr);
    }
}

#[test]
fn list_shows_what_sysfs_has() {
    let sandbox = Sandbox::new();
    sandbox.write("sys/bus/event_source/devices/ddr/type", "99\n");
    sandbox.write("sys/bus/event_source/devices/ddr/events/reads", "config=1\n");
    sandbox.write("sys/bus/event_source/devices/ddr/events/reads.unit", "MiB\n");
    let listed = sandbox.shell("SYSFS_PATH=sys perfcore list pmu").ok();
    assert_eq!(listed, format!("  {:50} [Kernel PMU event]\n", "ddr/reads/ OR reads"));
    assert_has(&sandbox.perfcore("list sw").ok(), "page-faults OR faults");
    assert_eq!(sandbox.perfcore("list no-such-event").status, Some(1));
}
