//! `--max-size`, and a disk that fills up.

use crate::support::{Sandbox, assert_has};
use crate::{FAULTS, Rows, assert_valid, script, size, stamped, with_steps};

/// It ends only when the recorder ends it.
const ENDLESS: &str = "yes early 1000 |";

#[test]
#[ignore = "needs compiler, events"]
fn recording_stops_just_short_of_the_size_with_a_finished_file() {
    let mut random = fastrand::Rng::with_seed(20);
    for flags in
        ["-o out", "-g -z -o out", "--call-graph dwarf,1024 --no-unwind -o out", "-g -o - >out"]
    {
        let (sandbox, limit) = (with_steps(None), random.u64(30_000..90_000));
        let ran = sandbox.shell(&format!("{ENDLESS} {FAULTS} --max-size {limit} {flags} ./steps"));
        ran.assert_says(0, "size limit reached");
        assert!((limit * 3 / 4..=limit).contains(&size(&sandbox, "out")), "{flags}");
        assert_valid(&sandbox, &["out".into()]);
        assert!(!Rows::of(&sandbox, "out", "page-faults").0.is_empty());
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn the_size_is_that_of_all_files_together() {
    let total = |it: &Sandbox| stamped(it).iter().map(|file| size(it, file)).sum::<u64>();
    for flags in ["--switch-output=30K", "--keep-last 40K --switch-output=20ms"] {
        let sandbox = with_steps(None);
        let ran =
            sandbox.shell(&format!("{ENDLESS} {FAULTS} {flags} --max-size 100K -o out ./steps"));
        ran.assert_says(0, "size limit reached");
        assert!((80 << 10..=100 << 10).contains(&total(&sandbox)), "{flags}");
    }

    let sandbox = with_steps(None);
    let flags = "--switch-output=30K --switch-max-files 50 --max-size 100K";
    sandbox
        .shell(&format!("printf 'early 9000\\nlate 500\\n' | {FAULTS} {flags} -o out ./steps"))
        .ok();
    assert!((60 << 10..=100 << 10).contains(&total(&sandbox)));
    assert_eq!(Rows::faults(&sandbox, "out.2*")[1], 500, "the oldest files made way");
}

#[test]
#[ignore = "needs compiler, events, root, tracefs"]
fn a_wait_that_is_open_at_the_limit_is_in_the_file() {
    let sandbox = with_steps(None);
    let work =
        "sh -c './steps <&3 & until [ -e done ]; do sleep 0.01; done; exec ./steps <endless'";
    let record = format!(
        "echo spin 9999999 >endless; echo spin 1 >&3; perfcore record -N --off-cpu --max-size 300K -o out -- {work}"
    );
    script(&sandbox, &format!("{record}; ask exit")).ok();
    assert!(size(&sandbox, "out") <= 300 << 10);
    let wakers = sandbox.perfcore("report --json -g none -s sym -i out").ok();
    assert_has(wakers.split("offcpu-time").nth(1).unwrap(), "await_order");
}

/// The kernel refuses a write past this limit much as it does on a full disk.
const LIMIT: &str = "ulimit -f 400;";

#[test]
#[ignore = "needs compiler, events"]
fn a_file_that_can_grow_no_more_is_finished_with_its_names() {
    for flags in ["", "-g", "-g -z"] {
        let sandbox = with_steps(None);
        let ran = sandbox.shell(&format!("{LIMIT} {ENDLESS} {FAULTS} {flags} -o out ./steps"));
        ran.assert_says(1, "samples were not written");
        assert_valid(&sandbox, &["out".into()]);
        assert!(Rows::faults(&sandbox, "out")[0] > 1000);
        assert_has(&sandbox.perfcore("buildid-list -i out").ok(), "/steps");
    }
}

#[test]
#[ignore = "needs compiler, events"]
fn a_dump_with_too_little_room_has_the_latest_samples() {
    let sandbox = with_steps(None);
    let work = "printf 'early 20000\\nlate 1000\\n' |";
    let ran =
        sandbox.shell(&format!("{LIMIT} {work} {FAULTS} -q -g --keep-last 1h -o out ./steps"));
    ran.assert_says(0, "out had no room for its oldest");
    let [early, late] = Rows::faults(&sandbox, "out");
    assert!(late == 1000 && (1..5000).contains(&early), "{early}, {late}");
    assert!(stamped(&sandbox).is_empty());
}
