//! DuckDB and Spark read a folder, with the statements in docs/fleet.md.

use perfcore_core::BuildId;
use perfcore_core::format::{BuildIdEntry, CpuMode, Feature};
use serde_json::json;

use crate::databases::sql_blocks;
use crate::fleet::{MIDNIGHT, SECOND, Totals, dated, dump, reported};
use crate::support::scheduler::Scheduler;
use crate::support::{run, workspace};
use crate::*;

const BUILDS: [u64; 2] = [0x5e1f_0c7a_9b3d_2e41, 0xc4a8_d06b_17f3_e592];

/// The manual's statements: a view for each engine, three queries, and the view with no repeats.
fn documented() -> [&'static str; 6] {
    sql_blocks(include_str!("../../../docs/fleet.md")).try_into().unwrap()
}

/// Checks the rows that each statement gives in both engines. `None` takes any.
fn check(sandbox: &Sandbox, statements: &[(&str, Option<Vec<String>>)]) {
    let [duckdb, spark, ..] = documented();
    let plain = &duckdb.replace("')", "', hive_partitioning = false)");
    for (engine, view) in [("duckdb", duckdb), ("duckdb", plain), ("spark", spark)] {
        let has_path = |text: &str| view != plain || !text.contains("day");
        let statements = Vec::from_iter(statements.iter().filter(|(text, _)| has_path(text)));
        let texts = Vec::from_iter([view].into_iter().chain(statements.iter().map(|it| it.0)));
        sandbox.write("statements", json!(texts).to_string());
        let mut command = sandbox.command("timeout");
        command.arg("900").arg(workspace().join("tools/fleet-python"));
        command.arg(workspace().join("cli/tests/export/engines.py"));
        // That is where the engines were installed.
        command.env("HOME", std::env::var_os("HOME").unwrap());
        run(command.args([engine, "statements", "results"])).ok();
        let results: Vec<Vec<String>> = serde_json::from_slice(&sandbox.read("results")).unwrap();
        assert_eq!(results.len(), texts.len());
        for ((text, expected), rows) in statements.into_iter().zip(&results[1..]) {
            assert_eq!(rows, expected.as_ref().unwrap_or(rows), "{view}\n{text}");
        }
    }
}

fn rows(rows: &[&str]) -> Option<Vec<String>> {
    Some(rows.iter().map(|&row| row.to_owned()).collect())
}

/// Ten recordings on each of 100 devices, five of each build. The later build spends 30% in `walk`
/// where the earlier spent 10%, and one device spends all its time in `main`.
fn recording(device: u64, number: u64) -> Builder {
    let mut builder = dated(empty_profile(), MIDNIGHT + number * 30_000 * SECOND);
    let build = usize::from(number >= 5);
    let id = BuildId::new(&BUILDS[build].to_be_bytes()).unwrap();
    let entry = BuildIdEntry::new(id, b"/no/app", CpuMode::User);
    builder.metadata.encode_feature(Feature::BUILD_ID, &mut |_, out| out.build_id(&entry)).unwrap();
    builder.fork(2, 2 + (device * 10 + number) as u32).map(0x1000, 0x1000, b"/no/app");
    for index in 0..10 {
        let usual = if index < [1, 3][build] { WALK } else { SPIN };
        builder.sample(1000, &[if device == 42 { MAIN } else { usual }, MAIN, 0x1234]);
    }
    builder.add_event(b"page-faults", Builder::usual_attr(SampleType::CALLCHAIN)).event = 1;
    builder.sample(1 + device * number, &[0x1234]);
    builder
}

