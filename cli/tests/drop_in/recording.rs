//! The flags of `record` that programs give, on a real kernel.

use crate::support::{Guest, Sandbox, assert_has};
use crate::{address, rows, with_program};

#[test]
#[ignore = "needs events, compiler"]
fn cycles_are_sampled_on_any_machine_and_a_stand_in_is_said() {
    let sandbox = with_program("");
    let ran = sandbox.shell("perfcore record '-F 999' -z=3 -k 1 -e cycles:u ./hot");
    let name = sandbox.perfcore("evlist -F").ok();
    let expected =
        if ran.stderr.contains("cpu-clock is sampled instead") { "cpu-clock" } else { "cycles" };
    // A hybrid processor has it once for each kind of core.
    assert!(
        name.lines().any(|line| line.contains(expected) && line.ends_with("u: sample_freq=999")),
        "{name}{ran:?}"
    );
    assert_has(&sandbox.perfcore("report -s sym").ok(), "[.] hot");
}

#[test]
#[ignore = "needs events, compiler"]
fn times_are_those_of_the_chosen_clock() {
    let sandbox = with_program("");
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let before = now();
    let times = sandbox.shell("perfcore record -e cpu-clock:u --clockid=CLOCK_REALTIME ./hot; perfcore script -F time").ok();
    let first: f64 = rows(&times)[0].trim_end_matches(':').parse().unwrap();
    assert!((before - 60.0..now() + 60.0).contains(&first), "{first}");
    sandbox.perfcore("record -k sundial true").assert_says(2, "monotonic_raw");
}

#[test]
#[ignore = "needs events, compiler, perf"]
fn registers_and_further_fields_survive_unwinding_and_perf_reads_them() {
    let sandbox = with_program("");
    let counter = if cfg!(target_arch = "x86_64") { "IP" } else { "pc" };
    for (flags, field) in [
        ("-I", "iregs"),
        (&*format!("--user-regs={counter} -g"), "uregs"),
        ("-I -d -W --call-graph dwarf", "iregs"),
    ] {
        sandbox.perfcore(&format!("record -e cpu-clock:u {flags} ./hot")).ok();
        for tool in ["perfcore", "perf"] {
            let lines = rows(&sandbox.shell(&format!("{tool} script -G -F ip,{field}")).ok());
            let has_own_address = |line: &String| {
                line.contains(&format!("{counter}:0x{}", line.split(' ').next().unwrap()))
            };
            assert!(
                lines.len() > 20 && lines.iter().all(has_own_address),
                "{tool} {flags}: {:?}",
                lines.first()
            );
        }
    }
    assert_has(&sandbox.perfcore("export --format folded").ok(), "main;mid;hot");
    sandbox.perfcore("record -e cpu-clock:u -F 500 --user-regs --call-graph dwarf ./hot").ok();
    assert_has(&sandbox.shell("perf script --no-inline -F ip,sym").ok(), " main\n");
    sandbox.perfcore("record -I? true").assert_says(2, "available registers: ");
}

#[test]
#[ignore = "needs events, compiler"]
fn the_data_of_a_running_process_has_its_mappings() {
    let sandbox = with_program("");
    let line = "./hot go & until [ -e ready ]; do sleep 0.01; done
        perfcore record -d -e page-faults:u -c 1 -p $! -- sh -c \"touch go; while kill -0 $! && ! grep -q zombie /proc/$!/status; do sleep 0.01; done\"";
    sandbox.shell(line).ok();
    let json = sandbox.perfcore("report --json --mem-mode -s sym,dso_daddr").json();
    let hottest = &json["events"][0]["rows"][0];
    assert_eq!([&hottest["sym"], &hottest["dso_daddr"]], ["main", "anon"], "{json}");
    assert_eq!(hottest["samples"], 100);
}

#[test]
#[ignore = "needs events, compiler"]
fn a_breakpoint_counts_and_samples_each_write() {
    let sandbox = with_program("-no-pie");
    let counter = address(&sandbox, "counter");
    let csv = sandbox
        .perfcore(&format!("stat -x, -e mem:{counter:#x}/4:w:u,mem:{counter}:u,faults:u ./hot"))
        .stderr;
    assert_eq!(
        Vec::from_iter(csv.lines().take(2).map(|row| row.split(',').next().unwrap())),
        ["1000"; 2],
        "{csv}"
    );
    sandbox.perfcore(&format!("record -d -e mem:{counter:#x}/4:w/period=10/u ./hot")).ok();
    assert_eq!(rows(&sandbox.perfcore("script -F addr").ok()), vec![format!("{counter:x}"); 100]);
    sandbox.perfcore("stat -e mem:0x10/9 true").assert_says(2, "from 1 to 8");
}

