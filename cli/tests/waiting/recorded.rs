//! `record --off-cpu` and `profile --wall` on this machine.

use crate::support::Sandbox;
use crate::{assert_has, assert_shares_are_true, report, weight, with_program, words_of};

const FOLDED: &str = "export --format folded -e";

#[test]
#[ignore = "needs compiler, root, tracefs, perf"]
fn each_wait_has_its_time_its_whole_stack_and_its_waker() {
    let sandbox = with_program("cc");
    let truth = sandbox.perfcore("record -N --off-cpu ./waits rounds 10").ok();
    assert_shares_are_true(&sandbox.perfcore(&format!("{FOLDED} wall-time")).ok(), &truth);
    let wakers = report(&sandbox, "offcpu-time", "waker,state", "--comms waits");
    let sleeps = wakers.iter().filter(|row| row.0.ends_with("sleeping"));
    assert_eq!(sleeps.max_by_key(|row| row.1).unwrap().0, "rebuilder sleeping", "{wakers:?}");
    assert!(wakers.keys().any(|waker| waker == "[interrupt: timer] sleeping"), "{wakers:?}");

    let ours: u64 = report(&sandbox, "offcpu-time", "comm", "").values().sum();
    let theirs = sandbox.shell("perf script -F period,event").ok();
    let waits = theirs.lines().filter(|line| line.contains("offcpu-time"));
    let periods = waits.map(|line| line.split_whitespace().next().unwrap().parse::<u64>().unwrap());
    assert_eq!(periods.sum::<u64>(), ours);
    assert_has(&sandbox.shell("perf report --stdio -g none").ok(), "look_up");
}

#[test]
#[ignore = "needs compiler, root, tracefs, perf"]
fn perfs_recording_of_switches_gives_the_same_shares() {
    let sandbox = with_program("cc");
    let record = "perf record -o perf.data -N -m 32M --switch-events --call-graph dwarf -e cpu-clock/freq=1000/";
    let truth = sandbox.shell(&format!("{record} -e sched:sched_switch ./waits rounds 10")).ok();
    assert_shares_are_true(&sandbox.perfcore(&format!("{FOLDED} wall-time")).ok(), &truth);
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn one_screen_names_the_lock_and_its_holder() {
    let screen = with_program("cc").perfcore("profile --wall ./waits rounds 5").ok();
    let row = words_of(&screen, "<- look_up <- main");
    assert_eq!([row[3], row[row.len() - 1]], ["sleeping", "rebuilder"], "{screen}");
    assert_has(&screen, "<- rebuild_table");
    assert!(screen.lines().count() <= 45, "{screen}");
    assert_has(&screen, "\nwaits (thread ");
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn a_deadlock_has_the_time_until_the_end() {
    let sandbox = with_program("cc");
    sandbox.perfcore("record -N --off-cpu --duration 1 ./waits deadlock 1").ok();
    let folded = sandbox.perfcore(&format!("{FOLDED} offcpu-time")).ok();
    for stack in [";main;take_both;", ";second_thread;take_both;"] {
        assert!(weight(&folded, stack) > 0.3 * weight(&folded, ""), "{folded}");
    }

    // Neither thread runs again once the recorder has come.
    let asleep =
        "until [ $(cat /proc/$!/task/*/wchan | grep -o futex | wc -l) = 2 ]; do sleep 0.1; done";
    sandbox
        .shell(&format!(
            "rm stuck; ./waits deadlock 1 & trap 'kill $!' EXIT
            until [ -e stuck ]; do sleep 0.1; done; sleep 0.1; {asleep}
            perfcore record -N --off-cpu --duration 0.3 -p $!"
        ))
        .ok();
    let wakers = report(&sandbox, "offcpu-time", "comm,waker", "--time 0%-50%");
    assert_eq!(Vec::from_iter(wakers.keys()), ["rebuilder [never woken]", "waits [never woken]"]);
    let folded = sandbox.perfcore(&format!("{FOLDED} offcpu-time")).ok();
    assert_eq!(weight(&folded, ";take_both;"), weight(&folded, ""), "{folded}");
}

#[test]
#[ignore = "needs compiler, root"]
fn waiting_for_a_cpu_is_not_sleeping() {
    let sandbox = with_program("cc");
    sandbox.perfcore("record -N --off-cpu taskset -c 0 ./waits compete 10").ok();
    let states = report(&sandbox, "offcpu-time", "state", "--comms rebuilder");
    assert!(states["runnable"] > states.values().sum::<u64>() / 10 * 8, "{states:?}");
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn a_container_has_its_wakers() {
    let sandbox = with_program("cc");
    sandbox.shell("unshare -pf --mount-proc perfcore record -N --off-cpu ./waits rounds 5").ok();
    let wakers = report(&sandbox, "offcpu-time", "waker", "--comms waits");
    assert_eq!(wakers.iter().max_by_key(|row| row.1).unwrap().0, "rebuilder", "{wakers:?}");
}

#[test]
#[ignore = "needs compiler, root"]
fn losses_among_many_switches_are_counted() {
    let sandbox = with_program("cc");
    let work = crate::unwatched("taskset -c 0 ./waits bounce 5000");
    let ran = sandbox.shell(&format!("perfcore record -N --off-cpu -m 1M {work}"));
    ran.assert_says(0, "records were lost");
    let lost = words_of(&ran.stderr, "records were lost;")[2];
    assert!(lost.parse::<u64>().unwrap() > 5000, "{lost}");
    assert_has(
        &sandbox.perfcore("report --stdio -g none").ok(),
        &format!("Total Lost Samples: {lost}"),
    );
}

#[test]
#[ignore = "needs compiler, root, tracefs"]
fn a_diff_names_the_function_whose_waits_have_changed() {
    let sandbox = with_program("cc");
    sandbox.perfcore("record -N --off-cpu ./waits calls 1").assert_says(3, "");
    sandbox.perfcore("record -N --off-cpu -i ./waits rounds 5").ok();
    let diff = sandbox.perfcore("diff -e offcpu-time -c delta -q").ok();
    assert_has(diff.lines().next().unwrap(), "[.] look_up");
    // With -i no record tells of that thread's name.
    assert!(report(&sandbox, "offcpu-time", "waker", "").contains_key("rebuilder"));
}

#[test]
#[ignore = "needs root"]
fn a_clock_of_user_space_loses_no_time_in_the_kernel() {
    let sandbox = Sandbox::new();
    let copy = "dd if=/dev/zero of=/dev/null bs=1M count=10000";
    sandbox
        .perfcore(&format!("record -N --off-cpu -g -e cpu-clock:u,task-clock -F 1000 {copy}"))
        .ok();
    let running = report(&sandbox, "wall-time", "state", "")["running"] as f64;
    let clocked = report(&sandbox, "task-clock", "comm", "")["dd"] as f64;
    assert!((0.8..3.0).contains(&(running / clocked)), "{running} of {clocked}");
}