#[test]
#[ignore = "needs engines"]
fn a_thousand_recordings_give_the_totals_of_their_reports() {
    let (sandbox, mut totals) = (sandbox_with(&mut empty_profile()), Vec::new());
    for device in 0..100 {
        let (mut inputs, mut sums) = (String::new(), Totals::new());
        for number in 0..10 {
            sandbox.write(&number.to_string(), recording(device, number).file().unwrap());
            reported(&sandbox, &format!("--kallsyms kallsyms -i {number}"), &mut sums);
            inputs += &format!(" -i {number}");
        }
        // Labels that look like numbers stay text.
        export(&sandbox, &format!("--format parquet -o fleet --label {device:03} {inputs}")).ok();
        let row = |(event, (samples, period))| format!("{device:03}|{event}|{samples}|{period}");
        totals.extend(sums.into_iter().map(row));
    }
    assert_eq!(sandbox.shell("find fleet -type f | wc -l").ok(), "1000\n");
    let [_, _, hottest, grown, differing, _] = documented();
    let usual = (0..19).map(|device| format!("{device:03}|1.0|spin"));
    let by_event =
        "SELECT label, event, count(*), sum(period) FROM samples GROUP BY 1, 2 ORDER BY 1, 2";
    let kernel = |name, total, devices| format!("{name}|[kernel.kallsyms]|{total}|{devices}");
    let functions =
        [kernel("spin", 7_920_000, 99), kernel("walk", 1_980_000, 99), kernel("main", 100_000, 1)];
    check(
        &sandbox,
        &[
            (by_event, Some(totals)),
            (hottest, Some(functions.into())),
            (grown, rows(&["walk|19.8|9.9|29.7", "main|0.0|1.0|1.0", "spin|-19.8|89.1|69.3"])),
            (differing, Some(["042|99.0|main".to_owned()].into_iter().chain(usual).collect())),
            ("SELECT count(*) FROM samples WHERE day = DATE '2026-03-02'", rows(&["3300"])),
        ],
    );
}

#[test]
#[ignore = "needs engines"]
fn odd_labels_waits_overlaps_and_leftovers_are_read_as_they_should_be() {
    let sandbox = sandbox_with(&mut dated(hostile_profile(), MIDNIGHT));
    sandbox.write("label", [b"../%41=/*", HOSTILE].concat());
    let add = "perfcore export --format parquet -o fleet --kallsyms kallsyms --label";
    sandbox.shell(&format!("{add} \"$(cat label)\"")).ok();
    let waits = &mut Scheduler::known([b"app", b"holder", b"other"]).builder;
    let mut waited = Totals::new();
    reported(&sandbox_with(waits), "", &mut waited);
    let others = [("1.10", &mut dump(0..6)), ("1.10", &mut dump(4..9)), ("NULL", waits)];
    for (label, builder) in others.into_iter().chain([("''", &mut known_profile())]) {
        sandbox.write("perf.data", builder.file().unwrap());
        sandbox.shell(&format!("{add} {label}")).ok();
    }
    sandbox.write("fleet/.perfcore-1", "PAR1 and then its writer was killed");

    let hostile = format!("../%41=/*{HOSTILE_TEXT}");
    let (samples, period) = waited["offcpu-time"];
    let count = |view| format!("SELECT count(*), sum(period) FROM {view} WHERE label = '1.10'");
    let named = "SELECT comm, CAST(time AS STRING) LIKE '2026-03-01 00:00:00.000005%' FROM samples \
        WHERE period = 7 AND array_contains(stack, symbol)";
    check(
        &sandbox,
        &[
            ("SET TIME ZONE 'UTC'", None),
            (
                "SELECT DISTINCT label FROM samples ORDER BY 1",
                rows(&["", &hostile, "1.10", "NULL"]),
            ),
            (
                "SELECT count(*), sum(period) FROM samples WHERE event = 'offcpu-time'",
                rows(&[&format!("{samples}|{period}")]),
            ),
            (named, rows(&[&format!("{HOSTILE_TEXT}|True")])),
            (
                "SELECT DISTINCT label FROM samples WHERE day IS NULL ORDER BY 1",
                rows(&["", "NULL"]),
            ),
            (documented()[5], None),
            (&count("samples"), rows(&["11|11"])),
            (&count("distinct_samples"), rows(&["9|9"])),
            (
                "SELECT (SELECT count(*) FROM samples) - (SELECT count(*) FROM distinct_samples)",
                rows(&["2"]),
            ),
        ],
    );
}
