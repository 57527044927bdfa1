//! The further kinds of report, on recordings whose answers are known.

use std::collections::BTreeMap;

use perfcore_core::format::{AttrFlags, BranchSampleType, RecordKind, SampleType as S};
use perfcore_core::write::Builder;

use crate::support::{Sandbox, assert_has};
use crate::{MAIN, SPIN, WALK, builder_of, known_profile, report, sandbox_with};

const KERNEL: u16 = 1;

/// Adds a sample of the usual fields with a period of 100. `address` and `rest` are its other words.
fn add_sample(builder: &mut Builder, ip: u64, address: &[u64], rest: &[u64]) {
    builder.encode(|out, _, origin| {
        out.record(RecordKind::SAMPLE, KERNEL, &mut |out| {
            out.words([origin.id.unwrap(), ip])?;
            out.pair(origin.pid, origin.tid)?;
            out.words([&[origin.time.unwrap()], address].concat())?;
            out.pair(origin.cpu.unwrap(), 0)?;
            out.words([&[100], rest].concat())
        })
    });
}

/// Each sample has branches of a source, a target, whether it was mispredicted, and its cycles.
fn with_branches(samples: &[Vec<(u64, u64, bool, u64)>]) -> Sandbox {
    let mut attr = Builder::usual_attr(S::BRANCH_STACK);
    attr.branch_sample_type = BranchSampleType::ANY;
    let mut builder = builder_of(attr);
    for branches in samples {
        let words = branches.iter().flat_map(|&(from, to, missed, cycles)| {
            [from, to, cycles << 4 | if missed { 1 } else { 2 }]
        });
        add_sample(
            &mut builder,
            MAIN,
            &[],
            &Vec::from_iter([branches.len() as u64].into_iter().chain(words)),
        );
    }
    sandbox_with(&mut builder)
}

#[test]
fn fields_choose_the_columns_and_their_order_ranks_the_rows() {
    let sandbox = known_profile();
    let flat = |flags| report(&sandbox, &format!("--no-children -g none {flags}"));
    assert_eq!(flat("-F sample,sym,overhead"), ["3 [k] spin 85.00%", "1 [k] walk 15.00%"]);
    assert_eq!(
        flat("-F period,sym -s comm"),
        ["80 [k] spin app", "15 [k] walk worker", "5 [k] spin worker"]
    );
    assert_eq!(flat("-F +period -s comm"), ["80.00% 80 app", "20.00% 20 worker"]);
    assert_eq!(
        flat("-s sym,overhead,comm"),
        ["[k] spin 80.00% app", "[k] spin 5.00% worker", "[k] walk 15.00% worker"]
    );
    assert_eq!(report(&sandbox, "-g none -s overhead,comm"), report(&sandbox, "-g none -s comm"));
    assert_eq!(
        report(&sandbox, "-g none -F overhead_children,sym")[..2],
        ["100.00% [k] main", "85.00% [k] spin"]
    );
    sandbox.perfcore("report -F overhead,smy").assert_says(2, "--fields takes");
}

#[test]
fn a_hierarchy_sums_each_level() {
    let sandbox = known_profile();
    let text = sandbox
        .perfcore("report --kallsyms kallsyms -H -n -s sym,comm -g none --percent-limit 10")
        .ok();
    let lines: Vec<&str> =
        text.lines().skip_while(|it| !it.contains("Overhead")).map(str::trim_end).collect();
    let expected = [
        "#    Overhead       Samples  Symbol / Command",
        "# .........................  ................",
        "#",
        "    85.00%             3     [k] spin",
        "       80.00%             2     app",
        "    15.00%             1     [k] walk",
        "       15.00%             1     worker",
    ];
    assert_eq!(lines[..7], expected);
    let with_graphs = report(&sandbox, "-H -s comm,sym -g folded,0,caller,count --comms app,none");
    assert_eq!(with_graphs, ["80.00% app", "80.00% [k] spin", "1 main;walk;spin", "1 main;spin"]);
    sandbox.perfcore("report -H --html page.html").assert_says(2, "use --stdio");
}

#[test]
fn the_parent_is_the_innermost_function_that_matches() {
    let sandbox = known_profile();
    let by_parent = |flags| report(&sandbox, &format!("--no-children -g none -s parent {flags}"));
    assert_eq!(by_parent("-p ^(walk|main)$"), ["70.00% walk", "30.00% main"]);
    assert_eq!(by_parent("-p al"), ["70.00% walk", "30.00% [other]"]);
    assert_eq!(by_parent("-p al -x"), ["70.00% walk"]);
    sandbox.perfcore("report -p (").assert_says(2, "regular expression");
    with_branches(&[]).perfcore("report -p a --no-branch-stack").assert_says(1, "record with -g");
}

