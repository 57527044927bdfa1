//! Reports of a profile whose answers are known.

use serde_json::{Value, json};

use crate::{MAIN, SPIN, body, known_profile, sandbox_with};

fn report(flags: &str) -> String {
    sandbox_with(&mut known_profile()).perfcore(&format!("report --kallsyms kallsyms {flags}")).ok()
}

/// One field of each row, with its own and its total period.
fn rows(flags: &str, field: &str) -> Value {
    let report: Value = serde_json::from_str(&report(&format!("--json {flags}"))).unwrap();
    let rows = report["events"][0]["rows"].as_array().unwrap().iter();
    rows.map(|row| json!([row[field], row["period"], row["children_period"]])).collect()
}

#[test]
fn a_recursive_function_counts_once() {
    let expected = json!([
        ["main", 0, 95],
        ["spin", 80, 80],
        ["walk", 0, 50],
        ["parse", 15, 45],
        ["0x0000000000001234", 5, 5]
    ]);
    assert_eq!(rows("--sort sym", "sym"), expected);
}

#[test]
fn each_key_tells_rows_apart() {
    assert_eq!(rows("--sort comm", "comm"), json!([["app", 80, 80], ["worker", 20, 20]]));
    assert_eq!(rows("--sort pid", "pid"), json!([[1, 100, 100]]));
    assert_eq!(rows("--sort tid --no-children", "tid"), json!([[1, 80, null], [2, 20, null]]));
    assert_eq!(rows("--sort cpu", "cpu"), json!([[0, 80, 80], [1, 20, 20]]));
    assert_eq!(
        rows("--sort dso", "dso"),
        json!([["[kernel.kallsyms]", 95, 95], ["[unknown]", 5, 5]])
    );
}

#[test]
fn instructions_and_slices_of_time_are_keys_too() {
    assert_eq!(
        rows("--sort symoff --no-children", "symoff"),
        json!([["spin+0x10", 80, null], ["parse+0x10", 15, null], ["0x0000000000001234", 5, null]])
    );
    assert_eq!(rows("--sort time", "time"), json!([[1_000_000_000, 100, 100]]));
    let slices = "--sort time --time-quantum 5us";
    assert_eq!(rows(slices, "time"), json!([[1_000_000_000, 80, 80], [1_000_005_000, 20, 20]]));
    let text = report("--sort time,symoff --time-quantum 5us -q -g none --no-children");
    assert!(text.contains("  15.00%  1.000005  [k] parse+0x10"), "{text}");
}

#[test]
fn each_filter_narrows_the_rows() {
    for filter in ["--comms worker", "--tid 2", "-C 1", "--time 1.000005,", "--time 50%/2"] {
        assert_eq!(
            rows(&format!("--sort comm {filter}"), "comm"),
            json!([["worker", 20, 20]]),
            "{filter}"
        );
    }
    assert_eq!(
        rows("--sort sym -S parse,walk", "sym"),
        json!([["walk", 0, 50], ["parse", 15, 45]])
    );
    assert_eq!(rows("--sort comm -d [unknown]", "comm"), json!([["worker", 5, 5]]));
    assert_eq!(
        rows("--sort sym --percent-limit 60", "sym"),
        json!([["main", 0, 95], ["spin", 80, 80]])
    );
    assert_eq!(rows("--pid 9", "sym"), json!([]));
}

#[test]
fn percentages_are_of_all_samples_unless_relative() {
    let flags = "-q -g none --no-children --sort sym --comms worker -U";
    assert_eq!(body(&report(flags)), "    15.00%  [k] parse");
    assert_eq!(body(&report(&format!("{flags} --percentage relative"))), "   100.00%  [k] parse");
}

#[test]
fn columns_follow_their_flags() {
    let flags = "-g none --no-children --sort comm,sym -n --show-total-period --percent-limit 50";
    let text = report(flags);
    assert!(text.contains("# Overhead       Samples        Period  Command  Symbol"), "{text}");
    assert_eq!(body(&text), "    80.00%             2            80  app      [k] spin");
    assert_eq!(body(&report(&format!("{flags} -w 7,2,3,2,6"))), "   80.00%   2   80  ap  [k] sp");
    assert_eq!(
        body(&report(&format!("{flags} -t p"))),
        " 80.00% p 2          p 80         pa..    p[k] s.in"
    );
}

