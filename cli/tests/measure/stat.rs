//! Counts, against known answers and Linux perf.

use crate::support::{Sandbox, perf_is_6_1};
use crate::{AWAIT, assert_has, assert_near, counts, text, with_programs};

#[test]
#[ignore = "needs compiler, root, perf"]
fn page_faults_agree_with_perf() {
    let sandbox = with_programs(None);
    let faults = |tool: &str, flags: &str| {
        let ran = sandbox
            .shell(&format!("{tool} stat -x, -e faults {flags} sh -c './work fault 5000; true'"));
        counts(&ran.stderr, "faults")[0]
    };
    assert_near(faults("perfcore", ""), faults("perf", ""));
    assert_near(faults("perfcore", "-r 3"), 5100.0);
    assert!(faults("perfcore", "-i") < 500.0);
}

/// The text with every number as `9`, and no prefix to a rate.
fn shape(text: &str) -> String {
    let mut shape: Vec<char> =
        text.chars().map(|c| if c.is_ascii_digit() { '9' } else { c }).collect();
    shape.dedup_by(|next, last| next == last && matches!(last, '9' | ' '));
    String::from_iter(shape).replace("K/sec", "/sec").replace("M/sec", "/sec")
}

/// The words of a shape. A newer perf derives no metrics from the events that it is given, and has
/// other widths.
fn words_without_metrics(shape: &str) -> Vec<Vec<String>> {
    let metrics = ["# 9.9 CPUs utilized", "# 9.9 /sec", "9.9,CPUs utilized", "9.9,/sec"];
    let plain = metrics.iter().fold(shape.to_owned(), |text, metric| text.replace(metric, ""));
    let words = |line: &str| {
        line.split([' ', ',']).filter(|word| !word.is_empty()).map(String::from).collect()
    };
    plain.lines().map(words).collect()
}

#[test]
#[ignore = "needs root, perf"]
fn layouts_are_those_of_perf() {
    let (sandbox, is_exact) = (Sandbox::new(), perf_is_6_1());
    for layout in ["-x,", "--no-big-num"] {
        for flags in
            ["", "-aA", "-a --per-core", "-a --per-socket", "-C 0", "-a -I 5000", "-r 3 -x,"]
        {
            let [ours, theirs] = ["perfcore", "perf"].map(|tool| {
                let line = format!(
                    "LC_ALL=C {tool} stat {layout} {flags} -e cpu-clock,faults,cs -- sleep 0.01"
                );
                shape(&sandbox.shell(&line).stderr)
            });
            let words = [&ours, &theirs].map(|shape| words_without_metrics(shape));
            assert_eq!(words[0], words[1], "{layout} {flags}");
            assert!(ours == theirs || !is_exact, "{layout} {flags}:\n{ours}\n{theirs}");
        }
    }
    let keys = |tool| {
        let line = sandbox.shell(&format!("{tool} stat --json -r 2 -e task-clock true")).stderr;
        serde_json::from_str::<serde_json::Map<_, _>>(&line)
            .unwrap()
            .keys()
            .filter(|key| is_exact || !key.starts_with("metric-"))
            .cloned()
            .collect::<Vec<_>>()
    };
    assert_eq!(keys("perfcore"), keys("perf"));
}

/// The columns before the name, in each row of `faults` and `cpu-clock`.
fn values(csv: &str) -> Vec<&str> {
    let rows =
        csv.lines().filter_map(|line| line.split_once("faults").or(line.split_once("cpu-clock")));
    rows.map(|(before, _)| before.trim()).collect()
}

#[test]
#[ignore = "needs root, perf"]
fn each_reads_the_counts_that_the_other_stored() {
    let sandbox = Sandbox::new();
    for flags in [
        "",
        "-aA",
        "-a --per-core",
        "-a --per-die",
        "-a --per-socket",
        "-a -I 20",
        "-a --per-core -I 20",
    ] {
        for (writer, reader) in
            [("perfcore", "perf"), ("perf", "perfcore"), ("perfcore", "perfcore")]
        {
            let live = sandbox
                .shell(&format!(
                    "{writer} stat -x, record -o perf.data {flags} -e faults,cpu-clock sleep 0.05"
                ))
                .stderr;
            let grouping =
                if reader == "perf" && flags.contains("core") { "--per-core" } else { "" };
            let line = format!("{reader} stat -x, report {grouping} -i perf.data");
            let stored = sandbox.shell(&line).stderr;
            assert!(values(&live).len() >= 2, "{live}");
            assert_eq!(values(&stored), values(&live), "{writer} {flags}");
        }
    }
}