#[test]
fn a_call_graph_by_address_keeps_instructions_apart() {
    let sandbox = known_profile();
    let stacks = |key| {
        report(&sandbox, &format!("--no-children -s sym -S spin -g fo,0,caller,period,{key}"))
    };
    assert_eq!(stacks("address")[1..], ["55 main +16;walk +16;spin +16", "30 main +16;spin +20"]);
    assert_eq!(stacks("srcline")[1..], ["55 main;walk;spin", "30 main;spin"]);
}

#[test]
fn latency_divides_each_sample_by_the_threads_that_ran() {
    let mut attr = Builder::usual_attr(S(0));
    attr.flags |= AttrFlags::CONTEXT_SWITCH;
    let mut builder = builder_of(attr);
    let switch = |builder: &mut Builder, (tid, cpu), is_out: bool| {
        builder.thread(1, tid).origin.cpu = Some(cpu);
        let kind = (RecordKind::SWITCH, if is_out { 1 << 13 } else { 0 });
        builder.encode(|out, layout, origin| out.sideband(kind, layout, origin, &mut |_| Ok(())));
    };
    // 30 alone, with no switch before it. Then 120 on each of three CPUs, and 50 alone.
    builder.sample(30, &[MAIN]);
    [(2, 1), (3, 2)].into_iter().for_each(|place| switch(&mut builder, place, false));
    for (tid, cpu) in [(1, 0), (2, 1), (3, 2)] {
        builder.thread(1, tid).origin.cpu = Some(cpu);
        builder.sample(120, &[SPIN]);
    }
    [(1, 0), (2, 1)].into_iter().for_each(|place| switch(&mut builder, place, true));
    builder.thread(1, 3).origin.cpu = Some(2);
    let sandbox = sandbox_with(builder.sample(50, &[WALK]));
    let expected = ["60.00% 81.82% [k] spin", "25.00% 11.36% [k] walk", "15.00% 6.82% [k] main"];
    assert_eq!(report(&sandbox, "--latency -s sym"), expected);
    assert_eq!(report(&sandbox, "-F latency,parallelism"), ["60.00% 3", "40.00% 1"]);
    let json = sandbox.perfcore("report --latency --json -s parallelism").json();
    assert_eq!(json["events"][0]["rows"][1]["latency_percent"], 40.0);
    assert_eq!(report(&sandbox, "-s overhead,latency,sym")[0], "81.82% 60.00% [k] spin");
    assert_eq!(report(&sandbox, "-s latency,sym")[0], expected[0]);
    sandbox.write("again.data", sandbox.read("perf.data"));
    assert_eq!(report(&sandbox, "--latency -s sym -i perf.data -i again.data"), expected);
    sandbox.write("plain.data", known_profile().read("perf.data"));
    sandbox
        .perfcore("report --latency -i perf.data -i plain.data")
        .assert_says(1, "without --latency");
    known_profile().perfcore("report --latency").assert_says(1, "record with --latency");
}

#[test]
fn text_counts_branches_unless_told_not_to_and_json_only_if_asked() {
    let call = (MAIN, WALK, false, 3);
    let sandbox = with_branches(&[vec![call, (WALK + 1, SPIN, true, 0)], vec![call, call]]);
    let expected = [
        "75.00% app [kernel.kallsyms] [k] main [k] walk 3",
        "25.00% app [kernel.kallsyms] [k] walk [k] spin -",
    ];
    assert_eq!(report(&sandbox, ""), expected);
    assert_eq!(
        report(&sandbox, "-s mispredict,addr_from"),
        ["75.00% N [k] main+0x10", "25.00% Y [k] walk+0x11"]
    );
    assert_eq!(report(&sandbox, "--no-branch-stack -s sym"), ["100.00% [k] main"]);
    sandbox.write("plain.data", known_profile().read("perf.data"));
    assert_has(&sandbox.perfcore("report -i perf.data -i plain.data").ok(), "worker");
    let json = sandbox.perfcore("report --json").json();
    assert_eq!(json["events"][0]["period"], 200);
    assert_has(&json["warnings"].to_string(), "`report -b`");
    known_profile().perfcore("report -s sym_from").assert_says(1, "record with -b");
}