#[test]
fn graphs_have_each_style_and_order() {
    let graph =
        |style: &str| body(&report(&format!("--sort comm,sym -S main,spin --comms app {style}")));
    let callees = "
            |
            ---main
               |
               |--50.00%--walk
               |          walk
               |          spin
               |
                --30.00%--parse
                          spin
";
    assert!(graph("").starts_with(
        "    80.00%     0.00%  [k] main\n            |\n            |--50.00%--walk\n"
    ));
    assert!(graph("").ends_with(callees.trim_end()));
    assert_eq!(
        graph("--no-children -g folded"),
        "    80.00%  [k] spin\n50.00% spin;walk;walk;main\n30.00% spin;parse;main"
    );
    assert_eq!(
        graph("--no-children -g folded,40,caller,count"),
        "    80.00%  [k] spin\n1 main;walk;walk;spin"
    );
    assert!(graph("--no-children -g fractal").contains("|--62.50%--walk"));
    assert!(graph("--no-children -g fractal,50").ends_with(" --37.50%--[...]"));
    assert!(
        graph("--no-children -g flat")
            .ends_with("30.00%\n                spin\n                parse\n                main")
    );
}

#[test]
fn groups_share_a_table() {
    let mut builder = known_profile();
    let attr = *builder.metadata.events()[0].attr();
    builder.add_event(b"task-clock", attr).event = 1;
    builder.sample(7, &[SPIN]).metadata.set_leader(1, 0);
    let sandbox = sandbox_with(&mut builder);
    let report =
        |flag| sandbox.perfcore(&format!("report --sort comm --no-children -g none {flag}")).ok();
    assert_eq!(body(&report("")), "    80.00%   0.00%  app\n    20.00% 100.00%  worker");
    assert!(report("--no-group").contains("# Samples: 1  of event 'task-clock'"));
    assert_eq!(sandbox.perfcore("evlist -g").ok(), "{cpu-clock,task-clock}\n");
    assert_eq!(sandbox.perfcore("report --json").json()["events"][1]["period"], 7);
}

#[test]
fn callers_in_no_mapping_are_one_unknown_frame() {
    let sandbox = sandbox_with(known_profile().sample(450, &[SPIN, 1, 2]).sample(450, &[SPIN, 3]));
    let text =
        sandbox.perfcore("report --kallsyms kallsyms --sort sym -g folded --percent-limit 50").ok();
    assert!(
        body(&text).ends_with("90.00%     0.00%  [.] [unknown]\n90.00% [unknown];spin"),
        "{text}"
    );
}

#[test]
fn samples_before_a_threads_first_name_get_it() {
    let sandbox =
        sandbox_with(known_profile().thread(7, 7).sample(900, &[SPIN]).comm(b"late", false));
    assert_eq!(
        sandbox.perfcore("report --json --sort comm").json()["events"][0]["rows"][0]["comm"],
        "late"
    );
}

