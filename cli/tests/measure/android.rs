//! `--app`, simpleperf's spellings, and what is said on Android. No Android is at hand, so a guest
//! is laid out like one, with stand-ins for `run-as` and for apps.

use crate::guests::STEP;
use crate::support::{Guest, Sandbox};
use crate::{AWAIT, assert_has, counts, samples, text};

#[test]
#[ignore = "needs cross, arm64-guest"]
fn apps_are_measured_through_run_as() {
    let sandbox = Sandbox::new();
    sandbox.write("run_as.c", include_str!("programs/run_as.c"));
    sandbox.write("app.c", include_str!("programs/app.c"));
    let gcc = Guest::Arm64.gcc();
    sandbox.shell(&format!("for it in run_as app; do {gcc} -static -O2 $it.c -o $it; done")).ok();
    let steps = include_str!("programs/android.sh");
    println!("{}", sandbox.in_guest(Guest::Arm64, &format!("{STEP}\n{AWAIT}\n{steps}")).ok());

    for (step, parts) in [
        ("unknown", &["com.example.none is not installed", "pm list packages", "status 1"][..]),
        ("root_unknown", &["com.example.none is not installed", "status 1"]),
        ("release", &["package not debuggable", "android:debuggable", "status 1"]),
        ("unreadable", &["Permission denied", "readable by all", "status 1"]),
        ("kept", &["com.example.app did not start", "status 1"]),
        ("waited", &["of com.example.app started later", " waited.data (", "status 0"]),
        ("timed", &["status 0"]),
        ("waits", &["offcpu-time", "status 0"]),
        ("counted", &["10001\n", "for app 'com.example.app'", "task-clock", "status 7"]),
        ("stored", &["task-clock", "status 0"]),
        ("profile", &["in_com.example.app:sync", "status 0"]),
        ("flames.svg", &["in_com.example.app:sync"]),
        ("TERM", &["status 0"]),
        ("KILL", &["status 137"]),
        ("other", &["another user; run `adb root` first, or give --app", "status 1"]),
        ("tracepoint", &["permission denied; run `adb root` first\n"]),
        (
            "limits",
            &[
                "paranoid is 1; run `adb root` first",
                "`adb shell 'setprop debug.perf_event_max_sample_rate 2000; setprop security",
                "`adb shell 'setprop debug.perf_event_mlock_kb ",
            ],
        ),
        ("hidden", &["`adb root; adb shell sysctl kernel.kptr_restrict=0`"]),
        ("unmounted", &["`adb root; adb shell mount -t tracefs"]),
        ("hardened", &["adb shell setprop security.perf_harden 0", "status 1"]),
    ] {
        let said = text(&sandbox, step);
        parts.iter().for_each(|part| assert_has(&said, part));
        assert!(!said.contains("sudo"), "{said}");
    }
    assert_eq!(text(&sandbox, "kept.data"), "old\n");
    assert_eq!(text(&sandbox, "left"), "");
    assert_eq!(text(&sandbox, "owner"), "2000\n");
    assert_eq!(counts(&text(&sandbox, "counts"), "task-clock").len(), 2);

    // Each process's generated code is named after it, by a map that is gone by now.
    let [main, service, isolated] =
        ["", ":sync", ":isolated"].map(|it| format!("com.example.app{it}"));
    let everything = [&*main, &service, &isolated, "com.example.app2", "program"];
    for (step, expected) in [
        ("waited", &[&*main][..]),
        ("one", &[&main]),
        ("timed", &[&main, &service]),
        ("piped", &[&main, &service]),
        ("root", &[&main, &service, &isolated]),
        ("program", &["program"]),
    ] {
        let report = serde_json::from_slice(&sandbox.read(&format!("{step}.json"))).unwrap();
        let is_there = |name: &&str| samples(&report, "sym", &format!("in_{name}")) > 0;
        assert_eq!(everything.into_iter().filter(is_there).collect::<Vec<_>>(), expected, "{step}");
    }
    for step in ["waited", "timed", "TERM", "KILL"] {
        sandbox.perfcore(&format!("check -i {step}.data")).ok();
    }
}

#[test]
fn a_wrong_call_is_refused_before_any_wait() {
    let sandbox = Sandbox::new();
    for (line, message) in [
        ("record --app a;reboot", "the name of a package"),
        ("stat --app --user", "the name of a package"),
        ("profile --app ../x", "the name of a package"),
        ("record --app a.b -a", "choose one of --app"),
        ("record --app a.b -f 0", "above 0"),
        ("stat --app a.b -e cylces", "unknown event"),
        ("--in-app 3 record", "perfcore's own"),
        ("record -f 10 -c 10", "choose one of -F and -c"),
        ("record -z=23", "from 0 to 22"),
        (
            "record --trace-offcpu --no-dump-build-id --use-cmd-exit-code -z=3 -C 0",
            "cannot record waits",
        ),
        ("record --tp-filter pid==1", "after the -e of a tracepoint"),
        ("top -f 10", "lacks Linux perf's option -f/--count-filter"),
        ("stat --interval 0 --interval-only-values", "--interval-print takes"),
        ("stat --csv --json", "choose one of -x and --json"),
    ] {
        sandbox.perfcore(line).assert_says(2, message);
    }
}

#[test]
fn report_takes_simpleperfs_spellings() {
    use perfcore_core::{Endian, Heap, format::SampleType, write::Builder};
    let mut builder = Builder::new(&Heap::global(), Endian::Little);
    builder.add_event(b"cpu-clock", Builder::usual_attr(SampleType::CALLCHAIN));
    builder.comm(b"app", true).sample(50, &[0x1000]).fork(1, 2).sample(7, &[0x2000]);
    let sandbox = Sandbox::new();
    sandbox.write("perf.data", builder.file().unwrap());
    let report = |flags| sandbox.perfcore(&format!("report --stdio {flags}")).ok();
    for (theirs, ours) in [
        ("--csv", "-t ,"),
        ("--csv-separator ; --csv", "-t ;"),
        ("--pids 9", "--pid 9"),
        ("--tids=2", "--tid 2"),
        ("--raw-period --full-callgraph --symdir .", "--show-total-period"),
        ("--print-event-count", "--show-total-period"),
    ] {
        assert_eq!(report(theirs), report(ours), "{theirs}");
        assert_ne!(report(theirs), report(""), "{theirs}");
    }
}
