//! The further reports, beside those of Linux perf on public recordings.

use std::collections::BTreeMap;

use crate::support::{Sandbox, corpus, perf_is_6_1};
use crate::{rows, with_program};

/// For each row of a table with `-n`, its keys and its samples. Neither tool finds a binary.
fn counts(sandbox: &Sandbox, tool: &str, flags: &str) -> BTreeMap<String, u64> {
    let line = format!(
        "mkdir -p none; {tool} report --stdio -f -n -g none --no-children --symfs none --kallsyms /dev/null {flags}"
    );
    let mut counts = BTreeMap::new();
    for row in rows(&sandbox.shell(&line).ok()) {
        let (samples, keys) = row.split_once(' ').unwrap().1.split_once(' ').unwrap();
        // An empty slot of the branch buffer is at 0. perf gives that to the hypervisor or the kernel.
        let empty = ["[H] 0000000000000000", "[k] 0000000000000000"];
        let keys =
            empty.iter().fold(keys.replace("[unknown]", "[kernel.kallsyms]"), |keys, slot| {
                keys.replace(slot, "[.] 0x0000000000000000")
            });
        // It also shows cycles from 32,768 up as negative.
        let unsigned = |word: &str| {
            word.parse::<i16>().map_or(word.into(), |it| it.cast_unsigned().to_string())
        };
        // After the seven words of a row with functions, perf 7.2 adds columns that were not asked for.
        let words = keys.split(' ').take(if flags.contains("symbol") { 7 } else { 99 });
        let keys = Vec::from_iter(words.map(unsigned)).join(" ");
        *counts.entry(keys).or_default() += samples.parse::<u64>().unwrap();
    }
    counts
}

#[test]
#[ignore = "needs corpus, perf"]
fn branches_are_those_that_perf_counts() {
    let sandbox = Sandbox::new();
    for name in [
        "quipper/perf.data.branch-4.14",
        "quipper/perf.data.branch_stack_spec",
        "quipper/perf.data.branch_stack_hw_index",
        "quipper/perf.data.raw_callgraph_branch-3.4",
        "simpleperf/perf_b.data",
        "autofdo/perf-kernel.data",
    ] {
        for keys in ["dso_from,dso_to,cycles", "symbol_from,symbol_to,mispredict,abort,in_tx"] {
            // perf 6.1 crashes on the functions of this one.
            if perf_is_6_1() && name.ends_with("4.14") && keys.starts_with("symbol") {
                continue;
            }
            let flags = format!(
                "-i {} -b -w 9,12,50,50 -s {keys}",
                corpus::path(&format!("files/{name}")).display()
            );
            let [ours, perfs] = ["perfcore", "perf"].map(|tool| counts(&sandbox, tool, &flags));
            let differing =
                Vec::from_iter(perfs.iter().filter(|it| ours.get(it.0) != Some(it.1)).take(5));
            assert!(!ours.is_empty() && ours == perfs, "{flags}: {differing:?}");
        }
    }
}

#[test]
#[ignore = "needs corpus, perf"]
fn accesses_to_memory_are_those_that_perf_decodes() {
    let sandbox = Sandbox::new();
    let file = corpus::path("files/quipper/perf.data.weight_struct");
    // perf 6.1 says the level twice, as in "L1 or L1 hit".
    let level = if perf_is_6_1() { "" } else { "mem," };
    let keys = format!("local_weight,{level}dso,snoop,tlb,locked,blocked,local_ins_lat");
    let table = |tool| {
        let line =
            format!("{tool} report --stdio -f -n --mem-mode -s {keys} -i {}", file.display());
        let mut table = rows(&sandbox.shell(&line).ok());
        table.sort();
        table
    };
    assert_eq!(table("perfcore").len(), 14);
    assert_eq!(table("perfcore"), table("perf"));
    let decoded = |tool| {
        let text =
            sandbox.shell(&format!("{tool} script -f -F data_src -i {}", file.display())).ok();
        let is_compared = |part: &&str| !level.is_empty() || !part.starts_with("LVL");
        Vec::from_iter(
            rows(&text).iter().map(|row| String::from_iter(row.split('|').filter(is_compared))),
        )
    };
    assert_eq!(decoded("perfcore"), decoded("perf"));
}

#[test]
#[ignore = "needs compiler, events, perf"]
fn topology_parents_counts_and_json_are_as_in_perf() {
    let sandbox = with_program("");
    sandbox.shell("perfcore record -e cpu-clock:u -g ./hot; perfcore stat record -e faults,cs:k -o counts.data ./hot").ok();
    let both =
        |line: &str| ["perfcore", "perf"].map(|tool| sandbox.shell(&format!("{tool} {line}")).ok());
    let [ours, perfs] = both("report --header-only -I | grep -E '^# (sibling|CPU |node| L[0-9])'");
    assert!(ours.contains("# CPU 0: Core ID") && ours == perfs, "{ours}{perfs}");
    for line in [
        "report --stdio --no-children -g none -s parent -p '^mi'",
        "script -i counts.data | grep faults",
    ] {
        let [ours, perfs] = both(line).map(|text| rows(&text));
        assert!(!ours.is_empty() && ours == perfs, "{ours:?} {perfs:?}");
    }
    let [ours, perfs] =
        both("data convert --force --to-json out.json >&2; cat out.json").map(|text| {
            let json: serde_json::Value = serde_json::from_str(&text).unwrap();
            let samples = json["samples"].as_array().unwrap().iter();
            let in_hot = samples.filter(|sample| sample["callchain"][0]["symbol"] == "hot");
            let facts = in_hot.map(|it| {
                [&it["timestamp"], &it["tid"], &it["comm"], &it["callchain"][0]].map(Clone::clone)
            });
            (Vec::from_iter(facts), json["headers"]["cmdline"].clone())
        });
    assert!(!ours.0.is_empty() && ours == perfs);
}

#[test]
#[ignore = "needs root, perf"]
fn kallsyms_finds_what_perf_does() {
    let sandbox = Sandbox::new();
    let [ours, perfs] = ["perfcore", "perf"]
        .map(|tool| sandbox.shell(&format!("{tool} kallsyms schedule no_such_thing")).ok());
    assert_eq!(ours, perfs);
}

#[test]
#[ignore = "needs corpus"]
fn a_copy_by_inject_has_all_that_its_original_shows() {
    let (sandbox, mut copied) = (Sandbox::new(), 0);
    let is_small = |path: &std::path::PathBuf| path.metadata().unwrap().len() < 300_000;
    for path in corpus::recordings().into_iter().filter(is_small) {
        let script = |name: &str| sandbox.perfcore(&format!("script -i {name}")).stdout;
        let (name, inject) =
            (path.to_str().unwrap(), format!("perfcore inject -b -i {}", path.display()));
        for line in [format!("{inject} -o copy"), format!("{inject} | cat >copy; test -s copy")] {
            if sandbox.shell(&line).status == Some(0) {
                assert!(script("copy") == script(name), "{line}");
                copied += 1;
            }
        }
    }
    assert!(copied > 60, "{copied}");
}
