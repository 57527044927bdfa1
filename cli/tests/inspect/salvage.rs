//! `check`, `repair` and `generate`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Sandbox, perf_is_6_1};
use crate::{SPIN, known_profile};

/// Has a broken header in its fifth last record, a short third last one, and half a last one.
fn damaged() -> (Sandbox, [usize; 3]) {
    let mut builder = known_profile();
    (0..5).for_each(|_| _ = builder.sample(1, &[SPIN]));
    let (sandbox, mut pipe) = (Sandbox::new(), builder.pipe().unwrap());
    let places = [5, 3, 1].map(|from_end| pipe.len() - 80 * from_end);
    pipe[places[0]..][..8].fill(0);
    pipe[places[1] + 56] = 200;
    sandbox.write("perf.data", &pipe[..places[2] + 40]);
    (sandbox, places)
}

#[test]
fn check_names_each_fault_with_its_offset() {
    let (sandbox, places) = damaged();
    let ran = sandbox.perfcore("check perf.data --json");
    let found: Value = serde_json::from_str(&ran.stdout).unwrap();
    let faults: Value = found["faults"]
        .as_array()
        .unwrap()
        .iter()
        .map(|fault| json!([fault["kind"], fault["offset"]]))
        .collect();
    assert_eq!(
        faults,
        json!([
            ["not_a_record", places[0]],
            ["malformed_record", places[1]],
            ["truncated", places[2]]
        ])
    );
    assert_eq!(
        (ran.status, &found["valid"], &found["samples"]),
        (Some(1), &json!(false), &json!(6))
    );
}

#[test]
fn a_fault_in_a_directory_names_its_own_file() {
    let (sandbox, mut builder) = (Sandbox::new(), known_profile());
    sandbox.write("run/data", builder.file().unwrap());
    (0..3).for_each(|_| _ = builder.sample(1, &[SPIN]));
    let pipe = builder.pipe().unwrap();
    let mut samples = pipe[pipe.len() - 3 * 80..].to_vec();
    sandbox.write("run/data.0", &samples);
    sandbox.write("run/data.10", &samples[..200]);
    samples[80 + 56] = 200;
    sandbox.write("run/data.7", &samples);

    let found: Value = serde_json::from_str(&sandbox.perfcore("check run --json").stdout).unwrap();
    let faults = found["faults"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(faults.map(|fault| json!([
            fault["kind"],
            fault["file"],
            fault["offset"]
        ]))),
        json!([["malformed_record", "run/data.7", 80], ["truncated", "run/data.10", 160]])
    );
    let warnings = sandbox.perfcore("report --stdio -i run").stderr;
    assert!(warnings.contains("run/data.7: dropped 1 malformed record at offset 80"), "{warnings}");
    assert!(warnings.contains("run/data.10: truncated at offset 160"), "{warnings}");
    assert!(sandbox.perfcore("report -D -i run").ok().contains("\n0xa0@run/data.0 "));
}

#[test]
fn repair_writes_a_valid_file_and_overwrites_nothing() {
    let (sandbox, _) = damaged();
    let before = sandbox.read("perf.data");
    sandbox.perfcore("repair perf.data").ok();
    assert_eq!(
        sandbox.perfcore("check perf.data.repaired").ok(),
        "perf.data.repaired: valid, with 6 whole samples\n"
    );
    assert_eq!(sandbox.perfcore("repair perf.data -o ./perf.data").status, Some(1));
    assert_eq!(sandbox.read("perf.data"), before);
}

pub fn generated(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    sandbox.perfcore(&format!("generate . {flags}")).json()["files"].as_array().unwrap().clone()
}

#[test]
#[cfg(feature = "zstd")]
fn generated_files_have_their_stated_totals() {
    let sandbox = Sandbox::new();
    let dialects = "perf-6.1,perf-7.2,directory,simpleperf,perfcore";
    for file in generated(&sandbox, &format!("-n 40 --damaged 0 --dialect {dialects}")) {
        let name = file["name"].as_str().unwrap();
        sandbox.perfcore(&format!("check {name}")).ok();
        let mut events =
            sandbox.perfcore(&format!("report --json -i {name}")).json()["events"].take();
        events
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|event| _ = event.as_object_mut().unwrap().remove("rows"));
        assert_eq!(events, file["events"], "{name}");
    }
}

