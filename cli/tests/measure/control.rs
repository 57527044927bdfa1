//! `-D` and `--control`.

use crate::support::Sandbox;
use crate::{assert_has, counts, samples, text, with_programs};

/// A shell function that sends a command and waits for its ack.
const SEND: &str = "send() { echo \"$1\" >ctl; head -c 5 ack >>acks; }";

fn controlled(perfcore: &str, job: &str) -> (Sandbox, String) {
    let sandbox = with_programs(None);
    sandbox.write("job", format!("{SEND}\n{job}"));
    let ran = sandbox.shell(&format!("mkfifo ctl ack; {perfcore} sh job"));
    let said = ran.stderr.clone();
    ran.ok();
    (sandbox, said)
}

#[test]
#[ignore = "needs compiler, events"]
fn stat_counts_only_while_it_is_told_to() {
    let (sandbox, said) = controlled(
        "perfcore stat -x, -e faults:u,minor-faults:u -D -1 --control fifo:ctl,ack",
        "./work fault 20000; send enable; ./work fault 5000; send 'disable faults'
        ./work fault 10000; send disable; ./work fault 20000
        echo nonsense >ctl; send 'enable none'; send evlist",
    );
    let thousands = |event| (counts(&said, event)[0] / 1000.0) as u32;
    assert_eq!([thousands("faults:u"), thousands("minor-faults:u")], [5, 15], "{said}");
    assert_has(
        &said,
        "Events disabled\nEvents enabled\nEvent faults disabled\nEvents disabled\n\
         failed: unknown command 'nonsense'\nfailed: can't find 'none' event\n\
         faults:u\nminor-faults:u\n",
    );
    assert_eq!(text(&sandbox, "acks"), "ack\n\0".repeat(5));
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn what_starts_during_a_pause_has_its_names() {
    let (sandbox, _) = controlled(
        "perfcore record -N -e faults:u -c 1 --control fifo:ctl,ack",
        "send disable; ./work fault 500
        cc -O1 -pthread gated.c -o gated; ./gated &
        until [ \"$(cat /proc/$!/comm)\" = gated ]; do sleep 0.01; done
        send enable; touch go; wait; send snapshot; echo stop >ctl; exec sleep 3600",
    );
    let report = sandbox.perfcore("report --json --sort sym,comm").json();
    assert_eq!([samples(&report, "sym", "touch"), samples(&report, "comm", "work")], [2000, 0]);
    assert_eq!(sandbox.shell("perf script -F ip,sym | grep -c touch").ok(), "2000\n");
}

#[test]
#[ignore = "needs compiler, events"]
fn a_descriptor_serves_one_writer_after_another() {
    // It is open for reading only, so each writer leaves it at its end.
    let (sandbox, said) = controlled(
        ": >ctl & perfcore stat -e cs --control fd:7,8 7<ctl 8<>ack",
        "send ping; printf disable >ctl; head -c 5 ack >>acks; send ping",
    );
    assert_has(&said, "Events disabled\n");
    assert_eq!(text(&sandbox, "acks"), "ack\n\0".repeat(3));
}

#[test]
#[ignore = "needs compiler, events"]
fn a_delay_leaves_out_the_start_and_ranges_end_the_recording() {
    let sandbox = with_programs(None);
    let ran = sandbox.perfcore("stat -x, -e faults:u -D 3600000 ./work fault 100");
    assert_has(&ran.stderr, "Events disabled\n<not counted>");
    let ran = sandbox.shell(&format!(
        "perfcore stat -x, -e faults:u -D 1 sh -c '{}; await \"grep -q enabled log\"; ./work fault 5000' 2>log",
        crate::AWAIT
    ));
    ran.ok();
    assert!(counts(&text(&sandbox, "log"), "faults:u")[0] > 5000.0);
    let ran = sandbox.perfcore("record -N -e cpu-clock:u -D 10-20,30-40 sleep 3600");
    let switches = "Events disabled\nEvents enabled\n".repeat(2) + "Events disabled\n";
    assert_has(&ran.stderr, &switches);
    ran.ok();
}

#[test]
fn a_wrong_delay_or_channel_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", "");
    for (line, status, message) in [
        ("record -D 20-10", 2, "rising ranges"),
        ("stat -D 10-20", 2, "milliseconds, or -1"),
        ("stat --control ctl", 2, "fifo:CTL[,ACK]"),
        ("stat --control fifo:none", 1, "cannot open none: No such file"),
        ("record --control fifo:plain", 1, "it is no FIFO"),
        ("stat --control fd:99", 1, "descriptor 99 is not open"),
        ("stat --control fd:-1", 1, "is not open"),
    ] {
        sandbox.perfcore(&format!("{line} true")).assert_says(status, message);
    }
}

#[test]
#[ignore = "needs compiler, root"]
fn waits_end_with_a_pause_and_a_sleeper_is_found_after_it() {
    // The sleeper never wakes, so no switch tells of it while the events are on.
    let (sandbox, _) = controlled(
        "perfcore record -N --off-cpu -D -1 --control fifo:ctl,ack",
        "cp /bin/sleep sleeper; ./sleeper 3600 &
        until grep -q '(sleeper) S' /proc/$!/stat; do sleep 0.01; done
        for turn in 1 2; do send enable; send enable; sleep 0.05; send disable; sleep 0.05; done
        kill $!",
    );
    let line = "script -F comm,time,period --ns --comms sleeper";
    let waits = Vec::from_iter(sandbox.perfcore(line).ok().lines().map(|line| {
        let number = |at| line.split([' ', ':']).filter(|it| !it.is_empty()).nth(at).unwrap();
        let end: u64 = number(1).replace('.', "").parse().unwrap();
        (end - number(2).parse::<u64>().unwrap(), end)
    }));
    assert!(waits.len() == 2 && waits[0].1 < waits[1].0, "{waits:?}");
}
