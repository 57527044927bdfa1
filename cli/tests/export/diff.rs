//! Comparisons of profiles whose answers are known.

use serde_json::json;

use crate::*;

/// So many samples in `walk`, `spin` and `main`.
fn profile(counts: [u64; 3]) -> Builder {
    let mut builder = empty_profile();
    for (count, stack) in counts.into_iter().zip([&[WALK, MAIN][..], &[SPIN, MAIN], &[MAIN]]) {
        (0..count).for_each(|_| _ = builder.sample(10, stack));
    }
    builder
}

fn compare(before: [u64; 3], after: [u64; 3]) -> Sandbox {
    let sandbox = sandbox_with(&mut profile(after));
    sandbox.write("perf.data.old", profile(before).file().unwrap());
    sandbox
}

fn diff(sandbox: &Sandbox, flags: &str) -> support::Ran {
    sandbox.perfcore(&format!("diff --kallsyms kallsyms {flags}"))
}

#[test]
fn the_table_has_perfs_layout_and_marks_noise() {
    let sandbox = compare([500, 490, 10], [800, 188, 12]);
    let expected = "\
# Event 'cpu-clock'
#
# Samples: 1000 -> 1000. Event count: 10000 -> 10000 (+0.00%, within noise)
# ~ marks a change that is within sampling noise
#
# Baseline  Delta Abs  Shared Object      Symbol
# ........  .........  .................  ........
#
    49.00%    -30.20%  [kernel.kallsyms]  [k] spin
    50.00%    +30.00%  [kernel.kallsyms]  [k] walk
     1.00%     +0.20%~ [kernel.kallsyms]  [k] main

";
    assert_eq!(diff(&sandbox, "").ok(), expected);
    assert_eq!(
        diff(&sandbox, "-q -t, -p -c ratio -s comm,sym -S walk,main --percentage relative").ok(),
        "98.04%,5000,1.600000,8000,app,[k] walk,no\n1.96%,100,1.200000,120,app,[k] main,yes\n\n"
    );
}

#[test]
fn json_has_both_sides_of_a_new_function() {
    let sandbox = compare([100, 0, 0], [100, 100, 0]);
    let expected = json!({
        "sym": "spin",
        "before": {"samples": 0, "period": 0, "percent": 0.0},
        "after": {"samples": 100, "period": 1000, "percent": 50.0},
        "growth": 100.0, "delta": 50.0, "noise": false, "failed": false
    });
    assert_eq!(diff(&sandbox, "--json -s sym -c delta").json()["events"][0]["rows"][0], expected);
    assert!(!diff(&sandbox, "--baseline-only").ok().contains("spin"));
}

#[test]
fn the_gate_fails_only_on_real_growth() {
    let cases = [
        ([800, 200, 0], "--fail-above 29", 1),
        ([800, 200, 0], "--fail-above 31", 0),
        ([520, 480, 0], "--fail-above 0", 0),
        // The share of `walk` grows only because `spin` got faster.
        ([500, 100, 0], "--fail-above 5", 0),
        ([750, 750, 0], "--fail-above 40", 0),
        ([750, 750, 0], "--fail-above 40% -c growth", 1),
        ([500, 500, 0], "--fail-above nan", 2),
    ];
    for (after, flags, status) in cases {
        let ran = diff(&compare([500, 500, 0], after), flags);
        assert_eq!(ran.status, Some(status), "{after:?} {flags}: {ran:?}");
        assert_eq!(ran.stderr.contains("is above the limit"), status == 1);
    }
}

#[test]
fn functions_match_across_addresses_suffixes_and_module_names() {
    let sandbox = Sandbox::new();
    let builds = [("a", "libz.so.1", 0x10, "pack.isra.0"), ("b", "libz.so.2", 0x80, "pack.cold")];
    let mut symbols = String::new();
    for ((name, module, offset, function), start) in
        builds.into_iter().zip([TEXT + 0x10000, TEXT + 0x20000])
    {
        let module = module.replace('.', "_");
        let mut builder = empty_profile();
        builder.map(start, 0x1000, format!("/{module}.ko").as_bytes()).sample(1, &[start + offset]);
        sandbox.write(name, builder.file().unwrap());
        symbols += &format!(
            "{:x} t {function}\t[{module}]\n{:x} t end\t[{module}]\n",
            start + offset,
            start + 0x100
        );
    }
    sandbox.write("kallsyms", kallsyms(["a", "b", "c", "d"]) + &symbols);
    assert_eq!(diff(&sandbox, "a b -q -t,").ok(), "100.00%,+0.00%,[libz_so_2],[k] pack,yes\n\n");
}

#[test]
fn the_flame_graph_tells_each_frames_change() {
    let sandbox = compare([500, 490, 10], [800, 188, 12]);
    diff(&sandbox, "--flamegraph out.svg").ok();
    let svg = String::from_utf8(sandbox.read("out.svg")).unwrap();
    let changes = [
        "+0.00 points from 100.00%, within noise",
        "-30.20 points from 49.00%</title><rect width=\"100%\" height=\"17\" rx=\"2\" fill=\"#5c9ce6\"",
        "+30.00 points from 50.00%</title><rect width=\"100%\" height=\"17\" rx=\"2\" fill=\"#f06a5a\"",
    ];
    changes.iter().for_each(|change| assert!(svg.contains(change), "{change}\n{svg}"));
}