/// The samples and the period of each event that has any, as Linux perf reads them.
fn perf_totals(sandbox: &Sandbox, name: &str) -> BTreeMap<String, (u64, u64)> {
    let text = sandbox
        .shell(&format!(
            "perf report --stdio --no-group --no-branch-stack -n --show-total-period --sort cpu -g none --no-children -i {name}"
        ))
        .ok();
    let (mut totals, mut event) = (BTreeMap::<_, (u64, u64)>::new(), "");
    for line in text.lines() {
        if line.starts_with("# Samples") {
            event = line.split('\'').nth(1).unwrap();
        } else if let [share, samples, period, _] = line.split_whitespace().collect::<Vec<_>>()[..]
            && share.ends_with('%')
        {
            let total = totals.entry(event.to_owned()).or_default();
            *total = (
                total.0 + samples.parse::<u64>().unwrap(),
                total.1 + period.parse::<u64>().unwrap(),
            );
        }
    }
    totals
}

#[test]
#[ignore = "needs perf"]
fn perf_finds_the_stated_totals_in_generated_files() {
    let sandbox = Sandbox::new();
    let dialects = if perf_is_6_1() { "" } else { ",perf-7.2" };
    let flags =
        format!("-n 100 --damaged 0 --dialect perf-6.1,directory,perf-6.1,perfcore{dialects}");
    for file in generated(&sandbox, &flags) {
        let events =
            file["events"].as_array().unwrap().iter().filter(|event| event["samples"] != 0);
        let total =
            |event: &Value| (event["samples"].as_u64().unwrap(), event["period"].as_u64().unwrap());
        let stated = events.map(|event| (event["name"].as_str().unwrap().to_owned(), total(event)));
        assert_eq!(
            perf_totals(&sandbox, file["name"].as_str().unwrap()),
            stated.collect(),
            "{file}"
        );
    }
}

#[test]
#[ignore = "needs events, perf"]
fn perf_reads_repaired_files() {
    let (sandbox, _) = damaged();
    sandbox.perfcore("repair perf.data -o mended").ok();
    assert_eq!(perf_totals(&sandbox, "mended"), [("cpu-clock".to_owned(), (6, 102))].into());

    sandbox
        .shell("perf record -q -o real -g --user-callchains -e cpu-clock:u -- sh -c 'seq 3000000 | sort >/dev/null'")
        .ok();
    let real = sandbox.read("real");
    sandbox.write("half", &real[..real.len() / 2]);
    sandbox.perfcore("repair half").ok();
    let saved =
        sandbox.perfcore("report --json -i half").json()["events"][0]["samples"].as_u64().unwrap();
    assert!(saved > 0);
    assert_eq!(perf_totals(&sandbox, "half.repaired")["cpu-clock:u"].0, saved);
}

#[test]
fn check_gives_json_for_an_empty_file_and_no_verdict_when_memory_runs_out() {
    let (sandbox, _) = damaged();
    sandbox.write("empty", "");
    let found: Value =
        serde_json::from_str(&sandbox.perfcore("check --json empty").stdout).unwrap();
    assert!(found["valid"] == false && found["error"].as_str().unwrap().contains("it is empty"));
    let ran = sandbox.perfcore("check --json --max-memory 1K");
    assert!(ran.stdout.is_empty() && ran.stderr.contains("out of memory"), "{ran:?}");
}

#[test]
#[ignore = "needs perf"]
fn perf_reads_the_repair_of_a_wrong_id_or_attribute() {
    let mut builder = known_profile();
    let attr = *builder.metadata.events()[0].attr();
    let file = builder.add_event(b"second", attr).file().unwrap();
    let word = |at: usize| u64::from_le_bytes(file[at..at + 8].try_into().unwrap()) as usize;
    let (second_attr, first_record) = (word(24) + word(16), word(40));
    let changes = [
        ("a mapping's ID", first_record + (word(first_record) >> 48) - 2, 0x55),
        ("the second event's sample_type", second_attr + 26, 0x01),
        ("its sample_id_all", second_attr + 42, 0x04),
    ];
    for (what, at, bits) in changes {
        let (sandbox, mut changed) = (Sandbox::new(), file.to_vec());
        changed[at] ^= bits;
        sandbox.write("perf.data", changed);
        assert_ne!(sandbox.shell("perf script").stdout.matches("cpu-clock").count(), 4, "{what}");
        sandbox.perfcore("repair perf.data -o mended").ok();
        assert_eq!(perf_totals(&sandbox, "mended")["cpu-clock"], (4, 100), "{what}");
    }
}