#[test]
#[ignore = "needs root, perf"]
fn perf_shows_true_rows_for_the_groupings_that_its_versions_number_differently() {
    let sandbox = Sandbox::new();
    for (flags, nearest) in [("-a --per-core", "-A"), ("-a --per-thread", "")] {
        let record = format!("perfcore stat record -x, {flags} -e faults sh -c 'sleep 0.05'");
        let live = sandbox.shell(&record).stderr;
        let ours = sandbox.perfcore(&format!("stat report -x, {nearest}")).stderr;
        let theirs = sandbox.shell("perf stat -x, report -i perf.data").stderr;
        if nearest.is_empty() {
            let count = |row: &&str| row.rsplit(',').nth(2).unwrap().parse::<f64>().unwrap();
            assert_eq!(values(&ours).len(), values(&live).len());
            assert_eq!(counts(&theirs, "faults"), [values(&live).iter().map(count).sum::<f64>()]);
        } else {
            assert_eq!(values(&theirs), values(&ours));
        }
    }
    let piped =
        "perfcore stat record --quiet -o - -e faults/name=mine/ true | perf stat -x, report -i -";
    assert_has(&sandbox.shell(piped).stderr, ",mine,");
}

#[test]
#[ignore = "needs root, perf"]
fn perfs_stored_counts_keep_their_threads_or_say_that_a_grouping_is_missing() {
    let sandbox = Sandbox::new();
    let replayed = |flags: &str| {
        let record = format!("perf stat record -o perf.data {flags} -e faults true 2>/dev/null");
        sandbox.shell(&format!("{record}; perfcore stat report -x,")).stderr
    };
    assert!(replayed("--per-thread -p $$").starts_with("sh-"));
    let newer = ["--per-cluster", "--per-cache"].into_iter().filter(|_| !perf_is_6_1());
    assert!(replayed("-a --per-node").starts_with("N0,"));
    for grouping in newer {
        let csv = replayed(&format!("-a {grouping}"));
        assert_has(&csv, "perf.data: the grouping that it was recorded with is not known");
        assert_eq!(counts(&csv, "faults").len(), 1, "{csv}");
    }
}

