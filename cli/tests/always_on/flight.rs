//! `--keep-last` and `--overwrite`.

use crate::support::assert_has;
use crate::{FAULTS, Rows, assert_valid, script, size, stamped, with_steps};

#[test]
#[ignore = "needs compiler, events"]
fn nothing_is_written_until_a_signal_and_recording_goes_on() {
    let sandbox = with_steps(None);
    let steps =
        "ask early 500; ls -A >listed; dump; ask late 300; dump; ask late 100; ask exit; wait $r";
    let ran =
        script(&sandbox, &format!("{FAULTS} -g --keep-last 1h -o out ./steps <&3 & r=$!; {steps}"));
    ran.assert_says(0, "Dump out.2");
    assert_eq!(sandbox.shell("xargs <listed").ok(), "done listed orders steps steps.c\n");
    let dumps = stamped(&sandbox);
    assert_valid(&sandbox, &dumps);
    let faults = Vec::from_iter(dumps.iter().map(|dump| Rows::faults(&sandbox, dump)));
    assert_eq!(faults, [[500, 0], [500, 300]]);
    assert_eq!(Rows::faults(&sandbox, "out"), [500, 400]);
    assert_eq!(Rows::faults(&sandbox, "out*"), [500, 400], "an overlap counts once");
}

#[test]
#[ignore = "needs compiler, events"]
fn with_overwrite_no_sample_is_in_two_dumps() {
    let sandbox = with_steps(None);
    let flags = "--overwrite --tail-synthesize --switch-output --switch-max-files 2";
    let steps = "ask early 9; dump; ask early 500; dump; ask late 300; ask exit; wait $r";
    script(&sandbox, &format!("{FAULTS} {flags} -o out ./steps <&3 & r=$!; {steps}")).ok();
    let faults = Vec::from_iter(stamped(&sandbox).iter().map(|dump| Rows::faults(&sandbox, dump)));
    assert_eq!(faults, [[500, 0], [0, 300]]);
    assert!(!sandbox.path("out").exists());
}

#[test]
#[ignore = "needs compiler, events"]
fn a_dump_has_the_latest_samples_with_names_whose_records_and_files_are_long_gone() {
    for build_id in ["sha1", "none"] {
        let sandbox = with_steps(None);
        sandbox.shell(&format!("cc -O1 -Wl,--build-id={build_id} steps.c -o steps")).ok();
        let steps = "ask late 1; dump; rm steps; ask early 5000; ask late 200; ask exit; wait $r";
        let flags = "--call-graph dwarf,2048 --keep-last 64K";
        script(&sandbox, &format!("{FAULTS} {flags} -o out ./steps <&3 & r=$!; {steps}")).ok();
        assert!((48 << 10..=64 << 10).contains(&size(&sandbox, "out")));
        let [early, late] = Rows::faults(&sandbox, "out");
        assert!(late == 200 && (100..1000).contains(&early), "{early}, {late}");
        assert!(
            Rows::of(&sandbox, "out", "page-faults").sum("children_samples", "main")
                >= early + late
        );
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn what_is_older_than_the_window_is_left_out() {
    let sandbox = with_steps(None);
    let steps = "ask early 500; sleep 0.3; dump; ask exit; wait $r";
    script(&sandbox, &format!("{FAULTS} --keep-last 200ms -o out ./steps <&3 & r=$!; {steps}"))
        .ok();
    assert_has(&sandbox.perfcore(&format!("check {}", stamped(&sandbox)[0])).ok(), "with 0 whole");
}

#[test]
#[ignore = "needs compiler, events, root, tracefs"]
fn an_event_writes_a_dump_that_ends_with_it() {
    let sandbox = with_steps(None);
    let flags = "--keep-last 1h --switch-output-event syscalls:sys_enter_munmap";
    sandbox.shell("cc -O1 -static steps.c -o steps").ok();
    let steps = "ask early 500; await 'ls out.2* 2>/dev/null'; ask exit; wait $r";
    script(&sandbox, &format!("{FAULTS} {flags} -o out ./steps <&3 & r=$!; {steps}")).ok();
    let dumps = stamped(&sandbox);
    assert_eq!((dumps.len(), Rows::faults(&sandbox, &dumps[0])), (2, [500, 0]));
    let samples = sandbox.perfcore(&format!("script -F event -i {}", dumps[0])).ok();
    assert_has(samples.lines().last().unwrap(), "sys_enter_munmap");
}

#[test]
#[ignore = "needs compiler, events, root, tracefs"]
fn a_thread_that_still_waits_fills_each_window_and_no_more() {
    let sandbox = with_steps(None);
    let record = "perfcore record -N --off-cpu --keep-last 200ms -o out ./steps <&3 & r=$!";
    // The program is asleep once its state says so.
    let asleep =
        "await 'grep -q \"(steps) S\" /proc/$(cat /proc/$r/task/$r/children | xargs)/stat'";
    let steps = "sleep 0.3; dump; sleep 0.1; dump; ask exit; wait $r";
    script(&sandbox, &format!("{record}; ask spin 1; {asleep}; {steps}")).ok();
    for dump in stamped(&sandbox) {
        let waited = Rows::of(&sandbox, &dump, "offcpu-time").sum("children_period", "await_order");
        assert_eq!(waited, 200_000_000, "the window's length");
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_dump_that_fails_is_said_and_the_next_one_has_its_samples() {
    let sandbox = with_steps(None);
    let steps = "ask early 50; mv dumps away; kill -USR2 $r; await 'grep -q cannot said'; \
        mv away dumps; ask exit; wait $r; cat said >&2";
    let record =
        format!("mkdir dumps; {FAULTS} -q --keep-last 1h -o dumps/out ./steps <&3 2>said & r=$!");
    script(&sandbox, &format!("{record}; {steps}")).assert_says(0, "cannot write dumps/out.2");
    assert_eq!(Rows::faults(&sandbox, "dumps/out"), [50, 0]);
}

#[test]
#[ignore = "needs compiler, events"]
fn the_only_dump_stays_if_the_next_cannot_be_written() {
    let sandbox = with_steps(None);
    let record =
        format!("{FAULTS} -q --keep-last 1h --switch-max-files 1 -o out ./steps <&3 2>said");
    let steps = "ask early 50; dump; prlimit --pid $r --fsize=2000:; kill -USR2 $r
        await 'grep -q cannot said'; prlimit --pid $r --fsize=unlimited:; ask exit; wait $r";
    script(&sandbox, &format!("{record} & r=$!; {steps}")).ok();
    assert_eq!(Rows::faults(&sandbox, &stamped(&sandbox).join(" ")), [50, 0]);
}
