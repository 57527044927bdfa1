//! Recordings, as perfcore and Linux perf read them.

use crate::support::Sandbox;
use crate::{AWAIT, assert_has, assert_near, samples, share_of_whole_stacks, with_programs};

fn perfs_samples_in(sandbox: &Sandbox, input: &str, symbol: &str) -> u64 {
    let script =
        sandbox.shell(&format!("cat perf.data | perf script -i {input} -G -F ip,sym")).ok();
    script.lines().filter(|line| line.ends_with(&format!(" {symbol}"))).count() as u64
}

#[test]
#[ignore = "needs compiler, root, perf"]
fn perf_reads_every_form_with_the_same_counts() {
    let sandbox = with_programs(None);
    // With -a, other tests' copies of the program are sampled too, and may be gone at any time.
    sandbox.shell("cc -O2 -pthread -Dloop=own_loop work.c -o work").ok();
    for (flags, input) in [
        ("-g", "perf.data"),
        ("-z -g -m 64K", "perf.data"),
        ("-a --switch-events", "perf.data"),
        ("--call-graph dwarf --no-unwind -F 1000", "perf.data"),
        ("-o - >perf.data", "-"),
        ("-z -o - >perf.data", "-"),
    ] {
        sandbox.shell(&format!("perfcore record -N -e cpu-clock {flags} -- ./work spin 100")).ok();
        let ours = samples(
            &sandbox.perfcore("report --json --sort sym --no-children").json(),
            "sym",
            "own_loop",
        );
        assert!(ours > 20, "{flags}");
        assert_eq!(perfs_samples_in(&sandbox, input, "own_loop"), ours, "{flags}");
    }
}

#[test]
#[ignore = "needs compiler, root, perf"]
fn periods_add_up_to_the_events_that_happened() {
    let sandbox = with_programs(None);
    for (flags, event) in [
        ("-e faults -c 10", 0),
        ("-e cs,faults/period=7/", 1),
        ("-e {minor-faults,faults}:S -c 10 --running-time", 1),
    ] {
        sandbox.shell(&format!("taskset -c 0 perfcore record -N {flags} ./work fault 5000")).ok();
        let report = sandbox.perfcore("report --json --no-group").json();
        assert_near(report["events"][event]["period"].as_f64().unwrap(), 5050.0);
        assert!(report["events"][event]["samples"].as_u64().unwrap() < 1000, "{flags}");
        assert!(perfs_samples_in(&sandbox, "perf.data", "main") > 400, "{flags}");
    }
    assert_has(&sandbox.shell("perf evlist -v").ok(), "TOTAL_TIME_RUNNING");
}

#[test]
#[ignore = "needs compiler, root"]
fn attaching_finds_old_threads_and_follows_new_ones() {
    let sandbox = with_programs(None);
    sandbox.shell(&format!(
        "{AWAIT}; timeout 60 ./work threads & await '[ -f ready ]'; pid=$(cat /proc/$!/task/$!/children)
        cp work copy; rm work
        perfcore record -N -m 2 -e cpu-clock -p $pid & await '[ -f perf.data ]'; touch go; wait $!; mv copy work"
    )).ok();
    let report = sandbox.perfcore("report --json --sort comm,sym").json();
    assert!(
        samples(&report, "comm", "late") > 50 && samples(&report, "comm", "a,\"b\"\n\\xff") > 50,
        "{report}"
    );
    assert!(samples(&report, "sym", "loop") > 100, "{report}");
}

#[test]
#[ignore = "needs compiler, root, perf"]
fn a_library_that_is_only_a_caller_has_its_build_id_saved() {
    let sandbox = with_programs(None);
    sandbox.shell(&format!(
        "{AWAIT}; cc -fno-omit-frame-pointer -DLIBRARY -shared -fPIC -Wl,--build-id caller.c -o libcaller.so
        cc -fno-omit-frame-pointer -Wl,--build-id caller.c ./libcaller.so -o spinner
        ./spinner & await '[ -f ready ]'
        perfcore record -e cpu-clock -g -p $! --duration 0.5 -o all.data
        perfcore record -e cpu-clock -N -g -p $! --duration 0.5 --no-buildid-callchain -o sampled.data; kill $!"
    )).ok();
    for tool in ["perf", "perfcore"] {
        assert_has(
            &sandbox.shell(&format!("{tool} buildid-list -i all.data")).ok(),
            "libcaller.so",
        );
        let sampled = sandbox.shell(&format!("{tool} buildid-list -i sampled.data")).ok();
        assert!(sampled.contains("spinner") && !sampled.contains("libcaller.so"), "{sampled}");
    }
    assert_has(
        &sandbox.shell("rm libcaller.so; perfcore script -i all.data -F ip,sym").ok(),
        " call\n",
    );
}

#[test]
#[ignore = "needs compiler, root, perf"]
fn stacks_are_unwound_into_a_file_forty_times_smaller_than_perfs() {
    let sandbox = with_programs(None);
    let flags = "-N -e cpu-clock --call-graph dwarf ./work spin 500";
    let ran = sandbox.perfcore(&format!("record {flags}"));
    assert_has(&ran.stderr, "% of them whole");
    for tool in ["perf", "perfcore"] {
        // perf 7.2 would take the function `a` for C++, and call it `signed char`.
        let script = sandbox.shell(&format!("{tool} script --no-inline --no-demangle -F ip,sym"));
        assert!(share_of_whole_stacks(&script.ok()) >= 0.99, "{tool}");
    }
    sandbox.shell(&format!("perf record -m 4M -o theirs.data {flags}")).ok();
    let [ours, theirs] = ["perf.data", "theirs.data"].map(|name| sandbox.read(name).len());
    assert!(ours * 40 <= theirs, "{ours} against {theirs} bytes");
}

#[test]
#[ignore = "needs compiler, root"]
fn a_kernel_that_cannot_copy_stacks_still_gives_a_profile() {
    let sandbox = with_programs(None);
    sandbox.shell("cc -DNO_REGISTERS -shared -fPIC old_kernel.c -o old.so -ldl").ok();
    let ran = sandbox.shell("LD_PRELOAD=./old.so perfcore profile -e cpu-clock ./work spin 100");
    ran.assert_says(0, "this kernel cannot copy stacks");
    assert_has(&ran.stdout, "loop");
}

#[test]
#[ignore = "needs compiler, root"]
fn a_kernel_as_old_as_3_10_is_asked_for_less() {
    let sandbox = with_programs(None);
    sandbox.shell("cc -shared -fPIC old_kernel.c -o old.so -ldl").ok();
    let ran = sandbox.shell(
        "LD_PRELOAD=./old.so perfcore record -N -e cpu-clock,faults:S --call-graph fp,9 --switch-events ./work spin 100",
    );
    for note in ["older than Linux 4.3", "older than Linux 4.8", "do not follow new threads"] {
        assert_has(&ran.stderr, note);
    }
    let report = sandbox.perfcore("report --json --sort sym --no-children").json();
    assert!(
        samples(&report, "sym", "loop") > 50 && report["records"]["MMAP2"].is_null(),
        "{report}"
    );
    assert!(report["events"][1]["samples"].as_u64().unwrap() > 0, "{report}");
}