#[test]
fn any_thread_name_stays_text() {
    let sandbox =
        sandbox_with(known_profile().comm(b"a b,\"c\"\n\x1b[2J\xff", false).sample(900, &[SPIN]));
    for command in ["report", "script --show-task-events", "report -D"] {
        let text = sandbox.perfcore(command).ok();
        assert!(
            text.contains(r#"a b,"c"\n\x1b[2J\xff"#) && !text.contains('\x1b'),
            "{command}: {text}"
        );
    }
    let report = sandbox.perfcore("report --json --sort comm").json();
    assert_eq!(report["events"][0]["rows"][0]["comm"], "a b,\"c\"\n\x1b[2J\\xff");
}

#[test]
fn stats_header_and_dump_describe_the_records() {
    assert!(report("--stats").contains("          SAMPLE events:          4  (50.0%)\n"));
    assert!(report("--header").contains("# event : name = cpu-clock, , id = { 100 }, type = 1,"));
    assert!(
        report("-D")
            .contains("PERF_RECORD_SAMPLE(IP, 0x1): 1/2: 0xffffffff81000310 period: 15 addr: 0\n")
    );
}

#[test]
fn a_memory_limit_costs_detail_and_never_samples() {
    let (mut builder, mut random) = (known_profile(), fastrand::Rng::with_seed(1));
    builder.map(0x10_0000, 0x10_0000, b"/nowhere/big.so");
    for _ in 0..20_000 {
        builder.sample(1, &[(); 3].map(|()| random.u64(0x10_0001..0x20_0000)));
    }
    let sandbox = sandbox_with(&mut builder);
    let report = sandbox.perfcore("report --json --max-memory 1M").json();
    let rows = report["events"][0]["rows"].as_array().unwrap();
    assert_eq!(rows.iter().map(|row| row["samples"].as_u64().unwrap()).sum::<u64>(), 20_004);
    assert!(report["warnings"][0].as_str().unwrap().ends_with("samples to fit in --max-memory"));
    let failed = sandbox.perfcore("report --max-memory 1K");
    failed.assert_says(1, "raise --max-memory");
}

#[test]
fn relative_shares_of_callers_stay_within_the_whole() {
    assert!(
        body(&report("-q -g none --sort sym -S main,parse --percentage relative"))
            .starts_with("   100.00%     0.00%  [k] main")
    );
}

#[test]
fn a_fractal_counts_the_samples_that_end_in_its_trunk() {
    let sandbox = sandbox_with(
        known_profile().comm(b"solo", false).sample(3, &[MAIN]).sample(1, &[SPIN, MAIN]),
    );
    let text = sandbox.perfcore("report --kallsyms kallsyms --comms solo -g fractal").ok();
    assert!(text.contains("|--25.00%--spin") && text.contains(" --75.00%--[...]"), "{text}");
}

#[test]
fn a_missing_file_is_named_even_if_it_only_calls() {
    let sandbox = sandbox_with(
        known_profile().map(0x10_000, 0x1000, b"/nowhere/caller.so").sample(1, &[SPIN, 0x10_001]),
    );
    for command in ["report", "script"] {
        assert!(
            sandbox.perfcore(command).stderr.contains("/nowhere/caller.so: the file was not found")
        );
    }
}

#[test]
fn kallsyms_without_the_recorded_anchor_names_nothing() {
    let sandbox = sandbox_with(&mut known_profile());
    sandbox.write("kallsyms", crate::KALLSYMS.replace("T _text", "T other"));
    assert!(!sandbox.perfcore("report --kallsyms kallsyms").ok().contains("spin"));
}

#[test]
fn new_jit_code_replaces_any_number_of_old_functions() {
    let sandbox =
        sandbox_with(known_profile().map(0x10_000, 0x4000, b"//anon").sample(900, &[0x12_000]));
    let old: String =
        (0..100).map(|index| format!("{:x} 8 old\n", 0x10_100 + 16 * index)).collect();
    sandbox.write("tmp/perf-1.map", old + "10000 3000 new\n");
    assert_eq!(
        sandbox.perfcore("report --json --symfs .").json()["events"][0]["rows"][0]["sym"],
        "new"
    );
}

#[test]
fn no_name_starts_a_formula_among_separated_columns() {
    let mut builder = known_profile();
    builder.metadata.set_name(0, b"a,=1").unwrap();
    builder
        .fork(1, 3)
        .comm(b" \"=1;@2", false)
        .map(0x1000, 0x1000, b"/+x")
        .sample(900, &[0x1234, MAIN]);
    let sandbox = sandbox_with(&mut builder);
    sandbox.write("kallsyms", crate::KALLSYMS.replace("main", "-main"));
    let report = |flags| sandbox.perfcore(&format!("report --kallsyms kallsyms -t, {flags}")).ok();
    assert!(report("-s comm,dso -g none").contains(", \"'=1;'@2,'+x "));
    for flags in ["--header", "-s pid,sym -g flat", "-g folded", "-s comm,dso -d +x"] {
        let text = report(flags);
        let mut cells =
            text.split([',', ';', '\n']).map(|cell| cell.trim_start_matches([' ', '"']));
        assert!(!cells.any(|cell| cell.starts_with(['=', '+', '-', '@'])), "{text}");
    }
}
