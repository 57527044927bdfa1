//! On a small device with a real kernel.

use crate::support::{Guest, assert_has, text};
use crate::{Rows, assert_valid, stamped, with_steps};

/// Records for `$seconds` among processes that come and go, some of them from files that do too. The
/// file `memory` gets the kilobytes of the recorder's heap each ten seconds.
const FLIGHT: &str = r#"set -e
mount -t cgroup2 none /sys/fs/cgroup; echo +memory >/sys/fs/cgroup/cgroup.subtree_control
small=/sys/fs/cgroup/small; mkdir $small; echo 32M >$small/memory.max
(set +e; n=0; until [ -e over ]; do
    n=$((n + 1)); cp steps steps$n; echo spin 30 | ./steps$n; rm steps$n
    echo spin 30 | ./steps; ls -l /proc >/dev/null 2>&1; sleep 0.05
done) &
sh -c "echo \$\$ >$small/cgroup.procs
    exec ./perfcore record -N -a --call-graph dwarf -F 99 --keep-last $window -o out" 2>said & r=$!
for turn in $(seq $((seconds / 10))); do
    sleep 10; awk '/RssAnon/ { print $2 }' /proc/$r/status >>memory
done
kill -USR2 $r; until ls out.2* >/dev/null 2>&1; do kill -0 $r; sleep 0.2; done
touch over; kill -INT $r; wait
grep 'oom_kill 0' $small/memory.events; cat $small/memory.peak"#;

/// Returns the recorder's memory each ten seconds.
fn fly(seconds: u32, window: &str) -> Vec<u64> {
    let sandbox = with_steps(Some(Guest::Arm64));
    let line = format!("seconds={seconds} window={window}; {FLIGHT}");
    let peak = sandbox.in_guest_for(seconds + 300, Guest::Arm64, &line).ok();
    let (dumps, said) = (stamped(&sandbox), text(&sandbox, "said"));
    assert!(!said.contains("did not fit") && !said.contains("had room"), "{said}");
    assert_valid(&sandbox, &dumps);
    let rows = Rows::of(&sandbox, &dumps[0], "cycles");
    let samples = |is_counted: &dyn Fn(&serde_json::Value) -> bool| -> u64 {
        rows.0.iter().filter(|row| is_counted(row)).map(|it| it["samples"].as_u64().unwrap()).sum()
    };
    let is_own =
        |row: &serde_json::Value| row["dso"] == "steps" || row["dso"] == "[kernel.kallsyms]";
    assert_eq!(samples(&|row| is_own(row) && row["unknown"] == true), 0, "{:?}", rows.0);
    assert!(samples(&|row| row["sym"] == "spin" && row["dso"] != "steps") > 0, "{:?}", rows.0);
    assert!(rows.sum("children_samples", "main") >= rows.sum("samples", "spin") * 9 / 10);
    let memory = Vec::from_iter(text(&sandbox, "memory").lines().map(|it| it.parse().unwrap()));
    println!("{said}{peak}{} samples; kB of heap: {memory:?}", samples(&|_| true));
    memory
}

#[test]
#[ignore = "needs compiler, cross, arm64-guest"]
fn a_flight_recorder_fits_a_small_device_and_its_dump_has_names() {
    assert!(fly(20, "10s").iter().all(|&kilobytes| kilobytes < 20_000));
}

#[test]
#[ignore = "needs compiler, cross, arm64-guest, ten-minutes"]
fn its_memory_is_flat_after_the_first_minute() {
    let memory = fly(600, "30s");
    assert!(memory[6..].iter().all(|&later| later < memory[5] + memory[5] / 8), "{memory:?}");
}

#[test]
#[ignore = "needs compiler, cross, arm64-guest"]
fn a_disk_that_fills_up_leaves_finished_files() {
    let sandbox = with_steps(Some(Guest::Arm64));
    let line = "mkdir disk; mount -t tmpfs -o size=300k none disk
        record='./perfcore record -N -e page-faults:u -c 1 -g'
        yes early 1000 | $record -o disk/whole ./steps 2>said; mv disk/whole .
        yes early 1000 | $record --switch-output=70K -o disk/out ./steps 2>>said; mv disk/* .
        umount disk";
    sandbox.in_guest(Guest::Arm64, line).ok();
    assert_has(&text(&sandbox, "said"), "cannot write disk/whole: No space left on device");
    let files = [stamped(&sandbox), vec!["whole".into()]].concat();
    assert!(files.len() >= 5 && !sandbox.path("out").exists(), "{files:?}");
    assert_valid(&sandbox, &files);
    assert!(files.iter().all(|file| Rows::faults(&sandbox, file)[0] > 0));
}