#[test]
fn each_row_of_branches_is_the_count_of_those_that_were_recorded() {
    let functions = [(MAIN, "main"), (WALK, "walk"), (SPIN, "spin")];
    for seed in 0..10 {
        let (mut random, mut expected) = (fastrand::Rng::with_seed(seed), BTreeMap::new());
        let mut samples = vec![Vec::new(); 30];
        for _ in 0..200 {
            let [from, to] = [(); 2].map(|()| functions[random.usize(..3)]);
            let (missed, cycles) = (random.bool(), random.u64(..3));
            samples[random.usize(..30)].push((
                from.0 + random.u64(..9),
                to.0 + random.u64(..9),
                missed,
                cycles,
            ));
            *expected
                .entry(format!(
                    "{:?} {:?} {:?} {cycles}",
                    from.1,
                    to.1,
                    if missed { "Y" } else { "N" }
                ))
                .or_insert(0) += 1;
        }
        let flags = "report --kallsyms kallsyms --json -s sym_from,sym_to,mispredict,cycles";
        let json = with_branches(&samples).perfcore(flags).json();
        let row = |it: &serde_json::Value| {
            let keys =
                ["symbol_from", "symbol_to", "mispredict", "cycles"].map(|key| it[key].to_string());
            (keys.join(" "), it["samples"].as_u64().unwrap())
        };
        assert_eq!(
            BTreeMap::from_iter(json["events"][0]["rows"].as_array().unwrap().iter().map(row)),
            expected
        );
    }
}

#[test]
fn accesses_to_memory_count_by_their_weight() {
    const L1_HIT: u64 = 2 | (2 | 8) << 5;
    const RAM_HIT: u64 = 2 | 2 << 5 | 13 << 33;
    let mut builder = builder_of(Builder::usual_attr(S::ADDR | S::WEIGHT | S::DATA_SRC));
    builder.map(0x5000, 0x1000, b"/lib/table");
    for (address, weight, source) in
        [(0x5008, 9, L1_HIT), (0x5008, 0, L1_HIT), (0x9000, 190, RAM_HIT)]
    {
        add_sample(&mut builder, SPIN, &[address], &[weight, source]);
    }
    let sandbox = sandbox_with(&mut builder);
    let expected = [
        "95.00% 1 RAM hit [.] 0x0000000000009000 [unknown]",
        "5.00% 2 L1 hit [.] 0x0000000000005008 table",
    ];
    assert_eq!(report(&sandbox, "--mem-mode -n -s mem,symbol_daddr,dso_daddr"), expected);
    assert_eq!(report(&sandbox, "-s mem"), ["66.67% L1 hit", "33.33% RAM hit"]);
    assert_has(&sandbox.perfcore("report --mem-mode").ok(), "# Total weight : 200\n");
    assert_has(&sandbox.perfcore("script -F data_src").ok(), "142 |OP LOAD|LVL L1 hit|SNP N/A|");
    known_profile().perfcore("report --mem-mode").assert_says(1, "record with -d -W");
}

#[test]
fn tasks_stand_below_their_parents() {
    let mut builder = builder_of(Builder::usual_attr(S(0)));
    builder.fork(5, 5).comm(b"a\nb", true).fork(5, 6).thread(1, 1).fork(3, 3);
    // Damage makes a circle of these two.
    builder.thread(8, 8).fork(9, 9).fork(8, 8);
    let text = sandbox_with(&mut builder).perfcore("report --tasks").ok();
    let expected = [
        "#      pid      tid     ppid  comm",
        "         1        1       -1 |app",
        "         3        3        1 | app",
        "         5        5        1 | a\\nb",
        "         5        6        5 |  a\\nb",
    ];
    assert_eq!((Vec::from_iter(text.lines().take(5)), text.lines().count()), (expected.into(), 7));
}

#[test]
fn an_event_with_no_samples_is_shown_on_request() {
    let mut builder = builder_of(Builder::usual_attr(S(0)));
    let sandbox =
        sandbox_with(builder.add_event(b"never", Builder::usual_attr(S(0))).sample(1, &[MAIN]));
    for flags in ["report", "report --stats"] {
        assert!(!sandbox.perfcore(flags).ok().contains("never"));
        assert_has(&sandbox.perfcore(&format!("{flags} --no-skip-empty")).ok(), "never");
    }
}

#[test]
fn each_sample_becomes_json_and_no_file_is_replaced_unasked() {
    let sandbox = known_profile();
    let convert = "data convert --kallsyms kallsyms --to-json out.json";
    sandbox.perfcore(convert).ok();
    let json: serde_json::Value = serde_json::from_slice(&sandbox.read("out.json")).unwrap();
    assert_eq!(
        (json["samples"].as_array().unwrap().len(), &json["headers"]["header-version"]),
        (4, &1.into())
    );
    let frame = |name, ip: u64| serde_json::json!({"ip": format!("{ip:#x}"), "symbol": name, "dso": "[kernel.kallsyms]"});
    assert_eq!(
        json["samples"][2]["callchain"],
        serde_json::json!([frame("walk", WALK), frame("main", MAIN)])
    );
    assert_eq!(
        (&json["samples"][2]["comm"], &json["samples"][2]["tid"]),
        (&"worker".into(), &2.into())
    );
    sandbox.perfcore(convert).assert_says(1, "out.json");
    sandbox.perfcore(&format!("{convert} --force")).ok();
    sandbox.perfcore("data convert -f --to-json perf.data").assert_says(1, "recording");
}
