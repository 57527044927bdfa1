//! `--switch-output`, and what each file needs to stand alone.

use crate::support::{Sandbox, assert_has};
use crate::{FAULTS, Rows, assert_valid, script, size, stamped, with_steps};

const WORK: &str = "printf 'early 3000\\nlate 2000\\n' |";

#[test]
#[ignore = "needs compiler, events"]
fn no_file_passes_its_size_and_together_they_hold_each_sample_once() {
    let mut random = fastrand::Rng::with_seed(20);
    for flags in ["", "-g", "-g -z", "--call-graph dwarf,1024", "-e cpu-clock -F 9000 -g"] {
        let (sandbox, limit) = (with_steps(None), random.u64(20_000..60_000));
        let record = FAULTS.replace("-e page-faults:u -c 1", "-e page-faults/period=1/u");
        sandbox
            .shell(&format!("{WORK} {record} {flags} --switch-output={limit}B -o out ./steps"))
            .ok();
        let files = stamped(&sandbox);
        assert_valid(&sandbox, &files);
        assert!(files.iter().all(|file| size(&sandbox, file) <= limit), "{flags}");
        assert!(files[..files.len() - 1].iter().all(|file| size(&sandbox, file) > limit / 2));
        let faults = files.iter().map(|file| Rows::faults(&sandbox, file));
        assert_eq!(faults.fold([0, 0], |sum, it| [sum[0] + it[0], sum[1] + it[1]]), [3000, 2000]);
        assert_eq!(Rows::faults(&sandbox, "out.2*"), [3000, 2000]);
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_signal_ends_a_file_at_that_moment_and_only_the_newest_files_stay() {
    let sandbox = with_steps(None);
    sandbox.write("out.2001010100000000", "of an earlier run");
    let steps =
        "ask early 1; dump; ask early 20; dump; ask late 300; dump; ask late 7; ask exit; wait $r";
    let flags = "--switch-output --switch-max-files 3";
    script(&sandbox, &format!("{FAULTS} {flags} -o out ./steps <&3 & r=$!; {steps}")).ok();
    let files = stamped(&sandbox);
    let faults = Vec::from_iter(files[1..].iter().map(|file| Rows::faults(&sandbox, file)));
    assert_eq!(faults, [[20, 0], [0, 300], [0, 7]]);
    assert_eq!(sandbox.read(&files[0]), b"of an earlier run");
}

#[test]
#[ignore = "needs compiler, events"]
fn a_timer_switches_while_nothing_runs_and_a_signal_alone_changes_nothing() {
    let sandbox = with_steps(None);
    let steps = "ask late 40; await '[ $(ls out.2* | wc -l) -ge 4 ]'; ask exit; wait $r";
    script(&sandbox, &format!("{FAULTS} --switch-output=50ms -o out ./steps <&3 & r=$!; {steps}"))
        .ok();
    assert_eq!(Rows::faults(&sandbox, "out.2*"), [0, 40]);

    let sandbox = with_steps(None);
    let steps = "ask early 5; kill -USR2 $r; ask late 6; ask exit; wait $r";
    script(&sandbox, &format!("{FAULTS} --timestamp-filename -o out ./steps <&3 & r=$!; {steps}"))
        .ok();
    let faults = Vec::from_iter(stamped(&sandbox).iter().map(|file| Rows::faults(&sandbox, file)));
    assert_eq!((faults, sandbox.path("out").exists()), (vec![[5, 6]], false));
}

#[test]
#[ignore = "needs compiler, events"]
fn counters_in_samples_start_anew_in_each_file() {
    for flags in ["--switch-output=64K", "--keep-last 64K --timestamp-filename"] {
        let sandbox = with_steps(None);
        let events = "-e {page-faults,minor-faults}:uS -c 1 -i";
        sandbox
            .shell(&format!("{WORK} perfcore record -N -m 8M {events} {flags} -o out ./steps"))
            .ok();
        let last = stamped(&sandbox).pop().unwrap();
        let rows = Rows::of(&sandbox, &last, "page-faults");
        let total = |field| rows.0.iter().map(|row| row[field].as_u64().unwrap()).sum::<u64>();
        assert!(total("samples") > 0 && total("period") == total("samples"), "{:?}", rows.0);
    }
}

#[test]
#[ignore = "needs compiler, events, root, tracefs"]
fn a_long_wait_is_shared_among_the_files_that_it_spans() {
    let sandbox = with_steps(None);
    let steps = "ask spin 1; sleep 0.1; dump; sleep 0.1; dump; ask exit; wait $r";
    script(
        &sandbox,
        &format!("perfcore record -N --off-cpu --switch-output -o out ./steps <&3 & r=$!; {steps}"),
    )
    .ok();
    let waits = sandbox
        .shell("for f in out.2*; do perfcore script --ns -G -F time,period,event -i $f; done")
        .ok();
    let waits =
        Vec::from_iter(waits.lines().filter(|line| line.contains("offcpu-time")).map(|line| {
            let mut numbers =
                line.split_whitespace().map(|it| it.replace(['.', ':'], "").parse::<u64>());
            let (end, length) =
                (numbers.next().unwrap().unwrap(), numbers.next().unwrap().unwrap());
            (end - length, end)
        }));
    assert!(waits.windows(2).all(|pair| pair[0].1 <= pair[1].0), "{waits:?}");
    assert_eq!(waits.windows(2).filter(|pair| pair[0].1 == pair[1].0).count(), 2, "{waits:?}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs compiler, events"]
fn generated_code_has_its_names_in_every_file() {
    let ways: [(&str, &[&str]); 3] = [
        ("dump", &["first", "second", "third"]),
        ("heir", &["first", "second"]),
        ("fork", &["inherited", "of_child", "of_parent"]),
    ];
    for (way, names) in ways {
        for flags in ["--switch-output=24K", "--keep-last 100ms --switch-output=60ms"] {
            let sandbox = Sandbox::new();
            sandbox.write("jit.c", include_str!("../names/programs/jit.c"));
            let record = format!("perfcore record -N -e cpu-clock:u {flags} -o out ./jit {way}");
            sandbox
                .shell(&format!(
                    "cc jit.c -o jit; touch maps; {record}; xargs rm -f jit-*.dump <maps"
                ))
                .ok();
            let files = stamped(&sandbox);
            assert!(files.len() >= 2);
            let mut found = Vec::new();
            for file in &files {
                let samples = sandbox.perfcore(&format!("script -F ip,sym,dso -i {file}")).stdout;
                let generated = samples.lines().filter(|line| line.contains("/tmp/perf-"));
                found.extend(generated.map(|it| it.split_whitespace().nth(1).unwrap().to_owned()));
            }
            found.sort();
            found.dedup();
            assert_eq!(found, names, "{way}, {flags}");
        }
    }
}

#[test]
#[ignore = "needs events, root"]
fn a_file_of_the_whole_machine_tells_only_of_what_it_has_samples_of() {
    let sandbox = Sandbox::new();
    let line = "cp /bin/sleep idler; ./idler 60 & await 'grep -q \"(idler) S\" /proc/$!/stat'; \
        perfcore record -N -a -e page-faults -c 1 --switch-output -o out true; kill $!";
    script(&sandbox, line).ok();
    let records =
        sandbox.shell("perfcore script --show-task-events --show-mmap-events -i out.2*").ok();
    assert_has(&records, "/true");
    assert!(!records.contains(sandbox.path("idler").to_str().unwrap()));
}

#[test]
#[ignore = "needs compiler, events"]
fn the_ack_of_a_snapshot_comes_after_its_file() {
    for flags in ["--switch-output", "--keep-last 1h"] {
        let sandbox = with_steps(None);
        let record = format!("{FAULTS} {flags} --control fifo:ctl,ack -o out ./steps <&3 & r=$!");
        let steps =
            "for turn in 1 2 3; do ask early 2000; echo snapshot >ctl; head -c 5 ack >/dev/null
            ls out.2* | wc -l; done; ask exit; wait $r";
        assert_eq!(
            script(&sandbox, &format!("mkfifo ctl ack; {record}; {steps}")).ok(),
            "1\n2\n3\n"
        );
    }
}

#[test]
#[cfg(feature = "parquet")]
#[ignore = "needs compiler, events"]
fn the_part_of_a_killed_recorder_outlasts_later_runs_and_joins_a_fleet_once_it_is_repaired() {
    let sandbox = with_steps(None);
    let record = format!("{FAULTS} --switch-output -o out");
    let steps = "ask early 50; await '[ $(perfcore script -F ip,sym -i out | grep -cw early) = 50 ]' 2>/dev/null
        kill -KILL $r; wait $r || true; ask exit";
    script(
        &sandbox,
        &format!("{record} ./steps <&3 & r=$!; {steps}; {record} true; {record} true"),
    )
    .ok();
    let files = stamped(&sandbox);
    assert!(files.len() == 3 && !sandbox.path("out.old").exists(), "{files:?}");
    assert_eq!(Rows::faults(&sandbox, &files[0]), [50, 0]);
    let export = "perfcore export --format parquet -o fleet -i";
    let count = "find fleet -type f | wc -l";
    let ran = sandbox.shell(&format!("{export} out.2*; {count}"));
    ran.assert_says(0, "it is not added, because it is unfinished");
    assert_eq!(ran.stdout, "2\n");
    let line = format!("perfcore repair -o mended {} >&2; {export} mended; {count}", files[0]);
    assert_eq!(sandbox.shell(&line).ok(), "3\n");
}