#[test]
fn under_a_filter_the_heading_the_table_and_the_picture_agree() {
    let sandbox = compare([500, 250, 250], [800, 100, 100]);
    for (mode, of, before, change) in [
        ("absolute", "all samples", "50.00%", "+30.00"),
        ("relative", "these samples", "66.67%", "+22.22"),
    ] {
        let text =
            diff(&sandbox, &format!("-S walk,spin --percentage {mode} --flamegraph out.svg")).ok();
        assert!(
            text.contains("Samples: 750 -> 900. Event count: 7500 -> 9000 (+20.00%)"),
            "{text}"
        );
        assert!(text.contains(&format!(
            "# Only --symbols walk,spin. Percentages in the table are of {of}"
        )));
        assert!(
            text.contains(&format!("{before}    {change}%  [kernel.kallsyms]  [k] walk")),
            "{text}"
        );
        let svg = String::from_utf8(sandbox.read("out.svg")).unwrap();
        assert!(svg.contains(&format!("Only --symbols walk,spin. Percentages are of {of}")));
        assert!(svg.contains(&format!("{change} points from {before}")), "{svg}");
    }
    diff(&sandbox, "-S typo --flamegraph new.svg").assert_says(1, "no sample of either recording");
    assert!(!sandbox.path("new.svg").exists());
}

#[test]
fn recordings_that_cannot_be_compared_are_refused() {
    let sandbox = compare([0, 0, 0], [1, 0, 0]);
    sandbox.write("hostile.data", hostile_profile().file().unwrap());
    for (operands, why) in
        [("", "no samples"), ("hostile.data perf.data", "the same -e"), ("x y", "x: ")]
    {
        let ran = diff(&sandbox, operands);
        ran.assert_says(1, why);
    }
    let same = |flags| diff(&sandbox, &format!("hostile.data hostile.data -s comm {flags}"));
    assert_eq!(same("--json").json()["events"][0]["rows"][0]["comm"], HOSTILE_TEXT);
    assert!(!same("").ok().contains(['\r', '\t']));
}

#[test]
fn the_gate_fails_when_it_cannot_see() {
    let sandbox = compare([500, 500, 0], [500, 500, 0]);
    assert_eq!(diff(&sandbox, "--fail-above 5").status, Some(0));
    assert_eq!(diff(&sandbox, "--fail-above 5 -S typo").status, Some(1));
    let whole = sandbox.read("perf.data");
    sandbox.write("perf.data", &whole[..whole.len() * 9 / 10]);
    let ran = diff(&sandbox, "--fail-above 5");
    ran.assert_says(1, "truncated");
}

#[test]
fn no_name_starts_a_formula_and_changes_stay_numbers() {
    let sandbox = Sandbox::new();
    for (file, periods) in [("perf.data.old", [3, 1]), ("perf.data", [1, 3])] {
        let mut builder = empty_profile();
        builder.metadata.set_name(0, b"a,=1").unwrap();
        builder
            .sample(periods[1], &[MAIN])
            .fork(1, 2)
            .comm(b"-1;@2", false)
            .sample(periods[0], &[MAIN]);
        sandbox.write(file, builder.file().unwrap());
    }
    let text = sandbox.perfcore("diff -t, -s comm").ok();
    assert!(text.starts_with("# Event 'a,'=1'\n"), "{text}");
    assert!(text.contains("\n75.00%,-50.00%,'-1;'@2,yes\n"), "{text}");
}

/// A process with samples at these offsets in its generated code, and a perf map of that.
fn write_generated(sandbox: &Sandbox, pid: u32, map: &str, offsets: &[u64]) {
    let mut builder = empty_profile();
    builder.fork(pid, pid).map(0x1000, 0x1000, b"//anon");
    offsets.iter().cycle().take(600).for_each(|at| _ = builder.sample(10, &[0x1000 + at]));
    sandbox.write(&pid.to_string(), builder.file().unwrap());
    sandbox.write(&format!("perf-{pid}.map"), map);
}

#[test]
fn generated_code_matches_across_processes() {
    let sandbox = Sandbox::new();
    // Too few functions are shared for the modules to pass as one that was renamed.
    write_generated(&sandbox, 7, "1000 10 hot\n1010 10 a\n1020 10 b\n", &[0, 0, 0, 16, 32, 99]);
    write_generated(&sandbox, 8, "1020 10 hot\n1010 10 c\n1000 10 d\n", &[32, 32, 32, 16, 0, 99]);
    let found = sandbox.perfcore("diff 7 8 --symfs . --json --flamegraph graph.svg").json();
    let rows = found["events"][0]["rows"].as_array().unwrap();
    assert!(rows.len() == 6 && rows.iter().all(|row| row["dso"] == "[JIT]"), "{found:#}");
    assert_eq!(rows.iter().find(|row| row["sym"] == "hot").unwrap()["delta"], 0.0);
    let graph = String::from_utf8(sandbox.read("graph.svg")).unwrap();
    assert!(graph.contains("no name, in [JIT]") && !graph.contains("[JIT] tid"));
}

#[test]
fn the_copies_of_a_generated_function_are_one_row() {
    let sandbox = Sandbox::new();
    write_generated(&sandbox, 7, "1000 10 hot\n1020 10 hot\n", &[4, 36]);
    for (key, name) in [("sym", "hot"), ("symoff", "hot+0x4")] {
        let text = sandbox.perfcore(&format!("report -i 7 --symfs . -q -g none -s {key}")).ok();
        let rows = Vec::from_iter(text.lines().filter(|row| !row.is_empty()));
        assert!(matches!(rows[..], [row] if row.trim_end().ends_with(name)), "{text}");
    }
}
