//! Tracepoints by their fields.

use crate::derived::known;
use crate::support::Sandbox;
use crate::support::scheduler::Scheduler;
use crate::{assert_has, report, words_of};

#[test]
fn a_report_groups_by_text_and_sorts_by_any_field() {
    let sandbox = known();
    assert_eq!(
        words_of(
            &sandbox.perfcore("report --stdio -n --no-children -g none").ok(),
            "swapper ==> app"
        )[1],
        "2"
    );
    let rows = report(&sandbox, "sched:sched_switch", "comm,next_pid", "--comms app");
    assert_eq!(Vec::from_iter(rows), [("app 0".into(), 2), ("app 12".into(), 1)]);
    let table =
        sandbox.perfcore("report --stdio -n --no-children -g none -s sched_switch.next_comm").ok();
    assert_eq!(words_of(&table, "holder")[1], "2");
    assert!(!table.contains("wall-time"));
    let odd = Scheduler::known(["größe".as_bytes(), b"a\n", b"other"]).sandbox();
    let table = odd.perfcore("report --stdio -g none -s prev_comm").ok();
    assert!(table.contains(" größe") && table.contains(r" a\n"), "{table}");
    sandbox.perfcore("report --stdio -s next_pdi").assert_says(2, "next_pid");
}

#[test]
#[ignore = "needs root, tracefs"]
fn filters_choose_the_hits_of_the_event_before_them() {
    let sandbox = Sandbox::new();
    let work = "sh -c 'dd if=/dev/zero of=/dev/null bs=777 count=30 status=none; echo'";
    let events = "-e syscalls:sys_enter_write --filter 'count == 777' -e syscalls:sys_exit_write";
    let counts = sandbox.shell(&format!("perfcore stat -x, {events} {work}")).stderr;
    assert_eq!(
        Vec::from_iter(counts.lines().map(|line| line.split(',').next().unwrap())),
        ["30", "31"]
    );
    sandbox.shell(&format!("perfcore record -N {events} {work}")).ok();
    assert_eq!(
        Vec::from_iter(report(&sandbox, "syscalls:sys_enter_write", "count", "")),
        [("777".into(), 30)]
    );

    let refused =
        sandbox.shell("perfcore stat -e syscalls:sys_enter_write --filter 'size > 1' true");
    refused.assert_says(1, "fd, buf, count");
    sandbox.perfcore("stat -e faults --filter x>1 true").assert_says(2, "no tracepoint");
    sandbox.perfcore("record --exclude-perf true").assert_says(2, "after the -e");
}

#[test]
#[ignore = "needs root, tracefs"]
fn the_recorder_can_leave_itself_out() {
    let sandbox = Sandbox::new();
    let pids = |flag: &str| {
        let record = format!("perfcore record -N -a -e raw_syscalls:sys_enter {flag} sleep 0.3");
        let own = sandbox.shell(&format!("echo $$; exec {record}")).ok();
        let script = sandbox.perfcore("script -F comm,pid").ok();
        assert_has(&script, "sleep");
        script.lines().filter(|line| line.split_whitespace().last() == Some(own.trim())).count()
    };
    assert!(pids("") > 0);
    assert_eq!(pids("--exclude-perf"), 0);
}