#[test]
#[ignore = "needs events, compiler"]
fn an_event_has_its_own_depth_and_graphs_have_lines() {
    let sandbox = with_program("-O0");
    sandbox.perfcore("record -e cpu-clock/max-stack=2/u -e task-clock:u -g ./hot").ok();
    let stacks = |event| {
        sandbox
            .perfcore(&format!(
                "report -e {event} --no-children -s sym -g folded,50,caller,srcline"
            ))
            .ok()
    };
    assert_has(&stacks("cpu-clock/max-stack=2/u"), "% mid hot.c:15;hot hot.c:11\n");
    assert_has(&stacks("task-clock:u"), ";main hot.c:29;mid hot.c:15;hot hot.c:11\n");
}

#[test]
#[ignore = "needs root, compiler, perf"]
fn threads_priority_and_attributes_are_as_asked() {
    let sandbox = with_program("");
    let record =
        |flags| sandbox.shell(&format!("perfcore record -e cpu-clock {flags} sh -c './hot; true'"));
    assert_has(&record("-vv").stderr, "\n  sample_type                      IP|TID|TIME|PERIOD\n");
    assert_has(&sandbox.perfcore("report -s comm").ok(), "hot");
    record("--per-thread").ok();
    assert!(!sandbox.perfcore("report -s comm").ok().contains("hot"));
    record("-s").ok();
    assert_has(&sandbox.shell("perf report --stats").ok(), "READ events");
    record("--latency").ok();
    assert_has(&sandbox.perfcore("report --latency").ok(), "#  Latency  Overhead");
    // Some containers refuse a real-time priority even to root.
    let ran = sandbox
        .shell("perfcore record -q -r 7 sh -c 'cut -d\" \" -f40 /proc/$PPID/stat /proc/$$/stat'");
    match sandbox.shell("chrt -f 7 true").status {
        Some(0) => assert_eq!(ran.ok(), "7\n0\n"),
        _ => ran.assert_says(1, "real-time priority"),
    }
}

#[test]
#[ignore = "needs arm64-guest"]
fn a_real_pmu_keeps_its_cycles_and_says_that_it_has_no_branches() {
    let line = "./perfcore record -I --user-regs=pc -e cycles:u ls; ./perfcore evlist; ! ./perfcore record -b ls";
    let ran = Sandbox::new().in_guest(Guest::Arm64, line);
    let said = ran.stderr.clone() + &ran.ok();
    assert_has(&said, "cycles:u\n");
    assert_has(&said, "keeps no such branch records");
    assert!(!said.contains("cpu-clock"), "{said}");
}

#[test]
#[ignore = "needs events, compiler, perf"]
fn inject_adds_build_ids_through_files_and_pipes_but_not_those_of_another_build() {
    let sandbox = with_program("");
    let id = sandbox.perfcore("buildid-list -i hot").ok();
    sandbox.shell("perf record -e cpu-clock:u -g --no-buildid-mmap -B -o bare.data ./hot || perf record -e cpu-clock:u -g -B -o bare.data ./hot").ok();
    let listed = |line: &str| {
        sandbox.shell(&format!("{line}; perf buildid-list -i out.data --with-hits")).ok()
    };
    assert!(!sandbox.perfcore("buildid-list -i bare.data").ok().contains(id.trim()));
    assert_has(&listed("perfcore inject -b -i bare.data -o out.data"), id.trim());
    let script = |name| sandbox.perfcore(&format!("script -i {name}")).ok();
    assert_eq!(script("out.data"), script("bare.data"));
    sandbox.shell("cat bare.data | perfcore inject -b | perfcore inject -o piped.data").ok();
    assert_eq!(script("piped.data"), script("bare.data"));
    assert_has(&sandbox.perfcore("buildid-list -i piped.data").ok(), id.trim());
    assert_has(
        &sandbox.shell("perfcore inject -i bare.data | perf report -i - --stdio -g none").ok(),
        "[.] hot",
    );

    sandbox
        .shell("gcc -O2 -o new hot.c; mv new hot; perfcore inject -b -i bare.data -o out.data")
        .ok();
    assert!(!sandbox.perfcore("buildid-list -i out.data").ok().contains("/hot\n"));
}
