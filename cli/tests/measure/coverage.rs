//! Threads and CPUs that are easily missed.

use crate::support::{Guest, Sandbox};
use crate::{AWAIT, assert_has, counts, samples, text, with_programs};

const CALLS: &str = "syscalls:sys_enter_getppid";

/// Attaches to a pool of threads that grows all the while, and returns their number.
fn attach_to_pool(sandbox: &Sandbox, starter: &str, command: &str) -> usize {
    sandbox.write("pool.c", include_str!("programs/pool.c"));
    sandbox
        .shell(&format!(
            "{AWAIT}; cc -O1 -pthread pool.c -o pool; rm -f go ready
            timeout 100 ./pool {starter} >threads & await '[ -f ready ]'
            perfcore {command} -p $(cat /proc/$!/task/$!/children) -- \
                timeout 100 sh -c 'touch go; until [ -s threads ]; do sleep 0.05; done'"
        ))
        .ok();
    text(sandbox, "threads").trim().parse().unwrap()
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn threads_that_are_born_during_the_attach_are_sampled_once() {
    let sandbox = Sandbox::new();
    for (starter, events) in
        [("", CALLS.to_owned()), ("another", format!("cs/period=9999/,{CALLS}"))]
    {
        let threads = attach_to_pool(&sandbox, starter, &format!("record -N -m 4M -e {events}"));
        let script = sandbox.perfcore("script -F tid,event").ok();
        let mut calls: Vec<_> = script.lines().filter(|line| line.contains(CALLS)).collect();
        assert_eq!(calls.len(), threads, "{events}");
        calls.sort_unstable();
        calls.dedup();
        assert_eq!(calls.len(), threads, "{events}");
    }
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn threads_that_the_first_one_starts_during_the_attach_are_counted_once() {
    let sandbox = Sandbox::new();
    let threads = attach_to_pool(&sandbox, "", &format!("stat -x, -o counts -e {CALLS}")) as f64;
    let counted = counts(&text(&sandbox, "counts"), CALLS)[0];
    // The one that is inside `clone` at that very moment cannot be seen.
    assert!(counted == threads || counted == threads - 1.0, "{counted} of {threads}");
}

#[test]
#[ignore = "needs compiler, root, two-cpus, perf"]
fn a_program_that_started_on_another_cpu_has_its_names() {
    let sandbox = with_programs(None);
    sandbox
        .shell(
            "cc -O2 -pthread -Dloop=moved_loop work.c -o moved
            taskset -c 1 perfcore record -N -e cpu-clock:u -C 0 ./moved move 200",
        )
        .ok();
    let report = sandbox.perfcore("report --json --sort sym,cpu").json();
    assert_eq!(report["events"].as_array().unwrap().len(), 1);
    assert!(samples(&report, "sym", "moved_loop") > 100, "{report}");
    assert!(!sandbox.perfcore("script -F cpu").ok().contains("[001]"));
    assert_has(&sandbox.shell("perf script -F comm,ip,sym").ok(), "moved_loop");
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn a_32_bit_personality_does_not_hide_the_kernel() {
    let sandbox = with_programs(None);
    let record = "setarch linux32 perfcore record -N";
    let machine = sandbox.shell("uname -m").ok();
    let disguise = sandbox.shell(&format!("{record} -e cpu-clock uname -m")).ok();
    assert_ne!(disguise, machine);
    assert_has(&sandbox.perfcore("report --header-only").ok(), &format!("arch : {machine}"));
    sandbox.shell(&format!("{record} -e cpu-clock --call-graph dwarf ./work spin 100")).ok();
    assert!(crate::share_of_whole_stacks(&sandbox.perfcore("script -F ip,sym").ok()) >= 0.99);
    sandbox.shell(&format!("{record} -e kmem:kmalloc ./work spin 0")).ok();
    let script = sandbox.perfcore("script -F trace").ok();
    assert!(script.contains("ptr=0xffff") || script.contains("ptr=ffff"), "{script}");
}

/// Each `calls` makes 1,000 system calls on CPU 1. A recorder looks at the CPUs five times a second,
/// so `on` waits until it has opened new descriptors there.
const HOTPLUG: &str = r#"
cat >cpu <<'END'
off() { echo 0 >/sys/devices/system/cpu/cpu1/online; }
up() { echo 1 >/sys/devices/system/cpu/cpu1/online; }
descriptors() { ls /proc/$PPID/fd; }
on() { known=$(descriptors); up; while [ "$(descriptors)" = "$known" ]; do sleep 0.1; done; sleep 1; }
calls() { taskset 2 ./work call 1000; }
END
. ./cpu; call=syscalls:sys_enter_getppid
run() { name=$1; shift; ./perfcore "$@" 2>$name.log; }
off; run command record -N -o command.data -e $call sh -c '. ./cpu; up; calls; off; up; calls'
off; run all record -N -o all.data -a -e $call sh -c '. ./cpu; on; calls; off; on; calls'
run group record -N -o group.data -a -e "{$call,syscalls:sys_exit_getppid}:S" sh -c '. ./cpu; calls; off; on; calls'
off; run stat stat -a -x, -o counts -e $call sh -c '. ./cpu; on; calls; off; on; calls'
off; run sockets stat -a -x, --per-socket -e $call sh -c '. ./cpu; up'
run cores stat -a -x, --per-core -r 2 -e $call sh -c '. ./cpu; calls; echo 0 >/sys/devices/system/cpu/cpu0/online'
echo 1 >/sys/devices/system/cpu/cpu0/online
for name in command all group; do ./perfcore report --json --no-group --sort comm -i $name.data >$name.json; done

# This sysfs is what a recorder has read just before the CPU went.
off; mkdir -p stale/devices/system/cpu; echo 0-1 >stale/devices/system/cpu/online
export SYSFS_PATH=stale
run stale record -N -o stale.data -a -e cpu-clock true
run stale_stat stat -a -x, -e cpu-clock true
run gone record -N -o gone.data -C 1 -e cpu-clock true
true
"#;

fn hotplug(guest: Guest) {
    let sandbox = with_programs(Some(guest));
    sandbox.in_guest(guest, HOTPLUG).ok();
    for name in ["command", "all", "group"] {
        let log = text(&sandbox, &format!("{name}.log"));
        assert_eq!(log.contains("CPU 1 came online"), name != "command", "{log}");
        sandbox.perfcore(&format!("check {name}.data")).ok();
        let report: serde_json::Value =
            serde_json::from_slice(&sandbox.read(&format!("{name}.json"))).unwrap();
        for event in report["events"].as_array().unwrap() {
            let mut rows = event["rows"].as_array().unwrap().iter();
            let row = rows.find(|row| row["comm"] == "work").expect(name);
            // A member is read when its leader fires, which is before its own last call.
            assert!((1998..=2000).contains(&row["period"].as_u64().unwrap()), "{name}: {event}");
        }
        assert_eq!(samples(&report, "comm", "work"), 2000, "{name}");
        let by_perf = sandbox.shell(&format!("perf script -F comm,event -i {name}.data")).ok();
        let is_call = |line: &&str| line.trim().starts_with("work") && line.contains(CALLS);
        assert_eq!(by_perf.lines().filter(is_call).count(), 2000, "{name}");
    }
    // Each shell asks for its parent too.
    let counted = counts(&text(&sandbox, "counts"), CALLS)[0];
    assert!((2000.0..2010.0).contains(&counted), "{counted}");
    assert_has(&text(&sandbox, "sockets.log"), "# perfcore: warning: CPU 1 came online");
    let cores = text(&sandbox, "cores.log");
    let by_core = cores.lines().filter_map(|line| line.split(',').nth(2)?.parse::<u32>().ok());
    assert_eq!(by_core.map(|calls| calls / 100).collect::<Vec<_>>(), [0, 10], "{cores}");
    assert_has(&text(&sandbox, "stale.log"), "Captured and wrote");
    assert!(counts(&text(&sandbox, "stale_stat.log"), "cpu-clock")[0] > 0.0);
    assert_has(&text(&sandbox, "gone.log"), "CPU 1 has gone offline");
}

#[test]
#[ignore = "needs cross, perf, arm64-guest"]
fn cpus_that_come_and_go_on_arm64() {
    hotplug(Guest::Arm64);
}

#[test]
#[ignore = "needs compiler, perf, amd64-guest"]
fn cpus_that_come_and_go_on_amd64() {
    hotplug(Guest::Amd64);
}
