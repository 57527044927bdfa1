//! `sched`.

use std::collections::BTreeSet;

use perfcore_core::format::SampleType;
use perfcore_core::write::Builder;
use perfcore_core::{Endian, Heap};

use crate::derived::known;
use crate::support::perf_is_6_1;
use crate::support::scheduler::*;
use crate::{assert_has, with_program, words_of};

fn lines(text: &str, skipped: usize) -> Vec<&str> {
    text.lines().skip(skipped).map(str::trim_end).collect()
}

#[test]
fn latency_has_the_delays_of_a_known_schedule() {
    let sandbox = known();
    let table = sandbox.perfcore("sched latency").ok();
    assert_eq!(
        lines(&table, 4)[..2],
        [
            "  app:10                |     10.000 ms |        3 | avg:   2.333 ms | max:   4.000 ms | max start:     2.015000 s | max end:     2.019000 s",
            "  holder:11             |     13.000 ms |        2 | avg:   0.500 ms | max:   1.000 ms | max start:     2.020000 s | max end:     2.021000 s"
        ]
    );
    assert_eq!(words_of(&table, "TOTAL")[2..6], ["27.000", "ms", "|", "6"]);
    let by_runtime = sandbox.perfcore("sched -i perf.data latency -s runtime").ok();
    assert_has(lines(&by_runtime, 4)[0], "holder:11");
    // The wake-up came on the other CPU.
    let first_cpu = sandbox.perfcore("sched latency -C 0 --time ,2.014").ok();
    assert_eq!(words_of(&first_cpu, "app:10")[12], "3.000");
    assert!(!first_cpu.contains("holder"));
}

#[test]
fn threads_of_one_name_share_a_row_unless_that_is_refused() {
    let sandbox = Scheduler::known([b"app", b"pool", b"pool"]).sandbox();
    assert_eq!(words_of(&sandbox.perfcore("sched latency").ok(), "pool:(2)")[5], "3");
    assert_eq!(words_of(&sandbox.perfcore("sched latency -p").ok(), "pool:12")[5], "1");
}

#[test]
fn timehist_has_a_line_for_each_switch_and_wake_up() {
    let sandbox = known();
    let history = sandbox.perfcore("sched timehist -w -t 10 --state --kallsyms kallsyms").ok();
    assert_eq!(
        lines(&history, 3),
        [
            "       2.002000 [0000]  app[10]                             0.000      0.000      2.000      S                                    lock <- main",
            "       2.010000 [0001]  holder[11/10]                                                    awakened: app[10]",
            "       2.015000 [0000]  app[10]                            11.000      3.000      2.000      R                                    work <- main",
            "       2.025000 [0000]  app[10]                             4.000      4.000      6.000      S                                    lock <- main"
        ]
    );
    let summary = sandbox.perfcore("sched timehist -s").ok();
    assert_eq!(words_of(&summary, "app[10]")[2..7], ["3", "10.000", "2.000", "3.333", "6.000"]);
    assert_has(&summary, "CPU  0 idle for     11.000  msec  ( 44.00%)");
    assert!(!summary.contains("wait time"));
}

#[test]
fn no_delay_is_measured_across_a_loss() {
    let mut scheduler = Scheduler::new(&[b"app"], Endian::Little, false);
    scheduler.at(0, 0).switch(0, WORK, 10).at(1, 0).switch(SLEEPING, LOCK, 0);
    scheduler.at(2, 0).wake(10, true).at(40, 0).lose().at(50, 0).switch(0, WORK, 10);
    scheduler.at(51, 0).switch(PREEMPTED, WORK, 0).at(53, 0).switch(0, WORK, 10);
    let ran = scheduler.sandbox().perfcore("sched latency");
    ran.assert_says(0, "lost");
    assert_eq!(words_of(&ran.stdout, "app:10")[12], "2.000");
}

#[test]
fn names_stay_text_and_wrong_calls_say_what_is_right() {
    let sandbox = Scheduler::known([b"a\x1b[2J\n", b"\xff", b"other"]).sandbox();
    for line in ["sched latency", "sched timehist -wnS"] {
        let text = sandbox.perfcore(line).ok();
        assert!(text.contains(r"a\x1b[2J\n") && !text.contains('\x1b'), "{text}");
    }
    sandbox.perfcore("sched").assert_says(2, "say record, latency or timehist");
    sandbox
        .perfcore("sched map")
        .assert_says(2, "lacks Linux perf's command map; use `sched timehist`");
    sandbox.perfcore("sched latency -s size").assert_says(2, "avg, max, switch or runtime");
    sandbox.perfcore("sched record -p 1").assert_says(2, "all threads");
    let mut other = Builder::new(&Heap::global(), Endian::Little);
    other.add_event(b"cpu-clock", Builder::usual_attr(SampleType::IP)).sample(1, &[1]);
    sandbox.write("other.data", other.file().unwrap());
    sandbox.perfcore("sched latency -i other.data").assert_says(1, "use `perfcore sched record`");
    assert_has(&sandbox.perfcore("sched --help").ok(), "timehist");
    assert_has(&sandbox.perfcore("sched latency --help").ok(), "--sort");
}

#[test]
#[ignore = "needs compiler, root, tracefs, perf"]
fn a_real_recording_reads_as_in_perf() {
    let sandbox = with_program("cc");
    // Threads of other tests have the program's usual names.
    sandbox.shell("mv waits scheduled; perfcore sched record -N ./scheduled rounds 5").ok();
    let both = |line| ["perfcore", "perf"].map(|tool| sandbox.shell(&format!("{tool} {line}")));
    let [ours, theirs] = both("sched latency -p");
    // Some virtual machines hide threads from perf events. perf then guesses, and perfcore does not.
    let is_whole = !ours.stderr.contains("not recorded");
    let (ours, theirs) = (ours.ok(), theirs.ok());
    let [our_row, their_row] = [&ours, &theirs].map(|table| words_of(table, " scheduled:"));
    assert_eq!(our_row[..4], their_row[..4], "the name and the run time");
    if perf_is_6_1() {
        // It takes no `sched_waking` for a wake-up.
        assert_eq!(lines(&ours, 0)[..4], lines(&theirs, 0)[..4]);
    } else {
        let count = |row: &[&str]| row[5].parse::<u64>().unwrap();
        assert!(
            count(&our_row) > 40 && count(&our_row).abs_diff(count(&their_row)) <= 1,
            "{ours}{theirs}"
        );
        assert!(!is_whole || our_row == their_row, "{ours}{theirs}");
    }
    let [ours, theirs] = both("sched timehist -w").map(|ran| ran.ok());
    assert_eq!(lines(&ours, 0)[..3], lines(&theirs, 0)[..3]);
    // perf widens a column at the first long name.
    let own = |history: &str| {
        let own = history.lines().filter(|line| line.contains(" scheduled["));
        BTreeSet::from_iter(own.map(|line| Vec::from_iter(line.split_whitespace()).join(" ")))
    };
    let (ours, theirs) = (own(&ours), own(&theirs));
    // It also names threads that have ended or been renamed otherwise, and 6.1 has no delay after
    // a preemption.
    let same = ours.intersection(&theirs).count();
    assert!(same >= 60, "{same} of {}", ours.len());
}