#[test]
#[ignore = "needs compiler, root"]
fn a_running_process_is_counted_by_thread_until_it_ends() {
    let sandbox = with_programs(None);
    sandbox.shell(&format!(
        "{AWAIT}; timeout 60 ./work threads & await '[ -f ready ]'
        perfcore stat --per-thread -x, -e task-clock -p $(cat /proc/$!/task/$!/children) -I 20 -o counts &
        await 'grep -qs task-clock counts'; touch go; wait $!"
    )).ok();
    assert_has(&text(&sandbox, "counts"), r#","a,""b""\n\xff-"#);
}

/// Two PMUs with the software PMU's number, whose "cycles" are page faults. Each has one CPU.
#[test]
#[ignore = "needs compiler, root, two-cpus"]
fn big_and_little_cores_each_get_an_event_and_a_sum() {
    let sandbox = with_programs(None);
    sandbox.write("sys/devices/system/cpu/online", "0-1\n");
    for (cpu, pmu) in ["big", "little"].into_iter().enumerate() {
        let files = [
            ("type", "1"),
            ("cpus", &cpu.to_string()),
            ("format/event", "config:0-15"),
            ("events/cpu_cycles", "event=2"),
        ];
        for (name, contents) in files {
            sandbox.write(&format!("sys/bus/event_source/devices/{pmu}/{name}"), contents);
        }
    }
    let work = "sh -c 'taskset -c 0 ./work fault 3000; taskset -c 1 ./work fault 1000'";
    let csv = sandbox
        .shell(&format!("SYSFS_PATH=sys perfcore stat record -a -x, -e cycles {work}"))
        .stderr;
    let [big, little, sum] =
        ["big/cycles/", "little/cycles/", "cycles"].map(|name| counts(&csv, name)[0]);
    assert!(big >= 3000.0 && little >= 1000.0 && sum == big + little, "{csv}");
    assert_eq!(sandbox.perfcore("stat report -x,").stderr, csv);

    sandbox.shell(&format!("SYSFS_PATH=sys perfcore record -e cycles -c 10 {work}")).ok();
    let report = sandbox.perfcore("report --json --sort comm").json();
    for (event, name, least) in [(0, "big/cycles/", 300), (1, "little/cycles/", 100)] {
        assert_eq!(report["events"][event]["name"], name);
        assert_eq!(report["events"][event]["rows"][0]["comm"], "work");
        assert!(
            (least..least + 100).contains(&report["events"][event]["samples"].as_u64().unwrap()),
            "{report}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn an_event_that_is_missing_is_not_a_zero() {
    let csv = Sandbox::new().perfcore("stat -x, -e {software/config=999/,faults} true").stderr;
    assert!(csv.starts_with("<not supported>,,software/config=999/,0,100.00,,\n"), "{csv}");
    assert!(counts(&csv, "faults")[0] > 0.0);
}

/// Writes `NAME=CONTENTS` for each word of `files`, in a folder of the made-up sysfs.
fn write_sysfs(sandbox: &Sandbox, folder: &str, files: &str) {
    for (name, contents) in files.split(' ').filter_map(|file| file.split_once('=')) {
        sandbox.write(&format!("sys/{folder}/{name}"), format!("{contents}\n"));
    }
}

/// Two memory controllers with the software PMU's number, whose `reads` are page faults.
fn with_uncore_pmus() -> Sandbox {
    let sandbox = Sandbox::new();
    for pmu in ["uncore_imc_0", "uncore_imc_1"] {
        let files = "type=1 cpumask=0 format/event=config:0-15 events/reads=event=2";
        write_sysfs(&sandbox, &format!("bus/event_source/devices/{pmu}"), files);
    }
    sandbox
}

#[test]
#[ignore = "needs root"]
fn each_uncore_pmu_is_scaled_by_its_own_times() {
    let sandbox = with_uncore_pmus();
    for name in ["reads", "uncore_imc/reads/", "imc/event=2/"] {
        let live =
            sandbox.shell(&format!("SYSFS_PATH=sys perfcore stat record -a -x, -e {name} true"));
        assert_eq!(sandbox.perfcore("stat report -x,").stderr, live.stderr);
        // Each now read 1,000 in half of the time. A STAT record is of type 76, and has 48 bytes.
        let mut file = sandbox.read("perf.data");
        let header = [&76u32.to_ne_bytes()[..], &[0; 2], &48u16.to_ne_bytes()].concat();
        for at in 0..file.len() {
            if file[at..].starts_with(&header) {
                file[at + 24..at + 48]
                    .copy_from_slice([1000u64, 100, 50].map(u64::to_ne_bytes).as_flattened());
            }
        }
        sandbox.write("perf.data", file);
        let csv = sandbox.perfcore("stat report -x,").stderr;
        assert!(csv.starts_with("2000,,uncore_imc_0/"), "{csv}");
        assert!(csv.ends_with(&format!("\n4000,,{name},100,50.00,,\n")), "{csv}");
    }
}

#[test]
#[ignore = "needs root, perf, two-cpus"]
fn perf_reads_an_event_that_only_some_cpus_count() {
    let sandbox = with_uncore_pmus();
    let record = "SYSFS_PATH=sys perfcore stat record -a --per-socket -x, -e imc/reads/ true";
    let count = |csv: String| csv.split(',').nth(2).unwrap().parse::<u64>().expect(&csv);
    let live = count(sandbox.shell(record).stderr);
    assert_eq!(count(sandbox.shell("perf stat -x, report -i perf.data").stderr), live);
}

#[test]
#[ignore = "needs root, two-cpus"]
fn cores_of_different_clusters_have_their_own_rows() {
    let sandbox = Sandbox::new();
    write_sysfs(&sandbox, "devices/system/cpu", "online=0-1");
    let rows = |csv: &str| Vec::from_iter(csv.lines().map(|line| line[..10].to_owned()));
    let record = |siblings: [&str; 2]| {
        for (cpu, siblings) in siblings.iter().enumerate() {
            let files = format!("physical_package_id=0 core_id=0 thread_siblings_list={siblings}");
            write_sysfs(&sandbox, &format!("devices/system/cpu/cpu{cpu}/topology"), &files);
        }
        let live =
            sandbox.shell("SYSFS_PATH=sys perfcore stat record -a --per-core -x, -e cs true");
        assert_eq!(sandbox.perfcore("stat report -x,").stderr, live.stderr);
        rows(&live.stderr)
    };
    assert_eq!(record(["0-1", "0-1"]), ["S0-D0-C0,2"]);
    let apart = record(["0", "1"]);
    assert_eq!(apart, ["S0-D0-C0,1", "S0-D0-C1,1"]);

    // perf stores the kernel's IDs, which follow the padded list of the last core.
    let mut file = sandbox.read("perf.data");
    let ids = [&b"1"[..], &[0; 63 + 8], &1u32.to_ne_bytes()].concat();
    let at = file.windows(ids.len()).rposition(|bytes| bytes == ids).unwrap() + ids.len();
    file[at - 4..at].fill(0);
    sandbox.write("perf.data", file);
    assert_eq!(rows(&sandbox.perfcore("stat report -x,").stderr), apart);
}

#[test]
#[ignore = "needs compiler, root, two-cpus"]
fn cache_events_reach_each_kind_of_core_on_older_kernels() {
    let sandbox = with_programs(None);
    sandbox.write("big_little.c", include_str!("programs/big_little.c"));
    sandbox.shell("cc -shared -fPIC big_little.c -o big_little.so").ok();
    write_sysfs(
        &sandbox,
        "bus/event_source/devices",
        "big/type=8 big/cpus=0 little/type=9 little/cpus=1",
    );
    let stat = |kernel: &str, flags: &str| {
        let work = "sh -c 'taskset -c 0 ./work fault 10000; taskset -c 1 ./work fault 30000'";
        let stat = format!("taskset -c 0 perfcore stat -x, {flags} {work}");
        sandbox.shell(&format!("{kernel} SYSFS_PATH=sys LD_PRELOAD=./big_little.so {stat}")).stderr
    };
    for kernel in ["KERNEL=5.10", "KERNEL=6.1"] {
        for events in ["-e LLC-loads,faults", "-e '{faults,LLC-loads}'"] {
            let csv = stat(kernel, &format!("--no-scale {events}"));
            assert_eq!(counts(&csv, "LLC-loads"), counts(&csv, "faults"), "{csv}");
            assert_near(counts(&csv, "little/LLC-loads/")[0], 30000.0);
        }
        // Time on the other kind of core is not made up for, with or without its counter.
        assert_near(counts(&stat(kernel, "-e LLC-loads"), "LLC-loads")[0], 40000.0);
        assert_near(counts(&stat(kernel, "-e little/LLC-loads/"), "little/LLC-loads/")[0], 30000.0);
        for flags in ["", "-a"] {
            let csv = stat(&format!("{kernel} ONLY_BIG=1"), &format!("{flags} -e LLC-loads"));
            assert_has(&csv, "\n<not supported>,,LLC-loads,");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn what_only_the_kernel_does_is_not_a_zero_without_it() {
    let sandbox = Sandbox::new();
    let events = "-e {cs,faults}:u,migrations:u,cgroup-switches:uh,cs:k,task-clock sleep 0.01";
    let csv = sandbox.perfcore(&format!("stat record -x, {events}")).stderr;
    for name in ["cs", "migrations:u", "cgroup-switches:uh"] {
        assert_has(&csv, &format!("<not supported>,,{name},0,100.00,,\n"));
    }
    assert!(counts(&csv, "faults")[0] > 0.0 && counts(&csv, "cs:k")[0] > 0.0, "{csv}");
    assert_eq!(counts(&sandbox.perfcore("stat report -x,").stderr, "cs:k"), counts(&csv, "cs:k"));
    assert_has(&sandbox.perfcore("stat -e cs:u true").stderr, "cannot be measured without it");
}

#[test]
#[ignore = "needs root, tracefs"]
fn without_the_kernel_only_tracepoints_of_system_calls_count() {
    let events = "sched:sched_process_exit:u,syscalls:sys_enter_exit_group:u";
    let csv = Sandbox::new().perfcore(&format!("stat -x, -e {events} true")).stderr;
    assert!(csv.starts_with("<not supported>,,sched:"), "{csv}");
    assert_eq!(counts(&csv, "syscalls:sys_enter_exit_group:u"), [1.0]);
}

#[test]
#[ignore = "needs root, perf"]
fn the_zero_that_perf_stores_for_switches_in_user_space_is_no_count() {
    let line = "perf stat record -o perf.data -e cs:u,duration_time true 2>/dev/null; perfcore stat report -x,";
    let csv = Sandbox::new().shell(line).stderr;
    assert!(csv.starts_with("<not supported>,,cs:u,") && !csv.contains("warning"), "{csv}");
    assert!(counts(&csv, "duration_time")[0] > 0.0);
}

#[test]
#[ignore = "needs root"]
fn no_name_starts_a_formula() {
    let line = r#"printf ' =1,@2' >/proc/$$/comm; perfcore stat -v -x, --per-thread -p $$ -e faults/name=+a/ true; true"#;
    let csv = Sandbox::new().shell(line).stderr;
    assert!(
        csv.starts_with("'+a: ") && csv.contains("\n\" '=1,'@2-") && csv.contains(",,'+a,"),
        "{csv}"
    );
}
