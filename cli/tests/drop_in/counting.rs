//! The flags of `stat` and `list` that programs give.

use crate::support::{Sandbox, assert_has, text};
use crate::{rows, with_program};

#[test]
#[ignore = "needs events"]
fn counts_go_to_a_descriptor_and_hooks_run_around_each_run() {
    let sandbox = Sandbox::new();
    let hooks = "--pre 'echo pre >>order' --post 'echo post >>order' --sync";
    let ran = sandbox.shell(&format!(
        "perfcore stat -r 2 --table {hooks} -e faults:u --log-fd 3 sh -c 'echo run >>order' 3>log"
    ));
    assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
    assert_eq!(text(&sandbox, "order"), "pre\nrun\npost\n".repeat(2));
    let log = text(&sandbox, "log");
    let listed = log.split_once("measurements:\n").unwrap().1.split_once("\n\n").unwrap().0;
    assert!(listed.lines().count() == 2 && listed.lines().all(|line| line.ends_with('#')), "{log}");

    sandbox.shell("perfcore stat --pre false touch ran").assert_says(1, "--pre failed");
    assert!(!sandbox.path("ran").exists());
    let ran = sandbox.shell("perfcore stat -e faults:u --post false true");
    ran.assert_says(1, "--post failed");
    assert_has(&ran.stderr, "faults:u");
    sandbox.shell("perfcore stat --log-fd 7 true").assert_says(2, "open for writing");
    sandbox.shell("perfcore stat --log-fd 3 true 3</dev/null").assert_says(2, "open for writing");
}

#[test]
#[ignore = "needs events, compiler"]
fn the_summary_is_the_sum_of_the_intervals() {
    let csv = with_program("").perfcore("stat -I 20 --summary -x, -e faults:u ./hot").stderr;
    let count = |row: &String| row.split(',').nth(1).unwrap().parse::<u64>().unwrap_or(0);
    let rows = rows(&csv);
    let (summary, intervals) = rows.split_last().unwrap();
    assert!(summary.starts_with("summary,") && count(summary) > 100, "{csv}");
    assert_eq!(count(summary), intervals.iter().map(count).sum::<u64>());
}

#[test]
#[ignore = "needs root, two-cpus"]
fn rows_follow_clusters_caches_and_nodes_live_and_from_a_file() {
    let sandbox = Sandbox::new();
    let write = |name: &str, text: &str| {
        sandbox.write(&format!("sys/devices/system/{name}"), format!("{text}\n"))
    };
    [("cpu/online", "0-1"), ("cpu/present", "0-1"), ("node/online", "0,2")]
        .iter()
        .for_each(|it| write(it.0, it.1));
    [("node/node0/cpulist", "1"), ("node/node2/cpulist", "0")]
        .iter()
        .for_each(|it| write(it.0, it.1));
    for cpu in ["0", "1"] {
        write(&format!("cpu/cpu{cpu}/topology/cluster_id"), &format!("1{cpu}"));
        for (index, level, cpus) in [(0, "1", cpu), (1, "2", "0-1")] {
            write(&format!("cpu/cpu{cpu}/cache/index{index}/level"), level);
            write(&format!("cpu/cpu{cpu}/cache/index{index}/shared_cpu_list"), cpus);
        }
    }
    let labels = |csv: &str| {
        Vec::from_iter(csv.lines().map(|row| Vec::from_iter(row.split(',').take(2)).join(",")))
    };
    let cases = [
        ("--per-cluster", &["S0-D0-CLS10,1", "S0-D0-CLS11,1"][..]),
        ("--per-cache", &["S0-D0-L2-ID0,2"]),
        ("--per-cache=L1", &["S0-D0-L1-ID0,1", "S0-D0-L1-ID1,1"]),
        ("--per-node", &["N0,1", "N2,1"]),
    ];
    for (flag, expected) in cases {
        let live = sandbox
            .shell(&format!("SYSFS_PATH=sys perfcore stat record -a -x, -e cs {flag} true"))
            .stderr;
        assert_eq!(labels(&live), expected);
        assert_eq!(sandbox.perfcore("stat report -x,").stderr, live);
        for (other, expected) in cases {
            assert_eq!(
                labels(&sandbox.perfcore(&format!("stat report -x, {other}")).stderr),
                expected
            );
        }
    }
    sandbox.perfcore("stat report --per-cache=L3").assert_says(1, "no such cache");
}

#[test]
#[ignore = "needs events"]
fn stored_readings_obey_the_filters_of_script() {
    let sandbox = Sandbox::new();
    sandbox.perfcore("stat record -e faults:u,task-clock:u true").ok();
    let lines = |flags| rows(&sandbox.perfcore(&format!("script {flags}")).ok());
    assert_eq!([lines("").len(), lines("--time 1000,").len(), lines("--tid 1").len()], [3, 1, 1]);
    assert!(matches!(&lines("-e faults")[..], [_, only] if only.ends_with(" faults:u")));
    let total = sandbox.perfcore("stat --summary -x, -e faults:u true").stderr;
    assert!(total.starts_with("         summary,"), "{total}");
}

#[test]
fn the_list_is_json_on_request() {
    let json = Sandbox::new().perfcore("list --json sw").json();
    let faults =
        json.as_array().unwrap().iter().find(|event| event["EventName"] == "page-faults").unwrap();
    assert_eq!((&faults["EventAlias"], &faults["Unit"]), (&"faults".into(), &"software".into()));
}
