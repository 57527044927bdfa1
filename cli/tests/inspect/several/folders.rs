//! Which files are read, and what is said of the others.

use super::{profile_at, rows};
use crate::support::{Sandbox, assert_has};

fn samples(sandbox: &Sandbox, files: &str) -> u64 {
    rows(sandbox, &format!("--sort comm -i {files}")).values().map(|row| row[0]).sum()
}

#[test]
fn what_is_no_recording_is_passed_over_and_said() {
    let (sandbox, file) = (Sandbox::new(), profile_at(1, b"app").file().unwrap());
    for name in ["a", "b", "a.old", "b.repaired", ".hidden", "deeper/c"] {
        sandbox.write(&format!("all/{name}"), &file);
    }
    sandbox
        .shell("cd all; echo text >log; : >empty; mkfifo fifo; ln -s nowhere link; ln a same")
        .ok();
    assert_eq!(samples(&sandbox, "all"), 4);
    for command in ["report --stdio -i all", "check all"] {
        let ran = sandbox.perfcore(command);
        ran.assert_says(0, "all/empty: passed over, with 3 more like it: it is no recording");
        for name in ["a.old", "b.repaired", ".hidden", "deeper"] {
            ran.assert_says(0, &format!("all/{name}: passed over: "));
        }
    }
    assert_eq!(samples(&sandbox, "all all/a ./all/b all/a.old all/deeper"), 8);
    sandbox
        .perfcore("report -i all/a all/fifo")
        .assert_says(1, "all/fifo: a pipe cannot be one of");
    sandbox.perfcore("report -i all/a -i -").assert_says(1, "save it to a file first");
    sandbox.perfcore("report -i all/a all/z").assert_says(1, "all/z: No such file");
    sandbox.perfcore("report -i all/log all/empty").assert_says(1, "all/empty: it is empty");
    sandbox.write("logs/log", "text");
    sandbox
        .perfcore("report -i logs")
        .assert_says(1, "logs: a folder, but not a recording, and none");
}

#[test]
fn each_damaged_file_is_named_and_the_rest_is_read() {
    let (sandbox, file) = (Sandbox::new(), profile_at(1, b"app").pipe().unwrap());
    sandbox.write("all/whole", &file);
    sandbox.write("all/cut1", &file[..file.len() - 8]);
    sandbox.write("all/cut2", &file[..file.len() - 16]);
    sandbox.write("all/headless", &file[..12]);
    assert_eq!(samples(&sandbox, "all"), 4);
    let (report, check) =
        (sandbox.perfcore("report --stdio -i all"), sandbox.perfcore("check all"));
    for part in ["all/cut1: truncated at", "all/cut2: truncated at", "all/headless: "] {
        report.assert_says(0, part);
        assert_has(&check.stdout, part);
    }
    assert_eq!(check.status, Some(1));
}

#[test]
fn a_thousand_files_need_few_descriptors() {
    let sandbox = Sandbox::new();
    for second in 1..=1100 {
        sandbox.write(&format!("all/{second}"), profile_at(second, b"app").file().unwrap());
    }
    let report = sandbox.shell("ulimit -n 32; perfcore report --json --sort comm -i all").json();
    assert_eq!(report["events"][0]["samples"], 2200);
}
